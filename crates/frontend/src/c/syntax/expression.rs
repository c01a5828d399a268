//! Operators, calls and argument lists.

use gpulint_ir::{Arithmetic, Comparison, Name, Span};

use super::declaration::tie;
use super::primary::takes_angles;
use super::{Parser, assign, nothing};
use crate::c::cursor::{Cursor, Tokens};
use crate::c::declarator::{Path, type_of};
use crate::c::lexer::Class;
use crate::tree::{Expr, Kind, Part};

#[derive(Clone, Copy)]
enum Operator {
    Or,
    And,
    Compare(Comparison),
    Arithmetic(Arithmetic),
}

/// The binary operator at the cursor, with its precedence and its number of tokens.
fn binary_operator(cursor: &Cursor) -> Option<(Operator, u8, usize)> {
    let (operator, precedence) = match (cursor.text(), cursor.ahead(1).text) {
        ("||" | "or", _) => (Operator::Or, 1),
        ("&&" | "and", _) => (Operator::And, 2),
        ("|", _) => (Operator::Arithmetic(Arithmetic::BitOr), 3),
        ("^" | "xor", _) => (Operator::Arithmetic(Arithmetic::BitXor), 4),
        ("&", _) => (Operator::Arithmetic(Arithmetic::Remainder), 5),
        ("==", _) => (Operator::Compare(Comparison::Equal), 6),
        ("!=", _) => (Operator::Compare(Comparison::NotEqual), 6),
        (">", ">=") => return None,
        (">", ">") => return Some((Operator::Arithmetic(Arithmetic::Other), 8, 2)),
        ("<", _) => (Operator::Compare(Comparison::Less), 7),
        ("<=", _) => (Operator::Compare(Comparison::LessOrEqual), 7),
        (">", _) => (Operator::Compare(Comparison::Greater), 7),
        (">=", _) => (Operator::Compare(Comparison::GreaterOrEqual), 7),
        ("<<" | "<=>", _) => (Operator::Arithmetic(Arithmetic::Other), 8),
        ("+", _) => (Operator::Arithmetic(Arithmetic::Add), 9),
        ("-", _) => (Operator::Arithmetic(Arithmetic::Subtract), 9),
        ("*", _) => (Operator::Arithmetic(Arithmetic::Multiply), 10),
        ("/", _) => (Operator::Arithmetic(Arithmetic::Divide), 10),
        ("%", _) => (Operator::Arithmetic(Arithmetic::Remainder), 10),
        (".*" | "->*", _) => (Operator::Arithmetic(Arithmetic::Other), 11),
        _ => return None,
    };
    Some((operator, precedence, 1))
}

/// `target = target op operand`. A target with effects of its own is evaluated once, and its new value is unknown.
fn update(target: Expr, kind: Arithmetic, operand: Expr, span: Span) -> Expr {
    fn is_plain(expr: &Expr, depth: usize) -> bool {
        match &expr.kind {
            _ if depth == 0 => false,
            Kind::Name(_) | Kind::This | Kind::Int(_) => true,
            Kind::Field(base, _) | Kind::Deref(base) | Kind::Address(base) => is_plain(base, depth - 1),
            Kind::Index(base, index) => is_plain(base, depth - 1) && is_plain(index, depth - 1),
            _ => false,
        }
    }
    let old = if is_plain(&target, 8) { target.clone() } else { nothing().at(span) };
    assign(target, Kind::Arithmetic(kind, vec![old, operand]).at(span), span)
}

fn step(target: Expr, sign: &str, span: Span) -> Expr {
    update(target, if sign == "++" { Arithmetic::Add } else { Arithmetic::Subtract }, Kind::Int(1).at(span), span)
}

