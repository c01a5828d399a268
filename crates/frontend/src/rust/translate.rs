//! Translates a Rust function: its parameters, blocks and statements.

use gpulint_ir::{Function, FunctionKind, Name, Param, Span, Type};
use syn::{FnArg, Meta, Pat, ReturnType, Stmt};

use super::expand::Budget;
use super::patterns::plain_name;
use super::syntax::{Context, join, with_tokens};
use crate::module::Module;
use crate::module::build::{Depth, Temporaries, assign, choice, declare, nothing, opaque};
use crate::tree::{Callable, Expr, Kind};

/// Gives the rules of the project's macro of a name, for a call at an offset of the file.
pub(crate) type Macros<'m> = &'m dyn Fn(&str, u32) -> Option<&'m str>;

pub(crate) fn callable<'m>(
    source: &str,
    module: &Module,
    index: usize,
    macros: Macros<'m>,
) -> Result<Callable, String> {
    let (function, range) = (&module.items.functions[index], module.code[index]);
    let private = module.private.range(..=Span { end: u32::MAX, ..range }).next_back();
    let private = private.filter(|(host, _)| host.contains(range)).map(|(_, names)| names.clone()).unwrap_or_default();
    let context = Context { range, owner: module.owners.get(&index).copied(), private, ..Context::default() };
    let mut translator = Translator {
        context,
        temporaries: Temporaries::default(),
        depth: Depth::default(),
        macros,
        budget: Budget::default(),
    };
    let callable = with_tokens(source, range, false, |tokens, _| {
        Ok(match function.kind {
            FunctionKind::Initializer => translator.initializer(&syn::parse2(tokens)?, function),
            _ => translator.function(&syn::parse2(tokens)?),
        })
    })?;
    translator.depth.check()?;
    Ok(callable)
}

pub(super) struct Translator<'m> {
    pub(super) context: Context,
    pub(super) temporaries: Temporaries,
    pub(super) depth: Depth,
    pub(super) macros: Macros<'m>,
    pub(super) budget: Budget,
}

impl Translator<'_> {
    pub(super) fn span(&self, span: proc_macro2::Span) -> Span {
        self.context.span(span)
    }

    fn initializer(&mut self, value: &syn::Expr, function: &Function) -> Callable {
        let global = Kind::Name(function.name).at(function.name_span);
        Callable { params: Vec::new(), body: assign(global, self.expression(value), function.span) }
    }

    fn function(&mut self, item: &syn::ImplItemFn) -> Callable {
        let typed = item.sig.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(param) => Some((&*param.pat, self.context.ty(&param.ty))),
            FnArg::Receiver(_) => None,
        });
        let (params, body) = (typed.collect(), self.block(&item.block));
        self.callable(params, if matches!(item.sig.output, ReturnType::Default) { body } else { yielding(body) })
    }

    pub(super) fn closure(&mut self, closure: &syn::ExprClosure) -> Expr {
        let params = closure.inputs.iter().map(|pattern| self.typed(pattern)).collect();
        let body = self.expression(&closure.body);
        let span = join(self.span(closure.inputs_begin.span), body.span);
        Kind::Closure(Box::new(self.callable(params, yielding(body)))).at(span)
    }

    fn callable(&mut self, written: Vec<(&Pat, Type)>, body: Expr) -> Callable {
        let (mut params, mut code, span) = (Vec::new(), Vec::new(), body.span);
        for (pattern, ty) in written {
            let name = plain_name(pattern).unwrap_or_else(|| {
                let name = self.temporaries.fresh();
                code.extend(self.pattern(pattern, &Kind::Name(name).at(Span { start: span.end, ..span })).bindings);
                name
            });
            params.push(Param { name, ty, has_default: false, default_flag: None });
        }
        match body.kind {
            Kind::Block(statements) => code.extend(statements),
            _ => code.push(body),
        }
        Callable { params, body: Kind::Block(code).at(span) }
    }

    fn typed<'p>(&self, pattern: &'p Pat) -> (&'p Pat, Type) {
        match pattern {
            Pat::Type(typed) => (&typed.pat, self.context.ty(&typed.ty)),
            _ => (pattern, Type::default()),
        }
    }

    pub(super) fn block(&mut self, block: &syn::Block) -> Expr {
        self.statements(&block.stmts, self.span(block.brace_token.span.join()))
    }

    pub(super) fn statements(&mut self, statements: &[Stmt], span: Span) -> Expr {
        let mut code = Vec::new();
        let mut has_value = true;
        for statement in statements {
            let (attributes, expr, ends_open) = match statement {
                Stmt::Local(local) => (&local.attrs[..], self.local(local), false),
                Stmt::Macro(call) => (&call.attrs[..], self.macro_call(&call.mac), call.semi_token.is_none()),
                Stmt::Expr(expr, semicolon) => (attributes(expr), self.expression(expr), semicolon.is_none()),
                Stmt::Item(_) => continue,
            };
            let span = expr.span;
            match configuration(attributes, span) {
                Some(condition) => match code.last_mut().and_then(|last| opposite_arm(last, &condition)) {
                    Some(arm) if ends_open == has_value => *arm = Some(Box::new(expr)),
                    _ => code.push(choice(condition, expr, None, span)),
                },
                None => code.push(expr),
            }
            has_value = ends_open;
        }
        if !has_value {
            code.push(nothing(span.last_byte()));
        }
        Kind::Block(code).at(span)
    }

    fn local(&mut self, local: &syn::Local) -> Expr {
        let span = join(self.span(local.let_token.span), self.span(local.semi_token.span));
        let (pattern, ty) = self.typed(&local.pat);
        let value = local.init.as_ref().map(|init| self.expression(&init.expr));
        let otherwise = local.init.as_ref().and_then(|init| init.diverge.as_ref());
        match (plain_name(pattern), pattern) {
            (Some(name), _) => return declare(name, ty, value, span),
            (_, Pat::Wild(_)) => return value.unwrap_or_else(|| nothing(span)),
            _ => {}
        }
        let mut code = Vec::new();
        let subject = self.subject(value.unwrap_or_else(|| opaque(span)), ty, &mut code);
        let matched = self.pattern(pattern, &subject);
        if let (Some((_, otherwise)), Some(test)) = (otherwise, matched.test) {
            code.push(choice(Kind::Not(Box::new(test)).at(subject.span), self.expression(otherwise), None, span));
        }
        code.extend(matched.bindings);
        Kind::Sequence(code).at(span)
    }
}

