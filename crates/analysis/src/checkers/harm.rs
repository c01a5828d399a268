//! Whether a defect recurs, judged from the call graph.

use gpulint_ir::{
    Attribute, Callee, Dialect, End, FileId, FunctionId, FunctionKind, Language, Region, Span, Storage, UnitId,
};

use super::Layers;

use crate::bounds;
use crate::heuristics;
use crate::index::{Point, identifiers};
use crate::mir::{AccessPath, Base, Call, Guard, Mir, Op, OpId, OpKind, Operand, Target, Test};
use crate::models::Role;
use crate::ownership::Life;

/// How many callers up the call graph is climbed.
pub(super) const CLIMB: u8 = 6;
/// With more calls than this in one function, they are not taken to exclude each other.
const MAX_CHOICES: usize = 32;

/// In a test or a sample, a failure ends the run.
pub(super) fn is_test_or_sample(layers: Layers, id: FunctionId) -> bool {
    layers.program.function(id).is_test || heuristics::is_test_or_sample(layers.program.path(id.file))
}

/// Whether it is the top level of a notebook, whose cells are run again and again in one process.
pub(super) fn is_cells(layers: Layers, id: FunctionId) -> bool {
    layers.program.function(id).kind == FunctionKind::Initializer
        && layers.program.dialect(id.file) == Dialect::Notebook
}

/// Whether a notebook's cell acquires it each time that it runs, with no test of whether it has done so before.
pub(super) fn is_made_by_each_run(layers: Layers, life: &Life) -> bool {
    let (mir, made) = (life.mir, life.span());
    let asks = |guard: &Guard| match mir.body.blocks[guard.block].end {
        End::Branch { span, .. } => {
            let test = mir.program.snippet(Span { end: span.end.min(made.start).max(span.start), ..span });
            // The acquisition's own line names the variable too.
            let test = if span.contains(made) { test.rsplit_once('\n').map_or("", |it| it.0) } else { test };
            life.stores.iter().any(|store| identifiers(test, &store.owner.name).next().is_some())
        }
        _ => false,
    };
    is_cells(layers, mir.id)
        && mir.unit_of(life.site.op) == 0
        && !mir.cfg.guards(mir.ops[life.site.op].block).iter().any(asks)
}

/// Whether an operation runs only once or twice in a process.
pub(super) fn runs_once<'a>(layers: Layers<'a>, point: Point<'a>) -> bool {
    is_once(layers, point, CLIMB)
}

pub(super) fn is_run_once(layers: Layers, id: FunctionId) -> bool {
    is_called_once(layers, id, CLIMB)
}

/// Whether an acquisition runs once. A loop that fills an array makes as many handles as that has room for.
pub(super) fn is_made_once<'a>(layers: Layers<'a>, life: &Life<'a>) -> bool {
    let (mir, op) = (life.mir, life.site.op);
    let fills_array =
        life.site.holder.is_some_and(|holder| holder.many) && mir.cfg.loops(mir.ops[op].block).count() == 1;
    if fills_array {
        mir.unit_of(op) == 0 && is_called_once(layers, mir.id, CLIMB)
    } else {
        runs_once(layers, Point { mir, op })
    }
}

/// Whether the function resets the device before it acquires, so that what it lost before cannot pile up.
pub(super) fn follows_reset(life: &Life) -> bool {
    let (mir, product) = (life.mir, &life.site.product);
    mir.ending_context().iter().any(|&op| {
        let api = mir.ops[op].call().and_then(|call| call.api);
        api.is_some_and(|api| api.releases.is_empty() && api.frees(product.resource, product.maker))
            && mir.dominates(op, life.site.op)
            && (mir.is_in_loop(op) || !mir.is_in_loop(life.site.op) || life.site.holder.is_some_and(|it| it.many))
    })
}

/// Whether each caller goes on to reset the device.
pub(super) fn is_reset_by_callers(layers: Layers, life: &Life) -> bool {
    let product = &life.site.product;
    let resets = |&Point { mir, op }: &Point| {
        let is_reset = |later: OpId| {
            let api = mir.ops[later].call().and_then(|call| call.api);
            api.is_some_and(|api| api.releases.is_empty() && api.frees(product.resource, product.maker))
        };
        !mir.ending_context().is_empty() && mir.is_followed_by(op, is_reset)
    };
    let callers = layers.index.callers(life.mir.id);
    !callers.calls.is_empty() && !callers.is_open() && callers.calls.iter().all(resets)
}

/// Whether the language or a once-guard keeps an operation from running twice.
pub(super) fn is_once_guarded(mir: &Mir, op: OpId) -> bool {
    mir.ops[op].region == Region::Once || mir.is_run_by(op, Role::Once)
}

