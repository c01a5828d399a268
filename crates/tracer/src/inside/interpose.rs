//! Standing in front of another library's function, for x86-64. None of them takes a floating-point argument.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{modules, sys};

/// The library's own definition of a function.
pub(super) struct Real {
    symbol: &'static str,
    address: AtomicUsize,
}

impl Real {
    /// `symbol` ends in a null.
    pub(super) const fn new(symbol: &'static str) -> Self {
        Self { symbol, address: AtomicUsize::new(0) }
    }

    fn name(&self) -> &CStr {
        CStr::from_bytes_with_nul(self.symbol.as_bytes()).unwrap_or_default()
    }

    /// Finds it ahead of its first call, if its library is loaded.
    pub(super) fn look_up(&self) {
        // SAFETY: any function's address is a word.
        self.address.store(unsafe { sys::symbol(sys::RTLD_NEXT, self.name()) }.unwrap_or(0), Relaxed);
    }

    pub(super) fn find(&self) -> Option<usize> {
        if self.address.load(Relaxed) == 0 {
            // SAFETY: any function's address is a word.
            self.address.store(unsafe { modules::next_definition(self.name()) }?, Relaxed);
        }
        Some(self.address.load(Relaxed))
    }

    pub(super) fn address(&self) -> usize {
        // Whatever calls it was linked with a library that has it.
        self.find().unwrap_or_else(|| std::process::abort())
    }
}

/// Exports a function that runs `$before` on its first five arguments and then jumps to the real one. It leaves no
/// frame behind, so exceptions and cancellation never cross ours.
macro_rules! before {
    ($name:ident = $symbol:literal, $before:expr) => {
        mod $name {
            pub(super) static REAL: super::Real = super::Real::new(concat!($symbol, "\0"));
        }

        #[cfg(target_arch = "x86_64")]
        #[unsafe(naked)]
        #[cfg_attr(preload, unsafe(export_name = $symbol))]
        unsafe extern "C" fn $name() {
            extern "C" fn enter(a: u64, b: u64, c: u64, d: u64, e: u64) -> usize {
                $before([a, b, c, d, e]);
                $name::REAL.address()
            }
            std::arch::naked_asm!(
                ".cfi_startproc",
                "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
                ".cfi_adjust_cfa_offset 56",
                "call {}",
                "mov r11, rax",
                "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
                ".cfi_adjust_cfa_offset -56",
                "jmp r11",
                ".cfi_endproc",
                sym enter,
            )
        }
    };
}

/// Exports a function of up to two arguments that calls the real one, and then `$after` with those and the result.
/// Its frame has nothing to clean up, so an exception passes through it.
macro_rules! after {
    ($name:ident = $symbol:literal, $after:expr) => {
        #[cfg(target_arch = "x86_64")]
        #[unsafe(naked)]
        #[cfg_attr(preload, unsafe(export_name = $symbol))]
        unsafe extern "C" fn $name() {
            extern "C" fn real() -> usize {
                static REAL: Real = Real::new(concat!($symbol, "\0"));
                REAL.address()
            }
            extern "C" fn leave(a: u64, b: u64, result: u64) -> u64 {
                $after(a, b, result);
                result
            }
            std::arch::naked_asm!(
                ".cfi_startproc",
                "push rax; push rsi; push rdi",
                ".cfi_adjust_cfa_offset 24",
                "call {}",
                "mov rdi, [rsp]; mov rsi, [rsp + 8]",
                "call rax",
                "pop rdi; pop rsi; pop rdx",
                ".cfi_adjust_cfa_offset -24",
                "mov rdx, rax",
                "jmp {}",
                ".cfi_endproc",
                sym real,
                sym leave,
            )
        }
    };
}

pub(super) use {after, before};
