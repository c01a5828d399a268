//! Splits Python into statements and tokens, far faster than a parser and whatever state the code is in.

use std::ops::Range;

use gpulint_ir::Dialect;

use super::notebook::Escape;
use crate::words::is_word_byte;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Word,
    Number,
    String,
    Open,
    Close,
    Sign,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) class: Class,
    pub(super) text: &'a str,
    /// Where it stands in the file, whose text there is another if the token was made up.
    pub(super) start: u32,
    pub(super) end: u32,
}

impl<'a> Token<'a> {
    /// A made-up token that stands in this one's place.
    pub(super) fn respelt(&self, text: &'a str) -> Token<'a> {
        let class = match text.as_bytes() {
            [b'(' | b'[' | b'{'] => Class::Open,
            [b')' | b']' | b'}'] => Class::Close,
            [b'0'..=b'9', ..] => Class::Number,
            [first, ..] if is_word_byte(*first) => Class::Word,
            _ => Class::Sign,
        };
        Token { class, text, ..*self }
    }
}

/// What a statement of Cython's is, where its Python spelling does not say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    /// The header of a `cdef class`.
    ExtensionType,
    /// That of a struct or union.
    Struct,
    /// `name: T`, where the name is a type's.
    Typedef,
    /// Only the string that names the file.
    Include,
    /// Only a function's name, and the string that gives its name in C.
    Renaming,
}

/// A simple statement, or the header of a compound one up to its colon. It has at least one token.
pub(super) struct Statement<'s, 'a> {
    /// How many blocks it is in.
    pub(super) level: usize,
    pub(super) tokens: &'s [Token<'a>],
    /// Where it is written.
    pub(super) range: Range<u32>,
    /// It leaves a bracket or a string open.
    pub(super) broken: bool,
    pub(super) form: Form,
}

/// As in CPython.
const MAX_INDENTS: usize = 100;
const MAX_NESTED_STRINGS: usize = 32;
const MAX_STATEMENT_TOKENS: usize = 2_000_000;

const COMPOUND: [&str; 12] =
    ["if", "elif", "else", "for", "while", "try", "except", "finally", "with", "def", "class", "async"];

const COMPOUND_IN_CYTHON: [&str; 6] = ["cdef", "cpdef", "ctypedef", "IF", "ELIF", "ELSE"];

/// Calls `visit` with each statement in a range of the text, as it is written.
pub(super) fn statements<'a>(
    text: &'a str,
    range: Range<usize>,
    dialect: Dialect,
    mut visit: impl FnMut(&Statement<'_, 'a>),
) -> Result<(), String> {
    let mut lexer = Lexer { text: &text[..range.end], at: range.start, dialect, broken: false };
    if text[range].starts_with('\u{feff}') {
        lexer.at += '\u{feff}'.len_utf8();
    }
    // IPython takes away the indentation that a cell starts with.
    let (mut tokens, mut indents) = (Vec::new(), if dialect == Dialect::Notebook { Vec::new() } else { vec![0] });
    while lexer.at < lexer.text.len() {
        let indent = lexer.indent();
        lexer.line(&mut tokens, indent)?;
        if tokens.is_empty() {
            continue;
        }
        indents.truncate(indents.partition_point(|&outer| outer < indent));
        indents.push(indent);
        if indents.len() > MAX_INDENTS {
            return Err(format!("indented more than {MAX_INDENTS} levels deep"));
        }
        let (mut level, mut rest, broken) = (indents.len() - 1, &tokens[..], lexer.broken);
        let mut visit = |level, tokens: &[Token<'a>]| {
            let range = tokens[0].start..tokens[tokens.len() - 1].end;
            visit(&Statement { level, tokens, range, broken, form: Form::Plain });
        };
        let is_compound = COMPOUND.contains(&rest[0].text)
            || dialect == Dialect::Cython && COMPOUND_IN_CYTHON.contains(&rest[0].text);
        if let Some(colon) = is_compound.then(|| header_end(rest)).flatten() {
            visit(level, &rest[..=colon]);
            (level, rest) = (level + 1, &rest[colon + 1..]);
        }
        // `case 1: a(); b()` cannot be told from an annotation here, so it stays whole.
        let whole = rest.first().is_some_and(|first| first.text == "case");
        for tokens in rest.split(|token| token.text == ";" && !whole).filter(|tokens| !tokens.is_empty()) {
            visit(level, tokens);
        }
    }
    Ok(())
}

