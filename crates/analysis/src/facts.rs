//! What is known about scalars along one path, so that correlated branches agree.

use gpulint_ir::{BlockId, Comparison, End, LocalId, Name};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::naming;
use crate::path::{Base, Path, Val};
use crate::view::{Graph, Op, OpKind, Test, View};

type TermId = u32;

/// Each block keeps its facts, so without these a long `switch` or row of tests would take quadratic memory.
const MAX_FACTS: usize = 256;
/// How many values one term is known not to have.
const MAX_EXCLUDED: usize = 64;

/// The values that a function's branches and returns depend on. Nothing else is worth remembering.
#[derive(Default)]
pub(crate) struct Terms {
    values: Vec<Val>,
    ids: FxHashMap<Val, TermId>,
    /// For each term, the rank of the last block that may need it.
    needed_until: Vec<usize>,
    /// What holds on every path into each block.
    pub(crate) on_entry: Vec<Facts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Int(i64),
    Term(TermId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Equal(Side),
    Less(Side),
    Greater(Side),
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Fact {
    subject: TermId,
    claim: Claim,
    holds: bool,
}

/// Stands for the facts that did not fit. Its subject is the term for zero, which no other fact is about.
const OVERFLOWED: Fact = Fact { subject: 0, claim: Claim::Failed, holds: true };

/// Sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Facts(SmallVec<[Fact; 2]>);

impl Terms {
    pub(crate) fn new(view: &View) -> Terms {
        let mut terms = Terms::default();
        terms.need(Val::Int(0), usize::MAX);
        terms.need(Val::Path(Path::new(Base::Return)), usize::MAX);
        let mut loop_ends = vec![0; view.body.loops.len()];
        for (rank, &block) in view.graph.order.iter().enumerate() {
            Graph::loops(view.body, block).for_each(|id| loop_ends[id] = rank);
        }
        let need = |terms: &mut Terms, value: Val, block: BlockId| {
            let temporary = value.path().is_some_and(|path| view.is_temporary(path));
            let outermost = Graph::loops(view.body, block).last().filter(|_| !temporary);
            terms.need(value, outermost.map_or(view.graph.rank[block], |id| loop_ends[id]));
        };
        let need_test = |terms: &mut Terms, test: &Test, block| match *test {
            Test::Compare(_, left, right) => [left, right].into_iter().for_each(|side| need(terms, side, block)),
            Test::Failed(value) => need(terms, value, block),
            Test::Configured(text) => need(terms, Val::Path(configured(text)), block),
            Test::Unknown => {}
        };
        for &block in &view.graph.order {
            need_test(&mut terms, &view.tests[block], block);
        }
        for op in view.ops.iter().rev() {
            let wanted = op.dest().is_some_and(|dest| terms.id(&Val::Path(dest)).is_some());
            match &op.kind {
                OpKind::Copy { from, .. } if wanted => need(&mut terms, *from, op.block),
                OpKind::Test { test, .. } if wanted => need_test(&mut terms, test, op.block),
                OpKind::Compute { from, .. } if wanted => {
                    from.iter().for_each(|&value| need(&mut terms, value, op.block))
                }
                // A status may be checked by a helper.
                OpKind::Call(call) if call.api.is_none() => {
                    let statuses = call
                        .args
                        .iter()
                        .take(2)
                        .filter(|arg| matches!(arg, Val::Path(path) if path.as_local().is_some()));
                    statuses.for_each(|&value| terms.need(value, view.graph.rank[op.block]));
                }
                _ => {}
            }
        }
        terms.on_entry = terms.certain_facts(view);
        terms
    }

    fn need(&mut self, value: Val, until: usize) {
        let id = *self.ids.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.needed_until.push(0);
            self.values.len() as TermId - 1
        });
        self.needed_until[id as usize] = until.max(self.needed_until[id as usize]);
    }

    fn id(&self, value: &Val) -> Option<TermId> {
        self.ids.get(value).copied().filter(|_| matches!(value, Val::Path(_) | Val::Constant(_)))
    }

    fn side(&self, value: &Val) -> Option<Side> {
        if let Val::Int(value) = value { Some(Side::Int(*value)) } else { self.id(value).map(Side::Term) }
    }

