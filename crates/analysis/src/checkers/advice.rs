//! The release to advise, where the project has a way of its own.

use super::Layers;
use super::defect::{Defect, Handle};
use crate::ownership::Life;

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
            (takes_it && (call.api.is_some() || call.args.len() <= 2)).then_some((it.span, call.name))
        })
    };
    let others = layers.lives.acquirers_in(life.mir.file()).iter().flat_map(|&id| layers.lives.of(id)).copied();
    let usual = release(life).or_else(|| others.filter(|other| maker(other) == maker(life)).find_map(release));
    Defect { handle: defect.handle.map(|handle| Handle { usual, ..handle }), ..defect }
}
