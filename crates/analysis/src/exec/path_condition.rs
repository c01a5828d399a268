//! What is known about scalars along one path, so that correlated branches agree. There is no solver.

use std::cmp::Ordering;

use gpulint_ir::{Arithmetic, BlockId, Comparison, Language, Name, shifts};
use smallvec::SmallVec;

use super::Terms;
use super::terms::TermId;
use crate::heuristics;
use crate::mir::{AccessPath, Base, Mir, Op, OpId, OpKind, Operand, Step, Test};
use crate::models::Position;

/// Each block keeps its facts, so without these a long `switch` or row of tests would take quadratic memory.
const MAX_FACTS: usize = 256;
/// How many values one term is known not to have.
const MAX_EXCLUDED: usize = 64;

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
    /// If it is zero, that term is not: a call gives a null handle only with an error.
    Excludes(TermId),
}

const ZERO: Claim = Claim::Equal(Side::Int(0));

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Fact {
    subject: TermId,
    claim: Claim,
    holds: bool,
}

impl Fact {
    fn terms(&self) -> [TermId; 2] {
        match self.claim {
            Claim::Equal(Side::Term(id)) | Claim::Less(Side::Term(id)) | Claim::Greater(Side::Term(id)) => {
                [self.subject, id]
            }
            Claim::Excludes(id) => [self.subject, id],
            _ => [self.subject; 2],
        }
    }
}

/// Stands for the facts that did not fit. Its subject is the term for zero, which no other fact is about.
const OVERFLOWED: Fact = Fact { subject: 0, claim: Claim::Failed, holds: true };

/// What a path knows of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Known {
    Int(i64),
    Constant(Name),
    NonZero,
}

shifts!(Known {});

impl Known {
    pub(crate) fn operand(self) -> Option<Operand> {
        match self {
            Known::Int(value) => Some(Operand::Int(value)),
            Known::Constant(name) => Some(Operand::Constant(name)),
            Known::NonZero => None,
        }
    }
}

/// Sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PathCondition(SmallVec<[Fact; 2]>);

fn side(terms: &Terms, value: &Operand) -> Option<Side> {
    if let Operand::Int(value) = value { Some(Side::Int(*value)) } else { terms.id(value).map(Side::Term) }
}

