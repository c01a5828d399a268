//! What a callee with neither a model nor a body is taken to do with a handle.

use gpulint_ir::{Callee, Language, Name, last_segment};

use super::calls::Given;
use super::transfer::Asked;
use super::{Effect, Escape, Summary};
use crate::heuristics::{self, Guess};
use crate::mir::{AccessPath, Base, Call, Mir, OpKind, Operand, Step};
use crate::models::{Family, Role};

pub(super) fn releases(path: Name) -> bool {
    heuristics::guess(last_segment(path)) == Guess::Releases
}

/// A library's call or a launch works with the handle, unless it only asks about it.
pub(super) fn used<'a>(mir: &Mir<'a>, call: &Call<'a>, given: &Given) -> Summary {
    let is_queued = || mir.language == Language::C && mir.work(call).is_some_and(|it| it.transfers() && !it.at_once);
    let works = call.is_launch() || is_queued() || call.is_vendor && heuristics::guess(call.name) != Guess::Queries;
    Summary::of((works && given.carried.is_handle() && given.argument.is_some()).then_some(Effect::Use))
}

pub(super) fn unseen<'a>(asked: Asked<'_, 'a>, call: &Call<'a>, given: &Given) -> Summary {
    let (mir, carried, guess) = (asked.mir, &given.carried, heuristics::guess(call.name));
    let escaped = || Summary::escaped(Escape::Unseen(call.path));
    match guess {
        Guess::Releases if !(call.is_vendor && is_beside(asked, given)) => {
            return if carried.is_handle() {
                Summary::of([Effect::Release(asked.release(None, false))])
            } else {
                escaped()
            };
        }
        Guess::Converts => return Summary::copied(call.dest.map(|dest| carried.within(dest)), false),
        Guess::Views if carried.is_handle() => return viewed(asked, call),
        _ if call.is_vendor && heuristics::takes_callback(call.name) && !is_beside_callback(given) => return escaped(),
        // A C++ library's `make_…` gives an object with the handle in it.
        Guess::Keeps if call.is_vendor && call.path.contains(':') && mir.language == Language::C => {
            let mut summary = used(mir, call, given);
            summary.and(viewed(asked, call));
            return summary;
        }
        _ if call.is_vendor => return used(mir, call, given),
        _ => {}
    }
    // `owner_.reset(handle)`.
    if guess == Guess::Keeps
        && given.argument.is_some()
        && call.receiver.is_some_and(|on| on.last_field().is_some() || on.is_static())
        && mir.language == Language::C
        && call.args.len() == 1
    {
        return Summary::escaped(Escape::Adopted);
    }
    let constructs = mir.language != Language::C && call.name.starts_with(char::is_uppercase)
        || matches!(call.name, "$yield" | "__init__" | "__class__");
    let is_member = mir.record.is_some_and(|record| mir.resolver.field(record, call.path).is_some());
    // A deleter takes the handle and little else.
    let may_delete = (matches!(call.written.callee, Callee::Value(_)) || is_member) && call.args.len() <= 2;
    // A base that is out of sight cannot name the fields of the class that derives from it.
    let is_inherited = given.argument.is_none()
        && call.receiver == Some(AccessPath::new(Base::This))
        && mir.language == Language::C
        && mir.type_of(asked.holder).is_some();
    let inside_object = !is_inherited && carried.steps.iter().any(|step| matches!(step, Step::Field(_)));

    let is_out_parameter = given.is_address && carried.steps[..] == [Step::Element] && !given.is_listed(call);
    // `option.map(Owner)` gives what the receiver holds to a function.
    let is_function =
        |value: &Operand| matches!(value, Operand::Closure(_)) || value.path().and_then(|it| mir.dotted(it)).is_some();
    let is_mapped = mir.language == Language::Rust
        && given.argument.is_none()
        && matches!(&call.args[..], [only] if is_function(only))
        && !call.name.contains("err");
    // A library's object is mostly given to a function in order to be wrapped.
    let may_wrap = asked.family == Family::Object && call.dest.is_some();
    if constructs
        || may_wrap
        || is_mapped
        || may_delete && guess != Guess::Queries
        || inside_object
        || is_out_parameter
        || guess == Guess::Keeps && !is_inherited
        || is_wrapped_and_returned(asked, call)
        || is_wrapped_and_inserted(asked, call)
    {
        return escaped();
    }
    // Scripts check and convert results through helpers, so what comes back may still be the handle.
    let is_unnamed = given.argument.and_then(|at| call.args[at].path()).is_some_and(|path| mir.is_temporary(path));
    let passed = call.dest.filter(|_| mir.language != Language::C && (call.args.len() <= 1 || is_unnamed));
    Summary::of([Effect::Lend].into_iter().chain(passed.map(|to| Effect::Copy { to, exact: false, is_key: false })))
}

