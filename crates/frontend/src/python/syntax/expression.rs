//! Parses expressions. Targets and the patterns of `case` are read as expressions too.

use gpulint_ir::Dialect;

use super::{Mark, Parser, Shape};
use crate::python::cython;
use crate::python::lex::{self, Class, Token};

/// How tightly an operator binds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Conditional,
    Or,
    And,
    Not,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Power,
}

/// Those that never name a value. `async`, `await`, `print` and `exec` once could, or still can.
fn is_keyword(word: &str) -> bool {
    const KEYWORDS: &[&str] = &[
        "and", "as", "assert", "break", "class", "continue", "def", "del", "elif", "else", "except", "finally", "for",
        "from", "global", "if", "import", "in", "is", "or", "pass", "raise", "return", "try", "while", "with",
    ];
    KEYWORDS.contains(&word)
}

impl<'a> Parser<'_, 'a> {
    pub(super) fn starts_expression(&self) -> bool {
        self.rest().first().is_some_and(|token| match token.class {
            Class::Word => !is_keyword(token.text),
            Class::Number | Class::String | Class::Open => true,
            Class::Close => false,
            Class::Sign => matches!(token.text, "-" | "+" | "~" | "*" | "." | "..."),
        })
    }

    /// One of these, or several with no brackets round them.
    pub(super) fn tuple_of(&mut self, each: fn(&mut Self) -> Option<()>) -> Option<()> {
        let mark = self.mark();
        each(self)?;
        if self.peek(0) != "," {
            return Some(());
        }
        while self.eat(",") && self.starts_expression() {
            each(self)?;
        }
        self.finish(mark, Shape::Tuple)
    }

    pub(super) fn values(&mut self) -> Option<()> {
        self.tuple_of(Self::expression)
    }

    /// Those of a `for`, which end at its `in`.
    pub(super) fn targets(&mut self) -> Option<()> {
        self.tuple_of(|it| it.operation(Binding::Comparison))
    }

    /// It ends at the `if` of a guard.
    pub(super) fn pattern(&mut self) -> Option<()> {
        let mark = self.mark();
        self.operation(Binding::Conditional)?;
        self.target_of(mark)
    }

    /// An expression, perhaps with `as`.
    pub(super) fn item(&mut self) -> Option<()> {
        let mark = self.mark();
        self.expression()?;
        self.target_of(mark)
    }

    fn target_of(&mut self, mark: Mark) -> Option<()> {
        if !self.eat("as") {
            return Some(());
        }
        self.operation(Binding::Comparison)?;
        self.finish(mark, Shape::As)
    }

    pub(super) fn expression(&mut self) -> Option<()> {
        let mark = self.mark();
        self.operation(Binding::Conditional)?;
        let shape = match self.peek(0) {
            "if" => {
                self.at += 1;
                self.operation(Binding::Conditional)?;
                self.expect("else")?;
                Shape::Conditional
            }
            ":=" => {
                self.at += 1;
                Shape::Named
            }
            _ => return Some(()),
        };
        self.nested(Self::expression)?;
        self.finish(mark, shape)
    }

    /// The next infix operator, and how many tokens it has.
    fn operator(&self) -> Option<(Binding, usize)> {
        let binding = match self.peek(0) {
            "not" if self.peek(1) == "in" => return Some((Binding::Comparison, 2)),
            "is" if self.peek(1) == "not" => return Some((Binding::Comparison, 2)),
            "or" => Binding::Or,
            "and" => Binding::And,
            "in" | "is" | "<" | "<=" | "==" | "!=" | "<>" | ">=" | ">" => Binding::Comparison,
            "|" => Binding::BitOr,
            "^" => Binding::BitXor,
            "&" => Binding::BitAnd,
            "<<" | ">>" => Binding::Shift,
            "+" | "-" => Binding::Sum,
            "*" | "/" | "//" | "%" | "@" => Binding::Product,
            "**" => Binding::Power,
            _ => return None,
        };
        Some((binding, 1))
    }

    /// Takes the operators that bind more tightly than `above`.
    fn operation(&mut self, above: Binding) -> Option<()> {
        self.nested(|it| {
            let mark = it.mark();
            it.operand(above)?;
            while let Some((binding, length)) = it.operator().filter(|&(binding, _)| binding > above) {
                it.at += length;
                it.operation(binding.min(Binding::Sign))?;
                if binding != Binding::Comparison {
                    it.finish(mark, Shape::Binary)?;
                } else if it.operator().is_none_or(|(next, _)| next != binding) {
                    it.finish(mark, Shape::Comparison)?;
                }
            }
            Some(())
        })
    }

    fn operand(&mut self, above: Binding) -> Option<()> {
        let (mark, first) = (self.mark(), self.peek(0));
        self.at += usize::from(self.at < self.end);
        let (shape, binding) = match first {
            "not" => (Shape::Unary, Binding::Not),
            "-" | "+" | "~" => (Shape::Unary, Binding::Sign),
            "*" if matches!(above, Binding::Conditional | Binding::Comparison) => (Shape::Splat, above),
            "await" if self.starts_expression() => (Shape::Wrapped, Binding::Power),
            "lambda" => {
                self.parameters(":")?;
                self.expect(":")?;
                self.expression()?;
                return self.finish(mark, Shape::Lambda);
            }
            "yield" => {
                if self.eat("from") || self.starts_expression() {
                    self.values()?;
                }
                return self.finish(mark, Shape::Yield);
            }
            _ => {
                self.at = mark.token;
                return self.primary();
            }
        };
        self.operation(binding)?;
        self.finish(mark, shape)
    }

    fn primary(&mut self) -> Option<()> {
        let mark = self.mark();
        self.atom()?;
        loop {
            let shape = match self.peek(0) {
                "." => {
                    self.at += 1;
                    self.discard(Self::word)?;
                    Shape::Attribute
                }
                "(" => {
                    let arguments = self.mark();
                    if self.bracketed(")", Self::argument)? == Some(Shape::Comprehension) {
                        self.finish(arguments, Shape::Comprehension)?;
                    }
                    Shape::Call
                }
                "[" => {
                    self.bracketed("]", Self::key)?.is_none_or(|it| it == Shape::Tuple).then_some(())?;
                    Shape::Subscript
                }
                _ => return Some(()),
            };
            self.finish(mark, shape)?;
        }
    }

    /// Any word at all.
    pub(super) fn word(&mut self) -> Option<()> {
        let mark = self.mark();
        self.at += self.is_at(Class::Word).then_some(1)?;
        self.finish(mark, Shape::Word)
    }

    fn atom(&mut self) -> Option<()> {
        let (mark, &Token { class, text, .. }) = (self.mark(), self.rest().first()?);
        let (shape, length) = match (class, text) {
            (Class::Word, _) if !is_keyword(text) => (Shape::Word, 1),
            (Class::Number, _) => (Shape::Number, 1),
            (Class::String, _) => return self.strings(),
            (_, "...") => (Shape::Opaque, 1),
            (_, ".") if self.peek(1) == "." && self.peek(2) == "." => (Shape::Opaque, 3),
            (_, ".") if self.rest().get(1)?.class == Class::Number => (Shape::Opaque, 2),
            (_, "(") => (self.bracketed(")", Self::argument)?.unwrap_or(Shape::Wrapped), 0),
            (_, "[") => {
                (self.bracketed("]", Self::argument)?.filter(|&it| it != Shape::Tuple).unwrap_or(Shape::List), 0)
            }
            (_, "{") => {
                let is_comprehension = self.bracketed("}", Self::entry)? == Some(Shape::Comprehension);
                let first = self.pending.get(mark.node);
                let is_set = first.is_some_and(|&it| it.shape != Shape::Pair && self.tree.first(it) != "**");
                let plain = if is_set { Shape::Set } else { Shape::Dictionary };
                (if is_comprehension { Shape::Comprehension } else { plain }, 0)
            }
            _ => return None,
        };
        self.at += length;
        self.finish(mark, shape)
    }

    /// Says whether the brackets hold a `Comprehension` or a `Tuple`. They hold neither with one item and no comma.
    fn bracketed(&mut self, close: &str, each: fn(&mut Self) -> Option<()>) -> Option<Option<Shape>> {
        self.at += 1;
        if self.eat(close) {
            return Some(Some(Shape::Tuple));
        }
        each(self)?;
        let mut shape = None;
        while self.peek(usize::from(self.peek(0) == "async")) == "for" {
            self.for_clause()?;
            shape = Some(Shape::Comprehension);
        }
        while self.eat(",") {
            shape.get_or_insert(Shape::Tuple);
            if self.peek(0) != close && shape == Some(Shape::Tuple) {
                each(self)?;
            }
        }
        self.expect(close).map(|()| shape)
    }

    /// With the conditions that follow it.
    fn for_clause(&mut self) -> Option<()> {
        let mark = self.mark();
        self.eat("async");
        self.at += 1;
        self.targets()?;
        self.expect("in")?;
        self.operation(Binding::Conditional)?;
        self.finish(mark, Shape::ForClause)?;
        while self.eat("if") {
            self.operation(Binding::Conditional)?;
        }
        Some(())
    }

    fn argument(&mut self) -> Option<()> {
        let mark = self.mark();
        let (shape, length) = match self.peek(0) {
            "*" | "**" => (Shape::Splat, 1),
            _ if self.peek(1) == "=" && self.is_at(Class::Word) => (Shape::Keyword, 2),
            _ => return self.item(),
        };
        self.at += length;
        self.item()?;
        self.finish(mark, shape)
    }

    /// Of a set or a dictionary.
    fn entry(&mut self) -> Option<()> {
        let mark = self.mark();
        self.argument()?;
        if !self.eat(":") {
            return Some(());
        }
        self.item()?;
        self.finish(mark, Shape::Pair)
    }

    fn key(&mut self) -> Option<()> {
        let mark = self.mark();
        if self.peek(0) != ":" {
            self.expression()?;
        }
        if self.peek(0) != ":" {
            return Some(());
        }
        while self.eat(":") {
            if self.starts_expression() {
                self.expression()?;
            }
        }
        self.finish(mark, Shape::Slice)
    }

    /// Up to `close`, which is a colon where they can have no annotations.
    pub(super) fn parameters(&mut self, close: &str) -> Option<()> {
        while self.peek(0) != close {
            let mark = self.mark();
            let is_marked = self.eat("*") || self.eat("**") || self.eat("/");
            if !is_marked || self.is_at(Class::Word) {
                // Python 2 takes a tuple apart here.
                self.discard(if self.peek(0) == "(" { Self::atom } else { Self::word })?;
                if close != ":" && self.eat(":") {
                    self.discard(Self::expression)?;
                }
                if self.eat("=") {
                    self.expression()?;
                }
                self.finish(mark, Shape::Parameter)?;
            }
            if !self.eat(",") {
                break;
            }
        }
        Some(())
    }

    fn strings(&mut self) -> Option<()> {
        let all = self.mark();
        while self.is_at(Class::String) {
            let (mark, literal) = (self.mark(), self.tree.tokens[self.at]);
            for field in lex::replacement_fields(literal) {
                self.replacement_field(&field)?;
            }
            self.at += 1;
            self.finish(mark, Shape::String)?;
        }
        if self.at > all.token + 1 { self.finish(all, Shape::Opaque) } else { Some(()) }
    }

    /// Its tokens are put after all the others. A conversion such as `!r` is left unread.
    fn replacement_field(&mut self, field: &[Token<'a>]) -> Option<()> {
        let (outer, tokens) = ((self.at, self.end), &mut self.tree.tokens);
        self.at = tokens.len();
        if self.dialect == Dialect::Cython {
            cython::respell(field, tokens)
        } else {
            tokens.extend(field)
        }
        self.end = tokens.len();
        let read = self.values();
        (self.at, self.end) = outer;
        read
    }
}
