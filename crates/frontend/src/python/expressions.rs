//! Translates Python expressions.

use gpulint_ir::{Arithmetic, Comparison, Name, Span, Type};
use tree_sitter::Node;

use super::translate::{Translator, children, fields};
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

    pub(super) fn expressions(&mut self, parent: Node) -> Vec<Expr> {
        children(parent).into_iter().map(|node| self.expression(node)).collect()
    }

    pub(super) fn field(&mut self, node: Node, field: &str) -> Expr {
        match node.child_by_field_name(field) {
            Some(child) => self.expression(child),
            None => opaque(self.span(node)),
        }
    }

    fn field_text(&self, node: Node, field: &str) -> &str {
        node.child_by_field_name(field).map_or("", |child| self.text(child))
    }

    fn translate(&mut self, node: Node, span: Span) -> Expr {
        let kind = match node.kind() {
            "identifier" if self.this == Some(self.name(node)) => Kind::This,
            "identifier" => Kind::Name(self.name(node)),
            "none" | "false" => Kind::Int(0),
            "true" => Kind::Int(1),
            "integer" => integer(self.text(node)).map_or(Kind::Opaque(Vec::new()), Kind::Int),
            "string" => self.string(node),
            "attribute" => {
                let object = self.field(node, "object");
                Kind::Field(Box::new(self.pointee(object)), self.field_text(node, "attribute").into())
            }
            "dotted_name" => return self.dotted(node, span),
            "subscript" => return self.subscript(node, span),
            "call" => return self.call(node, span),
            "lambda" => return self.closure(node),
            "assignment" => return self.assignment(node),
            "named_expression" => {
                let value = self.field(node, "value");
                return self.store(node.child_by_field_name("name").unwrap_or(node), value, span);
            }
            "parenthesized_expression" | "await" | "as_pattern" | "list_splat" | "dictionary_splat" => {
                return node.named_child(0).map_or(opaque(span), |inner| self.expression(inner));
            }
            "not_operator" => Kind::Not(Box::new(self.field(node, "argument"))),
            "comparison_operator" => return self.comparison(node, span),
            "unary_operator" | "binary_operator" | "boolean_operator" | "augmented_assignment" => self.operator(node),
            "conditional_expression" => match <[Expr; 3]>::try_from(self.expressions(node)) {
                Ok([then, condition, otherwise]) => return choice(condition, then, Some(otherwise), span),
                Err(parts) => Kind::Unknown(parts),
            },
            "tuple" | "expression_list" | "pattern_list" => Kind::Aggregate(Type::named("tuple"), self.parts(node)),
            kind @ ("list" | "set") => Kind::Aggregate(Type::named(kind), self.parts(node)),
            "dictionary" => Kind::Aggregate(Type::named("dict"), self.parts(node)),
            "list_comprehension" | "set_comprehension" | "dictionary_comprehension" | "generator_expression" => {
                return self.comprehension(node, span);
            }
            "yield" => return call(Kind::Name("$yield".into()).at(span), self.expressions(node), span),
            // Every slice from the start overlaps every other, so they are one index.
            "slice" if self.text(node).starts_with(':') => {
                Kind::Sequence(self.expressions(node).into_iter().chain([text(":").at(span)]).collect())
            }
            "float" | "ellipsis" | "slice" | "concatenated_string" | "chevron" => Kind::Opaque(self.expressions(node)),
            _ => self.mentions(node),
        };
        kind.at(span)
    }

    fn dotted(&mut self, node: Node, span: Span) -> Expr {
        let segments = children(node);
        let Some((&first, rest)) = segments.split_first() else { return opaque(span) };
        let (outer, mut path) = (self.depth.level(), self.expression(first));
        for &name in rest {
            if self.depth.descend() {
                path = Kind::Field(Box::new(path), self.name(name)).at(span);
            }
        }
        self.depth.return_to(outer);
        path
    }

    fn string(&mut self, node: Node) -> Kind {
        let parts = children(node);
        let values = parts.iter().filter(|part| part.kind() == "interpolation");
        let values: Vec<Expr> = values.map(|&part| self.field(part, "expression")).collect();
        match parts[..] {
            [_, _] => text(""),
            [_, content, _] if values.is_empty() => text(self.text(content)),
            _ => Kind::Opaque(values),
        }
    }

    fn subscript(&mut self, node: Node, span: Span) -> Expr {
        let base = self.field(node, "value");
        let mut keys: Vec<Expr> = fields(node, "subscript").into_iter().map(|key| self.expression(key)).collect();
        let key = if keys.len() == 1 { keys.remove(0) } else { aggregate("tuple", keys, span) };
        index(base, key).kind.at(span)
    }

    fn operator(&mut self, node: Node) -> Kind {
        let (sign, span) = (self.field_text(node, "operator").to_owned(), self.span(node));
        if node.kind() == "unary_operator" {
            let operand = self.field(node, "argument");
            return match (sign.as_str(), &operand.kind) {
                ("~", _) if self.source.as_bytes().get(span.start as usize) == Some(&b'&') => {
                    Kind::Address(Box::new(operand))
                }
                ("-", Kind::Int(value)) => Kind::Int(value.wrapping_neg()),
                _ => Kind::Arithmetic(Arithmetic::Other, vec![operand]),
            };
        }
        let (left, right) = (self.field(node, "left"), self.field(node, "right"));
        let arithmetic = match sign.trim_end_matches('=') {
            "and" => return Kind::And(Box::new(left), Box::new(right)),
            "or" => return Kind::Or(Box::new(left), Box::new(right)),
            "+" => Arithmetic::Add,
            "-" => Arithmetic::Subtract,
            "*" => Arithmetic::Multiply,
            "/" | "//" => Arithmetic::Divide,
            "|" => Arithmetic::BitOr,
            _ => Arithmetic::Other,
        };
        match node.child_by_field_name("left").filter(|_| node.kind() == "augmented_assignment") {
            Some(target) => {
                let old = if repeatable(&left) { left } else { opaque(span) };
                self.store(target, Kind::Arithmetic(arithmetic, vec![old, right]).at(span), span).kind
            }
            None => Kind::Arithmetic(arithmetic, vec![left, right]),
        }
    }

    fn comparison(&mut self, node: Node, span: Span) -> Expr {
        let mut operands = self.expressions(node).into_iter();
        let mut left = operands.next().unwrap_or_else(|| opaque(span));
        let mut whole: Option<Expr> = None;
        for (sign, right) in fields(node, "operators").into_iter().zip(operands) {
            let again = if repeatable(&right) { right.clone() } else { opaque(span) };
            let test = relation(sign.kind(), std::mem::replace(&mut left, again), right, span);
            whole = Some(match whole {
                Some(earlier) if self.depth.descend() => Kind::And(Box::new(earlier), Box::new(test)).at(span),
                _ => test,
            });
        }
        whole.unwrap_or(left)
    }

    /// Arguments or elements. `*rest` and `**options` have the keywords `*` and `**`.
    fn parts(&mut self, list: Node) -> Vec<Part> {
        let part = |node: Node| match node.kind() {
            "keyword_argument" => (Some(self.field_text(node, "name").into()), self.field(node, "value")),
            "list_splat" => (Some("*".into()), self.expression(node)),
            "dictionary_splat" => (Some("**".into()), self.expression(node)),
            "pair" => match (self.field(node, "key"), self.field(node, "value")) {
                (Expr { kind: Kind::Text(key), .. }, value) => (Some(key), value),
                (key, value) if repeatable(&key) => (None, value),
                (key, value) => (None, Kind::Sequence(vec![key, value]).at(self.span(node))),
            },
            _ => (None, self.expression(node)),
        };
        children(list).into_iter().map(part).collect()
    }

    fn call(&mut self, node: Node, span: Span) -> Expr {
        let mut callee = self.field(node, "function");
        let args = match node.child_by_field_name("arguments") {
            Some(list) if list.kind() == "argument_list" => self.parts(list),
            _ => vec![(None, self.field(node, "arguments"))],
        };
        match (&callee.kind, self.class, &args[..]) {
            (Kind::This, Some(class), _) => callee.kind = Kind::Name(class),
            (&Kind::Name(function), _, [(None, _), (None, Expr { kind: Kind::Text(name), .. }), ..])
                if matches!(function.as_str(), "getattr" | "setattr" | "hasattr" | "delattr") =>
            {
                let name = *name;
                return reflection(function, name, args, span);
            }
            _ if self.is_cython() => return self.cython_call(node, callee, args, span),
            _ => callee = self.without_alias(callee),
        }
        Kind::Call { callee: Box::new(callee), args, type_args: Vec::new() }.at(span)
    }

    fn comprehension(&mut self, node: Node, span: Span) -> Expr {
        let mut code = Vec::new();
        let is_dict = node.kind() == "dictionary_comprehension";
        let result =
            self.temporaries.hold(aggregate(if is_dict { "dict" } else { "list" }, Vec::new(), span), &mut code);
        let (this, clauses) = (self.this, children(node));
        code.push(self.clauses(node, clauses.get(1..).unwrap_or_default(), &result));
        self.this = this;
        code.push(result);
        Kind::Sequence(code).at(span)
    }

    fn clauses(&mut self, comprehension: Node, clauses: &[Node], result: &Expr) -> Expr {
        let span = self.span(comprehension);
        let Some((&clause, rest)) = clauses.split_first() else {
            return match comprehension.child_by_field_name("body").filter(|body| body.kind() == "pair") {
                Some(pair) => assign(index(result.clone(), self.field(pair, "key")), self.field(pair, "value"), span),
                None => method(result.clone(), "append", vec![self.field(comprehension, "body")], span),
            };
        };
        self.nested(span, |this| {
            let Some(target) = clause.child_by_field_name("left") else {
                let condition = this.expressions(clause).pop().unwrap_or_else(|| opaque(span));
                return choice(condition, this.clauses(comprehension, rest, result), None, span);
            };
            let (items, name) = (this.field(clause, "right"), this.temporaries.fresh());
            let mut body = Vec::new();
            this.loop_variables(target, Kind::Name(name).at(this.span(target)), &mut body);
            body.push(this.clauses(comprehension, rest, result));
            let (head, body) = (LoopHead::Each { name, ty: Type::default(), items }, Kind::Sequence(body).at(span));
            Kind::Loop(Box::new(Loop { label: None, head, body, otherwise: None })).at(span)
        })
    }

    /// A comprehension's variables are its own, unlike those of a `for` statement.
    fn loop_variables(&mut self, target: Node, value: Expr, code: &mut Vec<Expr>) {
        let span = self.span(target);
        if target.kind() == "identifier" {
            return code.push(declare(self.name(target), Type::default(), Some(value), span));
        }
        let outer = self.depth.level();
        if self.depth.descend() {
            for (position, part) in (0..).zip(children(target)) {
                self.loop_variables(part, index(value.clone(), Kind::Int(position).at(span)), code);
            }
        }
        self.depth.return_to(outer);
    }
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
