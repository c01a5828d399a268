//! Follows one mark along the paths of a function, until something waits for its work.

mod tensor_ops;

use gpulint_ir::{BlockId, End, FunctionKind, Language, Span};
use smallvec::SmallVec;

use super::events::{awaits_earlier_event, is_given_event};
use super::marks::{By, Mark};
use super::regions::Region;
use super::releases::Order;
use super::rings::is_in_ring;
use super::streams::Stream;
use super::tensors::Aliases;
use super::waits::{Wait, goes_on, is_incidental};
use super::{Cure, Doubt, Hazard, MAX_MARKS, Queued, Race, leads_past};
use crate::bounds;
use crate::exec::{Callees, Checker, Edge, Exit, Known, PathCondition, Start, Walk};
use crate::index::Wrappers;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Target};
use crate::models::{Gives, Work};

impl<'a> Queued<'a> {
    pub(super) fn in_flight(&'a self, mir: &'a Mir<'a>) -> Vec<Race> {
        let is_judged = !self.lives.of(mir.id).is_empty()
            || mir.calls().any(|(op, call)| match mir.work(call) {
                Some(work) => {
                    work.transfers() && !super::waits::blocks(mir, call, work)
                        || work.frees.is_some() && !work.at_once
                        || work.runs.is_some()
                            && call.args.iter().filter_map(Operand::path).any(|it| self.is_field_of_own_object(mir, it))
                }
                None => !self.marks(mir, op, call, self.wrappers()).is_empty(),
            });
        let marks = if is_judged { self.all_marks(mir, self.wrappers(), true) } else { Vec::new() };
        let judge = |(op, mark): &(OpId, Mark)| {
            let follower = self.follow(mir, *op, mark, self.wrappers());
            follower.race().or_else(|| follower.race_with_next_call())
        };
        marks.iter().filter_map(judge).collect()
    }

    /// The places that have the mark at a return, if no way there waits for its work or records an event for it.
    pub(super) fn left_on_return(
        &'a self,
        mir: &'a Mir<'a>,
        op: OpId,
        mark: &Mark,
        wrappers: &Wrappers<Mark>,
    ) -> Vec<AccessPath> {
        self.follow(mir, op, mark, wrappers).pending().to_vec()
    }

    /// The marks that a function leaves on its caller's memory whenever it queues their work.
    pub(super) fn left_pending(&'a self, mir: &'a Mir<'a>, wrappers: &Wrappers<Mark>) -> Vec<Mark> {
        let mut pending: Vec<Mark> = Vec::new();
        for (op, mark) in self.all_marks(mir, wrappers, false).into_iter().filter(|it| mir.unit_of(it.0) == 0) {
            let place = mark.region.place;
            let is_callers = mir.is_from_parameter(&place) && mark.region.owning_local(mir).is_none();
            let is_objects =
                place.base == Base::This && (mark.by != By::StagedCopy || self.pinned_at(mir, op, &mark).is_some());
            if mark.is_captured || !(is_callers || is_objects || mir.language == Language::Python) {
                continue;
            }
            let is_outside =
                |it: &AccessPath| matches!(it.base, Base::This | Base::Return) || *it == place && is_callers;
            let left = self.left_on_return(mir, op, &mark, wrappers).into_iter().find(is_outside);
            // A tensor that is pinned here stays so in the caller's sight.
            let by = if mir.language == Language::Python && self.pinned_at(mir, op, &mark).is_some() {
                By::Copy
            } else {
                mark.by
            };
            let switch =
                mark.switch.or_else(|| mir.cfg.guards(mir.ops[op].block).iter().find_map(|it| mir.switch(op, it)));
            let mark = left.map(|place| Mark { region: Region { place, ..mark.region }, by, switch, ..mark });
            let is_new = |it: &Mark| {
                pending.iter().all(|known| {
                    (known.region, known.fills) != (it.region, it.fills)
                        || known.switch.is_some() && known.switch != it.switch
                        || known.by == By::StagedCopy && it.by != known.by
                })
            };
            pending.extend(mark.filter(is_new));
        }
        pending
    }

