//! The release to advise, where the project has a way of its own.

use gpulint_ir::{FunctionId, Language, Span};

use super::Layers;
use super::defect::{Defect, Handle};
use crate::mir::{Base, Operand};
use crate::models::Position;
use crate::ownership::{Life, ReleaseSite};

/// Advises the call with which the same file gives back what it gets in the same way.
pub(super) fn as_in_file<'a>(layers: Layers<'a>, life: &Life<'a>, defect: Defect<'a>) -> Defect<'a> {
    let maker = |life: &Life<'a>| (life.mir.ops[life.site.op].call().map(|call| call.name), life.site.product.resource);
    let release = |other: &Life<'a>| {
        let mut plain = other.releases.iter().filter(|it| {
            !it.deferred && it.api.is_some_and(|api| layers.models.suits(api, life.site.product.resource))
        });
        plain.find_map(|it| {
            let call = other.mir.ops[it.op].call()?;
            // A clean-up that is given more than the handle, or its whole object, is no release of this one.
            let takes_it = call.args.iter().filter_map(|it| it.path()).any(|it| Some(*it) == other.site.holder);
            (takes_it && (call.api.is_some() || call.args.len() <= 2)).then_some((Some(it.span), call.name))
        })
    };
    let others = || layers.lives.released_in(life.mir.file(), life.site.product.resource);
    let usual = release(life)
        .or_else(|| others().filter(|other| maker(other) == maker(life)).find_map(release))
        .or_else(|| beside_wrapper(layers, life));
    let misaddressed = misaddressed(layers, life);
    Defect { handle: defect.handle.map(|handle| Handle { usual, misaddressed, ..handle }), ..defect }
}

/// A release in the same file that takes a handle, and is given the address of this one's variable.
fn misaddressed<'a>(layers: Layers<'a>, life: &Life<'a>) -> Option<Span> {
    let (own, holder) = (life.mir, life.site.holder.filter(|_| life.mir.language == Language::C)?);
    let files = if holder.as_local().is_some() { &[][..] } else { &[own.file()] };
    let others = layers.index.naming_in(Language::C, &[life.symbol], files).into_iter();
    let may_reach = |id| holder.base != Base::This || layers.program.function(id).record.is_some();
    let others = others.filter(|&id| may_reach(id) && layers.deallocators.may_release(id)).map(|id| own.of(id));
    std::iter::once(own).chain(others).find_map(|mir| {
        let is_it = |site: &&ReleaseSite| {
            let call = mir.ops[site.op].call().filter(|_| site.holder == holder);
            call.is_some_and(|call| {
                let mut positions = call.api.into_iter().flat_map(|api| &api.releases);
                positions.any(|it| matches!(it.1, Position::Argument(at) if matches!(call.args.get(at), Some(Operand::Address(_)))))
            })
        };
        layers.deallocators.sites(mir).iter().find(is_it).map(|site| mir.ops[site.op].span)
    })
}

/// The one function, in the file and scope of the wrapper that gave the handle, that takes such a handle back.
fn beside_wrapper<'a>(layers: Layers<'a>, life: &Life<'a>) -> Option<(Option<Span>, &'a str)> {
    let (mir, program) = (life.mir, layers.program);
    let wrapper = *mir.target(mir.ops[life.site.op].call()?).certain_functions().first()?;
    let takes_back = |&id: &FunctionId| {
        let (own, other) = (program.function(wrapper), program.function(id));
        let suits = |site: &ReleaseSite| {
            mir.of(id).ops[site.op]
                .call()
                .and_then(|it| it.api)
                .is_some_and(|api| layers.models.suits(api, life.site.product.resource))
        };
        (own.record, &own.scope) == (other.record, &other.scope)
            && layers.deallocators.releases_parameter(id)
            && layers.lives.of(id).is_empty()
            && layers.deallocators.sites(mir.of(id)).iter().any(suits)
    };
    let mut found = layers.resolver.functions_of(wrapper.file).filter(takes_back).map(|id| program.function(id));
    let first = found.next()?;
    found.all(|other| other.name == first.name).then_some((None, first.name.as_str()))
}
