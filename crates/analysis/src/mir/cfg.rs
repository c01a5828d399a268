//! Order, reachability and dominance in a control-flow graph.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::OnceLock;

use gpulint_ir::{BlockId, Body, End, LoopId, UnitId};
use smallvec::SmallVec;

pub(crate) struct Cfg<'a> {
    body: &'a Body,
    /// The reachable blocks. Loops aside, each comes after its predecessors, and closures after their parents.
    pub(crate) order: Vec<BlockId>,
    /// Each block's position in `order`.
    pub(crate) rank: Vec<usize>,
    pub(crate) predecessors: Vec<SmallVec<[BlockId; 2]>>,
    /// For each position in `order`, the earliest that control can get back to from there or later.
    floors: Vec<usize>,
    /// Each block's immediate dominator. An entry is its own.
    dominators: OnceLock<Vec<BlockId>>,
    /// The numbers of the blocks that each dominates, its own first, in a walk down the tree of dominators.
    dominated: OnceLock<Vec<Range<u32>>>,
    last_returns: OnceLock<Vec<Option<BlockId>>>,
}

/// A branch, with the outcome that leads to some block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Guard {
    pub(crate) block: BlockId,
    pub(crate) outcome: bool,
}

impl<'a> Cfg<'a> {
    pub(super) fn new(body: &'a Body) -> Cfg<'a> {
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
        let (dominators, dominated, last_returns) = Default::default();
        Cfg { body, order, rank, predecessors, floors, dominators, dominated, last_returns }
    }

    /// Whether control can get from one block to another. Dominance shows that at once, however far apart they are.
    pub(crate) fn reaches(&self, start: BlockId, goal: BlockId) -> bool {
        self.dominates(start, goal) || self.leads(start, goal, |_| false)
    }

    /// What [`Cfg::from`] says of one block, without going through the code after it.
    pub(crate) fn leads(&self, start: BlockId, goal: BlockId, barred: impl Fn(BlockId) -> bool) -> bool {
        let is_past = |block: BlockId| self.floors.get(self.rank[block]).is_some_and(|&floor| floor > self.rank[goal]);
        let (mut seen, mut queue) = (vec![false; self.rank.len()], VecDeque::from([start]));
        while let Some(block) = queue.pop_front() {
            if !barred(block) && !is_past(block) && !std::mem::replace(&mut seen[block], true) {
                if block == goal {
                    return true;
                }
                queue.extend(self.body.blocks[block].successors());
            }
        }
        false
    }

    /// The blocks that control can reach from `start` without entering one that `barred` names.
    pub(crate) fn from(&self, start: BlockId, barred: impl Fn(BlockId) -> bool) -> Vec<bool> {
        flood(self.rank.len(), vec![start], barred, |block, stack| stack.extend(self.body.blocks[block].successors()))
    }

    /// The blocks from which control can reach one of `goals` without entering one that `barred` names.
    pub(crate) fn towards(&self, goals: Vec<BlockId>, barred: impl Fn(BlockId) -> bool) -> Vec<bool> {
        flood(self.rank.len(), goals, barred, |block, stack| stack.extend(&self.predecessors[block]))
    }

    /// The block, and those that follow it before any branch or join.
    pub(crate) fn straight_from(&self, start: BlockId) -> impl Iterator<Item = BlockId> {
        let next = |&block: &BlockId| match self.body.blocks[block].end {
            End::Goto(next) => Some(next),
            _ => None,
        };
        let is_alone =
            move |&block: &BlockId| self.predecessors[block].len() == 1 || block == start && self.is_arm(block);
        std::iter::successors(Some(start), next).take_while(is_alone)
    }

    /// Whether only branches lead to a block, as the parts of `a || b` do to the one arm that they share.
    pub(crate) fn is_arm(&self, block: BlockId) -> bool {
        let before = &self.predecessors[block];
        !before.is_empty() && before.iter().all(|&it| matches!(self.body.blocks[it].end, End::Branch { .. }))
    }

    /// The loops around a block, innermost first.
    pub(crate) fn loops(&self, block: BlockId) -> impl Iterator<Item = LoopId> {
        std::iter::successors(self.body.blocks[block].in_loop, |&id| self.body.loops[id].parent)
    }

    /// The loop around a block, if there is just one.
    pub(crate) fn only_loop(&self, block: BlockId) -> Option<LoopId> {
        self.body.blocks[block].in_loop.filter(|&id| self.body.loops[id].parent.is_none())
    }

    /// Whether the other side of a guard throws or halts, so that it is a check and no choice.
    pub(crate) fn is_failure_exit(&self, guard: &Guard) -> bool {
        let other = self.body.blocks[guard.block].successors().nth(usize::from(guard.outcome));
        let stops = |block: BlockId| matches!(self.body.blocks[block].end, End::Throw(_) | End::Halt);
        other.is_some_and(|other| self.straight_from(other).any(stops))
    }

    pub(crate) fn is_in_loop(&self, block: BlockId, id: LoopId) -> bool {
        self.loops(block).any(|around| around == id)
    }

    /// Whether control can come back to a block, as it can through a `goto` and cannot after a loop's `return`.
    pub(crate) fn repeats(&self, block: BlockId) -> bool {
        let about = &self.body.blocks[block];
        about.in_loop.is_some() && about.handler.is_some()
            || about.successors().any(|next| self.leads(next, block, |_| false))
    }

    /// The loop that a block is the header of.
    pub(crate) fn loop_at(&self, block: BlockId) -> Option<LoopId> {
        self.body.blocks[block].in_loop.filter(|&id| self.body.loops[id].header == block)
    }

    /// The return that is written last in a unit, which is usually its ordinary end.
    pub(crate) fn last_return(&self, unit: UnitId) -> Option<BlockId> {
        let find = || {
            let mut last = vec![None; self.body.units.len()];
            for &id in &self.order {
                let block = &self.body.blocks[id];
                if let End::Return { span, .. } = block.end {
                    last[block.unit] = last[block.unit].max(Some((span.start, id)));
                }
            }
            last.into_iter().map(|last| Some(last?.1)).collect()
        };
        self.last_returns.get_or_init(find)[unit]
    }

    /// Whether a block ends in its unit's last return, or in a copy of it that a `finally` made.
    pub(crate) fn is_last_return(&self, block: BlockId) -> bool {
        let start = |block: BlockId| match self.body.blocks[block].end {
            End::Return { span, .. } => Some(span.start),
            _ => None,
        };
        start(block).is_some() && self.last_return(self.body.blocks[block].unit).and_then(start) == start(block)
    }

    /// The block and those that every path to it goes through, nearest first.
    pub(crate) fn dominators(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let immediate = self.dominators.get_or_init(|| self.immediate_dominators());
        std::iter::successors(Some(block), |&below| Some(immediate[below]).filter(|&above| above != below))
    }

    pub(crate) fn dominates(&self, first: BlockId, second: BlockId) -> bool {
        first == second || {
            let dominated = self.dominated.get_or_init(|| self.number_dominated());
            dominated[first].contains(&dominated[second].start)
        }
    }

    fn number_dominated(&self) -> Vec<Range<u32>> {
        let above = |block| self.dominators(block).nth(1);
        let mut sizes = vec![1; self.rank.len()];
        for (block, above) in self.order.iter().rev().filter_map(|&block| Some((block, above(block)?))) {
            sizes[above] += sizes[block];
        }
        // Each range grows as the blocks below it take theirs.
        let (mut ranges, mut all) = (vec![u32::MAX..u32::MAX; self.rank.len()], 0);
        for &block in &self.order {
            let end = above(block).map_or(&mut all, |above| &mut ranges[above].end);
            let start = std::mem::replace(end, *end + sizes[block]);
            ranges[block] = start..start + 1;
        }
        ranges
    }

    /// By Cooper, Harvey and Kennedy's iteration.
    fn immediate_dominators(&self) -> Vec<BlockId> {
        let mut above: Vec<BlockId> = (0..self.rank.len()).collect();
        let mut known = vec![false; self.rank.len()];
        self.body.units.iter().for_each(|unit| known[unit.entry] = true);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.order {
                let common = |mut left: BlockId, mut right: BlockId| {
                    while left != right {
                        if self.rank[left] > self.rank[right] { left = above[left] } else { right = above[right] }
                    }
                    left
                };
                // Latest first, so that a row of jumps to one label is climbed once and not once for each.
                let found =
                    self.predecessors[block].iter().rev().copied().filter(|&before| known[before]).reduce(common);
                if let Some(found) = found.filter(|&found| found != above[block]) {
                    (above[block], known[block], changed) = (found, true, true);
                }
            }
        }
        above
    }

