//! Which branches follow a call's failure, and which calls can really fail.

use gpulint_ir::{BlockId, Callee, Comparison, Language};

use crate::exec::Edge;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Relation, Test};
use crate::models::{Kind, Position, Role};

/// How many definitions back an argument is traced to the caller.
const DEPTH: usize = 4;
/// In operations.
const LONGEST_WRAPPER: usize = 40;

/// The call that has failed if control takes this edge.
pub(crate) fn failed_call(mir: &Mir, edge: &Edge) -> Option<OpId> {
    if let Some(helper) = edge.raised_by {
        return Some(checked_call(mir, helper));
    }
    let (op, outcome) = (mir.tested_call(edge.from).filter(|_| edge.free)?, edge.outcome(mir));
    let (test, call) = (mir.test(edge.from), mir.ops[op].call()?);
    let tested = test.paths().next()?;
    let is_failing_side = match *test {
        Test::Failed(_) => outcome,
        Test::Compare(Comparison::Less, _, Operand::Int(0)) => outcome,
        Test::Compare(..) if test.constant().is_some_and(|code| mir.models.name_is(&code, Role::NotReady)) => false,
        Test::Compare(..) if test.constant().is_some() => test.when_equal() == Some(outcome),
        // Which side fails is told by which side leaves, where the value has been through a comparison or a callee.
        _ if test.against_zero().is_some() => match fails_with_zero(mir, call, &tested, edge) {
            Some(with_zero) => (test.when_equal() == Some(outcome)) == with_zero,
            None => outcome,
        },
        _ => false,
    };
    is_failing_side.then_some(op)
}

fn fails_with_zero<'a>(mir: &Mir<'a>, call: &Call<'a>, tested: &AccessPath, edge: &Edge) -> Option<bool> {
    let last = mir.definition(tested, edge.from, mir.ranges[edge.from].end)?;
    if matches!(mir.ops[last].kind, OpKind::Test { .. }) {
        return None;
    }
    let is_result = !call.args.contains(&Operand::Address(*tested));
    let gives_handle = |api: &crate::models::Api| api.acquires.iter().any(|&(_, at)| at == Position::Result);
    match (call.api, mir.target(call).functions().first()) {
        (Some(api), _) => Some(is_result && (gives_handle(api) || api.success != 0)),
        _ if call.is_vendor => Some(false),
        _ if matches!(call.written.callee, Callee::Construct { .. }) => Some(true),
        (_, Some(&callee)) if is_result && mir.language == Language::C => {
            let returns = &mir.program.function(callee).returns;
            Some(returns.pointers > 0 || returns.is_bool())
        }
        _ => None,
    }
}

/// The Rust lock whose failure a block's branch asks about. Its result stands for what it guards.
pub(super) fn tested_lock(mir: &Mir, block: BlockId) -> Option<OpId> {
    let Test::Failed(Operand::Path(guarded)) = *mir.test(block) else { return None };
    let locks = |call: &Call| call.is(Role::Locks) && call.args.is_empty() && call.receiver == Some(guarded);
    mir.ranges[block].clone().rfind(|&op| mir.ops[op].call().is_some_and(locks))
}

/// The call whose status a throwing helper is given. A helper that makes the call itself is its own.
pub(crate) fn checked_call(mir: &Mir, helper: OpId) -> OpId {
    mir.checked_status(helper).map_or(helper, |(_, call)| call)
}

/// The one library call that a function in sight makes, if it does no other work that could fail.
fn wrapped<'a>(mir: &Mir<'a>, call: &Call<'a>, depth: usize) -> Option<&'a Call<'a>> {
    let callee = mir.of(*mir.target(call).certain_functions().first().filter(|_| depth > 0)?);
    let is_tested = |op: OpId| callee.cfg.order.iter().any(|&block| callee.tested_call(block) == Some(op));
    let is_returned = |op: OpId| {
        callee
            .ops_on(Base::Return)
            .iter()
            .any(|&it| callee.source(&AccessPath::new(Base::Return), callee.ops[it].block, it + 1) == Some(op))
    };
    let mut work =
        callee.calls().filter(|&(op, _)| callee.ops.len() <= LONGEST_WRAPPER && (is_tested(op) || is_returned(op)));
    let (inner, None) = (work.next()?.1, work.next()) else { return None };
    if inner.is_vendor || inner.api.is_some() { Some(inner) } else { wrapped(callee, inner, depth - 1) }
}

