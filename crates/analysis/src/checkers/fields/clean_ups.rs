//! What an owner's clean-ups show about a field that they seem to miss.

use gpulint_ir::{End, FunctionId, FunctionKind, Name, RecordId};

use super::is_lent;
use crate::checkers::Layers;
use crate::mir::{Guard, Mir, OpId, Scope};
use crate::ownership::{Holding, Life, OwnerRelease, ReleaseSite};

/// The functions that release other handles of the same record, or ones made by the same function. The most thorough
/// comes first.
pub(crate) fn sibling_clean_ups<'a>(layers: Layers<'a>, holding: &Holding<'a>) -> Vec<FunctionId> {
    let store = holding.store;
    let is_related = |other: &&Holding| match store.owner.scope {
        _ if other.store.owner == store.owner && other.store.element == store.element => false,
        Scope::Record(_) | Scope::File(_) => true,
        Scope::Function(..) => false,
        Scope::Unknown => other.store.function == store.function && other.store.root.is_some() == store.root.is_some(),
    };
    let mut releases: Vec<(FunctionId, bool)> = Vec::new();
    for other in holding.neighbours().filter(is_related) {
        let mut functions: Vec<_> = other.final_releases().filter(|it| it.is_direct).map(|it| it.function).collect();
        functions.dedup();
        releases.extend(functions.into_iter().map(|function| (function, other.store.function == store.function)));
    }
    releases.extend(layers.raii.of_scope(store.owner.scope).map(|owner| (owner.destructor, false)));
    releases.sort_unstable();
    // A file's globals may have nothing to do with each other, unless they are made together or released with many.
    let counts = |group: &&[(FunctionId, bool)]| {
        let is_clean_up = layers.lives.of(group[0].0).is_empty();
        store.owner.scope.record().is_some() || is_clean_up && (group.len() > 2 || group.iter().any(|it| it.1))
    };
    let mut groups: Vec<_> = releases.chunk_by(|left, right| left.0 == right.0).filter(counts).collect();
    groups.sort_by_key(|group| {
        let (id, kind) = (group[0].0, layers.program.function(group[0].0).kind);
        (!layers.lives.of(id).is_empty(), std::cmp::Reverse(group.len()), kind != FunctionKind::Destructor)
    });
    groups.iter().map(|group| group[0].0).collect()
}

/// Whether a clean-up ends the context or the parent that the handle was made in, whenever there is one to end.
pub(super) fn takes_it_along<'a>(layers: Layers<'a>, clean_up: FunctionId, life: &Life<'a>) -> bool {
    let (mir, product) = (layers.index.mirs.of(clean_up), &life.site.product);
    let made = life.mir.ops[life.site.op].call();
    let parent = made.and_then(|call| call.given_at(call.api?.parent?)).map(|parent| life.mir.symbol(&parent));
    mir.calls().any(|(op, call)| {
        let Some(api) = call.api else { return false };
        let given: Vec<_> = api.releases.iter().filter_map(|&(_, at)| call.given_at(at)).collect();
        let is_own_test = |guard: &crate::mir::Guard| {
            let test = mir.test(guard.block);
            test.paths().any(|path| given.contains(&path))
                || matches!(test, crate::mir::Test::Configured(_))
                || mir.cfg.loop_at(guard.block).is_some()
                || mir.tested_call(guard.block).is_some()
                || test.against_zero().is_some_and(|it| it.is_bare())
        };
        api.frees(product.resource, product.maker) && mir.cfg.guards(mir.ops[op].block).iter().all(is_own_test)
            || given.iter().any(|path| Some(mir.symbol(path)) == parent)
    })
}

/// Whether the field is in a union, and something releases another member of that.
pub(super) fn is_released_as_twin(layers: Layers, record: RecordId, name: Name) -> bool {
    let (program, language) = (layers.program, layers.program.language(record.file));
    let members = Vec::from_iter(program.record(record).fields.iter().filter(|it| it.in_union).map(|it| it.name));
    let releases = |id: FunctionId| {
        let is_twin =
            |site: &ReleaseSite| site.holder.last_field().is_some_and(|(_, it)| it != name && members.contains(&it));
        layers.deallocators.may_release(id) && layers.deallocators.sites(layers.index.mirs.of(id)).iter().any(is_twin)
    };
    members.contains(&name)
        && layers.index.naming_in(language, &members, &program.includers(record.file)).into_iter().any(releases)
}

