//! Ambient state that a function changes and must put back: the device, a pushed context, a capture or a group.

use gpulint_ir::{BlockId, Callee, FunctionId, FunctionKind, Language, Name, shifts};

use super::{MAX_MARKS, Queued};
use crate::exec::{Checker, Edge, Exit, Known, Start, Terms, Trace, Walk};
use crate::index::Wrappers;
use crate::mir::{AccessPath, Call, Mir, OpId, OpKind, Operand, Target};
use crate::models::Work;

/// How many calls deep the call that puts a state back is looked for.
const DEPTH: u8 = 4;
/// The state that `saves` and `sets` are about.
const DEVICE: &str = "current device";

/// A state that a function leaves open for its caller.
#[derive(Clone, Copy)]
pub(super) struct Opened {
    state: &'static str,
    api: &'static str,
    /// What it returns when it has.
    success: Option<Known>,
}

shifts!(Opened {});

pub(crate) struct Unrestored {
    /// The call that changes the state.
    pub(crate) op: OpId,
    pub(crate) state: &'static str,
    pub(crate) api: &'static str,
    pub(crate) symbol: Name,
    pub(crate) left: Left,
    /// Where other paths put it back.
    pub(crate) restores: Vec<OpId>,
}

pub(crate) enum Left {
    /// On these exits, each with what it returns and the edges that lead to it.
    AtExits(Vec<(Exit, Option<Known>, Vec<Edge>)>),
    /// If this call of the caller's own function raises.
    ByCallback(OpId),
    /// Nothing in the project puts it back.
    Always,
    /// A device is selected, and the one before is never asked for.
    Unsaved,
    /// A loop selects each device, and only then does this call ask which is current.
    AskedLate(OpId),
}

#[derive(Clone, Copy)]
struct Change {
    op: OpId,
    opened: Opened,
    /// Where the device that was current is kept.
    saved: Option<AccessPath>,
}

impl<'a> Queued<'a> {
    pub(crate) fn unrestored(&'a self, mir: &'a Mir<'a>) -> Vec<Unrestored> {
        let judge = |change: Change| {
            let Change { op, opened: Opened { state, api, .. }, saved } = change;
            let call = mir.ops[op].call()?;
            let (follower, traces) = self.follow_change(mir, change);

            let is_direct = mir.work(call).is_some();
            let left = match follower.restores.first() {
                _ if traces.bounded || self.is_guarded(mir, change) => return None,
                Some(_) if !follower.exits.is_empty() => Left::AtExits(
                    follower.exits.iter().map(|&(exit, result, trace)| (exit, result, traces.edges(trace))).collect(),
                ),
                Some(_) => {
                    Left::ByCallback(follower.callback.filter(|_| mir.work(call).is_some_and(|it| it.captures))?)
                }
                None if saved.is_none()
                    && is_direct
                    && !follower.exits.is_empty()
                    && !self.is_ever_closed(mir.language, state) =>
                {
                    Left::Always
                }
                None => return None,
            };
            let subject = saved
                .or(call.dest.filter(|_| call.receiver.is_some() && !call.is_vendor))
                .or(call.receiver)
                .or(call.args.first().and_then(Operand::path).copied());
            let symbol = subject.map(|it| mir.symbol(&it)).filter(|it| !it.is_empty()).unwrap_or(call.name.into());
            Some(Unrestored { op, state, api, symbol, left, restores: follower.restores })
        };
        let mut found = Vec::from_iter(self.changes(mir, self.openers()).into_iter().filter_map(judge));
        // A function that switches several times has one way out.
        found.dedup_by_key(|it| (it.state, it.restores.last().copied()));
        found.extend(self.unsaved(mir).or_else(|| asked_late(mir)));
        found
    }

