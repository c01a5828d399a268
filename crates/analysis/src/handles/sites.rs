//! The calls in a function that acquire, and what holds when they succeed.

use gpulint_ir::{Callee, InstrKind, Language, Operand, Value};

use super::closures::{collected_site, filled_site, lazy_site};
use super::negative::{asserts_failure, branches_on_failure, is_meant_to_fail};
use super::{Made, Wrappers};
use crate::engine::Engine;
use crate::facts::Facts;
use crate::models::{Api, Kind, Position, ResourceId, Returns, Role};
use crate::naming;
use crate::path::{Base, Path, Step, Val};
use crate::view::{Call, OpId, Target, Test, View};

#[derive(Clone, Debug)]
pub(crate) struct Site<'a> {
    pub(crate) op: OpId,
    pub(crate) resource: ResourceId,
    /// `None` when the result is thrown away.
    pub(crate) holder: Option<Path>,
    /// The modelled call at the bottom of any wrappers.
    pub(crate) origin: &'a str,
    /// A wrapper that chooses between kinds of resource.
    pub(crate) ambiguous: bool,
    /// A wrapper that looks at or releases what was there before.
    pub(crate) replaces: bool,
    /// The places that report success, with their values then.
    pub(super) status: Vec<(Path, Val)>,
}

impl Site<'_> {
    pub(super) fn facts(&self, view: &View) -> Facts {
        let (terms, mut facts) = (view.terms(), view.facts_after(self.op));
        self.status.iter().for_each(|&(place, value)| facts.set(terms, place, value));
        if let (Language::Rust, Some(dest)) = (view.language, view.ops[self.op].dest()) {
            facts.assume(terms, &Test::Failed(Val::Path(dest)), false);
        }
        facts
    }
}

impl<'a> Engine<'a> {
    pub(super) fn sites(
        &self,
        view: &View<'a>,
        calls: &[(OpId, &Call<'a>)],
        wrappers: &Wrappers<'a>,
        closures: &Wrappers<'a>,
    ) -> Vec<Site<'a>> {
        let mut sites = Vec::new();
        for &(op, call) in calls {
            let before = sites.len();
            match call.api {
                Some(api) if api.is(Role::Collects) => sites.extend(collected_site(view, op, call, closures)),
                Some(api) if api.is(Role::Fills) => sites.extend(lazy_site(view, op, call, closures)),
                Some(api) => sites.extend(
                    api.acquires.iter().filter_map(|&(resource, at)| self.api_site(view, op, call, api, resource, at)),
                ),
                None if wrappers.names.contains(call.name) || matches!(call.written.callee, Callee::Value(_)) => {
                    sites.extend(self.wrapper_sites(view, op, call, wrappers, closures));
                }
                None => {}
            }
            if call.api.is_none() && sites.len() == before {
                sites.extend(self.library_site(view, op, call).or_else(|| filled_site(view, op, call, closures)));
            }
        }
        let in_test = view.function.is_test || naming::is_short_lived_code(self.program.path(view.file()));
        sites.retain(|site| {
            !(is_meant_to_fail(view, site) || asserts_failure(view, site) || in_test && branches_on_failure(view, site))
        });
        sites
    }

    fn api_site(
        &self,
        view: &View<'a>,
        op: OpId,
        call: &Call<'a>,
        api: &'a Api,
        resource: ResourceId,
        at: Position,
    ) -> Option<Site<'a>> {
        let about = self.models.resource(resource);
        let owed = about.only_if.is_none_or(|position| matches!(call.args.get(position), Some(Val::Int(1..))));
        if !owed
            || matches!(about.kind, Kind::HostMemory | Kind::Untracked)
            || about.kind == Kind::Request && self.has_callback(view, call)
        {
            return None;
        }
        let mut status = Vec::new();
        let holder = match (at, call.returns) {
            (Position::Out(_), Some(Returns::Tuple)) => {
                status.extend(call.dest.map(|dest| (dest.then(Step::Index(0)), Val::Int(0))));
                call.dest.map(|dest| dest.then(Step::Index(1)))
            }
            (Position::Out(_), Some(Returns::Handle)) => call.dest,
            (Position::Out(position), None)
                if view.language == Language::Python && !matches!(call.args.get(position), Some(Val::Address(_))) =>
            {
                // A hand-written binding that returns the handle has fewer arguments than the C call, or its result is used.
                let given = call.args.get(position).and_then(Val::path).filter(|path| self.is_fresh_object(view, path));
                Some(given.copied().or(call.dest.filter(|_| call.args.len() <= position || position == 0))?)
            }
            (Position::Out(position), None) => {
                if api.acquires.iter().all(|&(_, other)| other != Position::Result) {
                    status.extend(call.dest.map(|dest| (dest, Val::Int(0))));
                }
                let argument = call.args.get(position)?;
                let mut holder = self.written_through(view, argument, &[Step::Element])?;
                // `streams + i`, or an array that is filled whole.
                holder.many |= matches!(argument, Val::Path(_))
                    && holder.base_local().and_then(|local| view.parameter(local)).is_none();
                Some(holder)
            }
            (Position::Argument(position), _) => {
                let tuple = call.returns == Some(Returns::Tuple);
                status
                    .extend(call.dest.map(|dest| (if tuple { dest.then(Step::Index(0)) } else { dest }, Val::Int(0))));
                Some(*call.args.get(position)?.path()?)
            }
            (Position::Result, _) => call.dest,
            (Position::Receiver | Position::None, _) => return None,
        };
        if api.error_argument && api.acquires.iter().any(|&(_, other)| other == Position::Result) {
            status.extend(
                call.args.last().and_then(|error| error.at(&[Step::Element])).map(|error| (error, Val::Int(0))),
            );
        }
        Some(Site { op, resource, holder, origin: &api.name, ambiguous: false, replaces: false, status })
    }

