//! Unknown macros that keep one of their arguments in each build: `PER_VENDOR(hipFree(p);, cudaFree(p);)`.

use super::{Parser, nothing};
use crate::c::cursor::{Cursor, Tokens};
use crate::c::vocabulary::is_statement_keyword;
use crate::tree::Kind;

const MAX_ARGUMENTS: usize = u64::BITS as usize;

/// Takes a use of such a macro, and returns its arguments: two or more, each empty or whole statements.
fn alternatives<'t>(cursor: &mut Cursor<'t>) -> Option<Vec<Tokens<'t>>> {
    let name = cursor.skip();
    let inside = cursor.group("(").filter(|_| name.is_word() && !is_statement_keyword(name.text))?;
    if !matches!(inside.last()?.text, ";" | "}" | ",") {
        return None;
    }
    let (mut rest, mut arguments) = (Cursor::new(inside), Vec::new());
    loop {
        arguments.push(rest.until(|token| token.text == ","));
        if !rest.eat(",") {
            break;
        }
    }
    let mut written = arguments.iter().filter(|argument| !argument.is_empty()).peekable();
    let are_statements = written.peek().is_some() && written.all(|argument| is_statements(argument));
    (are_statements && (2..=MAX_ARGUMENTS).contains(&arguments.len())).then_some(arguments)
}

/// A lambda or an initialiser list also ends with `}`.
fn is_statements(tokens: Tokens) -> bool {
    let has_statement = |tokens: Tokens| {
        let is_code = |text: &str| matches!(text, ";" | "if" | "for" | "while" | "switch" | "try");
        Cursor::new(tokens).find(|token| is_code(token.text)).is_some()
    };
    match tokens.last().map(|last| last.text) {
        Some(";") => true,
        Some("}") => has_statement(tokens) || Cursor::new(tokens).group("{").is_some_and(has_statement),
        _ => false,
    }
}

impl Parser<'_> {
    /// Notes which arguments any use in the body fills. A build that keeps one of those keeps it in every use, so
    /// `M(a();,)` and `M(, b();)` never both run.
    pub(in crate::c) fn find_selectors(&mut self, tokens: Tokens) {
        for at in (1..tokens.len()).filter(|&at| tokens[at].text == "(").map(|open| open - 1) {
            let Some(arguments) = alternatives(&mut Cursor { tokens, at }) else { continue };
            let filled = self.selectors.entry(tokens[at].text.into()).or_default();
            for (position, argument) in arguments.iter().enumerate() {
                *filled |= u64::from(!argument.is_empty()) << position;
            }
        }
    }

    /// Exclusive branches, on conditions such as `PER_VENDOR#0` for the first argument.
    pub(super) fn selection(&mut self, cursor: &mut Cursor) -> Option<Kind> {
        if self.selectors.is_empty() {
            return None;
        }
        let (name, mut after) = (cursor.text(), *cursor);
        let arguments = alternatives(&mut after)?;
        let filled = *self.selectors.get(&name.into())?;
        let span = self.span(after.since(cursor.at));
        after.eat(";");
        *cursor = after;
        let mut arms = Vec::new();
        for position in (0..MAX_ARGUMENTS).filter(|position| filled >> position & 1 == 1) {
            let code = self.statements(&mut Cursor::new(arguments.get(position).copied().unwrap_or_default()));
            arms.push((position, Kind::Sequence(code)));
        }
        let last = arms.pop().map_or_else(nothing, |arm| arm.1);
        Some(arms.into_iter().rfold(last, |otherwise, (position, then)| Kind::If {
            condition: Box::new(Kind::Configured(format!("{name}#{position}").as_str().into()).at(span)),
            then: Box::new(then.at(span)),
            otherwise: Some(Box::new(otherwise.at(span))),
        }))
    }
}
