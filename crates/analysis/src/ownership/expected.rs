//! Tests that make an acquisition fail on purpose, and so own nothing.

use gpulint_ir::{BlockId, Comparison, End};

use super::Site;
use crate::exec::Known;
use crate::heuristics::{self, Assertion};
use crate::mir::{AccessPath, Mir, OpKind, Operand, Test};

/// How many copies of a status are looked at.
const MAX_COPIES: usize = 6;

pub(crate) fn is_meant_to_fail(mir: &Mir, site: &Site) -> bool {
    let is_test = mir.function.is_test || heuristics::is_test_or_sample(mir.program.path(mir.file()));
    asserts_failure(mir, site) || is_test && branches_on_failure(mir, site) || is_expected_to_raise(mir, site)
}

/// The one statement under `with pytest.raises(…)`.
fn is_expected_to_raise(mir: &Mir, site: &Site) -> bool {
    let previous = mir.ops[..site.op].iter().rev().filter_map(|op| op.call()).find(|call| call.name != "__enter__");
    site.holder.is_none_or(|it| mir.is_temporary(&it))
        && previous.is_some_and(|call| heuristics::expects_exception(call.name) && mir.is_unseen(call))
}

fn is_failure(value: &Operand) -> bool {
    matches!(value, Operand::Constant(name) if heuristics::is_failure(name) && !name.contains("PROGRESS"))
}

/// `EXPECT_EQ(error, status)`, `REQUIRE(status != success)` or `ASSERT_TRUE(handle == nullptr)`.
fn asserts_failure(mir: &Mir, site: &Site) -> bool {
    let statuses = site.status.iter().filter(|it| it.1 == Known::Int(0)).map(|it| it.0);
    // Each place, with the operation that set it and whether it is true only after a failure.
    let mut places: Vec<_> = statuses.chain(site.holder).map(|place| (site.op, place, false)).collect();
    let mut next = 0;
    while let Some(&(from, place, is_proof)) = places.get(next).filter(|_| next < MAX_COPIES) {
        for op in mir.uses_after(from, place).take(2) {
            match &mir.ops[op].kind {
                OpKind::Copy { to, .. } if Some(place) != site.holder => places.push((op, *to, is_proof)),
                OpKind::Test { to, test } if means_failure(test, place, Some(place) == site.holder) => {
                    places.push((op, *to, true))
                }
                OpKind::Call(call) if mir.is_unseen(call) => match heuristics::assertion(call.name) {
                    Some(Assertion::True) if is_proof => return true,
                    Some(Assertion::True | Assertion::Equal) if call.args.iter().take(2).any(is_failure) => {
                        return true;
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        next += 1;
    }
    false
}

fn means_failure(test: &Test, place: AccessPath, is_handle: bool) -> bool {
    let Test::Compare(comparison, left, right) = *test else { return false };
    let other = if left == Operand::Path(place) { right } else { left };
    match comparison {
        Comparison::Equal => is_failure(&other) || is_handle && other == Operand::Int(0),
        Comparison::NotEqual => !is_handle && other == Operand::Int(0),
        _ => false,
    }
}

/// A test whose first look at the status wants one particular error, or complains of success.
fn branches_on_failure(mir: &Mir, site: &Site) -> bool {
    let start = mir.ops[site.op].block;
    let first = mir.cfg.order[mir.cfg.rank[start]..].iter().take(MAX_COPIES).find(|&&block| {
        let is_handle = mir.test(block).paths().any(|path| Some(path) == site.holder);
        !is_handle && mir.tested_call(block) == Some(site.op)
    });
    let Some((test, &End::Branch { then, otherwise, .. })) = first.map(|&it| (mir.test(it), &mir.body.blocks[it].end))
    else {
        return false;
    };
    let equal = if test.when_equal() == Some(true) { then } else { otherwise };
    let complains = |side: BlockId| {
        let own = mir.cfg.straight_from(side).take(3).flat_map(|block| &mir.ops[mir.ranges[block].clone()]);
        own.filter_map(|op| op.call()).any(|call| {
            heuristics::complains(call.name)
                || call.args.iter().any(|it| matches!(it, Operand::Constant(_) | Operand::Unknown)) && !call.is_vendor
        })
    };
    let is_dead_end = matches!(mir.body.blocks[equal].end, End::Return { written: true, .. } | End::Jump(..));
    if test.constant().is_some() { !complains(equal) } else { equal == then && is_dead_end && complains(equal) }
}
