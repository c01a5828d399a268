//! The C library's allocation functions, passed on to whichever comes next.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{TRACKING, is_drivers_call, is_tracked, shadow};
use crate::inside::{ledger, races, sys};

/// Exports a function that calls `$target` with its own arguments and then its return address.
macro_rules! with_caller {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?, $register:literal => $target:ident;)*) => {$(
        #[unsafe(naked)]
        #[cfg_attr(preload, unsafe(no_mangle))]
        unsafe extern "C" fn $name($(_: $argument),*) $(-> $result)? {
            std::arch::naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym $target)
        }
    )*};
}

type Block = *mut u8;

with_caller! {
    malloc(usize) -> Block, "rsi" => on_malloc;
    calloc(usize, usize) -> Block, "rdx" => on_calloc;
    realloc(Block, usize) -> Block, "rdx" => on_realloc;
    memalign(usize, usize) -> Block, "rdx" => on_memalign;
    aligned_alloc(usize, usize) -> Block, "rdx" => on_aligned_alloc;
    posix_memalign(*mut Block, usize, usize) -> c_int, "rcx" => on_posix_memalign;
    valloc(usize) -> Block, "rsi" => on_valloc;
    free(Block), "rsi" => on_free;
}

#[derive(Clone, Copy)]
enum Next {
    Malloc,
    Calloc,
    Realloc,
    Memalign,
    AlignedAlloc,
    PosixMemalign,
    Valloc,
    Free,
}

const NAMES: [&CStr; 8] =
    [c"malloc", c"calloc", c"realloc", c"memalign", c"aligned_alloc", c"posix_memalign", c"valloc", c"free"];
static NEXT: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

impl Next {
    /// # Safety
    /// The arguments start with this function's. It ignores the rest.
    #[inline]
    unsafe fn call(self, a: usize, b: usize, c: usize) -> Block {
        if NEXT[self as usize].load(Relaxed) == 0 {
            resolve();
        }
        type Function = unsafe extern "C" fn(usize, usize, usize) -> Block;
        unsafe { std::mem::transmute::<usize, Function>(NEXT[self as usize].load(Relaxed))(a, b, c) }
    }
}

/// All at the first call: a later `dlsym` might free the message of an error that the program has yet to read.
#[cold]
fn resolve() {
    for (next, name) in NEXT.iter().zip(NAMES) {
        // SAFETY: the C library has them all, and since glibc 2.34 finding one allocates nothing.
        next.store(unsafe { sys::symbol(sys::RTLD_NEXT, name) }.unwrap_or(0), Relaxed);
    }
}

#[inline]
fn made(block: Block, len: usize, caller: usize) -> Block {
    if !block.is_null() && is_tracked() && shadow::mark(block as usize, len, is_drivers_call(caller)).is_none() {
        TRACKING.store(false, Relaxed);
    }
    block
}

unsafe extern "C" fn on_malloc(len: usize, caller: usize) -> Block {
    made(unsafe { Next::Malloc.call(len, 0, 0) }, len, caller)
}

unsafe extern "C" fn on_calloc(count: usize, each: usize, caller: usize) -> Block {
    made(unsafe { Next::Calloc.call(count, each, 0) }, count.wrapping_mul(each), caller)
}

unsafe extern "C" fn on_memalign(alignment: usize, len: usize, caller: usize) -> Block {
    made(unsafe { Next::Memalign.call(alignment, len, 0) }, len, caller)
}

unsafe extern "C" fn on_aligned_alloc(alignment: usize, len: usize, caller: usize) -> Block {
    made(unsafe { Next::AlignedAlloc.call(alignment, len, 0) }, len, caller)
}

unsafe extern "C" fn on_valloc(len: usize, caller: usize) -> Block {
    made(unsafe { Next::Valloc.call(len, 0, 0) }, len, caller)
}

unsafe extern "C" fn on_posix_memalign(out: *mut Block, alignment: usize, len: usize, caller: usize) -> c_int {
    let status = unsafe { Next::PosixMemalign.call(out as usize, alignment, len) } as usize as c_int;
    if status == 0 {
        made(unsafe { *out }, len, caller);
    }
    status
}

unsafe extern "C" fn on_realloc(old: Block, len: usize, caller: usize) -> Block {
    // First, since another thread may be given the address before the call returns.
    let old_len = shadow::unmark(old as usize);
    old_len.into_iter().for_each(|len| races::host::freed(old as usize, len));
    let block = unsafe { Next::Realloc.call(old as usize, len, 0) };
    if let Some(old_len) = old_len.filter(|_| block.is_null() && len > 0) {
        made(old, old_len, caller);
    }
    made(block, len, caller)
}

unsafe extern "C" fn on_free(block: Block, caller: usize) {
    /// Of all that CUDA allocates.
    const ALIGNMENT: usize = 256;
    let address = block as usize;
    let len = shadow::unmark(address);
    len.into_iter().for_each(|len| races::host::freed(address, len));
    let unknown = address != 0 && len.is_none();
    if unknown && address.is_multiple_of(ALIGNMENT) && is_tracked() && !is_drivers_call(caller) {
        ledger::freed_by_libc(address as u64);
    }
    unsafe { Next::Free.call(address, 0, 0) };
}
