//! What a call calls. The evidence has one order: a model, then a body in sight, and only then the name.

use gpulint_ir::{
    self as ir, Callee, End, FileId, FunctionId, FunctionKind, InstrKind, ItemId, Language, Name, RecordId,
};
use gpulint_ir::{Region, Root, UnitId, Value, last_segment};
use rustc_hash::FxHashMap;

use super::{AccessPath, Base, Binding, Call, Mir, OpId, Operand, Step};
use crate::bounds;
use crate::models::{Api, Position, Role};
use crate::resolve::{Typed, as_function, as_record};

pub(crate) enum Target<'a> {
    /// Out of sight, or modelled.
    Unknown,
    Functions {
        functions: Vec<FunctionId>,
        /// False when they are only the methods of that name, because the receiver's type does not settle it.
        certain: bool,
    },
    Construct {
        typed: Option<Typed<'a>>,
        heap: bool,
        record: Option<RecordId>,
        constructors: Vec<FunctionId>,
    },
    Closure(UnitId),
    /// A conversion to a type that is no record.
    Cast,
    Delete,
}

/// With more candidates than this, a name says nothing.
const MAX_CANDIDATES: usize = 8;
/// With more than this, none is even compared with the call.
const MAX_NAMESAKES: usize = 1024;
/// A getter is a line or two, and longer functions are spared the lowering.
const LONGEST_GETTER: u32 = 300;

impl Target<'_> {
    pub(crate) fn functions(&self) -> &[FunctionId] {
        match self {
            Target::Functions { functions, .. } | Target::Construct { constructors: functions, .. } => functions,
            _ => &[],
        }
    }

    pub(crate) fn certain_functions(&self) -> &[FunctionId] {
        if matches!(self, Target::Functions { certain: false, .. }) { &[] } else { self.functions() }
    }
}

