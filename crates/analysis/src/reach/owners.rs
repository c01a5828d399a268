//! The owners and records that a file reaches.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpulint_ir::{Callee, FileId, FunctionId, Language, Name, RecordId, Storage};
use rustc_hash::FxHashMap;

use super::{Reach, Reached};
use crate::holders::{Owner, Scope};
use crate::ledger::{Shelf, is_scalar};
use crate::naming;
use crate::path::{Base, Path, Val};
use crate::types::{AsItem, Typed};
use crate::view::{Call, Op, OpKind, View};

/// The C++ classes that may release something.
#[derive(Default)]
pub(super) struct Classes<'a> {
    /// For each, the files with releases that define it, in order.
    definers: FxHashMap<&'a str, Vec<FileId>>,
    /// Those that each file names.
    named: FxHashMap<FileId, Vec<&'a str>>,
}

impl<'a> Reach<'_, 'a> {
    /// The shelves that it fills, cleans up or keeps in a lasting variable.
    pub(crate) fn shelves(&self, file: FileId) -> Reached<Shelf> {
        self.shelves.get(file, || {
            let engine = self.engine;
            if !self.survey.has_any(engine.program.language(file)) {
                return Arc::default();
            }
            let mut fillers: BTreeSet<FunctionId> = self.survey.acquirers_in(file).collect();
            fillers.extend(self.functions(file).iter());
            let mut records: BTreeSet<RecordId> = self.kept_records(file).into_iter().collect();
            let declared = engine.program.items(file).records.iter().zip(0..);
            records.extend(declared.filter(|(it, _)| it.has_destructor).map(|(_, index)| RecordId { file, index }));
            let mut owners = BTreeSet::new();
            for id in self.clean_ups(file) {
                records.extend(engine.record_of_function(id).filter(|_| engine.is_clean_up(id)));
                let view = engine.view(id);
                owners.extend(handled(&view, engine.is_clean_up(id)).filter_map(|path| self.owner(&view, &path)));
            }
            fillers.extend(records.into_iter().flat_map(|record| engine.members(record).to_vec()));
            let mut shelves: BTreeSet<Shelf> =
                fillers.iter().flat_map(|&id| self.ledger.shelves_filled_by(id)).collect();
            for owner in owners {
                if !shelves.contains(&Shelf::Scope(owner.scope)) {
                    shelves.extend(self.ledger.shelves_holding(owner, file));
                }
            }
            Arc::new(shelves)
        })
    }

    /// The common case of [`Reach::releasing_records`], told from the record's side so that no namesake is read.
    pub(super) fn names_releaser(&self, file: FileId, record: RecordId) -> bool {
        let (engine, name) = (self.engine, self.engine.program.record(record).name);
        let releases = |&id: &FunctionId| {
            (id.file == file
                || self.classes().definers.get(name.as_str()).is_some_and(|it| it.binary_search(&id.file).is_ok()))
                && engine.program.function(id).record == Some(name)
                && engine.record_of_function(id) == Some(record)
                && engine.functions_in(engine.releasing(Language::C), id.file).contains(&id)
        };
        engine.program.language(file) == Language::C
            && engine.program.file_names(file, &name)
            && engine.members(record).iter().any(releases)
    }

    /// The records that it names, and that have a method which calls a modelled release.
    pub(crate) fn releasing_records(&self, file: FileId) -> Reached<RecordId> {
        self.records.get(file, || {
            let (engine, program) = (self.engine, self.engine.program);
            let releasing = engine.releasing(program.language(file));
            let methods = if program.language(file) == Language::C {
                let Classes { definers, named } = self.classes();
                let named = named.get(&file).into_iter().flatten();
                let definers: BTreeSet<FileId> =
                    named.flat_map(|name| &definers[name]).copied().chain([file]).collect();
                definers.into_iter().flat_map(|definer| engine.functions_in(releasing, definer)).collect()
            } else {
                engine.functions(releasing, |other| other == file || program.may_share(other, file))
            };
            let is_named =
                |id: &FunctionId| program.function(*id).record.is_some_and(|it| program.file_names(file, &it));
            Arc::new(methods.into_iter().filter(is_named).filter_map(|id| engine.record_of_function(id)).collect())
        })
    }

    fn classes(&self) -> &Classes<'a> {
        self.classes.get_or_init(|| {
            let (program, mut classes) = (self.engine.program, Classes::default());
            for definer in self.engine.releasing(Language::C).files() {
                for name in classes_defined(program.text(definer)).collect::<BTreeSet<_>>() {
                    classes.definers.entry(name).or_default().push(definer);
                }
            }
            for &name in classes.definers.keys() {
                for user in program.files_naming(Language::C, name) {
                    classes.named.entry(user).or_default().push(name);
                }
            }
            classes
        })
    }

    /// The records that its global, static and thread-local variables may hold.
    fn kept_records(&self, file: FileId) -> Vec<RecordId> {
        let (engine, items) = (self.engine, self.engine.program.items(file));
        let is_c = engine.program.language(file) == Language::C;
        let any = self.has_thread_storage(file);
        let variables = items.globals.iter().filter(|it| any || is_c && !it.ty.constant && it.ty.pointers == 0);
        let mut types: Vec<Typed> = variables.filter_map(|it| Typed::new(&it.ty, file, &it.scope)).collect();
        for record in items.records.iter().filter(|_| any) {
            let fields = record.fields.iter().filter(|field| field.storage != Storage::Automatic);
            types.extend(fields.filter_map(|field| Typed::new(&field.ty, file, &record.scope)));
        }
        let mut records: Vec<RecordId> = types.into_iter().filter_map(|typed| engine.inner_record(typed)).collect();
        for (id, function) in self.all_functions(file).zip(&items.functions).filter(|_| is_c) {
            let declarations =
                crate::lasting::lasting_declarations(engine.code_of(id)).filter(|it| !it.contains("const "));
            for declaration in declarations {
                let paths = declaration.split(|next: char| !next.is_alphanumeric() && !"_:".contains(next));
                let paths: Vec<&str> = paths.map(|path| path.trim_matches(':')).filter(|it| !it.is_empty()).collect();
                let named = paths[1..paths.len().max(2) - 1]
                    .iter()
                    .filter(|path| !path.starts_with(|first: char| first.is_ascii_digit()))
                    .map(|&path| engine.lookup_type(file, &function.scope, Name::from(path)));
                records.extend(named.filter_map(|items| items.iter().find_map(AsItem::as_record)));
            }
        }
        records
    }

    /// Its functions that may end the life of another file's handle.
    fn clean_ups(&self, file: FileId) -> BTreeSet<FunctionId> {
        let (engine, language) = (self.engine, self.engine.program.language(file));
        let frees = |id| {
            let text = engine.code_of(id);
            let of_field =
                |at: usize| text[at..].split(';').next().is_some_and(|it| it.contains("->") || it.contains('.'));
            language == Language::C
                && ["free", "delete"].iter().any(|word| naming::identifiers(text, word).any(of_field))
        };
        let mut clean_ups: BTreeSet<_> =
            self.all_functions(file).filter(|&id| engine.is_clean_up(id) || frees(id)).collect();
        clean_ups.extend(engine.functions_in(engine.releasing(language), file));
        clean_ups
    }

    /// Leaves out fields of unknown type, which only their name could tie to anything.
    fn owner(&self, view: &View<'a>, path: &Path) -> Option<Owner> {
        let (owner, length) = self.engine.owners(view, path).pop()?;
        let is_likely = match owner.scope {
            Scope::Record(record) => self.engine.field(record, owner.name).is_none_or(|(_, it)| !is_scalar(&it.ty)),
            Scope::Unknown => length == 0 && self.engine.global(view, owner.name).is_some(),
            Scope::File(_) | Scope::Function(..) => true,
        };
        is_likely.then_some(owner)
    }
}

