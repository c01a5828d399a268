//! Sorts acquisitions by the owner that they fill, one group of owners at a time.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gpulint_ir::{FileId, FunctionId, Language, Name, Param, Type};

use crate::engine::Engine;
use crate::fate::Want;
use crate::handles::Life;
use crate::holders::{Owner, Scope, Store};
use crate::memo::Memo;
use crate::naming;
use crate::owners::Holding;
use crate::path::Step;
use crate::survey::Survey;

/// A file this long is better searched through its index than read through for each owner.
const LONG_FILE: usize = 256 << 10;
/// With more files than this that hold an owner's name, it is quicker to start from those that include the owner's.
const COMMON_NAME: usize = 512;

/// Owners that are judged together. What fills them can be found from their names, without walking the whole program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Shelf {
    /// The fields of a record, the globals of a file, or one static local.
    Scope(Scope),
    /// What a file's functions put in owners of unknown type, or in ones that they reach only through a callee.
    File(FileId),
}

pub(crate) type Holdings<'s, 'a> = Arc<[Arc<Holding<'s, 'a>>]>;

pub(crate) struct Ledger<'s, 'a> {
    engine: &'s Engine<'a>,
    survey: &'s Survey<'s, 'a>,
    shelves: Memo<Shelf, Holdings<'s, 'a>>,
    filled: Memo<FunctionId, Holdings<'s, 'a>>,
    namers: Memo<(Language, Name), Arc<[FileId]>>,
    fillings: Memo<FileId, Arc<[(Shelf, FunctionId)]>>,
}

impl<'s, 'a> Ledger<'s, 'a> {
    pub(crate) fn new(engine: &'s Engine<'a>, survey: &'s Survey<'s, 'a>) -> Ledger<'s, 'a> {
        Ledger {
            engine,
            survey,
            shelves: Memo::default(),
            filled: Memo::default(),
            namers: Memo::default(),
            fillings: Memo::default(),
        }
    }

    /// Sorted by owner.
    pub(crate) fn on(&self, shelf: Shelf) -> Holdings<'s, 'a> {
        self.shelves.get(shelf, || {
            let mut groups: BTreeMap<_, (Store, Vec<&Life>)> = BTreeMap::new();
            for life in self.fillers(shelf).into_iter().flat_map(|function| self.survey.lives(function)) {
                let registers = Want::from(self.engine.models.resource(life.site.resource).kind) == Want::Registration;
                for store in life.stores.iter().filter(|store| self.shelf_of(life.view.id, store.owner) == shelf) {
                    let key = (store.owner, registers, store.element.filter(|&step| step != Step::Element));
                    groups.entry(key).or_insert((*store, Vec::new())).1.push(life);
                }
            }
            let holding = |(store, lives)| Arc::new(Holding::new(self.engine, shelf, store, lives));
            groups.into_values().map(holding).collect()
        })
    }

    /// The holdings of the same record or file as this one, itself among them.
    pub(crate) fn beside(&self, holding: &Holding) -> Vec<Arc<Holding<'s, 'a>>> {
        let scope = holding.store.owner.scope;
        let mut beside = self.on(Shelf::Scope(scope)).to_vec();
        if holding.shelf != Shelf::Scope(scope) {
            beside.extend(self.on(holding.shelf).iter().filter(|other| other.store.owner.scope == scope).cloned());
        }
        beside
    }

    /// Where a function's handles go, in order.
    pub(crate) fn shelves_filled_by(&self, function: FunctionId) -> Vec<Shelf> {
        let stores = self.survey.lives(function).iter().flat_map(|life| &life.stores);
        let mut shelves: Vec<Shelf> = stores.map(|store| self.shelf_of(function, store.owner)).collect();
        shelves.sort_unstable();
        shelves.dedup();
        shelves
    }

    pub(crate) fn filled_by(&self, function: FunctionId) -> Holdings<'s, 'a> {
        self.filled.get(function, || {
            let holdings = self.shelves_filled_by(function).into_iter().flat_map(|shelf| self.on(shelf).to_vec());
            holdings.filter(|holding| !holding.lives_in(function).is_empty()).collect()
        })
    }

