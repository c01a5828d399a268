//! Races between streams: memory that one uses, frees or is handed anew while another's work on it is in flight.
//!
//! A copy says which bytes it reads and writes. A kernel has only pointers, so where the verdict rests on whether it
//! writes, a **probe** copies a sample of the memory on each stream, and the two are compared.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use super::order::{Clock, Order, StreamId, Tick};
use super::{Race, State, wants_suspects, with};
use crate::inside::{Map, ledger, python, sys};
use crate::tables::{Hazard, Kind};

/// For each stream and block. Older ones make room.
const MAX_USES: usize = 32;
const MAX_NOTES: usize = 16;
/// For each pair of call stacks.
const MAX_PROBES: u32 = 3;
pub(in crate::inside) const SAMPLE: usize = 1024;

/// Start and end.
pub(in crate::inside) type Span = (u64, u64);

#[derive(Clone, Copy, PartialEq)]
pub(in crate::inside) enum Mode {
    Read,
    Write,
    Unknown,
    Free,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::inside) enum Extent {
    /// It touches at least these bytes.
    Exact,
    /// The same, in elements of up to 8 bytes, which the span counts as one each.
    Elements,
    /// It was allocated for this work, to take the result.
    Result,
    /// Only its start is known.
    Pointer,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::inside) struct Operand {
    pub(in crate::inside) span: Span,
    pub(in crate::inside) mode: Mode,
    pub(in crate::inside) extent: Extent,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::inside) enum Memory {
    Device,
    Pooled,
    Managed,
    Pinned,
    Tensor,
}

#[derive(Clone, Copy)]
struct Use {
    operand: Operand,
    tick: Tick,
    stack: usize,
    thread: usize,
    /// Of the Python frames.
    position: u64,
}

#[derive(Default)]
struct Uses {
    by_block: Map<Span, Vec<Use>>,
    /// Tensors that went back to their allocator: the last work on each, and the release.
    freed: BTreeMap<Span, (Use, usize)>,
    longest_freed: u64,
    /// When both together are this many, those no longer in flight are dropped.
    purge_at: usize,
    is_destroyed: bool,
}

/// Where a probe's two samples land, in memory that the device can write.
#[repr(C)]
pub(in crate::inside) struct Samples {
    pub(in crate::inside) bytes: [[u8; SAMPLE]; 2],
    /// Each is set after its sample.
    pub(in crate::inside) landed: [AtomicU32; 2],
}

#[derive(Clone, Copy)]
pub(in crate::inside) struct Probe {
    pub(in crate::inside) span: Span,
    /// The stream of the earlier work.
    pub(in crate::inside) other: StreamId,
    /// The address of its [`Samples`].
    pub(in crate::inside) samples: usize,
    block: Span,
    tick: Tick,
    /// `None` once other work could explain a difference.
    race: Option<Race>,
}

#[derive(Default)]
pub(in crate::inside) struct Device {
    allocations: BTreeMap<u64, (u64, Memory)>,
    tensors: BTreeMap<u64, u64>,
    uses: Map<StreamId, Uses>,
    probes: Vec<Probe>,
    probed: Map<(usize, usize), u32>,
}

/// Work that is being queued.
pub(in crate::inside) struct Work<'a> {
    pub(in crate::inside) stream: StreamId,
    pub(in crate::inside) after: &'a Clock,
    pub(in crate::inside) tick: Tick,
    pub(in crate::inside) stack: usize,
    pub(in crate::inside) position: u64,
    /// Free places for a probe's samples.
    pub(in crate::inside) samples: &'a [usize],
}

/// What the new work met.
#[derive(Default)]
pub(in crate::inside) struct Met {
    pub(in crate::inside) race: bool,
    pub(in crate::inside) probe: Option<Probe>,
}

enum Verdict {
    Apart,
    Race(Hazard),
    /// It is that race if the memory at this span changes.
    IfChanged(Hazard, Span),
}

