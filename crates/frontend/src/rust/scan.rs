//! Prepares Rust for syn, keeping every offset, and measures how deeply syn will recurse.

use crate::words::is_word_byte;

/// Brackets, operators and keywords that are open at once. A stack overflow inside syn would abort the process.
const MAX_DEPTH: usize = 4000;
/// A token takes up to a few hundred bytes once it is parsed.
const MAX_TOKENS: usize = 1_000_000;
const MAX_KEPT_STRING: usize = 66;

pub(super) struct Scanned {
    pub(super) text: String,
    /// At least as deep as any syntax tree of the text.
    pub(super) depth: usize,
    /// The offset of a bracket with no partner, inside something that was blanked.
    pub(super) damage: Option<usize>,
}

/// Blanks comments, a byte-order mark, a shebang and long strings. For an `outline` it also blanks what declares no
/// item: most function bodies, tables, variants, `extern` blocks, macro definitions and the arguments of attributes.
/// A generated binding goes whole, since it says no more than the foreign declaration inside it.
pub(super) fn scan(source: &str, outline: bool) -> Result<Scanned, String> {
    let mut scanner = Scanner { text: source.as_bytes().to_vec(), outline, ..Scanner::default() };
    scanner.preamble();
    while let Some(&byte) = scanner.text.get(scanner.at) {
        scanner.token(byte);
        if scanner.outer.len() > MAX_DEPTH {
            break;
        }
    }
    let Scanner { text, mut group, outer, damage, .. } = scanner;
    outer.into_iter().rev().for_each(|parent| group = parent.around(&group));
    if group.deepest > MAX_DEPTH {
        return Err(format!("code nests or chains more than {MAX_DEPTH} brackets and operators"));
    }
    if group.tokens > MAX_TOKENS {
        return Err(format!("more than {MAX_TOKENS} tokens to parse at once"));
    }
    let text = String::from_utf8(text).map_err(|error| error.to_string())?;
    Ok(Scanned { text, depth: group.deepest, damage })
}

#[derive(Default)]
struct Scanner {
    text: Vec<u8>,
    at: usize,
    outline: bool,
    group: Group,
    outer: Vec<Group>,
    last: Last,
    damage: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Last {
    #[default]
    Operator,
    Word,
    /// A literal or a closing parenthesis, after which `<` compares.
    Value,
    Brace,
    Fn,
    Extern,
    Hash,
}

/// The inside of one pair of brackets.
#[derive(Default)]
struct Group {
    start: usize,
    /// Just after the last `;` or `}`.
    item_start: usize,
    closer: u8,
    /// Tokens since the start of the statement, arm or element, each of which could nest the rest.
    run: usize,
    deepest: usize,
    tokens: usize,
    /// Open `<` and `|`, inside which a comma ends nothing.
    angles: usize,
    in_parameters: bool,
    /// The next braces are a function's or a macro's body.
    expects_body: bool,
    /// Where the last function's name starts and ends.
    name: (usize, usize),
    part: Part,
    role: Role,
    has_items: bool,
    is_damaged: bool,
    /// It declares a foreign function named like the one around it, as generated bindings do by the thousand.
    is_binding: bool,
}

/// How far a `static`, `const` or `type` has been read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    None,
    Type,
    Value,
    Alias,
    /// Where its `where` starts.
    Bounds(usize),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Role {
    #[default]
    Other,
    Attribute,
    /// Blanked in an outline unless it declares items.
    Body,
    /// Always blanked in an outline.
    Unread,
}

impl Group {
    fn around(mut self, inner: &Group) -> Group {
        self.deepest = self.deepest.max(self.run + 1 + inner.deepest);
        self.tokens += inner.tokens;
        self.has_items |= inner.has_items;
        self.is_damaged |= inner.is_damaged;
        self.is_binding |= inner.is_binding && inner.role != Role::Body;
        self
    }

    fn lengthen(&mut self) {
        self.run += 1;
        self.deepest = self.deepest.max(self.run);
    }

