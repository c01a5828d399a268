//! Calls into modelled libraries, brought into the form that the analyses expect.

use gpulint_ir::{
    self as ir, Arithmetic, Callee, Comparison, End, FunctionId, InstrKind, Language, Name, RecordId, Storage,
    last_segment,
};

use super::build::Builder;
use super::{AccessPath, Base, Binding, Call, OpKind, Operand, Step, Subscript, Target, Test};
use crate::heuristics;
use crate::models::{Api, Position, Returns, Role};

impl<'a> Builder<'a> {
    /// The C name of a call, and how its Python binding returns.
    pub(super) fn bound(&self, path: Name) -> (&'static str, Option<Returns>) {
        let mir = &self.mir;
        let imported = (mir.language == Language::Python).then(|| mir.resolver.imported(mir.file(), path));
        match imported.and_then(|paths| paths.iter().find_map(|full| mir.models.bound(full))) {
            Some((name, returns)) => (Name::from(&name).as_str(), Some(returns)),
            None => (last_segment(path), None),
        }
    }

    pub(super) fn emit_call(&mut self, mut call: Call<'a>) {
        if call.api.is_none() && !call.is_vendor {
            self.relay(&mut call);
        }
        let Some(api) = call.api else { return self.emit(OpKind::Call(Box::new(call))) };
        if self.mir.language == Language::Python
            && call.is_vendor
            && call.returns.is_none()
            && self.is_unpacked(call.written)
        {
            call.returns = Some(Returns::Tuple);
        }
        for &(_, position) in api.acquires.iter().chain(&api.releases) {
            if let Position::Argument(index) | Position::Out(index) = position
                && let Some(argument) = call.args.get_mut(index)
            {
                *argument = self.as_place(argument, position).unwrap_or(*argument);
            }
        }
        let copy = api.alias.and_then(|alias| {
            // A binding returns what C writes through a pointer, so its later arguments move up.
            let (to, of) = match (call.returns, alias.at, alias.of) {
                (Some(returns), Position::Out(_), Position::Argument(index)) => {
                    let step = (returns == Returns::Tuple).then_some(Step::Index(1));
                    (call.dest?.join(step.as_slice()), Position::Argument(index.checked_sub(1)?))
                }
                (_, Position::Result, of) => (call.dest?, of),
                (_, at, of) => (call.given_at(at)?, of),
            };
            Some(OpKind::Copy { to, from: Operand::Path(call.given_at(of)?) })
        });
        self.mir.lifetime_calls +=
            usize::from(self.mir.models.acquires_tracked(api) || self.mir.models.releases_tracked(api));
        self.emit(OpKind::Call(Box::new(call)));
        copy.into_iter().for_each(|copy| self.emit(copy));
    }

    /// `status, handle = create()`, or a helper that does that, shows how a binding returns, wherever it was imported from.
    fn is_unpacked(&self, call: &ir::Call) -> bool {
        let Some(result) = call.dest.as_ref().filter(|dest| dest.as_local().is_some()) else { return false };
        let indexes = |instr: &ir::Instr, root: ir::Root, is_wanted: fn(&ir::Operand) -> bool| {
            matches!(&instr.kind, InstrKind::Assign(_, ir::Value::Use(ir::Operand::Place(from)))
                if from.root == root && matches!(&from.projections[..], [ir::Projection::Index(index)] if is_wanted(index)))
        };
        let unpacks = |helper: &FunctionId| {
            let body = self.mir.program.body(*helper);
            let mut instrs = body.blocks.iter().flat_map(|block| &block.instrs);
            body.units[0]
                .params
                .first()
                .is_some_and(|&param| instrs.any(|instr| indexes(instr, ir::Root::Local(param), |_| true)))
        };
        self.mir.body.blocks[self.block].instrs.iter().any(|instr| match &instr.kind {
            InstrKind::Call(check)
                if check.args.first().is_some_and(|it| it.value == ir::Operand::Place(result.clone())) =>
            {
                self.mir.resolve(check, 2).certain_functions().iter().any(unpacks)
            }
            _ => indexes(instr, result.root, |index| *index == ir::Operand::Int(1)),
        })
    }

