//! Steps over the blanks and comments beside a word.

use gpulint_ir::Language;
use memchr::{memchr_iter, memchr2, memmem, memrchr2};

/// Keeps the time linear for words that are themselves in a comment.
const REACH: usize = 2000;

/// The text from its first token on, or from its first comment if no token is within reach.
pub(crate) fn after_blanks(text: &[u8], language: Language) -> &[u8] {
    let (reach, mut at) = (&text[..text.len().min(REACH)], 0);
    while let Some(&byte) = reach.get(at) {
        at += match comment_length(&reach[at..], language) {
            0 if is_blank(byte) => 1,
            0 => return &text[at..],
            length => length,
        };
    }
    text.trim_ascii_start()
}

/// C-family or Rust text up to its last token. A `//` in a string may be taken for a comment.
pub(crate) fn before_blanks(text: &[u8]) -> &[u8] {
    let start = text.len().saturating_sub(REACH);
    let mut code = &text[start..];
    while let Some(length) = without_last_blank(code) {
        code = &code[..length];
    }
    &text[..start + code.len()]
}

fn without_last_blank(text: &[u8]) -> Option<usize> {
    match text {
        [rest @ .., b'\n' | b'\r'] => {
            let start = memrchr2(b'\n', b'\r', rest).map_or(0, |end| end + 1);
            let comment = memmem::find(&rest[start..], b"//").filter(|_| !rest.ends_with(b"*/"));
            Some(comment.map_or(rest.len(), |at| start + at))
        }
        [rest @ .., b'*', b'/'] => memmem::rfind(rest, b"/*"),
        [rest @ .., last] => is_blank(*last).then_some(rest.len()),
        [] => None,
    }
}

/// Outside literals, a backslash only continues its line.
fn is_blank(byte: u8) -> bool {
    byte <= b' ' || byte == b'\\'
}

/// The length of the comment that this text starts with, or 0.
pub(crate) fn comment_length(text: &[u8], language: Language) -> usize {
    match (language, text) {
        (Language::Python, [b'#', ..]) | (Language::C | Language::Rust, [b'/', b'/', ..]) => {
            memchr2(b'\n', b'\r', text).unwrap_or(text.len())
        }
        (Language::C, [b'/', b'*', rest @ ..]) => memmem::find(rest, b"*/").map_or(text.len(), |length| length + 4),
        (Language::Rust, [b'/', b'*', ..]) => nesting_comment_length(text),
        _ => 0,
    }
}

fn nesting_comment_length(text: &[u8]) -> usize {
    let (mut open, mut read) = (0, 0);
    for star in memchr_iter(b'*', text) {
        if star > read && text[star - 1] == b'/' {
            (open, read) = (open + 1, star + 1);
        } else if text.get(star + 1) == Some(&b'/') {
            (open, read) = (open - 1, star + 2);
        }
        if open == 0 {
            return read;
        }
    }
    text.len()
}
