//! The IR as text, for `gpulint debug ir` and tests.

use std::fmt::{Display, Formatter, Result};

use crate::{Argument, Body, Call, Callee, Comparison, Condition, End, InstrKind, LocalId, Operand, Place};
use crate::{Projection, Region, Root, Storage, Type, Value};

impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let constant = if self.constant { "const " } else { "" };
        write!(f, "{constant}{}", if self.is_unknown() { "?" } else { self.name.as_str() })?;
        if !self.args.is_empty() {
            write!(f, "<{}>", list(&self.args, Type::to_string))?;
        }
        let (array, reference) = (if self.array { "[]" } else { "" }, if self.reference { "&" } else { "" });
        write!(f, "{}{array}{reference}", "*".repeat(self.pointers.into()))
    }
}

impl Display for Body {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        for (id, unit) in self.units.iter().enumerate() {
            writeln!(f, "unit{id}({}):", list(&unit.params, |&param| self.local_text(param)))?;
            for (local, about) in self.locals.iter().enumerate().filter(|(_, l)| l.unit == id && !l.name.is_empty()) {
                let storage = match about.storage {
                    Storage::Automatic => "let",
                    Storage::Static => "static",
                    Storage::ThreadLocal => "thread_local",
                };
                writeln!(f, "  {storage} {}: {}", self.local_text(local), about.ty)?;
            }
            for (number, block) in self.blocks.iter().enumerate().filter(|(_, block)| block.unit == id) {
                let handler = block.handler.map(|handler| format!(" (unwinds to b{handler})")).unwrap_or_default();
                writeln!(f, "  b{number}:{handler}")?;
                for instr in &block.instrs {
                    let region =
                        if instr.region == Region::Plain { String::new() } else { format!(" [{:?}]", instr.region) };
                    writeln!(f, "    {}{region}", self.instr_text(&instr.kind))?;
                }
                writeln!(f, "    {}", self.end_text(&block.end))?;
            }
        }
        Ok(())
    }
}

fn list<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(", ")
}

impl Body {
    fn local_text(&self, local: LocalId) -> String {
        format!("{}%{local}", self.locals[local].name)
    }

    fn place_text(&self, place: &Place) -> String {
        let root = match place.root {
            Root::Local(local) => self.local_text(local),
            Root::This => "this".into(),
            Root::Named(name) => name.to_string(),
        };
        place.projections.iter().fold(root, |base, projection| match projection {
            Projection::Field(name) => format!("{base}.{name}"),
            Projection::Deref => format!("(*{base})"),
            Projection::Index(index) => format!("{base}[{}]", self.operand_text(index)),
        })
    }

    fn operand_text(&self, operand: &Operand) -> String {
        match operand {
            Operand::Place(place) => self.place_text(place),
            Operand::Address(place) => format!("&{}", self.place_text(place)),
            Operand::Int(value) => value.to_string(),
            Operand::Text(text) => format!("{:?}", text.as_str()),
            Operand::Closure(unit) => format!("unit{unit}"),
            Operand::Unknown => "?".into(),
        }
    }

    fn arguments_text(&self, args: &[Argument]) -> String {
        list(args, |arg| match arg.keyword {
            Some(keyword) => format!("{keyword}={}", self.operand_text(&arg.value)),
            None => self.operand_text(&arg.value),
        })
    }

    fn condition_text(&self, condition: &Condition) -> String {
        match condition {
            Condition::Compare(comparison, left, right) => {
                let sign = match comparison {
                    Comparison::Equal => "==",
                    Comparison::NotEqual => "!=",
                    Comparison::Less => "<",
                    Comparison::LessOrEqual => "<=",
                    Comparison::Greater => ">",
                    Comparison::GreaterOrEqual => ">=",
                };
                format!("{} {sign} {}", self.operand_text(left), self.operand_text(right))
            }
            Condition::Failed(operand) => format!("failed({})", self.operand_text(operand)),
            Condition::Configured(text) => format!("configured({text})"),
            Condition::Unknown => "?".into(),
        }
    }

    fn value_text(&self, value: &Value) -> String {
        match value {
            Value::Use(operand) => self.operand_text(operand),
            Value::Test(condition) => self.condition_text(condition),
            Value::Arithmetic(kind, operands) => format!("{kind:?}({})", list(operands, |o| self.operand_text(o))),
            Value::Aggregate(ty, parts) => format!("{ty}{{{}}}", self.arguments_text(parts)),
            Value::Failure(operand) => format!("failure({})", self.operand_text(operand)),
        }
    }

    fn call_text(&self, call: &Call) -> String {
        let dest = call.dest.as_ref().map(|dest| format!("{} = ", self.place_text(dest))).unwrap_or_default();
        let callee = match &call.callee {
            Callee::Named(name) => name.to_string(),
            Callee::Method(receiver, name) => format!("{}.{name}", self.place_text(receiver)),
            Callee::Value(operand) => format!("({})", self.operand_text(operand)),
            Callee::Construct { ty, heap } => format!("{} {ty}", if *heap { "new" } else { "construct" }),
            Callee::Delete => "delete".into(),
        };
        format!("{dest}{callee}({})", self.arguments_text(&call.args))
    }

    fn instr_text(&self, instr: &InstrKind) -> String {
        match instr {
            InstrKind::Assign(place, value) => format!("{} = {}", self.place_text(place), self.value_text(value)),
            InstrKind::Call(call) => self.call_text(call),
            InstrKind::Drop(local) => format!("drop {}", self.local_text(*local)),
            InstrKind::Unknown(places) => format!("unknown({})", list(places, |place| self.place_text(place))),
        }
    }

    fn end_text(&self, end: &End) -> String {
        match end {
            End::Goto(target) => format!("goto b{target}"),
            End::Jump(target, _) => format!("jump b{target}"),
            End::Branch { condition, then, otherwise, .. } => {
                format!("if {} then b{then} else b{otherwise}", self.condition_text(condition))
            }
            End::Return { value: Some(value), .. } => format!("return {}", self.operand_text(value)),
            End::Return { value: None, .. } => "return".into(),
            End::Throw(_) => "throw".into(),
            End::Halt => "halt".into(),
        }
    }
}