/// Whether a call's result is that of one library call.
pub(super) fn is_wrapper(mir: &Mir, op: OpId) -> bool {
    mir.ops[op].call().is_some_and(|call| wrapped(mir, call, DEPTH).is_some())
}

/// Orders the calls that can fail: those that refuse bad input, those that run out of memory, the rest, and last
/// those that only make a small object.
pub(super) fn rarity(mir: &Mir, op: OpId) -> u8 {
    let call = mir.ops[op].call().map(|outer| wrapped(mir, outer, DEPTH).unwrap_or(outer));
    match call.and_then(|call| call.api) {
        Some(api) if api.is(Role::FailsRoutinely) || api.is(Role::MayBeRefused) => 0,
        Some(api) if api.acquires.iter().any(|it| mir.models.resource(it.0).kind.is_memory()) => 1,
        Some(api) if !api.acquires.is_empty() => 3,
        _ => 2,
    }
}

/// Whether a call fails in ordinary use, and not only once the device is lost or the process is beyond saving.
pub(crate) fn can_fail(mir: &Mir, op: OpId) -> bool {
    let Some(outer) = mir.ops[op].call() else { return true };
    let call = wrapped(mir, outer, DEPTH).unwrap_or(outer);
    let risk = match () {
        () if call.is(Role::CopiesBytes) || call.is(Role::Transfers) => Risk::Buffers,
        () if call.is(Role::TakesOrdinal) => Risk::Arguments,
        () if call.is_vendor && mir.language == Language::C => Risk::Pointers,
        () => Risk::Anything,
    };
    // Several integers are a shape, and one is as often a seed or a setting.
    let has_shape = || outer.args.iter().filter(|it| is_given_integer(mir, it)).count() > 1;
    let counts = |argument: &&Operand| risk != Risk::Pointers || !is_number(mir, argument) || has_shape();
    let takes_callers = || outer.args.iter().filter(counts).any(|argument| is_callers(mir, op, argument, risk, DEPTH));
    let is_host =
        |api: &crate::models::Api| api.acquires.iter().any(|it| mir.models.resource(it.0).kind == Kind::HostMemory);
    match call.api {
        Some(api) if is_host(api) => takes_callers(),
        Some(api) if api.is(Role::FailsRoutinely) || api.is(Role::MayBeRefused) => true,
        // A lock is poisoned only after a panic.
        Some(api) if api.is(Role::Locks) && mir.language == Language::Rust && call.args.is_empty() => false,
        Some(api) if api.is(Role::FailsIfDeviceLost) || api.is(Role::ClearsError) || api.is(Role::ReadsError) => false,
        // An event that comes with queued work is not what the call is for.
        Some(api)
            if api
                .acquires
                .iter()
                .any(|&(id, at)| at == Position::Result || !mir.models.resource(id).filled_by_libraries) =>
        {
            true
        }
        Some(api) if !api.releases.is_empty() => false,
        _ if is_launch_check(mir, call) => false,
        _ if matches!(call.written.callee, Callee::Construct { heap: true, .. }) => takes_callers(),
        _ => !call.is_vendor || takes_callers(),
    }
}

/// A library of kernels, such as CUB, launches them and returns the last error.
fn is_launch_check(mir: &Mir, call: &Call) -> bool {
    call.path
        .trim_start_matches("::")
        .split_once("::")
        .is_some_and(|(library, _)| mir.models.name_is(library, Role::ChecksLastError))
        && call.dest.is_some()
}

/// What a call may refuse.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Risk {
    /// Whatever comes from outside the function.
    Anything,
    /// The same, but of numbers only the caller's shape: a setter that is given settings has nothing to refuse.
    Pointers,
    /// A parameter. Going back to an object's own device is safe.
    Arguments,
    /// A buffer that is a parameter. A copy between the function's or the object's own is safe, whatever its size.
    Buffers,
}

