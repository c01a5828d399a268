//! Guarded pages, and the faults on them. A fault stops the offending instruction, whose stack is the race's place.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::host::Role;
use super::signals::Registers;
use super::{during, has_state, step, with};
use crate::inside::{modules, python, sys, thread};
use crate::tables::{Hazard, LIBRARY};

pub(super) const PAGE: usize = 4096;

/// Counts changes of protection.
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The last fault on a page that was not guarded, and the generation then.
    static RETRIED: Cell<(usize, u64)> = const { Cell::new((0, 0)) };
}

/// Allows what memory in that role may undergo.
pub(super) fn protect(pages: &Range<usize>, role: Role) {
    let allowed = match role {
        Role::Destination => 0,
        Role::Source => sys::PROT_READ,
        Role::Argument => sys::PROT_READ_WRITE,
    };
    if !pages.is_empty() {
        // SAFETY: the pages hold only the program's data, and a fault on them comes to `on_fault`.
        unsafe { sys::mprotect(pages.start, pages.len(), allowed) };
        GENERATION.fetch_add(1, Relaxed);
    }
}

/// Whether a driver is at work on this thread. What it touches, or runs as a callback, is in its turn.
pub(super) fn is_in_driver() -> bool {
    let mut drivers = modules::loaded();
    drivers.retain(|module| module.is_driver() && !module.is_named(LIBRARY));
    let stack = thread::with(|thread| thread.stack());
    stack.frames.iter().any(|frame| drivers.iter().any(|it| it.range.contains(&(frame.return_address as u64))))
}

/// Says whether the instruction should be tried again.
pub(super) fn on_fault(address: usize, registers: &mut Registers) -> bool {
    if has_state() || !super::enabled() {
        return false;
    }
    let is_guarded = || with(|state| state.host.watches.iter().any(|watch| watch.guarded.contains(&address)));
    if !is_guarded() {
        // Another thread may have just lifted the guard.
        let fault = (address, GENERATION.load(Relaxed));
        return RETRIED.replace(fault) != fault;
    }
    if is_in_driver() {
        with(|state| state.host.remove(|watch| watch.guarded.contains(&address)));
        return true;
    }
    if python::is_loaded() && python::frames().next().is_none() {
        // A pool shares this work with a thread that has the Python line, so let that one fault first.
        std::thread::sleep(Duration::from_millis(20));
    }
    let hazard = if registers.is_write_fault() { Hazard::Write } else { Hazard::Read };
    let wants_steps = during("", || {
        with(|state| {
            state.touch(&(address..address + 1), hazard);
            state.host.spare_page(address)
        })
    });
    if wants_steps {
        step::begin_at(registers);
    }
    true
}