    /// The states that a function opens on its ordinary way and puts back on no way that succeeds.
    pub(super) fn left_open(&'a self, mir: &'a Mir<'a>, openers: &Wrappers<Opened>) -> Vec<Opened> {
        let is_left = |change: &Change| {
            change.saved.is_none() && mir.unit_of(change.op) == 0 && mir.function.kind != FunctionKind::Constructor
        };
        let left = |change: Change| {
            let (follower, _) = self.follow_change(mir, change);
            let last = follower.exits.iter().find(|it| mir.cfg.is_last_return(it.0.block))?;
            (follower.restores.is_empty() && !self.is_guarded(mir, change))
                .then_some(Opened { success: last.1, ..change.opened })
        };
        self.changes(mir, openers).into_iter().filter(is_left).filter_map(left).take(1).collect()
    }

    fn changes(&'a self, mir: &'a Mir<'a>, openers: &Wrappers<Opened>) -> Vec<Change> {
        let saves =
            Vec::from_iter(mir.calls().filter_map(|(op, call)| Some((op, saved_place(mir, call)?))).take(MAX_MARKS));
        let change = |(op, call): (OpId, &Call<'a>)| {
            let Some(work) = mir.work(call) else {
                let callees = if openers.has_name(call.name) { mir.target(call).certain_functions() } else { &[] };
                return Some(Change { op, opened: *openers.of(*callees.first()?).first()?, saved: None });
            };
            let opened = |state| Opened { state, api: call.name, success: call.is_vendor.then_some(Known::Int(0)) };
            if let Some(state) = &work.opens {
                return Some(Change { op, opened: opened(state), saved: None });
            }
            let device = call.at(work.sets.as_ref()?)?;
            let saved = Vec::from_iter(saves.iter().filter(|it| mir.dominates(it.0, op)).map(|it| it.1));
            let restores = device.path().is_some_and(|it| saved.contains(it));
            saved.first().filter(|_| !restores).map(|&it| Change { op, opened: opened(DEVICE), saved: Some(it) })
        };
        let is_live = |change: &Change| !self.summaries.executor.terms(mir).is_dead(mir.ops[change.op].block);
        mir.calls().filter_map(change).filter(is_live).take(MAX_MARKS).collect()
    }

    /// The first selection of a device by a function that does other GPU work too, and never asks which was current.
    fn unsaved(&self, mir: &'a Mir<'a>) -> Option<Unrestored> {
        let is = |call: &Call<'a>, wanted: fn(&Work) -> bool| mir.work(call).is_some_and(wanted);
        let (op, call) = mir.calls().find(|&(op, call)| mir.unit_of(op) == 0 && is(call, |it| it.sets.is_some()))?;
        let works = mir
            .calls()
            .any(|(other, call)| other > op && call.is_vendor && call.api.is_some_and(|it| it.has_lifetime_effect()));
        let symbol = call.args.first().and_then(Operand::path).map_or(call.name.into(), |it| mir.symbol(it));
        (works && !mir.is_main() && !mir.calls().any(|(_, call)| is(call, |it| it.saves.is_some()))).then_some(
            Unrestored { op, state: DEVICE, api: call.name, symbol, left: Left::Unsaved, restores: Vec::new() },
        )
    }

    fn follow_change(&'a self, mir: &'a Mir<'a>, change: Change) -> (Follower<'a>, crate::exec::Traces) {
        let query = self.summaries.query();
        let terms = query.executor().terms(mir);
        let mut condition = terms.after(mir, change.op);
        if let (Some(status), Some(success)) = (mir.ops[change.op].call().and_then(Call::status), change.opened.success)
        {
            condition.learn(terms, status, success);
        }
        condition.assume_ok(terms, mir, change.op);
        let (restores, exits, callback) = Default::default();
        let mut follower = Follower { queued: self, mir, terms, change, restores, exits, callback };
        let traces =
            query.executor().explore(mir, &query, (Start::after(mir, change.op), (), condition), &mut follower);
        (follower, traces)
    }

