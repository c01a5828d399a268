//! Whether a call comes back, and with what.

use gpulint_ir::{FunctionId, Language, Name, UnitId};

use super::{Guard, Query};
use crate::exec::{Callees, Checker, Control, Exit, Known, PathCondition, Start, Terms, Walk};
use crate::heuristics::{self, Assertion};
use crate::mir::{AccessPath, Call, Mir, OpId, Operand, Target};
use crate::models::{Kind, Role};

/// A function that checks a status or ends the program is short. A longer one is taken to return, and is not read.
const LONGEST: u32 = 3000;

impl<'a> Callees<'a> for Query<'a> {
    fn control(&self, mir: &'a Mir<'a>, op: OpId, known: &dyn Fn(&Operand) -> Option<Known>) -> Control {
        let Some(call) = mir.ops[op].call() else { return Control::RETURNS };
        let is_refuted =
            || call.args.first().is_some_and(|it| *it == Operand::Int(0) || known(it) == Some(Known::Int(0)));
        if call.api.is_some() || call.is_vendor {
            let halts = call.is(Role::Halts) || call.is(Role::Asserts) && is_refuted();
            return if halts { Control::HALTS } else { Control { throws: call.raises, ..Control::RETURNS } };
        }
        if call.args.iter().any(|it| matches!(it, Operand::Constant(name) if heuristics::is_fatal_level(name))) {
            return Control::HALTS;
        }
        if is_failing_assertion(call, known) && mir.is_unseen(call) {
            return Control::HALTS;
        }
        if let [status] = &call.args[..]
            && known(status) == Some(Known::Int(0))
            && let Some(answer) = heuristics::answer_for_success(call.name)
            && mir.is_unseen(call)
        {
            return Control { result: Some(Operand::Int(answer.into())), ..Control::RETURNS };
        }
        // Reading every callee would cost too much. One that stops the program is the last of its block, and one that
        // checks is given a status.
        let is_last = || mir.ops[op + 1..mir.ranges[mir.ops[op].block].end].iter().all(|later| later.call().is_none());
        let status = mir.checked_status(op).map(|(position, _)| position);
        // `is_good(status)` is worth reading wherever the status came from.
        let is_asked = matches!(&call.args[..], [only @ Operand::Path(path)] if call.dest.is_some() && path.as_local().is_some() && known(only) == Some(Known::Int(0)));
        let is_acquirer = status.is_none() && self.is_acquirer(mir, call);
        if status.is_none()
            && !is_asked
            && !is_acquirer
            && !(call.dest.is_none() && (is_last() || call.args.first() == Some(&Operand::Int(0))))
        {
            return Control::RETURNS;
        }
        let callees: Vec<(FunctionId, UnitId)> = match mir.target(call) {
            Target::Unknown => return guessed(call, status.and_then(|at| known(&call.args[at]))),
            Target::Closure(unit) => vec![(mir.id, *unit)],
            Target::Construct { .. } => Vec::new(),
            target => target.certain_functions().iter().map(|&callee| (callee, 0)).collect(),
        };
        let of = |&(callee, unit): &(FunctionId, UnitId)| {
            let under = |known: &dyn Fn(usize) -> Option<Known>| self.control_of(mir, call, callee, unit, known);
            let control = under(&|at| known(&call.args[at]));
            // Only the failure that it checks is an exit that the source shows.
            let is_for_failure = |status| !under(&|at| (at == status).then_some(Known::Int(0))).throws;
            let is_shown =
                is_acquirer || status.is_some_and(|at| mir.language == Language::Python || is_for_failure(at));
            let has_succeeded =
                || mir.language == Language::Python && status.is_some_and(|at| succeeded(call, at, known));
            Control { throws: control.throws && (!control.returns || is_shown && !has_succeeded()), ..control }
        };
        let either = |one: Control, other: Control| Control {
            returns: one.returns || other.returns,
            throws: one.throws && other.throws,
            halts: one.halts || other.halts || !one.returns || !other.returns,
            is_doubted: false,
            result: one.result.filter(|_| one.result == other.result),
        };
        let control = callees.iter().map(of).reduce(either).unwrap_or(Control::RETURNS);
        let is_unread = callees.iter().any(|&(callee, unit)| unit == 0 && is_long(mir, callee));
        let may_stop = may_stop(call, status.and_then(|at| known(&call.args[at])));
        Control { is_doubted: may_stop && (is_unread || control.halts || control.throws), ..control }
    }
}

/// A test framework's `FAIL()`, or its `ASSERT_EQ(success, status)` on a path where the status is a failure.
fn is_failing_assertion(call: &Call, known: &dyn Fn(&Operand) -> Option<Known>) -> bool {
    match &call.args[..] {
        [] => heuristics::ends_test(call.name),
        [left, right]
            if call.name.starts_with("ASSERT") && heuristics::assertion(call.name) == Some(Assertion::Equal) =>
        {
            matches!(
                [known(left), known(right)],
                [Some(Known::Int(0)), Some(Known::NonZero)] | [Some(Known::NonZero), Some(Known::Int(0))]
            )
        }
        _ => false,
    }
}

fn is_long(caller: &Mir, callee: FunctionId) -> bool {
    caller.program.length(callee) > LONGEST
}

/// A binding's status is the first of a tuple.
fn succeeded(call: &Call, at: usize, known: &dyn Fn(&Operand) -> Option<Known>) -> bool {
    let first = call.args[at].at(&[crate::mir::Step::Index(0)]).map(Operand::Path);
    first.iter().chain([&call.args[at]]).any(|status| known(status) == Some(Known::Int(0)))
}

