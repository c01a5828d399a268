//! Flattens nested expressions into instructions.

use gpulint_ir::{Argument, Arithmetic, Call, Callee, Condition, End, InstrKind, Name, Operand, Place, Projection};
use gpulint_ir::{Region, Root, Span, Storage, Type, Value};

use super::{Builder, deeper};
use crate::tree::{Expr, Kind, Part};

impl<'t> Builder<'t> {
    /// Runs `expr`, and stores its value in `dest` if there is one.
    pub(super) fn evaluate(&mut self, expr: &'t Expr, dest: Option<&Place>) {
        let span = expr.span;
        let value = match &expr.kind {
            Kind::Int(_)
            | Kind::Text(_)
            | Kind::Name(_)
            | Kind::This
            | Kind::Field(..)
            | Kind::Index(..)
            | Kind::Deref(_)
            | Kind::Address(_)
            | Kind::Opaque(_)
            | Kind::Unknown(_)
            | Kind::Closure(_)
            | Kind::Propagate(_)
            | Kind::Assign(..) => Value::Use(self.operand(expr)),
            Kind::Not(inner) if matches!(inner.kind, Kind::Failed(_) | Kind::Configured(_)) => {
                return self.truth_value(expr, dest);
            }
            Kind::Not(_) | Kind::Compare(..) | Kind::Failed(_) | Kind::Configured(_) => Value::Test(self.test(expr)),
            Kind::Arithmetic(kind @ (Arithmetic::Other | Arithmetic::Print), operands) if dest.is_none() => {
                // A stream prints a pointer, and an f-string what an object holds.
                let is_read = |it: &Operand| matches!(it, Operand::Place(place) if *kind == Arithmetic::Print || !place.projections.is_empty());
                let read = Vec::from_iter(operands.iter().map(|operand| self.operand(operand)).filter(is_read));
                if !read.is_empty() {
                    let text = self.temporary(span);
                    self.emit(InstrKind::Assign(text, Value::Arithmetic(Arithmetic::Print, read)), span);
                }
                return;
            }
            Kind::Arithmetic(kind, operands) => {
                Value::Arithmetic(*kind, operands.iter().map(|operand| self.operand(operand)).collect())
            }
            Kind::Failure(inner) => Value::Failure(self.operand(inner)),
            Kind::Aggregate(ty, parts) => Value::Aggregate(ty.clone(), self.arguments(parts)),
            Kind::Call { callee, args, type_args } => {
                if let (Kind::Closure(callable), []) = (&callee.kind, &args[..])
                    && callable.params.is_empty()
                {
                    return deeper(|| self.inline(&callable.body, dest));
                }
                let callee = self.callee(callee);
                return self.call(callee, args, type_args.clone(), dest, span);
            }
            Kind::Construct { ty, args, heap } => {
                return self.call(Callee::Construct { ty: ty.clone(), heap: *heap }, args, Vec::new(), dest, span);
            }
            Kind::Delete(inner) => {
                let args = vec![Argument { keyword: None, value: self.operand(inner) }];
                let call = Call { dest: None, callee: Callee::Delete, args: args.into(), type_args: Box::default() };
                return self.emit(InstrKind::Call(call), span);
            }
            Kind::Declare { name, ty, storage, value } => {
                return self.declare(*name, ty, *storage, value.as_deref(), span);
            }
            _ => return deeper(|| self.control(expr, dest)),
        };
        if let Some(dest) = dest {
            self.emit(InstrKind::Assign(dest.clone(), value), span);
        }
    }