/// The tokens in each replacement field of an f-string, up to its format specification.
pub(super) fn replacement_fields(literal: Token<'_>) -> Vec<Vec<Token<'_>>> {
    let (text, mut fields) = (literal.text, Vec::new());
    let lexer = |at, end| Lexer { text: &text[..end], at, dialect: Dialect::Plain, broken: false };
    let mut read = |code: Range<usize>| {
        // From its brace on, so that a line break does not end it.
        let mut tokens = Vec::new();
        if lexer(code.start, code.end).line(&mut tokens, 0).is_ok() {
            let placed = |it: &Token<'_>| (literal.start + it.start, literal.start + it.end);
            tokens.iter_mut().for_each(|token| (token.start, token.end) = placed(token));
            fields.push(tokens.split_off(1));
        }
    };
    // The lexer has already been through it, so this cannot fail.
    if !text.starts_with(['"', '\'']) {
        let _ = lexer(0, text.len()).word_or_string(0, &mut read);
    }
    fields
}

fn header_end(tokens: &[Token]) -> Option<usize> {
    let mut lambdas = 0;
    outermost(tokens).find(|&at| {
        match tokens[at].text {
            "lambda" => lambdas += 1,
            ":" if lambdas == 0 => return true,
            ":" => lambdas -= 1,
            _ => {}
        }
        false
    })
}

/// The positions of the tokens that no bracket encloses, outermost brackets included.
pub(super) fn outermost<'s>(tokens: &'s [Token]) -> impl Iterator<Item = usize> + 's {
    let mut depth = 0usize;
    (0..tokens.len()).filter(move |&at| {
        depth = depth.saturating_sub(usize::from(tokens[at].class == Class::Close));
        let outside = depth == 0;
        depth += usize::from(tokens[at].class == Class::Open);
        outside
    })
}

pub(super) fn find(tokens: &[Token], text: &str) -> Option<usize> {
    outermost(tokens).find(|&at| tokens[at].text == text)
}

/// The non-empty runs between the outermost separators.
pub(super) fn split<'s, 'a>(tokens: &'s [Token<'a>], separator: &str) -> Vec<&'s [Token<'a>]> {
    let mut start = 0;
    let ends = outermost(tokens).filter(|&at| tokens[at].text == separator).chain([tokens.len()]);
    ends.map(|end| &tokens[std::mem::replace(&mut start, end + 1)..end]).filter(|run| !run.is_empty()).collect()
}

/// What is inside the bracket that `tokens` starts with, and what follows it.
pub(super) fn bracketed<'s, 'a>(tokens: &'s [Token<'a>], open: &str) -> Option<(&'s [Token<'a>], &'s [Token<'a>])> {
    tokens.first().filter(|first| first.text == open)?;
    let close = outermost(tokens).nth(1)?;
    Some((&tokens[1..close], &tokens[close + 1..]))
}

