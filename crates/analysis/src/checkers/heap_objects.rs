//! An object on the heap whose destructor releases is itself a handle: `new` acquires, and `delete` releases.

use gpulint_ir::{FunctionId, FunctionKind, Language, RecordId};

use super::defect::{Defect, Fact, Unreleased};
use super::{Layers, leaks, local_objects};
use crate::bounds;
use crate::mir::{AccessPath, Base, Mir, OpId, Target};
use crate::models::Family;
use crate::ownership::{Cause, Life, OwningRecord, Site};

/// With more files than this that name the type, it is not looked for.
const MAX_FILES: usize = 200;

pub(super) fn check<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let (program, name) = (layers.program, layers.program.record(owner.record).name);
    let mut files = program.files_naming(Language::C, &name);
    if program.language(owner.record.file) != Language::C
        || layers.resolver.bounds.check(owner.destructor, bounds::USERS, files.len() > MAX_FILES)
    {
        return Vec::new();
    }
    let is_made = |text: &str| {
        let is_new = |at: usize| {
            text[..at]
                .trim_end_matches(|it: char| it.is_alphanumeric() || "_:".contains(it))
                .trim_end()
                .ends_with("new")
        };
        crate::index::identifiers(text, &name).any(is_new)
    };
    files.retain(|&file| is_made(program.text(file)));
    let makers =
        layers.index.naming_in(Language::C, &[name], &files).into_iter().filter(|&id| is_made(program.code(id)));
    let judge_all = |mir: &'a Mir<'a>| mir.calls().filter_map(move |(op, _)| judge(layers, owner, mir, op));
    makers.map(|id| layers.index.mirs.of(id)).flat_map(judge_all).collect()
}

fn judge<'a>(layers: Layers<'a>, owner: &OwningRecord, mir: &'a Mir<'a>, op: OpId) -> Option<Defect<'a>> {
    let (call, query) = (mir.ops[op].call().filter(|call| call.api.is_none())?, layers.summaries.query());
    let Target::Construct { heap: true, record: Some(record), constructors, .. } = mir.target(call) else {
        return None;
    };
    let holder =
        call.dest.filter(|dest| *record == owner.record && dest.as_local().is_some() && !mir.is_temporary(dest))?;
    let memory = layers.models.find(Language::C, "malloc")?.acquires.first()?.0;
    let site = Site::new(mir, op, memory, "new", Some(holder));
    let life = Life::follow(&query, mir, &site, std::slice::from_ref(&site));
    if !life.releases.is_empty() {
        let is_filled = layers.lives.any_acquires(constructors);
        return local_objects::on_exit(layers, owner.record, &life, "delete").filter(|_| is_filled);
    }
    let loss = life.loss.filter(|loss| loss.cause == Cause::Never && !life.doubtful)?;
    // An object may register or delete itself.
    let keeps_itself = |&id: &FunctionId| {
        let summary = query.summary(mir.of(id), 0, AccessPath::new(Base::This), Family::Memory);
        summary.effects().any(|effect| !matches!(effect, crate::summary::Effect::Use))
    };
    let mut methods = mir.calls().filter(|(_, call)| call.receiver.is_some_and(|on| on.base == holder.base));
    let has_unseen_base = layers.resolver.bases(owner.record).any(|base| layers.resolver.record_of(base).is_none());
    let field = holder.then(crate::mir::Step::Field(owner.field));
    let hands_over = |(op, call): (OpId, &crate::mir::Call<'a>)| {
        let callees = mir.target(call).functions();
        callees.is_empty()
            || callees.iter().any(keeps_itself)
            || query.effect(mir, op, &field, Family::Memory).settles()
    };
    let gives_this = |&record: &RecordId| {
        let all = layers.resolver.members_of_kind(record, FunctionKind::Constructor);
        all.into_iter().flat_map(|id| &mir.of(id).ops).any(|op| {
            let this = AccessPath::new(Base::This);
            op.call().map_or(op.inputs().contains(&this), |call| call.args.iter().any(|it| it.path() == Some(&this)))
        })
    };
    if has_unseen_base
        || layers.resolver.lineage(owner.record).iter().any(gives_this)
        || constructors.iter().any(keeps_itself)
        || methods.any(hands_over)
    {
        return None;
    }
    let fact =
        Unreleased::Object { record: layers.program.record(owner.record).name, released: owner.release.span, loss };
    Some(leaks::judged(layers, &life, loss, Defect::within(mir, Fact::Unreleased(fact), life.span(), life.symbol)))
}
