//! The straight stretches of a long function, so that a walk can pass over what has nothing to do with its handle.
//!
//! A stretch is a row of steps. Each step is a block with its small side branches, all of which come back to the next
//! step, stop the program, or leave. A long branch that nothing leaves is one step too, with stretches of its own inside.

use gpulint_ir::{BlockId, End, Name};
use rustc_hash::FxHashMap;

use super::{Callees, Control};
use crate::mir::{AccessPath, Base, Mir, OpId, OpKind, Step, Test};

/// The most blocks in a step with small side branches, and in one with a long branch.
const MAX_STEP: usize = 16;
const MAX_REGION: usize = 512;

/// Steps are numbered through the whole function, and every list of them is sorted.
#[derive(Default)]
pub(super) struct SparseCfg {
    /// The first block of each step.
    heads: Vec<BlockId>,
    steps: FxHashMap<BlockId, usize>,
    mentions: FxHashMap<(Base, Part), Vec<usize>>,
    /// The calls that are given a whole object, each with its step. They are not among its [`Part::Whole`] mentions.
    passes: FxHashMap<Base, Vec<(usize, OpId)>>,
    /// The last step of each stretch, and those that may affect any handle.
    stops: Vec<usize>,
    /// The steps that may return, throw or jump.
    exits: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Field(Name),
    Whole,
    Any,
}

fn part_of(path: &AccessPath) -> Part {
    if let Some(&Step::Field(name)) = path.steps().first() { Part::Field(name) } else { Part::Whole }
}

fn add(steps: &mut Vec<usize>, step: usize) {
    steps.extend((steps.last() != Some(&step)).then_some(step));
}

impl SparseCfg {
    pub(super) fn new<'a>(mir: &'a Mir<'a>, callees: &dyn Callees<'a>) -> SparseCfg {
        let ending = |block: BlockId| {
            let calls = mir.ranges[block].clone().filter(|&op| mir.ops[op].call().is_some());
            calls.map(|op| callees.control(mir, op, &|_| None)).max_by_key(|control| (!control.returns, control.throws))
        };
        let endings = Vec::from_iter((0..mir.body.blocks.len()).map(ending));
        let (mut sparse, mut placed) = (SparseCfg::default(), vec![false; mir.body.blocks.len()]);
        for &first in &mir.cfg.order {
            let mut head = Some(first).filter(|&first| !placed[first]);
            while let Some(block) = head {
                let small = step_from(mir, block, &endings);
                small.iter().flat_map(|it| &it.0).chain([&block]).for_each(|&block| placed[block] = true);
                let found = small.or_else(|| region_from(mir, block, &endings));
                let (blocks, next) = found.map_or((vec![block], None), |(all, next)| (all, Some(next)));
                let step = sparse.heads.len();
                sparse.heads.push(block);
                sparse.steps.insert(block, step);
                blocks.into_iter().for_each(|block| sparse.note(mir, block, &endings, step));
                head = next.filter(|&next| !placed[next]);
                if head.is_none() {
                    add(&mut sparse.stops, step);
                }
            }
        }
        sparse
    }

    fn note(&mut self, mir: &Mir, block: BlockId, endings: &Endings, step: usize) {
        let mut mention = |path: AccessPath, given_to: Option<OpId>| {
            add(self.mentions.entry((path.base, Part::Any)).or_default(), step);
            match given_to.filter(|_| path.is_bare()) {
                Some(call) => self.passes.entry(path.base).or_default().push((step, call)),
                None => add(self.mentions.entry((path.base, part_of(&path))).or_default(), step),
            }
        };
        // A walk knows of an `#if` for good, so it would stop at every repeat of one.
        let goes_on = |&it: &BlockId| onwards(mir, it, endings).next().is_some() && !may_leave(mir, it, endings);
        let is_plain = || step_from(mir, block, endings).is_some_and(|(blocks, _)| blocks.iter().all(goes_on));
        if !(matches!(mir.test(block), Test::Configured(_)) && is_plain()) {
            mir.test(block).paths().for_each(|path| mention(path, None));
        }
        for (id, op) in mir.ranges[block].clone().map(|id| (id, &mir.ops[id])) {
            let dropped = if let OpKind::Drop(local) = op.kind { Some(AccessPath::local(local)) } else { None };
            op.inputs().into_iter().for_each(|path| mention(path, op.call().map(|_| id)));
            op.dest().into_iter().chain(op.evicted()).chain(dropped).for_each(|path| mention(path, None));
            let ends_context = op.call().and_then(|call| call.api).is_some_and(|api| api.ends_context());
            if ends_context || mir.capturing().binary_search(&id).is_ok() {
                add(&mut self.stops, step);
            }
        }
        if may_leave(mir, block, endings) {
            add(&mut self.exits, step);
        }
    }

    /// The next block that matters to a walk which is entering `block`, if that is a later one, and whether the walk
    /// is held there by an exit.
    ///
    /// The checker's places come with the calls that it overlooks. `known` are those of the path condition.
    pub(super) fn next(
        &self,
        block: BlockId,
        (watched, overlooks): (&[AccessPath], &dyn Fn(OpId) -> bool),
        known: impl Iterator<Item = AccessPath>,
        heeds_exits: bool,
    ) -> Option<(BlockId, bool)> {
        let from = *self.steps.get(&block)?;
        let first = |steps: &Vec<usize>| steps.get(steps.partition_point(|&step| step < from)).copied();
        let named = |path: &AccessPath| {
            let parts = match part_of(path) {
                Part::Whole => [Some(Part::Any), None],
                field => [Some(field), Some(Part::Whole)],
            };
            parts.into_iter().filter_map(|part| first(self.mentions.get(&(path.base, part?))?)).min()
        };
        let passes = |path: &AccessPath| {
            let all = self.passes.get(&path.base).map_or(&[][..], Vec::as_slice);
            all[all.partition_point(|it| it.0 < from)..].iter()
        };
        let known = known.flat_map(|path| [named(&path), passes(&path).next().map(|it| it.0)]);
        let mut needed = known.chain(watched.iter().map(named)).chain([first(&self.stops)]).flatten().min()?;
        let exit = first(&self.exits).filter(|_| heeds_exits).unwrap_or(usize::MAX);
        for path in watched {
            let heeded = passes(path).take_while(|it| it.0 < needed && it.0 <= exit).find(|it| !overlooks(it.1));
            needed = heeded.map_or(needed, |it| it.0);
        }
        Some((self.heads[exit.min(needed)], exit < needed))
    }
}

