//! Tensors inside caching allocators.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::backends::{Tests, tests};
use crate::support::{Run, build, has, source, text, trace};

pub(crate) const TESTS: Tests = tests![an_allocators_reports_are_followed];
pub(crate) const GPU_TESTS: Tests = tests![
    the_line_that_made_what_is_kept_is_named,
    expandable_segments_change_nothing,
    a_backward_pass_is_charged_to_its_call,
    a_tensor_that_swells_is_named,
    tensors_that_the_program_frees_only_peak,
    clean_programs_stay_clean,
    cupy_arrays_are_followed_on_every_thread,
    a_cache_that_grows_by_itself_is_named,
    an_allocator_that_cannot_be_hooked_is_named,
];

const SCRIPT: &str = "tensors.py";
const EXPANDABLE: &str = "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True";

fn python(settings: &[&str], name: &str) -> Run {
    trace(&[], &[&["env"], settings, &["python3", &source(SCRIPT), name]].concat())
}

/// On a stand-in for PyTorch, which also checks that arguments, results and exceptions get through.
fn an_allocators_reports_are_followed() {
    let file = "allocator.cpp";
    if cfg!(not(target_arch = "x86_64")) {
        return eprintln!("SKIPPED: PyTorch is hooked only on x86-64");
    }
    let folder = tempfile::tempdir().unwrap();
    let (library, program) = (folder.path().join("libc10.so"), folder.path().join("program"));
    fs::copy(build(file, "c++ -std=c++17 -DLIBRARY -shared -fPIC"), &library).unwrap();
    let mut compiler = Command::new("c++");
    compiler.args(["-g", "-std=c++17", &source(file)]).arg(library).args(["-lOpenCL", "-o"]).arg(&program);
    assert!(compiler.status().unwrap().success());

    let run = trace(&[], &[program.to_str().unwrap()]).exits(1);
    has(run.site(file, "temporary", "tensor"), json!({ "made": 50, "live": 0 }));
    for mark in ["kept", "backward"] {
        has(run.site(file, mark, "tensor"), json!({ "live": 50, "bytes": 50 << 20, "state": "growing" }));
    }
    assert_eq!((run.leaks(), &run.report["status"]), (2, &json!(0)), "{}", run.report);
}

fn the_line_that_made_what_is_kept_is_named() {
    keeps(&[]);
}

fn expandable_segments_change_nothing() {
    keeps(&[EXPANDABLE]);
    python(&[EXPANDABLE], "clean").exits(0);
}

fn keeps(settings: &[&str]) {
    for (name, each) in [("outputs", 2 << 20), ("small", 1024)] {
        let run = python(settings, name).exits(1);
        let expected = json!({ "state": "growing", "made": 300, "peak_bytes": 300 * each, "api": "PyTorch" });
        has(run.site(SCRIPT, name, "tensor"), expected);
        assert_eq!((run.leaks(), run.stderr.contains("could not be followed")), (1, false), "{}", run.report);
    }
}

fn a_backward_pass_is_charged_to_its_call() {
    let run = python(&[], "gradients").exits(1);
    has(run.site(SCRIPT, "backward", "tensor"), json!({ "state": "growing" }));
    assert_eq!(run.leaks(), 1, "{}", run.report);
}

fn a_tensor_that_swells_is_named() {
    let run = python(&[], "concatenated").exits(1);
    has(run.site(SCRIPT, "concatenated", "tensor"), json!({ "state": "growing", "peak": 2 }));
    assert_eq!(run.leaks(), 1, "{}", run.report);
}

fn tensors_that_the_program_frees_only_peak() {
    has(python(&[], "local").exits(0).site(SCRIPT, "local", "tensor"), json!({ "state": "peaked", "peak": 300 }));
}

fn clean_programs_stay_clean() {
    for name in ["clean", "ragged", "loaded"] {
        let (status, report) = text(&[], &["python3", &source(SCRIPT), name]);
        assert!(status == 0 && report.starts_with("\nNo leaks. ") && report.lines().count() == 5, "{name}: {report}");
    }
}

fn cupy_arrays_are_followed_on_every_thread() {
    let run = python(&[], "cupy-kept").exits(1);
    has(run.site(SCRIPT, "cupy-kept", "tensor"), json!({ "state": "growing", "peak": 500, "api": "CuPy" }));
    has(run.site(SCRIPT, "cupy-temporary", "tensor"), json!({ "made": 1000, "live": 0 }));
    assert_eq!(run.leaks(), 1, "{}", run.report);
    has(python(&[], "cupy-clean").exits(0).site(SCRIPT, "cupy-kept", "tensor"), json!({ "live": 0, "peak": 100 }));
}

fn a_cache_that_grows_by_itself_is_named() {
    let run = python(&[], "streams").exits(1);
    has(run.site(SCRIPT, "per-stream", "device-memory"), json!({ "state": "growing", "cache": true }));
    has(run.site(SCRIPT, "per-stream", "tensor"), json!({ "live": 0, "growing": false }));
}

fn an_allocator_that_cannot_be_hooked_is_named() {
    for (setting, name, allocator) in [("LD_PRELOAD=", "outputs", "PyTorch"), ("PYTHONDEVMODE=1", "cupy-kept", "CuPy")]
    {
        let run = python(&[setting], name).exits(1);
        assert!(run.stderr.contains(&format!("{allocator}'s tensors could not be followed")), "{}", run.stderr);
    }
}
