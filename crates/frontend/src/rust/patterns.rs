//! Translates Rust's patterns, and the branches and loops that test them.

use gpulint_ir::{Comparison, Name, Span, Type};
use syn::{Member, Pat};

use super::syntax::{join, name};
use super::translate::{Translator, configuration};
use crate::module::build::{choice, compare, declare, index, nothing, opaque, repeatable};
use crate::tree::{Expr, Kind, Loop, LoopHead};

const MAX_NESTED_ARMS: usize = 100;

#[derive(Default)]
pub(super) struct Matched {
    /// `None` if the pattern matches anything.
    pub(super) test: Option<Expr>,
    pub(super) bindings: Vec<Expr>,
}

/// By convention a constant or a variant is capitalised, and a new variable is not.
fn is_constant(ident: &syn::PatIdent) -> bool {
    ident.mutability.is_none() && ident.subpat.is_none() && name(&ident.ident).starts_with(char::is_uppercase)
}

/// The variable that a pattern is, if it is no more.
pub(super) fn plain_name(pattern: &Pat) -> Option<Name> {
    match pattern {
        Pat::Ident(ident) if ident.by_ref.is_none() && ident.subpat.is_none() && ident.ident != "None" => {
            Some(name(&ident.ident))
        }
        _ => None,
    }
}

pub(super) fn member(member: &Member) -> Name {
    match member {
        Member::Named(ident) => name(ident),
        Member::Unnamed(position) => position.index.to_string().into(),
    }
}

/// A part of a subject. A part of `&x` is borrowed too.
fn part(subject: &Expr, project: impl FnOnce(Expr) -> Expr) -> Expr {
    match &subject.kind {
        Kind::Address(inner) => Kind::Address(Box::new(project((**inner).clone()))).at(subject.span),
        _ => project(subject.clone()),
    }
}

fn field(subject: &Expr, name: Name) -> Expr {
    part(subject, |whole| Kind::Field(Box::new(whole), name).at(subject.span))
}

fn value(subject: &Expr) -> Expr {
    match &subject.kind {
        Kind::Address(inner) => (**inner).clone(),
        _ => subject.clone(),
    }
}

fn root(expr: &Expr) -> Option<Name> {
    match &expr.kind {
        Kind::Name(name) => Some(*name),
        Kind::Field(base, _) | Kind::Index(base, _) | Kind::Deref(base) | Kind::Address(base) => root(base),
        _ => None,
    }
}

/// Halving keeps the tree shallow however many alternatives there are.
fn combined(mut tests: Vec<Expr>, operator: fn(Box<Expr>, Box<Expr>) -> Kind) -> Option<Expr> {
    if tests.len() <= 1 {
        return tests.pop();
    }
    let second = combined(tests.split_off(tests.len() / 2), operator)?;
    let span = second.span;
    Some(operator(Box::new(combined(tests, operator)?), Box::new(second)).at(span))
}

fn scoped(mut bindings: Vec<Expr>, body: Expr) -> Expr {
    let span = body.span;
    if bindings.is_empty() {
        return body;
    }
    bindings.push(body);
    Kind::Block(bindings).at(span)
}

