//! Which of the misuses that a walk met can really happen.

use gpulint_ir::BlockId;

use super::failures::failed_call;
use crate::exec::{Edge, is_inevitable};
use crate::mir::{AccessPath, Mir, OpId, OpKind, Operand};
use crate::summary::{Flow, Misuse};

/// The misuses that stand under no condition of their own that might exclude the release.
pub(crate) fn real_misuses<'a>(mir: &Mir<'a>, flow: &Flow, is_counted: bool) -> Vec<Misuse> {
    let is_real = |misuse: &&Misuse| {
        let edges = flow.traces.edges(misuse.traces.1);
        let since = &edges[flow.traces.edges(misuse.traces.0).len().min(edges.len())..];
        // Others may hold references to a counted handle, so only one release too many is certain.
        (!is_counted || misuse.is_release && !flow.doubtful)
            && since.iter().all(|edge| failed_call(mir, edge) != Some(misuse.first.op))
            && misuse.op.is_none_or(|op| {
                let is_check = op == misuse.first.op && mir.is_in_checking_loop(op);
                let may_be_refilled = || {
                    passes_refill(mir, since, &misuse.holder)
                        || may_refill_through_pointer(mir, (misuse.first.op, op), &misuse.holder)
                };
                let has_no_other_way = op != misuse.first.op && mir.dominates(misuse.first.op, op);
                (has_no_other_way || is_inevitable(mir, since, op)) && !is_check && !may_be_refilled()
            })
    };
    Vec::from_iter(flow.misuses.iter().filter(is_real).min_by_key(|misuse| misuse.span).copied())
}

/// Whether a call between two operations is given a pointer to a handle of the place's type, which may be to that place.
fn may_refill_through_pointer(mir: &Mir, (first, second): (OpId, OpId), holder: &AccessPath) -> bool {
    let Some(own) =
        mir.type_of(holder).filter(|&it| mir.resolver.is_handle_type(mir.resolver.unalias(it)) && !it.is_indirect())
    else {
        return false;
    };
    let takes_address =
        |&op: &OpId| matches!(mir.ops[op].kind, OpKind::Copy { from: Operand::Address(it), .. } if it == *holder);
    let may_point_at_it = |value: &Operand| {
        let typed = if let Operand::Path(path) = value { mir.type_of(path) } else { None };
        typed.is_some_and(|it| it.ty.name == own.ty.name && it.ty.pointers == 1 && !it.ty.constant && it.is_indirect())
    };
    let leads = |from: OpId, to: OpId| mir.precedes(from, to) || mir.is_in_loop(from) && mir.is_in_loop(to);
    (holder.as_local().is_none() || mir.ops_on(holder.base).iter().any(takes_address))
        && mir.calls().any(|(op, call)| call.args.iter().any(may_point_at_it) && leads(first, op) && leads(op, second))
}

/// Whether a path goes past a branch that fills the place again, which is presumably taken whenever it is needed.
fn passes_refill<'a>(mir: &Mir<'a>, edges: &[Edge], holder: &AccessPath) -> bool {
    let leaves = |block: BlockId| matches!(mir.body.blocks[block].end, gpulint_ir::End::Jump(..));
    let is_choice = |edge: &&Edge| {
        edge.free && mir.cfg.loop_at(edge.from).is_none() && mir.tested_call(edge.from).is_none() && !leaves(edge.to)
    };
    let mut fills = mir.ops_on(holder.base).iter().filter(|&&op| {
        mir.ops[op].may_write(holder)
            || mir.ops[op]
                .call()
                .is_some_and(|call| call.api.is_none() && !call.is_vendor && mir.takes_by_reference(call, holder))
    });
    fills.any(|&op| {
        let guards = mir.cfg.guards(mir.ops[op].block);
        edges
            .iter()
            .filter(is_choice)
            .any(|edge| guards.iter().any(|it| it.block == edge.from && it.outcome != edge.outcome(mir)))
    })
}
