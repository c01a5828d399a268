//! Which queued work comes before which, by vector clocks, and which is being held back.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use crate::inside::{Map, opencl};

/// How long work is held if nothing waits for it.
const HOLD: Duration = Duration::from_secs(1);
/// The same behind work that can signal the host, which may well be waiting for it.
const SIGNAL_HOLD: Duration = Duration::from_millis(100);
/// A driver's queue takes only so much before it blocks.
const MAX_BEHIND_GATE: u32 = 256;
/// After this many of its holds have expired, a call stack begins one only now and then.
const MAX_EXPIRIES: u32 = 2;

pub(in crate::inside) type StreamId = u64;
/// Numbers all queued work, from 1.
pub(in crate::inside) type Tick = u64;

/// For each stream, the latest work that comes before some point.
#[derive(Clone, Default)]
pub(in crate::inside) struct Clock(Vec<(StreamId, Tick)>);

impl Clock {
    pub(in crate::inside) fn covers(&self, stream: StreamId, tick: Tick) -> bool {
        self.0.iter().any(|&(other, seen)| other == stream && seen >= tick)
    }

    pub(in crate::inside) fn join(&mut self, other: &Clock) {
        other.0.iter().for_each(|&(stream, tick)| self.raise(stream, tick));
    }

    fn raise(&mut self, stream: StreamId, tick: Tick) {
        match self.0.iter_mut().find(|(other, _)| *other == stream) {
            Some((_, seen)) => *seen = tick.max(*seen),
            None => self.0.push((stream, tick)),
        }
    }

    pub(in crate::inside) fn streams(&self) -> impl Iterator<Item = StreamId> {
        self.0.iter().map(|&(stream, _)| stream)
    }
}

#[derive(Clone, Copy)]
pub(in crate::inside) enum Gate {
    /// A CUDA stream waits for the word to reach the value.
    Word(&'static AtomicU32, u32),
    /// An OpenCL transfer waits for this user event.
    Event(usize),
}

impl Gate {
    pub(super) fn open(self) {
        match self {
            Self::Word(word, value) => drop(word.fetch_max(value, Ordering::SeqCst)),
            Self::Event(event) => opencl::races::open_gate(event),
        }
    }
}

/// What queued work can do that the host might see or wait for.
#[derive(Clone, Copy, Default)]
pub(in crate::inside) struct Effects {
    /// It can tell the host that it has run: a host function, a graph, a kernel with a pointer to host memory.
    pub(in crate::inside) signals: bool,
    pub(in crate::inside) writes_host: bool,
    /// It waits for the host, which may rightly fill a source until then.
    pub(in crate::inside) awaits_host: bool,
}

#[derive(Default)]
struct Stream {
    clock: Clock,
    last: Tick,
    /// Work up to here is no longer watched.
    settled: Tick,
    /// The program has seen work up to here end.
    done: Tick,
    /// The latest work with each of these [`Effects`].
    writes_host: Tick,
    awaits_host: Tick,
    signal: Option<Clock>,
    /// The legacy stream that it is ordered with.
    legacy: Option<StreamId>,
    /// Each with the first work behind it.
    gates: Vec<(Tick, Gate)>,
    behind_gate: u32,
    hold: Option<Hold>,
}

struct Hold {
    deadline: Instant,
    /// The first few stacks that queued its work.
    sites: Vec<usize>,
}

#[derive(Default)]
struct Site {
    calls: u64,
    expiries: u32,
}

/// A stream as a call names it.
#[derive(Clone, Copy)]
pub(in crate::inside) struct Lane {
    pub(in crate::inside) id: StreamId,
    /// Its context's legacy stream, unless it is non-blocking.
    pub(in crate::inside) legacy: Option<StreamId>,
}

#[derive(Default)]
pub(in crate::inside) struct Order {
    now: Tick,
    /// Those with work that the program has not seen end.
    streams: Map<StreamId, Stream>,
    pub(in crate::inside) events: Map<u64, Clock>,
    sites: Map<usize, Site>,
    holds: usize,
    /// To open once the state is unlocked.
    pub(super) opening: Vec<Gate>,
}

impl Order {
    pub(super) fn is_holding(&self) -> bool {
        self.holds > 0
    }

