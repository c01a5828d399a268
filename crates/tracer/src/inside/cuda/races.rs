//! CUDA's part of `--races`. A stream is held by making it wait for a word of host memory.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::calls::Call;
use super::cupti::CallbackData;
use super::driver;
use super::work::{self, Meaning};
use crate::inside::races::device::{self, Extent, Memory, Mode, Operand};
use crate::inside::races::host::{self, Role};
use crate::inside::races::order::{Clock, Effects, Lane, Order};
use crate::inside::{ledger, mix, python, races, thread};
use crate::tables::Kind;

const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const PAGE: u64 = 4096;

/// With one stream, only host memory can be raced for.
static HAS_STREAMS: AtomicBool = AtomicBool::new(false);
static CAPTURES: AtomicUsize = AtomicUsize::new(0);
/// A graph may record events out of our sight.
static HAS_GRAPHS: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub(super) struct ThreadState {
    /// The tracer is calling the driver.
    pub(super) is_busy: Cell<bool>,
    depth: Cell<u32>,
    pending: Cell<Pending>,
}

/// What is left to do if the call succeeds.
#[derive(Default)]
struct Pending {
    waited: Option<Clock>,
    watches: Vec<(Range<usize>, Role, host::Work)>,
    /// As the program asked.
    bytes: u64,
}

#[derive(Clone, Copy)]
struct Stream {
    handle: u64,
    lane: Lane,
}

/// Work that a call is about to queue.
#[derive(Default)]
struct Job {
    operands: Vec<Operand>,
    on_host: Vec<(Range<usize>, Role)>,
    effects: Effects,
    /// What it waits for, beside its stream.
    after: Clock,
    /// The call waits for it.
    blocks: bool,
}

impl ThreadState {
    /// # Safety
    /// `data` is that of `call`.
    pub(super) unsafe fn enter(&self, call: &'static Call, data: &CallbackData) {
        if let Some(meaning) = call.meaning.filter(|_| self.depth.replace(self.depth.get() + 1) == 0) {
            self.is_busy.set(true);
            self.pending.set(unsafe { begin(meaning, call, data) }.unwrap_or_default());
            self.is_busy.set(false);
        }
    }

    /// # Safety
    /// As for `enter`.
    pub(super) unsafe fn exit(&self, call: &'static Call, data: &CallbackData) {
        if let Some(meaning) = call.meaning.filter(|_| self.depth.replace(self.depth.get().saturating_sub(1)) == 1) {
            let pending = self.pending.take();
            unsafe { finish(meaning, pending, data) };
        }
    }
}

pub(super) fn context_ending(context: u64) {
    driver::forget_context(context);
    races::with(|state| {
        state.complete(&state.order.everything());
        state.device.forget_memory();
        state.host.forget_pinned();
    });
}

/// `None` while it is being captured, when nothing that it is given runs.
unsafe fn stream(handle: u64, call: &Call, data: &CallbackData) -> Option<Stream> {
    let handle = match handle {
        0 if call.per_thread => PER_THREAD,
        0 => LEGACY,
        _ => handle,
    };
    let legacy = data.context | LEGACY;
    let lane = match handle {
        _ if CAPTURES.load(Relaxed) > 0 && unsafe { driver::is_capturing(handle) } => return None,
        LEGACY => Lane { id: legacy, legacy: Some(legacy) },
        PER_THREAD => {
            HAS_STREAMS.store(true, Relaxed);
            Lane { id: mix(data.context, thread::with(|thread| thread.id)) | 3, legacy: Some(legacy) }
        }
        _ => Lane { id: handle, legacy: unsafe { driver::is_blocking(handle) }.then_some(legacy) },
    };
    Some(Stream { handle, lane })
}

/// A call that only asks lets the work run, so that the answer can become yes.
fn wait(asks: bool, clock: impl FnOnce(&Order) -> Clock) -> Option<Pending> {
    races::with(|state| {
        let clock = clock(&state.order);
        if asks {
            clock.streams().for_each(|stream| state.let_run(stream));
        } else {
            state.settle(&clock);
        }
        Some(Pending { waited: Some(clock), ..Pending::default() })
    })
}

