//! `gpulint verify` on real back ends.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

#[path = "../backends/mod.rs"]
mod backends;
mod builds;
mod command;
mod experiments;
mod python;
mod races;
mod state;
mod support;
mod twins;
mod verdicts;

use std::path::Path;

use backends::{Tests, cargo, gpu, probe};

fn exists(path: &str, reason: &str) -> Result<(), String> {
    if Path::new(path).exists() { Ok(()) } else { Err(reason.into()) }
}

fn main() {
    let pocl = || exists("/etc/OpenCL/vendors/pocl.icd", "PoCL is not installed");
    let compiler = || probe(&["c++", "--version"], "there is no C++ compiler");
    let python = |script, reason| probe(&["python3", "-c", script], reason);
    let opencl = pocl().and(exists("/usr/include/CL/cl.h", "OpenCL's headers are not installed")).and(compiler());
    let ucx = exists("/usr/include/ucp/api/ucp.h", "UCX's headers are not installed").and(compiler());
    let bindings = gpu().and_then(|()| python("import cuda.bindings", "python3 lacks cuda-bindings"));
    let libraries = gpu().and_then(|()| python("import cuda.bindings, cupy, torch", "python3 lacks CuPy or PyTorch"));
    let dpctl = python("import dpctl, dpnp, pytest; dpctl.SyclQueue()", "python3 lacks dpnp, pytest or a SYCL device");
    let groups: [(&str, &[Tests], _); 9] = [
        ("command", &[command::ANYWHERE], backends::linux()),
        (
            "opencl",
            &[
                command::ON_OPENCL,
                experiments::ON_OPENCL,
                verdicts::ON_OPENCL,
                builds::ON_OPENCL,
                state::ON_OPENCL,
                races::ON_OPENCL,
            ],
            opencl,
        ),
        ("ucx", &[], ucx),
        ("cuda", &[experiments::ON_CUDA, builds::ON_CUDA, state::ON_CUDA, races::ON_CUDA], backends::cuda()),
        ("cuda-python", &[experiments::IN_PYTHON, races::IN_PYTHON], bindings),
        ("cuda-arrays", &[python::WITH_LIBRARIES], libraries),
        ("cudarc", &[], gpu().and_then(|()| cargo())),
        ("dpctl", &[], dpctl),
        ("ocl", &[verdicts::IN_RUST], pocl().and_then(|()| cargo())),
    ];
    backends::run(groups.map(|(group, lists, available)| {
        let listed = lists.iter().flat_map(|tests| backends::trials(group, tests));
        let fixtures = if group == "opencl" { verdicts::fixtures() } else { Vec::new() };
        (group, listed.chain(fixtures).chain(twins::trials(group)).chain(races::twins(group)).collect(), available)
    }));
}
