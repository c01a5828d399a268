//! Finds a comment or a brace that is never closed, and so hides the code after it.
//!
//! Valid files leave braces for a macro, an `#if` arm or another file to close. Every doubt is settled in their favour.

use std::ops::Range;

use gpulint_ir::Name;

use super::Outliner;
use crate::c::lexer::{Class, Lexer, Token, split_directive, unclosed_comment};
use crate::c::vocabulary::looks_like_macro;
use crate::module::line_number;

impl Outliner<'_> {
    pub(super) fn damage(&self) -> Option<String> {
        let text = self.family.sources.text(self.file);
        if let Some(start) = unclosed_comment(text.as_bytes()) {
            return Some(format!("the comment on line {} is never closed", line_number(text, start as u32)));
        }
        let last = self.unclosed.clone().filter(|_| !self.has_guessed_arms(text))?;
        // Inside a namespace or class, a function takes the `}` that was meant for that.
        let functions = self.outline.items.functions.iter().map(|function| function.span.start..function.span.end);
        let start =
            functions.chain([last.clone()]).find(|range| self.overruns(text, range, range.start >= last.start))?.start;
        (!self.may_close_unseen(start))
            .then(|| format!("a brace in the code that starts on line {} is never closed", line_number(text, start)))
    }

    /// An include guard does not count: it is unbalanced whenever its file is.
    fn has_guessed_arms(&self, text: &str) -> bool {
        let is_guard = |first: &Token| first.class == Class::Directive && split_directive(first.text).0 == "ifndef";
        let start = Lexer::new(text, 0).next().filter(is_guard).map_or(0, |guard| guard.end);
        self.family.layout(self.file).assumptions(&(start..text.len() as u32)).next().is_some()
    }

    /// Whether its braces hold a line that is indented no more than its first. If they do end, that line must start
    /// with `}`, since a label is often written so.
    fn overruns(&self, text: &str, range: &Range<u32>, is_endless: bool) -> bool {
        let outer = indentation(text, range.start);
        let tokens = self.family.reader(self.file, range.start).take_while(|token| token.end < range.end);
        tokens.skip_while(|token| token.text != "{").any(|token| {
            token.starts_line
                && (token.text == "}" || is_endless && token.is_word())
                && indentation(text, token.start) <= outer
        })
    }

    /// Whether a macro or an included file may hold the missing `}`.
    fn may_close_unseen(&self, start: u32) -> bool {
        let mut words = Vec::new();
        for token in self.family.reader(self.file, start) {
            let is_include = token.class == Class::Directive && split_directive(token.text).0 == "include";
            if token.is_word() && self.family.is_macro(token.text) {
                words.push(Name::from(token.text));
            } else if is_include || looks_like_macro(&token) && token.text.split('_').any(|it| it.starts_with("END")) {
                return true;
            }
        }
        words.sort_unstable();
        words.dedup();
        self.family.add_macro_words(&mut words);
        words.iter().any(|word| self.family.may_close_brace(word))
    }
}

/// Of the line that holds this offset, as far as can be seen in a bounded look back.
fn indentation(text: &str, at: u32) -> usize {
    const REACH: usize = 256;
    let before = &text.as_bytes()[(at as usize).saturating_sub(REACH)..at as usize];
    let line = &before[memchr::memrchr2(b'\n', b'\r', before).map_or(0, |end| end + 1)..];
    line.len() - line.trim_ascii_start().len()
}
