//! What each CUDA function means to the tracer. Argument positions are those of CUPTI's generated_cuda_meta.h.

use super::cupti::CallbackData;
use super::work::{self, Meaning};
use super::{graphs, vmm};
use crate::inside::ledger::Key;
use crate::tables::Kind;

pub(super) struct Call {
    /// As users write it, with no `_v2` or `_ptsz`.
    pub(super) name: &'static str,
    pub(super) role: Role,
    /// Found in inner loops, where a callback would show in the program's speed.
    pub(super) frequent: bool,
    pub(super) launches: bool,
    /// For `--races`.
    pub(super) meaning: Option<Meaning>,
    /// Its default stream is the thread's own.
    pub(super) per_thread: bool,
    in_runtime: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Make(Creation),
    /// The first argument is the handle.
    Release(Kind),
    Virtual(vmm::Operation),
    /// `(stream, graph, …)`
    CaptureInto,
    /// The node's description is the argument at this position.
    AddNode(usize),
    /// A launch, copy or fill.
    Submit,
    Wait,
    /// Any other sign that the program is at work.
    Query,
    /// Reads the last error.
    Check {
        clears: bool,
    },
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Creation {
    pub(super) kind: Kind,
    shape: Shape,
    /// Memory that is known by a handle, and mapped at addresses of the program's choice.
    pub(super) is_virtual: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// `(handle*, …)`
    Plain,
    /// `(handle*, unsigned flags, …)`
    Flagged,
    /// `(pointer*, bytes, …)`
    Sized,
    /// `(pointer*, pitch*, width, height, …)`
    Pitched,
    /// `(pointer, bytes, …)`
    InPlace,
    /// `(array*, descriptor*, …)`, where the descriptor starts with this many extents.
    Described(usize),
    /// `(stream, graph*)`
    Captured,
}

impl Call {
    pub(super) fn new(callback: &'static str, in_runtime: bool) -> Option<Self> {
        // `__cudaLaunchKernel` is what nvcc makes of `<<<…>>>`.
        let name = callback.trim_start_matches('_').split('_').next()?;
        let role = if in_runtime { runtime_role(name)? } else { driver_role(name, callback) };
        let frequent = matches!(role, Role::Submit | Role::Wait | Role::Query | Role::Check { .. });
        let launches = role == Role::Submit && name.contains("Launch");
        let (meaning, per_thread) = (work::meaning(name, callback), callback.contains("_pt"));
        Some(Self { name, role, frequent, launches, meaning, per_thread, in_runtime })
    }

    /// Any runtime call may set the last error.
    pub(super) fn is_followed(&self) -> bool {
        self.in_runtime || self.role != Role::Other
    }