fn event_clock(order: &Order, event: u64) -> Clock {
    match order.events.get(&event) {
        Some(clock) => clock.clone(),
        None if HAS_GRAPHS.load(Relaxed) => order.everything(),
        None => Clock::default(),
    }
}

unsafe fn begin(meaning: Meaning, call: &'static Call, data: &CallbackData) -> Option<Pending> {
    use Meaning::*;
    // SAFETY (all blocks): the meaning describes the arguments.
    let at = |index| unsafe { data.argument(index) };
    let stream = |index: Option<usize>| unsafe { stream(index.map_or(0, at), call, data) };
    let queue = |stream, job| unsafe { queue(stream, job, data) };
    let everything = || races::with(|state| state.order.everything());
    let signals = Effects { signals: true, writes_host: true, awaits_host: false };
    match meaning {
        Copy(on) | Copy2D(on) | Fill(on, _) => {
            queue(stream(on)?, copy(unsafe { work::sides(meaning, data) }, on.is_none()))
        }
        CopyBatch(on) => queue(stream(Some(on))?, copy(unsafe { work::sides(meaning, data) }, false)),
        Launch | LaunchEx => unsafe { launch(meaning, call, data) },
        HostFunction => {
            let on_host = Vec::from([(at(2) as usize..(at(2) as usize).saturating_add(1), Role::Argument)]);
            queue(stream(Some(0))?, Job { on_host, effects: signals, ..Job::default() })
        }
        GraphLaunch => {
            HAS_GRAPHS.store(true, Relaxed);
            queue(stream(Some(1))?, Job { effects: signals, after: everything(), ..Job::default() })
        }
        WriteValue => queue(stream(Some(0))?, Job { effects: signals, ..Job::default() }),
        WaitValue => {
            let effects = Effects { awaits_host: true, ..signals };
            queue(stream(Some(0))?, Job { effects, after: everything(), ..Job::default() })
        }
        Opaque(on) => queue(stream(on)?, Job::default()),
        FreeAsync => {
            queue(stream(Some(1))?, Job { operands: vec![Operand::pointer(at(0), Mode::Free)], ..Job::default() })
        }
        Free => free(at(0)),
        FreeHost | AwaitDevice => wait(false, Order::everything),
        Allocate(memory) => {
            let bytes = at(1);
            if memory == Memory::Pinned && bytes < 1 << 48 {
                // Whole pages, so that guarding one allocation leaves the next alone.
                unsafe { *data.arguments.add(1) = bytes.next_multiple_of(PAGE) };
            }
            Some(Pending { bytes, ..Pending::default() })
        }
        Record => {
            let stream = stream(Some(1));
            races::with(|races::State { order, .. }| match stream {
                Some(stream) => order.events.insert(at(0), order.clock(stream.lane)),
                None => order.events.remove(&at(0)),
            });
            None
        }
        RecordContext => races::with(|state| state.order.events.insert(at(1), state.order.everything())).and(None),
        StreamWait => {
            let after = races::with(|state| event_clock(&state.order, at(1)));
            queue(stream(Some(0))?, Job { after, ..Job::default() })
        }
        DestroyEvent => races::with(|state| state.order.events.remove(&at(0))).and(None),
        AwaitStream(on, asks) => stream(on).and_then(|stream| wait(asks, |order| order.clock(stream.lane))),
        AwaitEvent(event, asks) => wait(asks, |order| event_clock(order, at(event))),
        DestroyStream => {
            races::with(|state| state.device.stream_destroyed(at(0)));
            None
        }
        Register | CreateStream | BeginCapture | EndCapture | Unload => None,
    }
}

