//! Leak classification: why a path lost a handle, and which of the losses to tell.

mod verdicts;

use gpulint_ir::{BlockId, Comparison, End as BlockEnd, Language, Span, shifts};

use verdicts::OwnChecks;

use super::Site;
use super::failures::{can_fail, checked_call, failed_call, is_wrapper, rarity, tested_lock};
use crate::exec::{Edge, Exit, Known, is_inevitable};
use crate::heuristics;
use crate::mir::{AccessPath, Base, Guard, Mir, Op, OpId, OpKind, Operand, Relation, Test};
use crate::models::Role;
use crate::summary::{End, Ended, Flow};

/// Of more paths that lose a handle, only so many of the first and of the last are weighed.
const FIRST_LOSSES: usize = 64;
const LAST_LOSSES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Loss {
    pub(crate) cause: Cause,
    /// The branch that parts this path from one that releases.
    pub(crate) branch: Option<Span>,
    /// The call whose failure takes that branch.
    pub(crate) failed: Option<(Span, &'static str)>,
    pub(crate) at: Span,
    pub(crate) how: How,
    /// The way out of the function, and what it returns there.
    pub(crate) exit: Option<(Exit, Option<Known>)>,
}

shifts!(Loss { branch, failed, at, exit });

/// From the most to the least worth telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// No path releases it or hands it on.
    Never,
    Overwritten(OpId),
    /// The function's ordinary way through misses the release.
    MainPath,
    /// A `return`, `break` or `throw` that is written out.
    EarlyExit,
    /// The failure of another call leaves the function.
    FailureExit,
    /// No case of a `switch` matches.
    Unmatched,
    /// The failure of a call that fails only when all is lost anyway.
    HopelessExit,
    /// The release stands under a condition that may well be the right one.
    Guarded,
    /// Acquired again under a condition that may well exclude the first time.
    MaybeOverwritten(OpId),
    /// A handler that misses the release, for an exception that is not in sight.
    UnseenException,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum How {
    Discarded,
    Throws,
    Returns,
    FunctionEnds,
    ProgramEnds,
    OutOfScope,
    Assigned,
    Reacquired,
    ObjectFreed,
}

impl Loss {
    pub(crate) fn fails_test(&self, mir: &Mir) -> bool {
        self.cause == Cause::HopelessExit && fails_test(mir, self.at)
    }

    pub(super) fn never(at: Span, how: How) -> Loss {
        Loss { cause: Cause::Never, branch: None, failed: None, at, how, exit: None }
    }
}

/// Why one path lost it.
struct Blame {
    cause: Cause,
    branch: Option<Span>,
    failed: Option<OpId>,
}

impl Blame {
    fn on(cause: Cause, branch: Option<Span>) -> Blame {
        Blame { cause, branch, failed: None }
    }
}

pub(super) struct Classifier<'c, 'a> {
    pub(super) mir: &'a Mir<'a>,
    pub(super) site: &'c Site,
    /// All of the unit's, in order.
    pub(super) sites: &'c [Site],
    pub(super) flow: &'c Flow,
    /// The blocks where a path did right by the handle.
    pub(super) settled: &'c [BlockId],
    /// Whether the code names a release of it that no path reached.
    pub(super) has_unreached_release: &'c dyn Fn() -> bool,
}

impl Classifier<'_, '_> {
    pub(super) fn worst(&self, lost: &[&Ended]) -> Option<Loss> {
        let (mir, never) = (self.mir, self.settled.is_empty());
        if lost.is_empty() {
            return None;
        }
        let start = mir.ops[self.site.op].block;
        let hopeful = mir.cfg.towards(self.settled.to_vec(), |block| block == start && !self.settled.contains(&start));
        let checks = OwnChecks::new(self);
        let (first, rest) = lost.split_at(lost.len().min(FIRST_LOSSES));
        let losses = first.iter().chain(&rest[rest.len().saturating_sub(LAST_LOSSES)..]).filter_map(|ended| {
            let edges = self.flow.traces.edges(ended.trace);
            let Blame { cause, branch, failed } = self.blame(ended, &edges, &hopeful, &checks)?;
            let (at, how) = self.place(ended.end);
            let exit = if let End::Exit(exit) = ended.end { Some((exit, ended.result)) } else { None };
            // One failure is likelier than one after another, as of a compilation and then of the fetch of its log.
            let failures = || {
                edges.iter().filter(|edge| failed_call(mir, edge).is_some()).count()
                    + usize::from(exit.is_some_and(|it| it.0.raised_by.is_some()))
            };
            let is_optional = |op: OpId| {
                mir.cfg.guards(mir.ops[op].block).iter().any(|it| matches!(mir.test(it.block), Test::Configured(_)))
            };
            let rarity = failed.map(|op| (failures(), is_optional(op), rarity(mir, op)));
            let failed = failed.and_then(|op| Some((mir.ops[op].span, mir.ops[op].call()?.name)));
            Some((Loss { cause, branch, failed, at, how, exit }, rarity, edges.len()))
        });
        // The ordinary end tells a plain leak best, and the shortest path tells the others.
        let brevity = |loss: &Loss, length| if never { usize::MAX - loss.at.start as usize } else { length };
        losses.min_by_key(|(loss, rarity, length)| (loss.cause, *rarity, brevity(loss, *length))).map(|it| it.0)
    }

    /// The acquisition whose handle an operation writes, itself or through a tuple or a checking helper.
    fn acquisition_at(&self, op: OpId) -> Option<OpId> {
        let (mir, is_site) = (self.mir, |op: &OpId| self.sites.binary_search_by_key(op, |site| site.op).is_ok());
        // `bigger = create(); block = bigger;`
        let is_replacement = |op: OpId, from: &AccessPath| {
            matches!(mir.ops[op].kind, OpKind::Copy { .. })
                && from.as_local().is_some()
                && self.sites.iter().any(|it| it.holder == Some(*from) && mir.dominates(it.op, op))
        };
        let earlier = |&op: &OpId| {
            let input =
                mir.ops[op].inputs().into_iter().find(|input| mir.is_temporary(input) || is_replacement(op, input))?;
            mir.definition(&input.prefix(0), mir.ops[op].block, op)
        };
        // Setting it to null just ahead of the next round's acquisition is part of that acquisition.
        let resets = op < self.site.op && mir.ops[op].block == mir.ops[self.site.op].block;
        std::iter::successors(Some(op), earlier).take(4).find(is_site).or(resets.then_some(self.site.op))
    }

    fn place(&self, end: End) -> (Span, How) {
        let span = |op: OpId| self.mir.ops[op].span;
        match end {
            End::Exit(Exit { span, throws: true, .. }) => (span, How::Throws),
            End::Exit(Exit { span, block, .. }) => match self.mir.body.blocks[block].end {
                BlockEnd::Return { written: true, .. } => (span, How::Returns),
                _ => (span, How::FunctionEnds),
            },
            End::Scope(span) => (span, How::OutOfScope),
            End::Overwritten(op) => {
                self.acquisition_at(op).map_or((span(op), How::Assigned), |op| (span(op), How::Reacquired))
            }
            End::Orphaned(op) => (span(op), How::ObjectFreed),
            End::WithParent(_) | End::Escaped { .. } | End::Done => (span(self.site.op), How::Discarded),
        }
    }

    fn blame(&self, ended: &Ended, edges: &[Edge], hopeful: &[bool], checks: &OwnChecks) -> Option<Blame> {
        let mir = self.mir;
        let is_infeasible = edges.iter().any(|edge| self.takes_container_for_empty(ended, edge));
        if is_infeasible || checks.has_failed(edges) || self.is_mapped_over(ended.end) {
            return None;
        }
        if self.settled.is_empty() {
            let is_ruled_out = !matches!(ended.end, End::Overwritten(_)) && (self.has_unreached_release)();
            // With dropped states, the path that releases may be among them.
            return (!self.flow.traces.bounded)
                .then_some(Blame::on(if is_ruled_out { Cause::Guarded } else { Cause::Never }, None));
        }
        if let Some(again) = if let End::Overwritten(op) = ended.end { self.acquisition_at(op) } else { None } {
            let is_sure = ended.parted_at.is_none()
                && !self.site.is_optional
                && !self.moves_to_next_owner(again)
                && !edges.iter().any(|edge| self.skips_release_if_invalid(edge))
                && (is_inevitable(mir, edges, again) || self.is_regrown(edges, again) || grows(mir, again));
            let cause = if is_sure { Cause::Overwritten(again) } else { Cause::MaybeOverwritten(again) };
            let is_check = again == self.site.op && mir.is_in_checking_loop(again);
            return (!is_check && !checks.is_retry(edges)).then_some(Blame::on(cause, None));
        }
        if let Some(op) = ended.parted_at {
            let cause = if matches!(ended.end, End::Overwritten(_)) { Cause::Guarded } else { Cause::EarlyExit };
            return Some(Blame::on(cause, Some(mir.ops[op].span)));
        }
        let failure = |op: OpId, branch| Blame {
            cause: if can_fail(mir, op) { Cause::FailureExit } else { Cause::HopelessExit },
            branch,
            failed: Some(op),
        };
        let raised = if let End::Exit(exit) = ended.end { exit.raised_by } else { None };
        let could_settle = |edge: &Edge| match edge.raised_by {
            Some(_) => hopeful[edge.from],
            None => edge.free && edge.other_side(mir).is_some_and(|other| hopeful[other]),
        };
        if let Some(helper) =
            raised.filter(|&op| hopeful[mir.ops[op].block] && !edges.iter().any(|it| it.is_unseen_raise(mir)))
        {
            let failed = checked_call(mir, helper);
            return (failed != self.site.op).then(|| failure(failed, Some(mir.ops[helper].span)));
        }
        let position = edges.iter().rposition(could_settle)?;
        let edge = edges[position];
        if let Some(helper) = edge.raised_by {
            let failed = checked_call(mir, helper);
            return (failed != self.site.op).then(|| failure(failed, Some(mir.ops[helper].span)));
        }
        let span = mir.branch_span(edge.from);
        if checks.ends_with_check(&edges[..=position]) {
            return None;
        }
        if let Some(lock) = tested_lock(mir, edge.from) {
            return Some(failure(lock, span));
        }
        if matches!(ended.end, End::Exit(exit) if fails_test(mir, exit.span)) {
            return Some(Blame::on(Cause::HopelessExit, span));
        }
        if self.is_of_other_build(&edges[..position]) || self.is_of_other_mode(edge) || self.gives_up(ended.end) {
            return Some(Blame::on(Cause::Guarded, span));
        }
        if edges.iter().any(|edge| edge.is_unseen_raise(mir)) {
            return Some(Blame::on(Cause::UnseenException, span));
        }
        // Rust turns a status into a `Result`, and only then leaves.
        let propagates =
            |later: &Edge| !later.free && matches!(mir.test(later.from), Test::Failed(_)) && later.outcome(mir);
        if let Some(op) = edges[position..].iter().any(propagates).then(|| failed_call(mir, &edge)).flatten() {
            return (!self.is_own(op) || mir.is_in_loop(op)).then(|| failure(op, span));
        }
        let cause = match self.parting(&edges[position..], edge.other_side(mir)?, ended.end) {
            _ if self.retries(&edges[position..]) => Cause::MainPath,
            Cause::EarlyExit => match mir.tested_call(edge.from).filter(|&op| self.is_status(edge.from, op)) {
                Some(op) if failed_call(mir, &edge).is_some() || !mir.ops[op].call().is_some_and(|it| it.is_vendor) => {
                    let failed = checked_call(mir, op);
                    let is_made_anyway = self.site.product.maker.is_some_and(|api| api.even_on_failure.is_some());
                    return (is_made_anyway || !self.is_own(failed) || mir.is_in_loop(failed))
                        .then(|| failure(failed, span));
                }
                _ if is_default(mir, &edge) => return Some(Blame::on(Cause::Unmatched, None)),
                _ => Cause::EarlyExit,
            },
            cause => cause,
        };
        Some(Blame::on(cause, span))
    }

    /// Whether a loop that fills a field also points its variable at another object, on some rounds at least.
    fn moves_to_next_owner(&self, again: OpId) -> bool {
        let (mir, Some(field)) = (self.mir, self.site.holder.filter(|it| it.last_field().is_some())) else {
            return false;
        };
        let moves = |&op: &OpId| {
            mir.ops[op].dest() == Some(field.prefix(0))
                && mir.cfg.loops(mir.ops[again].block).any(|id| mir.cfg.is_in_loop(mir.ops[op].block, id))
        };
        again == self.site.op && mir.ops_on(field.base).iter().any(moves)
    }

    /// `if (query(handle) == success) release(handle);` asks whether there is a handle.
    fn skips_release_if_invalid(&self, edge: &Edge) -> bool {
        let mir = self.mir;
        let asked = mir.tested_call(edge.from).filter(|&op| edge.free && op != self.site.op);
        asked.zip(self.site.holder).is_some_and(|(op, holder)| mir.ops[op].inputs().contains(&holder))
            && edge.other_side(mir).is_some_and(|other| self.settled.contains(&other))
            && !mir.cfg.straight_from(edge.to).any(|it| matches!(mir.body.blocks[it].end, BlockEnd::Jump(..)))
    }

    /// Mapping a buffer that was made over the memory gives the same pointer back.
    fn is_mapped_over(&self, end: End) -> bool {
        let is_mapping = |site: &Site| self.mir.models.resource(site.product.resource).is_mapping();
        let again = if let End::Overwritten(op) = end { self.acquisition_at(op) } else { None };
        !is_mapping(self.site) && self.sites.iter().any(|site| Some(site.op) == again && is_mapping(site))
    }

    /// Whether a branch asks if a call failed, and not what a query found.
    fn is_status(&self, block: BlockId, op: OpId) -> bool {
        let (mir, test) = (self.mir, self.mir.test(block));
        let is_library =
            mir.ops[op].call().is_some_and(|call| call.is_vendor || call.api.is_some_and(|it| !it.acquires.is_empty()));
        let is_output = |path: &AccessPath| {
            mir.ops[op].call().is_some_and(|call| {
                call.args.contains(&Operand::Address(*path)) && !call.api.is_some_and(|api| api.error_argument)
            })
        };
        matches!(test, Test::Failed(_))
            || checked_call(mir, op) != op
            || test.paths().any(|path| {
                (is_library || is_wrapper(mir, op)) && !is_output(&path) || heuristics::is_status(&mir.symbol(&path))
            })
            || test
                .against_zero()
                .is_some_and(|path| !is_output(&path) && mir.type_of(&path).is_some_and(|typed| typed.is_indirect()))
    }

    /// The first acquisition is on every path to the second, so no condition between them can exclude it.
    fn is_regrown(&self, edges: &[Edge], again: OpId) -> bool {
        let mir = self.mir;
        let is_retry = |edge: &Edge| edge.free && mir.tested_call(edge.from).is_some();
        again != self.site.op && mir.dominates(self.site.op, again) && !edges.iter().any(is_retry)
    }

    /// Code for one configuration, followed by code for another that may exclude it.
    fn is_of_other_build(&self, edges: &[Edge]) -> bool {
        let mir = self.mir;
        let is_configured = |block: BlockId| matches!(mir.test(block), Test::Configured(_));
        mir.language == Language::Rust
            && edges.iter().any(|edge| edge.free && edge.outcome(mir) && is_configured(edge.from))
            && mir.cfg.guards(mir.ops[self.site.op].block).iter().any(|guard| is_configured(guard.block))
    }

    /// `if (device->is_opencl) acquire(); if (device->is_cuda) { if (failed) return; }`, where the flags may exclude
    /// each other.
    fn is_of_other_mode(&self, parting: Edge) -> bool {
        let mir = self.mir;
        let set_flag = |guard: &Guard| match *mir.test(guard.block) {
            test @ Test::Compare(_, Operand::Path(flag), Operand::Int(value)) if flag.last_field().is_some() => {
                let is_set = (test.when_equal()? == guard.outcome) == (value != 0);
                (is_set && mir.type_of(&flag)?.ty.is_bool()).then_some(flag)
            }
            _ => None,
        };
        let (own, there) = (mir.cfg.guards(mir.ops[self.site.op].block), mir.cfg.guards(parting.from));
        let only = |one: &[Guard], other: &[Guard]| {
            Vec::from_iter(one.iter().filter(|it| !other.contains(it)).filter_map(set_flag))
        };
        let (modes, others) = (only(&own, &there), only(&there, &own));
        let are_peers = |one: &AccessPath, other: &AccessPath| {
            one.prefix(one.steps().len() - 1) == other.prefix(other.steps().len() - 1)
        };
        modes.iter().any(|mode| !others.contains(mode) && others.iter().any(|other| are_peers(mode, other)))
    }

    /// Whether an edge is taken only if a container is empty that has the handle in it.
    fn takes_container_for_empty(&self, ended: &Ended, edge: &Edge) -> bool {
        let (mir, test) = (self.mir, self.mir.test(edge.from));
        let Some(tested) = test.against_zero().filter(|_| edge.free && edge.raised_by.is_none()) else { return false };
        let asked = match tested.base {
            Base::Expression(_) => mir.ranges[edge.from].clone().next_back(),
            _ => mir.tested_call(edge.from).filter(|&op| mir.ops[op].dest() == Some(tested)),
        };
        let Some((op, call)) = asked.and_then(|op| Some((op, mir.ops[op].call()?))) else { return false };
        let is_zero = test.when_equal() == Some(edge.outcome(mir));
        let container = call.receiver.or(call.args.first().and_then(Operand::path).copied());
        let holds = |&(put, place): &(OpId, AccessPath)| {
            mir.precedes(put, op)
                && ended.aliases.iter().any(|alias| alias.path == place)
                && container.is_some_and(|it| place.is_element() && matches!(place.relate(&it), Relation::Contains(_)))
        };
        call.is(if is_zero { Role::Length } else { Role::IsEmpty }) && self.flow.copies.iter().any(holds)
    }

    /// A retry loop that releases only the failed attempts.
    fn retries(&self, edges: &[Edge]) -> bool {
        let mir = self.mir;
        mir.body.blocks[mir.ops[self.site.op].block].in_loop.is_some_and(|id| {
            let leaves =
                |edge: &Edge| edge.from == mir.body.loops[id].header && !edge.free && !mir.cfg.is_in_loop(edge.to, id);
            edges.iter().any(leaves) && self.settled.iter().all(|&block| mir.cfg.is_in_loop(block, id))
        })
    }

    /// How the path that starts with a deciding branch differs from the one through `other`.
    fn parting(&self, edges: &[Edge], other: BlockId, end: End) -> Cause {
        let (mir, branch) = (self.mir, edges[0].from);
        // `if failed { Err(…) } else { Ok(()) }?` joins the other path only to leave it.
        let leaves_with_error =
            |edge: &Edge| !edge.free && matches!(mir.test(edge.from), Test::Failed(_)) && edge.outcome(mir);
        if failed_call(mir, &edges[0]).is_some()
            && matches!(end, End::Exit(_))
            && edges[1..].iter().find(|edge| mir.branch_span(edge.from).is_some()).is_some_and(leaves_with_error)
        {
            return Cause::EarlyExit;
        }
        // The parts of `a || b` meet in one arm, which is still no part of the other.
        let (arm, is_arm) = (edges[0].to, mir.cfg.is_arm(edges[0].to));
        // The other path can come in only where several meet.
        let is_shared = |block: BlockId| {
            (block == other || mir.cfg.predecessors[block].len() > 1)
                && !(is_arm && block == arm)
                && mir.cfg.leads(other, block, |it| it == branch || is_arm && it == arm)
        };
        let alone = edges.iter().take_while(|edge| !is_shared(edge.to)).count();
        let jumps = |block: BlockId| matches!(mir.body.blocks[block].end, BlockEnd::Jump(..) | BlockEnd::Throw(_));
        let jumped = edges[..alone].iter().any(|edge| jumps(edge.to));
        let leaves = alone == edges.len() && matches!(end, End::Exit(_) | End::Orphaned(_)) || jumped;
        if mir.cfg.loop_at(branch).is_some()
            || matches!(mir.test(branch), Test::Configured(_))
            || !leaves && !jumps(other)
        {
            return Cause::Guarded;
        }
        let at_end = matches!(end, End::Exit(exit) if !exit.throws && mir.cfg.is_last_return(exit.block));
        let is_main = (at_end || matches!(end, End::Scope(_))) && !jumped && (alone > 0 || other != branch);
        if is_main { Cause::MainPath } else { Cause::EarlyExit }
    }

    fn gives_up(&self, end: End) -> bool {
        let (mir, End::Exit(Exit { block, throws: true, .. })) = (self.mir, end) else { return false };
        let straight = mir.cfg.dominators(block).take(4).take_while(|&above| mir.branch_span(above).is_none());
        let calls = straight.flat_map(|above| &mir.ops[mir.ranges[above].clone()]).filter_map(|op| op.call());
        calls.into_iter().any(|call| {
            !matches!(mir.target(call), crate::mir::Target::Functions { .. })
                && heuristics::is_fatal_exception(call.name)
        })
    }
}

/// Whether an exit is written in a macro round a test's assertion, and so fails the test like that one.
fn fails_test(mir: &Mir, exit: Span) -> bool {
    mir.calls().any(|(op, call)| mir.ops[op].span == exit && heuristics::is_test_assertion(call.name))
}

/// `if (size > capacity) { acquire(); capacity = size; }` is written to run more than once.
fn grows(mir: &Mir, acquisition: OpId) -> bool {
    let guards = mir.cfg.guards(mir.ops[acquisition].block);
    let records_size = |guard: &Guard| {
        let test = mir.test(guard.block);
        let [one, other] = Vec::from_iter(test.paths())[..] else { return false };
        let is_noted = |op: &Op| {
            matches!(op.kind, OpKind::Copy { to, from: Operand::Path(from) } if [to, from] == [one, other] || [from, to] == [one, other])
                && mir.cfg.guards(op.block).contains(guard)
        };
        test.is_ordering() && mir.ops_on(one.base).iter().any(|&it| is_noted(&mir.ops[it]))
    };
    guards
        .iter()
        .rfind(|it| mir.tested_call(it.block).is_none_or(|op| mir.ops[op].call().is_some_and(|call| !call.is_vendor)))
        .is_some_and(records_size)
}

/// Whether an edge leaves the last of a row of tests that each compare one value with another constant.
fn is_default(mir: &Mir, edge: &Edge) -> bool {
    let subject = |block: BlockId| match *mir.test(block) {
        Test::Compare(Comparison::Equal, value, Operand::Int(_) | Operand::Constant(_)) => Some(value),
        _ => None,
    };
    !edge.outcome(mir)
        && subject(edge.from).is_some()
        && matches!(mir.cfg.predecessors[edge.from][..], [before] if subject(before) == subject(edge.from))
}
