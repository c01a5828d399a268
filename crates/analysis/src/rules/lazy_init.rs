//! `unguarded-lazy-init`: shared state that two threads can both find empty and both fill.

use std::sync::Arc;

use gpulint_ir::{End, Language, Storage};

use super::{Found, UNGUARDED_LAZY_INIT, described};
use crate::finding::Finding;
use crate::guards::Point;
use crate::handles::Life;
use crate::models::Role;
use crate::owners::Holding;
use crate::path::Path;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    found
        .each_holding(|holding| holding.lives.iter().find_map(|life| judge(found, holding, life)).into_iter().collect())
}

fn judge<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>, life: &Life<'a>) -> Option<Finding> {
    let (engine, view) = (found.engine, &life.view);
    let root = holding.store.root.filter(|root| root.storage == Storage::Static && !view.is_main())?;
    let (op, _) = life.kept_at?;
    let leads = view.graph.towards(vec![view.ops[life.site.op].block], |_| false);
    let shared =
        |path: &Path| engine.lasting_variable(view, path).is_some_and(|variable| variable.storage == Storage::Static);
    // The test may be on the result of a lookup in the shared container.
    let looks_up = |path: &Path| {
        view.ops[..op].iter().any(|other| {
            other.dest() == Some(*path)
                && other.inputs().iter().any(|input| engine.owner_in(view, input, &holding.store.owner).is_some())
        })
    };
    let written = |path: &Path| {
        view.ops.iter().any(|other| other.dest().is_some_and(|dest| dest.base == path.base))
            || engine.owner_in(view, path, &holding.store.owner).is_some()
    };
    let check = view.graph.order.iter().find_map(|&block| match view.body.blocks[block].end {
        End::Branch { then, otherwise, span, .. } if leads[then] != leads[otherwise] => {
            view.tests[block].paths().any(|path| shared(&path) && written(&path) || looks_up(&path)).then_some(span)
        }
        _ => None,
    })?;
    if engine.is_guarded(view, op) {
        return None;
    }
    let racers = engine.racers(&Point { view: Arc::clone(view), op });
    let by_thread = view.calls().find(|(_, call)| call.is(Role::ThreadId)).map(|(op, _)| view.ops[op].span);
    let by_thread = by_thread.or(view
        .function
        .params
        .iter()
        .any(|param| param.ty.name.ends_with("thread::id"))
        .then_some(view.function.name_span));
    // Entries under different keys do not collide in a Python dictionary, and Rust would not allow it.
    let threads = racers.spawns.first().map(Point::span).or(by_thread.filter(|_| view.language == Language::C));
    let (resource, symbol) = (found.resource(life), holding.store.owner.name);
    let message = format!("{} is made on first use with no lock", described(resource, &symbol));
    let finding = Finding::new(&UNGUARDED_LAZY_INIT, view.ops[life.site.op].span, &symbol, message)
        .label("two threads can both get here")
        .with(root.declaration, "shared by all threads")
        .with(check, "both can pass this test")
        .with(threads, "several threads are at work")
        .help("fill it under a mutex or a once-guard");
    Some(finding.within(engine, view.id).pedantic_if(threads.is_none()))
}
