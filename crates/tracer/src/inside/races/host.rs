//! The host memory of work in flight.
//!
//! Pages are guarded where that is safe. Memory that shares its page with the heap or the stack is covered by stepping
//! the thread that queued the work, and a source is at last compared with what it held.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::guard::{self, PAGE};
use super::order::{Effects, Order, StreamId, Tick};
use super::{Race, State, has_state, signals, step, with};
use crate::inside::{sys, thread};
use crate::tables::Hazard;

/// Older ones make room.
const MAX_WATCHES: usize = 256;
/// The rows of a strided transfer that are watched.
const MAX_ROWS: usize = 16;

/// What `free` and I/O ask before they take the lock.
static WATCHES: AtomicUsize = AtomicUsize::new(0);
static ON_STACK: AtomicUsize = AtomicUsize::new(0);
static PINNED: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
pub(in crate::inside) enum Role {
    Source,
    Destination,
    /// Of a host function, which may do anything with it but must find it there.
    Argument,
}

pub(in crate::inside) struct Watch {
    pub(super) range: Range<usize>,
    pub(super) role: Role,
    stream: StreamId,
    tick: Tick,
    stack: usize,
    /// Whole pages.
    pub(super) guarded: Range<usize>,
    /// For a local: where its function's return address is, and what that is.
    pub(super) frame: Option<(usize, usize)>,
    thread: usize,
    /// No queued work can write it, so a change is the host's.
    is_comparable: bool,
    contents: Vec<u8>,
    may_step: bool,
}

/// Memory that the driver pinned for the program. Its pages hold nothing of the C library's or of other objects.
struct Pinned {
    end: usize,
    /// A system call may be using any part of it at any time, and would fail on a guarded page.
    has_io: bool,
}

#[derive(Default)]
pub(in crate::inside) struct Host {
    pub(super) watches: Vec<Watch>,
    pinned: BTreeMap<usize, Pinned>,
}

/// The work that a watch is for.
#[derive(Clone, Copy)]
pub(in crate::inside) struct Work {
    pub(in crate::inside) stream: StreamId,
    pub(in crate::inside) tick: Tick,
    pub(in crate::inside) stack: usize,
    /// Those of the unfinished work before it.
    pub(in crate::inside) earlier: Effects,
    pub(in crate::inside) may_step: bool,
}

pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// The first rows of a strided transfer, or all of it if they have no gaps.
pub(in crate::inside) fn rows(start: usize, width: usize, pitch: usize, count: usize) -> Vec<Range<usize>> {
    let (width, count) = if pitch == width { (width.saturating_mul(count), 1) } else { (width, count) };
    let starts = (0..count.min(MAX_ROWS)).map(|row| start.wrapping_add(row.wrapping_mul(pitch)));
    starts.map(|start| start..start.saturating_add(width)).collect()
}

pub(super) fn is_watching() -> bool {
    WATCHES.load(Relaxed) > 0
}

/// Call once the work is queued.
pub(in crate::inside) fn watch(range: Range<usize>, role: Role, work: Work) {
    if range.is_empty() || (work.earlier.awaits_host && role == Role::Source) {
        return;
    }
    let frame = thread::with(|thread| thread.stack().frame_of(range.start));
    let has_signals = signals::install();
    let Work { stream, tick, stack, earlier, .. } = work;
    let (is_comparable, may_step) = (role == Role::Source && !earlier.writes_host, work.may_step && has_signals);
    let (guarded, thread, contents) = (0..0, sys::pthread_self(), Vec::new());
    let watch = Watch { range, role, stream, tick, stack, guarded, frame, thread, is_comparable, contents, may_step };
    let needs_steps = with(|state| state.order.is_in_flight(stream, tick) && state.add_watch(watch, has_signals));
    if needs_steps && may_step {
        step::begin();
    }
}

/// The program has read, written or released `range`, on this thread and at this moment.
pub(super) fn touched(range: Range<usize>, hazard: Hazard) {
    with(|state| state.touch(&range, hazard));
}

/// A block of the C heap is being freed.
pub(in crate::inside) fn freed(block: usize, len: usize) {
    if is_watching() && super::enabled() && !has_state() {
        let block = block..block + len;
        if with(|state| state.host.watches.iter().any(|watch| overlap(&watch.range, &block))) {
            super::during("free", || touched(block, Hazard::Release));
        }
    }
}

