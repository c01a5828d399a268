//! Turns a body's instructions into a [`View`]'s operations.

use std::sync::OnceLock;

use gpulint_ir::{Argument, BlockId, Callee, Comparison, Condition, End, FunctionId, Instr, InstrKind, Language};
use gpulint_ir::{Name, Operand, Place, Projection, Region, Span, Storage, Value, last_segment};

use super::{Alias, Call, Graph, Op, OpKind, Target, Test, Tests, View};
use crate::engine::Engine;
use crate::models::{Api, Role};
use crate::path::{Base, Path, Step, Val};
use crate::types::Typed;

impl<'a> Engine<'a> {
    /// A view with no operations, which is enough to resolve names.
    pub(super) fn bare_view(&self, id: FunctionId) -> View<'a> {
        let body = self.program.body(id);
        let graph = Graph::new(body);
        let mut definitions = vec![Vec::new(); body.locals.len()];
        for instr in graph.order.iter().flat_map(|&block| &body.blocks[block].instrs) {
            let dest = match &instr.kind {
                InstrKind::Assign(dest, _) => Some(dest),
                InstrKind::Call(call) => call.dest.as_ref(),
                _ => None,
            };
            if let Some(local) = dest.and_then(Place::as_local) {
                definitions[local].push(instr);
            }
        }
        View {
            id,
            function: self.program.function(id),
            body,
            language: self.program.language(id.file),
            record: self.record_of_function(id),
            graph,
            ops: Vec::new(),
            acquisitions: 0,
            ranges: vec![0..0; body.blocks.len()],
            tests: Tests(vec![None; body.blocks.len()]),
            definitions,
            aliases: vec![None; body.locals.len()],
            terms: OnceLock::new(),
            index: OnceLock::new(),
            last_returns: OnceLock::new(),
            stretches: OnceLock::new(),
        }
    }

    pub(crate) fn build_view(&self, id: FunctionId) -> View<'a> {
        let mut view = self.bare_view(id);
        view.ops.reserve_exact(
            view.graph.order.iter().map(|&block| view.body.blocks[block].instrs.len()).sum::<usize>() + 2,
        );
        let mut builder = Builder { engine: self, view, block: 0, span: Span::default(), region: Region::Plain };
        for block in builder.view.graph.order.clone() {
            builder.block(block);
        }
        builder.view
    }
}

struct Builder<'e, 'a> {
    engine: &'e Engine<'a>,
    view: View<'a>,
    block: BlockId,
    span: Span,
    region: Region,
}

