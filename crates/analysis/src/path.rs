//! Places reduced to what identifies a handle.
//!
//! Every element of an array, container or pointee is one cell, and a field of an element is a field of the whole:
//! `plans[i].stream`, `plans->stream` and `plans.at(k).stream` are all `plans.stream`.

use gpulint_ir::{FunctionId, LocalId, Name, UnitId};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Step {
    Field(Name),
    Index(u32),
    /// Any element, or what a pointer points at.
    Element,
}

const MAX_STEPS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Path {
    pub(crate) base: Base,
    steps: [Step; MAX_STEPS],
    len: u8,
    /// It passes through an element chosen at run time, so it stands for many cells. Equality ignores this.
    pub(crate) many: bool,
}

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

impl Path {
    pub(crate) fn new(base: Base) -> Path {
        Path { base, steps: [Step::Element; MAX_STEPS], len: 0, many: false }
    }

    pub(crate) fn local(local: LocalId) -> Path {
        Path::new(Base::Local(local))
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps[..usize::from(self.len)]
    }

    pub(crate) fn is_bare(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn base_local(&self) -> Option<LocalId> {
        match self.base {
            Base::Local(local) => Some(local),
            _ => None,
        }
    }

    /// The local that this is, if it is a whole one.
    pub(crate) fn as_local(&self) -> Option<LocalId> {
        self.base_local().filter(|_| self.is_bare())
    }

    pub(crate) fn then(mut self, step: Step) -> Path {
        match (self.steps().last(), step) {
            (Some(Step::Element), Step::Element | Step::Index(_)) => return self,
            (Some(Step::Element), Step::Field(_)) => self.len -= 1,
            (Some(Step::Index(_)), Step::Field(_)) => (self.len, self.many) = (self.len - 1, true),
            _ => {}
        }
        if usize::from(self.len) == MAX_STEPS {
            // The ends say most about who owns it.
            self.steps.copy_within(2.., 1);
            self.len -= 1;
        }
        self.steps[usize::from(self.len)] = step;
        self.len += 1;
        self
    }

    pub(crate) fn any_element(self) -> Path {
        self.then(Step::Element).many_if(true)
    }

    pub(crate) fn many_if(self, many: bool) -> Path {
        Path { many: self.many || many, ..self }
    }

    pub(crate) fn join(self, steps: &[Step]) -> Path {
        steps.iter().fold(self, |path, &step| path.then(step))
    }

    pub(crate) fn prefix(mut self, len: usize) -> Path {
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
        self.many || self.steps().iter().any(|step| !matches!(step, Step::Field(_)))
    }

    /// How `used` relates to this path.
    pub(crate) fn relate(&self, used: &Path) -> Relation<'_> {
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
                    (Step::Field(_), Step::Field(_)) | (Step::Index(_), Step::Index(_)) => return Relation::Apart,
                    (Step::Field(_), _) => other = &other[1..],
                    (_, Step::Field(_)) => (own, unnamed) = (&own[1..], true),
                    _ => (own, other) = (&own[1..], &other[1..]),
                },
            }
        }
    }

    /// Whether writing `written` certainly replaces what this path holds.
    pub(crate) fn is_replaced_by(&self, written: &Path) -> bool {
        self.base == written.base && !written.many && self.steps().starts_with(written.steps())
    }
}

impl PartialEq for Path {
    fn eq(&self, other: &Path) -> bool {
        self.base == other.base && self.steps() == other.steps()
    }
}

impl Eq for Path {}

impl std::hash::Hash for Path {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.base, self.steps()).hash(state);
    }
}

/// An operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Val {
    Path(Path),
    Address(Path),
    Int(i64),
    /// An enumerator or a constant whose value is out of sight.
    Constant(Name),
    Closure(UnitId),
    Unknown,
}

impl Val {
    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Val::Path(path) | Val::Address(path) => Some(path),
            _ => None,
        }
    }

    /// The place that lies at `steps` from this value.
    pub(crate) fn at(&self, steps: &[Step]) -> Option<Path> {
        match (self, steps) {
            (Val::Address(path), [Step::Element | Step::Index(0), rest @ ..]) => Some(path.join(rest)),
            (Val::Address(path) | Val::Path(path), _) => Some(path.join(steps)),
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
        let plans = Path::local(0);
        let stream = plans.any_element().then(field("stream"));
        assert_eq!(stream, plans.then(field("stream")));
        assert_eq!(stream.relate(&plans.then(field("event"))), Relation::Apart);
        assert_eq!(stream.relate(&plans), Relation::Contains(&[field("stream")]));
        assert_eq!(plans.then(Step::Index(1)).relate(&plans.any_element()), Relation::Same);
        assert_eq!(plans.then(Step::Index(1)).relate(&plans.then(Step::Index(0))), Relation::Apart);
    }
}
