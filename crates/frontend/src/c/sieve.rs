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
    if line.trim_ascii_start().starts_with(b"//") {
        return false;
    }
    let mut lead = line.trim_ascii_end();
    while let Some(rest) = lead.strip_suffix(b"::") {
        lead = rest[..rest.len() - last_word(rest).len()].trim_ascii_end();
    }
    // The line above may end with a type, or with a comment that says anything.
    let starts_line = lead.is_empty();
    let follows_type = match lead {
        [.., b'-', b'>'] => false,
        [.., b'*' | b'&' | b'>' | b'}' | b')' | b']' | b'/' | b'~'] => true,
        _ => !matches!(
            last_word(lead),
            b"" | b"return" | b"else" | b"new" | b"case" | b"throw" | b"typename" | b"namespace"
        ),
    };
    let is_in_list = matches!(lead.last(), Some(b',' | b'('));
    match after {
        [b':', b':', ..] | [b'=', b'=', ..] => false,
        [b'(', ..] => match after_parentheses(after) {
            [b';' | b',', ..] => follows_type && may_be_item(before, line),
            [b')' | b'.' | b'=' | b'!' | b'+' | b'*' | b'<' | b'>' | b'|' | b'?' | b']' | b'}', ..] => false,
            _ => starts_line || follows_type || matches!(lead.last(), Some(b';' | b'{' | b':')),
        },
        [b'<', ..] if starts_line && !line.starts_with(b" ") => true,
        [b'<', ..] => follows_type && !matches!(last_word(lead), b"const" | b"constexpr" | b"static" | b"public"),
        [b';' | b'=' | b'[' | b'{' | b':' | b'#', ..] | [b'/', b'/' | b'*', ..] => {
            (starts_line || follows_type || lead.ends_with(b",")) && may_be_item(before, line)
        }
        // An argument of a macro that heads a function, or one of several declarators.
        [b',' | b')', ..] if is_in_list && line.first().is_some_and(|&first| is_word_byte(first)) => true,
        [b',', ..] => (starts_line || follows_type || is_in_list) && !line.contains(&b'(') && may_be_item(before, line),
        [b')', rest @ ..] => matches!(rest.trim_ascii_start().first(), Some(b'(' | b'[')),
        [first, second, ..] => {
            let is_attribute = *first == b'_' || (first.is_ascii_uppercase() && !second.is_ascii_lowercase());
            follows_type && (is_attribute || after.starts_with(b"final") || after.starts_with(b"asm"))
        }
        _ => false,
    }
}

/// False for what is indented under the head of a function, class or statement, as locals and fields are.
fn may_be_item(before: &[u8], line: &[u8]) -> bool {
    let holds =
        |text: &[u8], words: &[&str]| words.iter().any(|word| memchr::memmem::find(text, word.as_bytes()).is_some());
    let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    if indent(line) == 0 || holds(line, &["static", "using", "typedef", "struct", "class", "union", "}"]) {
        return true;
    }
    let above = before[before.len().saturating_sub(10 * REACH)..].rsplit(|byte| matches!(byte, b'\n' | b'\r')).skip(1);
    let code = above.filter(|above| !matches!(above.trim_ascii_start(), [] | [b'#' | b'/' | b'*', ..]));
    let mut outer = code.skip_while(|above| indent(above) >= indent(line)).map(<[u8]>::trim_ascii);
    let head = match outer.next() {
        Some(b"{") => outer.next(),
        Some(b"public:" | b"protected:" | b"private:") => return false,
        other => other.filter(|head| head.ends_with(b"{")),
    };
    head.is_none_or(|head| holds(head, &["namespace", "NAMESPACE", "extern", "EXTERN"]))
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
            |using x = T;|typedef void (*x)(int);|TIMED(int, x, S s) {|T x ALIGNED(4);|x::~x() {|namespace n\n{\n  T x;|class A {\n  static T x;";
        for text in declarations.split('|') {
            assert!(may_declare(text, "x"), "{text}");
        }
        for text in "  x(1);|  a = n::x(1);|  p->x(1);|if (x(1)) {|  f(a, x, b);|x y;|return x;|a == x;|const x<T> &y|namespace x {|void f() {\n  g();\n  T x;|// T x;"
            .split('|')
        {
            assert!(!may_declare(text, "x"), "{text}");
        }
    }
}
