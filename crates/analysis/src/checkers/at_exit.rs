//! A destructor that calls the GPU runtime after it may have shut down.

use gpulint_ir::{End, FunctionId, FunctionKind, Global, Language, Region, Storage};

use super::Layers;
use super::defect::{Defect, Fact, Wait};
use super::switched_off::has_optional_release;
use crate::exec::Callees;
use crate::mir::{AccessPath, Mir, Op, Operand};
use crate::models::{Family, Role};
use crate::ownership::{Instance, OwningRecord};
use crate::resolve::Typed;

pub(super) fn check<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let is_c = layers.program.language(owner.record.file) == Language::C;
    let instances = if is_c { layers.statics.instances(owner.record) } else { &[] };
    instances
        .iter()
        .filter(|it| it.destroyed && !is_never_filled(layers, it))
        .map(|instance| judge(layers, owner, instance))
        .collect()
}

/// Whether it is a smart pointer that only its own file could fill, and no code there names it.
fn is_never_filled<'a>(layers: Layers<'a>, instance: &Instance) -> bool {
    let (program, name, declared) = (layers.program, instance.variable.name, instance.variable.declaration);
    let is_empty_pointer = |global: &'a Global| {
        let typed = Typed::new(&global.ty, declared.file, &global.scope);
        global.span == declared
            && global.internal
            && typed.is_some_and(|it| layers.resolver.type_is(it, Role::SmartPointer))
    };
    let names_it = |id: FunctionId| !layers.index.mirs.of(id).ops_naming(name).is_empty();
    program.items(declared.file).globals.iter().any(is_empty_pointer)
        && program.functions_named(declared.file, name).is_empty()
        && !layers.index.naming_in(Language::C, &[name], &program.includers(declared.file)).into_iter().any(names_it)
}

/// Whether a failed release throws, asserts or stops the program.
fn fails_loudly<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, owner: &OwningRecord) -> bool {
    let (query, status) = (layers.summaries.query(), mir.ops[owner.release.op].dest().map(Operand::Path));
    mir.cfg.order.iter().any(|&block| matches!(mir.body.blocks[block].end, End::Throw(_) | End::Halt))
        || mir.calls().any(|(op, call)| {
            let control = query.control(mir, op, &|_| None);
            call.is(Role::Asserts)
                || control.halts
                || control.throws
                || mir.is_unseen(call) && call.args.first() == status.as_ref() && status.is_some()
        })
}

fn judge<'a>(layers: Layers<'a>, owner: &OwningRecord, instance: &Instance) -> Defect<'a> {
    let (variable, destructor) = (instance.variable, layers.index.mirs.of(owner.destructor));
    let is_loud = fails_loudly(layers, destructor, owner);
    let tolerates = destructor
        .tests()
        .any(|test| test.constant().is_some_and(|code| layers.models.name_is(&code, Role::Unrecoverable)));
    // Statics die in the reverse order of their making, so one whose constructor started the runtime dies before it.
    let constructors = layers.resolver.members_of_kind(owner.record, FunctionKind::Constructor);
    let starts_runtime = instance.single && layers.lives.any_acquires(&constructors);
    let is_serious = match (variable.storage, instance.local) {
        // These run before the runtime's own teardown, unless the device was reset.
        (Storage::ThreadLocal, _) => is_loud && !instance.single,
        // A function's static is built before the runtime starts only if nothing had to start it first.
        (_, Some((function, _))) => {
            let mir = layers.index.mirs.of(function);
            let is_first = mir.calls().all(|(op, call)| {
                mir.ops[op].span.start > variable.declaration.start
                    || mir.ops[op].region == Region::Once && call.args.is_empty()
            });
            is_loud
                && !starts_runtime
                && (mir.record == Some(owner.record) || is_first && mir.function.params.is_empty())
        }
        // The runtime's own calls fail quietly once it is gone. Other libraries' crash.
        (_, None) => is_loud || !starts_runtime && layers.models.error_slot(&owner.api.name).is_none(),
    };
    // A shutdown function that the program calls may leave the destructor with nothing to do.
    let may_be_shut_down = || {
        let query = layers.summaries.query();
        layers.resolver.members(owner.record).iter().any(|&id| {
            let releases = || {
                query
                    .summary(layers.index.mirs.of(id), 0, AccessPath::member(owner.field), Family::Memory)
                    .releases()
                    .next()
                    .is_some()
            };
            let is_called =
                || layers.index.callers(id).calls.iter().any(|caller| caller.mir.record != Some(owner.record));
            id != owner.destructor && layers.lives.of(id).is_empty() && releases() && is_called()
        })
    };
    let is_unconditional = owner.release.certain || destructor.is_in_loop(owner.release.op);
    let fact = Fact::AtExit { release: &owner.api.name, released: owner.release.span };
    let container = instance.local.map(|(function, _)| layers.resolver.qualified_name(function)).unwrap_or_default();
    Defect { container, ..Defect::new(fact, variable.declaration, variable.name, Language::C) }
        .doubtful_if(instance.local.is_some())
        .waits_if(Wait::Benign, || !is_serious || tolerates)
        .waits_if(Wait::Conditional, || !is_unconditional && may_be_shut_down())
        .waits_if(Wait::Conditional, || is_emptied(layers, instance))
        .waits_if(Wait::Conditional, || has_optional_release(layers, owner))
}

/// Whether the program has a way to empty the container or smart pointer, other than to fill it again.
fn is_emptied(layers: Layers, instance: &Instance) -> bool {
    let (name, home) = (instance.variable.name, instance.variable.declaration.file);
    let empties = |id: FunctionId| {
        let mir = layers.index.mirs.of(id);
        let is_it = |path: AccessPath| path.is_static() && path.last_field().is_none() && mir.symbol(&path) == name;
        let fills = |op: &Op| op.dest().is_some_and(is_it) && op.region != Region::Once;
        mir.ops.iter().any(|op| op.emptied().is_some_and(is_it))
            && !mir.ops.iter().any(fills)
            && (mir.function.kind == FunctionKind::Destructor || mir.is_main() || !layers.index.callers(id).is_unused())
    };
    let is_internal = |it: &Global| it.span == instance.variable.declaration && it.internal;
    let users = || match layers.program.items(home).globals.iter().any(is_internal) {
        true => layers.index.naming_in(Language::C, &[name], &layers.program.includers(home)),
        false => layers.index.naming(Language::C, &[name], &|file| layers.program.may_share(home, file)),
    };
    instance.local.is_none() && users().into_iter().any(empties)
}
