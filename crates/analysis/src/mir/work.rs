//! Finds a call's `[[work]]` model, and the operands that the model names.

use gpulint_ir::{InstrKind, Language, Name, last_segment};

use super::{Base, Call, Mir, OpId, Operand, Step, Target};
use crate::models::{Position, Returns, Role, Slot, Work};

impl<'a> Mir<'a> {
    pub(crate) fn work(&self, call: &Call<'a>) -> Option<&'static Work> {
        *call
            .work
            .get_or_init(|| if call.receiver.is_some() { self.method_work(call) } else { self.function_work(call) })
    }

    fn method_work(&self, call: &Call<'a>) -> Option<&'static Work> {
        let work = self.named_work(call.name)?;
        let is_of = |name: &String| {
            let typed = call.receiver.and_then(|receiver| self.type_of(&receiver));
            typed.is_none_or(|it| self.resolver.layers(it).any(|layer| layer.ty.base_name().contains(name.as_str())))
        };
        (work.of.iter().all(is_of) && self.target(call).certain_functions().is_empty()).then_some(work)
    }

    /// The model of a method or a field of this name.
    pub(crate) fn named_work(&self, name: &str) -> Option<&'static Work> {
        self.models.works.method(self.language, name, |library| self.program.file_names(self.file(), library))
    }

    fn function_work(&self, call: &Call<'a>) -> Option<&'static Work> {
        let (works, language) = (&self.models.works, self.language);
        if language == Language::C || call.is_vendor && call.returns.is_some() {
            let name = if language == Language::C { call.path.as_str() } else { call.name };
            return works.function(language, name).or_else(|| works.module(language, name));
        }
        let imported = self.resolver.imported(self.file(), call.path);
        let find = |path: &Name| {
            // `torch.sum(x)` is `x.sum()`.
            let as_method = || works.method(language, last_segment(*path), |library| path.starts_with(library));
            let is_qualified = language == Language::Python && path.contains(':');
            let found = works.function(language, path).or_else(|| is_qualified.then(as_method)?);
            found.or_else(|| works.module(language, path))
        };
        let work = imported.iter().chain([&call.path]).find_map(find)?;
        (call.is_vendor || !matches!(self.target(call), Target::Construct { record: Some(_), .. })).then_some(work)
    }

    /// Whether a method's model takes memory by this keyword.
    pub(super) fn is_work_keyword(&self, method: &str, keyword: Name) -> bool {
        self.named_work(method).is_some_and(|work| work.writes.iter().any(|slot| slot.keyword == Some(keyword)))
    }

    /// The values that an operation converts to numbers. Its own operands show no such conversion.
    pub(crate) fn converted_to_numbers(&self, op: OpId) -> impl Iterator<Item = Operand> {
        let about = &self.ops[op];
        let inside = self.body.blocks[about.block].instrs.iter().filter(|it| about.span.contains(it.span));
        inside.filter_map(|instr| match &instr.kind {
            InstrKind::Call(call) if self.modelled(call)?.is(Role::ToNumber) => {
                Some(self.operand(&call.args.first()?.value))
            }
            _ => None,
        })
    }

    /// Whether a value is true, if it is a constant. `None` if it is not known.
    pub(crate) fn truth(&self, value: &Operand) -> Option<bool> {
        let named = |name: Name| self.models.works.constant(last_segment(name));
        let number = match *value {
            Operand::Int(number) => Some(number),
            Operand::Constant(name) => named(name),
            Operand::Path(path) if matches!(path.base, Base::Global(_) | Base::This) => named(self.symbol(&path)),
            _ => None,
        };
        number.map(|number| number != 0)
    }
}

impl Call<'_> {
    /// What it is given, or gives, at a slot of its model. `None` if the argument is left out.
    pub(crate) fn at(&self, slot: &Slot) -> Option<Operand> {
        // A checking helper that is given the function first has one argument more.
        let written = self.written.args.get(usize::from(self.is_relayed)..).unwrap_or_default();
        let by_keyword = slot.keyword.and_then(|keyword| written.iter().position(|it| it.keyword == Some(keyword)));
        let positional = |index: usize| {
            let is_spread = written.iter().take(index + 1).any(|it| it.keyword.is_some_and(|word| word == "*"));
            let plain = written.get(index).filter(|it| it.keyword.is_none()).and(self.args.get(index).copied());
            if is_spread { Some(Operand::Unknown) } else { plain }
        };
        by_keyword.and_then(|index| self.args.get(index).copied()).or_else(|| match slot.position {
            Position::Argument(index) => positional(index),
            Position::Out(_) if self.returns == Some(Returns::Handle) => self.dest.map(Operand::Path),
            Position::Out(_) if self.returns.is_some() => self.dest.map(|it| Operand::Path(it.then(Step::Index(1)))),
            Position::Out(index) => positional(index)?.at(&[Step::Element]).map(Operand::Path),
            Position::Receiver => self.receiver.map(Operand::Path).or_else(|| positional(0)),
            Position::Result => self.dest.map(Operand::Path),
            Position::None => None,
        })
    }
}
