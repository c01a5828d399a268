//! The tested places that a call may change although it is not given their address.

use gpulint_ir::{FunctionId, Language, Span};
use rustc_hash::FxHashMap;

use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Paths, Target};

/// With more flags than this, the rest are taken to stay as the function set them.
const MAX_FLAGS: usize = 16;

/// The places, by the span of the call. Any other place keeps its value across a call, which is what lets
/// `if (on) acquire(); work(); if (on) release();` be read as one choice.
pub(super) fn side_effects(mir: &Mir) -> FxHashMap<Span, Paths> {
    let tested = rustc_hash::FxHashSet::from_iter(mir.tests().flat_map(|test| mir.tested(test)));
    let mut flags: Vec<(OpId, AccessPath)> = Vec::new();
    for (op, about) in mir.ops.iter().enumerate() {
        if let OpKind::Copy { to, from: Operand::Int(_) } = about.kind
            && flags.len() < MAX_FLAGS
            && tested.contains(&to)
            && !mir.is_temporary(&to)
            && flags.iter().all(|it| it.1 != to)
        {
            flags.push((op, to));
        }
    }
    let mut all: FxHashMap<Span, Paths> = FxHashMap::default();
    for (op, call) in mir.calls().filter(|(_, call)| !call.is_vendor) {
        let given = call.args.iter().filter_map(Operand::path).filter(|it| tested.contains(it));
        let referenced = given.filter(|it| mir.language == Language::C && mir.takes_by_reference(call, it));
        let set = flags.iter().filter(|(set, flag)| *set < op && sets(mir, call, flag)).map(|it| &it.1);
        for &place in referenced.chain(set) {
            all.entry(mir.ops[op].span).or_default().push(place);
        }
    }
    all
}

/// Whether a call changes a flag to which the function has given a constant.
fn sets<'a>(mir: &Mir<'a>, call: &Call<'a>, flag: &AccessPath) -> bool {
    let writes = || mir.ops_on(flag.base).iter().copied().filter(|&op| mir.ops[op].may_write(flag));
    let in_closure = |unit| writes().any(|op| mir.is_within(mir.unit_of(op), unit));
    if flag.as_local().is_some() {
        let is_given = |value: &Operand| matches!(*value, Operand::Closure(unit) if in_closure(unit));
        let is_run = || matches!(*mir.target(call), Target::Closure(unit) if in_closure(unit));
        // Nobody tests a variable that cannot change, so the callee takes it by reference.
        let is_filled = || {
            mir.language == Language::C
                && call.args.contains(&Operand::Path(*flag))
                && writes().count() == 1
                && mir.type_of(flag).is_some_and(|it| !it.ty.constant && !it.is_indirect())
                && mir.is_unseen(call)
        };
        return mir.body.units.len() > 1 && (call.args.iter().any(is_given) || is_run()) || is_filled();
    }
    let name = mir.symbol(flag);
    let assigns = |&id: &FunctionId| {
        mir.program.snippet(mir.program.function(id).span).contains(name.as_str()) && {
            let callee = mir.of(id);
            let is_it = |it: AccessPath| it.as_local().is_none() && callee.symbol(&it) == name;
            callee.ops_naming(name).iter().any(|&op| callee.ops[op].dest().is_some_and(is_it))
        }
    };
    let is_reached = matches!(flag.base, Base::Global(_)) || call.receiver.is_some_and(|it| it.base == flag.base);
    is_reached && call.api.is_none() && mir.target(call).certain_functions().iter().any(assigns)
}