    pub(super) fn all_marks(
        &'a self,
        mir: &'a Mir<'a>,
        wrappers: &Wrappers<Mark>,
        with_kernels: bool,
    ) -> Vec<(OpId, Mark)> {
        let wanted = |call: &Call<'a>| with_kernels || mir.work(call).is_none_or(|work| work.runs.is_none());
        let each = |(op, call)| self.marks(mir, op, call, wrappers).into_iter().map(move |mark| (op, mark));
        let mut marks = Vec::from_iter(mir.calls().filter(|it| wanted(it.1)).flat_map(each).take(MAX_MARKS + 1));
        if mir.resolver.bounds.check(mir.id, bounds::QUEUED, marks.len() > MAX_MARKS) {
            marks.pop();
        }
        marks.retain(|&(op, _)| !self.summaries.executor.terms(mir).is_dead(mir.ops[op].block));
        marks
    }

    fn follow<'f>(
        &'a self,
        mir: &'a Mir<'a>,
        op: OpId,
        mark: &'f Mark,
        wrappers: &'f Wrappers<Mark>,
    ) -> Follower<'f, 'a> {
        let terms = self.summaries.executor.terms(mir);
        let mut condition = terms.after(mir, op);
        let is_modelled_function = |call: &Call<'a>| mir.models.is_vendor_call(call.name) && mir.work(call).is_some();
        let status =
            mir.ops[op].call().filter(|call| call.is_vendor || is_modelled_function(call)).and_then(Call::status);
        status.into_iter().for_each(|status| condition.learn(terms, status, Known::Int(0)));
        condition.assume_ok(terms, mir, op);
        let state = State::of(mark, self.with_views(mir, op, mark.region.place));
        self.follow_from(mir, op, mark, wrappers, (Start::after(mir, op), state, condition))
    }

    fn follow_from<'f>(
        &'a self,
        mir: &'a Mir<'a>,
        op: OpId,
        mark: &'f Mark,
        wrappers: &'f Wrappers<Mark>,
        start: (Start, State, PathCondition),
    ) -> Follower<'f, 'a> {
        let query = self.summaries.query();
        let (cures, met, left, is_recorded) = Default::default();
        let (is_tensor, is_in_ring) = (mark.region.is_tensor(mir), is_in_ring(mir, op, &mark.region.place));
        let mut follower = Follower {
            queued: self,
            mir,
            wrappers,
            first: op,
            mark,
            is_tensor,
            is_in_ring,
            cures,
            met,
            left,
            is_recorded,
        };
        query.executor().explore(mir, &query, start, &mut follower);
        // Nobody relies on a wait that one branch happens to make. A loop is taken to run.
        let is_in_later_loop =
            |cure: OpId| mir.cfg.loops(mir.ops[cure].block).any(|id| !mir.cfg.is_in_loop(mir.ops[op].block, id));
        follower.cures.retain(|&it| !is_incidental(mir, it) || is_in_later_loop(it));
        follower.cures.retain(|&it| goes_on(mir, it) && query.control(mir, it, &|_| None).returns);
        follower
    }
}

#[derive(Clone, PartialEq)]
struct State {
    /// In Python, the places that hold the tensor.
    aliases: Aliases,
    /// The work's stream, and those that have since been made to wait and so may stand behind it.
    streams: SmallVec<[Stream; 2]>,
    /// Some event has been recorded since.
    is_recorded: bool,
    /// It is captured, and not yet replayed.
    is_dormant: bool,
    has_looped: bool,
    /// A loop has gone a whole round of a ring of buffers, so that it may be back at this one.
    has_lapped: bool,
    other_wait: Option<OpId>,
    is_over: bool,
}

impl State {
    fn of(mark: &Mark, aliases: Aliases) -> State {
        let (is_recorded, has_looped, has_lapped, other_wait, is_over) = Default::default();
        let streams = SmallVec::from_slice(&[mark.stream]);
        State {
            aliases,
            streams,
            is_recorded,
            is_dormant: mark.is_captured,
            has_looped,
            has_lapped,
            other_wait,
            is_over,
        }
    }
}

