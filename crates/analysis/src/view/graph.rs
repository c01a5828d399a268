//! Order and reachability in a control-flow graph.

use gpulint_ir::{BlockId, Body, LoopId};

pub(crate) struct Graph {
    /// The reachable blocks. Loops aside, each comes after its predecessors, and closures after their parents.
    pub(crate) order: Vec<BlockId>,
    /// Each block's position in `order`.
    pub(crate) rank: Vec<usize>,
    pub(crate) predecessors: Vec<Vec<BlockId>>,
}

impl Graph {
    pub(super) fn new(body: &Body) -> Graph {
        let mut seen = vec![false; body.blocks.len()];
        let mut order = Vec::new();
        for unit in body.units.iter().rev() {
            let mut stack = vec![(unit.entry, false)];
            while let Some((block, finished)) = stack.pop() {
                if finished {
                    order.push(block);
                } else if !std::mem::replace(&mut seen[block], true) {
                    stack.push((block, true));
                    stack.extend(body.blocks[block].successors().map(|next| (next, false)));
                }
            }
        }
        order.reverse();
        let mut rank = vec![usize::MAX; body.blocks.len()];
        let mut predecessors = vec![Vec::new(); body.blocks.len()];
        for (position, &block) in order.iter().enumerate() {
            rank[block] = position;
            body.blocks[block].successors().for_each(|next| predecessors[next].push(block));
        }
        Graph { order, rank, predecessors }
    }

    /// The blocks that control can reach from `start` without entering one that `barred` names.
    pub(crate) fn from(body: &Body, start: BlockId, barred: impl Fn(BlockId) -> bool) -> Vec<bool> {
        flood(body.blocks.len(), vec![start], barred, |block, stack| stack.extend(body.blocks[block].successors()))
    }

    /// The blocks from which control can reach one of `goals` without entering one that `barred` names.
    pub(crate) fn towards(&self, goals: Vec<BlockId>, barred: impl Fn(BlockId) -> bool) -> Vec<bool> {
        flood(self.rank.len(), goals, barred, |block, stack| stack.extend(&self.predecessors[block]))
    }

    /// The loops around a block, innermost first.
    pub(crate) fn loops(body: &Body, block: BlockId) -> impl Iterator<Item = LoopId> {
        std::iter::successors(body.blocks[block].in_loop, |&id| body.loops[id].parent)
    }
}

fn flood(
    size: usize,
    mut stack: Vec<BlockId>,
    barred: impl Fn(BlockId) -> bool,
    extend: impl Fn(BlockId, &mut Vec<BlockId>),
) -> Vec<bool> {
    let mut seen = vec![false; size];
    while let Some(block) = stack.pop() {
        if !barred(block) && !std::mem::replace(&mut seen[block], true) {
            extend(block, &mut stack);
        }
    }
    seen
}
