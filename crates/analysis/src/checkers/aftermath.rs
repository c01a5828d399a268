//! Whether the program goes on after a function has failed, judged from its callers.

use std::collections::VecDeque;

use gpulint_ir::{FunctionId, FunctionKind, Language};

use super::Layers;
use super::harm::speaks_for;
use super::programs::is_closed;
use super::unreached::is_unreached;
use crate::bounds;
use crate::exec::{Checker, Exit, Known, Start, Terms, Walk};
use crate::heuristics;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Mir, OpId, Operand, Test};
use crate::models::Role;

/// How many functions a failure is followed up through, and how many calls of each.
const MAX_CLIMBED: usize = 48;
const MAX_CALLS: usize = 24;

/// How a function reports a failure to its caller.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failure {
    Throws,
    Returns(Known),
    /// Rust's `Err`.
    Fails,
}

impl Failure {
    /// The failure that an exit reports, if it reports one.
    pub(super) fn at(mir: &Mir, exit: Exit, result: Option<Known>) -> Option<Failure> {
        let returns = &mir.function.returns;
        let fails_with_zero = returns.pointers > 0 || returns.is_bool();
        match result {
            _ if exit.throws => Some(Failure::Throws),
            _ if mir.language == Language::Rust => returns.base_name().ends_with("Result").then_some(Failure::Fails),
            Some(result) if (result == Known::Int(0)) == fails_with_zero => Some(Failure::Returns(result)),
            _ => None,
        }
    }
}

/// What the project does once a function has failed.
#[derive(Clone, Copy)]
pub(super) enum Aftermath<'a> {
    /// Every caller ends the process, or meets what was looked for.
    Ends,
    /// This caller gets over it.
    Recovered(Point<'a>),
    /// It reaches a function that nothing in the project calls.
    Unknown,
}

/// `is_met` picks the operations after which the failure no longer matters.
pub(super) fn aftermath<'a>(
    layers: Layers<'a>,
    id: FunctionId,
    failure: Failure,
    is_met: &dyn Fn(Point<'a>) -> bool,
) -> Aftermath<'a> {
    let (mut waiting, mut met) = (VecDeque::from([(id, failure)]), vec![(id, failure)]);
    let (mut ends, mut may_leave) = (false, false);
    while let Some((callee, failure)) = waiting.pop_front() {
        // A notebook's kernel outlives a cell that fails.
        if super::harm::is_cells(layers, callee) {
            return Aftermath::Unknown;
        }
        if layers.resolver.is_main(callee) || failure == Failure::Throws && layers.program.function(callee).never_throws
        {
            ends = true;
            continue;
        }
        let callers = layers.index.callers(callee);
        let calls = callers.calls.iter().chain(&callers.possible);
        let calls = Vec::from_iter(calls.filter(|&&call| speaks_for(layers, call.mir, callee.file)));
        let halts = |pass: &Point| pass.call().is_some_and(|call| call.is(Role::HaltsOnThrow));
        let is_thread = failure == Failure::Throws && !callers.passes.is_empty() && callers.passes.iter().all(halts);
        let is_root = calls.is_empty() && !callers.is_incomplete && !is_thread;
        // A program must be seen to recover. A few files with a `main` may as well be a library and its demonstration.
        let may_be_offered = || {
            callee == id && layers.program.function(id).kind != FunctionKind::Constructor && !layers.index.has_sources()
        };
        let is_last = is_root && is_closed(layers, callee) && !may_be_offered();
        ends |= is_thread || is_last;
        let is_entry = callers.is_taken() && !is_thread || is_root && !is_last && !is_unreached(layers, callee);
        if is_entry && callee != id {
            return Aftermath::Unknown;
        }
        // Further up, callers that cannot be read are taken to do as those that can.
        may_leave |= callee == id && (is_entry || callers.is_incomplete && !is_thread || calls.len() > MAX_CALLS);
        layers.resolver.bounds.check(callee, bounds::CALLERS, calls.len() > MAX_CALLS);
        for &call in calls.into_iter().take(MAX_CALLS) {
            let (passed, recovers) = after_call(layers, call, failure, is_met);
            if recovers {
                return Aftermath::Recovered(call);
            }
            ends |= passed.is_empty();
            for next in passed.into_iter().map(|failure| (call.mir.id, failure)) {
                if !met.contains(&next) && !layers.resolver.bounds.check(id, bounds::CLIMB, met.len() >= MAX_CLIMBED) {
                    met.push(next);
                    waiting.push_back(next);
                }
            }
        }
    }
    if ends && !may_leave { Aftermath::Ends } else { Aftermath::Unknown }
}

