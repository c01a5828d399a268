//! Follows the feasible paths from one operation to the end of its function.

use std::collections::BTreeMap;

use gpulint_ir::{BlockId, Condition, End, Span};
use rustc_hash::FxHashMap;

use crate::engine::Engine;
use crate::facts::Facts;
use crate::flow::Ending;
use crate::path::{Path, Val};
use crate::stretches::Stretches;
use crate::view::{OpId, OpKind, Test, View};

/// How many states may enter one block. Further ones are dropped, never joined, so that every path reported is real.
const STATES_PER_BLOCK: usize = 24;
/// Of more that wait to enter one, only the earliest and the latest are tried for merging.
const STATES_COMPARED: usize = 256;

/// After this many blocks a walk passes over the code that names nothing it follows, and after this many exits in such
/// code, over those too. Otherwise a function's cost would be its length times its handles.
const BLOCKS_IN_FULL: usize = 64;
const EXITS_HEEDED: usize = 48;

/// The walks from a function's acquisitions share this many operations and blocks, but each gets at least the least.
const STEPS: usize = 4 << 20;
const LEAST_STEPS: usize = 1024;

/// What one analysis follows along a path. Returning false ends the path.
pub(crate) trait Tracker {
    type State: Clone + PartialEq;

    fn op(&mut self, op: OpId, walk: &mut Walk<Self::State>) -> bool;
    fn leave(&mut self, exit: Exit, walk: &Walk<Self::State>);

    fn enter(&mut self, _block: BlockId, _walk: &mut Walk<Self::State>) -> bool {
        true
    }

    /// The only places whose mention can change the state. `None` if any call may.
    fn watched(&self, _state: &Self::State) -> Option<Vec<Path>> {
        None
    }

    /// Called on every edge.
    fn take(&mut self, _edge: &Edge, _walk: &mut Walk<Self::State>) {}

    /// Answers a test that the state settles.
    fn decide(&mut self, _test: &Test, _walk: &mut Walk<Self::State>) -> Option<bool> {
        None
    }
}

#[derive(Clone)]
pub(crate) struct Walk<S> {
    pub(crate) state: S,
    pub(crate) facts: Facts,
    pub(crate) trail: Trail,
}

/// The blocks that a walk has left, as a position in [`Trails`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Trail(Option<usize>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub(crate) from: BlockId,
    pub(crate) to: BlockId,
    /// It is a branch that could have gone the other way.
    pub(crate) free: bool,
}

#[derive(Default)]
pub(crate) struct Trails {
    edges: Vec<(Trail, Edge)>,
    /// Some states were dropped, or the walk was cut short.
    pub(crate) bounded: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Exit {
    pub(crate) block: BlockId,
    pub(crate) span: Span,
    pub(crate) throws: bool,
}

impl Trails {
    /// From the start of the walk onwards.
    pub(crate) fn edges(&self, trail: Trail) -> Vec<Edge> {
        let steps = std::iter::successors(trail.0, |&position| self.edges[position].0.0);
        let mut edges: Vec<Edge> = steps.map(|position| self.edges[position].1).collect();
        edges.reverse();
        edges
    }
}

impl View<'_> {
    /// What is certain just after an operation.
    pub(crate) fn facts_after(&self, op: OpId) -> Facts {
        let mut facts = self.facts_before(op);
        facts.apply(self.terms(), &self.ops[op]);
        facts
    }

    pub(crate) fn facts_before(&self, op: OpId) -> Facts {
        let (terms, block) = (self.terms(), self.ops[op].block);
        let mut facts = terms.on_entry[block].clone();
        self.ops[self.ranges[block].start..op].iter().for_each(|op| facts.apply(terms, op));
        facts
    }

    /// Whether an edge is the one that an unseen exception would take into a handler.
    pub(crate) fn is_unseen_raise(&self, edge: &Edge) -> bool {
        match self.body.blocks[edge.from].end {
            End::Branch { ref condition, then, otherwise, .. } if matches!(**condition, Condition::Unknown) => {
                edge.to == otherwise && self.body.blocks[then].handler == Some(otherwise)
            }
            _ => false,
        }
    }
}

impl<'a> Engine<'a> {
    /// Starts in `block`, at the operation `first`.
    pub(crate) fn explore<T: Tracker>(
        &self,
        view: &View<'a>,
        (block, first): (BlockId, OpId),
        state: T::State,
        facts: Facts,
        tracker: &mut T,
    ) -> Trails {
        let mut explorer = Explorer {
            engine: self,
            view,
            tracker,
            trails: Trails::default(),
            seen: FxHashMap::default(),
            pending: BTreeMap::new(),
            blocks: 0,
            exits: 0,
            steps: (STEPS / view.acquisitions.max(1)).max(LEAST_STEPS),
        };
        explorer.run(block, first, Walk { state, facts, trail: Trail::default() });
        while let Some((rank, walks)) = explorer.pending.pop_first() {
            if explorer.steps == 0 {
                explorer.trails.bounded = true;
                break;
            }
            let block = view.graph.order[rank];
            for mut walk in walks {
                if explorer.is_new(block, &walk) && explorer.tracker.enter(block, &mut walk) {
                    match explorer.shortcut(block, &walk) {
                        Some(to) => {
                            walk.facts.pass(view.terms(), block, to);
                            explorer.follow(Edge { from: block, to, free: false }, walk);
                        }
                        None => explorer.run(block, view.ranges[block].start, walk),
                    }
                }
            }
        }
        explorer.trails
    }
}

