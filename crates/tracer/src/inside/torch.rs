//! PyTorch's tensors, by standing in front of three functions that its libraries call in one another.
//!
//! Its caching allocator reports every block that it hands out or takes back to a function meant for its profiler,
//! whether or not that is on. The backward pass runs on threads of its own, whose work is charged to the call that
//! started the pass.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::ledger::stacks::Frames;
use super::{ledger, lock, modules, thread};

/// The frames of the call that started a backward pass.
pub(super) struct Caller {
    pub(super) hash: u64,
    pub(super) text: String,
}

static LATEST_BACKWARD: Mutex<Option<Arc<Caller>>> = Mutex::new(None);

/// What this thread is working for, if it runs backward passes.
pub(super) fn backward_caller() -> Option<Arc<Caller>> {
    thread::with(|thread| thread.autograd.get()).then(|| lock(&LATEST_BACKWARD).clone())?
}

/// PyTorch's own definition of a function.
struct Real {
    symbol: &'static str,
    address: AtomicUsize,
}

impl Real {
    const fn new(symbol: &'static str) -> Self {
        Self { symbol, address: AtomicUsize::new(0) }
    }

    fn address(&self) -> usize {
        if self.address.load(Relaxed) == 0 {
            let symbol = CStr::from_bytes_with_nul(self.symbol.as_bytes()).unwrap_or_default();
            // SAFETY: any function's address is a word.
            let found = unsafe { modules::next_definition(symbol) };
            // Whatever calls it was linked with a library that has it.
            self.address.store(found.unwrap_or_else(|| std::process::abort()), Relaxed);
        }
        self.address.load(Relaxed)
    }
}

/// Exports a function that runs `$before` on its first five arguments and then jumps to PyTorch's own. It leaves no frame
/// behind, so PyTorch's exceptions never cross ours. None of the functions takes a floating-point argument.
macro_rules! before {
    ($name:ident = $symbol:literal, $before:expr) => {
        #[cfg(target_arch = "x86_64")]
        #[unsafe(naked)]
        #[cfg_attr(preload, unsafe(export_name = $symbol))]
        unsafe extern "C" fn $name() {
            extern "C" fn enter(a: u64, b: u64, c: u64, d: u64, e: u64) -> usize {
                static REAL: Real = Real::new(concat!($symbol, "\0"));
                $before([a, b, c, d, e]);
                REAL.address()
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

before!(report_memory_usage = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", on_block);
before!(
    engine_execute = "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_",
    on_backward
);
before!(engine_thread_init = "_ZN5torch8autograd6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb", |_| {
    thread::with(|thread| thread.autograd.set(true))
});

/// A negative size frees the block. The device's first byte is its type.
fn on_block([address, bytes, _, _, device]: [u64; 5]) {
    const CUDA: u8 = 1;
    match bytes as i64 {
        _ if device as u8 != CUDA => {}
        1.. => ledger::tensor_made("PyTorch", address, bytes),
        _ => ledger::tensor_freed(address),
    }
}

fn on_backward(_: [u64; 5]) {
    // A checkpoint starts a pass from inside another.
    if !ledger::is_started() || thread::with(|thread| thread.autograd.get()) {
        return;
    }
    let frames = Frames::brief();
    if lock(&LATEST_BACKWARD).as_ref().is_none_or(|latest| latest.hash != frames.hash) {
        let caller = Arc::new(Caller { hash: frames.hash, text: frames.describe().text });
        *lock(&LATEST_BACKWARD) = Some(caller);
    }
}