    /// The holding that a life's store is part of.
    pub(crate) fn holding(&self, life: &Life<'a>, store: &Store) -> Option<Arc<Holding<'s, 'a>>> {
        let holdings = self.on(self.shelf_of(life.view.id, store.owner));
        let from = &holdings[holdings.partition_point(|holding| holding.store.owner < store.owner)..];
        let mut owned = from.iter().take_while(|holding| holding.store.owner == store.owner);
        owned.find(|holding| holding.lives_in(life.view.id).iter().any(|known| std::ptr::eq(*known, life))).cloned()
    }

    /// The shelves that may hold an owner which a file names.
    pub(crate) fn shelves_holding(&self, owner: Owner, file: FileId) -> Vec<Shelf> {
        let program = self.engine.program;
        let fillers =
            self.filling(program.language(file), owner, &self.namers(program.language(file), owner.name), |other| {
                match owner.scope.file() {
                    Some(home) => self.sees(other, home),
                    None => other == file || program.may_share(other, file) || program.may_share(file, other),
                }
            });
        let shelves = fillers.into_iter().flat_map(|id| {
            let stores = self.survey.lives(id).iter().flat_map(|life| &life.stores);
            stores.filter(|store| store.owner.may_be(&owner)).map(move |store| self.shelf_of(id, store.owner))
        });
        shelves.collect()
    }

    fn shelf_of(&self, function: FunctionId, owner @ Owner { scope, name }: Owner) -> Shelf {
        let is_found = scope.file().is_some_and(|home| {
            function.file == home
                || self.members(scope).contains(&function)
                || self.sees(function.file, home)
                    && self.fills(function, owner)
                    && self.owner_names(scope).contains(&name)
        });
        if is_found { Shelf::Scope(scope) } else { Shelf::File(function.file) }
    }

    /// Every function that [`Ledger::shelf_of`] could send to the shelf, in order.
    fn fillers(&self, shelf: Shelf) -> BTreeSet<FunctionId> {
        let scope = match shelf {
            Shelf::File(file) => return self.fillers_in(file, shelf).into_iter().collect(),
            Shelf::Scope(scope) => scope,
        };
        let Some(home) = scope.file() else { return BTreeSet::new() };
        let mut fillers: BTreeSet<FunctionId> = self.members(scope).iter().copied().collect();
        fillers.extend(self.fillers_in(home, shelf));
        let (program, includers) = (self.engine.program, OnceCell::new());
        let language = program.language(home);
        let filling = |name| {
            let mut files = self.namers(language, name);
            if language == Language::C && files.len() > COMMON_NAME {
                let includers: &Vec<FileId> = includers.get_or_init(|| program.includers(home));
                files = includers.iter().copied().filter(|file| files.binary_search(file).is_ok()).collect();
            }
            self.filling(language, Owner { scope, name }, &files, |file| file != home && self.sees(file, home))
        };
        fillers.extend(self.owner_names(scope).into_iter().flat_map(filling));
        fillers
    }

    /// The functions of a file that fill the shelf. A file may have thousands of shelves, so it is read once for all.
    fn fillers_in(&self, file: FileId, shelf: Shelf) -> Vec<FunctionId> {
        let all = self.fillings.get(file, || {
            let filled = |id| self.shelves_filled_by(id).into_iter().map(move |shelf| (shelf, id));
            let mut all: Vec<_> = self.survey.acquirers_in(file).flat_map(filled).collect();
            all.sort_unstable();
            all.into()
        });
        let from = &all[all.partition_point(|entry| entry.0 < shelf)..];
        from.iter().take_while(|entry| entry.0 == shelf).map(|entry| entry.1).collect()
    }

    /// The functions that may acquire and may fill an owner of this name, in the files that `within` accepts.
    fn filling(
        &self,
        language: Language,
        owner: Owner,
        files: &[FileId],
        within: impl Fn(FileId) -> bool,
    ) -> Vec<FunctionId> {
        let program = self.engine.program;
        let is_likely = |&file: &FileId| {
            within(file)
                && self.survey.may_acquire_in(file)
                && (language != Language::C
                    || program.text(file).len() > LONG_FILE
                    || self.may_fill(file, program.text(file), owner))
        };
        let files = files.iter().copied().filter(is_likely);
        let functions = files.flat_map(|file| program.functions_holding(file, &[owner.name]));
        functions.filter(|&id| self.fills(id, owner) && self.survey.may_acquire(id)).collect()
    }

