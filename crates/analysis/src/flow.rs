//! Calls that do not come back.

use gpulint_ir::{End, FunctionId};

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
        self.ending_within(view, op, DEPTH)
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
        if call.args.iter().any(fatal) {
            return Some(Ending::Halts);
        }
        // Reading every callee would cost too much, and one that stops the program is the last of its block.
        let last = view.ops[id + 1..view.ranges[op.block].end].iter().all(|later| later.call().is_none());
        if call.dest.is_some() || !last || self.models.is_vendor_call(&call.path) {
            return None;
        }
        match self.target(view, call) {
            Target::Unknown => naming::suggests_halting(call.name).then_some(Ending::Halts),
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
        const LONGEST: u32 = 2500;
        let function = self.program.function(id);
        if function.never_returns
            || naming::has_word(&function.name, &["abort", "fatal", "panic", "die"]) && function.record.is_none()
        {
            let throws = self.program.snippet(function.span).contains("throw ");
            return Some(if throws { Ending::Throws } else { Ending::Halts });
        }
        self.endings.get((id, depth), || {
            let text =
                (function.span.end - function.span.start < LONGEST).then(|| self.program.snippet(function.span))?;
            if !naming::has_stem(
                text,
                &["abort", "exit", "throw", "raise", "fatal", "panic", "terminate", "fail", "die"],
            ) {
                return None;
            }
            let view = self.view(id);
            let stop = |block: usize| view.ranges[block].clone().find_map(|op| self.ending_within(&view, op, depth));
            let reached = Graph::from(view.body, view.body.units[0].entry, |block| stop(block).is_some());
            let ends =
                || view.graph.order.iter().filter(|&&block| reached[block]).map(|&block| &view.body.blocks[block].end);
            let throws = ends().any(|end| matches!(end, End::Throw(_)));
            (!ends().any(|end| matches!(end, End::Return { .. }))).then_some(if throws {
                Ending::Throws
            } else {
                Ending::Halts
            })
        })
    }
}