    fn constant(&self, side: Side) -> Option<Val> {
        match side {
            Side::Int(value) => Some(Val::Int(value)),
            Side::Term(id) => Some(self.values[id as usize]).filter(|value| matches!(value, Val::Constant(_))),
        }
    }

    fn fact(&self, test: &Test, outcome: bool) -> Option<Fact> {
        let (comparison, left, right) = match *test {
            Test::Compare(comparison, left, right) => (comparison, left, right),
            Test::Failed(value) => {
                return Some(Fact { subject: self.id(&value)?, claim: Claim::Failed, holds: outcome });
            }
            Test::Configured(text) => (Comparison::NotEqual, Val::Path(configured(text)), Val::Int(0)),
            Test::Unknown => return None,
        };
        let swap = !matches!(left, Val::Path(_)) && !matches!(right, Val::Int(_));
        let (subject, other) =
            if swap { (self.id(&right)?, self.side(&left)?) } else { (self.id(&left)?, self.side(&right)?) };
        let (less, greater) = (Claim::Less(other), Claim::Greater(other));
        let (less, greater) = if swap { (greater, less) } else { (less, greater) };
        let (claim, holds) = match comparison {
            Comparison::Equal => (Claim::Equal(other), outcome),
            Comparison::NotEqual => (Claim::Equal(other), !outcome),
            Comparison::Less => (less, outcome),
            Comparison::GreaterOrEqual => (less, !outcome),
            Comparison::Greater => (greater, outcome),
            Comparison::LessOrEqual => (greater, !outcome),
        };
        Some(Fact { subject, claim, holds })
    }

    fn certain_facts(&self, view: &View) -> Vec<Facts> {
        let mut on_entry: Vec<Option<Facts>> = vec![None; view.body.blocks.len()];
        view.body.units.iter().for_each(|unit| on_entry[unit.entry] = Some(Facts::default()));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &view.graph.order {
                let Some(mut facts) = on_entry[block].clone() else { continue };
                view.ops[view.ranges[block].clone()].iter().for_each(|op| facts.apply(self, op));
                let about = &view.body.blocks[block];
                for (position, next) in about.successors().enumerate() {
                    let mut facts = facts.clone();
                    if matches!(about.end, End::Branch { .. }) {
                        facts.assume(self, &view.tests[block], position == 0);
                    }
                    facts.prune(self, view.graph.rank[next]);
                    if let Some(known) = &on_entry[next] {
                        facts.0.retain(|fact| known.0.contains(fact));
                        changed |= facts != *known && view.graph.rank[next] <= view.graph.rank[block];
                    }
                    on_entry[next] = Some(facts);
                }
            }
        }
        on_entry.into_iter().map(Option::unwrap_or_default).collect()
    }
}

/// What stands for the answer to a preprocessor condition.
pub(crate) fn configured(text: Name) -> Path {
    Path::new(Base::Global(format!("#{text}").into()))
}

impl Facts {
    fn about(&self, subject: TermId) -> impl Iterator<Item = &Fact> {
        self.0.iter().filter(move |fact| fact.subject == subject)
    }

    /// Whether something was not remembered, so that the path may be one that cannot happen.
    pub(crate) fn overflowed(&self) -> bool {
        self.0.first() == Some(&OVERFLOWED)
    }

    /// How many steps it costs to carry them through a block, beyond the usual.
    pub(crate) fn weight(&self) -> usize {
        self.0.len() / 16
    }

    /// The constant that a value is known to equal.
    pub(crate) fn known(&self, terms: &Terms, value: &Val) -> Option<Val> {
        if matches!(value, Val::Int(_) | Val::Constant(_)) {
            return Some(*value);
        }
        self.about(terms.id(value)?).find_map(|fact| match fact.claim {
            Claim::Equal(side) if fact.holds => terms.constant(side),
            _ => None,
        })
    }

    pub(crate) fn is_zero(&self, terms: &Terms, value: Val) -> Option<bool> {
        self.decide(terms, &Test::Compare(Comparison::Equal, value, Val::Int(0)))
    }