    fn namers(&self, language: Language, name: Name) -> Arc<[FileId]> {
        self.namers.get((language, name), || self.engine.program.files_naming(language, &name).into())
    }

    /// Outside C, a far file is read only if it has to do with GPUs or imports the owner's.
    fn sees(&self, file: FileId, home: FileId) -> bool {
        match self.engine.program.language(home) {
            _ if file == home => true,
            Language::C => self.engine.program.includes(file, home),
            Language::Python | Language::Rust => {
                self.survey.is_gpu_file(file) || self.engine.program.may_share(home, file)
            }
        }
    }

    fn fills(&self, function: FunctionId, owner: Owner) -> bool {
        match self.engine.program.language(function.file) {
            Language::C => self.may_fill(function.file, self.engine.code_of(function), owner),
            Language::Python | Language::Rust => self.engine.function_names(function, &owner.name),
        }
    }

    fn may_fill(&self, file: FileId, text: &str, owner: Owner) -> bool {
        let program = self.engine.program;
        let is_filled = |param: &Param| param.ty.reference && !param.ty.constant;
        let takes_reference = |callee: &str| {
            let mut callees = self.survey.definitions(file, callee.into()).to_vec();
            callees.extend(program.functions_named(file, callee.into()));
            callees.into_iter().any(|callee| program.function(callee).params.iter().any(is_filled))
        };
        may_fill(text, owner, &takes_reference)
    }

    fn members(&self, scope: Scope) -> Arc<[FunctionId]> {
        if let Scope::Record(record) = scope { self.engine.members(record) } else { Arc::default() }
    }

    fn owner_names(&self, scope: Scope) -> Vec<Name> {
        let program = self.engine.program;
        match scope {
            Scope::Record(record) => {
                let fields = program.record(record).fields.iter().filter(|field| !is_scalar(&field.ty));
                fields.map(|field| field.name).collect()
            }
            Scope::File(file) => program.items(file).globals.iter().map(|global| global.name).collect(),
            Scope::Function(..) | Scope::Unknown => Vec::new(),
        }
    }
}

/// Whether a variable of this type is too plain to hold a handle.
pub(crate) fn is_scalar(ty: &Type) -> bool {
    ty.pointers == 0 && matches!(ty.base_name(), "int" | "bool" | "size_t" | "usize" | "string" | "float" | "double")
}

/// Whether C-family text may put something into an owner, other than by naming an inherited field.
fn may_fill(text: &str, Owner { scope, name }: Owner, takes_reference: &dyn Fn(&str) -> bool) -> bool {
    let is_selected = |&at: &usize| !matches!(scope, Scope::Record(_)) || text[..at].ends_with(['.', '>']);
    naming::identifiers(text, &name).filter(is_selected).any(|at| {
        let (before, mut after) = (&text[..at], text[at + name.len()..].trim_start());
        while let Some((_, rest)) = after.strip_prefix('[').and_then(|inside| inside.split_once(']')) {
            after = rest.trim_start_matches([']', ' ']);
        }
        let path = |next: char| next.is_alphanumeric() || "_.->[]()* ".contains(next);
        let statement = || before.rsplit([';', '{', '}']).next().unwrap_or_default();
        let makes = |callee: &str| {
            naming::suggests_making(callee)
                && (after.starts_with('+') || naming::looks_constant(callee) || takes_reference(callee))
        };
        let callees = || {
            statement()
                .rsplit('(')
                .skip(1)
                .filter_map(|head| head.rsplit(|next: char| !next.is_alphanumeric() && next != '_').next())
        };
        let method = after.strip_prefix('.').or(after.strip_prefix("->")).unwrap_or_default();
        after.starts_with('=') && !after.starts_with("==")
            || ["push", "insert", "emplace", "try_", "at(", "data(", "back(", "reset("]
                .iter()
                .any(|it| method.starts_with(it))
            || before.trim_end_matches(path).strip_suffix('&').is_some_and(|rest| !rest.ends_with('&'))
            || after.starts_with([',', ')', '+']) && callees().any(makes)
    })
}
