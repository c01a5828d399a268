//! The values that a function's branches and returns depend on. Nothing else is worth remembering along a path.

use gpulint_ir::{BlockId, End, Language, Span};
use rustc_hash::FxHashMap;

use super::PathCondition;
use super::side_effects::side_effects;
use crate::mir::{AccessPath, Base, Mir, OpId, OpKind, Operand, Paths, Relation, Step, Test};

pub(super) type TermId = u32;

#[derive(Default)]
pub(crate) struct Terms {
    pub(super) values: Vec<Operand>,
    ids: FxHashMap<Operand, TermId>,
    /// For each term, the rank of the last block that may need it.
    pub(super) needed_until: Vec<usize>,
    /// What each expression reads.
    expressions: Vec<Paths>,
    /// Whether each is anything but a preprocessor condition.
    volatile: Vec<bool>,
    /// The fields and globals that loops wait on, which other code may set.
    awaited: Vec<AccessPath>,
    /// The counter and the limit of each counting loop.
    pub(super) counters: Vec<(Operand, Operand)>,
    /// What each call may change unseen.
    pub(super) side_effects: FxHashMap<Span, Paths>,
    /// Whether each block is in a loop.
    looping: Vec<bool>,
    /// What holds on every path into each block. `None` where constants keep every path out.
    on_entry: Vec<Option<PathCondition>>,
}

impl Terms {
    pub(super) fn new(mir: &Mir) -> Terms {
        let mut terms = Terms { expressions: mir.expressions.clone(), ..Terms::default() };
        terms.volatile = vec![true; mir.expressions.len()];
        for test in mir.tests() {
            if let Test::Configured(AccessPath { base: Base::Expression(number), .. }) = test {
                terms.volatile[*number as usize] = false;
            }
        }
        let headers = mir.body.loops.iter().map(|it| mir.test(it.header)).filter(|test| !test.is_ordering());
        terms.awaited = headers.flat_map(Test::paths).filter(AccessPath::is_lasting).collect();
        let counter = |it: &gpulint_ir::Loop| match *mir.test(it.header) {
            Test::Compare(gpulint_ir::Comparison::Less, counter, limit) => Some((counter, limit)),
            _ => None,
        };
        terms.counters = mir.body.loops.iter().filter_map(counter).collect();
        terms.looping = mir.body.blocks.iter().map(|block| block.in_loop.is_some()).collect();
        terms.need(Operand::Int(0), usize::MAX);
        terms.need(Operand::Path(AccessPath::new(Base::Return)), usize::MAX);
        let mut loop_ends = vec![0; mir.body.loops.len()];
        for (rank, &block) in mir.cfg.order.iter().enumerate() {
            mir.cfg.loops(block).for_each(|id| loop_ends[id] = rank);
        }
        let need = |terms: &mut Terms, value: Operand, block: BlockId| {
            let temporary = value.path().is_some_and(|path| mir.is_temporary(path));
            let outermost = mir.cfg.loops(block).last().filter(|_| !temporary);
            terms.need(value, outermost.map_or(mir.cfg.rank[block], |id| loop_ends[id]));
        };
        let need_test = |terms: &mut Terms, test: &Test, block| match *test {
            Test::Compare(_, left, right) => [left, right].into_iter().for_each(|side| need(terms, side, block)),
            Test::Failed(value) => need(terms, value, block),
            Test::Configured(path) => need(terms, Operand::Path(path), block),
            Test::Unknown => {}
        };
        mir.cfg.order.iter().for_each(|&block| need_test(&mut terms, mir.test(block), block));
        terms.side_effects = side_effects(mir);
        for op in mir.ops.iter().rev() {
            let wanted = op.dest().is_some_and(|dest| terms.id(&Operand::Path(dest)).is_some());
            match &op.kind {
                OpKind::Copy { from, .. } if wanted => need(&mut terms, *from, op.block),
                OpKind::Test { test, .. } if wanted => need_test(&mut terms, test, op.block),
                OpKind::Compute { from, .. } if wanted => from.iter().for_each(|&it| need(&mut terms, it, op.block)),
                // A helper may check a status, or do as a flag says.
                OpKind::Call(call) if call.api.is_none() && !call.is_vendor => {
                    for (position, value) in call.args.iter().enumerate() {
                        let is_local = matches!(value, Operand::Path(path) if path.as_local().is_some());
                        // A Python binding's status is the first of a tuple.
                        let first =
                            value.at(&[Step::Index(0)]).filter(|_| is_local && mir.language == Language::Python);
                        first.into_iter().for_each(|first| terms.need(Operand::Path(first), mir.cfg.rank[op.block]));
                        if is_local && position < 2 || value.path().is_some() && terms.id(value).is_some() {
                            terms.need(*value, mir.cfg.rank[op.block]);
                        }
                    }
                }
                _ => {}
            }
        }
        terms.on_entry = mir.cfg.must(|block, condition| terms.transfer(mir, block, condition), PathCondition::meet);
        terms
    }

