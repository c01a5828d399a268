//! What written types mean: which record they name, and what their elements and fields are.

use std::sync::{Arc, LazyLock};

use gpulint_ir::{Field, FileId, FunctionId, FunctionKind, ItemId, Language, Name, RecordId, Type, last_segment};

use crate::engine::Engine;
use crate::models::{Api, Role};

/// A type with the place where it was written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Typed<'a> {
    pub(crate) ty: &'a Type,
    pub(crate) file: FileId,
    pub(crate) scope: &'a [Name],
    /// It is a pointer or an array. Taking an element clears this.
    pub(crate) indirect: bool,
    /// Known without a lookup.
    record: Option<RecordId>,
}

static UNWRITTEN: LazyLock<Type> = LazyLock::new(Type::default);

/// How far aliases, bases and nested containers are followed.
const DEPTH: usize = 8;

impl<'a> Typed<'a> {
    pub(crate) fn new(ty: &'a Type, file: FileId, scope: &'a [Name]) -> Option<Typed<'a>> {
        (!ty.is_unknown()).then_some(Typed { ty, file, scope, indirect: ty.pointers > 0 || ty.array, record: None })
    }

    pub(crate) fn of_record(record: RecordId) -> Typed<'a> {
        Typed { ty: &UNWRITTEN, file: record.file, scope: &[], indirect: false, record: Some(record) }
    }

    pub(crate) fn pointee(self) -> Typed<'a> {
        Typed { indirect: false, ..self }
    }

    pub(crate) fn pointer(self) -> Typed<'a> {
        Typed { indirect: true, ..self }
    }
}

impl<'a> Engine<'a> {
    pub(crate) fn lookup(&self, file: FileId, scope: &'a [Name], path: Name) -> Arc<[ItemId]> {
        self.lookups.get((file, scope, path), || self.program.lookup(file, scope, path).into())
    }

    pub(crate) fn lookup_type(&self, file: FileId, scope: &'a [Name], path: Name) -> Arc<[ItemId]> {
        self.type_lookups.get((file, scope, path), || self.program.lookup_type(file, scope, path).into())
    }

    pub(crate) fn imported(&self, file: FileId, path: Name) -> Arc<[Name]> {
        self.imports.get((file, path), || self.program.imported(file, path).into())
    }

    pub(crate) fn is_in_sight(&self, file: FileId, path: Name) -> bool {
        self.in_sight.get((file, path), || self.program.is_in_sight(file, path))
    }

