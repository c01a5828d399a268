//! Ambient state that is put back on some exits only, or never.

use gpulint_ir::{BlockId, End, Language};

use super::aftermath::{Aftermath, Failure, aftermath};
use super::defect::{Defect, Fact, Unrestored, Wait};
use super::{Layers, harm, unreached};
use crate::exec::{Edge, Exit, Known};
use crate::mir::{Base, Call, Guard, Mir, OpId, Test};
use crate::models::Role;
use crate::ownership::can_fail;
use crate::queued::{self, Left};

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    layers.queued.unrestored(mir).into_iter().filter_map(|found| judge(layers, mir, found)).collect()
}

fn judge<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, found: queued::Unrestored) -> Option<Defect<'a>> {
    let queued::Unrestored { op, state, api, symbol, .. } = found;
    let (left, waits) = match &found.left {
        Left::Unsaved => (None, Some(Wait::CallersDevice)),
        Left::AskedLate(_) => (None, None),
        // The driver's push is a common way to make a context current for good. PyCUDA aborts at exit over it.
        Left::Always => (None, mir.ops[op].call().is_some_and(|call| call.is_vendor).then_some(Wait::Benign)),
        &Left::ByCallback(call) if mir.language != Language::Python => {
            (Some(mir.ops[call].span), Some(Wait::UnseenException))
        }
        &Left::ByCallback(call) => (Some(mir.ops[call].span), ends_process(layers, mir, Failure::Throws)),
        Left::AtExits(exits) => {
            let exits = exits.iter().filter(|(exit, _, edges)| !is_own_failure(mir, &found, *exit, edges));
            let each =
                exits.map(|(exit, result, edges)| (exit.span, why_waits(layers, mir, &found, *exit, *result, edges)));
            let (span, waits) = each.min_by_key(|(span, waits)| (waits.is_some(), *span))?;
            (Some(span), waits)
        }
    };
    let (by_callback, is_unsaved) = (matches!(found.left, Left::ByCallback(_)), matches!(found.left, Left::Unsaved));
    let restored = found.restores.last().map(|&it| mir.ops[it].span);
    let asked = if let Left::AskedLate(op) = found.left { Some(mir.ops[op].span) } else { None };
    let fact = Fact::Unrestored(Unrestored { state, api, left, restored, asked, by_callback, is_unsaved });
    Some(
        Defect { waits, ..Defect::within(mir, fact, mir.ops[op].span, symbol) }
            .waits_if(Wait::InTestOrSample, || left.is_some() && harm::is_test_or_sample(layers, mir.id))
            .waits_if(Wait::EndsProcess, || left.is_some() && mir.is_main())
            .waits_if(Wait::RunsOnce, || asked.is_some() && harm::is_run_once(layers, mir.id))
            .waits_if(Wait::Vendored, || layers.index.is_vendored(mir.file()))
            .waits_if(Wait::Unreached, || unreached::is_unreached(layers, mir.id)),
    )
}

/// The call whose outcome an edge depends on, through any helper that is given its status.
fn deciding_call(mir: &Mir, edge: &Edge) -> Option<OpId> {
    // A call with no arguments is tested as an expression.
    let is_expression = || mir.test(edge.from).paths().any(|it| matches!(it.base, Base::Expression(_)));
    let last_call =
        || mir.ranges[edge.from].clone().next_back().filter(|&op| mir.ops[op].call().is_some() && is_expression());
    let call = edge.raised_by.or_else(|| mir.tested_call(edge.from)).or_else(last_call)?;
    Some(mir.checked_status(call).map_or(call, |it| it.1))
}

/// Whether the exit is taken because the state did not change after all.
fn is_own_failure(mir: &Mir, found: &queued::Unrestored, exit: Exit, edges: &[Edge]) -> bool {
    let gives_up = |edge: &Edge| {
        let restores = |&op: &OpId| mir.cfg.leads(edge.to, mir.ops[op].block, |it| it == mir.ops[found.op].block);
        deciding_call(mir, edge) == Some(found.op) && !found.restores.iter().any(restores)
    };
    exit.span.contains(mir.ops[found.op].span) || edges.iter().any(gives_up)
}

