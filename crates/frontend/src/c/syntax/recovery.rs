//! Salvages the calls and assignments of code that the parser declined.

use super::Parser;
use crate::c::cursor::{Cursor, Tokens};
use crate::c::vocabulary::{is_builtin_type, is_statement_keyword};
use crate::tree::{Expr, Kind};

/// How many tokens of one body are read in search of pieces, since each attempt may read to the end.
pub(super) const MAX_TOKENS: usize = 4000;

impl Parser<'_> {
    /// An `Unknown` of the calls, assignments and lambdas that can be read, and of every other name.
    pub(super) fn recover(&mut self, tokens: Tokens) -> Expr {
        let (mut parts, mut at) = (Vec::new(), 0);
        while at < tokens.len() && self.gave_up.is_none() {
            if let Some((part, end)) = self.piece(tokens, at).or_else(|| self.plain_call(tokens, at)) {
                parts.push(part);
                at = end;
                continue;
            }
            let token = &tokens[at];
            let is_keyword = is_statement_keyword(token.text) || is_builtin_type(token.text);
            if token.is_word() && !is_keyword && !is_member(Cursor { tokens, at }) {
                parts.push(Kind::Name(token.text.into()).at(self.span(&tokens[at..=at])));
            }
            at += 1;
        }
        Kind::Unknown(parts).at(self.span(tokens))
    }

    /// The expression with an effect that starts at a token, and where it ends.
    fn piece(&mut self, tokens: Tokens, at: usize) -> Option<(Expr, usize)> {
        let start = Cursor { tokens, at };
        // After anything else, `x = …` may be the end of a declaration.
        let is_first = at == 0 || matches!(start.previous().text, "(" | "," | "{" | "}" | ";");
        let may_start = start.peek().is_word() || matches!(start.text(), "[" | "*") && is_first;
        if !may_start || is_member(start) || self.recovery_left == 0 {
            return None;
        }
        let mut cursor = start;
        let mut piece = self.nested(|parser| parser.unary(&mut cursor));
        if is_first && cursor.text() == "=" {
            cursor = start;
            piece = self.assignment(&mut cursor);
        }
        self.recovery_left = self.recovery_left.saturating_sub(cursor.at.saturating_sub(at));
        let has_effect = |piece: &Expr| {
            matches!(
                piece.kind,
                Kind::Call { .. } | Kind::Assign(..) | Kind::Closure(_) | Kind::Construct { .. } | Kind::Delete(_)
            )
        };
        piece.filter(|piece| has_effect(piece) && cursor.at > at).map(|piece| (piece, cursor.at))
    }

    /// The same for one token and its arguments, whatever stands before it.
    fn plain_call(&mut self, tokens: Tokens, at: usize) -> Option<(Expr, usize)> {
        let open = tokens.get(at + 1).filter(|next| next.text == "(" && next.width > 0)?;
        let call = tokens.get(at..at + open.width as usize + 2).filter(|call| call.len() < tokens.len())?;
        Some((self.attempt(call)?, at + call.len()))
    }
}

fn is_member(cursor: Cursor) -> bool {
    matches!(cursor.previous().text, "." | "->" | "::")
}