/// The segments of the `a.b.c` that `tokens` starts with, and what follows it.
pub(super) fn dotted<'s, 'a>(mut tokens: &'s [Token<'a>]) -> (Vec<&'a str>, &'s [Token<'a>]) {
    let mut segments = Vec::new();
    while let [word @ Token { class: Class::Word, .. }, rest @ ..] = tokens {
        segments.push(word.text);
        match rest {
            [Token { text: ".", .. }, rest @ ..] => tokens = rest,
            _ => return (segments, rest),
        }
    }
    (segments, tokens)
}

/// Whether a magic or a shell command may follow: as a statement, or as the value of an assignment.
fn takes_escape(before: &[Token]) -> bool {
    before.last().is_none_or(|last| last.text == "=")
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
    dialect: Dialect,
    broken: bool,
}

impl<'a> Lexer<'a> {
    fn peek(&self, ahead: usize) -> Option<u8> {
        self.text.as_bytes().get(self.at + ahead).copied()
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
    }

    fn indent(&mut self) -> usize {
        let mut column = 0;
        loop {
            column = match self.peek(0) {
                Some(b' ') => column + 1,
                Some(b'\t') => column / 8 * 8 + 8,
                Some(b'\x0c') => 0,
                _ => return column,
            };
            self.at += 1;
        }
    }

    /// Reads one logical line.
    fn line(&mut self, tokens: &mut Vec<Token<'a>>, indent: usize) -> Result<(), String> {
        tokens.clear();
        self.broken = false;
        let mut depth = 0usize;
        while let Some(byte) = self.peek(0) {
            let start = self.at;
            self.at += 1;
            let class = match byte {
                b' ' | b'\t' | b'\x0c' => continue,
                b'\n' | b'\r' if depth == 0 || self.starts_statement(self.at, indent) => break,
                b'\n' | b'\r' => continue,
                b'#' => {
                    self.at += memchr::memchr2(b'\n', b'\r', self.rest()).unwrap_or(self.rest().len());
                    continue;
                }
                b'\\' if matches!(self.peek(0), Some(b'\n' | b'\r')) => {
                    self.at += 1 + usize::from(self.rest().starts_with(b"\r\n"));
                    continue;
                }
                b'%' | b'!' | b'?' if self.dialect == Dialect::Notebook && depth == 0 && takes_escape(tokens) => {
                    match Escape::at(&self.text.as_bytes()[start..]) {
                        Escape::Prefix(length) => self.at = start + length,
                        Escape::Whole(length) => {
                            self.at = start + length;
                            tokens.push(Token {
                                class: Class::Sign,
                                text: "...",
                                start: start as u32,
                                end: self.at as u32,
                            });
                        }
                    }
                    continue;
                }
                b'(' | b'[' | b'{' => {
                    depth += 1;
                    Class::Open
                }
                b')' | b']' | b'}' => {
                    self.broken |= depth == 0;
                    depth = depth.saturating_sub(1);
                    Class::Close
                }
                b'0'..=b'9' => {
                    self.number(start);
                    Class::Number
                }
                _ if is_word_byte(byte) || matches!(byte, b'"' | b'\'') => {
                    self.at = start;
                    self.word_or_string(0, &mut drop)?
                }
                _ => {
                    let doubled = matches!(byte, b'*' | b'/' | b'<' | b'>') && self.peek(0) == Some(byte);
                    self.at += usize::from(doubled || matches!(byte, b'-' | b'<') && self.peek(0) == Some(b'>'));
                    self.at += usize::from(self.peek(0) == Some(b'=') && byte != b',');
                    Class::Sign
                }
            };
            tokens.push(Token { class, text: &self.text[start..self.at], start: start as u32, end: self.at as u32 });
            if tokens.len() > MAX_STATEMENT_TOKENS {
                return Err(format!("a statement has more than {MAX_STATEMENT_TOKENS} tokens"));
            }
        }
        // `name?` asks IPython for help.
        if let (Dialect::Notebook, &[first, .., Token { text: "?", .. }]) = (self.dialect, &tokens[..]) {
            *tokens = vec![first.respelt("...")];
        }
        self.broken |= depth > 0;
        Ok(())
    }

    /// Whether a line cannot be inside brackets, so that a forgotten one does not swallow the file.
    fn starts_statement(&self, line: usize, indent: usize) -> bool {
        let mut ahead = Lexer { at: line, ..*self };
        let (column, rest) = (ahead.indent(), ahead.rest());
        match &rest[..rest.iter().take_while(|&&byte| is_word_byte(byte)).count()] {
            b"def" | b"class" | b"return" | b"import" | b"try" | b"except" | b"finally" | b"while" | b"with" => true,
            b"cdef" | b"cpdef" | b"ctypedef" => self.dialect == Dialect::Cython,
            b"async" => rest.starts_with(b"async def "),
            _ => column < indent && matches!(rest, [b'@', next, ..] if is_word_byte(*next)),
        }
    }

    fn number(&mut self, start: usize) {
        self.skip_while(|byte| is_word_byte(byte) || byte == b'.');
        let written = &self.text[start..self.at];
        let has_exponent = written.ends_with(['e', 'E']) && !written.contains(['x', 'X']);
        // `1if x else 2`.
        if let Some(keyword) = ["if", "else", "for", "or", "and", "in"].iter().find(|&it| written.ends_with(it)) {
            self.at -= keyword.len();
        } else if has_exponent && matches!(self.peek(0), Some(b'+' | b'-')) {
            self.at += 1;
            self.skip_while(is_word_byte);
        }
    }

    /// `field` is given the code of each replacement field, with its opening brace.
    fn word_or_string(&mut self, nesting: usize, field: &mut dyn FnMut(Range<usize>)) -> Result<Class, String> {
        let start = self.at;
        self.skip_while(is_word_byte);
        let prefix = &self.text.as_bytes()[start..self.at];
        let is_prefix = || prefix.len() <= 2 && prefix.iter().all(|byte| b"rbuftRBUFT".contains(byte));
        let Some(quote @ (b'"' | b'\'')) = self.peek(0) else { return Ok(Class::Word) };
        if !is_prefix() {
            return Ok(Class::Word);
        }
        if nesting > MAX_NESTED_STRINGS {
            return Err(format!("f-strings are nested more than {MAX_NESTED_STRINGS} deep"));
        }
        self.string(quote, prefix.iter().any(|byte| b"ftFT".contains(byte)), nesting, field)?;
        Ok(Class::String)
    }

    fn string(
        &mut self,
        quote: u8,
        formatted: bool,
        nesting: usize,
        field: &mut dyn FnMut(Range<usize>),
    ) -> Result<(), String> {
        let triple = [quote; 3];
        let closer = if self.rest().starts_with(&triple) { &triple[..] } else { &triple[..1] };
        self.at += closer.len();
        // For each open bracket of an f-string, whether its format specification has begun.
        let (mut fields, mut opened): (Vec<bool>, _) = (Vec::new(), 0);
        loop {
            if !formatted && closer.len() == 3 {
                self.at += memchr::memchr2(quote, b'\\', self.rest()).unwrap_or(self.rest().len());
            }
            let Some(byte) = self.peek(0) else { break };
            let in_code = fields.last() == Some(&false);
            if in_code && (is_word_byte(byte) || matches!(byte, b'"' | b'\'')) {
                self.word_or_string(nesting + 1, &mut drop)?;
                continue;
            }
            if byte == quote && self.rest().starts_with(closer) {
                self.at += closer.len();
                return Ok(());
            }
            if fields.is_empty() {
                opened = self.at;
            } else if fields == [false] && matches!(byte, b':' | b'}') && !self.text[..opened].ends_with("\\N") {
                field(opened..self.at);
            }
            match byte {
                b'\n' | b'\r' if closer.len() == 1 && (!in_code || self.broken) => break,
                b'\n' | b'\r' if in_code && self.starts_statement(self.at + 1, 0) => break,
                b'\\' if self.rest().starts_with(b"\\\r\n") => self.at += 2,
                b'\\' if self.peek(1).is_some_and(|next| next != b'{' && next != b'}') => self.at += 1,
                b'{' if formatted && fields.is_empty() && self.peek(1) == Some(b'{') => self.at += 1,
                b'{' if formatted => fields.push(false),
                b'(' | b'[' if in_code => fields.push(false),
                b':' if fields.len() == 1 => fields[0] = true,
                b')' | b']' if !in_code => {}
                b'}' | b')' | b']' => drop(fields.pop()),
                _ => {}
            }
            self.at += 1;
        }
        self.broken = true;
        Ok(())
    }
}
