//! Raw pointers that are taken from objects which free themselves: one that outlives its object, one that is given to a
//! second owner, and one that is lost while its object is forgotten.

use gpulint_ir::{Arithmetic, FunctionId, FunctionKind, Language, Name};

use super::defect::{Defect, DoubleRelease, Fact, Field, Unreleased, Wait};
use super::{Layers, harm};
use crate::heuristics::{self, Guess};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Guard, Mir, OpId, OpKind, Operand, Relation, Test};
use crate::models::Role;

/// An operation that takes the address of an object.
#[derive(Clone, Copy)]
struct Taking {
    op: OpId,
    object: AccessPath,
    /// It reads the address from a field, and may be its user too.
    is_field: bool,
}

/// Where an address goes.
#[derive(Default)]
struct Flow {
    /// The locals that have held it.
    places: Vec<Base>,
    /// The calls that work with it.
    uses: Vec<OpId>,
    /// Where it goes to the caller or into something that lasts.
    leaves: Option<OpId>,
    /// It is put in a variable.
    is_named: bool,
    /// It is put in a container.
    is_collected: bool,
}

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    if mir.language == Language::C {
        return Vec::new();
    }
    let takings = Vec::from_iter((0..mir.ops.len()).flat_map(|op| takings(mir, op)));
    let each = |taking: &Taking| dangling(layers, mir, &takings, taking).or_else(|| second_owner(mir, taking));
    let mut defects = Vec::from_iter(takings.iter().filter_map(each));
    defects.extend(
        mir.calls().filter_map(|(op, call)| {
            forgotten(layers, mir, &takings, op, call).or_else(|| adopted_again(mir, op, call))
        }),
    );
    defects.into_iter().map(|defect| defect.waits_if(Wait::InTestOrSample, || mir.function.is_test)).collect()
}

fn takings(mir: &Mir, op: OpId) -> Vec<Taking> {
    let object = mir.ops[op].call().and_then(|call| match call.receiver {
        Some(object) => call.is(Role::RawPointer).then_some(object),
        // The conversions that are left as calls give an address.
        None => call.args.first()?.path().copied().filter(|_| call.is(Role::Passes)),
    });
    let is_address = |path: &AccessPath| {
        path.base_local().is_some()
            && !path.is_element()
            && path.last_field().is_some_and(|(_, name)| mir.models.name_is(&name, Role::RawPointer))
    };
    let fields = mir.ops[op].inputs().into_iter().filter(is_address);
    let fields = fields.map(|path| Taking { op, object: path.prefix(0), is_field: true });
    object.map(|object| Taking { op, object, is_field: false }).into_iter().chain(fields).collect()
}

fn flow(mir: &Mir, taking: &Taking) -> Flow {
    let (mut flow, mut places) = (Flow::default(), Vec::<Base>::new());
    for op in (taking.op..mir.ops.len()).filter(|&op| op == taking.op || mir.precedes(taking.op, op)) {
        let holds = |value: &Operand| op == taking.op || value.path().is_some_and(|it| places.contains(&it.base));
        let to = match &mir.ops[op].kind {
            OpKind::Call(call) if op == taking.op && !taking.is_field => call.dest,
            OpKind::Copy { to, from } | OpKind::Insert { to, value: from, .. } if holds(from) => Some(*to),
            OpKind::Compute { to, kind: Arithmetic::Add, from } if from.iter().any(holds) => Some(*to),
            OpKind::Call(call) if call.args.iter().any(holds) => {
                let only_looks = call.is(Role::Drops)
                    || call.is(Role::Borrows) && call.receiver.is_none()
                    || heuristics::logs(call.name)
                    || call.name.starts_with("assert");
                flow.uses.extend((!only_looks).then_some(op));
                None
            }
            _ => None,
        };
        match to {
            Some(to) if to.base_local().is_none() || mir.is_from_parameter(&to) && !to.is_bare() => {
                flow.leaves = flow.leaves.or(Some(op));
            }
            Some(to) => {
                flow.is_named |= !mir.is_temporary(&to);
                flow.is_collected |= matches!(mir.ops[op].kind, OpKind::Insert { .. });
                places.push(to.base);
                flow.places.push(to.base);
            }
            None => {}
        }
        let rewritten = mir.ops[op].dest().filter(|dest| dest.is_bare() && to != Some(*dest));
        places.retain(|&base| rewritten.is_none_or(|dest| dest.base != base));
    }
    flow
}

