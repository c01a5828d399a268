//! Objects that free themselves, such as tensors and Rust's wrappers, told from the calls that make them.

use gpulint_ir::{InstrKind, Language, Name};

use super::{AccessPath, Call, Mir, OpId, OpKind, Operand};
use crate::models::Role;

/// How many copies in a row are followed back.
const MAX_COPIES: usize = 6;

impl<'a> Mir<'a> {
    /// The one operation that gives a local a value other than null.
    pub(crate) fn sole_definition(&self, local: &AccessPath) -> Option<OpId> {
        local.as_local().filter(|&it| self.parameter(it).is_none())?;
        let mut writes = self.ops_on(local.base).iter().copied().filter(|&op| {
            let keeps_object = match &self.ops[op].kind {
                OpKind::Copy { from, .. } => *from == Operand::Int(0),
                // `a *= 2` works in place.
                OpKind::Compute { from, .. } => {
                    self.language == Language::Python && from.first() == Some(&Operand::Path(*local))
                }
                _ => false,
            };
            self.ops[op].dest() == Some(*local) && !keeps_object
        });
        writes.next().filter(|_| writes.next().is_none())
    }

    /// The call whose result a local holds wherever it holds anything.
    pub(crate) fn maker(&self, local: &AccessPath) -> Option<OpId> {
        let earlier = |&op: &OpId| match &self.ops[op].kind {
            OpKind::Copy { from: Operand::Path(from), .. } => self.sole_definition(from),
            _ => None,
        };
        let first = std::iter::successors(self.sole_definition(local), earlier).take(MAX_COPIES).last();
        first.filter(|&op| self.ops[op].call().is_some())
    }

    /// Whether a place is known to hold a GPU object, by its type or by its maker.
    pub(crate) fn is_object(&self, place: &AccessPath) -> bool {
        let made = self.maker(place).and_then(|op| self.ops[op].call());
        made.is_some_and(|call| call.is(Role::GpuObject) || self.makes_device_tensor(call))
            || self.type_of(place).is_some_and(|typed| self.resolver.type_is(typed, Role::GpuObject))
    }

    /// Whether a call gives a tensor on a device or in pinned memory.
    pub(crate) fn makes_device_tensor(&self, call: &Call<'a>) -> bool {
        let is_placement = |name: Name| self.models.name_is(&name, Role::Placement);
        let places = |(value, written): (&Operand, &gpulint_ir::Argument)| match value {
            Operand::Constant(text) => text.split(':').next().is_some_and(|kind| is_placement(kind.into())),
            Operand::Int(0) => false,
            Operand::Path(path) if written.keyword.is_none() => is_placement(self.symbol(path)),
            _ => written.keyword.is_some_and(is_placement),
        };
        (call.is(Role::Tensor) || call.is(Role::MayCopy))
            && (call.is(Role::OnDevice) || call.args.iter().zip(&call.written.args).any(places))
    }

    /// Whether a call gives pinned memory, by its name or by a keyword.
    pub(crate) fn pins(&self, call: &Call<'a>) -> bool {
        let set = call.written.args.iter().filter(|it| it.value != gpulint_ir::Operand::Int(0));
        let mut names = set.filter_map(|it| it.keyword).map(|it| it.as_str()).chain([call.name]);
        names.any(|name| self.models.name_is(name, Role::Pins))
    }

    /// Whether a local is an object that `int` turns into its address. This may be asked while the MIR is built.
    pub(super) fn converts_to_pointer(&self, object: &AccessPath) -> bool {
        let makes = |instr: &&'a gpulint_ir::Instr| match &instr.kind {
            InstrKind::Call(call) => {
                self.modelled(call).is_some_and(|it| it.is(Role::GpuObject) && it.is(Role::RawPointer))
            }
            _ => false,
        };
        object.as_local().is_some_and(|local| self.definitions[local].first().is_some_and(makes))
    }
}
