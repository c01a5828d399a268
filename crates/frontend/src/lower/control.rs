//! Branches, loops, jumps and exceptions.

use gpulint_ir::{BlockId, Comparison, Condition, End, InstrKind, Name, Operand, Place, Projection, Span};
use gpulint_ir::{Storage, Value};

use super::{Builder, Frame};
use crate::tree::{Expr, Kind, Loop, LoopHead, Try};

/// `finally` code is copied onto each edge that leaves it, which nesting makes exponential.
const MAX_BLOCKS_FOR_COPIES: usize = 200_000;

/// Each `break` drops every local that it leaves, which is quadratic. Past this the locals last until the return.
const MAX_DROPS_ON_JUMPS: usize = 100_000;

impl<'t> Builder<'t> {
    pub(super) fn control(&mut self, expr: &'t Expr, dest: Option<&Place>) {
        let span = expr.span;
        match &expr.kind {
            Kind::Block(code) => self.scoped(span, |builder| builder.sequence(code, dest)),
            Kind::Sequence(code) => self.sequence(code, dest),
            Kind::Region(region, code) => {
                let outer = std::mem::replace(&mut self.at.region, *region);
                self.evaluate(code, dest);
                self.at.region = outer;
            }
            Kind::And(left, right) => self.short_circuit(left, right, Comparison::NotEqual, dest),
            Kind::Or(left, right) => self.short_circuit(left, right, Comparison::Equal, dest),
            Kind::If { condition, then, otherwise } => self.choice(condition, then, otherwise.as_deref(), dest),
            Kind::Loop(repeat) => self.repeat(repeat, dest, span),
            Kind::Switch(value, code) => self.switch(value, code),
            Kind::Case(value) => self.case(value.as_deref(), span),
            Kind::Labelled(label, code) => {
                let exit = self.new_block();
                self.at.frames.push(Frame::Labelled { label: *label, exit, result: dest.cloned() });
                self.evaluate(code, dest);
                self.at.frames.pop();
                self.fall_into(exit);
            }
            Kind::Break { label, value } => self.break_out(*label, value.as_deref(), span),
            Kind::Continue { label } => self.next_round(*label, span),
            Kind::Label(label) => {
                let block = self.label(*label);
                // A forward `goto` made the block somewhere else.
                (self.body.blocks[block].in_loop, self.body.blocks[block].handler) = (self.at.in_loop, self.at.handler);
                self.fall_into(block);
            }
            Kind::Goto(label) => {
                let block = self.label(*label);
                self.leave(End::Jump(block, span));
            }
            Kind::Return(value) => {
                let value = value.as_deref().map(|value| self.operand(value));
                self.return_value(value, span, true);
            }
            Kind::Yield(value) => {
                let value = self.operand(value);
                self.return_value(Some(value), span, false);
            }
            Kind::Throw(value) => {
                value.iter().for_each(|value| self.evaluate(value, None));
                self.leave(End::Throw(span));
            }
            Kind::Halt => self.leave(End::Halt),
            Kind::Try(attempt) => self.attempt(attempt, span),
            _ => self.evaluate(expr, dest),
        }
    }

    fn sequence(&mut self, code: &'t [Expr], dest: Option<&Place>) {
        /// The analyses pass over whole blocks, and replay the part of one that comes before an operation.
        const LONGEST_BLOCK: usize = 128;
        for (position, expr) in code.iter().enumerate() {
            if self.body.blocks[self.at.block].instrs.len() > LONGEST_BLOCK {
                let next = self.new_block();
                self.fall_into(next);
            }
            self.evaluate(expr, dest.filter(|_| position + 1 == code.len()));
        }
    }

    pub(super) fn test(&mut self, expr: &'t Expr) -> Condition {
        match &expr.kind {
            Kind::Compare(comparison, left, right) => {
                Condition::Compare(*comparison, self.operand(left), self.operand(right))
            }
            Kind::Not(inner) => Condition::Compare(Comparison::Equal, self.operand(inner), Operand::Int(0)),
            Kind::Failed(inner) => Condition::Failed(self.operand(inner)),
            Kind::Configured(text) => Condition::Configured(*text),
            _ => Condition::Compare(Comparison::NotEqual, self.operand(expr), Operand::Int(0)),
        }
    }

