//! What calls do: to control, and to a handle that they are given.
//!
//! A [`Summary`] is a few cases, each a list of ordered [`Effect`]s on one handle. A model, a body in sight and a guess
//! from a name all answer in these terms. A body's summary is made by following the handle through it with the explorer,
//! under what the caller knows of the arguments. Wrappers are followed to any depth, and recursion makes a handle unknown.

mod body;
mod calls;
mod control;
mod deleters;
mod flow;
mod follow;
mod guess;
mod transfer;

use std::cell::RefCell;

use gpulint_ir::{Change, FunctionId, LocalId, Name, Shift, Span, UnitId, shifts};
use smallvec::SmallVec;

pub(crate) use flow::{Alias, End, Ended, Flow, Misuse};
pub(crate) use follow::{Origin, Subject};

use crate::db::{Recursive, Revision, Stack};
use crate::exec::{Control, Executor, Known};
use crate::index::Index;
use crate::mir::{AccessPath, OpId, Store};
use crate::models::{Api, Family, Models, Position, ResourceId};

/// No cases at all means that the handle is left alone. The first case is the usual one, and a second is a refusal: the
/// callee rejects its arguments and leaves before it has done its work.
#[derive(Clone, Debug, Default)]
pub(crate) struct Summary {
    pub(crate) cases: Vec<Case>,
}

shifts!(Summary { cases });

#[derive(Clone, Debug, Default)]
pub(crate) struct Case {
    pub(crate) effects: Vec<Effect>,
}

shifts!(Case { effects });

#[derive(Clone, Copy, Debug)]
pub(crate) enum Effect {
    /// The GPU library or the host reads through it.
    Use,
    /// Code that is out of sight has it for a while, and is taken to give it back.
    Lend,
    Retain,
    /// Another place holds it too. An inexact copy may point into the middle of it.
    Copy {
        to: AccessPath,
        exact: bool,
        is_key: bool,
    },
    /// It goes into an owner that the caller has no name for.
    Store(Store),
    Release(Release),
    /// The object that holds it in a field is freed.
    Orphan,
    /// The place no longer holds it.
    Overwrite {
        certain: bool,
    },
    Escape(Escape),
}

