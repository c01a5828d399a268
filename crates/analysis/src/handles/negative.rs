//! Tests that make an acquisition fail on purpose, and so own nothing.

use gpulint_ir::{Comparison, End};

use super::Site;
use crate::naming;
use crate::path::{Path, Val};
use crate::view::{OpKind, Test, View};

/// A test that asserts that the call failed, or gave nothing.
pub(super) fn is_meant_to_fail(view: &View, site: &Site) -> bool {
    const NEARBY: usize = 5;
    let outcomes: Vec<Path> = site.status.iter().map(|&(place, _)| place).chain(site.holder).collect();
    let mut null = false;
    view.ops.iter().skip(site.op + 1).take(NEARBY).any(|op| {
        if let OpKind::Test { test, .. } = &op.kind
            && let Test::Compare(Comparison::Equal, Val::Path(tested), Val::Int(0)) = **test
        {
            null |= Some(tested) == site.holder;
        }
        let Some(call) =
            op.call().filter(|call| naming::has_word(call.name, &["expect", "assert", "require", "check", "test"]))
        else {
            return false;
        };
        let on_outcome = op.inputs().iter().any(|input| outcomes.contains(input) || view.is_temporary(input));
        let negated = naming::has_word(call.name, &["ne", "false", "not"]);
        on_outcome
            && !negated
            && (call.args.iter().take(2).any(is_failure) || null && naming::has_word(call.name, &["true"]))
    })
}

/// A test that asserts a comparison of the status which only a failure satisfies: `REQUIRE(status == error)`.
pub(super) fn asserts_failure(view: &View, site: &Site) -> bool {
    const NEARBY: usize = 32;
    let mut statuses: Vec<Val> =
        site.status.iter().filter(|it| it.1 == Val::Int(0)).map(|it| Val::Path(it.0)).collect();
    let mut proof = None;
    for op in view.ops[site.op + 1..view.ranges[view.ops[site.op].block].end].iter().take(NEARBY) {
        match &op.kind {
            OpKind::Copy { to, from } if statuses.contains(from) => statuses.push(Val::Path(*to)),
            OpKind::Test { to, test } if means_failure(test, &statuses) => proof = Some(Val::Path(*to)),
            OpKind::Call(call) if proof.is_some() && call.args.first() == proof.as_ref() => {
                return naming::has_word(call.name, &["expect", "assert", "require", "check"])
                    && !naming::has_word(call.name, &["false", "not", "eq", "ne"]);
            }
            _ => statuses.retain(|status| op.dest().map(Val::Path) != Some(*status)),
        }
    }
    false
}

fn means_failure(test: &Test, statuses: &[Val]) -> bool {
    let Test::Compare(comparison, left, right) = *test else { return false };
    [(left, right), (right, left)].iter().any(|(status, code)| {
        statuses.contains(status)
            && match comparison {
                Comparison::Equal => is_failure(code),
                Comparison::NotEqual => *code == Val::Int(0),
                _ => false,
            }
    })
}

fn is_failure(value: &Val) -> bool {
    matches!(value, Val::Constant(name) if naming::is_failure(name) && !name.contains(' ') && !name.contains("PROGRESS"))
}

/// A test whose first look at the status wants one particular error, or complains of success.
pub(super) fn branches_on_failure(view: &View, site: &Site) -> bool {
    const NEARBY: usize = 6;
    let is_status = |value: &Val| site.status.iter().any(|&(status, _)| *value == Val::Path(status));
    let copied = |value: &Val| {
        view.ops
            .iter()
            .skip(site.op)
            .take(NEARBY)
            .any(|op| matches!(op.kind, OpKind::Copy { to, from } if *value == Val::Path(to) && is_status(&from)))
    };
    let ahead = view.graph.order.iter().skip(view.graph.rank[view.ops[site.op].block]).take(NEARBY);
    let verdict = |&block: &usize| match (view.tests[block], &view.body.blocks[block].end) {
        (Test::Compare(comparison, left, right), &End::Branch { then, otherwise, .. })
            if [left, right].iter().any(|side| is_status(side) || copied(side)) =>
        {
            let equal = if comparison == Comparison::Equal { then } else { otherwise };
            let complains = |side: usize| {
                let first = std::iter::successors(Some(side), |&at| {
                    if let End::Goto(next) = view.body.blocks[at].end { Some(next) } else { None }
                });
                let own = first.take(3).take_while(|&at| view.graph.predecessors[at].len() == 1);
                let mut calls = own.flat_map(|at| &view.ops[view.ranges[at].clone()]).filter_map(|op| op.call());
                calls.any(|call| naming::has_stem(call.name, &["err", "fail", "printf"]))
            };
            let particular = [left, right].iter().any(|side| matches!(side, Val::Constant(_)));
            Some(if particular {
                !complains(equal)
            } else {
                equal == then && complains(equal) && is_dead_end(view, equal)
            })
        }
        _ => None,
    };
    ahead.into_iter().find_map(verdict).unwrap_or(false)
}

fn is_dead_end(view: &View, block: usize) -> bool {
    matches!(view.body.blocks[block].end, End::Return { written: true, .. } | End::Jump(..))
}