/// For each block, how its least ordinary call ends.
type Endings = [Option<Control>];

fn may_leave(mir: &Mir, block: BlockId, endings: &Endings) -> bool {
    let leaves = matches!(mir.body.blocks[block].end, End::Return { .. } | End::Throw(_) | End::Jump(..));
    endings[block].map_or(leaves, |control| control.throws || control.returns && leaves)
}

fn onwards(mir: &Mir, block: BlockId, endings: &Endings) -> impl Iterator<Item = BlockId> {
    let goes_on = endings[block].is_none_or(|control| control.returns)
        && matches!(mir.body.blocks[block].end, End::Goto(_) | End::Branch { .. });
    mir.body.blocks[block].successors().filter(move |_| goes_on)
}

/// The blocks from a branch to where its sides meet again, if nothing leaves or enters on the way, and that block.
fn region_from(mir: &Mir, head: BlockId, endings: &Endings) -> Option<(Vec<BlockId>, BlockId)> {
    let (cfg, first) = (&mir.cfg, mir.cfg.rank[head]);
    // The last block that an edge of the region goes to, or that one comes back from.
    let mut end = onwards(mir, head, endings).nth(1).map(|_| first)?;
    for (rank, &block) in cfg.order.iter().enumerate().skip(first).take(MAX_REGION) {
        for before in cfg.predecessors[block].iter().map(|&it| cfg.rank[it]).filter(|_| rank > first) {
            end = end.max((first..cfg.order.len()).contains(&before).then_some(before + 1)?);
        }
        if rank > first && end <= rank {
            let is_reached = cfg.predecessors[block].iter().any(|&it| onwards(mir, it, endings).any(|it| it == block));
            return is_reached.then(|| (cfg.order[first..rank].to_vec(), block));
        }
        for next in onwards(mir, block, endings).map(|it| cfg.rank[it]) {
            end = end.max((next > first).then_some(next)?);
        }
        (!may_leave(mir, block, endings)).then_some(())?;
    }
    None
}

/// The blocks of the step that starts here, and the block that it leads to.
fn step_from(mir: &Mir, head: BlockId, endings: &Endings) -> Option<(Vec<BlockId>, BlockId)> {
    let onwards = |block| onwards(mir, block, endings);
    let is_fed_by =
        |block: BlockId, blocks: &[BlockId]| mir.cfg.predecessors[block].iter().all(|it| blocks.contains(it));
    // Takes in all that only the step leads to, short of `next`. The blocks that it could not take in come back too.
    let gather = |next: BlockId| {
        let (mut blocks, mut waiting) = (vec![head], onwards(head).collect::<Vec<_>>());
        while let Some(at) = waiting.iter().position(|&it| it != next && it != head && is_fed_by(it, &blocks)) {
            let block = waiting[at];
            waiting.retain(|&other| other != block);
            blocks.push(block);
            waiting.extend(onwards(block));
            if blocks.len() > MAX_STEP {
                return None;
            }
        }
        Some((blocks, waiting))
    };
    let step_to = |next: BlockId| {
        let (blocks, waiting) = gather(next)?;
        (next != head && waiting.iter().all(|&other| other == next) && is_fed_by(next, &blocks))
            .then_some((blocks, next))
    };
    // Where both sides have code, they meet at what one of them cannot take in alone.
    let meeting = || {
        let other = onwards(head).last()?;
        gather(other)?.1.into_iter().find(|&block| block != other)
    };
    let direct = onwards(head).filter_map(step_to).min_by_key(|(blocks, _)| blocks.len());
    direct.or_else(|| step_to(meeting()?))
}
