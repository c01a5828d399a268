//! OpenCL on a real driver, and with it all that does not depend on the back end.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use crate::backends::{Tests, probe, tests};
use crate::support::{Run, build, gpulint, has, line, source, trace, trace_with};

pub(crate) const TESTS: Tests = tests![
    a_leak_is_named_with_its_caller,
    a_pool_is_held_and_fails_only_when_strict,
    a_clean_program_has_exact_peaks,
    references_are_counted,
    events_of_enqueues_are_handles,
    kernels_made_together_are_counted,
    handles_of_exited_threads_are_told_apart,
    a_cache_emptied_at_exit_still_grew,
    child_processes_are_added_up,
    python_lines_are_named,
    the_report_survives_a_kill_or_crash,
    the_report_survives_an_interrupt,
    a_runaway_is_stopped_before_it_takes_the_memory,
    resident_memory_is_limited,
    the_nth_call_fails,
    input_output_and_failure_pass_through,
    a_loader_without_the_layer_is_reported,
    programs_without_lines_get_addresses,
    a_sanitized_program_runs,
    names_stay_text,
];

const FILE: &str = "opencl.c";

pub(crate) fn available() -> Result<(), String> {
    let script = "echo '#include <CL/cl.h>' | cc -E - && ls /etc/OpenCL/vendors/*.icd";
    probe(&["sh", "-c", script], "there is no OpenCL driver or no headers (pocl-opencl-icd, ocl-icd-opencl-dev)")
}

pub(crate) fn program() -> String {
    build(FILE, "cc -g -pthread -lOpenCL")
}

fn case(flags: &[&str], name: &str) -> Run {
    trace(flags, &[&program(), name])
}

fn assert_leak_is_named(run: &Run) {
    has(run.site(FILE, "queue", "queue"), json!({ "made": 100, "released": 0, "live": 100, "growing": true }));
}

fn a_leak_is_named_with_its_caller() {
    let run = case(&[], "leak").exits(1);
    has(&run.report, json!({ "status": 0, "outcome": "leaked", "backends": ["opencl"] }));
    assert_leak_is_named(&run);
    let site = &run.sites()[0];
    has(site, json!({ "function": "make_queue", "peak": 100, "api": "clCreateCommandQueueWithProperties" }));
    has(&site["callers"][0], json!({ "function": "leak", "line": line(FILE, "leak") }));
    has(run.site(FILE, "context", "context"), json!({ "live": 1, "growing": false }));
}

fn a_pool_is_held_and_fails_only_when_strict() {
    has(case(&[], "pool").exits(0).site(FILE, "queue", "queue"), json!({ "live": 8, "growing": false }));
    case(&["--strict"], "pool").exits(1);
}

fn a_clean_program_has_exact_peaks() {
    let run = case(&["--strict"], "clean").exits(0);
    has(run.site(FILE, "buffer", "buffer"), json!({ "made": 300, "released": 300, "peak": 3, "bytes": 0 }));
}

fn references_are_counted() {
    let run = case(&[], "retained").exits(1);
    has(run.site(FILE, "buffer", "buffer"), json!({ "made": 40, "live": 20, "bytes": 20 * 1024, "growing": true }));
}

fn events_of_enqueues_are_handles() {
    let run = case(&[], "events").exits(1);
    has(&run.report, json!({ "status": 0 }));
    has(run.site(FILE, "event", "event"), json!({ "live": 30, "growing": true }));
}

fn kernels_made_together_are_counted() {
    has(case(&[], "kernels").exits(1).site(FILE, "kernels", "kernel"), json!({ "made": 20, "live": 10 }));
}

fn handles_of_exited_threads_are_told_apart() {
    has(case(&[], "threads").exits(1).site(FILE, "thread", "event"), json!({ "live": 21, "orphaned": 20 }));
}

fn a_cache_emptied_at_exit_still_grew() {
    let run = case(&[], "cached").exits(1);
    has(run.site(FILE, "queue", "queue"), json!({ "live": 0, "torn_down": 50, "growing": true }));
}

fn child_processes_are_added_up() {
    let run = trace(&[], &["sh", "-c", "\"$0\" forked && \"$0\" forked", &program()]).exits(1);
    has(run.site(FILE, "buffer", "buffer"), json!({ "made": 24, "live": 24 }));
    has(run.site(FILE, "context", "context"), json!({ "live": 2, "growing": false }));
}

/// `GPULINT_PYTHONS` may list more interpreters, separated by spaces.
fn python_lines_are_named() {
    let file = "queues.py";
    for python in std::env::var("GPULINT_PYTHONS").unwrap_or_default().split_whitespace().chain(["python3"]) {
        let run = trace(&[], &[python, &source(file)]).exits(1);
        for mark in ["first", "second"] {
            let expected = json!({ "function": "größe", "live": 40, "growing": true, "library": null });
            has(run.site(file, mark, "queue"), expected);
        }
        has(run.site(file, "cached", "queue"), json!({ "live": 0, "torn_down": 20, "state": "growing" }));
        has(run.site(file, "pool", "queue"), json!({ "live": 20, "state": "held" }));
        has(run.site(file, "early", "queue"), json!({ "live": 20, "state": "lost" }));
        has(run.site(file, "released", "event"), json!({ "made": 20, "torn_down": 0, "growing": false }));
    }
}

