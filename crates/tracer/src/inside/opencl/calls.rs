//! The OpenCL functions that the layer wraps. Slots are positions in `cl_icd_dispatch`, from CL/cl_icd.h.

use crate::tables::Kind::{self, *};

pub(super) struct Call {
    /// `None` for an extension, which programs look up by name.
    pub(super) slot: Option<usize>,
    pub(super) name: &'static str,
    pub(super) role: Role,
    pub(super) status: Status,
}

/// Numbers are argument positions.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Make {
        kind: Kind,
        size: Option<usize>,
    },
    MakeKernels,
    Retain,
    /// With the kinds that it takes.
    Release(usize, &'static [Kind]),
    Enqueue {
        event: usize,
    },
    Work,
    FindExtension(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Status {
    Returned,
    Out(usize),
    /// A null result is the only sign of failure.
    Null,
    None,
}

impl Call {
    pub(super) fn can_fail(&self) -> bool {
        !matches!(self.status, Status::None)
    }

    const fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }
}

const POINTERS: &[Kind] = &[SharedMemory, DeviceMemory, PinnedMemory];

/// The slot of an extension.
const BY_NAME: usize = usize::MAX;

const fn call(slot: usize, name: &'static str, role: Role) -> Call {
    Call { slot: if slot == BY_NAME { None } else { Some(slot) }, name, role, status: Status::Returned }
}

const fn make(slot: usize, name: &'static str, kind: Kind, status: usize) -> Call {
    call(slot, name, Role::Make { kind, size: None }).with_status(Status::Out(status))
}

const fn allocate(slot: usize, name: &'static str, kind: Kind, size: usize, status: Status) -> Call {
    call(slot, name, Role::Make { kind, size: Some(size) }).with_status(status)
}

const fn enqueue(slot: usize, name: &'static str, event: usize) -> Call {
    call(slot, name, Role::Enqueue { event })
}

pub(super) const CALLS: &[Call] = &[
    make(4, "clCreateContext", Context, 5),
    make(5, "clCreateContextFromType", Context, 4),
    call(6, "clRetainContext", Role::Retain),
    call(7, "clReleaseContext", Role::Release(0, &[Context])),
    make(9, "clCreateCommandQueue", Queue, 3),
    make(123, "clCreateCommandQueueWithProperties", Queue, 3),
    call(10, "clRetainCommandQueue", Role::Retain),
    call(11, "clReleaseCommandQueue", Role::Release(0, &[Queue])),
    allocate(14, "clCreateBuffer", Buffer, 2, Status::Out(4)),
    allocate(146, "clCreateBufferWithProperties", Buffer, 3, Status::Out(5)),
    make(82, "clCreateSubBuffer", Buffer, 4),
    make(124, "clCreatePipe", Buffer, 5),
    make(66, "clCreateFromGLBuffer", Buffer, 3),
    make(15, "clCreateImage2D", Image, 7),
    make(16, "clCreateImage3D", Image, 9),
    make(96, "clCreateImage", Image, 5),
    make(147, "clCreateImageWithProperties", Image, 6),
    make(67, "clCreateFromGLTexture2D", Image, 5),
    make(68, "clCreateFromGLTexture3D", Image, 5),
    make(69, "clCreateFromGLRenderbuffer", Image, 3),
    make(108, "clCreateFromGLTexture", Image, 5),
    call(17, "clRetainMemObject", Role::Retain),
    call(18, "clReleaseMemObject", Role::Release(0, &[Buffer, Image])),
    allocate(126, "clSVMAlloc", SharedMemory, 2, Status::Null),
    call(127, "clSVMFree", Role::Release(1, POINTERS)).with_status(Status::None),
    allocate(BY_NAME, "clHostMemAllocINTEL", PinnedMemory, 2, Status::Out(4)),
    allocate(BY_NAME, "clDeviceMemAllocINTEL", DeviceMemory, 3, Status::Out(5)),
    allocate(BY_NAME, "clSharedMemAllocINTEL", SharedMemory, 3, Status::Out(5)),
    call(BY_NAME, "clMemFreeINTEL", Role::Release(1, POINTERS)),
    call(BY_NAME, "clMemBlockingFreeINTEL", Role::Release(1, POINTERS)),
    make(22, "clCreateSampler", Sampler, 4),
    make(133, "clCreateSamplerWithProperties", Sampler, 2),
    call(23, "clRetainSampler", Role::Retain),
    call(24, "clReleaseSampler", Role::Release(0, &[Sampler])),
    make(26, "clCreateProgramWithSource", Program, 4),
    make(27, "clCreateProgramWithBinary", Program, 6),
    make(97, "clCreateProgramWithBuiltInKernels", Program, 4),
    make(138, "clCreateProgramWithIL", Program, 3),
    make(99, "clLinkProgram", Program, 8),
    call(28, "clRetainProgram", Role::Retain),
    call(29, "clReleaseProgram", Role::Release(0, &[Program])),
    make(34, "clCreateKernel", Kernel, 2),
    make(137, "clCloneKernel", Kernel, 1),
    call(35, "clCreateKernelsInProgram", Role::MakeKernels),
    call(36, "clRetainKernel", Role::Retain),
    call(37, "clReleaseKernel", Role::Release(0, &[Kernel])),
    make(84, "clCreateUserEvent", Event, 1),
    call(43, "clRetainEvent", Role::Retain),
    call(44, "clReleaseEvent", Role::Release(0, &[Event])),
    enqueue(48, "clEnqueueReadBuffer", 8),
    enqueue(49, "clEnqueueWriteBuffer", 8),
    enqueue(50, "clEnqueueCopyBuffer", 8),
    enqueue(51, "clEnqueueReadImage", 10),
    enqueue(52, "clEnqueueWriteImage", 10),
    enqueue(53, "clEnqueueCopyImage", 8),
    enqueue(54, "clEnqueueCopyImageToBuffer", 8),
    enqueue(55, "clEnqueueCopyBufferToImage", 8),
    enqueue(56, "clEnqueueMapBuffer", 8).with_status(Status::Out(9)),
    enqueue(57, "clEnqueueMapImage", 10).with_status(Status::Out(11)),
    enqueue(58, "clEnqueueUnmapMemObject", 5),
    enqueue(59, "clEnqueueNDRangeKernel", 8),
    enqueue(60, "clEnqueueTask", 4),
    enqueue(61, "clEnqueueNativeKernel", 9),
    enqueue(62, "clEnqueueMarker", 1),
    enqueue(72, "clEnqueueAcquireGLObjects", 5),
    enqueue(73, "clEnqueueReleaseGLObjects", 5),
    enqueue(86, "clEnqueueReadBufferRect", 13),
    enqueue(87, "clEnqueueWriteBufferRect", 13),
    enqueue(88, "clEnqueueCopyBufferRect", 12),
    enqueue(102, "clEnqueueFillBuffer", 8),
    enqueue(103, "clEnqueueFillImage", 7),
    enqueue(104, "clEnqueueMigrateMemObjects", 6),
    enqueue(105, "clEnqueueMarkerWithWaitList", 3),
    enqueue(106, "clEnqueueBarrierWithWaitList", 3),
    enqueue(128, "clEnqueueSVMFree", 7),
    enqueue(129, "clEnqueueSVMMemcpy", 7),
    enqueue(130, "clEnqueueSVMMemFill", 7),
    enqueue(131, "clEnqueueSVMMap", 7),
    enqueue(132, "clEnqueueSVMUnmap", 4),
    enqueue(139, "clEnqueueSVMMigrateMem", 7),
    enqueue(BY_NAME, "clEnqueueMemcpyINTEL", 7),
    enqueue(BY_NAME, "clEnqueueMemFillINTEL", 7),
    call(2, "clGetDeviceIDs", Role::Work),
    call(3, "clGetDeviceInfo", Role::Work),
    call(8, "clGetContextInfo", Role::Work),
    call(12, "clGetCommandQueueInfo", Role::Work),
    call(20, "clGetMemObjectInfo", Role::Work),
    call(30, "clBuildProgram", Role::Work),
    call(38, "clSetKernelArg", Role::Work),
    call(41, "clWaitForEvents", Role::Work),
    call(42, "clGetEventInfo", Role::Work),
    call(45, "clGetEventProfilingInfo", Role::Work),
    call(81, "clSetEventCallback", Role::Work),
    call(83, "clSetMemObjectDestructorCallback", Role::Work),
    call(85, "clSetUserEventStatus", Role::Work),
    call(46, "clFlush", Role::Work),
    call(47, "clFinish", Role::Work),
    call(65, "clGetExtensionFunctionAddress", Role::FindExtension(0)).with_status(Status::None),
    call(107, "clGetExtensionFunctionAddressForPlatform", Role::FindExtension(1)).with_status(Status::None),
];
