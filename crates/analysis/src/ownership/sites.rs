//! The calls in a function that acquire, and what holds when they succeed.

use gpulint_ir::{self as ir, Callee, FunctionId, InstrKind, Language, Name, Span, UnitId, Value};

use crate::exec::{Executor, Known, PathCondition};
use crate::heuristics;
use crate::index::Wrappers;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Step, Store, Target, Test};
use crate::models::{Api, Kind, Position, ResourceId, Returns, Role};

#[derive(Clone, Debug)]
pub(crate) struct Site<'a> {
    pub(crate) op: OpId,
    /// `None` when the result is thrown away.
    pub(crate) holder: Option<AccessPath>,
    pub(crate) product: Product<'a>,
    /// The places that report success, with their values then.
    pub(crate) status: Vec<(AccessPath, Known)>,
    /// The callee acquires only for some values of an argument, and this call's is not known.
    pub(crate) is_optional: bool,
    /// That argument, if it is a parameter that is passed on.
    pub(super) switch: Option<Switch>,
}

/// A parameter's position, and whether it must be zero for the function to acquire.
pub(super) type Switch = (usize, bool);

/// What an acquisition gives, however many wrappers it has come through.
#[derive(Clone, Debug)]
pub(crate) struct Product<'a> {
    pub(crate) resource: ResourceId,
    /// The call at the bottom of any wrappers, its model if it has one, and the function that makes it.
    pub(crate) origin: &'a str,
    pub(crate) maker: Option<&'a Api>,
    pub(crate) home: FunctionId,
    pub(crate) made: Span,
    /// A wrapper may as well give something else.
    pub(crate) ambiguous: bool,
    /// The tables in which wrappers have recorded it.
    pub(crate) registries: Vec<Store>,
}

/// A handle that a function acquires for its caller.
#[derive(Clone, Debug)]
pub(super) struct Output<'a> {
    /// In the result or behind a parameter.
    pub(super) at: AccessPath,
    pub(super) product: Product<'a>,
    /// What the function returns when it has acquired.
    pub(super) success: Option<Known>,
    pub(super) switch: Option<Switch>,
}

/// A callee out of sight that fills this argument with a handle, as is shown by a caller that releases it.
pub(super) type Maker = (Name, usize, ResourceId);

impl<'a> Site<'a> {
    pub(crate) fn new(mir: &Mir, op: OpId, resource: ResourceId, origin: &'a str, holder: Option<AccessPath>) -> Self {
        let made = mir.ops[op].span;
        let product =
            Product { resource, origin, maker: None, home: mir.id, made, ambiguous: false, registries: Vec::new() };
        Site::of(op, holder, product)
    }

    fn of(op: OpId, holder: Option<AccessPath>, product: Product<'a>) -> Self {
        Site { op, holder, product, status: Vec::new(), is_optional: false, switch: None }
    }

    /// The parameter that decides whether the function acquires here.
    pub(super) fn switch(&self, mir: &Mir) -> Option<Switch> {
        let of = |guard: &crate::mir::Guard| {
            let test = mir.test(guard.block);
            let position = untouched_parameter(mir, self.op, &test.against_zero()?)?;
            let when_zero = test.when_equal()? == guard.outcome;
            // A size is seldom zero.
            let is_flag = mir.type_of(&test.against_zero()?).is_none_or(|it| it.ty.is_bool());
            (when_zero || is_flag).then_some((position, when_zero))
        };
        // A test that leaves the function on its other side only checks the argument.
        let is_choice = |guard: &&crate::mir::Guard| {
            let other = mir.body.blocks[guard.block].successors().nth(usize::from(guard.outcome));
            other.is_some_and(|other| mir.cfg.leads(mir.ops[self.op].block, other, |_| false))
        };
        self.switch.or_else(|| mir.cfg.guards(mir.ops[self.op].block).iter().filter(is_choice).find_map(of))
    }