impl Shift for Effect {
    fn shift(&mut self, change: &Change) {
        match self {
            Effect::Store(store) => store.shift(change),
            Effect::Release(release) => release.shift(change),
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Release {
    /// `None` for a function that is out of sight and named like a release.
    pub(crate) api: Option<&'static Api>,
    pub(crate) op: OpId,
    pub(crate) span: Span,
    /// It has happened by the end of the operation, whatever path a callee took.
    pub(crate) certain: bool,
    /// A deleter, guard or callback will do it.
    pub(crate) deferred: bool,
    /// The local object whose end will, for a deleter.
    pub(crate) guard: Option<LocalId>,
    /// A callee's loop releases every element of the container that it is given.
    pub(crate) whole: bool,
}

shifts!(Release { span });

impl Release {
    /// A buffer that is made over an allocation is unmapped by the allocation's own pointer, which stays live.
    pub(crate) fn only_unmaps(&self, models: &Models, allocation: ResourceId) -> bool {
        let is_mapping = |id| models.resource(id).is_mapping();
        models.resource(allocation).kind.is_memory()
            && !is_mapping(allocation)
            && self.api.is_some_and(|api| matches!(api.releases[..], [(id, Position::Argument(1..))] if is_mapping(id)))
    }
}

/// Why a handle cannot be followed further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Escape {
    /// A wrapper, a library or a thread has taken it over.
    Adopted,
    /// It went to this callee, which is out of sight.
    Unseen(Name),
    /// It is a registration of memory that others hold.
    Registered,
    /// A view of it is the function's result.
    Viewed,
    /// It went to a place or into code that is not understood.
    Opaque,
    Bound(Bound),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Bound {
    Paths,
    Aliases,
    Recursion,
    Depth,
    Acquisitions,
}

impl Summary {
    pub(crate) fn of(effects: impl IntoIterator<Item = Effect>) -> Summary {
        let effects = Vec::from_iter(effects);
        Summary { cases: if effects.is_empty() { Vec::new() } else { vec![Case { effects }] } }
    }

    fn escaped(why: Escape) -> Summary {
        Summary::of([Effect::Escape(why)])
    }

    fn copied(to: Option<AccessPath>, exact: bool) -> Summary {
        Summary::of(to.map(|to| Effect::Copy { to, exact, is_key: false }))
    }

    /// What any case does.
    pub(crate) fn effects(&self) -> impl Iterator<Item = &Effect> {
        self.cases.iter().flat_map(|case| &case.effects)
    }

    pub(crate) fn releases(&self) -> impl Iterator<Item = &Release> {
        self.effects().filter_map(|effect| if let Effect::Release(release) = effect { Some(release) } else { None })
    }

    pub(crate) fn copies(&self) -> impl Iterator<Item = AccessPath> {
        self.effects().filter_map(|effect| if let Effect::Copy { to, .. } = effect { Some(*to) } else { None })
    }

    pub(crate) fn escapes(&self) -> bool {
        self.effects().any(|effect| matches!(effect, Effect::Escape(_)))
    }

    pub(crate) fn overwrites(&self) -> bool {
        self.effects().any(|effect| matches!(effect, Effect::Overwrite { .. }))
    }

    /// Whether the duty to release may end here.
    pub(crate) fn settles(&self) -> bool {
        self.effects().any(|effect| matches!(effect, Effect::Release(_) | Effect::Store(_) | Effect::Escape(_)))
    }

    /// Whether it writes over the handle, and on no path releases it or keeps it elsewhere first.
    pub(crate) fn loses(&self) -> bool {
        self.overwrites() && !self.settles() && self.copies().next().is_none()
    }

    /// Whether the handle is where it was, and as it was.
    fn is_inert(&self) -> bool {
        self.effects().all(|effect| matches!(effect, Effect::Use | Effect::Lend))
    }

    /// Adds what happens besides, in every case.
    fn and(&mut self, other: Summary) {
        if self.cases.is_empty() {
            *self = other;
        } else if other.cases.len() > 1 && self.cases.len() == 1 {
            let own = std::mem::replace(self, other);
            self.and(own);
        } else {
            self.cases.iter_mut().for_each(|case| case.effects.extend(other.effects()));
        }
    }
}

/// What a caller knows of a callee's parameters.
type Guard = SmallVec<[(LocalId, Known); 2]>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    function: FunctionId,
    unit: UnitId,
    /// Where the handle is on entry.
    entry: AccessPath,
    many: bool,
    family: Family,
    guard: Guard,
    /// How many functions on the way here, this one included, had nothing to do with the handle's lifetime.
    blind: u8,
}

type ControlKey = (FunctionId, UnitId, Guard);

pub(crate) struct Summaries<'a> {
    pub(crate) index: &'a Index<'a>,
    pub(crate) executor: Executor,
    kept: &'a KeptSummaries,
}

pub(crate) struct KeptSummaries {
    effects: Recursive<Key, Summary>,
    controls: Recursive<ControlKey, Control>,
}

impl Default for KeptSummaries {
    fn default() -> KeptSummaries {
        let effects = Recursive::new(Summary::escaped(Escape::Bound(Bound::Recursion)));
        KeptSummaries { effects, controls: Recursive::new(Control::RETURNS) }
    }
}

impl KeptSummaries {
    pub(crate) fn revise(&mut self, revision: &Revision) {
        self.effects.revise(revision);
        self.controls.revise(revision);
    }
}

/// One thread's questions. It remembers which are open, and so sees recursion.
pub(crate) struct Query<'a> {
    summaries: &'a Summaries<'a>,
    open_effects: RefCell<Stack<Key>>,
    open_controls: RefCell<Stack<ControlKey>>,
}

impl<'a> Summaries<'a> {
    pub(crate) fn new(index: &'a Index<'a>, kept: &'a KeptSummaries) -> Summaries<'a> {
        Summaries { index, executor: Executor::default(), kept }
    }

    pub(crate) fn query(&'a self) -> Query<'a> {
        Query { summaries: self, open_effects: RefCell::default(), open_controls: RefCell::default() }
    }
}

impl<'a> Query<'a> {
    pub(crate) fn executor(&self) -> &'a Executor {
        &self.summaries.executor
    }
}
