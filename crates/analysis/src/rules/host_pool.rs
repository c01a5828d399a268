//! `device-sized-host-pool`: pinned host memory whose size follows the device's.

use std::sync::Arc;

use gpulint_ir::{Arithmetic, Comparison, FunctionId, Name, Span};
use rustc_hash::FxHashMap;

use super::{DEVICE_SIZED_HOST_POOL, Found};
use crate::engine::{Engine, LANGUAGES};
use crate::finding::Finding;
use crate::models::{Kind, Role};
use crate::path::{Base, Path, Val};
use crate::view::{Graph, OpKind, Test, View};

/// How many calls a size is followed through.
const ROUNDS: usize = 3;

/// Fields and globals are known by name, which is exact enough among the few functions that a size passes through.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Local(FunctionId, Base),
    Named(Name),
}

/// The cells that follow the device's size, each with where that was read.
struct Sizes<'s, 'a> {
    engine: &'s Engine<'a>,
    cells: FxHashMap<Cell, Span>,
}

pub(super) fn check<'a>(found: &Found<'_, 'a>) -> Vec<Finding> {
    let engine = found.engine;
    let sources: Vec<_> =
        LANGUAGES.into_iter().flat_map(|language| found.using(language, |api| api.is(Role::DeviceSize))).collect();
    let pins = |op: usize, view: &View<'a>| {
        let pinned = |life: &crate::handles::Life<'a>| {
            life.site.op == op && found.resource(life).kind == Kind::PinnedMemory && !life.site.ambiguous
        };
        view.ops[op].call().is_some_and(|call| call.is(Role::Pins)) || found.survey.lives(view.id).iter().any(pinned)
    };
    found.each_function(sources, |source| {
        let is_pinning = |&id: &FunctionId| {
            found.survey.lives(id).iter().any(|life| found.resource(life).kind == Kind::PinnedMemory)
        };
        let pinning: Vec<_> = found.survey.acquirers_in(source.file()).filter(is_pinning).collect();
        let mut sizes = Sizes { engine, cells: FxHashMap::default() };
        let mut views = vec![Arc::clone(source)];
        views.extend(pinning.iter().filter(|id| **id != source.id).map(|&id| engine.view(id)));
        for _ in 0..ROUNDS {
            views.iter().for_each(|view| sizes.spread(view, &pinning));
        }
        let judge = |view: &View<'a>, op: usize| {
            let call = view.ops[op].call()?;
            let read = call
                .args
                .iter()
                .filter(|value| matches!(value, Val::Path(_)))
                .find_map(|value| sizes.of(view, value, view.ops[op].span))?;
            let symbol = call
                .args
                .first()
                .filter(|value| matches!(value, Val::Address(_)))
                .and_then(Val::path)
                .or(call.dest.as_ref())
                .map(|path| engine.symbol(view, path));
            let finding = Finding::new(
                &DEVICE_SIZED_HOST_POOL,
                view.ops[op].span,
                &symbol.unwrap_or_default(),
                "pinned host memory is sized by the device's memory, with no ceiling".into(),
            )
            .label("pinned memory cannot be swapped out")
            .with(read, "the device's size is read here")
            .help("cap the size with a fixed limit or a share of the host's memory, or grow the pool on demand");
            pins(op, view).then(|| finding.within(engine, view.id).pedantic_if(found.is_short_lived(view.id)))
        };
        views.iter().flat_map(|view| (0..view.ops.len()).filter_map(|op| judge(view, op))).collect()
    })
}