    pub(crate) fn condition(&self, mir: &Mir, executor: &Executor) -> PathCondition {
        let terms = executor.terms(mir);
        let mut condition = terms.after(mir, self.op);
        self.status.iter().for_each(|&(place, value)| condition.learn(terms, place, value));
        if let (Language::Rust, Some(dest)) = (mir.language, mir.ops[self.op].dest()) {
            condition.assume(terms, &Test::Failed(Operand::Path(dest)), false);
        }
        condition
    }
}

pub(super) struct Finder<'f, 'a> {
    pub(super) mir: &'a Mir<'a>,
    pub(super) executor: &'a Executor,
    pub(super) wrappers: &'f Wrappers<Output<'a>>,
    /// What each of the function's own closures acquires for its caller.
    pub(super) closures: &'f [Vec<Output<'a>>],
    pub(super) makers: &'f [Maker],
}

impl<'a> Finder<'_, 'a> {
    pub(super) fn sites(&self, op: OpId, call: &Call<'a>) -> Vec<Site<'a>> {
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
        api: &'a Api,
        resource: ResourceId,
        at: Position,
    ) -> Option<Site<'a>> {
        let (mir, about) = (self.mir, self.mir.models.resource(resource));
        let is_owed = about.only_if.is_none_or(|position| matches!(call.args.get(position), Some(Operand::Int(1..))));
        if !is_owed || !about.is_tracked() || self.gives_nothing_new(op, call, api) {
            return None;
        }
        if about.kind == Kind::Request && self.has_callback(call) {
            return None;
        }
        let returns_handle = api.acquires.iter().any(|&(_, other)| other == Position::Result);
        let mut status = Vec::from_iter(call.status().filter(|_| !returns_handle));
        let holder = match (at, call.returns) {
            (Position::Out(_), Some(Returns::Tuple)) => call.dest.map(|dest| dest.then(Step::Index(1))),
            (Position::Out(_), Some(Returns::Handle)) => call.dest,
            (Position::Out(position), None)
                if mir.language == Language::Python
                    && !matches!(call.args.get(position), Some(Operand::Address(_))) =>
            {
                // A hand-written binding that returns the handle has fewer arguments than the C call.
                let given = call.args.get(position).and_then(Operand::path).filter(|path| self.is_fresh_object(path));
                status.clear();
                let is_optional = about.filled_by_libraries || api.acquires.len() > 1;
                Some(
                    given
                        .copied()
                        .or(call.dest.filter(|_| call.args.len() <= position && !is_optional || position == 0))?,
                )
            }
            (Position::Out(position), None) => {
                Some(self.written_through(op, call.args.get(position)?, &[Step::Element])?)
            }
            (Position::Argument(_), _) => Some(call.given_at(at)?),
            (Position::Result, _) => call.dest,
            (Position::Receiver | Position::None, _) => return None,
        };
        if api.error_argument && returns_handle {
            status.extend(call.args.last().and_then(|error| error.at(&[Step::Element])));
        }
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
        !api.null_if.is_empty()
            && (call.args.iter().any(|it| matches!(it, Operand::Constant(name) if is_listed(*name))) || was_found())
            || api.lent_by.iter().any(|lender| mir.program.file_names(mir.file(), lender))
    }

    /// The place that a callee fills. A pointer that was loaded from a table, or may be null, may point anywhere.
    fn written_through(&self, op: OpId, argument: &Operand, steps: &[Step]) -> Option<AccessPath> {
        let (mir, resolver) = (self.mir, self.mir.resolver);
        let (Operand::Path(pointer), Some(Step::Element)) = (argument, steps.first()) else {
            return argument.at(steps);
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
        let is_known = pointer.is_bare()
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

    /// Whether a request may be released by a callback, or lives in the caller's storage.
    fn has_callback(&self, call: &Call<'a>) -> bool {
        let mir = self.mir;
        let may_release = |value: &Operand| {
            let name = value.path().and_then(|path| mir.dotted(path));
            let callback = name.and_then(|name| mir.lookup(name).iter().find_map(crate::resolve::as_function));
            callback.map(|id| mir.of(id)).is_none_or(|callback| {
                let request = callback.body.units[0].params.first().map(|&param| Base::Local(param));
                let passes_on = |request: Base| {
                    callback
                        .ops_on(request)
                        .iter()
                        .any(|&op| callback.ops[op].inputs().contains(&AccessPath::new(request)))
                };
                request.is_none_or(passes_on)
                    || callback.calls().any(|(_, call)| call.api.is_none_or(Api::has_lifetime_effect))
            })
        };
        let sets_callback = |params: &AccessPath| {
            let is_callback = |to: &AccessPath| to.fields().any(|(_, name)| mir.models.name_is(&name, Role::Callback));
            mir.ops_on(params.base).iter().any(|&op| match &mir.ops[op].kind {
                OpKind::Copy { to, from: Operand::Path(from) } if is_callback(to) && mir.is_temporary(from) => {
                    let parts = mir.ops_on(from.base).iter().filter(|&&part| part < op);
                    parts.into_iter().any(|&part| match &mir.ops[part].kind {
                        OpKind::Copy { from, .. } => *from != Operand::Unknown && may_release(from),
                        _ => true,
                    })
                }
                OpKind::Copy { to, from } => is_callback(to) && may_release(from),
                _ => mir.ops[op].dest().is_some_and(|to| is_callback(&to)),
            })
        };
        let is_function = |value: &&Operand| {
            let name = value.path().and_then(|path| mir.dotted(path));
            name.is_some_and(|name| mir.lookup(name).iter().any(|item| crate::resolve::as_function(item).is_some()))
        };
        if let Some(callback) = call.args.iter().find(is_function) {
            return may_release(callback);
        }
        match call.args.last() {
            Some(Operand::Address(params)) => {
                params.as_local().is_none() || mir.is_from_parameter(params) || sets_callback(params)
            }
            Some(callback @ Operand::Path(_)) => may_release(callback),
            Some(Operand::Closure(_)) => true,
            _ => false,
        }
    }

    fn outputs(&self, &(function, unit): &(FunctionId, UnitId)) -> &[Output<'a>] {
        if unit == 0 { self.wrappers.of(function) } else { &self.closures[unit] }
    }

    fn wrapped(&self, op: OpId, call: &Call<'a>) -> Vec<Site<'a>> {
        let mir = self.mir;
        let callees: Vec<_> = match mir.target(call) {
            Target::Closure(unit) => vec![(mir.id, *unit)],
            Target::Construct { .. } => Vec::new(),
            target => target.certain_functions().iter().map(|&function| (function, 0)).collect(),
        };
        let giving = callees.iter().filter(|callee| !self.outputs(callee).is_empty()).count();
        // Overloads that the arguments cannot tell apart must mostly agree.
        if 2 * giving < callees.len() {
            return Vec::new();
        }
        let mut sites: Vec<Site<'a>> = Vec::new();
        for (callee, output) in callees.iter().flat_map(|it| self.outputs(it).iter().map(move |output| (it, output))) {
            let inner = (mir.of(callee.0), callee.1);
            let holder = match output.at.base {
                Base::Return => mir.place_in_caller(call, inner, &output.at),
                _ => {
                    let whole = mir.argument_in_caller(call, inner, &output.at);
                    let filled = whole.and_then(|whole| self.written_through(op, &whole, output.at.steps()));
                    let Some(holder) = filled else { continue };
                    Some(holder.many_if(output.at.many))
                }
            };
            let name = |product: &Product| &mir.models.resource(product.resource).name;
            if let Some(twin) = sites.iter_mut().find(|site| site.holder == holder) {
                twin.product.ambiguous |= name(&twin.product) != name(&output.product);
                continue;
            }
            let product =
                Product { ambiguous: output.product.ambiguous || giving < callees.len(), ..output.product.clone() };
            let site = Site { status: self.wrapper_status(call, inner.0, output), ..Site::of(op, holder, product) };
            sites.extend(self.switched(site, call, inner, output.switch));
        }
        sites
    }

    /// `None` if the call's arguments turn the callee's acquisition off.
    fn switched(
        &self,
        site: Site<'a>,
        call: &Call<'a>,
        (callee, unit): (&Mir<'a>, UnitId),
        switch: Option<Switch>,
    ) -> Option<Site<'a>> {
        let (mir, Some((position, when_zero))) = (self.mir, switch) else { return Some(site) };
        let param = AccessPath::local(callee.body.units[unit].params[position]);
        let Some(value) = mir.argument_in_caller(call, (callee, unit), &param) else { return Some(site) };
        let terms = self.executor.terms(mir);
        match terms.before(mir, site.op).is_zero(terms, value) {
            Some(is_zero) => (is_zero == when_zero).then_some(site),
            None => {
                let passed = value.path().and_then(|path| untouched_parameter(mir, site.op, path));
                Some(Site { is_optional: true, switch: passed.map(|position| (position, when_zero)), ..site })
            }
        }
    }

    fn wrapper_status(&self, call: &Call<'a>, callee: &Mir, output: &Output<'a>) -> Vec<(AccessPath, Known)> {
        let error_argument = |argument: &Operand| match argument {
            Operand::Address(path) if heuristics::is_status(&self.mir.symbol(path)) => Some((*path, Known::Int(0))),
            _ => None,
        };
        if output.at.base == Base::Return {
            return call.args.iter().filter_map(error_argument).collect();
        }
        let usual = Known::Int((callee.function.returns.is_bool()).into());
        call.dest.map(|dest| (dest, output.success.unwrap_or(usual))).into_iter().collect()
    }

    /// A callee with no model hands out a handle through a pointer to an empty variable. The evidence is that the
    /// function goes on to wait for it, or that another caller releases what it got.
    fn inferred(&self, op: OpId, call: &Call<'a>) -> Option<Site<'a>> {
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

    fn of_closure(&self, op: OpId, output: &Output<'a>, holder: AccessPath) -> Site<'a> {
        Site::of(op, Some(holder), output.product.clone())
    }

    /// `new_value(Type, lambda out: create(byref(out)))`: a helper makes a ctypes value, has it filled, and returns it.
    fn filled(&self, op: OpId, call: &Call<'a>) -> Option<Site<'a>> {
        let fills = |argument: &Operand| match argument {
            Operand::Closure(unit) => self.outputs(&(self.mir.id, *unit)).iter().find(|it| it.at.as_local().is_some()),
            _ => None,
        };
        let output = call.args.iter().find_map(fills).filter(|_| self.mir.language == Language::Python)?;
        Some(self.of_closure(op, output, call.dest?))
    }

    fn returned_by(&self, call: &Call<'a>) -> Option<&Output<'a>> {
        let Operand::Closure(unit) = call.args.first()? else { return None };
        self.outputs(&(self.mir.id, *unit)).iter().find(|output| output.at.base == Base::Return)
    }

    /// `entry.or_insert_with(|| create())`: the closure's result goes into the receiver.
    fn lazy(&self, op: OpId, call: &Call<'a>) -> Option<Site<'a>> {
        Some(self.of_closure(op, self.returned_by(call)?, call.receiver?.any_element()))
    }

    /// `(0..n).map(|_| create()).collect()`: each result of the closure is an element.
    fn collected(&self, op: OpId, call: &Call<'a>) -> Option<Site<'a>> {
        let mapping = self.mir.ops[..op].last()?.call().filter(|it| it.name == "map" && it.dest == call.receiver)?;
        Some(self.of_closure(op, self.returned_by(mapping)?, call.dest?.any_element()))
    }
}

/// The position of a parameter that nothing has written before the operation.
fn untouched_parameter(mir: &Mir, op: OpId, path: &AccessPath) -> Option<usize> {
    let local =
        path.as_local().filter(|_| mir.ops_on(path.base).iter().all(|&it| it >= op || !mir.ops[it].may_write(path)))?;
    mir.body.units[mir.unit_of(op)].params.iter().position(|&param| param == local)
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
