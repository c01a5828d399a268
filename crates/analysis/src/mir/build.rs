//! Turns a body's instructions into operations.

use gpulint_ir::LocalId;
use gpulint_ir::{
    self as ir, Argument, Arithmetic, BlockId, Callee, Comparison, Condition, End, FunctionId, Instr, InstrKind,
};
use gpulint_ir::{FunctionKind, Language, Name, Place, Projection, Region, Span, Storage, Value, last_segment};
use rustc_hash::FxHashMap;

use super::{
    AccessPath, Base, Binding, Call, Cfg, Mir, Mirs, Op, OpKind, Operand, Paths, Step, Subscript, Target, Test,
};
use crate::db::Once;
use crate::models::{Returns, Role};
use crate::resolve::Typed;

/// A MIR with no operations, which is enough to resolve names.
pub(super) fn unbuilt<'a>(mirs: &'a Mirs<'a>, id: FunctionId) -> Mir<'a> {
    let (resolver, program) = (mirs.resolver, mirs.resolver.program);
    let body = program.body(id);
    let cfg = Cfg::new(body);
    let mut definitions = vec![Vec::new(); body.locals.len()];
    for instr in cfg.order.iter().flat_map(|&block| &body.blocks[block].instrs) {
        let dest = match &instr.kind {
            InstrKind::Assign(dest, _) => Some(dest),
            InstrKind::Call(call) => call.dest.as_ref(),
            _ => None,
        };
        if let Some(local) = dest.and_then(Place::as_local) {
            definitions[local].push(instr);
        }
    }
    Mir {
        mirs,
        resolver,
        program,
        models: resolver.models,
        id,
        function: program.function(id),
        body,
        language: program.language(id.file),
        record: resolver.record_of_function(id),
        cfg,
        ops: Vec::new(),
        lifetime_calls: 0,
        ranges: vec![0..0; body.blocks.len()],
        tests: vec![None; body.blocks.len()],
        definitions,
        expressions: Vec::new(),
        bindings: vec![None; body.locals.len()],
        def_use: Once::default(),
    }
}

pub(super) fn build<'a>(mirs: &'a Mirs<'a>, id: FunctionId) -> Mir<'a> {
    let mut mir = unbuilt(mirs, id);
    mir.ops.reserve_exact(mir.cfg.order.iter().map(|&block| mir.body.blocks[block].instrs.len()).sum::<usize>() + 2);
    let (span, numbers, on_failure) = Default::default();
    let changed = if mir.language == Language::C { changed_in_place(mir.body) } else { FxHashMap::default() };
    let mut builder = Builder { mir, block: 0, span, region: Region::Plain, numbers, on_failure, changed };
    for rank in 0..builder.mir.cfg.order.len() {
        builder.block(builder.mir.cfg.order[rank]);
    }
    builder.mir
}

/// The locals that a call may fill, through their address or before anything else has, or that have a field assigned.
fn changed_in_place(body: &ir::Body) -> FxHashMap<LocalId, Change> {
    let mut changed = FxHashMap::default();
    // Where in the text each local is first passed to a call, and where some are given an address.
    let (mut passed, mut pointed) = (vec![u32::MAX; body.locals.len()], Vec::new());
    for instr in body.blocks.iter().flat_map(|block| &block.instrs) {
        match &instr.kind {
            InstrKind::Assign(place, Value::Use(ir::Operand::Address(_))) if place.as_local().is_some() => {
                pointed.extend(place.as_local().map(|local| (local, instr.span.start)));
            }
            InstrKind::Assign(Place { root: ir::Root::Local(local), projections }, _)
                if matches!(projections[..], [Projection::Field(_)]) =>
            {
                changed.insert(*local, Change::Field);
            }
            InstrKind::Call(call) => {
                for (position, argument) in call.args.iter().enumerate() {
                    if let ir::Operand::Place(place) = &argument.value {
                        place
                            .as_local()
                            .into_iter()
                            .for_each(|local| passed[local] = passed[local].min(instr.span.start));
                    }
                    let ir::Operand::Address(place) = &argument.value else { continue };
                    let change = |local: LocalId| match &body.locals[local].ty {
                        ty if ty.pointers > 0 => (position == 0).then_some((local, Change::Whole)),
                        ty => (!ty.is_unknown() && !ty.reference).then_some((local, Change::Field)),
                    };
                    changed.extend(place.as_local().and_then(change));
                }
            }
            _ => {}
        }
    }
    changed.extend(pointed.into_iter().filter(|&(local, at)| passed[local] < at).map(|it| (it.0, Change::Whole)));
    changed
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Field,
    Whole,
}

