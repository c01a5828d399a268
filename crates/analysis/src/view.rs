//! A function as the analyses read it: places made canonical, references seen through, and the standard
//! library's containers and conversions spelled out as copies.

mod build;
mod calls;
mod graph;
mod index;
mod names;

use std::ops::Range;
use std::sync::OnceLock;

use gpulint_ir::{Arithmetic, BlockId, Body, Comparison, FileId, Function, FunctionId, Instr, Language, LocalId, Name};
use gpulint_ir::{End, RecordId, Region, Span, UnitId};

pub(crate) use calls::Target;
pub(crate) use graph::Graph;

use index::Index;

use crate::facts::Terms;
use crate::flow::Ending;
use crate::models::{Api, Returns, Role};
use crate::path::{Path, Val};
use crate::stretches::Stretches;
use crate::types::Typed;

pub(crate) type OpId = usize;
pub(crate) type Paths = smallvec::SmallVec<[Path; 4]>;

pub(crate) struct View<'a> {
    pub(crate) id: FunctionId,
    pub(crate) function: &'a Function,
    pub(crate) body: &'a Body,
    pub(crate) language: Language,
    pub(crate) record: Option<RecordId>,
    pub(crate) graph: Graph,
    /// Those of reachable blocks, in the graph's order.
    pub(crate) ops: Vec<Op<'a>>,
    /// How many of them are modelled calls that acquire.
    pub(crate) acquisitions: usize,
    pub(crate) ranges: Vec<Range<OpId>>,
    pub(crate) tests: Tests,
    /// The instructions that assign each whole local.
    pub(crate) definitions: Vec<Vec<&'a Instr>>,
    aliases: Vec<Option<Box<Alias>>>,
    terms: OnceLock<Terms>,
    index: OnceLock<Index>,
    last_returns: OnceLock<Vec<Option<BlockId>>>,
    pub(crate) stretches: OnceLock<Stretches>,
}

/// The condition of each block that ends in a branch.
pub(crate) struct Tests(Vec<Option<Box<Test>>>);

impl Tests {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Test> {
        self.0.iter().flatten().map(Box::as_ref)
    }
}

impl std::ops::Index<BlockId> for Tests {
    type Output = Test;

    fn index(&self, block: BlockId) -> &Test {
        self.0[block].as_deref().unwrap_or(&Test::Unknown)
    }
}

pub(crate) struct Op<'a> {
    pub(crate) kind: OpKind<'a>,
    pub(crate) span: Span,
    pub(crate) block: BlockId,
    pub(crate) region: Region,
}

pub(crate) enum OpKind<'a> {
    Copy {
        to: Path,
        from: Val,
    },
    /// A copy into a container, which grows by it. The key is known where one is written.
    Insert {
        container: Path,
        key: Option<Box<Val>>,
        value: Val,
    },
    /// Something is taken out of the container.
    Evict(Path),
    Compute {
        to: Path,
        kind: Arithmetic,
        from: Vec<Val>,
    },
    Test {
        to: Path,
        test: Box<Test>,
    },
    /// Rust's `Err`.
    Fail(Path),
    Call(Box<Call<'a>>),
    Drop(LocalId),
    Unknown(Vec<Path>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Test {
    Compare(Comparison, Val, Val),
    Failed(Val),
    Configured(Name),
    Unknown,
}

pub(crate) struct Call<'a> {
    pub(crate) dest: Option<Path>,
    /// With any qualifier or module as written.
    pub(crate) path: Name,
    pub(crate) name: &'static str,
    pub(crate) receiver: Option<Path>,
    pub(crate) args: Vec<Val>,
    pub(crate) api: Option<&'a Api>,
    /// How a Python binding returns.
    pub(crate) returns: Option<Returns>,
    pub(crate) written: &'a gpulint_ir::Call,
    pub(crate) ending: OnceLock<Option<Ending>>,
    target: OnceLock<Target<'a>>,
}

/// What a local that is assigned once stands for.
#[derive(Clone, Copy)]
enum Alias {
    /// It is this value.
    Value(Val),
    /// It is a copy, so only what lies behind it is shared.
    Pointee(Path),
}

impl<'a> Op<'a> {
    pub(crate) fn call(&self) -> Option<&Call<'a>> {
        if let OpKind::Call(call) = &self.kind { Some(call) } else { None }
    }

    /// The place that takes its result.
    pub(crate) fn dest(&self) -> Option<Path> {
        match &self.kind {
            OpKind::Copy { to, .. } | OpKind::Compute { to, .. } | OpKind::Test { to, .. } | OpKind::Fail(to) => {
                Some(*to)
            }
            OpKind::Insert { container, .. } => Some(container.any_element()),
            OpKind::Call(call) => call.dest,
            OpKind::Evict(_) | OpKind::Drop(_) | OpKind::Unknown(_) => None,
        }
    }

    pub(crate) fn evicted(&self) -> Option<Path> {
        if let OpKind::Evict(container) = self.kind { Some(container) } else { None }
    }

    /// The places that it reads or passes.
    pub(crate) fn inputs(&self) -> Paths {
        let paths = |values: &[Val]| values.iter().filter_map(Val::path).copied().collect::<Paths>();
        match &self.kind {
            OpKind::Copy { from, .. } | OpKind::Insert { value: from, .. } => paths(&[*from]),
            OpKind::Compute { from, .. } => paths(from),
            OpKind::Test { test, .. } => test.paths().collect(),
            OpKind::Call(call) => call.args.iter().filter_map(Val::path).copied().chain(call.receiver).collect(),
            OpKind::Unknown(places) => places[..].into(),
            OpKind::Evict(_) | OpKind::Fail(_) | OpKind::Drop(_) => Paths::new(),
        }
    }
}

