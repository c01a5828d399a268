//! The live handles of this process, and the counters of the call stacks that made them.

pub(super) mod census;
pub(super) mod reach;
mod references;
pub(super) mod stacks;

use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(super) use self::references::{Release, Releaser, begin_release, freed_by_libc, map, retain, unmap};
use super::store::{self, Store};
use super::{Map, exiting, lock, mix, python, races, sys, thread};
use crate::tables::{Counters, Hazard, Kind, Level, Memory, STOPPED, env};

/// A longer pause between two calls from one stack starts a new burst.
const BURST_GAP: Duration = Duration::from_millis(1);

/// A tensor stands for up to this many calls after it. Launches are watched only at times, and counting them among
/// tensors would make the work clock run unevenly.
const CALLS_PER_TENSOR: u64 = 64;

/// A handle's value. Values that are not addresses need a `space` to keep them apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) space: u64,
    pub(super) value: u64,
}

impl Key {
    /// This space and those above it hold handles that are never the address of their memory.
    pub(super) const OPAQUE: u64 = 3 << 8;
}

#[derive(Clone, Copy)]
pub(super) struct Handle {
    bytes: u64,
    /// The context or worker whose end takes this handle along, or 0.
    owner: u64,
    thread: u64,
    /// The work clock when it was made, which tells it from a later handle of the same value.
    born: u64,
    references: u32,
    /// Virtual memory lasts while it is mapped, even with no reference left.
    mappings: u32,
    stack: u16,
    kind: Kind,
    /// A harness has seen it with an owner.
    owned: bool,
    /// The last search of memory found no pointer to it.
    lost: bool,
}

/// A creating call that has begun.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    stack: usize,
    bytes: u64,
    kind: Kind,
    new_burst: bool,
}

struct Process {
    work: &'static AtomicU64,
    /// The work clock when a peak last rose.
    last_rise: AtomicU64,
    launches: AtomicU64,
    /// Calls left before the work clock counts calls again, after a tensor was made.
    uncounted: AtomicU64,
    searches: reach::Searches,
    ledger: Mutex<Ledger>,
}

struct Ledger {
    store: Store,
    /// The index of each stack, by its hash.
    stacks: Map<u64, usize>,
    states: Vec<StackState>,
    handles: Map<Key, Handle>,
    references: references::References,
    /// The running threads that have made handles.
    threads: Map<u64, Maker>,
    /// Live handles other than tensors.
    live: u64,
    releases: u64,
    /// Indexed by `Memory`.
    bytes: [u64; 3],
    limits: [u64; 3],
    schedule: reach::Schedule,
}

/// What only this process needs to know of a stack.
#[derive(Default)]
struct StackState {
    /// A number for each frame, outermost first.
    path: Vec<u64>,
    /// A search of memory can tell whether its handles are lost.
    searchable: bool,
    /// How many handles it will have made when it next asks for a search.
    search_at: u64,
    burst_counted: bool,
    /// The process's launches and releases, together, when its peak last rose.
    progress: u64,
}

#[derive(Default)]
struct Maker {
    /// How many live handles it made at each stack.
    live: Map<u16, u64>,
    /// When its latest handle was born.
    latest: u64,
}

/// How a handle went.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Released,
    AtExit,
    WithOwner,
}

impl End {
    /// For a release that this thread makes now.
    fn now() -> Self {
        if exiting() { Self::AtExit } else { Self::Released }
    }
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(std::ptr::null_mut());

fn existing() -> Option<&'static Process> {
    // SAFETY: it is null or a leaked box.
    unsafe { PROCESS.load(Ordering::Acquire).as_ref() }
}

fn process() -> Option<&'static Process> {
    existing().or_else(start)
}

/// Whether this process has used a GPU API.
pub(super) fn is_started() -> bool {
    existing().is_some()
}

