//! A stream made for one call, under which a library allocates from a cache that it keeps for each stream.

use super::defect::{Defect, Fact, Wait};
use super::{Layers, harm};
use crate::index::Point;
use crate::mir::{AccessPath, Call, Mir, OpId, OpKind, Operand};
use crate::models::{Api, Role};

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let makers = mir.calls().filter(|(_, call)| call.is(Role::CachesByStream));
    makers.filter_map(|(op, call)| judge(layers, mir, op, call)).collect()
}

fn judge<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>) -> Option<Defect<'a>> {
    let stream = call.dest.filter(|stream| mir.sole_definition(stream) == Some(op))?;
    let is_kept = |&user: &OpId| match mir.ops[user].kind {
        OpKind::Copy { to, from: Operand::Path(from) } | OpKind::Insert { to, value: Operand::Path(from), .. } => {
            from == stream && to.as_local().is_none()
        }
        _ => false,
    };
    let allocated = allocation_under(mir, stream).filter(|_| !mir.ops_on(stream.base).iter().any(is_kept))?;
    let library = call.api?.library();
    let empties = |api: &Api| api.is(Role::EmptiesCache) && api.library() == library;
    if layers.index.is_used(mir.language, empties) {
        return None;
    }
    let fact = Fact::StreamCache { allocated: mir.ops[allocated].span };
    let defect = Defect::within(mir, fact, mir.ops[op].span, mir.symbol(&stream))
        .waits_if(Wait::InTestOrSample, || !mir.is_in_loop(op) && harm::is_test_or_sample(layers, mir.id))
        .waits_if(Wait::RunsOnce, || harm::runs_once(layers, Point { mir, op }));
    Some(defect)
}

/// A tensor that is made on the device in a `with` block of the stream, or of something that is given the stream.
fn allocation_under(mir: &Mir, stream: AccessPath) -> Option<OpId> {
    let selects = |manager: &AccessPath| {
        let made = mir.maker(manager).and_then(|op| mir.ops[op].call());
        *manager == stream || made.is_some_and(|call| call.args == [Operand::Path(stream)])
    };
    let mut entries =
        mir.calls().filter(|(_, call)| call.is(Role::Locks) && call.receiver.as_ref().is_some_and(selects));
    entries.find_map(|(entry, enter)| {
        let exits =
            |(op, call): &(OpId, &Call)| *op > entry && call.is(Role::Unlocks) && call.receiver == enter.receiver;
        let exits = Vec::from_iter(mir.calls().filter(exits).map(|(op, _)| op));
        let is_inside = |op: OpId| mir.precedes(entry, op) && !exits.iter().any(|&exit| mir.precedes(exit, op));
        mir.calls().find(|&(op, call)| mir.makes_device_tensor(call) && is_inside(op)).map(|(op, _)| op)
    })
}
