//! Words, punctuation and preprocessor lines.

use std::ops::Range;

#[derive(Clone, Copy)]
pub(super) struct Token {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) starts_line: bool,
    /// A pragma applies to the statement that starts here, so nothing may come between them.
    pub(super) after_pragma: bool,
}

/// A preprocessor line, as `#name rest`.
pub(crate) struct Directive<'t> {
    pub(crate) range: Range<usize>,
    pub(crate) name: &'t str,
    pub(crate) rest: &'t str,
}

pub(crate) fn directives(text: &str) -> Vec<Directive<'_>> {
    lex(text).1
}

struct Conditional {
    first_token: usize,
    /// Its tokens are left out.
    skipping: bool,
    /// An earlier branch opened or closed a bracket, which the others would do again.
    unbalanced: bool,
}

pub(super) fn lex(text: &str) -> (Vec<Token>, Vec<Directive<'_>>) {
    let (mut tokens, mut directives, mut open): (Vec<Token>, _, Vec<Conditional>) = Default::default();
    let (mut at, mut starts_line, mut after_pragma) = (0, true, false);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let length = if first.is_whitespace() || first == '\\' || first == '\u{feff}' {
            starts_line |= first == '\n';
            first.len_utf8()
        } else if let Some(length) = comment(rest) {
            length
        } else if first == '#' && starts_line {
            let line = &rest[..logical_line(rest)];
            let words = line[1..].trim_start();
            let (name, rest) = words.split_at(words.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(words.len()));
            let rest = rest.split("//").next().and_then(|rest| rest.split("/*").next()).unwrap_or_default().trim();
            match (name, open.last_mut()) {
                ("if" | "ifdef" | "ifndef", _) => {
                    let skipping = name == "if" && rest == "0";
                    open.push(Conditional { first_token: tokens.len(), skipping, unbalanced: false });
                }
                ("elif" | "else", Some(last)) => {
                    last.unbalanced |= tokens[last.first_token..].iter().map(|it| nesting(text, it)).sum::<i32>() != 0;
                    last.skipping = last.unbalanced;
                }
                ("endif", _) => drop(open.pop()),
                ("pragma", _) => after_pragma = true,
                _ => {}
            }
            Vec::push(&mut directives, Directive { range: at..at + line.len(), name, rest });
            line.len()
        } else {
            let length = token(rest, first);
            if !open.iter().any(|it| it.skipping) {
                tokens.push(Token { start: at, end: at + length, starts_line, after_pragma });
                after_pragma = false;
            }
            starts_line = false;
            length
        };
        at += length;
    }
    (tokens, directives)
}

fn nesting(text: &str, token: &Token) -> i32 {
    match &text[token.start..token.end] {
        "(" | "{" => 1,
        ")" | "}" => -1,
        _ => 0,
    }
}

fn comment(text: &str) -> Option<usize> {
    if text.starts_with("//") {
        Some(text.find('\n').unwrap_or(text.len()))
    } else {
        text.strip_prefix("/*").map(|rest| rest.find("*/").map_or(text.len(), |end| end + 4))
    }
}

fn logical_line(text: &str) -> usize {
    let mut at = 0;
    while let Some(next) = text[at..].chars().next() {
        if next == '\n' && !text[..at].trim_end_matches('\r').ends_with('\\') {
            break;
        }
        at += if next == '"' { quoted(&text[at..], next) } else { comment(&text[at..]).unwrap_or(next.len_utf8()) };
    }
    at
}

fn token(text: &str, first: char) -> usize {
    if first == '"' || first == '\'' {
        return quoted(text, first);
    } else if !first.is_alphanumeric() && first != '_' {
        return if text.starts_with("::") { 2 } else { first.len_utf8() };
    }
    let goes_on = |c: char| c.is_alphanumeric() || c == '_' || c == '\'' && first.is_ascii_digit();
    let length = text.find(|c| !goes_on(c)).unwrap_or(text.len());
    let raw = text[length..].strip_prefix('"').filter(|_| ["R", "LR", "uR", "UR", "u8R"].contains(&&text[..length]));
    let closing = raw.and_then(|rest| Some(format!("){}\"", rest.split_once('(')?.0)));
    closing.and_then(|closing| Some(text.find(&closing)? + closing.len())).unwrap_or(length)
}

/// An unclosed one ends with its line.
fn quoted(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((at, next)) = characters.next() {
        match next {
            '\\' => drop(characters.find(|&(_, escaped)| escaped != '\r')),
            '\n' => return at,
            _ if next == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}