struct Met {
    hazard: Hazard,
    /// The operation there, or the last before it. `None` at the function's exit.
    op: Option<OpId>,
    at: Span,
    other_wait: Option<OpId>,
    /// How the memory is released there.
    order: Option<Order>,
    is_dormant: bool,
    has_lapped: bool,
    is_uncertain: bool,
}

impl Met {
    fn of(hazard: Hazard, op: Option<OpId>, at: Span, state: &State) -> Met {
        let State { other_wait, is_dormant, has_lapped, .. } = *state;
        Met { hazard, op, at, other_wait, order: None, is_dormant, has_lapped, is_uncertain: false }
    }
}

struct Follower<'f, 'a> {
    queued: &'a Queued<'a>,
    mir: &'a Mir<'a>,
    wrappers: &'f Wrappers<Mark>,
    first: OpId,
    mark: &'f Mark,
    is_tensor: bool,
    is_in_ring: bool,
    /// The operations at which a path waited, or may have.
    cures: Vec<OpId>,
    met: Vec<Met>,
    /// The places that still have the mark when the function returns.
    left: Vec<AccessPath>,
    /// An event stands for the work, and the caller may be given that.
    is_recorded: bool,
}

impl<'a> Follower<'_, 'a> {
    fn pending(&self) -> &[AccessPath] {
        if self.cures.is_empty() && !self.is_recorded { &self.left } else { &[] }
    }

    /// A method leaves an upload queued from a field, and writes that field before it next waits.
    fn race_with_next_call(&self) -> Option<Race> {
        let (queued, mir, mark) = (self.queued, self.mir, self.mark);
        let place = mark.region.place;
        let recurs = mir.function.kind == FunctionKind::Method && mir.unit_of(self.first) == 0;
        let is_field = place.base == Base::This && !place.is_bare() && !place.many;
        if !recurs || mark.fills || !is_field || !self.pending().contains(&place) {
            return None;
        }
        let state = State { has_looped: true, ..State::of(mark, queued.with_views(mir, self.first, place)) };
        let start = (Start::entry(mir, 0), state, PathCondition::default());
        let again = queued.follow_from(mir, self.first, mark, self.wrappers, start);
        let race =
            again.race().filter(|it| it.hazard == Hazard::Writes && it.doubt.is_none() && again.cures.is_empty())?;
        let doubt = queued.may_wait_between_calls(mir).then_some(Doubt::Uncertain);
        Some(Race { hazard: Hazard::Refills, doubt, ..race })
    }

    fn race(&self) -> Option<Race> {
        let (queued, mir, mark) = (self.queued, self.mir, self.mark);
        let is_cured = |met: &Met| {
            let is_on_way = |cure| met.op.is_none_or(|op| leads_past(mir, cure, op, self.first));
            self.cures.iter().any(|&cure| is_on_way(cure) || met.has_lapped && self.is_in_first_loop(cure))
        };
        let pinned = self.met.first().and_then(|_| queued.pinned_at(mir, self.first, mark));
        let is_on_host = |met: &Met| met.hazard != Hazard::Overtakes && met.order.is_none_or(|it| it == Order::Host);
        let doubt = |met: &Met| match () {
            () if is_on_host(met) && mark.by == By::StagedCopy && pinned.is_none() => Some(Doubt::Pageable),
            () if is_cured(met) => Some(Doubt::Conditional),
            // A callback that is given the whole object may well keep to other fields.
            () if mark.region.place == AccessPath::new(Base::This) => Some(Doubt::Uncertain),
            () if met.hazard == Hazard::Ends && met.order.is_none() && queued.may_be_kept(mir, &mark.region) => {
                Some(Doubt::Uncertain)
            }
            () => met.is_uncertain.then_some(Doubt::Uncertain),
        };
        // The host can touch what a kernel uses only in managed memory, and may well mean to signal it.
        let counts = |met: &&Met| match mark.by {
            By::Kernel => !is_on_host(met) || met.hazard == Hazard::Reads && pinned.is_some(),
            By::UnseenKernel => !is_on_host(met),
            By::Closure => met.order.is_some(),
            By::Copy | By::StagedCopy => true,
        };
        let met = self.met.iter().filter(counts).min_by_key(|it| (doubt(it).is_some(), it.at))?;
        let pooled = || queued.acquired_as(mir, &mark.region.place, Gives::Pooled).map(|it| it.span());
        Some(Race {
            made: if met.hazard == Hazard::Frees { pooled() } else { pinned },
            other_wait: met.other_wait.map(|op| mir.ops[op].span),
            cure: match met.order {
                _ if met.is_dormant => Some(Cure::Outlast),
                Some(Order::After(_) | Order::Waits) => Some(Cure::FreeInOrder),
                _ => None,
            },
            doubt: doubt(met),
            ..Race::of_mark(mir, self.first, mark, met.hazard, met.at)
        })
    }

    /// Whether neither a wait for a stream nor the work on it comes after the mark's work.
    fn is_unordered(&self, stream: Stream, state: &State) -> bool {
        state.streams.iter().all(|&it| self.queued.are_unordered(self.mir, stream, it))
    }

    /// Ends the path, with a race if the release may come before the work.
    fn release(&mut self, order: Order, hazard: Hazard, op: Option<OpId>, at: Span, state: &State) -> bool {
        let is_early = match order {
            Order::Host | Order::Device => true,
            Order::Waits => self.queued.acquired_as(self.mir, &self.mark.region.place, Gives::Pooled).is_some(),
            Order::After(stream) => self.is_unordered(stream, state),
        };
        if is_early && !state.is_dormant {
            self.met.push(Met { order: Some(order), ..Met::of(hazard, op, at, state) });
        }
        false
    }

    /// Ends the path.
    fn meet(&mut self, hazard: Hazard, op: Option<OpId>, at: Span, state: &State) -> bool {
        self.met.push(Met::of(hazard, op, at, state));
        false
    }

    fn meet_at(&mut self, hazard: Hazard, op: OpId, state: &State) -> bool {
        self.meet(hazard, Some(op), self.mir.ops[op].span, state)
    }

    /// False if the operation waits for the work, or may.
    fn passes_wait(&mut self, op: OpId, state: &mut State) -> bool {
        let (queued, mir) = (self.queued, self.mir);
        match queued.wait(mir, op) {
            Wait::No => true,
            Wait::For(_)
                if state.is_dormant && !mir.calls().any(|(_, it)| mir.work(it).is_some_and(|it| it.replays)) =>
            {
                true
            }
            Wait::For(_) | Wait::Orders { .. } if !state.is_recorded && awaits_earlier_event(mir, op, self.first) => {
                state.other_wait = Some(op);
                true
            }
            Wait::For(stream) if self.is_unordered(stream, state) => {
                state.other_wait = Some(op);
                true
            }
            Wait::Orders { waiter, .. } => {
                if !state.streams.contains(&waiter) {
                    state.streams.push(waiter);
                }
                true
            }
            Wait::Inside if queued.seldom_waits(mir, op) => {
                state.is_recorded = true;
                true
            }
            Wait::For(_) | Wait::Inside | Wait::Unseen => {
                self.cures.push(op);
                false
            }
        }
    }

    /// What a release or other queued work does to the mark. False if the path ends.
    fn passes_work(&mut self, op: OpId, call: &Call<'a>, work: Option<&'static Work>, state: &mut State) -> bool {
        let (queued, mir, mark) = (self.queued, self.mir, self.mark);
        let is_it = |it: Region| {
            it.is_part_of_same(&mark.region) && (!it.place.many || !state.has_looped && it.coincides(&mark.region))
        };
        let is_memory = |value: &Operand| Region::of(mir, op, value).is_some_and(is_it);
        let release = call.args.iter().any(is_memory).then(|| queued.release(mir, op)).flatten();
        if let Some(release) = release.filter(|it| is_memory(&it.memory)) {
            return self.release(release.order, Hazard::Frees, Some(op), mir.ops[op].span, state);
        }
        if matches!(mir.target(call), Target::Delete)
            && let Some(order) = queued.release_at_end(mir, &mark.region, Some(op))
        {
            return self.release(order, Hazard::Frees, Some(op), mir.ops[op].span, state);
        }
        let others = match work {
            Some(work) => queued.modelled_marks(mir, op, call, work),
            None => queued.marks(mir, op, call, self.wrappers),
        };
        for other in others.iter().filter(|_| !state.is_dormant) {
            // Kernels that share a buffer usually share it out.
            let is_shared_out = mark.by.is_kernel() && other.by.is_kernel() || other.region.partial || state.has_looped;
            let overtakes = mark.fills
                && (!other.fills || other.by.is_kernel())
                && !is_shared_out
                && other.region.coincides(&mark.region)
                && self.is_unordered(other.stream, state);
            if overtakes {
                self.meet_at(Hazard::Overtakes, op, state);
                let is_round_trip = self.is_round_trip(op, &others);
                self.met.last_mut().into_iter().for_each(|met| met.is_uncertain = is_round_trip);
                return false;
            }
            // A download into pageable memory waits for its stream.
            let is_pageable = other.by == By::StagedCopy && other.fills && other.region.owning_local(mir).is_some();
            if is_pageable && op != self.first && !self.is_unordered(other.stream, state) {
                self.cures.push(op);
                return false;
            }
        }
        true
    }

    /// Whether a copy goes straight back to where the first came from, which serves only to measure both directions.
    fn is_round_trip(&self, op: OpId, back: &[Mark]) -> bool {
        let (mir, first) = (self.mir, self.first);
        let there = mir.ops[first].call().map(|call| self.queued.marks(mir, first, call, self.wrappers));
        let returns = |source: &Mark| !source.fills && back.iter().any(|it| it.fills && it.region == source.region);
        !self.mark.by.is_kernel()
            && there.is_some_and(|marks| marks.iter().any(returns))
            && !(first..op).any(|it| mir.ops[it].call().is_some_and(Call::is_launch))
    }

    fn pointer_op(&mut self, op: OpId, state: &mut State) -> bool {
        let (mir, mark, about) = (self.mir, self.mark, &self.mir.ops[op]);
        let work = about.call().and_then(|call| mir.work(call));
        if state.is_dormant && work.is_some_and(|it| it.replays) {
            // It runs on the stream that it is replayed on.
            (state.is_dormant, state.streams[0], state.is_recorded) = (false, Stream::Unknown, true);
        }
        if about.call().is_some_and(|call| !self.passes_work(op, call, work, state)) {
            return false;
        }
        if matches!(about.kind, OpKind::Drop(local) if mark.region.owning_local(mir) == Some(local)) {
            return self.meet_at(Hazard::Ends, op, state);
        }
        if matches!(about.kind, OpKind::Drop(local) if mark.region.place.base_local() == Some(local))
            && let Some(order) = self.queued.release_at_end(mir, &mark.region, None)
        {
            return self.release(order, Hazard::Ends, Some(op), about.span, state);
        }
        // Arguments are read before the call waits, and a callee that may wait does that first.
        let is_direct = about.call().is_none_or(|call| work.is_some() || call.api.is_some() || call.is_vendor);
        if !is_direct && is_given_event(mir, op, self.first) {
            self.cures.push(op);
            return false;
        }
        if !is_direct && !self.passes_wait(op, state) {
            return false;
        }
        let access = self.queued.access(mir, op, &mark.region);
        let is_same_part = !state.is_dormant
            && (state.has_lapped || !(mark.region.partial && (state.has_looped || self.moves_on(op))));
        match () {
            () if is_same_part && access.reads && mark.fills => self.meet_at(Hazard::Reads, op, state),
            () if is_same_part && access.writes && !mark.fills => self.meet_at(Hazard::Writes, op, state),
            () if access.is_lost => {
                self.cures.push(op);
                false
            }
            () => {
                state.has_looped |= self.moves_on(op);
                !is_direct || self.passes_wait(op, state)
            }
        }
    }

    /// Whether an operation changes which element the mark's subscript means.
    fn moves_on(&self, op: OpId) -> bool {
        let place = self.mark.region.place;
        place.many
            && self.mir.ops[op]
                .dest()
                .is_some_and(|it| !self.mir.is_temporary(&it) && place.subscript.reads(it.as_local()))
    }

    fn is_in_first_loop(&self, op: OpId) -> bool {
        let cfg = &self.mir.cfg;
        cfg.loops(self.mir.ops[self.first].block).any(|id| cfg.is_in_loop(self.mir.ops[op].block, id))
    }

    /// Whether a block's branch reads the memory. A loop on equality polls it, and that is a wait.
    fn branch(&mut self, block: BlockId, state: &State) -> bool {
        let (mir, test) = (self.mir, self.mir.test(block));
        let reads = match self.is_tensor {
            true => {
                state.aliases.are_tested(mir, test) && !(state.has_looped && state.aliases.iter().all(|it| it.many))
            }
            false => {
                !(self.mark.region.partial && state.has_looped)
                    && test.paths().any(|it| self.mark.region.holds(mir, &it))
            }
        };
        let (Some(at), true) = (mir.branch_span(block), reads && self.mark.fills && !state.is_dormant) else {
            return true;
        };
        let op = mir.ranges[block].end.checked_sub(1).filter(|&it| it >= mir.ranges[block].start);
        let polls = mir.cfg.loop_at(block).is_some() && !test.is_ordering();
        if !polls && !self.met.iter().any(|it| it.at == at) {
            let after = mir.body.blocks[block]
                .successors()
                .find(|&it| !mir.ranges[it].is_empty())
                .map(|it| mir.ranges[it].start);
            self.meet(Hazard::Reads, op.or(after), at, state);
        }
        false
    }
}

