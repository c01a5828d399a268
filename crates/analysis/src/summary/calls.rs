//! What a call does with a handle: by its model, else by its callee's body, and only then by its name.

use gpulint_ir::{Callee, FunctionId, FunctionKind, Language, UnitId};

use super::transfer::{Asked, Carried, carried};
use super::{Bound, Case, Effect, Escape, Query, Release, Summary};
use crate::mir::{AccessPath, Base, Call, Mir, Operand, Step, Target};
use crate::models::{Api, Family, Position, Role};

/// A call that is given one handle more often than this is not followed.
const MAX_GIVEN: usize = 64;

/// One way in which a call receives the handle.
pub(super) struct Given {
    /// `None` is the receiver.
    pub(super) argument: Option<usize>,
    pub(super) carried: Carried,
    pub(super) is_address: bool,
}

impl Given {
    /// `1, &event` is a list of one.
    pub(super) fn is_listed(&self, call: &Call) -> bool {
        let follows_one =
            self.argument.is_some_and(|position| position > 0 && call.args[position - 1] == Operand::Int(1));
        follows_one && self.is_address && self.carried.steps[..] == [Step::Element]
    }
}

/// How far `Type::method(object, …)` and `Class.method(object, …)` move the arguments.
fn shift(caller: &Mir, call: &Call, callee: &Mir, unit: UnitId) -> usize {
    let is_method = unit == 0 && callee.function.kind == FunctionKind::Method;
    usize::from(is_method && call.receiver.is_none() && caller.language != Language::C)
}

/// The position among the callee's parameters that an argument goes to.
fn parameter_for(caller: &Mir, call: &Call, callee: &Mir, unit: UnitId, argument: usize) -> Option<usize> {
    match call.written.args.get(argument)?.keyword {
        Some(keyword) if unit == 0 => callee.function.params.iter().position(|param| param.name == keyword),
        _ => {
            let end = callee.function.rest_param.filter(|_| unit == 0).map_or(usize::MAX, |rest| rest.position);
            argument.checked_sub(shift(caller, call, callee, unit)).filter(|&position| position < end)
        }
    }
}

pub(super) fn argument_for(caller: &Mir, call: &Call, callee: &Mir, unit: UnitId, parameter: usize) -> Option<usize> {
    (0..call.args.len()).find(|&argument| parameter_for(caller, call, callee, unit, argument) == Some(parameter))
}

/// A parameter's default, if that is true or false.
pub(super) fn default_for(callee: &Mir, unit: UnitId, parameter: usize) -> Option<i64> {
    callee.function.params.get(parameter).filter(|_| unit == 0)?.default_flag.map(i64::from)
}

/// What a call gives for a parameter: its argument, or else its default.
fn value_for(caller: &Mir, call: &Call, callee: &Mir, unit: UnitId, parameter: usize) -> Option<Operand> {
    let at = argument_for(caller, call, callee, unit, parameter);
    at.map(|at| call.args[at]).or_else(|| default_for(callee, unit, parameter).map(Operand::Int))
}

