//! Whose duty it is to release what a place holds.

use gpulint_ir::{Callee, FileId, FunctionId, InstrKind, Language, LocalId, Name, Operand, RecordId, Span, Storage};
use gpulint_ir::{UnitId, Value, last_segment};

use crate::engine::Engine;
use crate::models::Role;
use crate::naming;
use crate::path::{Base, Path, Step, Val};
use crate::view::{OpKind, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The function's own.
    Local,
    /// The caller's: a result or an out-parameter.
    Out,
    /// A field's, a global's or a static's.
    Owned,
    /// That of a wrapper that releases it, or of something that cannot be followed.
    Elsewhere,
}

/// A field, global or static that holds handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Owner {
    pub(crate) scope: Scope,
    pub(crate) name: Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    Record(RecordId),
    File(FileId),
    Function(FunctionId, LocalId),
    /// The type or definition is out of sight, so any owner of that name may be meant.
    Unknown,
}

impl Scope {
    /// Where it is declared.
    pub(crate) fn file(self) -> Option<FileId> {
        match self {
            Scope::Record(record) => Some(record.file),
            Scope::File(file) => Some(file),
            Scope::Function(function, _) => Some(function.file),
            Scope::Unknown => None,
        }
    }
}

impl Owner {
    pub(crate) fn may_be(&self, other: &Owner) -> bool {
        self.name == other.name
            && (self.scope == other.scope || self.scope == Scope::Unknown || other.scope == Scope::Unknown)
    }
}

/// A handle put into an owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Store {
    pub(crate) owner: Owner,
    /// Which element it is, when the owner is an array or container.
    pub(crate) element: Option<Step>,
    /// The variable that it all hangs from, if that lives as long as a thread or the process.
    pub(crate) root: Option<Variable>,
    pub(crate) function: FunctionId,
    pub(crate) span: Span,
}