/// Whether the function that fills it releases it further on its ordinary way, and not to back out.
pub(super) fn is_released_in_passing(holding: &Holding, life: &Life) -> bool {
    let mir = life.mir;
    let is_passed = |release: &OwnerRelease| {
        let (block, earlier) = (mir.ops[release.op].block, mir.cfg.guards(mir.ops[life.site.op].block));
        // A check that would have thrown lies on the ordinary way, and so does a test of the handle itself.
        let is_check = |guard: &Guard| {
            !earlier.contains(guard)
                && mir.tested_call(guard.block).is_some()
                && mir.test(guard.block).against_zero() != life.site.holder
                && !mir.cfg.is_failure_exit(guard)
        };
        let is_label = |above: usize| {
            mir.cfg.predecessors[above].iter().any(|&it: &usize| matches!(mir.body.blocks[it].end, End::Jump(..)))
        };
        mir.precedes(life.site.op, release.op)
            && !mir.cfg.guards(block).iter().any(is_check)
            && !mir.cfg.dominators(block).take_while(|&above| above != mir.ops[life.site.op].block).any(is_label)
            && mir.body.blocks[block].handler == mir.body.blocks[mir.ops[life.site.op].block].handler
            && mir.cfg.straight_from(block).all(|it| !matches!(mir.body.blocks[it].end, End::Jump(..) | End::Throw(_)))
            && mir.cfg.last_return(0).is_some_and(|last| mir.cfg.reaches(block, last))
    };
    holding.uses().releases.iter().filter(|release| release.function == mir.id).any(is_passed)
}

/// The chance that something releases the handle before its object ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Chance {
    None,
    Fair,
}

/// For a record whose destructor does not reach the release. `None` if the release is the object's real clean-up.
pub(super) fn left_to_chance<'a>(layers: Layers<'a>, holding: &Holding<'a>) -> Option<Chance> {
    let record = holding.store.owner.scope.record()?;
    let destructor =
        layers.index.mirs.of(*layers.resolver.members_of_kind(record, FunctionKind::Destructor).first()?);
    let releases_others = layers.raii.of(record).is_some_and(|owner| owner.field != holding.store.owner.name);
    let is_lifelong = holding.lives.iter().all(|life| is_lent(life));
    let chance = |release: &OwnerRelease| {
        let function = layers.program.function(release.function);
        let is_member = layers.resolver.members(record).contains(&release.function);
        let is_unused =
            || !layers.resolver.is_virtual(release.function) && layers.index.callers(release.function).is_unused();
        let refills = || {
            layers.lives.of(release.function).iter().any(|life| {
                life.stores.iter().any(|it| it.owner.scope == holding.store.owner.scope)
                    && !is_last_step(life.mir, release)
            })
        };
        let only_this = || {
            holding.neighbours().all(|other| {
                other.store.owner == holding.store.owner
                    || other.uses().releases.iter().all(|it| it.function != release.function)
            })
        };
        match () {
            () if function.kind == FunctionKind::Destructor
                || destructor.calls().any(|(_, call)| function.name == call.name) =>
            {
                None
            }
            () if !is_member => (function.record.is_none_or(|_| function.kind == FunctionKind::Free)
                && is_unused()
                && destructor.ops.is_empty())
            .then_some(Chance::None),
            () if releases_others
                && (refills()
                    || is_unused()
                        && only_this()
                        && !is_last_step(layers.index.mirs.of(release.function), release)) =>
            {
                Some(Chance::None)
            }
            () if is_lifelong && (is_unused() || !is_unconditional(layers, release)) => Some(Chance::None),
            () => releases_others.then_some(Chance::Fair),
        }
    };
    holding
        .final_releases()
        .try_fold(Chance::None, |all, release| Some(if chance(release)? == Chance::Fair { Chance::Fair } else { all }))
}

/// Whether the function releases it whenever it is there, and not only after an error.
fn is_unconditional(layers: Layers, release: &OwnerRelease) -> bool {
    let mir = layers.index.mirs.of(release.function);
    release.is_certain
        && mir.cfg.guards(mir.ops[release.op].block).iter().all(|guard| mir.tested_call(guard.block).is_none())
}

/// Whether the function works with the handle and then releases it, as `end` does with what `begin` has made.
fn is_last_step(mir: &Mir, release: &OwnerRelease) -> bool {
    let uses = |&op: &OpId| {
        let is_wait = mir.ops[op].call().and_then(|call| mir.work(call)).is_some_and(|work| work.waits.is_some());
        let is_work = mir.ops[op].call().is_some_and(|it| it.is_vendor);
        is_work && !is_wait && mir.ops[op].inputs().contains(&release.holder) && mir.precedes(op, release.op)
    };
    let refills =
        |&op: &OpId| op > release.op && mir.ops[op].call().is_some() && mir.ops[op].may_write(&release.holder);
    let ops = mir.ops_on(release.holder.base);
    ops.iter().any(uses) && !ops.iter().any(refills)
}
