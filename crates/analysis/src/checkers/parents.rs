//! An object that outlives the one that it was made from and still needs, as a TensorRT engine does its runtime.

use gpulint_ir::{Callee, FunctionKind, RecordId, Span};

use super::Layers;
use super::defect::{Defect, Fact, Wait};
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Step};
use crate::models::{Position, Role};
use crate::ownership::Life;

/// How many copies and wrappers an object goes through on the way to its owner.
const MAX_MOVES: usize = 6;

/// A variable or field that holds an object.
#[derive(Clone, Copy)]
struct Holder {
    place: AccessPath,
    /// It is a smart pointer.
    is_owner: bool,
}

/// How the parent comes to end first.
struct Order {
    ended: Span,
    /// By the order of the declarations.
    is_declared: bool,
    /// By a method, where newer releases of the library have `delete`.
    is_by_method: bool,
}

impl Order {
    fn at(mir: &Mir, op: OpId) -> Order {
        let is_by_method =
            mir.ops[op].call().is_some_and(|it| it.receiver.is_some() && mir.models.object_release(it.name).is_some());
        Order { ended: mir.ops[op].span, is_declared: false, is_by_method }
    }

    fn declared(ended: Span) -> Order {
        Order { ended, is_declared: true, is_by_method: false }
    }
}

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    layers.lives.of(mir.id).iter().filter_map(|life| judge(layers, life)).collect()
}

fn judge<'a>(layers: Layers<'a>, life: &Life<'a>) -> Option<Defect<'a>> {
    let (mir, made) = (life.mir, life.site.op);
    let call = mir.ops[made].call()?;
    let parent = match call.api?.needs? {
        Position::Receiver => pointer_to(call.receiver?),
        position => call.given_at(position)?,
    };
    let child = holder(mir, made, call.dest?);
    if parent.many || child.place.many {
        return None;
    }
    let order = match (parent.base, child.place.base, mir.record) {
        (Base::This, Base::This, Some(record)) => among_members(layers, mir, record, parent, child),
        _ => in_function(layers, mir, made, parent, child),
    }?;
    let fact = Fact::OutlivesParent { parent: mir.symbol(&parent), ended: order.ended, is_declared: order.is_declared };
    let symbol = if child.place.base == Base::Return { life.symbol } else { mir.symbol(&child.place) };
    // The releases that have `destroy` did not all ask for an order.
    Some(Defect { symbol, ..Defect::of(life, fact) }.waits_if(Wait::Uncertain, || order.is_by_method))
}

/// `p` for the receiver of `p->f()`.
fn pointer_to(object: AccessPath) -> AccessPath {
    object.prefix(object.steps().strip_suffix(&[Step::Element]).unwrap_or(object.steps()).len())
}

/// Where the result of an operation comes to rest.
fn holder(mir: &Mir, mut op: OpId, place: AccessPath) -> Holder {
    let mut holder = Holder { place, is_owner: false };
    for _ in 0..MAX_MOVES {
        let value = Operand::Path(holder.place);
        let moves = |later: OpId| match &mir.ops[later].kind {
            OpKind::Copy { to, from } if *from == value => Some((later, *to, holder.is_owner)),
            OpKind::Call(call) if call.args.first() == Some(&value) && call.name == "reset" => {
                Some((later, call.receiver?, true))
            }
            OpKind::Call(call) if call.args.first() == Some(&value) && wraps(mir, call) => {
                Some((later, call.dest?, true))
            }
            _ => None,
        };
        let next = holder.place.as_local().and_then(|_| mir.uses_after(op, holder.place).find_map(moves));
        let Some((later, place, is_owner)) = next else { break };
        (op, holder) = (later, Holder { place, is_owner });
    }
    holder
}

fn wraps<'a>(mir: &Mir<'a>, call: &Call<'a>) -> bool {
    call.is(Role::SmartPointer) || call.dest.is_some_and(|dest| is_smart_pointer(mir, &dest))
}

fn is_smart_pointer(mir: &Mir, place: &AccessPath) -> bool {
    mir.type_of(place).is_some_and(|typed| !typed.ty.reference && mir.resolver.type_is(typed, Role::SmartPointer))
}

/// The operations that end the object in a place.
fn ends(mir: &Mir, holder: Holder) -> Vec<OpId> {
    let place = holder.place;
    let ends_it = |&op: &OpId| match &mir.ops[op].kind {
        OpKind::Copy { to, from: Operand::Int(0) } => holder.is_owner && *to == place,
        OpKind::Call(call) if matches!(call.written.callee, Callee::Delete) => call.args == [Operand::Path(place)],
        OpKind::Call(call) if call.receiver.is_none() => {
            call.api.is_some_and(|api| api.releases.iter().any(|&(_, at)| call.given_at(at) == Some(place)))
        }
        OpKind::Call(call) if call.receiver == Some(place) => {
            call.name == "reset" && matches!(call.args[..], [] | [Operand::Int(0)])
        }
        OpKind::Call(call) => {
            call.receiver == Some(place.then(Step::Element)) && mir.models.object_release(call.name).is_some()
        }
        _ => false,
    };
    mir.ops_on(place.base).iter().copied().filter(ends_it).collect()
}

