//! The small structured language that each front end translates its syntax into.
//!
//! Everything is an expression. `lower` turns it into a control-flow graph, so scopes, short
//! circuits, jumps and `finally` are worked out once for all three languages. Casts, parentheses,
//! `await` and `unsafe` leave no trace.

use gpulint_ir::{Arithmetic, Comparison, Name, Param, Region, Span, Storage, Type};

/// A function or closure. It returns only through [`Kind::Return`] and [`Kind::Yield`].
#[derive(Clone, Debug)]
pub(crate) struct Callable {
    pub(crate) params: Vec<Param>,
    pub(crate) body: Expr,
}

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub(crate) kind: Kind,
    pub(crate) span: Span,
}

/// An argument or a part of an aggregate, with its keyword or field name if it has one.
pub(crate) type Part = (Option<Name>, Expr);

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// Also null, `None`, `false` and `true`.
    Int(i64),
    /// A short string that may serve as a name, as in `getattr(x, "stream")`.
    Text(Name),
    /// A variable, function or constant; a C++ or Rust path is joined with `::`.
    Name(Name),
    This,
    /// `a.f`. `p->f` is a field of a `Deref`.
    Field(Box<Expr>, Name),
    Index(Box<Expr>, Box<Expr>),
    Deref(Box<Expr>),
    Address(Box<Expr>),
    /// A value of no interest, once its operands have been evaluated: a float, `sizeof`, a formatted string.
    Opaque(Vec<Expr>),
    /// Code that could not be understood. Its parts are evaluated, and anything may happen to those that are places.
    Unknown(Vec<Expr>),

    Not(Box<Expr>),
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    Compare(Comparison, Box<Expr>, Box<Expr>),
    /// `x += y` and `x++` are assignments of this.
    Arithmetic(Arithmetic, Vec<Expr>),
    /// A preprocessor or `cfg` condition, by its normalised text.
    Configured(Name),
    /// Whether a Rust value is an `Err`.
    Failed(Box<Expr>),
    /// Rust's `Err(x)`.
    Failure(Box<Expr>),
    /// Rust's `x?`.
    Propagate(Box<Expr>),

    /// A method call has a `Field` as its callee.
    Call {
        callee: Box<Expr>,
        args: Vec<Part>,
        type_args: Vec<Type>,
    },
    /// `T x(…)` and `T x{…}` as the value of a declaration, `T{…}`, `new T(…)`; with the unknown type, the value of a
    /// member initialiser.
    Construct {
        ty: Type,
        args: Vec<Part>,
        heap: bool,
    },
    Delete(Box<Expr>),
    /// An initialiser list (unknown type), a Rust struct literal, or a `tuple`, `list`, `set` or `dict` (its values).
    Aggregate(Type, Vec<Part>),
    Closure(Box<Callable>),

    /// Brings a local into the innermost `Block`. Declaring a name again there shadows it, unless a `Configured`
    /// branch lies between, in which case both are one variable.
    Declare {
        name: Name,
        ty: Type,
        storage: Storage,
        value: Option<Box<Expr>>,
    },
    /// Its value is the target.
    Assign(Box<Expr>, Box<Expr>),
    /// A scope. Its value is that of its last expression.
    Block(Vec<Expr>),
    /// Like `Block`, with no scope of its own.
    Sequence(Vec<Expr>),
    Region(Region, Box<Expr>),

    /// Also `?:`. It opens no scope.
    If {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Option<Box<Expr>>,
    },
    Loop(Box<Loop>),
    /// C's `switch`, whose body holds `Case` marks and falls through them.
    Switch(Box<Expr>, Box<Expr>),
    /// `None` is `default`.
    Case(Option<Box<Expr>>),
    /// A Rust block that `break 'label` can leave.
    Labelled(Name, Box<Expr>),
    Break {
        label: Option<Name>,
        value: Option<Box<Expr>>,
    },
    Continue {
        label: Option<Name>,
    },
    Label(Name),
    Goto(Name),
    Return(Option<Box<Expr>>),
    /// A return with no keyword: the last expression of a Rust function, or the body of a Python lambda.
    Yield(Box<Expr>),
    Throw(Option<Box<Expr>>),
    /// `panic!` and its kin.
    Halt,
    Try(Box<Try>),
}

#[derive(Clone, Debug)]
pub(crate) struct Loop {
    pub(crate) label: Option<Name>,
    pub(crate) head: LoopHead,
    pub(crate) body: Expr,
    /// Python's `else`, run when the loop ends without a `break`.
    pub(crate) otherwise: Option<Expr>,
}

#[derive(Clone, Debug)]
pub(crate) enum LoopHead {
    /// `while` and C's `for`. With no condition it runs until left.
    While {
        condition: Option<Expr>,
        step: Option<Expr>,
    },
    DoWhile(Expr),
    /// Declares `name` as each element of `items` in turn. A pattern is taken apart at the start of the body.
    Each {
        name: Name,
        ty: Type,
        items: Expr,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Try {
    pub(crate) body: Expr,
    /// Any exception from the body is taken to reach one of these, if there are any.
    pub(crate) handlers: Vec<Expr>,
    /// Python's `else`.
    pub(crate) otherwise: Option<Expr>,
    pub(crate) finally: Option<Expr>,
}

impl Kind {
    pub(crate) fn at(self, span: Span) -> Expr {
        Expr { kind: self, span }
    }
}
