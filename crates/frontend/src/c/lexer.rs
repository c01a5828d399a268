//! Splits C-family text into tokens. It accepts anything, and never looks at a byte more than a few times.

use memchr::{memchr2, memmem};
use wide::u8x16;

use crate::words::is_word_byte;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    Number,
    String,
    Character,
    Punctuation,
    /// A whole preprocessor line.
    Directive,
    /// The lines of a conditional group that only a build could decide. Their text is the whole line.
    If,
    Elif,
    Else,
    Endif,
    /// Past the last token.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    /// `>` is always a token of its own, so that `>>` can close two templates.
    pub(super) text: &'a str,
    /// Where it is written, or for a token from a macro's definition, where the macro is used.
    pub(super) start: u32,
    pub(super) end: u32,
    /// For an opening bracket, how many tokens on its partner is, once `cursor::link` has run. Otherwise 0.
    pub(super) width: u32,
    pub(super) class: Class,
    pub(super) starts_line: bool,
    /// It named a macro inside that macro's own expansion, so it is never expanded.
    pub(super) spent: bool,
}

impl Token<'_> {
    pub(super) const END: Token<'static> =
        Token { text: "", start: 0, end: 0, width: 0, class: Class::End, starts_line: false, spent: false };

    pub(super) fn is_word(&self) -> bool {
        self.class == Class::Word
    }

    /// Whether a punctuation mark is in the source itself, and not from a macro's definition.
    pub(super) fn is_written(&self) -> bool {
        (self.end - self.start) as usize == self.text.len()
    }

    pub(super) fn is_conditional(&self) -> bool {
        matches!(self.class, Class::If | Class::Elif | Class::Else | Class::Endif)
    }
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a str,
    pub(super) at: usize,
    /// Inside a directive `#` is an operator.
    in_directive: bool,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str, at: usize) -> Lexer<'a> {
        Lexer { text, at, in_directive: false }
    }

    /// For a part of a preprocessor line.
    pub(super) fn of_directive(text: &'a str) -> Lexer<'a> {
        Lexer { text, at: 0, in_directive: true }
    }

    pub(super) fn finish(&mut self) {
        self.at = self.text.len();
    }

    /// Moves to the next brace or directive, much faster than by reading the tokens between.
    pub(super) fn next_landmark(&mut self) -> Option<Token<'a>> {
        let bytes = self.text.as_bytes();
        loop {
            self.at += find_any(bytes.get(self.at..)?, b"{}#/\"'")?;
            match bytes[self.at] {
                b'{' | b'}' => return self.next(),
                b'#' if begins_line(bytes, self.at) => return self.next(),
                b'#' => self.at += 1,
                _ => self.at = skip_comment_or_literal(bytes, self.at),
            }
        }
    }

    /// Returns whether it passed a line break.
    fn skip_space(&mut self) -> bool {
        let (bytes, mut new_line) = (self.text.as_bytes(), false);
        while let Some(&byte) = bytes.get(self.at) {
            match byte {
                b'\n' | b'\r' => (new_line, self.at) = (true, self.at + 1),
                0..=b' ' | b'\\' => self.at += 1,
                b'/' if matches!(bytes.get(self.at + 1), Some(b'/' | b'*')) => self.at = comment_end(bytes, self.at),
                0xEF if bytes[self.at..].starts_with(BYTE_ORDER_MARK) => self.at += BYTE_ORDER_MARK.len(),
                _ => break,
            }
        }
        new_line
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let starts_line = self.skip_space();
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut word = None;
        let (class, end) = match *bytes.get(start)? {
            b'0'..=b'9' => (Class::Number, number_end(bytes, start)),
            b'.' if bytes.get(start + 1).is_some_and(u8::is_ascii_digit) => (Class::Number, number_end(bytes, start)),
            b'"' => (Class::String, literal_end(bytes, start)),
            b'\'' => (Class::Character, literal_end(bytes, start)),
            b'#' if !self.in_directive && begins_line(bytes, start) => (Class::Directive, directive_end(bytes, start)),
            byte if WORD[byte as usize] => {
                let end = word_end(bytes, start);
                match (bytes.get(end), &bytes[start..end]) {
                    (Some(b'"'), b"L" | b"u" | b"U" | b"u8" | b"R" | b"LR" | b"uR" | b"UR" | b"u8R") => {
                        (Class::String, literal_end(bytes, end))
                    }
                    (Some(b'\''), b"L" | b"u" | b"U" | b"u8") => (Class::Character, literal_end(bytes, end)),
                    // These may have been moved out of the word, which as written ends after them.
                    (Some(b'\\'), _) => {
                        word = self.text.get(start..end);
                        (Class::Word, after_continuations(bytes, end))
                    }
                    _ => (Class::Word, end),
                }
            }
            _ => (Class::Punctuation, start + punctuation_length(&bytes[start..])),
        };
        self.at = end;
        let text = word.unwrap_or_else(|| self.text.get(start..end).unwrap_or_default());
        Some(Token { text, start: start as u32, end: end as u32, width: 0, class, starts_line, spent: false })
    }
}

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

