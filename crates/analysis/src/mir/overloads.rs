//! Tells overloads of a free C++ function apart by the types of their arguments, where those are plain to see.

use gpulint_ir::{self as ir, FunctionId, Language, RecordId};

use super::{Mir, Operand};
use crate::resolve::Typed;

/// As much of a type as decides between overloads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    Pointer,
    Record(RecordId),
}

impl<'a> Mir<'a> {
    /// Where one overload takes an argument as it is, drops those that would have to convert it.
    pub(super) fn keep_closest(&self, functions: &mut Vec<FunctionId>, call: &ir::Call, depth: usize) {
        let (Language::C, 2.., Some(depth)) = (self.language, functions.len(), depth.checked_sub(1)) else { return };
        functions.retain(|&id| {
            let function = self.program.function(id);
            function.variadic || call.args.len() <= function.params.len()
        });
        for (position, argument) in call.args.iter().enumerate() {
            let taken = |id: &FunctionId| {
                let function = self.program.function(*id);
                self.shape(Typed::new(&function.params.get(position)?.ty, id.file, &function.scope)?)
            };
            if functions.len() < 2 || functions.iter().all(|id| taken(id) == taken(&functions[0])) {
                continue;
            }
            let given = match self.operand(&argument.value) {
                Operand::Address(_) => Some(Shape::Pointer),
                Operand::Path(path) => self.type_within(&path, depth).and_then(|typed| self.shape(typed)),
                _ => None,
            };
            if given.is_some() && functions.iter().any(|id| taken(id) == given) {
                functions.retain(|id| taken(id).is_none_or(|it| Some(it) == given));
            }
        }
    }

    fn shape(&self, typed: Typed<'a>) -> Option<Shape> {
        let typed = self.resolver.unalias(typed);
        if typed.is_indirect() { Some(Shape::Pointer) } else { self.resolver.record_of(typed).map(Shape::Record) }
    }
}
