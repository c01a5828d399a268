//! Salvages code that the parser declined. Tree-sitter's error recovery says where its expressions are.

use std::cell::RefCell;

use super::Parser;
use crate::c::cursor::{Cursor, Tokens};
use crate::c::vocabulary::{is_builtin_type, is_statement_keyword};
use crate::tree::{Expr, Kind};

/// How many tokens of one body tree-sitter is given, since it is slow on what is not C++ at all.
pub(super) const MAX_TOKENS: usize = 4000;

thread_local! {
    static TREE_SITTER: RefCell<tree_sitter::Parser> = RefCell::new(tree_sitter::Parser::new());
}

impl Parser<'_> {
    /// An `Unknown` of the calls, assignments and lambdas that can be read, and of every other name.
    pub(super) fn recover(&mut self, tokens: Tokens) -> Expr {
        let mut pieces = self.pieces(tokens).into_iter().peekable();
        let (mut parts, mut at) = (Vec::new(), 0);
        while at < tokens.len() && self.gave_up.is_none() {
            while pieces.next_if(|piece| piece.0 < at).is_some() {}
            let call = tokens.get(at + 1).filter(|next| next.text == "(" && next.width > 0);
            let end = pieces.next_if(|piece| piece.0 == at).map(|piece| piece.1);
            let ends = [end, call.map(|open| at + open.width as usize + 2)];
            let mut smaller = ends.into_iter().flatten().filter(|&end| end - at < tokens.len() && end <= tokens.len());
            if let Some((part, end)) = smaller.find_map(|end| Some((self.attempt(&tokens[at..end])?, end))) {
                parts.push(part);
                at = end;
                continue;
            }
            let (token, before) = (&tokens[at], Cursor { tokens, at }.previous().text);
            let is_keyword = is_statement_keyword(token.text) || is_builtin_type(token.text);
            if token.is_word() && !is_keyword && !matches!(before, "." | "->" | "::") {
                parts.push(Kind::Name(token.text.into()).at(self.span(&tokens[at..=at])));
            }
            at += 1;
        }
        Kind::Unknown(parts).at(self.span(tokens))
    }

    /// The ranges of tokens that tree-sitter reads as expressions with effects, in order.
    fn pieces(&mut self, tokens: Tokens) -> Vec<(usize, usize)> {
        const OPENING: &str = "void f() { ";
        let Some(left) = self.recovery_left.checked_sub(tokens.len()).filter(|_| self.gave_up.is_none()) else {
            return Vec::new();
        };
        self.recovery_left = left;
        let (mut text, mut starts) = (String::from(OPENING), Vec::new());
        for token in tokens {
            starts.push(text.len());
            text.push_str(if token.text.len() > 200 || token.text.starts_with('#') { "0" } else { token.text });
            text.push(' ');
        }
        text.push_str("; }");
        let parse = |parser: &mut tree_sitter::Parser| {
            parser.set_language(&tree_sitter_cpp::LANGUAGE.into()).ok().and_then(|()| parser.parse(&text, None))
        };
        let Some(tree) = TREE_SITTER.with_borrow_mut(parse) else { return Vec::new() };
        let (mut walker, mut pieces) = (tree.walk(), Vec::new());
        loop {
            let node = walker.node();
            let has_effect = matches!(
                node.kind(),
                "call_expression"
                    | "assignment_expression"
                    | "lambda_expression"
                    | "new_expression"
                    | "delete_expression"
            );
            if has_effect && !node.has_error() {
                let index = |offset: usize| starts.partition_point(|&start| start < offset);
                pieces
                    .extend(Some((index(node.start_byte()), index(node.end_byte()))).filter(|piece| piece.0 < piece.1));
            }
            if !walker.goto_first_child() {
                while !walker.goto_next_sibling() {
                    if !walker.goto_parent() {
                        return pieces;
                    }
                }
            }
        }
    }
}