const WORD: [bool; 256] = {
    let (mut table, mut byte) = (byte_set(b"$"), 0);
    while byte < 256 {
        table[byte] |= is_word_byte(byte as u8);
        byte += 1;
    }
    table
};

const fn byte_set(members: &[u8]) -> [bool; 256] {
    let (mut table, mut at) = ([false; 256], 0);
    while at < members.len() {
        table[members[at] as usize] = true;
        at += 1;
    }
    table
}

#[inline(always)]
fn find_any(bytes: &[u8], wanted: &[u8; 6]) -> Option<usize> {
    let (chunks, rest) = bytes.as_chunks::<16>();
    for (number, &chunk) in chunks.iter().enumerate() {
        let matches = |all: u8x16, &byte: &u8| all | u8x16::from_array(chunk).simd_eq(u8x16::splat(byte));
        let found = wanted.iter().fold(u8x16::splat(0), matches).to_bitmask();
        if found != 0 {
            return Some(16 * number + found.trailing_zeros() as usize);
        }
    }
    rest.iter().position(|byte| wanted.contains(byte)).map(|at| bytes.len() - rest.len() + at)
}

fn punctuation_length(rest: &[u8]) -> usize {
    match rest {
        [b'<', b'<', b'<' | b'=', ..] | [b'<', b'=', b'>', ..] | [b'.', b'.', b'.', ..] | [b'-', b'>', b'*', ..] => 3,
        [b':', b':', ..] | [b'-', b'>' | b'-', ..] | [b'+', b'+', ..] | [b'<', b'<', ..] | [b'.', b'*', ..] => 2,
        [b'&', b'&', ..] | [b'|', b'|', ..] | [b'#', b'#', ..] => 2,
        [b'=' | b'!' | b'<' | b'>' | b'+' | b'-' | b'*' | b'/' | b'%' | b'&' | b'|' | b'^', b'=', ..] => 2,
        _ => 1,
    }
}

pub(super) fn word_end(bytes: &[u8], start: usize) -> usize {
    bytes[start..].iter().position(|&byte| !WORD[byte as usize]).map_or(bytes.len(), |length| start + length)
}

fn number_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        at = word_end(bytes, at);
        match bytes.get(at) {
            Some(b'.') if bytes.get(at + 1) != Some(&b'.') => at += 1,
            Some(b'+' | b'-') if matches!(bytes[at - 1], b'e' | b'E' | b'p' | b'P') => at += 1,
            Some(b'\'') if bytes.get(at + 1).is_some_and(u8::is_ascii_hexdigit) => at += 1,
            _ => return at,
        }
    }
}

/// Whether only blanks, or the end of a comment, come before `at` on its line.
pub(super) fn begins_line(bytes: &[u8], at: usize) -> bool {
    let blanks = bytes[..at].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t' | 0x0b | 0x0c)).count();
    matches!(&bytes[..at - blanks], [] | [.., b'\n' | b'\r'] | [.., b'*', b'/'] | BYTE_ORDER_MARK)
}

/// If a backslash at `at` ends its line, where the next line starts.
pub(super) fn after_continuation(bytes: &[u8], at: usize) -> Option<usize> {
    let rest = bytes.get(at..)?.strip_prefix(b"\\")?;
    let blanks = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    match rest[blanks..] {
        [b'\r', b'\n', ..] => Some(at + blanks + 3),
        [b'\r' | b'\n', ..] => Some(at + blanks + 2),
        _ => None,
    }
}

pub(super) fn after_continuations(bytes: &[u8], mut at: usize) -> usize {
    while let Some(next) = after_continuation(bytes, at) {
        at = next;
    }
    at
}

fn comment_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 2;
    if bytes[start + 1] == b'*' {
        let close =
            memchr::memchr_iter(b'/', &bytes[at..]).find(|&length| length > 0 && bytes[at + length - 1] == b'*');
        return close.map_or(bytes.len(), |length| at + length + 1);
    }
    while let Some(length) = memchr2(b'\n', b'\r', &bytes[at..]) {
        match after_continuation(bytes, at + length - 1) {
            Some(next) => at = next,
            None => return at + length,
        }
    }
    bytes.len()
}

