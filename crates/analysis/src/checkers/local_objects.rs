//! An object that has a clean-up and no destructor is itself a handle: its set-up acquires, and its clean-up releases.

use gpulint_ir::{self as ir, Argument, Callee, FunctionKind, Instr, InstrKind, Language, LocalId, RecordId, Value};

use super::defect::{Defect, EarlyExit, Fact, Unreleased};
use super::{Layers, leaks};
use crate::exec::Known;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, Scope, Target};
use crate::models::Role;
use crate::ownership::{Cause, Group, Holding, Life, Loss, Site};
use crate::summary::Effect;

/// How many functions in a row may pass a new object on to the one that keeps it.
const CLIMB: u8 = 2;

pub(super) fn check(layers: Layers<'_>, record: RecordId) -> Vec<Defect<'_>> {
    if layers.resolver.has_destructor(record) {
        return Vec::new();
    }
    let is_closed_by_hand = |holding: &&Holding| {
        holding.is_released() && holding.lives.iter().all(|life| life.releases.iter().all(|it| !it.deferred))
    };
    // One field speaks for the object.
    let Some(holding) = layers.owners.of(Group::Scope(Scope::Record(record))).iter().find(is_closed_by_hand) else {
        return Vec::new();
    };
    let search = Search { layers, record, holding };
    let set_ups =
        holding.lives.iter().filter(|it| it.stores.len() == 1 && !it.is_scratch && it.mir.unit_of(it.site.op) == 0);
    set_ups.filter_map(|life| Some(search.above(life, life.mir, life.kept_at?.1, CLIMB))).flatten().collect()
}

/// How a loss of an object is told, if an exit skips the release or the hand-over that other paths have.
pub(super) fn on_exit<'a>(
    layers: Layers<'a>,
    record: RecordId,
    life: &Life<'a>,
    clean_up: &'static str,
) -> Option<Defect<'a>> {
    let loss = life.loss.filter(is_on_exit)?;
    let released = life.releases.last().map(|it| it.span);
    let by = life.releases.last().and_then(|it| life.mir.ops[it.op].call()).map_or(clean_up, |call| call.name);
    let fact = EarlyExit::Object { record: layers.program.record(record).name, loss, released, by };
    Some(leaks::judged(layers, life, loss, told(life, Fact::EarlyExit(fact))))
}

/// The exit that loses an object on the heap while the function is still filling it, and the handle with it.
pub(super) fn lost_with_object<'a>(layers: Layers<'a>, life: &Life<'a>) -> Option<Loss> {
    let (mir, op) = (life.mir, life.site.op);
    let holder = life.site.holder.filter(|it| mir.language == Language::C && it.last_field().is_some() && !it.many)?;
    let local =
        holder.base_local().filter(|&it| !mir.definitions[it].is_empty() && is_own_object(Point { mir, op }, it))?;
    let is_pointer = mir.type_of(&AccessPath::local(local)).is_some_and(|it| layers.resolver.unalias(it).is_indirect());
    let life = (is_pointer && !is_shared(Point { mir, op }, local))
        .then(|| Life::in_object(&layers.summaries.query(), mir, &life.site))?;
    let loss = life.loss.filter(is_on_exit)?;
    // Such a function makes many small objects and checks every step, of which few ever fail.
    let is_refusable = |(op, call): (OpId, &Call)| {
        let takes_much = |it: &&Life| {
            let made = it.resource();
            it.site.op == op && (made.kind.is_memory() || made.is_queue() || made.is_context())
        };
        loss.failed.is_some_and(|it| it.0 == mir.ops[op].span)
            && (call.is(Role::MayBeRefused) || layers.lives.of(mir.id).iter().any(takes_much))
    };
    let is_likely = loss.cause != Cause::FailureExit || mir.calls().any(is_refusable);
    Some(Loss { cause: if is_likely { loss.cause } else { Cause::HopelessExit }, ..loss })
}

fn is_on_exit(loss: &Loss) -> bool {
    matches!(loss.cause, Cause::EarlyExit | Cause::FailureExit | Cause::HopelessExit)
}

fn told<'a>(life: &Life<'a>, fact: Fact<'a>) -> Defect<'a> {
    let variable = life.site.holder.map(|holder| life.mir.symbol(&holder.prefix(0)));
    Defect::within(life.mir, fact, life.span(), variable.unwrap_or_default())
}

struct Search<'a> {
    layers: Layers<'a>,
    record: RecordId,
    holding: &'a Holding<'a>,
}

impl<'a> Search<'a> {
    /// Judges the callers of a function that leaves the handle in a place.
    fn above(&self, made: &Life<'a>, set_up: &'a Mir<'a>, place: AccessPath, climb: u8) -> Vec<Defect<'a>> {
        let Some(output) = self.output(set_up, place) else { return Vec::new() };
        let judge = |point: &Point<'a>| {
            let (mir, call) = (point.mir, point.call()?);
            let holder =
                mir.place_in_caller(call, (set_up, 0), &output).filter(|_| mir.target(call).functions().len() == 1)?;
            let is_own = holder.base_local().is_some_and(|it| is_own_object(*point, it) && !is_shared(*point, it));
            let own = is_own.then(|| self.lost(made, *point, set_up, holder)).flatten();
            let climb = climb.checked_sub(1).filter(|_| mir.unit_of(point.op) == 0);
            Some(own.into_iter().chain(climb.into_iter().flat_map(move |climb| self.above(made, mir, holder, climb))))
        };
        self.layers.index.callers(set_up.id).calls.iter().filter_map(judge).flatten().collect()
    }

