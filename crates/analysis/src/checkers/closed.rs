//! An object that would have freed itself, used after it was freed on request.

use super::defect::{Defect, Fact, UseAfterRelease, Wait};
use super::{Layers, harm};
use crate::heuristics;
use crate::mir::{AccessPath, Call, Mir, OpId, Operand, Relation, Step};
use crate::models::{Api, Role};

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let mut defects = Vec::new();
    let closes =
        |call: &Call| call.api.map_or_else(|| mir.models.name_is(call.name, Role::Closes), |it| it.is(Role::Closes));
    for (close, call) in mir.calls().filter(|(_, call)| closes(call)) {
        let used =
            closed_by(mir, close, call).into_iter().filter_map(|it| Some((first_use(mir, close, &it, &closes)?, it)));
        let defect = used.min_by_key(|&(op, _)| op).map(|(op, object)| {
            let fact = UseAfterRelease { noun: "GPU object", released: mir.ops[close].span, with_context: false };
            Defect::within(mir, Fact::UseAfterRelease(fact), mir.ops[op].span, mir.symbol(&object))
                .waits_if(Wait::InTestOrSample, || harm::is_test_or_sample(layers, mir.id))
        });
        defects.extend(defect);
    }
    defects
}

/// A method frees its receiver, or the object whose memory that is. A function frees all that its library has made.
fn closed_by<'a>(mir: &Mir<'a>, close: OpId, call: &Call<'a>) -> Vec<AccessPath> {
    if let Some(receiver) = call.receiver {
        let outer = receiver.prefix(receiver.steps().len().saturating_sub(1));
        let is_made = |object: &AccessPath| object.as_local().is_some() && mir.is_object(object);
        return Vec::from_iter(
            Some(receiver).filter(|it| !it.many && mir.is_object(it)).or(Some(outer).filter(is_made)),
        );
    }
    let library = call.api.and_then(Api::library);
    let is_made = |(op, made): &(OpId, &Call)| {
        library.is_some() && made.api.and_then(Api::library) == library && mir.dominates(*op, close)
    };
    mir.calls().filter(is_made).filter_map(|(_, made)| made.dest).filter(|it| mir.is_object(it)).collect()
}

fn first_use(mir: &Mir, close: OpId, object: &AccessPath, closes: &dyn Fn(&Call) -> bool) -> Option<OpId> {
    for &op in mir.ops_on(object.base).iter().filter(|&&op| op > close) {
        let call = mir.ops[op].call();
        let works = |call: &Call| {
            (call.receiver == Some(*object) || call.args.contains(&Operand::Path(*object)))
                && !(call.is(Role::Borrows)
                    || call.is(Role::Unlocks)
                    || closes(call)
                    || heuristics::is_predicate(call.name))
        };
        let is_element =
            |input: &AccessPath| matches!(object.relate(input), Relation::Inside(Step::Element | Step::Index(_)));
        let is_used = call.is_some_and(works) || mir.ops[op].inputs().iter().any(is_element);
        if is_used && mir.dominates(close, op) && mir.unit_of(op) == mir.unit_of(close) {
            return Some(op);
        }
        // A method of the object that holds it may fill the field again.
        let is_exposed = call.is_some_and(|call| !object.is_bare() && call.receiver == Some(object.prefix(0)));
        if is_exposed || mir.ops[op].may_write(object) {
            break;
        }
    }
    None
}
