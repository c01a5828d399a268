//! Places reduced to what identifies a handle.
//!
//! Every element of an array, container or pointee is one cell, and a field of an element is a field of the whole:
//! `plans[i].stream`, `plans->stream` and `plans.at(k).stream` are all `plans.stream`. A [`Subscript`] remembers which
//! element was meant, so that two mentions of `plans[i]` are still known to be the same one.

use std::hash::{BuildHasher, Hash};

use gpulint_ir::{FunctionId, LocalId, Name, UnitId, shifts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Base {
    Local(LocalId),
    /// A local of this function with static or thread storage.
    Static(FunctionId, LocalId),
    This,
    /// A global, or a function or module used as a value.
    Global(Name),
    /// What the function returns.
    Return,
    /// The value of a pure expression or a preprocessor condition. Equal expressions have equal numbers.
    Expression(u32),
    /// Holds one value while two places are swapped.
    Spare,
    /// What a call's result refers to, as in `table(column) = x`.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Step {
    Field(Name),
    Index(u32),
    /// Any element, or what a pointer points at.
    Element,
    /// What a method that is out of sight gives, as in `cudaFree(buffer.raw())`.
    Accessor(Name),
}

/// The value number of the indices in a path. The default is an element about which nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Subscript {
    number: u32,
    /// One bit for each local that the indices read, one for a loop's round, and the last for anything else.
    reads: u32,
}

impl Subscript {
    const ROUND: u32 = 1 << 30;
    const NON_LOCAL: u32 = 1 << 31;

    pub(crate) fn constant(value: impl Hash) -> Subscript {
        Subscript { number: rustc_hash::FxBuildHasher.hash_one(value) as u32 | 1, reads: 0 }
    }

    pub(crate) fn variable(path: &AccessPath) -> Subscript {
        let own = Subscript { reads: Subscript::bit(path.as_local()), ..Subscript::constant(path) };
        if path.many { own.and(path.subscript) } else { own }
    }

    /// One that any call or any change of a container may move, as `back()` is.
    pub(crate) fn volatile(value: impl Hash) -> Subscript {
        Subscript { reads: Subscript::NON_LOCAL, ..Subscript::constant(value) }
    }

    /// The element that a loop over a container has come to, which only its next round moves.
    pub(crate) fn current(value: impl Hash) -> Subscript {
        Subscript { reads: Subscript::ROUND, ..Subscript::constant(value) }
    }

    fn bit(local: Option<LocalId>) -> u32 {
        local.map_or(Subscript::NON_LOCAL, |local| 1 << (local % 30))
    }

    pub(crate) fn is_known(self) -> bool {
        self.number != 0
    }

    pub(crate) fn and(self, other: Subscript) -> Subscript {
        if self.is_known() && other.is_known() {
            Subscript { reads: self.reads | other.reads, ..Subscript::constant((self.number, other.number)) }
        } else {
            Subscript::default()
        }
    }

    /// Whether writing a local, or with `None` anything else, may make it another element.
    pub(crate) fn reads(self, local: Option<LocalId>) -> bool {
        self.reads & Subscript::bit(local) != 0
    }

    pub(crate) fn is_constant(self) -> bool {
        self.reads == 0
    }
}

const MAX_STEPS: usize = 4;

/// Equality compares the base and the steps alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AccessPath {
    pub(crate) base: Base,
    steps: [Step; MAX_STEPS],
    len: u8,
    /// It stands for many cells.
    pub(crate) many: bool,
    /// Which of them, if `many`.
    pub(crate) subscript: Subscript,
}

shifts!(AccessPath {});

/// How a path that the code uses relates to the one that holds a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relation<'p> {
    Apart,
    Same,
    /// The used path is an object, array or pointer with the handle at these steps.
    Contains(&'p [Step]),
    /// The used path lies inside the handle, or in the memory that it points at.
    Inside(Step),
}

impl AccessPath {
    pub(crate) fn new(base: Base) -> AccessPath {
        AccessPath { base, steps: [Step::Element; MAX_STEPS], len: 0, many: false, subscript: Subscript::default() }
    }

