//! The few declarations needed from glibc and libgcc, for 64-bit Linux.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::time::Duration;

pub(super) const RTLD_LAZY: c_int = 1;
pub(super) const RTLD_NOLOAD: c_int = 4;
pub(super) const RTLD_DEFAULT: *mut c_void = std::ptr::null_mut();
pub(super) const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
pub(super) const PROT_READ: c_int = 1;
pub(super) const PROT_READ_WRITE: c_int = 3;
pub(super) const MAP_SHARED: c_int = 1;
/// `MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE`.
pub(super) const MAP_SPARSE: c_int = 0x4022;
pub(super) const MADV_NOHUGEPAGE: c_int = 15;
const CLOCK_THREAD_CPUTIME_ID: c_int = 3;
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

/// `struct iovec`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: usize,
    pub(super) len: usize,
}

pub(super) type SignalSet = [u64; 16];

/// `struct sigaction`.
#[repr(C)]
#[derive(Default)]
pub(super) struct SignalAction {
    pub(super) handler: usize,
    pub(super) mask: SignalSet,
    pub(super) flags: c_int,
    pub(super) restorer: usize,
}

type ForkHandler = Option<extern "C" fn()>;

unsafe extern "C" {
    pub(super) fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub(super) fn dlclose(library: *mut c_void) -> c_int;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub(super) fn dlerror() -> *const c_char;
    pub(super) fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    pub(super) fn mmap(at: *mut c_void, len: usize, prot: c_int, flags: c_int, fd: c_int, offset: i64) -> *mut c_void;
    pub(super) fn munmap(at: *mut c_void, len: usize) -> c_int;
    pub(super) fn mprotect(at: usize, len: usize, prot: c_int) -> c_int;
    pub(super) fn madvise(at: *mut c_void, len: usize, advice: c_int) -> c_int;
    pub(super) fn mincore(at: usize, len: usize, resident: *mut u8) -> c_int;
    pub(super) fn process_vm_writev(
        pid: c_int,
        from: *const Span,
        from_count: usize,
        to: *const Span,
        to_count: usize,
        flags: usize,
    ) -> isize;
    pub(super) fn explicit_bzero(at: *mut u8, len: usize);
    pub(super) fn getcontext(context: *mut c_void) -> c_int;
    fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    pub(super) safe fn pthread_self() -> usize;
    pub(super) fn pthread_getattr_np(thread: usize, attributes: *mut c_void) -> c_int;
    pub(super) fn pthread_attr_getstack(attributes: *const c_void, start: *mut usize, len: *mut usize) -> c_int;
    pub(super) fn pthread_attr_destroy(attributes: *mut c_void) -> c_int;
    pub(super) fn posix_fallocate(fd: c_int, offset: i64, len: i64) -> c_int;
    pub(super) fn pthread_key_create(key: *mut c_uint, destructor: unsafe extern "C" fn(*mut c_void)) -> c_int;
    pub(super) fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
    pub(super) fn __register_atfork(before: ForkHandler, parent: ForkHandler, child: ForkHandler, dso: *mut c_void);
    pub(super) safe fn raise(signal: c_int) -> c_int;
    pub(super) fn sigaction(signal: c_int, new: *const SignalAction, old: *mut SignalAction) -> c_int;
    pub(super) fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    pub(super) fn __errno_location() -> *mut c_int;
    fn syscall(number: c_long, ...) -> c_long;

    pub(super) fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    pub(super) fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: *mut c_int) -> usize;
    pub(super) fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

pub(super) fn on_main_thread() -> bool {
    // SAFETY: gettid takes no arguments.
    unsafe { syscall(SYS_GETTID) == c_long::from(std::process::id()) }
}

/// The processor time that this thread has used, which load on the machine does not stretch.
pub(super) fn thread_time() -> Duration {
    let mut time = [0; 2];
    // SAFETY: this is the layout of `struct timespec`.
    unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time[0] as u64, time[1] as u32)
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
