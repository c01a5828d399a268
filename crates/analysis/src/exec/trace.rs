//! The way that each walk took.

use gpulint_ir::{BlockId, Condition, End};

use crate::mir::{Mir, OpId};

/// The blocks that a walk has left, as a position in [`Traces`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Trace(Option<usize>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub(crate) from: BlockId,
    pub(crate) to: BlockId,
    /// It is a branch that could have gone the other way.
    pub(crate) free: bool,
    /// It leads to a handler from this checking helper, which could have returned.
    pub(crate) raised_by: Option<OpId>,
}

#[derive(Default)]
pub(crate) struct Traces {
    edges: Vec<(Trace, Edge)>,
    /// Some states were dropped, or the walk was cut short.
    pub(crate) bounded: bool,
}

impl Edge {
    pub(super) fn new(from: BlockId, to: BlockId) -> Edge {
        Edge { from, to, free: false, raised_by: None }
    }

    pub(crate) fn other_side(&self, mir: &Mir) -> Option<BlockId> {
        mir.body.blocks[self.from].successors().find(|&next| next != self.to)
    }

    /// The outcome of the test that it leaves by.
    pub(crate) fn outcome(&self, mir: &Mir) -> bool {
        matches!(mir.body.blocks[self.from].end, End::Branch { then, .. } if then == self.to)
    }

    /// Whether it is the one that an unseen exception would take into a handler.
    pub(crate) fn is_unseen_raise(&self, mir: &Mir) -> bool {
        match mir.body.blocks[self.from].end {
            End::Branch { ref condition, then, otherwise, .. } if matches!(**condition, Condition::Unknown) => {
                self.to == otherwise && mir.body.blocks[then].handler == Some(otherwise)
            }
            _ => false,
        }
    }
}

impl Traces {
    pub(super) fn extend(&mut self, trace: Trace, edge: Edge) -> Trace {
        self.edges.push((trace, edge));
        Trace(Some(self.edges.len() - 1))
    }

    /// From the start of the walk onwards.
    pub(crate) fn edges(&self, trace: Trace) -> Vec<Edge> {
        let steps = std::iter::successors(trace.0, |&position| self.edges[position].0.0);
        let mut edges: Vec<Edge> = steps.map(|position| self.edges[position].1).collect();
        edges.reverse();
        edges
    }
}

/// Whether every path along these edges that does not fail or leave its loop goes on to the operation.
///
/// Under a condition of its own, a second call may well exclude the first: `if (a) free(p); if (b) free(p);`.
pub(crate) fn is_inevitable(mir: &Mir, edges: &[Edge], op: OpId) -> bool {
    let (goal, cfg) = (mir.ops[op].block, &mir.cfg);
    edges.iter().filter(|edge| edge.free).all(|edge| {
        let Some(other) = edge.other_side(mir) else { return true };
        if cfg.straight_from(other).any(|block| matches!(mir.body.blocks[block].end, End::Throw(_))) {
            return true;
        }
        let reached = cfg.from(other, |block| block == goal || block == edge.from);
        let beyond = cfg.from(goal, |block| block == edge.from);
        let leaves_loop = mir.body.blocks[edge.from].in_loop.is_some_and(|id| {
            !reached[mir.body.loops[id].header] && !cfg.predecessors[edge.from].iter().any(|&before| reached[before])
        });
        let rejoins_before = cfg.predecessors[goal].iter().any(|&before| reached[before]) || other == goal;
        // A way round the operation that carries on with the same work makes it a choice.
        let goes_round = (0..reached.len()).any(|block| {
            reached[block]
                && beyond[block]
                && (cfg.is_last_return(block)
                    || !matches!(
                        mir.body.blocks[block].end,
                        End::Return { written: true, .. } | End::Halt | End::Throw(_)
                    ))
        });
        leaves_loop || rejoins_before || !goes_round
    })
}
