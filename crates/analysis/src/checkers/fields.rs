//! Owners that never release what they are given.

mod clean_ups;

use gpulint_ir::{Dialect, FunctionId, FunctionKind, Language, RecordId, Storage};

pub(super) use clean_ups::sibling_clean_ups;
use clean_ups::{Chance, is_released_as_twin, is_released_in_passing, left_to_chance, takes_it_along};

use super::defect::{Defect, Fact, Field, Fold, Keeper, Named, Unreleased, Wait};
use super::{Layers, advice, harm, immortal, leaks, switched_off, unreached};
use crate::heuristics;
use crate::index::Point;
use crate::mir::{AccessPath, Base, OpId, OpKind, Operand, Scope, Step, Variable, is_positional};
use crate::models::Kind;
use crate::ownership::{Group, Holding, Life, OwnerRelease};
use crate::summary::Escape;

/// With more fields of one kind missed than this, it is one decision.
const MAX_ALIKE: usize = 6;

pub(super) fn check<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Vec<Defect<'a>> {
    let (store, uses) = (holding.store, holding.uses());
    let is_destructor = |release: &OwnerRelease| {
        release.is_typed && layers.program.function(release.function).kind == FunctionKind::Destructor
    };
    if uses.destroyed
        || uses.is_bounded
        || uses.releases.iter().any(is_destructor)
        || holding.lives.iter().all(|life| life.is_scratch)
    {
        return Vec::new();
    }
    let chance = if holding.is_released() { left_to_chance(layers, holding) } else { Some(Chance::None) };
    let Some(chance) = chance else { return Vec::new() };
    let mut siblings = sibling_clean_ups(layers, holding);
    // One that releases it in order to fill it again has not missed it.
    siblings
        .retain(|&id| holding.lives_in(id).is_empty() || holding.uses().releases.iter().all(|it| it.function != id));
    // Where its neighbours are released by hand, only that place or the acquirer could have passed it to an owner.
    let matters = |function: FunctionId| {
        siblings.is_empty()
            || function == store.function
            || siblings.contains(&function)
            || layers.program.function(function).kind == FunctionKind::Destructor
    };
    // A class that makes a handle and has a destructor keeps the duty, wherever its methods show the handle.
    let record = store.owner.scope.record().filter(|&it| holding.lives.iter().all(|life| life.mir.record == Some(it)));
    let destructors =
        record.map(|it| layers.resolver.members_of_kind(it, FunctionKind::Destructor)).unwrap_or_default();
    let is_shown = |function: FunctionId| {
        !destructors.is_empty()
            && holding.lives.iter().all(|life| life.mir.language == Language::C)
            && layers.program.function(function).kind != FunctionKind::Destructor
            && !siblings.contains(&function)
            && holding.is_only_shown_by(function)
            && !destructors.iter().any(|&id| layers.index.names(id, &layers.program.function(function).name))
    };
    // A finaliser that names the field was written to release it, so other code only borrows it.
    let is_left_to_finaliser = || {
        let members = store.owner.scope.record().map_or(&[][..], |record| layers.resolver.members(record));
        members.iter().any(|&id| layers.program.function(id).never_runs && layers.index.names(id, &store.owner.name))
    };
    if holding.escapes().any(|function| matters(function) && !is_shown(function)) && !is_left_to_finaliser() {
        return Vec::new();
    }
    let lives = holding.lives.iter().copied().filter(|life| {
        !life.is_scratch
            && (answers_for(layers, holding, life) || is_left_to_finaliser())
            && !leaks::lasts_with_context(layers, life)
    });
    let (lent, kept): (Vec<&Life>, Vec<&Life>) = lives.partition(|life| is_lent(life));
    let first = kept.into_iter().min_by_key(|life| life.mir.is_main());
    let defects = lent.into_iter().map(|life| borrowed(layers, holding, life));
    let defects = defects.chain(first.map(|life| unreleased(layers, holding, life, &siblings)));
    defects.map(|defect| defect.waits_if(Wait::Conditional, || chance == Chance::Fair)).collect()
}