impl Translator<'_> {
    /// A mention of the value that can be repeated, after any code that is added to `code`.
    pub(super) fn subject(&mut self, value: Expr, ty: Type, code: &mut Vec<Expr>) -> Expr {
        if repeatable(&value) {
            return value;
        }
        let (name, span) = (self.temporaries.fresh(), value.span);
        code.push(declare(name, ty, Some(value), span));
        Kind::Name(name).at(span)
    }

    pub(super) fn pattern(&mut self, pattern: &Pat, subject: &Expr) -> Matched {
        let (mut tests, mut bindings) = (Vec::new(), Vec::new());
        self.take_apart(pattern, subject, &mut tests, &mut bindings);
        // In `let (a, b) = a`, the new `a` must not hide the old one from `b`.
        bindings
            .sort_by_key(|binding| matches!(binding.kind, Kind::Declare { name, .. } if Some(name) == root(subject)));
        Matched { test: combined(tests, Kind::And), bindings }
    }

    fn take_apart(&mut self, pattern: &Pat, subject: &Expr, tests: &mut Vec<Expr>, bindings: &mut Vec<Expr>) {
        let (span, outer) = (subject.span, self.depth.level());
        let equals = |constant: Expr| {
            let span = constant.span;
            compare(Comparison::Equal, value(subject), constant, span)
        };
        let mut parts: Vec<(&Pat, Expr)> = Vec::new();
        match pattern {
            Pat::Ident(ident) if is_constant(ident) => {
                tests.push(equals(super::expressions::named(name(&ident.ident), self.span(ident.ident.span()))));
            }
            Pat::Ident(ident) => {
                let value = if ident.by_ref.is_some() {
                    Kind::Address(Box::new(value(subject))).at(span)
                } else {
                    subject.clone()
                };
                bindings.push(declare(name(&ident.ident), Type::default(), Some(value), self.span(ident.ident.span())));
                parts.extend(ident.subpat.iter().map(|(_, inner)| (&**inner, subject.clone())));
            }
            Pat::Lit(literal) => tests.push(equals(self.literal(&literal.lit))),
            Pat::Path(path) => tests.push(equals(self.path(path))),
            Pat::Paren(syn::PatParen { pat, .. }) | Pat::Type(syn::PatType { pat, .. }) => {
                parts.push((pat, subject.clone()))
            }
            Pat::Reference(inner) => parts.push((&inner.pat, Kind::Deref(Box::new(subject.clone())).at(span))),
            Pat::Tuple(tuple) => parts = positional(tuple.elems.iter(), subject),
            Pat::TupleStruct(variant) => {
                let span = self.context.path_span(&variant.path);
                let failed = || Kind::Failed(Box::new(value(subject))).at(span);
                let (test, content) = match gpulint_ir::last_segment(self.context.path(None, &variant.path)) {
                    "Ok" => (Kind::Not(Box::new(failed())).at(span), Some(subject.clone())),
                    "Err" => (failed(), Some(opaque(span))),
                    "Some" => (
                        compare(Comparison::NotEqual, value(subject), Kind::Int(0).at(span), span),
                        Some(subject.clone()),
                    ),
                    _ => (opaque(span), None),
                };
                tests.push(test);
                match content.zip(variant.elems.first()) {
                    Some((content, inner)) => parts.push((inner, content)),
                    None => parts = positional(variant.elems.iter(), subject),
                }
            }
            Pat::Struct(record) => {
                tests.push(opaque(self.context.path_span(&record.path)));
                parts.extend(record.fields.iter().map(|named| (&*named.pat, field(subject, member(&named.member)))));
            }
            Pat::Slice(slice) => {
                tests.push(opaque(span));
                parts
                    .extend(slice.elems.iter().map(|inner| (inner, part(subject, |whole| index(whole, opaque(span))))));
            }
            Pat::Or(choices) if self.depth.descend() => {
                let mut cases: Vec<Matched> = choices.cases.iter().map(|case| self.pattern(case, subject)).collect();
                bindings.extend(cases.first_mut().map(|first| std::mem::take(&mut first.bindings)).unwrap_or_default());
                let each: Option<Vec<Expr>> = cases.into_iter().map(|case| case.test).collect();
                tests.extend(each.and_then(|each| combined(each, Kind::Or)));
            }
            Pat::Wild(_) | Pat::Rest(_) => {}
            _ => tests.push(opaque(span)),
        }
        if self.depth.descend() {
            parts.into_iter().for_each(|(inner, subject)| self.take_apart(inner, &subject, tests, bindings));
        }
        self.depth.return_to(outer);
    }

    /// A condition, and the variables that it gives to the code that it guards.
    fn condition(&mut self, condition: &syn::Expr) -> (Expr, Vec<Expr>) {
        let syn::Expr::Let(test) = condition else { return (self.expression(condition), Vec::new()) };
        let (value, mut code) = (self.expression(&test.expr), Vec::new());
        let span = join(self.span(test.let_token.span), value.span);
        let subject = self.subject(value, Type::default(), &mut code);
        let matched = self.pattern(&test.pat, &subject);
        code.push(matched.test.map_or(Kind::Int(1), |test| test.kind).at(span));
        (Kind::Sequence(code).at(span), matched.bindings)
    }

    /// A `let` among the `&&` of a condition, whose variables the rest of the condition sees.
    pub(super) fn chained_let(&mut self, test: &syn::Expr) -> Expr {
        let (test, mut bindings) = self.condition(test);
        let span = test.span;
        bindings.push(Kind::Int(1).at(span));
        Kind::And(Box::new(test), Box::new(Kind::Sequence(bindings).at(span))).at(span)
    }

    pub(super) fn conditional(&mut self, written: &syn::ExprIf) -> Expr {
        let (condition, bindings) = self.condition(&written.cond);
        let then = scoped(bindings, self.block(&written.then_branch));
        let otherwise = written.else_branch.as_ref().map(|(_, otherwise)| self.expression(otherwise));
        let span = join(self.span(written.if_token.span), otherwise.as_ref().unwrap_or(&then).span);
        own_scope(&written.cond, choice(condition, then, otherwise, span))
    }

    pub(super) fn arm(&mut self, pattern: &Pat, guard: Option<&syn::Expr>, subject: &Expr) -> Matched {
        let Matched { test, bindings } = self.pattern(pattern, subject);
        let guard =
            guard.map(|guard| scoped(bindings.iter().cloned().map(borrowing).collect(), self.expression(guard)));
        Matched { test: combined(test.into_iter().chain(guard).collect(), Kind::And), bindings }
    }

    pub(super) fn matching(&mut self, written: &syn::ExprMatch) -> Expr {
        let span = join(self.span(written.match_token.span), self.span(written.brace_token.span.close()));
        let (value, mut code) = (self.expression(&written.expr), Vec::new());
        let subject = self.subject(value, Type::default(), &mut code);
        let (mut arms, outer) = (Vec::new(), self.depth.level());
        for arm in &written.arms {
            if written.arms.len() <= MAX_NESTED_ARMS {
                self.depth.descend();
            }
            let (pattern, guard) = match &arm.pat {
                Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                pattern => (pattern, None),
            };
            let Matched { test, bindings } = self.arm(pattern, guard, &subject);
            let body = scoped(bindings, self.expression(&arm.body));
            let tests = configuration(&arm.attrs, body.span).into_iter().chain(test);
            arms.push((combined(tests.collect(), Kind::And), body));
        }
        self.depth.return_to(outer);
        // A match is exhaustive, so its last arm needs no test.
        let last = arms.pop().map_or(Kind::Halt.at(span), |(_, body)| body);
        code.push(self.first_of(arms, last, span));
        Kind::Sequence(code).at(span)
    }

    /// Runs the first arm whose test holds. Generated code has matches of thousands of arms, too many to nest.
    fn first_of(&mut self, arms: Vec<(Option<Expr>, Expr)>, last: Expr, span: Span) -> Expr {
        let test = |test: Option<Expr>| test.unwrap_or(Kind::Int(1).at(span));
        if arms.len() >= MAX_NESTED_ARMS {
            let label = self.temporaries.fresh();
            let leave = |body: Expr| Kind::Break { label: Some(label), value: Some(Box::new(body)) }.at(span);
            let arms = arms.into_iter().map(|(condition, body)| choice(test(condition), leave(body), None, span));
            return Kind::Labelled(label, Box::new(Kind::Sequence(arms.chain([last]).collect()).at(span))).at(span);
        }
        arms.into_iter().rfold(last, |rest, (condition, body)| choice(test(condition), body, Some(rest), span))
    }

    pub(super) fn repeat_while(&mut self, written: &syn::ExprWhile) -> Expr {
        let (condition, bindings) = self.condition(&written.cond);
        let (head, body) = (LoopHead::While { condition: Some(condition), step: None }, self.block(&written.body));
        own_scope(
            &written.cond,
            self.repeat(written.label.as_ref(), written.while_token.span, head, scoped(bindings, body)),
        )
    }

    pub(super) fn repeat_each(&mut self, written: &syn::ExprForLoop) -> Expr {
        let items = self.expression(&written.expr);
        let (name, bindings) = match plain_name(&written.pat) {
            Some(name) => (name, Vec::new()),
            None => {
                let name = self.temporaries.fresh();
                (name, self.pattern(&written.pat, &Kind::Name(name).at(items.span)).bindings)
            }
        };
        let ty = Type { reference: matches!(items.kind, Kind::Address(_)), ..Type::default() };
        let (head, body) =
            (LoopHead::Each { name, ty, items: value(&items) }, scoped(bindings, self.block(&written.body)));
        self.repeat(written.label.as_ref(), written.for_token.span, head, body)
    }

    pub(super) fn repeat(
        &self,
        label: Option<&syn::Label>,
        keyword: proc_macro2::Span,
        head: LoopHead,
        body: Expr,
    ) -> Expr {
        let (span, label) = (join(self.span(keyword), body.span), label.map(|label| name(&label.name.ident)));
        Kind::Loop(Box::new(Loop { label, head, body, otherwise: None })).at(span)
    }
}

/// Ends the variables of `let … && let …` with the statement whose condition it is.
fn own_scope(condition: &syn::Expr, statement: Expr) -> Expr {
    let mut rest = condition;
    while let syn::Expr::Binary(chain) = rest {
        if [&chain.left, &chain.right].iter().any(|side| matches!(***side, syn::Expr::Let(_))) {
            return scoped(vec![nothing(statement.span)], statement);
        }
        rest = &chain.left;
    }
    statement
}

/// A guard only looks at its arm's variables.
fn borrowing(mut binding: Expr) -> Expr {
    if let Kind::Declare { ty, .. } = &mut binding.kind {
        ty.reference = true;
    }
    binding
}

/// What follows a `..` has no known position.
fn positional<'p>(patterns: impl Iterator<Item = &'p Pat>, subject: &Expr) -> Vec<(&'p Pat, Expr)> {
    let mut known = true;
    let each = patterns.enumerate().map(|(position, pattern)| {
        known &= !matches!(pattern, Pat::Rest(_));
        (pattern, if known { field(subject, position.to_string().into()) } else { opaque(subject.span) })
    });
    each.collect()
}