    /// The place that a callee fills. A pointer loaded from a field or a table may point anywhere.
    fn written_through(&self, view: &View<'a>, argument: &Val, steps: &[Step]) -> Option<Path> {
        let loaded = |pointer: &Path| {
            let holds_them = |typed| self.unalias(typed).ty.array || self.type_is(typed, Role::Container);
            !pointer.is_bare() && (pointer.is_element() || !self.type_of(view, pointer).is_some_and(holds_them))
        };
        let anywhere = matches!(argument, Val::Path(pointer) if steps.first() == Some(&Step::Element) && view.language == Language::C && loaded(pointer));
        argument.at(steps).filter(|_| !anywhere)
    }

    /// A ctypes value, made empty to be filled.
    fn is_fresh_object(&self, view: &View<'a>, path: &Path) -> bool {
        let made_empty =
            |instr: &&gpulint_ir::Instr| matches!(&instr.kind, InstrKind::Call(call) if call.args.is_empty());
        path.as_local()
            .is_some_and(|local| view.definitions[local].len() == 1 && view.definitions[local].iter().all(made_empty))
    }

    /// Whether a request may be released by a callback, or lives in the caller's storage.
    fn has_callback(&self, view: &View<'a>, call: &Call<'a>) -> bool {
        let sets_callback = |params: &Path| {
            view.ops.iter().filter_map(|op| op.dest()).any(|dest| {
                dest.base == params.base && dest.fields().any(|(_, name)| matches!(name.as_str(), "cb" | "request"))
            })
        };
        let declared_here = |params: &Path| params.as_local().is_some_and(|local| view.parameter(local).is_none());
        match call.args.last() {
            Some(Val::Address(params)) => sets_callback(params) || !declared_here(params),
            Some(Val::Path(_) | Val::Closure(_)) => true,
            _ => false,
        }
    }

