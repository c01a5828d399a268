//! The branches that ask whether the acquisition itself succeeded. A path on which it failed loses nothing.

use gpulint_ir::{BlockId, Comparison, Language, Span};

use super::Classifier;
use crate::exec::Edge;
use crate::heuristics;
use crate::mir::{AccessPath, Base, Mir, OpId, OpKind, Operand, Relation, Test};
use crate::models::Role;
use crate::ownership::Site;
use crate::ownership::failures::{checked_call, failed_call};

impl Classifier<'_, '_> {
    /// Whether a call is the acquisition, or its twin in another branch or build.
    pub(super) fn is_own(&self, op: OpId) -> bool {
        let (mir, site) = (self.mir, self.site.op);
        let is_twin = |other: &Site| other.op == op && other.holder == self.site.holder;
        op == site || self.sites.iter().any(is_twin) && mir.are_alternatives(op, site)
    }

    /// Whether a path finds that the acquisition has failed, by a test that was not followed.
    pub(super) fn contradicts_success(&self, edges: &[Edge]) -> bool {
        let (mir, site) = (self.mir, self.site.op);
        let mut first_round = edges.iter().take_while(|edge| edge.to != mir.ops[site].block);
        !self.site.status.is_empty()
            && first_round.any(|edge| {
                let is_output = |path: AccessPath| {
                    self.site.status.iter().all(|it| it.0 != path)
                        && mir.ops[site].call().is_some_and(|it| it.args.contains(&Operand::Address(path)))
                };
                edge.raised_by.is_none()
                    && !mir.test(edge.from).paths().any(is_output)
                    && failed_call(mir, edge).is_some_and(|op| self.is_own(checked_call(mir, op)))
            })
    }

    /// Whether a branch compares the acquisition's own status with a value that is not known.
    pub(super) fn compares_own_status(&self, edges: &[Edge]) -> bool {
        let (mir, Some(last)) = (self.mir, edges.last()) else { return false };
        let Test::Compare(Comparison::Equal | Comparison::NotEqual, Operand::Path(left), Operand::Path(right)) =
            *mir.test(last.from)
        else {
            return false;
        };
        let is_status = |path: AccessPath| {
            self.site.status.iter().any(|it| it.0 == path)
                && mir.source(&path, last.from, mir.ranges[last.from].end) == Some(self.site.op)
        };
        (is_status(left) || is_status(right)) && edges.iter().all(|edge| edge.to != mir.ops[self.site.op].block)
    }

    /// Whether the last of the edges is a branch of the macro round the acquisition, on the way straight from it.
    pub(super) fn is_own_check(&self, edges: &[Edge]) -> bool {
        let (mir, made) = (self.mir, &self.mir.ops[self.site.op]);
        let is_inside = |block: BlockId| mir.branch_span(block).is_none_or(|span| span.contains(made.span));
        let makes_others =
            |span: Span| self.sites.iter().any(|it| it.op > self.site.op && span.contains(mir.ops[it.op].span));
        edges.iter().all(|edge| is_inside(edge.from) && edge.to != made.block)
            && edges.last().is_some_and(|edge| {
                mir.is_from_macro(edge.from) && !mir.branch_span(edge.from).is_some_and(makes_others)
            })
    }

    /// The places that say whether the acquisition succeeded, in a way that could not be followed.
    pub(super) fn verdicts(&self) -> Vec<AccessPath> {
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
        let next_call = (site.op + 1..mir.ranges[mir.ops[site.op].block].end).find(|&op| mir.ops[op].call().is_some());

        places
            .extend(next_call.filter(|&op| asks_runtime(mir, op)).and_then(|op| Some((op, mir.ops[op].dest()?, true))));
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

pub(super) fn asks_runtime(mir: &Mir, op: OpId) -> bool {
    mir.ops[op].call().is_some_and(|call| call.is(Role::ClearsError) || call.is(Role::ReadsError))
}

fn returns_bool<'a>(mir: &Mir<'a>, call: &crate::mir::Call<'a>) -> bool {
    mir.target(call).functions().iter().any(|&callee| mir.program.function(callee).returns.is_bool())
}
