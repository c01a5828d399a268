//! `--races`: memory that is touched while queued work still uses it.
//!
//! Work is **in flight** from the call that queues it until the program waits for it. A program may also wait in ways
//! that no API shows, such as polling a flag, so the work is really held back behind a gate: what touches its memory
//! meanwhile has come first. A hold that nothing waits for expires, and its work is watched no longer.
//!
//! No driver, loader or ledger is called with the state locked. What needs them is done as the lock is let go.

mod decode;
pub(super) mod device;
mod guard;
pub(super) mod host;
#[cfg(target_arch = "x86_64")]
mod io;
pub(super) mod order;
mod signals;
pub(super) mod step;
mod timer;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};

use self::order::{Clock, Gate, Order, StreamId};
use super::{ledger, lock, sys};
use crate::tables::{Hazard, Kind, env};

/// The value of [`env::RACES`].
static LEVEL: AtomicU8 = AtomicU8::new(0);
static STARTED: AtomicBool = AtomicBool::new(false);
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
/// The thread that has the state. `free` asks this, and may not use thread-local storage.
static OWNER: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The API call that this thread is in, and how many are nested.
    static CALL: Cell<(&'static str, u32)> = const { Cell::new(("", 0)) };
}

#[derive(Default)]
pub(super) struct State {
    pub(super) order: Order,
    pub(super) host: host::Host,
    pub(super) device: device::Device,
    found: Vec<Race>,
}

/// Its places are stacks of the ledger.
#[derive(Clone, Copy)]
struct Race {
    hazard: Hazard,
    queued: usize,
    /// `None` for where this thread is now.
    access: Option<usize>,
    released: Option<usize>,
}

pub(super) fn load() {
    let level = std::env::var(env::RACES).ok().and_then(|level| level.parse().ok()).unwrap_or(0);
    LEVEL.store(level, Ordering::Relaxed);
    #[cfg(target_arch = "x86_64")]
    io::load();
}

pub(super) fn enabled() -> bool {
    LEVEL.load(Ordering::Relaxed) > 0
}

fn wants_suspects() -> bool {
    LEVEL.load(Ordering::Relaxed) > 1
}

/// Lets all work run, ahead of a fork or the exit.
pub(super) extern "C" fn let_go() {
    if enabled() && STARTED.load(Ordering::Relaxed) && !has_state() {
        with(|state| state.settle(&state.order.everything()));
    }
}

pub(super) fn finish() {
    let_go();
    if enabled() && STARTED.load(Ordering::Relaxed) && !has_state() {
        timer::await_probes();
    }
}

/// A forked child has no timer, and cannot use its parent's GPU.
pub(super) fn forget() {
    if STARTED.load(Ordering::Relaxed) {
        LEVEL.store(0, Ordering::Relaxed);
    }
}

fn has_state() -> bool {
    OWNER.load(Ordering::Relaxed) == sys::pthread_self()
}

pub(super) fn with<T>(action: impl FnOnce(&mut State) -> T) -> T {
    STARTED.store(true, Ordering::Relaxed);
    while OWNER.compare_exchange(0, sys::pthread_self(), Ordering::Acquire, Ordering::Relaxed).is_err() {
        std::thread::yield_now();
    }
    let mut state = lock(&STATE);
    let result = action(&mut state);
    let (found, gates) = (std::mem::take(&mut state.found), std::mem::take(&mut state.order.opening));
    let is_holding = state.order.is_holding();
    drop(state);
    OWNER.store(0, Ordering::Release);
    // First, since a program that has lost a race may not survive the work.
    found.into_iter().for_each(Race::record);
    gates.into_iter().for_each(Gate::open);
    if is_holding {
        timer::wake();
    }
    result
}

impl Race {
    fn record(self) {
        // The timer's frames would say nothing, and a race's stack has none.
        let kind = if timer::is_this_thread() { Kind::Race } else { Kind::Access };
        if let Some(access) = self.access.or_else(|| ledger::place(kind, api())) {
            ledger::race(self.hazard, self.queued, access, self.released);
        }
    }
}

/// Runs `action` as part of a call to `api`, whose name any race that it finds will bear.
fn during<T>(api: &'static str, action: impl FnOnce() -> T) -> T {
    let outer = CALL.replace((api, CALL.get().1));
    let result = action();
    CALL.set(outer);
    result
}

/// An API call begins. Only the outermost counts.
pub(super) fn enter(api: &'static str) {
    let (outer, depth) = CALL.get();
    CALL.set((if depth == 0 { api } else { outer }, depth + 1));
    if depth == 0 {
        step::suspend();
        timer::note_entry();
        host::look_for_dead_locals();
    }
}

pub(super) fn leave() {
    match CALL.get() {
        // The call that loaded the tracer.
        (_, 0) => {}
        (_, 1) => {
            CALL.set(("", 0));
            timer::note_exit();
            step::resume();
        }
        (api, depth) => CALL.set((api, depth - 1)),
    }
}

/// The outermost API call in progress, as the program spells it.
pub(super) fn api() -> &'static str {
    CALL.get().0
}

impl State {
    /// Lets the work up to `clock` run, and watches it no longer.
    pub(super) fn settle(&mut self, clock: &Clock) {
        self.order.settle(clock);
        self.tidy();
    }

    /// Lets a CUDA stream's work run. It stays in flight, unless the program can now learn of its end by itself.
    pub(super) fn let_run(&mut self, stream: StreamId) {
        self.order.let_run(stream);
        self.tidy();
    }

    fn tidy(&mut self) {
        self.host.tidy(&self.order, &mut self.found);
        self.device.tidy(&self.order);
    }

    /// The program has seen the work up to `clock` end.
    pub(super) fn complete(&mut self, clock: &Clock) {
        self.settle(clock);
        self.order.complete(clock);
        self.device.read_probes(&mut self.found);
    }
}