/// A handle left with several owners needs only one of them to release it, and is told under the best known.
fn answers_for<'a>(layers: Layers<'a>, holding: &Holding<'a>, life: &Life<'a>) -> bool {
    let first = life.stores.iter().min_by_key(|store| (store.is_key, store.owner.scope == Scope::Unknown));
    let others = life.stores.iter().filter(|store| store.owner != holding.store.owner);
    // A table only records what callers hold, if they get the handle and have a way to give it back.
    let is_callers = || {
        let members = life.mir.record.map_or(&[][..], |record| layers.resolver.members(record));
        let is_ledger = life.kept_at.is_none_or(|(op, _)| life.mir.ops[op].call().is_some() && op != life.site.op)
            && holding.store.owner.scope.record().is_none_or(|record| Some(record) != life.mir.record);
        holding.store.is_key
            || is_ledger
            || is_carved(life)
            || members.iter().any(|&member| layers.deallocators.releases_parameter(member))
    };
    first.is_some_and(|first| first.owner == holding.store.owner)
        && !(life.is_returned && is_callers())
        && others
            .filter_map(|store| layers.owners.holding(life, store))
            .all(|it| !it.is_released() && it.escapes().next().is_none())
}

/// Whether what the owner gets is a pointer that moves through the block, and not the handle itself.
fn is_carved(life: &Life) -> bool {
    let mir = life.mir;
    let is_computed = |op: OpId| matches!(mir.ops[op].kind, OpKind::Compute { .. });
    let moves = |value: &AccessPath| {
        value.as_local().is_some()
            && mir.ops_on(value.base).iter().any(|&op| is_computed(op) && mir.ops[op].dest() == Some(*value))
    };
    life.kept_at.is_some_and(|(op, _)| match &mir.ops[op].kind {
        OpKind::Copy { from, .. } | OpKind::Insert { value: from, .. } => from.path().is_some_and(moves),
        _ => is_computed(op),
    })
}

/// Whether the function computes another pointer from it.
fn is_offset(life: &Life) -> bool {
    let uses = life.site.holder.into_iter().flat_map(|holder| life.mir.uses_after(life.site.op, holder));
    uses.into_iter().any(|op| matches!(life.mir.ops[op].kind, OpKind::Compute { .. }))
}

/// A local handle that a callee put into a field.
fn is_lent(life: &Life) -> bool {
    let by_callee = life.kept_at.is_none_or(|(op, _)| op != life.site.op && life.mir.ops[op].call().is_some());
    by_callee && life.site.holder.is_some_and(|holder| holder.as_local().is_some() && !life.mir.is_temporary(&holder))
}

fn borrowed<'a>(layers: Layers<'a>, holding: &Holding<'a>, life: &Life<'a>) -> Defect<'a> {
    let store = holding.store;
    let fact = Unreleased::Borrowed { owner: store.owner.name, taken: life.stores[0].span };
    Defect::of(life, Fact::Unreleased(fact))
        .doubtful_if(true)
        .waits_if(Wait::OnePerProcess, || store.root.is_some())
        // The owner may work its way back to the handle, and the function may release it on a path that was not followed.
        .waits_if(Wait::Uncertain, || {
            life.resource().is_mapping() && is_offset(life)
                || !life.releases.is_empty()
                || matches!(life.escape, Some(Escape::Bound(_)))
        })
        .waits_if(Wait::Uncertain, || store.owner.scope == Scope::Unknown || life.site.product.ambiguous)
        .waits_if(Wait::RunsOnce, || harm::runs_once(layers, Point { mir: life.mir, op: life.site.op }))
        .waits_if(Wait::OnePerProcess, || {
            store.owner.scope.record().is_some_and(|it| immortal::is_immortal(layers, it))
        })
}

