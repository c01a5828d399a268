//! Mistakes in moving a handle out of its owner: a release of the emptied field, a forgotten owner that holds more
//! than the handle, and a second owner beside one that is still dropped.

use gpulint_ir::{Language, Storage};

use super::{DOUBLE_RELEASE, Found, UNRELEASED_FIELD};
use crate::fate::{DEPTH, Want};
use crate::finding::Finding;
use crate::holders::Scope;
use crate::lasting::Releaser;
use crate::models::Role;
use crate::path::{Base, Path, Step, Val};
use crate::view::{OpKind, View};

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    found.each_releaser(|releaser| {
        let mut findings: Vec<Finding> = emptied(found, releaser).into_iter().collect();
        if engine.program.language(releaser.record.file) == Language::Rust {
            let members = engine.members(releaser.record);
            let consuming =
                members.iter().filter(|&&id| engine.program.function(id).consumes_self).map(|&id| engine.view(id));
            findings.extend(
                consuming.filter_map(|view| {
                    forgotten(found, releaser, &view).or_else(|| second_owner(found, releaser, &view))
                }),
            );
        }
        findings
    })
}

fn field(name: gpulint_ir::Name) -> Path {
    Path::new(Base::This).then(Step::Field(name))
}

fn emptied<'a>(found: &Found<'_, 'a>, releaser: &Releaser<'a>) -> Option<Finding> {
    let (view, holder) = (found.engine.view(releaser.destructor), field(releaser.field));
    let release = releaser.release.op;
    view.ops[release].call().filter(|call| call.args.contains(&Val::Path(holder)))?;
    let last_write = view.ops[..release].iter().rfind(|op| op.dest() == Some(holder))?;
    let unavoidable = last_write.block == view.ops[release].block
        || !crate::view::Graph::from(view.body, view.body.units[0].entry, |block| block == last_write.block)
            [view.ops[release].block];
    if !unavoidable || !matches!(last_write.kind, OpKind::Copy { from: Val::Int(0), .. }) {
        return None;
    }
    let message = format!("`{}` is emptied before it is released, so its handle leaks", releaser.field);
    let finding = Finding::new(&UNRELEASED_FIELD, releaser.release.span, &releaser.field, message)
        .label("this is given null")
        .with(last_write.span, "emptied here")
        .help("release the value that was taken out of the field");
    Some(finding.within(found.engine, view.id))
}

fn forgotten<'a>(found: &Found<'_, 'a>, releaser: &Releaser<'a>, view: &View<'a>) -> Option<Finding> {
    let engine = found.engine;
    let this = Val::Path(Path::new(Base::This));
    let (op, _) = view.calls().find(|(_, call)| call.is(Role::Forgets) && call.args.first() == Some(&this))?;
    let owns = |about: &&'a gpulint_ir::Field| {
        let layers = engine
            .field_type(releaser.record, about)
            .filter(|typed| !typed.ty.reference && typed.ty.pointers == 0)
            .into_iter()
            .flat_map(|typed| engine.layers(typed));
        let drops = |layer| {
            engine.record_of(layer).is_some_and(|record| engine.program.record(record).has_destructor)
                || engine.type_is(layer, Role::GpuObject)
        };
        about.storage == Storage::Automatic && layers.into_iter().any(drops)
    };
    let moved_out = |name| {
        let within = |value: &Val| value.path().is_some_and(|path| path.prefix(1) == field(name));
        let reads = |call: &crate::view::Call<'a>| {
            (matches!(call.name, "read" | "drop_in_place" | "as_ptr") || crate::naming::suggests_release(call.name))
                && call.args.iter().any(within)
        };
        view.ops.iter().any(|op| op.dest() == Some(field(name)) || op.call().is_some_and(reads))
    };
    let lost =
        engine.program.record(releaser.record).fields.iter().filter(owns).find(|about| !moved_out(about.name))?;
    let message = format!("forgetting `self` also forgets `{}`, which is then never released", lost.name);
    let finding = Finding::new(&UNRELEASED_FIELD, view.ops[op].span, &lost.name, message)
        .label("no field is dropped")
        .with(lost.span, "this owns a resource of its own")
        .help("wrap `self` in `ManuallyDrop` and drop the other fields in place");
    Some(finding.within(engine, view.id))
}

fn second_owner<'a>(found: &Found<'_, 'a>, releaser: &Releaser<'a>, view: &View<'a>) -> Option<Finding> {
    let (engine, holder) = (found.engine, field(releaser.field));
    let whole = |path: &Path| *path == Path::new(Base::This);
    let copy = view.ops.iter().rfind(|op| op.inputs().contains(&holder) && op.call().is_none())?;
    let (before, after) =
        (view.graph.towards(vec![copy.block], |_| false), crate::view::Graph::from(view.body, copy.block, |_| false));
    let disarmed = view.ops.iter().filter(|op| before[op.block] || after[op.block]).any(|op| {
        op.dest().is_some_and(|dest| dest.base == Base::This)
            || op.inputs().iter().any(whole) && op.call().is_none_or(|call| call.receiver.is_none())
    });
    let fate = engine.scan(view, &view.ops_of(0), &holder, Want::Memory, DEPTH);
    if disarmed || fate.rewrites {
        return None;
    }
    let stores = fate.copies.iter().filter_map(|copy| engine.store(view, copy, view.function.name_span));
    let mut owners = stores.filter_map(|store| {
        if let Scope::Record(record) = store.owner.scope { Some((record, store.owner.name)) } else { None }
    });
    let (record, _) =
        owners.find(|&(record, name)| engine.releaser(record).is_some_and(|other| other.field == name))?;

    let message = format!(
        "`{}` goes into a new `{}` while `self` is still dropped, so it is released twice",
        releaser.field,
        engine.program.record(record).name
    );
    let finding = Finding::new(&DOUBLE_RELEASE, copy.span, &releaser.field, message)
        .label("copied into a second owner here")
        .with(releaser.release.span, "released here when `self` is dropped")
        .help("call `mem::forget(self)` or use `ManuallyDrop` once the handle has moved");
    Some(finding.within(engine, view.id))
}
