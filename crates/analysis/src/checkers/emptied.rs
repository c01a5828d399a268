//! Owners that are set to null, cleared or freed while they still hold live handles.

use gpulint_ir::{FunctionId, FunctionKind};

use super::defect::{Defect, Fact, Field, Wait};
use super::{Layers, fields};
use crate::mir::{AccessPath, Mir, OpId, Operand, Owner, Relation, Scope, Step, Store};
use crate::models::Family;
use crate::ownership::{Holding, OwnerRelease, OwningRecord, Thoroughness, Uses};
use crate::summary::Effect;

pub(super) fn in_holding<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Vec<Defect<'a>> {
    // An owner with no release at all is told once, at its acquisition.
    if !holding.is_released() {
        return Vec::new();
    }
    let mut defects = Vec::from_iter(orphaned(layers, holding));
    if holding.uses().drops.is_empty() {
        return defects;
    }
    let (siblings, is_adopting) = (fields::sibling_clean_ups(layers, holding), holding.adopters().next().is_some());
    for &(function, op) in &holding.uses().drops {
        let mir = layers.index.mirs.of(function);
        let is_shown = was_tested(mir, op) || was_used(mir, op) || follows_neighbour(holding, mir, op);
        let is_clean_up =
            holding.uses().writes.iter().all(|write| write.0 != function) && holding.lives_in(function).is_empty();
        let is_live = is_clean_up
            && (mir.ops[op].evicted().is_some_and(|it| !may_be_new(mir, &it)) || siblings.contains(&function))
            || is_shown && holding.lives_in(function).iter().all(|life| !mir.precedes(life.site.op, op));
        let defect = is_live
            .then(|| emptied(layers, &holding.store, holding.resource().family(), holding.uses(), mir, op))
            .flatten();
        // What it is given by others may not be its to release.
        defects.extend(defect.map(|defect| defect.waits_if(Wait::Uncertain, || is_adopting)));
    }
    defects
}

pub(super) fn in_record<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let mut defects = Vec::new();
    if owner.elements {
        let (scope, element, span) = (Scope::Record(owner.record), Some(Step::Element), owner.release.span);
        let store = Store {
            owner: Owner { scope, name: owner.field },
            element,
            is_key: false,
            root: None,
            function: owner.destructor,
            span,
        };
        let uses = layers.owners.uses(&store, Family::Memory, Thoroughness::Everything);
        let clears = uses.drops.iter().map(|&(function, op)| (layers.index.mirs.of(function), op));
        let clears = clears.filter(|&(mir, op)| {
            mir.ops[op].evicted().is_some()
                && layers.lives.of(mir.id).is_empty()
                && uses.writes.iter().all(|write| write.0 != mir.id)
        });
        defects.extend(clears.filter_map(|(mir, op)| emptied(layers, &store, Family::Memory, &uses, mir, op)));
    }
    defects
}

/// Where a function finds the owner filled and sets it to null.
pub(super) fn tested_drops<'h, 'a>(
    layers: Layers<'a>,
    holding: &'h Holding<'a>,
) -> impl Iterator<Item = (FunctionId, OpId)> + use<'h, 'a> {
    holding.uses().drops.iter().copied().filter(move |&(function, op)| was_tested(layers.index.mirs.of(function), op))
}

/// Whether an operation runs only when the place that it writes was found not to be null.
fn was_tested(mir: &Mir, op: OpId) -> bool {
    let Some(place) = mir.ops[op].dest() else { return false };
    mir.cfg.guards(mir.ops[op].block).iter().any(|guard| {
        let test = mir.test(guard.block);
        let is_place = |tested| matches!(place.relate(&tested), Relation::Same | Relation::Inside(Step::Element));
        test.against_zero().is_some_and(is_place) && test.when_equal() != Some(guard.outcome)
    })
}

/// Whether a GPU library has been given the place on every path to the operation that writes it.
fn was_used(mir: &Mir, op: OpId) -> bool {
    let Some(place) = mir.ops[op].dest().filter(|place| !place.many) else { return false };
    let uses = |&other: &OpId| {
        mir.dominates(other, op)
            && mir.ops[other].call().is_some_and(|call| call.is_vendor && call.args.contains(&Operand::Path(place)))
    };
    mir.ops_on(place.base).iter().any(uses)
}

