//! The handlers of `SIGSEGV` and `SIGTRAP`, which pass on what is not the tracer's.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{guard, step};
use crate::inside::sys::{self, SignalAction, SignalSet};

const SIGTRAP: c_int = 5;
const SIGSEGV: c_int = 11;
const SIG_BLOCK: c_int = 0;
const SIG_SETMASK: c_int = 2;
/// `SA_SIGINFO | SA_NODEFER`
const FLAGS: c_int = 0x4000_0004;
const SEGV_ACCERR: c_int = 2;
const SI_KERNEL: c_int = 0x80;
/// Some handlers put ours back and return, to let the fault come again.
const MAX_REPEATS: u32 = 1000;

/// The program's own handlers, for `SIGTRAP` and `SIGSEGV`.
static PREVIOUS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

thread_local! {
    /// The last signal's address that was passed on, and how often in a row.
    static PASSED: Cell<(usize, u32)> = const { Cell::new((0, 0)) };
}

/// The start of `siginfo_t`.
#[repr(C)]
struct Info {
    number: c_int,
    error: c_int,
    code: c_int,
    address: usize,
}

/// The start of x86-64's `ucontext_t`.
#[repr(C)]
pub(super) struct Registers {
    header: [usize; 5],
    general: [usize; 16],
    pub(super) instruction: usize,
    pub(super) flags: usize,
    segments: usize,
    error: usize,
}

impl Registers {
    /// In the order of their numbers in an instruction.
    pub(super) fn numbered(&self) -> [usize; 16] {
        [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7].map(|index| self.general[index])
    }

    pub(super) fn is_write_fault(&self) -> bool {
        self.error & 2 != 0
    }
}

/// Puts our handlers in front of the program's, which it may have set at any time. Says whether this thread can take
/// both signals.
pub(super) fn install() -> bool {
    let ours = SignalAction { handler: on_signal as *const () as usize, flags: FLAGS, ..SignalAction::default() };
    let mut blocked = SignalSet::default();
    // SAFETY: these are the C library's layouts.
    unsafe {
        for (number, previous) in [SIGTRAP, SIGSEGV].into_iter().zip(&PREVIOUS) {
            let mut old = SignalAction::default();
            sys::sigaction(number, &ours, &mut old);
            if old.handler != ours.handler {
                previous.store(old.handler, Relaxed);
            }
        }
        sys::pthread_sigmask(SIG_BLOCK, std::ptr::null(), &mut blocked);
    }
    blocked[0] & (1 << (SIGTRAP - 1) | 1 << (SIGSEGV - 1)) == 0
}

/// A thread that `action` starts takes none of the program's signals.
pub(super) fn all_blocked<T>(action: impl FnOnce() -> T) -> T {
    let (mut all, mut old) = ([u64::MAX; 16], SignalSet::default());
    all[0] &= !(1 << (SIGSEGV - 1));
    // SAFETY (both blocks): these are whole signal sets.
    unsafe { sys::pthread_sigmask(SIG_SETMASK, &all, &mut old) };
    let result = action();
    unsafe { sys::pthread_sigmask(SIG_SETMASK, &old, std::ptr::null_mut()) };
    result
}

unsafe extern "C" fn on_signal(number: c_int, info: *mut Info, context: *mut c_void) {
    // SAFETY: the kernel passes these types, and `errno` is this thread's.
    unsafe {
        let (Info { code, address, .. }, errno) = (info.read(), *sys::__errno_location());
        let registers = &mut *context.cast::<Registers>();
        let is_ours = match number {
            SIGSEGV => code == SEGV_ACCERR && guard::on_fault(address, registers),
            _ => code > 0 && code != SI_KERNEL && step::on_trap(registers),
        };
        *sys::__errno_location() = errno;
        if is_ours {
            return;
        }
        let (last, repeats) = PASSED.get();
        let repeats = if last == address || code <= 0 { repeats + 1 } else { 0 };
        PASSED.set((address, repeats));
        match PREVIOUS[usize::from(number == SIGSEGV)].load(Relaxed) {
            // A handler that takes one argument ignores the others.
            handler @ 2.. if repeats < MAX_REPEATS && (code > 0 || repeats < 3) => {
                type Handler = unsafe extern "C" fn(c_int, *mut Info, *mut c_void);
                std::mem::transmute::<usize, Handler>(handler)(number, info, context);
            }
            _ => {
                sys::sigaction(number, &SignalAction::default(), std::ptr::null_mut());
                sys::raise(number);
            }
        }
    }
}
