//! Acquisitions through the project's own functions and closures.

use gpulint_ir::{FunctionId, Language, UnitId};

use super::{Finder, Output, Product, Site};
use crate::exec::Known;
use crate::heuristics;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, Operand, Switch, Target};
use crate::models::Role;
use crate::resolve::Typed;

impl<'a> Finder<'_, 'a> {
    fn outputs(&self, &(function, unit): &(FunctionId, UnitId)) -> &[Output] {
        if unit == 0 { self.wrappers.of(function) } else { &self.closures[unit] }
    }

    pub(super) fn wrapped(&self, op: OpId, call: &Call<'a>) -> Vec<Site> {
        let mir = self.mir;
        let callees: Vec<_> = match mir.target(call) {
            Target::Closure(unit) => vec![(mir.id, *unit)],
            Target::Construct { .. } => Vec::new(),
            target => target.certain_functions().iter().map(|&function| (function, 0)).collect(),
        };
        // A cache keeps what such a function returns.
        let is_cached = |&(id, unit): &(FunctionId, UnitId)| {
            let mut models =
                mir.program.function(id).attributes.iter().filter_map(|it| mir.resolver.model(id.file, it.name));
            unit == 0 && models.any(|api| api.is(Role::Memoises))
        };
        if callees.iter().any(is_cached) {
            return Vec::new();
        }
        let giving = callees.iter().filter(|callee| !self.outputs(callee).is_empty()).count();
        // Overloads that the arguments cannot tell apart must mostly agree.
        if 2 * giving < callees.len() {
            return Vec::new();
        }
        let mut sites: Vec<Site> = Vec::new();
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
        site: Site,
        call: &Call<'a>,
        (callee, unit): (&Mir<'a>, UnitId),
        switch: Option<Switch>,
    ) -> Option<Site> {
        let (mir, Some((position, when_zero))) = (self.mir, switch) else { return Some(site) };
        let param = AccessPath::local(callee.body.units[unit].params[position]);
        // A default that is written on a prototype is not known.
        let value = mir.argument_in_caller(call, (callee, unit), &param).unwrap_or(Operand::Unknown);
        let terms = self.executor.terms(mir);
        match terms.before(mir, site.op).is_zero(terms, value) {
            Some(is_zero) => (is_zero == when_zero).then_some(site),
            None => {
                let passed = value.path().and_then(|path| mir.untouched_parameter(site.op, path));
                Some(Site { is_optional: true, switch: passed.map(|position| (position, when_zero)), ..site })
            }
        }
    }

    fn wrapper_status(&self, call: &Call<'a>, callee: &Mir<'a>, output: &Output) -> Vec<(AccessPath, Known)> {
        let error_argument = |argument: &Operand| match argument {
            Operand::Address(path) if heuristics::is_status(&self.mir.symbol(path)) => Some((*path, Known::Int(0))),
            _ => None,
        };
        if output.at.base == Base::Return {
            return call.args.iter().filter_map(error_argument).collect();
        }
        let (resolver, returns) = (callee.resolver, &callee.function.returns);
        let typed = Typed::new(returns, callee.file(), &callee.function.scope);
        let is_pointer = typed.is_some_and(|it| resolver.unalias(it).is_indirect() || resolver.is_handle_type(it));
        // An `expected<void, Error>` is true when it holds no error, whatever it was made from.
        let is_expected = callee.language == Language::C
            && returns.args.first().is_some_and(|it| it.name == "void" && it.pointers == 0);
        let usual = if is_pointer { Known::NonZero } else { Known::Int(returns.is_bool().into()) };
        let success = if is_expected { Known::NonZero } else { output.success.unwrap_or(usual) };
        call.dest.map(|dest| (dest, success)).into_iter().collect()
    }

    fn of_closure(&self, op: OpId, output: &Output, holder: AccessPath) -> Site {
        Site::of(op, Some(holder), output.product.clone())
    }

    /// `new_value(Type, lambda out: create(byref(out)))`: a helper makes a ctypes value, has it filled, and returns it.
    pub(super) fn filled(&self, op: OpId, call: &Call<'a>) -> Option<Site> {
        let fills = |argument: &Operand| match argument {
            Operand::Closure(unit) => self.outputs(&(self.mir.id, *unit)).iter().find(|it| it.at.as_local().is_some()),
            _ => None,
        };
        let output = call.args.iter().find_map(fills).filter(|_| self.mir.language == Language::Python)?;
        Some(self.of_closure(op, output, call.dest?))
    }

    fn returned_by(&self, call: &Call<'a>) -> Option<&Output> {
        let Operand::Closure(unit) = call.args.first()? else { return None };
        self.outputs(&(self.mir.id, *unit)).iter().find(|output| output.at.base == Base::Return)
    }

    /// `entry.or_insert_with(|| create())`: the closure's result goes into the receiver.
    pub(super) fn lazy(&self, op: OpId, call: &Call<'a>) -> Option<Site> {
        Some(self.of_closure(op, self.returned_by(call)?, call.receiver?.any_element()))
    }

    /// `(0..n).map(|_| create()).collect()`: each result of the closure is an element.
    pub(super) fn collected(&self, op: OpId, call: &Call<'a>) -> Option<Site> {
        let mapping = self.mir.ops[..op].last()?.call().filter(|it| it.name == "map" && it.dest == call.receiver)?;
        Some(self.of_closure(op, self.returned_by(mapping)?, call.dest?.any_element()))
    }
}
