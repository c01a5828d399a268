//! `overwritten-handle` in an owner's assignment operator or `reset`, which takes a new handle over the old one.

use gpulint_ir::{FunctionKind, Language};

use super::{Found, OVERWRITTEN_HANDLE};
use crate::facts::Facts;
use crate::fate::{DEPTH, Want};
use crate::finding::Finding;
use crate::lasting::Releaser;
use crate::path::{Base, Path, Step, Val};
use crate::view::{OpKind, View};

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    found.each_releaser(|releaser| {
        let assigns = |&&id: &&_| {
            let function = engine.program.function(id);
            function.kind == FunctionKind::Method && matches!(function.name.as_str(), "operator=" | "reset" | "assign")
        };
        let applies = !releaser.elements && engine.program.language(releaser.record.file) == Language::C;
        let members = engine.members(releaser.record);
        members
            .iter()
            .filter(|id| applies && assigns(id))
            .filter_map(|&id| judge(found, releaser, &engine.view(id)))
            .collect()
    })
}

fn judge<'a>(found: &Found<'_, 'a>, releaser: &Releaser<'a>, view: &View<'a>) -> Option<Finding> {
    let (engine, field) = (found.engine, Path::new(Base::This).then(Step::Field(releaser.field)));
    let write =
        view.ops.iter().position(|op| matches!(op.kind, OpKind::Copy { to, from: Val::Path(_) } if to == field))?;
    let before: Vec<usize> = (0..write).collect();
    let fate = engine.scan(view, &before, &field, Want::Memory, DEPTH);
    // `this->~T()`, or an assertion that it is empty.
    let otherwise = view.calls().any(|(op, call)| {
        op < write && (call.name.starts_with('~') || crate::naming::has_stem(call.name, &["assert", "check", "expect"]))
    });
    let is_empty = |facts: &Facts| facts.is_zero(view.terms(), Val::Path(field)) == Some(true);
    let only_if_empty = is_empty(&view.facts_before(write)) || is_empty(&view.terms().on_entry[view.ops[write].block]);
    if fate.settles() || fate.rewrites || !fate.copies.is_empty() || otherwise || only_if_empty {
        return None;
    }
    let message =
        format!("`{}` takes a new handle into `{}` without releasing the old one", view.function.name, releaser.field);
    let finding = Finding::new(&OVERWRITTEN_HANDLE, view.ops[write].span, &releaser.field, message)
        .label("overwritten here")
        .with(releaser.release.span, "the destructor releases it, so the object owns it")
        .help(format!("call `{}` on the old one first, or swap the two", releaser.api.name));
    Some(finding.within(engine, view.id))
}