fn is_number(mir: &Mir, value: &Operand) -> bool {
    let typed = value.path().and_then(|path| mir.type_of(path));
    typed.is_some_and(|typed| !mir.resolver.unalias(typed).is_indirect() && !mir.resolver.is_handle_type(typed))
}

/// Whether it is a parameter of an integer type, and no enumeration or flag.
fn is_given_integer(mir: &Mir, value: &Operand) -> bool {
    let parameter = value.path().filter(|it| it.is_bare() && mir.is_from_parameter(it));
    let is_integer = |name: &str| matches!(name, "int" | "long" | "unsigned" | "size_t") || name.contains("int64");
    parameter.and_then(|it| mir.type_of(it)).is_some_and(|it| is_integer(mir.resolver.unalias(it).ty.base_name()))
}

/// Whether a value comes from outside the function, in a way that carries the risk.
fn is_callers(mir: &Mir, op: OpId, value: &Operand, risk: Risk, depth: usize) -> bool {
    let Some(path) = value.path() else { return false };
    let is_handle = mir.type_of(path).is_some_and(|typed| {
        let name = typed.ty.base_name();
        mir.models.is_vendor_type(name)
            && typed.ty.pointers == 0
            && mir.models.handle_type(name).is_none_or(|id| !mir.models.resource(id).kind.is_memory())
    });
    let is_constant = matches!(path.base, Base::Global(name) if mir.models.is_vendor_type(&name));
    if is_handle
        || is_constant
        || risk == Risk::Buffers && is_number(mir, value)
        || matches!(value, Operand::Address(_)) && path.as_local().is_some()
    {
        return false;
    }
    let is_made_here = || {
        mir.source(path, mir.ops[op].block, op)
            .and_then(|it| mir.ops[it].call()?.api)
            .is_some_and(|api| !api.acquires.is_empty())
    };
    let fills = |(earlier, call): (OpId, &Call)| {
        let is_output = |at: &Position| {
            matches!(at, Position::Out(_)) && call.given_at(*at).is_some_and(|it| it.relate(path) == Relation::Same)
        };
        earlier < op && call.api.is_some_and(|api| api.acquires.iter().any(|it| is_output(&it.1)))
    };
    // A container's or a slice's memory is there, whoever owns it.
    let is_contained = || {
        let whole = (0..=path.steps().len()).filter_map(|length| mir.type_of(&path.prefix(length))).last();
        whole.is_some_and(|it| mir.resolver.type_is(it, Role::Container))
    };
    let is_own = || is_made_here() || mir.calls().any(fills);
    if matches!(risk, Risk::Buffers | Risk::Pointers) && is_own() || risk == Risk::Buffers && is_contained() {
        return false;
    }
    // `cudaGetDevice(&ordinal)` replaces whatever the caller gave.
    let is_answer = |(earlier, call): (OpId, &Call)| {
        call.is_vendor && call.args.contains(&Operand::Address(*path)) && mir.dominates(earlier, op) && earlier != op
    };
    if risk == Risk::Arguments && mir.calls().any(is_answer) {
        return false;
    }
    if path.base_local().is_none() || mir.is_from_parameter(path) {
        return match risk {
            Risk::Anything => true,
            Risk::Arguments | Risk::Buffers | Risk::Pointers => !path.is_lasting(),
        };
    }
    let Some(made) = mir.definition(&path.prefix(0), mir.ops[op].block, op).filter(|_| depth > 0) else { return false };
    let any = |values: &[Operand]| values.iter().any(|value| is_callers(mir, made, value, risk, depth - 1));
    match &mir.ops[made].kind {
        OpKind::Copy { from, .. } => any(&[*from]),
        OpKind::Compute { from, .. } => any(from),
        OpKind::Call(call) if call.api.is_some_and(|api| !api.acquires.is_empty()) || call.is_vendor => false,
        OpKind::Call(call) => any(&call.args) || any(call.receiver.map(Operand::Path).as_slice()),
        _ => false,
    }
}