impl Checker for Follower<'_, '_> {
    type State = State;

    fn op(&mut self, op: OpId, walk: &mut Walk<State>, _: &mut Vec<Walk<State>>) -> bool {
        let (mir, state) = (self.mir, &mut walk.state);
        if mir.ops[op].call().and_then(|call| mir.work(call)).is_some_and(|it| it.records.is_some()) {
            (self.is_recorded, state.is_recorded) = (true, true);
        }
        state.has_lapped |= self.is_in_ring && op == self.first;
        if self.is_tensor { self.tensor_op(op, state) } else { self.pointer_op(op, state) }
    }

    fn enter(&mut self, _: BlockId, walk: &mut Walk<State>) -> bool {
        !walk.state.is_over
    }

    fn take(&mut self, edge: &Edge, is_next: bool, walk: &mut Walk<State>) {
        let state = &mut walk.state;
        let raises = edge.raised_by.is_some()
            || edge.is_unseen_raise(self.mir)
            || matches!(self.mir.body.blocks[edge.from].end, End::Throw(_));
        state.is_over |= raises || !self.branch(edge.from, state);
        state.has_looped |= !is_next;
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<State>) {
        let (mir, mark) = (self.mir, self.mark);
        if exit.throws {
            return;
        }
        let is_later =
            |local: usize, other: usize| other > local && mir.body.locals[other].unit == mir.body.locals[local].unit;
        let order = self.queued.release_at_end(mir, &mark.region, None);
        let owner = mark.region.owning_local(mir).or(order.and(mark.region.place.base_local()));
        match owner.filter(|&it| mir.body.locals[it].unit == mir.unit_of(self.first)) {
            // Objects end in the reverse of their order, and a destructor may wait.
            Some(local)
                if (0..mir.body.locals.len()).any(|it| is_later(local, it) && self.queued.waits_at_end(mir, it)) => {}
            Some(_) => {
                let known = self.met.len();
                match order {
                    Some(order) => self.release(order, Hazard::Ends, None, exit.span, &walk.state),
                    None => self.meet(Hazard::Ends, None, exit.span, &walk.state),
                };
                let is_unlikely = mir.is_main()
                    || !mir.cfg.is_last_return(exit.block)
                        && mir
                            .cfg
                            .last_return(mir.unit_of(self.first))
                            .is_some_and(|last| mir.cfg.leads(mir.ops[self.first].block, last, |_| false));
                self.met[known..].iter_mut().for_each(|met| met.is_uncertain = is_unlikely);
            }
            None => self.left.extend(walk.state.aliases.iter()),
        }
    }
}