    pub(crate) fn decide(&self, terms: &Terms, test: &Test) -> Option<bool> {
        if let Test::Compare(comparison, left, right) = test {
            let equality = matches!(comparison, Comparison::Equal | Comparison::NotEqual);
            let order = match (self.known(terms, left), self.known(terms, right)) {
                (Some(Val::Int(left)), Some(Val::Int(right))) => Some(left.cmp(&right)),
                (Some(Val::Constant(left)), Some(Val::Constant(right))) if equality => Some(left.cmp(&right)),
                (Some(Val::Int(0)), Some(Val::Constant(name))) | (Some(Val::Constant(name)), Some(Val::Int(0)))
                    if equality && naming::is_failure(&name) =>
                {
                    Some(std::cmp::Ordering::Less)
                }
                _ if equality && matches!((left, right), (Val::Address(_), Val::Int(0))) => {
                    Some(std::cmp::Ordering::Less)
                }
                _ => None,
            };
            if let Some(order) = order {
                return Some(match comparison {
                    Comparison::Equal => order.is_eq(),
                    Comparison::NotEqual => order.is_ne(),
                    Comparison::Less => order.is_lt(),
                    Comparison::LessOrEqual => order.is_le(),
                    Comparison::Greater => order.is_gt(),
                    Comparison::GreaterOrEqual => order.is_ge(),
                });
            }
        }
        let asked = terms.fact(test, true)?;
        let answer = self.about(asked.subject).find_map(|fact| match (fact.claim, asked.claim) {
            (known, wanted) if known == wanted => Some(fact.holds),
            (
                Claim::Equal(one) | Claim::Less(one) | Claim::Greater(one),
                Claim::Equal(two) | Claim::Less(two) | Claim::Greater(two),
            ) => (fact.holds && one == two).then_some(false),
            _ => None,
        });
        answer.map(|holds| holds == asked.holds)
    }

    pub(crate) fn assume(&mut self, terms: &Terms, test: &Test, outcome: bool) {
        terms.fact(test, outcome).into_iter().for_each(|fact| self.insert(fact));
    }

    fn insert(&mut self, fact: Fact) {
        let Err(position) = self.0.binary_search(&fact) else { return };
        let only_excludes = !fact.holds && matches!(fact.claim, Claim::Equal(_));
        let is_full = || self.0.len() >= MAX_EXCLUDED && self.about(fact.subject).count() >= MAX_EXCLUDED;
        if self.0.len() >= MAX_FACTS {
            self.0.insert_many(0, (!self.overflowed()).then_some(OVERFLOWED));
        } else if !(only_excludes && is_full()) {
            self.0.insert(position, fact);
        }
    }

    pub(crate) fn set(&mut self, terms: &Terms, to: Path, from: Val) {
        let copied: SmallVec<[Fact; 2]> = match (from, terms.side(&from)) {
            (Val::Path(_), Some(Side::Term(id))) => self.about(id).copied().collect(),
            (Val::Address(_) | Val::Closure(_), _) => {
                [Fact { subject: 0, claim: Claim::Equal(Side::Int(0)), holds: false }].into_iter().collect()
            }
            (_, Some(side)) => [Fact { subject: 0, claim: Claim::Equal(side), holds: true }].into_iter().collect(),
            _ => SmallVec::new(),
        };
        self.forget(terms, &to);
        if let Some(subject) = terms.id(&Val::Path(to)) {
            copied.into_iter().for_each(|fact| self.insert(Fact { subject, ..fact }));
        }
    }

    fn forget(&mut self, terms: &Terms, written: &Path) {
        let touched = |id: TermId| match &terms.values[id as usize] {
            Val::Path(path) if path.base == written.base => {
                path.relate(written) != crate::path::Relation::Apart && path.steps().len() >= written.steps().len()
            }
            _ => false,
        };
        self.0.retain(|fact| {
            let other = matches!(fact.claim, Claim::Equal(Side::Term(id)) | Claim::Less(Side::Term(id)) | Claim::Greater(Side::Term(id)) if touched(id));
            !other && !touched(fact.subject)
        });
    }

