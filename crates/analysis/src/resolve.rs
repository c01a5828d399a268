//! What names and written types mean: which items they are, and what their elements and fields are.

mod symbols;
mod types;

use std::sync::{Arc, OnceLock};

use gpulint_ir::{Field, FileId, FunctionId, FunctionKind, GlobalId, ItemId, Language, Name, Program, RecordId};
use gpulint_ir::{Span, last_segment};

pub(crate) use types::{Typed, is_scalar};

use crate::bounds::Bounds;
use crate::db::{Memo, Table};
use crate::models::{Api, Models, Trigger};

pub(crate) const LANGUAGES: [Language; 3] = [Language::C, Language::Python, Language::Rust];

/// How far aliases, bases and nested containers are followed.
const DEPTH: usize = 8;

/// A path, with the file and scope that it is written in.
type LookupKey<'a> = (FileId, &'a [Name], Name);

pub(crate) struct Resolver<'a> {
    pub(crate) program: &'a dyn Program,
    pub(crate) models: &'static Models,
    pub(crate) bounds: Bounds,
    items: Memo<LookupKey<'a>, Arc<[ItemId]>>,
    types: Memo<LookupKey<'a>, Arc<[ItemId]>>,
    imports: Memo<(FileId, Name), Arc<[Name]>>,
    in_sight: Memo<(FileId, Name), bool>,
    lineages: Memo<RecordId, Arc<[RecordId]>>,
    members: Table<RecordId, Vec<FunctionId>>,
    kinds: Memo<(RecordId, u8), Vec<FunctionId>>,
    records: Memo<FunctionId, Option<RecordId>>,
    methods: Table<RecordId, Vec<(Name, FunctionId)>>,
    namesakes: Table<Name, Vec<FunctionId>>,
    inner_scopes: Memo<RecordId, &'a [Name]>,
    triggers: [OnceLock<Vec<Trigger<'static>>>; LANGUAGES.len()],
    symbols: OnceLock<symbols::Symbols>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(program: &'a dyn Program, models: &'static Models) -> Resolver<'a> {
        let (items, types, imports, in_sight, lineages, members, methods, namesakes, inner_scopes) = Default::default();
        Resolver {
            program,
            models,
            bounds: Bounds::default(),
            items,
            types,
            imports,
            in_sight,
            lineages,
            members,
            kinds: Memo::default(),
            records: Memo::default(),
            methods,
            namesakes,
            inner_scopes,
            triggers: Default::default(),
            symbols: OnceLock::new(),
        }
    }

    pub(crate) fn lookup(&self, file: FileId, scope: &'a [Name], path: Name) -> Arc<[ItemId]> {
        self.items.get((file, scope, path), || self.program.lookup(file, scope, path).into())
    }

    pub(crate) fn lookup_type(&self, file: FileId, scope: &'a [Name], path: Name) -> Arc<[ItemId]> {
        self.types.get((file, scope, path), || self.program.lookup_type(file, scope, path).into())
    }

    pub(crate) fn imported(&self, file: FileId, path: Name) -> Arc<[Name]> {
        self.imports.get((file, path), || self.program.imported(file, path).into())
    }

    pub(crate) fn is_in_sight(&self, file: FileId, path: Name) -> bool {
        self.in_sight.get((file, path), || self.program.is_in_sight(file, path))
    }

    /// Whether a file spells a library's name, which may be a path such as `cuda::core`. Parses nothing.
    pub(crate) fn mentions(&self, file: FileId, library: &str) -> bool {
        let separator = if self.program.language(file) == Language::Python { "." } else { "::" };
        library.split("::").all(|word| self.program.file_names(file, word))
            && (!library.contains(':') || self.program.text(file).contains(&library.replace("::", separator)))
    }

    /// The model of a path as a file means it, through its imports.
    pub(crate) fn model(&self, file: FileId, path: Name) -> Option<&'static Api> {
        let language = self.program.language(file);
        if language == Language::C {
            return self.models.find(language, &path);
        }
        let imported = self.imported(file, path);
        let bound = |full: &Name| self.models.bound(full).and_then(|(name, _)| self.models.find(language, &name));
        let found = imported.iter().find_map(|full| bound(full).or_else(|| self.models.find(language, full)));
        found.or_else(|| self.models.find(language, &path))
    }

    /// The ways in which the program may spell a modelled name.
    pub(crate) fn triggers(&self, language: Language) -> &[Trigger<'static>] {
        self.triggers[language as usize].get_or_init(|| {
            let program = self.program;
            let occurs = |word: &str| !program.files_naming(language, word).is_empty();
            let is_used = (0..program.file_count() as u32).any(|file| program.language(FileId(file)) == language);
            let mut triggers = if is_used { self.models.triggers(language, occurs) } else { Vec::new() };
            if language == Language::Rust {
                triggers.extend(self.symbols.get_or_init(|| symbols::find(program, &triggers)).triggers());
            }
            triggers
        })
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
            let scopes = self.members(record).iter().map(|&id| &self.program.function(id).scope[..]);
            scopes.max_by_key(|scope| scope.len()).unwrap_or(&self.program.record(record).scope)
        });
        Typed::new(&field.ty, record.file, scope)
    }

    pub(crate) fn members(&self, record: RecordId) -> &[FunctionId] {
        self.members.get(record, || self.program.members(record))
    }

    pub(crate) fn members_of_kind(&self, record: RecordId, kind: FunctionKind) -> Vec<FunctionId> {
        let is_of_kind = |&id: &FunctionId| self.program.function(id).kind == kind;
        self.kinds.get((record, kind as u8), || self.members(record).iter().copied().filter(is_of_kind).collect())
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
                all
            });
            let from = &all[all.partition_point(|entry| entry.0.precomputed_hash() < name.precomputed_hash())..];
            from.iter().take_while(|entry| entry.0 == name).map(|entry| entry.1).collect()
        };
        self.lineage(record).iter().map(defined).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// Every C++ method of this name.
    pub(crate) fn methods_named(&self, name: Name) -> &[FunctionId] {
        self.namesakes.get(name, || self.program.methods_named(name))
    }

    /// The methods of this name in the record and in those that derive from it.
    pub(crate) fn overriders(&self, base: RecordId, name: Name) -> Vec<FunctionId> {
        let derives =
            |&id: &FunctionId| self.record_of_function(id).is_some_and(|own| self.lineage(own).contains(&base));
        self.methods_named(name).iter().copied().filter(derives).collect()
    }

    /// The furthest base that declares a virtual method of this name, or else the record itself.
    pub(crate) fn interface(&self, record: RecordId, name: Name) -> RecordId {
        let declares = |&id: &RecordId| self.program.record(id).virtual_methods.contains(&name);
        self.lineage(record).iter().copied().rfind(declares).unwrap_or(record)
    }

    pub(crate) fn is_virtual(&self, id: FunctionId) -> bool {
        let function = self.program.function(id);
        let declares = |&record: &RecordId| self.program.record(record).virtual_methods.contains(&function.name);
        function.is_virtual || self.record_of_function(id).is_some_and(|own| self.lineage(own).iter().any(declares))
    }

    pub(crate) fn record_of_function(&self, id: FunctionId) -> Option<RecordId> {
        let function = self.program.function(id);
        let name = function.record?;
        self.records.get(id, || {
            let outside = function.scope.strip_suffix(&[name]).unwrap_or(&function.scope);
            let records = self.lookup(id.file, outside, name);
            let mut records = records.iter().filter_map(as_record);
            let around = |&record: &RecordId| self.program.record(record).span.contains(function.span);
            records.clone().find(around).or_else(|| records.next())
        })
    }

    pub(crate) fn qualified_name(&self, id: FunctionId) -> String {
        let function = self.program.function(id);
        let separator = if self.program.language(id.file) == Language::Python { "." } else { "::" };
        match function.record {
            Some(record) => format!("{}{separator}{}", last_segment(record), function.name),
            None => function.name.to_string(),
        }
    }

    /// Whether a Rust function that is named after a C call has a convention of its own, and is no plain binding.
    pub(crate) fn has_own_convention(&self, id: FunctionId) -> bool {
        let returns = &self.program.function(id).returns;
        self.program.language(id.file) == Language::Rust
            && returns.base_name().ends_with("Result")
            && !returns.args.is_empty()
    }

    pub(crate) fn name_span(&self, id: FunctionId) -> Span {
        self.program.function(id).name_span
    }

    /// Whether the program ends when this function does.
    pub(crate) fn is_main(&self, id: FunctionId) -> bool {
        let function = self.program.function(id);
        let name = function.name.as_str();
        // A framework's macro that stands for `main`, as in `int APP_MAIN(int argc, char **argv)`.
        let is_macro = || {
            matches!(&function.params[..], [count, words] if count.ty.name == "int" && words.ty.name == "char")
                && function.params[1].ty.pointers == 2 - u8::from(function.params[1].ty.array)
                && !name.contains(char::is_lowercase)
        };
        function.record.is_none()
            && (matches!(name, "main" | "wmain" | "_tmain" | "WinMain" | "wWinMain" | "_tWinMain" | "<module>")
                || is_macro())
    }

    pub(crate) fn functions_of(&self, file: FileId) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.program.items(file).functions.len() as u32).map(move |index| FunctionId { file, index })
    }
}

pub(crate) fn as_record(item: &ItemId) -> Option<RecordId> {
    if let ItemId::Record(id) = item { Some(*id) } else { None }
}

pub(crate) fn as_function(item: &ItemId) -> Option<FunctionId> {
    if let ItemId::Function(id) = item { Some(*id) } else { None }
}

pub(crate) fn as_global(item: &ItemId) -> Option<GlobalId> {
    if let ItemId::Global(id) = item { Some(*id) } else { None }
}