    fn restores(&'a self, mir: &'a Mir<'a>, op: OpId, change: Change) -> bool {
        let Some(call) = mir.ops[op].call() else { return false };
        match (change.saved, mir.work(call)) {
            (Some(saved), work) => {
                let is_saved =
                    |it: &Operand| it.path().is_some_and(|it| *it == saved || mir.copied_from(it, op) == Some(saved));
                let is_setter = work
                    .map_or(call.api.is_none() && !call.is_vendor && !crate::heuristics::logs(call.name), |it| {
                        it.sets.is_some()
                    });
                let in_closure =
                    || matches!(mir.target(call), Target::Closure(unit) if self.restores_in(mir, *unit, change));
                is_setter && call.args.iter().any(is_saved) || in_closure()
            }
            _ => self.closes(mir, call, change.opened.state, DEPTH),
        }
    }

    fn restores_in(&'a self, mir: &'a Mir<'a>, unit: usize, change: Change) -> bool {
        let is_direct = |op: OpId| !matches!(mir.ops[op].call().map(|it| mir.target(it)), Some(Target::Closure(_)));
        (0..mir.ops.len())
            .any(|op| mir.is_within(mir.unit_of(op), unit) && is_direct(op) && self.restores(mir, op, change))
    }

    fn closes(&'a self, mir: &'a Mir<'a>, call: &Call<'a>, state: &'static str, depth: u8) -> bool {
        match (mir.work(call), mir.target(call)) {
            (Some(work), _) => work.closes.as_deref() == Some(state),
            (_, Target::Closure(unit)) => {
                let inside = mir.calls().filter(|&(op, _)| mir.is_within(mir.unit_of(op), *unit));
                depth > 0 && inside.into_iter().any(|(_, inner)| self.closes(mir, inner, state, depth - 1))
            }
            (_, target) => depth > 0 && target.functions().iter().any(|&id| self.function_closes(id, state, depth - 1)),
        }
    }

    /// Whether a function closes the state for its caller, and not only what it has opened itself.
    fn function_closes(&'a self, id: FunctionId, state: &'static str, depth: u8) -> bool {
        self.kept.closers.get((id, state, depth), || {
            let mir = self.index.mirs.of(id);
            let opens = |call| mir.work(call).is_some_and(|it| it.opens.as_deref() == Some(state));
            let is_own = |op| mir.calls().any(|(earlier, call)| opens(call) && mir.dominates(earlier, op));
            mir.calls().any(|(op, call)| self.closes(mir, call, state, depth) && !is_own(op))
        })
    }

    /// Whether a guard's destructor, or a closure that one may run, puts the state back.
    fn is_guarded(&'a self, mir: &'a Mir<'a>, change: Change) -> bool {
        let own = mir.unit_of(change.op);
        let is_handed_over =
            |unit: usize| !mir.calls().any(|(_, call)| matches!(mir.target(call), Target::Closure(it) if *it == unit));
        let by_closure = (0..mir.body.units.len()).any(|it| {
            mir.body.units[it].parent == Some(own) && is_handed_over(it) && self.restores_in(mir, it, change)
        });
        let by_destructor = |local: usize| {
            let record = mir
                .type_of(&AccessPath::local(local))
                .filter(|it| !it.is_indirect() && !it.ty.reference)
                .and_then(|it| mir.resolver.record_of(it));
            let destructors = record.map(|it| mir.resolver.destructors(it)).unwrap_or_default();
            destructors.into_iter().any(|id| self.function_closes(id, change.opened.state, DEPTH))
        };
        by_closure
            || change.saved.is_none()
                && mir.language != Language::Python
                && (0..mir.body.locals.len()).any(by_destructor)
    }

    /// Whether anything in the project closes the state for some other function.
    fn is_ever_closed(&'a self, language: Language, state: &'static str) -> bool {
        let closers = self.index.working(language, |it| it.closes.as_deref() == Some(state));
        let closes = |id: FunctionId| {
            let mir = self.index.mirs.of(id);
            // It may be handed to a guard, or to `atexit`, as a value.
            let is_closer = |path: &AccessPath| {
                let name = mir.symbol(path);
                let work = mir
                    .models
                    .works
                    .function(language, &name)
                    .or_else(|| mir.named_work(&name).filter(|_| !path.is_bare()));
                work.is_some_and(|it| it.closes.as_deref() == Some(state))
            };
            self.function_closes(id, state, 0) || mir.ops.iter().any(|op| op.inputs().iter().any(is_closer))
        };
        closers.files().any(|file| self.index.functions_in(&closers, file).into_iter().any(closes))
    }
}

