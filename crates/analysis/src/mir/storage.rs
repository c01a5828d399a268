//! Whose duty it is to release what a place holds.

use gpulint_ir::{
    self as ir, Callee, FileId, FunctionId, InstrKind, Language, LocalId, Name, RecordId, Span, Storage, shifts,
};
use gpulint_ir::{UnitId, Value, last_segment};

use super::{AccessPath, Base, Mir, OpKind, Operand, Step, is_positional};
use crate::models::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Duty {
    /// The function's own.
    Local,
    /// The caller's: a result or an out-parameter.
    Caller,
    /// A field's, a global's or a static's.
    Owner,
    /// That of a wrapper that releases it, or of something that cannot be followed.
    Elsewhere,
}

/// A field, global or static that holds handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Owner {
    pub(crate) scope: Scope,
    pub(crate) name: Name,
}

shifts!(Owner {});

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

    pub(crate) fn record(self) -> Option<RecordId> {
        if let Scope::Record(record) = self { Some(record) } else { None }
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
    /// It is the key of a table, which records the handles that others hold.
    pub(crate) is_key: bool,
    /// The variable that it all hangs from, if that lives as long as a thread or the process.
    pub(crate) root: Option<Variable>,
    pub(crate) function: FunctionId,
    pub(crate) span: Span,
}

shifts!(Store { root, span });

