//! Follows the paths on which a runtime call has failed, until its error is cleared.

use gpulint_ir::{BlockId, Callee, End, FunctionKind, Language, Name, Span};
use smallvec::SmallVec;

use super::Layers;
use super::aftermath::{Aftermath, Failure, aftermath};
use super::defect::{Defect, Fact, StaleError, Wait};
use super::{harm, programs, unreached};
use crate::bounds;
use crate::exec::{Callees, Checker, Edge, Exit, Known, Start, Terms, Walk};
use crate::heuristics;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Relation, Test};
use crate::models::{Api, Kind, Models, Returns, Role};
use crate::ownership::can_fail;

/// How many of one function's calls are assumed to fail, each with a walk of its own.
const MAX_FOLLOWED: usize = 2048;

/// A function that names none of these leaves all checking to macros, and so recovers from nothing.
pub(super) fn status_words(models: &Models) -> impl Iterator<Item = Name> {
    models.error_slots().flat_map(|slot| ["Success", "Error_t"].map(|word| Name::from(&format!("{slot}{word}"))))
}

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let sets_error = |call: &Call| {
        call.is_vendor
            && layers.models.error_slot(call.name).is_some()
            && ![Role::SetsNoError, Role::ClearsError, Role::ReadsError].iter().any(|&role| call.is(role))
            && call.returns != Some(Returns::Handle)
            && !call.is_relayed
            && (call.dest.is_some() || call.is(Role::FailsRoutinely))
    };
    let is_crowded = mir.ops.len() > MAX_FOLLOWED && mir.calls().filter(|it| sets_error(it.1)).count() > MAX_FOLLOWED;
    mir.resolver.bounds.check(mir.id, bounds::RUNTIME_CALLS, is_crowded);
    let mut calls = mir
        .calls()
        .filter(|&(op, call)| sets_error(call) && !mir.is_in_checking_loop(op))
        .take(MAX_FOLLOWED)
        .peekable();
    // Only C has macros to leave the checking to.
    let checks = || {
        mir.language != Language::C && mir.calls().any(|(_, call)| may_be_refused(call))
            || !layers.lives.of(mir.id).is_empty()
            || status_words(layers.models).any(|word| layers.index.names(mir.id, &word))
    };
    let checks = calls.peek().is_some() && checks();
    calls
        .filter(|(_, call)| checks || call.is(Role::FailsRoutinely))
        .filter_map(|(op, call)| judge(layers, mir, op, call))
        .collect()
}

/// Walks on from a call that has failed, and so left that value in its status.
fn follow<'a>(
    layers: Layers<'a>,
    Point { mir, op }: Point<'a>,
    status: Option<AccessPath>,
    value: Known,
) -> Follower<'a> {
    let query = layers.summaries.query();
    let terms = query.executor().terms(mir);
    let mut condition = terms.after(mir, op);
    status.into_iter().for_each(|status| condition.learn(terms, status, value));
    if let (Some(status), Language::Rust) = (status, mir.language) {
        condition.assume(terms, &Test::Failed(Operand::Path(status)), true);
    }
    let error = Error {
        status: status.into_iter().collect(),
        noticed: None,
        rejoined: false,
        fallback: None,
        launched: false,
        acted: false,
        is_flagged: false,
    };
    let mut follower = Follower { layers, mir, terms, first: op, worst: None, is_cleared: false, returned: None };
    query.executor().explore(mir, &query, (Start::after(mir, op), error, condition), &mut follower);
    follower
}