/// Threads that race here each make files, and the losers' stay empty. A lock could be held across a fork.
#[cold]
fn start() -> Option<&'static Process> {
    let store = Store::create(store::folder()?).inspect_err(|_| store::give_up()).ok()?;
    let limit = |name| std::env::var(name).ok().and_then(|bytes| bytes.parse().ok()).unwrap_or(u64::MAX);
    let process = Box::new(Process {
        work: store.work(),
        last_rise: AtomicU64::new(0),
        launches: AtomicU64::new(0),
        uncounted: AtomicU64::new(0),
        searches: reach::Searches::new(),
        ledger: Mutex::new(Ledger {
            store,
            stacks: Map::default(),
            states: Vec::new(),
            handles: Map::default(),
            references: references::References::default(),
            threads: Map::default(),
            live: 0,
            releases: 0,
            bytes: [0; 3],
            limits: [limit(env::MAX_HOST), limit(env::MAX_DEVICE), u64::MAX],
            schedule: reach::Schedule::default(),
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
    let Some(process) = process() else { return };
    match process.uncounted.load(Ordering::Relaxed).checked_sub(1) {
        Some(left) => process.uncounted.store(left, Ordering::Relaxed),
        None if exiting() => return,
        None => drop(process.work.fetch_add(1, Ordering::Relaxed)),
    }
    reach::search_if_due(process);
}

/// Advances the work clock for a launch, copy or wait, which also ends a burst.
pub(super) fn submit() {
    thread::with(|thread| thread.burst.set(None));
    work();
}

pub(super) fn note_launch() {
    if let Some(process) = existing() {
        process.launches.fetch_add(1, Ordering::Relaxed);
    }
}

/// Whether every stack has been level for so long that more work cannot change a verdict.
pub(super) fn settled() -> bool {
    existing().is_some_and(|process| {
        process.work.load(Ordering::Relaxed) > 2 * process.last_rise.load(Ordering::Relaxed) + 1024
    })
}

/// Call before the real function, so that a call which never returns is on record.
pub(super) fn attempt(kind: Kind, api: &'static str, bytes: u64) -> Option<Attempt> {
    let (burst, pooled) = thread::with(|thread| (thread.burst.take(), thread.filling_pool.get()));
    let burst = burst.filter(|(_, ended)| ended.elapsed() < BURST_GAP);
    python::note_creation();
    let process = process()?;
    reach::search_if_due(process);
    let (mut ledger, stack) = stacks::here(process, kind, api, pooled.into())?;
    ledger.states[stack].searchable &= !pooled;
    let counters = ledger.store.counters(stack);
    counters.pooled = pooled.into();
    counters.largest_request = counters.largest_request.max(bytes);
    counters.in_flight = counters.in_flight.wrapping_add(bytes);
    let memory = kind.memory();
    if ledger.bytes[memory as usize].saturating_add(bytes) > ledger.limits[memory as usize] {
        let _ = std::fs::File::create(store::folder()?.join(STOPPED[memory as usize]));
        sys::raise(sys::SIGKILL);
    }
    Some(Attempt { stack, bytes, kind, new_burst: burst.is_none_or(|(last, _)| last != stack) })
}

impl Attempt {
    /// Ends the call, which made the handle `made` or failed.
    pub(super) fn finish(self, made: Option<Key>, owner: u64) {
        let Some(process) = existing() else { return };
        thread::with(|thread| thread.burst.set(Some((self.stack, Instant::now()))));
        let mut ledger = lock(&process.ledger);
        let counters = ledger.store.counters(self.stack);
        counters.in_flight = counters.in_flight.wrapping_sub(self.bytes);
        if let Some(key) = made {
            ledger.add(process, self, key, owner);
        }
    }
}

fn tensor_key(address: u64) -> Key {
    Key { space: Kind::Tensor as u64, value: address }
}

/// Records a block that a caching allocator has handed out.
pub(super) fn tensor_made(allocator: &'static str, address: u64, bytes: u64) {
    let Some(process) = process() else { return };
    python::note_creation();
    if races::enabled() {
        races::device::tensor_made(address, bytes);
    }
    process.uncounted.store(CALLS_PER_TENSOR, Ordering::Relaxed);
    let Some((mut ledger, stack)) = stacks::here(process, Kind::Tensor, allocator, 0) else { return };
    let counters = ledger.store.counters(stack);
    counters.largest_request = counters.largest_request.max(bytes);
    ledger.add(process, Attempt { stack, bytes, kind: Kind::Tensor, new_burst: false }, tensor_key(address), 0);
}

pub(super) fn tensor_freed(address: u64) {
    if races::enabled() {
        races::device::tensor_freed(address);
    }
    remove(tensor_key(address));
}

/// Ends a handle whatever its references, and looks for no misuse.
pub(super) fn remove(key: Key) {
    let (Some(process), end) = (existing(), End::now()) else { return };
    let mut ledger = lock(&process.ledger);
    if let Some(handle) = ledger.take(key) {
        ledger.release(key, handle, end);
    }
}

/// Gives a live handle another key, and says whether there was one.
pub(super) fn rename(key: Key, new: Key) -> bool {
    let Some(process) = existing() else { return false };
    let mut ledger = lock(&process.ledger);
    ledger.take(key).map(|handle| ledger.handles.insert(new, handle)).is_some()
}

/// Releases what a context or worker takes with it.
pub(super) fn release_owned_by(owner: u64) {
    if let Some(process) = existing() {
        lock(&process.ledger).release_where(End::WithOwner, |_, handle| handle.owner == owner);
    }
}

pub(super) fn thread_exited(thread: u64) {
    let Some(process) = existing() else { return };
    let mut ledger = lock(&process.ledger);
    for (stack, live) in ledger.threads.remove(&thread).unwrap_or_default().live {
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

/// Counts a call that a race may come to name, and gives its stack.
pub(super) fn place(kind: Kind, api: &'static str) -> Option<usize> {
    let (mut ledger, stack) = stacks::here(process()?, kind, api, 0)?;
    ledger.store.counters(stack).made += 1;
    Some(stack)
}

pub(super) fn race(hazard: Hazard, queued: usize, access: usize, released: Option<usize>) {
    let released = released.map_or(-1, |stack| stack as i64);
    let salt = mix(mix(queued as u64, (access as u64) << 32), released as u64);
    if let Some((mut ledger, stack)) = process().and_then(|it| stacks::here(it, Kind::Race, hazard.name(), salt)) {
        let counters = ledger.store.counters(stack);
        counters.made += 1;
        (counters.cause, counters.origin, counters.code) = (queued as u64, access as u64, released);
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
    counters.peak_bytes += bytes;
}

impl Ledger {
    fn note(&self, what: &str, text: &str) {
        if self.store.log(&format!("{what}\t{}", store::field(text))).is_err() {
            store::give_up();
        }
    }

    fn add(&mut self, process: &Process, Attempt { stack, bytes, kind, new_burst }: Attempt, key: Key, owner: u64) {
        // A value is only handed out again once it is free, by whatever route we missed.
        if let Some(old) = self.take(key) {
            self.release(key, old, End::Released);
        }
        self.references.forget_release(key);
        let (thread, born) = (thread::with(|thread| thread.id), process.work.fetch_add(1, Ordering::Relaxed) + 1);
        let (references, mappings, owned, lost) = (1, 0, false, false);
        let handle =
            Handle { bytes, owner, thread, born, references, mappings, stack: stack as u16, kind, owned, lost };
        self.handles.insert(key, handle);
        let maker = self.threads.entry(thread).or_default();
        *maker.live.entry(handle.stack).or_default() += 1;
        maker.latest = born;
        self.live += u64::from(kind != Kind::Tensor);
        self.store.journal(stack, false);

        let state = &mut self.states[stack];
        state.burst_counted &= !new_burst;
        let counters = self.store.counters(stack);
        counters.made += 1;
        counters.last_made = born;
        if counters.made - counters.released > counters.peak {
            counters.history.rise(born, counters.peak);
            counters.peak += 1;
            counters.bursts += u64::from(!std::mem::replace(&mut state.burst_counted, true));
            let progress = process.launches.load(Ordering::Relaxed) + self.releases;
            counters.steps += u64::from(std::mem::replace(&mut state.progress, progress) != progress);
            process.last_rise.store(born, Ordering::Relaxed);
        }
        self.add_bytes(handle, bytes);
        reach::note_made(process, self, stack);
    }

    fn add_bytes(&mut self, handle: Handle, bytes: u64) {
        self.bytes[handle.kind.memory() as usize] += bytes;
        self.store.raise_peaks(self.live, self.bytes);
        let work = self.store.work().load(Ordering::Relaxed);
        let counters = self.store.counters(handle.stack.into());
        counters.bytes += bytes;
        counters.peak_bytes = counters.peak_bytes.max(counters.bytes);
        counters.low_water.set(work, level(counters));
    }

    /// Takes a handle out of the table, ahead of [`Self::release`].
    fn take(&mut self, key: Key) -> Option<Handle> {
        let handle = self.handles.remove(&key)?;
        self.references.settle_all(key, &mut self.store);
        Some(handle)
    }

    fn release(&mut self, key: Key, handle: Handle, end: End) {
        self.bytes[handle.kind.memory() as usize] -= handle.bytes;
        self.live -= u64::from(handle.kind != Kind::Tensor);
        self.schedule.live -= u64::from(self.states[usize::from(handle.stack)].searchable);
        self.releases += 1;
        self.store.journal(handle.stack.into(), true);
        let work = self.store.work().load(Ordering::Relaxed);
        let counters = self.store.counters(handle.stack.into());
        counters.released += 1;
        counters.bytes -= handle.bytes;
        // To release it, the program must have had a pointer that the search could not see.
        counters.lost -= u64::from(handle.lost && end != End::WithOwner);
        if end == End::Released {
            counters.low_water.set(work, level(counters));
        } else {
            counters.torn_down += 1;
            counters.torn_down_bytes += handle.bytes;
        }
        match self.threads.get_mut(&handle.thread).and_then(|maker| maker.live.get_mut(&handle.stack)) {
            Some(live) => *live -= 1,
            None => counters.orphaned -= 1,
        }
        // Arrays that outlive their pool go with its segments, and CuPy does not report that.
        if counters.pooled != 0 && handle.kind.memory() == Memory::Device && self.bytes[Memory::Tensors as usize] > 0 {
            let segment = key.value..key.value + handle.bytes;
            self.release_where(end, |key, inside| inside.kind == Kind::Tensor && segment.contains(&key.value));
        }
    }

    fn release_where(&mut self, end: End, goes: impl Fn(&Key, &Handle) -> bool) {
        let gone: Vec<_> = self.handles.iter().filter(|(key, handle)| goes(key, handle)).map(|(&key, _)| key).collect();
        for key in gone {
            if let Some(handle) = self.take(key) {
                self.release(key, handle, end);
            }
        }
    }
}

fn level(counters: &Counters) -> Level {
    Level { handles: counters.made - counters.released, bytes: counters.bytes }
}