impl Store {
    /// Where the handle is, given the path of the owner.
    pub(crate) fn holder(&self, owner: AccessPath) -> AccessPath {
        self.element.map_or(owner, |step| owner.then(step).many_if(step == Step::Element))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variable {
    pub(crate) name: Name,
    pub(crate) storage: Storage,
    pub(crate) declaration: Span,
}

shifts!(Variable { declaration });

impl<'a> Mir<'a> {
    /// `whole` says that the operation which put the handle there assigned the whole of the path's local.
    pub(crate) fn duty(&self, unit: UnitId, path: &AccessPath, whole: bool) -> Duty {
        if self.language == Language::C && self.is_wrapper(path) {
            return Duty::Elsewhere;
        }
        // `let owner: Buffer = raw.into()`.
        let is_converted = |local: LocalId| {
            let declared = self.typed(&self.body.locals[local].ty).filter(|it| !it.is_indirect() && !it.ty.reference);
            declared.and_then(|it| self.resolver.record_of(it)).is_some_and(|it| self.resolver.has_destructor(it))
        };
        if self.language == Language::Rust && path.as_local().is_some_and(is_converted) {
            return Duty::Elsewhere;
        }
        let in_object = path.fields().any(|(position, name)| !self.is_transparent(path, position, name));
        let local = match path.base {
            Base::Spare => return Duty::Local,
            Base::Opaque | Base::Expression(_) => return Duty::Elsewhere,
            Base::This if path.last_field().is_none() => return Duty::Elsewhere,
            Base::This | Base::Global(_) | Base::Static(..) => return Duty::Owner,
            Base::Return => return if in_object { Duty::Owner } else { Duty::Caller },
            Base::Local(local) => local,
        };
        let about = &self.body.locals[local];
        if !self.is_within(about.unit, unit) {
            return if in_object { Duty::Owner } else { Duty::Elsewhere };
        }
        if in_object {
            let is_destroyed = |(position, _)| {
                position > 0
                    && self.record_at(&path.prefix(position)).is_some_and(|it| self.resolver.has_destructor(it))
            };
            // What a field points at is no part of the object.
            let points_out = |length: usize| {
                let field = path.prefix(length);
                self.language == Language::C
                    && matches!(field.steps().last(), Some(Step::Field(_)))
                    && self.type_of(&field).is_some_and(|it| it.is_indirect() && !it.ty.array)
            };
            let is_outside = path.last_field().is_some_and(|(last, _)| (1..=last).any(points_out));
            return if self.is_plain_local_object(local) && !is_outside && !path.fields().any(is_destroyed) {
                Duty::Local
            } else {
                Duty::Owner
            };
        }
        match self.parameter(local) {
            // A ctypes value is filled in place.
            Some(_) if about.ty.reference || !path.is_bare() || self.language == Language::Python && !whole => {
                Duty::Caller
            }
            _ if about.ty.reference && self.language == Language::C => Duty::Elsewhere,
            _ if self.language == Language::Rust
                && !about.ty.reference
                && path.fields().count() == path.steps().len() =>
            {
                Duty::Local
            }
            _ if path.is_bare() || whole || self.is_own_storage(local, 3) => Duty::Local,
            _ => Duty::Elsewhere,
        }
    }

    /// Whether a field is a part of a tuple, or of a newtype that has no `Drop`. Such a value is as good as the handle.
    fn is_transparent(&self, path: &AccessPath, position: usize, field: Name) -> bool {
        is_positional(&field)
            && self.record_at(&path.prefix(position)).is_none_or(|record| !self.resolver.has_destructor(record))
    }

    /// The same element in the owner that a local container was taken from or given to, on some path.
    pub(crate) fn in_owning_container(&self, path: &AccessPath) -> Option<AccessPath> {
        // A C pointer that is chosen from several may point anywhere.
        let is_sole = |&local: &LocalId| self.language != Language::C || self.definitions[local].len() <= 1;
        let local = AccessPath::local(path.base_local().filter(|_| path.is_element()).filter(is_sole)?);
        self.ops_on(local.base).iter().find_map(|&op| match self.ops[op].kind {
            OpKind::Copy { to, from: Operand::Path(from) } if to == local && from.base_local().is_none() => {
                Some(from.join(path.steps()).many_if(true))
            }
            _ => None,
        })
    }

    /// Whether the place is a class or lies behind a smart pointer, and so releases what it is given.
    fn is_wrapper(&self, path: &AccessPath) -> bool {
        let resolver = self.resolver;
        let variable = path.prefix(path.last_field().map_or(0, |(position, _)| position + 1));
        let layers = |path| self.type_of(path).into_iter().flat_map(|typed| resolver.layers(typed));
        let content =
            layers(path).find(|&layer| !resolver.type_is(layer, Role::Container)).or_else(|| layers(&variable).last());
        !matches!(path.steps().last(), Some(Step::Accessor(_)))
            && (layers(&variable).any(|layer| resolver.type_is(layer, Role::SmartPointer))
                || content.is_some_and(|layer| !resolver.is_raw(layer)))
    }

    /// The record of a local that is an object on the stack.
    pub(crate) fn stack_object(&self, local: LocalId) -> Option<RecordId> {
        let typed = self.resolver.unalias(self.type_of(&AccessPath::local(local))?);
        let by_value = !typed.is_indirect() && !typed.ty.reference && !self.body.locals[local].ty.reference;
        self.resolver.record_of(typed).filter(|_| by_value && self.language == Language::C)
    }

    /// A struct on the stack with no destructor: nothing will release its fields unless the function does.
    fn is_plain_local_object(&self, local: LocalId) -> bool {
        let resolver = self.resolver;
        let Some(typed) = self.type_of(&AccessPath::local(local)).map(|typed| resolver.unalias(typed)) else {
            return false;
        };
        let by_value = typed.ty.pointers == 0
            && !typed.ty.reference
            && (!typed.is_indirect() || typed.ty.array)
            && resolver.layers(typed).all(|it| it.ty.pointers == 0 && !resolver.type_is(it, Role::SmartPointer));
        // A C library's parameter struct, whose definition is out of sight.
        let vendor = self.models.is_vendor_call(&typed.ty.name) || typed.ty.name.len() > 1 && resolver.is_raw(typed);
        let is_struct = |record| self.program.record(record).copying == ir::Copying::Implicit;
        (self.language != Language::Python || resolver.inner_record(typed).is_some_and(is_struct))
            && self.parameter(local).is_none()
            && !self.body.locals[local].ty.reference
            && by_value
            && resolver.inner_record(typed).map_or(vendor, |record| !resolver.has_destructor(record))
    }

    /// Whether the elements of a local are storage that the function made itself.
    fn is_own_storage(&self, local: LocalId, depth: usize) -> bool {
        let ty = &self.body.locals[local].ty;
        let is_c = self.language == Language::C;
        if is_c && (ty.array || !ty.is_unknown() && ty.pointers == 0 && !ty.name.ends_with("iterator")) {
            return true;
        }
        self.definitions[local].iter().all(|instr| match &instr.kind {
            InstrKind::Assign(_, Value::Use(ir::Operand::Int(_))) => true,
            InstrKind::Assign(_, Value::Aggregate(..)) => !is_c || self.is_temporary(&AccessPath::local(local)),
            InstrKind::Assign(_, Value::Arithmetic(..)) => !is_c,
            InstrKind::Call(call)
                if self.modelled(call).is_some_and(|api| api.is(Role::Pairs) || api.alias.is_some() && !is_c) =>
            {
                true
            }
            InstrKind::Assign(_, Value::Use(ir::Operand::Place(from))) => from.as_local().is_some_and(|from| {
                depth > 0 && self.is_temporary(&AccessPath::local(from)) && self.is_own_storage(from, depth - 1)
            }),
            InstrKind::Call(call) => match &call.callee {
                Callee::Construct { .. } => true,
                Callee::Named(name) => {
                    let qualifier = name.rsplit_once("::").map_or(*name, |(outer, _)| outer.into());
                    let model = |path| self.resolver.model(self.file(), path);
                    model(*name).is_some_and(|api| !api.acquires.is_empty())
                        || model(qualifier).is_some_and(|api| api.is(Role::Container))
                }
                _ => false,
            },
            _ => false,
        })
    }

    /// The owners along a path, outermost first, each with the number of steps that lead to it.
    pub(crate) fn owners(&self, path: &AccessPath) -> Vec<(Owner, usize)> {
        let base = match path.base {
            Base::Static(function, local) => Some(Owner {
                scope: Scope::Function(function, local),
                name: self.program.body(function).locals[local].name,
            }),
            Base::Global(name) => Some(Owner { scope: self.scope_of_global(name), name: last_segment(name).into() }),
            _ => None,
        };
        let is_owner = |&(position, name): &(usize, Name)| {
            position == 0 && path.base == Base::This || !self.is_transparent(path, position, name)
        };
        let fields = path.fields().filter(is_owner).map(|(position, name)| {
            let declared = self.record_at(&path.prefix(position)).and_then(|record| self.resolver.field(record, name));
            // A C record that the file does not include was found by its name alone.
            let reliable = |record: &RecordId| {
                self.language != Language::C
                    || self.program.includes(self.file(), record.file)
                    || self.program.includes(record.file, self.file())
            };
            let scope = declared.map(|(record, _)| record).filter(reliable).map_or(Scope::Unknown, Scope::Record);
            (Owner { scope, name }, position + 1)
        });
        base.map(|owner| (owner, 0)).into_iter().chain(fields).collect()
    }

    /// The part of a path that is the owner, and whether the types show that it is no namesake.
    pub(crate) fn owner_in(&self, path: &AccessPath, owner: &Owner) -> Option<(AccessPath, bool)> {
        let named = path.fields().any(|(_, name)| name == owner.name)
            || matches!(path.base, Base::Global(name) if name.ends_with(owner.name.as_str()))
            || matches!(path.base, Base::Static(..));
        let may_be = |found: &Owner| {
            found.may_be(owner) || found.name == owner.name && self.is_same_struct(found.scope, owner.scope)
        };
        let (found, length) = named.then(|| self.owners(path))?.into_iter().rfind(|(found, _)| may_be(found))?;
        Some((path.prefix(length), found.scope == owner.scope && found.scope != Scope::Unknown))
    }

    /// A C struct may be written out twice, as in a header and in an amalgamation of the headers.
    fn is_same_struct(&self, one: Scope, other: Scope) -> bool {
        let (Some(one), Some(other), Language::C) = (one.record(), other.record(), self.language) else { return false };
        let fields = |id| self.program.record(id).fields.iter().map(|field| field.name);
        self.program.record(one).name == self.program.record(other).name
            && fields(one).eq(fields(other))
            && self.resolver.members(one).is_empty()
            && self.program.path(one.file).rsplit_once('/').map(|it| it.0)
                == self.program.path(other.file).rsplit_once('/').map(|it| it.0)
    }

    fn scope_of_global(&self, name: Name) -> Scope {
        let class = self.record.filter(|_| self.language == Language::C);
        if let Some((record, _)) = class.and_then(|record| self.resolver.field(record, name)) {
            return Scope::Record(record);
        }
        match self.global(name).map(|id| (id, self.program.global(id))) {
            Some((id, global))
                if !global.is_declaration
                    && (global.internal
                        || id.file == self.file() && !name.contains(':')
                        || self.language != Language::C) =>
            {
                Scope::File(id.file)
            }
            _ => Scope::Unknown,
        }
    }

    pub(crate) fn store(&self, path: &AccessPath, span: Span) -> Option<Store> {
        let (owner, length) = self.owners(path).pop()?;
        let element = path.steps().get(length).copied();
        Some(Store { owner, element, is_key: false, root: self.static_variable(path), function: self.id, span })
    }

    /// The variable along a path that lives as long as a thread or the process.
    pub(crate) fn static_variable(&self, path: &AccessPath) -> Option<Variable> {
        let (resolver, program) = (self.resolver, self.program);
        let per_thread = |length: usize| {
            self.language == Language::Python
                && self.type_of(&path.prefix(length)).is_some_and(|typed| {
                    let bases = resolver.record_of(typed).into_iter().flat_map(|record| resolver.bases(record));
                    std::iter::once(typed).chain(bases).any(|typed| resolver.type_is(typed, Role::ThreadStorage))
                })
        };
        let member = |record, name, length| {
            let (_, field) = resolver.field(record, name)?;
            let storage = if per_thread(length) { Storage::ThreadLocal } else { field.storage };
            (storage != Storage::Automatic).then_some(Variable { name, storage, declaration: field.span })
        };
        match path.base {
            Base::Static(function, local) => {
                let local = &program.body(function).locals[local];
                Some(Variable { name: local.name, storage: local.storage, declaration: local.span })
            }
            Base::Global(name) => self.record.and_then(|record| member(record, name, 0)).or_else(|| {
                let global = program.global(self.global(name)?);
                let threads = per_thread(0) || global.storage == Storage::ThreadLocal;
                let storage = if threads { Storage::ThreadLocal } else { Storage::Static };
                Some(Variable { name: global.name, storage, declaration: global.span })
            }),
            Base::This if per_thread(0) => {
                let record = program.record(self.record?);
                Some(Variable { name: record.name, storage: Storage::ThreadLocal, declaration: record.name_span })
            }
            _ => path
                .fields()
                .find_map(|(position, name)| member(self.record_at(&path.prefix(position))?, name, position + 1)),
        }
    }
}