impl<'a> Sizes<'_, 'a> {
    fn cell(&self, view: &View<'a>, path: &Path) -> Cell {
        match (path.last_field().filter(|(_, name)| !crate::naming::is_positional(name.as_str())), path.base) {
            (Some((_, name)), _) | (None, Base::Global(name)) => Cell::Named(name),
            (None, base) => Cell::Local(view.id, base),
        }
    }

    fn of(&self, view: &View<'a>, value: &Val, here: Span) -> Option<Span> {
        let path = value.path()?;
        let is_source = |(_, name): (usize, Name)| {
            self.engine.models.method(view.language, &name, |_| true).is_some_and(|api| api.is(Role::DeviceSize))
        };
        path.last_field()
            .is_some_and(is_source)
            .then_some(here)
            .or_else(|| self.cells.get(&self.cell(view, path)).copied())
    }

    /// `if (size > limit) size = limit`.
    fn is_capped(&self, view: &View<'a>, path: &Path) -> bool {
        view.tests.iter().any(|test| match *test {
            Test::Compare(comparison, left, right)
                if !matches!(comparison, Comparison::Equal | Comparison::NotEqual) =>
            {
                let limit = if left == Val::Path(*path) {
                    right
                } else if right == Val::Path(*path) {
                    left
                } else {
                    return false;
                };
                let computed = |value: &Val| value.path().is_some_and(|path| view.is_temporary(path));
                view.ops.iter().any(|op| match &op.kind {
                    OpKind::Copy { to, from } => to == path && *from == limit,
                    OpKind::Compute { to, from, .. } => {
                        to == path
                            && computed(&limit)
                            && from.iter().all(|value| matches!(value, Val::Int(_) | Val::Constant(_)))
                    }
                    _ => false,
                })
            }
            _ => false,
        })
    }

    fn spread(&mut self, view: &View<'a>, pinning: &[FunctionId]) {
        for op in &view.ops {
            let any = |values: &[Val]| values.iter().find_map(|value| self.of(view, value, op.span));
            let mut grown: Vec<(Cell, Span)> = Vec::new();
            let read = match &op.kind {
                OpKind::Copy { from, .. } => any(&[*from]),
                OpKind::Compute { kind: Arithmetic::Divide, from, .. } => any(&from[..1]),
                // A count kept by a loop that runs until the device's size is used up.
                OpKind::Compute { kind, from, to } => any(from).or_else(|| {
                    let counts = *kind == Arithmetic::Add
                        && from.contains(&Val::Path(*to))
                        && (to.is_element() || to.last_field().is_some());
                    let headers = Graph::loops(view.body, op.block).map(|id| view.tests[view.body.loops[id].header]);
                    headers.flat_map(|test| test.paths()).find_map(|path| any(&[Val::Path(path)])).filter(|_| counts)
                }),
                OpKind::Call(call) if call.is(Role::DeviceSize) => {
                    let outs = call.args.iter().filter(|value| matches!(value, Val::Address(_))).filter_map(Val::path);
                    grown.extend(outs.map(|out| (self.cell(view, out), op.span)));
                    (view.language != gpulint_ir::Language::C).then_some(op.span)
                }
                OpKind::Call(call) if call.is(Role::Ceiling) => any(&call.args)
                    .filter(|_| call.args.iter().all(|value| any(&[*value]).is_some()) && call.receiver.is_none()),
                OpKind::Call(call) if call.api.is_none() && !self.engine.models.is_vendor_call(call.name) => {
                    let callees = self.engine.target(view, call).certain_functions();
                    for &callee in callees.iter().filter(|callee| pinning.contains(callee)) {
                        let params = self.engine.program.body(callee).units[0].params.iter().zip(&call.args);
                        grown.extend(params.filter_map(|(&param, value)| {
                            Some((Cell::Local(callee, Base::Local(param)), any(&[*value])?))
                        }));
                    }
                    callees.iter().find_map(|&callee| self.cells.get(&Cell::Local(callee, Base::Return)).copied())
                }
                _ => None,
            };
            grown.extend(
                op.dest()
                    .filter(|dest| read.is_some() && !self.is_capped(view, dest))
                    .map(|dest| self.cell(view, &dest))
                    .zip(read),
            );
            for (cell, span) in grown {
                self.cells.entry(cell).or_insert(span);
            }
        }
    }
}