    pub(super) fn operand(&mut self, expr: &'t Expr) -> Operand {
        match &expr.kind {
            Kind::Int(value) => Operand::Int(*value),
            Kind::Text(text) => Operand::Text(*text),
            Kind::Address(inner) => match self.operand(inner) {
                Operand::Place(place) => Operand::Address(place),
                other => other,
            },
            Kind::Closure(callable) => Operand::Closure(self.unit(callable, Some(self.at.unit))),
            Kind::Opaque(parts) => {
                parts.iter().for_each(|part| self.evaluate(part, None));
                Operand::Unknown
            }
            Kind::Unknown(parts) => {
                let places = parts.iter().filter_map(|part| match self.operand(part) {
                    Operand::Place(place) | Operand::Address(place) => Some(place),
                    _ => None,
                });
                let unknown = InstrKind::Unknown(places.collect());
                self.emit(unknown, expr.span);
                Operand::Unknown
            }
            _ => Operand::Place(self.place(expr)),
        }
    }

    /// The place that `expr` names, or a temporary that holds its value.
    pub(super) fn place(&mut self, expr: &'t Expr) -> Place {
        let rooted = |root| Place { root, projections: Box::default() };
        match &expr.kind {
            Kind::Name(name) => rooted(self.find(*name).map_or(Root::Named(*name), Root::Local)),
            Kind::This => rooted(Root::This),
            Kind::Field(base, name) => self.place(base).project(Projection::Field(*name)),
            Kind::Deref(base) => match &base.kind {
                Kind::Address(inner) => self.place(inner),
                _ => self.place(base).project(Projection::Deref),
            },
            Kind::Index(base, index) => {
                let base = self.place(base);
                base.project(Projection::Index(self.operand(index)))
            }
            Kind::Assign(target, value) => {
                let target = self.place(target);
                self.evaluate(value, Some(&target));
                target
            }
            Kind::Propagate(inner) => {
                let result = self.place(inner);
                self.propagate(&result, expr.span);
                result
            }
            _ => {
                let temporary = self.temporary(expr.span);
                deeper(|| self.evaluate(expr, Some(&temporary)));
                temporary
            }
        }
    }

    fn propagate(&mut self, result: &Place, span: Span) {
        let (then, otherwise) = (self.new_block(), self.new_block());
        let condition = Condition::Failed(Operand::Place(result.clone()));
        self.end(End::Branch { condition: condition.into(), then, otherwise, span }, then);
        self.return_value(Some(Operand::Place(result.clone())), span, true);
        self.at.block = otherwise;
    }

    fn declare(&mut self, name: Name, ty: &Type, storage: Storage, value: Option<&'t Expr>, span: Span) {
        // `#if A  int n = 1;  #else  int n = 2;  #endif` declares one variable.
        let twin =
            self.find(name).filter(|twin| self.at.configured > 0 && self.scope().is_some_and(|s| s.contains(twin)));
        let local = twin.unwrap_or_else(|| self.new_local(name, ty.clone(), storage, span));
        if let Some(value) = value {
            let region = if storage == Storage::Automatic { self.at.region } else { Region::Once };
            let outer = std::mem::replace(&mut self.at.region, region);
            self.evaluate(value, Some(&Place::local(local)));
            self.at.region = outer;
        }
        // Only now, since `let x = f(x)` reads the older `x`.
        if twin.is_none() {
            self.bind(local);
        }
    }

    fn callee(&mut self, callee: &'t Expr) -> Callee {
        match &callee.kind {
            Kind::Name(name) if self.find(*name).is_none() => Callee::Named(*name),
            Kind::Field(receiver, name) => Callee::Method(self.place(receiver), *name),
            // `(*f)(x)` is `f(x)`.
            Kind::Deref(pointer) => self.callee(pointer),
            _ => Callee::Value(self.operand(callee)),
        }
    }

    fn arguments(&mut self, parts: &'t [Part]) -> Vec<Argument> {
        parts.iter().map(|(keyword, value)| Argument { keyword: *keyword, value: self.operand(value) }).collect()
    }

    fn call(&mut self, callee: Callee, args: &'t [Part], type_args: Vec<Type>, dest: Option<&Place>, span: Span) {
        let args = self.arguments(args);
        self.emit(
            InstrKind::Call(Call { dest: dest.cloned(), callee, args: args.into(), type_args: type_args.into() }),
            span,
        );
    }
}