fn fact(terms: &Terms, test: &Test, outcome: bool) -> Option<Fact> {
    let (comparison, left, right) = match *test {
        Test::Compare(comparison, left, right) => (comparison, left, right),
        Test::Failed(value) => return Some(Fact { subject: terms.id(&value)?, claim: Claim::Failed, holds: outcome }),
        Test::Configured(path) => (Comparison::NotEqual, Operand::Path(path), Operand::Int(0)),
        Test::Unknown => return None,
    };
    let swap = !matches!(left, Operand::Path(_)) && !matches!(right, Operand::Int(_));
    let (subject, other) = if swap { (right, left) } else { (left, right) };
    let (subject, other) = (terms.id(&subject)?, side(terms, &other)?);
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

impl PathCondition {
    fn about(&self, subject: TermId) -> impl Iterator<Item = &Fact> {
        self.0.iter().filter(move |fact| fact.subject == subject)
    }

    /// Whether something was not remembered, so that the path may be one that cannot happen.
    pub(super) fn overflowed(&self) -> bool {
        self.0.first() == Some(&OVERFLOWED)
    }

    /// How many steps it costs to carry it through a block, beyond the usual.
    pub(super) fn weight(&self) -> usize {
        self.0.len() / 16
    }

    pub(crate) fn known(&self, terms: &Terms, value: &Operand) -> Option<Known> {
        let of = |value: &Operand| match *value {
            Operand::Int(value) => Some(Known::Int(value)),
            Operand::Constant(name) => Some(Known::Constant(name)),
            Operand::Address(_) | Operand::Closure(_) => Some(Known::NonZero),
            _ => None,
        };
        if !matches!(value, Operand::Path(_)) || self.0.is_empty() {
            return of(value);
        }
        let id = terms.id(value)?;
        let equal = self.about(id).find_map(|fact| match fact.claim {
            Claim::Equal(Side::Int(value)) if fact.holds => Some(Known::Int(value)),
            Claim::Equal(Side::Term(other)) if fact.holds => of(&terms.values[other as usize]),
            _ => None,
        });
        equal.or_else(|| self.about(id).any(|fact| fact.claim == ZERO && !fact.holds).then_some(Known::NonZero))
    }

    pub(crate) fn result(&self, terms: &Terms) -> Option<Known> {
        self.known(terms, &Operand::Path(AccessPath::new(Base::Return)))
    }

    /// Takes the result of a Rust call to be `Ok`.
    pub(crate) fn assume_ok(&mut self, terms: &Terms, mir: &Mir, op: OpId) {
        if let (Language::Rust, Some(result)) = (mir.language, mir.ops[op].dest()) {
            self.assume(terms, &Test::Failed(Operand::Path(result)), false);
        }
    }

    pub(crate) fn is_zero(&self, terms: &Terms, value: Operand) -> Option<bool> {
        self.decide(terms, &Test::Compare(Comparison::Equal, value, Operand::Int(0)))
    }

    pub(crate) fn decide(&self, terms: &Terms, test: &Test) -> Option<bool> {
        if let Test::Compare(comparison, left, right) = test {
            let equality = test.when_equal().is_some();
            let order = match (self.known(terms, left), self.known(terms, right)) {
                (Some(Known::Int(left)), Some(Known::Int(right))) => Some(left.cmp(&right)),
                // Two names compared as they stand are a template's or a macro's parameter and its value.
                _ if matches!((left, right), (Operand::Constant(one), Operand::Constant(other)) if one != other) => {
                    None
                }
                (Some(Known::Constant(left)), Some(Known::Constant(right))) if equality => Some(left.cmp(&right)),
                (Some(Known::Int(0)), Some(other)) | (Some(other), Some(Known::Int(0))) if equality => match other {
                    Known::Constant(name) => heuristics::is_failure(&name).then_some(Ordering::Less),
                    _ => Some(Ordering::Less),
                },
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
        // Rust's `Ok(())`.
        if matches!(test, Test::Failed(value) if matches!(self.known(terms, value), Some(Known::Constant(it)) if it == "()"))
        {
            return Some(false);
        }
        let asked = fact(terms, test, true)?;
        let answer = self.about(asked.subject).find_map(|fact| match (fact.claim, asked.claim) {
            (known, wanted) if known == wanted => Some(fact.holds),
            // A bound settles what lies beyond it. The value may be a fraction, so `< 4` says nothing of `> 3`.
            (
                Claim::Less(Side::Int(one)) | Claim::Greater(Side::Int(one)),
                Claim::Equal(Side::Int(two)) | Claim::Less(Side::Int(two)) | Claim::Greater(Side::Int(two)),
            ) if one != two => {
                let is_below = matches!(fact.claim, Claim::Less(_)) == fact.holds;
                (is_below == (one < two)).then_some(match asked.claim {
                    Claim::Less(_) => is_below,
                    Claim::Greater(_) => !is_below,
                    _ => false,
                })
            }
            (
                Claim::Equal(one) | Claim::Less(one) | Claim::Greater(one),
                Claim::Equal(two) | Claim::Less(two) | Claim::Greater(two),
            ) => (fact.holds && one == two).then_some(false),
            _ => None,
        });
        answer.map(|holds| holds == asked.holds)
    }

    pub(crate) fn assume(&mut self, terms: &Terms, test: &Test, outcome: bool) {
        let Some(fact) = fact(terms, test, outcome) else { return };
        self.insert(fact);
        let is_exclusion = |known: &Fact| known.subject == fact.subject && matches!(known.claim, Claim::Excludes(_));
        if let Some(at) = self.0.iter().position(is_exclusion).filter(|_| fact.claim == ZERO) {
            let [_, other] = self.0.remove(at).terms();
            self.0.retain(|known| !(known.subject == other && matches!(known.claim, Claim::Excludes(_))));
            if fact.holds {
                self.insert(Fact { subject: other, claim: ZERO, holds: false });
            }
        }
    }

    pub(crate) fn learn(&mut self, terms: &Terms, place: AccessPath, known: Known) {
        match known.operand().filter(|value| side(terms, value).is_some()) {
            Some(value) => self.set(terms, place, value),
            None if matches!(known, Known::Constant(name) if !heuristics::is_failure(&name)) => {
                self.forget(terms, &place)
            }
            None => {
                self.forget(terms, &place);
                self.assume(terms, &Test::Compare(Comparison::Equal, Operand::Path(place), Operand::Int(0)), false);
            }
        }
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

    pub(crate) fn set(&mut self, terms: &Terms, to: AccessPath, from: Operand) {
        let copied: SmallVec<[(Claim, bool); 2]> = match (from, side(terms, &from)) {
            (Operand::Path(_), Some(Side::Term(id))) => self.about(id).map(|fact| (fact.claim, fact.holds)).collect(),
            (Operand::Address(_) | Operand::Closure(_), _) => smallvec::smallvec![(ZERO, false)],
            (_, Some(side)) => smallvec::smallvec![(Claim::Equal(side), true)],
            _ => SmallVec::new(),
        };
        self.forget(terms, &to);
        if let Some(subject) = terms.id(&Operand::Path(to)) {
            copied.into_iter().for_each(|(claim, holds)| self.insert(Fact { subject, claim, holds }));
        }
    }

    fn forget(&mut self, terms: &Terms, written: &AccessPath) {
        self.0.retain(|fact| !fact.terms().iter().any(|&id| terms.is_changed_by(id, written)));
    }

    pub(crate) fn apply(&mut self, terms: &Terms, op: &Op) {
        match &op.kind {
            OpKind::Copy { to, from } => {
                // Whoever gets the address may write there.
                if let Operand::Address(lent) = from {
                    self.forget(terms, lent);
                }
                self.set(terms, *to, *from);
                // Setting a loop's counter to its limit is a `break`.
                if terms.counters.contains(&(Operand::Path(*to), *from)) {
                    self.assume(terms, &Test::Compare(Comparison::Less, Operand::Path(*to), *from), false);
                }
            }
            OpKind::Test { to, test } => {
                let outcome = self.decide(terms, test).map_or(Operand::Unknown, |outcome| Operand::Int(outcome.into()));
                self.set(terms, *to, outcome);
            }
            OpKind::Fail(to) => {
                self.forget(terms, to);
                self.assume(terms, &Test::Failed(Operand::Path(*to)), true);
            }
            // What has reached a limit is still past it once it has grown.
            OpKind::Compute { to, kind: Arithmetic::Add, from }
                if from[..] == [Operand::Path(*to), Operand::Int(1)] =>
            {
                let subject = terms.id(&from[0]);
                let is_past =
                    |fact: &&Fact| Some(fact.subject) == subject && matches!(fact.claim, Claim::Less(_)) && !fact.holds;
                let past: SmallVec<[Fact; 2]> = self.0.iter().filter(is_past).copied().collect();
                // Later counts would multiply the paths.
                let is_first = !terms.is_in_loop(op.block) && self.known(terms, &from[0]) == Some(Known::Int(0));
                self.set(terms, *to, if is_first { Operand::Int(1) } else { Operand::Unknown });
                past.into_iter().for_each(|fact| self.insert(fact));
            }
            OpKind::Compute { to, kind, from } => {
                // `status |= call()` gathers failures.
                let zero = *kind == Arithmetic::BitOr && from.iter().all(|&it| self.is_zero(terms, it) == Some(true));
                self.set(terms, *to, if zero { Operand::Int(0) } else { Operand::Unknown });
            }
            OpKind::Insert { to, .. } => self.forget(terms, to),
            OpKind::Evict { container, .. } => self.forget(terms, &container.any_element()),
            OpKind::Drop(local) => self.forget(terms, &AccessPath::local(*local)),
            OpKind::Unknown(places) => places.iter().for_each(|place| self.forget(terms, place)),
            OpKind::Call(call) => {
                for argument in call.args.iter().filter(|_| !self.0.is_empty()).collect::<SmallVec<[_; 8]>>() {
                    match argument {
                        Operand::Address(path) => self.forget(terms, path),
                        Operand::Path(path) => self.forget(terms, &path.then(Step::Element)),
                        _ => {}
                    }
                }
                let changed = terms.side_effects.get(&op.span).into_iter().flatten();
                changed.chain(&call.dest).for_each(|place| self.forget(terms, place));
                if let Some(api) = call.api.filter(|api| api.error_argument)
                    && api.acquires.iter().any(|&(_, at)| at == Position::Result)
                    && let Some(handle) = call.dest.and_then(|dest| terms.id(&Operand::Path(dest)))
                    && let Some(Operand::Address(status)) = call.args.last()
                    && let Some(status) = terms.id(&Operand::Path(*status))
                {
                    self.insert(Fact { subject: handle, claim: Claim::Excludes(status), holds: true });
                    self.insert(Fact { subject: status, claim: Claim::Excludes(handle), holds: true });
                }
            }
        }
    }

    /// The places that it speaks of, leaving out what holds on every path into the block.
    pub(super) fn particular(&self, terms: &Terms, block: BlockId) -> impl Iterator<Item = AccessPath> {
        let own = self
            .0
            .iter()
            .filter(move |fact| terms.on_entry(block).is_none_or(|all| all.0.binary_search(fact).is_err()));
        own.flat_map(Fact::terms).flat_map(|id| terms.reads(id))
    }

    /// Carries it over code that names none of its [`PathCondition::particular`] places.
    pub(super) fn pass(&mut self, terms: &Terms, from: BlockId, to: BlockId) {
        self.0.retain(|fact| terms.on_entry(from).is_none_or(|all| all.0.binary_search(fact).is_err()));
        terms.on_entry(to).iter().flat_map(|all| &all.0).for_each(|&fact| self.insert(fact));
    }

    /// Forgets what no block from this rank on asks about, and on a loop's back edge what the next round may change.
    pub(super) fn prune(&mut self, terms: &Terms, rank: usize, is_back: bool) {
        self.0.retain(|fact| {
            let is_needed = |&id: &TermId| terms.needed_until[id as usize] >= rank;
            let [subject, other] = fact.terms();
            is_needed(&subject)
                && (!matches!(fact.claim, Claim::Excludes(_)) || is_needed(&other))
                && !(is_back && (terms.is_volatile(subject) || terms.is_volatile(other)))
        });
    }

    /// Keeps what holds on both paths.
    pub(super) fn meet(&mut self, other: &PathCondition) {
        self.0.retain(|fact| other.0.binary_search(fact).is_ok());
    }

    /// Whether every path that `other` describes is described by this too.
    pub(super) fn covers(&self, other: &PathCondition) -> bool {
        let mut theirs = other.0.iter();
        self.0.len() <= other.0.len() && self.0.iter().all(|fact| theirs.any(|known| known == fact))
    }

    /// What two have in common, if they differ only in the answer to one question.
    pub(super) fn merged(&self, other: &PathCondition) -> Option<PathCondition> {
        if self.0.len() != other.0.len() {
            return None;
        }
        let mut differing = self.0.iter().zip(&other.0).filter(|(left, right)| left != right);
        let (left, right) = differing.next()?;
        let opposite = (left.subject, left.claim) == (right.subject, right.claim) && differing.next().is_none();
        opposite.then(|| PathCondition(self.0.iter().filter(|&fact| fact != left).copied().collect()))
    }
}