    /// Goes to `then` if `expr` is true and to `otherwise` if not, and carries on in `then`.
    fn branch(&mut self, expr: &'t Expr, then: BlockId, otherwise: BlockId) {
        match &expr.kind {
            Kind::Int(value) => self.end(End::Goto(if *value == 0 { otherwise } else { then }), then),
            Kind::Not(inner) => self.branch(inner, otherwise, then),
            Kind::And(left, right) => {
                let middle = self.new_block();
                self.branch(left, middle, otherwise);
                self.branch(right, then, otherwise);
            }
            Kind::Or(left, right) => {
                let middle = self.new_block();
                self.branch(left, then, middle);
                self.at.block = middle;
                self.branch(right, then, otherwise);
            }
            Kind::Sequence(code) if !code.is_empty() => {
                self.sequence(&code[..code.len() - 1], None);
                self.branch(&code[code.len() - 1], then, otherwise);
            }
            _ => {
                let condition = self.test(expr);
                self.end(End::Branch { condition: condition.into(), then, otherwise, span: expr.span }, then);
            }
        }
        self.at.block = then;
    }

    pub(super) fn truth_value(&mut self, expr: &'t Expr, dest: Option<&Place>) {
        let (then, otherwise, join) = (self.new_block(), self.new_block(), self.new_block());
        self.branch(expr, then, otherwise);
        for (value, next) in [(1, otherwise), (0, join)] {
            if let Some(dest) = dest {
                self.emit(InstrKind::Assign(dest.clone(), Value::Use(Operand::Int(value))), expr.span);
            }
            self.end(End::Goto(join), next);
        }
    }

    /// The value is the operand that settles it, as in Python: `given or create()`.
    fn short_circuit(&mut self, left: &'t Expr, right: &'t Expr, goes_on: Comparison, dest: Option<&Place>) {
        let (second, settled, join) = (self.new_block(), self.new_block(), self.new_block());
        let first = self.operand(left);
        let condition = Condition::Compare(goes_on, first.clone(), Operand::Int(0));
        self.end(
            End::Branch { condition: condition.into(), then: second, otherwise: settled, span: left.span },
            settled,
        );
        if let Some(dest) = dest {
            let value = if goes_on == Comparison::NotEqual { Operand::Int(0) } else { first };
            self.emit(InstrKind::Assign(dest.clone(), Value::Use(value)), left.span);
        }
        self.end(End::Goto(join), second);
        self.evaluate(right, dest);
        self.fall_into(join);
    }

    fn choice(&mut self, condition: &'t Expr, then: &'t Expr, otherwise: Option<&'t Expr>, dest: Option<&Place>) {
        let (first, second) = (self.new_block(), self.new_block());
        let join = if otherwise.is_some() { self.new_block() } else { second };
        let configured = usize::from(is_configured(condition));
        self.branch(condition, first, second);
        self.at.configured += configured;
        self.evaluate(then, dest);
        self.end(End::Goto(join), second);
        if let Some(otherwise) = otherwise {
            self.evaluate(otherwise, dest);
            self.fall_into(join);
        }
        self.at.configured -= configured;
    }

    fn repeat(&mut self, repeat: &'t Loop, dest: Option<&Place>, span: Span) {
        let (exhausted, exit) = (self.new_block(), self.new_block());
        let items = match &repeat.head {
            LoopHead::Each { items, .. } => Some(self.place(items)),
            _ => None,
        };
        let outer = self.at.in_loop;
        // `do { … } while (0)` only groups statements.
        let repeats = !matches!(repeat.head, LoopHead::DoWhile(Expr { kind: Kind::Int(0), .. }));
        if repeats {
            self.at.in_loop = Some(self.body.loops.len());
        }
        let (header, round, next) = (self.new_block(), self.new_block(), self.new_block());
        if repeats {
            self.body.loops.push(gpulint_ir::Loop { header, parent: outer });
        }
        self.fall_into(header);
        match &repeat.head {
            LoopHead::While { condition: Some(condition), .. } => self.branch(condition, round, exhausted),
            LoopHead::While { .. } | LoopHead::DoWhile(_) => self.fall_into(round),
            LoopHead::Each { items, .. } => {
                let (condition, span) = (Condition::Unknown, items.span);
                self.end(End::Branch { condition: condition.into(), then: round, otherwise: exhausted, span }, round);
            }
        }
        self.at.frames.push(Frame::Loop { label: repeat.label, exit, next, result: dest.cloned() });
        self.scoped(span, |builder| {
            if let (LoopHead::Each { name, ty, items: written }, Some(items)) = (&repeat.head, items) {
                let local = builder.new_local(*name, ty.clone(), Storage::Automatic, written.span);
                let element = Operand::Place(items.project(Projection::Index(Operand::Unknown)));
                builder.emit(InstrKind::Assign(Place::local(local), Value::Use(element)), written.span);
                builder.bind(local);
            }
            builder.evaluate(&repeat.body, None);
        });
        self.at.frames.pop();
        self.fall_into(next);
        if let LoopHead::While { step: Some(step), .. } = &repeat.head {
            self.evaluate(step, None);
        }
        match &repeat.head {
            LoopHead::DoWhile(condition) => self.branch(condition, header, exhausted),
            _ => self.fall_into(header),
        }
        (self.at.block, self.at.in_loop) = (exhausted, outer);
        repeat.otherwise.iter().for_each(|otherwise| self.evaluate(otherwise, None));
        self.fall_into(exit);
    }

