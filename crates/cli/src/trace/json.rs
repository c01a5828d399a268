//! The trace report as JSON. Its keys are listed in docs/trace.md.

use anyhow::Result;
use gpulint_trace::{Call, Ending, Failure, Limit, Misuse, Place, Race, Site};
use serde_json::{Value, json};

use super::{Outcome, Report, opencl, words};
use crate::report::to_json;

pub(super) fn render(report: &Report) -> Result<String> {
    let Report { command, trace, allowed, .. } = report;
    let stale_errors = trace.stale_errors.iter().map(|stale| {
        let check = at(&stale.check, json!({ "api": stale.check_api }));
        json!({ "failure": failure(&stale.failure), "check": check, "count": stale.count, "allowed": allowed.stale_error(stale) })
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
        "outcome": match report.outcome() {
            Outcome::Untraced => "untraced",
            Outcome::Leaked => "leaked",
            Outcome::Failed => "failed",
            Outcome::Clean => "clean",
        },
        "command": command,
        "seconds": trace.duration.as_millis() as f64 / 1000.0,
        "backends": trace.backends,
        "peak": {
            "handles": trace.peak.handles,
            "device_bytes": trace.peak.device_bytes,
            "host_bytes": trace.peak.host_bytes,
            "tensor_bytes": trace.peak.tensor_bytes,
        },
        "sites": trace.sites.iter().map(|one| site(one, allowed.site(one))).collect::<Value>(),
        "misuses": trace.misuses.iter().map(|one| misuse(one, allowed.misuse(one))).collect::<Value>(),
        "races": trace.races.iter().map(|one| race(one, allowed.race(one))).collect::<Value>(),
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

fn callers(callers: &[Place]) -> Value {
    callers.iter().map(|caller| at(caller, Value::Null)).collect()
}

fn call(call: &Call) -> Value {
    let api = Some(&call.api).filter(|api| !api.is_empty());
    at(&call.place, json!({ "api": api, "callers": callers(&call.callers) }))
}

fn misuse(misuse: &Misuse, allowed: bool) -> Value {
    json!({
        "rule": super::allowed::rule(misuse),
        "kind": misuse.kind.name(),
        "release": call(&misuse.release),
        "first_release": misuse.first_release.as_ref().map(call),
        "made": call(&misuse.made),
        "count": misuse.count,
        "allowed": allowed,
    })
}

fn race(race: &Race, allowed: bool) -> Value {
    let end = |end: &Call, within: &Option<Place>| {
        let mut end = call(end);
        end["within"] = within.as_ref().map(|place| at(place, Value::Null)).into();
        end
    };
    json!({
        "rule": race.hazard.rule(),
        "hazard": race.hazard.name(),
        "queued": end(&race.queued, &race.within[0]),
        "access": end(&race.access, &race.within[1]),
        "released": race.released.as_ref().map(call),
        "count": race.count,
        "allowed": allowed,
    })
}

fn site(site: &Site, allowed: bool) -> Value {
    let retains = site.retains.iter().map(|(retain, count)| {
        let mut retain = call(retain);
        retain["count"] = (*count).into();
        retain
    });
    let rest = json!({
        "kind": site.kind.name(),
        "api": site.api,
        "library": site.library,
        "made": site.made,
        "released": site.released,
        "live": site.live,
        "peak": site.peak,
        "bytes": site.bytes,
        "peak_bytes": site.peak_bytes,
        "state": words::state(site.state),
        "growing": site.state.is_leak(),
        "unreachable": site.unreachable,
        "cache": site.is_cache,
        "allowed": allowed,
        "orphaned": site.orphaned,
        "torn_down": site.torn_down,
        "largest_request": site.largest_request,
        "in_flight": site.in_flight,
        "callers": callers(site.callers()),
        "retains": retains.collect::<Value>(),
    });
    at(&site.place, rest)
}

fn failure(failure: &Failure) -> Value {
    let Failure { place, api, code, count, forced, .. } = failure;
    at(
        place,
        json!({ "api": api, "code": code, "error": opencl::error_name(failure), "count": count, "forced": forced }),
    )
}
