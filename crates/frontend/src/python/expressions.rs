//! Translates Python expressions.

use gpulint_ir::{Arithmetic, Comparison, Name, Span, Type};

use super::syntax::{Node, Shape};
use super::translate::Translator;
use crate::module::build::{
    aggregate, assign, call, choice, compare, declare, index, method, opaque, repeatable, text,
};
use crate::tree::{Expr, Kind, Loop, LoopHead, Part};

impl Translator<'_> {
    pub(super) fn nested(&mut self, span: Span, inside: impl FnOnce(&mut Self) -> Expr) -> Expr {
        let outer = self.depth.level();
        let expr = if self.depth.descend() { inside(self) } else { opaque(span) };
        self.depth.return_to(outer);
        expr
    }

    pub(super) fn expression(&mut self, node: Node) -> Expr {
        let span = self.span(node);
        self.nested(span, |this| this.translate(node, span))
    }

    pub(super) fn expressions(&mut self, nodes: &[Node]) -> Vec<Expr> {
        nodes.iter().map(|&node| self.expression(node)).collect()
    }

    pub(super) fn only_child(&mut self, node: Node) -> Expr {
        match self.children(node).first() {
            Some(&child) => self.expression(child),
            None => opaque(self.span(node)),
        }
    }

    fn translate(&mut self, node: Node, span: Span) -> Expr {
        let (first, children) = (self.tree.first(node), self.children(node));
        let kind = match (node.shape, children) {
            (Shape::Word, _) => match first {
                "None" | "False" => Kind::Int(0),
                "True" => Kind::Int(1),
                _ if self.this.is_some_and(|this| this == first) => Kind::This,
                _ => Kind::Name(first.into()),
            },
            (Shape::Number, _) => integer(first).map_or(Kind::Opaque(Vec::new()), Kind::Int),
            (Shape::String, []) => text(unquoted(first)),
            (Shape::Attribute, _) => {
                let (object, name) = (self.only_child(node), self.tree.tokens(node).last().map_or("", |it| it.text));
                Kind::Field(Box::new(self.pointee(object)), name.into())
            }
            (Shape::Subscript, [base, keys @ ..]) => return self.subscript(*base, keys, span),
            (Shape::Call, [callee, args @ ..]) => return self.call(*callee, args, span),
            (Shape::Lambda, _) => return self.closure(node),
            (Shape::Assignment | Shape::Annotated, _) => return self.assignment(node),
            (Shape::Named, &[target, value]) => {
                let value = self.expression(value);
                return self.store(target, value, span);
            }
            (Shape::Wrapped | Shape::As | Shape::Splat, _) => return self.only_child(node),
            (Shape::Comparison, _) => return self.comparison(children, span),
            (Shape::Unary, _) => self.unary(first, node, span),
            (Shape::Binary | Shape::Augmented, &[left, right]) => self.binary(node, left, right),
            (Shape::Conditional, &[then, condition, otherwise]) => {
                let [then, condition, otherwise] = [then, condition, otherwise].map(|it| self.expression(it));
                return choice(condition, then, Some(otherwise), span);
            }
            (Shape::Tuple, _) => Kind::Aggregate(Type::named("tuple"), self.parts(children)),
            (Shape::List, _) => Kind::Aggregate(Type::named("list"), self.parts(children)),
            (Shape::Set, _) => Kind::Aggregate(Type::named("set"), self.parts(children)),
            (Shape::Dictionary, _) => Kind::Aggregate(Type::named("dict"), self.parts(children)),
            (Shape::Comprehension, [element, clauses @ ..]) => return self.comprehension(*element, clauses, span),
            (Shape::Yield, _) => return call(Kind::Name("$yield".into()).at(span), self.expressions(children), span),
            // Every slice from the start overlaps every other, so they are one index.
            (Shape::Slice, _) if first == ":" => {
                Kind::Sequence(self.expressions(children).into_iter().chain([text(":").at(span)]).collect())
            }
            (Shape::String, _) => {
                Kind::Opaque(vec![Kind::Arithmetic(Arithmetic::Print, self.expressions(children)).at(span)])
            }
            (Shape::Opaque | Shape::Slice, _) => Kind::Opaque(self.expressions(children)),
            _ => self.mentions(node),
        };
        kind.at(span)
    }

    fn subscript(&mut self, base: Node, keys: &[Node], span: Span) -> Expr {
        let (base, mut keys) = (self.expression(base), self.expressions(keys));
        let key = if keys.len() == 1 { keys.remove(0) } else { aggregate("tuple", keys, span) };
        index(base, key).kind.at(span)
    }

    fn unary(&mut self, sign: &str, node: Node, span: Span) -> Kind {
        let operand = self.only_child(node);
        match (sign, &operand.kind) {
            ("not", _) => Kind::Not(Box::new(operand)),
            ("~", _) if self.source.as_bytes().get(span.start as usize) == Some(&b'&') => {
                Kind::Address(Box::new(operand))
            }
            ("-", Kind::Int(value)) => Kind::Int(value.wrapping_neg()),
            _ => Kind::Arithmetic(Arithmetic::Other, vec![operand]),
        }
    }

    fn binary(&mut self, node: Node, first: Node, second: Node) -> Kind {
        let (left, right, span) = (self.expression(first), self.expression(second), self.span(node));
        let arithmetic = match self.tree.between(first, second)[0].text.trim_end_matches('=') {
            "and" => return Kind::And(Box::new(left), Box::new(right)),
            "or" => return Kind::Or(Box::new(left), Box::new(right)),
            "+" => Arithmetic::Add,
            "-" => Arithmetic::Subtract,
            "*" => Arithmetic::Multiply,
            "/" | "//" => Arithmetic::Divide,
            "|" => Arithmetic::BitOr,
            "^" => Arithmetic::BitXor,
            "%" | "&" => Arithmetic::Remainder,
            _ => Arithmetic::Other,
        };
        if node.shape != Shape::Augmented {
            return Kind::Arithmetic(arithmetic, vec![left, right]);
        }
        let old = if repeatable(&left) { left } else { opaque(span) };
        self.store(first, Kind::Arithmetic(arithmetic, vec![old, right]).at(span), span).kind
    }

    fn comparison(&mut self, nodes: &[Node], span: Span) -> Expr {
        let mut operands = self.expressions(nodes).into_iter();
        let mut left = operands.next().unwrap_or_else(|| opaque(span));
        let mut whole: Option<Expr> = None;
        for (pair, right) in nodes.windows(2).zip(operands) {
            let sign = match self.tree.between(pair[0], pair[1]) {
                [only] => only.text,
                [first, _] if first.text == "not" => "not in",
                _ => "is not",
            };
            let again = if repeatable(&right) { right.clone() } else { opaque(span) };
            let test = relation(sign, std::mem::replace(&mut left, again), right, span);
            whole = Some(match whole {
                Some(earlier) if self.depth.descend() => Kind::And(Box::new(earlier), Box::new(test)).at(span),
                _ => test,
            });
        }
        whole.unwrap_or(left)
    }

    /// Arguments or elements. `*rest` and `**options` have the keywords `*` and `**`.
    fn parts(&mut self, nodes: &[Node]) -> Vec<Part> {
        let part = |&node: &Node| match (node.shape, self.children(node)) {
            (Shape::Keyword | Shape::Splat, _) => (Some(self.name(node)), self.only_child(node)),
            (Shape::Pair, &[key, value]) => match (self.expression(key), self.expression(value)) {
                (Expr { kind: Kind::Text(key), .. }, value) => (Some(key), value),
                (key, value) if repeatable(&key) => (None, value),
                (key, value) => (None, Kind::Sequence(vec![key, value]).at(self.span(node))),
            },
            _ => (None, self.expression(node)),
        };
        nodes.iter().map(part).collect()
    }

    fn call(&mut self, written: Node, args: &[Node], span: Span) -> Expr {
        let (mut callee, args) = (self.expression(written), self.parts(args));
        match (&callee.kind, self.class, &args[..]) {
            (Kind::This, Some(class), _) => callee.kind = Kind::Name(class),
            (&Kind::Name(function), _, [(None, _), (None, Expr { kind: Kind::Text(name), .. }), ..])
                if matches!(function.as_str(), "getattr" | "setattr" | "hasattr" | "delattr") =>
            {
                let name = *name;
                return reflection(function, name, args, span);
            }
            _ if self.is_cython() => return self.cython_call(written, callee, args, span),
            _ => callee = self.without_alias(callee),
        }
        Kind::Call { callee: Box::new(callee), args, type_args: Vec::new() }.at(span)
    }

    fn comprehension(&mut self, element: Node, clauses: &[Node], span: Span) -> Expr {
        let (mut code, ty) = (Vec::new(), if element.shape == Shape::Pair { "dict" } else { "list" });
        let (result, this) = (self.temporaries.hold(aggregate(ty, Vec::new(), span), &mut code), self.this);
        code.push(self.clauses(element, clauses, &result));
        self.this = this;
        code.push(result);
        Kind::Sequence(code).at(span)
    }

    fn clauses(&mut self, element: Node, clauses: &[Node], result: &Expr) -> Expr {
        let span = result.span;
        let Some((&clause, rest)) = clauses.split_first() else {
            return match (element.shape, self.children(element)) {
                (Shape::Pair, &[key, value]) => {
                    assign(index(result.clone(), self.expression(key)), self.expression(value), span)
                }
                _ => method(result.clone(), "append", vec![self.expression(element)], span),
            };
        };
        self.nested(span, |this| {
            let (Shape::ForClause, &[target, items]) = (clause.shape, this.children(clause)) else {
                return choice(this.expression(clause), this.clauses(element, rest, result), None, span);
            };
            let (items, name) = (this.expression(items), this.temporaries.fresh());
            let mut body = Vec::new();
            this.loop_variables(target, Kind::Name(name).at(this.span(target)), &mut body);
            body.push(this.clauses(element, rest, result));
            let (head, body) = (LoopHead::Each { name, ty: Type::default(), items }, Kind::Sequence(body).at(span));
            Kind::Loop(Box::new(Loop { label: None, head, body, otherwise: None })).at(span)
        })
    }

    /// A comprehension's variables are its own, unlike those of a `for` statement.
    fn loop_variables(&mut self, target: Node, value: Expr, code: &mut Vec<Expr>) {
        let span = self.span(target);
        if target.shape == Shape::Word {
            return code.push(declare(self.name(target), Type::default(), Some(value), span));
        }
        let outer = self.depth.level();
        if self.depth.descend() {
            for (position, &part) in (0..).zip(self.children(target)) {
                self.loop_variables(part, index(value.clone(), Kind::Int(position).at(span)), code);
            }
        }
        self.depth.return_to(outer);
    }
}

