//! A function's code as a control-flow graph.

use crate::{Name, Span, Storage, Type};

/// A function with the closures written inside it. They share one table of locals, so a capture is
/// just a mention of an outer local.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub locals: Vec<Local>,
    pub blocks: Vec<Block>,
    /// The function itself, then its closures.
    pub units: Vec<Unit>,
    pub loops: Vec<Loop>,
}

pub type LocalId = usize;
pub type BlockId = usize;
pub type UnitId = usize;
pub type LoopId = usize;

/// The function or one of its closures. No edge leads from one unit to another.
#[derive(Clone, Debug)]
pub struct Unit {
    pub entry: BlockId,
    pub params: Vec<LocalId>,
    pub parent: Option<UnitId>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Local {
    /// Empty for a temporary. One that a front end made up starts with `$`.
    pub name: Name,
    pub ty: Type,
    pub storage: Storage,
    pub unit: UnitId,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Loop {
    /// Where each round starts.
    pub header: BlockId,
    pub parent: Option<LoopId>,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub unit: UnitId,
    /// The innermost loop that it is written in.
    pub in_loop: Option<LoopId>,
    /// Where an exception raised here lands, if inside this unit.
    pub handler: Option<BlockId>,
    pub instrs: Vec<Instr>,
    pub end: End,
}

#[derive(Clone, Debug)]
pub struct Instr {
    pub kind: InstrKind,
    /// A call's span starts at its callee.
    pub span: Span,
    pub region: Region,
}

/// How the language runs a piece of code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Region {
    #[default]
    Plain,
    /// At most once, under the language's own lock: the initialiser of a static local.
    Once,
    /// On several threads: `#pragma omp parallel`.
    Parallel,
    /// By one thread at a time: `#pragma omp critical`, `single` or `master`.
    Exclusive,
}

#[derive(Clone, Debug)]
pub enum InstrKind {
    Assign(Place, Value),
    Call(Call),
    /// The local's block ends. A return or throw ends every local without saying so.
    Drop(LocalId),
    /// Code that could not be understood, and may do anything to these places.
    Unknown(Vec<Place>),
}

#[derive(Clone, Debug)]
pub struct Call {
    /// Receives the result. `None` when the source ignores it.
    pub dest: Option<Place>,
    pub callee: Callee,
    pub args: Box<[Argument]>,
    pub type_args: Box<[Type]>,
}

#[derive(Clone, Debug)]
pub enum Callee {
    /// `f(…)` or `a::f(…)`, where the name is not a local. It may turn out to be a type or a field.
    Named(Name),
    /// `x.f(…)` or `x->f(…)`. In Python `x` may be a module.
    Method(Place, Name),
    /// A closure or function pointer.
    Value(Operand),
    /// `T x(…)`, `T{…}`, or with `heap`, `new T(…)`. A member initialiser has the unknown type.
    Construct { ty: Type, heap: bool },
    /// C++ `delete`.
    Delete,
}

#[derive(Clone, Debug)]
pub struct Argument {
    /// Python's `*rest` and `**options` have the keywords `*` and `**`.
    pub keyword: Option<Name>,
    pub value: Operand,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub root: Root,
    pub projections: Box<[Projection]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Local(LocalId),
    /// `this` or `self`.
    This,
    /// Not a local: a global, a field of `this`, a function, a module or a constant.
    Named(Name),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Projection {
    /// `p->f` is a `Deref` and then a `Field`.
    Field(Name),
    Deref,
    /// A loop's current element has the index [`Operand::Unknown`].
    Index(Operand),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Place(Place),
    Address(Place),
    /// Also null, `None` and `false` (0), and `true` (1).
    Int(i64),
    Text(Name),
    Closure(UnitId),
    Unknown,
}

#[derive(Clone, Debug)]
pub enum Value {
    Use(Operand),
    /// 1 when the condition holds, else 0.
    Test(Condition),
    Arithmetic(Arithmetic, Vec<Operand>),
    /// A tuple, list, map, initialiser list or struct literal.
    Aggregate(Type, Vec<Argument>),
    /// Rust's `Err(…)`. `Ok(x)` and `Some(x)` are just `x`.
    Failure(Operand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    BitOr,
    BitXor,
    /// `%`, or `&`, whose mask does the same for a power of two.
    Remainder,
    /// It reads its operands to write them as text, as `out << x` and an f-string do, and its result is dropped.
    Print,
    Other,
}

#[derive(Clone, Debug)]
pub enum Condition {
    /// A bare `if (x)` is `x != 0`.
    Compare(Comparison, Operand, Operand),
    /// The Rust value is an `Err`, or the `None` that makes `?` return.
    Failed(Operand),
    /// A preprocessor or `cfg` condition. Equal text means an equal answer.
    Configured(Name),
    /// Could go either way: whether a loop has another element, or a `try` block raises.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Debug)]
pub enum End {
    Goto(BlockId),
    /// A written `goto`, `break` or `continue`.
    Jump(BlockId, Span),
    Branch {
        condition: Box<Condition>,
        then: BlockId,
        otherwise: BlockId,
        span: Span,
    },
    /// `written` is false where control runs off the end.
    Return {
        value: Option<Operand>,
        span: Span,
        written: bool,
    },
    /// Goes to the block's handler, or leaves the unit.
    Throw(Span),
    /// The process or thread stops.
    Halt,
}

impl Comparison {
    /// The one that holds whenever this does not.
    #[must_use]
    pub fn negated(self) -> Comparison {
        match self {
            Comparison::Equal => Comparison::NotEqual,
            Comparison::NotEqual => Comparison::Equal,
            Comparison::Less => Comparison::GreaterOrEqual,
            Comparison::LessOrEqual => Comparison::Greater,
            Comparison::Greater => Comparison::LessOrEqual,
            Comparison::GreaterOrEqual => Comparison::Less,
        }
    }
}

impl Block {
    pub fn successors(&self) -> impl Iterator<Item = BlockId> + use<> {
        let targets = match self.end {
            End::Goto(target) | End::Jump(target, _) => [Some(target), None],
            End::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
            End::Throw(_) => [self.handler, None],
            End::Return { .. } | End::Halt => [None, None],
        };
        targets.into_iter().flatten()
    }
}

impl Place {
    pub fn local(local: LocalId) -> Place {
        Place { root: Root::Local(local), projections: Box::default() }
    }

    #[must_use]
    pub fn project(mut self, projection: Projection) -> Place {
        self.projections = self.projections.into_iter().chain([projection]).collect();
        self
    }

    /// The local that this place is, if it is a whole one.
    pub fn as_local(&self) -> Option<LocalId> {
        match self.root {
            Root::Local(local) if self.projections.is_empty() => Some(local),
            _ => None,
        }
    }
}
