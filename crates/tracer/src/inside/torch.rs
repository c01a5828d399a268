//! PyTorch's tensors, by standing in front of functions that its libraries call in one another.
//!
//! Its caching allocator reports every block that it hands out or takes back to a function meant for its profiler,
//! whether or not that is on. The backward pass runs on threads of its own, whose work is charged to the call that
//! started the pass.

mod operands;

use std::sync::{Arc, Mutex};

use super::interpose::{Real, before};
use super::ledger::stacks::Frames;
use super::{ledger, lock, thread};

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
