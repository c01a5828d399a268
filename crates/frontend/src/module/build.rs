//! Shorthands for building the shared tree.

use gpulint_ir::{Comparison, Name, Span, Storage, Type};

use crate::tree::{Expr, Kind};

pub(crate) fn opaque(span: Span) -> Expr {
    Kind::Opaque(Vec::new()).at(span)
}

pub(crate) fn nothing(span: Span) -> Expr {
    Kind::Sequence(Vec::new()).at(span)
}

/// Only short strings are kept, since names are interned for good.
pub(crate) fn text(content: &str) -> Kind {
    const MAX_BYTES: usize = 64;
    if content.len() <= MAX_BYTES { Kind::Text(content.into()) } else { Kind::Opaque(Vec::new()) }
}

pub(crate) fn assign(target: Expr, value: Expr, span: Span) -> Expr {
    Kind::Assign(Box::new(target), Box::new(value)).at(span)
}

pub(crate) fn declare(name: Name, ty: Type, value: Option<Expr>, span: Span) -> Expr {
    Kind::Declare { name, ty, storage: Storage::Automatic, value: value.map(Box::new) }.at(span)
}

pub(crate) fn index(base: Expr, key: Expr) -> Expr {
    let span = base.span;
    Kind::Index(Box::new(base), Box::new(key)).at(span)
}

pub(crate) fn compare(comparison: Comparison, left: Expr, right: Expr, span: Span) -> Expr {
    Kind::Compare(comparison, Box::new(left), Box::new(right)).at(span)
}

pub(crate) fn choice(condition: Expr, then: Expr, otherwise: Option<Expr>, span: Span) -> Expr {
    Kind::If { condition: Box::new(condition), then: Box::new(then), otherwise: otherwise.map(Box::new) }.at(span)
}

pub(crate) fn aggregate(ty: &str, parts: Vec<Expr>, span: Span) -> Expr {
    Kind::Aggregate(Type::named(ty), parts.into_iter().map(|part| (None, part)).collect()).at(span)
}

pub(crate) fn call(callee: Expr, args: Vec<Expr>, span: Span) -> Expr {
    let args = args.into_iter().map(|arg| (None, arg)).collect();
    Kind::Call { callee: Box::new(callee), args, type_args: Vec::new() }.at(span)
}

pub(crate) fn method(receiver: Expr, name: &str, args: Vec<Expr>, span: Span) -> Expr {
    call(Kind::Field(Box::new(receiver), name.into()).at(span), args, span)
}

/// Whether evaluating it twice does no more than evaluating it once.
pub(crate) fn repeatable(expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Int(_) | Kind::Text(_) | Kind::Name(_) | Kind::This => true,
        Kind::Field(base, _) | Kind::Deref(base) | Kind::Address(base) => repeatable(base),
        Kind::Index(base, key) => repeatable(base) && repeatable(key),
        Kind::Opaque(parts) => parts.is_empty(),
        _ => false,
    }
}

/// Makes up the locals of one body.
#[derive(Default)]
pub(crate) struct Temporaries(usize);

impl Temporaries {
    pub(crate) fn fresh(&mut self) -> Name {
        self.0 += 1;
        format!("${}", self.0).into()
    }

    /// Adds the declaration of a new local with this value to `code`, and gives a mention of it.
    pub(crate) fn hold(&mut self, value: Expr, code: &mut Vec<Expr>) -> Expr {
        let (name, span) = (self.fresh(), value.span);
        code.push(declare(name, Type::default(), Some(value), span));
        Kind::Name(name).at(span)
    }
}

/// Keeps a tree shallow enough for the stack of whatever walks it.
#[derive(Default)]
pub(crate) struct Depth {
    level: usize,
    exceeded: bool,
}

impl Depth {
    const MAX: usize = 1000;

    pub(crate) fn level(&self) -> usize {
        self.level
    }

    /// Whether there is room for one more level.
    pub(crate) fn descend(&mut self) -> bool {
        self.level += 1;
        self.exceeded |= self.level > Depth::MAX;
        !self.exceeded
    }

    pub(crate) fn return_to(&mut self, level: usize) {
        self.level = level;
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.exceeded { Err(format!("a function nests or chains more than {} levels", Depth::MAX)) } else { Ok(()) }
    }
}