/// The call that made an object, if nothing but one local ever holds it.
fn sole_holder<'m, 'a>(mir: &'m Mir<'a>, takings: &[Taking], object: &AccessPath) -> Option<(OpId, &'m Call<'a>)> {
    let (made, definition) = (mir.maker(object)?, mir.sole_definition(object)?);
    let maker =
        mir.ops[made].call().filter(|it| it.is(Role::GpuObject) || it.is(Role::Tensor) || it.is(Role::MayCopy))?;
    let is_moved_in = made == definition || mir.ops[definition].inputs().iter().all(|from| mir.is_temporary(from));
    // What `?` returns is no object.
    let is_failure = |op: OpId| {
        let has_failed = |it: &Guard| {
            it.outcome && matches!(mir.test(it.block), Test::Failed(Operand::Path(result)) if result == object)
        };
        mir.cfg.guards(mir.ops[op].block).iter().any(has_failed)
    };
    let only_borrows = |&op: &OpId| {
        let is_whole = mir.ops[op].inputs().contains(object);
        let is_taking = takings.iter().any(|it| it.op == op && it.object == *object);
        mir.unit_of(op) == mir.unit_of(made)
            && match mir.ops[op].call() {
                _ if op == definition || is_taking && !is_whole => true,
                Some(call) if is_taking && call.args.len() <= 1 || call.is(Role::Drops) || call.is(Role::Forgets) => {
                    true
                }
                Some(call) if is_whole => {
                    let is_plain = matches!(heuristics::guess(call.name), Guess::Borrows | Guess::Queries);
                    let is_lent = mir.language == Language::Rust && call.args.contains(&Operand::Address(*object));
                    let gives_nothing = call.dest.is_none_or(|result| is_only_checked(mir, op, result));
                    (gives_nothing || is_lent) && is_plain && mir.target(call).functions().is_empty()
                }
                Some(_) => true,
                None => mir.ops[op].inputs().iter().all(|input| input.base != object.base) || is_failure(op),
            }
    };
    (is_moved_in && mir.ops_on(object.base).iter().all(only_borrows)).then_some((made, maker))
}

/// Whether a call's result goes nowhere but to Rust's `?`.
fn is_only_checked(mir: &Mir, op: OpId, result: AccessPath) -> bool {
    let has_failed = |it: &Guard| it.outcome && mir.tested_call(it.block) == Some(op);
    mir.language == Language::Rust
        && mir.is_temporary(&result)
        && mir.uses_after(op, result).all(|user| mir.cfg.guards(mir.ops[user].block).iter().any(has_failed))
}

fn is_given_to(mir: &Mir, object: &AccessPath, role: Role) -> Option<OpId> {
    let is_given = |call: &Call| call.is(role) && call.args.first().and_then(Operand::path) == Some(object);
    mir.ops_on(object.base).iter().copied().find(|&op| mir.ops[op].call().is_some_and(is_given))
}