impl Store {
    /// Where the handle is, given the path of the owner.
    pub(crate) fn holder(&self, owner: Path) -> Path {
        self.element.map_or(owner, |step| owner.then(step).many_if(step == Step::Element))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variable {
    pub(crate) name: Name,
    pub(crate) storage: Storage,
    pub(crate) declaration: Span,
}

impl<'a> Engine<'a> {
    /// `whole` says that the operation which put the handle there assigned the whole of the path's local.
    pub(crate) fn standing(&self, view: &View<'a>, unit: UnitId, path: &Path, whole: bool) -> Standing {
        if view.language == Language::C && self.is_wrapper(view, path) {
            return Standing::Elsewhere;
        }
        let in_object = path.fields().any(|(position, name)| {
            !naming::is_positional(name.as_str()) || self.record_at(view, &path.prefix(position)).is_some()
        });
        let local = match path.base {
            Base::Global(name) if name.starts_with('$') => return Standing::Local,
            Base::Global(name) if name.is_empty() => return Standing::Elsewhere,
            Base::This if path.last_field().is_none() => return Standing::Elsewhere,
            Base::This | Base::Global(_) | Base::Static(..) => return Standing::Owned,
            Base::Return => return if in_object { Standing::Owned } else { Standing::Out },
            Base::Local(local) => local,
        };
        let about = &view.body.locals[local];
        if !view.is_within(about.unit, unit) {
            return if in_object { Standing::Owned } else { Standing::Elsewhere };
        }
        if in_object {
            return if self.is_plain_local_object(view, local) { Standing::Local } else { Standing::Owned };
        }
        match view.parameter(local) {
            // A ctypes value is filled in place.
            Some(_) if about.ty.reference || !path.is_bare() || view.language == Language::Python && !whole => {
                Standing::Out
            }
            _ if about.ty.reference && view.language == Language::C => Standing::Elsewhere,
            _ if path.is_bare() || whole || self.is_own_storage(view, local, 3) => Standing::Local,
            _ => Standing::Elsewhere,
        }
    }

    /// The same element in the owner that a local container was taken from, on some path.
    pub(crate) fn owned_origin(&self, view: &View<'a>, path: &Path) -> Option<Path> {
        let local = Path::local(path.base_local().filter(|_| path.is_element() && view.language != Language::C)?);
        view.ops_on(local.base).into_iter().find_map(|op| match view.ops[op].kind {
            OpKind::Copy { to, from: Val::Path(from) } if to == local && from.base_local().is_none() => {
                Some(from.join(path.steps()).many_if(true))
            }
            _ => None,
        })
    }

    /// Whether the place is a class or lies behind a smart pointer, and so releases what it is given.
    fn is_wrapper(&self, view: &View<'a>, path: &Path) -> bool {
        let variable = path.prefix(path.last_field().map_or(0, |(position, _)| position + 1));
        let layers = |path| self.type_of(view, path).into_iter().flat_map(|typed| self.layers(typed));
        let content =
            layers(path).find(|&layer| !self.type_is(layer, Role::Container)).or_else(|| layers(&variable).last());
        layers(&variable).any(|layer| self.type_is(layer, Role::SmartPointer))
            || content.is_some_and(|layer| !self.is_raw(layer))
    }

    fn record_at(&self, view: &View<'a>, path: &Path) -> Option<RecordId> {
        self.inner_record(self.type_of(view, path)?)
    }

    /// A struct on the stack with no destructor: nothing will release its fields unless the function does.
    fn is_plain_local_object(&self, view: &View<'a>, local: LocalId) -> bool {
        let Some(typed) = self.type_of(view, &Path::local(local)).map(|typed| self.unalias(typed)) else {
            return false;
        };
        let by_value = typed.ty.pointers == 0
            && !typed.ty.reference
            && (!typed.indirect || typed.ty.array)
            && !self.type_is(typed, Role::SmartPointer);
        let plain = |record| self.lineage(record).iter().all(|&id| !self.program.record(id).has_destructor);
        // A C library's parameter struct, whose definition is out of sight.
        let vendor = self.models.is_vendor_call(&typed.ty.name) || typed.ty.name.len() > 1 && self.is_raw(typed);
        view.language != Language::Python
            && view.parameter(local).is_none()
            && !view.body.locals[local].ty.reference
            && by_value
            && self.inner_record(typed).map_or(vendor, plain)
    }

    /// Whether the elements of a local are storage that the function made itself.
    fn is_own_storage(&self, view: &View<'a>, local: LocalId, depth: usize) -> bool {
        let ty = &view.body.locals[local].ty;
        if view.language == Language::C
            && (ty.array || !ty.is_unknown() && ty.pointers == 0 && !ty.name.ends_with("iterator"))
        {
            return true;
        }
        view.definitions[local].iter().all(|instr| match &instr.kind {
            InstrKind::Assign(_, Value::Aggregate(..) | Value::Use(Operand::Int(_)) | Value::Arithmetic(..))
                if view.language != Language::C =>
            {
                true
            }
            InstrKind::Assign(_, Value::Use(Operand::Int(_))) => true,
            InstrKind::Assign(_, Value::Use(Operand::Place(from))) => from.as_local().is_some_and(|from| {
                depth > 0 && view.is_temporary(&Path::local(from)) && self.is_own_storage(view, from, depth - 1)
            }),
            InstrKind::Call(call) => match &call.callee {
                Callee::Construct { .. } => true,
                Callee::Named(name) => naming::has_word(
                    last_segment(*name),
                    &["malloc", "calloc", "alloca", "new", "capacity", "list", "dict"],
                ),
                _ => false,
            },
            _ => false,
        })
    }

    /// The owners along a path, outermost first, each with the number of steps that lead to it.
    pub(crate) fn owners(&self, view: &View<'a>, path: &Path) -> Vec<(Owner, usize)> {
        let base = match path.base {
            Base::Static(function, local) => Some(Owner {
                scope: Scope::Function(function, local),
                name: self.program.body(function).locals[local].name,
            }),
            Base::Global(name) => {
                Some(Owner { scope: self.scope_of_global(view, name), name: last_segment(name).into() })
            }
            _ => None,
        };
        let fields = path.fields().map(|(position, name)| {
            let declared = self.record_at(view, &path.prefix(position)).and_then(|record| self.field(record, name));
            // A C record that the file does not include was found by its name alone.
            let reliable =
                |record: &RecordId| view.language != Language::C || self.program.includes(view.file(), record.file);
            let scope = declared.map(|(record, _)| record).filter(reliable).map_or(Scope::Unknown, Scope::Record);
            (Owner { scope, name }, position + 1)
        });
        base.map(|owner| (owner, 0)).into_iter().chain(fields).collect()
    }

    fn scope_of_global(&self, view: &View<'a>, name: Name) -> Scope {
        if let Some((record, _)) =
            view.record.filter(|_| view.language == Language::C).and_then(|record| self.field(record, name))
        {
            return Scope::Record(record);
        }
        match self.global(view, name).map(|id| (id, self.program.global(id))) {
            Some((id, global))
                if !global.is_declaration
                    && (global.internal
                        || id.file == view.file() && !name.contains(':')
                        || view.language != Language::C) =>
            {
                Scope::File(id.file)
            }
            _ => Scope::Unknown,
        }
    }

    pub(crate) fn store(&self, view: &View<'a>, path: &Path, span: Span) -> Option<Store> {
        let (owner, length) = self.owners(view, path).pop()?;
        let element = path.steps().get(length).copied();
        Some(Store { owner, element, root: self.lasting_variable(view, path), function: view.id, span })
    }

    /// The variable along a path that lives as long as a thread or the process.
    pub(crate) fn lasting_variable(&self, view: &View<'a>, path: &Path) -> Option<Variable> {
        let per_thread = |length: usize| {
            view.language == Language::Python
                && self.type_of(view, &path.prefix(length)).is_some_and(|typed| {
                    let bases = self.record_of(typed).into_iter().flat_map(|record| self.bases(record));
                    std::iter::once(typed).chain(bases).any(|typed| self.type_is(typed, Role::ThreadStorage))
                })
        };
        let member = |record, name, length| {
            let (_, field) = self.field(record, name)?;
            let storage = if per_thread(length) { Storage::ThreadLocal } else { field.storage };
            (storage != Storage::Automatic).then_some(Variable { name, storage, declaration: field.span })
        };
        match path.base {
            Base::Static(function, local) => {
                let local = &self.program.body(function).locals[local];
                Some(Variable { name: local.name, storage: local.storage, declaration: local.span })
            }
            Base::Global(name) => view.record.and_then(|record| member(record, name, 0)).or_else(|| {
                let global = self.program.global(self.global(view, name)?);
                let threads = per_thread(0) || global.storage == Storage::ThreadLocal;
                let storage = if threads { Storage::ThreadLocal } else { Storage::Static };
                Some(Variable { name: global.name, storage, declaration: global.span })
            }),
            Base::This if per_thread(0) => {
                let record = self.program.record(view.record?);
                Some(Variable { name: record.name, storage: Storage::ThreadLocal, declaration: record.name_span })
            }
            _ => path
                .fields()
                .find_map(|(position, name)| member(self.record_at(view, &path.prefix(position))?, name, position + 1)),
        }
    }
}
