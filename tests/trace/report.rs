//! What the reports say, and what they warn of.

use std::fs;

use serde_json::json;

use crate::backends::{Tests, tests};
use crate::support::{has, text, trace};
use crate::{opencl, states};

pub(crate) const TESTS: Tests = tests![
    the_verdict_and_the_peak_come_first,
    held_sites_take_one_line_unless_strict,
    the_page_charts_the_total,
    opencl_errors_have_names,
    comments_allow_what_they_name,
    a_child_that_outlives_the_command_is_named,
    a_child_that_escapes_the_tracer_is_named,
];

fn the_verdict_and_the_peak_come_first() {
    let (status, report) = text(&[], &[&states::program(), "lost_owners"]);
    let start = "\n1 leak. The program exited with status 0.\nPeak: 3.1 MiB of device memory, 52 handles.\n\n\
                 leak: 50 buffers (3.1 MiB) from clCreateBuffer, lost\n";
    assert!(status == 1 && report.starts_with(start), "{report}");
}

fn held_sites_take_one_line_unless_strict() {
    let (_, report) = text(&[], &[&opencl::program(), "pool"]);
    let expected = "\nNo leaks. The program exited with status 0.\nPeak: 9 handles.\n\n\
                    held: 9 handles at 2 sites; --html lists them\n";
    assert_eq!(report, expected);
    let (_, report) = text(&["--strict"], &[&opencl::program(), "pool"]);
    assert!(report.contains("held: 8 queues from") && report.contains("held: 1 context from"), "{report}");
}

fn the_page_charts_the_total() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    text(&["--html", page.to_str().unwrap()], &[&states::program(), "lost_owners"]);
    let page = fs::read_to_string(page).unwrap();
    let at = |text| page.find(text).unwrap_or_else(|| panic!("no {text} in {page}"));
    assert!(
        at("<h1>1 leak.") < at("Total bytes over time, up to 3.1 MiB") && at("Total live handles") < at("<section")
    );
}

fn opencl_errors_have_names() {
    let (_, report) = text(&["--fail", "clCreateBuffer"], &[&opencl::program(), "fallback"]);
    assert!(report.contains("clCreateBuffer returned CL_OUT_OF_RESOURCES, forced by --fail"), "{report}");
}

fn comments_allow_what_they_name() {
    let case = |name| trace(&[], &[&states::program(), name]);
    has(&case("allowed").exits(0).sites()[0], json!({ "state": "lost", "allowed": true }));
    has(&case("half-allowed").exits(1).sites()[0], json!({ "state": "lost", "allowed": false }));
    has(&case("allowed_twice").exits(0).report["misuses"][0], json!({ "allowed": true }));
    let (_, report) = text(&[], &[&states::program(), "allowed"]);
    assert!(report.contains("No leaks, 1 finding allowed by comments.") && !report.contains("leak:"), "{report}");
}

fn a_child_that_outlives_the_command_is_named() {
    // It has used no GPU yet, and it ends when gpulint does.
    let script = "\"$0\" pool; tail --pid=$PPID -s 0.1 -f /dev/null >/dev/null 2>&1 &";
    let run = trace(&[], &["sh", "-c", script, &opencl::program()]).exits(0);
    assert!(run.stderr.contains("`tail` (process ") && run.stderr.contains("is still running"), "{}", run.stderr);
}

fn a_child_that_escapes_the_tracer_is_named() {
    // Two have no environment and last as long as gpulint. The command ends once the one with a GPU library has loaded it.
    let script = "\"$0\" pool; lasts() { tail --pid=$PPID -s 0.1 -f /dev/null; }; exec 2>/dev/null; \
                  { lasts | env -i cat; } >/dev/null & { { lasts | env -i \"$0\" listens; :; } & } | read ready";
    let run = trace(&[], &["sh", "-c", script, &opencl::program()]).exits(0);
    assert_eq!(run.stderr.matches("loaded a GPU library and was not traced").count(), 1, "{}", run.stderr);
}
