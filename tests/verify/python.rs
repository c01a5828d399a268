//! Python's made-up arguments and limits, with the real libraries.

use crate::backends::{Tests, tests};
use crate::support::Project;

pub(crate) const WITH_LIBRARIES: Tests = tests![
    arrays_tensors_and_streams_are_made_up,
    a_bound_and_an_error_code_are_found,
    a_thread_and_a_paired_close_release_it,
    a_cache_that_fills_the_memory_limit_is_confirmed,
    a_pinned_pool_is_compared_with_a_larger_device,
];

const HEAD: &str = "import threading, time\nimport not_installed\nfrom cuda.bindings import runtime as cudart\n";

#[track_caller]
fn expect(verdict: &str, code: &str, arguments: &[&str]) {
    let project = Project::new(&[("a.py", &format!("{HEAD}{code}"))]);
    project.expect(verdict, &[&["--at", &project.line("a.py", "# here")], arguments].concat());
}

fn arrays_tensors_and_streams_are_made_up() {
    let uses = [
        (
            "numpy",
            "def work(first, stream):\n    size = first.nbytes + first.ctypes.data * 0\n    cudart.cudaStreamSynchronize(stream)",
        ),
        (
            "torch",
            "def work(x, side, parts):\n    with torch.cuda.stream(side):\n        size = (x @ x.T).numel() + sum(it.numel() for it in parts)\n    side.synchronize()",
        ),
        (
            "cupy",
            "def work(a: 'cupy.ndarray', s):\n    with s:\n        size = cupy.fft.fft(a).nbytes + a.data.ptr * 0",
        ),
    ];
    for (library, start) in uses {
        let code = format!("import {library}\n{start}\n    _, scratch = cudart.cudaMalloc(size)  # here\n");
        expect("confirmed", &code, &[]);
    }
}

fn a_bound_and_an_error_code_are_found() {
    let code = "LIMIT = 1 << 20
def work(count, stream):
    _, scratch = cudart.cudaMalloc(64)  # here
    (status,) = cudart.cudaStreamSynchronize(stream)
    if CONDITION:
        return None
    cudart.cudaFree(scratch)
";
    for condition in ["count > LIMIT", "status == cudart.cudaError_t.cudaErrorLaunchTimeout"] {
        expect("confirmed", &code.replace("CONDITION", condition), &[]);
    }
    expect("inconclusive", &code.replace("CONDITION", "time.time() < 0"), &[]);
}

fn a_thread_and_a_paired_close_release_it() {
    let threaded = "def work():
    _, scratch = cudart.cudaMalloc(64)  # here
    threading.Timer(0.5, cudart.cudaFree, [scratch]).start()
";
    expect("not-reproduced", threaded, &[]);
    let paired = "def begin():
    _, scratch = cudart.cudaMalloc(64)  # here
    return hex(scratch)
def end(token):
    cudart.cudaFree(int(token, 16))
";
    expect("not-reproduced", paired, &[]);
}

fn a_cache_that_fills_the_memory_limit_is_confirmed() {
    let code = "import torch
spaces = {}
def workspace(stream):
    if stream.cuda_stream not in spaces:
        spaces[stream.cuda_stream] = torch.empty(1 << 30, dtype=torch.uint8, device='cuda')  # here
    return spaces[stream.cuda_stream]
";
    expect("confirmed", code, &["--rule", "unbounded-cache"]);
}

fn a_pinned_pool_is_compared_with_a_larger_device() {
    let code = "def pool():
    _, _, total = cudart.cudaMemGetInfo()
    return cudart.cudaMallocHost(total // 4)  # here
";
    let arguments = ["--rule", "device-sized-host-pool"];
    expect("confirmed", code, &arguments);
    expect("not-reproduced", &code.replace("total // 4", "min(total // 4, 1 << 28)"), &arguments);
}
