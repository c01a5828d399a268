//! A hook that is added for one run of a module, and stays for all the later ones.

use gpulint_ir::{Callee, End};

use super::aftermath::{Aftermath, Failure, aftermath};
use super::defect::{Defect, EarlyExit, Fact, Unreleased, Wait};
use super::{Layers, harm};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Relation, Step};
use crate::models::Role;

/// How many copies and accessors lie between a module and the part of it that is hooked.
const MAX_STEPS: usize = 6;

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let hooks = mir.calls().filter(|(_, call)| call.is(Role::AddsHook));
    hooks
        .filter_map(|(op, call)| judge(layers, mir, op, call).or_else(|| left_on_exit(layers, mir, op, call)))
        .collect()
}

/// A function that removes its hook at the end has a `return` or a `raise` before that.
fn left_on_exit<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>) -> Option<Defect<'a>> {
    let handle = call.dest.filter(|it| it.as_local().is_some())?;
    let module = std::iter::successors(call.receiver, |part| whole(mir, part)).take(MAX_STEPS).last()?;
    let removals = Vec::from_iter(mir.ops_on(handle.base).iter().copied().filter(|&it| it != op));
    let removes = |&it: &OpId| mir.ops[it].evicted() == Some(handle) && mir.unit_of(it) == mir.unit_of(op);
    let last =
        *removals.last().filter(|&&it| mir.is_sure(it) && mir.dominates(op, it) && removals.iter().all(removes))?;
    let with_hook = mir.cfg.from(mir.ops[op].block, |block| removals.iter().any(|&it| mir.ops[it].block == block));
    let ends_process = || matches!(aftermath(layers, mir.id, Failure::Throws, &|_| false), Aftermath::Ends);
    let exit = mir.cfg.order.iter().find_map(|&block| match mir.body.blocks[block].end {
        End::Throw(_) if mir.body.blocks[block].handler.is_some() || ends_process() => None,
        End::Return { span, written: true, .. } | End::Throw(span)
            if removals.iter().all(|&it| mir.ops[it].block != block) =>
        {
            with_hook[block].then_some(span)
        }
        _ => None,
    });
    let exit = exit.filter(|_| module.base_local().is_none() || mir.is_from_parameter(&module))?;
    let fact = Fact::EarlyExit(EarlyExit::Hook { exit, removed: mir.ops[last].span });
    let defect = Defect::within(mir, fact, mir.ops[op].span, mir.symbol(&handle))
        .waits_if(Wait::InTestOrSample, || harm::is_test_or_sample(layers, mir.id))
        .waits_if(Wait::RunsOnce, || harm::runs_once(layers, Point { mir, op }));
    Some(defect)
}

fn judge<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>) -> Option<Defect<'a>> {
    // A handle that is kept in a field is of no use to a file that removes nothing.
    let is_kept = |handle: AccessPath| {
        let mut users = mir.uses_after(op, handle);
        let only_stores =
            users.all(|it| mir.ops[it].call().is_none() && mir.ops[it].dest().is_some_and(|to| to.base == Base::This));
        // A cell that runs again loses what its variable held.
        let is_field = handle.base == Base::This || harm::is_cells(layers, mir.id);
        let is_stored = is_field || mir.ops_on(handle.base).len() > 1;
        !(only_stores && (handle.as_local().is_some() || is_field))
            || is_stored && mir.program.file_names(mir.file(), "remove")
    };
    if call.dest.is_some_and(is_kept) {
        return None;
    }
    let wholes = Vec::from_iter(std::iter::successors(call.receiver, |part| whole(mir, part)).take(MAX_STEPS));
    let holds = |module: AccessPath| {
        wholes.iter().any(|it| matches!(it.relate(&module), Relation::Same | Relation::Contains(_)))
    };
    let runs = |&(later, call): &(OpId, &Call<'a>)| {
        call.api.is_none() && mir.precedes(op, later) && module_run(mir, call).is_some_and(holds)
    };
    let root = wholes.last()?;
    // An object's own pass hooks one of its modules, and then runs another that may hold it.
    let is_own_pass = matches!(mir.function.name.as_str(), "forward" | "__call__")
        && root.base == Base::This
        && !mir.ops.iter().any(|it| it.dest().is_some_and(|to| to.base == Base::This && holds(to)));
    let runs_own = |&(later, call): &(OpId, &Call<'a>)| {
        let is_field = |it: AccessPath| it.base == Base::This && it.steps().len() == 1;
        is_own_pass
            && call.api.is_none()
            && mir.precedes(op, later)
            && mir.target(call).functions().is_empty()
            && module_run(mir, call).is_some_and(is_field)
    };
    let (run, _) = mir.calls().find(runs).or_else(|| mir.calls().find(runs_own))?;
    let in_one_loop = mir.cfg.loops(mir.ops[op].block).any(|id| {
        let is_inside = |other: OpId| mir.cfg.is_in_loop(mir.ops[other].block, id);
        is_inside(run) && !mir.ops_on(root.base).iter().any(|&it| mir.ops[it].dest() == Some(*root) && is_inside(it))
    });
    let lasts = root.base_local().is_none() || mir.is_from_parameter(root);
    // A module's tables of hooks can be emptied by hand.
    let empties = mir.ops.iter().any(|it| matches!(it.kind, OpKind::Evict { container, .. } if container.last_field().is_some() && container.base != Base::This));
    if !(lasts || in_one_loop) || empties || mir.function.kind == gpulint_ir::FunctionKind::Constructor {
        return None;
    }
    let is_optional = || {
        let after = mir.cfg.guards(mir.ops[run].block);
        let reads_state = |block| mir.tested(mir.test(block)).iter().any(|it| it.base == Base::This || it.is_static());
        mir.cfg.guards(mir.ops[op].block).iter().any(|guard| !after.contains(guard) && reads_state(guard.block))
    };
    let fact = Fact::Unreleased(Unreleased::Hook { run: mir.ops[run].span });
    let defect = Defect::within(mir, fact, mir.ops[op].span, mir.symbol(&wholes[0]))
        .waits_if(Wait::Conditional, is_optional)
        .waits_if(Wait::InTestOrSample, || !in_one_loop && harm::is_test_or_sample(layers, mir.id))
        .waits_if(Wait::RunsOnce, || harm::runs_once(layers, Point { mir, op: run }));
    Some(defect)
}

/// What a local module was taken from, as `model` in `for layer in model.modules()`.
fn whole(mir: &Mir, part: &AccessPath) -> Option<AccessPath> {
    let definition = mir.sole_definition(&part.prefix(0))?;
    match &mir.ops[definition].kind {
        OpKind::Copy { from: Operand::Path(from), .. } => Some(*from),
        OpKind::Call(call) => call.receiver.filter(|_| call.args.is_empty()),
        _ => None,
    }
}

/// The object that a call runs, if that is a module.
fn module_run<'a>(mir: &Mir<'a>, call: &Call<'a>) -> Option<AccessPath> {
    match &call.written.callee {
        Callee::Value(module) => mir.operand(module).path().copied(),
        Callee::Named(name) => Some(AccessPath::new(Base::Global(*name))),
        Callee::Method(_, name) if *name == "forward" => call.receiver,
        Callee::Method(_, name) => Some(call.receiver?.then(Step::Field(*name))),
        Callee::Construct { .. } | Callee::Delete => None,
    }
}