pub(super) fn is_once<'a>(layers: Layers<'a>, Point { mir, op }: Point<'a>, climb: u8) -> bool {
    // A thread runs its closure once. So, it is assumed, does whatever `main` hands one to.
    let is_handed_over = || {
        mir.receiver_of(mir.unit_of(op)).is_some_and(|outer| {
            (mir.is_main() && !is_run_repeatedly(mir, outer, mir.unit_of(op)) || mir.is_run_by(op, Role::Spawns))
                && mir.unit_of(outer) == 0
                && !mir.is_in_loop(outer)
                && is_called_once(layers, mir.id, climb)
        })
    };
    let is_called_here = || {
        let calls =
            mir.calls().filter(|(_, call)| matches!(mir.target(call), Target::Closure(it) if *it == mir.unit_of(op)));
        let calls = Vec::from_iter(calls.map(|(op, _)| Point { mir, op }));
        let is_outer = |call: &Point| mir.unit_of(call.op) < mir.unit_of(op);
        mir.receiver_of(mir.unit_of(op)).is_none()
            && !calls.is_empty()
            && are_at_most_two(&calls)
            && calls.iter().all(|call| is_outer(call) && is_once(layers, *call, climb))
    };
    (!mir.cfg.repeats(mir.ops[op].block)
        || ends_process(mir, op)
        || is_for_each_device(layers, mir, op)
        || is_in_one_round(mir, op))
        && (is_once_guarded(mir, op)
            || is_first_use(layers, mir, op)
            || super::singletons::is_lazy_member(layers, Point { mir, op }, climb)
            || if mir.unit_of(op) == 0 {
                is_called_once(layers, mir.id, climb)
            } else {
                is_handed_over() || is_called_here()
            })
}

/// Whether a call runs the closure that it is given for each element or request, or in a loop of its own.
fn is_run_repeatedly<'a>(mir: &'a Mir<'a>, receiver: OpId, closure: UnitId) -> bool {
    let Some(call) = mir.ops[receiver].call() else { return false };
    let loops_over_it = |&id: &FunctionId| {
        let callee = mir.of(id);
        let is_given = |value| callee.operand(value).path().is_some_and(|it| callee.is_from_parameter(it));
        let mut looped = callee.calls().filter(|&(op, _)| callee.is_in_loop(op));
        looped.any(|(_, call)| matches!(&call.written.callee, Callee::Value(value) if is_given(value)))
    };
    call.is(Role::Repeats)
        || mir.is_unseen(call) && call.receiver.is_some() && !mir.body.units[closure].params.is_empty()
        || mir.target(call).functions().iter().any(loops_over_it)
}

/// Whether the only loop round an operation counts through the devices, and selects each.
fn is_for_each_device<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, op: OpId) -> bool {
    let Some(id) = mir.cfg.only_loop(mir.ops[op].block) else { return false };
    let counter = mir.loop_counter(id);
    let is_counted = |device: &AccessPath| {
        counter.is_some_and(|it| it == *device || device.many && device.subscript.reads(it.as_local()))
    };
    let selects = |(other, call): (OpId, &Call<'a>)| {
        mir.cfg.is_in_loop(mir.ops[other].block, id)
            && call.args.iter().filter_map(Operand::path).any(is_counted)
            && (call.is(Role::TakesOrdinal)
                || call.args.len() == 1 && layers.index.may_reach(mir, call, Role::TakesOrdinal))
    };
    mir.calls().any(selects)
}

/// `if (step == 0)`, where the only loop round an operation counts `step`.
fn is_in_one_round(mir: &Mir, op: OpId) -> bool {
    let Some(id) = mir.cfg.only_loop(mir.ops[op].block) else { return false };
    let Some(counter) = mir.loop_counter(id) else { return false };
    let picks_round = |guard: &Guard| {
        let test = mir.test(guard.block);
        matches!(*test, Test::Compare(_, Operand::Path(it), Operand::Int(_)) if it == counter)
            && test.when_equal() == Some(guard.outcome)
    };
    mir.cfg.guards(mir.ops[op].block).iter().any(picks_round)
}

/// `work(); exit(0);`, as in a forked child.
fn ends_process(mir: &Mir, op: OpId) -> bool {
    mir.is_followed_by(op, |it| mir.ops[it].call().is_some_and(|call| call.is(Role::Halts)))
}

