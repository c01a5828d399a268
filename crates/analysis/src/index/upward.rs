//! Finds the wrappers round some modelled calls, to any depth, by working up from those calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Name, Shift, shifts};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Index, Search, Stage, identifiers};
use crate::db::{Memo, Reads, Revision};
use crate::recorder::Watched;
use crate::resolve::LANGUAGES;

/// What was found out about each function, at each stage of the search.
pub(crate) type Readings<T> = Memo<(Stage, FunctionId), Vec<T>>;

/// The steps of one search for wrappers.
pub(crate) struct KeptWrappers<T> {
    rounds: Memo<Stage, Arc<Round>>,
    users: Memo<(Stage, FileId), Vec<FunctionId>>,
    readings: Readings<T>,
}

impl<T> Default for KeptWrappers<T> {
    fn default() -> Self {
        KeptWrappers { rounds: Memo::default(), users: Memo::default(), readings: Memo::default() }
    }
}

impl<T: Clone + Shift> KeptWrappers<T> {
    pub(crate) fn revise(&self, revision: &Revision, is_current: &dyn Fn(Stage) -> bool) {
        self.rounds.revise(revision, |&stage| is_current(stage));
        self.users.revise(revision, |key| is_current(key.0));
        self.readings.revise(revision, |key| is_current(key.0));
    }
}

/// The wrappers, each with a list of what it does for its caller.
pub(crate) struct Wrappers<T> {
    found: FxHashMap<FunctionId, (Vec<T>, Reads)>,
    names: FxHashSet<&'static str>,
    /// The files that name a modelled call or a wrapper, each with the functions that may call one, in order.
    users: BTreeMap<FileId, Vec<FunctionId>>,
    /// A stage says nothing of the users in watched files. These are the reads of finding such files, and functions.
    file_reads: Vec<Reads>,
    function_reads: Vec<Reads>,
    watched: Watched,
    /// For each language, the stage at which all were found.
    stages: [Stage; LANGUAGES.len()],
}

impl<T: Clone + Send + Sync> Wrappers<T> {
    /// Each round reads the functions that may call a wrapper found in the one before. `read` is given those found so
    /// far.
    pub(crate) fn find(
        index: &Index,
        languages: &[Language],
        kept: &KeptWrappers<T>,
        seeds: impl Fn(Language) -> Search,
        read: impl Fn(FunctionId, &Wrappers<T>) -> Vec<T> + Sync,
    ) -> Wrappers<T> {
        let (found, names, users, file_reads, function_reads, stages) = Default::default();
        let watched = index.watched.clone();
        let mut all = Wrappers { found, names, users, file_reads, function_reads, watched, stages };
        for &language in languages {
            let mut newest: BTreeMap<Name, Vec<FunctionId>> = BTreeMap::new();
            loop {
                let stage = index.stages.current(language);
                let (round, reads) = kept.rounds.with_reads(stage, || match newest.is_empty() {
                    true => Arc::new(Round { in_any_way: seeds(language), as_methods: Search::default() }),
                    false => Arc::new(Round::above(index, language, &newest)),
                });
                let (files, is_fixed) = (round.files(), |file: FileId| !index.watched.holds(file));
                let users_in = |&file: &FileId| {
                    kept.users.get((stage, file), || {
                        reads.note();
                        round.functions_in(index, file)
                    })
                };
                let (users, function_reads) = Reads::of(|| index.tasks.each(&files, |&file| file, users_in));
                all.function_reads.push(function_reads);
                all.file_reads.push(reads);
                let does = |id: FunctionId| match index.program.function(id).kind {
                    // A constant that is another name for the call has the call's model.
                    FunctionKind::Initializer => index.mirs.renamed_call(id).map(|_| Vec::new()),
                    _ => Some(kept.readings.get((stage, id), || read(id, &all))).filter(|does| !does.is_empty()),
                };
                let as_wrapper = |&id: &FunctionId| {
                    let (does, reads) = Reads::of(|| does(id));
                    Vec::from_iter(does.map(|does| (id, (does, reads))))
                };
                let wrappers = index.tasks.each(&users, |id| id.file, as_wrapper);
                let found = (
                    Vec::from_iter(wrappers.iter().map(|&(id, _)| lasting_name(index, id))),
                    Vec::from_iter(files.iter().filter(|&&file| is_fixed(file))),
                    Vec::from_iter(users.iter().filter(|id| is_fixed(id.file))),
                );
                index.stages.advance(language, found);
                files.into_iter().for_each(|file| _ = all.users.entry(file).or_default());
                users.into_iter().for_each(|id| all.users.entry(id.file).or_default().push(id));
                newest.clear();
                for (id, does) in wrappers {
                    let name = index.program.function(id).name;
                    if all.found.insert(id, does).is_none() {
                        newest.entry(name).or_default().push(id);
                    }
                    all.names.insert(name.as_str());
                }
                if newest.is_empty() {
                    break;
                }
            }
        }
        all.stages = LANGUAGES.map(|language| index.stages.current(language));
        for functions in all.users.values_mut() {
            functions.sort_unstable();
            functions.dedup();
        }
        all
    }