    /// Whether `driver` does this runtime call's job, unlike the calls that set up a context or load kernels first.
    pub(super) fn ends_in(&self, driver: &Call) -> bool {
        let has = |words: &[&str]| words.iter().any(|word| self.name.contains(word));
        let creates = has(&["Malloc", "Alloc", "Create", "HostRegister", "Instantiate", "Clone", "EndCapture"]);
        match driver.role {
            Role::Make(Creation { kind: Kind::Module | Kind::Context, .. }) => has(&["LibraryLoad", "CtxCreate"]),
            Role::Make(_) => creates,
            Role::Release(_) => has(&["Free", "Destroy", "Unregister", "Unload"]),
            _ if self.name == "cudaSetDevice" => driver.name == "cuCtxSetCurrent",
            _ => {
                let stem = self.name.trim_start_matches("cuda").trim_start_matches("Device");
                let family = ["Memcpy", "Memset", "Launch"].into_iter().find(|family| stem.starts_with(family));
                driver.name.contains(family.unwrap_or(stem))
            }
        }
    }
}

fn work_role(name: &str) -> Option<Role> {
    let stem = name.trim_start_matches("cuda").trim_start_matches("cu");
    if ["Launch", "Memcpy", "Memset", "GraphLaunch"].iter().any(|start| stem.starts_with(start)) {
        Some(Role::Submit)
    } else {
        (stem.ends_with("Synchronize") || stem.starts_with("EventRecord") || stem == "StreamWaitEvent")
            .then_some(Role::Wait)
    }
}

fn runtime_role(name: &str) -> Option<Role> {
    Some(match name {
        // These return no status, or are the compiler's own.
        "cudaGetErrorString" | "cudaGetErrorName" | "cudaCreateChannelDesc" | "cudaGetKernel" => return None,
        _ if name.ends_with("CallConfiguration") || name.starts_with("cudaRegister") => return None,
        "cudaGetLastError" => Role::Check { clears: true },
        "cudaPeekAtLastError" => Role::Check { clears: false },
        "cudaGetDevice"
        | "cudaEventQuery"
        | "cudaStreamQuery"
        | "cudaEventElapsedTime"
        | "cudaStreamIsCapturing"
        | "cudaStreamGetCaptureInfo"
        | "cudaStreamGetPriority"
        | "cudaThreadExchangeStreamCaptureMode" => Role::Query,
        _ => work_role(name).unwrap_or(Role::Other),
    })
}

fn driver_role(name: &str, callback: &str) -> Role {
    let make = |kind, shape| Role::Make(Creation { kind, shape, is_virtual: false });
    let make_virtual = |shape| Role::Make(Creation { kind: Kind::DeviceMemory, shape, is_virtual: true });
    match name {
        // Without `_v2` these are the 32-bit functions from before CUDA 3.2.
        "cuMemAlloc" | "cuMemAllocPitch" | "cuMemAllocHost" | "cuMemFree" | "cuArrayCreate" | "cuArray3DCreate"
            if name == callback =>
        {
            Role::Other
        }
        "cuStreamCreate" | "cuStreamCreateWithPriority" => make(Kind::Stream, Shape::Flagged),
        "cuGreenCtxStreamCreate" => make(Kind::Stream, Shape::Plain),
        "cuStreamDestroy" => Role::Release(Kind::Stream),
        "cuEventCreate" => make(Kind::Event, Shape::Flagged),
        "cuIpcOpenEventHandle" => make(Kind::Event, Shape::Plain),
        "cuEventDestroy" => Role::Release(Kind::Event),

        "cuMemAlloc" => make(Kind::DeviceMemory, Shape::Sized),
        "cuMemAllocPitch" => make(Kind::DeviceMemory, Shape::Pitched),
        "cuMemAllocManaged" => make(Kind::ManagedMemory, Shape::Sized),
        "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" => make(Kind::PooledMemory, Shape::Sized),
        "cuMemFree" | "cuMemFreeAsync" => Role::Release(Kind::DeviceMemory),
        "cuMemAllocHost" | "cuMemHostAlloc" => make(Kind::PinnedMemory, Shape::Sized),
        "cuMemFreeHost" => Role::Release(Kind::PinnedMemory),
        "cuMemHostRegister" => make(Kind::RegisteredMemory, Shape::InPlace),
        "cuMemHostUnregister" => Role::Release(Kind::RegisteredMemory),
        "cuMemPoolCreate" => make(Kind::MemoryPool, Shape::Plain),
        "cuMemPoolDestroy" => Role::Release(Kind::MemoryPool),

        "cuMemCreate" => make_virtual(Shape::Sized),
        "cuMemImportFromShareableHandle" => make_virtual(Shape::Plain),
        "cuMemRetainAllocationHandle" => Role::Virtual(vmm::Operation::Retain),
        "cuMemRelease" => Role::Virtual(vmm::Operation::Release),
        "cuMemMap" => Role::Virtual(vmm::Operation::Map),
        "cuMemUnmap" => Role::Virtual(vmm::Operation::Unmap),
        "cuMemAddressReserve" => Role::Virtual(vmm::Operation::Reserve),
        "cuMemAddressFree" => Role::Virtual(vmm::Operation::Unreserve),

        "cuArrayCreate" => make(Kind::Array, Shape::Described(2)),
        "cuArray3DCreate" | "cuMipmappedArrayCreate" => make(Kind::Array, Shape::Described(3)),
        "cuArrayDestroy" | "cuMipmappedArrayDestroy" => Role::Release(Kind::Array),
        "cuTexObjectCreate" => make(Kind::Texture, Shape::Plain),
        "cuTexObjectDestroy" => Role::Release(Kind::Texture),
        "cuSurfObjectCreate" => make(Kind::Surface, Shape::Plain),
        "cuSurfObjectDestroy" => Role::Release(Kind::Surface),

        "cuGraphCreate" => make(Kind::Graph, Shape::Flagged),
        "cuGraphClone" => make(Kind::Graph, Shape::Plain),
        "cuStreamEndCapture" => make(Kind::Graph, Shape::Captured),
        "cuStreamBeginCaptureToGraph" => Role::CaptureInto,
        "cuGraphAddNode" => Role::AddNode(if name == callback { 4 } else { 5 }),
        "cuGraphDestroy" => Role::Release(Kind::Graph),
        _ if name.starts_with("cuGraphInstantiate") => make(Kind::GraphExec, Shape::Plain),
        "cuGraphExecDestroy" => Role::Release(Kind::GraphExec),

        _ if name.starts_with("cuModuleLoad") || name.starts_with("cuLibraryLoad") => make(Kind::Module, Shape::Plain),
        "cuModuleUnload" | "cuLibraryUnload" => Role::Release(Kind::Module),
        // A primary context is left out: there is only ever one for each device.
        "cuCtxCreate" | "cuGreenCtxCreate" => make(Kind::Context, Shape::Plain),
        "cuCtxDestroy" | "cuGreenCtxDestroy" => Role::Release(Kind::Context),
        _ => work_role(name).unwrap_or(Role::Other),
    }
}

pub(super) fn key(kind: Kind, value: u64, data: &CallbackData) -> Key {
    let space = match kind {
        // Small numbers, counted in each context.
        Kind::Texture | Kind::Surface => data.context.wrapping_add(kind as u64),
        // `cuMemFree` takes all three.
        Kind::ManagedMemory | Kind::PooledMemory => Kind::DeviceMemory as u64,
        _ => kind as u64,
    };
    Key { space, value }
}

/// The keys that `value` would have if it belonged to a family other than `kind`'s.
pub(super) fn other_families(kind: Kind, value: u64, data: &CallbackData) -> [Key; 8] {
    use Kind::*;
    let families = [DeviceMemory, PinnedMemory, RegisteredMemory, Array, Stream, Event, Graph, GraphExec];
    // Textures and surfaces are small numbers, which no handle of these families is.
    families.map(|family| key(family, if family == kind { 0 } else { value }, data))
}

/// # Safety
/// Each method needs the data of a call that this creation describes.
impl Creation {
    pub(super) unsafe fn bytes(self, data: &CallbackData) -> u64 {
        unsafe {
            match self.shape {
                Shape::Sized | Shape::InPlace => data.argument(1),
                Shape::Pitched => data.argument(2).saturating_mul(data.argument(3)),
                Shape::Described(extents) if data.argument(1) != 0 => {
                    let descriptor = data.argument(1) as *const u64;
                    let [format, channels] = *descriptor.add(extents).cast::<[u32; 2]>();
                    let width = match format {
                        0x02 | 0x09 | 0x10 => 2,
                        0x03 | 0x0a | 0x20 => 4,
                        _ => 1,
                    };
                    (0..extents)
                        .fold(width * u64::from(channels), |all, i| all.saturating_mul((*descriptor.add(i)).max(1)))
                }
                _ => 0,
            }
        }
    }