    /// The branches that decide whether a block runs: only one of their sides leads to it, short of another round.
    pub(crate) fn guards(&self, goal: BlockId) -> Vec<Guard> {
        let leads = self.towards(vec![goal], |block| self.rank[block] > self.rank[goal]);
        let decides = |&block: &BlockId| match self.body.blocks[block].end {
            End::Branch { then, otherwise, .. } if leads[then] != leads[otherwise] => {
                Some(Guard { block, outcome: leads[then] })
            }
            _ => None,
        };
        self.order[..self.rank[goal]].iter().filter_map(decides).collect()
    }

    /// A forward must-analysis: what holds on entry to each block, or `None` where control cannot arrive.
    ///
    /// `transfer` gives the state along each successor of a block, and `meet` keeps what two states have in common.
    pub(crate) fn must<S: Clone + Default + PartialEq>(
        &self,
        transfer: impl Fn(BlockId, S) -> SmallVec<[(BlockId, S); 2]>,
        meet: impl Fn(&mut S, &S),
    ) -> Vec<Option<S>> {
        let mut on_entry: Vec<Option<S>> = vec![None; self.rank.len()];
        self.body.units.iter().for_each(|unit| on_entry[unit.entry] = Some(S::default()));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.order {
                let Some(state) = on_entry[block].clone() else { continue };
                for (next, mut state) in transfer(block, state) {
                    on_entry[next].iter().for_each(|known| meet(&mut state, known));
                    changed |= self.rank[next] <= self.rank[block] && on_entry[next].as_ref() != Some(&state);
                    on_entry[next] = Some(state);
                }
            }
        }
        on_entry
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
