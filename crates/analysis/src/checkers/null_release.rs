//! Releases that can only be given null, and so leave the real handle live.

use gpulint_ir::FunctionKind;

use super::Layers;
use super::defect::{Defect, Fact, Field};
use crate::bounds;
use crate::mir::{Guard, Mir, OpId, OpKind, Operand};
use crate::ownership::ReleaseSite;

/// Each release is compared with the function's others.
const MAX_RELEASES: usize = 256;

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let sites = layers.deallocators.sites(mir);
    layers.resolver.bounds.check(mir.id, bounds::RELEASES, sites.len() > MAX_RELEASES);
    let is_only = |site: &&ReleaseSite| {
        sites.len() <= MAX_RELEASES && sites.iter().all(|other| other.op == site.op || other.holder != site.holder)
    };
    let judge = |site: &ReleaseSite| {
        let is_filled = || layers.lives.of(mir.id).iter().any(|life| life.site.holder == Some(site.holder));
        let fact = emptied(mir, site).or_else(|| inverted(mir, site).filter(|_| !is_filled()))?;
        Some(Defect::within(mir, Fact::Field(fact), mir.ops[site.op].span, mir.symbol(&site.holder)))
    };
    sites.iter().filter(is_only).filter_map(judge).collect()
}

/// A destructor's release of a field that it has just set to null.
fn emptied(mir: &Mir, site: &ReleaseSite) -> Option<Field> {
    let applies = mir.function.kind == FunctionKind::Destructor && site.holder.is_lasting();
    let write = applies.then(|| mir.definition(&site.holder, mir.ops[site.op].block, site.op))??;
    let is_null =
        matches!(mir.ops[write].kind, OpKind::Copy { to, from: Operand::Int(0) } if to.is_same_cell(&site.holder));
    (is_null && mir.dominates(write, site.op)).then_some(Field::ReleasedWhenEmpty { emptied: mir.ops[write].span })
}

/// `if (!pointer) cudaFree(pointer)`. Beside an acquisition that is only a needless clean-up.
fn inverted(mir: &Mir, site: &ReleaseSite) -> Option<Field> {
    let block = mir.ops[site.op].block;
    let tests_it = |block| mir.test(block).against_zero().is_some_and(|tested| tested.is_same_cell(&site.holder));
    let branch =
        mir.cfg.dominators(block).skip(1).find(|&above| mir.branch_span(above).is_some()).filter(|&it| tests_it(it))?;
    let finds_null = |guard: &Guard| guard.block == branch && mir.test(branch).when_equal() == Some(guard.outcome);
    let is_given = site.holder.is_lasting() || mir.is_from_parameter(&site.holder);
    let is_alone = mir.ops_on(site.holder.base).iter().all(|&op| {
        op >= site.op
            || !mir.ops[op].may_write(&site.holder) && (op < mir.ranges[branch].end || mir.ops[op].call().is_none())
    });
    let is_refilled = |&op: &OpId| {
        mir.ops[op].may_write(&site.holder) && !matches!(mir.ops[op].kind, OpKind::Copy { from: Operand::Int(0), .. })
    };
    (is_given
        && is_alone
        && !mir.ops_on(site.holder.base).iter().any(is_refilled)
        && mir.cfg.guards(block).iter().any(finds_null))
    .then_some(Field::ReleasedOnlyIfNull { tested: mir.branch_span(branch)? })
}