/// A helper returns the status untouched, and a caller falls back or launches with the error still set.
fn left_by_caller<'a>(layers: Layers<'a>, Point { mir: helper, op }: Point<'a>, result: Known) -> Option<Defect<'a>> {
    let call = helper.ops[op].call()?;
    let slot = layers.models.error_slot(call.name).filter(|_| helper.unit_of(op) == 0)?;
    let recovers = |caller: &Point<'a>| {
        let (mir, outer) = (caller.mir, caller.call()?);
        let is_trusted = harm::speaks_for(layers, mir, helper.file()) && mir.target(outer).functions() == [helper.id];
        let follower = follow(layers, *caller, Some(mir.tested_result(caller.op).filter(|_| is_trusted)?), result);
        let outcome = follower.worst.filter(|_| !follower.is_cleared)?;
        let is_other_way = outcome.error.fallback.is_some_and(|it| it != caller.op);
        (is_other_way || outcome.victim.is_some()).then_some((*caller, outcome))
    };
    let (caller, Outcome { error, victim, .. }) = layers.index.callers(helper.id).calls.iter().find_map(recovers)?;
    let fact = StaleError {
        function: helper.id,
        call: call.name,
        slot,
        handled: None,
        handler: None,
        fallback: error.fallback.map(|it| caller.mir.ops[it].span),
        victim,
        recovered: Some(caller.span()),
    };
    Some(
        Defect::within(helper, Fact::StaleError(fact), helper.ops[op].span, call.name.into())
            .waits_if(Wait::InTestOrSample, || harm::is_test_or_sample(layers, helper.id))
            .waits_if(Wait::NeverRead, || victim.is_none() && is_never_read(layers, helper)),
    )
}

fn allocates(models: &Models, call: &Call) -> bool {
    call.api.is_some_and(|api| api.acquires.iter().any(|it| models.resource(it.0).kind != Kind::Handle))
}

