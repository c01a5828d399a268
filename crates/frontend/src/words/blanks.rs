//! Steps over the blanks and comments beside a word.

use gpulint_ir::Language;
use memchr::{memchr_iter, memchr2, memmem};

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
