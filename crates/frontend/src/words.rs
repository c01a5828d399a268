//! Finding identifiers in text without lexing it, so that comments and strings count too.

mod blanks;
mod edges;
mod hashes;
mod index;

use memchr::memmem;

pub(crate) use blanks::{after_blanks, before_blanks, comment_length};
pub(crate) use hashes::hash;
pub(crate) use index::{Concordance, WordIndex, hashes_in};

#[inline]
pub(crate) const fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'_') | (byte >= 0x80)
}

/// Calls `visit` with the offset and bytes of each identifier.
pub(crate) fn each_word<'a>(text: &'a [u8], mut visit: impl FnMut(usize, &'a [u8])) {
    let mut at = 0;
    while let Some(gap) = text[at..].iter().position(|&byte| is_word_byte(byte)) {
        let start = at + gap;
        at = start + text[start..].iter().take_while(|&&byte| is_word_byte(byte)).count();
        if !text[start].is_ascii_digit() {
            visit(start, &text[start..at]);
        }
    }
}

fn is_word_at(text: &[u8], at: usize, word: &str) -> bool {
    text[at..].starts_with(word.as_bytes()) && is_edge(text, at.wrapping_sub(1)) && is_edge(text, at + word.len())
}

fn is_edge(text: &[u8], at: usize) -> bool {
    !text.get(at).is_some_and(|&byte| is_word_byte(byte))
}

/// The offsets at which `word` is a whole identifier.
pub(crate) fn occurrences<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let text = text.as_bytes();
    memmem::find_iter(text, word).filter(move |&at| is_edge(text, at.wrapping_sub(1)) && is_edge(text, at + word.len()))
}
