//! A function as the analyses read it: places made canonical, references seen through, and the standard
//! libraries' containers and conversions spelled out as copies.

mod access_path;
mod build;
mod calls;
mod cfg;
mod def_use;
mod display;
mod library;
mod names;
mod objects;
mod overloads;
mod storage;
mod switches;
mod work;

use std::ops::Range;
use std::sync::OnceLock;

use gpulint_ir::{
    Arithmetic, Block, BlockId, Body, Comparison, End, FileId, Function, FunctionId, Instr, Language, LocalId, LoopId,
};
use gpulint_ir::{Name, Program, RecordId, Region, Span, UnitId};

pub(crate) use access_path::{AccessPath, Base, Operand, Relation, Step, Subscript, is_positional};
pub(crate) use calls::Target;
pub(crate) use cfg::{Cfg, Guard};
pub(crate) use storage::{Duty, Owner, Scope, Store, Variable};
pub(crate) use switches::Switch;

use crate::db::{Memo, Once};
use crate::models::{Api, Models, Position, Returns, Role, Work};
use crate::resolve::{Resolver, Typed};

pub(crate) type OpId = usize;
pub(crate) type Paths = smallvec::SmallVec<[AccessPath; 4]>;

/// Builds each function's MIR on demand.
pub(crate) struct Mirs<'a> {
    pub(crate) resolver: &'a Resolver<'a>,
    /// By file and function. Threads often want the same callers at once, and here only one builds each.
    built: Vec<OnceLock<Cells<'a>>>,
    getters: Memo<FunctionId, Option<(Operand, bool)>>,
    renames: OnceLock<rustc_hash::FxHashMap<Name, Vec<(FileId, &'static Api)>>>,
}

type Cells<'a> = Box<[Once<Box<Mir<'a>>>]>;

impl<'a> Mirs<'a> {
    pub(crate) fn new(resolver: &'a Resolver<'a>) -> Mirs<'a> {
        let built = (0..resolver.program.file_count()).map(|_| OnceLock::new()).collect();
        Mirs { resolver, built, getters: Memo::default(), renames: OnceLock::new() }
    }

    pub(crate) fn of(&'a self, id: FunctionId) -> &'a Mir<'a> {
        let cells = || self.resolver.functions_of(id.file).map(|_| Once::default()).collect();
        self.built[id.file.0 as usize].get_or_init(cells)[id.index as usize]
            .get_or_init(|| build::build(self, id).into())
    }
}

pub(crate) struct Mir<'a> {
    mirs: &'a Mirs<'a>,
    pub(crate) resolver: &'a Resolver<'a>,
    pub(crate) program: &'a dyn Program,
    pub(crate) models: &'static Models,
    pub(crate) id: FunctionId,
    pub(crate) function: &'a Function,
    pub(crate) body: &'a Body,
    pub(crate) language: Language,
    pub(crate) record: Option<RecordId>,
    pub(crate) cfg: Cfg<'a>,
    /// Those of reachable blocks, in the graph's order.
    pub(crate) ops: Vec<Op<'a>>,
    /// How many of them are modelled calls that acquire or release a GPU resource.
    pub(crate) lifetime_calls: usize,
    pub(crate) ranges: Vec<Range<OpId>>,
    /// The condition of each block that ends in a branch.
    tests: Vec<Option<Box<Test>>>,
    /// The instructions that assign each whole local.
    pub(crate) definitions: Vec<Vec<&'a Instr>>,
    /// The places that each [`Base::Expression`] reads.
    pub(crate) expressions: Vec<Paths>,
    bindings: Vec<Option<Box<Binding>>>,
    def_use: Once<def_use::DefUse>,
}

pub(crate) struct Op<'a> {
    pub(crate) kind: OpKind<'a>,
    pub(crate) span: Span,
    pub(crate) block: BlockId,
    pub(crate) region: Region,
}

