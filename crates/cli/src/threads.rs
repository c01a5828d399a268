//! The threads that commands run on.

use std::any::Any;
use std::num::NonZero;
use std::{env, thread};

use anyhow::{Context, Result, anyhow};

/// Parsers and analyses recurse as deeply as the code nests, and a stack overflow cannot be caught.
pub(crate) const STACK: usize = 64 << 20;
const MAX_THREADS: usize = 16;

pub(crate) fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
        worker.context("cannot start a thread")?.join().map_err(|panic| panic_error(&*panic))?
    })
}

pub(crate) fn panic_error(panic: &(dyn Any + Send)) -> anyhow::Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    anyhow!("internal error: {}", message.unwrap_or("panic"))
}

/// Starts the threads that checks run on. Call it once.
pub(crate) fn start() -> Result<()> {
    let mut pool = rayon::ThreadPoolBuilder::new().stack_size(STACK);
    if env::var_os("RAYON_NUM_THREADS").is_none() {
        pool = pool.num_threads(count(thread::available_parallelism().map_or(1, NonZero::get), address_space()));
    }
    pool.build_global().context("cannot start threads; set RAYON_NUM_THREADS to ask for fewer")
}

/// Each thread reserves a stack and an arena of the C allocator, which count against `ulimit -v` though unused.
fn count(cores: usize, address_space: Option<u64>) -> usize {
    const FOR_EACH: u64 = 512 << 20;
    let room = address_space.map_or(u64::MAX, |bytes| bytes / FOR_EACH);
    cores.min(room.clamp(1, MAX_THREADS as u64) as usize)
}

#[cfg(target_os = "linux")]
fn address_space() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::As).current
}

#[cfg(not(target_os = "linux"))]
fn address_space() -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cap_on_address_space_means_fewer_threads() {
        let counts = [(64, None), (64, Some(2 << 30)), (2, Some(2 << 30)), (64, Some(1 << 20))];
        assert_eq!(counts.map(|(cores, cap)| super::count(cores, cap)), [16, 4, 2, 1]);
    }
}