/// A system call is about to read or write `range`.
#[cfg(target_arch = "x86_64")]
pub(super) fn io(range: Range<usize>, hazard: Hazard) {
    if !super::enabled() || (!is_watching() && PINNED.load(Relaxed) == 0) || has_state() {
        return;
    }
    with(|state| {
        state.touch(&range, hazard);
        let pinned = state.host.pinned.range_mut(..=range.start).next_back();
        pinned.into_iter().filter(|(_, it)| range.start < it.end).for_each(|(_, it)| it.has_io = true);
        if !range.is_empty() {
            state.host.spare_page(range.start);
            state.host.spare_page(range.end - 1);
        }
    });
}

/// Finds the locals whose functions have returned unseen.
pub(super) fn look_for_dead_locals() {
    if ON_STACK.load(Relaxed) > 0 && !has_state() {
        with(|state| {
            let dead = state.host.remove(|watch| watch.thread == sys::pthread_self() && watch.is_dead());
            state.found.extend(dead.iter().map(|watch| watch.race(Hazard::Expired)));
        });
    }
}

/// The function whose return address is at `slot` is returning.
pub(super) fn returning(slot: usize) {
    with(|state| {
        let dead = state.host.remove(|watch| watch.frame.is_some_and(|(at, _)| at == slot));
        state.found.extend(dead.iter().map(|watch| watch.race(Hazard::Return)));
    });
}

impl State {
    /// Says whether it needs steps.
    fn add_watch(&mut self, mut watch: Watch, may_guard: bool) -> bool {
        let host = &mut self.host;
        let is_same = |it: &&mut Watch| (&it.range, it.role, it.stream) == (&watch.range, watch.role, watch.stream);
        if let Some(same) = host.watches.iter_mut().find(is_same).filter(|same| !same.has_changed()) {
            (same.tick, same.stack) = (watch.tick, watch.stack);
            return same.needs_steps();
        }
        let changed = host.remove(|it| overlap(&it.range, &watch.range) && it.has_changed());
        self.found.extend(changed.iter().map(|it| it.race(Hazard::Changed)));
        if host.watches.len() >= MAX_WATCHES {
            let oldest = host.watches[0].tick;
            host.remove(|it| it.tick == oldest);
        }
        if watch.role == Role::Destination {
            host.watches.iter_mut().filter(|it| overlap(&it.range, &watch.range)).for_each(Watch::stop_comparing);
        }

        let Range { start, end } = watch.range;
        let pinned = host.pinned_at(&watch.range).filter(|(_, it)| !it.has_io);
        let inner = start.next_multiple_of(PAGE)..end / PAGE * PAGE;
        watch.guarded = match pinned {
            _ if !may_guard || watch.frame.is_some() || watch.role == Role::Argument => 0..0,
            Some((&first, pinned)) => {
                (start / PAGE * PAGE).max(first.next_multiple_of(PAGE))
                    ..end.next_multiple_of(PAGE).min(pinned.end / PAGE * PAGE)
            }
            None => inner,
        };
        watch.remember();
        let (pages, needs_steps) = (watch.guarded.clone(), watch.needs_steps());
        host.watches.push(watch);
        host.changed(&pages, false);
        needs_steps
    }

    /// Says whether that was a race.
    pub(super) fn touch(&mut self, range: &Range<usize>, hazard: Hazard) -> bool {
        let hit = self.host.remove(|watch| overlap(&watch.range, range) && watch.role.minds(hazard));
        self.found.extend(hit.iter().map(|watch| watch.race(hazard)));
        !hit.is_empty()
    }
}

impl Role {
    pub(super) fn minds(self, hazard: Hazard) -> bool {
        match hazard {
            Hazard::Read => self == Self::Destination,
            Hazard::Write => self != Self::Argument,
            _ => true,
        }
    }
}

impl Host {
    pub(in crate::inside) fn add_pinned(&mut self, range: Range<usize>) {
        self.pinned.insert(range.start, Pinned { end: range.end, has_io: false });
        PINNED.store(self.pinned.len(), Relaxed);
    }

    fn pinned_at(&self, range: &Range<usize>) -> Option<(&usize, &Pinned)> {
        self.pinned.range(..=range.start).next_back().filter(|(_, it)| range.end <= it.end)
    }

    pub(in crate::inside) fn remove_pinned(&mut self, start: usize) {
        self.pinned.remove(&start);
        PINNED.store(self.pinned.len(), Relaxed);
    }

    pub(in crate::inside) fn forget_pinned(&mut self) {
        self.pinned.clear();
    }

