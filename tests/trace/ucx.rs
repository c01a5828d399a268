//! UCX, talking to itself.

use serde_json::json;

use crate::backends::{Tests, probe, tests};
use crate::support::{Run, build, has, trace};

pub(crate) const TESTS: Tests = tests![
    a_clean_program_leaves_nothing,
    the_backlog_is_counted_at_exit_and_at_destruction,
    unfreed_requests_and_endpoints_leak,
    a_probed_message_must_be_received,
    a_call_can_be_failed,
];

const FILE: &str = "ucx.c";

pub(crate) fn available() -> Result<(), String> {
    probe(&["sh", "-c", "echo '#include <ucp/api/ucp.h>' | cc -E -"], "UCX is not installed (libucx-dev)")
}

fn case(flags: &[&str], name: &str) -> Run {
    trace(flags, &[&build(FILE, "cc -g -lucp -lucs"), name])
}

fn a_clean_program_leaves_nothing() {
    let run = case(&["--strict"], "clean").exits(0);
    has(run.site(FILE, "request", "request"), json!({ "made": 50, "live": 0, "peak": 1 }));
}

fn the_backlog_is_counted_at_exit_and_at_destruction() {
    for name in ["backlog", "backlog-destroyed"] {
        let run = case(&[], name).exits(1);
        has(&run.report, json!({ "status": 0 }));
        has(run.site(FILE, "worker", "unreceived-message"), json!({ "live": 50, "bytes": 50 * 1024, "growing": true }));
    }
}

fn unfreed_requests_and_endpoints_leak() {
    let run = case(&[], "requests").exits(1);
    has(run.site(FILE, "request", "request"), json!({ "live": 50, "growing": true }));
    has(run.site(FILE, "worker", "worker"), json!({ "live": 1, "growing": false }));
    has(case(&[], "endpoints").exits(1).site(FILE, "endpoint", "endpoint"), json!({ "live": 50, "growing": true }));
}

fn a_probed_message_must_be_received() {
    let run = case(&[], "probes").exits(1);
    has(run.site(FILE, "probe", "message"), json!({ "made": 50, "live": 25, "bytes": 25 * 1024, "growing": true }));
}

fn a_call_can_be_failed() {
    has(&case(&["--fail", "ucp_ep_create"], "clean").exits(1).report, json!({ "status": 8, "outcome": "failed" }));
}
