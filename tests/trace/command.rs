//! Runs that cannot be traced must say why, and never look clean.

use serde_json::json;

use crate::backends::{Tests, tests};
use crate::support::{gpulint, has, trace, trace_with};

pub(crate) const TESTS: Tests = tests![
    no_gpu_use_is_not_an_all_clear,
    a_missing_program_is_named,
    another_profiler_is_named,
    a_static_program_never_loads_the_tracer,
    bad_flags_are_refused_before_the_program_runs,
    the_tracer_needs_no_newer_glibc_than_gpulint,
];

fn no_gpu_use_is_not_an_all_clear() {
    let run = trace(&[], &["true"]).exits(2);
    assert!(run.stderr.contains("nothing was traced"), "{}", run.stderr);
    has(&run.report, json!({ "version": 1, "status": 0, "outcome": "untraced", "sites": [] }));
}

fn a_missing_program_is_named() {
    assert!(trace(&[], &["./no-such-program"]).exits(2).stderr.contains("cannot run ./no-such-program"));
}

fn another_profiler_is_named() {
    let run = trace_with(&[], &["true"], |command| command.env("CUDA_INJECTION64_PATH", "other.so").output().unwrap());
    assert!(run.exits(2).stderr.contains("another profiler is attached: CUDA_INJECTION64_PATH names other.so"));
}

fn a_static_program_never_loads_the_tracer() {
    // glibc's ldconfig is always linked statically.
    assert!(trace(&[], &["/sbin/ldconfig", "--version"]).exits(2).stderr.contains("the tracer never loaded"));
}

fn the_tracer_needs_no_newer_glibc_than_gpulint() {
    let newest = |file: &std::ffi::OsStr| {
        let versions = std::process::Command::new("readelf").arg("--version-info").arg(file).output().unwrap().stdout;
        let minor = |rest: &str| rest.split(|it: char| !it.is_ascii_digit()).next()?.parse::<u32>().ok();
        String::from_utf8_lossy(&versions).split("GLIBC_2.").skip(1).filter_map(minor).max().unwrap()
    };
    let copy = tempfile::NamedTempFile::new().unwrap();
    trace(&[], &["sh", "-c", "cat \"${LD_PRELOAD##*:}\" > \"$0\"", copy.path().to_str().unwrap()]).exits(2);
    assert!(newest(copy.path().as_os_str()) <= newest(gpulint().get_program()));
}

fn bad_flags_are_refused_before_the_program_runs() {
    let source = tempfile::NamedTempFile::with_suffix(".cu").unwrap();
    for (flag, value, message) in [
        ("--fail", "malloc", "name a CUDA, OpenCL or UCX function"),
        ("--fail", "cudaMalloc:0", "a number from 1"),
        ("--max-memory", "lots", "such as 512M"),
        ("--output", "no-such-folder/report", "its folder does not exist"),
        ("--html", "tests", "it is a folder"),
        ("--cupti", "no-such-library.so", "cannot find CUPTI"),
        ("--output", source.path().to_str().unwrap(), "over the source file"),
    ] {
        let output = gpulint().args([flag, value, "echo", "ran"]).output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{flag} {value}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{flag} {value}");
    }
}
