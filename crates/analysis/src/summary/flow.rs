//! What following one handle through a function found.

use gpulint_ir::{BlockId, Span, shifts};

use super::{Escape, Release};
use crate::exec::{Exit, Known, Trace, Traces};
use crate::mir::{AccessPath, Duty, OpId, Store};

/// A place that holds the handle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Alias {
    pub(crate) path: AccessPath,
    pub(crate) duty: Duty,
    /// It holds this very handle, and not a pointer into it or one of its neighbours.
    pub(crate) exact: bool,
}

impl PartialEq for Alias {
    fn eq(&self, other: &Alias) -> bool {
        let cell = |alias: &Alias| (alias.path, alias.path.many, alias.path.subscript, alias.exact);
        cell(self) == cell(other)
    }
}

#[derive(Default)]
pub(crate) struct Flow {
    /// The release on each path that has one.
    pub(crate) releases: Vec<Release>,
    /// The owners that it goes into, each with the place if the function itself names one.
    pub(crate) stores: Vec<(Store, OpId, Option<AccessPath>)>,
    /// Every other place that held it.
    pub(crate) copies: Vec<(OpId, AccessPath)>,
    /// Where it was used while live.
    pub(crate) uses: Vec<OpId>,
    pub(crate) misuses: Vec<Misuse>,
    pub(crate) ends: Vec<Ended>,
    /// The blocks where a path released it or handed it on.
    pub(crate) settled: Vec<BlockId>,
    /// It was lent to code that is out of sight.
    pub(crate) doubtful: bool,
    pub(crate) traces: Traces,
}

/// How one path left the handle.
pub(crate) struct Ended {
    pub(crate) end: End,
    pub(crate) trace: Trace,
    /// The places that still held it.
    pub(crate) aliases: Vec<Alias>,
    /// Its position in [`Flow::releases`].
    pub(crate) released: Option<usize>,
    /// The references that it still has.
    pub(crate) references: u8,
    /// An owner has had it.
    pub(crate) stored: bool,
    /// Code that could release it through an owner has run.
    pub(crate) exposed: bool,
    /// The call at which the path took a callee's refusal, or an overwrite that may not happen.
    pub(crate) parted_at: Option<OpId>,
    pub(crate) result: Option<Known>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum End {
    Exit(Exit),
    /// The last variable that held it went out of scope.
    Scope(Span),
    Overwritten(OpId),
    /// The object that held it was freed.
    Orphaned(OpId),
    /// Its context or its parent took it along.
    WithParent(OpId),
    Escaped {
        why: Escape,
        op: OpId,
        from_owner: bool,
    },
    /// It is released, and nothing more can be learned.
    Done,
}

/// Something done with a handle after its release.
#[derive(Clone, Copy)]
pub(crate) struct Misuse {
    pub(crate) first: Release,
    /// `None` for a destructor that runs when its object's scope ends.
    pub(crate) op: Option<OpId>,
    pub(crate) span: Span,
    pub(crate) holder: AccessPath,
    pub(crate) is_release: bool,
    /// The traces at the first release and at this.
    pub(crate) traces: (Trace, Trace),
}

shifts!(Misuse { first, span });
