//! Parses statements and their blocks.

use super::{Parser, Shape};
use crate::python::lex::{self, Class};

const AUGMENTED: [&str; 13] = ["+=", "-=", "*=", "/=", "//=", "%=", "@=", "&=", "|=", "^=", ">>=", "<<=", "**="];

impl Parser<'_, '_> {
    /// Begins the next line, if it lies inside a header at this level.
    fn next_line(&mut self, outer: Option<usize>) -> Option<usize> {
        let (line, later) = self.lines.split_first().filter(|(line, _)| Some(line.level) > outer)?;
        (self.lines, self.end) = (later, line.end);
        Some(line.level)
    }

    pub(super) fn statements(&mut self, outer: Option<usize>) -> Option<()> {
        while let Some(level) = self.next_line(outer) {
            self.statement(level)?;
        }
        Some(())
    }

    fn statement(&mut self, level: usize) -> Option<()> {
        let mark = self.mark();
        let followers: &[&str] = match self.peek(usize::from(self.peek(0) == "async")) {
            "if" => &["elif", "else"],
            "for" | "while" => &["else"],
            "try" => &["except", "else", "finally"],
            "with" => &[],
            "def" | "class" | "@" => return self.definition(level),
            "match" if self.rest().last().is_some_and(|last| last.text == ":") => return self.matching(level),
            _ => return self.simple_statements(),
        };
        self.clause(level)?;
        while self.lines.first().is_some_and(|next| next.level == level)
            && followers.contains(&self.tree.tokens[self.at].text)
        {
            self.next_line(None);
            self.clause(level)?;
        }
        self.finish(mark, Shape::Compound)
    }

    fn clause(&mut self, level: usize) -> Option<()> {
        let mark = self.mark();
        self.eat("async");
        let keyword = self.peek(0);
        self.at += 1;
        match keyword {
            "if" | "elif" | "while" => self.expression()?,
            "for" => {
                self.targets()?;
                self.expect("in")?;
                self.values()?;
            }
            "with" => self.tuple_of(Self::item)?,
            "except" if self.peek(0) != ":" => {
                self.eat("*");
                self.tuple_of(Self::item)?;
            }
            "case" => {
                self.tuple_of(Self::pattern)?;
                if self.eat("if") {
                    self.expression()?;
                }
            }
            _ => {}
        }
        self.block(level)?;
        self.finish(mark, Shape::Clause)
    }

    /// From the colon on. One that is yet to be written could hold anything, so it is an error.
    fn block(&mut self, level: usize) -> Option<()> {
        self.expect(":")?;
        let mark = self.mark();
        if self.at < self.end {
            self.simple_statements()?
        } else {
            self.nested(|it| it.statements(Some(level)))?
        }
        (self.at > mark.token).then(|| self.finish(mark, Shape::Block))?
    }

    fn matching(&mut self, level: usize) -> Option<()> {
        let mark = self.mark();
        self.at += 1;
        self.values()?;
        self.expect(":")?;
        (self.at == self.end).then_some(())?;
        let first = self.at;
        while let Some(inner) = self.next_line(Some(level)) {
            (self.peek(0) == "case").then(|| self.clause(inner))??;
        }
        (self.at > first).then(|| self.finish(mark, Shape::Match))?
    }

    fn definition(&mut self, mut level: usize) -> Option<()> {
        let outer = self.mark();
        while self.peek(0) == "@" {
            let mark = self.mark();
            self.at += 1;
            self.expression()?;
            self.finish(mark, Shape::Decorator)?;
            level = (self.at == self.end).then(|| self.next_line(level.checked_sub(1)))??;
        }
        let mark = self.mark();
        self.eat("async");
        let shape = if self.eat("class") { Shape::Class } else { self.expect("def").map(|()| Shape::Function)? };
        self.word()?;
        // Type parameters, and a class's bases.
        for open in ["[", "("].into_iter().take(if shape == Shape::Class { 2 } else { 1 }) {
            self.at += lex::bracketed(self.rest(), open).map_or(0, |(inside, _)| inside.len() + 2);
        }
        if shape == Shape::Function {
            self.expect("(")?;
            self.parameters(")")?;
            self.expect(")")?;
            if self.eat("->") {
                self.discard(Self::item)?;
            }
        }
        self.block(level)?;
        self.finish(mark, shape)?;
        if mark.token > outer.token { self.finish(outer, Shape::Decorated) } else { Some(()) }
    }

    fn simple_statements(&mut self) -> Option<()> {
        self.simple_statement()?;
        while self.eat(";") && self.at < self.end {
            self.simple_statement()?;
        }
        (self.at == self.end).then_some(())
    }

    fn simple_statement(&mut self) -> Option<()> {
        let (mark, keyword) = (self.mark(), self.peek(0));
        let next = self.rest().get(1).map(|next| next.class);
        let is_soft_keyword = matches!(next, Some(Class::Word | Class::String | Class::Number))
            && !matches!(self.peek(1), "and" | "or" | "if" | "in" | "is");
        match keyword {
            "pass" | "break" | "continue" => self.at += 1,
            "import" | "from" | "global" | "nonlocal" => self.skip_statement(),
            "type" if is_soft_keyword => self.skip_statement(),
            "return" | "del" | "raise" | "assert" => {
                self.at += 1;
                if keyword == "assert" || keyword == "del" || self.starts_expression() {
                    self.values()?;
                }
                if keyword == "raise" && self.eat("from") {
                    self.discard(Self::expression)?;
                }
            }
            "print" | "exec" if is_soft_keyword => {
                self.at += 1;
                self.values()?;
                return self.finish(mark, Shape::Opaque);
            }
            _ => return self.assignment(),
        }
        self.finish(mark, Shape::Simple)
    }

    fn skip_statement(&mut self) {
        self.at += self.rest().iter().take_while(|token| token.text != ";").count();
    }

    /// Or an expression alone.
    fn assignment(&mut self) -> Option<()> {
        let mark = self.mark();
        self.values()?;
        let shape = match self.peek(0) {
            ":" => Shape::Annotated,
            "=" => Shape::Assignment,
            sign if AUGMENTED.contains(&sign) => Shape::Augmented,
            _ => return Some(()),
        };
        self.at += 1;
        self.values()?;
        while shape != Shape::Augmented && self.eat("=") {
            self.values()?;
        }
        self.finish(mark, shape)
    }
}
