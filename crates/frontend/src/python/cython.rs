//! Respells Cython's statements as Python's, so that one outline and one translator serve both.
//!
//! | Cython | Python |
//! |---|---|
//! | `cdef T* a = x, b` | `a: __pointer__[T] = x` and `b: T` |
//! | `cdef T f(U x) except -1 nogil:` | `def f(x: U) -> T:` |
//! | `cdef class A(B):`, `cdef struct A:` | `class A(B):`, `class A:` |
//! | `cimport`, `IF`, `DEF a = 1`, `with nogil:` | `import`, `if`, `a = 1`, `if 1:` |
//! | Prototypes, enumerations and `cdef extern` blocks | `pass` |
//!
//! A made-up token stands where the token that gave rise to it is written.

mod declarations;
mod expressions;

use std::ops::Range;

use gpulint_ir::Dialect;

use super::lex::{self, Class, Form, Statement, Token};
pub(super) use declarations::{ARRAY, POINTER};
use declarations::{Declarator, Failure, Signature};
pub(super) use expressions::{NEW, respell};

/// The words that may come between `cdef` and what it declares.
const MODIFIERS: [&str; 7] = ["public", "api", "readonly", "inline", "static", "extern", "packed"];

/// With `is_function`, the range is one function's definition.
pub(super) fn statements<'a>(
    text: &'a str,
    range: Range<usize>,
    is_function: bool,
    visit: impl FnMut(&Statement<'_, 'a>),
) -> Result<(), String> {
    let mut reader = Reader { visit, open: Vec::new(), is_function, level: 0, range: 0..0, broken: false };
    lex::statements(text, range, Dialect::Cython, |statement| reader.statement(statement))
}

