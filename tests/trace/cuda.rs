//! CUDA on a real GPU. `scripts/test-gpu` runs these.

use std::process::Command;

use serde_json::json;

use crate::backends::{Tests, cargo, gpu, probe, tests};
use crate::support::{Run, build, has, line, source, trace};

pub(crate) const TESTS: Tests = tests![
    thread_local_streams_grow,
    a_lending_pool_levels_off,
    every_kind_of_leak_is_named,
    every_kind_of_release_is_seen,
    a_context_takes_its_handles_along,
    a_forced_failure_shows_the_stale_error,
    a_real_failure_shows_the_stale_error,
    each_kind_of_call_can_be_failed,
    a_killed_loop_is_named,
    a_huge_request_is_stopped_and_named,
    cublas_is_charged_to_its_caller,
    a_shared_runtime_and_a_stripped_program_work,
    a_missing_cupti_is_reported,
    no_device_is_not_an_all_clear,
    another_profiler_is_reported,
    child_processes_are_added_up,
    streams_lost_before_a_clean_phase_leak,
    what_the_program_can_reach_is_held,
    mapped_memory_outlives_its_handle,
    a_graph_that_cuda_hands_back_is_not_new,
    wrong_releases_have_both_places,
];
pub(crate) const PYTHON_TESTS: Tests =
    tests![bindings_leak_at_a_python_line, cupy_collects_its_own, torch_pools_are_no_leak,];
pub(crate) const RUST_TESTS: Tests = tests![cudarc_leaks_at_a_rust_line];

const FILE: &str = "cuda.cu";
const SCRIPT: &str = "libraries.py";
const NVCC: &str = "nvcc -g -std=c++20 -lcuda";

pub(crate) fn python_available() -> Result<(), String> {
    let script = "from importlib.util import find_spec; assert all(map(find_spec, ['cuda.bindings', 'cupy', 'torch']))";
    gpu().and_then(|()| probe(&["python3", "-c", script], "python3 lacks cuda-bindings, CuPy or PyTorch"))
}

/// `GPULINT_CUDARC_PROGRAM` may name a build of `programs/cudarc` made elsewhere.
pub(crate) fn rust_available() -> Result<(), String> {
    gpu()?;
    std::env::var("GPULINT_CUDARC_PROGRAM").map(drop).or_else(|_| cargo())
}

fn case(flags: &[&str], name: &str) -> Run {
    trace(flags, &[&build(FILE, NVCC), name])
}

fn python(name: &str) -> Run {
    trace(&[], &["python3", &source(SCRIPT), name])
}

fn thread_local_streams_grow() {
    let run = case(&[], "thread-local").exits(1);
    let expected = json!({ "live": 3840, "orphaned": 3840, "growing": true, "api": "cudaStreamCreateWithFlags" });
    has(run.site(FILE, "per-thread", "stream"), expected);
    assert_eq!(run.sites().iter().filter(|site| site["live"] != 0).count(), 1, "{}", run.report);
}

fn a_lending_pool_levels_off() {
    has(case(&[], "pool").exits(0).site(FILE, "pool", "stream"), json!({ "live": 64, "peak": 64, "growing": false }));
}

/// Each site's mark and kind, and the bytes of one handle.
fn kinds() -> impl Iterator<Item = (&'static str, &'static str, u64)> {
    let sized = ["device-memory", "managed-memory", "pinned-memory", "registered-memory", "pooled-memory", "array"];
    let plain = ["stream", "event", "memory-pool", "texture", "surface", "graph", "graph-exec", "module"];
    let others = [("pitched", "device-memory", 4096), ("captured", "graph", 0)];
    sized.map(|kind| (kind, kind, 4096)).into_iter().chain(plain.map(|kind| (kind, kind, 0))).chain(others)
}

fn every_kind_of_leak_is_named() {
    let run = case(&[], "leaks").exits(1);
    for (mark, kind, bytes) in kinds() {
        has(run.site(FILE, mark, kind), json!({ "made": 10, "live": 10, "bytes": 10 * bytes, "growing": true }));
    }
    assert_eq!(run.sites().len(), kinds().count(), "{}", run.report);
}

fn every_kind_of_release_is_seen() {
    let run = case(&["--strict"], "clean").exits(0);
    for (mark, kind, _) in kinds() {
        has(run.site(FILE, mark, kind), json!({ "made": 10, "released": 10, "peak": 1 }));
    }
}

fn a_context_takes_its_handles_along() {
    let run = case(&[], "contexts").exits(0);
    has(run.site(FILE, "in-context", "stream"), json!({ "made": 6, "torn_down": 5, "live": 1 }));
    has(run.sites().iter().find(|site| site["kind"] == "context").unwrap(), json!({ "made": 6, "live": 1 }));
    has(case(&[], "reset").exits(1).site(FILE, "pin", "pinned-memory"), json!({ "torn_down": 100, "growing": true }));
}

