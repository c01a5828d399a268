//! The tokens of the declaration being read.

use crate::c::lexer::{Class, Token};
use crate::c::vocabulary::{is_attribute, is_decoration, looks_like_macro};

/// A longer run of tokens with no `;` is a table of data, and its middle is left out.
const MAX_TOKENS: usize = 20_000;

/// A pair of braces stands for all that it holds.
#[derive(Default)]
pub(super) struct Pending<'a> {
    pub(super) tokens: Vec<Token<'a>>,
    parentheses: usize,
    /// How many tokens there were when the first parentheses closed.
    first_group_end: Option<usize>,
    /// Braces from here on are part of a value.
    pub(super) in_value: bool,
    /// How many pairs of braces it holds.
    braces: usize,
}

impl<'a> Pending<'a> {
    pub(super) fn push(&mut self, token: Token<'a>) {
        if self.tokens.len() >= MAX_TOKENS {
            self.tokens.pop();
        }
        self.tokens.push(token);
        match token.text {
            "(" => self.parentheses += 1,
            ")" if self.parentheses == 1 => {
                self.parentheses = 0;
                self.first_group_end.get_or_insert(self.tokens.len());
            }
            ")" => self.parentheses = self.parentheses.saturating_sub(1),
            "{" => self.braces += 1,
            _ => {}
        }
    }

    pub(super) fn clear(&mut self) {
        self.tokens.clear();
        *self = Pending { tokens: std::mem::take(&mut self.tokens), ..Pending::default() };
    }

    /// Whether a `{` here could open a scope or a body.
    pub(super) fn may_be_head(&self) -> bool {
        /// Each pair has the head read again.
        const MAX_BRACED_INITIALIZERS: usize = 500;
        self.parentheses == 0 && !self.in_value && self.braces < MAX_BRACED_INITIALIZERS
    }

    /// Leaves the keywords that came before a type's definition, and then a name for that type.
    pub(super) fn restart(&mut self, before: &[Token], ty: [&'a str; 2], at: Token<'a>) {
        const KEYWORDS: [&str; 7] = ["typedef", "static", "extern", "const", "constexpr", "thread_local", "__thread"];
        let start = self.tokens.first().map_or(at.start, |first| first.start);
        let kept = KEYWORDS.into_iter().filter(|&keyword| before.iter().any(|token| token.text == keyword));
        self.clear();
        self.tokens.extend(kept.chain(ty).map(|text| Token { text, class: Class::Word, start, ..at }));
    }

    /// Whether it is just `NAME` or `NAME(…)`, which on a line of its own needs no `;`.
    pub(super) fn is_macro_use(&self) -> bool {
        match &self.tokens[..] {
            [name] => looks_like_macro(name) && !is_decoration(name.text) && name.text != "__thread",
            [name, open, ..] if open.text == "(" && self.first_group_end == Some(self.tokens.len()) => {
                looks_like_macro(name) && !is_attribute(name.text)
            }
            _ => false,
        }
    }
}
