//! How far a formatter may have wrapped a statement.

use gpulint_ir::{Language, comments};

use crate::diagnostic::Source;

/// Bounds the search after a bracket that is never closed.
const MAX_LINES: usize = 200;

/// The last line of the statement that starts on this one. A line that opens a block, even a lambda's, is the last.
pub(super) fn last_line(source: &Source, first: usize) -> usize {
    let start = source.line_range(first).start;
    let text = &source.text[start..source.line_range(first + MAX_LINES).start];
    let has_blocks = source.language != Language::Python;
    let (mut brackets, mut blocks, mut last) = (0_usize, 0_usize, None);
    for (at, byte) in comments::code(text, source.language).chain([(text.len(), b'\n')]) {
        let line = || source.line_index(start + at);
        match byte {
            b'{' if has_blocks => blocks += 1,
            b'}' if has_blocks && blocks == 0 && brackets > 0 => break,
            b'}' if has_blocks => blocks = blocks.saturating_sub(1),
            b'(' | b'[' | b'{' => brackets += 1,
            b')' | b']' | b'}' => brackets = brackets.saturating_sub(1),
            b'\n' if blocks > 0 => return line(),
            b'\n' if brackets == 0 && !last.is_some_and(|last| goes_on(last, &text[at..], has_blocks)) => {
                return line();
            }
            _ => {}
        }
        // In C a backslash continues a macro, which may hold many statements.
        if !(byte.is_ascii_whitespace() || has_blocks && byte == b'\\') {
            last = Some(byte);
        }
    }
    first
}

/// Whether a line that ends in `last`, with no bracket open, is continued by the `rest`.
fn goes_on(last: u8, rest: &str, has_blocks: bool) -> bool {
    if !has_blocks {
        return last == b'\\';
    }
    let leads_on = || [".", "->", "?", "&&", "||"].iter().any(|sign| rest.trim_ascii_start().starts_with(sign));
    b"=&|".contains(&last) || !b";,".contains(&last) && leads_on()
}