fn the_report_survives_a_kill_or_crash() {
    for (name, signal) in [("killed", 9), ("crashed", 6)] {
        let run = case(&[], name).exits(1);
        has(&run.report, json!({ "status": 128 + signal, "signal": signal }));
        assert_leak_is_named(&run);
    }
}

/// A shell starts background jobs with interrupts ignored, which children inherit, and the tests may be such a job.
#[allow(unsafe_code)]
fn heed_interrupts() {
    const SIGINT: i32 = 2;
    const SIG_DFL: usize = 0;
    unsafe extern "C" {
        fn signal(number: i32, handler: usize) -> usize;
    }
    // SAFETY: the default action runs no code in this process.
    unsafe { signal(SIGINT, SIG_DFL) };
}

fn the_report_survives_an_interrupt() {
    heed_interrupts();
    for (name, signal) in [("waits", 2), ("deaf", 9)] {
        let run = trace_with(&[], &[&program(), name], |command| {
            let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
            BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
            let interrupt = ["-c", "kill -INT $0", &child.id().to_string()].map(String::from);
            // A program that ignores the first is killed at a later one.
            while child.try_wait().unwrap().is_none() {
                Command::new("sh").args(&interrupt).status().unwrap();
                if name == "waits" {
                    break;
                }
                std::thread::sleep(Duration::from_millis(200));
            }
            child.wait_with_output().unwrap()
        });
        has(&run.report, json!({ "signal": signal }));
        assert_leak_is_named(&run.exits(1));
    }
}

fn a_runaway_is_stopped_before_it_takes_the_memory() {
    let run = case(&["--max-memory", "500M"], "runaway").exits(1);
    has(&run.report, json!({ "stopped": "device-memory" }));
    has(run.site(FILE, "buffer", "buffer"), json!({ "live": 500, "in_flight": 1 << 20, "growing": true }));
}

fn resident_memory_is_limited() {
    let run = trace(&["--max-memory", "300M"], &["sh", "-c", "\"$0\" hog; echo survived", &program()]).exits(1);
    has(&run.report, json!({ "stopped": "host-memory" }));
    has(run.site(FILE, "queue", "queue"), json!({ "growing": true }));
    assert_eq!(run.stdout, "");
}

fn the_nth_call_fails() {
    let run = case(&["--fail", "clCreateBuffer:2"], "fallback").exits(0);
    assert_eq!(run.stdout, "0 -5 0 ");
    has(&run.report["failures"][0], json!({ "line": line(FILE, "buffer"), "code": -5, "forced": 1 }));
    has(&run.report["failures"][0], json!({ "error": "CL_OUT_OF_RESOURCES" }));
    assert_eq!(case(&["--fail", "clCreateBuffer"], "fallback").stdout, "-5 0 0 ");
    assert_eq!(case(&["--fail", "clCreateBuffer:all"], "fallback").stdout, "-5 -5 -5 ");
    assert!(case(&["--fail", "clCreateBuffer:4"], "fallback").exits(0).stderr.contains("no failure was forced"));
    assert!(case(&["--fail", "clCreateBufer"], "fallback").exits(2).stderr.contains("cannot fail `clCreateBufer`"));
}

fn input_output_and_failure_pass_through() {
    let run = trace_with(&[], &[&program(), "echo"], |command| {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"to stdin").unwrap();
        child.wait_with_output().unwrap()
    });
    assert_eq!((run.status, run.stdout.as_str(), run.stderr.as_str()), (1, "to stdin", "to stderr"));
    has(&run.report, json!({ "status": 3, "outcome": "failed" }));
}

fn a_loader_without_the_layer_is_reported() {
    let run = trace(&[], &["env", "-u", "OPENCL_LAYERS", &program(), "leak"]).exits(2);
    assert!(run.stderr.contains("OpenCL was not traced"), "{}", run.stderr);
}

fn programs_without_lines_get_addresses() {
    for (compiler, function) in
        [("cc -pthread -lOpenCL", json!("make_queue")), ("cc -s -pthread -lOpenCL", json!(null))]
    {
        let run = trace(&[], &[&build(FILE, compiler), "leak"]).exits(1);
        has(&run.sites()[0], json!({ "line": null, "function": function, "live": 100, "growing": true }));
        assert!(run.sites()[0]["address"].is_string());
    }
}

fn a_sanitized_program_runs() {
    let program = build(FILE, "cc -g -fsanitize=address -pthread -lOpenCL");
    let run = trace_with(&[], &[&program, "leak"], |run| run.env("ASAN_OPTIONS", "detect_leaks=0").output().unwrap());
    assert_leak_is_named(&run.exits(1));
}

fn names_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    let output = gpulint().arg("--html").arg(&page).args([&build("names.cpp", "c++ -g -O2 -lOpenCL"), "<b>"]).output();
    let (text, page) = (String::from_utf8(output.unwrap().stdout).unwrap(), fs::read_to_string(page).unwrap());
    assert!(text.contains("leak: 50 buffers (400 B) from clCreateBuffer, lost"), "{text}");
    assert!(text.contains(r"<script>alert(1)&\u{1b}[31m.cpp:102 in "), "{text}");
    assert!(text.contains(" in app::grow\n"), "{text}");
    assert!(page.contains("&lt;script&gt;alert(1)&amp;") && page.contains("&lt;b&gt;</title>"), "{page}");
    assert!(!page.contains("<script") && page.contains("aria-label=\"Bytes over time, up to 400 B\""), "{page}");
}
