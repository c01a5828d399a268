//! Telling leaks from pools, and wrong releases from right ones.

use std::fs;

use serde_json::json;

use crate::backends::{Tests, tests};
use crate::support::{Run, build, has, line, source, trace, trace_with};

pub(crate) const TESTS: Tests = tests![
    each_case_has_its_state,
    handles_are_reached_wherever_they_are_kept,
    a_release_shows_that_a_handle_was_not_lost,
    a_loss_in_an_early_phase_is_found,
    a_cache_that_is_never_emptied_grows,
    with_another_allocator_an_early_leak_is_still_named,
    only_the_stray_retain_is_named,
    wrong_releases_have_both_places,
    an_object_that_the_driver_hands_back_is_no_misuse,
];

const FILE: &str = "reach.cpp";

pub(crate) fn program() -> String {
    build(FILE, "c++ -g -std=c++17 -pthread -lOpenCL")
}

fn case(name: &str) -> Run {
    trace(&[], &[&program(), name])
}

fn shared_case(name: &str, flags: &str) -> String {
    let compiler = if name.ends_with(".c") { "cc" } else { "c++" };
    build(&format!("cases/{name}"), &format!("{compiler} -g {flags} -lOpenCL"))
}

/// The programs that `bench/runs.py` scores.
fn each_case_has_its_state() {
    for (name, status, state, live) in [
        ("doubling-buffer.bad.c", 1, "lost", 9),
        ("one-in-each-batch.bad.c", 1, "lost", 100),
        ("shares-a-helper-with-a-pool.bad.c", 1, "lost", 1100),
        ("stray-retain.bad.c", 1, "lost", 100),
        ("train-then-evaluate.bad.c", 1, "lost", 300),
        ("server-keeps-every-request.grows.cpp", 0, "peaked", 0),
        ("small-bounded-cache.good.cpp", 0, "held", 0),
        ("weights-for-the-process.good.c", 0, "held", 300),
    ] {
        let run = trace(&[], &[&shared_case(name, "-O0")]).exits(status);
        let site = &run.sites()[0];
        has(site, json!({ "kind": "buffer", "state": state, "live": live, "growing": status == 1 }));
        let text = fs::read_to_string(source(&format!("cases/{name}"))).unwrap();
        if let Some(index) = text.lines().position(|line| line.ends_with("// expect")) {
            let places = [site, &site["callers"][0], &site["retains"][0]];
            assert!(places.iter().any(|place| place["line"] == index + 1), "{site}");
        }
    }
}

fn handles_are_reached_wherever_they_are_kept() {
    let expected = json!({ "live": 160, "state": "held", "unreachable": 0 });
    has(case("containers").exits(0).site(FILE, "buffer", "buffer"), expected);
    has(case("threads").exits(0).site(FILE, "buffer", "buffer"), json!({ "live": 60, "state": "held" }));
}

fn a_release_shows_that_a_handle_was_not_lost() {
    has(case("disguised").exits(0).site(FILE, "buffer", "buffer"), json!({ "state": null, "unreachable": 0 }));
}

fn a_loss_in_an_early_phase_is_found() {
    for name in ["lost_owners", "dropped_together", "killed"] {
        has(case(name).exits(1).site(FILE, "buffer", "buffer"), json!({ "live": 50, "state": "lost" }));
    }
}

fn a_cache_that_is_never_emptied_grows() {
    has(case("cache").exits(1).site(FILE, "buffer", "buffer"), json!({ "state": "growing", "unreachable": 0 }));
}

fn with_another_allocator_an_early_leak_is_still_named() {
    let program = shared_case("train-then-evaluate.bad.c", "-fsanitize=address");
    let run = trace_with(&[], &[&program], |run| run.env("ASAN_OPTIONS", "detect_leaks=0").output().unwrap());
    has(&run.exits(1).sites()[0], json!({ "live": 300, "state": "growing", "unreachable": 0 }));
}

fn only_the_stray_retain_is_named() {
    let run = case("retains").exits(1);
    let retains = run.site(FILE, "buffer", "buffer")["retains"].as_array().unwrap();
    assert_eq!(retains.len(), 1, "{retains:?}");
    has(&retains[0], json!({ "line": line(FILE, "stray"), "api": "clRetainMemObject", "count": 50 }));
}

fn wrong_releases_have_both_places() {
    let run = trace(&[], &[&shared_case("released-twice.bad.c", "-O0")]).exits(1);
    let misuse = &run.report["misuses"][0];
    has(misuse, json!({ "rule": "double-release", "kind": "buffer", "count": 1 }));
    assert_eq!(["made", "first_release", "release"].map(|key| misuse[key]["line"].clone()), [5, 6, 7]);

    // The driver accepts this one, since the queue has a reference.
    let run = case("twice").exits(1);
    has(&run.report, json!({ "status": 0, "outcome": "failed" }));
    has(&run.report["misuses"][0]["release"], json!({ "line": line(FILE, "twice") }));

    let run = case("wrong_family").exits(1);
    let misuse = &run.report["misuses"][0];
    has(misuse, json!({ "rule": "mismatched-release", "kind": "event", "first_release": null }));
    has(&misuse["made"], json!({ "line": line(FILE, "event") }));
    has(&misuse["release"], json!({ "line": line(FILE, "wrong"), "api": "clReleaseMemObject" }));
}

fn an_object_that_the_driver_hands_back_is_no_misuse() {
    has(&case("revived").exits(0).report, json!({ "misuses": [] }));
}