pub(crate) enum OpKind<'a> {
    Copy {
        to: AccessPath,
        from: Operand,
    },
    /// A copy into an element of a container, which may grow by it. The key is known where one is written.
    Insert {
        to: AccessPath,
        key: Option<Box<Operand>>,
        value: Operand,
    },
    /// Something, or `all`, is taken out of the container.
    Evict {
        container: AccessPath,
        all: bool,
    },
    Compute {
        to: AccessPath,
        kind: Arithmetic,
        from: Vec<Operand>,
    },
    Test {
        to: AccessPath,
        test: Box<Test>,
    },
    /// Rust's `Err`.
    Fail(AccessPath),
    Call(Box<Call<'a>>),
    Drop(LocalId),
    Unknown(Vec<AccessPath>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Test {
    Compare(Comparison, Operand, Operand),
    Failed(Operand),
    /// A preprocessor or `cfg` condition.
    Configured(AccessPath),
    Unknown,
}

pub(crate) struct Call<'a> {
    pub(crate) dest: Option<AccessPath>,
    /// With any qualifier or module as written.
    pub(crate) path: Name,
    pub(crate) name: &'static str,
    pub(crate) receiver: Option<AccessPath>,
    pub(crate) args: Vec<Operand>,
    pub(crate) api: Option<&'static Api>,
    /// How a Python binding returns.
    pub(crate) returns: Option<Returns>,
    /// It is a library's call, modelled or not, and no definition in the project stands for it.
    pub(crate) is_vendor: bool,
    /// It is made by a checking helper that is given the function first, as in `check(cudaFree, p)`.
    pub(crate) is_relayed: bool,
    /// That helper throws when the call fails.
    pub(crate) raises: bool,
    pub(crate) written: &'a gpulint_ir::Call,
    target: Once<Target<'a>>,
    checked_status: Once<Option<(usize, OpId)>>,
    work: Once<Option<&'static Work>>,
}

/// What a local that is assigned once stands for.
#[derive(Clone, Copy)]
enum Binding {
    /// It is this value.
    Value(Operand),
    /// It is a copy, so only what lies behind it is shared.
    Pointee(AccessPath),
}

impl<'a> Op<'a> {
    pub(crate) fn call(&self) -> Option<&Call<'a>> {
        if let OpKind::Call(call) = &self.kind { Some(call) } else { None }
    }

    /// The place that takes its result.
    pub(crate) fn dest(&self) -> Option<AccessPath> {
        match &self.kind {
            OpKind::Copy { to, .. }
            | OpKind::Insert { to, .. }
            | OpKind::Compute { to, .. }
            | OpKind::Test { to, .. }
            | OpKind::Fail(to) => Some(*to),
            OpKind::Call(call) => call.dest,
            OpKind::Evict { .. } | OpKind::Drop(_) | OpKind::Unknown(_) => None,
        }
    }

    pub(crate) fn evicted(&self) -> Option<AccessPath> {
        if let OpKind::Evict { container, .. } = self.kind { Some(container) } else { None }
    }

    /// The container that it takes from, or the smart pointer that it resets to null.
    pub(crate) fn emptied(&self) -> Option<AccessPath> {
        self.evicted().or_else(|| self.call().filter(|call| call.name == "reset" && call.args.is_empty())?.receiver)
    }

    /// The places that it reads or passes.
    pub(crate) fn inputs(&self) -> Paths {
        let paths = |values: &[Operand]| values.iter().filter_map(Operand::path).copied().collect::<Paths>();
        match &self.kind {
            OpKind::Copy { from, .. } => paths(&[*from]),
            OpKind::Insert { value, key, .. } => paths(&[*value, key.as_deref().copied().unwrap_or(Operand::Unknown)]),
            OpKind::Compute { from, .. } => paths(from),
            OpKind::Test { test, .. } => test.paths().collect(),
            OpKind::Call(call) => call.args.iter().filter_map(Operand::path).copied().chain(call.receiver).collect(),
            OpKind::Unknown(places) => places[..].into(),
            OpKind::Evict { .. } | OpKind::Fail(_) | OpKind::Drop(_) => Paths::new(),
        }
    }

    /// Every place that it names.
    pub(crate) fn paths(&self) -> impl Iterator<Item = AccessPath> + use<> {
        self.inputs().into_iter().chain(self.dest()).chain(self.evicted())
    }

    /// Whether it assigns the place, or hands out its address.
    pub(crate) fn may_write(&self, place: &AccessPath) -> bool {
        let covers = |written: &AccessPath| matches!(place.relate(written), Relation::Same | Relation::Contains(_));
        let lends = |argument: &Operand| matches!(argument, Operand::Address(path) if covers(path));
        self.dest().is_some_and(|dest| covers(&dest)) || self.call().is_some_and(|call| call.args.iter().any(lends))
    }
}

