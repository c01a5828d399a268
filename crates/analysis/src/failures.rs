//! Follows the paths on which a runtime call has failed, until its error is cleared.

use gpulint_ir::{BlockId, Callee, Comparison, End, Span};
use smallvec::SmallVec;

use crate::engine::Engine;
use crate::explore::{Edge, Exit, Tracker, Walk};
use crate::models::Role;
use crate::naming;
use crate::path::{Base, Path, Relation, Val};
use crate::view::{Call, OpId, OpKind, Target, Test, View};

/// How the program goes on after the failure, from the most to the least telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sequel {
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
pub(crate) struct Failure {
    /// The places that hold the status.
    status: SmallVec<[Path; 2]>,
    /// The branch that told failure from success, and the side taken.
    pub(crate) noticed: Option<(BlockId, BlockId)>,
    rejoined: bool,
    pub(crate) fallback: Option<OpId>,
    launched: bool,
}

struct Follower<'f, 'a> {
    engine: &'f Engine<'a>,
    view: &'f View<'a>,
    first: OpId,
    worst: Option<(Sequel, Failure, Option<Span>)>,
}

impl<'a> Engine<'a> {
    /// The most telling way in which a path leaves the error set, with the check that then reads it, if one is in sight.
    pub(crate) fn follow_failure(
        &self,
        view: &View<'a>,
        op: OpId,
        status: Option<Path>,
    ) -> Option<(Sequel, Failure, Option<Span>)> {
        let mut facts = view.facts_after(op);
        status.into_iter().for_each(|status| {
            facts.assume(view.terms(), &Test::Compare(Comparison::Equal, Val::Path(status), Val::Int(0)), false)
        });
        let failure = Failure {
            status: status.into_iter().collect(),
            noticed: None,
            rejoined: false,
            fallback: None,
            launched: false,
        };
        let mut follower = Follower { engine: self, view, first: op, worst: None };
        self.explore(view, (view.ops[op].block, op + 1), failure, facts, &mut follower);
        follower.worst
    }
}

impl<'a> Follower<'_, 'a> {
    fn note(&mut self, sequel: Sequel, failure: &Failure, victim: Option<Span>) {
        if self.worst.as_ref().is_none_or(|(known, ..)| sequel < *known) {
            self.worst = Some((sequel, failure.clone(), victim));
        }
    }

    fn recovery(&self, walk: &Walk<Failure>) -> Sequel {
        let failure = &walk.state;
        let particular =
            |&(block, taken): &(BlockId, BlockId)| match (self.view.tests[block], &self.view.body.blocks[block].end) {
                (Test::Compare(comparison, left, right), End::Branch { then, .. }) => {
                    [left, right].iter().any(|side| matches!(side, Val::Constant(_)))
                        && (comparison == Comparison::Equal) == (*then == taken)
                }
                _ => false,
            };
        match failure.noticed {
            _ if failure.fallback.is_some() => Sequel::FallsBack,
            Some(noticed) if particular(&noticed) => Sequel::Tolerates,
            Some(_) if failure.rejoined => Sequel::CarriesOn,
            Some(_) => Sequel::Answers,
            None => Sequel::Ignores,
        }
    }

    fn clears(&self, view: &View<'a>, call: &Call<'a>, depth: u8) -> bool {
        if call.api.is_some()
            || self.engine.models.is_vendor_call(call.name) && matches!(self.engine.target(view, call), Target::Unknown)
        {
            return call.is(Role::ClearsError) || call.is(Role::ReleasesAll);
        }
        match self.engine.target(view, call) {
            Target::Closure(unit) => {
                view.ops_of(*unit).iter().any(|&op| view.ops[op].call().is_some_and(|call| call.is(Role::ClearsError)))
            }
            Target::Unknown => naming::has_stem(call.name, &["lasterror", "last_error", "clear"]),
            target => target.functions().iter().any(|&callee| {
                let inner = self.engine.view(callee);
                depth > 0
                    && inner
                        .calls()
                        .any(|(_, call)| (call.api.is_some() || depth > 1) && self.clears(&inner, call, depth - 1))
            }),
        }
    }
}

impl Tracker for Follower<'_, '_> {
    type State = Failure;

