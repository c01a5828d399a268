//! The thread that ends holds, so that no gate can hang the program.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use super::{signals, step, with};
use crate::inside::ledger;

const TICK: Duration = Duration::from_millis(5);
/// A call that lasts this many ticks is taken to be waiting for a gate, as loading a kernel does.
const BLOCKED_TICKS: u32 = 2;
/// The most ticks by which one call puts off the end of a hold.
const MAX_POSTPONED_TICKS: u32 = 1000;

static TIMER: OnceLock<Option<Thread>> = OnceLock::new();
static AWAKE: AtomicBool = AtomicBool::new(false);
static ENTRIES: AtomicU64 = AtomicU64::new(0);
static EXITS: AtomicU64 = AtomicU64::new(0);

thread_local!(static IS_TIMER: Cell<bool> = const { Cell::new(false) });

pub(super) fn is_this_thread() -> bool {
    IS_TIMER.get()
}

pub(super) fn note_entry() {
    ENTRIES.fetch_add(1, Relaxed);
}

pub(super) fn note_exit() {
    EXITS.fetch_add(1, Relaxed);
}

pub(super) fn wake() {
    if AWAKE.load(SeqCst) || AWAKE.swap(true, SeqCst) {
        return;
    }
    let start = || signals::all_blocked(|| thread::Builder::new().name("gpulint".into()).spawn(run));
    match TIMER.get_or_init(|| start().ok().map(|timer| timer.thread().clone())) {
        Some(timer) => timer.unpark(),
        None => {
            ledger::note("problem", "races were not looked for: the tracer could not start a thread");
            super::let_go();
            super::forget();
        }
    }
}

fn run() {
    IS_TIMER.set(true);
    let (mut last_exits, mut last_steps, mut blocked) = (0, 0, 0);
    loop {
        thread::sleep(TICK);
        let exits = EXITS.load(Relaxed);
        blocked = if exits == last_exits && ENTRIES.load(Relaxed) > exits { blocked + 1 } else { 0 };
        let is_stepping = step::taken() != last_steps;
        (last_exits, last_steps) = (exits, step::taken());
        let is_idle = with(|state| {
            if (BLOCKED_TICKS..MAX_POSTPONED_TICKS).contains(&blocked) {
                state.order.everything().streams().for_each(|stream| state.let_run(stream));
                state.order.postpone(TICK, false);
            } else if is_stepping {
                state.order.postpone(TICK, true);
            }
            let expired = state.order.expire();
            state.settle(&expired);
            state.device.read_probes(&mut state.found);
            let is_idle = !state.order.is_holding();
            AWAKE.store(!is_idle, SeqCst);
            is_idle
        });
        if is_idle {
            thread::park();
        }
    }
}

/// Gives the device a moment for the probes that are still queued.
pub(super) fn await_probes() {
    for _ in 0..40 {
        if with(|state| state.device.read_probes(&mut state.found)) {
            return;
        }
        thread::sleep(TICK);
    }
}
