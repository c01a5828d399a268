//! Finds the `macro_rules!` definitions of a file, without parsing it.

use std::ops::Range;

use gpulint_ir::Language;

use crate::words::{self, is_word_byte};

/// A longer macro generates code, and is no helper for a call.
const MAX_BYTES: usize = 8 << 10;

pub(crate) struct Definition {
    pub(crate) name: Range<usize>,
    /// What stands between its outer brackets.
    pub(crate) rules: Range<usize>,
}

/// In the order written.
pub(crate) fn definitions(text: &str) -> Vec<Definition> {
    const KEYWORD: &str = "macro_rules";
    let bytes = text.as_bytes();
    let next = |at: usize| bytes.len() - words::after_blanks(&bytes[at..], Language::Rust).len();
    let read = |at: usize| {
        let line = &bytes[at.saturating_sub(128)..at];
        let line = &line[memchr::memrchr(b'\n', line).map_or(0, |end| end + 1)..];
        let bang = Some(next(at + KEYWORD.len())).filter(|&it| bytes.get(it) == Some(&b'!'))?;
        let start = next(bang + 1);
        let name = start..start + bytes[start..].iter().take_while(|&&byte| is_word_byte(byte)).count();
        let open = Some(next(name.end)).filter(|&it| matches!(bytes.get(it), Some(b'{' | b'(' | b'[')))?;
        let is_code = !name.is_empty() && memchr::memmem::find(line, b"//").is_none();
        let length = is_code.then(|| closer(&bytes[open..bytes.len().min(open + MAX_BYTES)]))??;
        Some(Definition { name, rules: open + 1..open + length })
    };
    words::occurrences(text, KEYWORD).filter_map(read).collect()
}

/// The offset of the bracket that closes the one which the text starts with.
fn closer(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0);
    loop {
        at = text.len() - words::after_blanks(text.get(at..)?, Language::Rust).len();
        match &text[at..] {
            [] => return None,
            [b'{' | b'(' | b'[', ..] => depth += 1,
            [b'}' | b')' | b']', ..] if depth == 1 => return Some(at),
            [b'}' | b')' | b']', ..] => depth -= 1,
            [b'\'', b'\\', _, b'\'', ..] => at += 3,
            [b'\'', _, b'\'', ..] => at += 2,
            [b'"', rest @ ..] => {
                let mut is_escaped = false;
                let ends = |&byte: &u8| {
                    let was_escaped = is_escaped;
                    is_escaped = byte == b'\\' && !was_escaped;
                    byte == b'"' && !was_escaped
                };
                at += 1 + rest.iter().position(ends)?;
            }
            _ => {}
        }
        at += 1;
    }
}
