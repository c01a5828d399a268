//! Follows a tensor from the stream that makes it to the others that use it.
//!
//! Two things can go wrong. The other stream may not have waited for the work that fills it. And the caching allocator
//! gives a dropped tensor's memory straight back to the stream that made it, unless `record_stream` names the other.

use gpulint_ir::{BlockId, Callee, End, FunctionId, FunctionKind, Name, Span};
use smallvec::SmallVec;

use super::origins::viewed;
use super::products::{Maker, Product};
use super::protocol::Protocol;
use super::streams::Stream;
use super::tensors::{Aliases, Placement, Use};
use super::waits::Wait;
use super::{Doubt, Hazard, Queued, Race, leads_past};
use crate::exec::{Checker, Edge, Exit, PathCondition, Start, Walk};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand};
use crate::models::Gives;

/// How many callers up a side stream is looked for.
const CLIMB: u8 = 3;

impl<'a> Queued<'a> {
    pub(super) fn across_streams(&'a self, mir: &'a Mir<'a>) -> Vec<Race> {
        let mut entered: Vec<Stream> = Vec::new();
        let by_methods = mir.calls().flat_map(|(op, call)| self.left_filling(mir, op, call)).map(|it| it.stream);
        for stream in (0..mir.ops.len()).map(|op| self.current(mir, op)).chain(by_methods) {
            entered.extend(
                Some(stream).filter(|it| !matches!(it, Stream::Ambient | Stream::Unknown) && !entered.contains(it)),
            );
        }
        let records = mir.calls().any(|(_, call)| mir.work(call).is_some_and(|it| it.keeps.is_some()));
        if entered.is_empty() && !records {
            return Vec::new();
        }
        let follow = |product: &Product| {
            let query = self.summaries.query();
            let (start, condition) = match product.maker == Maker::Caller {
                true => (Start::entry(mir, 0), PathCondition::default()),
                false => (Start::after(mir, product.op), query.executor().terms(mir).after(mir, product.op)),
            };
            let state = State { aliases: Aliases::of(product.place), is_filling: product.fills, ..State::default() };
            let mut follower = Follower {
                queued: self,
                mir,
                product: *product,
                entered: &entered,
                cures: Vec::new(),
                met: Vec::new(),
                is_kept: false,
            };
            query.executor().explore(mir, &query, (start, state, condition), &mut follower);
            follower.race()
        };
        let mut races = Vec::from_iter(self.products(mir).iter().filter_map(follow));
        races.extend(self.unforked_copy(mir).map(|race| (Stream::Ambient, race)));
        races.extend(self.offload_races(mir));
        // One missing wait is one mistake, however many tensors cross there.
        races.sort_by_key(|(stream, race)| {
            (race.doubt.is_some(), entered.iter().position(|it| it == stream), race.at, std::cmp::Reverse(race.queued))
        });
        let mut told = Vec::new();
        races.retain(|(stream, race)| {
            let is_new = !told.contains(&(*stream, race.hazard));
            told.push((*stream, race.hazard));
            is_new
        });
        races.into_iter().map(|it| it.1).collect()
    }

    fn may_allocate(&'a self, mir: &'a Mir<'a>, op: OpId) -> bool {
        let is_opaque =
            |call: &Call<'a>| mir.work(call).is_none() && call.api.is_none() && self.wait(mir, op) != Wait::Inside;
        mir.ops[op].call().is_some_and(is_opaque) || self.result(Point { mir, op }).is_some_and(|it| !it.is_host())
    }

    /// Whether some caller runs the function on a side stream.
    fn runs_on_side_stream(&'a self, id: FunctionId, climb: u8) -> bool {
        let is_on_side = |call: &Point<'a>| {
            !matches!(self.current(call.mir, call.op), Stream::Ambient | Stream::Unknown)
                || climb > 0 && self.runs_on_side_stream(call.mir.id, climb - 1)
        };
        self.index.callers(id).calls.iter().take(8).any(is_on_side)
    }
}

