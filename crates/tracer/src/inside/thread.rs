//! What the tracer keeps for each thread.
//!
//! It hangs from a pthread key, whose destructor runs after those of C++ and Rust thread-locals. A handle released by
//! one of those therefore never counts as having outlived its thread.

use std::cell::Cell;
use std::ffi::{c_uint, c_void};
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::unwind::{Stack, Unwinder};
use super::{cuda, ledger, sys};

#[derive(Default)]
pub(super) struct Thread {
    /// Never reused.
    pub(super) id: u64,
    unwinder: Cell<Unwinder>,
    /// The stack of the last handle made and when that call returned, unless work was submitted since.
    pub(super) burst: Cell<Option<(usize, Instant)>>,
    /// How many wrapped UCX calls are running.
    pub(super) ucx_depth: Cell<u32>,
    /// It runs PyTorch's backward passes.
    pub(super) autograd: Cell<bool>,
    /// CuPy's pool is asking CUDA for a segment.
    pub(super) filling_pool: Cell<bool>,
    pub(super) cuda: cuda::ThreadState,
}

impl Thread {
    /// Its native frames.
    pub(super) fn stack(&self) -> Rc<Stack> {
        let mut unwinder = self.unwinder.take();
        let stack = unwinder.capture();
        self.unwinder.set(unwinder);
        stack
    }
}

thread_local!(static CURRENT: Cell<*const Thread> = const { Cell::new(std::ptr::null()) });

pub(super) fn with<T>(action: impl FnOnce(&Thread) -> T) -> T {
    if CURRENT.get().is_null() {
        start();
    }
    // SAFETY: only `finish` frees it, on this thread, and never inside `action`.
    action(unsafe { &*CURRENT.get() })
}

#[cold]
fn start() {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    static KEY: OnceLock<Option<c_uint>> = OnceLock::new();
    let thread = Box::into_raw(Box::new(Thread { id: NEXT_ID.fetch_add(1, Relaxed), ..Thread::default() }));
    CURRENT.set(thread);
    // SAFETY: `finish` takes the value as the box above.
    unsafe {
        let key = KEY.get_or_init(|| {
            let mut key = 0;
            (sys::pthread_key_create(&mut key, finish) == 0).then_some(key)
        });
        if let Some(key) = *key {
            sys::pthread_setspecific(key, thread.cast());
        }
    }
}

unsafe extern "C" fn finish(thread: *mut c_void) {
    // SAFETY: `start` stored this box.
    let thread = unsafe { Box::from_raw(thread.cast::<Thread>()) };
    CURRENT.set(std::ptr::null());
    thread.cuda.finish();
    ledger::thread_exited(thread.id);
}
