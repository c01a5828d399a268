//! The calls that `--races` itself makes of the CUDA driver, always from inside one of the program's.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crate::inside::races::device::{Probe, Samples};
use crate::inside::races::order::Gate;
use crate::inside::{Map, ledger, lock, modules, sys};

const GATES: usize = 4096;
const PROBES: usize = 32;

macro_rules! functions {
    ($($field:ident = $symbol:literal,)*) => {
        struct Functions { $($field: Function,)* }

        fn functions() -> &'static Functions {
            static FUNCTIONS: OnceLock<Functions> = OnceLock::new();
            if FUNCTIONS.get().is_none() {
                // Not `get_or_init`: waiting for a thread that waits for the dynamic loader could deadlock.
                let _ = FUNCTIONS.set(Functions { $($field: Function::find($symbol),)* });
            }
            FUNCTIONS.get().unwrap_or_else(|| std::process::abort())
        }
    };
}

functions! {
    register = c"cuMemHostRegister_v2",
    device_pointer = c"cuMemHostGetDevicePointer_v2",
    pointer_attribute = c"cuPointerGetAttribute",
    stream_flags = c"cuStreamGetFlags",
    is_capturing = c"cuStreamIsCapturing",
    wait_value = c"cuStreamWaitValue32_v2",
    write_value = c"cuStreamWriteValue32_v2",
    copy = c"cuMemcpyAsync",
    kernel_function = c"cuKernelGetFunction",
    load = c"cuFuncLoad",
    parameter = c"cuFuncGetParamInfo",
}

/// Takes up to four integers or pointers. An old driver may lack it.
struct Function(Option<unsafe extern "C" fn(u64, u64, u64, u64) -> c_int>);

impl Function {
    fn find(name: &CStr) -> Self {
        let library = modules::open("libcuda.so.1".as_ref(), sys::RTLD_NOLOAD).ok();
        // SAFETY: all that are listed have this shape, and ignore further arguments.
        Self(library.and_then(|library| unsafe { sys::symbol(library, name) }))
    }

    /// Says whether it succeeded.
    unsafe fn call(&self, a: u64, b: u64, c: u64, d: u64) -> bool {
        self.0.is_some_and(|function| unsafe { function(a, b, c, d) } == 0)
    }
}

fn out<T>(place: &mut T) -> u64 {
    std::ptr::from_mut(place) as u64
}

/// Host memory that the streams of one context can read and write.
#[repr(C)]
struct Shared {
    gates: [AtomicU32; GATES],
    samples: [Samples; PROBES],
}

/// The offset and size of each parameter of a kernel.
type Parameters = Arc<[(usize, usize)]>;

pub(super) struct Context {
    shared: &'static Shared,
    /// What the device adds to an address in `shared`.
    offset: u64,
    pub(super) samples: Vec<usize>,
    kernels: Mutex<Map<u64, Parameters>>,
}

static CONTEXTS: Mutex<Vec<(u64, Option<Arc<Context>>)>> = Mutex::new(Vec::new());

/// Sets a context up for gates, unless a capture forbids that now.
pub(super) fn context(handle: u64, may_start: bool) -> Option<Arc<Context>> {
    if let Some((_, context)) = lock(&CONTEXTS).iter().find(|(other, _)| *other == handle) {
        return context.clone();
    }
    let context = may_start.then(Context::start)?.map(Arc::new);
    if context.is_none() {
        cannot_hold();
    }
    lock(&CONTEXTS).push((handle, context.clone()));
    context
}

fn cannot_hold() {
    ledger::note(
        "problem",
        "races were not looked for: the CUDA driver cannot hold a stream. It must be 12.4 or later",
    );
}

/// A context is ending. Those that live on are set up again.
pub(super) fn forget_context(handle: u64) {
    lock(&CONTEXTS).retain(|(other, _)| *other != handle);
}

/// A handle of a kernel may now be given out again.
pub(super) fn forget_kernels() {
    lock(&CONTEXTS).iter().filter_map(|(_, context)| context.as_ref()).for_each(|it| lock(&it.kernels).clear());
}

