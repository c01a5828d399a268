//! Gathers the tokens to parse, without those that cannot matter.

use gpulint_ir::{Dialect, Span};

use crate::python::dialects::{self, Extent};
use crate::python::lex::{Class, Form, Token};

const MAX_TOKENS: usize = 1_000_000;
/// The rest of a table of numbers is left out.
const MAX_CONSTANTS: usize = 64;

/// A simple statement, or the header of a compound one. Its tokens follow those of the one before.
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub(super) level: usize,
    pub(super) end: usize,
}

pub(super) fn read<'a>(
    source: &'a str,
    span: Span,
    dialect: Dialect,
    extent: Extent,
    syntax_error: &dyn Fn(u32) -> String,
) -> Result<(Vec<Token<'a>>, Vec<Line>), String> {
    let top_level = extent == Extent::TopLevel;
    let (mut tokens, mut lines, mut hidden, mut broken) = (Vec::new(), Vec::new(), None, None);
    dialects::statements(source, span.start as usize..span.end as usize, dialect, extent, |statement| {
        let (level, first) = (statement.level, statement.tokens[0]);
        if hidden.is_some_and(|outer| level > outer) || top_level && first.text == "@" || tokens.len() > MAX_TOKENS {
            return;
        }
        let is_function = statement.tokens.iter().take(2).any(|token| token.text == "def");
        hidden = (top_level && is_function).then_some(level);
        broken = broken.or((statement.broken && hidden.is_none()).then_some(first.start));
        if hidden.is_some() || matches!(statement.form, Form::Typedef | Form::Include | Form::Renaming) {
            tokens.push(first.respelt("pass"));
        } else {
            add_without_tables(statement.tokens, &mut tokens);
        }
        lines.push(Line { level, end: tokens.len() });
    })?;
    match broken {
        Some(offset) => Err(syntax_error(offset)),
        None if tokens.len() > MAX_TOKENS => {
            Err(format!("a function or the top level has more than {MAX_TOKENS} tokens"))
        }
        None => Ok((tokens, lines)),
    }
}

fn add_without_tables<'a>(mut rest: &[Token<'a>], tokens: &mut Vec<Token<'a>>) {
    let mut constants = 0;
    while let [token, later @ ..] = rest {
        let is_constant = token.class == Class::Number && later.first().is_some_and(|next| next.text == ",");
        constants = if is_constant { constants + 1 } else { constants * usize::from(token.text == ",") };
        if is_constant && constants > MAX_CONSTANTS {
            rest = &later[1..];
        } else {
            tokens.push(*token);
            rest = later;
        }
    }
}