fn a_forced_failure_shows_the_stale_error() {
    let run = case(&["--fail", "cudaMallocAsync"], "stale").exits(1);
    assert_eq!(run.stdout, "cudaErrorMemoryAllocation\n");
    let stale = &run.report["stale_errors"][0];
    has(&stale["failure"], json!({ "line": line(FILE, "async"), "api": "cudaMallocAsync", "code": 2, "forced": 1 }));
    has(&stale["check"], json!({ "line": line(FILE, "check"), "api": "cudaGetLastError" }));
    assert_eq!(case(&["--fail", "cudaMallocAsync"], "cured").exits(0).stdout, "cudaSuccess\n");
    case(&[], "stale").exits(0);
}

fn a_real_failure_shows_the_stale_error() {
    let run = case(&[], "natural").exits(1);
    has(&run.report["stale_errors"][0]["failure"], json!({ "line": line(FILE, "set-device"), "forced": 0 }));
    has(&run.report["stale_errors"][0]["check"], json!({ "line": line(FILE, "later-check") }));
    let expected = json!({ "line": line(FILE, "null-stream"), "api": "cudaStreamDestroy" });
    has(&case(&[], "null-stream").exits(1).report["stale_errors"][0]["failure"], expected);
}

fn each_kind_of_call_can_be_failed() {
    let apis = "Malloc MallocHost MallocManaged MallocPitch MallocArray StreamCreate EventCreate GraphCreate \
                HostRegister Memcpy Memset DeviceSynchronize StreamSynchronize LaunchKernel Free";
    let flags: Vec<_> = apis.split(' ').map(|api| format!("--fail=cuda{api}")).collect();
    let run = case(&flags.iter().map(String::as_str).collect::<Vec<_>>(), "each-call").exits(0);
    assert_eq!((run.stdout, run.stderr), ("failed\n".repeat(flags.len()), String::new()));
    assert!(case(&["--fail", "cudaMaloc"], "each-call").exits(2).stderr.contains("cannot fail `cudaMaloc`"));
}

fn a_killed_loop_is_named() {
    let run = case(&[], "killed").exits(1);
    has(&run.report, json!({ "signal": 9 }));
    has(run.site(FILE, "pin", "pinned-memory"), json!({ "live": 100, "bytes": 100 << 20, "growing": true }));
}

fn a_huge_request_is_stopped_and_named() {
    let run = case(&["--max-memory", "4G"], "host-pool").exits(1);
    has(&run.report, json!({ "stopped": "host-memory" }));
    has(run.site(FILE, "pin", "pinned-memory"), json!({ "made": 0, "in_flight": 8u64 << 30 }));
}

fn cublas_is_charged_to_its_caller() {
    case(&[], "cublas-once").exits(0);
    let run = case(&[], "cublas").exits(1);
    let site = run.site(FILE, "cublas", "device-memory");
    assert!(site["growing"] == true && site["library"].as_str().unwrap().starts_with("libcublas"), "{site}");
    has(run.site(FILE, "cublas", "event"), json!({ "growing": true }));
}

fn a_shared_runtime_and_a_stripped_program_work() {
    let run = trace(&[], &[&build(FILE, "nvcc -g -O2 -std=c++20 -lcuda -cudart shared"), "leaks"]).exits(1);
    has(run.site(FILE, "stream", "stream"), json!({ "live": 10, "growing": true, "library": null }));
    let stripped = build(FILE, "nvcc -std=c++20 -lcuda -Xlinker -s");
    let run = trace(&[], &[&stripped, "leaks"]).exits(1);
    assert_eq!(run.sites().iter().filter(|site| site["growing"] == true).count(), kinds().count(), "{}", run.report);
}

fn a_missing_cupti_is_reported() {
    assert!(case(&["--cupti", &source(FILE)], "stale").exits(2).stderr.contains("no usable CUPTI"));
}

fn no_device_is_not_an_all_clear() {
    let run = trace(&[], &["env", "CUDA_VISIBLE_DEVICES=", &build(FILE, NVCC), "reset"]).exits(2);
    assert!(run.stderr.contains("nothing was traced"), "{}", run.stderr);
}

fn another_profiler_is_reported() {
    let run = case(&[], "profiled").exits(2);
    assert!(run.stderr.contains("another profiler is attached to CUPTI"), "{}", run.stderr);
    let run = trace(&[], &["env", "CUDA_INJECTION64_PATH=libm.so.6", &build(FILE, NVCC), "reset"]).exits(2);
    assert!(run.stderr.contains("replaced CUDA_INJECTION64_PATH"), "{}", run.stderr);
}

fn child_processes_are_added_up() {
    let run = trace(&[], &["sh", "-c", "\"$0\" leaks & \"$0\" leaks; wait", &build(FILE, NVCC)]).exits(1);
    has(run.site(FILE, "stream", "stream"), json!({ "live": 20, "growing": true }));
}

