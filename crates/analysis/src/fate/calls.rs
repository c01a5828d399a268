//! What a call may do with a handle that it is given.

use gpulint_ir::{Callee, FunctionId, FunctionKind, Language, UnitId, last_segment};

use super::{Fate, Release, Want, carried};
use crate::engine::Engine;
use crate::models::{Api, Kind, Position, Role};
use crate::naming;
use crate::path::{Base, Path, Step, Val};
use crate::view::{Call, OpId, Target, View};

/// A call that is given one handle more often than this is taken to keep it.
const MAX_GIVEN: usize = 64;

/// One way in which a call receives the handle.
struct Given {
    /// `None` is the receiver.
    argument: Option<usize>,
    steps: Vec<Step>,
    address: bool,
}

impl Given {
    fn is_handle(&self) -> bool {
        self.steps.is_empty()
    }
}

struct Site<'s, 'a> {
    view: &'s View<'a>,
    op: OpId,
    call: &'s Call<'a>,
    want: Want,
    depth: u8,
}

impl<'a> Site<'_, 'a> {
    /// Whether the function returns the call's result, and that is no status or number.
    fn is_wrapped_and_returned(&self) -> bool {
        let returns_it = |dest: Path| {
            self.view.ops.get(self.op + 1).is_some_and(|next| {
                next.dest().is_some_and(|to| to.base == Base::Return) && next.inputs().contains(&dest)
            })
        };
        let returns = &self.view.function.returns;
        let plain = naming::suggests_status(&returns.name)
            || matches!(returns.base_name(), "int" | "bool" | "void" | "float" | "double" | "bytes" | "str");
        self.call.dest.is_some_and(returns_it) && (returns.pointers > 0 || !plain)
    }

    fn released(&self, api: Option<&'a Api>, certain: bool, deferred: bool) -> Fate<'a> {
        let release = Release { api, op: self.op, span: self.view.ops[self.op].span, certain, deferred };
        Fate { releases: vec![release], ..Fate::default() }
    }
}