enum Block<'a> {
    Function(Failure<'a>),
    Class,
    Try,
    /// `cdef:`, whose statements all declare.
    Declarations,
    /// The members of a struct or union.
    Members,
    /// `property name:`, which holds `__get__` and its kin.
    Property(&'a str),
    Extern,
    /// It defines nothing that can hold or release a handle.
    Dropped,
}

struct Reader<'a, V> {
    visit: V,
    /// The blocks that change what a statement means, each with the level of its header.
    open: Vec<(usize, Block<'a>)>,
    /// The next statement is a function's header, which has no `cdef` of its own if it lies in a `cdef:` block.
    is_function: bool,
    /// These describe the statement being read, and go to all that it becomes.
    level: usize,
    range: Range<u32>,
    broken: bool,
}

fn is_header(tokens: &[Token]) -> bool {
    tokens.last().is_some_and(|last| last.text == ":")
}

impl<'a, V: FnMut(&Statement<'_, 'a>)> Reader<'a, V> {
    fn emit(&mut self, form: Form, tokens: &[Token<'a>]) {
        (self.visit)(&Statement { level: self.level, tokens, range: self.range.clone(), broken: self.broken, form });
    }

    fn pass(&mut self, at: Token<'a>) {
        self.emit(Form::Plain, &[at.respelt("pass")]);
    }

    fn statement(&mut self, statement: &Statement<'_, 'a>) {
        self.open.truncate(self.open.partition_point(|(level, _)| *level < statement.level));
        let dissolved = self.open.iter().filter(|(_, block)| matches!(block, Block::Declarations | Block::Property(_)));
        (self.level, self.range) = (statement.level - dissolved.count(), statement.range.clone());
        self.broken = statement.broken;
        let (tokens, is_function) = (statement.tokens, std::mem::take(&mut self.is_function));
        let is_conditional = matches!(tokens[0].text, "IF" | "ELIF" | "ELSE") && is_header(tokens);
        let opened = match (self.open.last().map(|(_, block)| block), tokens) {
            (Some(Block::Dropped), _) => None,
            (Some(Block::Extern), _) if is_conditional => None,
            (Some(Block::Extern), _) => self.external(tokens),
            (_, [first, rest @ ..]) if is_conditional => {
                let keyword = ["if", "elif", "else"].into_iter().find(|it| it.eq_ignore_ascii_case(first.text));
                self.code(&[first.respelt(keyword.unwrap_or("if"))], rest);
                None
            }
            (_, [Token { text: "cdef" | "cpdef" | "ctypedef", .. }, rest @ ..]) => self.declaration(tokens[0], rest),
            (_, [Token { text: "def", .. }, ..] | [Token { text: "async", .. }, Token { text: "def", .. }, ..]) => {
                Some(self.definition(tokens))
            }
            (_, [Token { class: Class::String, .. }] | [Token { text: "pass" | "@", .. }, ..]) => self.plain(tokens),
            (Some(Block::Declarations | Block::Members), _) => self.declaration(tokens[0], tokens),
            _ if is_function => self.declaration(tokens[0], tokens),
            _ => self.plain(tokens),
        };
        self.open.extend(opened.map(|block| (statement.level, block)));
    }

    /// Emits the tokens of `head` as they are, and then an expression.
    fn code(&mut self, head: &[Token<'a>], rest: &[Token<'a>]) {
        let mut tokens = head.to_vec();
        respell(rest, &mut tokens);
        if tokens.is_empty() {
            self.broken = true;
            tokens.extend_from_slice(rest);
        }
        self.emit(Form::Plain, &tokens);
    }

    fn plain(&mut self, tokens: &[Token<'a>]) -> Option<Block<'a>> {
        let (first, rest) = (tokens[0], &tokens[1..]);
        match (first.text, rest) {
            ("DEF", [Token { class: Class::Word, .. }, ..]) => self.code(&[], rest),
            ("include", [Token { class: Class::String, .. }]) => self.emit(Form::Include, rest),
            ("property", [name @ Token { class: Class::Word, .. }, Token { text: ":", .. }]) => {
                self.pass(first);
                return Some(Block::Property(name.text));
            }
            ("cimport" | "from", _) => {
                let respelt =
                    |token: &Token<'a>| if token.text == "cimport" { token.respelt("import") } else { *token };
                self.emit(Form::Plain, &Vec::from_iter(tokens.iter().map(respelt)));
            }
            ("with", [items @ .., colon]) if is_header(rest) => self.with(first, items, *colon),
            ("for", [_, Token { text: "from", .. }, bounds @ .., colon]) if is_header(rest) => {
                let head = [first, rest[0], rest[1].respelt("in"), rest[1].respelt("range"), rest[1].respelt("(")];
                let bounds = bounds.iter().map(|token| if token.text == "by" { token.respelt(",") } else { *token });
                self.code(&head, &Vec::from_iter(bounds.chain([colon.respelt(")"), *colon])));
            }
            ("return", _) if self.failure().is_some_and(|failure| failure.is_signalled_by(rest)) => {
                self.code(&[first.respelt("raise")], rest);
            }
            // The exception is printed, and the caller gets zero.
            ("raise", _) if matches!(self.failure(), Some(Failure::Swallowed)) => {
                self.emit(Form::Plain, &[first.respelt("return"), tokens[rest.len()].respelt("0")]);
            }
            _ => self.code(&[], tokens),
        }
        match first.text {
            "try" => Some(Block::Try),
            "class" => Some(Block::Class),
            _ => None,
        }
    }

    /// How the function that is being read fails. `None` inside a `try`, which comes first.
    fn failure(&self) -> Option<&Failure<'a>> {
        match self.open.last()? {
            (_, Block::Function(failure)) => Some(failure),
            _ => None,
        }
    }

    /// Letting go of the interpreter's lock, or taking it, changes nothing that is followed.
    fn with(&mut self, keyword: Token<'a>, items: &[Token<'a>], colon: Token<'a>) {
        let is_lock =
            |item: &&[Token]| matches!(lex::dotted(item).0[..], ["gil" | "nogil"] | ["cython", "gil" | "nogil"]);
        let mut kept = Vec::new();
        for item in lex::split(items, ",").into_iter().filter(|item| !is_lock(item)) {
            kept.extend((!kept.is_empty()).then(|| item[0].respelt(",")));
            kept.extend_from_slice(item);
        }
        if kept.is_empty() {
            return self.emit(Form::Plain, &[keyword.respelt("if"), keyword.respelt("1"), colon]);
        }
        kept.push(colon);
        self.code(&[keyword], &kept);
    }

    /// A statement in a `cdef extern` block. All that matters there is a function's name in C.
    fn external(&mut self, tokens: &[Token<'a>]) -> Option<Block<'a>> {
        if let Some(Signature { name, c_name: Some(c_name), .. }) = Signature::read(tokens) {
            self.level = self.open.last().map_or(0, |(level, _)| *level).min(self.level);
            self.emit(Form::Renaming, &[name, c_name]);
        }
        is_header(tokens).then_some(Block::Dropped)
    }

    /// What follows `cdef`, `cpdef` or `ctypedef`, or a line of a block that declares.
    fn declaration(&mut self, keyword: Token<'a>, mut tokens: &[Token<'a>]) -> Option<Block<'a>> {
        let is_extern = matches!(tokens, [Token { text: "extern", .. }, Token { text: "from", .. }, ..]);
        while let [first, Token { class: Class::Word | Class::Open, .. } | Token { text: ":", .. }, ..] = tokens
            && MODIFIERS.contains(&first.text)
        {
            tokens = &tokens[1..];
        }
        let (form, block) = match tokens {
            _ if is_extern => (None, Block::Extern),
            [Token { text: ":", .. }] | [Token { text: "nogil", .. }, Token { text: ":", .. }] => {
                (None, Block::Declarations)
            }
            [Token { text: "class", .. }, _, ..] => (Some(Form::ExtensionType), Block::Class),
            [Token { text: "struct" | "union", .. }, _, ..] => (Some(Form::Struct), Block::Members),
            [Token { text: "enum" | "fused" | "cppclass", .. }, ..] => (None, Block::Dropped),
            _ => return self.function_or_variables(keyword, tokens),
        };
        match (form, tokens) {
            (Some(form), [kind, name, rest @ .., colon]) if is_header(tokens) => {
                let bases = lex::bracketed(rest, "(").map_or(&[][..], |(inside, _)| &rest[..inside.len() + 2]);
                self.emit(form, &[&[kind.respelt("class"), *name], bases, &[*colon]].concat());
            }
            _ => self.pass(keyword),
        }
        is_header(tokens).then_some(block)
    }

    fn function_or_variables(&mut self, keyword: Token<'a>, tokens: &[Token<'a>]) -> Option<Block<'a>> {
        match Signature::read(tokens) {
            Some(signature) if is_header(tokens) => {
                self.emit(Form::Plain, &signature.header(&[keyword.respelt("def")], tokens[tokens.len() - 1]));
                return Some(Block::Function(signature.failure()));
            }
            Some(Signature { name, c_name: Some(c_name), .. }) => self.emit(Form::Renaming, &[name, c_name]),
            Some(_) => self.pass(keyword),
            None => match Declarator::list(tokens).filter(|_| !is_header(tokens)) {
                Some(declarators) => declarators.iter().for_each(|it| self.variable(it, keyword.text == "ctypedef")),
                None => {
                    self.broken = true;
                    self.pass(keyword);
                }
            },
        }
        None
    }

    fn variable(&mut self, declarator: &Declarator<'_, 'a>, is_type: bool) {
        let form = if is_type { Form::Typedef } else { Form::Plain };
        self.emit(form, &declarator.annotated());
    }

    /// A `def`, whose parameters may have C types.
    fn definition(&mut self, tokens: &[Token<'a>]) -> Block<'a> {
        let (keywords, rest) = tokens.split_at(if tokens[0].text == "async" { 2 } else { 1 });
        let Some(mut signature) = Signature::read(rest).filter(|_| is_header(rest)) else {
            self.broken = true;
            self.emit(Form::Plain, tokens);
            return Block::Function(Failure::Raised);
        };
        if let Some(&(_, Block::Property(name))) = self.open.last() {
            self.emit(Form::Plain, &[tokens[0].respelt("@"), tokens[0].respelt("property")]);
            signature.name = signature.name.respelt(name);
        }
        self.emit(Form::Plain, &signature.header(keywords, rest[rest.len() - 1]));
        Block::Function(Failure::Raised)
    }
}