thread_local! {
    /// What a framework has said of the next kernel's operands, each with the Python position of a result.
    static NOTES: RefCell<[Option<(Operand, u64)>; MAX_NOTES]> = const { RefCell::new([None; MAX_NOTES]) };
}

pub(in crate::inside) fn note(operand: Operand) {
    let position = if operand.extent == Extent::Result { python::hash(0) } else { 0 };
    NOTES.with_borrow_mut(|notes| {
        notes.rotate_right(1);
        notes[0] = Some((operand, position));
    });
}

/// Those that hold for work queued at this Python position.
pub(in crate::inside) fn take_notes(position: u64) -> Vec<Operand> {
    let holds = |(operand, at): &(Operand, u64)| operand.extent != Extent::Result || *at == position;
    NOTES.replace([None; MAX_NOTES]).into_iter().flatten().filter(holds).map(|(operand, _)| operand).collect()
}

pub(in crate::inside) fn tensor_made(address: u64, bytes: u64) {
    with(|state| state.device.tensors.insert(address, address + bytes));
    if python::frames().next().is_some() {
        note(Operand { span: (address, address + bytes), mode: Mode::Write, extent: Extent::Result });
    }
}

pub(in crate::inside) fn tensor_freed(address: u64) {
    let in_flight = with(|State { device, order, .. }| {
        let block = (address, device.tensors.remove(&address)?);
        let last = |(&stream, uses): (&StreamId, &mut Uses)| {
            let last = uses.by_block.remove(&block)?.pop()?;
            order.is_in_flight(stream, last.tick).then_some((stream, block, last))
        };
        Some(device.uses.iter_mut().filter_map(last).collect::<Vec<_>>()).filter(|it| !it.is_empty())
    });
    let Some(in_flight) = in_flight else { return };
    let Some(release) = ledger::place(Kind::Work, "") else { return };
    with(|state| {
        for (stream, block, last) in in_flight {
            let uses = state.device.uses.entry(stream).or_default();
            uses.freed.insert(block, (last, release));
            uses.longest_freed = uses.longest_freed.max(block.1 - block.0);
        }
    });
}

fn overlap(a: Span, b: Span) -> bool {
    a.0.max(b.0) < a.1.min(b.1)
}

impl Operand {
    pub(in crate::inside) fn pointer(at: u64, mode: Mode) -> Self {
        Self { span: (at, at.saturating_add(1)), mode, extent: Extent::Pointer }
    }

    /// Whether it is so much of its block that a kernel with a pointer into it cannot be working on another part.
    fn is_most_of(&self, block: Span, memory: Memory) -> bool {
        /// A caching allocator rounds sizes up to this.
        const ROUNDING: u64 = 512;
        let len = (self.span.1 - self.span.0) * if self.extent == Extent::Elements { 8 } else { 1 };
        let slack = if memory == Memory::Tensor { len / 2 + ROUNDING } else { 0 };
        self.span.0 == block.0 && len + slack >= block.1 - block.0
    }
}

fn judge(earlier: &Operand, later: &Operand, block: Span, memory: Memory) -> Verdict {
    let sample = |from: u64, to: u64| (from, to.min(from + SAMPLE as u64));
    match (earlier.mode, later.mode) {
        (_, Mode::Free) => return Verdict::Race(Hazard::Release),
        (Mode::Read, Mode::Read) => return Verdict::Apart,
        _ => {}
    }
    let (known, vague) = match (earlier.extent == Extent::Pointer, later.extent == Extent::Pointer) {
        (false, false) if overlap(earlier.span, later.span) => return Verdict::Race(Hazard::Use),
        // Two kernels often share an array, and each work on its own part.
        (true, true) if earlier.span == later.span && wants_suspects() => {
            return Verdict::IfChanged(Hazard::SharedAndChanged, sample(later.span.0, block.1));
        }
        (false, true) => (earlier, later),
        (true, false) => (later, earlier),
        _ => return Verdict::Apart,
    };
    let meets = overlap(known.span, vague.span);
    match known.mode {
        Mode::Write if meets && known.is_most_of(block, memory) => Verdict::Race(Hazard::Use),
        Mode::Read if meets || memory == Memory::Tensor => {
            Verdict::IfChanged(Hazard::Use, sample(known.span.0, known.span.1))
        }
        _ => Verdict::Apart,
    }
}

