//! Follows the feasible paths from one operation to the end of its function.
//!
//! States are dropped past a bound and never joined, so that every path that is reported is a real one.

mod explorer;
mod path_condition;
mod side_effects;
mod sparse;
mod terms;
mod trace;

use gpulint_ir::{BlockId, FunctionId, Span, shifts};

pub(crate) use path_condition::{Known, PathCondition};
pub(crate) use terms::Terms;
pub(crate) use trace::{Edge, Trace, Traces, is_inevitable};

use crate::db::Table;
use crate::mir::{AccessPath, Mir, OpId, Operand, Test};
use sparse::SparseCfg;

/// What one analysis follows along a path. Returning false ends the path.
pub(crate) trait Checker {
    type State: Clone + PartialEq;

    /// Other ways in which the operation can go are added to `forks`.
    fn op(&mut self, op: OpId, walk: &mut Walk<Self::State>, forks: &mut Vec<Walk<Self::State>>) -> bool;
    fn leave(&mut self, exit: Exit, walk: &Walk<Self::State>);

    fn enter(&mut self, _block: BlockId, _walk: &mut Walk<Self::State>) -> bool {
        true
    }

    /// The only places whose mention can change the state. `None` if any call may.
    fn watched(&self, _state: &Self::State) -> Option<Vec<AccessPath>> {
        None
    }

    /// Whether a call leaves the state as it is, though it is given the whole of an object with a watched field.
    fn overlooks(&self, _call: OpId, _state: &Self::State) -> bool {
        false
    }

    /// Called on every edge. `is_next` is false where it goes back round a loop or passes over code.
    fn take(&mut self, _edge: &Edge, _is_next: bool, _walk: &mut Walk<Self::State>) {}

    /// Answers a test that the state settles.
    fn decide(&mut self, _test: &Test, _walk: &Walk<Self::State>) -> Option<bool> {
        None
    }

    /// Whether to follow a call to its next operation, though it may as well stop the program.
    fn survives_doubt(&self, _state: &Self::State) -> bool {
        true
    }
}

#[derive(Clone)]
pub(crate) struct Walk<S> {
    pub(crate) state: S,
    pub(crate) condition: PathCondition,
    pub(crate) trace: Trace,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Exit {
    pub(crate) block: BlockId,
    pub(crate) span: Span,
    pub(crate) throws: bool,
    /// The checking helper that threw, when it could have returned.
    pub(crate) raised_by: Option<OpId>,
}

shifts!(Exit { span });

/// How a call can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Control {
    pub(crate) returns: bool,
    pub(crate) throws: bool,
    pub(crate) halts: bool,
    /// It is given a failure, and may well be there to stop the program.
    pub(crate) is_doubted: bool,
    /// What it returns, if that is always the same.
    pub(crate) result: Option<Operand>,
}

shifts!(Control {});

impl Control {
    pub(crate) const RETURNS: Control =
        Control { returns: true, throws: false, halts: false, is_doubted: false, result: None };
    pub(crate) const HALTS: Control =
        Control { returns: false, throws: false, halts: true, is_doubted: false, result: None };
}

/// The explorer's way to summaries, which are themselves made by exploring.
pub(crate) trait Callees<'a> {
    /// `known` says what the path has found out about an argument.
    fn control(&self, mir: &'a Mir<'a>, op: OpId, known: &dyn Fn(&Operand) -> Option<Known>) -> Control;
}

/// What all the walks through one function share.
#[derive(Default)]
pub(crate) struct Executor {
    terms: Table<FunctionId, Terms>,
    sparse: Table<FunctionId, SparseCfg>,
}

impl Executor {
    pub(crate) fn terms(&self, mir: &Mir) -> &Terms {
        self.terms.get(mir.id, || Terms::new(mir))
    }
}

/// Where a walk starts: in a block, at an operation.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    pub(crate) block: BlockId,
    pub(crate) op: OpId,
}

impl Start {
    pub(crate) fn at(mir: &Mir, op: OpId) -> Start {
        Start { block: mir.ops[op].block, op }
    }

    pub(crate) fn after(mir: &Mir, op: OpId) -> Start {
        Start { block: mir.ops[op].block, op: op + 1 }
    }

    pub(crate) fn entry(mir: &Mir, unit: gpulint_ir::UnitId) -> Start {
        let block = mir.body.units[unit].entry;
        Start { block, op: mir.ranges[block].start }
    }
}