/// The classes whose destructors or clean-ups a C++ text may define: the `T` of `~T()` and of `T::free(…) {`.
fn classes_defined(text: &str) -> impl Iterator<Item = &str> {
    const LONGEST_HEADING: usize = 1000;
    let is_edge = |next: char| !next.is_alphanumeric() && next != '_';
    let heading = move |at: usize| {
        let (name, rest) = text[at..].split_at(text[at..].find(is_edge)?);
        let end = rest.bytes().take(LONGEST_HEADING).find(|byte| b";{".contains(byte));
        (rest.trim_start().starts_with('(') && end != Some(b';')).then_some(name)
    };
    let destroyed = memchr::memchr_iter(b'~', text.as_bytes()).filter_map(move |at| heading(at + 1));
    let qualifying = memchr::memmem::find_iter(text.as_bytes(), "::").filter_map(move |at| {
        let member = heading(at + 2)?;
        text[..at].rsplit(is_edge).next().filter(|&class| class != "std" && naming::suggests_clean_up(member))
    });
    destroyed.chain(qualifying).filter(|name| !name.is_empty())
}

/// The places that a function may release and, if it is a clean-up, those that it tests or empties.
fn handled<'v>(view: &'v View, is_clean_up: bool) -> impl Iterator<Item = Path> + 'v {
    let releases = |call: &Call| {
        call.api.is_some_and(|api| !api.releases.is_empty())
            || matches!(call.written.callee, Callee::Delete)
            || naming::suggests_release(call.name)
    };
    let is_local = |path: &Path| path.as_local().is_some();
    let of_op = move |op: &Op| match &op.kind {
        OpKind::Call(call) if releases(call) => op.inputs().to_vec(),
        OpKind::Copy { to, from: Val::Int(0) }
        | OpKind::Insert { container: to, value: Val::Int(0), .. }
        | OpKind::Evict(to)
            if is_clean_up =>
        {
            vec![*to]
        }
        // A loop over a container releases a copy of each element.
        OpKind::Copy { to, from: Val::Path(from) } if is_clean_up && is_local(to) => vec![*from],
        _ => Vec::new(),
    };
    let tested = view.tests.iter().filter(move |_| is_clean_up).flat_map(|test| test.paths());
    let is_owned = |path: &Path| path.last_field().is_some() || matches!(path.base, Base::Global(_) | Base::Static(..));
    tested.chain(view.ops.iter().flat_map(of_op)).filter(is_owned)
}