impl Context {
    fn start() -> Option<Self> {
        const PORTABLE_AND_MAPPED: u64 = 3;
        let (driver, len, mut on_device) = (functions(), size_of::<Shared>().next_multiple_of(4096), 0u64);
        driver.wait_value.0.and(driver.parameter.0)?;
        // SAFETY: fresh pages, which are zero, never unmapped, and so a valid `Shared`.
        let shared: &Shared = unsafe {
            let at = sys::mmap(std::ptr::null_mut(), len, sys::PROT_READ_WRITE, sys::MAP_SPARSE, -1, 0);
            let is_ready = at as isize != -1
                && driver.register.call(at as u64, len as u64, PORTABLE_AND_MAPPED, 0)
                && driver.device_pointer.call(out(&mut on_device), at as u64, 0, 0);
            is_ready.then(|| &*at.cast())?
        };
        let samples = shared.samples.iter().map(|it| std::ptr::from_ref(it) as usize).collect();
        let offset = on_device.wrapping_sub(std::ptr::from_ref(shared) as u64);
        Some(Self { shared, offset, samples, kernels: Mutex::default() })
    }

    fn on_device(&self, word: &AtomicU32) -> u64 {
        (word.as_ptr() as u64).wrapping_add(self.offset)
    }

    pub(super) fn new_gate(&self) -> Gate {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let value = NEXT.fetch_add(1, Ordering::Relaxed);
        Gate::Word(&self.shared.gates[value as usize % GATES], value)
    }

    /// # Safety
    /// For this and the functions below, handles are those of the call in progress.
    pub(super) unsafe fn wait_at(&self, gate: Gate, stream: u64) -> bool {
        const AT_LEAST: u64 = 0;
        let Gate::Word(word, value) = gate else { return false };
        unsafe { functions().wait_value.call(stream, self.on_device(word), value.into(), AT_LEAST) }
    }

    /// The second stream takes its sample after the first.
    pub(super) unsafe fn sample(&self, probe: &Probe, streams: [u64; 2]) {
        const FAILED: u32 = 2;
        let (driver, (start, end)) = (functions(), probe.span);
        unsafe {
            let samples: &'static Samples = &*(probe.samples as *const Samples);
            for ((stream, bytes), landed) in streams.into_iter().zip(&samples.bytes).zip(&samples.landed) {
                let is_queued = driver.copy.call(bytes.as_ptr() as u64, start, end - start, stream)
                    && driver.write_value.call(stream, self.on_device(landed), 1, 0);
                if !is_queued {
                    landed.store(FAILED, Ordering::Release);
                } else if stream == streams[0] {
                    self.wait_at(Gate::Word(landed, 1), streams[1]);
                }
            }
        }
    }

    /// Also loads the kernel. Its launch would, and that waits for every gate.
    pub(super) unsafe fn parameters(&self, kernel: u64) -> Parameters {
        if let Some(known) = lock(&self.kernels).get(&kernel) {
            return known.clone();
        }
        let (driver, mut function) = (functions(), 0);
        let parameters: Arc<[_]> = unsafe {
            // A launch takes a `CUkernel` or a `CUfunction`.
            if !driver.kernel_function.call(out(&mut function), kernel, 0, 0) {
                function = kernel;
            }
            driver.load.call(function, 0, 0, 0);
            let parameter = |index| {
                let (mut offset, mut size) = (0, 0);
                driver.parameter.call(function, index, out(&mut offset), out(&mut size)).then_some((offset, size))
            };
            (0..).map_while(parameter).collect()
        };
        lock(&self.kernels).insert(kernel, parameters.clone());
        parameters
    }
}

pub(super) unsafe fn is_blocking(stream: u64) -> bool {
    const NON_BLOCKING: u32 = 1;
    let mut flags = 0u32;
    unsafe { functions().stream_flags.call(stream, out(&mut flags), 0, 0) };
    flags & NON_BLOCKING == 0
}

pub(super) unsafe fn is_capturing(stream: u64) -> bool {
    let mut status = 0u32;
    !unsafe { functions().is_capturing.call(stream, out(&mut status), 0, 0) } || status != 0
}

/// Whether the address is in device memory, of any origin.
pub(super) fn is_on_device(address: u64) -> bool {
    const MEMORY_TYPE: u64 = 2;
    const DEVICE: u32 = 2;
    let mut kind = 0u32;
    // SAFETY: any address may be asked about.
    unsafe { functions().pointer_attribute.call(out(&mut kind), MEMORY_TYPE, address, 0) && kind == DEVICE }
}
