//! Buffers that a loop takes in turn, so that a later round comes back to each.

use gpulint_ir::Arithmetic;

use crate::mir::{AccessPath, Mir, OpId, OpKind, Operand, Subscript};

/// Whether the loop round an operation works out an element's subscript as `i % n`, `i & 1`, `i ^ 1` or `1 - i` does.
pub(super) fn is_in_ring(mir: &Mir, op: OpId, element: &AccessPath) -> bool {
    let Some(round) = mir.cfg.loops(mir.ops[op].block).next().filter(|_| element.many) else { return false };
    let is_subscript = |local: &AccessPath| element.subscript == Subscript::variable(local);
    let cycles = |other: OpId| {
        let OpKind::Compute { to, kind, from } = &mir.ops[other].kind else { return false };
        match (kind, &from[..]) {
            (Arithmetic::Remainder, [Operand::Path(counter), _]) if mir.is_temporary(to) => {
                mir.ops[op].span.contains(mir.ops[other].span)
                    && element.subscript.reads(counter.as_local())
                    && !is_subscript(counter)
            }
            (Arithmetic::Remainder, _) => is_subscript(to),
            (Arithmetic::BitXor, [Operand::Path(own), Operand::Int(_)])
            | (Arithmetic::Subtract, [Operand::Int(_), Operand::Path(own)]) => own == to && is_subscript(to),
            _ => false,
        }
    };
    (0..mir.ops.len()).any(|other| mir.cfg.is_in_loop(mir.ops[other].block, round) && cycles(other))
}