impl Parser<'_> {
    /// An expression that is exactly these tokens.
    pub(super) fn attempt(&mut self, tokens: Tokens) -> Option<Expr> {
        let mut cursor = Cursor::new(tokens);
        self.expression(&mut cursor).filter(|_| cursor.is_done())
    }

    /// Like `attempt`, but makes the best of a failure.
    pub(super) fn whole(&mut self, tokens: Tokens) -> Expr {
        self.attempt(tokens).unwrap_or_else(|| self.recover(tokens))
    }

    pub(super) fn expression(&mut self, cursor: &mut Cursor) -> Option<Expr> {
        let start = cursor.at;
        let first = self.assignment(cursor)?;
        if cursor.text() != "," {
            return Some(first);
        }
        let mut code = vec![first];
        while cursor.eat(",") {
            code.push(self.assignment(cursor)?);
        }
        Some(Kind::Sequence(code).at(self.span(cursor.since(start))))
    }

    pub(super) fn assignment(&mut self, cursor: &mut Cursor) -> Option<Expr> {
        self.nested(|parser| {
            let start = cursor.at;
            let left = parser.binary(cursor, 0)?;
            let kind = match (cursor.text(), cursor.ahead(1).text) {
                ("?", _) => return parser.conditional(left, cursor, start),
                ("=", _) => None,
                ("+=", _) => Some(Arithmetic::Add),
                ("-=", _) => Some(Arithmetic::Subtract),
                ("*=", _) => Some(Arithmetic::Multiply),
                ("/=", _) => Some(Arithmetic::Divide),
                ("|=", _) => Some(Arithmetic::BitOr),
                ("^=", _) => Some(Arithmetic::BitXor),
("%=" | "&=", _) => Some(Arithmetic::Remainder),
("<<=", _) | (">", ">=") => Some(Arithmetic::Other),
                _ => return Some(left),
            };
            cursor.eat(">");
            cursor.skip();
            let value = parser.assignment(cursor)?;
            let span = parser.span(cursor.since(start));
            Some(match (kind, left.kind) {
                (Some(kind), target) => update(target.at(left.span), kind, value, span),
                (None, Kind::Call { callee, args, .. }) if matches!(callee.kind, Kind::Name(name) if name == "std::tie") => {
                    tie(args.into_iter().map(|(_, target)| target), value, span)
                }
                (None, target) => assign(target.at(left.span), value, span),
            })
        })
    }

    fn conditional(&mut self, condition: Expr, cursor: &mut Cursor, start: usize) -> Option<Expr> {
        cursor.skip();
        let then = if cursor.text() == ":" { None } else { Some(self.expression(cursor)?) };
        cursor.expect(":")?;
        let (condition, otherwise) = (Box::new(condition), Box::new(self.assignment(cursor)?));
        let kind = match then {
            Some(then) => Kind::If { condition, then: Box::new(then), otherwise: Some(otherwise) },
            None => Kind::Or(condition, otherwise),
        };
        Some(kind.at(self.span(cursor.since(start))))
    }

    fn binary(&mut self, cursor: &mut Cursor, weakest: u8) -> Option<Expr> {
        let (start, depth) = (cursor.at, self.depth);
        let mut left = self.unary(cursor)?;
        while let Some((operator, precedence, length)) = binary_operator(cursor).filter(|found| found.1 > weakest) {
            cursor.at += length;
            let right = self.binary(cursor, precedence)?;
            let span = self.span(cursor.since(start));
            if let (Operator::Arithmetic(next), Kind::Arithmetic(last, operands)) = (operator, &mut left.kind)
                && next == *last
                && matches!(next, Arithmetic::Other | Arithmetic::BitXor | Arithmetic::Remainder)
            {
                // One list for all of `out << a << b`.
                operands.push(right);
                left.span = span;
                continue;
            }
            self.descend()?;
            left = combine(operator, left, right).at(span);
        }
        self.depth = depth;
        Some(left)
    }

    pub(super) fn unary(&mut self, cursor: &mut Cursor) -> Option<Expr> {
        let (start, sign) = (cursor.at, cursor.text());
        if !matches!(sign, "!" | "not" | "*" | "&" | "&&" | "-" | "+" | "~" | "++" | "--" | "co_await" | "co_yield") {
            let primary = self.primary(cursor)?;
            return self.postfix(primary, cursor, start);
        }
        cursor.skip();
        let operand = self.nested(|parser| parser.unary(cursor))?;
        let span = self.span(cursor.since(start));
        let kind = match (sign, &operand.kind) {
            ("++" | "--", _) => return Some(step(operand, sign, span)),
            ("+" | "co_yield", _) => return Some(operand),
            // What it waits for is up to the awaiter.
            ("co_await", _) if !matches!(operand.kind, Kind::Call { .. }) => {
                let callee = Box::new(Kind::Name(sign.into()).at(span));
                Kind::Call { callee, args: vec![(None, operand)], type_args: Vec::new() }
            }
            ("co_await", _) => return Some(operand),
            ("-", Kind::Int(value)) => Kind::Int(value.wrapping_neg()),
            ("~", Kind::Int(value)) => Kind::Int(!value),
            ("!" | "not", _) => Kind::Not(Box::new(operand)),
            ("*", _) => Kind::Deref(Box::new(operand)),
            ("&", _) => Kind::Address(Box::new(operand)),
            _ => Kind::Arithmetic(Arithmetic::Other, vec![operand]),
        };
        Some(kind.at(span))
    }

    fn postfix(&mut self, mut expr: Expr, cursor: &mut Cursor, start: usize) -> Option<Expr> {
        let depth = self.depth;
        loop {
            // A parenthesised callee's span starts at its name.
            let from = expr.span;
            let kind = match cursor.text() {
                "(" => Kind::Call {
                    callee: Box::new(expr),
                    args: self.arguments(cursor.group("(")?),
                    type_args: Vec::new(),
                },
                "[" => Kind::Index(Box::new(expr), Box::new(self.whole(cursor.group("[")?))),
                "." | "->" => self.member(expr, cursor)?,
                "<<<" => self.launch(expr, cursor)?,
                "++" | "--" => self.step_afterwards(expr, cursor.skip().text),
                _ => break,
            };
            let end = self.span(cursor.since(start)).end;
            expr = kind.at(Span { end: end.max(from.end), ..from });
            self.descend()?;
        }
        self.depth = depth;
        Some(expr)
    }

    /// The value of `i++` is not the variable, which has moved on.
    fn step_afterwards(&self, target: Expr, sign: &str) -> Kind {
        let span = target.span;
        let back = if sign == "++" { Arithmetic::Subtract } else { Arithmetic::Add };
        Kind::Arithmetic(back, vec![step(target, sign, span), Kind::Int(1).at(span)])
    }

    fn member(&mut self, mut base: Expr, cursor: &mut Cursor) -> Option<Kind> {
        let span = base.span;
        if cursor.skip().text == "->" {
            base = Kind::Deref(Box::new(base)).at(span);
        }
        if cursor.ahead(1).is_word() {
            cursor.eat("template");
        }
        let path = Path::read(cursor, |inside, after| after.text() == "(" && takes_angles(inside, after))?;
        let field = Kind::Field(Box::new(base), path.name());
        if path.arguments.is_none() {
            return Some(field);
        }
        let args = self.arguments(cursor.group("(")?);
        Some(Kind::Call { callee: Box::new(field.at(span)), args, type_args: path.type_arguments() })
    }

    /// `k<<<grid, block, memory, stream>>>(x)` is `$launch(k, grid, block, memory, stream, x)`.
    fn launch(&mut self, kernel: Expr, cursor: &mut Cursor) -> Option<Kind> {
        cursor.skip();
        let (start, span) = (cursor.at, kernel.span);
        while [0, 1, 2, 3].map(|count| cursor.ahead(count).text) != [">", ">", ">", "("] {
            if matches!(cursor.skip().text, ";" | "" | "<<<") {
                return None;
            }
        }
        let mut args = vec![(None, kernel)];
        args.extend(self.arguments(cursor.since(start)));
        args.resize(5, (None, Kind::Int(0).at(span)));
        cursor.at += 3;
        args.extend(self.arguments(cursor.group("(")?));
        Some(Kind::Call { callee: Box::new(Kind::Name("$launch".into()).at(span)), args, type_args: Vec::new() })
    }

    /// The inside of a call or an initialiser list. An argument that cannot be read harms no other.
    pub(super) fn arguments(&mut self, tokens: Tokens) -> Vec<Part> {
        let (mut cursor, mut parts) = (Cursor::new(tokens), Vec::new());
        while !cursor.is_done() && self.gave_up.is_none() {
            let keyword = designator(&mut cursor);
            let (start, depth) = (cursor, self.depth);
            let value = self.assignment(&mut cursor);
            cursor.eat("...");
            let value = value.filter(|_| cursor.is_done() || cursor.text() == ",").unwrap_or_else(|| {
                (cursor, self.depth) = (start, depth);
                self.macro_argument(cursor.list_item())
            });
            parts.push((keyword, value));
            cursor.eat(",");
        }
        parts
    }

    /// An unknown macro may take a type, an operator or statements.
    fn macro_argument(&mut self, tokens: Tokens) -> Expr {
        let span = self.span(tokens);
        // What to do on failure, which an unknown macro is taken to handle well.
        let is_jump =
            tokens.first().is_some_and(|first| matches!(first.text, "return" | "goto" | "break" | "continue"));
        if is_jump || tokens.iter().all(|token| token.class == Class::Punctuation) || type_of(tokens).is_some() {
            return nothing().at(span);
        }
        let mut cursor = Cursor::new(tokens);
        if cursor.find(|token| matches!(token.text, ";" | "if" | "for" | "while" | "switch" | "try")).is_some() {
            return Kind::Block(self.statements(&mut cursor)).at(span);
        }
        match self.declaration(&mut cursor).filter(|_| cursor.is_done()) {
            Some(code) => Kind::Sequence(code).at(span),
            None => self.recover(tokens),
        }
    }
}

/// Takes the `.a.b =` or `[0] =` of a designated initialiser, and returns its first field.
fn designator(cursor: &mut Cursor) -> Option<Name> {
    let (mut scan, field) = (*cursor, (cursor.text() == ".").then(|| cursor.ahead(1).text));
    while scan.group("[").is_some() || (scan.eat(".") && scan.skip().is_word()) {}
    if scan.at > cursor.at && (scan.eat("=") || field.is_some()) {
        *cursor = scan;
    }
    field.map(Name::from)
}

fn combine(operator: Operator, left: Expr, right: Expr) -> Kind {
    match operator {
        Operator::Or => Kind::Or(Box::new(left), Box::new(right)),
        Operator::And => Kind::And(Box::new(left), Box::new(right)),
        Operator::Compare(comparison) => Kind::Compare(comparison, Box::new(left), Box::new(right)),
        Operator::Arithmetic(kind) => Kind::Arithmetic(kind, vec![left, right]),
    }
}