/// The failures that a caller passes up when the call fails, and whether it may carry on instead.
fn after_call<'a>(
    layers: Layers<'a>,
    call: Point<'a>,
    failure: Failure,
    is_met: &dyn Fn(Point<'a>) -> bool,
) -> (Vec<Failure>, bool) {
    let (mir, query) = (call.mir, layers.summaries.query());
    let terms = query.executor().terms(mir);
    let mut condition = terms.after(mir, call.op);
    if failure == Failure::Fails {
        if mir.is_unwrapped(call.op) {
            return (Vec::new(), false);
        }
        // `try_for_each` stops at the first failure, and returns it.
        if let Some(outer) = stopping_loop(call) {
            return after_call(layers, Point { mir, op: outer }, failure, is_met);
        }
    }
    let start = match (failure, mir.body.blocks[mir.ops[call.op].block].handler, mir.tested_result(call.op)) {
        (Failure::Throws, None, _) if mir.is_run_by(call.op, Role::HaltsOnThrow) => return (Vec::new(), false),
        (Failure::Returns(_), ..) if is_asserted(call) => return (Vec::new(), false),
        // What leaves any other closure is taken to leave the function round it.
        (Failure::Throws, None, _) => return (vec![failure], false),
        _ if mir.unit_of(call.op) > 0 => return (Vec::new(), true),
        (Failure::Throws, Some(block), _) if mir.cfg.rank[block] == usize::MAX => return (vec![failure], false),
        (Failure::Throws, Some(block), _) => Start { block, op: mir.ranges[block].start },
        (Failure::Returns(value), _, dest) => {
            dest.into_iter().for_each(|dest| condition.learn(terms, dest, value));
            Start::after(mir, call.op)
        }
        (Failure::Fails, _, dest) => {
            dest.into_iter().for_each(|dest| condition.assume(terms, &Test::Failed(Operand::Path(dest)), true));
            Start::after(mir, call.op)
        }
    };
    let mut sequel =
        Sequel { call, terms, is_met, is_caught: failure == Failure::Throws, passed: Vec::new(), recovers: false };
    let bounded = query.executor().explore(mir, &query, (start, (), condition), &mut sequel).bounded;
    (sequel.passed, sequel.recovers || bounded)
}

/// The call that runs the closure round this one for each element, and whose own result is asked about.
fn stopping_loop(Point { mir, op }: Point) -> Option<OpId> {
    let outer = mir.is_run_by(op, Role::Repeats).then(|| mir.receiver_of(mir.unit_of(op)))??;
    mir.ops[outer].call()?.name.starts_with("try_").then_some(outer)
}

/// Whether the next call is an assertion about the result, as in `assert(step() == 0)` or `CHECK_EQ(step(), 0)`.
fn is_asserted(Point { mir, op }: Point) -> bool {
    let mut results = Vec::from_iter(mir.ops[op].dest());
    for later in &mir.ops[op + 1..mir.ranges[mir.ops[op].block].end] {
        let reads = later.inputs().iter().any(|input| results.contains(input));
        match later.call() {
            Some(call) => {
                let is_named = || mir.is_unseen(call) && heuristics::is_fatal_assertion(call.name);
                return reads && call.dest.is_none() && (call.is(Role::Asserts) || is_named());
            }
            None => results.extend(later.dest().filter(|_| reads)),
        }
    }
    false
}

/// Whether a C-family function returns a status there.
fn gives_code(mir: &Mir, exit: Exit) -> bool {
    let returns = &mir.function.returns;
    mir.language == Language::C && !exit.throws && returns.pointers == 0 && heuristics::is_status(returns.base_name())
}

struct Sequel<'s, 'a> {
    call: Point<'a>,
    terms: &'a Terms,
    is_met: &'s dyn Fn(Point<'a>) -> bool,
    /// The walk starts in a handler.
    is_caught: bool,
    passed: Vec<Failure>,
    recovers: bool,
}

impl Checker for Sequel<'_, '_> {
    type State = ();

    fn op(&mut self, op: OpId, _: &mut Walk<()>, _: &mut Vec<Walk<()>>) -> bool {
        self.recovers |= op == self.call.op;
        !self.recovers && !(self.is_met)(Point { op, ..self.call })
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<()>) {
        let mir = self.call.mir;
        let is_err = || {
            walk.condition.decide(self.terms, &Test::Failed(Operand::Path(AccessPath::new(Base::Return)))) == Some(true)
        };
        let result = walk.condition.result(self.terms);
        // A handler that returns a code of its own has only told the failure another way.
        let result = result.or((self.is_caught && gives_code(mir, exit)).then_some(Known::NonZero));
        match Failure::at(mir, exit, result).filter(|&it| it != Failure::Fails || is_err()) {
            _ if mir.is_main() && mir.program.dialect(mir.file()) != gpulint_ir::Dialect::Notebook => {}
            Some(failure) => self.passed.extend((!self.passed.contains(&failure)).then_some(failure)),
            None => self.recovers = true,
        }
    }
}
