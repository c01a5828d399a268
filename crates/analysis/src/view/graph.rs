//! Order and reachability in a control-flow graph.

use std::collections::VecDeque;

use gpulint_ir::{BlockId, Body, LoopId};
use smallvec::SmallVec;

pub(crate) struct Graph {
    /// The reachable blocks. Loops aside, each comes after its predecessors, and closures after their parents.
    pub(crate) order: Vec<BlockId>,
    /// Each block's position in `order`.
    pub(crate) rank: Vec<usize>,
    pub(crate) predecessors: Vec<SmallVec<[BlockId; 2]>>,
    /// For each position in `order`, the earliest that control can get back to from there or later.
    floors: Vec<usize>,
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
        let mut predecessors = vec![SmallVec::new(); body.blocks.len()];
        for (position, &block) in order.iter().enumerate() {
            rank[block] = position;
            body.blocks[block].successors().for_each(|next| predecessors[next].push(block));
        }
        let mut floors: Vec<usize> = (0..order.len()).collect();
        for position in (0..order.len()).rev() {
            let next = body.blocks[order[position]].successors().map(|next| rank[next]);
            floors[position] = next.chain(floors.get(position + 1).copied()).fold(position, usize::min);
        }
        for position in 0..order.len() {
            floors[position] = floors[floors[position]];
        }
        Graph { order, rank, predecessors, floors }
    }

    /// What [`Graph::from`] says of one block, without going through the code after it.
    pub(crate) fn leads(&self, body: &Body, start: BlockId, goal: BlockId, barred: impl Fn(BlockId) -> bool) -> bool {
        let is_past = |block: BlockId| self.floors.get(self.rank[block]).is_some_and(|&floor| floor > self.rank[goal]);
        let (mut seen, mut queue) = (vec![false; self.rank.len()], VecDeque::from([start]));
        while let Some(block) = queue.pop_front() {
            if !barred(block) && !is_past(block) && !std::mem::replace(&mut seen[block], true) {
                if block == goal {
                    return true;
                }
                queue.extend(body.blocks[block].successors());
            }
        }
        false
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