impl State {
    /// Checks the operands against other streams' work in flight, and records them.
    pub(in crate::inside) fn use_operands(&mut self, operands: &[Operand], work: &Work) -> Met {
        let (mut met, mut races) = (Met::default(), Vec::new());
        for &operand in operands {
            let Some((block, memory)) = self.device.block(operand.span.0) else { continue };
            let new = Use {
                operand,
                tick: work.tick,
                stack: work.stack,
                thread: sys::pthread_self(),
                position: work.position,
            };
            self.meet(&new, block, memory, work, &mut races, &mut met);
            let uses = self.device.uses.entry(work.stream).or_default();
            let of_block = uses.by_block.entry(block).or_default();
            of_block.retain(|old| old.operand != operand);
            of_block.drain(..of_block.len().saturating_sub(MAX_USES - 1));
            of_block.push(new);
            if operand.mode == Mode::Free {
                self.device.uses.values_mut().for_each(|uses| drop(uses.by_block.remove(&block)));
            }
        }
        races.dedup_by_key(|race| (race.hazard, race.queued));
        met.race = races.iter().any(|race| race.hazard != Hazard::Shared);
        self.found.extend(races);
        met
    }

    fn meet(&mut self, new: &Use, block: Span, memory: Memory, work: &Work, races: &mut Vec<Race>, met: &mut Met) {
        let State { device, order, .. } = self;
        let is_ahead = |stream, tick| order.is_in_flight(stream, tick) && !work.after.covers(stream, tick);
        let race = |hazard, old: &Use, released| Race { hazard, queued: old.stack, access: Some(new.stack), released };
        if new.operand.mode != Mode::Read {
            let overtaken =
                |it: &&mut Probe| it.block == block && it.other != work.stream && is_ahead(it.other, it.tick);
            device.probes.iter_mut().filter(overtaken).for_each(|probe| probe.race = None);
        }
        let mut wanted = None;
        for (&stream, uses) in device.uses.iter_mut().filter(|(stream, _)| **stream != work.stream) {
            let near = uses.freed.range((block.0.saturating_sub(uses.longest_freed), 0)..(block.1, 0));
            let mut reused = near.filter(|&(&old, (last, _))| overlap(old, block) && is_ahead(stream, last.tick));
            if let Some((&old, (last, release))) = reused.next().filter(|_| memory == Memory::Tensor) {
                races.push(race(Hazard::Reuse, last, Some(*release)));
                uses.freed.remove(&old);
            }
            // One call of a library may share out a workspace among streams of its own.
            let is_same_call = |old: &Use| {
                old.position == new.position && [old.operand.extent, new.operand.extent].contains(&Extent::Result)
            };
            let earlier = uses.by_block.get(&block).into_iter().flatten().rev();
            for old in earlier.filter(|old| is_ahead(stream, old.tick) && !is_same_call(old)) {
                match judge(&old.operand, &new.operand, block, memory) {
                    Verdict::Apart => {}
                    Verdict::Race(hazard) => {
                        races.push(race(hazard, old, None));
                        break;
                    }
                    // Only this thread knows that the other stream is still there to be used.
                    Verdict::IfChanged(hazard, span) => {
                        races.extend(wants_suspects().then(|| race(Hazard::Shared, old, None)));
                        let can_probe = old.thread == new.thread && !uses.is_destroyed;
                        wanted = wanted.or(can_probe.then(|| (stream, span, race(hazard, old, None))));
                    }
                }
            }
        }
        if let Some((other, span, race)) = wanted.filter(|_| met.probe.is_none()) {
            met.probe = device.probe(order, other, block, span, race, work);
        }
    }
}