impl<'a> Mir<'a> {
    pub(crate) fn target<'c>(&self, call: &'c Call<'a>) -> &'c Target<'a> {
        call.target.get_or_init(|| match call.api {
            Some(api) if !api.is(Role::Constructs) => Target::Unknown,
            _ if call.is_vendor => Target::Unknown,
            _ => self.resolve(call.written, 4),
        })
    }

    /// Whether a modelled call is this function, in a project that is itself the library.
    pub(crate) fn is_modelled_as(&self, call: &Call<'a>, function: FunctionId) -> bool {
        self.language != Language::C
            && call.api.is_some()
            && self.resolve(call.written, 4).functions().contains(&function)
    }

    /// The place by which branches know a call's result. One with no arguments is tested as an expression.
    pub(crate) fn tested_result(&self, op: OpId) -> Option<AccessPath> {
        let (block, dest) = (self.ops[op].block, self.ops[op].dest());
        let is_asked = op + 1 == self.ranges[block].end && dest.is_some_and(|it| self.is_temporary(&it));
        let expression = self.test(block).paths().find(|it| matches!(it.base, Base::Expression(_)));
        expression.filter(|_| is_asked && self.ops[op].call().is_some_and(|call| call.args.is_empty())).or(dest)
    }

    /// Whether a call's result goes straight to a method that stops the program on an error, such as `unwrap`.
    pub(crate) fn is_unwrapped(&self, op: OpId) -> bool {
        let result = self.ops[op].call().and_then(|call| call.written.dest.as_ref());
        // `unwrap_or_else(|_| exit(1))`
        let gives_up = |next: &ir::Call| match next.args.first().map(|it| self.operand(&it.value)) {
            Some(Operand::Closure(unit)) => {
                let mut own = self.calls().filter(|&(op, _)| self.unit_of(op) == unit);
                own.any(|(op, call)| call.is(Role::Halts) && self.cfg.guards(self.ops[op].block).is_empty())
            }
            _ => false,
        };
        let unwraps = |instr: &'a ir::Instr| match &instr.kind {
            InstrKind::Call(next @ ir::Call { callee: Callee::Method(receiver, _), .. }) => {
                Some(receiver) == result
                    && (self.modelled(next).is_some_and(|api| api.is(Role::HaltsOnFailure)) || gives_up(next))
            }
            _ => false,
        };
        self.body.blocks[self.ops[op].block].instrs.iter().any(unwraps)
    }

    /// Whether a Rust local goes to a call that skips its destructor, as in `Box::into_raw(Box::new(local))`.
    pub(crate) fn is_forgotten(&self, local: ir::LocalId) -> bool {
        let taker = |local: ir::LocalId, role: Role| {
            let given = ir::Operand::Place(ir::Place::local(local));
            self.body.blocks.iter().flat_map(|block| &block.instrs).find_map(|instr| match &instr.kind {
                InstrKind::Call(call) if call.args.first().is_some_and(|it| it.value == given) => {
                    self.modelled(call).is_some_and(|api| api.is(role)).then_some(call)
                }
                _ => None,
            })
        };
        let boxed = || taker(local, Role::Passes)?.dest.as_ref()?.as_local();
        let is_taken = |local| taker(local, Role::Forgets).is_some();
        self.language == Language::Rust && (is_taken(local) || boxed().is_some_and(is_taken))
    }

    /// Whether the callee has neither a model nor a body, so that its name is all there is to go by.
    pub(crate) fn is_unseen(&self, call: &Call<'a>) -> bool {
        call.api.is_none() && !call.is_vendor && matches!(self.target(call), Target::Unknown)
    }

    /// A library's call stays the library's when some file that this one does not include defines a stub of it.
    pub(super) fn is_vendors(&self, path: Name, name: &str, callee: &Callee) -> bool {
        let is_own = || match callee {
            Callee::Named(_) if self.language == Language::C => {
                let is_method = |record| !self.resolver.methods(record, path).is_empty();
                self.record.is_some_and(is_method) || self.has_own_definition(path)
            }
            _ => !self.lookup(path).is_empty(),
        };
        (self.models.is_vendor_call(&path) || self.models.is_vendor_call(name))
            && !matches!(callee, Callee::Construct { .. })
            && !matches!(callee, Callee::Method(receiver, _) if self.record_at(&self.path(receiver)).is_some_and(|record| !self.resolver.methods(record, name.into()).is_empty()))
            && !is_own()
    }

    /// Projects name helpers as their vendor would, such as `cudaCheck`. A stub names none of its parameters again.
    fn has_own_definition(&self, path: Name) -> bool {
        let does_something = |id: FunctionId| {
            let body = self.program.body(id);
            body.blocks
                .iter()
                .any(|block| !block.instrs.is_empty() || matches!(block.end, End::Throw(_) | End::Branch { .. }))
                && !body.units[0].params.is_empty()
                || self.program.function(id).params.is_empty() && !self.program.function(id).variadic
        };
        self.lookup(path).iter().any(|item| as_function(item).is_none_or(does_something))
    }

    /// The callee as a path, if it is one: `a::f`, or in Python `module.f`.
    pub(super) fn callee_path(&self, callee: &Callee) -> Option<Name> {
        match callee {
            Callee::Named(path) => Some(*path),
            Callee::Construct { ty, .. } => Some(ty.name),
            Callee::Method(receiver, name) if self.language == Language::Python => {
                let module = self.dotted(&self.path(receiver))?;
                let root = module.split("::").next().map(Name::from)?;
                let object = self.resolver.imported(self.file(), module).is_empty() && self.global(root).is_some();
                (!object && self.global(module).is_none()).then(|| format!("{module}::{name}").into())
            }
            Callee::Value(operand) => {
                let path = *self.operand(operand).path()?;
                match path.as_local().and_then(|local| self.bindings[local].as_deref()) {
                    Some(Binding::Pointee(copied)) => self.dotted(copied),
                    _ => self.dotted(&path),
                }
            }
            Callee::Method(..) | Callee::Delete => None,
        }
    }

    pub(super) fn modelled(&self, call: &'a ir::Call) -> Option<&'static Api> {
        let (resolver, models) = (self.resolver, self.models);
        let own = |record: Option<RecordId>, name| record.is_some_and(|it| !resolver.methods(it, name).is_empty());
        if let Some(path) = self.callee_path(&call.callee) {
            let defined = || self.lookup(path).iter().any(|item| as_function(item).is_some());
            // A header may only declare it, and then the library's is meant if the file speaks of that.
            let may_be_librarys = || {
                let library = models.by_arguments(&path, call.args.len()).and_then(Api::library);
                library.is_none_or(|library| resolver.mentions(self.file(), library))
            };
            let fits = |id: FunctionId| {
                self.program.function(id).params.len() == call.args.len()
                    && (self.resolver.is_in_sight(self.file(), path) || !may_be_librarys())
            };
            let has_own_overload = || self.lookup(path).iter().filter_map(as_function).any(fits);
            let by_arguments = || models.by_arguments(&path, call.args.len()).filter(|_| !has_own_overload());
            // The standard `free` takes a pointer and nothing else.
            let is_overloaded = || self.language == Language::C && call.args.len() > 1 && has_own_overload();
            let found = (self.language == Language::C).then(by_arguments).flatten();
            return match found.or_else(|| resolver.model(self.file(), path)) {
                Some(api) if api.is(Role::Swaps) && call.args.len() == 2 => Some(api),
                Some(_) if self.language == Language::C && own(self.record, path) => None,
                Some(api) if !api.is_distinctive() && !api.releases.is_empty() && is_overloaded() => None,
                Some(api)
                    if api.is(Role::Container) && matches!(call.callee, Callee::Named(_)) && has_own_overload() =>
                {
                    None
                }
                // Without arguments, `array` is some other library's.
                Some(api)
                    if api.is(Role::Container)
                        && !path.contains(':')
                        && matches!(&call.callee, Callee::Construct { ty, .. } if ty.args.is_empty()) =>
                {
                    None
                }
                Some(api) if api.is(Role::GpuObject) && !self.lookup(path).is_empty() => None,
                Some(api)
                    if api.is_distinctive()
                        && self.language == Language::Rust
                        && self
                            .lookup(path)
                            .iter()
                            .filter_map(as_function)
                            .any(|id| resolver.has_own_convention(id)) =>
                {
                    None
                }
                // A Python function named after the C call that it wraps has a convention of its own.
                Some(api) if self.language == Language::Python && defined() && !self.is_bound(path) => {
                    api.has_lifetime_effect().then_some(api)
                }
                None => models.behind_pointer(last_segment(path)).filter(|_| !defined()).or_else(|| self.renamed(path)),
                found => found,
            };
        }
        match &call.callee {
            Callee::Method(receiver, name) => {
                let mentions = |library: &str| resolver.mentions(self.file(), library);
                let api = models.method(self.language, name, mentions).filter(|api| api.accepts(call.args.len()));
                // `context.pop()` releases, and `table.pop(key)` is a container's.
                let closes = |api: &Api| api.releases.iter().any(|&(_, at)| at == Position::Receiver);
                let api = if api.is_some_and(closes) && !call.args.is_empty() {
                    models.method(self.language, name, |_| false)
                } else {
                    api
                };
                let api = api.or_else(|| models.behind_pointer(name));
                let is_field = || self.program.text(self.file()).contains(&format!(".{name})("));
                let api = api.or_else(|| {
                    (self.language == Language::Rust).then(|| models.behind_snake_case(name))?.filter(|_| is_field())
                });
                let api = api.or_else(|| self.loaded_into_field(receiver, *name));
                let api = api.or_else(|| models.in_table(name).filter(|_| self.is_table_entry(receiver, *name)))?;
                let record = self.type_of(&self.path(receiver)).and_then(|typed| resolver.record_of(typed));
                let is_typed = |place: &ir::Place| {
                    let typed = self.type_of(&self.path(&ir::Place { root: place.root, projections: [].into() }));
                    let typed = self.type_of(&self.path(place)).into_iter().chain(typed);
                    typed.into_iter().any(|it| it.ty.mentions(&|word| api.types.iter().any(|name| name == word)))
                };
                let is_meant = api.types.is_empty()
                    || call.args.is_empty() && [receiver].into_iter().chain(&call.dest).any(is_typed);
                (is_meant && !own(record, *name)).then_some(api)
            }
            Callee::Value(operand) => {
                let name = self.symbol(self.operand(operand).path()?);
                models
                    .behind_pointer(&name)
                    .or_else(|| models.behind_snake_case(&name).filter(|_| self.language == Language::Rust))
                    .or_else(|| resolver.loaded_as(self.file(), name))
            }
            _ => None,
        }
    }

    /// The call that a constant stands for: `static constexpr auto done = cudaStreamDestroy`.
    fn renamed(&self, path: Name) -> Option<&'static Api> {
        let constants =
            (self.language == Language::C).then(|| self.mirs.renames().get(&last_segment(path).into()))??;
        let in_file = |file| constants.iter().find(|it| it.0 == file).map(|it| it.1);
        let included = || self.resolver.is_in_sight(self.file(), path).then(|| in_file(self.global(path)?.file))?;
        in_file(self.file()).or_else(included)
    }

    /// The vendor's function that a Rust table's field was loaded with, as in `(api.alloc)(…)`.
    fn loaded_into_field(&self, receiver: &ir::Place, name: Name) -> Option<&'static Api> {
        (self.language == Language::Rust && self.resolver.is_loaded(name)).then_some(())?;
        let home = match self.type_of(&self.path(receiver)) {
            Some(table) => self.resolver.field(self.resolver.inner_record(table)?, name)?.0.file,
            None => self.program.text(self.file()).contains(&format!(".{name})(")).then(|| self.file())?,
        };
        self.resolver.loaded_as(home, name)
    }

    fn is_table_entry(&self, receiver: &ir::Place, name: Name) -> bool {
        let record = self.record_at(&self.path(receiver));
        self.language == Language::C && record.is_some_and(|record| self.resolver.field(record, name).is_some())
    }

    fn is_bound(&self, path: Name) -> bool {
        self.resolver.imported(self.file(), path).iter().any(|full| self.models.bound(full).is_some())
    }

    pub(super) fn resolve(&self, call: &'a ir::Call, depth: usize) -> Target<'a> {
        let arity = call.args.len();
        match &call.callee {
            Callee::Delete => return Target::Delete,
            Callee::Construct { ty, heap } => {
                let member = || self.type_within(&self.path(call.dest.as_ref()?), depth.checked_sub(1)?);
                return self.construct(self.typed(ty).or_else(member), *heap, arity);
            }
            Callee::Value(operand) => match self.operand(operand) {
                Operand::Closure(unit) => return Target::Closure(unit),
                Operand::Path(path) if self.language == Language::Python && path == AccessPath::new(Base::This) => {
                    return self.construct(self.record.map(Typed::of_record), false, arity);
                }
                _ => {}
            },
            Callee::Named(name) if self.language == Language::Python && *name == "cls" => {
                return self.construct(self.record.map(Typed::of_record), false, arity);
            }
            _ => {}
        }
        if let Some(path) = self.callee_path(&call.callee) {
            if self.resolver.model(self.file(), path).is_some_and(|api| api.is(Role::Constructs)) {
                return self.construct(call.type_args.first().and_then(|ty| self.typed(ty)), true, arity);
            }
            return self.resolve_path(path, call, depth);
        }
        match &call.callee {
            Callee::Method(receiver, name) if self.is_super(receiver) => self.resolve_inherited(*name, arity),
            Callee::Method(receiver, name) => self.resolve_method(&self.path(receiver), *name, arity, depth),
            Callee::Value(operand) => match self.operand(operand) {
                Operand::Path(object) => self.resolve_method(&object, "operator()".into(), arity, depth),
                _ => Target::Unknown,
            },
            _ => Target::Unknown,
        }
    }

    fn is_super(&self, receiver: &ir::Place) -> bool {
        let is_call = |instr: &&ir::Instr| matches!(&instr.kind, InstrKind::Call(ir::Call { callee: Callee::Named(name), .. }) if *name == "super");
        self.language == Language::Python
            && receiver.as_local().is_some_and(|local| self.definitions[local].iter().any(is_call))
    }

    fn resolve_inherited(&self, name: Name, arity: usize) -> Target<'a> {
        let lineage = self.record.map(|record| self.resolver.lineage(record)).unwrap_or_default();
        let named = |&base: &RecordId| {
            Vec::from_iter(
                self.resolver.members(base).iter().copied().filter(|&id| self.program.function(id).name == name),
            )
        };
        self.overloads(
            lineage.iter().skip(1).map(named).find(|found| !found.is_empty()).unwrap_or_default(),
            arity,
            true,
        )
    }

    fn resolve_path(&self, path: Name, call: &ir::Call, depth: usize) -> Target<'a> {
        let arity = call.args.len();
        if let Some(record) = self.record.filter(|_| self.language == Language::C) {
            let methods = self.resolver.methods(record, path);
            if !methods.is_empty() {
                return self.dispatch(record, methods, arity);
            }
        }
        if self.language == Language::Rust && path == "Self" {
            return self.construct(self.record.map(Typed::of_record), false, arity);
        }
        let items = self.lookup(path);
        if let Some(record) = items.iter().find_map(as_record) {
            return self.construct(Some(Typed::of_record(record)), false, arity);
        }
        if let Some(ItemId::Alias(id)) = items.first() {
            let alias = self.program.alias(*id);
            return self.construct(Typed::new(&alias.ty, id.file, &alias.scope), false, arity);
        }
        if self.resolver.bounds.check(self.id, bounds::OVERLOADS, items.len() > MAX_NAMESAKES) {
            return Target::Unknown;
        }
        let mut functions = Vec::from_iter(items.iter().filter_map(as_function));
        self.keep_closest(&mut functions, call, depth);
        self.overloads(functions, arity, true)
    }

    fn resolve_method(&self, receiver: &AccessPath, name: Name, arity: usize, depth: usize) -> Target<'a> {
        let typed = self.type_within(receiver, depth);
        let record = typed.and_then(|typed| self.resolver.inner_record(typed));
        let methods = record.map(|record| self.resolver.methods(record, name)).unwrap_or_default();
        if let Some(record) = record.filter(|_| !methods.is_empty()) {
            return self.dispatch(record, methods, arity);
        }
        let foreign = typed.is_some_and(|typed| record.is_none() && typed.ty.name.contains("::"));
        if self.language != Language::C || foreign || name == "operator()" {
            return Target::Unknown;
        }
        // A pure virtual method, or a receiver whose type is a template parameter.
        let namesakes = match record {
            Some(base) => self.resolver.overriders(base, name),
            None if self.resolver.methods_named(name).len() > 8 * MAX_CANDIDATES => Vec::new(),
            None => self.resolver.methods_named(name).to_vec(),
        };
        self.overloads(namesakes, arity, false)
    }

    /// A virtual method may be any of its overriders.
    fn dispatch(&self, record: RecordId, mut methods: Vec<FunctionId>, arity: usize) -> Target<'a> {
        if self.resolver.is_virtual(methods[0]) {
            let mut overriders = self.resolver.overriders(record, self.program.function(methods[0]).name);
            overriders.retain(|id| !methods.contains(id));
            methods.extend(overriders);
        }
        self.overloads(methods, arity, true)
    }

    fn overloads(&self, mut functions: Vec<FunctionId>, arity: usize, certain: bool) -> Target<'a> {
        self.keep_fitting(&mut functions, arity);
        if functions.is_empty()
            || self.resolver.bounds.check(self.id, bounds::OVERLOADS, functions.len() > MAX_CANDIDATES)
        {
            return Target::Unknown;
        }
        Target::Functions { functions, certain }
    }

    /// Defaults may be written on a prototype that is out of sight, so longer lists stay when none fits exactly.
    fn keep_fitting(&self, functions: &mut Vec<FunctionId>, arity: usize) {
        let fits = |id: &FunctionId, lenient: bool| {
            let function = self.program.function(*id);
            let required = function.params.iter().filter(|param| !param.has_default).count();
            let explicit_self = usize::from(self.program.language(id.file) != Language::C);
            (lenient || arity >= required) && (function.variadic || arity <= function.params.len() + explicit_self)
        };
        let lenient = !functions.iter().any(|id| fits(id, false));
        functions.retain(|id| fits(id, lenient));
    }

    fn construct(&self, typed: Option<Typed<'a>>, heap: bool, arity: usize) -> Target<'a> {
        let resolver = self.resolver;
        let typed = typed.map(|typed| resolver.unalias(typed));
        if !heap && arity == 1 && typed.is_some_and(|it| it.is_indirect() && !it.ty.array || resolver.is_raw(it)) {
            return Target::Cast;
        }
        let record = typed.and_then(|typed| resolver.record_of(typed));
        let own = |&id: &RecordId| {
            let mut constructors = resolver.members_of_kind(id, FunctionKind::Constructor);
            // A default member initialiser takes no arguments, and would hide that the record has no constructor.
            constructors.retain(|&it| arity == 0 || resolver.field(id, self.program.function(it).name).is_none());
            constructors
        };
        let lineage = record.map(|record| resolver.lineage(record)).unwrap_or_default();
        let mut constructors = lineage.iter().map(own).find(|found| !found.is_empty()).unwrap_or_default();
        self.keep_fitting(&mut constructors, arity);
        Target::Construct { typed, heap, record, constructors }
    }

    /// Whether the callee is a plain name that nothing in sight defines. It is then no type, and seldom a getter.
    pub(super) fn is_far_function(&self, call: &ir::Call) -> bool {
        let is_method = |name| self.record.is_some_and(|record| !self.resolver.methods(record, name).is_empty());
        matches!(call.callee, Callee::Named(path) if !self.resolver.is_in_sight(self.file(), path) && !is_method(path))
    }

    /// The place that a function returns, as its caller sees it, and whether that is all it does.
    pub(super) fn getter(&self, call: &'a ir::Call) -> Option<(Operand, bool)> {
        if call.args.len() > 1 || call.dest.is_none() || matches!(call.callee, Callee::Construct { .. }) {
            return None;
        }
        if !call.args.is_empty() && self.is_far_function(call) {
            return None;
        }
        // Only C-family code has static locals for a free function to return.
        if self.language != Language::C && !matches!(call.callee, Callee::Method(..)) {
            return None;
        }
        if let (Callee::Method(receiver, name), Language::C) = (&call.callee, self.language) {
            // Only the receiver's own method will do, and the search for namesakes is long.
            let record = self.resolver.inner_record(self.type_within(&self.path(receiver), 2)?)?;
            self.resolver.methods(record, *name).first()?;
        }
        let Target::Functions { functions, certain: true } = self.resolve(call, 2) else { return None };
        let (value, is_pure) =
            self.mirs.returned_place(functions[0]).filter(|_| !self.resolver.is_virtual(functions[0]))?;
        let receiver = match &call.callee {
            Callee::Method(receiver, _) => self.path(receiver),
            _ => AccessPath::new(Base::This),
        };
        let rebase = |path: AccessPath| match (path.base, path.steps().split_last(), call.args.first()) {
            (Base::This, Some((Step::Element, whole)), Some(index)) => {
                receiver.join(whole).element(self.subscript(&index.value, 2))
            }
            (Base::This, ..) => receiver.join(path.steps()).many_if(path.many),
            _ => path.many_if(path.many),
        };
        match value {
            Operand::Path(path) => Some((Operand::Path(rebase(path)), is_pure)),
            Operand::Address(path) => Some((Operand::Address(rebase(path)), is_pure)),
            _ => None,
        }
    }
}

