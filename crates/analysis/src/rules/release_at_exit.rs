//! `release-at-exit`: a destructor that calls the GPU runtime after it may have shut down.

use gpulint_ir::{End, FunctionKind, Language, Region, Storage};

use super::{Found, RELEASE_AT_EXIT};
use crate::finding::Finding;
use crate::lasting::{Instance, Releaser};
use crate::models::Role;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    found.each_releaser(|releaser| {
        if engine.program.language(releaser.record.file) != Language::C {
            return Vec::new();
        }
        engine
            .instances(releaser.record)
            .iter()
            .filter(|instance| instance.destroyed)
            .map(|instance| judge(found, releaser, instance))
            .collect()
    })
}

fn judge<'a>(found: &Found<'_, 'a>, releaser: &Releaser<'a>, instance: &Instance) -> Finding {
    let (engine, variable) = (found.engine, instance.variable);
    let destructor = engine.view(releaser.destructor);
    let fails_loudly = destructor
        .graph
        .order
        .iter()
        .any(|&block| matches!(destructor.body.blocks[block].end, End::Throw(_) | End::Halt))
        || (0..destructor.ops.len()).any(|op| engine.ending(&destructor, op).is_some())
        || destructor.ops[releaser.release.op].dest().is_some_and(|status| {
            destructor.calls().any(|(_, call)| {
                call.api.is_none()
                    && call.args.first().and_then(|first| first.path()) == Some(&status)
                    && !engine.models.is_vendor_call(call.name)
            })
        });
    let fails_loudly = fails_loudly || destructor.calls().any(|(_, call)| call.is(Role::Asserts));
    let tolerates = crate::naming::has_stem(engine.code_of(destructor.id), &["unloading", "deinitiali"]);
    // Statics die in the reverse order of their making, so one whose constructor started the runtime dies before it.
    let constructors = engine.members_of_kind(releaser.record, FunctionKind::Constructor);
    let starts_runtime = instance.single && constructors.iter().any(|&id| !found.survey.lives(id).is_empty());
    let unconditional =
        releaser.release.certain || destructor.body.blocks[destructor.ops[releaser.release.op].block].in_loop.is_some();
    let serious = match (variable.storage, instance.local) {
        // These run before the runtime's own teardown, unless the device was reset.
        (Storage::ThreadLocal, _) => fails_loudly && !instance.single,
        // A function's static is built before the runtime starts only if nothing had to start it first.
        (_, Some((function, _))) => {
            let view = engine.view(function);
            let first = view.calls().all(|(op, call)| {
                view.ops[op].span.start > variable.declaration.start
                    || view.ops[op].region == Region::Once && call.args.is_empty()
            });
            let singleton = view.record == Some(releaser.record);
            fails_loudly && !starts_runtime && (singleton || first && view.function.params.is_empty())
        }
        (_, None) => {
            fails_loudly
                || !starts_runtime && !releaser.api.name.starts_with("cuda") && !releaser.api.name.starts_with("hip")
        }
    };
    let message =
        format!("`{}` calls `{}` from its destructor, after `main` has returned", variable.name, releaser.api.name);
    let finding = Finding::new(&RELEASE_AT_EXIT, variable.declaration, &variable.name, message)
        .label("destroyed at exit, when the runtime may be gone")
        .with(releaser.release.span, "released here")
        .help("allocate it with `new` and never delete it, or release it from a shutdown function that runs before `main` returns");
    let finding = instance.local.into_iter().fold(finding, |finding, (function, _)| finding.within(engine, function));
    finding.pedantic_if(!serious || tolerates || !unconditional).doubtful_if(instance.local.is_some())
}