pub(super) struct Builder<'a> {
    pub(super) mir: Mir<'a>,
    pub(super) block: BlockId,
    pub(super) span: Span,
    region: Region,
    /// The number of each expression met so far.
    numbers: FxHashMap<Subscript, u32>,
    /// The calls whose closures run only on a failure, such as `map_err`'s, by the block in which they do.
    pub(super) on_failure: FxHashMap<BlockId, (Span, &'a ir::Call)>,
    /// The C-family locals that come to differ from what they were given.
    changed: FxHashMap<LocalId, Change>,
}

impl<'a> Builder<'a> {
    fn block(&mut self, id: BlockId) {
        let (start, block) = (self.mir.ops.len(), &self.mir.body.blocks[id]);
        self.block = id;
        if let Some((span, written)) = self.on_failure.remove(&id) {
            self.span = span;
            self.run_closure(written);
        }
        for (position, instr) in block.instrs.iter().enumerate() {
            (self.span, self.region) = (instr.span, instr.region);
            self.instr(instr, &block.instrs[position + 1..]);
        }
        match &block.end {
            End::Branch { condition, .. } => {
                let test = self.test(condition);
                self.mir.tests[id] = Some(self.behind_flag(&test).unwrap_or(test).into());
            }
            End::Return { value: Some(value), span, .. } => {
                (self.span, self.region) = (*span, Region::Plain);
                self.emit(OpKind::Copy { to: AccessPath::new(Base::Return), from: self.mir.operand(value) });
            }
            _ => {}
        }
        self.mir.ranges[id] = start..self.mir.ops.len();
    }

    pub(super) fn emit(&mut self, kind: OpKind<'a>) {
        self.mir.ops.push(Op { kind, span: self.span, block: self.block, region: self.region });
    }

