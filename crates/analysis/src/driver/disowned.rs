//! Wrappers that hold a handle without owning it: `if (owning) destroy(handle)`, after a constructor's `owning = false`.

use gpulint_ir::{FunctionId, Name};

use crate::mir::{AccessPath, Guard, Mir, OpId, OpKind, Operand, Store};
use crate::ownership::{Life, Uses};

/// The functions that may have put the handle in its owner, if it was handed over in a call.
pub(super) fn adopters(life: &Life, store: &Store, uses: &Uses) -> Vec<FunctionId> {
    let mir = life.mir;
    let Some((_, call)) = mir.calls().find(|&(op, _)| op != life.site.op && mir.ops[op].span == store.span) else {
        return Vec::new();
    };
    let writers = Vec::from_iter(uses.writes.iter().map(|write| write.0));
    let called = Vec::from_iter(mir.target(call).functions().iter().copied().filter(|id| writers.contains(id)));
    if called.is_empty() { writers } else { called }
}

/// A flag that must be set for the release to run, and that `adopter` only ever clears.
pub(super) fn flag((mir, release): (&Mir, OpId), adopter: &Mir) -> Option<Name> {
    let field = |path: &AccessPath| path.last_field().map(|(_, name)| name);
    let needed = |guard: Guard| {
        let test = mir.test(guard.block);
        field(&test.against_zero().filter(|_| test.when_equal() == Some(!guard.outcome))?)
    };
    let is_cleared = |&flag: &Name| {
        let named = adopter.ops_naming(flag).iter().map(|&op| &adopter.ops[op]);
        let mut writes = named.filter(|op| op.dest().is_some_and(|to| field(&to) == Some(flag))).peekable();
        writes.peek().is_some() && writes.all(|op| matches!(op.kind, OpKind::Copy { from: Operand::Int(0), .. }))
    };
    mir.cfg.guards(mir.ops[release].block).into_iter().filter_map(needed).find(is_cleared)
}