    /// What new work on the stream would come after.
    pub(in crate::inside) fn clock(&self, lane: Lane) -> Clock {
        let mut clock = Clock::default();
        if lane.legacy == Some(lane.id) {
            self.streams.values().filter(|it| it.legacy == lane.legacy).for_each(|it| clock.join(&it.clock));
        } else {
            let own = [Some(lane.id), lane.legacy].into_iter().flatten().filter_map(|id| self.streams.get(&id));
            own.for_each(|it| clock.join(&it.clock));
        }
        clock.0.retain(|&(stream, tick)| self.streams.get(&stream).is_some_and(|it| it.done < tick));
        clock
    }

    pub(in crate::inside) fn everything(&self) -> Clock {
        Clock(self.streams.iter().map(|(&id, stream)| (id, stream.last)).collect())
    }

    pub(super) fn is_in_flight(&self, stream: StreamId, tick: Tick) -> bool {
        self.streams.get(&stream).is_some_and(|it| it.settled < tick)
    }

    pub(super) fn has_in_flight(&self, stream: StreamId) -> bool {
        self.streams.get(&stream).is_some_and(|it| it.hold.is_some())
    }

    pub(in crate::inside) fn is_behind_hold(&self, clock: &Clock) -> bool {
        clock.0.iter().any(|&(stream, tick)| self.is_in_flight(stream, tick))
    }

    /// What the unfinished work before `clock` may do.
    pub(in crate::inside) fn effects_before(&self, clock: &Clock) -> Effects {
        let streams = || clock.streams().filter_map(|id| self.streams.get(&id));
        Effects {
            signals: streams().any(|it| it.signal.is_some()),
            writes_host: streams().any(|it| it.writes_host > it.done),
            awaits_host: streams().any(|it| it.awaits_host > it.done),
        }
    }

    /// Counts a call from this stack. Says whether its work is worth a hold, and whether it is among the stack's first.
    pub(in crate::inside) fn sample(&mut self, stack: usize) -> (bool, bool) {
        let site = self.sites.entry(stack).or_default();
        site.calls += 1;
        let now_and_then = site.calls >= 64 && site.calls.is_power_of_two() && site.calls.ilog2().is_multiple_of(3);
        (site.expiries < MAX_EXPIRIES || now_and_then, site.calls <= 2 || now_and_then)
    }

    /// Adds work after `clock`, which is in flight if `held`.
    pub(in crate::inside) fn queue(
        &mut self,
        lane: Lane,
        mut clock: Clock,
        effects: Effects,
        held: bool,
        stack: Option<usize>,
    ) -> Tick {
        self.now += 1;
        let tick = self.now;
        let stream = self.streams.entry(lane.id).or_insert_with(|| {
            // Clocks may still name earlier work of the stream, which has ended.
            Stream { settled: tick - 1, done: tick - 1, ..Stream::default() }
        });
        clock.raise(lane.id, tick);
        (stream.last, stream.legacy) = (tick, lane.legacy);
        stream.behind_gate += 1;
        if effects.writes_host {
            stream.writes_host = tick;
        }
        if effects.awaits_host {
            stream.awaits_host = tick;
        }
        if held || stream.hold.is_some() {
            self.holds += usize::from(stream.hold.is_none());
            let hold = stream.hold.get_or_insert_with(|| Hold { deadline: Instant::now() + HOLD, sites: Vec::new() });
            hold.sites.extend(stack.filter(|stack| hold.sites.len() < 32 && !hold.sites.contains(stack)));
            if effects.signals {
                hold.deadline = hold.deadline.min(Instant::now() + SIGNAL_HOLD);
                stream.signal = Some(clock.clone());
            }
        } else {
            stream.settled = tick;
        }
        stream.clock = clock;
        tick
    }

    /// Puts work of the tracer's own on a stream that has some in flight.
    pub(super) fn queue_own(&mut self, id: StreamId) -> Tick {
        let lane = Lane { id, legacy: self.streams.get(&id).and_then(|it| it.legacy) };
        self.queue(lane, self.clock(lane), Effects::default(), false, None)
    }

    pub(super) fn clock_of(&self, id: StreamId) -> Clock {
        self.streams.get(&id).map(|it| it.clock.clone()).unwrap_or_default()
    }

    pub(in crate::inside) fn is_gated(&self, stream: StreamId) -> bool {
        self.streams.get(&stream).is_some_and(|it| !it.gates.is_empty())
    }

    pub(in crate::inside) fn is_full(&self, stream: StreamId) -> bool {
        self.streams.get(&stream).is_some_and(|it| !it.gates.is_empty() && it.behind_gate >= MAX_BEHIND_GATE)
    }

