//! Swaps a release of the wrong family in Python, where one module offers both calls under their C names.

use gpulint_ir::{Call, Instr, InstrKind, Operand, Root, Span, Value};

use super::prototypes::Prototype;
use super::{ApiCall, Fixer, WrongRelease, prefix};
use crate::finding::{Edit, Fix};

impl<'a> Fixer<'a> {
    pub(super) fn swap_bound_release(&self, wrong: &WrongRelease) -> Option<Fix> {
        let WrongRelease { release, made, right, .. } = *wrong;
        let (file, module) = (release.span.file, self.module_of(release)?);
        let path = |name: &str| format!("{module}.{name}").replace('.', "::").into();
        let is_library = |name| {
            !self.program.imported(file, path(name)).is_empty() && self.program.lookup(file, &[], path(name)).is_empty()
        };
        let is_certain = self.module_of(made) == Some(module)
            && [release.name, made.name].into_iter().all(is_library)
            && prefix(right) == prefix(release.name)
            && Prototype::of(right)? == Prototype::of(release.name)?
            && self.is_filled_only_by_maker(wrong);
        let start = release.span.start + module.len() as u32 + 1;
        let edit = Edit { span: Span { start, end: start + release.name.len() as u32, file }, text: right.into() };
        is_certain.then(|| Fix { title: format!("Release with `{right}`"), edits: vec![edit] })
    }

    /// The `runtime` of `runtime.cudaFree(p)`.
    fn module_of(&self, call: ApiCall) -> Option<&'a str> {
        self.program.snippet(call.span).split_once('(')?.0.strip_suffix(call.name)?.strip_suffix('.')
    }

    /// Whether the release is given a variable that only the acquiring statement fills.
    fn is_filled_only_by_maker(&self, WrongRelease { function, release, made, .. }: &WrongRelease) -> bool {
        let body = self.program.body(*function);
        let instrs = || body.blocks.iter().flat_map(|block| &block.instrs);
        let given = instrs().filter(|instr| instr.span == release.span).find_map(|instr| match &instr.kind {
            InstrKind::Call(Call { args, .. }) if args.len() == 1 => Some(&args[0].value),
            _ => None,
        });
        let Some(Operand::Place(variable)) = given else { return false };
        let is_own = match variable.root {
            Root::Local(local) => body.units.iter().all(|unit| !unit.params.contains(&local)),
            Root::Named(_) => !self.program.file_names(function.file, "global"),
            Root::This => false,
        };
        let fills = |instr: &&Instr| match &instr.kind {
            InstrKind::Assign(_, Value::Use(Operand::Int(0))) | InstrKind::Drop(_) => false,
            InstrKind::Assign(dest, _) => dest == variable,
            InstrKind::Call(call) => {
                call.dest.as_ref() == Some(variable)
                    || call.args.iter().any(|it| it.value == Operand::Address(variable.clone()))
            }
            InstrKind::Unknown(places) => places.contains(variable),
        };
        let is_makers = |instr: &Instr| instr.span.contains(made.span) || made.span.contains(instr.span);
        is_own
            && variable.projections.is_empty()
            && instrs().any(|it| fills(&it))
            && instrs().filter(fills).all(is_makers)
    }
}