    fn forget_local(&mut self, terms: &Terms, local: LocalId) {
        self.forget(terms, &Path::local(local));
    }

    pub(crate) fn apply(&mut self, terms: &Terms, op: &Op) {
        match &op.kind {
            OpKind::Copy { to, from } => self.set(terms, *to, *from),
            OpKind::Test { to, test } => {
                let outcome = self.decide(terms, test).map_or(Val::Unknown, |outcome| Val::Int(outcome.into()));
                self.set(terms, *to, outcome);
            }
            OpKind::Fail(to) => {
                self.forget(terms, to);
                self.assume(terms, &Test::Failed(Val::Path(*to)), true);
            }
            OpKind::Compute { to, kind, from } => {
                // `status |= call()` gathers failures.
                let gathers = matches!(kind, gpulint_ir::Arithmetic::BitOr);
                let zero = gathers && from.iter().all(|&value| self.is_zero(terms, value) == Some(true));
                self.set(terms, *to, if zero { Val::Int(0) } else { Val::Unknown });
            }
            _ if self.0.is_empty() => {}
            OpKind::Insert { container, .. } | OpKind::Evict(container) => self.forget(terms, &container.any_element()),
            OpKind::Drop(local) => self.forget_local(terms, *local),
            OpKind::Unknown(places) => places.iter().for_each(|place| self.forget(terms, place)),
            OpKind::Call(call) => {
                let succeeded = matches!(call.args[..], [status] if call.api.is_none() && self.is_zero(terms, status) == Some(true));
                if let Some((dest, answer)) = call
                    .dest
                    .filter(|_| succeeded)
                    .and_then(|dest| Some((dest, naming::answer_for_success(call.name)?)))
                {
                    return self.set(terms, dest, Val::Int(answer.into()));
                }
                for argument in &call.args {
                    match argument {
                        Val::Address(path) => self.forget(terms, path),
                        Val::Path(path) => self.forget(terms, &path.then(crate::path::Step::Element)),
                        _ => {}
                    }
                }
                call.dest.iter().for_each(|dest| self.forget(terms, dest));
            }
        }
    }

    /// The places that these facts speak of, leaving out what holds on every path into the block.
    pub(crate) fn particular(&self, terms: &Terms, block: BlockId) -> impl Iterator<Item = Path> {
        let own = self.0.iter().filter(move |fact| terms.on_entry[block].0.binary_search(fact).is_err());
        let ids = own.flat_map(|fact| match fact.claim {
            Claim::Equal(Side::Term(id)) | Claim::Less(Side::Term(id)) | Claim::Greater(Side::Term(id)) => {
                [fact.subject, id]
            }
            _ => [fact.subject; 2],
        });
        ids.filter_map(|id| terms.values[id as usize].path().copied())
    }

    /// Carries the facts over code that names none of their [`Facts::particular`] places.
    pub(crate) fn pass(&mut self, terms: &Terms, from: BlockId, to: BlockId) {
        self.0.retain(|fact| terms.on_entry[from].0.binary_search(fact).is_err());
        terms.on_entry[to].0.iter().for_each(|&fact| self.insert(fact));
    }

    /// Forgets what no block from this rank on asks about.
    pub(crate) fn prune(&mut self, terms: &Terms, rank: usize) {
        self.0.retain(|fact| terms.needed_until[fact.subject as usize] >= rank);
    }

    /// Whether every path that `other` describes is described by these too.
    pub(crate) fn covers(&self, other: &Facts) -> bool {
        let mut theirs = other.0.iter();
        self.0.len() <= other.0.len() && self.0.iter().all(|fact| theirs.any(|known| known == fact))
    }

    /// What two sets have in common, if they differ only in the answer to one question.
    pub(crate) fn merged(&self, other: &Facts) -> Option<Facts> {
        if self.0.len() != other.0.len() {
            return None;
        }
        let mut differing = self.0.iter().zip(&other.0).filter(|(left, right)| left != right);
        let (left, right) = differing.next()?;
        let opposite = (left.subject, left.claim) == (right.subject, right.claim) && differing.next().is_none();
        opposite.then(|| Facts(self.0.iter().filter(|&fact| fact != left).copied().collect()))
    }
}
