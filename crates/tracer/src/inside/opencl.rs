//! OpenCL, as a layer of the ICD loader.
//!
//! Every wrapped function takes only integers and pointers, so one wrapper serves all: it passes on as many words as the
//! longest of them has, and a table says which words matter.

mod calls;
pub(super) mod races;

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use self::calls::{CALLS, Call, Role, Status};
use super::ledger::{self, Key, Releaser};
use super::{faults, heap, modules, store};
use crate::tables::Kind;

const INVALID_VALUE: i32 = -30;
const OUT_OF_RESOURCES: i32 = -5;
/// Entries in `cl_icd_dispatch` as of OpenCL 3.0.
const DISPATCH_LEN: usize = 149;
/// Sets OpenCL's handles apart from those of the CUDA driver that may lie beneath.
const SPACE: u64 = 1 << 8;

type W = usize;
type Words = [W; 14];
type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> W;

/// The next layer's function for each entry of `CALLS`.
static REAL: [AtomicUsize; CALLS.len()] = [const { AtomicUsize::new(0) }; CALLS.len()];
static DISPATCH: [AtomicUsize; DISPATCH_LEN] = [const { AtomicUsize::new(0) }; DISPATCH_LEN];
static ATTACHED: AtomicBool = AtomicBool::new(false);
/// The program has looked up a function that may make handles out of our sight.
static UNSEEN_CREATIONS: AtomicBool = AtomicBool::new(false);
/// A loader holds `DISPATCH`.
static IN_USE: AtomicBool = AtomicBool::new(false);

#[cfg_attr(preload, unsafe(export_name = "clGetLayerInfo"))]
unsafe extern "C" fn layer_info(name: u32, size: usize, value: *mut c_void, size_out: *mut usize) -> i32 {
    const API_VERSION: u32 = 0x4240;
    if name != API_VERSION || (!value.is_null() && size < size_of::<u32>()) {
        return INVALID_VALUE;
    }
    // SAFETY: the loader passes null or room for each answer.
    unsafe {
        if let Some(value) = value.cast::<u32>().as_mut() {
            *value = 100;
        }
        if let Some(size_out) = size_out.as_mut() {
            *size_out = size_of::<u32>();
        }
    }
    0
}

#[cfg_attr(preload, unsafe(export_name = "clInitLayer"))]
unsafe extern "C" fn init_layer(len: u32, next: *const usize, len_out: *mut u32, ours: *mut *const AtomicUsize) -> i32 {
    if store::folder().is_none() {
        return INVALID_VALUE;
    }
    ATTACHED.store(true, Relaxed);
    if IN_USE.swap(true, Relaxed) {
        ledger::note("warning", "the program has two OpenCL loaders, and only calls through the first were traced");
        return INVALID_VALUE;
    }
    let len = DISPATCH_LEN.min(len as usize);
    // SAFETY: the loader passes a table of at least `len` functions, and room for both answers.
    unsafe {
        for (slot, entry) in DISPATCH.iter().enumerate().take(len) {
            entry.store(*next.add(slot), Relaxed);
        }
        *len_out = len as u32;
        *ours = DISPATCH.as_ptr();
    }
    for (index, call) in CALLS.iter().enumerate() {
        if let Some(slot) = call.slot.filter(|&slot| DISPATCH[slot].load(Relaxed) != 0) {
            REAL[index].store(DISPATCH[slot].swap(WRAPPERS[index] as usize, Relaxed), Relaxed);
        }
    }
    for api in faults::apis().filter(|api| api.starts_with("cl")) {
        if !CALLS.iter().any(|call| call.name == api && call.can_fail()) {
            ledger::note(
                "problem",
                &format!("cannot fail `{api}`: it is not an OpenCL function that the tracer can fail"),
            );
        }
    }
    heap::note_drivers(&modules::loaded());
    ledger::note("attached", "opencl");
    0
}

/// Newer Khronos loaders skip a layer that lacks this and `clDeinitLayer`.
#[cfg_attr(preload, unsafe(export_name = "clInitLayerWithProperties"))]
unsafe extern "C" fn init_layer_with_properties(
    len: u32,
    next: *const usize,
    len_out: *mut u32,
    ours: *mut *const AtomicUsize,
    _properties: *const c_void,
) -> i32 {
    unsafe { init_layer(len, next, len_out, ours) }
}

