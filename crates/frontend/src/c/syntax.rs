//! Parses the expanded tokens of a body into the shared tree.
//!
//! The parser descends directly over the tokens, and knows no declarations. What it declines is searched for
//! pieces that can still be read.

mod declaration;
mod expression;
mod primary;
mod recovery;
mod selector;
mod statement;

use gpulint_ir::{FileId, Function, FunctionKind, Name, Span, Type};
use rustc_hash::FxHashMap;

use super::Family;
use super::cursor::{Cursor, Tokens};
use super::declarator::Path;
use super::lexer::Token;
use crate::tree::{Expr, Kind};
pub(super) use statement::region_of;

/// How deep the tree may be. Each `else if`, and each operator of a chain, is a level.
const MAX_DEPTH: usize = 4000;
/// Failed attempts read tokens again, which nesting could make exponential.
const STEPS_PER_TOKEN: usize = 64;

pub(super) struct Parser<'a> {
    family: &'a Family,
    file: FileId,
    depth: usize,
    steps_left: usize,
    /// How many more tokens may be read in search of pieces.
    recovery_left: usize,
    gave_up: Option<String>,
    /// The body's own `typedef`s and `using`s, which no lookup would find.
    aliases: FxHashMap<Name, Type>,
    /// For each macro that selects among statements, a bit for each argument that some use fills.
    selectors: FxHashMap<Name, u64>,
    /// How many `catch` blocks are open.
    open_handlers: usize,
}

impl<'a> Parser<'a> {
    pub(super) fn new(family: &'a Family, file: FileId, tokens: usize) -> Parser<'a> {
        let steps_left = (tokens + 100) * STEPS_PER_TOKEN;
        Parser {
            family,
            file,
            depth: 0,
            steps_left,
            recovery_left: recovery::MAX_TOKENS,
            gave_up: None,
            aliases: FxHashMap::default(),
            selectors: FxHashMap::default(),
            open_handlers: 0,
        }
    }

    /// Fails if a limit was passed, in which case the tree is of no use.
    pub(super) fn finish(self) -> Result<(), String> {
        self.gave_up.map_or(Ok(()), Err)
    }

    /// `try : a(1), b{2} {…} catch (…) {…}`, of which only the block is required.
    pub(super) fn function_body(&mut self, tokens: Tokens) -> Expr {
        let (mut cursor, mut code) = (Cursor::new(tokens), Vec::new());
        let has_handlers = cursor.eat("try");
        while cursor.eat(":") || cursor.eat(",") {
            code.extend(self.member_initializer(&mut cursor));
            cursor.eat("...");
        }
        cursor.until(|token| token.text == "{");
        // A block that is never closed runs to the end of the file.
        let inside = cursor.group("{").unwrap_or_else(|| cursor.rest().get(1..).unwrap_or_default());
        code.extend(self.statements(&mut Cursor::new(inside)));
        let body = Kind::Block(code).at(self.span(tokens));
        if has_handlers { self.handlers(body, &mut cursor).at(self.span(tokens)) } else { body }
    }

    fn member_initializer(&mut self, cursor: &mut Cursor) -> Option<Expr> {
        let start = cursor.at;
        let path = Path::read(cursor, |_, _| true)?;
        let inside = cursor.group("(").or_else(|| cursor.group("{"))?;
        let span = self.span(cursor.since(start));
        let value = Kind::Construct { ty: Type::default(), args: self.arguments(inside), heap: false };
        let field = Kind::Field(Box::new(Kind::This.at(span)), path.name());
        Some(assign(field.at(self.span(path.last)), value.at(span), span))
    }

    /// The initialiser of a global or a field, as an assignment to it.
    pub(super) fn initializer_body(&mut self, function: &Function, tokens: Tokens) -> Expr {
        let (name, span) = (function.name, function.name_span);
        let target = match function.kind {
            FunctionKind::Constructor => Kind::Field(Box::new(Kind::This.at(span)), name),
            _ => Kind::Name(name),
        };
        let mut cursor = Cursor::new(tokens);
        let value = self.initializer(&mut cursor, &function.returns, span).flatten().filter(|_| cursor.is_done());
        let value = value.unwrap_or_else(|| self.recover(tokens));
        Kind::Block(vec![assign(target.at(span), value, function.span)]).at(function.span)
    }

    fn span(&self, tokens: &[Token]) -> Span {
        let (first, last) = (tokens.first().unwrap_or(&Token::END), tokens.last().unwrap_or(&Token::END));
        Span { file: self.file, start: first.start, end: last.end.max(first.end) }
    }

    /// Goes one level down. Whoever calls this restores `depth`, as `nested` does.
    fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        self.steps_left = self.steps_left.saturating_sub(1);
        if self.depth > MAX_DEPTH {
            self.gave_up.get_or_insert_with(|| format!("it is nested more than {MAX_DEPTH} deep"));
        } else if self.steps_left == 0 {
            self.gave_up.get_or_insert_with(|| "it has too many nested syntax errors".into());
        }
        self.gave_up.is_none().then_some(())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let depth = self.depth;
        let parsed = self.descend().and_then(|()| stacker::maybe_grow(256 << 10, 4 << 20, || parse(self)));
        self.depth = depth;
        parsed
    }
}

fn assign(target: Expr, value: Expr, span: Span) -> Expr {
    Kind::Assign(Box::new(target), Box::new(value)).at(span)
}

fn nothing() -> Kind {
    Kind::Opaque(Vec::new())
}