fn judge<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, op: OpId, call: &'a Call<'a>) -> Option<Defect<'a>> {
    let (status, routine) = (call.status(), call.is(Role::FailsRoutinely));
    let (follower, allocates) =
        (follow(layers, Point { mir, op }, status, Known::NonZero), allocates(layers.models, call));
    let Some(Outcome { sequel, error, victim, failure }) = follower.worst else {
        return left_by_caller(layers, Point { mir, op }, follower.returned.filter(|_| routine || allocates)?);
    };
    // A handler that only notes a check's exception tells it another way.
    if let Some((_, handler)) = error.noticed.filter(|it| mir.branch_span(it.0).is_none())
        && !error.fallback.is_some_and(|it| mir.cfg.dominates(handler, mir.ops[it].block))
    {
        return None;
    }
    // It clears the error wherever it recovers, and otherwise tells its caller.
    if victim.is_none() && (follower.is_cleared && failure.is_some() || has_clearing_guard(layers, mir)) {
        return None;
    }
    // It clears the one code that it recovers from, and leaves any other to the next check.
    let is_other_code = error.noticed.is_some_and(|(block, _)| mir.test(block).constant().is_some());
    if follower.is_cleared && is_other_code && sequel == Sequel::CarriesOn && victim.is_some() && !error.acted {
        return None;
    }

    let is_written_out = error.noticed.map_or(victim.is_some(), |(block, _)| !mir.is_from_macro(block));
    if !(routine || is_written_out && sequel != Sequel::Ignores || sequel == Sequel::FallsBack) {
        return None;
    }
    // Once the runtime is gone, or never came up, there is nothing to clear.
    let code = error.noticed.and_then(|(block, _)| mir.test(block).constant());
    let is_hopeless = code.is_some_and(|code| layers.models.name_is(&code, Role::Unrecoverable));
    let is_cleared =
        |point: Point<'a>| point.call().is_some_and(|call| clears(layers, point.mir, call) && !checks_launch(point));
    let aftermath = failure
        .filter(|_| victim.is_none() && mir.unit_of(op) == 0)
        .map(|it| aftermath(layers, mir.id, it, &is_cleared));
    let recovered = if let Some(Aftermath::Recovered(point)) = aftermath { Some(point) } else { None };
    let is_likely = routine || allocates || may_be_refused(call) && can_fail(mir, op);
    let is_sure_call = call.is(Role::FailsIfDeviceLost) || call.api.is_some_and(|api| !api.releases.is_empty());
    let is_caught = |point: Point| failure == Some(Failure::Throws) && !harm::is_test_or_sample(layers, point.mir.id);
    let gives_no_answer = failure.is_some_and(|it| !matches!(it, Failure::Returns(Known::Constant(_))))
        || mir.function.returns.name == "void" && mir.function.returns.pointers == 0;
    // Peer access that the function has itself enabled is there to be disabled.
    let is_undoing = || {
        let enable = call.name.replace("Disable", "Enable");
        enable != call.name && mir.calls().any(|(earlier, other)| other.name == enable && mir.precedes(earlier, op))
    };
    let wait = match sequel {
        _ if is_hopeless => Some(Wait::NeedsLostDevice),
        _ if matches!(aftermath, Some(Aftermath::Ends)) => return None,
        Sequel::FallsBack if is_sure_call && !routine => Some(Wait::NeedsLostDevice),
        Sequel::FallsBack | Sequel::Tolerates => None,
        // In Python a `try` round it shows that the writer expected a failure, and expected it to raise.
        Sequel::Ignores
            if call.name.contains("Peer") && !is_undoing() || mir.language == Language::Python && mir.is_caught(op) =>
        {
            None
        }
        Sequel::Ignores => Some(Wait::Uncertain),
        Sequel::PassesOn if !recovered.is_some_and(is_caught) => Some(Wait::PassedOn),
        Sequel::Answers if failure == Some(Failure::Returns(Known::Int(0))) && recovered.is_none() && !routine => {
            Some(Wait::PassedOn)
        }
        Sequel::Answers if gives_no_answer && recovered.is_none() && !routine && victim.is_none() => {
            Some(Wait::GivesUp)
        }
        _ if !is_written_out => Some(Wait::Uncertain),
        // To log a failure and go on as if there had been none is no recovery.
        Sequel::CarriesOn if !error.acted && !routine && victim.is_none() => Some(Wait::Uncertain),
        _ if !is_likely => Some(Wait::NeedsLostDevice),
        _ => None,
    };
    let fact = StaleError {
        function: mir.id,
        call: call.name,
        slot: layers.models.error_slot(call.name)?,
        handled: error.noticed.and_then(|(block, _)| mir.branch_span(block)),
        handler: error.noticed.filter(|it| {
            mir.branch_span(it.0).is_some()
                && mir.language == Language::C
                && is_written_out
                && sequel != Sequel::PassesOn
        }),
        fallback: error.fallback.map(|op| mir.ops[op].span),
        victim,
        recovered: recovered.filter(|_| sequel == Sequel::PassesOn).map(|point| point.span()),
    };
    let is_in_one_off_code = || (mir.unit_of(op) == 0 || mir.is_main()) && harm::is_run_once(layers, mir.id);
    let symbol = status.map(|status| mir.symbol(&status)).filter(|name| !name.is_empty()).unwrap_or(call.name.into());
    let defect = Defect { waits: wait, ..Defect::within(mir, Fact::StaleError(fact), mir.ops[op].span, symbol) };
    Some(
        defect
            .waits_if(Wait::InTestOrSample, || sequel > Sequel::Ignores && harm::is_test_or_sample(layers, mir.id))
            .waits_if(Wait::RunsOnce, || match sequel {
                // What is tolerated of such a call is that it has been made before.
                Sequel::Tolerates if call.name.contains("Peer") => is_in_one_off_code(),
                Sequel::Ignores => victim.is_none() && is_in_one_off_code(),
                Sequel::Answers => victim.is_none() && harm::runs_once(layers, Point { mir, op }),
                _ => false,
            })
            // Each thread has a last error of its own.
            .waits_if(Wait::Benign, || sequel == Sequel::Answers && mir.is_run_by(op, Role::Spawns))
            // A retry that clears once it succeeds.
            .waits_if(Wait::Conditional, || follower.is_cleared && error.fallback == Some(op) && victim.is_none())
            .waits_if(Wait::NeverRead, || victim.is_none() && is_never_read(layers, mir))
            .waits_if(Wait::Unreached, || unreached::is_unreached(layers, mir.id)),
    )
}

/// Whether the function is part of a program, and neither that nor a header library that it uses looks at the last error.
fn is_never_read(layers: Layers, mir: &Mir) -> bool {
    let (index, language) = (layers.index, mir.language);
    let asks = |api: &Api| api.is(Role::ClearsError) || api.is(Role::ReadsError);
    let reads = |id| index.mirs.of(id).calls().any(|(_, call)| call.api.is_some_and(asks) && call.dest.is_some());
    let is_read = || {
        let askers = index.using(language, asks);
        askers.files().any(|file| index.functions_in(&askers, file).into_iter().any(reads))
    };
    let checks = |api: &Api| api.is(Role::ChecksLastError);
    // A program of one file links nothing of the project's that it does not include.
    let stands_alone = || {
        let (program, file) = (layers.program, mir.file());
        index.has_main(file)
            && !index.may_use(file, |api| asks(api) || checks(api))
            && index.files(language).all(|other| other == file || !program.includes(file, other))
            && index.has_sources()
    };
    language == Language::C
        && (!index.is_used(language, checks) && !is_read() && programs::is_in_program(layers, mir.file())
            || stands_alone())
}

