//! `--races`, on OpenCL and on a real GPU.

use serde_json::{Value, json};

use crate::backends::{Tests, tests};
use crate::support::{Run, build, has, line, source, text, trace};

pub(crate) const TESTS: Tests = tests![
    a_transfer_loses_its_race_at_the_line,
    optimised_code_loses_too,
    correct_transfers_are_clean,
    a_hold_ends_by_itself,
    a_crash_is_still_the_programs_own,
    the_report_has_both_places,
    a_comment_allows_a_race,
];
pub(crate) const CUDA_TESTS: Tests = tests![queued_work_loses_its_race_at_the_line, correct_streams_are_clean];
pub(crate) const PYTHON_TESTS: Tests =
    tests![tensors_lose_their_races, cured_tensors_are_clean, a_prefetching_training_loop_is_clean];

const OPENCL: &str = "races.c";
const CUDA: &str = "races.cu";
const SCRIPT: &str = "races.py";

/// A case's name, and the rule and hazard that it shows.
type Case = (&'static str, &'static str, &'static str);

const OPENCL_CASES: [Case; 9] = [
    ("large-source", "modified-in-flight", "write"),
    ("small-source", "modified-in-flight", "write"),
    ("late-write", "modified-in-flight", "changed"),
    ("from-a-file", "modified-in-flight", "write"),
    ("local-result", "read-before-sync", "read"),
    ("other-thread", "read-before-sync", "read"),
    ("wrong-event", "read-before-sync", "read"),
    ("freed", "released-in-flight", "release"),
    ("dead-local", "released-in-flight", "return"),
];

fn opencl() -> String {
    build(OPENCL, "cc -g -lOpenCL -pthread")
}

fn cuda() -> String {
    build(CUDA, "nvcc -g -std=c++17")
}

fn hunt(program: &[&str]) -> Run {
    trace(&["--races"], program)
}

fn races(run: &Run) -> &[Value] {
    run.report["races"].as_array().unwrap()
}

#[track_caller]
fn race<'r>(run: &'r Run, file: &str, (name, rule, hazard): Case) -> &'r Value {
    let is_it = |race: &&Value| {
        race["queued"]["line"] == line(file, &format!("{name} queued")) && race["access"]["line"] == line(file, name)
    };
    let race = races(run).iter().find(is_it).unwrap_or_else(|| panic!("no {name} in {}", run.report["races"]));
    has(race, json!({ "rule": rule, "hazard": hazard }));
    assert_eq!([&race["queued"]["path"], &race["access"]["path"]], [&json!(source(file)); 2]);
    race
}

#[track_caller]
fn is_clean(program: &[&str]) {
    let run = hunt(program).exits(0);
    assert!(run.stdout.contains("right") && !run.stdout.contains("wrong"), "{program:?}: {}", run.stdout);
    has(&run.report, json!({ "races": [], "failures": [], "warnings": [] }));
}

fn loses_unless_cured(program: &str, file: &str, case: Case) {
    let loses = || {
        let run = hunt(&[program, case.0]).exits(1);
        race(&run, file, case);
        assert_eq!(races(&run).len(), 1, "{}", run.report["races"]);
        // What a dead frame holds is anyone's guess.
        run.stdout == "wrong\n" || case.2 == "return"
    };
    // The race is reported every time. But a CUDA call that is slow to return lets the work run, which may then win.
    assert!((0..if file == CUDA { 5 } else { 1 }).any(|_| loses()), "{} gave the right result", case.0);
    is_clean(&[program, case.0, "cured"]);
}

fn a_transfer_loses_its_race_at_the_line() {
    OPENCL_CASES.into_iter().for_each(|case| loses_unless_cured(&opencl(), OPENCL, case));
}

fn optimised_code_loses_too() {
    let program = build(OPENCL, "cc -g -O2 -D_FORTIFY_SOURCE=2 -lOpenCL -pthread");
    for (name, rule, _) in [OPENCL_CASES[1], OPENCL_CASES[3], OPENCL_CASES[4], OPENCL_CASES[8]] {
        has(&races(&hunt(&[&program, name]).exits(1))[0], json!({ "rule": rule }));
    }
    is_clean(&[&program, "correct"]);
}

fn correct_transfers_are_clean() {
    is_clean(&[&opencl(), "correct"]);
}

fn a_hold_ends_by_itself() {
    is_clean(&[&opencl(), "sleeps"]);
}

fn a_crash_is_still_the_programs_own() {
    has(&hunt(&[&opencl(), "crashes"]).exits(1).report, json!({ "signal": 11, "races": [] }));
    has(&hunt(&[&opencl(), "crashes", "caught"]).exits(1).report, json!({ "status": 42, "races": [] }));
}

fn the_report_has_both_places() {
    let (status, report) = text(&["--races"], &[&opencl(), "local-result"]);
    let at = |mark| format!("at {}:{} in local_result", source(OPENCL), line(OPENCL, mark));
    assert_eq!(status, 1);
    for part in [
        "No leaks, 1 race.".to_owned(),
        "race: host memory was read before queued work had filled it (read-before-sync)".to_owned(),
        format!("queued by clEnqueueReadBuffer {}", at("local-result queued")),
        format!("  read {}", at("local-result")),
    ] {
        assert!(report.contains(&part), "no `{part}` in {report}");
    }
    assert!(text(&["--races"], &[&opencl(), "local-result", "cured"]).1.contains("No leaks, no races."));
    has(&trace(&[], &[&opencl(), "local-result"]).exits(0).report, json!({ "races": [] }));
}

fn a_comment_allows_a_race() {
    has(&races(&hunt(&[&opencl(), "allowed"]).exits(0))[0], json!({ "allowed": true }));
}

fn queued_work_loses_its_race_at_the_line() {
    for case in [
        ("staging", "modified-in-flight", "write"),
        ("registered", "modified-in-flight", "write"),
        ("wrong-stream", "read-before-sync", "read"),
        ("neighbour", "read-before-sync", "read"),
        ("freed-elsewhere", "released-in-flight", "release"),
        ("dead-local", "released-in-flight", "return"),
        ("overtaken-kernel", "unordered-stream-use", "use"),
        ("overtaken-upload", "unordered-stream-use", "use"),
    ] {
        loses_unless_cured(&cuda(), CUDA, case);
    }
}

fn correct_streams_are_clean() {
    is_clean(&[&cuda(), "correct"]);
    is_clean(&[&build(CUDA, "nvcc -g -O2 -std=c++17 --default-stream=per-thread"), "correct"]);
}

fn tensors_lose_their_races() {
    let run = hunt(&["python3", &source(SCRIPT), "racy"]).exits(1);
    let cases = [
        ("download", "read-before-sync", "read"),
        ("scalar", "read-before-sync", "read"),
        ("array", "read-before-sync", "read"),
        ("upload", "modified-in-flight", "write"),
        ("dropped", "released-in-flight", "reuse"),
        ("dropped-factor", "released-in-flight", "reuse"),
        ("result", "unordered-stream-use", "use"),
        ("product", "unordered-stream-use", "use"),
    ];
    let found = cases.map(|case| race(&run, SCRIPT, case));
    assert_eq!(found[4]["released"]["line"], line(SCRIPT, "dropped released"));
    assert_eq!(races(&run).len(), cases.len(), "{}", run.report["races"]);
}

fn cured_tensors_are_clean() {
    is_clean(&["python3", &source(SCRIPT), "cured"]);
}

fn a_prefetching_training_loop_is_clean() {
    is_clean(&["python3", &source(SCRIPT), "cured", "train"]);
}