fn streams_lost_before_a_clean_phase_leak() {
    let run = case(&[], "early").exits(1);
    has(run.site(FILE, "early-stream", "stream"), json!({ "live": 500, "state": "lost" }));
    has(run.site(FILE, "early-event", "event"), json!({ "live": 500, "state": "lost" }));
    has(run.site(FILE, "early-memory", "device-memory"), json!({ "live": 500, "state": "lost" }));
    has(run.site(FILE, "early-pinned", "pinned-memory"), json!({ "live": 500, "state": "lost" }));
    has(run.site(FILE, "early-pooled", "pooled-memory"), json!({ "live": 500, "state": "lost" }));
}

fn what_the_program_can_reach_is_held() {
    let run = case(&[], "weights").exits(0);
    has(run.site(FILE, "weight", "device-memory"), json!({ "live": 300, "state": "held", "unreachable": 0 }));
    has(run.site(FILE, "node", "managed-memory"), json!({ "live": 100, "state": "held", "unreachable": 0 }));
    has(run.site(FILE, "in-pinned", "device-memory"), json!({ "live": 100, "state": "held", "unreachable": 0 }));
}

fn mapped_memory_outlives_its_handle() {
    let site = |name, status| case(&[], name).exits(status).site(FILE, "vmm", "device-memory").clone();
    let mapped = site("vmm-mapped", 1);
    has(&mapped, json!({ "live": 54, "bytes": 1728 << 20, "state": "lost" }));
    has(&mapped["retains"][0], json!({ "line": line(FILE, "map"), "api": "cuMemMap", "count": 54 }));
    let retained = site("vmm-retained", 1);
    has(&retained["retains"][0], json!({ "line": line(FILE, "retain"), "count": 54 }));
    has(&site("vmm-clean", 0), json!({ "made": 54, "live": 0, "peak": 1, "retains": [] }));
    has(&site("vmm-array", 0), json!({ "live": 54, "state": "held" }));
    let imported = case(&[], "vmm-imported").exits(1);
    assert_eq!(imported.sites()[0]["live"], 54, "{}", imported.report);
}

fn a_graph_that_cuda_hands_back_is_not_new() {
    let run = case(&["--strict"], "capture-into").exits(0);
    has(run.site(FILE, "existing", "graph"), json!({ "made": 20, "released": 20 }));
    assert_eq!(run.sites().iter().filter(|site| site["kind"] == "graph").count(), 3, "{}", run.report);
}

fn wrong_releases_have_both_places() {
    for (name, rule, api) in [
        ("freed-twice", "double-release", "cudaFree"),
        ("destroyed-twice", "double-release", "cudaStreamDestroy"),
        ("driver-twice", "double-release", "cuStreamDestroy"),
        ("event-twice", "double-release", "cuEventDestroy"),
        ("pinned-as-device", "mismatched-release", "cudaFree"),
        ("device-as-pinned", "mismatched-release", "cudaFreeHost"),
        ("device-as-heap", "mismatched-release", "free"),
    ] {
        let run = case(&[], name).exits(1);
        let misuse = &run.report["misuses"][0];
        assert_eq!(misuse["rule"], rule, "{name}: {}", run.report);
        has(&misuse["release"], json!({ "line": line(FILE, name), "api": api }));
        has(&misuse["made"], json!({ "line": line(FILE, "misused") }));
        if rule == "double-release" {
            has(&misuse["first_release"], json!({ "line": line(FILE, name) - 1 }));
        }
    }
}

fn bindings_leak_at_a_python_line() {
    let run = python("bindings").exits(1);
    has(run.site(SCRIPT, "bindings", "stream"), json!({ "function": "bindings", "live": 100, "state": "lost" }));
    has(run.site(SCRIPT, "kept", "stream"), json!({ "live": 50, "state": "held" }));
}

fn cupy_collects_its_own() {
    let run = python("cupy").exits(1);
    has(run.site(SCRIPT, "collected", "stream"), json!({ "made": 100, "growing": false }));
    has(run.site(SCRIPT, "raw", "stream"), json!({ "live": 100, "growing": true }));
    assert_eq!(run.sites().iter().filter(|site| site["growing"] == true).count(), 1, "{}", run.report);
}

fn torch_pools_are_no_leak() {
    has(python("streams").exits(0).site(SCRIPT, "torch-pool", "stream"), json!({ "live": 128, "growing": false }));
    assert!(python("train").exits(0).sites().iter().any(|site| site["kind"] == "device-memory"));
}

fn cudarc_leaks_at_a_rust_line() {
    let program = std::env::var("GPULINT_CUDARC_PROGRAM").unwrap_or_else(|_| {
        let (manifest, target) = (source("cudarc/Cargo.toml"), concat!(env!("CARGO_TARGET_TMPDIR"), "/cudarc"));
        let status =
            Command::new("cargo").args(["build", "--manifest-path", &manifest, "--target-dir", target]).status();
        assert!(status.unwrap().success());
        format!("{target}/debug/streams")
    });
    let run = trace(&[], &[&program]).exits(1);
    let at = |mark| run.sites().iter().find(|site| site["line"] == line("cudarc/src/main.rs", mark)).unwrap();
    has(at("forgotten"), json!({ "kind": "stream", "function": "streams::main", "live": 50, "growing": true }));
    has(at("dropped"), json!({ "made": 50, "live": 0 }));
}
