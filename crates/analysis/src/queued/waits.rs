//! Which calls wait for queued work.

use gpulint_ir::{Callee, End, FunctionId, FunctionKind, Language, LocalId, UnitId};

use super::Queued;
use super::streams::Stream;
use crate::heuristics;
use crate::index::Point;
use crate::mir::{AccessPath, Call, Mir, OpId, OpKind, Operand, Target};
use crate::models::{Role, Waits, Work};

/// How many calls deep a wait is looked for.
const DEPTH: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wait {
    No,
    /// The host waits for this stream.
    For(Stream),
    /// One stream is made to wait for another, or for an event.
    Orders {
        waiter: Stream,
        after: Stream,
    },
    /// A callee waits for something, or may.
    Inside,
    /// A callee out of sight may do anything.
    Unseen,
}

/// Whether a modelled call waits before it returns. A flag that is not a constant may say that it does.
pub(super) fn blocks(mir: &Mir, call: &Call, work: &Work) -> bool {
    let is_told_not_to = match (&work.waits_if, &work.waits_unless) {
        (Some(slot), _) => call.at(slot).map_or(work.gives.is_some(), |flag| mir.truth(&flag) == Some(false)),
        // Being given a stream is such a flag.
        (_, Some(slot)) => {
            call.at(slot).is_some_and(|flag| mir.truth(&flag).unwrap_or(slot.keyword.is_some_and(|it| it == "stream")))
        }
        _ => false,
    };
    work.waits.is_some() && !is_told_not_to && !super::tensors::only_converts(mir, call, work)
}

/// Whether a call is there for its result or its copy, and waits only by the way.
pub(super) fn is_incidental(mir: &Mir, op: OpId) -> bool {
    mir.ops[op].call().and_then(|call| mir.work(call)).is_some_and(|it| it.gives.is_some() || it.transfers())
}

/// A wait on the way to an exception or an abort says nothing of the paths that return.
pub(super) fn goes_on(mir: &Mir, op: OpId) -> bool {
    let returns = mir.cfg.order.iter().copied().filter(|&it| matches!(mir.body.blocks[it].end, End::Return { .. }));
    mir.is_in_loop(op) || mir.is_sure(op) || mir.cfg.towards(returns.collect(), |_| false)[mir.ops[op].block]
}

/// The source and the target of a copy between two tensors that is not told that it need not block.
pub(super) fn plain_copy<'a>(mir: &Mir<'a>, call: &Call<'a>) -> Option<(Operand, Operand)> {
    let work = mir.work(call).filter(|it| it.transfers() && it.to.is_none() && blocks(mir, call, it))?;
    Some((call.at(work.reads.first()?)?, call.at(work.writes.first()?)?))
}

impl<'a> Queued<'a> {
    pub(super) fn wait(&'a self, mir: &'a Mir<'a>, op: OpId) -> Wait {
        let call = match &mir.ops[op].kind {
            OpKind::Call(call) => call,
            OpKind::Drop(local) if self.waits_at_end(mir, *local) => return Wait::Inside,
            OpKind::Unknown(_) => return Wait::Unseen,
            _ => return Wait::No,
        };
        if leaves_waiting_scope(mir, op, call) {
            return Wait::For(Stream::Unknown);
        }
        if let Some(work) = mir.work(call) {
            let on = || self.stream_at(mir, op, call, work.on.as_ref());
            return match (work.waits.filter(|_| blocks(mir, call, work)), &work.after) {
                (Some(Waits::All), _) => Wait::For(Stream::Unknown),
                (Some(Waits::Stream), _) => Wait::For(on()),
                (_, Some(slot)) => Wait::Orders { waiter: on(), after: self.awaited(mir, op, call.at(slot)) },
                _ => Wait::No,
            };
        }
        let closures =
            call.args.iter().filter_map(|it| if let Operand::Closure(unit) = it { Some(*unit) } else { None });
        if closures.into_iter().any(|unit| self.waits_in(mir, unit, DEPTH)) {
            return Wait::Inside;
        }
        if self.call_waits(mir, call, DEPTH) {
            Wait::Inside
        } else if call.is_vendor && call.api.is_none() {
            // A library that is built on the runtime waits when it hands the host a result.
            if mir.models.works.lists_waits_of(call.name) { Wait::No } else { Wait::Unseen }
        } else if mir.is_unseen(call) && !self.is_plain(mir, op, call) {
            Wait::Unseen
        } else {
            Wait::No
        }
    }