    /// The type behind any aliases.
    pub(crate) fn unalias(&self, mut typed: Typed<'a>) -> Typed<'a> {
        for _ in 0..DEPTH {
            if typed.record.is_some() || self.type_model(typed).is_some() || self.is_handle_type(typed) {
                break;
            }
            let items = self.lookup_type(typed.file, typed.scope, typed.ty.name);
            typed.record = items.iter().find_map(|item| item.as_record());
            let alias = items.iter().find_map(|item| if let ItemId::Alias(id) = item { Some(*id) } else { None });
            let Some(id) = alias.filter(|_| typed.record.is_none()) else { break };
            let alias = self.program.alias(id);
            let Some(next) = Typed::new(&alias.ty, id.file, &alias.scope) else { break };
            typed = Typed { indirect: typed.indirect || next.indirect, ..next };
        }
        typed
    }

    pub(crate) fn is_handle_type(&self, typed: Typed<'a>) -> bool {
        self.models.handle_type(typed.ty.base_name()).is_some()
    }

    fn type_model(&self, typed: Typed<'a>) -> Option<&'a Api> {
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
        if typed.indirect {
            return Some(typed.pointee());
        }
        let model = self.type_model(typed).filter(|api| api.is(Role::Container) || api.is(Role::SmartPointer))?;
        let keyed = ["map", "Map", "dict", "Dict", "pair"].iter().any(|ending| model.name.ends_with(ending));
        Typed::new(typed.ty.args.get(usize::from(keyed))?, typed.file, typed.scope)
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

    /// The record and its bases, nearest first.
    pub(crate) fn lineage(&self, record: RecordId) -> Arc<[RecordId]> {
        self.lineages.get(record, || {
            let mut lineage = vec![record];
            let mut next = 0;
            while let Some(&id) = lineage.get(next).filter(|_| next < 2 * DEPTH) {
                for base in self.bases(id).filter_map(|base| self.record_of(base)) {
                    if !lineage.contains(&base) {
                        lineage.push(base);
                    }
                }
                next += 1;
            }
            lineage.into()
        })
    }

    pub(crate) fn bases(&self, id: RecordId) -> impl Iterator<Item = Typed<'a>> + use<'a> {
        let record = self.program.record(id);
        record.bases.iter().filter_map(move |base| Typed::new(base, id.file, &record.scope))
    }

    /// A field with the record that declares it. In Python that is the furthest base to assign it.
    pub(crate) fn field(&self, record: RecordId, name: Name) -> Option<(RecordId, &'a Field)> {
        let declared =
            |&id: &RecordId| Some((id, self.program.record(id).fields.iter().find(|field| field.name == name)?));
        let lineage = self.lineage(record);
        let mut found = lineage.iter().filter_map(declared);
        if self.program.language(record.file) == Language::Python { found.next_back() } else { found.next() }
    }

    pub(crate) fn field_type(&self, record: RecordId, field: &'a Field) -> Option<Typed<'a>> {
        let scope = self.inner_scopes.get(record, || {
            // A member's scope ends with its record, which is what nested names need.
            let own =
                self.members(record).iter().map(|&id| &self.program.function(id).scope[..]).max_by_key(|s| s.len());
            own.unwrap_or(&self.program.record(record).scope)
        });
        Typed::new(&field.ty, record.file, scope)
    }

    pub(crate) fn members(&self, record: RecordId) -> Arc<[FunctionId]> {
        self.members.get(record, || self.program.members(record).into())
    }

    pub(crate) fn members_of_kind(&self, record: RecordId, kind: FunctionKind) -> Vec<FunctionId> {
        self.members(record).iter().copied().filter(|&id| self.program.function(id).kind == kind).collect()
    }

    /// The destructors of the record and its bases.
    pub(crate) fn destructors(&self, record: RecordId) -> Vec<FunctionId> {
        self.lineage(record).iter().flat_map(|&id| self.members_of_kind(id, FunctionKind::Destructor)).collect()
    }

    /// The overloads in the nearest record that defines the name.
    pub(crate) fn methods(&self, record: RecordId, name: Name) -> Vec<FunctionId> {
        let defined = |&id: &RecordId| -> Vec<FunctionId> {
            let all = self.methods.get(id, || {
                // A default member initialiser is a constructor that bears its field's name.
                let keyed = |&member: &FunctionId| {
                    let function = self.program.function(member);
                    (function.kind != FunctionKind::Constructor).then_some((function.name, member))
                };
                let mut all: Vec<_> = self.members(id).iter().filter_map(keyed).collect();
                all.sort_by_key(|(name, _)| name.precomputed_hash());
                all.into()
            });
            let from = &all[all.partition_point(|entry| entry.0.precomputed_hash() < name.precomputed_hash())..];
            from.iter().take_while(|entry| entry.0 == name).map(|entry| entry.1).collect()
        };
        self.lineage(record).iter().map(defined).find(|found| !found.is_empty()).unwrap_or_default()
    }

    pub(crate) fn record_of_function(&self, id: FunctionId) -> Option<RecordId> {
        let function = self.program.function(id);
        let name = function.record?;
        let outside = function.scope.strip_suffix(&[name]).unwrap_or(&function.scope);
        let records = self.lookup(id.file, outside, name);
        let mut records = records.iter().filter_map(|item| item.as_record());
        let around = |&record: &RecordId| self.program.record(record).span.contains(function.span);
        records.clone().find(around).or_else(|| records.next())
    }

    /// The model of a path as a file means it, through its imports.
    pub(crate) fn model(&self, file: FileId, path: Name) -> Option<&'a Api> {
        let language = self.program.language(file);
        if language == Language::C {
            return self.models.find(language, &path);
        }
        let imported = self.imported(file, path);
        let bound = |full: &Name| self.models.bound(full).and_then(|(name, _)| self.models.find(language, &name));
        let found = imported.iter().find_map(|full| bound(full).or_else(|| self.models.find(language, full)));
        found.or_else(|| self.models.find(language, &path))
    }

    pub(crate) fn qualified_name(&self, id: FunctionId) -> String {
        let function = self.program.function(id);
        let separator = if self.program.language(id.file) == Language::Python { "." } else { "::" };
        match function.record {
            Some(record) => format!("{}{separator}{}", last_segment(record), function.name),
            None => function.name.to_string(),
        }
    }
}

pub(crate) trait AsItem {
    fn as_record(&self) -> Option<RecordId>;
    fn as_function(&self) -> Option<FunctionId>;
}

impl AsItem for ItemId {
    fn as_record(&self) -> Option<RecordId> {
        if let ItemId::Record(id) = self { Some(*id) } else { None }
    }

    fn as_function(&self) -> Option<FunctionId> {
        if let ItemId::Function(id) = self { Some(*id) } else { None }
    }
}