#[derive(Clone, Default, PartialEq)]
struct State {
    aliases: Aliases,
    /// Its work may not have run yet.
    is_filling: bool,
    /// The streams that have been made to wait for that work.
    ordered: SmallVec<[Stream; 2]>,
    /// Its use on another stream, while that may not have run.
    used: Option<(OpId, Stream)>,
    /// The wait for some other stream that followed it.
    other_wait: Option<OpId>,
    /// Other code has it, or the allocator knows of its use.
    is_shared: bool,
    /// Some work has read it since it was made.
    is_read: bool,
    /// Where it was dropped while that use was pending, and what held it.
    dropped: Option<(Span, Aliases)>,
    has_looped: bool,
    is_over: bool,
}

struct Met {
    hazard: Hazard,
    /// `None` at the function's exit.
    op: Option<OpId>,
    at: Span,
    symbol: Name,
    /// The use on the other stream.
    used: Option<OpId>,
    other_wait: Option<OpId>,
    is_uncertain: bool,
}

struct Follower<'f, 'a> {
    queued: &'a Queued<'a>,
    mir: &'a Mir<'a>,
    product: Product,
    /// The streams that the function makes current.
    entered: &'f [Stream],
    /// The operations that order the streams on some path, and whether each keeps the memory and not the order of work.
    cures: Vec<(OpId, bool)>,
    met: Vec<Met>,
    /// Some `record_stream` names another stream.
    is_kept: bool,
}