impl Device {
    pub(in crate::inside) fn allocated(&mut self, start: u64, bytes: u64, memory: Memory) {
        self.allocations.insert(start, (start + bytes, memory));
    }

    pub(in crate::inside) fn released(&mut self, start: u64) {
        self.allocations.remove(&start);
    }

    /// A context has ended. What other contexts hold is then no longer known, and so not watched.
    pub(in crate::inside) fn forget_memory(&mut self) {
        self.allocations.clear();
        self.tensors.clear();
    }

    pub(in crate::inside) fn stream_destroyed(&mut self, stream: StreamId) {
        self.uses.entry(stream).and_modify(|uses| uses.is_destroyed = true);
    }

    /// The tensor, or else the allocation, that holds an address.
    pub(in crate::inside) fn block(&self, at: u64) -> Option<(Span, Memory)> {
        let tensor = self.tensors.range(..=at).next_back().map(|(&start, &end)| ((start, end), Memory::Tensor));
        tensor.filter(|((_, end), _)| at < *end).or_else(|| self.allocation(at))
    }

    pub(in crate::inside) fn allocation(&self, at: u64) -> Option<(Span, Memory)> {
        let (&start, &(end, memory)) = self.allocations.range(..=at).next_back()?;
        (at < end).then_some(((start, end), memory))
    }

    fn probe(
        &mut self,
        order: &mut Order,
        other: StreamId,
        block: Span,
        span: Span,
        race: Race,
        work: &Work,
    ) -> Option<Probe> {
        // Any other writer that the other stream does not wait for could make the samples differ.
        let others = order.clock_of(other);
        let may_write = |stream, it: &Use| {
            it.operand.mode != Mode::Read && order.is_in_flight(stream, it.tick) && !others.covers(stream, it.tick)
        };
        let mut uses = self.uses.iter().filter_map(|(&stream, uses)| Some((stream, uses.by_block.get(&block)?)));
        if uses.any(|(stream, uses)| uses.iter().any(|it| may_write(stream, it))) {
            return None;
        }
        let samples = *work.samples.iter().find(|&&at| self.probes.iter().all(|probe| probe.samples != at))?;
        let count = self.probed.entry((race.queued, work.stack)).or_default();
        if *count >= MAX_PROBES {
            return None;
        }
        *count += 1;
        let probe = Probe { span, other, samples, block, tick: order.queue_own(other), race: Some(race) };
        self.probes.push(probe);
        Some(probe)
    }

    /// Judges the probes whose samples have landed. Says whether none is left.
    pub(super) fn read_probes(&mut self, found: &mut Vec<Race>) -> bool {
        self.probes.retain(|probe| {
            // SAFETY: the memory is never unmapped, and the device is done with it once both flags are set.
            let samples = unsafe { &*(probe.samples as *const Samples) };
            let flags = samples.landed.each_ref().map(|flag| flag.load(Ordering::Acquire));
            if flags.contains(&0) {
                return true;
            }
            let [first, second] = samples.bytes.each_ref().map(|it| &it[..(probe.span.1 - probe.span.0) as usize]);
            found.extend(probe.race.filter(|_| flags == [1, 1] && first != second));
            samples.landed.iter().for_each(|flag| flag.store(0, Ordering::Release));
            false
        });
        self.probes.is_empty()
    }

    pub(super) fn tidy(&mut self, order: &Order) {
        self.uses.retain(|&stream, _| order.has_in_flight(stream));
        for (&stream, uses) in self.uses.iter_mut().filter(|(_, it)| it.by_block.len() + it.freed.len() > it.purge_at) {
            uses.by_block.retain(|_, uses| uses.last().is_some_and(|last| order.is_in_flight(stream, last.tick)));
            uses.freed.retain(|_, (last, _)| order.is_in_flight(stream, last.tick));
            uses.purge_at = 2 * (uses.by_block.len() + uses.freed.len()) + 64;
        }
    }
}