    fn switch(&mut self, value: &'t Expr, code: &'t Expr) {
        let value = self.operand(value);
        let (dispatch, exit) = (self.new_block(), self.new_block());
        self.leave(End::Goto(dispatch));
        self.at.frames.push(Frame::Switch { exit, cases: Vec::new() });
        self.evaluate(code, None);
        self.end(End::Goto(exit), dispatch);
        let mut default = exit;
        if let Some(Frame::Switch { cases, .. }) = self.at.frames.pop() {
            for (case, then, span) in cases {
                let Some(case) = case else {
                    default = then;
                    continue;
                };
                let (condition, otherwise) =
                    (Condition::Compare(Comparison::Equal, value.clone(), case), self.new_block());
                self.end(End::Branch { condition: condition.into(), then, otherwise, span }, otherwise);
            }
        }
        self.end(End::Goto(default), exit);
    }

    fn case(&mut self, value: Option<&'t Expr>, span: Span) {
        let block = self.new_block();
        self.fall_into(block);
        let value = value.map(|value| self.operand(value));
        let switch = self.at.frames.iter_mut().rfind(|frame| matches!(frame, Frame::Switch { .. }));
        if let Some(Frame::Switch { cases, .. }) = switch {
            cases.push((value, block, span));
        }
    }

    fn label(&mut self, label: Name) -> BlockId {
        let block = self.at.labels.get(&label).copied().unwrap_or_else(|| self.new_block());
        self.at.labels.insert(label, block);
        block
    }

    fn break_out(&mut self, wanted: Option<Name>, value: Option<&'t Expr>, span: Span) {
        let target = self.at.frames.iter().enumerate().rev().find_map(|(depth, frame)| match frame {
            Frame::Loop { label, exit, result, .. } if wanted.is_none() || *label == wanted => {
                Some((depth, End::Jump(*exit, span), result.clone()))
            }
            Frame::Labelled { label, exit, result } if Some(*label) == wanted => {
                Some((depth, End::Jump(*exit, span), result.clone()))
            }
            // This is how a case ordinarily ends, and no early exit.
            Frame::Switch { exit, .. } if wanted.is_none() => Some((depth, End::Goto(*exit), None)),
            _ => None,
        });
        let Some((depth, end, result)) = target else { return self.leave(End::Halt) };
        value.iter().for_each(|value| self.evaluate(value, result.as_ref()));
        self.unwind(depth, end, Some(span));
    }

    fn next_round(&mut self, wanted: Option<Name>, span: Span) {
        let target = self.at.frames.iter().enumerate().rev().find_map(|(depth, frame)| match frame {
            Frame::Loop { label, next, .. } if wanted.is_none() || *label == wanted => Some((depth, *next)),
            _ => None,
        });
        match target {
            Some((depth, next)) => self.unwind(depth, End::Jump(next, span), Some(span)),
            None => self.leave(End::Halt),
        }
    }

