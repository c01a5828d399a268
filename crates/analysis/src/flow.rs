//! Calls that do not come back.

use gpulint_ir::{End, FunctionId, FunctionKind, UnitId};

use crate::engine::Engine;
use crate::models::Role;
use crate::naming;
use crate::path::Val;
use crate::view::{Graph, OpId, Target, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Halts,
    Throws,
}

const DEPTH: u8 = 3;

impl<'a> Engine<'a> {
    pub(crate) fn ending(&self, view: &View<'a>, op: OpId) -> Option<Ending> {
        *view.ops[op].call()?.ending.get_or_init(|| self.ending_within(view, op, DEPTH))
    }

    fn ending_within(&self, view: &View<'a>, id: OpId, depth: u8) -> Option<Ending> {
        let op = &view.ops[id];
        let call = op.call()?;
        if call.api.is_some() {
            let fails = call.is(Role::Asserts) && call.args.first() == Some(&Val::Int(0));
            return (fails || call.is(Role::Halts)).then_some(Ending::Halts);
        }
        // `LOG(FATAL) << …` and its kin.
        let fatal = |argument: &Val| matches!(argument, Val::Constant(name) if *name == "FATAL");
        let refuted = call.args.first() == Some(&Val::Int(0))
            && naming::has_word(call.name, &["check", "assert", "enforce", "require"]);
        if call.args.iter().any(fatal) || refuted && matches!(self.target(view, call), Target::Unknown) {
            return Some(Ending::Halts);
        }
        // Reading every callee would cost too much, and one that stops the program is the last of its block.
        let last = view.ops[id + 1..view.ranges[op.block].end].iter().all(|later| later.call().is_none());
        if call.dest.is_some() || !last || self.models.is_vendor_call(&call.path) {
            return None;
        }
        match self.target(view, call) {
            Target::Unknown => naming::suggests_halting(call.name).then_some(Ending::Halts),
            Target::Closure(unit) => self.unit_ending(view, *unit, depth.checked_sub(1)?),
            target => {
                let mut endings = target
                    .certain_functions()
                    .iter()
                    .map(|&callee| self.function_ending(callee, depth.checked_sub(1)?));
                let first = endings.next()??;
                endings.all(|ending| ending.is_some()).then_some(first)
            }
        }
    }

    fn function_ending(&self, id: FunctionId, depth: u8) -> Option<Ending> {
        const LONGEST: usize = 2000;
        const SIGNS: &[&str] =
            &["abort", "exit", "throw", "raise", "fatal", "panic", "terminate", "fail", "die", "error", "assert"];
        let function = self.program.function(id);
        // Even where it throws, nobody is meant to carry on after it.
        let fatal = naming::has_word(&function.name, &["fatal", "panic", "die"])
            || naming::ends_with_word(&function.name, &["abort"])
                && function
                    .params
                    .iter()
                    .all(|param| param.ty.pointers == 0 && !param.ty.reference || param.ty.base_name() == "char");
        if fatal && function.kind == FunctionKind::Free && function.returns.base_name() != "bool" {
            return Some(Ending::Halts);
        }
        self.endings.get((id, depth), || {
            let text = self.code_of(id);
            if function.never_returns {
                return Some(if text.contains("throw ") { Ending::Throws } else { Ending::Halts });
            }
            let likely = text.len() < LONGEST && naming::has_stem(text, SIGNS);
            likely.then(|| self.unit_ending(&self.view(id), 0, depth)).flatten()
        })
    }

    fn unit_ending(&self, view: &View<'a>, unit: UnitId, depth: u8) -> Option<Ending> {
        let stops = |block: usize| view.ranges[block].clone().any(|op| self.ending_within(view, op, depth).is_some());
        let reached = Graph::from(view.body, view.body.units[unit].entry, stops);
        let ends =
            || view.graph.order.iter().filter(|&&block| reached[block]).map(|&block| &view.body.blocks[block].end);
        let throws = ends().any(|end| matches!(end, End::Throw(_)));
        (!ends().any(|end| matches!(end, End::Return { .. }))).then_some(if throws {
            Ending::Throws
        } else {
            Ending::Halts
        })
    }
}