    /// The new handle, if there is one, after the call has returned.
    pub(super) unsafe fn made(self, api: &'static str, data: &CallbackData, succeeded: bool) -> Option<Key> {
        let value = unsafe {
            match self.shape {
                Shape::Captured if graphs::end_capture(data.argument(0)) => return None,
                _ if !succeeded => return None,
                Shape::InPlace => data.argument(0),
                Shape::Captured => *(data.argument(1) as *const u64).as_ref()?,
                _ => *(data.argument(0) as *const u64).as_ref()?,
            }
        };
        if self.is_virtual {
            return vmm::made(api, value, self.shape == Shape::Plain);
        }
        (value != 0).then(|| key(self.kind, value, data))
    }

    /// The context whose end frees the handle, or 0.
    pub(super) fn owner(self, data: &CallbackData) -> u64 {
        let outlives = self.is_virtual || matches!(self.kind, Kind::Context | Kind::PooledMemory | Kind::MemoryPool);
        if outlives { 0 } else { data.context }
    }

    /// Changes an argument so that the driver really refuses. Overwriting a success would strand the new object.
    pub(super) unsafe fn spoil(self, data: &CallbackData) {
        const PETABYTE: u64 = 1 << 50;
        const UNKNOWN_FLAGS: u32 = 0xff00;
        unsafe {
            match self.shape {
                // Managed memory can be oversubscribed, so a huge size might be granted.
                Shape::Sized if self.kind == Kind::ManagedMemory => *data.arguments.add(2).cast() = UNKNOWN_FLAGS,
                Shape::Sized => *data.arguments.add(1) = PETABYTE,
                Shape::InPlace => *data.arguments.add(1) = 0,
                Shape::Flagged => *data.arguments.add(1).cast() = UNKNOWN_FLAGS,
                // A null handle pointer, or for a capture the default stream, which cannot be capturing.
                Shape::Plain | Shape::Pitched | Shape::Described(_) | Shape::Captured => *data.arguments = 0,
            }
        }
    }
}