impl<'a> Follower<'_, 'a> {
    fn race(&self) -> Option<(Stream, Race)> {
        let (mir, product) = (self.mir, self.product);
        let doubt = |met: &Met| {
            let is_before = |&(cure, keeps): &(OpId, bool)| match met.hazard {
                Hazard::Recycles => keeps,
                Hazard::RecordsOwnStream | Hazard::HandsOver => false,
                _ => !keeps && met.op.is_none_or(|op| leads_past(mir, cure, op, product.op)),
            };
            let is_conditional = self.cures.iter().any(is_before);
            is_conditional.then_some(Doubt::Conditional).or(met.is_uncertain.then_some(Doubt::Uncertain))
        };
        let counts = |met: &&Met| match product.maker {
            // What becomes of it otherwise is judged in that method.
            Maker::Method => met.hazard == Hazard::Overtakes,
            _ => met.hazard != Hazard::RecordsOwnStream || !self.is_kept,
        };
        let met = self.met.iter().filter(counts).min_by_key(|it| (doubt(it).is_some(), it.at))?;
        let queued = met.used.or(met.op.filter(|_| product.maker == Maker::Caller)).unwrap_or(product.op);
        let deletes = |op: OpId| {
            mir.ops[op].span == met.at && matches!(mir.ops[op].kind, OpKind::Copy { from: Operand::Int(0), .. })
        };
        let is_deleted = met.hazard == Hazard::Recycles && (0..mir.ops.len()).any(deletes);
        let hazard = if is_deleted { Hazard::Deletes } else { met.hazard };
        let race = Race {
            cure: self.queued.download_cure(mir, product.op),
            fills: met.used.is_none(),
            made: met.used.map(|_| mir.ops[product.op].span),
            other_wait: met.other_wait.map(|op| mir.ops[op].span),
            doubt: doubt(met),
            ..Race::of_tensor(mir, queued, hazard, met.at, met.symbol)
        };
        Some((product.stream, race))
    }

    fn meet(
        &mut self,
        hazard: Hazard,
        op: Option<OpId>,
        at: Span,
        aliases: &Aliases,
        state: &State,
        is_uncertain: bool,
    ) {
        let named = aliases
            .iter()
            .chain([&self.product.place])
            .map(|it| self.mir.symbol(&viewed(self.mir, *it)))
            .find(|it| !it.is_empty());
        let used = state.used.map(|it| it.0).filter(|_| hazard == Hazard::Recycles);
        let other_wait = state.other_wait.filter(|_| hazard != Hazard::Recycles);
        self.met.push(Met { hazard, op, at, symbol: named.unwrap_or_default(), used, other_wait, is_uncertain });
    }

    /// A stream that the function never enters may be the caller's own.
    fn may_be(&self, one: Stream, other: Stream) -> bool {
        match (one, other) {
            (Stream::Unknown, _) | (_, Stream::Unknown) => true,
            (Stream::Ambient, other) | (other, Stream::Ambient) => !self.entered.contains(&other),
            _ => one == other,
        }
    }

    /// Whether the function makes the tensor's stream wait for another before it starts, so that what that stream
    /// reuses is no longer in use.
    fn is_forked(&self) -> bool {
        let forks = |op: OpId| match self.queued.wait(self.mir, op) {
            Wait::Orders { waiter, .. } => self.may_be(waiter, self.product.stream),
            Wait::For(_) | Wait::Inside => true,
            Wait::No | Wait::Unseen => false,
        };
        (0..self.product.op).any(forks)
    }

    fn wait(&mut self, op: OpId, state: &mut State) {
        let (mir, own) = (self.mir, self.product.stream);
        let is_private = self.queued.is_fresh(mir, own) || state.used.is_some_and(|it| self.queued.is_fresh(mir, it.1));
        let (fills, keeps) = match self.queued.side_wait(mir, op) {
            Wait::No => (false, false),
            Wait::Unseen if is_private => (false, false),
            Wait::For(_) | Wait::Inside | Wait::Unseen => (true, true),
            Wait::Orders { waiter, after } => {
                // A wait for a third stream may pass the order on.
                let is_behind = self.may_be(after, own) || state.ordered.iter().any(|&it| self.may_be(after, it));
                if is_behind && waiter != own && !state.ordered.contains(&waiter) {
                    state.ordered.push(waiter);
                    self.cures.push((op, false));
                } else if waiter == Stream::Ambient && !is_behind && !self.entered.contains(&after) {
                    state.other_wait = Some(op);
                }
                (false, self.may_be(waiter, own) && state.used.is_some_and(|it| self.may_be(after, it.1)))
            }
        };
        if fills && std::mem::take(&mut state.is_filling) {
            self.cures.push((op, false));
        }
        if keeps && state.used.take().is_some() {
            self.cures.push((op, true));
        }
    }

    /// Whether a use shows that the value is a tensor on the device, given what made it.
    fn is_device_work(&self, op: OpId, used: Use) -> bool {
        let (mir, placement) = (self.mir, self.product.placement);
        let call = mir.ops[op].call();
        match used {
            Use::Reads => call.is_none_or(|it| mir.work(it).is_some()) || placement.is_some(),
            Use::Writes | Use::Evaluates | Use::Lends => placement.is_some(),
            // What the caller's stream made may be on the host, and be uploaded.
            Use::Sends | Use::Receives => {
                self.product.stream != Stream::Ambient && placement.is_some()
                    || placement == Some(Placement::Device)
                    || self.queued.is_download(mir, op)
            }
            Use::None | Use::Escapes => false,
        }
    }

    fn recycle(&mut self, op: Option<OpId>, at: Span, aliases: &Aliases, state: &State) {
        let own = self.product.stream;
        if state.used.is_some()
            && self.product.allocates
            && !state.is_shared
            && (own == Stream::Ambient || !self.is_forked())
        {
            // Nothing will allocate on a stream that is dropped with it.
            let is_idle = self.queued.is_fresh(self.mir, own) && !self.mir.is_in_loop(self.product.op)
                || self.mir.is_main() && op.is_none();
            self.meet(Hazard::Recycles, op, at, aliases, state, is_idle);
        }
    }

    /// What the methods of its class, or the function alone, do about its stream.
    fn protocol(&self) -> Protocol {
        self.queued.protocol(self.mir, self.product.stream)
    }

    /// Whether a tensor that leaves the function now is used on the caller's stream, unknown to the allocator.
    fn is_handed_over(&self, state: &State) -> bool {
        let (mir, own) = (self.mir, self.product.stream);
        let recurs = mir.function.kind != FunctionKind::Constructor
            && !mir.is_main()
            && (!self.queued.is_fresh(mir, own) || mir.is_in_loop(self.product.op));
        let is_plain = own != Stream::Ambient && self.product.allocates && self.product.placement.is_some() && recurs;
        is_plain && !self.is_forked() && !self.queued.index.may_work(mir.file(), |it| it.keeps.is_some()) && {
            let protocol = self.protocol();
            !protocol.forks && !protocol.host_waits && (!state.ordered.is_empty() || protocol.joins)
        }
    }

    /// Whether the function alone could wait for its stream.
    fn has_private_stream(&self) -> bool {
        let (mir, Stream::At(place)) = (self.mir, self.product.stream) else { return false };
        let only_enters = |&op: &OpId| {
            let work = mir.ops[op].call().and_then(|call| mir.work(call));
            work.is_some_and(|it| {
                matches!(it.gives, Some(Gives::Stream | Gives::Scope | Gives::Nothing)) || it.after.is_some()
            })
        };
        let is_recorded = || mir.calls().any(|(_, call)| mir.work(call).is_some_and(|it| it.records.is_some()));
        self.queued.is_fresh(mir, self.product.stream)
            && mir.ops_on(place.base).iter().all(only_enters)
            && !is_recorded()
    }
}

