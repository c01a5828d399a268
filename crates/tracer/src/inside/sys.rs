//! The few declarations needed from glibc and libgcc, for 64-bit Linux.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};

pub(super) const RTLD_LAZY: c_int = 1;
pub(super) const RTLD_NOLOAD: c_int = 4;
pub(super) const RTLD_DEFAULT: *mut c_void = std::ptr::null_mut();
pub(super) const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
pub(super) const PROT_READ_WRITE: c_int = 3;
pub(super) const MAP_SHARED: c_int = 1;
pub(super) const PT_LOAD: u32 = 1;
pub(super) const SIGKILL: c_int = 9;
const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") {
    186
} else if cfg!(target_arch = "powerpc64") {
    207
} else {
    178
};

#[repr(C)]
pub(super) struct ProgramHeader {
    pub(super) kind: u32,
    flags: u32,
    offset: u64,
    pub(super) address: u64,
    physical_address: u64,
    file_size: u64,
    pub(super) size: u64,
    align: u64,
}

#[repr(C)]
pub(super) struct LoadedObject {
    pub(super) bias: u64,
    pub(super) name: *const c_char,
    pub(super) headers: *const ProgramHeader,
    pub(super) header_count: u16,
}

type ForkHandler = Option<extern "C" fn()>;

unsafe extern "C" {
    pub(super) fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub(super) fn dlerror() -> *const c_char;
    pub(super) fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    pub(super) fn mmap(at: *mut c_void, len: usize, prot: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    pub(super) fn posix_fallocate(fd: c_int, offset: i64, len: i64) -> c_int;
    pub(super) fn pthread_key_create(key: *mut c_uint, destructor: unsafe extern "C" fn(*mut c_void)) -> c_int;
    pub(super) fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
    pub(super) fn __register_atfork(before: ForkHandler, parent: ForkHandler, child: ForkHandler, dso: *mut c_void);
    pub(super) safe fn raise(signal: c_int) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;

    pub(super) fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    pub(super) fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    pub(super) fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

pub(super) fn on_main_thread() -> bool {
    // SAFETY: gettid takes no arguments.
    unsafe { syscall(SYS_GETTID) == c_long::from(std::process::id()) }
}

/// Looks up a symbol.
///
/// # Safety
/// `library` is a handle from `dlopen` or a pseudo-handle, and `F` is a pointer of the symbol's real type.
pub(super) unsafe fn symbol<F: Copy>(library: *mut c_void, name: &CStr) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    unsafe {
        let address = dlsym(library, name.as_ptr());
        if address.is_null() {
            // The program must not find our error in its own next `dlerror`.
            dlerror();
            return None;
        }
        Some(std::mem::transmute_copy(&address))
    }
}