/// The loader is being unloaded, and the program may load it again.
#[cfg_attr(preload, unsafe(export_name = "clDeinitLayer"))]
extern "C" fn deinit_layer() -> i32 {
    IN_USE.store(false, Relaxed);
    0
}

/// Reports a process that used OpenCL out of our sight.
pub(super) fn check_attached() {
    const DRIVERS: [&str; 6] =
        ["libpocl", "libnvidia-opencl", "libintelocl", "libigdrcl", "libamdocl", "libRusticlOpenCL"];
    if !ATTACHED.load(Relaxed)
        && modules::loaded().iter().any(|module| DRIVERS.iter().any(|name| module.is_named(name)))
    {
        let text = "OpenCL was not traced: its loader did not load the tracer as a layer. Keep OPENCL_LAYERS set, and \
                    put a libOpenCL.so.1 that supports layers, such as ocl-icd 2.3, first in LD_LIBRARY_PATH";
        ledger::note("problem", text);
    }
}

#[rustfmt::skip]
unsafe extern "C" fn wrapper<const INDEX: usize>(
    a: W, b: W, c: W, d: W, e: W, f: W, g: W, h: W, i: W, j: W, k: W, l: W, m: W, n: W,
) -> W {
    let words = [a, b, c, d, e, f, g, h, i, j, k, l, m, n];
    if !super::races::enabled() {
        return unsafe { intercept(INDEX, words) };
    }
    super::races::enter(CALLS[INDEX].name);
    let result = unsafe { intercept(INDEX, words) };
    super::races::leave();
    result
}

macro_rules! wrappers {
    ($($tens:literal)*) => {
        [$(
            wrapper::<{ $tens * 10 }>, wrapper::<{ $tens * 10 + 1 }>, wrapper::<{ $tens * 10 + 2 }>,
            wrapper::<{ $tens * 10 + 3 }>, wrapper::<{ $tens * 10 + 4 }>, wrapper::<{ $tens * 10 + 5 }>,
            wrapper::<{ $tens * 10 + 6 }>, wrapper::<{ $tens * 10 + 7 }>, wrapper::<{ $tens * 10 + 8 }>,
            wrapper::<{ $tens * 10 + 9 }>,
        )*]
    };
}
static WRAPPERS: [Function; 110] = wrappers!(0 1 2 3 4 5 6 7 8 9 10);
const _: () = assert!(CALLS.len() <= WRAPPERS.len());

fn key(value: W) -> Key {
    Key { space: SPACE, value: value as u64 }
}

/// Calls the next layer's function, unrecorded.
///
/// # Safety
/// `name` is in `CALLS`, and takes these arguments.
unsafe fn real(name: &str, arguments: &[W]) -> W {
    let address = CALLS.iter().position(|call| call.name == name).map_or(0, |index| REAL[index].load(Relaxed));
    let [a, b, c, d, e] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    let function = unsafe { std::mem::transmute::<usize, Option<Function>>(address) };
    function.map_or(0, |function| unsafe { function(a, b, c, d, e, 0, 0, 0, 0, 0, 0, 0, 0, 0) })
}