    fn wrapper_sites(
        &self,
        view: &View<'a>,
        op: OpId,
        call: &Call<'a>,
        wrappers: &Wrappers<'a>,
        closures: &Wrappers<'a>,
    ) -> Vec<Site<'a>> {
        let callees: Vec<_> = match self.target(view, call) {
            Target::Closure(unit) => vec![(view.id, *unit)],
            Target::Construct { .. } => Vec::new(),
            target => target.certain_functions().iter().map(|&function| (function, 0)).collect(),
        };
        let made_by = |callee| wrappers.made.get(callee).or(closures.made.get(callee)).map_or(&[][..], Vec::as_slice);
        let mut sites: Vec<Site<'a>> = Vec::new();
        for callee in &callees {
            let params = &self.program.body(callee.0).units[callee.1].params;
            for made in made_by(callee) {
                let holder = match made.at.base {
                    Base::Local(param) => {
                        let argument = params
                            .iter()
                            .position(|&other| other == param)
                            .and_then(|position| call.args.get(position));
                        let Some(holder) =
                            argument.and_then(|argument| self.written_through(view, argument, made.at.steps()))
                        else {
                            continue;
                        };
                        Some(holder)
                    }
                    _ => call.dest.map(|dest| dest.join(made.at.steps())),
                };
                let holder = holder.map(|holder| holder.many_if(made.at.many));
                if let Some(twin) = sites.iter_mut().find(|site| site.holder == holder) {
                    twin.ambiguous |=
                        self.models.resource(twin.resource).name != self.models.resource(made.resource).name;
                    continue;
                }
                let ambiguous = made.ambiguous
                    || callees.iter().any(|other| made_by(other).is_empty())
                    || self.allocates_on_host(callee.0);
                let status = self.wrapper_status(view, call, callee.0, made);
                sites.push(Site {
                    op,
                    resource: made.resource,
                    holder,
                    origin: made.origin,
                    ambiguous,
                    replaces: made.replaces,
                    status,
                });
            }
        }
        // Overloads that the arguments cannot tell apart must mostly agree.
        if 2 * callees.iter().filter(|callee| !made_by(callee).is_empty()).count() < callees.len() {
            Vec::new()
        } else {
            sites
        }
    }

    fn allocates_on_host(&self, function: gpulint_ir::FunctionId) -> bool {
        let host = |api: &Api| {
            api.acquires.iter().any(|&(resource, _)| self.models.resource(resource).kind == Kind::HostMemory)
        };
        self.view(function).calls().any(|(_, call)| {
            call.api.is_some_and(host) || matches!(call.written.callee, Callee::Construct { heap: true, .. })
        })
    }

    fn wrapper_status(
        &self,
        view: &View<'a>,
        call: &Call<'a>,
        callee: gpulint_ir::FunctionId,
        made: &Made<'a>,
    ) -> Vec<(Path, Val)> {
        let error_argument = |argument: &Val| match argument {
            Val::Address(path) if naming::suggests_status(&self.symbol(view, path)) => Some((*path, Val::Int(0))),
            _ => None,
        };
        if made.at.base == Base::Return {
            return call.args.iter().filter_map(error_argument).collect();
        }
        let usual = Val::Int((self.program.function(callee).returns.name == "bool").into());
        call.dest.map(|dest| (dest, made.success.unwrap_or(usual))).into_iter().collect()
    }

    /// A library built on a modelled one hands out a handle through a pointer to an empty variable, which the
    /// function goes on to wait for.
    fn library_site(&self, view: &View<'a>, op: OpId, call: &Call<'a>) -> Option<Site<'a>> {
        let filled = |argument: &Val| {
            let Val::Address(holder) = argument else { return None };
            let local = holder.as_local().filter(|&local| view.parameter(local).is_none())?;
            let ty = &view.body.locals[local].ty;
            let resource =
                self.models.handle_type(ty.base_name()).filter(|&id| self.models.resource(id).filled_by_libraries)?;
            let null =
                |instr: &&gpulint_ir::Instr| matches!(instr.kind, InstrKind::Assign(_, Value::Use(Operand::Int(0))));
            let users: Vec<OpId> = view
                .ops_on(holder.base)
                .into_iter()
                .filter(|&other| view.ops[other].inputs().contains(holder))
                .collect();
            let waits = |&other: &OpId| {
                let listed = |call: &Call| call.args.windows(2).any(|pair| pair == [Val::Int(1), *argument]);
                view.ops[other].call().is_some_and(listed)
            };
            let first = users.first() == Some(&op) && !waits(&op) && view.definitions[local].iter().all(null);
            (first && ty.pointers == 0 && users.iter().any(waits)).then_some((resource, *holder))
        };
        let (resource, holder) = call.args.iter().find_map(filled)?;
        let status = call.dest.map(|dest| (dest, Val::Int(0))).into_iter().collect();
        Some(Site { op, resource, holder: Some(holder), origin: call.name, ambiguous: false, replaces: false, status })
    }
}
