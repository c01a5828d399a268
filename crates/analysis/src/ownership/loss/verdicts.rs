//! The branches that ask whether the acquisition itself succeeded. A path on which it failed loses nothing.

use gpulint_ir::{BlockId, End, FunctionId, Language, Span};

use super::Classifier;
use crate::exec::Edge;
use crate::heuristics;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Relation, Step, Test};
use crate::models::{Api, Role};
use crate::ownership::Site;
use crate::ownership::failures::{checked_call, failed_call};

/// What one edge says of the acquisition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    /// It has failed, by a test that was not followed.
    Failed,
    /// Its status is compared with a value that is not known, so this may be the failing side.
    Compared,
    /// The test is of something made from its outcome, or is in the macro round it. That is its check only if no other
    /// choice comes first.
    Presumed,
}

/// The checks that one acquisition may have.
pub(super) struct OwnChecks<'c, 'a> {
    of: &'c Classifier<'c, 'a>,
    /// The places that say whether it succeeded, in a way that could not be followed.
    outcomes: Vec<AccessPath>,
    /// The call that fetches its error.
    last_error: Option<OpId>,
}

impl<'c, 'a> OwnChecks<'c, 'a> {
    pub(super) fn new(of: &'c Classifier<'c, 'a>) -> OwnChecks<'c, 'a> {
        let last_error = of.next_call().filter(|&op| asks_runtime(of.mir, op));
        OwnChecks { of, outcomes: of.outcomes(last_error), last_error }
    }

    /// Whether the acquisition has surely failed on a path.
    pub(super) fn has_failed(&self, edges: &[Edge]) -> bool {
        self.first_round(edges).iter().any(|edge| self.verdict(edge) == Some(Verdict::Failed))
    }

    /// Whether a path tries again after asking how it went.
    pub(super) fn is_retry(&self, edges: &[Edge]) -> bool {
        edges.iter().any(|edge| self.reads_outcome(edge))
    }

    /// Whether the last of a path's edges is a side of the acquisition's own check.
    pub(super) fn ends_with_check(&self, edges: &[Edge]) -> bool {
        let Some((last, earlier)) = edges.split_last() else { return false };
        match self.verdict(last) {
            Some(Verdict::Presumed) => earlier.iter().all(|edge| !edge.free || self.verdict(edge).is_some()),
            Some(_) => self.first_round(edges).len() == edges.len() || self.reads_outcome(last),
            None => false,
        }
    }

    /// The edges before a loop brings the acquisition round again.
    fn first_round<'e>(&self, edges: &'e [Edge]) -> &'e [Edge] {
        let start = self.of.mir.ops[self.of.site.op].block;
        &edges[..edges.iter().position(|edge| edge.to == start).unwrap_or(edges.len())]
    }

    fn verdict(&self, edge: &Edge) -> Option<Verdict> {
        let (mir, site, test) = (self.of.mir, self.of.site, self.of.mir.test(edge.from));
        let (made, is_status) = (&mir.ops[site.op], |path: AccessPath| site.status.iter().any(|it| it.0 == path));
        let is_output =
            |path| !is_status(path) && made.call().is_some_and(|it| it.args.contains(&Operand::Address(path)));
        let has_failed = || {
            !test.paths().any(is_output)
                && failed_call(mir, edge).is_some_and(|op| {
                    !site.status.is_empty() && self.of.is_own(checked_call(mir, op)) || self.last_error == Some(op)
                })
        };
        let is_compared = || {
            let is_fresh =
                |path| is_status(path) && mir.source(&path, edge.from, mir.ranges[edge.from].end) == Some(site.op);
            matches!(test, Test::Compare(_, Operand::Path(_), Operand::Path(_)))
                && test.when_equal().is_some()
                && test.paths().any(is_fresh)
        };
        let is_in_macro = || {
            let makes_others =
                |span: Span| self.of.sites.iter().any(|it| it.op > site.op && span.contains(mir.ops[it.op].span));
            mir.branch_span(edge.from).is_some_and(|span| span.contains(made.span) && !makes_others(span))
                && mir.is_from_macro(edge.from)
        };
        match () {
            () if edge.raised_by.is_some() || !edge.free => None,
            () if has_failed() => Some(Verdict::Failed),
            () if is_compared() => Some(Verdict::Compared),
            () => (self.reads_outcome(edge) || is_in_macro() || self.asks_context(edge)).then_some(Verdict::Presumed),
        }
    }

    /// Whether the branch straight after a wrapper looks for an error in what the wrapper was given or in the
    /// environment, as `context->error`, `env->ExceptionCheck()` and `PyErr_Occurred()` do.
    fn asks_context(&self, edge: &Edge) -> bool {
        let (mir, made) = (self.of.mir, self.of.site.op);
        let Some(wrapper) = mir.ops[made].call().filter(|it| it.api.is_none() && mir.ops[made].block == edge.from)
        else {
            return false;
        };
        let is_given = |path: &AccessPath| mir.ops[made].inputs().iter().any(|it| it.base == path.base);
        let later = Vec::from_iter((made + 1..mir.ranges[edge.from].end).filter_map(|op| mir.ops[op].call()));
        let Some(first) = later.first() else {
            let is_error = |path: AccessPath| is_given(&path) && heuristics::tells_failure(&mir.symbol(&path));
            return mir.test(edge.from).paths().any(is_error);
        };
        !wrapper.is_vendor
            && later.iter().all(|it| it.args.is_empty() && it.dest.is_some_and(|dest| mir.is_temporary(&dest)))
            && first.receiver.as_ref().is_none_or(is_given)
            && heuristics::tells_failure(first.name)
    }

    fn reads_outcome(&self, edge: &Edge) -> bool {
        let mir = self.of.mir;
        // The runtime's last error is a status like any other, so the side on which all is well is known.
        let is_well =
            || mir.tested_call(edge.from).is_some_and(|op| asks_runtime(mir, op)) && failed_call(mir, edge).is_none();
        // `status.failed()` is tested as an expression, which stands for the call's result.
        let asked = |path: AccessPath| {
            let last = mir.ranges[edge.from].clone().rfind(|&op| mir.ops[op].call().is_some());
            last.filter(|_| matches!(path.base, Base::Expression(_))).and_then(|op| mir.ops[op].dest())
        };
        let is_outcome = |path| self.outcomes.contains(&asked(path).unwrap_or(path));
        edge.free && mir.test(edge.from).paths().any(is_outcome) && !is_well()
    }
}

