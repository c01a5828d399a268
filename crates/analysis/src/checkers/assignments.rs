//! Methods that take a handle over the one that their object owns.

use gpulint_ir::{FunctionId, FunctionKind, Language};

use super::Layers;
use super::defect::{Defect, Fact, Overwritten, Wait};
use super::refill::constructors;
use crate::index::Point;
use crate::mir::{AccessPath, Mir, OpId, OpKind, Operand};
use crate::models::{Family, Role};
use crate::ownership::OwningRecord;

/// A method that takes a new handle over the old one, in a record that always holds one or in its assignment operator.
pub(super) fn check<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    if owner.elements || !owner.release.certain || layers.program.language(owner.record.file) != Language::C {
        return Vec::new();
    }
    let (query, field) = (layers.summaries.query(), AccessPath::member(owner.field));
    let taking = |mir: &Mir, op: OpId| match mir.ops[op].kind {
        OpKind::Copy { to, from: Operand::Path(from) } if to == field => {
            mir.is_from_parameter(&from) || mir.function.name == "operator="
        }
        _ => false,
    };
    let first_taking = |id: FunctionId| {
        let mir = layers.index.names(id, &owner.field).then(|| layers.index.mirs.of(id))?;
        mir.ops_naming(owner.field).iter().find(|&&op| taking(mir, op)).map(|&op| (mir, op))
    };
    let is_always_filled = || {
        let all = constructors(layers, owner.record);
        let fills = |&id: &FunctionId| {
            layers
                .lives
                .of(id)
                .iter()
                .any(|life| life.kept_at.is_some_and(|it| it.1 == field) && life.mir.is_sure(life.site.op))
        };
        !all.is_empty() && all.iter().all(fills)
    };
    let judge = |&id: &FunctionId| {
        let (mir, write) = first_taking(id).filter(|_| layers.program.function(id).kind == FunctionKind::Method)?;
        // `this->~T()`, or an assertion that it is empty.
        let is_prepared = mir.calls().any(|(op, call)| {
            op < write
                && (call.name.starts_with('~')
                    || call.is(Role::Asserts)
                    || mir.is_unseen(call) && crate::heuristics::assertion(call.name).is_some())
        });
        let by_constructor =
            |it: &Point| it.mir.function.kind == FunctionKind::Constructor && it.mir.record == mir.record;
        // A helper of the moves, each of which has nothing yet or lets it go first.
        let is_prepared_by_callers = || {
            let has_emptied = |it: &Point<'a>| {
                let is_earlier = |op| it.mir.dominates(op, it.op) && op != it.op;
                it.mir.record == mir.record
                    && (it.mir.calls().any(|(op, call)| call.name.starts_with('~') && is_earlier(op))
                        || query.scan(it.mir, field, Family::Memory, |op| op < it.op).releases().next().is_some())
            };
            let calls = &layers.index.callers(id).calls;
            calls.iter().any(has_emptied) && calls.iter().all(|it| by_constructor(it) || has_emptied(it))
        };
        let applies = !is_prepared
            && (mir.function.name == "operator=" || is_always_filled())
            && query.summary(mir, 0, field, Family::Memory).loses()
            && !is_prepared_by_callers();
        let fact = Overwritten::Assigned {
            function: mir.function.name,
            release: &owner.api.name,
            released: owner.release.span,
        };
        // A constructor that hands over to it has nothing to lose yet.
        let only_constructs = || {
            let calls = &layers.index.callers(id).calls;
            !calls.is_empty() && calls.iter().all(by_constructor) && !is_always_filled()
        };
        applies.then(|| {
            Defect::within(mir, Fact::Overwritten(fact), mir.ops[write].span, owner.field)
                .waits_if(Wait::Uncertain, only_constructs)
        })
    };
    layers.resolver.members(owner.record).iter().filter_map(judge).collect()
}
