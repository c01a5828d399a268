//! The installed library that defines a symbol.

use std::ffi::OsString;

use super::{Job, first_error, run_tool};
use crate::backend::{Backend, backend_of};

/// Libraries by the start of their symbols.
#[rustfmt::skip]
const LIBRARIES: &[(&str, &str)] = &[
    ("cublasLt", "cublasLt"), ("cublas", "cublas"), ("cudnn", "cudnn"), ("cufft", "cufft"), ("curand", "curand"),
    ("cusolver", "cusolver"), ("cusparse", "cusparse"), ("nccl", "nccl"), ("nvrtc", "nvrtc"), ("nvjpeg", "nvjpeg"),
    ("nvml", "nvidia-ml"), ("nvJitLink", "nvJitLink"), ("cuda", "cudart"), ("__cuda", "cudart"), ("ucp_", "ucp"),
    ("ucs_", "ucs"), ("omp_", "gomp"), ("fftwf_", "fftw3f"), ("fftw_", "fftw3"), ("cblas_", "blas"), ("ibv_", "ibverbs"),
    ("numa_", "numa"),
];

pub(super) fn library_of(symbol: &str) -> Option<&'static str> {
    if !symbol.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        None
    } else if is_driver_call(symbol) {
        Some("cuda")
    } else if backend_of(symbol) == Some(Backend::Opencl) {
        Some("OpenCL")
    } else {
        LIBRARIES.iter().find(|(start, _)| symbol.starts_with(start)).map(|&(_, library)| library)
    }
}

/// A project's own file of stubs for these must never take their place.
pub(super) fn is_core(library: &str) -> bool {
    ["cuda", "cudart", "OpenCL", "ucp", "ucs", "gomp"].contains(&library)
}

fn is_driver_call(symbol: &str) -> bool {
    symbol.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        && symbol.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) const DRIVER_STUB: &str = "libcuda-stub.so";

/// Stands in for the driver while linking, since the machine that builds may have none.
pub(super) fn driver_stub<'c>(job: &Job, calls: impl Iterator<Item = &'c str>) -> Result<OsString, String> {
    let code: String = calls.map(|name| format!("void {name}(void) {{}}\n")).collect();
    job.write("libcuda-stub.c", code)?;
    let mut command = job.tools.compiler();
    command.args(["-x", "c", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "libcuda-stub.c", "-o", DRIVER_STUB]);
    run_tool(&mut command, job.folder).map_err(|output| first_error(&output))?;
    Ok(job.folder.join(DRIVER_STUB).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_a_library_by_its_symbols() {
        let symbols = ["cublasLtCreate", "cuInit", "fftwf_malloc", "fftw_malloc", "cut_rows"];
        assert_eq!(symbols.map(library_of), [Some("cublasLt"), Some("cuda"), Some("fftw3f"), Some("fftw3"), None]);
    }
}