fn dangling<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, takings: &[Taking], taking: &Taking) -> Option<Defect<'a>> {
    let object = &taking.object;
    let (made, maker) =
        sole_holder(mir, takings, object).filter(|_| is_given_to(mir, object, Role::Forgets).is_none())?;
    let (flow, is_temporary) = (flow(mir, taking), mir.is_temporary(object));
    let ends = |&op: &OpId| match mir.ops[op].kind {
        OpKind::Drop(local) => Some(local) == object.as_local(),
        OpKind::Copy { to, from: Operand::Int(0) } => to == *object,
        _ => false,
    };
    let end = is_given_to(mir, object, Role::Drops).or_else(|| (taking.op..mir.ops.len()).find(ends));
    let is_late = |&op: &OpId| match is_temporary {
        // Rust keeps a temporary to the end of its statement.
        true => mir.language == Language::Python || flow.is_named,
        false => {
            let has_left_loop =
                || mir.cfg.loops(mir.ops[made].block).any(|id| !mir.cfg.is_in_loop(mir.ops[op].block, id));
            end.is_some_and(|end| mir.dominates(end, op)) || flow.is_collected && has_left_loop()
        }
    };
    let at = flow.uses.iter().copied().find(is_late).or(flow.leaves)?;
    // A cache hands the block to the next tensor, so until then a call on the same stream still finds its data.
    let allocates =
        |(op, call): (OpId, &Call)| (taking.op..at).contains(&op) && (call.is(Role::Tensor) || call.is(Role::MayCopy));
    let is_copy = !maker.is(Role::MayCopy) || maker.is(Role::OnDevice);
    let is_noted = is_copy && mir.ops[at].call().is_some_and(|it| it.is(Role::KeepsAddress));
    let is_in_time = || {
        is_temporary
            && !flow.is_named
            && flow.leaves.is_none()
            && !maker.is(Role::GpuObject)
            && !is_noted
            && !mir.calls().any(allocates)
    };
    let ended = end.filter(|_| !is_temporary).map(|op| mir.ops[op].span);
    let fact = Fact::Dangling { made: mir.ops[made].span, taken: mir.ops[taking.op].span, ended };
    let defect = Defect::within(mir, fact, mir.ops[at].span, mir.symbol(object)).doubtful_if(maker.is(Role::MayCopy));
    // Tests keep addresses in order to compare them.
    let is_compared = || !flow.is_collected && flow.uses.is_empty() && harm::is_test_or_sample(layers, mir.id);
    // An object is given the address and then does its work, all while the owner lives.
    let is_lent_for_a_call = || {
        let holder =
            mir.ops[at].dest().filter(|it| flow.leaves == Some(at) && it.fields().count() > 1 && !is_temporary);
        let works = |(op, call): (OpId, &Call), holder: AccessPath| {
            let is_around = |on: AccessPath| !on.is_bare() && matches!(holder.relate(&on), Relation::Contains(_));
            mir.precedes(at, op) && call.receiver.is_some_and(is_around)
        };
        mir.function.kind != FunctionKind::Constructor
            && holder.is_some_and(|it| mir.calls().any(|call| works(call, it)))
    };
    Some(
        defect
            .waits_if(Wait::Conditional, || is_in_time() || is_lent_for_a_call())
            .waits_if(Wait::InTestOrSample, is_compared),
    )
}

/// The pointer that a call makes an owner for, or releases.
fn adopted(call: &Call) -> Option<AccessPath> {
    let api = call.api?;
    api.releases
        .first()
        .map_or_else(|| call.args.first()?.path().copied().filter(|_| api.is(Role::Takes)), |it| call.given_at(it.1))
}

/// A pointer that an object lends is given to another owner, or released.
fn second_owner<'a>(mir: &'a Mir<'a>, taking: &Taking) -> Option<Defect<'a>> {
    (mir.language == Language::Rust && !taking.is_field).then_some(())?;
    let flow = flow(mir, taking);
    let adopts = |&op: &OpId| {
        let pointer = mir.ops[op].call().and_then(adopted);
        pointer.is_some_and(|it| flow.places.contains(&it.base))
    };
    let again = flow.uses.iter().copied().find(adopts)?;
    owned_twice(mir, taking.op, again, mir.symbol(&taking.object))
}

/// The same for a pointer that has just been given to an owner.
fn adopted_again<'a>(mir: &'a Mir<'a>, op: OpId, call: &Call<'a>) -> Option<Defect<'a>> {
    let pointer =
        adopted(call).filter(|it| mir.language == Language::Rust && call.is(Role::Takes) && it.as_local().is_some())?;
    let adopts = |&later: &OpId| mir.ops[later].call().and_then(adopted) == Some(pointer) && mir.dominates(op, later);
    owned_twice(mir, op, mir.uses_after(op, pointer).find(adopts)?, mir.symbol(&pointer))
}