impl Test {
    pub(crate) fn paths(&self) -> impl Iterator<Item = AccessPath> + use<> {
        let sides = match self {
            Test::Compare(_, left, right) => [left.path().copied(), right.path().copied()],
            Test::Failed(value) => [value.path().copied(), None],
            Test::Configured(path) => [Some(*path), None],
            Test::Unknown => [None, None],
        };
        sides.into_iter().flatten()
    }

    /// For a test of equality, the outcome that means that the sides are equal.
    pub(crate) fn when_equal(&self) -> Option<bool> {
        match self {
            Test::Compare(Comparison::Equal, ..) => Some(true),
            Test::Compare(Comparison::NotEqual, ..) => Some(false),
            _ => None,
        }
    }

    pub(crate) fn is_ordering(&self) -> bool {
        matches!(self, Test::Compare(..)) && self.when_equal().is_none()
    }

    /// The place, if it is compared with zero or null for equality.
    pub(crate) fn against_zero(&self) -> Option<AccessPath> {
        match *self {
            Test::Compare(_, Operand::Path(path), Operand::Int(0))
            | Test::Compare(_, Operand::Int(0), Operand::Path(path)) => self.when_equal().map(|_| path),
            _ => None,
        }
    }

    /// The named constant that it compares with.
    pub(crate) fn constant(&self) -> Option<Name> {
        match *self {
            Test::Compare(_, Operand::Constant(name), _) | Test::Compare(_, _, Operand::Constant(name)) => Some(name),
            _ => None,
        }
    }
}

impl<'a> Call<'a> {
    /// One with no receiver, whose result is dropped.
    fn new(written: &'a gpulint_ir::Call, path: Name, args: Vec<Operand>, api: Option<&'static Api>) -> Call<'a> {
        let (dest, receiver, returns, is_vendor, is_relayed, raises, target, checked_status, work) = Default::default();
        let name = path.as_str();
        Call {
            dest,
            path,
            name,
            receiver,
            args,
            api,
            returns,
            is_vendor,
            is_relayed,
            raises,
            written,
            target,
            checked_status,
            work,
        }
    }

    pub(crate) fn is(&self, role: Role) -> bool {
        self.api.is_some_and(|api| api.is(role))
    }

    pub(crate) fn is_launch(&self) -> bool {
        self.name == "$launch"
    }

    /// Where it puts its status, if it returns one.
    pub(crate) fn status(&self) -> Option<AccessPath> {
        match self.returns {
            Some(Returns::Tuple) => self.dest.map(|dest| dest.then(Step::Index(0))),
            Some(Returns::Handle) => None,
            None => self.dest,
        }
    }

    /// The handle that it is given at a position of its model.
    pub(crate) fn given_at(&self, position: Position) -> Option<AccessPath> {
        match position {
            Position::Receiver => self.receiver,
            Position::Argument(index) => self.args.get(index)?.path().copied(),
            Position::Out(index) if self.returns.is_some() => self.args.get(index)?.path().copied(),
            Position::Out(index) => self.args.get(index)?.at(&[Step::Element]),
            Position::Result | Position::None => None,
        }
    }
}

