//! `gpulint trace` on real back ends.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

#[path = "../backends/mod.rs"]
mod backends;
mod command;
mod cuda;
mod opencl;
mod races;
mod report;
mod states;
mod support;
mod tensors;
mod ucx;

fn main() {
    let groups = [
        ("command", command::TESTS, backends::linux()),
        ("opencl", opencl::TESTS, opencl::available()),
        ("opencl", states::TESTS, opencl::available()),
        ("opencl", report::TESTS, opencl::available()),
        ("opencl", tensors::TESTS, opencl::available()),
        ("opencl", races::TESTS, opencl::available()),
        ("ucx", ucx::TESTS, ucx::available()),
        ("cuda", cuda::TESTS, backends::cuda()),
        ("cuda-python", cuda::PYTHON_TESTS, cuda::python_available()),
        ("cuda-python", tensors::GPU_TESTS, cuda::python_available()),
        ("cuda", races::CUDA_TESTS, backends::cuda()),
        ("cuda-python", races::PYTHON_TESTS, cuda::python_available()),
        ("cudarc", cuda::RUST_TESTS, cuda::rust_available()),
    ];
    backends::run(groups.map(|(group, tests, available)| (group, backends::trials(group, tests), available)));
}
