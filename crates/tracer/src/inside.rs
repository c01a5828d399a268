//! The code that runs inside the traced process. It must never change what the program does, unless asked to fail a
//! call or to look for races, so it starts no thread, holds no file open and records nothing until a GPU API is used.

mod cuda;
mod cupy;
mod faults;
mod find_object;
mod harness;
mod heap;
mod interpose;
mod ledger;
mod modules;
mod opencl;
mod python;
mod races;
mod search;
mod store;
mod sys;
mod thread;
mod torch;
mod ucx;
mod unwind;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::tables;

static EXITING: AtomicBool = AtomicBool::new(false);

/// Whether the program's own work is over, and what runs now is its exit handlers.
fn exiting() -> bool {
    EXITING.load(Relaxed) || python::finalizing()
}

/// `exit` destroys its thread's locals before it runs any handler or static destructor.
struct ExitWatch;

impl Drop for ExitWatch {
    fn drop(&mut self) {
        EXITING.store(true, Relaxed);
        races::finish();
        ledger::reach::search_at_exit();
    }
}

thread_local!(static EXIT_WATCH: ExitWatch = const { ExitWatch });

#[cfg_attr(preload, used, unsafe(link_section = ".init_array"))]
static ON_LOAD: extern "C" fn() = on_load;
#[cfg_attr(preload, used, unsafe(link_section = ".fini_array"))]
static ON_UNLOAD: extern "C" fn() = on_unload;

extern "C" fn on_load() {
    heap::load();
    let Some(folder) = store::folder() else { return };
    let _ = std::fs::File::create(folder.join(tables::LOADED));
    faults::load();
    cupy::load();
    races::load();
    if sys::on_main_thread() {
        EXIT_WATCH.with(|_| {});
    }
    // SAFETY: the child's handler only stores to atomics, and this library is never unloaded.
    unsafe { sys::__register_atfork(Some(races::let_go), None, Some(after_fork), std::ptr::null_mut()) };
}

extern "C" fn after_fork() {
    ledger::forget();
    ucx::forget();
    faults::forget();
    races::forget();
}

extern "C" fn on_unload() {
    EXITING.store(true, Relaxed);
    ucx::count_backlogs();
    cuda::check_attached();
    opencl::check_attached();
}

/// Folds `word` into a running hash.
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// A hasher for keys made of a few integers. The standard one would be a large part of each call's cost.
#[derive(Default)]
struct WordHasher(u64);

impl std::hash::Hasher for WordHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.0 = mix(self.0, u64::from_ne_bytes(word));
        }
    }
}

type Map<K, V> = std::collections::HashMap<K, V, std::hash::BuildHasherDefault<WordHasher>>;

/// A panic aborts here, so no lock is ever poisoned.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
