//! The calls in a function that acquire, and what holds when they succeed.

mod callbacks;
mod wrapped;

use gpulint_ir::{self as ir, Callee, FunctionId, InstrKind, Language, Name, Span, Value, shifts};

use crate::exec::{Executor, Known, PathCondition};
use crate::heuristics;
use crate::index::Wrappers;
use crate::mir::{AccessPath, Call, Duty, Mir, OpId, OpKind, Operand, Step, Store, Switch};
use crate::models::{Api, Kind, Position, ResourceId, Returns, Role};

#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub(crate) op: OpId,
    /// `None` when the result is thrown away.
    pub(crate) holder: Option<AccessPath>,
    pub(crate) product: Product,
    /// The places that report success, with their values then.
    pub(crate) status: Vec<(AccessPath, Known)>,
    /// The callee acquires only for some values of an argument, and this call's is not known.
    pub(crate) is_optional: bool,
    /// That argument, if it is a parameter that is passed on.
    pub(super) switch: Option<Switch>,
}

shifts!(Site { product });

/// What an acquisition gives, however many wrappers it has come through.
#[derive(Clone, Debug)]
pub(crate) struct Product {
    pub(crate) resource: ResourceId,
    /// The call at the bottom of any wrappers, its model if it has one, and the function that makes it.
    pub(crate) origin: &'static str,
    pub(crate) maker: Option<&'static Api>,
    pub(crate) home: FunctionId,
    pub(crate) made: Span,
    /// A wrapper may as well give something else.
    pub(crate) ambiguous: bool,
    /// The tables in which wrappers have recorded it.
    pub(crate) registries: Vec<Store>,
}

shifts!(Product { made, registries });

/// A handle that a function acquires for its caller.
#[derive(Clone, Debug)]
pub(super) struct Output {
    /// In the result or behind a parameter.
    pub(super) at: AccessPath,
    pub(super) product: Product,
    /// What the function returns when it has acquired.
    pub(super) success: Option<Known>,
    pub(super) switch: Option<Switch>,
}

shifts!(Output { product });

/// A callee out of sight that fills this argument with a handle, as is shown by a caller that releases it.
pub(super) type Maker = (Name, usize, ResourceId);

impl Site {
    pub(crate) fn new(
        mir: &Mir,
        op: OpId,
        resource: ResourceId,
        origin: &'static str,
        holder: Option<AccessPath>,
    ) -> Self {
        let made = mir.ops[op].span;
        let product =
            Product { resource, origin, maker: None, home: mir.id, made, ambiguous: false, registries: Vec::new() };
        Site::of(op, holder, product)
    }

    fn of(op: OpId, holder: Option<AccessPath>, product: Product) -> Self {
        Site { op, holder, product, status: Vec::new(), is_optional: false, switch: None }
    }

    /// The parameter that decides whether the function acquires here.
    pub(super) fn switch(&self, mir: &Mir) -> Option<Switch> {
        // A test that leaves the function on its other side only checks the argument.
        let is_choice = |guard: &&crate::mir::Guard| {
            let other = mir.body.blocks[guard.block].successors().nth(usize::from(guard.outcome));
            other.is_some_and(|other| mir.cfg.reaches(mir.ops[self.op].block, other))
        };
        self.switch.or_else(|| {
            mir.cfg.guards(mir.ops[self.op].block).iter().filter(is_choice).find_map(|it| mir.switch(self.op, it))
        })
    }

    pub(crate) fn condition(&self, mir: &Mir, executor: &Executor) -> PathCondition {
        let terms = executor.terms(mir);
        let mut condition = terms.after(mir, self.op);
        self.status.iter().for_each(|&(place, value)| condition.learn(terms, place, value));
        condition.assume_ok(terms, mir, self.op);
        condition
    }
}

pub(super) struct Finder<'f, 'a> {
    pub(super) mir: &'a Mir<'a>,
    pub(super) executor: &'a Executor,
    pub(super) wrappers: &'f Wrappers<Output>,
    /// What each of the function's own closures acquires for its caller.
    pub(super) closures: &'f [Vec<Output>],
    pub(super) makers: &'f [Maker],
}