fn owned_twice<'a>(mir: &'a Mir<'a>, first: OpId, again: OpId, symbol: Name) -> Option<Defect<'a>> {
    if mir.calls().any(|(op, call)| call.is(Role::Forgets) || call.is(Role::Unwraps) && op > first) {
        return None;
    }
    let fact = Fact::DoubleRelease(DoubleRelease::Rewrapped { taken: mir.ops[first].span });
    let is_given_up_nearby = || {
        let triggers = mir.resolver.triggers(Language::Rust).iter().map(|trigger| trigger.api);
        let mut ways = triggers.filter(|api| api.is(Role::Forgets) || api.is(Role::Unwraps));
        ways.any(|api| {
            [Some(api.name.as_str()), api.library()]
                .into_iter()
                .flatten()
                .all(|it| mir.program.file_names(mir.file(), it))
        })
    };
    let defect = Defect::within(mir, fact, mir.ops[again].span, symbol);
    // Another function can give up only an owner that it can reach.
    let is_reachable = || {
        mir.ops[again].dest().is_some_and(|owner| {
            mir.uses_after(again, owner).next().is_some() && mir.ops[again].call().is_some_and(|it| it.is(Role::Takes))
        }) || mir.function.kind == FunctionKind::Destructor
    };
    Some(defect.waits_if(Wait::Uncertain, || is_reachable() && is_given_up_nearby()))
}

/// The field that a `ManuallyDrop` goes to, if its struct has a `Drop` and no method takes the object out again.
fn never_dropped(mir: &Mir, op: OpId, wrapper: AccessPath) -> Option<Name> {
    let stored = mir.uses_after(op, wrapper).find_map(|it| mir.ops[it].dest().filter(|_| mir.ops[it].call().is_none()));
    let (position, field) = stored?.last_field()?;
    let record = mir.record_at(&stored?.prefix(position)).or(mir.record).filter(|it| it.file == mir.file())?;
    let is_manual = mir.resolver.field(record, field)?.1.ty.base_name() == "ManuallyDrop";
    let names_it = |&id: &FunctionId| !mir.of(id).ops_naming(field).is_empty();
    let calls_method =
        |&id: &FunctionId| mir.of(id).calls().any(|(_, call)| !mir.of(id).target(call).functions().is_empty());
    let (destructors, text) = (mir.resolver.destructors(record), mir.program.text(mir.file()));
    let is_taken_out =
        ["ManuallyDrop::drop", "ManuallyDrop::take", "ManuallyDrop::into_inner"].iter().any(|it| text.contains(it));
    (is_manual
        && !is_taken_out
        && !destructors.is_empty()
        && !destructors.iter().any(|id| names_it(id) || calls_method(id)))
    .then_some(field)
}

fn forgotten<'a>(
    layers: Layers<'a>,
    mir: &'a Mir<'a>,
    takings: &[Taking],
    op: OpId,
    call: &Call<'a>,
) -> Option<Defect<'a>> {
    let object = call.args.first().filter(|_| call.is(Role::Forgets))?.path()?;
    let (made, _) = sole_holder(mir, takings, object)?;
    if let Some(field) = call.dest.and_then(|wrapper| never_dropped(mir, op, wrapper)) {
        let fact = Fact::Field(Field::NeverDropped { wrapped: mir.ops[op].span });
        let defect = Defect::within(mir, fact, mir.ops[made].span, field);
        return Some(defect.waits_if(Wait::RunsOnce, || harm::runs_once(layers, Point { mir, op })));
    }
    // `ManuallyDrop` gives the object back.
    let is_kept = |wrapper: AccessPath| {
        let is_taking = |&user: &OpId| user == op || takings.iter().any(|it| it.op == user && it.object == wrapper);
        wrapper.as_local().is_none() || !mir.ops_on(wrapper.base).iter().all(is_taking)
    };
    let may_be_released = |taking: &Taking| {
        let flow = flow(mir, taking);
        let only_works =
            |call: &Call| call.is_vendor && call.api.is_none_or(|it| it.releases.is_empty() && !it.is(Role::Takes));
        flow.leaves.is_some() || !flow.uses.iter().all(|&user| mir.ops[user].call().is_some_and(only_works))
    };
    let mut own = takings.iter().filter(|it| it.object == *object || Some(it.object) == call.dest);
    if call.dest.is_some_and(is_kept) || own.any(may_be_released) {
        return None;
    }
    let fact = Fact::Unreleased(Unreleased::Forgotten(mir.ops[op].span));
    let defect = Defect::within(mir, fact, mir.ops[made].span, mir.symbol(object))
        .waits_if(Wait::Conditional, || !mir.is_sure(op) && !mir.is_in_loop(op))
        .waits_if(Wait::RunsOnce, || harm::runs_once(layers, Point { mir, op }));
    Some(defect)
}