fn unquoted(literal: &str) -> &str {
    let quoted = literal.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
    let quotes = if quoted.starts_with("\"\"\"") || quoted.starts_with("'''") { 3 } else { 1 };
    quoted.get(quotes..quoted.len().saturating_sub(quotes)).unwrap_or_default()
}

fn integer(written: &str) -> Option<i64> {
    let digits = written.replace('_', "").to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(prefix, _)| digits.starts_with(prefix));
    prefixed.map_or_else(|| digits.parse(), |(_, radix)| i64::from_str_radix(&digits[2..], radix)).ok()
}

fn relation(sign: &str, left: Expr, right: Expr, span: Span) -> Expr {
    let not = |test: Expr| Kind::Not(Box::new(test)).at(span);
    let comparison = match sign {
        "in" => return method(right, "__contains__", vec![left], span),
        "not in" => return not(method(right, "__contains__", vec![left], span)),
        "==" | "is" => Comparison::Equal,
        "<" => Comparison::Less,
        "<=" => Comparison::LessOrEqual,
        ">" => Comparison::Greater,
        ">=" => Comparison::GreaterOrEqual,
        _ => Comparison::NotEqual,
    };
    match (&left.kind, &right.kind) {
        (Kind::Name(name), Kind::Text(text)) | (Kind::Text(text), Kind::Name(name))
            if *name == "__name__" && *text == "__main__" =>
        {
            let is_main = Kind::Configured(*text).at(span);
            if comparison == Comparison::Equal { is_main } else { not(is_main) }
        }
        _ => compare(comparison, left, right, span),
    }
}

/// `getattr(x, "name")` and its kin.
fn reflection(function: Name, name: Name, args: Vec<Part>, span: Span) -> Expr {
    let mut args = args.into_iter().map(|(_, value)| value);
    let field = Kind::Field(Box::new(args.next().unwrap_or_else(|| opaque(span))), name).at(span);
    let null = Kind::Int(0).at(span);
    match (function.as_str(), args.nth(1)) {
        ("hasattr", _) => compare(Comparison::NotEqual, field, null, span),
        ("setattr" | "delattr", value) => assign(field, value.unwrap_or(null), span),
        (_, None | Some(Expr { kind: Kind::Int(0), .. })) => field,
        (_, Some(default)) => Kind::Or(Box::new(field), Box::new(default)).at(span),
    }
}
