//! Tells from the text around a word whether a file could declare it, at a hundredth of an outline's cost.
//!
//! Most files that hold a name only use it. Every doubt is settled in favour of "could".

use crate::words::{is_word_byte, occurrences};

/// How far it looks along a parameter list or a line.
const REACH: usize = 2000;

pub(super) fn may_declare(text: &str, word: &str) -> bool {
    let bytes = text.as_bytes();
    occurrences(text, word).any(|at| is_declarator(&bytes[..at], bytes[at + word.len()..].trim_ascii_start()))
}

fn is_declarator(before: &[u8], after: &[u8]) -> bool {
    let reach = &before[before.len().saturating_sub(REACH)..];
    let line = &reach[memchr::memrchr2(b'\n', b'\r', reach).map_or(0, |at| at + 1)..];
    let mut lead = line.trim_ascii_end();
    while let Some(rest) = lead.strip_suffix(b"::") {
        lead = rest[..rest.len() - last_word(rest).len()].trim_ascii_end();
    }
    // The line above may end with a type, or with a comment that says anything.
    let starts_line = lead.is_empty();
    let follows_type = match lead {
        [.., b'-', b'>'] => false,
        [.., b'*' | b'&' | b'>' | b'}' | b')' | b']' | b'/' | b'~'] => true,
        _ => !matches!(last_word(lead), b"" | b"return" | b"else" | b"new" | b"case" | b"throw" | b"typename"),
    };
    let is_in_list = matches!(lead.last(), Some(b',' | b'('));
    match after {
        [b':', b':', ..] | [b'=', b'=', ..] => false,
        [b'(', ..] => match after_parentheses(after) {
            [b';' | b',', ..] => follows_type,
            [b')' | b'.' | b'=' | b'!' | b'+' | b'*' | b'<' | b'>' | b'|' | b'?' | b']' | b'}', ..] => false,
            _ => starts_line || follows_type || matches!(lead.last(), Some(b';' | b'{' | b':')),
        },
        [b'<', ..] if line.is_empty() => true,
        [b'<', ..] => follows_type && !matches!(last_word(lead), b"const" | b"constexpr" | b"static" | b"public"),
        [b';' | b'=' | b'[' | b'{' | b':' | b'/' | b'#', ..] => starts_line || follows_type || lead.ends_with(b","),
        // An argument of a macro that heads a function, or one of several declarators.
        [b',' | b')', ..] if is_in_list => {
            line.first().is_some_and(|&first| is_word_byte(first)) || !line.contains(&b'(')
        }
        [b',', ..] => starts_line || (follows_type && !line.contains(&b'(')),
        [b')', rest @ ..] => matches!(rest.trim_ascii_start().first(), Some(b'(' | b'[')),
        [first, second, ..] => {
            let is_attribute = *first == b'_' || (first.is_ascii_uppercase() && !second.is_ascii_lowercase());
            follows_type && (is_attribute || after.starts_with(b"final") || after.starts_with(b"asm"))
        }
        _ => false,
    }
}

fn last_word(text: &[u8]) -> &[u8] {
    &text[text.len() - text.iter().rev().take_while(|&&byte| is_word_byte(byte)).count()..]
}

/// Empty if they do not close within reach.
fn after_parentheses(text: &[u8]) -> &[u8] {
    let mut depth = 0;
    let close = text.iter().take(REACH).position(|&byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    });
    close.map_or(&[], |close| text[close + 1..].trim_ascii_start())
}

#[cfg(test)]
mod tests {
    use super::may_declare;

    #[test]
    fn declarations_pass_and_uses_do_not() {
        let declarations = "void x(int) {|int\nx() const|A<T>::x() {|static T x(4);|T *x;|int a, x = 1;|} x;|struct x final|struct x<int> {\
            |using x = T;|typedef void (*x)(int);|TIMED(int, x, S s) {|T x ALIGNED(4);|x::~x() {";
        for text in declarations.split('|') {
            assert!(may_declare(text, "x"), "{text}");
        }
        for text in "  x(1);|  a = n::x(1);|  p->x(1);|if (x(1)) {|  f(a, x, b);|x y;|return x;|a == x;|const x<T> &y"
            .split('|')
        {
            assert!(!may_declare(text, "x"), "{text}");
        }
    }
}