unsafe fn finish(meaning: Meaning, pending: Pending, data: &CallbackData) {
    use Meaning::*;
    // SAFETY (all blocks): the meaning describes the arguments, and every driver call returns a status.
    let at = |index| unsafe { data.argument(index) };
    if meaning == EndCapture {
        let _ = CAPTURES.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }
    if unsafe { *data.result } != super::SUCCESS {
        return;
    }
    if let Some(clock) = pending.waited {
        races::with(|state| state.complete(&clock));
    }
    pending.watches.into_iter().for_each(|(range, role, work)| host::watch(range, role, work));
    match meaning {
        Allocate(memory) => races::with(|state| {
            let start = unsafe { (at(0) as *const u64).as_ref() }.copied().unwrap_or(0);
            state.device.allocated(start, pending.bytes, memory);
            if memory == Memory::Pinned {
                state.host.add_pinned(start as usize..(start + pending.bytes.next_multiple_of(PAGE)) as usize);
            }
        }),
        Register => races::with(|state| state.device.allocated(at(0), at(1), Memory::Pinned)),
        Free | FreeAsync | FreeHost => races::with(|state| {
            state.device.released(at(0));
            state.host.remove_pinned(at(0) as usize);
        }),
        CreateStream => HAS_STREAMS.store(true, Relaxed),
        BeginCapture => drop(CAPTURES.fetch_add(1, Relaxed)),
        Unload => driver::forget_kernels(),
        _ => {}
    }
}

/// `cuMemFree` waits for the device, unless the memory is from a pool.
fn free(address: u64) -> Option<Pending> {
    match races::with(|state| state.device.allocation(address)) {
        Some((_, Memory::Pooled)) => {
            let stack = ledger::place(Kind::Work, races::api())?;
            let work = device::Work { stream: 0, after: &Clock::default(), tick: 0, stack, position: 0, samples: &[] };
            races::with(|state| state.use_operands(&[Operand::pointer(address, Mode::Free)], &work));
            None
        }
        _ => wait(false, Order::everything).filter(|_| address != 0),
    }
}

fn copy(sides: Vec<work::Side>, is_synchronous: bool) -> Job {
    let mut job = Job::default();
    device::take_notes(0);
    for work::Side { rows, mode, is_late } in sides {
        let Some(start) = rows.first().map(|row| row.start as u64) else { continue };
        let memory = races::with(|state| state.device.block(start)).map(|(_, memory)| memory);
        let is_pageable = memory.is_none() && !driver::is_on_device(start);
        let is_host = is_pageable || matches!(memory, Some(Memory::Pinned | Memory::Managed));
        job.blocks |= (is_synchronous && is_host) || (is_pageable && mode == Mode::Write);
        job.effects.writes_host |= is_host && mode == Mode::Write;
        // The host may poll managed memory, which is not watched.
        job.effects.signals |= memory == Some(Memory::Managed) && mode == Mode::Write;
        let exact =
            |row: &Range<usize>| Operand { span: (row.start as u64, row.end as u64), mode, extent: Extent::Exact };
        job.operands.extend(rows.iter().filter(|row| !row.is_empty()).map(exact));
        if memory == Some(Memory::Pinned) || (is_pageable && is_late) {
            let role = if mode == Mode::Write { Role::Destination } else { Role::Source };
            job.on_host.extend(rows.into_iter().map(|row| (row, role)));
        }
    }
    // A copy from host to host is made by the call itself.
    let has_role = |role| job.on_host.iter().any(|it| it.1 == role);
    let is_pageable =
        |it: &Operand| races::with(|state| state.device.block(it.span.0)).is_none() && !driver::is_on_device(it.span.0);
    job.blocks |= has_role(Role::Destination) && (has_role(Role::Source) || job.operands.iter().any(is_pageable));
    job
}

