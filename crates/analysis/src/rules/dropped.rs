//! `unreleased-field` where an owner is emptied: set to null or cleared while it still holds live handles.

use gpulint_ir::{FunctionId, FunctionKind};

use super::{Found, UNRELEASED_FIELD};
use crate::fate::Want;
use crate::finding::Finding;
use crate::holders::{Owner, Scope, Store};
use crate::owners::{Asked, Upkeep};
use crate::view::{OpId, OpKind};

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    let mut findings = found.each_holding(|holding| {
        // An owner with no release at all is told once, at its acquisition.
        let applies = holding.is_released() && !holding.adopts();
        if applies { emptied(found, holding.store.owner, holding.upkeep()) } else { Vec::new() }
    });
    findings.extend(found.each_releaser(|releaser| {
        let owner = Owner { scope: Scope::Record(releaser.record), name: releaser.field };
        let store = Store {
            owner,
            element: Some(crate::path::Step::Element),
            root: None,
            function: releaser.destructor,
            span: releaser.release.span,
        };
        if releaser.elements {
            emptied(found, owner, &engine.upkeep(&store, Want::Memory, Asked::Everything))
        } else {
            Vec::new()
        }
    }));
    findings
}

fn emptied(found: &Found, owner: Owner, upkeep: &Upkeep) -> Vec<Finding> {
    let engine = found.engine;
    let judge = |&(function, op): &(FunctionId, OpId)| {
        let view = engine.view(function);
        let releasers: Vec<FunctionId> = upkeep.releases.iter().map(|release| release.function).collect();
        let helps = |(id, call): (OpId, &crate::view::Call)| {
            id < op
                && call.api.is_none()
                && crate::naming::suggests_clean_up(call.name)
                && !engine.models.is_vendor_call(call.name)
        };
        let delegates = view.calls().any(|(id, call)| {
            helps((id, call))
                || id < op && engine.target(&view, call).functions().iter().any(|callee| releasers.contains(callee))
        });
        // Emptying it after a failed acquisition loses nothing.
        let acquires = view.calls().any(|(id, call)| id < op && call.api.is_some_and(|api| !api.acquires.is_empty()));
        let cleared = matches!(view.ops[op].kind, OpKind::Evict(_));
        let fills = cleared && (acquires || upkeep.is_written_by(function) && !engine.is_clean_up(function));
        if delegates || fills || view.function.kind == FunctionKind::Constructor || view.function.name == "operator=" {
            return None;
        }
        let finding = Finding::new(
            &UNRELEASED_FIELD,
            view.ops[op].span,
            &owner.name,
            format!("`{}` is emptied without releasing what it holds", owner.name),
        )
        .label("the handle is lost here")
        .with(upkeep.releases.first().map(|release| release.span), "elsewhere it is released like this")
        .help("release it first");
        Some(finding.within(engine, function))
    };
    upkeep.drops.iter().filter_map(judge).collect()
}
