//! Evidence from callers that a function runs on an owner which is already filled.

use gpulint_ir::{Callee, FunctionId, FunctionKind, Instr, InstrKind, Language, RecordId, Span};

use super::{CLIMB, MAX_CALLS, Refill, constructors, is_new_object, is_state_test};
use crate::checkers::defect::Rerun;
use crate::exec::{Start, is_inevitable};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Guard, Mir};
use crate::ownership::Life;
use crate::summary::{End, Origin, Subject};

impl<'a> Refill<'a> {
    /// The calls of a function that nothing guards, each with the caller's name for the place.
    pub(super) fn calls(
        &self,
        callee: &'a Mir<'a>,
        place: AccessPath,
    ) -> impl Iterator<Item = (Point<'a>, AccessPath)> {
        let calls = &self.layers.index.callers(callee.id).calls;
        calls.iter().filter(|_| calls.len() <= MAX_CALLS).filter_map(move |&point| {
            let outside =
                point.mir.place_in_caller(point.call()?, (callee, 0), &place).filter(|it| it.many == place.many)?;
            let is_guarded = point
                .mir
                .cfg
                .guards(point.mir.ops[point.op].block)
                .iter()
                .any(|guard| is_state_test(point.mir, guard) || is_first_round(point.mir, guard));
            (!is_guarded && point.mir.unit_of(point.op) == 0).then_some((point, outside))
        })
    }

    /// A caller that goes from one call to another on the same object, with no release between.
    pub(super) fn called_again(&self, callee: &'a Mir<'a>, place: AccessPath, climb: u8) -> Option<(Rerun, Span)> {
        let calls: Vec<_> = self.calls(callee, place).collect();
        calls.iter().find_map(|&(Point { mir, op }, outside)| {
            let has_next = |(other, theirs): &(Point, AccessPath)| {
                other.mir.id == mir.id && *theirs == outside && (other.op > op || mir.is_in_loop(op))
            };
            let follow = || {
                let (start, condition) = (Start::after(mir, op), self.query.executor().terms(mir).after(mir, op));
                self.query.follow(
                    mir,
                    Subject {
                        unit: 0,
                        start,
                        condition,
                        holders: vec![outside],
                        family: self.family,
                        origin: Origin::Given,
                    },
                )
            };
            let again = calls.iter().any(has_next).then(|| {
                let flow = follow();
                let edges = |ended: &crate::summary::Ended| flow.traces.edges(ended.trace);
                let mut lost =
                    flow.ends.iter().filter(|it| it.released.is_none() && !it.stored && it.parted_at.is_none());
                lost.find_map(|ended| match ended.end {
                    End::Overwritten(again) if calls.iter().any(|it| it.0.mir.id == mir.id && it.0.op == again) => {
                        let is_retry = edges(ended).iter().any(|edge| {
                            crate::ownership::failed_call(mir, edge).is_some() || edge.is_unseen_raise(mir)
                        });
                        (!is_retry
                            && flow.releases.iter().all(|it| {
                                !(mir.precedes(it.op, again) || mir.is_in_loop(it.op) && mir.is_in_loop(again))
                            })
                            && is_inevitable(mir, &edges(ended), again))
                        .then_some(again)
                    }
                    _ => None,
                })
            });
            let is_forwarded = || {
                climb > 0
                    && mir.id != callee.id
                    && !is_new_object(mir, &outside)
                    && mir.function.kind != FunctionKind::Constructor
            };
            again.flatten().map(|again| (Rerun::CalledAgain, mir.ops[again].span)).or_else(|| {
                is_forwarded()
                    .then(|| self.called_again(mir, outside, climb - 1))
                    .flatten()
                    .filter(|_| self.loses(mir, outside) && follow().settled.is_empty())
            })
        })
    }

