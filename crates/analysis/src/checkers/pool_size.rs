//! Pinned host memory whose size follows the device's: a taint analysis over one file's functions.

use gpulint_ir::{Arithmetic, Comparison, FunctionId, Name, Span};
use rustc_hash::FxHashMap;

use super::defect::{Defect, Fact, Wait};
use super::{Layers, harm};
use crate::mir::{AccessPath, Base, Mir, OpId, OpKind, Operand, Test, is_positional};
use crate::models::{Kind, Role};
use crate::ownership::Life;

/// How many calls a size is followed through.
const ROUNDS: usize = 3;

/// Fields and globals are known by name, which is exact enough among the few functions that a size passes through.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Local(FunctionId, Base),
    Named(Name),
}

/// The cells that follow the device's size, each with where that was read.
#[derive(Default)]
struct Sizes {
    cells: FxHashMap<Cell, Span>,
    /// Where each first got such a size. Before that a local is only a namesake.
    since: FxHashMap<Cell, Span>,
}

pub(super) fn check<'a>(layers: Layers<'a>, source: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let is_size =
        |path: &AccessPath| path.last_field().is_some_and(|(_, name)| layers.models.name_is(&name, Role::DeviceSize));
    if !source
        .ops
        .iter()
        .any(|op| op.call().is_some_and(|call| call.is(Role::DeviceSize)) || op.inputs().iter().any(is_size))
    {
        return Vec::new();
    }
    let is_pinned = |life: &&Life| life.resource().kind == Kind::PinnedMemory;
    let mut pinning = layers.lives.acquirers_in(source.file()).to_vec();
    pinning.retain(|&id| layers.lives.of(id).iter().any(is_pinned));
    let others = pinning.iter().filter(|&&id| id != source.id).map(|&id| source.of(id));
    let (mirs, mut sizes) = (Vec::from_iter([source].into_iter().chain(others)), Sizes::default());
    for _ in 0..ROUNDS {
        mirs.iter().for_each(|mir| sizes.spread(mir, &pinning));
    }
    let judge = |mir: &'a Mir<'a>, op: OpId| {
        let (call, span) = (mir.ops[op].call()?, mir.ops[op].span);
        let is_acquired = |life: &&Life| life.site.op == op && is_pinned(life) && !life.site.product.ambiguous;
        let mut values = call.args.iter().filter(|value| matches!(value, Operand::Path(_)));
        let size_read = values.find_map(|value| sizes.of(mir, value, span))?;
        let out = call.args.first().filter(|value| matches!(value, Operand::Address(_))).and_then(Operand::path);
        let symbol = out.or(call.dest.as_ref()).map(|path| mir.symbol(path)).unwrap_or_default();
        (call.is(Role::Pins)
            || call.is(Role::Tensor) && mir.pins(call)
            || layers.lives.of(mir.id).iter().any(is_acquired))
        .then(|| {
            Defect::within(mir, Fact::HostPool { size_read }, span, symbol)
                .waits_if(Wait::InTestOrSample, || harm::is_test_or_sample(layers, mir.id))
        })
    };
    mirs.iter().flat_map(|&mir| (0..mir.ops.len()).filter_map(move |op| judge(mir, op))).collect()
}

impl Sizes {
    fn cell(&self, mir: &Mir, path: &AccessPath) -> Cell {
        match (path.last_field().filter(|(_, name)| !is_positional(name)), path.base) {
            (Some((_, name)), _) | (None, Base::Global(name)) => Cell::Named(name),
            (None, base) => Cell::Local(mir.id, base),
        }
    }

    fn of(&self, mir: &Mir, value: &Operand, here: Span) -> Option<Span> {
        let path = value.path()?;
        let is_source = |(_, name): (usize, Name)| {
            mir.models.method(mir.language, &name, |_| true).is_some_and(|api| api.is(Role::DeviceSize))
        };
        path.last_field().is_some_and(is_source).then_some(here).or_else(|| {
            let cell = self.cell(mir, path);
            let is_early = |since: &Span| since.start >= here.end && !mir.is_from_parameter(path);
            self.cells
                .get(&cell)
                .copied()
                .filter(|_| !(matches!(cell, Cell::Local(..)) && self.since.get(&cell).is_some_and(is_early)))
        })
    }