struct Explorer<'e, 'a, T: Tracker> {
    engine: &'e Engine<'a>,
    view: &'e View<'a>,
    tracker: &'e mut T,
    trails: Trails,
    seen: FxHashMap<BlockId, Vec<(T::State, Facts)>>,
    /// By rank, so that the paths into a join meet before any goes on.
    pending: BTreeMap<usize, Vec<Walk<T::State>>>,
    /// How many of each it has been through.
    blocks: usize,
    exits: usize,
    /// How many more it may take.
    steps: usize,
}

impl<T: Tracker> Explorer<'_, '_, T> {
    fn is_new(&mut self, block: BlockId, walk: &Walk<T::State>) -> bool {
        if self.view.graph.predecessors[block].len() < 2 {
            return true;
        }
        let seen = self.seen.entry(block).or_default();
        if seen.iter().any(|(state, facts)| *state == walk.state && facts.covers(&walk.facts)) {
            return false;
        }
        if seen.len() >= STATES_PER_BLOCK {
            self.trails.bounded = true;
            return false;
        }
        seen.push((walk.state.clone(), walk.facts.clone()));
        true
    }

    /// A later block that the walk can go straight to.
    fn shortcut(&mut self, block: BlockId, walk: &Walk<T::State>) -> Option<BlockId> {
        self.blocks += 1;
        let mut watched = (self.blocks > BLOCKS_IN_FULL).then(|| self.tracker.watched(&walk.state))??;
        watched.extend(walk.facts.particular(self.view.terms(), block));
        let stretches = self.view.stretches.get_or_init(|| Stretches::new(self.engine, self.view));
        let (next, is_exit) = stretches.next(block, &watched, self.exits < EXITS_HEEDED)?;
        self.exits += usize::from(is_exit && next == block);
        (next != block).then_some(next)
    }

    fn decide(&mut self, test: &Test, walk: &mut Walk<T::State>) -> Option<bool> {
        self.tracker.decide(test, walk).or_else(|| walk.facts.decide(self.view.terms(), test))
    }

    fn run(&mut self, block: BlockId, first: OpId, mut walk: Walk<T::State>) {
        let (view, terms) = (self.view, self.view.terms());
        let about = &view.body.blocks[block];
        self.steps = self.steps.saturating_sub(1 + view.ranges[block].len());
        for id in first..view.ranges[block].end {
            let op = &view.ops[id];
            if !self.tracker.op(id, &mut walk) {
                return;
            }
            match self.engine.ending(view, id) {
                Some(Ending::Halts) => return,
                Some(Ending::Throws) => return self.throw(block, op.span, walk),
                None => {}
            }
            match &op.kind {
                OpKind::Test { to, test } => {
                    let outcome = self.decide(test, &mut walk).map_or(Val::Unknown, |outcome| Val::Int(outcome.into()));
                    walk.facts.set(terms, *to, outcome);
                }
                _ => walk.facts.apply(terms, op),
            }
        }
        match about.end {
            End::Goto(to) | End::Jump(to, _) => self.follow(Edge { from: block, to, free: false }, walk),
            End::Branch { then, otherwise, .. } => match self.decide(&view.tests[block], &mut walk) {
                Some(outcome) => {
                    self.follow(Edge { from: block, to: if outcome { then } else { otherwise }, free: false }, walk)
                }
                None => {
                    for (to, outcome, mut walk) in [(otherwise, false, walk.clone()), (then, true, walk)] {
                        walk.facts.assume(terms, &view.tests[block], outcome);
                        self.follow(Edge { from: block, to, free: true }, walk);
                    }
                }
            },
            End::Return { span, .. } => self.tracker.leave(Exit { block, span, throws: false }, &walk),
            End::Throw(span) => self.throw(block, span, walk),
            End::Halt => {}
        }
    }

    fn throw(&mut self, block: BlockId, span: Span, walk: Walk<T::State>) {
        match self.view.body.blocks[block].handler {
            Some(to) if self.view.graph.rank[to] != usize::MAX => {
                self.follow(Edge { from: block, to, free: false }, walk)
            }
            // The `finally` that it would run was not laid out, so nothing is known.
            Some(_) => {}
            None => self.tracker.leave(Exit { block, span, throws: true }, &walk),
        }
    }

    fn follow(&mut self, edge: Edge, mut walk: Walk<T::State>) {
        if walk.facts.overflowed() {
            self.trails.bounded = true;
            return;
        }
        let rank = self.view.graph.rank[edge.to];
        self.tracker.take(&edge, &mut walk);
        self.trails.edges.push((walk.trail, edge));
        walk.trail = Trail(Some(self.trails.edges.len() - 1));
        walk.facts.prune(self.view.terms(), rank);
        let waiting = self.pending.entry(rank).or_default();
        self.steps = self.steps.saturating_sub(walk.facts.weight() * (8 + waiting.len().min(STATES_COMPARED)));
        let merger = |waiting: &[Walk<T::State>], walk: &Walk<T::State>| {
            peers(waiting, &walk.state).find_map(|(position, other)| Some((position, other.merged(&walk.facts)?)))
        };
        while let Some((position, facts)) = merger(waiting, &walk) {
            walk = Walk { facts, ..waiting.remove(position) };
        }
        // The more general state goes first, and covers the others.
        let covered = peers(waiting, &walk.state).find(|&(_, other)| walk.facts.covers(other) && walk.facts != *other);
        waiting.insert(covered.map_or(waiting.len(), |(position, _)| position), walk);
    }
}

/// The positions and facts of the waiting walks that are in this state.
fn peers<'w, S: PartialEq>(waiting: &'w [Walk<S>], state: &'w S) -> impl Iterator<Item = (usize, &'w Facts)> {
    let first = waiting.len().min(STATES_COMPARED / 2);
    let positions = (0..first).chain(waiting.len().saturating_sub(STATES_COMPARED / 2).max(first)..waiting.len());
    positions.filter(move |&at| waiting[at].state == *state).map(|at| (at, &waiting[at].facts))
}