    /// The operation of this block that has just made a temporary.
    pub(super) fn maker(&self, value: &Operand) -> Option<&Op<'a>> {
        let path = value.path().filter(|path| path.is_bare() && self.mir.is_temporary(path))?;
        let mut own = self.mir.ops.iter().rev().take_while(|op| op.block == self.block);
        own.find(|op| op.dest() == Some(*path))
            .filter(|_| self.mir.definitions[path.as_local().unwrap_or(0)].len() == 1)
    }

    fn test(&mut self, condition: &Condition) -> Test {
        match condition {
            Condition::Compare(comparison, left, right) => {
                let (left, right) = (self.mir.operand(left), self.mir.operand(right));
                Test::Compare(*comparison, self.compared(left, right), self.compared(right, left))
            }
            Condition::Failed(value) => Test::Failed(self.mir.operand(value)),
            Condition::Configured(text) => Test::Configured(self.expression(Subscript::constant(text), Paths::new())),
            Condition::Unknown => Test::Unknown,
        }
    }

    /// The comparison that `bool failed = status != 0; if (failed)` makes, where nothing else reads the flag.
    fn behind_flag(&mut self, test: &Test) -> Option<Test> {
        let (mir, flag) = (&self.mir, test.against_zero()?);
        let last = mir.ops.last().filter(|op| op.block == self.block && op.dest() == Some(flag))?;
        let local = &mir.body.locals[flag.as_local()?];
        let named = || {
            let words = mir.program.code(mir.id).split(|it: char| !it.is_alphanumeric() && it != '_');
            words.filter(|word| local.name == *word).count()
        };
        let inner = match &last.kind {
            OpKind::Test { test, .. } => **test,
            OpKind::Copy { from, .. } if local.ty.is_bool() => {
                Test::Compare(Comparison::NotEqual, *from, Operand::Int(0))
            }
            _ => return None,
        };
        let Test::Compare(comparison, left, right) = inner else { return None };
        if local.name.is_empty() || named() != 2 {
            return None;
        }
        let comparison = if test.when_equal()? { comparison.negated() } else { comparison };
        self.mir.ops.pop();
        Some(Test::Compare(comparison, left, right))
    }

    /// Makes equal tests agree: `flags & OWNED` and `is_shared()` are each one value wherever they are written.
    fn compared(&mut self, value: Operand, other: Operand) -> Operand {
        if let Operand::Path(path @ AccessPath { base: Base::Global(name), .. }) = value
            && path.is_bare()
            && other != Operand::Int(0)
            && self.mir.models.is_vendor_call(&name)
            && self.mir.global(name).is_none()
        {
            return Operand::Constant(last_segment(name).into());
        }
        // A Python binding's status is an enumerator, whose `value` is its number.
        if let (Operand::Path(path), Operand::Int(0), Language::Python) = (value, other, self.mir.language)
            && let (Some(_), [Step::Field(field)]) = (path.base_local(), path.steps())
            && self.mir.models.is_inner_handle(*field)
            && self.is_from_binding(path.base)
        {
            return Operand::Path(path.prefix(0));
        }
        let mut reads = Paths::new();
        match self.maker(&value).map(|_| self.number(&value, &mut reads, 3)) {
            Some(number) if number.is_known() => Operand::Path(self.expression(number, reads)),
            _ => value,
        }
    }

    /// Whether a local was last given the tuple that a binding returns, or a part of it.
    fn is_from_binding(&self, mut local: Base) -> bool {
        for op in self.mir.ops.iter().rev() {
            match &op.kind {
                _ if op.dest() != Some(AccessPath::new(local)) => {}
                OpKind::Copy { from: Operand::Path(from), .. } => local = from.base,
                kind => return matches!(kind, OpKind::Call(call) if call.returns == Some(Returns::Tuple)),
            }
        }
        false
    }

    fn number(&self, value: &Operand, reads: &mut Paths, depth: usize) -> Subscript {
        let mut all = |first: Subscript, parts: &[Operand]| {
            parts.iter().fold(first, |all, part| all.and(self.number(part, reads, depth - 1)))
        };
        match (value, self.maker(value).map(|op| &op.kind)) {
            (Operand::Int(_) | Operand::Constant(_), _) => Subscript::constant(value),
            (_, Some(OpKind::Compute { kind, from, .. })) if depth > 0 && *kind != Arithmetic::BitOr => {
                all(Subscript::constant(*kind as u8), from)
            }
            // A call with arguments is as likely to do something as to ask something.
            (_, Some(OpKind::Call(call))) if depth > 0 && call.args.is_empty() && !call.is_vendor => {
                let is_query = call.api.is_none_or(|api| api.is(Role::Borrows));
                let receiver = call.receiver.map(Operand::Path);
                if is_query {
                    all(Subscript::constant((call.path, &call.written.type_args)), receiver.as_slice())
                } else {
                    Subscript::default()
                }
            }
            (Operand::Path(path), _) if !self.mir.is_temporary(path) => {
                reads.push(*path);
                Subscript::variable(path)
            }
            _ => Subscript::default(),
        }
    }

    fn expression(&mut self, key: Subscript, reads: Paths) -> AccessPath {
        let expressions = &mut self.mir.expressions;
        let number = *self.numbers.entry(key).or_insert_with(|| {
            expressions.push(reads);
            expressions.len() as u32 - 1
        });
        AccessPath::new(Base::Expression(number))
    }

    fn instr(&mut self, instr: &'a Instr, following: &[Instr]) {
        match &instr.kind {
            // The value of a block or a branch is a true copy, since what it came from may end first.
            InstrKind::Assign(dest, Value::Use(from @ ir::Operand::Place(source)))
                if self.is_value_of_block(dest, source, following) =>
            {
                self.emit(OpKind::Copy { to: self.dest(dest), from: self.mir.operand(from) });
            }
            InstrKind::Assign(dest, Value::Use(from)) => self.assign(dest, self.mir.operand(from)),
            InstrKind::Assign(dest, Value::Test(test)) => {
                let test = self.test(test).into();
                self.emit(OpKind::Test { to: self.mir.path(dest), test });
            }
            InstrKind::Assign(dest, Value::Failure(inner)) => {
                let to = self.mir.path(dest);
                self.emit(OpKind::Fail(to));
                if let from @ Operand::Path(_) = self.mir.operand(inner) {
                    self.emit(OpKind::Copy { to: to.then(Step::Element), from });
                }
            }
            InstrKind::Assign(dest, Value::Arithmetic(kind, operands)) => {
                let from = operands.iter().map(|operand| self.mir.operand(operand)).collect();
                self.emit(OpKind::Compute { to: self.mir.path(dest), kind: *kind, from });
            }
            InstrKind::Assign(dest, Value::Aggregate(ty, parts)) => {
                let to = self.mir.path(dest);
                self.pack(to, self.mir.typed(ty).or_else(|| self.mir.type_of(&to)), parts);
            }
            InstrKind::Call(call) => self.call(call),
            InstrKind::Drop(local) => self.emit(OpKind::Drop(*local)),
            InstrKind::Unknown(places) => {
                self.emit(OpKind::Unknown(places.iter().map(|place| self.mir.path(place)).collect()));
            }
        }
    }

    /// Whether a temporary takes the value of a block. One that a pattern unpacks does if that value is a local which
    /// ends with the block.
    fn is_value_of_block(&self, dest: &Place, source: &Place, following: &[Instr]) -> bool {
        let ends = |local| {
            let ended = |instr: &Instr| if let InstrKind::Drop(local) = instr.kind { Some(local) } else { None };
            following.iter().map_while(ended).any(|it| it == local)
        };
        let is_held = |local| {
            self.mir.language == Language::Rust
                && self.mir.is_temporary(&AccessPath::local(local))
                && source
                    .as_local()
                    .is_some_and(|inner| !self.mir.is_temporary(&AccessPath::local(inner)) && ends(inner))
        };
        dest.as_local().is_some_and(|local| self.mir.body.locals[local].name.is_empty() || is_held(local))
    }

    /// Copies `from` to `dest`, or makes `dest` another name for it.
    pub(super) fn assign(&mut self, dest: &Place, from: Operand) {
        let mir = &self.mir;
        let to = mir.path(dest);
        // An array cannot be assigned, so this is `items_{first}`.
        let is_array = mir.language == Language::C
            && mir.function.kind == FunctionKind::Constructor
            && to.base == Base::This
            && matches!(from, Operand::Path(value) if !mir.is_temporary(&value) || self.maker(&from).is_some_and(|it| it.call().is_some()))
            && mir.type_of(&to).is_some_and(|it| it.ty.array && !to.is_element());
        let to = if is_array { to.then(Step::Index(0)) } else { to };
        // `a = b = NULL` makes no alias.
        let from = match (from, mir.ops.last().filter(|op| op.block == self.block).map(|op| &op.kind)) {
            (
                Operand::Path(read),
                Some(
                    &OpKind::Copy { to: set, from: null @ Operand::Int(0) }
                    | &OpKind::Insert { to: set, value: null @ Operand::Int(0), .. },
                ),
            ) if read.is_same_cell(&set) && (to.is_lasting() || to.many) => null,
            _ => from,
        };
        if let Some(Projection::Index(key)) = dest.projections.last().filter(|_| to.many) {
            return self.emit(OpKind::Insert { to, key: Some(mir.operand(key).into()), value: from });
        }
        let single = |&local: &usize| {
            let about = &mir.body.locals[local];
            // `items.at(i) = x` assigns to what the call gives.
            let is_assigned_to = matches!(mir.definitions[local][..], [call, write]
                if about.name.is_empty() && matches!(call.kind, InstrKind::Call(_)) && mir.body.blocks[self.block].instrs.as_ptr_range().contains(&std::ptr::from_ref(write)));
            (mir.definitions[local].len() == 1 || (about.ty.reference || is_assigned_to) && mir.language == Language::C)
                && about.storage == Storage::Automatic
                && mir.parameter(local).is_none()
                && mir.bindings[local].is_none()
        };
        if let Some(local) = dest.as_local().filter(single) {
            let transparent = mir.body.locals[local].ty.reference || mir.is_temporary(&to);
            let binding = match from {
                // An object of some other type is a guard, which decides when it runs.
                Operand::Closure(_) if mir.language == Language::C && is_class(&mir.body.locals[local].ty) => None,
                Operand::Address(_) if !transparent && self.changed.get(&local) == Some(&Change::Whole) => None,
                Operand::Address(_) | Operand::Closure(_) => Some(Binding::Value(from)),
                Operand::Path(path) if path.base_local() == Some(local) => None,
                Operand::Path(_) if transparent => Some(Binding::Value(from)),
                // A cast from `void *` is all that says whose fields these are.
                Operand::Path(path)
                    if mir.language == Language::C
                        && !mir.body.locals[local].ty.is_unknown()
                        && mir.record_at(&to).is_some()
                        && mir.record_at(&path).is_none() =>
                {
                    None
                }
                Operand::Path(_) if mir.is_optional(&to) || self.changed.get(&local) == Some(&Change::Field) => None,
                Operand::Path(path) if !mir.is_temporary(&path) => Some(Binding::Pointee(path)),
                _ => None,
            };
            self.mir.bindings[local] = binding.map(Box::new);
            if matches!(binding, Some(Binding::Value(_))) {
                return;
            }
        }
        self.emit(OpKind::Copy { to, from });
    }

    pub(super) fn pack(&mut self, to: AccessPath, typed: Option<Typed<'a>>, parts: &[Argument]) {
        let mir = &self.mir;
        let record = typed.filter(|typed| !typed.is_indirect()).and_then(|typed| mir.resolver.record_of(typed));
        let fields = record.map_or(&[][..], |record| &mir.program.record(record).fields);
        let mut fields = fields.iter().filter(|field| field.storage == Storage::Automatic);
        let values: Vec<Operand> = parts.iter().map(|part| mir.operand(&part.value)).collect();
        let rust_tuple = mir.language == Language::Rust && typed.is_some_and(|typed| typed.ty.name == "tuple");
        // `float **all[] = {&first, &second}` is gone through. A launch's arguments are `void *`.
        let is_table = mir.language == Language::C
            && typed.map_or(mir.function.kind == ir::FunctionKind::Destructor, |it| it.ty.pointers > 1);
        // `= {}` makes a handle null.
        let is_null = values.is_empty()
            && mir.language == Language::C
            && typed.is_some_and(|it| !it.ty.array && mir.resolver.is_handle_type(it));
        if !values.iter().filter_map(Operand::path).any(|part| part.base == to.base) {
            self.emit(OpKind::Copy { to, from: if is_null { Operand::Int(0) } else { Operand::Unknown } });
        }
        for (position, (part, from)) in parts.iter().zip(values).enumerate() {
            // The arms of an `#if` may each declare a field for this position, and a handle fills no container.
            let is_other_builds = |field: &'a ir::Field| {
                let (mir, resolver) = (&self.mir, self.mir.resolver);
                let declared = record.and_then(|record| resolver.field_type(record, field));
                declared.is_some_and(|it| !it.ty.array && resolver.type_is(it, Role::Container))
                    && from.path().and_then(|it| mir.type_of(it)).is_some_and(|it| resolver.is_handle_type(it))
                    && mir.language == Language::C
            };
            let mut field = fields.next();
            if field.is_some_and(is_other_builds) {
                field = fields.next().or(field);
            }
            let name = part.keyword.or(field.map(|field| field.name));
            let name = name.or_else(|| rust_tuple.then(|| Name::from(&position.to_string())));
            if matches!(from, Operand::Path(_) | Operand::Closure(_)) || name.is_some() {
                self.emit(OpKind::Copy { to: to.then(name.map_or(Step::Index(position as u32), Step::Field)), from });
            } else if let (Operand::Address(listed), true) = (from, is_table) {
                self.emit(OpKind::Unknown(vec![listed]));
            }
        }
    }

    fn call(&mut self, written: &'a ir::Call) {
        let mir = &self.mir;
        let api = mir.modelled(written);
        let args: Vec<Operand> = written.args.iter().map(|argument| mir.operand(&argument.value)).collect();
        let (path, receiver) = match (&written.callee, mir.callee_path(&written.callee)) {
            (Callee::Named(_), Some(path)) if mir.language == Language::C && mir.function.record.is_some() => {
                let method = |record| !mir.resolver.methods(record, last_segment(path).into()).is_empty();
                (path, mir.record.is_some_and(method).then(|| AccessPath::new(Base::This)))
            }
            (_, Some(path)) => (path, None),
            (Callee::Method(receiver, name), _) => (*name, Some(mir.path(receiver))),
            (Callee::Value(operand), _) => {
                (mir.operand(operand).path().map(|path| mir.symbol(path)).unwrap_or_default(), None)
            }
            _ => ("delete".into(), None),
        };
        if let Some(dest) = written.dest.as_ref().filter(|_| mir.language == Language::Python && path == "super") {
            return self.assign(dest, Operand::Path(AccessPath::new(Base::This)));
        }
        if self.is_repeated(path, &args) {
            let dest = written.dest.as_ref().map(|dest| mir.path(dest));
            return dest.into_iter().for_each(|to| self.emit(OpKind::Copy { to, from: Operand::Unknown }));
        }
        if api.is_some_and(|api| self.spell_out(api, written, receiver, &args))
            || api.is_none() && self.spell_out_status(path, written, receiver)
        {
            return;
        }
        let mut is_bound = false;
        if let (None, Some(dest)) = (api, &written.dest) {
            if let Some((value, is_pure)) = self.mir.getter(written) {
                self.assign(dest, value);
                is_bound = true;
                if is_pure {
                    return;
                }
            } else if matches!(written.callee, Callee::Construct { .. } | Callee::Named(_))
                && self.plain_construction(written, dest, &args)
            {
                return;
            }
        }
        let is_guard =
            self.mir.language == Language::Rust && args.is_empty() && api.is_some_and(|it| it.is(Role::Locks));
        let dest = written.dest.as_ref().filter(|_| !is_guard && !is_bound).map(|dest| self.dest(dest));
        let (name, returns) = self.bound(path);
        let is_vendor = match api {
            Some(api) => self.mir.models.is_vendor_call(&path) || self.mir.models.is_vendor_call(&api.name),
            None => self.mir.is_vendors(path, name, &written.callee),
        };
        self.emit_call(Call { dest, name, receiver, returns, is_vendor, ..Call::new(written, path, args, api) });
    }

    /// Calls the closure that is a call's argument.
    fn run_closure(&mut self, written: &'a ir::Call) {
        let args = written.args.iter().map(|argument| self.mir.operand(&argument.value)).collect();
        let path = if let Callee::Method(_, name) = written.callee { name } else { Name::default() };
        self.emit(OpKind::Call(Box::new(Call::new(written, path, args, self.mir.modelled(written)))));
    }

    /// A check macro that names its argument again while reporting a failure is not taken to acquire or release twice.
    fn is_repeated(&self, path: Name, args: &[Operand]) -> bool {
        let mut since = self.mir.ops.iter().rev().take_while(|op| op.span.end >= self.span.start);
        let same = |op: &Op| {
            op.span == self.span && op.call().is_some_and(|call| call.path == path && call.args.len() == args.len())
        };
        self.mir.language == Language::C
            && since.by_ref().take(256).any(same)
            && self.mir.program.snippet(self.span).starts_with(path.as_str())
    }

    /// Where an assignment goes. In `f(i) = x` that is a place that only `f` knows.
    fn dest(&self, place: &Place) -> AccessPath {
        let path = self.mir.path(place);
        let mut in_block = self.mir.ops.iter().rev().take_while(|op| op.block == self.block);
        let called = path.is_bare()
            && self.mir.is_temporary(&path)
            && in_block.any(|op| op.call().is_some_and(|call| call.dest == Some(path)));
        if called { AccessPath::new(Base::Opaque) } else { path }
    }

    /// A conversion, or a record or array that has no constructor to run.
    fn plain_construction(&mut self, written: &'a ir::Call, dest: &Place, args: &[Operand]) -> bool {
        let mir = &self.mir;
        let candidate =
            matches!(written.callee, Callee::Construct { .. }) || mir.language == Language::Rust || args.len() == 1;
        if !candidate || args.is_empty() || mir.is_far_function(written) {
            return false;
        }
        match mir.resolve(written, 2) {
            Target::Cast => self.assign(dest, args[0]),
            Target::Construct { typed: Some(typed), record, heap: false, constructors } => {
                let copied = |from| mir.type_of(from).and_then(|typed| mir.resolver.record_of(typed)) == record;
                let is_plain = record.is_some_and(|it| mir.resolver.lineage(it).len() == 1) && constructors.is_empty();
                match args {
                    [Operand::Path(from)] if is_plain && copied(from) => self.assign(dest, args[0]),
                    _ if is_plain || typed.ty.array => self.pack(mir.path(dest), Some(typed), &written.args),
                    _ => return false,
                }
            }
            _ => return false,
        }
        true
    }
}

/// Whether a variable that is given a closure is more than a name for it, as `auto` and `std::function` are.
fn is_class(ty: &ir::Type) -> bool {
    !ty.is_unknown() && ty.pointers == 0 && !ty.reference && ty.base_name() != "function"
}