/// Where a `/*` starts that runs to the end of the text.
pub(super) fn unclosed_comment(bytes: &[u8]) -> Option<usize> {
    let opens = |star: usize| bytes[..star].ends_with(b"/");
    // Few files have a `/*` after their last `*/`, and only those need be read from the start.
    memchr::memrchr_iter(b'*', bytes)
        .find(|&star| opens(star) || bytes.get(star + 1) == Some(&b'/'))
        .filter(|&star| opens(star))?;
    let (mut start, mut end) = (0, 0);
    while let Some(gap) = memchr::memchr3(b'/', b'"', b'\'', &bytes[end..]) {
        start = end + gap;
        end = skip_comment_or_literal(bytes, start);
    }
    bytes[start..end].strip_prefix(b"/*").filter(|inside| !inside.ends_with(b"*/")).map(|_| start)
}

/// A literal that is not closed ends with its line.
fn literal_end(bytes: &[u8], quote: usize) -> usize {
    if let Some(end) = raw_string_end(bytes, quote) {
        return end;
    }
    let mut at = quote + 1;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\\' => at = after_continuation(bytes, at).unwrap_or(at + 2),
            b'\n' | b'\r' => return at,
            _ if byte == bytes[quote] => return at + 1,
            _ => at += 1,
        }
    }
    bytes.len()
}

fn raw_string_end(bytes: &[u8], quote: usize) -> Option<usize> {
    const LONGEST_DELIMITER: usize = 16;
    if bytes[quote] != b'"' || bytes[..quote].last() != Some(&b'R') {
        return None;
    }
    let prefix = bytes[..quote].iter().rev().take(4).take_while(|&&byte| WORD[byte as usize]).count();
    if !matches!(&bytes[quote - prefix..quote], b"R" | b"LR" | b"uR" | b"UR" | b"u8R") {
        return None;
    }
    let rest = &bytes[quote + 1..];
    let open = rest.iter().take(LONGEST_DELIMITER + 1).position(|&byte| byte == b'(')?;
    let close = [b")", &rest[..open], b"\""].concat();
    Some(memmem::find(rest, &close).map_or(bytes.len(), |length| quote + 1 + length + close.len()))
}

/// Calls `visit` with the range of each identifier that is outside comments and literals.
pub(crate) fn each_code_word(text: &str, mut visit: impl FnMut(usize, usize)) {
    const STOPS: [bool; 256] = byte_set(b"/\"'");
    let (bytes, mut at) = (text.as_bytes(), 0);
    while let Some(gap) = bytes[at..].iter().position(|&byte| WORD[byte as usize] | STOPS[byte as usize]) {
        let start = at + gap;
        at = if WORD[bytes[start] as usize] { word_end(bytes, start) } else { skip_comment_or_literal(bytes, start) };
        if WORD[bytes[start] as usize] && !bytes[start].is_ascii_digit() {
            visit(start, at);
        }
    }
}

/// Steps over what a `/`, `"` or `'` begins.
pub(super) fn skip_comment_or_literal(bytes: &[u8], at: usize) -> usize {
    match bytes[at..] {
        [b'/', b'/' | b'*', ..] => comment_end(bytes, at),
        [b'/', ..] => at + 1,
        [b'\'', next, ..] if next.is_ascii_hexdigit() && is_in_number(bytes, at) => at + 1,
        _ => literal_end(bytes, at),
    }
}

/// Tells the quote of `1'000` from that of `L'0'`.
fn is_in_number(bytes: &[u8], quote: usize) -> bool {
    let digits = bytes[..quote].iter().rev().take_while(|&&byte| WORD[byte as usize]).count();
    digits > 0 && (bytes[quote - digits].is_ascii_digit() || bytes[..quote - digits].last() == Some(&b'\''))
}

pub(super) fn directive_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start;
    while let Some(length) = find_any(&bytes[at..], b"\n\r\\/\"'") {
        at += length;
        at = match bytes[at] {
            b'\n' | b'\r' => return at,
            b'\\' => after_continuation(bytes, at).unwrap_or(at + 1),
            _ => skip_comment_or_literal(bytes, at),
        };
    }
    bytes.len()
}

/// `("ifdef", " X")` for `# ifdef X`.
pub(super) fn split_directive(line: &str) -> (&str, &str) {
    let rest = line.get(1..).unwrap_or_default().trim_ascii_start();
    rest.split_at(word_end(rest.as_bytes(), 0))
}

/// The value of an integer literal.
pub(super) fn integer(text: &str) -> Option<i64> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L', 'z', 'Z']).replace('\'', "");
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', _, ..] => (&digits[1..], 8),
        _ => (&digits[..], 10),
    };
    u64::from_str_radix(digits, radix).ok().map(|value| value as i64)
}