    /// The place behind a temporary argument: `streams + i`, or `buffer.raw()` where that method is out of sight.
    fn as_place(&self, argument: &Operand, position: Position) -> Option<Operand> {
        // An accessor may give a reference to the handle.
        let whole =
            argument.path().filter(|path| path.steps() == [Step::Element]).map(|path| Operand::Path(path.prefix(0)));
        let given = whole.filter(|_| matches!(position, Position::Argument(_))).unwrap_or(*argument);
        match (&self.maker(&given)?.kind, position) {
            (OpKind::Compute { kind: Arithmetic::Add, from, .. }, Position::Out(_)) => {
                let [Operand::Path(array), index] = &from[..] else { return None };
                let subscript = match index {
                    Operand::Path(index) if self.mir.is_temporary(index) => Subscript::default(),
                    Operand::Path(index) => Subscript::variable(index),
                    constant => Subscript::constant(constant),
                };
                Some(Operand::Address(array.element(subscript)))
            }
            (OpKind::Call(call), Position::Argument(_))
                if call.args.is_empty() && (self.mir.is_unseen(call) || call.is(Role::RawPointer)) =>
            {
                let object = call.receiver.filter(|object| !self.mir.is_temporary(object))?;
                Some(Operand::Path(object.then(Step::Accessor(call.path))))
            }
            _ => None,
        }
    }

    /// Makes `check(cudaMalloc, size)` the call that it stands for, if the helper calls its first parameter.
    fn relay(&self, call: &mut Call<'a>) -> Option<()> {
        let mir = &self.mir;
        let path = mir.dotted(call.args.first()?.path()?)?;
        let (name, returns) = self.bound(path);
        let api = mir.resolver.model(mir.file(), path).filter(|api| api.is_distinctive());
        if api.is_none() && !mir.models.is_vendor_call(name) {
            return None;
        }
        let Target::Functions { functions, certain: true } = mir.resolve(call.written, 2) else { return None };
        let (returns_result, raises) = self.relays(functions[0])?;
        call.args.remove(0);
        (call.path, call.name, call.api, call.receiver) = (path, name, api, None);
        (call.is_vendor, call.is_relayed, call.raises) = (true, true, raises);
        call.returns = returns.map(|returns| if returns_result { returns } else { Returns::Handle });
        Some(())
    }

    /// For a function that calls its first parameter: whether it returns that call's result as it is, and may throw.
    fn relays(&self, helper: FunctionId) -> Option<(bool, bool)> {
        let body = self.mir.program.body(helper);
        let function = ir::Operand::Place(ir::Place::local(*body.units[0].params.first()?));
        let blocks = || body.blocks.iter().filter(|block| block.unit == 0);
        let call = blocks().flat_map(|block| &block.instrs).find_map(|instr| match &instr.kind {
            InstrKind::Call(call) if matches!(&call.callee, Callee::Value(callee) if *callee == function) => Some(call),
            _ => None,
        })?;
        let result = call.dest.clone().map(ir::Operand::Place);
        let returns_result =
            blocks().any(|it| matches!(&it.end, End::Return { value: value @ Some(_), .. } if *value == result));
        Some((returns_result, blocks().any(|block| matches!(block.end, End::Throw(_)))))
    }