/// A function's first question for the current device, where a loop over the devices has just left its last one so.
fn asked_late(mir: &Mir) -> Option<Unrestored> {
    let works = || mir.calls().filter_map(|(op, call)| Some((op, call, mir.work(call)?)));
    let (asked, ..) = works().find(|it| it.2.saves.is_some())?;
    let (op, call, work) = works().filter(|it| it.2.sets.is_some() && mir.precedes(it.0, asked)).last()?;
    let (device, block) = (*call.at(work.sets.as_ref()?)?.path()?, mir.ops[op].block);
    let each = mir.cfg.loops(block).find(|&id| !mir.cfg.is_in_loop(mir.ops[asked].block, id))?;
    let counts = |&it: &OpId| mir.cfg.is_in_loop(mir.ops[it].block, each) && mir.ops[it].may_write(&device);
    // A loop that can stop early is a search, and the device that it stops at is meant.
    let stops_early = mir.cfg.leads(block, mir.ops[asked].block, |it| mir.cfg.loop_at(it) == Some(each));
    let is_all = mir.loop_counter(each).is_some();
    let (symbol, left) = (mir.symbol(&device), Left::AskedLate(asked));
    (mir.ops_on(device.base).iter().any(counts) && is_all && !stops_early).then_some(Unrestored {
        op,
        state: DEVICE,
        api: call.name,
        symbol,
        left,
        restores: Vec::new(),
    })
}

/// Where a call puts the current device.
fn saved_place<'a>(mir: &Mir<'a>, call: &Call<'a>) -> Option<AccessPath> {
    call.at(mir.work(call)?.saves.as_ref()?)?
        .path()
        .copied()
        .filter(|it| it.as_local().is_some() && !mir.is_temporary(it))
}

struct Follower<'a> {
    queued: &'a Queued<'a>,
    mir: &'a Mir<'a>,
    terms: &'a Terms,
    change: Change,
    restores: Vec<OpId>,
    exits: Vec<(Exit, Option<Known>, Trace)>,
    /// A call of a function that the caller supplied, with no handler round it.
    callback: Option<OpId>,
}

impl Checker for Follower<'_> {
    type State = ();

    fn op(&mut self, op: OpId, _: &mut Walk<()>, _: &mut Vec<Walk<()>>) -> bool {
        let (mir, about) = (self.mir, &self.mir.ops[op]);
        if self.queued.restores(mir, op, self.change) {
            self.restores.push(op);
            return false;
        }
        if let OpKind::Call(call) = &about.kind
            && let Callee::Value(callee) = &call.written.callee
            && mir
                .operand(callee)
                .path()
                .is_some_and(|it| it.is_bare() && mir.is_from_parameter(it) && may_raise(mir, it))
            && mir.body.blocks[about.block].handler.is_none()
        {
            self.callback.get_or_insert(op);
        }
        !matches!(about.kind, OpKind::Unknown(_))
    }

    fn enter(&mut self, _: BlockId, _: &mut Walk<()>) -> bool {
        self.exits.len() < MAX_MARKS
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<()>) {
        self.exits.push((exit, walk.condition.result(self.terms), walk.trace));
    }

    fn survives_doubt(&self, _: &()) -> bool {
        false
    }
}

/// A C function pointer does not.
fn may_raise(mir: &Mir, callee: &AccessPath) -> bool {
    match mir.language {
        Language::Python => true,
        Language::C => mir.type_of(callee).is_some_and(|it| mir.resolver.unalias(it).ty.name == "std::function"),
        Language::Rust => false,
    }
}
