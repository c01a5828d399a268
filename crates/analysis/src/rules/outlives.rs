//! `handle-outlives-thread`: a per-thread owner's handle, copied into something that another thread may use later.

use gpulint_ir::{FunctionId, Language, Storage};

use super::{Found, HANDLE_OUTLIVES_THREAD};
use crate::fate::{DEPTH, Want};
use crate::finding::Finding;
use crate::holders::{Scope, Standing, Store};
use crate::lasting::Releaser;
use crate::path::{Base, Path, Step};
use crate::view::View;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    found.each_releaser(|releaser| {
        let per_thread = engine
            .instances(releaser.record)
            .into_iter()
            .filter(|instance| instance.variable.storage == Storage::ThreadLocal && instance.destroyed);
        let judge = |instance: crate::lasting::Instance| {
            let variable = instance.variable;
            let (base, users) = match instance.local {
                Some((function, local)) => (Base::Static(function, local), vec![function]),
                None => (
                    Base::Global(variable.name),
                    engine.naming(engine.program.language(releaser.record.file), &[variable.name]),
                ),
            };
            let holder = Path::new(base).then(Step::Field(releaser.field));
            let stores: Vec<Store> = users
                .iter()
                .flat_map(|&user| {
                    let view = engine.view(user);
                    let all: Vec<usize> = (0..view.ops.len()).collect();
                    kept(found, &view, &all, &holder, 2)
                })
                .collect();
            let (store, serious) = stores
                .iter()
                .filter(|store| store.owner.scope != Scope::Record(releaser.record))
                .map(|store| (store, is_used_at_end(found, store)))
                .max_by_key(|&(_, serious)| serious)?;
            Some(finding(releaser, variable, store).pedantic_if(!serious))
        };
        per_thread.filter_map(judge).collect()
    })
}

/// The owners that a handle is copied into, here or by the callers that it is returned to.
fn kept<'a>(found: &Found<'_, 'a>, view: &View<'a>, ops: &[usize], holder: &Path, depth: u8) -> Vec<Store> {
    let engine = found.engine;
    let fate = engine.scan(view, ops, holder, Want::Handle, DEPTH);
    let mut stores = Vec::new();
    for copy in &fate.copies {
        let span = view.ops.iter().find(|op| op.dest() == Some(*copy)).map_or(view.function.name_span, |op| op.span);
        match engine.standing(view, 0, copy, true) {
            Standing::Owned if copy.base_local().is_none() => stores.extend(engine.store(view, copy, span)),
            Standing::Out if copy.base == Base::Return && depth > 0 => {
                stores.extend(kept_by_callers(found, view.id, copy, depth - 1))
            }
            _ => {}
        }
    }
    stores.retain(|store| store.root.is_none_or(|root| root.storage != Storage::ThreadLocal));
    stores
}

fn kept_by_callers<'a>(found: &Found<'_, 'a>, function: FunctionId, result: &Path, depth: u8) -> Vec<Store> {
    let engine = found.engine;
    let of_caller = |caller: &crate::guards::Point<'a>| {
        let Some(dest) = caller.view.ops[caller.op].dest().map(|dest| dest.join(result.steps())) else {
            return Vec::new();
        };
        match engine.standing(&caller.view, 0, &dest, true) {
            Standing::Owned if dest.base_local().is_none() => {
                engine.store(&caller.view, &dest, caller.span()).into_iter().collect()
            }
            _ => kept(found, &caller.view, &(caller.op + 1..caller.view.ops.len()).collect::<Vec<_>>(), &dest, depth),
        }
    };
    engine.callers(function).unwrap_or_default().iter().flat_map(of_caller).collect()
}

/// A global outlasts every thread, and an object may be destroyed on any.
fn is_used_at_end(found: &Found, store: &Store) -> bool {
    let engine = found.engine;
    let Scope::Record(record) = store.owner.scope else { return store.root.is_some() };
    let mentions = |destructor: FunctionId| {
        let view = engine.view(destructor);
        let gives = |call: &crate::view::Call| {
            call.api.is_some_and(|api| engine.is_gpu_release(api)) || view.language != Language::C
        };
        view.calls().any(|(op, call)| {
            gives(call)
                && view.ops[op]
                    .inputs()
                    .iter()
                    .any(|input| input.last_field().is_some_and(|(_, name)| name == store.owner.name))
        })
    };
    engine.destructors(record).into_iter().any(mentions)
}

fn finding(releaser: &Releaser, variable: crate::holders::Variable, store: &Store) -> Finding {
    let message = format!(
        "the handle in `{}` is released when its thread exits, but `{}` keeps a copy",
        variable.name, store.owner.name
    );
    Finding::new(&HANDLE_OUTLIVES_THREAD, variable.declaration, &variable.name, message)
        .label("destroyed with its thread")
        .with(releaser.release.span, "released here")
        .with(store.span, "kept here, where it can outlast the thread")
        .help("lend handles from a pool that lives as long as the process, or share their ownership with whatever keeps them")
}
