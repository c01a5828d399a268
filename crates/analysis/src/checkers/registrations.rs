//! Registrations of memory that the function does not own. They may be undone under any other name for the pointer,
//! so they are judged by who could undo them at all.

use super::defect::{Defect, Fact, Unreleased, Wait};
use super::{Layers, harm};
use crate::mir::{Base, Mir};
use crate::models::{Api, Family};
use crate::ownership::Life;
use crate::summary::Escape;

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let is_unfollowed = |life: &&&Life| life.escape == Some(Escape::Registered);
    let judge = |life: &&'a Life<'a>| {
        let symbol = if is_never_undone(layers, life) { life.symbol } else { missed_by_class(layers, life)? };
        let defect = Defect { symbol, ..Defect::of(life, Fact::Unreleased(Unreleased::Registered)) };
        Some(defect.doubtful_if(true).waits_if(Wait::RunsOnce, || harm::is_made_once(layers, life)))
    };
    layers.lives.of(mir.id).iter().filter(is_unfollowed).filter_map(judge).collect()
}

fn undoes(life: &Life, api: &Api) -> bool {
    let models = life.mir.models;
    api.releases.iter().any(|&(id, _)| models.resource(id).name == life.resource().name)
}

fn is_never_undone(layers: Layers, life: &Life) -> bool {
    // A macro may paste the call's name together.
    let calls_it = |&id: &gpulint_ir::FunctionId| {
        life.mir.of(id).calls().any(|(_, call)| call.api.is_some_and(|api| undoes(life, api)))
    };
    !layers.index.is_used(life.mir.language, |api| undoes(life, api))
        && !layers.deallocators.releasers_in(life.mir.file()).iter().any(calls_it)
}

/// The member whose storage it is, if neither the class nor that member's own undoes any registration.
fn missed_by_class<'a>(layers: Layers<'a>, life: &Life<'a>) -> Option<gpulint_ir::Name> {
    let (mir, holder) = (life.mir, life.site.holder.filter(|holder| holder.base == Base::This)?);
    let (position, member) = holder.fields().next()?;
    let records = [mir.record?, mir.record_at(&holder.prefix(position + 1))?];
    let unregisters = |&id: &gpulint_ir::FunctionId| {
        let is_registration = |site: &crate::ownership::ReleaseSite| {
            layers.models.resource(site.resource).family() == Family::Registration
        };
        layers.deallocators.may_release(id) && layers.deallocators.sites(mir.of(id)).iter().any(is_registration)
    };
    let lineages = records.map(|record| layers.resolver.lineage(record));
    let mut members =
        lineages.iter().flat_map(|lineage| lineage.iter()).flat_map(|&record| layers.resolver.members(record));
    let asks_helper = |&id: &gpulint_ir::FunctionId| {
        let method = mir.of(id);
        layers.deallocators.may_release(id)
            && method.calls().any(|(_, call)| method.target(call).functions().iter().any(unregisters))
    };
    (!members.any(|id| unregisters(id) || asks_helper(id))).then_some(member)
}