    /// `[&] { … }()` is a block that `return` leaves. Check macros and Rust's stand-in for `try` are written so.
    pub(super) fn inline(&mut self, body: &'t Expr, dest: Option<&Place>) {
        let (exit, labels) = (self.new_block(), std::mem::take(&mut self.at.labels));
        self.at.frames.push(Frame::Inlined { exit, result: dest.cloned() });
        self.evaluate(body, None);
        self.at.frames.pop();
        self.at.labels = labels;
        self.fall_into(exit);
    }

    pub(super) fn return_value(&mut self, value: Option<Operand>, span: Span, written: bool) {
        let inlined = self.at.frames.iter().enumerate().rev().find_map(|(depth, frame)| match frame {
            Frame::Inlined { exit, result } => Some((depth, *exit, result.clone())),
            _ => None,
        });
        let Some((depth, exit, result)) = inlined else {
            return self.unwind(0, End::Return { value, span, written }, None);
        };
        if let Some((result, value)) = result.zip(value) {
            self.emit(InstrKind::Assign(result, Value::Use(value)), span);
        }
        self.unwind(depth, if written { End::Jump(exit, span) } else { End::Goto(exit) }, Some(span));
    }

    /// Leaves every frame from `depth` inwards, dropping their locals at `drop_at`, and then ends the block.
    fn unwind(&mut self, depth: usize, end: End, drop_at: Option<Span>) {
        let handler = self.at.handler;
        for position in (depth..self.at.frames.len()).rev() {
            match (&self.at.frames[position], drop_at) {
                (Frame::Scope(locals), Some(span)) if self.drops_on_jumps < MAX_DROPS_ON_JUMPS => {
                    self.drops_on_jumps += locals.len();
                    self.drop_locals(&locals.clone(), span);
                }
                (&Frame::Finally { code, handler }, _) => {
                    let inner = self.at.frames.split_off(position);
                    self.at.handler = handler;
                    self.finally(code);
                    self.at.frames.extend(inner);
                }
                _ => {}
            }
        }
        self.at.handler = handler;
        self.leave(end);
    }

    fn finally(&mut self, code: &'t Expr) {
        if self.body.blocks.len() > MAX_BLOCKS_FOR_COPIES {
            return self.leave(End::Halt);
        }
        let block = self.new_block();
        self.fall_into(block);
        self.evaluate(code, None);
    }

    fn attempt(&mut self, attempt: &'t Try, span: Span) {
        let outer = self.at.handler;
        let (finished, unwinding) = (self.new_block(), attempt.finally.as_ref().map(|_| self.new_block()));
        if let Some(code) = &attempt.finally {
            self.at.frames.push(Frame::Finally { code, handler: outer });
            self.at.handler = unwinding;
        }
        let around_handlers = self.at.handler;
        let caught = (!attempt.handlers.is_empty()).then(|| self.new_block());
        let completed = self.new_block();
        self.at.handler = caught.or(around_handlers);
        let start = self.new_block();
        // Code that is out of sight may raise, so handlers are reachable from the start.
        let enter = |otherwise| End::Branch { condition: Condition::Unknown.into(), then: start, otherwise, span };
        self.end(caught.map_or(End::Goto(start), enter), start);
        self.evaluate(&attempt.body, None);
        self.at.handler = around_handlers;
        self.fall_into(completed);
        attempt.otherwise.iter().for_each(|otherwise| self.evaluate(otherwise, None));
        self.end(End::Goto(finished), caught.unwrap_or(finished));
        for (position, handler) in attempt.handlers.iter().enumerate() {
            let otherwise = if position + 1 < attempt.handlers.len() { self.new_block() } else { finished };
            if otherwise != finished {
                let then = self.new_block();
                self.end(
                    End::Branch { condition: Condition::Unknown.into(), then, otherwise, span: handler.span },
                    then,
                );
            }
            self.evaluate(handler, None);
            self.end(End::Goto(finished), otherwise);
        }
        self.at.handler = outer;
        if let (Some(code), Some(unwinding)) = (&attempt.finally, unwinding) {
            self.at.frames.pop();
            self.at.block = unwinding;
            self.finally(code);
            self.end(End::Throw(span), finished);
            self.finally(code);
        }
    }
}

fn is_configured(condition: &Expr) -> bool {
    match &condition.kind {
        Kind::Configured(_) => true,
        Kind::Not(inner) | Kind::And(inner, _) | Kind::Or(inner, _) => is_configured(inner),
        _ => false,
    }
}
