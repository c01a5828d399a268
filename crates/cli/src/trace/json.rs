//! The trace report as JSON. Its keys are listed in docs/trace.md.

use anyhow::Result;
use gpulint_trace::{Ending, Failure, Limit, Place, Site};
use serde_json::{Value, json};

use super::{Outcome, Report, words};
use crate::report::to_json;

pub(super) fn render(Report { command, trace, outcome }: &Report) -> Result<String> {
    let stale_errors = trace.stale_errors.iter().map(|stale| {
        let check = at(&stale.check, json!({ "api": stale.check_api }));
        json!({ "failure": failure(&stale.failure), "check": check, "count": stale.count })
    });
    let report = json!({
        "version": 1,
        "status": trace.ending.status(),
        "signal": if let Ending::Signalled(signal) = trace.ending { Some(signal) } else { None },
        "stopped": trace.stopped.map(|limit| match limit {
            Limit::Time => "time",
            Limit::HostMemory => "host-memory",
            Limit::DeviceMemory => "device-memory",
        }),
        "outcome": match outcome {
            Outcome::Untraced => "untraced",
            Outcome::Leaked => "leaked",
            Outcome::Failed => "failed",
            Outcome::Clean => "clean",
        },
        "command": command,
        "seconds": trace.duration.as_millis() as f64 / 1000.0,
        "backends": trace.backends,
        "sites": trace.sites.iter().map(site).collect::<Value>(),
        "stale_errors": stale_errors.collect::<Value>(),
        "failures": trace.failures.iter().map(failure).collect::<Value>(),
        "problems": trace.problems,
        "warnings": trace.warnings,
    });
    to_json(&report)
}

/// The keys of a place, followed by those of `rest`.
fn at(place: &Place, rest: Value) -> Value {
    let mut object =
        json!({ "path": place.path.as_deref().map(words::path), "line": place.line, "function": place.function });
    if let Some((binary, address)) = &place.address {
        object["binary"] = words::path(binary).into();
        object["address"] = format!("{address:#x}").into();
    }
    if let (Value::Object(object), Value::Object(rest)) = (&mut object, rest) {
        object.extend(rest);
    }
    object
}

fn site(site: &Site) -> Value {
    let callers = site.callers().iter().map(|caller| at(caller, Value::Null));
    let rest = json!({
        "kind": site.kind.name(),
        "api": site.api,
        "library": site.library,
        "made": site.made,
        "released": site.released,
        "live": site.live,
        "peak": site.peak,
        "bytes": site.bytes,
        "growing": site.growing,
        "orphaned": site.orphaned,
        "torn_down": site.torn_down,
        "largest_request": site.largest_request,
        "in_flight": site.in_flight,
        "callers": callers.collect::<Value>(),
    });
    at(&site.place, rest)
}

fn failure(failure: &Failure) -> Value {
    let Failure { place, api, code, count, forced, .. } = failure;
    at(place, json!({ "api": api, "code": code, "count": count, "forced": forced }))
}
