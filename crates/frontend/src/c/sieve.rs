//! Tells from the text around a word whether a file could declare it, at a hundredth of an outline's cost.
//!
//! Most files that hold a name only use it. Every doubt is settled in favour of "could".

use gpulint_ir::Language;

use super::lexer::skip_comment_or_literal;
use crate::words::{self, before_blanks, is_word_byte};

/// How far it looks along a parameter list or a line.
const REACH: usize = 2000;

/// How widely a file could offer a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Offer {
    Nothing,
    /// Only to itself and its includers.
    Internal,
    External,
}

/// Like the functions below, it is given the offsets at which the text holds the word.
pub(super) fn offer(text: &str, word: &str, offsets: impl Iterator<Item = usize>, is_header: bool) -> Offer {
    let (bytes, mut offer) = (text.as_bytes(), Offer::Nothing);
    for at in offsets.filter(|&at| is_declarator(&bytes[..at], after_blanks(&bytes[at + word.len()..]))) {
        if is_header && !declaration_before(&bytes[..at]).starts_with(b"static ") || is_exported(&bytes[..at]) {
            return Offer::External;
        }
        offer = Offer::Internal;
    }
    offer
}

/// Whether it has `Name::f(…) {` or `Name<…>::f(…) {`, a static member's definition, or a test with that fixture.
pub(super) fn may_define_member(text: &str, record: &str, mut offsets: impl Iterator<Item = usize>) -> bool {
    let bytes = text.as_bytes();
    offsets.any(|at| {
        let (before, mut after) = (&bytes[..at], after_blanks(&bytes[at + record.len()..]));
        if after.starts_with(b"<") {
            after = after_brackets(after, b"<>");
        }
        let Some(member) = after.strip_prefix(b"::").map(after_blanks) else {
            return after.starts_with(b",")
                && before.trim_ascii_end().ends_with(b"(")
                && !last_line(before).starts_with(b"      ");
        };
        let length = member.iter().take_while(|&&byte| is_word_byte(byte)).count();
        let rest = after_blanks(&member[length..]);
        length == 0 || member.starts_with(b"operator") || is_declarator(before, rest)
    })
}

/// Whether it may define a function of this name that another file can call.
pub(crate) fn may_export(text: &str, word: &str, mut offsets: impl Iterator<Item = usize>, is_header: bool) -> bool {
    let bytes = text.as_bytes();
    offsets.any(|at| {
        let (before, after) = (&bytes[..at], after_blanks(&bytes[at + word.len()..]));
        let has_body = || {
            let rest = after_brackets(after, b"()");
            find_in_code(rest, |byte| b";{)".contains(&byte)).is_some_and(|at| rest[at] == b'{')
                || rest.is_empty()
                || rest.starts_with(b":")
        };
        let is_use = before.ends_with(b".") || before.ends_with(b"->") || !after.starts_with(b"(");
        !is_use && is_declarator(before, after) && has_body() && (is_header || is_exported(before))
    })
}

/// Whether this text, which follows a word, may make a call of it.
pub(crate) fn starts_arguments(after: &str) -> bool {
    /// Past this many `<`, it is cheaper to say yes than to look for their end after every word.
    const MAX_OPEN: usize = 16;
    match after_blanks(after.as_bytes()) {
        [b'(', ..] | [b'/', b'/' | b'*', ..] => true,
        [b'<', b'<', rest @ ..] => after_blanks(rest).starts_with(b"<"),
        [b'<', b'=', ..] => false,
        [b'<', rest @ ..] => {
            let (mut depth, mut opened, mut last) = (0, 0, 0);
            let settles = |byte: u8| {
                opened += usize::from(byte == b'<');
                depth += i32::from(byte == b'(') - i32::from(byte == b')');
                std::mem::replace(&mut last, byte) != b'-' && byte == b'>'
                    || depth < 0
                    || byte == b';'
                    || opened > MAX_OPEN
            };
            find_in_code(rest, settles).is_none_or(|at| matches!(rest[at], b'<' | b'>'))
        }
        _ => false,
    }
}

/// Whether what a source file declares here could be linked to from another.
fn is_exported(before: &[u8]) -> bool {
    let lead = declaration_before(before);
    let names_type = [&b"struct"[..], b"class", b"enum", b"union"].contains(&lead);
    !names_type && !holds(lead, &["static ", "using ", "typedef "]) && is_outside_braces(before, last_line(before))
}

/// As much of a declaration as is on the line that this text ends in.
fn declaration_before(before: &[u8]) -> &[u8] {
    last_line(before).rsplit(|byte| b";{}".contains(byte)).next().unwrap_or_default().trim_ascii()
}

/// Whether it has a global or static variable, or an alias, whose type names the word.
pub(crate) fn may_keep(text: &str, word: &str, mut offsets: impl Iterator<Item = usize>) -> bool {
    let bytes = text.as_bytes();
    offsets.any(|at| {
        let (before, after) = (&bytes[..at], &bytes[at + word.len()..]);
        let line = last_line(before);
        let end = find_in_code(after, |byte| b";={[()".contains(&byte)).unwrap_or(0);
        let is_variable = match after.get(end) {
            Some(b'(') => after_brackets(&after[end..], b"()").starts_with(b";"),
            other => other != Some(&b')'),
        };
        let is_global = || !line.contains(&b'(') && may_be_item(before, line);
        !is_commented(before)
            && (says_lasting(line) || is_variable && (declaration_lines(before).any(says_lasting) || is_global()))
    })
}

fn says_lasting(line: &[u8]) -> bool {
    holds(line, &["thread", "THREAD"]) || says_static_or_alias(line)
}