impl Test {
    pub(crate) fn paths(&self) -> impl Iterator<Item = Path> + use<> {
        let sides = match self {
            Test::Compare(_, left, right) => [left.path().copied(), right.path().copied()],
            Test::Failed(value) => [value.path().copied(), None],
            Test::Configured(_) | Test::Unknown => [None, None],
        };
        sides.into_iter().flatten()
    }
}

impl Call<'_> {
    pub(crate) fn is(&self, role: Role) -> bool {
        self.api.is_some_and(|api| api.is(role))
    }
}

impl<'a> View<'a> {
    pub(crate) fn file(&self) -> FileId {
        self.id.file
    }

    pub(crate) fn terms(&self) -> &Terms {
        self.terms.get_or_init(|| Terms::new(self))
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = (OpId, &Call<'a>)> {
        self.ops.iter().enumerate().filter_map(|(id, op)| Some((id, op.call()?)))
    }

    pub(crate) fn unit_of(&self, op: OpId) -> UnitId {
        self.body.blocks[self.ops[op].block].unit
    }

    /// Whether `inner` is `unit` or a closure written inside it.
    pub(crate) fn is_within(&self, inner: UnitId, unit: UnitId) -> bool {
        std::iter::successors(Some(inner), |&id| self.body.units[id].parent).any(|id| id == unit)
    }

    pub(crate) fn ops_of(&self, unit: UnitId) -> Vec<OpId> {
        (0..self.ops.len()).filter(|&op| self.is_within(self.unit_of(op), unit)).collect()
    }

    /// The position of a local among its unit's parameters.
    pub(crate) fn parameter(&self, local: LocalId) -> Option<usize> {
        self.body.units[self.body.locals[local].unit].params.iter().position(|&param| param == local)
    }

    pub(crate) fn is_temporary(&self, path: &Path) -> bool {
        path.base_local()
            .map(|local| self.body.locals[local].name)
            .is_some_and(|name| name.is_empty() || name.starts_with('$'))
    }

    pub(crate) fn typed(&self, ty: &'a gpulint_ir::Type) -> Option<Typed<'a>> {
        Typed::new(ty, self.file(), &self.function.scope)
    }

    /// The return that is written last in a unit, which is usually its ordinary end.
    pub(crate) fn last_return(&self, unit: UnitId) -> Option<BlockId> {
        let find = || {
            let mut last = vec![None; self.body.units.len()];
            for &id in &self.graph.order {
                let block = &self.body.blocks[id];
                if let End::Return { span, .. } = block.end {
                    last[block.unit] = last[block.unit].max(Some((span.start, id)));
                }
            }
            last.into_iter().map(|last| Some(last?.1)).collect()
        };
        self.last_returns.get_or_init(find)[unit]
    }

    /// The program ends when this does.
    pub(crate) fn is_main(&self) -> bool {
        is_main(self.function)
    }
}

pub(crate) fn is_main(function: &Function) -> bool {
    function.record.is_none() && matches!(function.name.as_str(), "main" | "wmain" | "_tmain" | "WinMain" | "<module>")
}