impl<'a> Mir<'a> {
    pub(crate) fn file(&self) -> FileId {
        self.id.file
    }

    /// Another function's MIR.
    pub(crate) fn of(&self, id: FunctionId) -> &'a Mir<'a> {
        self.mirs.of(id)
    }

    /// Itself, as a read of the answer that is being worked out.
    pub(crate) fn reread(&self) -> &'a Mir<'a> {
        self.of(self.id)
    }

    pub(crate) fn test(&self, block: BlockId) -> &Test {
        self.tests[block].as_deref().unwrap_or(&Test::Unknown)
    }

    pub(crate) fn tests(&self) -> impl Iterator<Item = &Test> {
        self.tests.iter().flatten().map(Box::as_ref)
    }

    /// The places that a test reads, looking inside its expressions.
    pub(crate) fn tested(&self, test: &Test) -> Paths {
        let inside = |path: AccessPath| match path.base {
            Base::Expression(number) => self.expressions[number as usize].clone(),
            _ => smallvec::smallvec![path],
        };
        test.paths().flat_map(inside).collect()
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

    /// The operation that a closure is written as an argument of.
    pub(crate) fn receiver_of(&self, unit: UnitId) -> Option<OpId> {
        let given = |value: &Operand| *value == Operand::Closure(unit);
        self.capturing().iter().copied().find(|&op| match &self.ops[op].kind {
            OpKind::Call(call) => call.args.iter().any(given),
            OpKind::Insert { value, .. } => given(value),
            _ => false,
        })
    }

    /// The position of a local among its unit's parameters.
    pub(crate) fn parameter(&self, local: LocalId) -> Option<usize> {
        self.body.units[self.body.locals[local].unit].params.iter().position(|&param| param == local)
    }

    pub(crate) fn is_from_parameter(&self, path: &AccessPath) -> bool {
        path.base_local().is_some_and(|local| self.parameter(local).is_some())
    }

    pub(crate) fn is_temporary(&self, path: &AccessPath) -> bool {
        let name = path.base_local().map(|local| self.body.locals[local].name);
        name.is_some_and(|name| name.is_empty() || name.starts_with('$'))
    }

    pub(crate) fn typed(&self, ty: &'a gpulint_ir::Type) -> Option<Typed<'a>> {
        Typed::new(ty, self.file(), &self.function.scope)
    }

    pub(crate) fn is_in_loop(&self, op: OpId) -> bool {
        self.body.blocks[self.ops[op].block].in_loop.is_some()
    }

    /// Whether every path to the second operation has been through the first.
    pub(crate) fn dominates(&self, first: OpId, second: OpId) -> bool {
        first <= second && self.cfg.dominates(self.ops[first].block, self.ops[second].block)
    }

    /// Whether its unit's ordinary way through runs the operation.
    pub(crate) fn is_sure(&self, op: OpId) -> bool {
        self.cfg.last_return(self.unit_of(op)).is_some_and(|last| self.cfg.dominates(self.ops[op].block, last))
    }

    /// Whether every path from an operation comes to one of these before it returns or comes round again.
    pub(crate) fn is_followed_by(&self, op: OpId, wanted: impl Fn(OpId) -> bool) -> bool {
        let start = self.ops[op].block;
        let has_it = |block: BlockId| self.ranges[block].clone().any(|it| (block != start || it > op) && wanted(it));
        let goes_on =
            |block: &Block| matches!(block.end, End::Return { .. }) || block.successors().any(|it| it == start);
        has_it(start) || {
            let reached = self.cfg.from(start, has_it);
            !self.cfg.order.iter().any(|&it| reached[it] && !has_it(it) && goes_on(&self.body.blocks[it]))
        }
    }

    /// Whether a handler can get over an exception from an operation, as a `finally` or a `with` does not.
    pub(crate) fn is_caught(&self, op: OpId) -> bool {
        let handler = self.body.blocks[self.ops[op].block].handler;
        let returns = |from: BlockId| {
            let reached = self.cfg.from(from, |_| false);
            self.cfg.order.iter().any(|&it| reached[it] && matches!(self.body.blocks[it].end, End::Return { .. }))
        };
        handler.is_some_and(|it| self.cfg.rank[it] != usize::MAX && returns(it))
    }

    /// The local that a loop tests, and adds to or takes from in each round.
    pub(crate) fn loop_counter(&self, id: LoopId) -> Option<AccessPath> {
        let counts = |counter: &AccessPath| {
            let writes = self.ops_on(counter.base).iter().map(|&it| &self.ops[it]);
            let mut writes = writes.filter(|op| self.cfg.is_in_loop(op.block, id) && op.may_write(counter)).peekable();
            writes.peek().is_some() && writes.all(|op| matches!(op.kind, OpKind::Compute { .. }))
        };
        self.test(self.body.loops[id].header)
            .paths()
            .filter(|it| it.as_local().is_some() && !self.is_temporary(it))
            .find(counts)
    }

    /// Whether some path goes from the first operation to the second.
    pub(crate) fn precedes(&self, first: OpId, second: OpId) -> bool {
        first < second && self.cfg.reaches(self.ops[first].block, self.ops[second].block)
    }

    /// Whether two operations lie on different branches, so that neither leads to the other.
    pub(crate) fn are_alternatives(&self, one: OpId, other: OpId) -> bool {
        one != other && !self.precedes(one, other) && !self.precedes(other, one)
    }

    /// Whether an operation is in a closure that is given to a call with the role.
    pub(crate) fn is_run_by(&self, op: OpId, role: Role) -> bool {
        let outer = Some(self.unit_of(op)).filter(|&unit| unit > 0).and_then(|unit| self.receiver_of(unit));
        outer.is_some_and(|outer| self.ops[outer].call().is_some_and(|call| call.is(role)))
    }

    /// The span of the condition that ends a block.
    pub(crate) fn branch_span(&self, block: BlockId) -> Option<Span> {
        if let End::Branch { span, .. } = self.body.blocks[block].end { Some(span) } else { None }
    }

    /// Whether a branch was written in a macro's definition. All such code has the span of the macro's use.
    pub(crate) fn is_from_macro(&self, block: BlockId) -> bool {
        let Some(span) = self.branch_span(block) else { return false };
        let shares_span = |next: BlockId| {
            let own = match self.body.blocks[next].end {
                End::Jump(_, at) | End::Return { span: at, .. } | End::Throw(at) | End::Branch { span: at, .. } => at,
                End::Goto(_) | End::Halt => Span::default(),
            };
            own != Span::default() && own.contains(span)
                || self.ops[self.ranges[next].clone()].iter().any(|op| op.span.contains(span) && op.call().is_some())
        };
        let near = self.body.blocks[block].successors().flat_map(|next| self.cfg.straight_from(next).take(4));
        self.language == Language::C && near.into_iter().any(shares_span)
    }

    /// Whether an operation is in the condition of a macro's `while`, as in glog's `while (failed(x)) die()`.
    pub(crate) fn is_in_checking_loop(&self, op: OpId) -> bool {
        let header = self.body.blocks[self.ops[op].block].in_loop.map(|id| self.body.loops[id].header);
        header == Some(self.ops[op].block) && self.is_from_macro(self.ops[op].block)
    }

    pub(crate) fn is_cython(&self) -> bool {
        self.program.dialect(self.file()) == gpulint_ir::Dialect::Cython
    }

    pub(crate) fn is_main(&self) -> bool {
        self.resolver.is_main(self.id)
    }

    pub(crate) fn qualified_name(&self) -> String {
        self.resolver.qualified_name(self.id)
    }
}