fn guessed(call: &Call, status: Option<Known>) -> Control {
    let is_refuted = call.args.first() == Some(&Operand::Int(0))
        && heuristics::assertion(call.name) == Some(Assertion::True)
        && !call.name.contains("EXPECT");
    if call.dest.is_none() && (is_refuted || heuristics::halts(call.name)) {
        return Control::HALTS;
    }
    let may_stop = may_stop(call, status);
    Control { halts: may_stop, is_doubted: may_stop, ..Control::RETURNS }
}

/// What is given a failure and returns nothing may be a check that stops the program.
fn may_stop(call: &Call, status: Option<Known>) -> bool {
    call.dest.is_none() && status.is_some_and(|status| status != Known::Int(0))
}

impl<'a> Query<'a> {
    /// Whether a C++ function in sight allocates on a device itself, so that a throw there is no rare event.
    fn is_acquirer(&self, mir: &'a Mir<'a>, call: &Call<'a>) -> bool {
        let allocates = |name: &Name| {
            let api = mir.models.find(Language::C, name);
            api.is_some_and(|api| api.acquires.iter().any(|it| mir.models.resource(it.0).kind == Kind::Memory))
        };
        let is_it = |&id: &FunctionId| !is_long(mir, id) && mir.program.callees(id).iter().any(allocates);
        mir.language == Language::C
            && mir.lifetime_calls > 0
            && matches!(mir.target(call), Target::Functions { functions, certain: true } if functions.iter().all(is_it))
    }

    fn control_of(
        &self,
        caller: &'a Mir<'a>,
        call: &Call<'a>,
        callee: FunctionId,
        unit: UnitId,
        known: &dyn Fn(usize) -> Option<Known>,
    ) -> Control {
        let function = caller.program.function(callee);
        let never_returns = unit == 0 && function.never_returns;
        if unit == 0 && is_long(caller, callee) {
            return if never_returns { Control::HALTS } else { Control::RETURNS };
        }
        let mir = caller.of(callee);
        let given = |at| match super::calls::argument_for(caller, call, mir, unit, at) {
            Some(argument) => known(argument),
            None => super::calls::default_for(mir, unit, at).map(Known::Int),
        };
        let guard = self.guard(mir, unit, &given);
        let key = (callee, unit, guard.clone());
        let control = *self
            .summaries
            .kept
            .controls
            .get(&self.open_controls, key, || self.explore_control(mir.reread(), unit, &guard));
        if never_returns { Control { returns: false, halts: !control.throws, ..control } } else { control }
    }

    /// What is known of the parameters that the callee's branches depend on.
    pub(super) fn guard(&self, mir: &'a Mir<'a>, unit: UnitId, known: &dyn Fn(usize) -> Option<Known>) -> Guard {
        let terms = self.executor().terms(mir);
        let params = mir.body.units[unit].params.iter().enumerate();
        // A class that wraps a status says for itself when it is true.
        let is_object = |param| {
            mir.language == Language::C
                && mir
                    .type_of(&AccessPath::local(param))
                    .is_some_and(|it| !it.is_indirect() && mir.resolver.record_of(it).is_some())
        };
        let tested = params.filter(|&(_, &param)| terms.has(AccessPath::local(param)) && !is_object(param));
        let relevant = |known: Known| match known {
            Known::Constant(name) if !terms.compares_with(name) => {
                heuristics::is_failure(&name).then_some(Known::NonZero)
            }
            // Line numbers and sizes would make a summary for each call.
            Known::Int(value) if value.unsigned_abs() > 16 => Some(Known::NonZero),
            known => Some(known),
        };
        tested.filter_map(|(at, &param)| Some((param, relevant(known(at)?)?))).collect()
    }

    pub(super) fn assumed(&self, mir: &'a Mir<'a>, guard: &Guard) -> PathCondition {
        let (terms, mut condition) = (self.executor().terms(mir), PathCondition::default());
        guard.iter().for_each(|&(param, known)| condition.learn(terms, AccessPath::local(param), known));
        condition
    }

    fn explore_control(&self, mir: &'a Mir<'a>, unit: UnitId, guard: &Guard) -> Control {
        let control = Control { returns: false, ..Control::RETURNS };
        let mut ends = Ends { query: self, mir, terms: self.executor().terms(mir), control };
        let start = (Start::entry(mir, unit), (), self.assumed(mir, guard));
        if self.executor().explore(mir, self, start, &mut ends).bounded {
            return Control::RETURNS;
        }
        // With no way out at all, it halts or loops for ever.
        Control { halts: ends.control.halts || !ends.control.returns && !ends.control.throws, ..ends.control }
    }
}

struct Ends<'q, 'a> {
    query: &'q Query<'a>,
    mir: &'a Mir<'a>,
    terms: &'a Terms,
    control: Control,
}

impl Checker for Ends<'_, '_> {
    type State = ();

    fn op(&mut self, op: OpId, walk: &mut Walk<()>, _: &mut Vec<Walk<()>>) -> bool {
        self.control.halts |= self.query.control(self.mir, op, &|value| walk.condition.known(self.terms, value)).halts;
        true
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<()>) {
        if exit.throws {
            self.control.throws = true;
            return;
        }
        let result = walk.condition.result(self.terms).and_then(Known::operand);
        self.control.result = result.filter(|_| !self.control.returns || self.control.result == result);
        self.control.returns = true;
    }
}
