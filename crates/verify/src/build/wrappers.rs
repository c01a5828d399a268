//! The wrappers through which a harness sees each call of a GPU API, and can make it fail.

use gpulint_analysis::Slot;

use super::Job;
use crate::backend::{backend_of, is_library_call};
use crate::code::acquires;

/// OpenCL's calls that return a handle, with the argument that receives their status.
#[rustfmt::skip]
const OPENCL_STATUS: &[(&str, i32)] = &[
    ("clCreateContext", 5), ("clCreateContextFromType", 4), ("clCreateCommandQueue", 3),
    ("clCreateCommandQueueWithProperties", 3), ("clCreateBuffer", 4), ("clCreateBufferWithProperties", 5),
    ("clCreateSubBuffer", 4), ("clCreatePipe", 5), ("clCreateImage", 5), ("clCreateImage2D", 7), ("clCreateImage3D", 9),
    ("clCreateImageWithProperties", 6), ("clCreateSampler", 4), ("clCreateSamplerWithProperties", 2),
    ("clCreateProgramWithSource", 4), ("clCreateProgramWithBinary", 6), ("clCreateProgramWithBuiltInKernels", 4),
    ("clCreateProgramWithIL", 3), ("clLinkProgram", 8), ("clCreateKernel", 2), ("clCloneKernel", 1),
    ("clCreateUserEvent", 1), ("clEnqueueMapBuffer", 9), ("clEnqueueMapImage", 11), ("clSVMAlloc", -2),
];

/// The line that sends a symbol through `gpulint_calls.cpp`, if it gives a status.
pub(super) fn wrapper(job: &Job, symbol: &str) -> Option<String> {
    const NO_STATUS: &[&str] =
        &["String", "Name", "Version", "ChannelDesc", "ExtensionFunction", "FromGL", "cudaLaunchKernel", "_string"];
    let name = if symbol.starts_with("ucp_") { symbol } else { symbol.split('_').next()? };
    if backend_of(name).is_none() || NO_STATUS.iter().any(|part| symbol.contains(part)) {
        return None;
    }
    let status = OPENCL_STATUS.iter().find(|(api, _)| *api == name).map_or(-1, |&(_, status)| status);
    let call = job.project.call_in(job.subject.span).and_then(|call| job.project.find_through(&call, &acquires));
    let counted = call.filter(|call| call.name.split('_').next() == Some(name) && is_library_call(name));
    let slot = counted
        .and_then(|call| call.acquires.iter().find_map(|it| if let Slot::Out(at) = it { Some(*at) } else { None }));
    let slot = match slot {
        _ if job.question.is_mapping && job.question.api.as_deref() == Some(name) => "gpulint::kMapping".into(),
        slot => slot.map_or(-1, |at| at as i32).to_string(),
    };
    Some(format!("GPULINT_WRAP({symbol}, \"{name}\", {status}, {slot})\n"))
}
