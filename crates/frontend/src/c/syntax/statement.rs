//! Statements.

use gpulint_ir::{Name, Param, Region, Storage};

use super::{Parser, nothing};
use crate::c::condition::Condition;
use crate::c::cursor::{Cursor, Tokens};
use crate::c::declarator::parameters;
use crate::c::lexer::{Class, Lexer, Token, split_directive};
use crate::c::vocabulary::{is_statement_keyword, looks_like_loop, looks_like_macro, looks_like_scope_guard};
use crate::tree::{Callable, Expr, Kind, Loop, LoopHead, Try};

/// How an OpenMP line has the next statement run.
pub(in crate::c) fn region_of(directive: &str) -> Option<Region> {
    let ("pragma", rest) = split_directive(directive) else { return None };
    let mut words = Lexer::of_directive(rest).map(|token| token.text);
    match (words.next()?, words.next()?) {
        ("omp", "parallel") => Some(Region::Parallel),
        ("omp", "critical" | "single" | "master" | "masked") => Some(Region::Exclusive),
        _ => None,
    }
}

fn ends_arm(token: &Token) -> bool {
    matches!(token.class, Class::Elif | Class::Else | Class::Endif)
}

fn repeat(head: LoopHead, body: Expr) -> Kind {
    Kind::Loop(Box::new(Loop { label: None, head, body, otherwise: None }))
}