unsafe fn launch(meaning: Meaning, call: &Call, data: &CallbackData) -> Option<Pending> {
    unsafe {
        let [handle, kernel, arguments, extra] = work::launch(meaning, call.name, data).filter(|it| it[1] != 0)?;
        let stream = stream(handle, call, data)?;
        let is_behind_hold = || races::with(|state| state.order.is_behind_hold(&state.order.clock(stream.lane)));
        let mut job = Job::default();
        if !HAS_STREAMS.load(Relaxed) && !is_behind_hold() {
            // It has not been looked into.
            job.effects.writes_host = true;
            return queue(stream, job, data);
        }
        let context = driver::context(data.context, CAPTURES.load(Relaxed) == 0)?;
        let words = work::words(&context.parameters(kernel), arguments, extra);
        job.operands = work::operands(&words, python::hash(0));
        job.effects.signals = races::with(|state| {
            let mut memories = words.iter().filter_map(|&(word, _)| state.device.allocation(word));
            memories.any(|(_, memory)| matches!(memory, Memory::Pinned | Memory::Managed))
        });
        job.effects.writes_host = job.effects.signals;
        queue(stream, job, data)
    }
}

unsafe fn queue(Stream { handle, lane }: Stream, mut job: Job, data: &CallbackData) -> Option<Pending> {
    let may_start = CAPTURES.load(Relaxed) == 0 && data.context != 0;
    if !HAS_STREAMS.load(Relaxed) {
        job.operands.clear();
    }
    if job.blocks {
        job.on_host.clear();
    }
    let is_watched = !job.operands.is_empty() || !job.on_host.is_empty();
    let context = driver::context(data.context, may_start && is_watched);
    let kind = if job.on_host.is_empty() { Kind::Work } else { Kind::Transfer };
    let stack = (is_watched && context.is_some()).then(|| ledger::place(kind, races::api())).flatten();
    let position = if job.operands.is_empty() { 0 } else { python::hash(0) };
    // A probe's copies must not be captured.
    let samples = context.as_ref().filter(|_| may_start).map_or(&[][..], |context| &context.samples);

    let mut pending = Pending::default();
    let (gate, probe) = races::with(|state| {
        if state.order.is_full(lane.id) {
            state.let_run(lane.id);
        }
        let mut after = state.order.clock(lane);
        after.join(&job.after);
        let earlier = state.order.effects_before(&after);
        let (is_wanted, may_step) = stack.map_or((false, false), |stack| state.order.sample(stack));
        let is_held = is_wanted || state.order.is_behind_hold(&after);
        let tick = state.order.queue(lane, after.clone(), job.effects, is_held, stack);
        if job.effects.signals {
            state.host.stop_comparing();
        }
        let mut met = device::Met::default();
        if let Some(stack) = stack {
            met = state.use_operands(
                &job.operands,
                &device::Work { stream: lane.id, after: &after, tick, stack, position, samples },
            );
            let work = host::Work { stream: lane.id, tick, stack, earlier, may_step };
            pending.watches = job.on_host.into_iter().map(|(range, role)| (range, role, work)).collect();
        }
        let clock = state.order.clock(lane);
        if job.blocks {
            state.settle(&clock);
            pending.waited = Some(clock);
            return (None, met.probe);
        }
        if met.race || met.probe.is_some() {
            // It overtakes the work that it races with.
            clock
                .streams()
                .filter(|&it| met.probe.is_none_or(|probe| probe.other != it))
                .for_each(|it| state.let_run(it));
            return (None, met.probe);
        }
        let gate = context.as_ref().filter(|_| is_held && !state.order.is_gated(lane.id)).map(|it| it.new_gate());
        gate.into_iter().for_each(|gate| state.order.add_gate(lane.id, gate));
        (gate, None)
    });
    let Some(context) = context else { return Some(pending) };
    // SAFETY: the stream is this call's, and a probe's other stream was last used by this thread and not destroyed.
    unsafe {
        if gate.is_some_and(|gate| !context.wait_at(gate, handle)) {
            races::with(|state| state.settle(&state.order.clock(lane)));
        }
        if let Some(probe) = probe {
            let default = probe.other & 3;
            context.sample(&probe, [handle, [probe.other, LEGACY, probe.other, PER_THREAD][default as usize]]);
        }
    }
    Some(pending)
}
