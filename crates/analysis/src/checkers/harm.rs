//! Whether a defect does any harm, judged from the call graph: does it recur, and does the program go on afterwards?

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, RecordId, Region, Type};

use super::Layers;
use crate::exec::{Checker, Exit, Known, Start, Terms, Walk};
use crate::heuristics;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Mir, OpId, OpKind, Operand, Target, Test};
use crate::models::Role;
use crate::ownership::Life;

/// How many callers up the call graph is climbed.
const CLIMB: u8 = 6;
/// With more files than this that name a type, it is not one for the process.
const MAX_FILES: usize = 40;

/// In a test or a sample, a failure ends the run.
pub(super) fn is_test_or_sample(layers: Layers, id: FunctionId) -> bool {
    layers.program.function(id).is_test || heuristics::is_test_or_sample(layers.program.path(id.file))
}

/// Whether an operation runs only once or twice in a process.
pub(super) fn runs_once<'a>(layers: Layers<'a>, point: Point<'a>) -> bool {
    is_once(layers, point, CLIMB)
}

/// The same for an acquisition. A loop that fills an array makes as many handles as that has room for.
pub(super) fn is_made_once<'a>(layers: Layers<'a>, life: &Life<'a>) -> bool {
    let (mir, op) = (life.mir, life.site.op);
    let fills_array =
        life.site.holder.is_some_and(|holder| holder.many) && mir.cfg.loops(mir.ops[op].block).count() == 1;
    if fills_array {
        mir.unit_of(op) == 0 && is_called_once(layers, mir.id, CLIMB)
    } else {
        runs_once(layers, Point { mir, op })
    }
}

/// Whether the language or a once-guard keeps an operation from running twice.
pub(super) fn is_once_guarded(mir: &Mir, op: OpId) -> bool {
    let outer = Some(mir.unit_of(op)).filter(|&unit| unit > 0).and_then(|unit| mir.receiver_of(unit));
    mir.ops[op].region == Region::Once
        || outer.is_some_and(|outer| mir.ops[outer].call().is_some_and(|it| it.is(Role::Once)))
}

fn is_once<'a>(layers: Layers<'a>, Point { mir, op }: Point<'a>, climb: u8) -> bool {
    // What `main` hands to a thread or a child process is taken to be run once by it.
    let is_handed_over = || {
        mir.is_main()
            && mir.receiver_of(mir.unit_of(op)).is_some_and(|outer| !mir.is_in_loop(outer) && mir.unit_of(outer) == 0)
    };
    !mir.is_in_loop(op)
        && (is_once_guarded(mir, op)
            || if mir.unit_of(op) == 0 { is_called_once(layers, mir.id, climb) } else { is_handed_over() })
}

fn is_called_once(layers: Layers, id: FunctionId, climb: u8) -> bool {
    let function = layers.program.function(id);
    if layers.resolver.is_main(id) || function.kind == FunctionKind::Initializer {
        return true;
    }
    let Some(climb) = climb.checked_sub(1).filter(|_| !function.is_test) else { return false };
    let callers = layers.index.callers(id);
    let mut by_caller = callers.calls.chunk_by(|one, other| one.mir.id == other.mir.id);
    !callers.is_open
        && !callers.calls.is_empty()
        && by_caller.all(|calls| {
            calls.len() <= 2
                && calls.iter().all(|&call| {
                    speaks_for(layers, call, id.file) && is_helper(layers, call, id) && is_once(layers, call, climb)
                })
        })
}

/// A function in a header, or in a folder of its own, is a library's, and may have users that are not here.
fn is_helper(layers: Layers, user: Point, id: FunctionId) -> bool {
    let (own, theirs) = (layers.program.path(id.file), layers.program.path(user.mir.file()));
    let is_included =
        layers.program.language(id.file) == Language::C && layers.program.includes(user.mir.file(), id.file);
    own == theirs || !is_included && own.starts_with(&theirs[..theirs.rfind('/').map_or(0, |slash| slash + 1)])
}

/// What a sample or a test does with a library says nothing of the library's other users.
fn speaks_for(layers: Layers, user: Point, home: FileId) -> bool {
    !is_test_or_sample(layers, user.mir.id)
        || heuristics::is_test_or_sample(layers.program.path(home))
        || user.mir.file() == home
}

