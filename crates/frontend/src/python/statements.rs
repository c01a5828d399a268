//! Translates Python statements.

use gpulint_ir::{Comparison, Span, Type};
use tree_sitter::Node;

use super::translate::{Translator, children, fields, words_in};
use super::types;
use crate::module::build::{aggregate, assign, call, choice, compare, index, method, nothing, opaque, repeatable};
use crate::tree::{Expr, Kind, Loop, LoopHead, Try};

/// How many parts a trailing `*rest` is known to take.
const STARRED_PARTS: usize = 3;

impl Translator<'_> {
    pub(super) fn statements(&mut self, block: Node) -> Vec<Expr> {
        children(block).into_iter().map(|node| self.statement(node)).collect()
    }

    fn block(&mut self, block: Node) -> Expr {
        Kind::Sequence(self.statements(block)).at(self.span(block))
    }

    /// The block that a clause ends with.
    fn suite(&mut self, clause: Node) -> Expr {
        match children(clause).into_iter().find(|child| child.kind() == "block") {
            Some(block) => self.block(block),
            None => nothing(self.span(clause)),
        }
    }

    fn statement(&mut self, node: Node) -> Expr {
        let span = self.span(node);
        let kind = match node.kind() {
            "expression_statement" => Kind::Sequence(self.expressions(node)),
            "return_statement" => Kind::Return(self.expressions(node).pop().map(Box::new)),
            "raise_statement" => Kind::Throw(node.named_child(0).map(|value| Box::new(self.expression(value)))),
            "break_statement" => Kind::Break { label: None, value: None },
            "continue_statement" => Kind::Continue { label: None },
            "assert_statement" => {
                let mut parts = self.expressions(node).into_iter();
                let failed = Kind::Not(Box::new(parts.next().unwrap_or_else(|| opaque(span)))).at(span);
                return choice(failed, Kind::Throw(parts.next().map(Box::new)).at(span), None, span);
            }
            "delete_statement" => Kind::Sequence(children(node).into_iter().map(|node| self.delete(node)).collect()),
            "if_statement" => return self.conditional(node),
            "match_statement" => return self.matching(node),
            "for_statement" | "while_statement" => return self.repeat(node),
            "try_statement" => return self.attempt(node),
            "with_statement" => return self.with(node),
            "function_definition" | "class_definition" | "decorated_definition" => return self.definition(node),
            "global_statement" | "nonlocal_statement" => {
                children(node).into_iter().for_each(|name| self.leave_outside(self.name(name)));
                return nothing(span);
            }
            "import_statement" | "import_from_statement" => {
                for item in fields(node, "name") {
                    let name = item.child_by_field_name("alias").or(item.named_child(0)).unwrap_or(item);
                    self.leave_outside(self.name(name));
                }
                return nothing(span);
            }
            "print_statement" | "exec_statement" => Kind::Opaque(self.expressions(node)),
            // The grammar reads `type(x).y = z` as an alias.
            "type_alias_statement" if self.text(node).starts_with("type(") => self.mentions(node),
            "pass_statement" | "future_import_statement" | "type_alias_statement" => return nothing(span),
            _ => self.mentions(node),
        };
        kind.at(span)
    }

    /// Code that may do anything to the locals that it names.
    pub(super) fn mentions(&self, node: Node) -> Kind {
        let mut names = words_in(self.text(node));
        names.retain(|&name| self.is_local(name));
        let places: Vec<Expr> = names.into_iter().map(|name| Kind::Name(name).at(self.span(node))).collect();
        if places.is_empty() && !self.is_cython() { Kind::Opaque(places) } else { Kind::Unknown(places) }
    }

    fn definition(&mut self, outer: Node) -> Expr {
        let (node, span) = (outer.child_by_field_name("definition").unwrap_or(outer), self.span(outer));
        let Some(name) = node.child_by_field_name("name") else { return nothing(span) };
        let (name, name_span) = (self.name(name), self.span(name));
        if node.kind() == "class_definition" {
            // Its methods are items of their own, which cannot see the locals that they capture.
            if self.in_function() {
                return self.mentions(node).at(span);
            }
            let class = self.bind(name, Type::default(), name_span);
            let enclosing = self.class_body.replace(class);
            let body = self.suite(node);
            self.class_body = enclosing;
            return body;
        }
        let local = self.bind(name, Type::default(), name_span);
        let mut code = vec![assign(local.clone(), self.closure(node), span)];
        for decorator in children(outer).into_iter().filter(|child| child.kind() == "decorator") {
            let span = self.span(decorator);
            code.extend(self.expressions(decorator).pop().map(|callee| call(callee, vec![local.clone()], span)));
        }
        Kind::Sequence(code).at(span)
    }

    fn delete(&mut self, target: Node) -> Expr {
        let span = self.span(target);
        if matches!(target.kind(), "expression_list" | "tuple" | "list" | "parenthesized_expression") {
            return self.nested(span, |this| {
                Kind::Sequence(children(target).into_iter().map(|part| this.delete(part)).collect()).at(span)
            });
        }
        let target = self.expression(target);
        match target.kind {
            Kind::Index(container, key) => method(*container, "__delitem__", vec![*key], span),
            _ => assign(target, Kind::Int(0).at(span), span),
        }
    }

    fn conditional(&mut self, node: Node) -> Expr {
        let (mut arms, mut otherwise) = (Vec::new(), None);
        let outer = self.depth.level();
        for clause in [node].into_iter().chain(fields(node, "alternative")) {
            if clause.kind() == "else_clause" {
                otherwise = Some(self.suite(clause));
            } else if self.depth.descend() {
                arms.push((self.field(clause, "condition"), self.suite(clause), self.span(clause)));
            }
        }
        self.depth.return_to(outer);
        chain(arms, otherwise, self.span(node))
    }

    fn matching(&mut self, node: Node) -> Expr {
        let span = self.span(node);
        let mut subjects: Vec<Expr> = fields(node, "subject").into_iter().map(|node| self.expression(node)).collect();
        let subject = match subjects.len() {
            1 => subjects.remove(0),
            _ => aggregate("tuple", subjects, span),
        };
        let mut code = Vec::new();
        let subject = self.temporaries.hold(subject, &mut code);
        let (mut arms, outer) = (Vec::new(), self.depth.level());
        for case in node.child_by_field_name("body").map(children).unwrap_or_default() {
            if !self.depth.descend() {
                break;
            }
            let span = self.span(case);
            let patterns: Vec<Node> = children(case).into_iter().filter(|node| node.kind() == "case_pattern").collect();
            let mut steps = Vec::new();
            let mut test = match patterns[..] {
                [only] => self.case_pattern(only, &subject, &mut steps),
                _ => self.case_parts(&patterns, true, &subject, &mut steps),
            };
            if let Some(guard) = case.child_by_field_name("guard").and_then(|guard| self.expressions(guard).pop()) {
                test = Kind::And(Box::new(test), Box::new(guard)).at(span);
            }
            steps.push(test);
            arms.push((Kind::Sequence(steps).at(span), self.suite(case), span));
        }
        self.depth.return_to(outer);
        code.push(chain(arms, None, span));
        Kind::Sequence(code).at(span)
    }

    /// Whether the subject matches. Captures are added to `steps`.
    fn case_pattern(&mut self, node: Node, subject: &Expr, steps: &mut Vec<Expr>) -> Expr {
        let (span, parts) = (self.span(node), children(node));
        self.nested(span, |this| match (node.kind(), &parts[..]) {
            ("case_pattern", []) => Kind::Int(1).at(span),
            ("case_pattern", _) if this.text(node).starts_with('-') => opaque(span),
            ("case_pattern" | "dotted_name" | "splat_pattern", &[only]) => this.case_pattern(only, subject, steps),
            ("identifier", _) => {
                steps.push(assign(this.bind(this.name(node), Type::default(), span), subject.clone(), span));
                Kind::Int(1).at(span)
            }
            ("as_pattern", &[pattern, name]) => {
                this.case_pattern(name, subject, steps);
                this.case_pattern(pattern, subject, steps)
            }
            ("dotted_name" | "integer" | "string" | "none" | "true" | "false", _) => {
                compare(Comparison::Equal, subject.clone(), this.expression(node), span)
            }
            ("class_pattern" | "keyword_pattern", [_, rest @ ..]) => this.case_parts(rest, false, subject, steps),
            (kind, _) => this.case_parts(&parts, matches!(kind, "tuple_pattern" | "list_pattern"), subject, steps),
        })
    }

    fn case_parts(&mut self, parts: &[Node], in_order: bool, subject: &Expr, steps: &mut Vec<Expr>) -> Expr {
        for (position, &part) in (0..).zip(parts) {
            let key = if in_order { Kind::Int(position).at(subject.span) } else { opaque(subject.span) };
            self.case_pattern(part, &index(subject.clone(), key), steps);
        }
        opaque(subject.span)
    }

    fn repeat(&mut self, node: Node) -> Expr {
        let span = self.span(node);
        let (head, mut body) = match node.child_by_field_name("left") {
            Some(target) => {
                let (items, name) = (self.field(node, "right"), self.temporaries.fresh());
                let element = self.store(target, Kind::Name(name).at(self.span(target)), self.span(target));
                (LoopHead::Each { name, ty: Type::default(), items }, vec![element])
            }
            None => (LoopHead::While { condition: Some(self.field(node, "condition")), step: None }, Vec::new()),
        };
        body.push(self.suite(node));
        let otherwise = node.child_by_field_name("alternative").map(|clause| self.suite(clause));
        Kind::Loop(Box::new(Loop { label: None, head, body: Kind::Sequence(body).at(span), otherwise })).at(span)
    }

    fn attempt(&mut self, node: Node) -> Expr {
        let mut attempt = Try { body: self.suite(node), handlers: Vec::new(), otherwise: None, finally: None };
        for clause in children(node) {
            let span = self.span(clause);
            match clause.kind() {
                "except_clause" => {
                    let caught =
                        clause.child_by_field_name("value").and_then(|value| value.child_by_field_name("alias"));
                    let caught = caught.or(clause.child_by_field_name("alias"));
                    let mut code = Vec::from_iter(caught.map(|name| self.store(name, opaque(span), span)));
                    code.push(self.suite(clause));
                    attempt.handlers.push(Kind::Sequence(code).at(span));
                }
                "else_clause" => attempt.otherwise = Some(self.suite(clause)),
                "finally_clause" => attempt.finally = Some(self.suite(clause)),
                _ => {}
            }
        }
        Kind::Try(Box::new(attempt)).at(self.span(node))
    }

    fn with(&mut self, node: Node) -> Expr {
        let (span, outer) = (self.span(node), self.depth.level());
        let mut managers = Vec::new();
        for item in node.named_child(0).map(children).unwrap_or_default() {
            let Some(mut value) = item.child_by_field_name("value").filter(|_| self.depth.descend()) else { continue };
            while let ("parenthesized_expression" | "tuple", &[only]) = (value.kind(), &children(value)[..]) {
                value = only;
            }
            let (manager, target) = self.manager(value);
            let (mut code, at) = (Vec::new(), manager.span);
            let manager = self.temporaries.hold(manager, &mut code);
            let entered = method(manager.clone(), "__enter__", Vec::new(), at);
            code.push(match target {
                Some(target) => self.store(target, entered, at),
                None => entered,
            });
            managers.push((code, method(manager, "__exit__", Vec::new(), at)));
        }
        let body = self.suite(node);
        self.depth.return_to(outer);
        managers.into_iter().rfold(body, |body, (mut code, exit)| {
            let attempt = Try { body, handlers: Vec::new(), otherwise: None, finally: Some(exit) };
            code.push(Kind::Try(Box::new(attempt)).at(span));
            Kind::Sequence(code).at(span)
        })
    }

    /// A `with` item and its target. The grammar reads `a if c else b as x` as `a if c else (b as x)`.
    fn manager<'t>(&mut self, value: Node<'t>) -> (Expr, Option<Node<'t>>) {
        let mut last = value;
        while let ("conditional_expression", Some(&inner)) = (last.kind(), children(last).last()) {
            last = inner;
        }
        (self.expression(value), last.child_by_field_name("alias"))
    }

    pub(super) fn assignment(&mut self, node: Node) -> Expr {
        let span = self.span(node);
        let (mut targets, mut value) = (Vec::new(), Some(node));
        while let Some(link) = value.filter(|value| value.kind() == "assignment") {
            targets.extend(link.child_by_field_name("left"));
            value = link.child_by_field_name("right");
        }
        let name = targets.first().filter(|target| target.kind() == "identifier").map(|&target| self.name(target));
        let is_first = name.filter(|&name| !self.is_local(name));
        if let (Some(name), Some(ty)) = (name, node.child_by_field_name("type")) {
            self.bind(name, types::annotation_text(self.text(ty)), self.span(targets[0]));
        }
        let Some(value) = value else { return nothing(span) };
        let (value, mut code) = (self.expression(value), Vec::new());
        if let Some((name, ty)) = is_first.zip(self.blank_object(&value)) {
            self.bind(name, ty, self.span(targets[0]));
        }
        if let [target] = targets[..] {
            let alias = is_first.filter(|_| repeatable(&value)).map(|name| (name, value.clone()));
            let stored = self.store(target, value, span);
            alias.into_iter().for_each(|(name, value)| self.note_alias(name, &value));
            return stored;
        }
        let value = if matches!(value.kind, Kind::Int(_)) { value } else { self.temporaries.hold(value, &mut code) };
        code.extend(targets.into_iter().map(|target| self.store(target, value.clone(), span)));
        Kind::Sequence(code).at(span)
    }

    /// Assigns to a name, an attribute, an element, or a pattern of those.
    pub(super) fn store(&mut self, target: Node, value: Expr, span: Span) -> Expr {
        self.nested(span, |this| match (target.kind(), &children(target)[..]) {
            ("identifier", _) => assign(this.bind(this.name(target), Type::default(), this.span(target)), value, span),
            ("as_pattern_target", []) => {
                assign(this.bind(this.name(target), Type::default(), this.span(target)), value, span)
            }
            ("as_pattern_target" | "parenthesized_expression" | "list_splat_pattern" | "list_splat", &[inner]) => {
                this.store(inner, value, span)
            }
            ("tuple_pattern", &[inner]) if !this.text(target).contains(',') => this.store(inner, value, span),
            ("pattern_list" | "tuple_pattern" | "list_pattern" | "tuple" | "list", parts) => {
                this.unpack(parts, value, span)
            }
            _ => assign(this.expression(target), value, span),
        })
    }

    fn unpack(&mut self, targets: &[Node], value: Expr, span: Span) -> Expr {
        let star = targets.iter().position(|target| target.kind().starts_with("list_splat"));
        let mut code = Vec::new();
        let values: Vec<Expr> = match value.kind {
            // All are evaluated before any is stored, which is what makes `a, b = b, a` a swap.
            Kind::Aggregate(_, parts)
                if star.is_none() && parts.len() == targets.len() && parts.iter().all(|part| part.0.is_none()) =>
            {
                parts.into_iter().map(|(_, part)| self.temporaries.hold(part, &mut code)).collect()
            }
            _ => {
                let whole = self.temporaries.hold(value, &mut code);
                let at = |position: usize| index(whole.clone(), Kind::Int(position as i64).at(span));
                let part = |position: usize| match star {
                    // `status, *outputs = result`. Handles come first among the outputs.
                    Some(star) if position == star && star + 1 == targets.len() => {
                        aggregate("list", (star..star + STARRED_PARTS).map(at).collect(), span)
                    }
                    Some(star) if position == star => Kind::Unknown(vec![whole.clone()]).at(span),
                    Some(star) if position > star => index(whole.clone(), opaque(span)),
                    _ => at(position),
                };
                (0..targets.len()).map(part).collect()
            }
        };
        code.extend(targets.iter().zip(values).map(|(&target, value)| self.store(target, value, span)));
        Kind::Sequence(code).at(span)
    }
}

fn chain(arms: Vec<(Expr, Expr, Span)>, otherwise: Option<Expr>, whole: Span) -> Expr {
    let link = |otherwise, (condition, then, span)| Some(choice(condition, then, otherwise, span));
    arms.into_iter().rfold(otherwise, link).unwrap_or_else(|| nothing(whole))
}
