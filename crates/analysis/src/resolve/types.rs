//! Written types, through their aliases and into their elements.

use std::sync::LazyLock;

use gpulint_ir::{FileId, ItemId, Language, Name, RecordId, Type};

use super::{DEPTH, Resolver, as_record};
use crate::heuristics;
use crate::models::{Api, Role};

/// A type with the place where it was written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Typed<'a> {
    pub(crate) ty: &'a Type,
    pub(crate) file: FileId,
    scope: &'a [Name],
    /// How many pointers and arrays deep the named type lies. Taking an element removes one.
    levels: u8,
    /// Known without a lookup.
    record: Option<RecordId>,
}

static UNWRITTEN: LazyLock<Type> = LazyLock::new(Type::default);

impl<'a> Typed<'a> {
    pub(crate) fn new(ty: &'a Type, file: FileId, scope: &'a [Name]) -> Option<Typed<'a>> {
        let levels = ty.pointers.saturating_add(ty.array.into());
        (!ty.is_unknown()).then_some(Typed { ty, file, scope, levels, record: None })
    }

    pub(crate) fn of_record(record: RecordId) -> Typed<'a> {
        Typed { ty: &UNWRITTEN, file: record.file, scope: &[], levels: 0, record: Some(record) }
    }

    /// Its template arguments.
    pub(crate) fn arguments(self) -> impl Iterator<Item = Typed<'a>> {
        self.ty.args.iter().filter_map(move |ty| Typed::new(ty, self.file, self.scope))
    }

    pub(crate) fn pointee(self) -> Typed<'a> {
        Typed { levels: self.levels.saturating_sub(1), ..self }
    }

    pub(crate) fn pointer(self) -> Typed<'a> {
        Typed { levels: self.levels.saturating_add(1), ..self }
    }

    /// One of its template arguments.
    pub(crate) fn argument(self, position: usize) -> Option<Typed<'a>> {
        Typed::new(self.ty.args.get(position)?, self.file, self.scope)
    }

    /// Whether it is a pointer or an array.
    pub(crate) fn is_indirect(self) -> bool {
        self.levels > 0
    }
}

/// Whether a variable of this type is too plain to hold a handle.
pub(crate) fn is_scalar(ty: &Type) -> bool {
    ty.pointers == 0 && matches!(ty.base_name(), "int" | "bool" | "size_t" | "usize" | "string" | "float" | "double")
}

impl<'a> Resolver<'a> {
    /// The type behind any aliases.
    pub(crate) fn unalias(&self, mut typed: Typed<'a>) -> Typed<'a> {
        for _ in 0..DEPTH {
            // Many a project has a `DeviceBuffer` of its own.
            let is_modelled = || self.type_model(typed).is_some_and(|api| !api.is(Role::GpuObject));
            if typed.record.is_some() || is_modelled() || self.is_handle_type(typed) {
                break;
            }
            let items = self.lookup_type(typed.file, typed.scope, typed.ty.name);
            let mut records = items.iter().filter_map(as_record);
            typed.record =
                records.clone().find(|&id| !self.program.record(id).is_specialisation).or_else(|| records.next());
            let alias = items.iter().find_map(|item| if let ItemId::Alias(id) = item { Some(*id) } else { None });
            let Some(id) = alias.filter(|_| typed.record.is_none() && self.type_model(typed).is_none()) else { break };
            let alias = self.program.alias(id);
            // `type Outcome<T> = Result<T, Error>` gives what its argument is, once it is unwrapped.
            let given = typed.ty.args.first().filter(|_| alias.ty.base_name() == "Result");
            let next = given.map_or_else(
                || Typed::new(&alias.ty, id.file, &alias.scope),
                |ty| Typed::new(ty, typed.file, typed.scope),
            );
            let Some(next) = next else { break };
            typed = Typed { levels: typed.levels.saturating_add(next.levels), ..next };
        }
        typed
    }

    pub(crate) fn is_handle_type(&self, typed: Typed<'a>) -> bool {
        self.models.handle_type(typed.ty.base_name()).is_some()
    }

    fn type_model(&self, typed: Typed<'a>) -> Option<&'static Api> {
        let bare = typed.ty.args.is_empty()
            && !typed.ty.name.contains(':')
            && self.program.language(typed.file) == Language::C;
        self.model(typed.file, typed.ty.name).filter(|api| !(bare && api.is(Role::Container)))
    }

    pub(crate) fn type_is(&self, typed: Typed<'a>, role: Role) -> bool {
        self.type_model(self.unalias(typed)).is_some_and(|api| api.is(role))
    }

    /// The record that the type names or points at.
    pub(crate) fn record_of(&self, typed: Typed<'a>) -> Option<RecordId> {
        self.unalias(typed).record
    }

    pub(crate) fn element(&self, typed: Typed<'a>) -> Option<Typed<'a>> {
        let typed = self.unalias(typed);
        if typed.is_indirect() {
            return Some(typed.pointee());
        }
        let model = self.type_model(typed).filter(|api| api.is(Role::Container) || api.is(Role::SmartPointer))?;
        let part = |ty| Typed::new(ty, typed.file, typed.scope);
        // The parts of a pair share one cell, so the one that could be a handle speaks for it.
        let mut parts = typed.ty.args.iter().filter(|_| model.is(Role::Pairs)).filter_map(part);
        parts
            .find(|&it| it.is_indirect() || self.is_handle_type(it))
            .or_else(|| typed.argument(usize::from(model.is(Role::Keyed))))
    }

    /// The type itself, then its element, and so on inwards.
    pub(crate) fn layers(&self, typed: Typed<'a>) -> impl Iterator<Item = Typed<'a>> {
        let inwards = move |&outer: &Typed<'a>| self.element(outer).map(|inner| self.unalias(inner));
        std::iter::successors(Some(self.unalias(typed)), inwards).take(DEPTH)
    }

    /// The record inside any pointers and containers.
    pub(crate) fn inner_record(&self, typed: Typed<'a>) -> Option<RecordId> {
        self.layers(typed).find_map(|layer| layer.record)
    }

    /// Whether a value of this type is plain data that releases nothing.
    pub(crate) fn is_raw(&self, typed: Typed<'a>) -> bool {
        let typed = self.unalias(typed);
        typed.is_indirect()
            || self.is_handle_type(typed)
            || typed.record.is_none()
                && typed.ty.args.is_empty()
                && heuristics::is_plain_type(&typed.ty.name, typed.ty.base_name())
    }

    /// Whether ending an object of the record runs any code.
    pub(crate) fn has_destructor(&self, record: RecordId) -> bool {
        self.lineage(record).iter().any(|&id| self.program.record(id).has_destructor)
    }
}