/// An object of a type that is out of sight owns what it is given, unless it is a view.
pub(super) fn constructed<'a>(asked: Asked<'_, 'a>, call: &Call<'a>, given: &Given) -> Summary {
    let is_owner = call
        .dest
        .and_then(|it| asked.mir.type_of(&it))
        .is_some_and(|it| asked.mir.resolver.type_is(it, Role::SmartPointer));
    match heuristics::guess(call.name) {
        Guess::Views if given.carried.is_handle() && !is_owner => viewed(asked, call),
        _ => Summary::escaped(Escape::Adopted),
    }
}

/// A method on a receiver of unknown type, whose namesakes in sight only borrow.
pub(super) fn namesake<'a>(asked: Asked<'_, 'a>, call: &Call<'a>, given: &Given) -> Summary {
    let may_release = heuristics::guess(call.name) == Guess::Releases && !is_beside(asked, given);
    Summary::of([if may_release { Effect::Escape(Escape::Unseen(call.path)) } else { Effect::Lend }])
}

/// Whether the handle is not what a release is about, as the stream is not in `free_async(pointer, stream)`.
fn is_beside(asked: Asked, given: &Given) -> bool {
    asked.family == Family::Handle && given.argument.is_some_and(|position| position > 0)
}

/// The stream in `cudaStreamAddCallback(stream, function, data)`.
fn is_beside_callback(given: &Given) -> bool {
    given.argument == Some(0)
}

/// Whether the function returns the call's result, and that is no status or number.
pub(super) fn is_wrapped_and_returned(asked: Asked, call: &Call) -> bool {
    let returns_it = |dest: AccessPath| {
        let next = asked.mir.ops.get(asked.op + 1);
        next.is_some_and(|next| next.dest().is_some_and(|to| to.base == Base::Return) && next.inputs().contains(&dest))
    };
    let returns = &asked.mir.function.returns;
    let is_plain = heuristics::is_status(&returns.name)
        || matches!(returns.base_name(), "int" | "bool" | "void" | "float" | "double" | "bytes" | "str");
    call.dest.is_some_and(returns_it) && (returns.pointers > 0 || !is_plain)
}

/// `table.insert(Table::value_type(key, handle))`.
fn is_wrapped_and_inserted(asked: Asked, call: &Call) -> bool {
    let (mir, next) = (asked.mir, asked.mir.ops.get(asked.op + 1));
    let made = call.dest.filter(|dest| mir.is_temporary(dest)).map(Operand::Path);
    next.is_some_and(|next| matches!(next.kind, OpKind::Insert { key: None, value, .. } if Some(value) == made))
}

/// A view owns nothing, but one that leaves the function takes the handle along.
pub(super) fn viewed<'a>(asked: Asked<'_, 'a>, call: &Call<'a>) -> Summary {
    let (mir, Some(dest)) = (asked.mir, call.dest) else { return Summary::default() };
    let leaves = |to: &AccessPath| to.as_local().is_none() || mir.is_from_parameter(to);
    let mut views = vec![dest];
    for op in &mir.ops[asked.op + 1..] {
        if !op.inputs().iter().any(|input| views.iter().any(|view| view.base == input.base && !leaves(view))) {
            continue;
        }
        let passes_on = match op.call() {
            Some(it) if releases(it.path) => return Summary::escaped(Escape::Unseen(it.path)),
            Some(it) => {
                matches!(it.written.callee, Callee::Construct { .. })
                    || it.args.is_empty() && matches!(it.name, "get" | "data")
                    || heuristics::guess(it.name) == Guess::Converts
            }
            None => !matches!(&op.kind, OpKind::Copy { from: Operand::Path(from), .. } if !from.is_bare()),
        };
        views.extend(op.dest().filter(|to| passes_on && !views.contains(to)));
    }
    let why = |to: AccessPath| if to.base == Base::Return { Escape::Viewed } else { Escape::Unseen(call.path) };
    Summary::of(views.into_iter().filter(leaves).map(why).map(Effect::Escape))
}

pub(super) fn keeps(path: Name) -> bool {
    heuristics::guess(last_segment(path)) == Guess::Keeps
}