impl<'a> Engine<'a> {
    pub(super) fn call_fate(
        &self,
        view: &View<'a>,
        op: OpId,
        call: &Call<'a>,
        holder: &Path,
        want: Want,
        depth: u8,
    ) -> Fate<'a> {
        let site = Site { view, op, call, want, depth };
        let mut fate = Fate::default();
        for argument in &call.args {
            if let Val::Closure(unit) = argument {
                fate.absorb(self.captured_fate(view, op, *unit, holder, want, depth));
            }
        }
        if let (Callee::Value(_), Target::Closure(unit)) = (&call.written.callee, self.closure_target(view, call)) {
            let mut captured = self.captured_fate(view, op, *unit, holder, want, depth);
            captured.releases.iter_mut().for_each(|release| release.deferred = false);
            fate.absorb(captured);
        }
        // In `handle->close()` the receiver is what the handle points at.
        let closes = call.api.is_some_and(|api| api.releases.iter().any(|&(_, at)| at == Position::Receiver));
        let through = |on: Path| if closes && on == holder.then(Step::Element) { *holder } else { on };
        let receiver = call.receiver.map(|receiver| (None, Val::Path(through(receiver))));
        let values = call.args.iter().enumerate().map(|(position, value)| (Some(position), *value)).chain(receiver);
        let mut givens = values.filter_map(|(argument, value)| {
            Some(Given { argument, steps: carried(holder, &value)?, address: matches!(value, Val::Address(_)) })
        });
        for given in givens.by_ref().take(MAX_GIVEN) {
            fate.absorb(self.deleter(&site, &given).unwrap_or_else(|| self.given_fate(&site, &given)));
        }
        fate.escapes |= givens.next().is_some();
        fate
    }

    fn closure_target<'c>(&self, view: &View<'a>, call: &'c Call<'a>) -> &'c Target<'a> {
        if matches!(call.written.callee, Callee::Value(_)) { self.target(view, call) } else { &Target::Unknown }
    }

    fn releases(&self, api: &Api, want: Want, at: impl Fn(Position) -> bool) -> bool {
        api.releases.iter().any(|&(resource, position)| {
            let kind = self.models.resource(resource).kind;
            let suits = match want {
                Want::Registration => kind == Kind::Registration,
                Want::Memory => kind != Kind::Registration,
                Want::Handle => !matches!(kind, Kind::Registration | Kind::HostMemory),
            };
            suits && kind != Kind::Untracked && at(position)
        })
    }

    fn given_fate(&self, site: &Site<'_, 'a>, given: &Given) -> Fate<'a> {
        let (view, call) = (site.view, site.call);
        if given.argument == Some(1) && !given.is_handle() && naming::has_stem(call.name, &["memcpy"]) {
            // The bytes that are copied include the handle.
            let to =
                call.args[0].path().filter(|to| to.as_local().is_some_and(|local| view.parameter(local).is_none()));
            return if to.is_some() { Fate::copied(call.args[0].at(&given.steps)) } else { Fate::escaped() };
        }
        if let Some(api) = call.api.filter(|api| !api.is(Role::Constructs)) {
            let at = |position| match position {
                Position::Receiver => given.argument.is_none() && given.is_handle(),
                Position::Argument(index) => given.argument == Some(index) && given.is_handle(),
                Position::Out(index) => {
                    given.argument == Some(index) && matches!(given.steps[..], [] | [Step::Element])
                }
                Position::Result | Position::None => false,
            };
            return match self.releases(api, site.want, at) {
                true => site.released(Some(api), true, false),
                false
                    if [
                        Role::Takes,
                        Role::Forgets,
                        Role::SmartPointer,
                        Role::Spawns,
                        Role::AtExit,
                        Role::GpuObject,
                    ]
                    .iter()
                    .any(|&role| api.is(role)) =>
                {
                    Fate::escaped()
                }
                // `std::vector<T> all{a, b}` and its copies.
                false if api.is(Role::Collects) => Fate::copied(call.dest.map(|dest| dest.join(&given.steps))),
                false if api.is(Role::Container) => {
                    Fate::copied(call.dest.map(|dest| dest.then(Step::Element).join(&given.steps)))
                }
                false => Fate::default(),
            };
        }
        if given.is_handle() && naming::suggests_view(call.name) && !naming::suggests_release(call.name) {
            return self.viewed_fate(site);
        }
        match self.target(view, call) {
            Target::Unknown => self.unseen_fate(site, given),
            Target::Functions(_) if site.depth == 0 => self.unseen_fate(site, given),
            Target::Cast => Fate::copied(call.dest.map(|dest| dest.join(&given.steps))),
            Target::Delete => self.deleted_fate(site, given),
            Target::Closure(unit) => self.callee_fate(site, given, view.id, *unit),
            Target::Construct { constructors, .. } if constructors.is_empty() => Fate::escaped(),
            target => {
                let mut fate = Fate::default();
                target.functions().iter().for_each(|&callee| fate.absorb(self.callee_fate(site, given, callee, 0)));
                let certain = target.certain_functions().len();
                if certain == 0 || fate.releases.len() < certain {
                    fate.releases.iter_mut().for_each(|release| release.certain = false);
                }
                // A virtual or a stub may stand for a definition that is not here.
                if given.is_handle()
                    && !fate.settles()
                    && naming::suggests_release(call.name)
                    && !self.takes_beside(site, given)
                {
                    fate.escapes = true;
                }
                // Generic code moves the elements of a container in more ways than are followed.
                fate.escapes |=
                    matches!(given.steps[..], [Step::Element | Step::Index(_)]) && site.is_wrapped_and_returned();
                fate
            }
        }
    }

    /// A view owns nothing, but one that leaves the function takes the handle along.
    fn viewed_fate(&self, site: &Site<'_, 'a>) -> Fate<'a> {
        let Some(dest) = site.call.dest else { return Fate::default() };
        let leaves = |to: &Path| to.as_local().is_none_or(|local| site.view.parameter(local).is_some());
        let copied_out = |op: OpId| {
            let op = &site.view.ops[op];
            let keeps = op.call().is_none_or(|call| matches!(call.written.callee, Callee::Construct { .. }));
            keeps
                && op.inputs().iter().any(|input| input.base == dest.base)
                && op.dest().is_some_and(|to| leaves(&to) || site.view.is_temporary(&to))
        };
        if leaves(&dest) || site.view.ops_on(dest.base).into_iter().any(copied_out) {
            Fate::escaped()
        } else {
            Fate::default()
        }
    }

    /// Whether the handle is not what a release is about, as the stream is not in `free_async(pointer, stream)`.
    fn takes_beside(&self, site: &Site<'_, 'a>, given: &Given) -> bool {
        site.want == Want::Handle && given.argument.is_some_and(|position| position > 0)
    }

    fn deleted_fate(&self, site: &Site<'_, 'a>, given: &Given) -> Fate<'a> {
        if given.is_handle() {
            let free = self.models.find(Language::C, "free");
            return if site.want == Want::Memory { site.released(free, true, false) } else { Fate::default() };
        }
        let object = site.call.args.first().and_then(Val::path);
        let record = object.and_then(|object| self.inner_record(self.type_of(site.view, object)?));
        let holder = Path::new(Base::This).join(&given.steps);
        let releases = |&destructor: &FunctionId| self.fate(destructor, 0, holder, site.want, site.depth).settles();
        if record.is_some_and(|record| self.destructors(record).iter().any(releases)) {
            Fate::escaped()
        } else {
            Fate::default()
        }
    }

    /// A release that is passed along with the handle: a deleter, a finaliser or a completion callback.
    fn deleter(&self, site: &Site<'_, 'a>, given: &Given) -> Option<Fate<'a>> {
        if site.call.api.is_some_and(|api| !api.releases.is_empty() || !api.acquires.is_empty()) {
            return None;
        }
        let through_parameters = |function: FunctionId, unit: UnitId| {
            let params = &self.program.body(function).units[unit].params;
            let holders = params.iter().flat_map(|&param| [Path::local(param).join(&given.steps), Path::local(param)]);
            holders.map(|holder| self.fate(function, unit, holder, site.want, site.depth)).find_map(|fate| {
                match fate.releases.first() {
                    Some(release) => Some(site.released(release.api, false, true)),
                    None => (unit > 0 && (fate.settles() || !fate.copies.is_empty())).then(Fate::escaped),
                }
            })
        };
        site.call.args.iter().find_map(|argument| match argument {
            Val::Closure(unit) => through_parameters(site.view.id, *unit),
            Val::Path(path) | Val::Address(path) => {
                let name = self.dotted(path)?;
                if let Some(api) = self.model(site.view.file(), name) {
                    return self.releases(api, site.want, |_| true).then(|| site.released(Some(api), false, true));
                }
                let items = self.lookup(site.view.file(), &site.view.function.scope, name);
                match items.iter().find_map(crate::types::AsItem::as_function) {
                    Some(function) => through_parameters(function, 0),
                    None => (items.is_empty()
                        && naming::suggests_release(last_segment(name))
                        && !self.models.is_vendor_call(site.call.name))
                    .then(|| site.released(None, false, true)),
                }
            }
            _ => None,
        })
    }

    fn unseen_fate(&self, site: &Site<'_, 'a>, given: &Given) -> Fate<'a> {
        let (view, call) = (site.view, site.call);
        let vendor = self.models.is_vendor_call(&call.path) || self.models.is_vendor_call(call.name);
        if naming::suggests_release(call.name) && !(vendor && self.takes_beside(site, given)) {
            return if given.is_handle() { site.released(None, false, false) } else { Fate::escaped() };
        }
        if naming::has_word(call.name, &["cast"]) {
            return Fate::copied(call.dest.map(|dest| dest.join(&given.steps)));
        }
        if vendor {
            return if naming::has_word(call.name, &["callback", "user"]) { Fate::escaped() } else { Fate::default() };
        }
        let constructs =
            view.language != Language::C && call.name.starts_with(char::is_uppercase) || call.name == "$yield";
        let member = view.record.is_some_and(|record| self.field(record, call.path).is_some());
        // A deleter takes the handle and little else.
        let deletes = call.args.len() <= 2 && !naming::has_word(call.name, &["get", "check", "query", "size"]);
        let indirect =
            (matches!(call.written.callee, Callee::Value(_)) || member) && deletes || site.is_wrapped_and_returned();
        let inside_object = given.steps.iter().any(|step| matches!(step, Step::Field(_)));
        // `1, &event` is a list of one.
        let listed = given.argument.is_some_and(|position| position > 0 && call.args[position - 1] == Val::Int(1));
        let out_parameter = given.address && given.steps == [Step::Element] && !listed;
        if constructs || indirect || inside_object || out_parameter || naming::suggests_keeping(call.name) {
            return Fate::escaped();
        }
        // Scripts check and convert results through helpers, so what comes back may still be the handle.
        let unnamed =
            given.argument.and_then(|position| call.args[position].path()).is_some_and(|path| view.is_temporary(path));
        let passed_through = call.dest.filter(|_| view.language != Language::C && (call.args.len() <= 1 || unnamed));
        Fate { doubtful: true, ..Fate::copied(passed_through) }
    }

    /// A callee's summary, in the caller's terms.
    fn callee_fate(&self, site: &Site<'_, 'a>, given: &Given, callee: FunctionId, unit: UnitId) -> Fate<'a> {
        let (call, function) = (site.call, self.program.function(callee));
        let constructs = unit == 0 && function.kind == FunctionKind::Constructor;
        // `Type::method(object, …)` and `Class.method(object, …)`.
        let shift = usize::from(
            unit == 0
                && function.kind == FunctionKind::Method
                && call.receiver.is_none()
                && site.view.language != Language::C,
        );
        let position_of = |argument: usize| match call.written.args[argument].keyword {
            Some(keyword) if unit == 0 => function.params.iter().position(|param| param.name == keyword),
            _ => argument.checked_sub(shift),
        };
        let position = given.argument.filter(|&argument| argument >= shift).map(position_of);
        if let Some(Some(param)) = position.filter(|_| unit == 0).map(|position| function.params.get(position?)) {
            // The library's own source is in the project, and its public calls borrow its handles as they do anywhere.
            let handle = self.models.handle_type(param.ty.base_name()).is_some() && given.is_handle();
            let library = |name: &str| {
                name.split('_')
                    .next()
                    .map(str::to_owned)
                    .filter(|_| name.contains('_') && self.models.is_vendor_call(name))
            };
            if handle
                && library(call.name).is_some()
                && library(call.name) == library(param.ty.base_name())
                && !naming::suggests_release(call.name)
                && !naming::suggests_keeping(call.name)
                && !function.internal
            {
                return Fate::default();
            }
            // Nothing frees through a pointer to const, and asking would mean reading every kernel launcher.
            if param.ty.constant
                && param.ty.pointers == 1
                && (given.is_handle() || self.models.handle_type(param.ty.base_name()).is_some())
                && !constructs
                && !naming::suggests_release(call.name)
            {
                return Fate::default();
            }
        }
        let params = &self.program.body(callee).units[unit].params;
        let base = match position.map(|position| params.get(position?)) {
            None => Base::This,
            Some(Some(&param)) => Base::Local(param),
            Some(None) => {
                return if naming::suggests_keeping(call.name) || constructs || call.dest.is_some() {
                    Fate::escaped()
                } else {
                    Fate::default()
                };
            }
        };
        // A Rust reference or a script's `byref` is used like the thing itself.
        let steps = if given.address && site.view.language == Language::Rust && given.steps == [Step::Element] {
            &[][..]
        } else {
            &given.steps[..]
        };
        let summary = self.fate(callee, unit, Path::new(base).join(steps), site.want, site.depth);
        let by_reference = |local: usize| self.program.body(callee).locals[local].ty.reference;
        let mut fate = Fate {
            stores: summary.stores.clone(),
            escapes: summary.escapes,
            doubtful: summary.doubtful,
            rewrites: summary.rewrites
                && (!given.is_handle() || matches!(base, Base::Local(param) if by_reference(param))),
            ..Fate::default()
        };
        let span = site.view.ops[site.op].span;
        for release in &summary.releases {
            if !fate.releases.iter().any(|known| known.api.map(|api| &api.name) == release.api.map(|api| &api.name)) {
                fate.releases.push(Release { op: site.op, span, ..*release });
            }
        }
        for copy in &summary.copies {
            let outside = match copy.base {
                Base::Return if call.dest.is_none() => continue,
                Base::Return => call.dest.map(Val::Path),
                Base::This if constructs => call.dest.map(Val::Path),
                Base::This if unit > 0 => Some(Val::Path(Path::new(Base::This))),
                Base::This => call.receiver.map(Val::Path).or(call.args.first().copied().filter(|_| shift == 1)),
                Base::Local(local) => match params.iter().position(|&param| param == local) {
                    Some(position) => (0..call.args.len())
                        .find(|&argument| position_of(argument) == Some(position))
                        .map(|at| call.args[at]),
                    None => Some(Val::Path(Path::local(local))).filter(|_| unit > 0),
                },
                Base::Global(_) | Base::Static(..) => None,
            };
            match outside.and_then(|value| value.at(copy.steps())) {
                Some(path) => fate.copies.push(path.many_if(copy.many)),
                None => fate.escapes = true,
            }
        }
        fate
    }
}