    /// `if (size > limit) size = limit`, or `size = min(size, limit)`.
    fn is_capped(&self, mir: &Mir, path: &AccessPath) -> bool {
        let lowers = |op: OpId| {
            let call = mir.source(path, mir.ops[op].block, op + 1).and_then(|made| Some((made, mir.ops[made].call()?)));
            call.is_some_and(|(made, call)| call.is(Role::Ceiling) && mir.ops[made].inputs().contains(path))
        };
        mir.ops_on(path.base).iter().any(|&op| mir.ops[op].dest() == Some(*path) && lowers(op))
            || mir.tests().any(|test| match *test {
                Test::Compare(comparison, left, right)
                    if !matches!(comparison, Comparison::Equal | Comparison::NotEqual) =>
                {
                    let limit = if left == Operand::Path(*path) {
                        right
                    } else if right == Operand::Path(*path) {
                        left
                    } else {
                        return false;
                    };
                    let computed = |value: &Operand| {
                        value
                            .path()
                            .is_some_and(|path| mir.is_temporary(path) || matches!(path.base, Base::Expression(_)))
                    };
                    mir.ops.iter().any(|op| match &op.kind {
                        OpKind::Copy { to, from } => to == path && *from == limit,
                        OpKind::Compute { to, from, .. } => {
                            to == path
                                && computed(&limit)
                                && from.iter().all(|value| matches!(value, Operand::Int(_) | Operand::Constant(_)))
                        }
                        _ => false,
                    })
                }
                _ => false,
            })
    }

    fn spread<'a>(&mut self, mir: &Mir<'a>, pinning: &[FunctionId]) {
        for op in &mir.ops {
            let any = |values: &[Operand]| values.iter().find_map(|value| self.of(mir, value, op.span));
            let mut grown: Vec<(Cell, Span)> = Vec::new();
            let read = match &op.kind {
                OpKind::Copy { from, .. } => any(&[*from]),
                OpKind::Compute { kind: Arithmetic::Divide, from, .. } => any(&from[..1]),
                // A count kept by a loop that runs until the device's size is used up.
                OpKind::Compute { kind, from, to } => any(from).or_else(|| {
                    let counts = *kind == Arithmetic::Add
                        && from.contains(&Operand::Path(*to))
                        && (to.is_element() || to.last_field().is_some());
                    let headers = mir.cfg.loops(op.block).map(|id| mir.test(mir.body.loops[id].header));
                    headers
                        .flat_map(|test| mir.tested(test))
                        .find_map(|path| any(&[Operand::Path(path)]))
                        .filter(|_| counts)
                }),
                OpKind::Call(call) if call.is(Role::DeviceSize) => {
                    let outs =
                        call.args.iter().filter(|value| matches!(value, Operand::Address(_))).filter_map(Operand::path);
                    grown.extend(outs.map(|out| (self.cell(mir, out), op.span)));
                    (mir.language != gpulint_ir::Language::C).then_some(op.span)
                }
                OpKind::Call(call) if call.is(Role::Ceiling) => any(&call.args)
                    .filter(|_| call.args.iter().all(|value| any(&[*value]).is_some()) && call.receiver.is_none()),
                OpKind::Call(call) if call.api.is_none() && !call.is_vendor => {
                    let callees = mir.target(call).certain_functions();
                    for &callee in callees.iter().filter(|callee| pinning.contains(callee)) {
                        let params = mir.program.body(callee).units[0].params.iter().zip(&call.args);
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
                    .filter(|dest| read.is_some() && !self.is_capped(mir, dest))
                    .map(|dest| self.cell(mir, &dest))
                    .zip(read),
            );
            for (cell, span) in grown {
                self.cells.entry(cell).or_insert(span);
                self.since.entry(cell).or_insert(op.span);
            }
        }
    }
}