    /// The stream that a stream or an event stands for.
    fn awaited(&'a self, mir: &'a Mir<'a>, op: OpId, value: Option<Operand>) -> Stream {
        let Some(value) = value.filter(|_| mir.language == Language::Python) else { return Stream::Unknown };
        let is_stream = |it| {
            matches!(
                super::streams::gives(it),
                Some(crate::models::Gives::Stream | crate::models::Gives::CurrentStream)
            )
        };
        let origins = self.origins(mir, op, &value);
        if let [Some(made)] = origins[..]
            && made.mir.id == mir.id
            && let Some(call) = made.call()
            && let Some(work) = mir.work(call)
            && work.records.is_some()
        {
            return self.stream_at(mir, made.op, call, work.on.as_ref());
        }
        let is_given_stream = mir.ops[op].call().and_then(|it| mir.work(it)).is_some_and(|it| it.after_stream)
            || !origins.is_empty() && origins.iter().copied().all(is_stream);
        if is_given_stream { self.stream(mir, op, &value) } else { Stream::Unknown }
    }

    /// Whether a callee out of sight plainly has nothing to do with the GPU.
    fn is_plain(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>) -> bool {
        let is_standard = |path: &str| path.starts_with("std::");
        let is_builtin = mir.language == Language::Python
            && matches!(call.written.callee, Callee::Named(_))
            && mir.resolver.imported(mir.file(), call.path).is_empty()
            && mir.global(call.path).is_none();
        let is_plain_receiver = |receiver: AccessPath| match mir.language {
            Language::Python => self.placement(mir, op, &Operand::Path(receiver)).is_some(),
            _ => mir
                .type_of(&receiver)
                .is_some_and(|it| is_standard(&it.ty.name) && mir.resolver.type_is(it, Role::Container)),
        };
        is_standard(&call.path) && call.receiver.is_none()
            || is_builtin
            || heuristics::logs(&call.path)
            || heuristics::assertion(call.name).is_some() && mir.language == Language::C
            || mir.checked_status(op).is_some()
            || call.receiver.is_some_and(is_plain_receiver)
    }

    /// Whether the destructor of a local may wait.
    pub(super) fn waits_at_end(&'a self, mir: &'a Mir<'a>, local: LocalId) -> bool {
        let about = &mir.body.locals[local];
        let declared = mir.typed(&about.ty).filter(|it| !it.is_indirect() && !about.ty.reference);
        declared.is_some_and(|it| mir.resolver.type_is(it, Role::WaitsAtEnd))
            || destructors(mir, local).into_iter().any(|id| self.may_wait(id))
    }

    fn call_waits(&'a self, mir: &'a Mir<'a>, call: &Call<'a>, depth: u8) -> bool {
        if let Some(work) = mir.work(call) {
            return work.synchronises() && (work.waits.is_none() || blocks(mir, call, work));
        }
        match mir.target(call) {
            Target::Unknown => call.api.is_none() && heuristics::waits(call.name),
            Target::Closure(unit) => depth > 0 && self.waits_in(mir, *unit, depth - 1),
            Target::Delete => depth > 0 && deleters(mir, call).into_iter().any(|id| self.function_waits(id, depth - 1)),
            // Past the bound, and for an overrider or a specialisation out of sight, the name is all there is.
            target => {
                let is_stub = |id| mir.program.body(id).blocks.iter().all(|block| block.instrs.is_empty());
                let is_open =
                    depth == 0 || target.functions().iter().any(|&id| mir.resolver.is_virtual(id) || is_stub(id));
                is_open && heuristics::waits(call.name)
                    || depth > 0 && target.functions().iter().any(|&id| self.function_waits(id, depth - 1))
            }
        }
    }

    /// Whether a C-family call, or the end of a local, waits only deep inside and on some of its branches. Its caller
    /// cannot rely on that.
    pub(super) fn seldom_waits(&'a self, mir: &'a Mir<'a>, op: OpId) -> bool {
        let callees = match &mir.ops[op].kind {
            _ if mir.language != Language::C => return false,
            OpKind::Call(call) if call.args.iter().any(|it| matches!(it, Operand::Closure(_))) => return false,
            OpKind::Call(call) => mir.target(call).certain_functions().to_vec(),
            OpKind::Drop(local) => destructors(mir, *local),
            _ => return false,
        };
        !callees.is_empty() && !callees.into_iter().any(|id| self.means_to_wait(id, DEPTH))
    }