fn says_static_or_alias(line: &[u8]) -> bool {
    line.split(|&byte| !is_word_byte(byte))
        .any(|word| word.ends_with(b"static") || matches!(word, b"using" | b"typedef"))
}

/// The last few lines of the declaration that this text ends in, from the bottom up.
fn declaration_lines(before: &[u8]) -> impl Iterator<Item = &[u8]> {
    const MAX_LINES: usize = 6;
    let upwards = std::iter::successors(Some(before_blanks(before)), |text| {
        Some(before_blanks(&text[..text.len() - last_line(text).len()]))
    });
    upwards.take(MAX_LINES).take_while(|text| !matches!(text, [] | [.., b';' | b'{' | b'}'])).map(last_line)
}

/// Whether the line that this text ends in is plainly a comment.
pub(crate) fn is_commented(before: &[u8]) -> bool {
    is_comment(before, last_line(before))
}

fn is_comment(before: &[u8], line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let is_block = (line.starts_with(b"* ") || line.starts_with(b"/*")) && !holds(line, &["*/"]);
    line.starts_with(b"//")
        || is_block && line.iter().any(u8::is_ascii_alphabetic) && !line.contains(&b'=') && is_in_block(before)
}

/// Whether a `/*` is nearer than any `*/`. Code too may start a line with `*`.
fn is_in_block(before: &[u8]) -> bool {
    let reach = &before[before.len().saturating_sub(10 * REACH)..];
    let closes = |slash: usize| reach[..slash].ends_with(b"*");
    let mut slashes = memchr::memrchr_iter(b'/', reach);
    slashes.find(|&at| closes(at) || reach[at..].starts_with(b"/*")).is_some_and(|at| reach[at..].starts_with(b"/*"))
}

fn last_line(before: &[u8]) -> &[u8] {
    let reach = &before[before.len().saturating_sub(REACH)..];
    &reach[memchr::memrchr2(b'\n', b'\r', reach).map_or(0, |at| at + 1)..]
}

fn holds(text: &[u8], words: &[&str]) -> bool {
    let starts = |word: &[u8], at: usize| text[at..].starts_with(word);
    words.iter().map(|word| word.as_bytes()).any(|word| memchr::memchr_iter(word[0], text).any(|at| starts(word, at)))
}

fn is_declarator(before: &[u8], after: &[u8]) -> bool {
    let line = last_line(before);
    if is_comment(before, line) {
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
        [b'(', ..] => match after_brackets(after, b"()") {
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
        [b')', rest @ ..] => matches!(after_blanks(rest).first(), Some(b'(' | b'[')),
        [first, second, ..] => {
            let is_attribute = *first == b'_' || (first.is_ascii_uppercase() && !second.is_ascii_lowercase());
            follows_type && (is_attribute || after.starts_with(b"final") || after.starts_with(b"asm"))
        }
        _ => false,
    }
}

/// False for what is indented under the head of a function, class or statement, as locals and fields are.
fn may_be_item(before: &[u8], line: &[u8]) -> bool {
    holds(line, &["static", "using", "typedef", "struct", "class", "union", "}"])
        || is_outside_braces(before, line)
        || declaration_lines(before).any(says_static_or_alias)
}

/// Namespaces aside, and going by indentation.
fn is_outside_braces(before: &[u8], line: &[u8]) -> bool {
    let indent = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    if indent(line) == 0 {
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
fn after_brackets<'t>(text: &'t [u8], [open, close]: &[u8; 2]) -> &'t [u8] {
    let mut depth = 0;
    let close = find_in_code(text, |byte| {
        depth += i32::from(byte == *open) - i32::from(byte == *close);
        depth == 0
    });
    close.map_or(&[], |close| after_blanks(&text[close + 1..]))
}

fn after_blanks(text: &[u8]) -> &[u8] {
    words::after_blanks(text, Language::C)
}

/// The position of the first such byte within reach that is outside comments and literals.
fn find_in_code(text: &[u8], mut wanted: impl FnMut(u8) -> bool) -> Option<usize> {
    let (reach, mut at) = (&text[..text.len().min(REACH)], 0);
    loop {
        at = match *reach.get(at)? {
            b'/' | b'"' | b'\'' => skip_comment_or_literal(reach, at),
            byte if wanted(byte) => return Some(at),
            _ => at + 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::{Offer, offer};

    fn may_declare(text: &str, word: &str) -> bool {
        offer(text, word, crate::words::occurrences(text, word), true) != Offer::Nothing
    }

    #[test]
    fn declarations_pass_and_uses_do_not() {
        let declarations = "void x(int) {|int\nx() const|A<T>::x() {|static T x(4);|T *x;|int a, x = 1;|} x;|struct x final|struct x<int> {\
            |using x = T;|typedef void (*x)(int);|TIMED(int, x, S s) {|T x ALIGNED(4);|x::~x() {|namespace n\n{\n  T x;|class A {\n  static T x;\
            |class A {\n  static // c;\n  T x;|T // c\n * const x;|void x /* c */ (int /* :) */) {";
        for text in declarations.split('|') {
            assert!(may_declare(text, "x"), "{text}");
        }
        for text in "  x(1);|  a = n::x(1);|  p->x(1);|if (x(1)) {|  f(a, x, b);|x y;|return x;|a == x;|const x<T> &y|namespace x {|void f() {\n  g();\n  T x;|// T x;|/*\n * T x;"
            .split('|')
        {
            assert!(!may_declare(text, "x"), "{text}");
        }
    }
}