/// Whether the destructor of one of the function's objects clears the error.
fn has_clearing_guard<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> bool {
    let types = (0..mir.body.locals.len()).filter_map(|local| mir.type_of(&AccessPath::local(local)));
    let records =
        types.filter(|it| !it.is_indirect() && !it.ty.reference).filter_map(|it| layers.resolver.record_of(it));
    let mut destructors = records.flat_map(|record| layers.resolver.destructors(record));
    destructors.any(|id| mir.of(id).calls().any(|(_, call)| call.is(Role::ClearsError) && call.dest.is_none()))
}

/// Whether a call takes the last error for that of the launch just before it.
fn checks_launch(Point { mir, op }: Point) -> bool {
    let mut earlier = mir.ops[mir.ranges[mir.ops[op].block].start..op].iter().rev().filter_map(|it| it.call());
    mir.ops[op].call().is_some_and(|it| it.is(Role::ClearsError) && it.dest.is_some())
        && earlier.next().is_some_and(|it| it.is_launch())
}

fn may_be_refused(call: &Call) -> bool {
    call.is(Role::MayBeRefused) || call.is(Role::TakesOrdinal)
}

fn clears<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, call: &Call<'a>) -> bool {
    call.api.is_some_and(|api| api.ends_context())
        || layers.index.may_reach(mir, call, Role::ClearsError)
        || mir.is_unseen(call) && heuristics::clears_error(call.name)
}

/// How the function goes on after the failure, from the most to the least telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sequel {
    /// It gets what it wanted another way.
    FallsBack,
    /// It accepts one particular code.
    Tolerates,
    /// It never looks.
    Ignores,
    /// It notes the failure and carries on.
    CarriesOn,
    /// It returns with no word of the error, such as null or false.
    Answers,
    /// It returns the error or throws.
    PassesOn,
}

#[derive(Clone, PartialEq)]
struct Error {
    /// The places that hold the status, or a flag made from it.
    status: SmallVec<[AccessPath; 2]>,
    /// The branch that told failure from success, and the side taken.
    noticed: Option<(BlockId, BlockId)>,
    rejoined: bool,
    fallback: Option<OpId>,
    launched: bool,
    /// The handler changed something, and did not only log.
    acted: bool,
    /// A variable says whether the call failed, for a branch that comes later.
    is_flagged: bool,
}

struct Outcome {
    sequel: Sequel,
    error: Error,
    /// The check that reads the old error.
    victim: Option<Span>,
    /// How the function tells its caller, if it does.
    failure: Option<Failure>,
}

struct Follower<'a> {
    layers: Layers<'a>,
    mir: &'a Mir<'a>,
    terms: &'a Terms,
    first: OpId,
    worst: Option<Outcome>,
    /// Some path clears the error.
    is_cleared: bool,
    /// What a path returns that passes the status, or a flag made from it, on without a branch.
    returned: Option<Known>,
}

impl<'a> Follower<'a> {
    fn note(&mut self, sequel: Sequel, error: &Error, victim: Option<Span>, failure: Option<Failure>) {
        if self.worst.as_ref().is_none_or(|known| (sequel, failure.is_some()) < (known.sequel, known.failure.is_some()))
        {
            self.worst = Some(Outcome { sequel, error: error.clone(), victim, failure });
        }
    }

    /// Whether the noticing branch found one particular code.
    fn is_particular(&self, error: &Error) -> bool {
        error.noticed.is_some_and(|(block, taken)| {
            let (test, first) = (self.mir.test(block), self.mir.body.blocks[block].successors().next());
            test.constant().is_some() && test.when_equal() == Some(first == Some(taken))
        })
    }