impl<'a> Mir<'a> {
    /// What this function passes for the parameter, receiver or result that a callee's place starts from.
    pub(crate) fn argument_in_caller(
        &self,
        call: &Call<'a>,
        (callee, unit): (&Mir<'a>, UnitId),
        place: &AccessPath,
    ) -> Option<Operand> {
        let constructs = unit == 0 && callee.function.kind == FunctionKind::Constructor;
        let is_delegated = constructs && call.receiver.is_none() && self.function.kind == FunctionKind::Constructor;
        let unchanged = Some(Operand::Path(AccessPath::new(place.base)));
        match place.base {
            Base::Return => call.dest.map(Operand::Path),
            Base::This if constructs && call.dest.is_some() => call.dest.map(Operand::Path),
            Base::This if shift(self, call, callee, unit) == 1 => call.args.first().copied(),
            Base::This if unit > 0 || is_delegated => unchanged,
            Base::This => call.receiver.map(Operand::Path),
            Base::Local(local) => match callee.body.units[unit].params.iter().position(|&param| param == local) {
                Some(position) => value_for(self, call, callee, unit, position),
                None => unchanged.filter(|_| unit > 0),
            },
            Base::Global(_) | Base::Static(..) => unchanged,
            Base::Expression(_) | Base::Spare | Base::Opaque => None,
        }
    }

    /// Whether a callee in sight is given the variable itself, and so may write it.
    pub(crate) fn takes_by_reference(&self, call: &Call<'a>, place: &AccessPath) -> bool {
        let position = call.args.iter().position(|argument| *argument == Operand::Path(*place));
        let writes = |&id: &FunctionId| {
            position
                .and_then(|at| self.program.function(id).params.get(at))
                .is_some_and(|it| it.ty.reference && !it.ty.constant)
        };
        self.target(call).functions().iter().any(writes)
    }

    /// A callee's place, as this function names it at the call.
    pub(crate) fn place_in_caller(
        &self,
        call: &Call<'a>,
        callee: (&Mir<'a>, UnitId),
        place: &AccessPath,
    ) -> Option<AccessPath> {
        Some(self.argument_in_caller(call, callee, place)?.at(place.steps())?.many_if(place.many))
    }
}

impl<'a> Query<'a> {
    pub(super) fn call_effect(&self, asked: Asked<'_, 'a>, call: &Call<'a>) -> Summary {
        let Asked { mir, holder, .. } = asked;
        let mut summary = Summary::default();
        for argument in &call.args {
            if let Operand::Closure(unit) = argument {
                summary.and(self.captured(asked, *unit, true));
            }
        }
        if matches!(call.written.callee, Callee::Value(_))
            && let Target::Closure(unit) = mir.target(call)
        {
            summary.and(self.captured(asked, *unit, false));
        }
        if asked.family == Family::Object && call.receiver.is_some_and(|on| is_pointee(holder, &on)) {
            let release =
                mir.models.object_release(call.name).map(|api| asked.release(Some(api), !holder.is_element()));
            return Summary::of([release.map_or(Effect::Use, Effect::Release)]);
        }
        // In `handle->close()` the receiver is what the handle points at.
        let closes = call.api.is_some_and(|api| api.releases.iter().any(|&(_, at)| at == Position::Receiver));
        let through = |on: AccessPath| if closes && on == holder.then(Step::Element) { *holder } else { on };
        let receiver = call.receiver.map(|receiver| (None, Operand::Path(through(receiver))));
        let values = call.args.iter().enumerate().map(|(position, value)| (Some(position), *value)).chain(receiver);
        let mut givens = values.filter_map(|(argument, value)| {
            Some(Given {
                argument,
                carried: carried(mir, holder, &value)?,
                is_address: matches!(value, Operand::Address(_)),
            })
        });
        for given in givens.by_ref().take(MAX_GIVEN) {
            summary.and(self.deleter(asked, call, &given).unwrap_or_else(|| self.given_effect(asked, call, &given)));
        }
        if givens.next().is_some() {
            summary.and(Summary::escaped(Escape::Bound(Bound::Aliases)));
        }
        summary
    }

    /// What a callee does with a global that it is not given. Only one whose file names the global is read.
    pub(super) fn effect_on_global(&self, asked: Asked<'_, 'a>, call: &Call<'a>) -> Summary {
        let Asked { mir, holder, .. } = asked;
        let name = mir.symbol(&holder.prefix(0));
        let callees = mir.target(call).certain_functions().iter();
        let users = callees.filter(|callee| mir.program.file_names(callee.file, &name));
        let same = |callee: &'a Mir<'a>| callee.owners(&holder.prefix(0)) == mir.owners(&holder.prefix(0));
        let users = users.map(|&callee| mir.of(callee)).filter(|&callee| same(callee));
        either(users.map(|callee| self.applied(asked, call, (callee, 0), *holder, true)).collect(), true)
    }

    fn given_effect(&self, asked: Asked<'_, 'a>, call: &Call<'a>, given: &Given) -> Summary {
        let mir = asked.mir;
        if let Some(api) = call.api.filter(|api| !api.is(Role::Constructs)) {
            return modelled(asked, call, api, given);
        }
        match mir.target(call) {
            Target::Unknown => super::guess::unseen(asked, call, given),
            Target::Cast => Summary::copied(call.dest.map(|dest| given.carried.within(dest)), given.carried.exact),
            Target::Delete => self.deleted(asked, call, given),
            Target::Closure(unit) => self.callee_effect(asked, call, given, (mir, *unit)),
            Target::Construct { constructors, .. } if constructors.is_empty() => {
                super::guess::constructed(asked, call, given)
            }

            target => {
                let each = |&callee: &FunctionId| self.callee_effect(asked, call, given, (mir.of(callee), 0));
                let is_certain = !target.certain_functions().is_empty();
                let mut summary = either(target.functions().iter().map(each).collect(), is_certain);
                // Where a constructor's body gives no answer, the type's name is all that is left.
                if matches!(target, Target::Construct { .. })
                    && summary.escapes()
                    && summary.releases().next().is_none()
                {
                    return super::guess::constructed(asked, call, given);
                }
                // Whatever keeps a wait list does not own the events in it.
                if given.is_listed(call) && asked.family == Family::Handle && summary.releases().next().is_none() {
                    return Summary::default();
                }
                // Methods that only share the name may stand for one that is not here.
                if !is_certain && !summary.settles() {
                    summary.and(super::guess::namesake(asked, call, given));
                }
                // Generic code moves the elements of a container in more ways than are followed.
                if matches!(given.carried.steps[..], [Step::Element | Step::Index(_)])
                    && summary.copies().next().is_none()
                    && super::guess::is_wrapped_and_returned(asked, call)
                {
                    summary.and(Summary::escaped(Escape::Opaque));
                }
                summary
            }
        }
    }

    fn deleted(&self, asked: Asked<'_, 'a>, call: &Call<'a>, given: &Given) -> Summary {
        let mir = asked.mir;
        if given.carried.is_handle() {
            let free = match asked.family {
                Family::Memory => mir.models.find(Language::C, "free"),
                Family::Object => mir.models.object_release("delete"),
                Family::Handle | Family::Registration => None,
            };
            return Summary::of(free.map(|free| Effect::Release(asked.release(Some(free), given.carried.exact))));
        }
        let Some(object) = call.args.first().and_then(Operand::path) else { return Summary::default() };
        match mir.record_at(object) {
            Some(record) => {
                let mut summary = self.destruction(asked, record, &given.carried);
                summary.and(orphaned(given));
                summary
            }
            None if given.carried.steps.iter().any(|step| matches!(step, Step::Field(_))) => {
                Summary::escaped(Escape::Opaque)
            }
            None => Summary::default(),
        }
    }

    /// What the end of an object does to a handle in it.
    pub(super) fn destruction(&self, asked: Asked<'_, 'a>, record: gpulint_ir::RecordId, carried: &Carried) -> Summary {
        let (mir, entry) = (asked.mir, carried.within(AccessPath::new(Base::This)));
        let mut summary = Summary::default();
        for destructor in mir.resolver.destructors(record) {
            let outside = |effect: &Effect| match *effect {
                Effect::Release(it) => Some(Effect::Release(asked.release(it.api, it.certain && carried.exact))),
                Effect::Store(_) | Effect::Escape(_) => Some(*effect),
                _ => None,
            };
            summary.and(Summary::of(
                self.summary(mir.of(destructor), 0, entry, asked.family).effects().filter_map(outside),
            ));
        }
        summary
    }

    fn callee_effect(
        &self,
        asked: Asked<'_, 'a>,
        call: &Call<'a>,
        given: &Given,
        (callee, unit): (&'a Mir<'a>, UnitId),
    ) -> Summary {
        let mir = asked.mir;
        let argument = given.argument.filter(|&argument| argument >= shift(mir, call, callee, unit));
        let position = argument.map(|argument| parameter_for(mir, call, callee, unit, argument));
        let base = match position.map(|position| callee.body.units[unit].params.get(position?)) {
            None => Base::This,
            Some(Some(&param)) => Base::Local(param),
            // It is among the variadic arguments, which are mostly printed.
            Some(None) if call.dest.is_some() || mir.language == Language::Python || may_take_the_rest(callee) => {
                return Summary::escaped(Escape::Opaque);
            }
            Some(None) => return Summary::of([Effect::Lend]),
        };
        // A Rust reference is used like the thing itself.
        let is_borrow =
            given.is_address && mir.language == Language::Rust && given.carried.steps[..] == [Step::Element];
        let is_reference = matches!(base, Base::Local(param) if callee.body.locals[param].ty.reference);
        let entry = AccessPath::new(base);
        let entry = if is_borrow && is_reference { entry } else { given.carried.within(entry) };
        self.applied(asked, call, (callee, unit), entry, given.carried.exact)
    }

    /// A callee's summary, in the caller's terms.
    fn applied(
        &self,
        asked: Asked<'_, 'a>,
        call: &Call<'a>,
        (callee, unit): (&'a Mir<'a>, UnitId),
        entry: AccessPath,
        exact: bool,
    ) -> Summary {
        let mir = asked.mir;
        let known = |at: usize| (asked.known)(&value_for(mir, call, callee, unit, at)?);
        let outside = |effect: &Effect| match *effect {
            Effect::Release(release) => {
                let whole = release.whole && entry.many;
                let certain = release.certain && (exact || whole);
                Some(Effect::Release(Release {
                    whole,
                    deferred: release.deferred,
                    ..asked.release(release.api, certain)
                }))
            }
            Effect::Copy { to, .. } if to.base == Base::Return && call.dest.is_none() => None,
            Effect::Copy { to, exact: inner, is_key } => Some(match mir.place_in_caller(call, (callee, unit), &to) {
                Some(to) => Effect::Copy { to, exact: exact && inner, is_key },
                None => Effect::Escape(Escape::Opaque),
            }),
            Effect::Escape(Escape::Viewed) => super::guess::viewed(asked, call).effects().next().copied(),
            Effect::Overwrite { .. } | Effect::Orphan | Effect::Use if !exact && !entry.many => None,
            effect => Some(effect),
        };
        let case = |case: &Case| Case { effects: case.effects.iter().filter_map(outside).collect() };
        Summary {
            cases: self.guarded_summary(callee, unit, entry, asked.family, &known).cases.iter().map(case).collect(),
        }
    }
}

/// Whether a variadic function reads its further arguments itself, or releases something that may be one of them.
fn may_take_the_rest(callee: &Mir) -> bool {
    let releases = |mir: &Mir| mir.calls().any(|(_, call)| call.api.is_some_and(|api| !api.releases.is_empty()));
    let mut inner = callee.calls().flat_map(|(_, call)| callee.target(call).functions());
    callee.calls().any(|(_, call)| matches!(call.name, "va_arg" | "__builtin_va_arg"))
        || releases(callee)
        || inner.any(|&id| releases(callee.of(id)))
}

/// What one of several callees does: overloads, overriders, or definitions for different builds.
fn either(mut summaries: Vec<Summary>, is_certain: bool) -> Summary {
    if is_certain && summaries.len() == 1 {
        return summaries.swap_remove(0);
    }
    let all = |wanted: fn(&Summary) -> bool| is_certain && summaries.iter().all(wanted);
    let (release, overwrite) = (all(|it| it.releases().any(|it| it.certain)), all(Summary::overwrites));
    let weakened = |effect: &Effect| match *effect {
        Effect::Release(it) => Some(Effect::Release(Release { certain: release, ..it })),
        // Which callee runs is not known, so neither is whether anything is lost.
        Effect::Overwrite { .. } if !overwrite => Some(Effect::Escape(Escape::Opaque)),
        Effect::Copy { to, is_key, .. } => Some(Effect::Copy { to, exact: false, is_key }),
        Effect::Use | Effect::Orphan => None,
        effect => Some(effect),
    };
    Summary::of(summaries.iter().flat_map(Summary::effects).filter_map(weakened))
}

/// Whether a method's receiver is the object that the holder points at. An element's pointee shares its cell.
fn is_pointee(holder: &AccessPath, receiver: &AccessPath) -> bool {
    *receiver == holder.then(Step::Element)
}

fn orphaned(given: &Given) -> Summary {
    let is_field = matches!(given.carried.steps[..], [Step::Field(_), ..]);
    Summary::of((is_field && given.carried.exact && !given.is_address).then_some(Effect::Orphan))
}

/// A model's roles and positions, as effects.
fn modelled<'a>(asked: Asked<'_, 'a>, call: &Call<'a>, api: &'static Api, given: &Given) -> Summary {
    let (mir, carried) = (asked.mir, &given.carried);
    let is_registered_variable =
        asked.family == Family::Registration && given.is_address && carried.steps[..] == [Step::Element];
    let is_at = |position| match position {
        Position::Receiver => given.argument.is_none() && carried.is_handle(),
        Position::Argument(index) => given.argument == Some(index) && (carried.is_handle() || is_registered_variable),
        Position::Out(index) => given.argument == Some(index) && matches!(carried.steps[..], [] | [Step::Element]),
        Position::Result | Position::None => false,
    };
    if let Some(position) = mir.models.released_at(api, asked.family).find(|&position| is_at(position)) {
        let release = Effect::Release(asked.release(Some(api), carried.exact));
        // A call that releases through a pointer leaves null there.
        let empties = matches!(position, Position::Out(_)) && carried.exact && !carried.is_handle();
        return Summary::of([release].into_iter().chain(empties.then_some(Effect::Overwrite { certain: true })));
    }
    let fills = |&(_, at): &(_, Position)| {
        matches!(at, Position::Out(_)) && call.returns.is_none() && is_at(at) && !carried.is_handle()
    };
    let roles = [Role::Takes, Role::Forgets, Role::SmartPointer, Role::Spawns, Role::AtExit, Role::GpuObject];
    let is_taken = matches!(api.takes, Some(Position::Argument(at)) if given.argument >= Some(at));
    match () {
        () if is_taken || roles.iter().any(|&role| api.is(role)) => Summary::escaped(Escape::Adopted),
        () if api.acquires.iter().any(fills) => {
            Summary::of(carried.exact.then_some(Effect::Overwrite { certain: true }))
        }
        () if api.is(Role::Views) => super::guess::viewed(asked, call),
        () if api.is(Role::Retains) && carried.is_handle() => Summary::of([Effect::Retain]),
        // The bytes that are copied include the handle.
        () if api.is(Role::CopiesBytes) && given.argument == Some(1) && !carried.is_handle() => {
            // An offset may be into anyone's buffer.
            let is_local =
                |to: &AccessPath| to.as_local().is_some() && !mir.is_from_parameter(to) && !mir.is_temporary(to);
            match call.args[0].path().is_some_and(is_local) {
                true => Summary::copied(call.args[0].at(&carried.steps), false),
                // A kernel's copy of a field's pointer is only borrowed.
                false if call.is_vendor && asked.holder.is_lasting() && !mir.is_from_parameter(asked.holder) => {
                    Summary::of([Effect::Lend])
                }
                false => Summary::escaped(Escape::Opaque),
            }
        }
        () if api.is(Role::CopiesBytes) && carried.is_handle() && matches!(given.argument, Some(0 | 1)) => {
            Summary::of([Effect::Use])
        }
        () if api.is(Role::Collects) => Summary::copied(call.dest.map(|dest| carried.within(dest)), false),
        // `std::vector<T> all{a, b}` and its copies.
        () if api.is(Role::Container) => Summary::copied(call.dest.map(|it| carried.within(it.any_element())), false),
        // `**self` is the field that `Deref` gives.
        () if mir.language == Language::Rust
            && asked.holder.base == Base::This
            && matches!(carried.steps[..], [Step::Field(_)])
            && mir
                .models
                .released_at(api, asked.family)
                .any(|at| Some(at) == given.argument.map(Position::Argument)) =>
        {
            Summary::of([Effect::Release(asked.release(Some(api), false))])
        }
        () if !api.releases.is_empty() && given.argument == Some(0) && !carried.is_handle() => orphaned(given),
        () => super::guess::used(mir, call, given),
    }
}