impl<'a> super::Mirs<'a> {
    /// The field or static local that a function returns, and whether it does nothing else. A singleton's may do more.
    fn returned_place(&'a self, id: FunctionId) -> Option<(Operand, bool)> {
        self.getters.get(id, || {
            let mir = (self.resolver.program.length(id) <= LONGEST_GETTER).then(|| super::build::unbuilt(self, id))?;
            let [block] = mir.cfg.order[..] else { return None };
            let block = &mir.body.blocks[block];
            let End::Return { value: Some(operand), .. } = &block.end else { return None };
            let value = mir.operand(operand);
            let lasts = match value.path()?.base {
                Base::This => matches!(value.path()?.steps().first(), Some(Step::Field(_))),
                base => matches!(base, Base::Static(..)),
            };
            let is_pure = block.instrs.iter().all(|instr| instr.region == Region::Once);
            let is_singleton = matches!(value.path()?.base, Base::Static(..)) && mir.function.returns.reference;
            (lasts && (is_pure || is_singleton)).then_some((value, is_pure))
        })
    }

    /// The constants that stand for modelled calls. There are seldom any, and then no callee need be looked up as one.
    pub(crate) fn renames(&self) -> &FxHashMap<Name, Vec<(FileId, &'static Api)>> {
        self.renames.get_or_init(|| {
            let (program, models) = (self.resolver.program, self.resolver.models);
            let calls = self.resolver.triggers(Language::C).iter().filter(|it| it.api.is_distinctive());
            let calls = Vec::from_iter(calls.map(|it| it.word));
            let is_candidate = |&id: &FunctionId| {
                program.function(id).kind == FunctionKind::Initializer && program.length(id) <= LONGEST_GETTER
            };
            let mut renames: FxHashMap<Name, Vec<_>> = FxHashMap::default();
            for (file, mut words) in program.mentions(Language::C, &calls, &|_| true) {
                words.retain(|word| models.is_vendor_call(word) && !program.only_calls(file, word));
                for id in program.functions_holding(file, &words).into_iter().filter(is_candidate) {
                    if let Some(api) = self.renamed_call(id) {
                        renames.entry(program.function(id).name).or_default().push((file, api));
                    }
                }
            }
            renames
        })
    }

    /// The modelled call that a global's initialiser names, if that is all it does.
    pub(crate) fn renamed_call(&self, initialiser: FunctionId) -> Option<&'static Api> {
        let (program, models) = (self.resolver.program, self.resolver.models);
        let mut instrs = program.body(initialiser).blocks.iter().flat_map(|block| &block.instrs);
        match (&instrs.next()?.kind, instrs.next()) {
            (InstrKind::Assign(_, Value::Use(ir::Operand::Place(from) | ir::Operand::Address(from))), None) => {
                let Root::Named(name) = from.root else { return None };
                models.find(Language::C, &name).filter(|api| api.is_distinctive())
            }
            _ => None,
        }
    }
}