impl<'a> Builder<'_, 'a> {
    fn block(&mut self, id: BlockId) {
        let (start, block) = (self.view.ops.len(), &self.view.body.blocks[id]);
        self.block = id;
        for instr in &block.instrs {
            (self.span, self.region) = (instr.span, instr.region);
            self.instr(instr);
        }
        match &block.end {
            End::Branch { condition, .. } => self.view.tests.0[id] = Some(self.test(condition).into()),
            End::Return { value: Some(value), span, .. } => {
                (self.span, self.region) = (*span, Region::Plain);
                self.emit(OpKind::Copy { to: Path::new(Base::Return), from: self.value(value) });
            }
            _ => {}
        }
        self.view.ranges[id] = start..self.view.ops.len();
    }

    fn emit(&mut self, kind: OpKind<'a>) {
        self.view.ops.push(Op { kind, span: self.span, block: self.block, region: self.region });
    }

    fn value(&self, operand: &Operand) -> Val {
        self.engine.value(&self.view, operand)
    }

    fn path(&self, place: &Place) -> Path {
        self.engine.path(&self.view, place)
    }

    fn test(&self, condition: &Condition) -> Test {
        match condition {
            Condition::Compare(comparison, left, right) => {
                Test::Compare(*comparison, self.value(left), self.value(right))
            }
            Condition::Failed(value) => Test::Failed(self.value(value)),
            Condition::Configured(text) => Test::Configured(*text),
            Condition::Unknown => Test::Unknown,
        }
    }

    fn instr(&mut self, instr: &'a Instr) {
        match &instr.kind {
            // The value of a block or a branch is a true copy, since what it came from may end first.
            InstrKind::Assign(dest, Value::Use(from @ Operand::Place(_)))
                if dest.as_local().is_some_and(|local| self.view.body.locals[local].name.is_empty()) =>
            {
                self.emit(OpKind::Copy { to: self.dest(dest), from: self.value(from) });
            }
            InstrKind::Assign(dest, Value::Use(from)) => self.assign(dest, self.value(from)),
            InstrKind::Assign(dest, Value::Test(test)) => {
                self.emit(OpKind::Test { to: self.path(dest), test: self.test(test).into() })
            }
            InstrKind::Assign(dest, Value::Failure(inner)) => {
                let to = self.path(dest);
                self.emit(OpKind::Fail(to));
                if let from @ Val::Path(_) = self.value(inner) {
                    self.emit(OpKind::Copy { to: to.then(Step::Element), from });
                }
            }
            InstrKind::Assign(dest, Value::Arithmetic(kind, operands)) => {
                let from = operands.iter().map(|operand| self.value(operand)).collect();
                self.emit(OpKind::Compute { to: self.path(dest), kind: *kind, from });
            }
            InstrKind::Assign(dest, Value::Aggregate(ty, parts)) => {
                let to = self.path(dest);
                let typed = self.view.typed(ty).or_else(|| self.engine.type_of(&self.view, &to));
                self.pack(to, typed, parts);
            }
            InstrKind::Call(call) => self.call(call),
            InstrKind::Drop(local) => self.emit(OpKind::Drop(*local)),
            InstrKind::Unknown(places) => {
                self.emit(OpKind::Unknown(places.iter().map(|place| self.path(place)).collect()))
            }
        }
    }

    /// Copies `from` to `dest`, or makes `dest` another name for it.
    fn assign(&mut self, dest: &Place, from: Val) {
        let to = self.path(dest);
        if let Some(Projection::Index(key)) = dest.projections.last().filter(|_| to.many) {
            let container =
                Place { root: dest.root, projections: dest.projections[..dest.projections.len() - 1].into() };
            return self.emit(OpKind::Insert {
                container: self.path(&container),
                key: Some(self.value(key).into()),
                value: from,
            });
        }
        let single = |&local: &usize| {
            let about = &self.view.body.locals[local];
            let once =
                self.view.definitions[local].len() == 1 || about.ty.reference && self.view.language == Language::C;
            once && about.storage == Storage::Automatic
                && self.view.parameter(local).is_none()
                && self.view.aliases[local].is_none()
        };
        if let Some(local) = dest.as_local().filter(single) {
            let about = &self.view.body.locals[local];
            let transparent = about.ty.reference || self.view.is_temporary(&to);
            let alias = match from {
                Val::Address(_) | Val::Closure(_) => Some(Alias::Value(from)),
                Val::Path(path) if path.base_local() == Some(local) => None,
                Val::Path(_) if transparent => Some(Alias::Value(from)),
                Val::Path(path) if !self.view.is_temporary(&path) => Some(Alias::Pointee(path)),
                _ => None,
            };
            self.view.aliases[local] = alias.map(Box::new);
            if matches!(alias, Some(Alias::Value(_))) {
                return;
            }
        }
        self.emit(OpKind::Copy { to, from });
    }

    fn pack(&mut self, to: Path, typed: Option<Typed<'a>>, parts: &[Argument]) {
        let record = typed.filter(|typed| !typed.indirect).and_then(|typed| self.engine.record_of(typed));
        let fields = record.map_or(&[][..], |record| &self.engine.program.record(record).fields);
        let mut fields = fields.iter().filter(|field| field.storage == Storage::Automatic);
        let values: Vec<Val> = parts.iter().map(|part| self.value(&part.value)).collect();
        if !values.iter().filter_map(Val::path).any(|part| part.base == to.base) {
            self.emit(OpKind::Copy { to, from: Val::Unknown });
        }
        let rust_tuple = self.view.language == Language::Rust && typed.is_some_and(|typed| typed.ty.name == "tuple");
        for (position, (part, from)) in parts.iter().zip(values).enumerate() {
            let name = part.keyword.or(fields.next().map(|field| field.name));
            let name = name.or_else(|| rust_tuple.then(|| Name::from(&position.to_string())));
            if matches!(from, Val::Path(_) | Val::Closure(_)) || name.is_some() {
                self.emit(OpKind::Copy { to: to.then(name.map_or(Step::Index(position as u32), Step::Field)), from });
            }
        }
    }

    fn call(&mut self, written: &'a gpulint_ir::Call) {
        let engine = self.engine;
        let api = engine.modelled(&self.view, written);
        let named = engine.callee_path(&self.view, &written.callee);
        let args: Vec<Val> = written.args.iter().map(|argument| self.value(&argument.value)).collect();
        let (path, receiver) = match (&written.callee, named) {
            (Callee::Named(_), Some(path))
                if self.view.language == Language::C && self.view.function.record.is_some() =>
            {
                let method = |record| !engine.methods(record, last_segment(path).into()).is_empty();
                (path, self.view.record.is_some_and(method).then(|| Path::new(Base::This)))
            }
            (_, Some(path)) => (path, None),
            (Callee::Method(receiver, name), _) => (*name, Some(self.path(receiver))),
            (Callee::Value(operand), _) => {
                (self.value(operand).path().map(|path| engine.symbol(&self.view, path)).unwrap_or_default(), None)
            }
            _ => ("delete".into(), None),
        };
        if self.is_repeated(path, &args) {
            return written
                .dest
                .iter()
                .for_each(|dest| self.emit(OpKind::Copy { to: self.path(dest), from: Val::Unknown }));
        }
        if api.is_some_and(|api| self.library_call(api, written, receiver, &args)) {
            return;
        }
        if let (None, Some(dest)) = (api, &written.dest) {
            if let Some(value) = engine.getter(&self.view, written) {
                return self.assign(dest, value);
            }
            if matches!(written.callee, Callee::Construct { .. } | Callee::Named(_))
                && self.plain_construction(written, dest, &args)
            {
                return;
            }
        }
        let imported = (self.view.language == Language::Python).then(|| engine.imported(self.view.file(), path));
        let bound = imported.and_then(|paths| paths.iter().find_map(|full| engine.models.bound(full)));
        let returns = bound.as_ref().map(|(_, returns)| *returns);
        let name = bound.map_or(last_segment(path), |(name, _)| Name::from(&name).as_str());
        let guards =
            self.view.language == Language::Rust && args.is_empty() && api.is_some_and(|api| api.is(Role::Locks));
        let dest = written.dest.as_ref().filter(|_| !guards).map(|dest| self.dest(dest));
        let call = Call {
            dest,
            path,
            name,
            receiver,
            args,
            api,
            returns,
            written,
            ending: OnceLock::new(),
            target: OnceLock::new(),
        };
        self.view.acquisitions += usize::from(api.is_some_and(|api| !api.acquires.is_empty()));
        self.emit(OpKind::Call(Box::new(call)));
    }

    /// A check macro that names its argument again while reporting a failure is not taken to acquire or release twice.
    fn is_repeated(&self, path: Name, args: &[Val]) -> bool {
        const NEARBY: usize = 24;
        let same = |op: &Op| {
            op.span == self.span && op.call().is_some_and(|call| call.path == path && call.args.len() == args.len())
        };
        self.view.language == Language::C
            && self.view.ops.iter().rev().take(NEARBY).any(same)
            && self.engine.program.snippet(self.span).starts_with(path.as_str())
    }

    /// Where an assignment goes. In `f(i) = x` that is a place that only `f` knows.
    fn dest(&self, place: &Place) -> Path {
        let path = self.path(place);
        let mut in_block = self.view.ops.iter().rev().take_while(|op| op.block == self.block);
        let called = path.is_bare()
            && self.view.is_temporary(&path)
            && in_block.any(|op| op.call().is_some_and(|call| call.dest == Some(path)));
        if called { Path::new(Base::Global(Name::default())) } else { path }
    }

    /// A conversion, or a record or array that has no constructor to run.
    fn plain_construction(&mut self, written: &'a gpulint_ir::Call, dest: &Place, args: &[Val]) -> bool {
        let candidate = matches!(written.callee, Callee::Construct { .. })
            || self.view.language == Language::Rust
            || args.len() == 1;
        if !candidate || args.is_empty() || self.engine.is_far_function(&self.view, written) {
            return false;
        }
        match self.engine.resolve(&self.view, written, 2) {
            Target::Cast => self.assign(dest, args[0]),
            Target::Construct { typed: Some(typed), record, heap: false, constructors } => {
                let copied = |from: &Path| {
                    self.engine.type_of(&self.view, from).and_then(|t| self.engine.record_of(t)) == record
                };
                let plain_record =
                    record.is_some_and(|record| self.engine.lineage(record).len() == 1) && constructors.is_empty();
                match args {
                    [Val::Path(from)] if plain_record && copied(from) => self.assign(dest, args[0]),
                    _ if plain_record || typed.ty.array => self.pack(self.path(dest), Some(typed), &written.args),
                    _ => return false,
                }
            }
            _ => return false,
        }
        true
    }

    /// Spells out a call whose whole effect its roles give.
    fn library_call(&mut self, api: &Api, written: &'a gpulint_ir::Call, receiver: Option<Path>, args: &[Val]) -> bool {
        let subject = receiver.map(Val::Path).or(args.first().copied()).unwrap_or(Val::Unknown);
        let result = |builder: &mut Self, value| written.dest.iter().for_each(|dest| builder.assign(dest, value));
        let place = subject.path().copied();
        if !api.releases.is_empty() || !api.acquires.is_empty() {
            return false;
        }
        match place {
            _ if api.is(Role::Pairs) => {
                written.dest.iter().for_each(|dest| self.pack(self.path(dest), None, &written.args));
            }
            _ if api.is(Role::Passes) && (receiver.is_some() || !args.is_empty()) => result(self, subject),
            Some(place) if api.is(Role::Address) => result(self, Val::Address(place)),
            Some(place) if api.is(Role::Element) => result(self, Val::Path(place.any_element())),
            Some(container) if api.is(Role::Inserts) && !args.is_empty() => {
                let key = (args.len() > 1).then(|| args[0]);
                for &value in &args[usize::from(key.is_some() && self.view.language != Language::C)..] {
                    self.emit(OpKind::Insert { container, key: key.map(Box::new), value });
                }
                result(self, Val::Path(container.any_element()));
            }
            Some(container) if api.is(Role::Evicts) => {
                result(self, Val::Path(container.any_element()));
                self.emit(OpKind::Evict(container));
            }
            Some(place) if api.is(Role::TakesOut) => {
                let to = written.dest.as_ref().map(|dest| self.path(dest));
                to.into_iter().for_each(|to| self.emit(OpKind::Copy { to, from: Val::Path(place) }));
                self.emit(OpKind::Copy { to: place, from: args.get(1).copied().unwrap_or(Val::Int(0)) });
            }
            Some(left) if api.is(Role::Swaps) => {
                let Some(&right) = args.last().and_then(Val::path) else { return false };
                let spare = Path::new(Base::Global("$swapped".into()));
                for (to, from) in [
                    (spare, Val::Path(left)),
                    (left, Val::Path(right)),
                    (right, Val::Path(spare)),
                    (spare, Val::Unknown),
                ] {
                    self.emit(OpKind::Copy { to, from });
                }
            }
            _ if api.is(Role::TrueForHandle) || api.is(Role::FalseForHandle) => {
                let Some(dest) = &written.dest else { return true };
                let test = match (api.name.as_str(), api.is(Role::TrueForHandle)) {
                    ("is_err", _) => Test::Failed(subject),
                    (_, true) => Test::Compare(Comparison::NotEqual, subject, Val::Int(0)),
                    (_, false) => Test::Compare(Comparison::Equal, subject, Val::Int(0)),
                };
                self.emit(OpKind::Test { to: self.path(dest), test: test.into() });
            }
            // A Rust lock gives what it guards.
            Some(guarded) if api.is(Role::Locks) && self.view.language == Language::Rust && args.is_empty() => {
                result(self, Val::Path(guarded));
                return false;
            }
            Some(storage) if api.is(Role::Visits) => {
                // Closures are built after their parent, so the parameter can be given its meaning here.
                if let Some(Val::Closure(unit)) = args.first() {
                    let param = self.view.body.units[*unit].params.first();
                    param
                        .into_iter()
                        .for_each(|&param| self.view.aliases[param] = Some(Alias::Value(Val::Path(storage)).into()));
                }
                return false;
            }
            _ => return false,
        }
        true
    }
}
