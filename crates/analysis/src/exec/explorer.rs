//! The worklist of paths.

use std::collections::BTreeMap;

use gpulint_ir::{BlockId, Comparison, End};
use rustc_hash::FxHashMap;

use super::{
    Callees, Checker, Edge, Executor, Exit, Known, PathCondition, SparseCfg, Start, Terms, Trace, Traces, Walk,
};
use crate::bounds;
use crate::mir::{Mir, OpId, OpKind, Operand, Test};

/// How many states may enter one block.
const STATES_PER_BLOCK: usize = 24;
/// Of more that wait to enter one, only the earliest and the latest are tried for merging.
const STATES_COMPARED: usize = 256;

/// After this many blocks a walk passes over the code that names nothing it follows, and after this many exits in such
/// code, over those too. Otherwise a function's cost would be its length times its handles.
const BLOCKS_IN_FULL: usize = 64;
const EXITS_HEEDED: usize = 48;

/// The walks from a function's modelled calls share this many operations and blocks, but each gets at least the least.
const STEPS: usize = 1 << 20;
const LEAST_STEPS: usize = 1024;

impl Executor {
    pub(crate) fn explore<'a, C: Checker>(
        &self,
        mir: &'a Mir<'a>,
        callees: &dyn Callees<'a>,
        (start, state, condition): (Start, C::State, PathCondition),
        checker: &mut C,
    ) -> Traces {
        let mut explorer = Explorer {
            executor: self,
            mir,
            terms: self.terms(mir),
            sparse: None,
            callees,
            checker,
            traces: Traces::default(),
            seen: FxHashMap::default(),
            pending: BTreeMap::new(),
            blocks: 0,
            exits: 0,
            steps: (STEPS / mir.lifetime_calls.max(1)).max(LEAST_STEPS),
        };
        explorer.run(start.block, start.op, Walk { state, condition, trace: Trace::default() });
        while let Some((rank, walks)) = explorer.pending.pop_first() {
            if explorer.steps == 0 {
                explorer.traces.bounded = true;
                break;
            }
            walks.into_iter().for_each(|walk| explorer.enter(mir.cfg.order[rank], walk));
        }
        mir.resolver.bounds.check(mir.id, bounds::PATHS, explorer.traces.bounded);
        explorer.traces
    }
}

struct Explorer<'e, 'a, C: Checker> {
    executor: &'e Executor,
    mir: &'a Mir<'a>,
    terms: &'e Terms,
    sparse: Option<&'e SparseCfg>,
    callees: &'e dyn Callees<'a>,
    checker: &'e mut C,
    traces: Traces,
    seen: FxHashMap<BlockId, Vec<(C::State, PathCondition)>>,
    /// By rank, so that the paths into a join meet before any goes on.
    pending: BTreeMap<usize, Vec<Walk<C::State>>>,
    /// How many of each it has been through.
    blocks: usize,
    exits: usize,
    /// How many more it may take.
    steps: usize,
}

impl<C: Checker> Explorer<'_, '_, C> {
    fn enter(&mut self, block: BlockId, mut walk: Walk<C::State>) {
        if !self.is_new(block, &walk) || !self.checker.enter(block, &mut walk) {
            return;
        }
        match self.shortcut(block, &walk) {
            Some(to) => {
                walk.condition.pass(self.terms, block, to);
                self.follow(Edge::new(block, to), false, walk);
            }
            None => self.run(block, self.mir.ranges[block].start, walk),
        }
    }

    fn is_new(&mut self, block: BlockId, walk: &Walk<C::State>) -> bool {
        if self.mir.cfg.predecessors[block].len() < 2 {
            return true;
        }
        let seen = self.seen.entry(block).or_default();
        if seen.iter().any(|(state, condition)| *state == walk.state && condition.covers(&walk.condition)) {
            return false;
        }
        if seen.len() >= STATES_PER_BLOCK {
            self.traces.bounded = true;
            return false;
        }
        seen.push((walk.state.clone(), walk.condition.clone()));
        true
    }

    /// A later block that the walk can go straight to.
    fn shortcut(&mut self, block: BlockId, walk: &Walk<C::State>) -> Option<BlockId> {
        self.blocks += 1;
        let watched = (self.blocks > BLOCKS_IN_FULL).then(|| self.checker.watched(&walk.state))??;
        let known = walk.condition.particular(self.terms, block);
        let find = || self.executor.sparse.get(self.mir.id, || SparseCfg::new(self.mir, self.callees));
        let sparse = *self.sparse.get_or_insert_with(find);
        let overlooks = |call| self.checker.overlooks(call, &walk.state);
        let (next, is_exit) = sparse.next(block, (&watched, &overlooks), known, self.exits < EXITS_HEEDED)?;
        self.exits += usize::from(is_exit && next == block);
        (next != block).then_some(next)
    }

    fn decide(&mut self, test: &Test, walk: &Walk<C::State>) -> Option<bool> {
        self.checker.decide(test, walk).or_else(|| walk.condition.decide(self.terms, test))
    }

