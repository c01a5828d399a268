//! The handles that a function leaves for its caller, and the failures that leave one there.

use gpulint_ir::{BlockId, Callee, FunctionKind, Language};

use super::{Life, Reading, WayOut};
use crate::exec::Known;
use crate::mir::{AccessPath, Base, Call, Duty, OpId, Operand};
use crate::ownership::failures::{can_fail, checked_call};
use crate::ownership::sites::Output;
use crate::ownership::{Cause, How, Loss};
use crate::summary::{End, Ended};

impl<'a> Reading<'_, 'a> {
    pub(super) fn read_outputs(&self, life: &mut Life<'a>, exits: &[WayOut]) {
        let mir = self.mir;
        let fails = |&&(at, ended): &&(AccessPath, &Ended)| {
            let End::Exit(exit) = ended.end else { return false };
            let gives_code = mir.language == Language::C && mir.function.returns.name != "void";
            exit.throws
                || at.base != Base::Return && gives_code && self.reports_failure(ended) && self.has_failed(ended)
        };
        let (failing, succeeding): (Vec<&WayOut>, Vec<&WayOut>) = exits.iter().partition(fails);
        // With two ways out, the caller may release either.
        let has_one_way = |ended: &Ended| ended.aliases.iter().filter(|alias| alias.duty == Duty::Caller).count() == 1;
        for &&(at, ended) in succeeding.iter().filter(|it| has_one_way(it.1)) {
            match life.outputs.iter_mut().find(|known| known.at == at) {
                Some(known) if known.success != ended.result => known.success = None,
                Some(_) => {}
                None => {
                    let mut product = self.site.product.clone();
                    product.ambiguous |= self.has_other_sources(ended);
                    product.registries.extend(&life.stores);
                    life.outputs.push(Output { at, product, success: ended.result, switch: self.site.switch(mir) });
                }
            }
        }
        let done =
            |(_, ended): &&(AccessPath, &Ended)| if let End::Exit(exit) = ended.end { Some(exit.block) } else { None };
        let settled: Vec<BlockId> = succeeding.iter().filter_map(done).chain(self.release_blocks()).collect();
        if let Some(&&(at, _)) = failing.first().filter(|_| !succeeding.is_empty() && life.stores.is_empty()) {
            life.failed_output =
                self.classify(&Vec::from_iter(failing.iter().map(|it| it.1)), &settled).map(|loss| (loss, at));
        }
        let passed_up = || {
            succeeding
                .iter()
                .find_map(|&&(at, ended)| Some((self.returned_failure(ended).filter(|_| at.base != Base::Return)?, at)))
        };
        life.failed_output = life.failed_output.or_else(|| life.stores.is_empty().then(passed_up)?);
    }

    /// A constructor that throws runs no destructor of its own class, unless it has handed over to another constructor.
    pub(super) fn failed_construction(&self, left_stored: &[&Ended]) -> Option<(Loss, AccessPath)> {
        let mir = self.mir;
        let is_constructor = mir.language == Language::C && mir.function.kind == FunctionKind::Constructor;
        let [(store, _, Some(field))] = self.flow.stores[..] else { return None };
        let delegates =
            |(_, call): (_, &Call)| mir.function.record.is_some_and(|own| call.dest == Some(AccessPath::member(own)));
        if !is_constructor
            || field.base != Base::This
            || field.fields().count() > 1
            || store.owner.scope.record() != mir.record
            || mir.unit_of(self.site.op) > 0
            || mir.calls().any(delegates)
        {
            return None;
        }
        let exit = |ended: &Ended| if let End::Exit(exit) = ended.end { Some(exit) } else { None };
        let (failing, finished): (Vec<&Ended>, Vec<&Ended>) =
            left_stored.iter().partition(|it| !it.exposed && exit(it).is_some_and(|exit| exit.throws));
        let settled = Vec::from_iter(finished.into_iter().filter_map(|it| Some(exit(it)?.block)));
        let loss = self.classify(&failing, &settled).filter(|_| !settled.is_empty())?;
        Some((loss, field))
    }

    /// A return of a later acquisition's status is that acquisition's failure too.
    fn returned_failure(&self, ended: &Ended) -> Option<Loss> {
        let (mir, End::Exit(exit), None) = (self.mir, ended.end, ended.result) else { return None };
        let made = mir.source(&AccessPath::new(Base::Return), exit.block, mir.ranges[exit.block].end)?;
        let failed = checked_call(mir, made);
        let result = if mir.function.returns.is_bool() { Known::Int(0) } else { Known::NonZero };
        (mir.language == Language::C
            && failed > self.site.op
            && self.sites.iter().any(|site| site.op == failed && site.holder != self.site.holder)
            && can_fail(mir, failed))
        .then(|| Loss {
            cause: Cause::FailureExit,
            branch: Some(mir.ops[failed].span),
            failed: mir.ops[failed].call().map(|call| (mir.ops[failed].span, call.name)),
            at: exit.span,
            how: How::Returns,
            exit: Some((exit, Some(result))),
        })
    }

    fn reports_failure(&self, ended: &Ended) -> bool {
        let is_bool = self.mir.function.returns.is_bool();
        ended.result.is_some_and(|result| (result == Known::Int(0)) == is_bool)
    }

    /// Whether other paths hand the caller what a call that is no acquisition gave.
    fn has_other_sources(&self, ended: &Ended) -> bool {
        let mir = self.mir;
        let is_holder = |path: &AccessPath| ended.aliases.iter().any(|alias| alias.path == *path);
        let is_passed_out = |path: &AccessPath| {
            let copies =
                |&op: &OpId| mir.ops[op].dest().is_some_and(|to| is_holder(&to)) && mir.ops[op].inputs().contains(path);
            mir.ops_on(path.base).iter().any(copies)
        };
        mir.calls().any(|(op, call)| {
            let allocates = call.api.is_some_and(|api| !api.acquires.is_empty())
                || matches!(call.written.callee, Callee::Construct { heap: true, .. });
            let fills = |value: &Operand| match value {
                Operand::Address(path) => is_holder(path),
                value => allocates && value.at(&[crate::mir::Step::Element]).is_some_and(|it| is_holder(&it)),
            };
            let gives = call.dest.is_some_and(|dest| is_holder(&dest) || is_passed_out(&dest))
                || call.args.iter().any(fills) && (allocates || !call.is_vendor);
            let reads_it = mir.ops[op].inputs().iter().any(is_holder) && mir.dominates(self.site.op, op);
            gives && !reads_it && self.sites.iter().all(|site| site.op != op)
        })
    }
}