/// Whether the same stretch of code has just released another of the object's handles, and not after a failure.
fn follows_neighbour(holding: &Holding, mir: &Mir, op: OpId) -> bool {
    let guards = |op: OpId| {
        Vec::from_iter(mir.cfg.guards(mir.ops[op].block).into_iter().filter(|it| mir.tested_call(it.block).is_none()))
    };
    let is_beside = |release: &OwnerRelease| {
        release.function == mir.id && mir.dominates(release.op, op) && guards(release.op) == guards(op)
    };
    let is_made_together =
        |other: &&Holding| other.store.owner != holding.store.owner && other.store.function == holding.store.function;
    !guards(op).is_empty()
        && holding.neighbours().filter(is_made_together).any(|other| other.uses().releases.iter().any(is_beside))
}

/// Whether the function may itself have made the object that a place is in.
fn may_be_new(mir: &Mir, place: &AccessPath) -> bool {
    let object = place.prefix(0);
    object.as_local().is_some()
        && mir.ops_on(object.base).iter().any(|&op| mir.ops[op].dest() == Some(object) && mir.ops[op].call().is_some())
}

fn emptied<'a>(
    layers: Layers<'a>,
    store: &Store,
    family: Family,
    uses: &Uses,
    mir: &'a Mir<'a>,
    op: OpId,
) -> Option<Defect<'a>> {
    let query = layers.summaries.query();
    let holder = store.holder(mir.owner_in(&mir.ops[op].dest().or(mir.ops[op].evicted())?, &store.owner)?.0);
    let is_settled_before = |mir: &'a Mir<'a>, holder: AccessPath, op: OpId| {
        let releases_by_name = |(earlier, call): (OpId, &crate::mir::Call<'a>)| {
            earlier < op
                && mir
                    .target(call)
                    .functions()
                    .iter()
                    .any(|callee| uses.releases.iter().any(|it| it.function == *callee))
        };
        query.scan(mir, holder, family, |earlier| earlier < op).settles() || mir.calls().any(releases_by_name)
    };
    let by_caller = |caller: &crate::index::Point<'a>| {
        let outside = caller.call().and_then(|call| caller.mir.place_in_caller(call, (mir, 0), &holder));
        caller.mir.function.kind == FunctionKind::Constructor
            || outside.is_none_or(|it| is_settled_before(caller.mir, it, caller.op))
    };
    if mir.function.kind == FunctionKind::Constructor
        || mir.function.name == "operator="
        || is_settled_before(mir, holder, op)
        || layers.index.callers(mir.id).calls.iter().any(by_caller)
    {
        return None;
    }
    let fact = Field::Emptied { released: uses.releases.first().map(|release| release.span) };
    Some(Defect::within(mir, Fact::Field(fact), mir.ops[op].span, store.owner.name))
}

/// A function that releases the field on one path frees the object on another that has nothing to do with the field.
fn orphaned<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Option<Defect<'a>> {
    let (query, uses) = (layers.summaries.query(), holding.uses());
    let releases = holding.final_releases().filter(|it| !uses.destroyed && holding.lives_in(it.function).is_empty());
    releases.into_iter().find_map(|release| {
        let (mir, holder) = (layers.index.mirs.of(release.function), release.holder);
        let frees = |&&op: &&OpId| {
            let is_free = mir.ops[op].call().is_some_and(|call| call.api.is_some() || call.name == "delete");
            is_free
                && query
                    .effect(mir, op, &holder, holding.resource().family())
                    .effects()
                    .any(|it| matches!(it, Effect::Orphan))
        };
        let frees: Vec<OpId> = mir.ops_on(holder.base).iter().filter(frees).copied().collect();
        let is_after_release =
            |&op: &OpId| uses.releases.iter().any(|it| it.function == mir.id && mir.precedes(it.op, op));
        let asks_object = |op: OpId| {
            let guards = mir.cfg.guards(mir.ops[op].block);
            guards.iter().any(|guard| {
                mir.tested(mir.test(guard.block)).iter().any(|path| path.base == holder.base || path.is_lasting())
            })
        };
        let freed = frees
            .iter()
            .find(|&op| !is_after_release(op) && !asks_object(*op))
            .filter(|_| frees.iter().any(is_after_release))?;
        let fact = Field::Orphaned { freed: mir.ops[*freed].span, released: release.span };
        Some(Defect { symbol: holding.store.owner.name, ..Defect::of(holding.lives[0], Fact::Field(fact)) })
    })
}
