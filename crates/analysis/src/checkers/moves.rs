//! Rust methods that consume an owner. `self` is dropped at the end unless it is forgotten, and then no field is.

use gpulint_ir::{Language, Name, Storage};

use super::Layers;
use super::defect::{Defect, DoubleRelease, Fact, Field};
use crate::mir::{AccessPath, Base, Call, Mir, Operand};
use crate::models::{Family, Role};
use crate::ownership::OwningRecord;

pub(super) fn check<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let members = layers.resolver.members(owner.record).iter();
    let consuming = members
        .filter(|&&id| layers.program.language(id.file) == Language::Rust && layers.program.function(id).consumes_self);
    let judge = |mir| forgotten(layers, owner, mir).or_else(|| second_owner(layers, owner, mir));
    consuming.map(|&id| layers.index.mirs.of(id)).filter_map(judge).collect()
}

fn forgotten<'a>(layers: Layers<'a>, owner: &OwningRecord, mir: &'a Mir<'a>) -> Option<Defect<'a>> {
    let (resolver, this) = (layers.resolver, Operand::Path(AccessPath::new(Base::This)));
    let (op, forget) = mir.calls().find(|(_, call)| {
        call.is(Role::Forgets) && call.dest.is_none_or(|it| mir.is_temporary(&it)) && call.args.first() == Some(&this)
    })?;
    let owns = |about: &&'a gpulint_ir::Field| {
        let by_value =
            resolver.field_type(owner.record, about).filter(|typed| !typed.ty.reference && typed.ty.pointers == 0);
        let drops = |layer| {
            resolver.record_of(layer).is_some_and(|it| resolver.has_destructor(it))
                || resolver.type_is(layer, Role::GpuObject)
        };
        about.storage == Storage::Automatic && by_value.into_iter().flat_map(|typed| resolver.layers(typed)).any(drops)
    };
    let is_moved_out = |name: Name| {
        let field = AccessPath::member(name);
        // `ManuallyDrop::new(self)` gives it another name.
        let renamed = forget.dest.map(|dest| dest.join(field.steps()));
        let is_within =
            |value: &Operand| value.path().is_some_and(|it| it.prefix(1) == field || Some(it.prefix(1)) == renamed);
        let takes = |call: &Call<'a>| !call.is_vendor && call.args.iter().any(is_within);
        mir.ops.iter().any(|op| op.dest() == Some(field) || op.call().is_some_and(takes))
    };
    let lost =
        layers.program.record(owner.record).fields.iter().filter(owns).find(|about| !is_moved_out(about.name))?;
    Some(Defect::within(mir, Fact::Field(Field::Forgotten { declared: lost.span }), mir.ops[op].span, lost.name))
}

fn second_owner<'a>(layers: Layers<'a>, owner: &OwningRecord, mir: &'a Mir<'a>) -> Option<Defect<'a>> {
    let (holder, whole) = (owner.holder, AccessPath::new(Base::This));
    let copy = mir.ops.iter().rfind(|op| {
        let field = holder.prefix(1);
        op.inputs().contains(&field)
            && op.dest().is_some()
            && op.call().is_none_or(|call| call.receiver == Some(field) && call.api.is_none())
    })?;
    let (before, after) = (mir.cfg.towards(vec![copy.block], |_| false), mir.cfg.from(copy.block, |_| false));
    let is_disarmed = mir.ops.iter().filter(|op| before[op.block] || after[op.block]).any(|op| {
        op.dest().is_some_and(|dest| dest.base == Base::This)
            || op.inputs().contains(&whole) && op.call().is_none_or(|call| call.receiver.is_none())
    });
    let scanned = layers.summaries.query().scan(mir, holder, Family::Memory, |op| mir.unit_of(op) == 0);
    let mut owners = scanned.copies().flat_map(|copy| mir.owners(&copy));
    let second = owners.find_map(|(other, _)| layers.raii.of_scope(other.scope).filter(|it| it.field == other.name));
    let record = layers.program.record(second.filter(|_| !is_disarmed && !scanned.overwrites())?.record).name;
    let fact = DoubleRelease::SecondOwner { record, released: owner.release.span };
    Some(Defect::within(mir, Fact::DoubleRelease(fact), copy.span, owner.field))
}