impl Classifier<'_, '_> {
    /// Whether a call is the acquisition, or its twin in another branch or build.
    pub(super) fn is_own(&self, op: OpId) -> bool {
        let (mir, site) = (self.mir, self.site.op);
        let is_twin = |other: &Site| other.op == op && other.holder == self.site.holder;
        op == site || self.sites.iter().any(is_twin) && mir.are_alternatives(op, site)
    }

    /// The call that runs next after the acquisition, whatever happens.
    fn next_call(&self) -> Option<OpId> {
        let (mir, block) = (self.mir, self.mir.ops[self.site.op].block);
        let next = |&from: &BlockId| if let End::Goto(to) = mir.body.blocks[from].end { Some(to) } else { None };
        let later = std::iter::successors(next(&block), next).take(4).flat_map(|it| mir.ranges[it].clone());
        (self.site.op + 1..mir.ranges[block].end).chain(later).find(|&op| mir.ops[op].call().is_some())
    }

    fn outcomes(&self, last_error: Option<OpId>) -> Vec<AccessPath> {
        const MAX_PLACES: usize = 12;
        let (mir, site) = (self.mir, self.site);
        let mut places: Vec<_> =
            site.status.iter().map(|it| it.0).chain(site.holder).map(|it| (site.op, it, false)).collect();
        let is_handle = |place: &AccessPath| {
            site.holder
                .iter()
                .chain(self.flow.copies.iter().map(|it| &it.1))
                .any(|it| it.relate(place) != Relation::Apart)
        };
        // What else the call fills in may say how it went.
        let outputs = mir.ops[site.op].call().into_iter().filter(|call| call.api.is_some()).flat_map(|call| &call.args);
        let outputs = outputs.filter_map(|it| if let Operand::Address(path) = it { Some(*path) } else { None });
        let is_new = |path: &AccessPath| {
            path.as_local().is_some()
                && !is_handle(path)
                && site.status.iter().all(|it| it.0 != *path)
                && heuristics::is_status(&mir.symbol(path))
        };
        places.extend(outputs.filter(is_new).map(|path| (site.op, path, true)));
        // A wrapper may return a status beside the handle.
        if let Some((pair, &[Step::Index(own)])) = site.holder.as_ref().map(|it| (it.prefix(0), it.steps()))
            && mir.ops[site.op].dest() == Some(pair)
            && own < 2
        {
            places.push((site.op, pair.then(Step::Index(1 - own)), true));
        }
        places.extend(last_error.and_then(|op| Some((op, mir.ops[op].dest()?, true))));
        let mut next = 0;
        while let Some(&(from, place, is_verdict)) = places.get(next).filter(|_| next < MAX_PLACES) {
            for op in mir.uses_after(from, place).take(4) {
                let on_handle = is_handle(&place);
                // Work done with the handle has a status of its own.
                let works = mir.ops[op].call().is_some_and(|call| {
                    let asks = mir.language != Language::C
                        || heuristics::is_predicate(call.name) && mir.is_unseen(call)
                        || !mir.is_unseen(call) && !call.is_vendor && returns_bool(mir, call);
                    call.api.is_some() || call.is_vendor || on_handle && (call.args.len() > 1 || !asks)
                });
                let is_copy = matches!(mir.ops[op].kind, OpKind::Copy { .. });
                let dest = mir.ops[op].dest().filter(|dest| dest.base != Base::Return && !works);
                places.extend(dest.map(|dest| (op, dest, is_verdict || !is_copy)));
            }
            next += 1;
        }
        places.into_iter().filter(|it| it.2).map(|it| it.1).collect()
    }
}

/// Whether a call fetches the last error, or is a helper that does that and no work.
fn asks_runtime(mir: &Mir, op: OpId) -> bool {
    let asks = |call: &Call| call.is(Role::ClearsError) || call.is(Role::ReadsError);
    let is_helper = |&id: &FunctionId| {
        let (helper, works) =
            (mir.of(id), |call: &Call| call.is_launch() || call.api.is_some_and(Api::has_lifetime_effect));
        helper.function.params.iter().all(|it| it.ty.pointers == 0)
            && helper.calls().any(|it| asks(it.1))
            && !helper.calls().any(|it| works(it.1))
    };
    mir.ops[op].call().is_some_and(|call| asks(call) || mir.target(call).certain_functions().iter().any(is_helper))
}

fn returns_bool<'a>(mir: &Mir<'a>, call: &Call<'a>) -> bool {
    mir.target(call).functions().iter().any(|&callee| mir.program.function(callee).returns.is_bool())
}
