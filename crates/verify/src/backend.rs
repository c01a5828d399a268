//! Which of the traced APIs a call or a file belongs to.

use std::collections::BTreeSet;

use gpulint_ir::FileId;
use serde::{Deserialize, Serialize};

use crate::code::{Project, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Backend {
    Cuda,
    Opencl,
    Ucx,
}

/// Whether a call belongs to a library that is built on a back end, such as cuBLAS.
pub(crate) fn is_library_call(api: &str) -> bool {
    is_opaque(api, false)
}

/// A C-family harness sees into the libraries that gpulint_owners.cpp lists.
pub(crate) fn is_opaque(api: &str, is_c: bool) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| api.starts_with(prefix));
    let is_core = starts(&["cuda", "ucp_"]) || api.chars().nth(2).is_some_and(char::is_uppercase);
    let is_seen = is_c && starts(&["cublas", "cudnn", "curand", "cusolver", "cusparse", "nccl"]);
    backend_of(api).is_some() && !is_core && !is_seen
}

pub(crate) fn backend_of(api: &str) -> Option<Backend> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| api.starts_with(prefix));
    if starts(&["cu", "nv", "nccl"]) {
        Some(Backend::Cuda)
    } else if api.strip_prefix("cl").is_some_and(|rest| rest.starts_with(char::is_uppercase)) {
        Some(Backend::Opencl)
    } else {
        starts(&["ucp_"]).then_some(Backend::Ucx)
    }
}

pub(crate) fn backend(project: &Project, file: FileId, api: Option<&str>) -> Result<Backend, String> {
    const UNTRACED: &str = "the tracer follows CUDA, OpenCL and UCX, and this code uses another API";
    if let Some(api) = api {
        if api.starts_with("hip") || api.starts_with("roc") || api.starts_with("ze") {
            return Err(UNTRACED.into());
        } else if let Some(backend) = backend_of(api) {
            return Ok(backend);
        }
    }
    let text = project.program.text(file);
    let words: BTreeSet<_> = words(text).collect();
    let has = |prefixes: &[&str]| words.iter().any(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)));
    if has(&["cuda", "cupy", "cublas", "CUstream", "torch"]) {
        Ok(Backend::Cuda)
    } else if has(&["dpctl", "dpnp", "pyopencl", "ocl", "opencl", "cl_"]) {
        Ok(Backend::Opencl)
    } else if has(&["ucp_"]) {
        Ok(Backend::Ucx)
    } else if has(&["hip", "sycl", "ze_"]) {
        Err(UNTRACED.into())
    } else {
        Ok(Backend::Cuda)
    }
}
