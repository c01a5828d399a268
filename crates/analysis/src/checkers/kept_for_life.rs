//! Resources that programs make at the start and never end, such as process groups.

use super::defect::{Defect, EarlyExit, Fact, Unreleased, Wait};
use super::{Layers, harm};
use crate::mir::{Call, Mir, Operand};
use crate::models::Role;

/// Only one that a function uses and then drops is worth a default finding.
pub(super) fn judged<'a>(layers: Layers<'a>, mir: &Mir<'a>, defect: Defect<'a>) -> Defect<'a> {
    let Some(handle) = defect.handle.filter(|handle| handle.resource.kept_for_life) else { return defect };
    if !matches!(defect.fact, Fact::Unreleased(Unreleased::Lost(_)) | Fact::EarlyExit(EarlyExit::Lost { .. })) {
        return defect.waits_if(Wait::OnePerProcess, || true);
    }
    // Every process must join in making one, even if it has no use for it.
    let made = mir.calls().find(|&(op, _)| mir.ops[op].span == defect.at);
    let is_unused =
        made.is_none_or(|(op, call)| call.dest.is_none_or(|group| mir.uses_after(op, group).next().is_none()));
    let is_host_only =
        |value: &Operand| matches!(value, Operand::Constant(name) if layers.models.name_is(name, Role::HostOnly));
    // A release with no argument ends them all.
    let ends_all = |call: &Call| {
        let releases = call.api.into_iter().flat_map(|api| &api.releases);
        call.args.is_empty() && releases.into_iter().any(|it| layers.models.resource(it.0).name == handle.resource.name)
    };
    defect
        .waits_if(Wait::Benign, || is_unused || made.is_some_and(|(_, call)| call.args.iter().any(is_host_only)))
        .waits_if(Wait::RunsOnce, || mir.calls().any(|(_, call)| call.is(Role::StartsProcess) || ends_all(call)))
        .waits_if(Wait::InTestOrSample, || harm::is_test_or_sample(layers, mir.id))
}