    fn transfer(
        &self,
        mir: &Mir,
        block: BlockId,
        mut condition: PathCondition,
    ) -> smallvec::SmallVec<[(BlockId, PathCondition); 2]> {
        mir.ops[mir.ranges[block].clone()].iter().for_each(|op| condition.apply(self, op));
        let about = &mir.body.blocks[block];
        let is_branch = matches!(about.end, End::Branch { .. });
        let decided = is_branch.then(|| condition.decide(self, mir.test(block))).flatten();
        let along = |(position, next): (usize, BlockId)| {
            let mut condition = condition.clone();
            if is_branch {
                condition.assume(self, mir.test(block), position == 0);
            }
            condition.prune(self, mir.cfg.rank[next], mir.cfg.rank[next] <= mir.cfg.rank[block]);
            decided.is_none_or(|outcome| outcome == (position == 0)).then_some((next, condition))
        };
        about.successors().enumerate().filter_map(along).collect()
    }

    fn need(&mut self, value: Operand, until: usize) {
        let id = *self.ids.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.needed_until.push(0);
            self.values.len() as TermId - 1
        });
        self.needed_until[id as usize] = until.max(self.needed_until[id as usize]);
    }

    pub(super) fn id(&self, value: &Operand) -> Option<TermId> {
        self.ids.get(value).copied().filter(|_| matches!(value, Operand::Path(_) | Operand::Constant(_)))
    }

    /// Whether any branch or return depends on the place.
    pub(crate) fn has(&self, place: AccessPath) -> bool {
        self.id(&Operand::Path(place)).is_some()
    }

    pub(crate) fn compares_with(&self, constant: gpulint_ir::Name) -> bool {
        self.id(&Operand::Constant(constant)).is_some()
    }

    /// Whether writing a place changes a term.
    pub(super) fn is_changed_by(&self, id: TermId, written: &AccessPath) -> bool {
        let overlaps = |path: &AccessPath| path.relate(written) != Relation::Apart;
        match &self.values[id as usize] {
            Operand::Path(AccessPath { base: Base::Expression(number), .. }) => {
                self.expressions[*number as usize].iter().any(overlaps)
            }
            Operand::Path(path) => overlaps(path) && path.steps().len() >= written.steps().len(),
            _ => false,
        }
    }

    /// The places that a term reads.
    pub(super) fn reads(&self, id: TermId) -> impl Iterator<Item = AccessPath> {
        let path = self.values[id as usize].path().copied();
        let inside = match path.map(|path| path.base) {
            Some(Base::Expression(number)) => &self.expressions[number as usize][..],
            _ => &[],
        };
        inside.iter().copied().chain(path)
    }

    /// Whether a term may be another value in a loop's next round with no assignment to show it.
    pub(super) fn is_volatile(&self, id: TermId) -> bool {
        match self.values[id as usize] {
            Operand::Path(AccessPath { base: Base::Expression(number), .. }) => self.volatile[number as usize],
            Operand::Path(path) => {
                self.awaited.contains(&path)
                    || path.many && !(path.subscript.is_known() && path.subscript.is_constant())
            }
            _ => false,
        }
    }

    pub(super) fn is_in_loop(&self, block: BlockId) -> bool {
        self.looping[block]
    }

    pub(crate) fn is_dead(&self, block: BlockId) -> bool {
        self.on_entry[block].is_none()
    }

    pub(super) fn on_entry(&self, block: BlockId) -> Option<&PathCondition> {
        self.on_entry[block].as_ref()
    }

    /// What is certain just before an operation.
    pub(crate) fn before(&self, mir: &Mir, op: OpId) -> PathCondition {
        let block = mir.ops[op].block;
        let mut condition = self.on_entry[block].clone().unwrap_or_default();
        mir.ops[mir.ranges[block].start..op].iter().for_each(|op| condition.apply(self, op));
        condition
    }

    pub(crate) fn after(&self, mir: &Mir, op: OpId) -> PathCondition {
        let mut condition = self.before(mir, op);
        condition.apply(self, &mir.ops[op]);
        condition
    }
}
