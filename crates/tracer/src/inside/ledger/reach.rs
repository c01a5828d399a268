//! When to search memory for the live handles, and what to record of it.
//!
//! Searches are made while the program works, at points that grow ever further apart. So the locals of `main` are still
//! there to be seen, and the result outlasts a kill.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Acquire, Ordering::Relaxed, Ordering::Release};
use std::time::{Duration, Instant};

use super::{Handle, Key, Ledger, Process, existing};
use crate::inside::search::{self, Contents, Target};
use crate::inside::{Map, cuda, exiting, heap, lock, python, sys, thread};
use crate::tables::Kind;

/// Fewer live handles than this show nothing.
const MIN_LIVE: u64 = 3;
/// A stack that has lost this many asks for no more searches.
const PROVEN: u64 = 4;
/// Searching may take this long, and one part in [`SHARE`] of the run.
const ALLOWANCE: Duration = Duration::from_secs(1);
const SHARE: u32 = 20;

pub(super) struct Searches {
    /// The work clock at which the next is due.
    due: AtomicU64,
    /// From here on, one that is asked for is made even with no time left, so that no stack goes unjudged.
    overdue: AtomicU64,
    running: AtomicBool,
    started: Instant,
    spent_micros: AtomicU64,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// Live handles of searchable stacks.
    pub(super) live: u64,
    /// A search is due when there are this many, though each may come from a stack of its own.
    search_at: u64,
}

impl Searches {
    pub(super) fn new() -> Self {
        let (due, spent_micros) = (AtomicU64::new(u64::MAX), AtomicU64::new(0));
        Self { due, overdue: AtomicU64::new(0), running: AtomicBool::new(false), started: Instant::now(), spent_micros }
    }

    fn time_left(&self) -> Duration {
        let spent = Duration::from_micros(self.spent_micros.load(Relaxed));
        (ALLOWANCE + self.started.elapsed() / SHARE).saturating_sub(spent)
    }
}

/// The count at which to search again, after a search at `count`.
fn next(count: u64) -> u64 {
    2 * count + 1
}

/// The search waits for the next call, by when the program has stored the new handle.
pub(super) fn note_made(process: &Process, ledger: &mut Ledger, stack: usize) {
    let state = &ledger.states[stack];
    if !state.searchable {
        return;
    }
    ledger.schedule.live += 1;
    let counters = ledger.store.counters(stack);
    let repeats = counters.made - counters.released >= MIN_LIVE && counters.made >= state.search_at;
    if counters.lost < PROVEN && (repeats || ledger.schedule.live >= ledger.schedule.search_at.max(8)) {
        process.searches.due.store(0, Relaxed);
    }
}

pub(super) fn search_if_due(process: &'static Process) {
    if process.work.load(Relaxed) >= process.searches.due.load(Relaxed) && !exiting() {
        search(process, true);
    }
}

/// By now the locals of `main` are gone, so a handle that is not found may not be blamed. One that is found is cleared.
pub(in crate::inside) fn search_at_exit() {
    let Some(process) = existing() else { return };
    if lock(&process.ledger).handles.values().any(|handle| handle.lost) || process.searches.due.load(Relaxed) == 0 {
        search(process, false);
    }
}