fn unreleased<'a>(layers: Layers<'a>, holding: &Holding<'a>, life: &Life<'a>, siblings: &[FunctionId]) -> Defect<'a> {
    let (store, record) = (holding.store, holding.store.owner.scope.record());
    let instances = record.map_or(&[][..], |record| layers.statics.instances(record));
    let own = instances
        .iter()
        .filter(|it| it.destroyed || life.mir.language != Language::C || !is_only_lent(layers, it.variable));
    let mut variables = store.root.into_iter().chain(own.map(|instance| instance.variable));
    if let Some(variable) =
        variables.find(|root| root.storage == Storage::ThreadLocal).filter(|_| siblings.is_empty() || record.is_none())
    {
        return thread_local(holding, life, variable);
    }
    let named = |&id: &FunctionId| -> Named { (layers.resolver.qualified_name(id), layers.resolver.name_span(id)) };
    let mut clean_ups: Vec<FunctionId> = super::emptied::tested_drops(layers, holding).map(|(id, _)| id).collect();
    let has_evidence = !siblings.is_empty() || !clean_ups.is_empty();
    clean_ups.extend(
        record.into_iter().flat_map(|record| layers.resolver.members_of_kind(record, FunctionKind::Destructor)),
    );
    // Nobody writes `Drop` but to release something.
    let has_evidence = has_evidence || life.mir.language == Language::Rust && !clean_ups.is_empty();
    // A table in a Python object's field is part of that object.
    let outer = life.mir.record.filter(|_| {
        record.is_none()
            && life.mir.language == Language::Python
            && life.kept_at.is_some_and(|(_, place)| place.base == Base::This || life.mir.is_temporary(&place))
    });
    let finalisers = outer.into_iter().flat_map(|it| layers.resolver.members_of_kind(it, FunctionKind::Destructor));
    let may_look_it_up =
        |&id: &FunctionId| layers.deallocators.releases(id) && layers.index.names(id, &store.owner.name);
    let is_missed = outer.is_some_and(|it| !layers.resolver.members(it).iter().any(may_look_it_up));
    let finalisers = Vec::from_iter(finalisers.filter(|&id| is_missed && layers.deallocators.releases(id)));
    let has_evidence = has_evidence || !finalisers.is_empty();
    clean_ups.extend(finalisers);
    let keeper = keeper(layers, holding, life);
    let lasts_a_run = keeper == Keeper::Cell;
    let fact = Field::Missed {
        keeper,
        has_many: store.element == Some(Step::Element) && life.kept_at.is_some_and(|(_, place)| place.many),
        stored: life.stores[0].span,
        // One that also fills the object only makes room, and is named if there is no better.
        siblings: siblings
            .iter()
            .enumerate()
            .take_while(|&(at, &id)| at == 0 || at < 4 && layers.lives.of(id).is_empty())
            .map(|(_, id)| named(id))
            .collect(),
        clean_ups: clean_ups.iter().take(4).map(named).collect(),
        also_made: holding.lives.iter().take(6).map(|other| other.span()).collect(),
    };
    // A process-wide context that keeps most of what it makes does so on purpose.
    let is_deliberate =
        is_per_device(layers, holding) && holding.neighbours().filter(|it| !it.is_released()).nth(MAX_ALIKE).is_some();
    let has_evidence = has_evidence && !is_deliberate;
    let is_inside_context = || {
        let outer = life.kept_at.into_iter().flat_map(|(_, path)| life.mir.owners(&path)).map(|(outer, _)| outer.scope);
        let mut outer = outer.filter(|&scope| scope != store.owner.scope && scope != Scope::Unknown);
        outer.any(|scope| {
            layers.owners.of(Group::Scope(scope)).first().is_some_and(|other| is_per_device(layers, other))
        })
    };
    let is_bounded = || {
        store.root.is_some()
            || instances.iter().any(|it| it.single)
            || is_per_device(layers, holding)
            || is_inside_context()
    };
    let symbol = if is_positional(&store.owner.name) { life.symbol } else { store.owner.name };
    let defect = advice::as_in_file(layers, life, Defect { symbol, ..Defect::of(life, Fact::Field(fact)) })
        .doubtful_if(!has_evidence)
        .waits_if(Wait::FreedWithContext, || {
            harm::follows_reset(life) || siblings.iter().any(|&id| takes_it_along(layers, id, life))
        })
        .waits_if(Wait::Conditional, || holding.lives.iter().all(|life| is_released_in_passing(holding, life)))
        .waits_if(Wait::Uncertain, || life.site.product.ambiguous && life.resource().kind == Kind::PinnedMemory)
        .waits_if(Wait::Uncertain, || record.is_some_and(|it| is_released_as_twin(layers, it, store.owner.name)))
        .waits_if(Wait::OnePerProcess, || !has_evidence && !lasts_a_run && is_bounded())
        .waits_if(Wait::Uncertain, || !has_evidence && !lasts_a_run && record.is_none())
        .waits_if(Wait::RunsOnce, || {
            life.mir.is_main() && !lasts_a_run || holding.lives.iter().all(|life| harm::is_made_once(layers, life))
        })
        .waits_if(Wait::OnePerProcess, || {
            record.is_some_and(|it| super::singletons::is_one_per_process(layers, it))
                && !life.mir.is_in_loop(life.site.op)
        })
        .waits_if(Wait::OnePerProcess, || record.is_some_and(|it| immortal::is_immortal(layers, it)))
        .waits_if(Wait::OnePerProcess, || {
            !has_evidence && clean_ups.is_empty() && record.is_some_and(|it| immortal::is_never_ended(layers, it))
        })
        .waits_if(Wait::SwitchedOff, || {
            holding.lives.iter().all(|it| switched_off::is_switched_off(it.mir, it.site.op))
        })
        .waits_if(Wait::Unreached, || holding.lives.iter().all(|life| unreached::is_unreached(layers, life.mir.id)));
    let fold = record.map(|_| (Fold::Fields(store.function.file, life.site.product.resource), MAX_ALIKE));
    Defect { fold, ..defect }
}