/// # Safety
/// `words` start with the arguments of `CALLS[index]`, whose real function is known.
#[inline(never)]
unsafe fn intercept(index: usize, mut words: Words) -> W {
    let call = &CALLS[index];
    // The program may pass no place for the status, and we need it.
    let mut own_status = 0;
    if let Status::Out(at) = call.status
        && words[at] == 0
    {
        words[at] = (&raw mut own_status) as W;
    }
    unsafe {
        if call.can_fail() && faults::strikes(call.name) {
            return refuse(call, &words);
        }
        let attempt = match call.role {
            Role::Make { kind, size } => ledger::attempt(kind, call.name, size.map_or(0, |at| words[at] as u64)),
            Role::Enqueue { event } if words[event] != 0 => ledger::attempt(Kind::Event, call.name, 0),
            _ => None,
        };
        let release = if let Role::Release(at, accepts) = call.role {
            let releaser = Releaser { api: call.name, accepts, sees_all: !UNSEEN_CREATIONS.load(Relaxed) };
            ledger::begin_release(key(words[at]), releaser, &[])
        } else {
            None
        };

        let pending = super::races::enabled().then(|| races::begin(call, &mut words));

        let real = std::mem::transmute::<usize, Function>(REAL[index].load(Relaxed));
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = words;
        let forward = || real(a, b, c, d, e, f, g, h, i, j, k, l, m, n);
        let result = if matches!(call.role, Role::Make { .. }) { heap::as_driver(forward) } else { forward() };

        let status = match call.status {
            Status::Returned => result as i32,
            Status::Out(at) => *(words[at] as *const i32),
            Status::Null if result == 0 => OUT_OF_RESOURCES,
            Status::Null | Status::None => 0,
        };
        if let Some(pending) = pending {
            pending.finish(call, result, status == 0);
        }
        if let Some(release) = release {
            release.finish(status == 0);
        }
        if let Some(attempt) = attempt {
            let handle = match call.role {
                Role::Enqueue { event } if status == 0 => *(words[event] as *const W),
                Role::Enqueue { .. } => 0,
                _ => result,
            };
            attempt.finish((handle != 0).then(|| key(handle)), 0);
        }
        if status != 0 {
            ledger::failure(call.name, status.into(), false);
            return result;
        }
        match call.role {
            // `(queue, count, pointers, callback, …)`: a callback frees them by a call of its own.
            Role::Enqueue { .. } if call.name == "clEnqueueSVMFree" && d == 0 && c != 0 => {
                let pointers = std::slice::from_raw_parts(c as *const W, b as u32 as usize);
                pointers.iter().for_each(|&at| ledger::remove(key(at)));
            }
            Role::Retain => drop(ledger::retain(key(a), call.name)),
            Role::Enqueue { .. } if call.name.ends_with("Kernel") || call.name == "clEnqueueTask" => {
                ledger::note_launch();
                ledger::submit();
            }
            Role::Enqueue { .. } | Role::Work => ledger::submit(),
            Role::MakeKernels => made_kernels(call, &words),
            Role::FindExtension(at) => return wrap_extension(CStr::from_ptr(words[at] as *const c_char), result),
            Role::Make { .. } | Role::Release(..) => {}
        }
        result
    }
}

/// Fails as the driver would, without calling it.
unsafe fn refuse(call: &Call, words: &Words) -> W {
    ledger::failure(call.name, OUT_OF_RESOURCES.into(), true);
    match call.status {
        Status::Returned => return OUT_OF_RESOURCES as W,
        // SAFETY: `intercept` made sure that there is a place for it.
        Status::Out(at) => unsafe { *(words[at] as *mut i32) = OUT_OF_RESOURCES },
        Status::Null | Status::None => {}
    }
    0
}

/// After `clCreateKernelsInProgram(program, room, kernels, count)` has succeeded.
unsafe fn made_kernels(call: &Call, &[program, _, kernels, count, ..]: &Words) {
    if kernels == 0 {
        return;
    }
    unsafe {
        let mut made = 0u32;
        if count == 0 {
            real(call.name, &[program, 0, 0, (&raw mut made) as W]);
        } else {
            made = *(count as *const u32);
        }
        for &kernel in std::slice::from_raw_parts(kernels as *const W, made as usize) {
            if let Some(attempt) = ledger::attempt(Kind::Kernel, call.name, 0) {
                attempt.finish(Some(key(kernel)), 0);
            }
        }
    }
}

/// Extension functions bypass the loader, so the program is handed a wrapper. One platform's can be wrapped.
fn wrap_extension(name: &CStr, real: W) -> W {
    let index = CALLS.iter().position(|call| call.slot.is_none() && call.name.as_bytes() == name.to_bytes());
    if let Some(index) = index.filter(|_| real != 0) {
        let _ = REAL[index].compare_exchange(0, real, Relaxed, Relaxed);
        if REAL[index].load(Relaxed) == real {
            return WRAPPERS[index] as W;
        }
    }
    let name = name.to_string_lossy();
    if real != 0 && ["Create", "Enqueue", "Import", "Alloc"].iter().any(|word| name.contains(word)) {
        UNSEEN_CREATIONS.store(true, Relaxed);
    }
    real
}