    /// The fields that a braced list fills, as in `slots.push_back({block, size})`.
    fn as_fields(&self, element: &AccessPath, list: &Operand) -> Vec<(Step, Operand)> {
        let mir = &self.mir;
        let is_list = mir.language == Language::C
            && self.maker(list).is_some_and(|op| matches!(op.kind, OpKind::Copy { from: Operand::Unknown, .. }));
        let typed = is_list.then(|| mir.type_of(element)).flatten().filter(|it| !it.is_indirect());
        let record = typed.and_then(|it| mir.resolver.record_of(it)).filter(|&it| mir.resolver.lineage(it).len() == 1);
        let is_plain = |&it: &RecordId| {
            mir.resolver.members(it).iter().all(|&id| mir.resolver.field(it, mir.program.function(id).name).is_some())
        };
        let (Some(record), Some(list)) = (record.filter(is_plain), list.path()) else { return Vec::new() };
        let fields = mir.program.record(record).fields.iter().filter(|it| it.storage == Storage::Automatic);
        let part = |(position, field): (u32, &ir::Field)| {
            let mut own = mir.ops.iter().rev().take_while(|op| op.block == self.block);
            own.find_map(|op| match op.kind {
                OpKind::Copy { to, from } if to == list.then(Step::Index(position)) => {
                    Some((Step::Field(field.name), from))
                }
                _ => None,
            })
        };
        (0..).zip(fields).filter_map(part).collect()
    }

    /// A C++ status object is read as a code that is zero for success: `Status::OK()` makes one, and `ok()` tests it.
    pub(super) fn spell_out_status(&mut self, path: Name, written: &'a ir::Call, receiver: Option<AccessPath>) -> bool {
        let mir = &self.mir;
        let is_asked = mir.language == Language::C && written.args.is_empty() && heuristics::is_ok(last_segment(path));
        let Some(dest) = written.dest.as_ref().filter(|_| is_asked) else { return false };
        match receiver {
            None if path.contains("Status") => self.assign(dest, Operand::Int(0)),
            Some(status) if mir.type_of(&status).is_some_and(|it| it.ty.base_name().ends_with("Status")) => {
                let test = Test::Compare(Comparison::Equal, Operand::Path(status), Operand::Int(0));
                self.emit(OpKind::Test { to: self.mir.path(dest), test: test.into() });
            }
            _ => return false,
        }
        true
    }

