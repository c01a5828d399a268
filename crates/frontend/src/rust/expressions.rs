//! Translates Rust expressions.

use gpulint_ir::{Arithmetic, Comparison, Name, Span, Type, last_segment};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{BinOp, Expr as E, Lit, Stmt, UnOp};

use super::patterns::member;
use super::syntax::{join, name};
use super::translate::Translator;
use crate::module::build::{aggregate, assign, compare, index, opaque, repeatable, text};
use crate::tree::{Callable, Expr, Kind, LoopHead, Part};

pub(super) fn named(path: Name, span: Span) -> Expr {
    match path.as_str() {
        "self" => Kind::This.at(span),
        "None" | "Option::None" => Kind::Int(0).at(span),
        _ => Kind::Name(path).at(span),
    }
}

/// Takes in brackets or a cast, so that what holds it has a whole span. A call's span still starts at its callee.
fn widened(inner: Expr, span: Span) -> Expr {
    if matches!(inner.kind, Kind::Call { .. }) { inner } else { Expr { span: join(inner.span, span), ..inner } }
}

impl Translator<'_> {
    pub(super) fn expression(&mut self, expr: &E) -> Expr {
        let outer = self.depth.level();
        let translated = if self.depth.descend() { self.translate(expr) } else { opaque(self.context.range) };
        self.depth.return_to(outer);
        translated
    }

    pub(super) fn expressions<'e>(&mut self, list: impl IntoIterator<Item = &'e E>) -> Vec<Expr> {
        list.into_iter().map(|expr| self.expression(expr)).collect()
    }

    /// An operator of one operand, written at `token`.
    fn around(&mut self, operand: &E, token: proc_macro2::Span, kind: impl FnOnce(Box<Expr>) -> Kind) -> Expr {
        let operand = self.expression(operand);
        let span = join(operand.span, self.span(token));
        kind(Box::new(operand)).at(span)
    }

    fn jump(
        &mut self,
        value: Option<&E>,
        token: proc_macro2::Span,
        kind: impl FnOnce(Option<Box<Expr>>) -> Kind,
    ) -> Expr {
        match value {
            Some(value) => self.around(value, token, |value| kind(Some(value))),
            None => kind(None).at(self.span(token)),
        }
    }

    fn translate(&mut self, expr: &E) -> Expr {
        let label = |label: &Option<syn::Lifetime>| label.as_ref().map(|label| name(&label.ident));
        match expr {
            E::Lit(e) => self.literal(&e.lit),
            E::Path(e) => self.path(e),
            E::Paren(e) => widened(self.expression(&e.expr), self.span(e.paren_token.span.join())),
            E::Cast(syn::ExprCast { expr: inner, .. })
            | E::Group(syn::ExprGroup { expr: inner, .. })
            | E::Await(syn::ExprAwait { base: inner, .. }) => self.expression(inner),
            E::Field(e) => self.around(&e.base, e.member.span(), |base| Kind::Field(base, member(&e.member))),
            E::Index(e) => {
                let element = index(self.expression(&e.expr), self.expression(&e.index));
                widened(element, self.span(e.bracket_token.span.close()))
            }
            E::Reference(e) => self.around(&e.expr, e.and_token.span, Kind::Address),
            E::RawAddr(e) => self.around(&e.expr, e.and_token.span, Kind::Address),
            E::Try(e) => self.around(&e.expr, e.question_token.span, Kind::Propagate),
            E::Unary(e) => self.around(&e.expr, e.op.span(), |operand| match (&e.op, &operand.kind) {
                (UnOp::Deref(_), _) => Kind::Deref(operand),
                (UnOp::Not(_), Kind::Int(value)) if !is_boolean(&e.expr) => Kind::Int(!value),
                (UnOp::Not(_), _) => Kind::Not(operand),
                (_, Kind::Int(value)) => Kind::Int(value.wrapping_neg()),
                _ => Kind::Arithmetic(Arithmetic::Other, vec![*operand]),
            }),
            E::Binary(e) => self.binary(e),
            E::Assign(e) => {
                let value = self.expression(&e.right);
                self.store(&e.left, value)
            }
            E::Call(e) => self.call(e),
            E::MethodCall(e) => self.method_call(e),
            E::Macro(e) => self.macro_call(&e.mac),
            E::Closure(e) => self.closure(e),
            E::Struct(e) => self.record(e),
            E::Tuple(e) => {
                let parts = self.expressions(&e.elems).into_iter().enumerate();
                let parts = parts.map(|(position, part)| (Some(position.to_string().into()), part)).collect();
                Kind::Aggregate(Type::named("tuple"), parts).at(self.span(e.paren_token.span.join()))
            }
            E::Array(e) => aggregate("list", self.expressions(&e.elems), self.span(e.bracket_token.span.join())),
            E::Repeat(e) => aggregate("list", self.expressions([&*e.expr]), self.span(e.bracket_token.span.join())),
            E::Range(e) => {
                let ends = self.expressions(e.start.iter().chain(&e.end).map(|end| &**end));
                let span = ends.iter().map(|end| end.span).fold(self.span(e.limits.span()), join);
                Kind::Opaque(ends).at(span)
            }
            E::Block(syn::ExprBlock { label: Some(label), block, .. }) => {
                let block = self.block(block);
                let span = block.span;
                Kind::Labelled(name(&label.name.ident), Box::new(block)).at(span)
            }
            E::Block(syn::ExprBlock { block, .. })
            | E::Unsafe(syn::ExprUnsafe { block, .. })
            | E::Const(syn::ExprConst { block, .. }) => match (&block.stmts[..], self.block(block)) {
                ([Stmt::Expr(_, None)], Expr { kind: Kind::Block(mut code), .. }) if code.len() == 1 => code.remove(0),
                (_, block) => block,
            },
            // `return` and `?` leave only the block.
            E::Async(syn::ExprAsync { block, .. }) | E::TryBlock(syn::ExprTryBlock { block, .. }) => {
                let body = super::translate::yielding(self.block(block));
                let span = body.span;
                Kind::Closure(Box::new(Callable { params: Vec::new(), body })).at(span)
            }
            E::If(e) => self.conditional(e),
            E::Let(_) => self.chained_let(expr),
            E::Match(e) => self.matching(e),
            E::While(e) => self.repeat_while(e),
            E::ForLoop(e) => self.repeat_each(e),
            E::Loop(e) => {
                let (head, body) = (LoopHead::While { condition: None, step: None }, self.block(&e.body));
                self.repeat(e.label.as_ref(), e.loop_token.span, head, body)
            }
            E::Return(e) => self.jump(e.expr.as_deref(), e.return_token.span, Kind::Return),
            E::Break(e) => {
                self.jump(e.expr.as_deref(), e.break_token.span, |value| Kind::Break { label: label(&e.label), value })
            }
            E::Continue(e) => Kind::Continue { label: label(&e.label) }.at(self.span(e.continue_token.span)),
            E::Infer(e) => opaque(self.span(e.underscore_token.span)),
            other => self.mentions(other.to_token_stream(), self.span(other.span())),
        }
    }

    pub(super) fn literal(&self, literal: &Lit) -> Expr {
        let kind = match literal {
            Lit::Int(number) => number.base10_parse().ok().map(Kind::Int),
            Lit::Bool(truth) => Some(Kind::Int(truth.value.into())),
            Lit::Str(string) => Some(text(&string.value())),
            _ => None,
        };
        kind.unwrap_or(Kind::Opaque(Vec::new())).at(self.span(literal.span()))
    }

    pub(super) fn path(&self, path: &syn::ExprPath) -> Expr {
        named(self.context.path(path.qself.as_ref(), &path.path), self.context.path_span(&path.path))
    }

    fn record(&mut self, literal: &syn::ExprStruct) -> Expr {
        let fields = literal.fields.iter().map(|field| (member(&field.member), &field.expr));
        let fields = fields.chain(literal.rest.iter().map(|rest| ("..".into(), &**rest)));
        let parts = fields.map(|(name, value)| (Some(name), self.expression(value))).collect();
        let span = join(self.context.path_span(&literal.path), self.span(literal.brace_token.span.close()));
        Kind::Aggregate(Type::named(self.context.path(literal.qself.as_ref(), &literal.path)), parts).at(span)
    }

    fn store(&mut self, target: &E, value: Expr) -> Expr {
        let E::Tuple(targets) = target else {
            let target = self.expression(target);
            let span = join(target.span, value.span);
            return if matches!(target.kind, Kind::Opaque(_)) { value } else { assign(target, value, span) };
        };
        let (span, mut code) = (join(self.span(targets.paren_token.span.open()), value.span), Vec::new());
        let whole = self.temporaries.hold(value, &mut code);
        for (position, target) in targets.elems.iter().enumerate() {
            code.push(self.store(target, Kind::Field(Box::new(whole.clone()), position.to_string().into()).at(span)));
        }
        Kind::Sequence(code).at(span)
    }

    fn binary(&mut self, binary: &syn::ExprBinary) -> Expr {
        let (left, right) = (self.expression(&binary.left), self.expression(&binary.right));
        let span = join(left.span, right.span);
        let (arithmetic, assigns) = match binary.op {
            BinOp::And(_) => return Kind::And(Box::new(left), Box::new(right)).at(span),
            BinOp::Or(_) => return Kind::Or(Box::new(left), Box::new(right)).at(span),
            BinOp::Eq(_) => return compare(Comparison::Equal, left, right, span),
            BinOp::Ne(_) => return compare(Comparison::NotEqual, left, right, span),
            BinOp::Lt(_) => return compare(Comparison::Less, left, right, span),
            BinOp::Le(_) => return compare(Comparison::LessOrEqual, left, right, span),
            BinOp::Gt(_) => return compare(Comparison::Greater, left, right, span),
            BinOp::Ge(_) => return compare(Comparison::GreaterOrEqual, left, right, span),
            BinOp::Add(_) => (Arithmetic::Add, false),
            BinOp::Sub(_) => (Arithmetic::Subtract, false),
            BinOp::Mul(_) => (Arithmetic::Multiply, false),
            BinOp::Div(_) => (Arithmetic::Divide, false),
            BinOp::BitOr(_) => (Arithmetic::BitOr, false),
            BinOp::BitXor(_) => (Arithmetic::BitXor, false),
            BinOp::Rem(_) | BinOp::BitAnd(_) => (Arithmetic::Remainder, false),
            BinOp::Shl(_) | BinOp::Shr(_) => (Arithmetic::Other, false),
            BinOp::AddAssign(_) => (Arithmetic::Add, true),
            BinOp::SubAssign(_) => (Arithmetic::Subtract, true),
            BinOp::MulAssign(_) => (Arithmetic::Multiply, true),
            BinOp::DivAssign(_) => (Arithmetic::Divide, true),
            BinOp::BitOrAssign(_) => (Arithmetic::BitOr, true),
            BinOp::BitXorAssign(_) => (Arithmetic::BitXor, true),
            BinOp::RemAssign(_) | BinOp::BitAndAssign(_) => (Arithmetic::Remainder, true),
            _ => (Arithmetic::Other, true),
        };
        if !assigns {
            return Kind::Arithmetic(arithmetic, vec![left, right]).at(span);
        }
        let old = if repeatable(&left) { left.clone() } else { opaque(span) };
        assign(left, Kind::Arithmetic(arithmetic, vec![old, right]).at(span), span)
    }

    fn arguments<'e>(&mut self, list: impl IntoIterator<Item = &'e E>) -> Vec<Part> {
        list.into_iter().map(|argument| (None, self.expression(argument))).collect()
    }

    fn call(&mut self, call: &syn::ExprCall) -> Expr {
        let (callee, mut args) = (self.expression(&call.func), self.arguments(&call.args));
        let span = join(callee.span, self.span(call.paren_token.span.close()));
        let type_args = match &*call.func {
            E::Path(path) => self.context.path_arguments(&path.path),
            _ => Vec::new(),
        };
        let kind = match (&callee.kind, args.len()) {
            (Kind::Name(path), 1) if matches!(last_segment(*path), "Ok" | "Some") => {
                let is_unit =
                    matches!(&args[0].1.kind, Kind::Aggregate(ty, parts) if ty.name == "tuple" && parts.is_empty());
                return if is_unit { text("()").at(span) } else { widened(args.remove(0).1, span) };
            }
            (Kind::Name(path), 1) if last_segment(*path) == "Err" => Kind::Failure(Box::new(args.remove(0).1)),
            (Kind::Name(path), 0) if matches!(last_segment(*path), "null" | "null_mut") => Kind::Int(0),
            _ => Kind::Call { callee: Box::new(callee), args, type_args },
        };
        kind.at(span)
    }

    fn method_call(&mut self, call: &syn::ExprMethodCall) -> Expr {
        let callee =
            self.around(&call.receiver, call.method.span(), |receiver| Kind::Field(receiver, name(&call.method)));
        let span = join(callee.span, self.span(call.paren_token.span.close()));
        let type_args = call.turbofish.as_ref().map(|written| self.context.type_arguments(written)).unwrap_or_default();
        let null = || Kind::Int(0).at(span);
        match (callee.kind, call.args.is_empty()) {
            (Kind::Field(value, test), true) if matches!(test.as_str(), "is_null" | "is_none") => {
                compare(Comparison::Equal, *value, null(), span)
            }
            (Kind::Field(value, test), true) if test == "is_some" => {
                compare(Comparison::NotEqual, *value, null(), span)
            }
            (Kind::Field(value, test), true) if test == "is_err" => Kind::Failed(value).at(span),
            (Kind::Field(value, test), true) if test == "is_ok" => {
                Kind::Not(Box::new(Kind::Failed(value).at(span))).at(span)
            }
            (method, _) => {
                Kind::Call { callee: Box::new(method.at(callee.span)), args: self.arguments(&call.args), type_args }
                    .at(span)
            }
        }
    }
}

fn is_boolean(expr: &E) -> bool {
    matches!(expr, E::Lit(syn::ExprLit { lit: Lit::Bool(_), .. }))
}