    /// Every object is filled when it is made, and this function runs on one that exists.
    pub(super) fn constructed(&self) -> Option<(Rerun, Span)> {
        let (mir, layers) = (self.life.mir, self.layers);
        let calls: Vec<_> = self.calls(mir, self.field).collect();
        let makes = |(point, outside): &&(Point, AccessPath)| match point.mir.function.kind {
            FunctionKind::Constructor => point.mir.is_sure(point.op) && outside.base == Base::This,
            _ => is_new_object(point.mir, outside) && is_returned(point.mir, outside) && mir.record.is_none(),
        };
        let made = match mir.record.filter(|_| self.field.base == Base::This) {
            // A Rust struct is made with all its fields.
            Some(_) if mir.language == Language::Rust => {
                let is_made_filled = |life: &&&Life| {
                    life.kept_at.is_some_and(|(op, place)| is_new_object(life.mir, &place) && life.mir.is_sure(op))
                };
                let uses = self.holding.uses();
                let is_always = uses.drops.is_empty() && self.holding.adopters().next().is_none();
                self.holding.lives.iter().find(is_made_filled).filter(|_| is_always)?.span()
            }
            Some(record) => {
                let fills = |id: FunctionId| {
                    let own = self
                        .holding
                        .lives_in(id)
                        .iter()
                        .find(|life| life.mir.is_sure(life.site.op))
                        .map(|life| life.span());
                    own.or_else(|| calls.iter().filter(makes).find(|it| it.0.mir.id == id).map(|it| it.0.span()))
                };
                constructors(layers, record).into_iter().map(fills).reduce(|one, other| one.and(other))??
            }
            None => calls.iter().find(makes)?.0.span(),
        };
        let is_made_here = calls.iter().any(|it| makes(&it));
        let is_entry = mir.function.kind == FunctionKind::Destructor
            || !is_made_here && layers.index.callers(mir.id).calls.is_empty();
        let later = calls.iter().find(|call| !makes(call) && self.runs_on_filled(call.0, call.1, CLIMB));
        later.map(|call| (Rerun::CalledAgain, call.0.span())).or(is_entry.then_some((Rerun::Constructed, made)))
    }

    /// Whether a local is declared with no arguments, where the constructor for that has no body: `T() = default`.
    fn is_made_by_default(&self, mir: &Mir, place: AccessPath, record: RecordId) -> bool {
        let needs_arguments = |&id: &FunctionId| mir.program.function(id).params.iter().any(|it| !it.has_default);
        let is_bare = |instr: &&Instr| matches!(&instr.kind, InstrKind::Call(call) if call.args.is_empty() && matches!(call.callee, Callee::Construct { .. }));
        place
            .base_local()
            .is_some_and(|it| mir.stack_object(it) == Some(record) && mir.definitions[it].iter().all(is_bare))
            && constructors(self.layers, record).iter().all(needs_arguments)
    }

    /// Whether neither a caller nor its own callers have emptied the object, or are themselves making it.
    fn runs_on_filled(&self, Point { mir, op }: Point<'a>, place: AccessPath, climb: u8) -> bool {
        let before = self
            .query
            .scan(mir, place, self.family, |earlier| earlier < op && mir.ops[earlier].dest() != Some(place.prefix(0)));
        if mir.function.kind == FunctionKind::Constructor && place.base == Base::This
            || before.settles()
            || before.copies().any(|copy| copy.as_local().is_some() && !mir.is_temporary(&copy))
            || before.overwrites()
        {
            return false;
        }
        if is_new_object(mir, &place) {
            return self.life.mir.record.is_some_and(|record| !self.is_made_by_default(mir, place, record));
        }
        let callers = self.layers.index.callers(mir.id);
        callers.calls.is_empty()
            || climb > 0
                && self.calls(mir, place).any(|(point, outside)| self.runs_on_filled(point, outside, climb - 1))
    }
}

fn is_returned(mir: &Mir, place: &AccessPath) -> bool {
    mir.ops_on(Base::Return).iter().any(|&op| mir.ops[op].inputs().iter().any(|input| input.base == place.base))
}

/// `if (i == 0) set_up();` inside a loop.
fn is_first_round(mir: &Mir, guard: &Guard) -> bool {
    mir.body.blocks[guard.block].in_loop.is_some()
        && mir.cfg.loop_at(guard.block).is_none()
        && !mir.cfg.is_failure_exit(guard)
}