    fn restart(&mut self) {
        (self.run, self.angles, self.in_parameters) = (0, 0, false);
    }
}

impl Scanner {
    fn rest(&self) -> &[u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn blank(&mut self, length: usize) {
        self.text[self.at..self.at + length].fill(b' ');
        self.at += length;
    }

    fn blank_line(&mut self) {
        self.blank(memchr::memchr2(b'\n', b'\r', self.rest()).unwrap_or(self.rest().len()));
    }

    fn preamble(&mut self) {
        if self.rest().starts_with("\u{feff}".as_bytes()) {
            self.blank(3);
        }
        if self.rest().strip_prefix(b"#!").is_some_and(|rest| !rest.trim_ascii_start().starts_with(b"[")) {
            self.blank_line();
        }
    }

    fn token(&mut self, byte: u8) {
        match (byte, self.text.get(self.at + 1)) {
            (b' ' | b'\t' | b'\n' | b'\r', _) => return self.at += 1,
            (b'/', Some(b'/')) => return self.blank_line(),
            (b'/', Some(b'*')) => return self.comment(),
            _ => self.group.tokens += 1,
        }
        self.last = match byte {
            b'"' => self.string(None),
            b'\'' => self.character(),
            b'(' | b'[' | b'{' => self.open(byte),
            b')' | b']' | b'}' => self.close(byte),
            _ if is_word_byte(byte) => self.word(),
            _ => self.sign(byte),
        };
    }

    fn comment(&mut self) {
        let (rest, mut length, mut open) = (self.rest(), 2, 1);
        while open > 0 && length < rest.len() {
            let step = isize::from(rest[length..].starts_with(b"/*")) - isize::from(rest[length..].starts_with(b"*/"));
            open += step;
            length += 1 + step.unsigned_abs();
        }
        self.damage = self.damage.or((open > 0).then_some(self.at));
        self.blank(length);
    }

    /// A raw string has its number of hashes.
    fn string(&mut self, hashes: Option<usize>) -> Last {
        let (start, closer) = (self.at + 1, hashes.unwrap_or(0));
        self.at = start;
        while let Some(found) = memchr::memchr2(b'"', b'\\', self.rest()) {
            self.at += found + 1;
            if self.text[self.at - 1] == b'\\' {
                self.at += usize::from(hashes.is_none());
            } else if self.rest().iter().take(closer).take_while(|&&byte| byte == b'#').count() == closer {
                let content = &mut self.text[start..self.at - 1];
                if content.len() > MAX_KEPT_STRING || content.contains(&b'\r') {
                    content.fill(b' ');
                }
                self.at += closer;
                return if self.last == Last::Extern { Last::Extern } else { Last::Value };
            }
        }
        self.at = self.text.len();
        Last::Value
    }

    fn character(&mut self) -> Last {
        let rest = self.rest();
        let word = rest[1..].iter().take_while(|&&byte| is_word_byte(byte)).count();
        self.at += match rest {
            [_, b'\\', _, tail @ ..] => 4 + tail.iter().take(10).position(|&byte| byte == b'\'').unwrap_or(0),
            [_, _, b'\'', ..] => 3,
            _ => 1 + word + usize::from(rest.get(1 + word) == Some(&b'\'')),
        };
        Last::Operator
    }

    fn word(&mut self) -> Last {
        let start = self.at;
        self.at += self.rest().iter().take_while(|&&byte| is_word_byte(byte)).count();
        let (word, group) = (&self.text[start..self.at], &mut self.group);
        if self.last == Last::Brace && !matches!(word, b"else" | b"as" | b"in") {
            group.restart();
        }
        if self.last == Last::Fn {
            (group.expects_body, group.has_items) = (true, true);
            group.name = (start, self.at);
            let is_same = |outer: &Group| &self.text[outer.name.0..outer.name.1] == word;
            group.is_binding |= group.role == Role::Unread && self.outer.iter().rev().take(3).any(is_same);
        }
        match word {
            b"r" | b"br" | b"cr" => {
                let hashes = self.rest().iter().take_while(|&&byte| byte == b'#').count();
                if self.rest().get(hashes) == Some(&b'"') {
                    self.at += hashes;
                    return self.string(Some(hashes));
                }
            }
            b"fn" => return Last::Fn,
            b"extern" => return Last::Extern,
            b"macro_rules" => group.expects_body = true,
            b"const" => group.part = Part::Type,
            b"static" => (group.part, group.has_items) = (Part::Type, true),
            b"enum" => (group.expects_body, group.has_items) = (true, true),
            b"struct" | b"use" => (group.part, group.has_items) = (Part::None, true),
            b"type" => (group.part, group.has_items) = (Part::Alias, true),
            b"where" if group.part == Part::Alias => group.part = Part::Bounds(start),
            b"return" | b"break" | b"yield" | b"become" | b"if" | b"else" | b"match" | b"while" | b"for" | b"in"
            | b"let" | b"as" | b"move" | b"async" | b"box" | b"impl" | b"dyn" => {
                group.lengthen();
                return Last::Operator;
            }
            [b'0'..=b'9', ..] => return Last::Value,
            _ => {}
        }
        Last::Word
    }

    fn sign(&mut self, byte: u8) -> Last {
        let (next, group) = (self.text.get(self.at + 1).copied(), &mut self.group);
        let follows_value = matches!(self.last, Last::Word | Last::Value);
        self.at += 1;
        match (byte, next) {
            (b'#', _) => {
                if self.last == Last::Brace {
                    group.restart();
                }
                return Last::Hash;
            }
            (b'!', _) if self.last == Last::Hash => return Last::Hash,
            (b';', _) => {
                group.restart();
                (group.expects_body, group.part, group.item_start) = (false, Part::None, self.at);
            }
            (b',', _) if group.angles == 0 && !group.in_parameters => group.restart(),
            (b',', _) => return Last::Operator,
            (b'=', Some(b'>')) => {
                group.restart();
                self.at += 1;
            }
            (b'=', _) if group.angles == 0 => match group.part {
                Part::Type => group.part = Part::Value,
                Part::Alias => group.part = Part::None,
                // The compiler still takes `type A<'a> where Self: 'a = B;` in an `impl` or a trait, and syn does not.
                Part::Bounds(start) => {
                    self.text[start..self.at - 1].fill(b' ');
                    group.part = Part::None;
                }
                Part::None | Part::Value => {}
            },
            (b'-', Some(b'>')) | (b':', Some(b':')) => self.at += 1,
            (b'|', Some(b'|')) if !group.in_parameters => self.at += 1,
            (b'<', Some(b'<')) if self.last == Last::Value => self.at += 1,
            (b'|', _) => group.in_parameters = !group.in_parameters && !follows_value,
            (b'<', _) if self.last != Last::Value => group.angles += 1,
            (b'>', _) => group.angles = group.angles.saturating_sub(1),
            _ => {}
        }
        group.lengthen();
        if byte == b'?' { Last::Value } else { Last::Operator }
    }

    fn open(&mut self, byte: u8) -> Last {
        let (closer, role) = match (byte, self.last) {
            (b'(', Last::Word) if self.group.role == Role::Attribute => (b')', Role::Unread),
            (b'(', _) => (b')', Role::Other),
            (b'[', Last::Operator) if self.group.part == Part::Value => (b']', Role::Body),
            (b'[', Last::Hash) => (b']', Role::Attribute),
            (b'[', _) => (b']', Role::Other),
            (_, Last::Extern) => (b'}', Role::Unread),
            _ if self.group.angles == 0 && std::mem::take(&mut self.group.expects_body) => (b'}', Role::Body),
            _ => (b'}', Role::Other),
        };
        self.at += 1;
        self.outer.push(std::mem::replace(&mut self.group, Group { start: self.at, closer, role, ..Group::default() }));
        Last::Operator
    }

    fn close(&mut self, byte: u8) -> Last {
        // Braces are trusted over other brackets, so that a half-typed call costs only its function.
        while byte == b'}' && self.group.closer != byte && !self.outer.is_empty() {
            self.damage.get_or_insert(self.group.start - 1);
            self.group.is_damaged = true;
            self.pop();
        }
        self.at += 1;
        if self.group.closer != byte {
            self.damage.get_or_insert(self.at - 1);
            self.group.is_damaged = true;
            return Last::Value;
        }
        let Group { start, role, has_items, is_damaged, is_binding, .. } = self.group;
        if self.outline && (role == Role::Unread || role == Role::Body && (!has_items || is_damaged || is_binding)) {
            self.text[start..self.at - 1].fill(b' ');
            self.group = Group { is_binding: is_binding && role == Role::Unread, ..Group::default() };
        }
        self.pop();
        if byte == b'}' {
            let item_start = std::mem::replace(&mut self.group.item_start, self.at).max(self.group.start);
            if self.outline && is_binding && role == Role::Body {
                self.text[item_start..self.at].fill(b' ');
            }
        }
        if role != Role::Attribute {
            self.group.lengthen();
        }
        match (byte, role) {
            (b'}', _) => Last::Brace,
            (_, Role::Attribute) => Last::Operator,
            _ => Last::Value,
        }
    }

    fn pop(&mut self) {
        if let Some(parent) = self.outer.pop() {
            self.group = parent.around(&self.group);
        }
    }
}