impl Parser<'_> {
    /// Reads to the end of a block.
    pub(super) fn statements(&mut self, cursor: &mut Cursor) -> Vec<Expr> {
        let mut code = self.arm(cursor);
        while !cursor.is_done() && self.gave_up.is_none() {
            cursor.skip();
            code.extend(self.arm(cursor));
        }
        code
    }

    fn arm(&mut self, cursor: &mut Cursor) -> Vec<Expr> {
        let mut code = Vec::new();
        while !cursor.is_done() && !ends_arm(cursor.peek()) && self.gave_up.is_none() {
            if !cursor.eat(";") {
                code.push(self.statement(cursor));
            }
        }
        code
    }

    fn statement(&mut self, cursor: &mut Cursor) -> Expr {
        let start = *cursor;
        if let Some(kind) = self.nested(|parser| parser.known_statement(cursor)) {
            return match kind {
                Statement::Whole(kind) => kind.at(self.span(cursor.since(start.at))),
                Statement::Expression(expr) => expr,
            };
        }
        *cursor = start;
        cursor.skip();
        let stops =
            |token: &Token| token.is_conditional() || matches!(token.text, ";" | "if" | "for" | "while" | "return");
        let ends_block = |cursor: &Cursor| cursor.previous().text == "}" && cursor.peek().starts_line;
        while !cursor.is_done() && !stops(cursor.peek()) && !ends_block(cursor) {
            cursor.skip();
        }
        let tokens = cursor.since(start.at);
        cursor.eat(";");
        match tokens {
            [keyword, value @ ..] if keyword.text == "return" => {
                Kind::Return(Some(Box::new(self.recover(value)))).at(self.span(tokens))
            }
            _ => self.recover(tokens),
        }
    }

    /// The statement that a keyword governs, which is a scope even without braces.
    fn governed(&mut self, cursor: &mut Cursor) -> Expr {
        let mut labels = Vec::new();
        loop {
            if cursor.is_done() || ends_arm(cursor.peek()) {
                return Kind::Sequence(labels).at(self.span(cursor.since(cursor.at.saturating_sub(1))));
            }
            let start = cursor.at;
            let statement = self.statement(cursor);
            let is_prefix = matches!(statement.kind, Kind::Label(_) | Kind::Case(_));
            if labels.is_empty() && !is_prefix && !matches!(statement.kind, Kind::Declare { .. }) {
                return statement;
            }
            labels.push(statement);
            if !is_prefix {
                return Kind::Block(labels).at(self.span(cursor.since(start)));
            }
        }
    }

    fn known_statement(&mut self, cursor: &mut Cursor) -> Option<Statement> {
        let (first, second) = (cursor.peek(), cursor.ahead(1));
        let kind = match (first.class, first.text) {
            (Class::If, _) => self.configured(cursor)?,
            (Class::Directive, _) => Kind::Region(region_of(cursor.skip().text)?, Box::new(self.governed(cursor))),
            (_, "{") => Kind::Block(self.statements(&mut Cursor::new(cursor.group("{")?))),
            (_, ";") => {
                cursor.skip();
                nothing()
            }
            (Class::Word, word)
                if is_statement_keyword(word) && !matches!(word, "sizeof" | "not" | "co_await" | "co_yield") =>
            {
                cursor.skip();
                self.after_keyword(word, cursor)?
            }
            (_, "try" | "__try") if second.text == "{" => {
                cursor.skip();
                let body = self.statement(cursor);
                self.handlers(body, cursor)
            }
            (
                _,
                "using" | "namespace" | "static_assert" | "_Static_assert" | "asm" | "__asm__" | "__asm" | "__label__",
            ) => {
                let rest = &cursor.until(|token| token.text == ";")[1..];
                if first.text == "using" {
                    self.alias(rest);
                }
                cursor.eat(";");
                nothing()
            }
            (Class::Word, label) if second.text == ":" => {
                cursor.at += 2;
                Kind::Label(label.into())
            }
            _ => return self.simple_statement(cursor),
        };
        Some(Statement::Whole(kind))
    }

    fn after_keyword(&mut self, keyword: &str, cursor: &mut Cursor) -> Option<Kind> {
        let kind = match keyword {
            "if" => {
                cursor.eat("constexpr");
                return self.with_condition(cursor, |parser, condition, cursor| {
                    let then = Box::new(parser.governed(cursor));
                    // Another of a macro's definitions may be the one that needs this `;`.
                    cursor.at += usize::from(cursor.text() == ";" && cursor.ahead(1).text == "else");
                    let otherwise = cursor.eat("else").then(|| Box::new(parser.governed(cursor)));
                    Kind::If { condition: Box::new(condition), then, otherwise }
                });
            }
            "switch" => {
                return self.with_condition(cursor, |parser, value, cursor| {
                    Kind::Switch(Box::new(value), Box::new(parser.governed(cursor)))
                });
            }
            "while" => {
                return self.with_condition(cursor, |parser, condition, cursor| {
                    repeat(LoopHead::While { condition: Some(condition), step: None }, parser.governed(cursor))
                });
            }
            "for" => return self.for_loop(cursor),
            "do" => {
                let body = self.governed(cursor);
                cursor.expect("while")?;
                let condition = self.whole(cursor.group("(")?);
                // A macro's user often leaves the `;` to the macro, or out.
                cursor.eat(";");
                return Some(repeat(LoopHead::DoWhile(condition), body));
            }
            "case" => {
                let value = self.attempt(cursor.until(|token| matches!(token.text, ":" | ";" | "case")));
                cursor.expect(":")?;
                return Some(Kind::Case(Some(Box::new(
                    value.unwrap_or_else(|| nothing().at(self.span(cursor.since(cursor.at - 1)))),
                ))));
            }
            "default" => return cursor.expect(":").map(|()| Kind::Case(None)),
            "break" => Kind::Break { label: None, value: None },
            "continue" => Kind::Continue { label: None },
            // Where a computed `goto` leads is not known, so the path ends.
            "goto" => match cursor.until(|token| token.text == ";") {
                [label] => Kind::Goto(label.text.into()),
                _ => Kind::Halt,
            },
            "return" | "co_return" if cursor.text() == ";" => Kind::Return(None),
            "return" | "co_return" => Kind::Return(Some(Box::new(self.expression(cursor)?))),
            _ => return None,
        };
        (cursor.eat(";") || cursor.is_done()).then_some(kind)
    }

    /// Reads `(init; condition)`, either of which may declare a variable, and has `rest` read what it governs.
    fn with_condition(
        &mut self,
        cursor: &mut Cursor,
        rest: impl FnOnce(&mut Self, Expr, &mut Cursor) -> Kind,
    ) -> Option<Kind> {
        let start = cursor.at - 1;
        let (mut inside, mut code) = (Cursor::new(self.parenthesised(cursor)?), Vec::new());
        if inside.find(|token| token.text == ";").is_some() {
            code.push(self.statement(&mut inside));
        }
        let condition = self.condition(inside.rest());
        let declares = matches!(condition.kind, Kind::Sequence(_));
        let kind = rest(self, condition, cursor);
        if code.is_empty() && !declares {
            return Some(kind);
        }
        code.push(kind.at(self.span(cursor.since(start))));
        Some(Kind::Block(code))
    }

    /// An unknown macro may bring the parentheses: `if UNLIKELY(x)`.
    fn parenthesised<'t>(&self, cursor: &mut Cursor<'t>) -> Option<Tokens<'t>> {
        if cursor.peek().is_word() {
            cursor.skip();
        }
        cursor.group("(")
    }

    fn for_loop(&mut self, cursor: &mut Cursor) -> Option<Kind> {
        let start = cursor.at - 1;
        let mut inside = Cursor::new(cursor.group("(")?);
        let mut code = Vec::new();
        if inside.find(|token| token.text == ";").is_some() {
            code.push(self.statement(&mut inside));
        }
        let kind = if inside.find(|token| token.text == ";").is_some() {
            let condition = inside.until(|token| token.text == ";");
            let condition = (!condition.is_empty()).then(|| self.condition(condition));
            inside.skip();
            let step = (!inside.is_done()).then(|| self.whole(inside.rest()));
            repeat(LoopHead::While { condition, step }, self.governed(cursor))
        } else if inside.find(|token| token.text == ":").is_some() {
            let (name, ty, mut parts) = self.loop_variable(inside.until(|token| token.text == ":"));
            let items = self.whole(&inside.rest()[1..]);
            let mut body = self.governed(cursor);
            if !parts.is_empty() {
                let span = body.span;
                parts.push(body);
                body = Kind::Sequence(parts).at(span);
            }
            repeat(LoopHead::Each { name, ty, items }, body)
        } else {
            repeat(LoopHead::While { condition: Some(self.whole(inside.rest())), step: None }, self.governed(cursor))
        };
        code.push(kind.at(self.span(cursor.since(start))));
        Some(Kind::Block(code))
    }

    pub(super) fn handlers(&mut self, body: Expr, cursor: &mut Cursor) -> Kind {
        let mut handlers = Vec::new();
        while cursor.eat("catch") || cursor.eat("__catch") {
            let caught = cursor.group("(").unwrap_or_default();
            let named = parameters(caught).0.into_iter().filter(|param| !param.name.is_empty());
            let declare = |Param { name, ty, .. }| Kind::Declare { name, ty, storage: Storage::Automatic, value: None };
            let mut code: Vec<Expr> = named.map(|param| declare(param).at(self.span(caught))).collect();
            self.open_handlers += 1;
            let handler = self.governed(cursor);
            self.open_handlers -= 1;
            let span = handler.span;
            code.push(handler);
            handlers.push(Kind::Block(code).at(span));
        }
        Kind::Try(Box::new(Try { body, handlers, otherwise: None, finally: None }))
    }

    /// From an `If` or `Elif` to the end of its group.
    fn configured(&mut self, cursor: &mut Cursor) -> Option<Kind> {
        let line = cursor.skip();
        let span = self.span(std::slice::from_ref(line));
        let condition = Condition::of_line(line, self.family.settings(self.file)).to_expr(span);
        let then = Kind::Sequence(self.arm(cursor)).at(span);
        let otherwise = if cursor.peek().class == Class::Elif {
            Some(self.nested(|parser| parser.configured(cursor))?)
        } else if cursor.skip().class == Class::Else {
            let code = self.arm(cursor);
            cursor.skip();
            Some(Kind::Sequence(code))
        } else {
            None
        };
        let otherwise = otherwise.map(|kind| Box::new(kind.at(span)));
        Some(Kind::If { condition: Box::new(condition), then: Box::new(then), otherwise })
    }

    fn simple_statement(&mut self, cursor: &mut Cursor) -> Option<Statement> {
        let selection = self.selection(cursor).map(Statement::Whole);
        if let Some(statement) = selection.or_else(|| self.deferred(cursor)).or_else(|| self.macro_statement(cursor)) {
            return Some(statement);
        }
        let start = *cursor;
        if let Some(mut code) = self.declaration(cursor).filter(|_| cursor.eat(";") || cursor.is_done()) {
            return Some(if code.len() == 1 {
                Statement::Expression(code.pop()?)
            } else {
                Statement::Whole(Kind::Sequence(code))
            });
        }
        *cursor = start;
        if cursor.text() == "typedef" {
            cursor.until(|token| token.text == ";");
            return Some(Statement::Whole(nothing()));
        }
        let expr = self.expression(cursor)?;
        (cursor.eat(";") || cursor.is_done() || cursor.peek().is_conditional()).then_some(Statement::Expression(expr))
    }

    /// `defer(release(handle));`: a scope guard's macro that is given its statement as an argument.
    fn deferred(&mut self, cursor: &mut Cursor) -> Option<Statement> {
        let (name, mut after) = (cursor.peek(), cursor.skipped());
        let inside = after.group("(").filter(|_| looks_like_scope_guard(name.text))?;
        let is_statement =
            matches!(inside, [first, second, ..] if first.text == "{" || first.is_word() && second.text == "(");
        let span = self.span(after.since(cursor.at));
        if !is_statement || !after.eat(";") {
            return None;
        }
        *cursor = after;
        let body = self.statement(&mut Cursor::new(inside));
        Some(scope_guard(name, body, span))
    }

    /// A use of an unknown macro that no `;` follows.
    fn macro_statement(&mut self, cursor: &mut Cursor) -> Option<Statement> {
        let (name, mut after) = (cursor.peek(), cursor.skipped());
        let arguments = after.group("(");
        let next = after.peek();
        let begins_statement =
            next.class == Class::Directive || is_statement_keyword(next.text) && !matches!(next.text, "and" | "or");
        let stands_alone = match arguments {
            _ if !name.is_word()
                || matches!(name.text, "decltype" | "typeof" | "__typeof__" | "throw" | "delete" | "new") =>
            {
                false
            }
            Some(_) => {
                begins_statement
                    || next.text == "{"
                    || (next.is_word()
                        && (next.starts_line || after.ahead(1).text == "(" || looks_like_loop(name.text)))
            }
            None => {
                (begins_statement && next.text != "sizeof")
                    || (looks_like_macro(name)
                        && (next.text == "{" || ((next.is_word() || next.text == "*") && next.starts_line)))
            }
        };
        if !stands_alone {
            return None;
        }
        let span = self.span(after.since(cursor.at));
        *cursor = after;
        if next.text == "{" && looks_like_scope_guard(name.text) {
            return Some(scope_guard(name, self.statement(cursor), span));
        }
        let callee = Box::new(Kind::Name(Name::from(name.text)).at(span));
        let Some(arguments) = arguments else { return Some(Statement::Whole(nothing())) };
        let call = Kind::Call { callee, args: self.arguments(arguments), type_args: Vec::new() }.at(span);
        if !looks_like_loop(name.text) {
            return Some(Statement::Expression(call));
        }
        Some(Statement::Whole(repeat(LoopHead::While { condition: Some(call), step: None }, self.governed(cursor))))
    }
}

/// A call of the macro with its body as a closure.
fn scope_guard(name: &Token, body: Expr, span: gpulint_ir::Span) -> Statement {
    let callee = Box::new(Kind::Name(Name::from(name.text)).at(span));
    let args = vec![(None, Kind::Closure(Box::new(Callable { params: Vec::new(), body })).at(span))];
    Statement::Expression(Kind::Call { callee, args, type_args: Vec::new() }.at(span))
}

enum Statement {
    /// Takes the span of all the statement's tokens.
    Whole(Kind),
    Expression(Expr),
}