impl Checker for Follower<'_, '_> {
    type State = State;

    fn op(&mut self, op: OpId, walk: &mut Walk<State>, _: &mut Vec<Walk<State>>) -> bool {
        let (queued, mir, own, state) = (self.queued, self.mir, self.product.stream, &mut walk.state);
        if let Some((at, aliases)) = state.dropped.clone() {
            // Its memory is at risk once its own stream next allocates.
            if queued.current(mir, op) == own && queued.may_allocate(mir, op) {
                self.recycle(Some(op), at, &aliases, state);
                return false;
            }
            self.wait(op, state);
            return state.used.is_some();
        }
        let (about, current, before) = (&mir.ops[op], queued.current(mir, op), state.aliases.clone());
        // `int(total)` waits for the current stream, and gives no tensor.
        let is_tensor = |value| queued.placement(mir, op, &value).is_some_and(|it| !it.is_host());
        if current == own && own != Stream::Ambient && mir.converted_to_numbers(op).any(is_tensor) {
            state.is_filling = false;
            self.cures.push((op, false));
            if before.iter().all(|it| mir.is_temporary(it)) {
                return false;
            }
        }
        let mut used = state.aliases.apply(mir, op);
        if let Some((call, work)) = about.call().and_then(|call| Some((call, mir.work(call)?)))
            && work.keeps.as_ref().and_then(|slot| call.at(slot)).is_some_and(|it| before.has_value(mir, &it))
        {
            if queued.stream_at(mir, op, call, work.on.as_ref()) != own || !self.product.allocates {
                (state.is_shared, self.is_kept) = (true, true);
                self.cures.push((op, true));
            } else if !state.is_read
                && before.iter().any(|it| it.as_local().is_none())
                && (own != Stream::Ambient || queued.runs_on_side_stream(mir.id, CLIMB))
            {
                self.meet(Hazard::RecordsOwnStream, Some(op), about.span, &before, state, false);
            }
        }
        if let (Use::Lends, Some(call)) = (used, about.call()) {
            used = match queued.wait(mir, op) {
                Wait::Inside => Use::Escapes,
                _ if mir.is_unseen(call) && call.args.iter().any(|it| before.has_value(mir, it)) => Use::Lends,
                _ => queued.lent_use(mir, call, &before).unwrap_or(Use::Escapes),
            };
            state.is_shared |= used != Use::None && !mir.is_unseen(call);
        }
        if used == Use::Escapes
            && about.call().is_some_and(|it| it.name == "$yield")
            && current == Stream::Ambient
            && self.is_handed_over(state)
        {
            self.meet(Hazard::HandsOver, Some(op), about.span, &before, state, false);
        }
        let is_named = |alias: &&AccessPath| about.paths().any(|it| it.base == alias.base);
        let is_other_element =
            before.iter().filter(is_named).all(|it| it.many) && (state.has_looped || self.product.place.many);
        if current != own
            && current != Stream::Unknown
            && !is_other_element
            && self.is_device_work(op, used)
            && !queued.is_capturing(mir, op)
        {
            if state.is_filling && !state.ordered.iter().any(|&it| self.may_be(it, current)) {
                // What the caller's stream makes may be on the host, unless the other stream computes with it.
                let is_uncertain =
                    used == Use::Lends && self.product.placement != Some(Placement::Device) && own == Stream::Ambient;
                // A kernel of the project's own may well poll the tensor.
                let is_launch = about.call().is_some_and(|it| matches!(&it.written.callee, Callee::Value(value) if mir.operand(value).path().is_some_and(|it| it.is_element() && it.is_static())));
                let hazard = if self.product.maker == Maker::Caller { Hazard::NeverForked } else { Hazard::Overtakes };
                if self.product.maker != Maker::Caller || queued.is_never_forked(mir, op, current) {
                    self.meet(hazard, Some(op), about.span, &before, state, is_uncertain || is_launch);
                }
                return false;
            }
            if used != Use::Lends || self.product.placement == Some(Placement::Device) || own != Stream::Ambient {
                state.used = Some((op, current));
            }
        }
        state.is_shared |= used == Use::Escapes
            || state.aliases.iter().any(|it| {
                it.base_local().is_none() || it.last_field().is_some() || !it.is_bare() && mir.is_from_parameter(it)
            });
        state.is_read |= matches!(used, Use::Reads | Use::Sends | Use::Evaluates);
        self.wait(op, state);
        if let OpKind::Drop(local) = about.kind {
            state.aliases.retain(|it| it.base != Base::Local(local));
        }
        if state.aliases.is_empty() {
            state.dropped = Some((about.span, before));
        }
        !state.aliases.is_empty() || state.used.is_some()
    }