    /// Whether a function has a wait of its own, or each ordinary way through it calls one that does.
    fn means_to_wait(&'a self, id: FunctionId, depth: u8) -> bool {
        self.kept.sure_waiters.get((id, depth), || {
            let mir = self.index.mirs.of(id);
            let waits =
                Vec::from_iter(mir.calls().filter(|it| self.call_waits(mir, it.1, depth) && goes_on(mir, it.0)));
            let is_own = |&(op, call): &(OpId, &Call<'a>)| {
                mir.work(call).is_some() || heuristics::waits(call.name) || mir.unit_of(op) != 0
            };
            let is_meant = |call: &Call<'a>| {
                let callees = mir.target(call).functions();
                callees.is_empty() || depth == 0 || callees.iter().any(|&it| self.means_to_wait(it, depth - 1))
            };
            let is_unavoidable = || {
                let blocks = Vec::from_iter(waits.iter().filter(|it| is_meant(it.1)).map(|it| mir.ops[it.0].block));
                // A loop is taken to run.
                let is_round = |head, block| mir.cfg.loop_at(head).is_some_and(|id| mir.cfg.is_in_loop(block, id));
                let bars = |block| blocks.iter().any(|&it| it == block || is_round(block, it));
                let entry = mir.body.units[0].entry;
                mir.cfg.last_return(0).is_none_or(|last| bars(entry) || bars(last) || !mir.cfg.leads(entry, last, bars))
            };
            heuristics::waits(&mir.function.name) || waits.iter().any(is_own) || !waits.is_empty() && is_unavoidable()
        })
    }

    /// Whether another method of its class may wait, or a caller may, so that a method's work is done by its next call.
    pub(super) fn may_wait_between_calls(&'a self, mir: &'a Mir<'a>) -> bool {
        let lineage = mir.record.map(|record| mir.resolver.lineage(record)).unwrap_or_default();
        let mut members = lineage.iter().flat_map(|&it| mir.resolver.members(it)).copied();
        let recurs = |id| mir.program.function(id).kind == FunctionKind::Method && id != mir.id;
        let callers = self.index.callers(mir.id);
        // What the caller runs next may wait deeper down than is looked.
        let hands_work_on = |caller: &Point<'a>| {
            let mut later = caller.mir.calls().filter(|&(op, _)| op > caller.op);
            later.any(|(op, call)| call.api.is_none() && !call.is_vendor && !self.is_plain(caller.mir, op, call))
        };
        members.any(|id| recurs(id) && self.may_wait(id))
            || callers.is_open()
            || callers.calls.iter().any(|it| self.may_wait(it.mir.id) || hands_work_on(it))
    }

    pub(super) fn may_wait(&'a self, id: FunctionId) -> bool {
        self.function_waits(id, DEPTH)
    }

    fn function_waits(&'a self, id: FunctionId, depth: u8) -> bool {
        self.kept.waiters.get((id, depth), || self.waits_in(self.index.mirs.of(id), 0, depth))
    }

    fn waits_in(&'a self, mir: &'a Mir<'a>, unit: UnitId, depth: u8) -> bool {
        let own = || mir.calls().filter(|&(op, _)| mir.is_within(mir.unit_of(op), unit));
        // The modelled calls come first, since they cost no reading.
        let mut calls = own().filter(|it| mir.work(it.1).is_some()).chain(own());
        calls.any(|(op, call)| self.call_waits(mir, call, depth) && goes_on(mir, op))
    }
}

/// Whether a call ends the `with` of a call that waits, as Numba's `auto_synchronize` does only then.
fn leaves_waiting_scope(mir: &Mir, op: OpId, call: &Call) -> bool {
    let manager = call.receiver.filter(|_| call.name == "__exit__");
    let made = manager.and_then(|it| mir.ops[mir.source(&it, mir.ops[op].block, op)?].call());
    made.and_then(|it| mir.work(it)).is_some_and(|it| it.waits.is_some())
}

/// Those that run at the end of a local.
pub(super) fn destructors(mir: &Mir, local: LocalId) -> Vec<FunctionId> {
    let is_object = mir.language != Language::Python && !mir.body.locals[local].ty.reference;
    let typed = is_object.then(|| mir.type_of(&AccessPath::local(local))).flatten().filter(|it| !it.is_indirect());
    typed.and_then(|it| mir.resolver.inner_record(it)).map(|it| mir.resolver.destructors(it)).unwrap_or_default()
}

/// The destructors that a `delete` runs.
pub(super) fn deleters(mir: &Mir, call: &Call) -> Vec<FunctionId> {
    let record = call.args.first().and_then(Operand::path).and_then(|it| mir.record_at(it));
    record.map(|it| mir.resolver.destructors(it)).unwrap_or_default()
}