fn why_waits<'a>(
    layers: Layers<'a>,
    mir: &'a Mir<'a>,
    found: &queued::Unrestored,
    exit: Exit,
    result: Option<Known>,
    edges: &[Edge],
) -> Option<Wait> {
    let follows_restore = |&op: &OpId| {
        mir.cfg.leads(mir.ops[op].block, exit.block, |it| it == mir.ops[found.op].block && it != mir.ops[op].block)
    };
    let is_jump = |block: BlockId| matches!(mir.body.blocks[block].end, End::Jump(..));
    let is_behind_goto = |&op: &OpId| !mir.cfg.leads(mir.ops[found.op].block, mir.ops[op].block, is_jump);
    // The branch that gives the restore up. Those after it only choose how the failure is told.
    let may_restore = |from: BlockId| found.restores.iter().any(|&op| mir.cfg.reaches(from, mir.ops[op].block));
    let last = edges.iter().rfind(|edge| edge.raised_by.is_some() || edge.free && may_restore(edge.from));
    // `if (is_cuda) push(); if (is_metal) { if (failed) return; }`
    let is_other_mode = || {
        let own = mir.cfg.guards(mir.ops[found.op].block);
        let is_mode = |guard: &Guard| {
            mir.test(guard.block).when_equal().is_some()
                && mir.tested_call(guard.block).is_none()
                && mir.cfg.rank[guard.block] > mir.cfg.rank[mir.ops[found.op].block]
        };
        let further = mir
            .cfg
            .guards(exit.block)
            .into_iter()
            .filter(|it| !own.contains(it) && last.is_none_or(|edge| edge.from != it.block));
        !mir.cfg.dominates(mir.ops[found.op].block, exit.block) && further.into_iter().any(|it| is_mode(&it))
    };
    let is_passed_up = |edge: &Edge| {
        edge.raised_by.is_some() || mir.is_from_macro(edge.from) || matches!(mir.test(edge.from), Test::Failed(_))
    };
    // `if (saved == wanted) return;`
    let was_current = |edge: &Edge| {
        let (test, set) = (mir.test(edge.from), mir.ops[found.op].inputs());
        test.when_equal() == Some(edge.outcome(mir))
            && test.paths().count() == 2
            && test.paths().any(|it| set.contains(&it))
    };
    let is_jumped_over = last.is_some_and(|edge| jumps_over_restore(mir, found, edge, edges));
    match last.and_then(|edge| deciding_call(mir, edge)) {
        // It may be meant to stay changed, and be put back only when the function fails.
        _ if found.restores.iter().all(is_behind_goto) => Some(Wait::Conditional),
        _ if !is_jumped_over && mir.cfg.is_last_return(exit.block) && !exit.throws => Some(Wait::Conditional),
        _ if !is_jumped_over && found.restores.iter().any(follows_restore) => Some(Wait::Conditional),
        _ if is_other_mode() || last.is_some_and(was_current) => Some(Wait::Conditional),
        _ if edges.iter().any(|edge| edge.is_unseen_raise(mir)) => Some(Wait::UnseenException),
        Some(op) if !may_fail(mir, op) => Some(Wait::NeedsLostDevice),
        _ if exit.raised_by.is_some() || last.is_some_and(is_passed_up) => Some(Wait::PassedOn),
        _ => Failure::at(mir, exit, result).and_then(|failure| ends_process(layers, mir, failure)),
    }
}

/// Whether a branch ends in a `goto`, `break` or `continue` that no restore follows.
fn jumps_over_restore(mir: &Mir, found: &queued::Unrestored, edge: &Edge, path: &[Edge]) -> bool {
    let mut arm = path.iter().map(|it| it.from).filter(|&it| mir.cfg.is_arm(edge.to) && mir.cfg.dominates(edge.to, it));
    let label = arm.find_map(|block| match mir.body.blocks[block].end {
        End::Jump(label, _) => Some(label),
        _ => None,
    });
    let leads = |from, to| mir.cfg.leads(from, to, |it| it == mir.ops[found.op].block && it != from);
    let restores = || found.restores.iter().map(|&op| mir.ops[op].block);
    label.is_some_and(|label| !restores().any(|it| leads(label, it)))
}

/// In a healthy program a library's call fails only when it acquires, may be refused or copies the caller's memory.
/// So does a wrapper of either of the first two.
fn may_fail<'a>(mir: &'a Mir<'a>, op: OpId) -> bool {
    let is_refusable = |call: &Call| {
        call.is(Role::MayBeRefused)
            || call.is(Role::FailsRoutinely)
            || call.api.is_some_and(|it| !it.acquires.is_empty())
    };
    let Some(call) = mir.ops[op].call() else { return true };
    if call.is(Role::Transfers) || call.api.is_some() && !call.is_vendor {
        return can_fail(mir, op);
    }
    let inside = mir.target(call).certain_functions().iter().flat_map(|&id| mir.of(id).calls()).map(|it| it.1);
    let vendors = Vec::from_iter(inside.chain([call]).filter(|it| it.is_vendor));
    vendors.is_empty() || vendors.into_iter().any(is_refusable)
}

fn ends_process<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, failure: Failure) -> Option<Wait> {
    matches!(aftermath(layers, mir.id, failure, &|_| false), Aftermath::Ends).then_some(Wait::EndsProcess)
}
