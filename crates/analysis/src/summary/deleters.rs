//! Releases that a call is told to make later: by a deleter, a finaliser or a completion callback.

use gpulint_ir::{Callee, Language, UnitId};

use super::calls::Given;
use super::transfer::Asked;
use super::{Effect, Escape, Query, Release, Summary};
use crate::mir::{AccessPath, Base, Call, Mir, Operand, Target};
use crate::models::{Api, Family, Role};
use crate::resolve::{Typed, as_function};

impl<'a> Query<'a> {
    /// A release that is passed along with the handle, or that its new owner's type names.
    pub(super) fn deleter(&self, asked: Asked<'_, 'a>, call: &Call<'a>, given: &Given) -> Option<Summary> {
        let mir = asked.mir;
        let never_ends = || {
            let Target::Construct { record: Some(record), .. } = mir.target(call) else { return false };
            mir.resolver.members(*record).iter().any(|&id| mir.program.function(id).never_runs)
        };
        if call.api.is_some_and(Api::has_lifetime_effect) || mir.language == Language::Python && never_ends() {
            return None;
        }
        let deferred = |api| {
            let guard = call.dest.filter(|dest| {
                (call.is(Role::SmartPointer) || smart_pointer(mir, call).is_some()) && !mir.is_temporary(dest)
            });
            let guard = guard.and_then(|dest| dest.as_local()).filter(|_| given.carried.exact);
            Summary::of([Effect::Release(Release { deferred: true, guard, ..asked.release(api, false) })])
        };
        let through_parameters = |callee: &'a Mir<'a>, unit: UnitId| {
            // A library gives its callback the object that it is about first, and the user's data after that.
            let all = &callee.body.units[unit].params[..];
            let params = if call.is_vendor && given.argument == Some(0) { &all[..all.len().min(1)] } else { all };
            let params = params.iter().map(|&param| AccessPath::local(param));
            let entries = params.flat_map(|param| [given.carried.within(param), param]);
            let summaries = Vec::from_iter(entries.map(|entry| self.summary(callee, unit, entry, asked.family)));
            let mut apis = summaries.iter().flat_map(|it| it.releases()).map(|release| release.api);
            let keeps = |it: &&Summary| unit > 0 && (it.settles() || it.copies().next().is_some());
            // With several releases in it, which one this handle gets is not known.
            let released = apis
                .next()
                .map(|first| first.filter(|first| apis.all(|api| api.is_some_and(|it| it.name == first.name))));
            released.map(deferred).or_else(|| summaries.iter().any(keeps).then(|| Summary::escaped(Escape::Opaque)))
        };
        if let Some(types) = smart_pointer(mir, call).filter(|_| given.carried.is_handle() && call.args.len() == 1) {
            return match types[..] {
                // A class may have its own `operator delete`.
                [pointee] if asked.family == Family::Memory && mir.resolver.record_of(pointee).is_none() => {
                    Some(deferred(mir.models.find(Language::C, "free")))
                }
                [_] if asked.family == Family::Object => Some(deferred(mir.models.object_release("delete"))),
                [_, deleter] => {
                    // A template's parameter may share its name with a type that is far away.
                    let record =
                        mir.resolver.record_of(deleter).filter(|it| mir.program.includes(deleter.file, it.file))?;
                    let [only] = mir.resolver.methods(record, "operator()".into())[..] else { return None };
                    through_parameters(mir.of(only), 0)
                }
                _ => None,
            };
        }
        // In `DataPtr(data, new Context(data), deleter)` the deleter is given the context.
        let makes_context = |value: &Operand| {
            let made = value.path().filter(|it| mir.is_temporary(it)).and_then(|it| mir.sole_definition(it));
            let made = made.and_then(|op| mir.ops[op].call());
            made.is_some_and(|it| matches!(it.written.callee, Callee::Construct { heap: true, .. }))
        };
        let mut later = call.args.iter().skip(given.argument.map_or(0, |at| at + 1));
        if given.argument.is_some() && later.any(makes_context) {
            return None;
        }
        call.args.iter().find_map(|argument| match argument {
            Operand::Closure(unit) => through_parameters(mir, *unit),
            Operand::Path(path) | Operand::Address(path) => {
                // A static method is written like a field.
                let member = path.last_field().filter(|(at, _)| *at == 0 && path.base == Base::This).zip(mir.record);
                let method = member
                    .filter(|_| call.is_vendor)
                    .and_then(|((_, name), record)| mir.resolver.methods(record, name).first().copied());
                if let Some(method) = method {
                    return through_parameters(mir.of(method), 0);
                }
                let name = mir.dotted(path)?;
                if let Some(api) = mir.resolver.model(mir.file(), name) {
                    return mir.models.released_at(api, asked.family).next().map(|_| deferred(Some(api)));
                }
                let items = mir.lookup(name);
                match items.iter().find_map(as_function) {
                    Some(function) => through_parameters(mir.of(function), 0),
                    None => {
                        (items.is_empty() && !call.is_vendor && super::guess::releases(name)).then(|| deferred(None))
                    }
                }
            }
            _ => None,
        })
    }
}

/// The template arguments of the standard smart pointer that a call constructs or resets, under any alias.
fn smart_pointer<'a>(mir: &Mir<'a>, call: &Call<'a>) -> Option<Vec<Typed<'a>>> {
    if call.is(Role::SmartPointer) && !call.written.type_args.is_empty() {
        return call.written.type_args.iter().map(|ty| mir.typed(ty)).collect();
    }
    let typed = match (&call.written.callee, mir.target(call)) {
        (Callee::Construct { ty, heap: false }, _) => mir.typed(ty),
        (_, &Target::Construct { typed, heap: false, .. }) => typed,
        _ if call.name == "reset" => call.receiver.and_then(|owner| mir.type_of(&owner)),
        _ => None,
    };
    let pointer = mir.resolver.unalias(typed.filter(|&it| mir.resolver.type_is(it, Role::SmartPointer))?);
    (0..pointer.ty.args.len()).map(|position| pointer.argument(position)).collect()
}
