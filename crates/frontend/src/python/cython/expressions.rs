//! Cython's expressions, respelt as Python's.
//!
//! | Cython | Python |
//! |---|---|
//! | `<T>x`, `<T?>x` | `x` |
//! | `&x` | `~x`, which the translator tells from a written `~` |
//! | `NULL`, `1UL`, `c'a'` | `None`, `1`, `'a'` |
//! | `sizeof(T)` | `...` |
//! | `new T(x)` | `__cython_new__.T(x)` |
//! | `f[const T*](x)` | `f[__pointer__[T]](x)` |

use super::declarations::annotation;
use crate::python::lex::{self, Class, Token};

pub(in crate::python) const NEW: &str = "__cython_new__";

/// A type is looked for in no more tokens than this, so that the work stays linear.
pub(super) const MAX_TYPE_TOKENS: usize = 128;

/// The words that an operand follows.
const KEYWORDS: [&str; 21] = [
    "and", "as", "assert", "async", "await", "del", "elif", "else", "except", "for", "from", "if", "in", "is",
    "lambda", "not", "or", "raise", "return", "while", "yield",
];

fn is_name(token: &Token) -> bool {
    token.class == Class::Word && !KEYWORDS.contains(&token.text) && token.text != "with"
}

pub(in crate::python) fn respell<'a>(mut rest: &[Token<'a>], out: &mut Vec<Token<'a>>) {
    let (mut wants_operand, mut in_lambda) = (true, false);
    while let [token, later @ ..] = rest {
        let (token, near) = (*token, &later[..later.len().min(MAX_TYPE_TOKENS)]);
        let is_member = out.last().is_some_and(|last| last.text == ".");
        let mut taken = 0;
        match (token.text, near) {
            ("<", _) if wants_operand => match lex::find(near, ">") {
                Some(close) => {
                    rest = &later[close + 1..];
                    continue;
                }
                None => out.push(token),
            },
            // This is a common name for a template in C++.
            ("as", _) if is_member && out[out.len() - 1].end == token.start => {
                out.push(token.respelt("_"));
                (wants_operand, rest) = (false, later);
                continue;
            }
            // A lambda's parameter may have a type.
            (_, [next, Token { text: ":" | "," | "=", .. }, ..]) if in_lambda && is_name(&token) && is_name(next) => {}
            ("&", _) if wants_operand => out.push(token.respelt("~")),
            ("NULL", _) if !is_member => out.push(token.respelt("None")),
            ("sizeof" | "typeid", _) if !is_member => match lex::bracketed(near, "(") {
                Some((inside, _)) => {
                    taken = inside.len() + 2;
                    out.push(Token { end: later[taken - 1].end, ..token.respelt("...") });
                }
                None => out.push(token),
            },
            ("new", [next, ..]) if !is_member && is_name(next) => out.extend([token.respelt(NEW), token.respelt(".")]),
            ("c", [next @ Token { class: Class::String, .. }, ..]) if next.start == token.end => {}
            ("[", _) if !wants_operand => match type_arguments(&rest[..=near.len()]) {
                Some(inside) => {
                    taken = inside.len() + 1;
                    for (position, argument) in lex::split(inside, ",").into_iter().enumerate() {
                        out.push(token.respelt(if position == 0 { "[" } else { "," }));
                        annotation(argument, token, 0, out);
                    }
                    out.push(later[taken - 1]);
                }
                None => out.push(token),
            },
            (text, _) if token.class == Class::Number => {
                out.push(token.respelt(text.trim_end_matches(['u', 'U', 'l', 'L'])))
            }
            _ => out.push(token),
        }
        let last = rest[taken];
        in_lambda = last.text == "lambda" || in_lambda && last.text != ":";
        wants_operand = matches!(last.class, Class::Open | Class::Sign) || last.class == Class::Word && !is_name(&last);
        rest = &later[taken..];
    }
}

/// What is inside the square brackets that the tokens start with, if only types can be written so.
fn type_arguments<'s, 'a>(tokens: &'s [Token<'a>]) -> Option<&'s [Token<'a>]> {
    let inside = lex::bracketed(tokens, "[")?.0;
    let is_type = |pair: &[Token]| {
        is_name(&pair[0]) && is_name(&pair[1])
            || matches!((pair[0].text, pair[1].text), ("*" | "**" | "&", "," | "]" | ")"))
    };
    let is_expression = |token: &Token| matches!(token.text, "<" | "new" | "sizeof");
    (tokens[1..inside.len() + 2].windows(2).any(is_type) && !inside.iter().any(is_expression)).then_some(inside)
}
