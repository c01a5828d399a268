//! What a call calls.

use gpulint_ir::{Callee, FunctionId, FunctionKind, ItemId, Language, Name, RecordId, UnitId, last_segment};

use super::{Call, View};
use crate::engine::Engine;
use crate::models::{Api, Role};
use crate::naming;
use crate::path::{Base, Path, Step, Val};
use crate::types::{AsItem, Typed};

pub(crate) enum Target<'a> {
    /// Out of sight, or modelled.
    Unknown,
    Functions(Targets),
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

pub(crate) struct Targets {
    pub(crate) functions: Vec<FunctionId>,
    /// False when they are only the methods of that name, because the receiver's type does not settle it.
    pub(crate) certain: bool,
}

/// With more candidates than this, a name says nothing.
const MAX_CANDIDATES: usize = 8;

impl Target<'_> {
    pub(crate) fn functions(&self) -> &[FunctionId] {
        match self {
            Target::Functions(Targets { functions, .. }) | Target::Construct { constructors: functions, .. } => {
                functions
            }
            _ => &[],
        }
    }

    pub(crate) fn certain_functions(&self) -> &[FunctionId] {
        if matches!(self, Target::Functions(Targets { certain: false, .. })) { &[] } else { self.functions() }
    }
}

impl<'a> Engine<'a> {
    pub(crate) fn target<'c>(&self, view: &View<'a>, call: &'c Call<'a>) -> &'c Target<'a> {
        call.target.get_or_init(|| match call.api {
            Some(api) if !api.is(Role::Constructs) => Target::Unknown,
            _ => self.resolve(view, call.written, 4),
        })
    }

    /// The callee as a path, if it is one: `a::f`, or in Python `module.f`.
    pub(super) fn callee_path(&self, view: &View<'a>, callee: &Callee) -> Option<Name> {
        match callee {
            Callee::Named(path) => Some(*path),
            Callee::Construct { ty, .. } => Some(ty.name),
            Callee::Method(receiver, name) if view.language == Language::Python => {
                let module = self.dotted(&self.path(view, receiver))?;
                let root = module.split("::").next().map(Name::from)?;
                let object = self.imported(view.file(), module).is_empty() && self.global(view, root).is_some();
                let imported_object = || self.global(view, module).is_some();
                (!object && !imported_object()).then(|| format!("{module}::{name}").into())
            }
            Callee::Value(operand) => self.dotted(self.value(view, operand).path()?),
            Callee::Method(..) | Callee::Delete => None,
        }
    }

    pub(super) fn modelled(&self, view: &View<'a>, call: &'a gpulint_ir::Call) -> Option<&'a Api> {
        let own = |record: Option<RecordId>, name| record.is_some_and(|record| !self.methods(record, name).is_empty());
        if let Some(path) = self.callee_path(view, &call.callee) {
            let defined =
                || self.lookup(view.file(), &view.function.scope, path).iter().any(|i| i.as_function().is_some());
            return match self.model(view.file(), path) {
                Some(_) if view.language == Language::C && own(view.record, path) => None,
                // Without arguments, `array` is some other library's.
                Some(api)
                    if api.is(Role::Container)
                        && !path.contains(':')
                        && matches!(&call.callee, Callee::Construct { ty, .. } if ty.args.is_empty()) =>
                {
                    None
                }
                Some(api)
                    if api.is(Role::GpuObject) && !self.lookup(view.file(), &view.function.scope, path).is_empty() =>
                {
                    None
                }
                // A Python function named after the C call that it wraps has a convention of its own.
                Some(_) if view.language == Language::Python && defined() && !self.is_bound(view, path) => {
                    self.stub(view, path)
                }
                None => self.models.behind_pointer(last_segment(path)).filter(|_| !defined()),
                found => found,
            };
        }
        let mentions = |library: &str| self.program.file_names(view.file(), library);
        match &call.callee {
            Callee::Method(receiver, name) => {
                let api =
                    self.models.method(view.language, name, mentions).or_else(|| self.models.behind_pointer(name));
                let api =
                    api.or_else(|| self.models.in_table(name).filter(|_| self.is_table_entry(view, receiver, *name)))?;
                let typed = self.type_of(view, &self.path(view, receiver));
                let record = typed.and_then(|typed| self.record_of(typed));
                (!own(record, *name)).then_some(api)
            }
            Callee::Value(operand) => {
                let name = self.symbol(view, self.value(view, operand).path()?);
                self.models.behind_pointer(&name)
            }
            _ => None,
        }
    }

    fn is_table_entry(&self, view: &View<'a>, receiver: &gpulint_ir::Place, name: Name) -> bool {
        let record = self.type_of(view, &self.path(view, receiver)).and_then(|typed| self.inner_record(typed));
        view.language == Language::C && record.is_some_and(|record| self.field(record, name).is_some())
    }

    fn is_bound(&self, view: &View<'a>, path: Name) -> bool {
        self.imported(view.file(), path).iter().any(|full| self.models.bound(full).is_some())
    }

    /// The model, unless the project's function of that name does the acquiring where it can be followed.
    fn stub(&self, view: &View<'a>, path: Name) -> Option<&'a Api> {
        self.model(view.file(), path).filter(|api| !(api.acquires.is_empty() && api.releases.is_empty()))
    }

    pub(super) fn resolve(&self, view: &View<'a>, call: &'a gpulint_ir::Call, depth: usize) -> Target<'a> {
        let arity = call.args.len();
        match &call.callee {
            Callee::Delete => return Target::Delete,
            Callee::Construct { ty, heap } => {
                let member = || self.type_within(view, &self.path(view, call.dest.as_ref()?), depth.checked_sub(1)?);
                return self.construct(view.typed(ty).or_else(member), *heap, arity);
            }
            Callee::Value(operand) => {
                let value = self.value(view, operand);
                if let Val::Closure(unit) = value {
                    return Target::Closure(unit);
                }
                if view.language == Language::Python && value == Val::Path(Path::new(Base::This)) {
                    return self.construct(view.record.map(Typed::of_record), false, arity);
                }
            }
            Callee::Named(name) if view.language == Language::Python && *name == "cls" => {
                return self.construct(view.record.map(Typed::of_record), false, arity);
            }
            _ => {}
        }
        if let Some(path) = self.callee_path(view, &call.callee) {
            if self.model(view.file(), path).is_some_and(|api| api.is(Role::Constructs)) {
                return self.construct(call.type_args.first().and_then(|ty| view.typed(ty)), true, arity);
            }
            return self.resolve_path(view, path, arity);
        }
        match &call.callee {
            Callee::Method(receiver, name) => {
                self.resolve_method(view, &self.path(view, receiver), *name, arity, depth)
            }
            Callee::Value(operand) => match self.value(view, operand) {
                Val::Path(object) => self.resolve_method(view, &object, "operator()".into(), arity, depth),
                _ => Target::Unknown,
            },
            _ => Target::Unknown,
        }
    }

    pub(crate) fn resolve_path(&self, view: &View<'a>, path: Name, arity: usize) -> Target<'a> {
        if let Some(record) = view.record.filter(|_| view.language == Language::C) {
            let methods = self.methods(record, path);
            if !methods.is_empty() {
                return self.overloads(methods, arity, true);
            }
        }
        if view.language == Language::Rust && path == "Self" {
            return self.construct(view.record.map(Typed::of_record), false, arity);
        }
        let items = self.lookup(view.file(), &view.function.scope, path);
        if let Some(record) = items.iter().find_map(AsItem::as_record) {
            return self.construct(Some(Typed::of_record(record)), false, arity);
        }
        if let Some(ItemId::Alias(id)) = items.first() {
            let alias = self.program.alias(*id);
            return self.construct(Typed::new(&alias.ty, id.file, &alias.scope), false, arity);
        }
        self.overloads(items.iter().filter_map(AsItem::as_function).collect(), arity, true)
    }

    fn resolve_method(&self, view: &View<'a>, receiver: &Path, name: Name, arity: usize, depth: usize) -> Target<'a> {
        let typed = self.type_within(view, receiver, depth);
        let record = typed.and_then(|typed| self.inner_record(typed));
        let methods = record.map(|record| self.methods(record, name)).unwrap_or_default();
        if !methods.is_empty() {
            return self.overloads(methods, arity, true);
        }
        let foreign = typed.is_some_and(|typed| record.is_none() && typed.ty.name.contains("::"));
        if view.language != Language::C || foreign || name == "operator()" {
            return Target::Unknown;
        }
        // A pure virtual method, or a receiver whose type is a template parameter.
        let mut namesakes = self.namesakes.get(name, || self.program.methods_named(name).into()).to_vec();
        if record.is_none() && namesakes.len() > 8 * MAX_CANDIDATES {
            return Target::Unknown;
        }
        if let Some(base) = record {
            namesakes.retain(|&id| self.record_of_function(id).is_some_and(|own| self.lineage(own).contains(&base)));
        }
        self.overloads(namesakes, arity, false)
    }

    fn overloads(&self, mut functions: Vec<FunctionId>, arity: usize, certain: bool) -> Target<'a> {
        self.keep_fitting(&mut functions, arity);
        if functions.is_empty() || functions.len() > MAX_CANDIDATES {
            return Target::Unknown;
        }
        Target::Functions(Targets { functions, certain })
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
        let typed = typed.map(|typed| self.unalias(typed));
        if !heap && arity == 1 && typed.is_some_and(|typed| typed.indirect && !typed.ty.array || self.is_raw(typed)) {
            return Target::Cast;
        }
        let record = typed.and_then(|typed| self.record_of(typed));
        let own = |&id: &RecordId| self.members_of_kind(id, FunctionKind::Constructor);
        let lineage = record.map(|record| self.lineage(record)).unwrap_or_default();
        let mut constructors = lineage.iter().map(own).find(|found| !found.is_empty()).unwrap_or_default();
        self.keep_fitting(&mut constructors, arity);
        Target::Construct { typed, heap, record, constructors }
    }

    /// Whether a value of this type is plain data that releases nothing.
    pub(crate) fn is_raw(&self, typed: Typed<'a>) -> bool {
        let typed = self.unalias(typed);
        let name = typed.ty.base_name();
        let spelled_plain = name.starts_with(|first: char| first.is_lowercase()) && !typed.ty.name.contains("::")
            || name.ends_with("_t")
            || name.starts_with("CU")
            || name.len() == 1;
        let owning = naming::ends_with_word(name, &["ptr", "guard", "holder", "owner", "wrapper"]);
        typed.indirect
            || self.is_handle_type(typed)
            || !owning && self.record_of(typed).is_none() && typed.ty.args.is_empty() && spelled_plain
    }

    /// Whether the callee is a plain name that nothing in sight defines. It is then no type, and seldom a getter.
    pub(super) fn is_far_function(&self, view: &View<'a>, call: &gpulint_ir::Call) -> bool {
        let is_method = |name| view.record.is_some_and(|record| !self.methods(record, name).is_empty());
        matches!(call.callee, Callee::Named(path) if !self.is_in_sight(view.file(), path) && !is_method(path))
    }

    /// The place that a function with no other effect returns, as its caller sees it.
    pub(super) fn getter(&self, view: &View<'a>, call: &'a gpulint_ir::Call) -> Option<Val> {
        if call.args.len() > 1 || call.dest.is_none() || matches!(call.callee, Callee::Construct { .. }) {
            return None;
        }
        if !call.args.is_empty() && self.is_far_function(view, call) {
            return None;
        }
        // Only C-family code has static locals for a free function to return.
        if view.language != Language::C && !matches!(call.callee, Callee::Method(..)) {
            return None;
        }
        if let (Callee::Method(receiver, name), Language::C) = (&call.callee, view.language) {
            // Only the receiver's own method will do, and the search for namesakes is long.
            let record = self.inner_record(self.type_within(view, &self.path(view, receiver), 2)?)?;
            self.methods(record, *name).first()?;
        }
        let Target::Functions(Targets { functions, certain: true }) = self.resolve(view, call, 2) else { return None };
        let (value, this) = self.getters.get(functions[0], || self.returned_place(functions[0]))?;
        let receiver = match &call.callee {
            Callee::Method(receiver, _) => self.path(view, receiver),
            _ => Path::new(Base::This),
        };
        let rebase = |path: Path| if this { receiver.join(path.steps()).many_if(path.many) } else { path };
        match value {
            Val::Path(path) => Some(Val::Path(rebase(path))),
            Val::Address(path) => Some(Val::Address(rebase(path))),
            _ => None,
        }
    }

    /// The value, and whether it lies in the receiver.
    fn returned_place(&self, id: FunctionId) -> Option<(Val, bool)> {
        use gpulint_ir::{End, Region};
        const LONGEST_GETTER: u32 = 300;
        let span = self.program.function(id).span;
        if span.end - span.start > LONGEST_GETTER {
            return None;
        }
        let view = self.bare_view(id);
        let [block] = view.graph.order[..] else { return None };
        let block = &view.body.blocks[block];
        let End::Return { value: Some(operand), .. } = &block.end else { return None };
        if block.instrs.iter().any(|instr| instr.region != Region::Once) {
            return None;
        }
        let value = self.value(&view, operand);
        match value.path()? {
            Path { base: Base::This, .. } if matches!(value.path()?.steps().first(), Some(Step::Field(_))) => {
                Some((value, true))
            }
            Path { base: Base::Static(..), .. } => Some((value, false)),
            _ => None,
        }
    }
}