impl<'a> Finder<'_, 'a> {
    pub(super) fn sites(&self, op: OpId, call: &Call<'a>) -> Vec<Site> {
        let mut sites = match call.api {
            Some(api) if api.is(Role::Collects) => Vec::from_iter(self.collected(op, call)),
            Some(api) if api.is(Role::Fills) => Vec::from_iter(self.lazy(op, call)),
            Some(api) => api.acquires.iter().filter_map(|&(id, at)| self.modelled(op, call, api, id, at)).collect(),
            None if self.wrappers.has_name(call.name) || matches!(call.written.callee, Callee::Value(_)) => {
                self.wrapped(op, call)
            }
            None => Vec::new(),
        };
        if call.api.is_none() && sites.is_empty() {
            sites.extend(self.inferred(op, call).or_else(|| self.filled(op, call)));
        }
        sites.retain(|site| {
            !self.executor.terms(self.mir).is_dead(self.mir.ops[op].block)
                && !super::expected::is_meant_to_fail(self.mir, site)
        });
        sites
    }

    fn modelled(
        &self,
        op: OpId,
        call: &Call<'a>,
        api: &'static Api,
        resource: ResourceId,
        at: Position,
    ) -> Option<Site> {
        let (mir, about) = (self.mir, self.mir.models.resource(resource));
        let is_owed = about.only_if.is_none_or(|position| matches!(call.args.get(position), Some(Operand::Int(1..))));
        if !is_owed || !about.is_tracked() || self.gives_nothing_new(op, call, api) {
            return None;
        }
        if about.kind == Kind::Request && self.has_callback(call) {
            return None;
        }
        if api.is(Role::Unwraps) && !call.receiver.is_some_and(|object| mir.is_object(&object)) {
            return None;
        }
        let is_callers = |value: &Operand| match value {
            Operand::Address(own) if mir.duty(mir.unit_of(op), own, true) == Duty::Local => false,
            _ => value.path().is_some_and(|path| mir.is_from_parameter(path)),
        };
        let returns_handle = api.acquires.iter().any(|&(_, other)| other == Position::Result);
        let mut status = Vec::from_iter(call.status().filter(|_| !returns_handle));
        let is_no_pointer = |argument: &Operand| {
            matches!(argument, Operand::Path(path) if path.as_local().is_some() && !mir.is_temporary(path) && !mir.is_from_parameter(path)
                && mir.type_of(path).is_none_or(|typed| !mir.resolver.unalias(typed).is_indirect()))
        };
        let holder = match (at, call.returns) {
            // A binding fills its own kind of struct.
            (Position::Out(_), _) if api.field.is_some() && mir.language == Language::Python => return None,
            // What is put in the caller's struct is the caller's.
            (Position::Out(position), _) if api.field.is_some() && is_callers(call.args.get(position)?) => {
                return None;
            }
            (Position::Out(_), Some(Returns::Tuple)) => call.dest.map(|dest| dest.then(Step::Index(1))),
            (Position::Out(_), Some(Returns::Handle)) => call.dest,
            // In Cython this is a number that is cast to a pointer, or the size that a hand-written binding takes.
            (Position::Out(position), None)
                if mir.is_cython() && call.args.get(position).is_some_and(is_no_pointer) =>
            {
                return None;
            }
            (Position::Out(position), None)
                if mir.language == Language::Python
                    && !(mir.is_cython() && position < call.args.len())
                    && !matches!(call.args.get(position), Some(Operand::Address(_))) =>
            {
                // A hand-written binding that returns the handle has fewer arguments than the C call.
                let given = call.args.get(position).and_then(Operand::path).filter(|path| self.is_fresh_object(path));
                // With as many arguments as in C, a result that is checked at once is the status.
                let is_status = |dest: AccessPath| {
                    mir.is_temporary(&dest) && mir.tested_call(mir.ops[op].block) == Some(op)
                        || heuristics::is_status(&mir.symbol(&dest))
                };
                if given.is_none() && position < call.args.len() && call.dest.is_some_and(is_status) {
                    return None;
                }
                status.clear();
                let is_optional = about.filled_by_libraries || api.acquires.len() > 1;
                Some(
                    given
                        .copied()
                        .or(call.dest.filter(|_| call.args.len() <= position && !is_optional || position == 0))?,
                )
            }
            (Position::Out(position), None) => {
                let steps = Vec::from_iter([Step::Element].into_iter().chain(api.field.map(Step::Field)));
                Some(self.written_through(op, call.args.get(position)?, &steps)?)
            }
            (Position::Argument(_), _) => Some(call.given_at(at)?),
            (Position::Result, _) => call.dest,
            (Position::Receiver | Position::None, _) => return None,
        };
        if api.error_argument && returns_handle {
            status.extend(call.args.last().and_then(|error| error.at(&[Step::Element])));
        }
        status.extend(status.first().zip(api.status_field).map(|(whole, field)| whole.then(Step::Field(field))));
        status.retain(|_| api.even_on_failure != Some(at));
        let mut site = Site::new(mir, op, resource, &api.name, holder);
        site.product.maker = Some(api);
        site.status = status.into_iter().map(|place| (place, Known::Int(api.success))).collect();
        Some(site)
    }

    /// An invalidated capture ends with null, and one into the caller's graph gives that graph back.
    fn gives_nothing_new(&self, op: OpId, call: &Call<'a>, api: &Api) -> bool {
        let (mir, is_listed) = (self.mir, |name: Name| api.null_if.iter().any(|listed| name == listed.as_str()));
        let was_found = || {
            let finds = |guard: &crate::mir::Guard| {
                let test = mir.test(guard.block);
                test.when_equal() == Some(guard.outcome) && test.constant().is_some_and(is_listed)
            };
            mir.cfg.guards(mir.ops[op].block).iter().any(finds)
        };
        let is_given = |value: &Operand| match value {
            Operand::Constant(name) => is_listed(*name),
            Operand::Int(number) => api.null_if.contains(&number.to_string()),
            _ => false,
        };
        !api.null_if.is_empty() && (call.args.iter().any(is_given) || was_found())
            || api.lent_by.iter().any(|lender| mir.program.file_names(mir.file(), lender))
    }

    /// The place that a callee fills. A pointer that was loaded from a table, or may be null, may point anywhere.
    fn written_through(&self, op: OpId, argument: &Operand, steps: &[Step]) -> Option<AccessPath> {
        let (mir, resolver) = (self.mir, self.mir.resolver);
        let (Operand::Path(pointer), Some(Step::Element)) = (argument, steps.first()) else {
            // `&owner->get()` is a reference to somewhere out of sight.
            let is_of_others =
                |call: &Call| call.receiver.is_none_or(|on| on.as_local().is_none() || mir.is_from_parameter(&on));
            let is_result = |it: &AccessPath| {
                mir.language == Language::C
                    && it.is_bare()
                    && mir.is_temporary(it)
                    && mir.sole_definition(it).and_then(|made| mir.ops[made].call()).is_some_and(is_of_others)
            };
            return argument.at(steps).filter(|_| !argument.path().is_some_and(is_result));
        };
        let terms = self.executor.terms(mir);
        let is_null = |instr: &&ir::Instr| matches!(instr.kind, InstrKind::Assign(_, Value::Use(ir::Operand::Int(0))));
        let is_always_null =
            pointer.as_local().is_some_and(|local| {
                mir.parameter(local).is_none()
                    && !mir.definitions[local].is_empty()
                    && mir.definitions[local].iter().all(is_null)
            }) && mir.ops_on(pointer.base).iter().filter(|&&other| mir.ops[other].may_write(pointer)).count() == 1;
        if is_always_null || terms.before(mir, op).is_zero(terms, *argument) == Some(true) {
            return None;
        }
        let holds_them = |typed| resolver.unalias(typed).ty.array || resolver.type_is(typed, Role::Container);
        let is_computed = || {
            mir.is_temporary(pointer)
                && mir.sole_definition(pointer).is_some_and(|it| {
                    matches!(mir.ops[it].kind, OpKind::Compute { kind: ir::Arithmetic::Multiply, .. })
                })
        };
        let is_known = pointer.is_bare() && !is_computed()
            || !pointer.is_element()
                && (mir.type_of(pointer).is_some_and(holds_them) || self.is_allocated_here(pointer));
        // An array may be filled whole.
        let is_array = !mir.is_from_parameter(pointer) || !pointer.is_bare();
        (is_known || mir.language != Language::C)
            .then(|| pointer.join(steps).many_if(is_array && !self.is_one_object(pointer)))
    }

    fn allocation_of(&self, pointer: &AccessPath) -> Option<&Call<'a>> {
        let mir = self.mir;
        let allocates = |call: &&Call| {
            matches!(call.written.callee, Callee::Construct { heap: true, .. })
                || call.api.is_some_and(|api| !api.acquires.is_empty())
        };
        let writers = mir.ops_on(pointer.base).iter().filter(|&&op| mir.ops[op].dest() == Some(*pointer));
        let made = |&op: &OpId| {
            mir.ops[mir.source(pointer, mir.ops[op].block, op + 1)?].call().filter(allocates).or_else(|| {
                // A member initialiser: `opened_(new cudaEvent_t)`.
                let given = mir.ops[op].call()?.args.first()?.path()?;
                mir.ops[mir.source(given, mir.ops[op].block, op)?].call().filter(allocates)
            })
        };
        writers.into_iter().find_map(made)
    }

    fn is_allocated_here(&self, pointer: &AccessPath) -> bool {
        self.allocation_of(pointer).is_some()
    }

    fn is_one_object(&self, pointer: &AccessPath) -> bool {
        self.allocation_of(pointer)
            .is_some_and(|call| matches!(&call.written.callee, Callee::Construct { ty, .. } if !ty.array))
    }

    /// A ctypes value, made empty to be filled.
    fn is_fresh_object(&self, path: &AccessPath) -> bool {
        let is_empty = |instr: &ir::Instr| matches!(&instr.kind, InstrKind::Call(call) if call.args.is_empty());
        path.as_local().is_some_and(|local| matches!(self.mir.definitions[local][..], [only] if is_empty(only)))
    }

    /// A callee with no model hands out a handle through a pointer to an empty variable. The evidence is that the
    /// function goes on to wait for it, or that another caller releases what it got.
    fn inferred(&self, op: OpId, call: &Call<'a>) -> Option<Site> {
        let mir = self.mir;
        let filled = |(position, argument): (usize, &Operand)| {
            let (holder, resource) = empty_handle(mir, op, argument)?;
            let waits = |other: OpId| {
                let lists = |call: &Call| call.args.windows(2).any(|pair| pair == [Operand::Int(1), *argument]);
                mir.ops[other].call().is_some_and(lists)
            };
            let is_awaited = mir.models.resource(resource).filled_by_libraries
                && !waits(op)
                && mir.uses_after(op, holder).any(waits);
            (is_awaited || self.makers.contains(&(call.path, position, resource))).then_some((resource, holder))
        };
        let (resource, holder) = call.args.iter().enumerate().find_map(filled)?;
        let status = call.dest.map(|dest| (dest, Known::Int(0))).into_iter().collect();
        Some(Site { status, ..Site::new(mir, op, resource, call.name, Some(holder)) })
    }
}

/// The local of a handle's type whose address this is, if nothing has put a handle in it before the operation.
pub(super) fn empty_handle(mir: &Mir, op: OpId, argument: &Operand) -> Option<(AccessPath, ResourceId)> {
    let Operand::Address(holder) = argument else { return None };
    let local = holder.as_local().filter(|&local| mir.parameter(local).is_none())?;
    let ty = &mir.body.locals[local].ty;
    let resource = mir.models.handle_type(ty.base_name()).filter(|_| ty.pointers == 0 && !ty.array)?;
    let is_null = |instr: &&ir::Instr| matches!(instr.kind, InstrKind::Assign(_, Value::Use(ir::Operand::Int(0))));
    let first = mir.ops_on(holder.base).iter().find(|&&other| mir.ops[other].inputs().contains(holder));
    (first == Some(&op) && mir.definitions[local].iter().all(is_null)).then_some((*holder, resource))
}