/// Whether a C-family pointer is only ever set to objects that are kept elsewhere.
fn is_only_lent(layers: Layers, pointer: Variable) -> bool {
    let users = layers.index.naming(Language::C, &[pointer.name], &|_| true);
    let sources = users.into_iter().map(|id| layers.index.mirs.of(id)).flat_map(|mir| {
        let writes = mir.ops_naming(pointer.name).iter().map(move |&op| &mir.ops[op]);
        let writes =
            writes.filter(move |op| op.dest().is_some_and(|to| to.is_bare() && mir.symbol(&to) == pointer.name));
        writes.map(|op| &op.kind).filter(|kind| !matches!(kind, OpKind::Copy { from: Operand::Int(0), .. }))
    });
    let is_borrowed =
        |kind: &OpKind| matches!(kind, OpKind::Copy { from, .. } if from.path().is_some_and(|it| it.is_lasting()));
    let mut sources = sources.peekable();
    sources.peek().is_some() && sources.all(is_borrowed)
}

fn keeper<'a>(layers: Layers<'a>, holding: &Holding<'a>, life: &Life<'a>) -> Keeper {
    match holding.store.owner.scope {
        Scope::File(_) if harm::is_made_by_each_run(layers, life) => Keeper::Cell,
        scope => scope.record().map_or(Keeper::Plain, |record| keeper_of(layers, record)),
    }
}

pub(super) fn keeper_of(layers: Layers, record: RecordId) -> Keeper {
    if layers.program.dialect(record.file) != Dialect::Cython {
        return Keeper::Plain;
    }
    let mut members = layers.resolver.members(record).iter().map(|&id| layers.program.function(id));
    members.find(|it| it.never_runs).map_or(Keeper::Cython, |it| Keeper::DeadFinaliser(it.name_span))
}

fn thread_local<'a>(holding: &Holding<'a>, life: &Life<'a>, variable: Variable) -> Defect<'a> {
    let fact = Fact::ThreadLocal { stored: holding.store.span };
    Defect::within(life.mir, fact, variable.declaration, variable.name).about(life)
}

/// An object that makes a context usually lasts as long as the process.
fn is_per_device<'a>(layers: Layers<'a>, holding: &Holding<'a>) -> bool {
    holding.store.owner.scope.record().is_some_and(|record| {
        holding.neighbours().any(|other| other.resource().is_context())
            || heuristics::is_per_device_type(&layers.program.record(record).name)
    })
}