    fn recovery(&self, error: &Error) -> Sequel {
        match error.noticed {
            _ if error.fallback.is_some() => Sequel::FallsBack,
            Some(_) if self.is_particular(error) => Sequel::Tolerates,
            Some(_) if error.rejoined => Sequel::CarriesOn,
            Some(_) => Sequel::Answers,
            None => Sequel::Ignores,
        }
    }

    fn only_throws(&self, check: OpId) -> bool {
        let is_status = |value: &Operand| value.path().copied() == self.mir.ops[self.first].dest();
        let control =
            self.layers.summaries.query().control(self.mir, check, &|it| is_status(it).then_some(Known::NonZero));
        self.mir.language == Language::C && control.throws && !control.returns
    }

    /// False if the call ends the path.
    fn call(&mut self, id: OpId, call: &Call<'a>, reads: bool, error: &mut Error) -> bool {
        let (mir, op) = (self.mir, &self.mir.ops[id]);
        let is_handling = error.noticed.is_some() && !error.rejoined;
        if call.is(Role::ClearsError)
            && call.dest.is_some()
            && error.launched
            && (!is_handling || error.fallback.is_some())
        {
            let sequel = if error.noticed.is_some() { self.recovery(error) } else { Sequel::CarriesOn };
            self.note(sequel, error, Some(op.span), None);
            return false;
        }
        let throws = is_handling && matches!(mir.body.blocks[op.block].end, End::Throw(_));
        // A function that is given the status before anyone has looked is the check, and it decides what follows.
        let is_check = reads && call.api.is_none() && !call.is_vendor && !throws;
        let only_logs =
            || !mir.is_unseen(call) && call.dest.is_none() || heuristics::logs(call.name) && mir.is_unseen(call);
        let is_cleared = (call.api.is_some() || !error.launched) && clears(self.layers, mir, call);
        self.is_cleared |= is_cleared && call.dest.is_none() && error.noticed.is_some();
        // The check throws, and a handler here goes on.
        if is_check && !is_cleared && error.noticed.is_none() && mir.is_caught(id) && self.only_throws(id) {
            error.noticed = mir.body.blocks[op.block].handler.map(|handler| (op.block, handler));
            return true;
        }
        if is_cleared || is_check && !(is_handling && only_logs()) {
            return false;
        }
        let acquires = call.api.is_some_and(|api| !api.acquires.is_empty())
            || matches!(call.written.callee, Callee::Construct { heap: true, .. })
            || mir.is_unseen(call) && heuristics::allocates(call.name)
            || self.layers.lives.of(mir.id).iter().any(|life| life.site.op == id);
        if is_handling && (acquires && !throws || id == self.first) {
            error.fallback.get_or_insert(id);
        }
        error.launched |= call.is_launch() && (error.noticed.is_some() || error.is_flagged);
        true
    }
}

