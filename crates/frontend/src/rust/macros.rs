//! Translates calls of Rust macros.

use gpulint_ir::{Comparison, Name, Span, Type, last_segment};
use proc_macro2::{TokenStream, TokenTree};
use syn::parse::ParseStream;
use syn::{Pat, Token};

use super::expressions::named;
use super::syntax::{join, name};
use super::translate::{Translator, configured};
use crate::module::build::{aggregate, call, choice, compare, nothing, opaque};
use crate::tree::{Callable, Expr, Kind};

/// Expressions between commas, or the `;` of `vec![x; n]`. The `name =` of a format argument is dropped.
fn arguments(input: ParseStream) -> syn::Result<Vec<syn::Expr>> {
    let mut list = Vec::new();
    while !input.is_empty() {
        list.push(match input.parse()? {
            syn::Expr::Assign(named) if !list.is_empty() => *named.right,
            argument => argument,
        });
        if !input.is_empty() && input.parse::<Option<Token![;]>>()?.is_none() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(list)
}

/// The arguments of `matches!`.
fn value_and_pattern(input: ParseStream) -> syn::Result<(syn::Expr, Pat, Option<syn::Expr>)> {
    let value = input.parse()?;
    input.parse::<Token![,]>()?;
    let pattern = Pat::parse_multi_with_leading_vert(input)?;
    let guard = input.parse::<Option<Token![if]>>()?.map(|_| input.parse()).transpose()?;
    input.parse::<Option<Token![,]>>()?;
    Ok((value, pattern, guard))
}

impl Translator<'_> {
    pub(super) fn macro_call(&mut self, written: &syn::Macro) -> Expr {
        // Each macro's arguments are parsed anew, so deep nesting takes quadratic time.
        const LEVELS_PER_MACRO: usize = 30;
        let outer = self.depth.level();
        self.depth.return_to(outer + LEVELS_PER_MACRO);
        let expr = if self.depth.descend() { self.macro_meaning(written) } else { nothing(self.context.range) };
        self.depth.return_to(outer);
        expr
    }

    fn macro_meaning(&mut self, written: &syn::Macro) -> Expr {
        let (path, name_span) = (self.context.path(None, &written.path), self.context.path_span(&written.path));
        let span = join(name_span, self.span(written.delimiter.span().close()));
        let name = last_segment(path);
        if let Some(expanded) = (!is_in_prelude(name)).then(|| self.expanded(name, written, span)).flatten() {
            return expanded;
        }
        match name {
            "stringify" => return opaque(span),
            "panic" | "unreachable" | "todo" | "unimplemented" => return Kind::Halt.at(span),
            "thread_local" | "lazy_static" => return nothing(span),
            "cfg" => return configured(&written.tokens, span),
            "matches" => {
                if let Ok((value, pattern, guard)) = written.parse_body_with(value_and_pattern) {
                    let (value, mut code) = (self.expression(&value), Vec::new());
                    let subject = self.subject(value, Type::default(), &mut code);
                    code.push(self.arm(&pattern, guard.as_ref(), &subject).test.unwrap_or(Kind::Int(1).at(span)));
                    return Kind::Sequence(code).at(span);
                }
            }
            _ => {}
        }
        let is_block = matches!(written.delimiter, syn::MacroDelimiter::Brace(_));
        let statements = || written.parse_body_with(syn::Block::parse_within).ok();
        let args = match is_block.then(statements).flatten() {
            // scopeguard's, which runs its block when the scope ends.
            Some(statements) if name.starts_with("defer") => {
                let body = self.statements(&statements, span);
                vec![Kind::Closure(Box::new(Callable { params: Vec::new(), body })).at(span)]
            }
            Some(statements) => vec![self.statements(&statements, span)],
            None => match written.parse_body_with(arguments) {
                Ok(list) => self.expressions(&list),
                Err(_) => vec![self.mentions(written.tokens.clone(), span)],
            },
        };
        standard(name, args, span)
            .unwrap_or_else(|args| call(Kind::Name(format!("{path}!").into()).at(name_span), args, span))
    }

    /// Code that may do anything to the variables that it names.
    pub(super) fn mentions(&self, tokens: TokenStream, span: Span) -> Expr {
        let (mut names, mut pending) = (Vec::<Name>::new(), vec![tokens]);
        while let Some(tokens) = pending.pop() {
            let mut is_member = false;
            for token in tokens {
                match &token {
                    TokenTree::Group(group) => pending.push(group.stream()),
                    TokenTree::Ident(ident) if !is_member => names.push(name(ident)),
                    _ => {}
                }
                is_member = matches!(token, TokenTree::Punct(sign) if sign.as_char() == '.');
            }
        }
        names.sort_unstable();
        names.dedup();
        Kind::Unknown(names.into_iter().map(|name| named(name, span)).collect()).at(span)
    }
}

/// A crate for devices may define these again, and the others still mean the standard ones.
fn is_in_prelude(name: &str) -> bool {
    let name = name.strip_prefix("debug_").unwrap_or(name);
    matches!(name, "assert" | "assert_eq" | "assert_ne" | "panic" | "print" | "println" | "eprintln" | "format" | "vec")
}

/// The meaning of a standard macro, or else its arguments back.
fn standard(name: &str, mut args: Vec<Expr>, span: Span) -> Result<Expr, Vec<Expr>> {
    let halt_if = |failed: Expr| choice(failed, Kind::Halt.at(span), None, span);
    let pair = |comparison, args: &mut Vec<Expr>| halt_if(compare(comparison, args.remove(0), args.remove(0), span));
    Ok(match (name.strip_prefix("debug_").unwrap_or(name), args.len()) {
        ("assert", 1..) => halt_if(Kind::Not(Box::new(args.remove(0))).at(span)),
        ("assert_eq", 2..) => pair(Comparison::NotEqual, &mut args),
        ("assert_ne", 2..) => pair(Comparison::Equal, &mut args),
        ("addr_of" | "addr_of_mut", 1) => Kind::Address(Box::new(args.remove(0))).at(span),
        ("try", 1) => Kind::Propagate(Box::new(args.remove(0))).at(span),
        ("dbg", 1) => args.remove(0),
        ("vec", _) => aggregate("list", args, span),
        // Every error-handling crate gives these two the same meaning.
        ("bail", _) => fail(args, span),
        ("ensure", 1..) => choice(Kind::Not(Box::new(args.remove(0))).at(span), fail(args, span), None, span),
        _ => return Err(args),
    })
}

fn fail(message: Vec<Expr>, span: Span) -> Expr {
    let error = Kind::Failure(Box::new(Kind::Opaque(message).at(span))).at(span);
    Kind::Return(Some(Box::new(error))).at(span)
}