#[cold]
fn search(process: &'static Process, blames: bool) {
    let searches = &process.searches;
    if !heap::is_tracked() || python::is_unsupported() {
        return searches.due.store(u64::MAX, Relaxed);
    }
    // Waiting for half the allowance keeps a large program from spending it all on searches that are cut short.
    let time = searches.time_left();
    let insists =
        !blames || (searches.due.load(Relaxed) == 0 && process.work.load(Relaxed) >= searches.overdue.load(Relaxed));
    if (time < ALLOWANCE / 2 && !insists) || searches.running.swap(true, Acquire) {
        return;
    }
    let (began, work) = (sys::thread_time(), process.work.load(Relaxed));
    let deadline = began + time.max(ALLOWANCE);
    let (handles, mut targets) = plan(process, work, blames);
    let misses = |targets: &[Target]| targets.iter().any(|target| target.awaited && !target.found);
    let mut complete = misses(&targets) && search::run(&mut targets, deadline);
    // Other threads go on, and one may move a pointer from ahead of the search to behind it.
    if complete && blames && misses(&targets) {
        complete = search::run(&mut targets, deadline);
    }
    record(&mut lock(&process.ledger), &handles, &targets, (blames && complete && misses(&targets)).then_some(work));
    searches.spent_micros.fetch_add(sys::thread_time().saturating_sub(began).as_micros() as u64, Relaxed);
    searches.running.store(false, Release);
}

/// Lists the handles to look for, with a target for each, and sets the time of the next search.
fn plan(process: &Process, work: u64, blames: bool) -> (Vec<(Key, u64)>, Vec<Target>) {
    let (mut mapped, me) = (cuda::vmm::addresses(), thread::with(|thread| thread.id));
    let mut guard = lock(&process.ledger);
    let ledger = &mut *guard;
    process.searches.due.store(2 * work + 16, Relaxed);
    process.searches.overdue.store(2 * work + 16, Relaxed);
    ledger.schedule.search_at = next(ledger.schedule.live);
    for (stack, state) in ledger.states.iter_mut().enumerate().filter(|(_, state)| state.searchable) {
        state.search_at = next(ledger.store.counters(stack).made);
    }
    if ledger.schedule.live < MIN_LIVE {
        return Default::default();
    }
    let searchable = ledger.handles.iter().filter(|(_, handle)| ledger.states[usize::from(handle.stack)].searchable);
    let listed = searchable.map(|(key, handle)| {
        let (len, contents) = extent(key, handle);
        let mut addresses = mapped.remove(key).unwrap_or_default();
        if handle.references > 0 {
            addresses.push(key.value as usize..key.value.saturating_add(len) as usize);
        }
        // Another thread's latest may still be in a register.
        let found =
            handle.thread != me && ledger.threads.get(&handle.thread).is_some_and(|it| it.latest == handle.born);
        ((*key, handle.born), Target { addresses, contents, awaited: !(blames && handle.lost), found })
    });
    listed.unzip()
}

/// How far from its value a pointer keeps a handle, and what lies there.
fn extent(key: &Key, handle: &Handle) -> (u64, Contents) {
    let contents = match handle.kind {
        Kind::DeviceMemory | Kind::PooledMemory if key.space < Key::OPAQUE => Contents::Unreadable,
        Kind::PinnedMemory | Kind::ManagedMemory | Kind::SharedMemory => Contents::Readable,
        Kind::RegisteredMemory => Contents::Ordinary,
        // The low bits may be tags.
        _ => return (8, Contents::Unreadable),
    };
    (handle.bytes.max(1), contents)
}

/// `blamed_at` is the work clock, if the search went through all memory and what it missed is lost.
fn record(ledger: &mut Ledger, handles: &[(Key, u64)], targets: &[Target], blamed_at: Option<u64>) {
    let mut reached: Map<u16, u64> = Map::default();
    for ((key, born), target) in handles.iter().zip(targets) {
        let Some(handle) = ledger.handles.get_mut(key).filter(|handle| handle.born == *born) else { continue };
        let counters = ledger.store.counters(handle.stack.into());
        if target.found {
            *reached.entry(handle.stack).or_default() += 1;
            counters.lost -= u64::from(std::mem::take(&mut handle.lost));
        } else if let Some(work) = blamed_at.filter(|_| !handle.lost) {
            handle.lost = true;
            counters.lost += 1;
            if counters.lost <= 2 {
                counters.lost_at = work;
            }
        }
    }
    for (stack, count) in reached {
        let counters = ledger.store.counters(stack.into());
        counters.reached = counters.reached.max(count);
    }
}