/// Whether it runs under a test of a static flag which that branch, and nothing else, goes on to set.
fn is_first_use(layers: Layers, mir: &Mir, op: OpId) -> bool {
    mir.cfg.guards(mir.ops[op].block).iter().any(|guard| {
        let flag = mir.test(guard.block).against_zero();
        let Some(base) = flag.filter(|flag| flag.is_static()).map(|flag| flag.base) else { return false };
        let later = mir.ops_on(base).iter().map(|&it| &mir.ops[it]).filter(|it| it.region != Region::Once);
        let (inside, outside): (Vec<&Op>, Vec<&Op>) = later.partition(|it| mir.cfg.guards(it.block).contains(guard));
        let is_unset = mir.test(guard.block).when_equal() == Some(guard.outcome);
        let writes = |it: &&Op| it.dest().is_some_and(|to| to.base == base);
        let is_own = || match base {
            Base::Static(function, local) => function == mir.id && mir.body.locals[local].storage == Storage::Static,
            Base::Global(name) => {
                let global = mir.global(name).map(|id| (id.file, mir.program.global(id)));
                global.is_some_and(|(file, it)| {
                    let is_raised =
                        |it: &&Op| writes(it) && matches!(it.kind, OpKind::Copy { from: Operand::Int(1), .. });
                    file == mir.file()
                        && (it.internal || mir.language == Language::Python)
                        && (it.ty.is_bool() || inside.iter().any(is_raised))
                        && it.storage != Storage::ThreadLocal
                }) && layers.index.naming_in(mir.language, &[name], &[mir.file()]).into_iter().all(|id| {
                    let other = layers.index.mirs.of(id);
                    id == mir.id
                        || other.function.kind == FunctionKind::Initializer
                        || !other.ops.iter().any(|it| writes(&it))
                })
            }
            _ => false,
        };
        !outside.iter().any(writes) && (inside.iter().any(writes) || is_unset && !inside.is_empty()) && is_own()
    })
}

pub(super) fn is_called_once(layers: Layers, id: FunctionId, climb: u8) -> bool {
    let function = layers.program.function(id);
    if layers.resolver.is_main(id) || function.kind == FunctionKind::Initializer {
        return !is_cells(layers, id);
    }
    layers.resolver.bounds.check(id, bounds::CLIMB, climb == 0 && !function.is_test);
    let Some(climb) = climb.checked_sub(1).filter(|_| !function.is_test && !is_registered(layers, id)) else {
        return false;
    };
    let is_session_fixture = |it: &Attribute| {
        it.name.ends_with("fixture") && it.arguments.as_ref().is_some_and(|text| text.contains("session"))
    };
    if function.runs_on_load || function.attributes.iter().any(is_session_fixture) {
        return true;
    }
    let memoises = |it: &Attribute| layers.resolver.model(id.file, it.name).is_some_and(|api| api.is(Role::Memoises));
    if function.params.is_empty() && function.record.is_none() && function.attributes.iter().any(memoises) {
        return true;
    }
    // `Service service;` is no call.
    if function.kind == FunctionKind::Constructor
        && function.params.is_empty()
        && layers.program.language(id.file) == Language::C
        && let Some(record) = layers.resolver.record_of_function(id)
    {
        return super::singletons::is_made_within(layers, record, climb);
    }
    let callers = layers.index.callers(id);
    let starts_thread = |pass: &Point| pass.call().is_some_and(|call| call.is(Role::Spawns));
    let is_once_routine = |pass: &Point| pass.call().is_some_and(|call| call.is(Role::Once));
    if callers.calls.is_empty()
        && !callers.is_stored
        && !callers.passes.is_empty()
        && callers.passes.iter().all(is_once_routine)
    {
        return true;
    }
    let mut calls = [&callers.calls[..], &callers.passes, &callers.possible].concat();
    calls.sort_by_key(|call| call.mir.id);
    // A test or a sample has no users but those in sight.
    (!callers.is_incomplete || is_test_or_sample(layers, id))
        && !callers.is_stored
        && callers.passes.iter().all(starts_thread)
        && !calls.is_empty()
        && calls.chunk_by(|one, other| one.mir.id == other.mir.id).all(|calls| {
            are_at_most_two(calls)
                && calls.iter().all(|&call| speaks_for(layers, call.mir, id.file) && is_once(layers, call, climb))
        })
}

/// Whether a decorator gives it to one of the module's objects, as `@app.route` does, which may call it at any time.
fn is_registered(layers: Layers, id: FunctionId) -> bool {
    let globals = &layers.program.items(id.file).globals;
    let mut objects = layers.program.function(id).attributes.iter().filter_map(|it| it.name.split_once("::"));
    objects.any(|(object, _)| globals.iter().any(|global| global.name == object))
}

/// Whether no path through a function makes more than two of its calls, as when a `switch` chooses one for each type.
fn are_at_most_two(calls: &[Point]) -> bool {
    let is_between = |it: &Point| {
        calls.iter().any(|other| it.mir.precedes(other.op, it.op))
            && calls.iter().any(|other| it.mir.precedes(it.op, other.op))
    };
    calls.len() <= MAX_CHOICES && !calls.iter().any(is_between)
}

/// What a sample or a test does with a library says nothing of the library's other users. Rust's tests stand in
/// the library's own files.
pub(super) fn speaks_for(layers: Layers, user: &Mir, home: FileId) -> bool {
    !is_test_or_sample(layers, user.id)
        || heuristics::is_test_or_sample(layers.program.path(home))
        || user.file() == home && user.language != Language::Rust
}
