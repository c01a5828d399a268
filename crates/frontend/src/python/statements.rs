//! Translates Python statements.

use gpulint_ir::{Comparison, Span, Type};

use super::syntax::{Node, Shape};
use super::translate::{Translator, words_in};
use super::{lex, types};
use crate::module::build::{aggregate, assign, call, choice, compare, index, method, nothing, opaque, repeatable};
use crate::tree::{Expr, Kind, Loop, LoopHead, Try};

/// How many parts a trailing `*rest` is known to take.
const STARRED_PARTS: usize = 3;

impl<'a> Translator<'a> {
    pub(super) fn statements(&mut self, nodes: &[Node]) -> Vec<Expr> {
        nodes.iter().map(|&node| self.statement(node)).collect()
    }

    /// What a clause has before its colon.
    fn header(&self, clause: Node) -> &'a [Node] {
        self.children(clause).split_last().map_or(&[], |(_, header)| header)
    }

    /// The block that a clause or a definition ends with.
    fn suite(&mut self, clause: Node) -> Expr {
        let block = self.children(clause).last().copied().unwrap_or(clause);
        Kind::Sequence(self.statements(self.children(block))).at(self.span(block))
    }

    fn keyword(&self, node: Node) -> &'a str {
        self.tree.tokens(node).iter().map(|token| token.text).find(|&word| word != "async").unwrap_or_default()
    }

    /// The members of a tuple, or else the node itself.
    fn members<'n>(&self, node: &'n Node) -> &'n [Node]
    where
        'a: 'n,
    {
        if node.shape == Shape::Tuple { self.children(*node) } else { std::slice::from_ref(node) }
    }

    fn statement(&mut self, node: Node) -> Expr {
        let (span, parts) = (self.span(node), self.children(node));
        let code = match (node.shape, parts) {
            (Shape::Simple, _) => return self.simple(node, parts.first()),
            (Shape::Compound, &[first, ref others @ ..]) => {
                return match self.keyword(node) {
                    "if" => self.conditional(parts, span),
                    "try" => self.attempt(first, others, span),
                    "with" => self.with(first, span),
                    _ => self.repeat(first, others.first().copied(), span),
                };
            }
            (Shape::Match, &[subject, ref cases @ ..]) => return self.matching(subject, cases, span),
            (Shape::Function | Shape::Class, _) => return self.definition(node, &[], span),
            (Shape::Decorated, &[ref decorators @ .., inner]) => return self.definition(inner, decorators, span),
            _ => self.expressions(self.members(&node)),
        };
        Kind::Sequence(code).at(span)
    }

    /// A statement that starts with its keyword.
    fn simple(&mut self, node: Node, value: Option<&Node>) -> Expr {
        let (span, tokens) = (self.span(node), self.tree.tokens(node));
        let kind = match (tokens[0].text, value) {
            ("return", _) => Kind::Return(value.map(|&value| Box::new(self.expression(value)))),
            ("raise", _) => Kind::Throw(value.map(|&value| Box::new(self.expression(value)))),
            ("break", _) => Kind::Break { label: None, value: None },
            ("continue", _) => Kind::Continue { label: None },
            ("assert", Some(value)) => {
                let mut parts = self.expressions(self.members(value)).into_iter();
                let failed = Kind::Not(Box::new(parts.next().unwrap_or_else(|| opaque(span)))).at(span);
                return choice(failed, Kind::Throw(parts.next().map(Box::new)).at(span), None, span);
            }
            ("del", Some(&target)) => Kind::Sequence(vec![self.delete(target)]),
            ("global" | "nonlocal" | "import" | "from", _) => {
                let names = &tokens[lex::find(tokens, "import").unwrap_or(0) + 1..];
                for item in lex::split(lex::bracketed(names, "(").map_or(names, |(inside, _)| inside), ",") {
                    let alias = lex::find(item, "as").and_then(|at| item.get(at + 1));
                    self.leave_outside(alias.unwrap_or(&item[0]).text.into());
                }
                return nothing(span);
            }
            _ => return nothing(span),
        };
        kind.at(span)
    }

    /// Code that may do anything to the locals that it names.
    pub(super) fn mentions(&self, node: Node) -> Kind {
        let mut names = words_in(self.tree.tokens(node).iter().map(|token| token.text));
        names.retain(|&name| self.is_local(name));
        let places: Vec<Expr> = names.into_iter().map(|name| Kind::Name(name).at(self.span(node))).collect();
        if places.is_empty() && !self.is_cython() { Kind::Opaque(places) } else { Kind::Unknown(places) }
    }

    fn definition(&mut self, node: Node, decorators: &[Node], span: Span) -> Expr {
        let Some(&name) = self.children(node).first() else { return nothing(span) };
        let (name, name_span) = (self.name(name), self.span(name));
        if node.shape == Shape::Class {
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
        for &decorator in decorators {
            code.push(call(self.only_child(decorator), vec![local.clone()], self.span(decorator)));
        }
        Kind::Sequence(code).at(span)
    }

    fn delete(&mut self, target: Node) -> Expr {
        let span = self.span(target);
        if matches!(target.shape, Shape::Tuple | Shape::List | Shape::Wrapped) {
            return self.nested(span, |this| {
                Kind::Sequence(this.children(target).iter().map(|&part| this.delete(part)).collect()).at(span)
            });
        }
        let target = self.expression(target);
        match target.kind {
            Kind::Index(container, key) => method(*container, "__delitem__", vec![*key], span),
            _ => assign(target, Kind::Int(0).at(span), span),
        }
    }

    fn conditional(&mut self, clauses: &[Node], span: Span) -> Expr {
        let (mut arms, mut otherwise) = (Vec::new(), None);
        let outer = self.depth.level();
        for &clause in clauses {
            match *self.header(clause) {
                [] => otherwise = Some(self.suite(clause)),
                [condition] if self.depth.descend() => {
                    let span = if arms.is_empty() { span } else { self.span(clause) };
                    arms.push((self.expression(condition), self.suite(clause), span));
                }
                _ => {}
            }
        }
        self.depth.return_to(outer);
        chain(arms, otherwise, span)
    }

    fn matching(&mut self, subject: Node, cases: &[Node], span: Span) -> Expr {
        let (subject, mut code) = (self.expression(subject), Vec::new());
        let subject = self.temporaries.hold(subject, &mut code);
        let (mut arms, outer) = (Vec::new(), self.depth.level());
        for &case in cases {
            let Some((&pattern, guard)) = self.header(case).split_first().filter(|_| self.depth.descend()) else {
                break;
            };
            let (span, mut steps) = (self.span(case), Vec::new());
            let mut test = self.case_pattern(pattern, &subject, &mut steps);
            if let Some(guard) = self.expressions(guard).pop() {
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
        let (span, parts, first) = (self.span(node), self.children(node), self.tree.first(node));
        self.nested(span, |this| match (node.shape, parts) {
            (Shape::Word, _) if first == "_" => Kind::Int(1).at(span),
            (Shape::Word, _) if !matches!(first, "None" | "True" | "False") => {
                steps.push(assign(this.bind(first.into(), Type::default(), span), subject.clone(), span));
                Kind::Int(1).at(span)
            }
            (Shape::Word | Shape::Attribute | Shape::Number | Shape::String, _) => {
                compare(Comparison::Equal, subject.clone(), this.expression(node), span)
            }
            (Shape::Wrapped | Shape::Splat, &[only]) => this.case_pattern(only, subject, steps),
            (Shape::As, &[pattern, name]) => {
                this.case_pattern(name, subject, steps);
                this.case_pattern(pattern, subject, steps)
            }
            (Shape::Binary, &[left, right]) => Kind::Or(
                Box::new(this.case_pattern(left, subject, steps)),
                Box::new(this.case_pattern(right, subject, steps)),
            )
            .at(span),
            (Shape::Keyword | Shape::Pair, &[.., value]) => this.case_pattern(value, subject, steps),
            (Shape::Call, [_, rest @ ..]) => this.case_parts(rest, false, subject, steps),
            (Shape::Dictionary, _) => this.case_parts(parts, false, subject, steps),
            (Shape::Tuple | Shape::List, _) => this.case_parts(parts, true, subject, steps),
            _ => opaque(span),
        })
    }

    fn case_parts(&mut self, parts: &[Node], in_order: bool, subject: &Expr, steps: &mut Vec<Expr>) -> Expr {
        for (position, &part) in (0..).zip(parts) {
            let key = if in_order { Kind::Int(position).at(subject.span) } else { opaque(subject.span) };
            self.case_pattern(part, &index(subject.clone(), key), steps);
        }
        opaque(subject.span)
    }

    fn repeat(&mut self, clause: Node, otherwise: Option<Node>, span: Span) -> Expr {
        let (head, mut body) = match self.header(clause) {
            &[target, items] => {
                let (items, name) = (self.expression(items), self.temporaries.fresh());
                let element = self.store(target, Kind::Name(name).at(self.span(target)), self.span(target));
                (LoopHead::Each { name, ty: Type::default(), items }, vec![element])
            }
            condition => (LoopHead::While { condition: self.expressions(condition).pop(), step: None }, Vec::new()),
        };
        body.push(self.suite(clause));
        let otherwise = otherwise.map(|clause| self.suite(clause));
        Kind::Loop(Box::new(Loop { label: None, head, body: Kind::Sequence(body).at(span), otherwise })).at(span)
    }

    fn attempt(&mut self, first: Node, clauses: &[Node], span: Span) -> Expr {
        let mut attempt = Try { body: self.suite(first), handlers: Vec::new(), otherwise: None, finally: None };
        for &clause in clauses {
            match self.keyword(clause) {
                "else" => attempt.otherwise = Some(self.suite(clause)),
                "finally" => attempt.finally = Some(self.suite(clause)),
                _ => {
                    let caught = self.header(clause).first().and_then(|&caught| self.with_target(caught).1);
                    let span = self.span(clause);
                    let mut code = Vec::from_iter(caught.map(|name| self.store(name, opaque(span), span)));
                    code.push(self.suite(clause));
                    attempt.handlers.push(Kind::Sequence(code).at(span));
                }
            }
        }
        Kind::Try(Box::new(attempt)).at(span)
    }

    fn with(&mut self, clause: Node, span: Span) -> Expr {
        let (mut managers, outer) = (Vec::new(), self.depth.level());
        for &item in self.header(clause).first().map_or(&[][..], |items| self.members(items)) {
            if !self.depth.descend() {
                break;
            }
            let (manager, target) = self.with_target(item);
            let manager = self.expression(manager);
            let (mut code, at) = (Vec::new(), manager.span);
            let manager = self.temporaries.hold(manager, &mut code);
            let entered = method(manager.clone(), "__enter__", Vec::new(), at);
            code.push(match target {
                Some(target) => self.store(target, entered, at),
                None => entered,
            });
            managers.push((code, method(manager, "__exit__", Vec::new(), at)));
        }
        let body = self.suite(clause);
        self.depth.return_to(outer);
        managers.into_iter().rfold(body, |body, (mut code, exit)| {
            let attempt = Try { body, handlers: Vec::new(), otherwise: None, finally: Some(exit) };
            code.push(Kind::Try(Box::new(attempt)).at(span));
            Kind::Sequence(code).at(span)
        })
    }

    /// The two sides of `value as target`.
    fn with_target(&self, mut item: Node) -> (Node, Option<Node>) {
        loop {
            match (item.shape, self.children(item)) {
                (Shape::Wrapped, &[inner]) => item = inner,
                (Shape::As, &[value, target]) => return (value, Some(target)),
                _ => return (item, None),
            }
        }
    }

    pub(super) fn assignment(&mut self, node: Node) -> Expr {
        let span = self.span(node);
        let (targets, ty, value) = match (node.shape, self.children(node)) {
            (Shape::Annotated, [target, ty, value @ ..]) => (std::slice::from_ref(target), Some(*ty), value.last()),
            (_, [targets @ .., value]) => (targets, None, Some(value)),
            (_, []) => return nothing(span),
        };
        let name = targets.first().filter(|target| target.shape == Shape::Word).map(|&target| self.name(target));
        let is_first = name.filter(|&name| !self.is_local(name));
        if let Some((name, ty)) = name.zip(ty) {
            self.bind(name, types::annotation(self.tree.tokens(ty)), self.span(targets[0]));
        }
        let Some(&value) = value else { return nothing(span) };
        let (value, mut code) = (self.expression(value), Vec::new());
        if let Some((name, ty)) = is_first.zip(self.blank_object(&value)) {
            self.bind(name, ty, self.span(targets[0]));
        }
        if let [target] = *targets {
            let alias = is_first.filter(|_| repeatable(&value)).map(|name| (name, value.clone()));
            let stored = self.store(target, value, span);
            alias.into_iter().for_each(|(name, value)| self.note_alias(name, &value));
            return stored;
        }
        let value = if matches!(value.kind, Kind::Int(_)) { value } else { self.temporaries.hold(value, &mut code) };
        code.extend(targets.iter().map(|&target| self.store(target, value.clone(), span)));
        Kind::Sequence(code).at(span)
    }

    /// Assigns to a name, an attribute, an element, or a pattern of those.
    pub(super) fn store(&mut self, target: Node, value: Expr, span: Span) -> Expr {
        self.nested(span, |this| match (target.shape, this.children(target)) {
            (Shape::Word, _) => assign(this.bind(this.name(target), Type::default(), this.span(target)), value, span),
            (Shape::Wrapped | Shape::Splat, &[inner]) => this.store(inner, value, span),
            (Shape::Tuple | Shape::List, parts) => this.unpack(parts, value, span),
            _ => assign(this.expression(target), value, span),
        })
    }

    fn unpack(&mut self, targets: &[Node], value: Expr, span: Span) -> Expr {
        let star = targets.iter().position(|target| target.shape == Shape::Splat);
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