    fn enter(&mut self, _: BlockId, walk: &mut Walk<State>) -> bool {
        !walk.state.is_over
    }

    fn take(&mut self, edge: &Edge, is_next: bool, walk: &mut Walk<State>) {
        let throws = matches!(self.mir.body.blocks[edge.from].end, End::Throw(_));
        walk.state.is_over |= throws || edge.raised_by.is_some() || edge.is_unseen_raise(self.mir);
        walk.state.has_looped |= !is_next;
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<State>) {
        let (mir, state, own) = (self.mir, &walk.state, self.product.stream);
        if exit.throws {
            return;
        }
        let is_captured =
            |it: &AccessPath| mir.ops_on(it.base).iter().any(|&op| mir.unit_of(op) != mir.unit_of(self.product.op));
        if let Some((at, aliases)) = &state.dropped {
            return self.recycle(None, *at, aliases, state);
        }
        if !state.aliases.iter().any(is_captured) {
            self.recycle(None, exit.span, &state.aliases, state);
        }
        let leaves = |it: &AccessPath| matches!(it.base, Base::This | Base::Return);
        if state.aliases.iter().any(leaves) && self.is_handed_over(state) {
            self.meet(Hazard::HandsOver, None, exit.span, &state.aliases, state, false);
        }
        if !state.is_filling || own == Stream::Ambient || !state.ordered.is_empty() {
            return;
        }
        let outlives = !self.product.allocates && self.product.placement.is_some()
            || state.aliases.iter().any(|it| it.base_local().is_none());
        match state.other_wait.filter(|&op| {
            (op + 1..mir.ops.len()).all(|it| mir.unit_of(it) != mir.unit_of(op) || mir.ops[it].call().is_none())
        }) {
            _ if !outlives || mir.is_main() => {}
            Some(op) if self.is_forked() => {
                self.meet(Hazard::JoinsOther, None, mir.ops[op].span, &state.aliases, state, false)
            }
            _ if self.has_private_stream()
                || self.product.placement.is_some() && self.queued.is_never_awaited(mir, own) =>
            {
                self.meet(Hazard::Strands, None, exit.span, &state.aliases, state, false)
            }
            _ => {}
        }
    }
}