    pub(crate) fn local(local: LocalId) -> AccessPath {
        AccessPath::new(Base::Local(local))
    }

    pub(crate) fn member(field: Name) -> AccessPath {
        AccessPath::new(Base::This).then(Step::Field(field))
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps[..usize::from(self.len)]
    }

    pub(crate) fn is_bare(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn base_local(&self) -> Option<LocalId> {
        if let Base::Local(local) = self.base { Some(local) } else { None }
    }

    /// The local that this is, if it is a whole one.
    pub(crate) fn as_local(&self) -> Option<LocalId> {
        self.base_local().filter(|_| self.is_bare())
    }

    pub(crate) fn is_static(&self) -> bool {
        matches!(self.base, Base::Global(_) | Base::Static(..))
    }

    /// Whether it outlasts the function's own variables: a field, a global or a static.
    pub(crate) fn is_lasting(&self) -> bool {
        self.is_static() || self.last_field().is_some()
    }

    pub(crate) fn then(mut self, step: Step) -> AccessPath {
        match (self.steps().last().copied(), step) {
            (Some(Step::Element), Step::Element | Step::Index(_)) => return self.one_of(Subscript::constant(step)),
            (Some(row @ Step::Index(_)), Step::Element | Step::Index(_)) => {
                return self.prefix(self.steps().len() - 1).element(Subscript::constant((row, step)));
            }
            (Some(Step::Element), Step::Field(_)) => self.len -= 1,
            (Some(index @ Step::Index(_)), Step::Field(_)) => {
                self = self.prefix(self.steps().len() - 1).one_of(Subscript::constant(index));
            }
            _ => {}
        }
        if usize::from(self.len) == MAX_STEPS {
            // The ends say most about who owns it.
            self = self.one_of(Subscript::constant(self.steps[1]));
            self.steps.copy_within(2.., 1);
            self.len -= 1;
        }
        self.steps[usize::from(self.len)] = step;
        self.len += 1;
        self
    }

    fn one_of(self, subscript: Subscript) -> AccessPath {
        AccessPath { many: true, subscript: if self.many { self.subscript.and(subscript) } else { subscript }, ..self }
    }

    pub(crate) fn element(self, subscript: Subscript) -> AccessPath {
        self.then(Step::Element).one_of(subscript)
    }

    pub(crate) fn any_element(self) -> AccessPath {
        self.element(Subscript::default())
    }

    pub(crate) fn many_if(self, many: bool) -> AccessPath {
        if many { self.one_of(Subscript::default()) } else { self }
    }

    pub(crate) fn join(self, steps: &[Step]) -> AccessPath {
        steps.iter().fold(self, |path, &step| path.then(step))
    }

    pub(crate) fn prefix(mut self, len: usize) -> AccessPath {
        self.len = self.len.min(len as u8);
        self
    }

    pub(crate) fn fields(&self) -> impl DoubleEndedIterator<Item = (usize, Name)> {
        self.steps().iter().enumerate().filter_map(|(position, step)| match step {
            Step::Field(name) => Some((position, *name)),
            _ => None,
        })
    }

    pub(crate) fn last_field(&self) -> Option<(usize, Name)> {
        self.fields().next_back()
    }

    /// Whether a loop over elements could reach it.
    pub(crate) fn is_element(&self) -> bool {
        self.many || self.steps().iter().any(|step| matches!(step, Step::Element | Step::Index(_)))
    }

    /// How `used` relates to this path.
    pub(crate) fn relate(&self, used: &AccessPath) -> Relation<'_> {
        if self.base != used.base {
            return Relation::Apart;
        }
        let (mut own, mut other) = (self.steps(), used.steps());
        // `{p, n}` fills a struct by position, so any of its fields may be the one.
        let mut unnamed = false;
        loop {
            match (own.first(), other.first()) {
                (None, None) => return Relation::Same,
                (Some(_), None) => return Relation::Contains(own),
                (None, Some(_)) if unnamed => return Relation::Same,
                (None, Some(&step)) => return Relation::Inside(step),
                (Some(left), Some(right)) => match (left, right) {
                    _ if left == right => (own, other) = (&own[1..], &other[1..]),

                    (Step::Field(_), Step::Field(_) | Step::Accessor(_)) | (Step::Index(_), Step::Index(_)) => {
                        return Relation::Apart;
                    }
                    // `pair[0].value` is a field of another part.
                    (Step::Index(_), Step::Field(_))
                        if used.many
                            && used.subscript.is_known()
                            && used.subscript.is_constant()
                            && used.subscript != Subscript::constant(left) =>
                    {
                        return Relation::Apart;
                    }
                    (Step::Field(_), _) => other = &other[1..],
                    (_, Step::Field(_)) => (own, unnamed) = (&own[1..], true),
                    _ => (own, other) = (&own[1..], &other[1..]),
                },
            }
        }
    }

