//! A method that releases what the destructor releases too, and a caller that runs both.

use gpulint_ir::{FunctionId, FunctionKind, Language};

use super::defect::{Defect, DoubleRelease, Fact};
use super::{Layers, misuse};
use crate::exec::Start;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, is_positional};
use crate::models::Resource;
use crate::ownership::{OwningRecord, real_misuses};
use crate::summary::{Origin, Subject};

pub(super) fn check<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let Some(&(id, _)) = owner.api.releases.first() else { return Vec::new() };
    let (resource, query) = (layers.models.resource(id), layers.summaries.query());
    if !owner.release.certain || owner.elements || resource.counted || resource.outlasts_release {
        return Vec::new();
    }
    // One that writes to the object may be telling the destructor.
    let only_releases = |&&id: &&FunctionId| {
        layers.program.function(id).kind == FunctionKind::Method && layers.deallocators.may_release(id) && {
            let mir = layers.index.mirs.of(id);
            let summary = query.summary(mir, 0, owner.holder, resource.family());
            summary.releases().any(|release| release.certain)
                && !summary.overwrites()
                && !mir.ops.iter().any(|op| op.dest().is_some_and(|to| to.base == Base::This))
        }
    };
    let judge = |method: FunctionId, caller: &Point<'a>| {
        let Point { mir, op } = *caller;
        let holder = mir.place_in_caller(caller.call()?, (mir.of(method), 0), &owner.holder)?;
        let (start, condition) = (Start::at(mir, op), query.executor().terms(mir).before(mir, op));
        let subject = Subject {
            unit: mir.unit_of(op),
            start,
            condition,
            holders: vec![holder],
            family: resource.family(),
            origin: Origin::Found,
        };
        let found = real_misuses(mir, &query.follow(mir, subject), false);
        Some(misuse::defect(layers, mir, resource, found.first()?))
    };
    let methods = layers.resolver.members(owner.record).iter().filter(only_releases);
    if layers.program.language(owner.record.file) != Language::C {
        return methods.filter_map(|&id| before_finaliser(layers, owner, resource, layers.index.mirs.of(id))).collect();
    }
    let calls = methods.flat_map(|&method| layers.index.callers(method).calls.iter().map(move |call| (method, call)));
    calls.filter_map(|(method, caller)| judge(method, caller)).collect()
}

/// Outside C++ nothing ends an object but its finaliser or `Drop`, so that runs after any method that users call.
fn before_finaliser<'a>(
    layers: Layers<'a>,
    owner: &OwningRecord,
    resource: &'static Resource,
    mir: &'a Mir<'a>,
) -> Option<Defect<'a>> {
    let summary = layers.summaries.query().summary(mir, 0, owner.holder, resource.family());
    let release = summary.releases().next()?;
    let gives_self = |call: &Call| call.args.iter().any(|it| it.path() == Some(&AccessPath::new(Base::This)));
    let is_helper = || {
        let mut others = layers.resolver.members(owner.record).iter().filter(|&&id| id != mir.id);
        others.any(|&id| layers.index.names(id, &mir.function.name))
    };
    let record = layers.program.record(owner.record);
    let symbol = if is_positional(&owner.field) { record.name } else { owner.field };
    let fact =
        DoubleRelease::ByHand { release: &release.api?.name, owner: record.name_span, again: owner.release.span };
    (!summary.escapes() && !mir.calls().any(|(_, call)| gives_self(call)) && !is_helper())
        .then(|| Defect::within(mir, Fact::DoubleRelease(fact), release.span, symbol))
}
