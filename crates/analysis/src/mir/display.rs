//! The MIR as text.

use super::{AccessPath, Base, Mir, OpId, OpKind, Operand, Step, Test};

impl Mir<'_> {
    pub(crate) fn show_path(&self, path: &AccessPath) -> String {
        let base = match path.base {
            Base::Local(local) if self.is_temporary(path) => format!("_{local}"),
            Base::Expression(number) => format!("expression{number}"),
            Base::Return => "return".into(),
            Base::Spare | Base::Opaque => "?".into(),
            _ => self.symbol(&path.prefix(0)).to_string(),
        };
        path.steps().iter().fold(base, |text, step| match step {
            Step::Field(name) => format!("{text}.{name}"),
            Step::Index(index) => format!("{text}[{index}]"),
            Step::Element => format!("{text}[]"),
            Step::Accessor(name) => format!("{text}.{name}()"),
        })
    }

    fn show_operand(&self, operand: &Operand) -> String {
        match operand {
            Operand::Path(path) => self.show_path(path),
            Operand::Address(path) => format!("&{}", self.show_path(path)),
            Operand::Int(value) => value.to_string(),
            Operand::Constant(name) => format!("`{name}`"),
            Operand::Closure(unit) => format!("closure{unit}"),
            Operand::Unknown => "?".into(),
        }
    }

    pub(crate) fn show_test(&self, test: &Test) -> String {
        match test {
            Test::Compare(how, left, right) => {
                format!("{} {how:?} {}", self.show_operand(left), self.show_operand(right))
            }
            Test::Failed(value) => format!("failed {}", self.show_operand(value)),
            Test::Configured(path) => format!("configured {}", self.show_path(path)),
            Test::Unknown => "?".into(),
        }
    }

    pub(crate) fn show_op(&self, op: OpId) -> String {
        let list = |values: &[Operand]| Vec::from_iter(values.iter().map(|it| self.show_operand(it))).join(", ");
        let value = match &self.ops[op].kind {
            OpKind::Copy { from, .. } => self.show_operand(from),
            OpKind::Insert { value, .. } => format!("insert {}", self.show_operand(value)),
            OpKind::Evict { container, all } => {
                format!("{} {}", if *all { "clear" } else { "evict" }, self.show_path(container))
            }
            OpKind::Compute { kind, from, .. } => format!("{kind:?}({})", list(from)),
            OpKind::Test { test, .. } => self.show_test(test),
            OpKind::Fail(_) => "failure".into(),
            OpKind::Drop(local) => format!("end {}", self.show_path(&AccessPath::local(*local))),
            OpKind::Unknown(places) => {
                format!("unknown({})", list(&Vec::from_iter(places.iter().copied().map(Operand::Path))))
            }
            OpKind::Call(call) => {
                let receiver = call.receiver.map(|on| self.show_path(&on) + ".").unwrap_or_default();
                let evidence = match (call.api, self.is_unseen(call)) {
                    (Some(_), _) => "model",
                    (None, true) => "out of sight",
                    (None, false) if call.is_vendor => "vendor",
                    (None, false) => "in sight",
                };
                format!("{receiver}{}({})  // {evidence}", call.path, list(&call.args))
            }
        };
        self.ops[op].dest().map(|dest| self.show_path(&dest) + " = ").unwrap_or_default() + &value
    }
}