    fn run(&mut self, block: BlockId, first: OpId, mut walk: Walk<C::State>) {
        let mir = self.mir;
        self.steps = self.steps.saturating_sub(1 + mir.ranges[block].len());
        let mut forks = Vec::new();
        for op in first..mir.ranges[block].end {
            let goes_on = self.checker.op(op, &mut walk, &mut forks);
            for mut fork in forks.drain(..) {
                self.traces.bounded |= self.steps == 0;
                if self.steps > 0 && self.step(op, &mut fork) {
                    self.run(block, op + 1, fork);
                }
            }
            if !goes_on || !self.step(op, &mut walk) {
                return;
            }
        }
        match mir.body.blocks[block].end {
            End::Goto(to) | End::Jump(to, _) => self.follow(Edge::new(block, to), true, walk),
            End::Branch { then, otherwise, .. } => match self.decide(mir.test(block), &walk) {
                Some(outcome) => self.follow(Edge::new(block, if outcome { then } else { otherwise }), true, walk),
                None => {
                    for (to, outcome, mut walk) in [(otherwise, false, walk.clone()), (then, true, walk)] {
                        walk.condition.assume(self.terms, mir.test(block), outcome);
                        self.follow(Edge { free: true, ..Edge::new(block, to) }, true, walk);
                    }
                }
            },
            End::Return { span, .. } => self.checker.leave(Exit { block, span, throws: false, raised_by: None }, &walk),
            End::Throw(span) => self.throw(Exit { block, span, throws: true, raised_by: None }, walk),
            End::Halt => {}
        }
    }

    /// Applies an operation to the path condition. False if control does not come back from it.
    fn step(&mut self, id: OpId, walk: &mut Walk<C::State>) -> bool {
        let (op, terms) = (&self.mir.ops[id], self.terms);
        match &op.kind {
            OpKind::Test { to, test } => {
                let outcome = self.decide(test, walk).map_or(Operand::Unknown, |outcome| Operand::Int(outcome.into()));
                walk.condition.set(terms, *to, outcome);
            }
            OpKind::Call(call) => {
                let control = self.callees.control(self.mir, id, &|value| walk.condition.known(terms, value));
                if control.throws {
                    let raised_by = control.returns.then_some(id);
                    self.throw(Exit { block: op.block, span: op.span, throws: true, raised_by }, walk.clone());
                }
                if !control.returns || control.is_doubted && !self.checker.survives_doubt(&walk.state) {
                    return false;
                }
                walk.condition.apply(terms, op);
                if let (Some(dest), Some(result)) = (call.dest, control.result) {
                    walk.condition.set(terms, dest, result);
                }
            }
            _ => walk.condition.apply(terms, op),
        }
        true
    }

    fn throw(&mut self, exit: Exit, walk: Walk<C::State>) {
        match self.mir.body.blocks[exit.block].handler {
            Some(to) if self.mir.cfg.rank[to] != usize::MAX => {
                self.follow(Edge { raised_by: exit.raised_by, ..Edge::new(exit.block, to) }, true, walk);
            }
            // The `finally` that it would run was not laid out, so nothing is known.
            Some(_) => {}
            None => self.checker.leave(exit, &walk),
        }
    }

    fn follow(&mut self, edge: Edge, is_adjacent: bool, mut walk: Walk<C::State>) {
        if walk.condition.overflowed() {
            self.traces.bounded = true;
            return;
        }
        let rank = self.mir.cfg.rank[edge.to];
        let is_back = rank <= self.mir.cfg.rank[edge.from];
        self.checker.take(&edge, is_adjacent && !is_back, &mut walk);
        walk.trace = self.traces.extend(walk.trace, edge);
        walk.condition.prune(self.terms, rank, is_back);
        // A loop that counts up to one has no second round.
        if let test @ Test::Compare(Comparison::Less, _, bound) = self.mir.test(edge.to)
            && is_back
            && walk.condition.known(self.terms, bound) == Some(Known::Int(1))
        {
            walk.condition.assume(self.terms, test, false);
        }
        let waiting = self.pending.entry(rank).or_default();
        self.steps = self.steps.saturating_sub(walk.condition.weight() * (8 + waiting.len().min(STATES_COMPARED)));
        let merger = |waiting: &[Walk<C::State>], walk: &Walk<C::State>| {
            peers(waiting, &walk.state).find_map(|(position, other)| Some((position, other.merged(&walk.condition)?)))
        };
        while let Some((position, condition)) = merger(waiting, &walk) {
            walk = Walk { condition, ..waiting.remove(position) };
        }
        // The more general state goes first, and covers the others.
        let is_narrower =
            |&(_, other): &(usize, &PathCondition)| walk.condition.covers(other) && walk.condition != *other;
        let position = peers(waiting, &walk.state).find(is_narrower).map_or(waiting.len(), |(position, _)| position);
        waiting.insert(position, walk);
    }
}

/// The positions and conditions of the waiting walks that are in this state.
fn peers<'w, S: PartialEq>(waiting: &'w [Walk<S>], state: &'w S) -> impl Iterator<Item = (usize, &'w PathCondition)> {
    let first = waiting.len().min(STATES_COMPARED / 2);
    let positions = (0..first).chain(waiting.len().saturating_sub(STATES_COMPARED / 2).max(first)..waiting.len());
    positions.filter(move |&at| waiting[at].state == *state).map(|at| (at, &waiting[at].condition))
}