    /// Whether the two are certainly one cell.
    pub(crate) fn is_same_cell(&self, other: &AccessPath) -> bool {
        self == other && self.has_same_subscript(other)
    }

    pub(crate) fn has_same_subscript(&self, other: &AccessPath) -> bool {
        self.many == other.many && (!self.many || self.subscript.is_known() && self.subscript == other.subscript)
    }

    /// Whether writing `written` certainly replaces what this path holds.
    pub(crate) fn is_replaced_by(&self, written: &AccessPath) -> bool {
        self.base == written.base
            && self.steps().starts_with(written.steps())
            && (self.has_same_subscript(written) || written.is_bare() && !written.many)
    }
}

impl PartialEq for AccessPath {
    fn eq(&self, other: &AccessPath) -> bool {
        self.base == other.base && self.steps() == other.steps()
    }
}

impl Eq for AccessPath {}

impl Hash for AccessPath {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.base, self.steps()).hash(state);
    }
}

/// A field of a tuple, which has a number for its name.
pub(crate) fn is_positional(field: &str) -> bool {
    field.starts_with(|first: char| first.is_ascii_digit())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    Path(AccessPath),
    Address(AccessPath),
    Int(i64),
    /// An enumerator or a constant whose value is out of sight.
    Constant(Name),
    Closure(UnitId),
    Unknown,
}

impl Operand {
    pub(crate) fn path(&self) -> Option<&AccessPath> {
        match self {
            Operand::Path(path) | Operand::Address(path) => Some(path),
            _ => None,
        }
    }

    /// The place that lies at `steps` from this value.
    pub(crate) fn at(&self, steps: &[Step]) -> Option<AccessPath> {
        match (self, steps) {
            (Operand::Address(path), [Step::Element | Step::Index(0), rest @ ..]) => Some(path.join(rest)),
            (Operand::Address(path) | Operand::Path(path), _) => Some(path.join(steps)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_share_a_cell_and_fields_do_not() {
        let field = |name: &str| Step::Field(name.into());
        let plans = AccessPath::local(0);
        let stream = plans.any_element().then(field("stream"));
        assert_eq!(stream, plans.then(field("stream")));
        assert_eq!(stream.relate(&plans.then(field("event"))), Relation::Apart);
        assert_eq!(stream.relate(&plans), Relation::Contains(&[field("stream")]));
        assert_eq!(plans.then(Step::Index(1)).relate(&plans.any_element()), Relation::Same);
        assert_eq!(plans.then(Step::Index(1)).relate(&plans.then(Step::Index(0))), Relation::Apart);
    }

    #[test]
    fn only_an_equal_subscript_is_the_same_element() {
        let at = |index| AccessPath::local(0).element(Subscript::variable(&AccessPath::local(index)));
        assert!(at(1).is_same_cell(&at(1)));
        assert!(!at(1).is_same_cell(&at(2)));
        assert!(!at(1).is_same_cell(&at(1).then(Step::Index(0))));
        assert!(!AccessPath::local(0).any_element().is_same_cell(&AccessPath::local(0).any_element()));
    }
}