impl Checker for Follower<'_> {
    type State = Error;

    fn op(&mut self, id: OpId, walk: &mut Walk<Error>, _: &mut Vec<Walk<Error>>) -> bool {
        let (mir, op, error) = (self.mir, &self.mir.ops[id], &mut walk.state);
        let reads =
            op.inputs().iter().any(|input| error.status.iter().any(|status| status.relate(input) != Relation::Apart));
        if op.call().is_some_and(|call| !self.call(id, call, reads, error)) {
            return false;
        }
        error.acted |=
            error.noticed.is_some() && !error.rejoined && op.dest().is_some_and(|dest| !mir.is_temporary(&dest));
        // Turned into an error code of the program's own.
        let translates = error.noticed.is_some()
            && !error.rejoined
            && matches!(op.kind, OpKind::Copy { from: Operand::Constant(code), .. } | OpKind::Insert { value: Operand::Constant(code), .. } if heuristics::is_failure(&code));
        match (&op.kind, op.dest()) {
            (OpKind::Drop(local), _) => error.status.retain(|path| path.base != Base::Local(*local)),
            (
                OpKind::Copy { .. } | OpKind::Insert { .. } | OpKind::Test { .. } | OpKind::Compute { .. },
                Some(dest),
            ) if reads || translates => {
                let is_asked_next = || {
                    matches!(op.kind, OpKind::Test { .. })
                        && error.noticed.is_none()
                        && error.status.iter().any(|&status| self.terms.has(status))
                };
                // Kept in a field that this function never asks about, it is for someone else to handle.
                if dest.as_local().is_none()
                    && dest.base != Base::Return
                    && !mir.is_temporary(&dest)
                    && !self.terms.has(dest)
                    && !is_asked_next()
                    && error.fallback.is_none()
                {
                    return false;
                }
                error.is_flagged |= matches!(op.kind, OpKind::Test { .. }) && !mir.is_temporary(&dest);
                error.status.extend((!error.status.contains(&dest)).then_some(dest));
            }
            (_, Some(dest)) => error.status.retain(|path| !path.is_replaced_by(&dest)),
            _ => {}
        }
        // Once it has been looked at, only a status that may be returned still matters.
        error.noticed.is_some() || !error.status.is_empty() || mir.ops[self.first].dest().is_none()
    }

    fn take(&mut self, edge: &Edge, _: bool, walk: &mut Walk<Error>) {
        let (mir, error, test) = (self.mir, &mut walk.state, self.mir.test(edge.from));
        let is_status = |path: AccessPath| error.status.iter().any(|status| status.relate(&path) != Relation::Apart);
        let is_code = |block: BlockId| mir.test(block).constant().is_some();
        let is_closer =
            |(earlier, _)| is_code(edge.from) && !error.rejoined || is_code(earlier) && !self.is_particular(error);
        if mir.branch_span(edge.from).is_some()
            && test.paths().count() == 1
            && test.paths().any(is_status)
            && error.noticed.is_none_or(is_closer)
        {
            (error.noticed, error.rejoined) = (Some((edge.from, edge.to)), false);
        }
        // Another path can come in only where several meet.
        if let Some((block, taken)) =
            error.noticed.filter(|_| !error.rejoined && mir.cfg.predecessors[edge.to].len() > 1)
        {
            let (start, mut others) =
                (mir.ops[self.first].block, mir.body.blocks[block].successors().filter(|&it| it != taken));
            // In `e != success && e != tolerated`, the tolerated code goes where success does.
            error.rejoined = others
                .any(|other| mir.cfg.leads(other, edge.to, |barred| barred == block || barred == start))
                || self.is_particular(error) && mir.cfg.leads(start, edge.to, |barred| barred == block);
        }
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<Error>) {
        let (mir, error, returns) = (self.mir, &walk.state, &self.mir.function.returns);
        let result = walk.condition.result(self.terms);
        let is_coded =
            returns.pointers == 0 && !matches!(returns.base_name(), "bool" | "void" | "string" | "String" | "str");
        let gives_code = is_coded
            && error.noticed.is_some()
            && match result {
                // Rust's `Ok(())` is no code.
                Some(result) => result != Known::Int(0) && result != Known::Constant("()".into()),
                None => !error.rejoined && !returns.is_unknown(),
            };
        let is_err = walk.condition.decide(self.terms, &Test::Failed(Operand::Path(AccessPath::new(Base::Return))))
            == Some(true);
        // A constructor that gives up leaves an object that cannot be used.
        let gives_up = mir.function.kind == FunctionKind::Constructor && !error.rejoined && error.fallback.is_none();
        let gives_status = gives_up && error.noticed.is_some()
            || error
                .status
                .iter()
                .any(|status| status.base == Base::Return || !status.is_bare() && mir.is_from_parameter(status));
        let answer = result.filter(|it| {
            matches!(it, Known::Int(_))
                && mir.function.returns.name == "int"
                && error.noticed.is_some()
                && !error.rejoined
                && error.fallback.is_none()
        });
        let failure = Failure::at(mir, exit, result).or(answer.map(Failure::Returns));
        match (exit.throws || is_err || gives_code || gives_status, error.noticed) {
            (true, None) if error.status.contains(&AccessPath::new(Base::Return)) => {
                self.returned = result.or((!returns.is_bool()).then_some(Known::NonZero));
            }
            (true, None) => {}
            (true, Some(_)) => self.note(Sequel::PassesOn, error, None, failure),
            // `if (failed) block = NULL; return block;` answers as an early return does.
            (false, _) if self.recovery(error) == Sequel::CarriesOn && returns.pointers > 0 && failure.is_some() => {
                self.note(Sequel::Answers, error, None, failure)
            }
            (false, _) => self.note(self.recovery(error), error, None, failure),
        }
    }
}