    /// Spells out a call whose whole effect its roles give. False if the call itself is still to be emitted.
    pub(super) fn spell_out(
        &mut self,
        api: &Api,
        written: &'a ir::Call,
        receiver: Option<AccessPath>,
        args: &[Operand],
    ) -> bool {
        let subject = receiver.map(Operand::Path).or(args.first().copied()).unwrap_or(Operand::Unknown);
        let result = |builder: &mut Self, value| written.dest.iter().for_each(|dest| builder.assign(dest, value));
        let dest = written.dest.as_ref().map(|dest| self.mir.path(dest));
        // The parts of a copy are those of the original.
        let original =
            |builder: &Self, copy: AccessPath| match copy.as_local().and_then(|it| builder.mir.bindings[it].as_deref())
            {
                Some(&Binding::Pointee(path)) => path,
                _ => copy,
            };
        let element = |builder: &Self, container: AccessPath| match written.args.get(usize::from(receiver.is_none())) {
            Some(key) => container.element(builder.mir.subscript(&key.value, 2)),
            None => container.element(Subscript::volatile((&api.name, &written.type_args))),
        };
        match subject.path().copied() {
            _ if api.has_lifetime_effect() => return false,
            // A table's `get` takes no keywords, and an array's does.
            _ if api.is(Role::Element)
                && written
                    .args
                    .iter()
                    .any(|it| it.keyword.is_some_and(|word| self.mir.is_work_keyword(&api.name, word))) =>
            {
                return false;
            }
            _ if api.is(Role::Pairs) => dest.into_iter().for_each(|dest| self.pack(dest, None, &written.args)),
            Some(object) if api.is(Role::ToNumber) && self.mir.converts_to_pointer(&object) => {
                return false;
            }
            _ if api.is(Role::Passes) && (receiver.is_some() || !args.is_empty()) => {
                // `result.map_err(|error| …)?` runs the closure on its way out.
                if let ([Operand::Closure(_)], Some(_)) = (args, receiver)
                    && let End::Branch { condition, then, .. } = &self.mir.body.blocks[self.block].end
                    && matches!(**condition, ir::Condition::Failed(_))
                {
                    self.on_failure.insert(*then, (self.span, written));
                }
                result(self, subject)
            }
            Some(place) if api.is(Role::Address) => result(self, Operand::Address(place)),
            Some(place) if api.is(Role::Element) => result(self, Operand::Path(element(self, original(self, place)))),
            Some(place) if api.is(Role::Iterates) => result(self, Operand::Address(element(self, place))),
            Some(to) if api.is(Role::Inserts) && args.len() == 1 && self.mir.is_optional(&to) => {
                self.emit(OpKind::Copy { to, from: args[0] })
            }
            Some(container) if api.is(Role::Inserts) && !args.is_empty() => {
                let has_key = args.len() > 1 && !api.is(Role::Appends);
                let (to, key) = (container.any_element(), has_key.then(|| args[0]));
                for &value in &args[usize::from(key.is_some())..] {
                    let fields = self.as_fields(&to, &value);
                    let value = if fields.is_empty() { value } else { Operand::Unknown };
                    self.emit(OpKind::Insert { to, key: key.map(Box::new), value });
                    fields.into_iter().for_each(|(field, from)| self.emit(OpKind::Copy { to: to.then(field), from }));
                }
                result(self, Operand::Path(to));
            }
            // With no arguments it adds an element for the caller to fill.
            Some(container) if api.is(Role::Appends) && args.is_empty() && receiver.is_some() => {
                result(self, Operand::Path(container.element(Subscript::current(std::ptr::from_ref(written)))));
            }
            Some(container) if api.is(Role::Evicts) || api.is(Role::Clears) => {
                result(self, Operand::Path(container.any_element()));
                self.emit(OpKind::Evict { container, all: api.is(Role::Clears) });
            }
            Some(place) if api.is(Role::TakesOut) => {
                dest.into_iter().for_each(|to| self.emit(OpKind::Copy { to, from: Operand::Path(place) }));
                self.emit(OpKind::Copy { to: place, from: args.get(1).copied().unwrap_or(Operand::Int(0)) });
            }
            Some(left) if api.is(Role::Swaps) => {
                let Some(&right) = args.last().and_then(Operand::path) else { return false };
                let spare = AccessPath::new(Base::Spare);
                for (to, from) in [(spare, left), (left, right), (right, spare)] {
                    self.emit(OpKind::Copy { to, from: Operand::Path(from) });
                }
                self.emit(OpKind::Copy { to: spare, from: Operand::Unknown });
            }
            _ if api.is(Role::TrueForHandle) || api.is(Role::FalseForHandle) => {
                let test = match (api.is(Role::TrueForFailure), api.is(Role::TrueForHandle)) {
                    (true, _) => Test::Failed(subject),
                    (_, true) => Test::Compare(Comparison::NotEqual, subject, Operand::Int(0)),
                    (_, false) => Test::Compare(Comparison::Equal, subject, Operand::Int(0)),
                };
                dest.into_iter().for_each(|to| self.emit(OpKind::Test { to, test: test.into() }));
            }
            // A Rust lock gives what it guards.
            Some(guarded) if api.is(Role::Locks) && self.mir.language == Language::Rust && args.is_empty() => {
                result(self, Operand::Path(guarded));
                return false;
            }
            Some(storage) if api.is(Role::Visits) => {
                // Closures are built after their parent, so the parameter can be given its meaning here.
                if let Some(Operand::Closure(unit)) = args.first()
                    && let Some(&param) = self.mir.body.units[*unit].params.first()
                {
                    self.mir.bindings[param] = Some(Binding::Value(Operand::Path(storage)).into());
                }
                return false;
            }
            _ => return false,
        }
        true
    }
}