    /// The gate stands before the stream's latest work.
    pub(in crate::inside) fn add_gate(&mut self, stream: StreamId, gate: Gate) {
        match self.streams.get_mut(&stream).filter(|it| it.hold.is_some()) {
            Some(stream) => {
                stream.gates.push((stream.last, gate));
                stream.behind_gate = 0;
            }
            None => self.opening.push(gate),
        }
    }

    pub(super) fn settle(&mut self, clock: &Clock) {
        for &(id, tick) in &clock.0 {
            let Some(stream) = self.streams.get_mut(&id).filter(|it| it.settled < tick) else { continue };
            stream.settled = tick;
            let due = stream.gates.iter().take_while(|&&(first, _)| first <= tick).count();
            let opens_the_rest = stream.gates[..due].iter().any(|(_, gate)| matches!(gate, Gate::Word(..)));
            self.opening.extend(stream.gates.drain(..due).map(|(_, gate)| gate));
            if tick >= stream.last {
                self.holds -= usize::from(stream.hold.take().is_some());
                stream.signal = None;
            } else if opens_the_rest {
                self.let_run(id);
            }
        }
    }

    pub(super) fn let_run(&mut self, id: StreamId) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let words = stream.gates.extract_if(.., |(_, gate)| matches!(gate, Gate::Word(..)));
        self.opening.extend(words.map(|(_, gate)| gate));
        if let Some(signal) = stream.signal.take() {
            self.settle(&signal);
        }
    }

    pub(super) fn complete(&mut self, clock: &Clock) {
        for &(id, tick) in &clock.0 {
            let Some(stream) = self.streams.get_mut(&id).filter(|it| it.done < tick) else { continue };
            stream.done = tick;
            if tick >= stream.last {
                self.streams.remove(&id);
            } else if let Some(hold) = stream.hold.as_mut().filter(|_| stream.signal.is_none()) {
                // A pipeline always has work in flight, and does wait for it.
                hold.deadline = Instant::now() + HOLD;
            }
        }
    }

    /// The work of the holds that have run out.
    pub(super) fn expire(&mut self) -> Clock {
        let (mut clock, now) = (Clock::default(), Instant::now());
        for stream in self.streams.values() {
            if let Some(hold) = stream.hold.as_ref().filter(|hold| hold.deadline <= now) {
                hold.sites.iter().for_each(|&stack| self.sites.entry(stack).or_default().expiries += 1);
                clock.join(&stream.clock);
            }
        }
        clock
    }

    /// Makes up for time in which the program could not get on.
    pub(super) fn postpone(&mut self, by: Duration, even_if_shut: bool) {
        let open = self.streams.values_mut().filter(|it| even_if_shut || it.gates.is_empty());
        open.filter_map(|it| it.hold.as_mut()).for_each(|hold| hold.deadline += by);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEGACY: Lane = Lane { id: 1, legacy: Some(1) };
    const BLOCKING: Lane = Lane { id: 2, legacy: Some(1) };
    const APART: Lane = Lane { id: 3, legacy: None };

    fn queue(order: &mut Order, lane: Lane, effects: Effects) -> Tick {
        order.queue(lane, order.clock(lane), effects, true, Some(7))
    }

    #[test]
    fn the_legacy_stream_is_ordered_with_blocking_streams_only() {
        let mut order = Order::default();
        let [blocking, apart, legacy] = [BLOCKING, APART, LEGACY].map(|it| queue(&mut order, it, Effects::default()));
        assert!(order.clock(BLOCKING).covers(LEGACY.id, legacy) && !order.clock(APART).covers(LEGACY.id, legacy));
        let waited = order.clock(LEGACY);
        order.settle(&waited);
        order.complete(&waited);
        assert!(!order.is_in_flight(BLOCKING.id, blocking) && order.is_in_flight(APART.id, apart));
        queue(&mut order, BLOCKING, Effects::default());
        assert!(!order.is_in_flight(BLOCKING.id, blocking));
    }

    #[test]
    fn work_that_is_let_run_stays_in_flight_unless_a_signal_follows_it() {
        let mut order = Order::default();
        let before = queue(&mut order, APART, Effects::default());
        queue(&mut order, APART, Effects { signals: true, ..Effects::default() });
        let after = queue(&mut order, APART, Effects::default());
        order.let_run(APART.id);
        assert!(!order.is_in_flight(APART.id, before) && order.is_in_flight(APART.id, after));
    }
}