    pub(crate) fn stage(&self, language: Language) -> Stage {
        self.stages[language as usize]
    }

    pub(crate) fn of(&self, id: FunctionId) -> &[T] {
        self.found.get(&id).inspect(|(_, reads)| reads.note()).map_or(&[], |(does, _)| does)
    }

    /// Whether a call of this name is worth resolving.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Those that name a modelled call or a wrapper, in order.
    pub(crate) fn files(&self) -> impl Iterator<Item = FileId> {
        self.file_reads.iter().for_each(Reads::note);
        self.users.keys().copied()
    }

    /// Whether it is one of [`Wrappers::files`].
    pub(crate) fn is_named_in(&self, file: FileId) -> bool {
        if self.watched.holds(file) {
            self.file_reads.iter().for_each(Reads::note);
        }
        self.users.contains_key(&file)
    }

    /// The functions of a file that may call one, in order.
    pub(crate) fn users_in(&self, file: FileId) -> &[FunctionId] {
        if self.watched.holds(file) {
            self.function_reads.iter().for_each(Reads::note);
        }
        if self.is_named_in(file) { &self.users[&file] } else { &[] }
    }

    /// Whether it is one of those. Of its file's functions, that reads only this one.
    pub(crate) fn is_user(&self, id: FunctionId) -> bool {
        self.watched.read_code(id);
        self.is_named_in(id.file) && self.users[&id.file].binary_search(&id).is_ok()
    }
}

/// What tells a function from all others, and stays the same when an edit adds one with another name to its file.
fn lasting_name(index: &Index, id: FunctionId) -> (FileId, Name, usize) {
    let (name, position) = (index.program.function(id).name, id.index as usize);
    let earlier = || index.program.items(id.file).functions[..position].iter().filter(|it| it.name == name).count();
    (id.file, name, if index.watched.holds(id.file) { earlier() } else { position })
}

/// Where one round looks.
#[derive(Clone)]
struct Round {
    in_any_way: Search,
    /// For the names that only C++ methods have. A method named `free` is no reason to read each `free(p);`.
    as_methods: Search,
}

shifts!(Round {});

impl Round {
    /// Where these functions may be called.
    fn above(index: &Index, language: Language, by_name: &BTreeMap<Name, Vec<FunctionId>>) -> Round {
        if language != Language::C || !index.prefilters {
            let in_any_way = index.candidates(language, &Vec::from_iter(by_name.keys().copied()));
            return Round { in_any_way, as_methods: Search::default() };
        }
        let mut round = Round { in_any_way: Search::default(), as_methods: Search::default() };
        for (&name, namesakes) in by_name {
            let homes: Option<Vec<FileId>> = namesakes.iter().map(|&id| private_home(index, id)).collect();
            let sees = |file| homes.as_ref().is_none_or(|all| all.iter().any(|&it| index.program.includes(file, it)));
            let are_methods = namesakes.iter().all(|&id| index.program.function(id).record.is_some());
            for (file, words) in index.program.mentions(language, &[name], &sees) {
                for word in words {
                    // The other words are macros, which may call it in any way.
                    let search =
                        if are_methods && word == name { &mut round.as_methods } else { &mut round.in_any_way };
                    search.0.entry(file).or_default().push(word);
                }
            }
        }
        round
    }

    /// In order.
    fn files(&self) -> Vec<FileId> {
        BTreeSet::from_iter(self.in_any_way.files().chain(self.as_methods.files())).into_iter().collect()
    }

    /// In order.
    fn functions_in(&self, index: &Index, file: FileId) -> Vec<FunctionId> {
        let mut functions = index.functions_in(&self.as_methods, file);
        functions.retain(|&user| self.as_methods.0[&file].iter().any(|&name| may_call_method(index, user, name)));
        functions.extend(index.functions_in(&self.in_any_way, file));
        functions.sort_unstable();
        functions.dedup();
        functions
    }
}

/// The file that a C-family function's callers must include, if it or its class is private to one.
fn private_home(index: &Index, id: FunctionId) -> Option<FileId> {
    let function = index.program.function(id);
    if function.record.is_none() {
        return function.internal.then_some(id.file);
    }
    let home = index.resolver.record_of_function(id)?.file;
    (!index.program.is_header(home) && !index.resolver.is_virtual(id)).then_some(home)
}

/// False if it only writes the name as a plain function's, and its own class has no such method.
fn may_call_method(index: &Index, user: FunctionId, name: Name) -> bool {
    let (text, resolver) = (index.program.code(user), index.resolver);
    let is_plain = |at: usize| {
        text[..at].trim_end().ends_with([';', '{', '}', ')', '='])
            && text[at + name.len()..].trim_start().starts_with('(')
    };
    let is_own = || resolver.record_of_function(user).is_some_and(|it| !resolver.methods(it, name).is_empty());
    identifiers(text, &name).any(|at| !is_plain(at) || is_own())
}
