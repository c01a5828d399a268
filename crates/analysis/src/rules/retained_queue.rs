//! `retained-queue`: a queue made for one call or test, given to a library that keeps every queue it sees.

use gpulint_ir::{FunctionKind, Language};

use super::{Found, RETAINED_QUEUE};
use crate::fate::{DEPTH, Want};
use crate::finding::Finding;
use crate::models::Role;
use crate::path::Val;
use crate::view::{Call, Graph, View};

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let findings = found.each_function(found.using(Language::Python, |api| api.is(Role::MakesQueue)), |view| {
        judge(found, view).into_iter().collect()
    });
    if findings.is_empty() || is_drained(found) { Vec::new() } else { findings }
}

fn is_drained(found: &Found) -> bool {
    let engine = found.engine;
    let drains = |call: &Call| {
        let through_object = || {
            call.receiver
                .and_then(|on| engine.dotted(&on))
                .and_then(|on| engine.models.find(Language::Python, &format!("{on}::{}", call.name)))
        };
        call.api.or_else(through_object).is_some_and(|api| api.is(Role::DrainsQueues))
    };
    engine
        .using(Language::Python, |api| api.is(Role::DrainsQueues))
        .into_iter()
        .any(|id| engine.view(id).calls().any(|(_, call)| drains(call)))
}

fn judge<'a>(found: &Found<'_, 'a>, view: &View<'a>) -> Option<Finding> {
    let engine = found.engine;
    let decorated = |word: &str| view.function.attributes.iter().any(|attribute| attribute.name.contains(word));
    let keeps = |call: &Call| {
        engine
            .program
            .imported(view.file(), call.path)
            .iter()
            .any(|full| engine.models.module_is(full, Role::KeepsQueue))
    };
    view.calls().filter(|(_, call)| call.is(Role::MakesQueue) && !decorated("cache")).find_map(|(op, call)| {
        let (queue, in_loop) = (call.dest?, Graph::loops(view.body, view.ops[op].block).next().is_some());
        let copies = engine.scan(view, &(op + 1..view.ops.len()).collect::<Vec<_>>(), &queue, Want::Handle, DEPTH).copies;
        let lasts = queue.as_local().is_none() || view.function.kind == FunctionKind::Initializer && !in_loop;
        let is_queue = |value: &Val| matches!(value, Val::Path(path) if *path == queue || view.is_temporary(&queue) && copies.first() == Some(path));
        let (given, user) = view.calls().find(|(_, other)| !lasts && other.args.iter().any(is_queue) && keeps(other))?;
        let symbol = engine.symbol(view, &queue);
        let library = user.path.split("::").next().unwrap_or_default();
        let finding = Finding::new(&RETAINED_QUEUE, view.ops[op].span, &symbol, format!("each queue made here is kept by `{library}` until the process exits"))
            .label("a new queue each time")
            .with(view.ops[given].span, "the library keeps it from here on, with its events and their memory")
            .help("share one queue, pass a device instead, or call `dpctl.utils.SequentialOrderManager.clear()` when done");
        let repeats = in_loop || decorated("parametrize") || !found.is_short_lived(view.id) && !view.is_main();
        Some(finding.within(engine, view.id).pedantic_if(!repeats))
    })
}
