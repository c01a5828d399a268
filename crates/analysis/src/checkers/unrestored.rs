//! Ambient state that is put back on some exits only, or never.

use super::aftermath::{Aftermath, Failure, aftermath};
use super::defect::{Defect, Fact, Unrestored, Wait};
use super::{Layers, harm, unreached};
use crate::exec::{Edge, Exit, Known};
use crate::index::Point;
use crate::mir::{Mir, OpId};
use crate::models::Role;
use crate::ownership::{can_fail, failed_call};
use crate::queued::{self, Left};

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    layers.queued.unrestored(mir).into_iter().filter_map(|found| judge(layers, mir, found)).collect()
}

fn judge<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, found: queued::Unrestored<'a>) -> Option<Defect<'a>> {
    let queued::Unrestored { op, state, api, symbol, restored, .. } = found;
    let (left, waits) = match &found.left {
        Left::Unsaved => (None, Some(Wait::CallersDevice)),
        Left::Always => {
            // A context that is never popped fails the process at its end, where a library checks that.
            let is_checked = mir.ops[op].call().is_some_and(|call| !call.is_vendor);
            (None, (!is_checked && harm::runs_once(layers, Point { mir, op })).then_some(Wait::RunsOnce))
        }
        &Left::ByCallback(call) => (Some(mir.ops[call].span), ends_process(layers, mir, Failure::Throws)),
        Left::AtExits(exits) => {
            let each = exits
                .iter()
                .filter_map(|(exit, result, edges)| Some((*exit, why_waits(layers, mir, op, *exit, *result, edges)?)));
            let (exit, waits) = each.min_by_key(|(exit, waits)| (waits.is_some(), exit.span))?;
            (Some(exit.span), waits)
        }
    };
    let (by_callback, is_unsaved) = (matches!(found.left, Left::ByCallback(_)), matches!(found.left, Left::Unsaved));
    let fact = Fact::Unrestored(Unrestored { state, api, left, restored, by_callback, is_unsaved });
    Some(
        Defect { waits, ..Defect::within(mir, fact, mir.ops[op].span, symbol) }
            .waits_if(Wait::InTestOrSample, || left.is_some() && harm::is_test_or_sample(layers, mir.id))
            .waits_if(Wait::EndsProcess, || left.is_some() && mir.is_main())
            .waits_if(Wait::Unreached, || unreached::is_unreached(layers, mir.id)),
    )
}

/// `None` if the exit is no defect: it is the failure of the change itself.
fn why_waits<'a>(
    layers: Layers<'a>,
    mir: &'a Mir<'a>,
    change: OpId,
    exit: Exit,
    result: Option<Known>,
    edges: &[Edge],
) -> Option<Option<Wait>> {
    let last = edges.iter().rfind(|edge| edge.free || edge.raised_by.is_some());
    let failed = exit
        .raised_by
        .map(|helper| mir.checked_status(helper).map_or(helper, |it| it.1))
        .or_else(|| failed_call(mir, last?));
    if failed == Some(change) || last.is_some_and(|edge| mir.tested_call(edge.from) == Some(change)) {
        return None;
    }
    // A library's call fails in a healthy program only when it acquires, or may be refused.
    let is_likely = |op: OpId| {
        let call = mir.ops[op].call().filter(|call| call.is_vendor);
        let may_fail = |it: &crate::mir::Call| {
            it.is(Role::MayBeRefused)
                || it.is(Role::FailsRoutinely)
                || it.api.is_some_and(|api| !api.acquires.is_empty())
        };
        can_fail(mir, op) && call.is_none_or(may_fail)
    };
    Some(match failed {
        _ if mir.cfg.is_last_return(exit.block) && !exit.throws => Some(Wait::Conditional),
        _ if edges.iter().any(|edge| edge.is_unseen_raise(mir)) => Some(Wait::UnseenException),
        Some(op) if !is_likely(op) => Some(Wait::NeedsLostDevice),
        _ => Failure::at(mir, exit, result).and_then(|failure| ends_process(layers, mir, failure)),
    })
}

fn ends_process<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, failure: Failure) -> Option<Wait> {
    matches!(aftermath(layers, mir.id, failure, &|_| false), Aftermath::Ends).then_some(Wait::EndsProcess)
}
