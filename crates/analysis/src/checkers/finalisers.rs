//! A Python field that a finaliser has been given, and that a method releases too.

use gpulint_ir::{Language, Span};

use super::Layers;
use super::defect::{Defect, DoubleRelease, Fact};
use crate::mir::OpId;
use crate::models::Role;
use crate::ownership::{Holding, Life, OwnerRelease};

pub(super) fn check<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Vec<Defect<'a>> {
    let [life] = holding.lives[..] else { return Vec::new() };
    let Some(owner) = finaliser(life) else { return Vec::new() };
    let is_by_hand = |it: &&OwnerRelease| {
        it.is_typed && it.is_certain && !it.is_deferred && it.api.is_some() && it.function != life.mir.id
    };
    let defect = |release: &OwnerRelease| {
        let fact = Fact::DoubleRelease(DoubleRelease::BesideOwner { noun: &life.resource().name, owner });
        Defect::within(layers.index.mirs.of(release.function), fact, release.span, holding.store.owner.name)
    };
    holding.uses().releases.iter().filter(is_by_hand).map(defect).collect()
}

/// The call that registers the handle's release, in a file that never calls one off.
fn finaliser(life: &Life) -> Option<Span> {
    let mir = life.mir;
    let registers = |op: OpId| mir.ops[op].call().is_some_and(|call| call.is(Role::AtExit)) && mir.is_sure(op);
    let release = life.releases.iter().find(|it| it.deferred && it.api.is_some() && registers(it.op))?;
    let is_called_off = ["detach", "unregister"].iter().any(|word| mir.program.file_names(mir.file(), word));
    (mir.language == Language::Python && !is_called_off).then_some(release.span)
}