/// Whether every object of a record is made by code that runs once.
pub(super) fn is_one_per_process(layers: Layers, record: RecordId) -> bool {
    let (program, name) = (layers.program, layers.program.record(record).name);
    let language = program.language(record.file);
    let files = program.files_naming(language, &name);
    fn names(ty: &Type, name: &str) -> bool {
        ty.base_name() == name || ty.args.iter().any(|argument| names(argument, name))
    }
    let is_part = |&file: &FileId| {
        let items = program.items(file);
        let held = |about: &gpulint_ir::Record| {
            let by_value =
                about.fields.iter().filter(|it| it.ty.pointers == 0 && it.storage == gpulint_ir::Storage::Automatic);
            about.bases.iter().chain(by_value.map(|field| &field.ty)).any(|ty| names(ty, &name))
        };
        items.records.iter().any(held)
            || items.aliases.iter().any(|alias| alias.name != name && names(&alias.ty, &name))
    };
    if files.len() > MAX_FILES || files.iter().any(is_part) {
        return false;
    }
    let mut makings = Vec::new();
    for mir in layers.index.naming_in(language, &[name], &files).into_iter().map(|id| layers.index.mirs.of(id)) {
        for (op, call) in mir.calls() {
            match mir.target(call) {
                Target::Construct { record: made, .. } if *made == Some(record) => makings.push(Point { mir, op }),
                // A factory or a binding may make any number.
                _ if call.written.type_args.iter().any(|ty| names(ty, &name)) => return false,
                _ => {}
            }
        }
        let declared = (0..mir.body.locals.len()).filter(|&local| {
            let about = &mir.body.locals[local];
            about.storage == gpulint_ir::Storage::Automatic
                && mir.parameter(local).is_none()
                && names(&about.ty, &name)
                && about.ty.pointers == 0
                && !about.ty.reference
        });
        for local in declared {
            let end = mir.ops.iter().position(|op| matches!(op.kind, OpKind::Drop(ended) if ended == local));
            let first = mir.ops_on(Base::Local(local)).first().copied();
            makings.extend(end.or(first).map(|op| Point { mir, op }));
        }
    }
    !makings.is_empty()
        && makings.into_iter().all(|point| speaks_for(layers, point, record.file) && runs_once(layers, point))
}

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
        let fails_with_zero = returns.pointers > 0 || returns.name == "bool";
        match result {
            _ if exit.throws => Some(Failure::Throws),
            _ if mir.language == Language::Rust => (returns.base_name() == "Result").then_some(Failure::Fails),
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
    climb(layers, id, failure, is_met, CLIMB)
}

fn climb<'a>(
    layers: Layers<'a>,
    id: FunctionId,
    failure: Failure,
    is_met: &dyn Fn(Point<'a>) -> bool,
    left: u8,
) -> Aftermath<'a> {
    const MAX_CALLS: usize = 24;
    if layers.resolver.is_main(id) {
        return Aftermath::Ends;
    }
    let callers = layers.index.callers(id);
    if left == 0 || callers.calls.len() > MAX_CALLS {
        return Aftermath::Unknown;
    }
    let mut calls = callers.calls.iter().filter(|&&call| speaks_for(layers, call, id.file)).peekable();
    let mut all = if callers.is_open || calls.peek().is_none() { Aftermath::Unknown } else { Aftermath::Ends };
    for &call in calls {
        let (passed, recovers) = after_call(layers, call, failure, is_met);
        let above = passed.into_iter().map(|failure| climb(layers, call.mir.id, failure, is_met, left - 1));
        for aftermath in recovers.then_some(Aftermath::Recovered(call)).into_iter().chain(above) {
            match aftermath {
                Aftermath::Recovered(_) => return aftermath,
                // One caller's unknown callers would otherwise send the climb through the whole project.
                Aftermath::Unknown if left < CLIMB => return aftermath,
                Aftermath::Unknown => all = aftermath,
                Aftermath::Ends => {}
            }
        }
    }
    all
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
    let start = match (failure, mir.body.blocks[mir.ops[call.op].block].handler, mir.ops[call.op].dest()) {
        _ if mir.unit_of(call.op) > 0 => return (Vec::new(), true),
        (Failure::Throws, None, _) => return (vec![failure], false),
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
    let mut sequel = Sequel { call, terms, is_met, passed: Vec::new(), recovers: false };
    let bounded = query.executor().explore(mir, &query, (start, (), condition), &mut sequel).bounded;
    (sequel.passed, sequel.recovers || bounded)
}

struct Sequel<'s, 'a> {
    call: Point<'a>,
    terms: &'a Terms,
    is_met: &'s dyn Fn(Point<'a>) -> bool,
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
        match Failure::at(mir, exit, walk.condition.result(self.terms)).filter(|&it| it != Failure::Fails || is_err()) {
            _ if mir.is_main() => {}
            Some(failure) => self.passed.extend((!self.passed.contains(&failure)).then_some(failure)),
            None => self.recovers = true,
        }
    }
}
