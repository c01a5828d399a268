//! Clean-ups that release one handle twice: through two fields that can both hold it, or in a class and in its base.

use gpulint_ir::{FunctionKind, Name};

use super::defect::{Defect, DoubleRelease, Fact};
use super::{Layers, misuse};
use crate::exec::{PathCondition, Start};
use crate::mir::{AccessPath, Base, Mir, OpId, OpKind, Operand, Step};
use crate::ownership::{Holding, OwnerRelease, real_misuses};
use crate::summary::{Origin, Subject};

pub(super) fn check<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Vec<Defect<'a>> {
    let (store, query, resource) = (holding.store, layers.summaries.query(), holding.resource());
    if store.owner.scope.record().is_none() || store.element.is_some() || resource.counted {
        return Vec::new();
    }
    let own = AccessPath::member(store.owner.name);
    let mut defects = Vec::from_iter(released_by_subclass(layers, holding));
    for &(function, next) in
        holding.uses().flows.iter().filter(|it| it.1.owner.scope == store.owner.scope && it.1.element.is_none())
    {
        let twin = AccessPath::member(next.owner.name);
        if !keeps_both(layers.index.mirs.of(function), store.owner.name, next.owner.name) {
            continue;
        }
        for release in holding.final_releases().filter(|release| release.holder.base == Base::This) {
            let mir = layers.index.mirs.of(release.function);
            let (start, condition, family) = (Start::entry(mir, 0), PathCondition::default(), resource.family());
            let flow = query.follow(
                mir,
                Subject { unit: 0, start, condition, holders: vec![own, twin], family, origin: Origin::Found },
            );
            // A flag may say which of the two owns it.
            let is_plain = |op: usize| {
                mir.cfg
                    .guards(mir.ops[op].block)
                    .iter()
                    .all(|it| mir.test(it.block).paths().all(|path| path == own || path == twin))
            };
            let misuses = real_misuses(mir, &flow, false);
            let twice =
                misuses.iter().filter(|it| it.is_release && is_plain(it.first.op) && it.op.is_some_and(is_plain));
            defects.extend(twice.map(|found| misuse::defect(layers, mir, resource, found)));
        }
    }
    defects
}

/// A subclass's destructor that releases the field and leaves it set for the destructor of the class that declares it.
fn released_by_subclass<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Option<Defect<'a>> {
    let (base, name) = (holding.store.owner.scope.record()?, holding.store.owner.name);
    let (query, own) = (layers.summaries.query(), AccessPath::member(name));
    let is_sure = |release: &&OwnerRelease| {
        let mir = layers.index.mirs.of(release.function);
        mir.function.kind == FunctionKind::Destructor
            && release.is_typed
            && release.holder == own
            && query.summary(mir, 0, own, holding.resource().family()).releases().any(|it| it.certain)
    };
    let class = |release: &OwnerRelease| layers.resolver.record_of_function(release.function);
    let releases = &holding.uses().releases;
    let again = releases.iter().filter(|it| class(it) == Some(base)).find(is_sure)?;
    let first = releases.iter().filter(|it| class(it) != Some(base)).find(is_sure)?;
    let mir = layers.index.mirs.of(first.function);
    let owner = layers.program.record(base).name_span;
    let fact = DoubleRelease::ByHand { release: &first.api?.name, owner, again: again.span };
    (!query.summary(mir, 0, own, holding.resource().family()).overwrites())
        .then(|| Defect::within(mir, Fact::DoubleRelease(fact), first.span, name))
}

/// Whether a function copies one field to the other, and changes neither afterwards.
fn keeps_both(mir: &Mir, own: Name, twin: Name) -> bool {
    mir.ops_naming(twin).iter().any(|&copy| {
        let OpKind::Copy { to, from: Operand::Path(from) } = mir.ops[copy].kind else { return false };
        let object = to.prefix(to.steps().len().saturating_sub(1));
        let changes =
            |&op: &OpId| (mir.ops[op].may_write(&from) || mir.ops[op].may_write(&to)) && mir.precedes(copy, op);
        (object.then(Step::Field(own)), object.then(Step::Field(twin))) == (from, to)
            && !to.many
            && !mir.ops_on(to.base).iter().any(changes)
    })
}
