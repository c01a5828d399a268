//! The live handles of this process, and the counters of the call stacks that made them.

pub(super) mod census;
mod stacks;

use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::store::{self, Store};
use super::{Map, exiting, lock, python, sys, thread};
use crate::tables::{Kind, Memory, STOPPED, env};

/// A longer pause between two calls from one stack starts a new burst.
const BURST_GAP: Duration = Duration::from_millis(1);

/// A handle's value. Values that are not addresses need a `space` to keep them apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) space: u64,
    pub(super) value: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Handle {
    bytes: u64,
    /// The context or worker whose end takes this handle along, or 0.
    owner: u64,
    thread: u64,
    references: u32,
    stack: u16,
    memory: Memory,
    /// A harness has seen it with an owner.
    owned: bool,
}

/// A creating call that has begun.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    stack: usize,
    bytes: u64,
    memory: Memory,
    new_burst: bool,
}

struct Process {
    work: &'static AtomicU64,
    /// The work clock when a peak last rose.
    last_rise: AtomicU64,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    store: Store,
    stacks: Map<u64, usize>,
    handles: Map<Key, Handle>,
    /// For each running thread, how many live handles it made at each stack.
    threads: Map<u64, Map<u16, u64>>,
    /// Stacks whose current burst has been counted already.
    counted_bursts: Map<usize, bool>,
    /// Indexed by `Memory`.
    bytes: [u64; 2],
    limits: [u64; 2],
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

fn existing() -> Option<&'static Process> {
    // SAFETY: it is null or a leaked box.
    unsafe { PROCESS.load(Ordering::Acquire).as_ref() }
}

fn process() -> Option<&'static Process> {
    existing().or_else(start)
}

/// Threads that race here each make files, and the losers' stay empty. A lock could be held across a fork.
#[cold]
fn start() -> Option<&'static Process> {
    let store = Store::create(store::folder()?).inspect_err(|_| store::give_up()).ok()?;
    let limit = |name| std::env::var(name).ok().and_then(|bytes| bytes.parse().ok()).unwrap_or(u64::MAX);
    let process = Box::new(Process {
        work: store.work(),
        last_rise: AtomicU64::new(0),
        ledger: Mutex::new(Ledger {
            store,
            stacks: Map::default(),
            handles: Map::default(),
            threads: Map::default(),
            counted_bursts: Map::default(),
            bytes: [0; 2],
            limits: [limit(env::MAX_HOST), limit(env::MAX_DEVICE)],
        }),
    });
    let _ = PROCESS.compare_exchange(std::ptr::null_mut(), Box::into_raw(process), Ordering::AcqRel, Ordering::Acquire);
    existing()
}

/// A forked child starts afresh: its parent's handles are not its own.
pub(super) fn forget() {
    PROCESS.store(std::ptr::null_mut(), Ordering::Release);
}

/// Appends a line to the log.
pub(super) fn note(what: &str, text: &str) {
    if let Some(process) = process() {
        lock(&process.ledger).note(what, text);
    }
}

/// Advances the work clock.
pub(super) fn work() {
    if let Some(process) = process()
        && !exiting()
    {
        process.work.fetch_add(1, Ordering::Relaxed);
    }
}

/// Advances the work clock for a launch, copy or wait, which also ends a burst.
pub(super) fn submit() {
    thread::with(|thread| thread.burst.set(None));
    work();
}

/// Whether every stack has been level for so long that more work cannot change a verdict.
pub(super) fn settled() -> bool {
    existing().is_some_and(|process| {
        process.work.load(Ordering::Relaxed) > 2 * process.last_rise.load(Ordering::Relaxed) + 1024
    })
}

/// Call before the real function, so that a call which never returns is on record.
pub(super) fn attempt(kind: Kind, api: &'static str, bytes: u64) -> Option<Attempt> {
    let burst = thread::with(|thread| thread.burst.take()).filter(|(_, ended)| ended.elapsed() < BURST_GAP);
    python::note_creation();
    let (mut ledger, stack) = stacks::here(process()?, kind, api, 0)?;
    let counters = ledger.store.counters(stack);
    counters.largest_request = counters.largest_request.max(bytes);
    counters.in_flight = counters.in_flight.wrapping_add(bytes);
    let memory = kind.memory();
    if ledger.bytes[memory as usize].saturating_add(bytes) > ledger.limits[memory as usize] {
        let _ = std::fs::File::create(store::folder()?.join(STOPPED[memory as usize]));
        sys::raise(sys::SIGKILL);
    }
    Some(Attempt { stack, bytes, memory, new_burst: burst.is_none_or(|(last, _)| last != stack) })
}

impl Attempt {
    /// Ends the call, which made the handle `made` or failed.
    pub(super) fn finish(self, made: Option<Key>, owner: u64) {
        let Some(process) = existing() else { return };
        let thread = thread::with(|thread| {
            thread.burst.set(Some((self.stack, Instant::now())));
            thread.id
        });
        let work = process.work.fetch_add(1, Ordering::Relaxed) + 1;
        let mut ledger = lock(&process.ledger);
        let counters = ledger.store.counters(self.stack);
        counters.in_flight = counters.in_flight.wrapping_sub(self.bytes);
        let Some(key) = made else { return };

        let Self { stack, bytes, memory, new_burst } = self;
        let handle = Handle { bytes, owner, thread, references: 1, stack: stack as u16, memory, owned: false };
        // A value is only handed out again once it is free, by whatever route we missed.
        if let Some(old) = ledger.handles.insert(key, handle) {
            ledger.release(old, false);
        }
        *ledger.threads.entry(thread).or_default().entry(handle.stack).or_default() += 1;
        ledger.bytes[memory as usize] += bytes;
        ledger.store.journal(stack, false);

        let Ledger { store, counted_bursts, .. } = &mut *ledger;
        let counted = counted_bursts.entry(stack).or_default();
        *counted &= !new_burst;
        let counters = store.counters(stack);
        counters.made += 1;
        counters.bytes += bytes;
        if counters.made - counters.released > counters.peak {
            counters.history.rise(work, counters.peak);
            counters.peak += 1;
            counters.bursts += u64::from(!std::mem::replace(counted, true));
            process.last_rise.store(work, Ordering::Relaxed);
        }
    }
}