    /// Where a function's caller finds the handle, if nobody else gets it.
    fn output(&self, mir: &'a Mir<'a>, place: AccessPath) -> Option<AccessPath> {
        let is_outside = |it: &AccessPath| matches!(it.base, Base::This | Base::Return) || mir.is_from_parameter(it);
        let scanned = self.layers.summaries.query().scan(mir, place, self.holding.resource().family(), |_| true);
        let mut places = scanned.copies().chain([place]).filter(|it| it.last_field().is_some());
        let is_shared = scanned.effects().any(|it| matches!(it, Effect::Store(_) | Effect::Escape(_)))
            || scanned.copies().any(|it| it.is_static() || it.many);
        let output = places.find(is_outside).filter(|it| !is_shared && !it.many)?;
        (!is_outside(&place) || output == place).then_some(output)
    }

    fn lost(
        &self,
        made: &Life<'a>,
        Point { mir, op }: Point<'a>,
        set_up: &Mir,
        holder: AccessPath,
    ) -> Option<Defect<'a>> {
        let (layers, call) = (self.layers, mir.ops[op].call()?);
        // `atexit.register(session.close)`
        let is_method = |path: AccessPath| {
            let name = path.fields().next().filter(|_| path.base == holder.base);
            name.is_some_and(|it| !layers.resolver.methods(self.record, it.1).is_empty())
        };
        let has_destructor = mir.record_at(&holder.prefix(0)).is_none_or(|it| layers.resolver.has_destructor(it));
        if has_destructor || mir.ops_on(holder.base).iter().flat_map(|&it| mir.ops[it].inputs()).any(is_method) {
            return None;
        }
        let status = call.dest.filter(|it| it.base != holder.base && set_up.function.kind != FunctionKind::Constructor);
        let success = Known::Int(set_up.function.returns.is_bool().into());
        let mut site = Site::new(mir, op, made.site.product.resource, made.site.product.origin, Some(holder));
        site.status.extend(status.map(|place| (place, success)));
        let life = Life::in_object(&layers.summaries.query(), mir, &site);
        let clean_up = self.holding.final_releases().next()?.function;
        let Some(loss) = life.loss.filter(|it| it.cause == Cause::Never) else {
            return on_exit(layers, self.record, &life, layers.program.function(clean_up).name.as_str());
        };
        let clean_up = (layers.resolver.qualified_name(clean_up), layers.resolver.name_span(clean_up));
        let fact = Unreleased::Unclosed { record: layers.program.record(self.record).name, clean_up, loss };
        let is_sure = !life.doubtful && made.mir.is_sure(made.site.op);
        is_sure.then(|| leaks::judged(layers, &life, loss, told(&life, Fact::Unreleased(fact))))
    }
}

/// Whether a local is, or points at, an object that the function makes or has this call make.
fn is_own_object(Point { mir, op }: Point, local: LocalId) -> bool {
    let makes = |instr: &&Instr| match &instr.kind {
        InstrKind::Assign(_, value) => matches!(value, Value::Use(ir::Operand::Int(_)) | Value::Aggregate(..)),
        InstrKind::Call(call) if matches!(call.callee, Callee::Construct { .. }) => true,
        _ => mir.ops_on(Base::Local(local)).iter().any(|&it| {
            let is_new = |call| {
                matches!(mir.target(call), Target::Construct { .. })
                    || call.api.is_some_and(|api| !api.acquires.is_empty())
            };
            mir.ops[it].span == instr.span && (it == op || mir.ops[it].call().is_some_and(is_new))
        }),
    };
    mir.parameter(local).is_none() && !mir.body.locals[local].ty.reference && mir.definitions[local].iter().all(makes)
}

/// Whether a walk from an operation would miss a way to the object: a closure, a list of addresses, or whatever was given
/// the object before.
fn is_shared(Point { mir, op }: Point, local: LocalId) -> bool {
    let object = AccessPath::local(local);
    let shares = |&other: &OpId| {
        let about = &mir.ops[other];
        let may_keep = |call: &Call| {
            call.api.is_none() && !call.is_vendor && call.receiver.is_none_or(|on| on.base != object.base)
        };
        mir.unit_of(other) != mir.unit_of(op)
            || other < op && about.inputs().contains(&object) && about.call().is_none_or(may_keep)
    };
    let lists = |instr: &Instr| {
        let is_it =
            |part: &Argument| matches!(&part.value, ir::Operand::Address(place) if place.as_local() == Some(local));
        matches!(&instr.kind, InstrKind::Assign(_, Value::Aggregate(_, parts)) if parts.iter().any(is_it))
    };
    mir.ops_on(object.base).iter().any(shares) || mir.body.blocks.iter().flat_map(|block| &block.instrs).any(lists)
}