/// The empty `else` of a statement with the opposite condition. `#[cfg(a)] { x } #[cfg(not(a))] { y }` is one choice,
/// which has the value of whichever was compiled.
fn opposite_arm<'e>(earlier: &'e mut Expr, later: &Expr) -> Option<&'e mut Option<Box<Expr>>> {
    let Kind::If { condition, otherwise: otherwise @ None, .. } = &mut earlier.kind else { return None };
    match (&condition.kind, &later.kind) {
        (Kind::Not(negated), Kind::Configured(text)) | (Kind::Configured(text), Kind::Not(negated)) => {
            matches!(negated.kind, Kind::Configured(other) if other == *text).then_some(otherwise)
        }
        _ => None,
    }
}

/// Makes each branch that a body ends with return its value.
pub(super) fn yielding(mut expr: Expr) -> Expr {
    let span = expr.span;
    match &mut expr.kind {
        Kind::Block(code) | Kind::Sequence(code) => {
            let last = code.pop().map(yielding);
            code.extend(last);
        }
        Kind::If { then, otherwise, .. } => {
            for arm in [then].into_iter().chain(otherwise) {
                **arm = yielding(std::mem::replace(arm, nothing(span)));
            }
        }
        Kind::Return(_) | Kind::Halt | Kind::Declare { .. } | Kind::Assign(..) => {}
        _ => return Kind::Yield(Box::new(expr)).at(span),
    }
    expr
}

/// The condition of a `#[cfg(…)]`, if there is one.
pub(super) fn configuration(attributes: &[syn::Attribute], span: Span) -> Option<Expr> {
    attributes.iter().find_map(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => Some(configured(&list.tokens, span)),
        _ => None,
    })
}

pub(super) fn configured(predicate: &proc_macro2::TokenStream, span: Span) -> Expr {
    let text: String = predicate.to_string().split_whitespace().collect();
    match text.strip_prefix("not(").and_then(|inner| inner.strip_suffix(')')) {
        Some(inner) => Kind::Not(Box::new(Kind::Configured(inner.into()).at(span))).at(span),
        None => Kind::Configured(Name::from(&text)).at(span),
    }
}

/// The attributes of an expression that can stand as a statement.
fn attributes(expr: &syn::Expr) -> &[syn::Attribute] {
    use syn::Expr as E;
    match expr {
        E::Assign(assign) if assign.attrs.is_empty() => attributes(&assign.left),
        E::Binary(binary) if binary.attrs.is_empty() => attributes(&binary.left),
        E::Assign(syn::ExprAssign { attrs, .. })
        | E::Await(syn::ExprAwait { attrs, .. })
        | E::Block(syn::ExprBlock { attrs, .. })
        | E::Break(syn::ExprBreak { attrs, .. })
        | E::Call(syn::ExprCall { attrs, .. })
        | E::Continue(syn::ExprContinue { attrs, .. })
        | E::Field(syn::ExprField { attrs, .. })
        | E::ForLoop(syn::ExprForLoop { attrs, .. })
        | E::If(syn::ExprIf { attrs, .. })
        | E::Index(syn::ExprIndex { attrs, .. })
        | E::Lit(syn::ExprLit { attrs, .. })
        | E::Loop(syn::ExprLoop { attrs, .. })
        | E::Macro(syn::ExprMacro { attrs, .. })
        | E::Match(syn::ExprMatch { attrs, .. })
        | E::MethodCall(syn::ExprMethodCall { attrs, .. })
        | E::Path(syn::ExprPath { attrs, .. })
        | E::Return(syn::ExprReturn { attrs, .. })
        | E::Struct(syn::ExprStruct { attrs, .. })
        | E::Try(syn::ExprTry { attrs, .. })
        | E::Unary(syn::ExprUnary { attrs, .. })
        | E::Unsafe(syn::ExprUnsafe { attrs, .. })
        | E::While(syn::ExprWhile { attrs, .. }) => attrs,
        _ => &[],
    }
}