    /// Ends the watches of work that is no longer in flight. It has yet to run, so a source must be as it was.
    pub(super) fn tidy(&mut self, order: &Order, found: &mut Vec<Race>) {
        let ended = self.remove(|watch| !order.is_in_flight(watch.stream, watch.tick));
        let hazard = |watch: &Watch| if watch.is_dead() { Hazard::Expired } else { Hazard::Changed };
        found.extend(ended.iter().filter(|watch| watch.has_changed()).map(|watch| watch.race(hazard(watch))));
        // A driver that copies with the processor is about to touch these.
        let is_in_the_way = |watch: &Watch, ended: &Watch| {
            overlap(&watch.guarded, &ended.range) && [watch.role, ended.role].contains(&Role::Destination)
        };
        let is_pinned = |watch: &Watch| self.pinned_at(&watch.range).is_some();
        let copied: Vec<_> = ended.iter().filter(|watch| !is_pinned(watch)).collect();
        self.remove(|watch| copied.iter().any(|ended| is_in_the_way(watch, ended)));
    }

    /// Work that is being queued may write host memory before the sources in flight have been compared.
    pub(in crate::inside) fn stop_comparing(&mut self) {
        self.watches.iter_mut().for_each(Watch::stop_comparing);
    }

    pub(super) fn remove(&mut self, ends: impl Fn(&Watch) -> bool) -> Vec<Watch> {
        let ended: Vec<_> = self.watches.extract_if(.., |watch| ends(watch)).collect();
        ended.iter().for_each(|watch| self.changed(&watch.guarded, true));
        ended
    }

    /// Stops guarding a page for the watches that only share it with `address`. Says whether any may be stepped for.
    pub(super) fn spare_page(&mut self, address: usize) -> bool {
        let page = address / PAGE * PAGE;
        let shares = |watch: &Watch| watch.guarded.contains(&page) && !watch.range.contains(&address);
        let sharing: Vec<_> = (0..self.watches.len()).filter(|&index| shares(&self.watches[index])).collect();
        for &index in &sharing {
            let watch = &mut self.watches[index];
            if address < watch.range.start {
                watch.guarded.start += PAGE;
            } else {
                watch.guarded.end -= PAGE;
            }
        }
        if !sharing.is_empty() {
            self.changed(&(page..page + PAGE), true);
        }
        sharing.iter().for_each(|&index| self.watches[index].remember());
        sharing.iter().any(|&index| self.watches[index].may_step)
    }

    /// Gives pages the protection that the watches now call for.
    fn changed(&self, pages: &Range<usize>, is_fewer: bool) {
        WATCHES.store(self.watches.len(), Relaxed);
        ON_STACK.store(self.watches.iter().filter(|watch| watch.frame.is_some()).count(), Relaxed);
        if is_fewer {
            guard::protect(pages, Role::Argument);
        }
        for role in [Role::Source, Role::Destination] {
            for watch in self.watches.iter().filter(|watch| watch.role == role) {
                guard::protect(&(watch.guarded.start.max(pages.start)..watch.guarded.end.min(pages.end)), role);
            }
        }
    }
}

impl Watch {
    fn race(&self, hazard: Hazard) -> Race {
        Race { hazard, queued: self.stack, access: None, released: None }
    }

    pub(super) fn needs_steps(&self) -> bool {
        if self.role == Role::Argument { self.frame.is_some() } else { !self.is_all_guarded() }
    }

    fn is_all_guarded(&self) -> bool {
        self.guarded.start <= self.range.start && self.range.end <= self.guarded.end
    }

    fn is_dead(&self) -> bool {
        self.frame.is_some_and(|(slot, was)| read(slot..slot + size_of::<usize>()) != Some(was.to_ne_bytes().into()))
    }

    /// Its first and last pages' worth.
    fn ends(&self) -> Option<Vec<u8>> {
        let Range { start, end } = self.range;
        let head = start..end.min(start + PAGE);
        Some([read(head.clone())?, read(head.end.max(end.saturating_sub(PAGE))..end)?].concat())
    }

    fn remember(&mut self) {
        if self.is_comparable && self.contents.is_empty() && !self.is_all_guarded() {
            self.contents = self.ends().unwrap_or_default();
        }
    }

    fn stop_comparing(&mut self) {
        (self.is_comparable, self.contents) = (false, Vec::new());
    }

    fn has_changed(&self) -> bool {
        !self.contents.is_empty() && self.ends().is_some_and(|now| now != self.contents)
    }
}

/// With no risk of a fault.
pub(super) fn read(range: Range<usize>) -> Option<Vec<u8>> {
    let mut bytes = vec![0; range.len()];
    let from = sys::Span { start: range.start, len: bytes.len() };
    let to = sys::Span { start: bytes.as_mut_ptr() as usize, len: bytes.len() };
    // SAFETY: only the vector is written.
    let copied = unsafe { sys::process_vm_writev(std::process::id() as i32, &from, 1, &to, 1, 0) };
    (copied == bytes.len() as isize).then_some(bytes)
}
