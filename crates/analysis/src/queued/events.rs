//! Which work an event stands for.

use gpulint_ir::Language;

use crate::mir::{AccessPath, Call, Mir, OpId};
use crate::models::Position;

/// Whether an operation waits for an event that the function has recorded on every way to some queueing call.
pub(super) fn awaits_earlier_event<'a>(mir: &Mir<'a>, wait: OpId, queued: OpId) -> bool {
    let Some((call, work)) = mir.ops[wait].call().and_then(|call| Some((call, mir.work(call)?))) else { return false };
    let awaited = match &work.after {
        Some(slot) => call.at(slot).and_then(|it| it.path().copied()),
        None => call.receiver.or_else(|| call.args.first()?.path().copied()),
    };
    let Some(event) = awaited.filter(|it| !it.is_element()) else { return false };
    let records = |call: &Call<'a>| {
        // CuPy's `record` may be a stream's.
        let work = mir.work(call).filter(|it| it.on.as_ref().is_some_and(|on| on.position != Position::None))?;
        call.at(work.records.as_ref()?)?.path().copied()
    };
    let is_kept = |record: OpId| {
        mir.ops_on(event.base).iter().all(|&op| op <= record || op > wait || !mir.ops[op].may_write(&event))
    };
    mir.calls().any(|(op, call)| records(call) == Some(event) && mir.dominates(op, queued) && is_kept(op))
}

/// Whether a call is given the event that a queueing call returned, alone or in a list, and so may wait for it.
pub(super) fn is_given_event(mir: &Mir, op: OpId, queued: OpId) -> bool {
    let returns_event = |call: &&Call| mir.language == Language::C && call.receiver.is_some();
    let Some(result) = mir.ops[queued].call().filter(returns_event).and_then(|call| call.dest) else { return false };
    let holds = |argument: &AccessPath| {
        let fills = |&it: &OpId| mir.ops[it].inputs().contains(&result);
        *argument == result || mir.is_temporary(argument) && mir.ops_on(argument.base).iter().any(fills)
    };
    mir.ops[op].inputs().iter().any(holds)
}