pub(super) fn retain(key: Key) {
    if let Some(process) = existing()
        && let Some(handle) = lock(&process.ledger).handles.get_mut(&key)
    {
        handle.references += 1;
    }
}

/// A releasing call that has begun. The handle leaves the table first, since another thread may be given the same
/// value before the call returns.
#[derive(Clone, Copy)]
pub(super) struct Release {
    key: Key,
    last_reference: Option<Handle>,
}

pub(super) fn begin_release(key: Key) -> Option<Release> {
    let mut ledger = lock(&existing()?.ledger);
    let handle = ledger.handles.get_mut(&key)?;
    if handle.references > 1 {
        handle.references -= 1;
        return Some(Release { key, last_reference: None });
    }
    Some(Release { key, last_reference: ledger.handles.remove(&key) })
}

impl Release {
    pub(super) fn finish(self, succeeded: bool) {
        let Some(process) = existing() else { return };
        match (self.last_reference, succeeded) {
            (Some(handle), true) => {
                let torn_down = exiting();
                lock(&process.ledger).release(handle, torn_down);
            }
            (Some(handle), false) => drop(lock(&process.ledger).handles.insert(self.key, handle)),
            (None, true) => {}
            (None, false) => retain(self.key),
        }
    }
}

/// Releases what a context or worker takes with it.
pub(super) fn release_owned_by(owner: u64) {
    let Some(process) = existing() else { return };
    let mut ledger = lock(&process.ledger);
    let owned: Vec<_> = ledger.handles.extract_if(|_, handle| handle.owner == owner).collect();
    for (_, handle) in owned {
        ledger.release(handle, true);
    }
}

pub(super) fn thread_exited(thread: u64) {
    let Some(process) = existing() else { return };
    let mut ledger = lock(&process.ledger);
    for (stack, live) in ledger.threads.remove(&thread).unwrap_or_default() {
        ledger.store.counters(stack.into()).orphaned += live;
    }
}

/// Whether a live handle was made by this thread or by one that has exited.
pub(super) fn has_no_other_thread(key: Key) -> bool {
    let me = thread::with(|thread| thread.id);
    existing().is_some_and(|process| {
        let ledger = lock(&process.ledger);
        ledger
            .handles
            .get(&key)
            .is_some_and(|handle| handle.thread == me || !ledger.threads.contains_key(&handle.thread))
    })
}

/// Records a call that returned an error, and gives its stack.
pub(super) fn failure(api: &'static str, code: i64, forced: bool) -> Option<usize> {
    let (mut ledger, stack) = stacks::here(process()?, Kind::Failure, api, 0)?;
    let counters = ledger.store.counters(stack);
    counters.made += 1;
    counters.forced += u64::from(forced);
    counters.code = code;
    Some(stack)
}

/// Records a watched call, as a failure whose code is 0.
pub(super) fn watched(api: &'static str) {
    if let Some((mut ledger, stack)) = process().and_then(|process| stacks::here(process, Kind::Failure, api, 1)) {
        ledger.store.counters(stack).made += 1;
    }
}

/// Records that the check being called reads the error left by the failure at the stack `cause`.
pub(super) fn stale_check(api: &'static str, code: i64, cause: usize) {
    if let Some((mut ledger, stack)) = process().and_then(|p| stacks::here(p, Kind::StaleCheck, api, cause as u64)) {
        let counters = ledger.store.counters(stack);
        counters.made += 1;
        counters.code = code;
        counters.cause = cause as u64;
    }
}

/// Reserves the place where [`backlog`] will charge a worker's unreceived messages: the line that is creating it.
pub(super) fn backlog_stack(api: &'static str) -> Option<usize> {
    stacks::here(process()?, Kind::UnreceivedMessage, api, 0).map(|(_, stack)| stack)
}

pub(super) fn backlog(stack: usize, messages: u64, bytes: u64) {
    let Some(process) = existing() else { return };
    let mut ledger = lock(&process.ledger);
    let counters = ledger.store.counters(stack);
    counters.made += messages;
    counters.peak += messages;
    counters.bytes += bytes;
}

impl Ledger {
    fn note(&self, what: &str, text: &str) {
        if self.store.log(&format!("{what}\t{}", store::field(text))).is_err() {
            store::give_up();
        }
    }

    fn release(&mut self, handle: Handle, torn_down: bool) {
        self.bytes[handle.memory as usize] -= handle.bytes;
        self.store.journal(handle.stack.into(), true);
        let counters = self.store.counters(handle.stack.into());
        counters.released += 1;
        counters.torn_down += u64::from(torn_down);
        counters.bytes -= handle.bytes;
        match self.threads.get_mut(&handle.thread).and_then(|live| live.get_mut(&handle.stack)) {
            Some(live) => *live -= 1,
            None => counters.orphaned -= 1,
        }
    }
}