/// An end of the parent that one of the child follows, and none comes before.
fn ended_by_hand(mir: &Mir, parent: Holder, child: Holder, since: Option<OpId>) -> Option<OpId> {
    let later =
        |ops: Vec<OpId>| Vec::from_iter(ops.into_iter().filter(|&op| since.is_none_or(|made| mir.precedes(made, op))));
    let children = later(ends(mir, child));
    let lasts = since.is_some() && (child.is_owner || child.place.as_local().is_none());
    later(ends(mir, parent)).into_iter().find(|&end| {
        !children.iter().any(|&other| mir.precedes(other, end))
            && (children.iter().any(|&other| mir.precedes(end, other)) || lasts && mir.is_sure(end))
    })
}

fn in_function<'a>(
    layers: Layers<'a>,
    mir: &'a Mir<'a>,
    made: OpId,
    place: AccessPath,
    child: Holder,
) -> Option<Order> {
    // A shared pointer that came from elsewhere has other owners.
    let mut own = layers.lives.of(mir.id).iter().filter_map(|it| Some(holder(mir, it.site.op, it.site.holder?)));
    let parent = own.find(|it| it.place == place)?;
    let is_shared = |&op: &OpId| {
        let is_end = || ends(mir, parent).contains(&op);
        match &mir.ops[op].kind {
            OpKind::Call(call) if call.receiver == Some(place) => call.name != "reset",
            OpKind::Test { .. } => false,
            _ => mir.ops[op].inputs().contains(&place) && !is_end(),
        }
    };
    if parent.is_owner && (mir.ops_on(place.base).iter().any(is_shared) || !mir.capturing().is_empty()) {
        return None;
    }
    if let Some(end) = ended_by_hand(mir, parent, child, Some(made)) {
        return Some(Order::at(mir, end));
    }
    let local = place.as_local().filter(|_| parent.is_owner)?;
    let scope_end = (made..mir.ops.len()).rfind(|&op| matches!(mir.ops[op].kind, OpKind::Drop(it) if it == local));
    let is_inside = |op: OpId| mir.precedes(made, op) && scope_end.is_none_or(|end| op < end);
    if ends(mir, child).into_iter().any(is_inside) {
        return None;
    }
    let function_end = mir.program.last_character(mir.function.span);
    let ended = scope_end.map_or(function_end, |op| mir.ops[op].span);
    match child.place.as_local().filter(|&it| mir.parameter(it).is_none()) {
        // Locals are numbered as they are declared.
        Some(earlier) => (earlier < local && child.is_owner).then(|| Order::declared(mir.body.locals[local].span)),
        None => (!mir.is_main()).then_some(Order { ended, is_declared: false, is_by_method: false }),
    }
}

fn among_members<'a>(
    layers: Layers<'a>,
    mir: &'a Mir<'a>,
    record: RecordId,
    place: AccessPath,
    child: Holder,
) -> Option<Order> {
    let resolver = layers.resolver;
    let parent = Holder { place, is_owner: is_smart_pointer(mir, &place) };
    let child = Holder { is_owner: is_smart_pointer(mir, &child.place), ..child };
    let (parent_name, child_name) = (place.last_field()?.1, child.place.last_field()?.1);
    let users =
        resolver.members(record).iter().filter(|&&id| layers.index.names(id, &child_name)).map(|&id| mir.of(id));
    let users = Vec::from_iter(users.filter(|user| user.function.kind != FunctionKind::Constructor));
    if let Some(order) = users.iter().find_map(|user| Some(Order::at(user, ended_by_hand(user, parent, child, None)?)))
    {
        return Some(order);
    }
    // A destructor may put things in order itself, or through a method.
    let destructors = resolver.members_of_kind(record, FunctionKind::Destructor);
    let is_unseen = destructors.is_empty() && layers.program.record(record).has_destructor;
    let ends_child = |user: &&Mir| {
        let is_run = |&id: &_| id == user.id || layers.index.names(id, &user.function.name);
        !ends(user, child).is_empty() && destructors.iter().any(is_run)
    };
    if !child.is_owner || is_unseen || users.iter().any(ends_child) {
        return None;
    }
    let by_hand =
        destructors.iter().map(|&id| mir.of(id)).find_map(|it| Some(Order::at(it, *ends(it, parent).first()?)));
    let ((home, first), (other, second)) = (resolver.field(record, child_name)?, resolver.field(record, parent_name)?);
    let is_own = || {
        let fills = |id| {
            layers
                .lives
                .of(id)
                .iter()
                .any(|it| it.site.holder.is_some_and(|at| holder(it.mir, it.site.op, at).place == place))
        };
        resolver.members(record).iter().copied().any(fills)
    };
    let is_declared_later = parent.is_owner && home == other && first.span.start < second.span.start;
    by_hand.or_else(|| is_declared_later.then(|| Order::declared(second.span))).filter(|_| is_own())
}