    fn op(&mut self, id: OpId, walk: &mut Walk<Failure>) -> bool {
        let op = &self.view.ops[id];
        let is_status = |path: &Path| {
            walk.state.status.iter().any(|status| {
                matches!(status.relate(path), Relation::Same | Relation::Contains(_) | Relation::Inside(_))
            })
        };
        let reads = op.inputs().iter().any(is_status);
        let handling = walk.state.noticed.is_some() && !walk.state.rejoined;
        if let OpKind::Call(call) = &op.kind {
            if call.is(Role::ClearsError)
                && call.dest.is_some()
                && walk.state.launched
                && !handling
                && walk.state.noticed.is_some()
            {
                self.note(self.recovery(walk), &walk.state, Some(op.span));
                return false;
            }
            let throws = handling && matches!(self.view.body.blocks[op.block].end, End::Throw(_));
            let helper = call.api.is_none() && !call.name.contains("GetError") && !throws;
            // A function that is given the status before anyone has looked is the check, and it decides what follows.
            if (call.api.is_some() || !walk.state.launched) && self.clears(self.view, call, 2)
                || reads && helper && (!handling || !naming::has_stem(call.name, &["log", "print", "warn"]))
            {
                return false;
            }
            let acquires = call.api.is_some_and(|api| !api.acquires.is_empty())
                || matches!(call.written.callee, Callee::Construct { heap: true, .. })
                || call.api.is_none()
                    && naming::has_stem(call.name, &["alloc"])
                    && !naming::has_stem(call.name, &["bad_alloc", "dealloc", "fail", "error"]);
            if handling && acquires && !throws
                || id == self.first && walk.state.noticed.is_some() && !walk.state.rejoined
            {
                walk.state.fallback.get_or_insert(id);
            }
            walk.state.launched |= call.name == "$launch" && walk.state.noticed.is_some();
        }
        // Turned into an error code of the program's own.
        let translates = handling
            && matches!(op.kind, OpKind::Copy { from: Val::Constant(code), .. } | OpKind::Insert { value: Val::Constant(code), .. } if naming::is_failure(&code) && !code.contains(' '));
        let reads = reads || translates;
        let status = &mut walk.state.status;
        match (&op.kind, op.dest()) {
            (OpKind::Drop(local), _) => status.retain(|path| path.base != Base::Local(*local)),
            (
                OpKind::Copy { .. } | OpKind::Insert { .. } | OpKind::Test { .. } | OpKind::Compute { .. },
                Some(dest),
            ) if reads => {
                // Kept in a field, it is for someone else to handle.
                if dest.as_local().is_none() && dest.base != Base::Return && !self.view.is_temporary(&dest) {
                    return false;
                }
                if !status.contains(&dest) {
                    status.push(dest);
                }
            }
            (_, Some(dest)) => status.retain(|path| !path.is_replaced_by(&dest)),
            _ => {}
        }
        // Once it has been looked at, only a status that may be returned still matters.
        walk.state.noticed.is_some() || !walk.state.status.is_empty() || self.view.ops[self.first].dest().is_none()
    }

    fn take(&mut self, edge: &Edge, walk: &mut Walk<Failure>) {
        let (view, failure, to) = (self.view, &mut walk.state, edge.to);
        let tests_status = view.tests[edge.from].paths().count() == 1
            && view.tests[edge.from]
                .paths()
                .any(|path| failure.status.iter().any(|status| status.relate(&path) != Relation::Apart));
        let particular = |block: BlockId| {
            matches!(view.tests[block], Test::Compare(_, Val::Constant(_), _) | Test::Compare(_, _, Val::Constant(_)))
        };
        if let Some(block) = tests_status.then_some(edge.from).filter(|&block| {
            failure.noticed.is_none_or(|(earlier, _)| {
                particular(block) && !failure.rejoined || particular(earlier) && !self.is_equal_side(failure)
            })
        }) {
            (failure.noticed, failure.rejoined) = (Some((block, to)), false);
        }
        if let Some((block, taken)) = failure.noticed.filter(|_| !failure.rejoined) {
            // Another path can come in only where several meet.
            if view.graph.predecessors[to].len() < 2 {
                return;
            }
            let others = view.body.blocks[block].successors().filter(|&other| other != taken);
            let start = view.ops[self.first].block;
            failure.rejoined = others
                .into_iter()
                .any(|other| view.graph.leads(view.body, other, to, |barred| barred == block || barred == start))
                || particular(block) && self.is_equal_side(failure) && self.is_success_too(block, to);
        }
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<Failure>) {
        let (view, result) = (self.view, Path::new(Base::Return));
        let returns = &view.function.returns;
        let coded = returns.pointers == 0 && !matches!(returns.base_name(), "bool" | "void");
        let failure_code = coded
            && walk.state.noticed.is_some()
            && match walk.facts.known(view.terms(), &Val::Path(result)) {
                Some(Val::Int(code)) => code != 0,
                known => known.is_some() || !walk.state.rejoined && !returns.is_unknown(),
            };
        let fails = walk.facts.decide(view.terms(), &Test::Failed(Val::Path(result))) == Some(true);
        let passes_on =
            exit.throws || fails || failure_code || walk.state.status.iter().any(|status| status.base == Base::Return);
        match (passes_on, walk.state.noticed) {
            (true, None) => {}
            (true, Some(_)) => self.note(Sequel::PassesOn, &walk.state, None),
            (false, _) => self.note(self.recovery(walk), &walk.state, None),
        }
    }
}

impl Follower<'_, '_> {
    fn is_equal_side(&self, failure: &Failure) -> bool {
        failure.noticed.is_some_and(|(block, taken)| {
            match (self.view.tests[block], &self.view.body.blocks[block].end) {
                (Test::Compare(comparison, ..), End::Branch { then, .. }) => {
                    (comparison == Comparison::Equal) == (*then == taken)
                }
                _ => false,
            }
        })
    }

    /// In `e != success && e != tolerated`, the tolerated code goes where success does.
    fn is_success_too(&self, test: BlockId, to: BlockId) -> bool {
        self.view.graph.leads(self.view.body, self.view.ops[self.first].block, to, |barred| barred == test)
    }
}
