//! Which blocks of the C heap are the program's, and which are a driver's.
//!
//! A search for lost handles must follow the program's pointers and no driver's, since a driver knows every handle.
//! Only the caller of `malloc` tells the two apart, so the tracer stands in front of it.

#[cfg(target_arch = "x86_64")]
mod malloc;
pub(super) mod shadow;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};

use super::modules::{self, Module};
use super::sys;

/// Off unless every block comes from glibc through us.
static TRACKING: AtomicBool = AtomicBool::new(true);
/// The start and end of each driver's code.
static DRIVERS: [[AtomicUsize; 2]; 64] = [const { [const { AtomicUsize::new(0) }; 2] }; 64];
static DRIVER_COUNT: AtomicUsize = AtomicUsize::new(0);
/// A thread that is inside a driver. Thread-local storage would not do: reaching it may call `malloc`.
static IN_DRIVER: AtomicUsize = AtomicUsize::new(0);

pub(super) fn load() {
    let loaded = modules::loaded();
    note_drivers(&loaded);
    type Malloc = unsafe extern "C" fn(usize) -> *mut c_void;
    // SAFETY: these are the types of `malloc` and `free`.
    let is_ours = || unsafe {
        let next = sys::symbol::<u64>(sys::RTLD_NEXT, c"malloc")?;
        loaded.iter().find(|module| module.is_named("libc.so") && module.range.contains(&next))?;
        // The program may have an allocator of its own, ahead of us.
        let block = sys::symbol::<Malloc>(sys::RTLD_DEFAULT, c"malloc")?(shadow::LARGE);
        let seen = shadow::is_marked(block as usize);
        sys::symbol::<unsafe extern "C" fn(*mut c_void)>(sys::RTLD_DEFAULT, c"free")?(block);
        seen.then_some(())
    };
    if is_ours().is_none() {
        TRACKING.store(false, Relaxed);
    }
}

pub(super) fn is_tracked() -> bool {
    TRACKING.load(Relaxed)
}

pub(super) fn note_drivers(loaded: &[Module]) {
    static ADDING: Mutex<()> = Mutex::new(());
    // It may have been held across a fork. Otherwise its holder is adding the same libraries.
    let Ok(_adding) = ADDING.try_lock() else { return };
    for module in loaded.iter().filter(|module| module.is_driver() && !is_drivers_code(module.range.start as usize)) {
        let count = DRIVER_COUNT.load(Relaxed);
        let Some([start, end]) = DRIVERS.get(count) else { return };
        start.store(module.range.start as usize, Relaxed);
        end.store(module.range.end as usize, Relaxed);
        DRIVER_COUNT.store(count + 1, Release);
    }
}

fn is_drivers_code(address: usize) -> bool {
    let drivers = &DRIVERS[..DRIVER_COUNT.load(Acquire)];
    drivers.iter().any(|[start, end]| (start.load(Relaxed)..end.load(Relaxed)).contains(&address))
}

/// Whether a block that `caller` asks for now is a driver's.
fn is_drivers_call(caller: usize) -> bool {
    let inside = IN_DRIVER.load(Relaxed);
    is_drivers_code(caller) || (inside != 0 && inside == sys::pthread_self())
}

/// Runs a call that makes no callback to the program. What it allocates is the driver's, even through `operator new`.
pub(super) fn as_driver<T>(call: impl FnOnce() -> T) -> T {
    let entered = IN_DRIVER.compare_exchange(0, sys::pthread_self(), Relaxed, Relaxed).is_ok();
    let result = call();
    if entered {
        IN_DRIVER.store(0, Relaxed);
    }
    result
}

/// Clears the tracer's blocks as they are freed. They are full of handles, and the program may get them next.
struct Wiping;

#[cfg_attr(preload, global_allocator)]
static ALLOCATOR: Wiping = Wiping;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Wiping {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe {
            sys::explicit_bzero(block, layout.size());
            System.dealloc(block, layout);
        }
    }
}
