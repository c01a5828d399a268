//! Finds the wrappers round some modelled calls, to any depth, by working up from those calls.

use std::collections::BTreeMap;

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language, Name};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Index, Search, Stage, identifiers};
use crate::db::{Memo, Reads};
use crate::recorder::Watched;
use crate::resolve::LANGUAGES;

/// What each function was found to do for its caller, at each stage of the search.
pub(crate) type Readings<T> = Memo<(Stage, FunctionId), Vec<T>>;

/// The wrappers, each with a list of what it does for its caller.
pub(crate) struct Wrappers<T> {
    found: FxHashMap<FunctionId, (Vec<T>, Reads)>,
    names: FxHashSet<&'static str>,
    /// The files that name a modelled call or a wrapper, each with the functions that may call one, in order.
    users: BTreeMap<FileId, Vec<FunctionId>>,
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
        kept: &Readings<T>,
        seeds: impl Fn(Language) -> Search,
        read: impl Fn(FunctionId, &Wrappers<T>) -> Vec<T> + Sync,
    ) -> Wrappers<T> {
        let (found, names, users, stages) = Default::default();
        let mut all = Wrappers { found, names, users, watched: index.watched.clone(), stages };
        for &language in languages {
            let mut round = Round { in_any_way: seeds(language), as_methods: Search::default() };
            loop {
                let stage = index.stages.current(language);
                let does = |id: FunctionId| match index.program.function(id).kind {
                    // A constant that is another name for the call has the call's model.
                    FunctionKind::Initializer => index.mirs.renamed_call(id).map(|_| Vec::new()),
                    _ => Some(kept.get((stage, id), || read(id, &all))).filter(|does| !does.is_empty()),
                };
                let as_wrapper = |&id: &FunctionId| {
                    let (does, reads) = Reads::of(|| does(id));
                    Vec::from_iter(does.map(|does| (id, (does, reads))))
                };
                let users = round.functions(index);
                let wrappers = index.tasks.each(&users, |id| id.file, as_wrapper);
                let is_fixed = |file: FileId| !index.watched.holds(file);
                let names = Vec::from_iter(
                    wrappers.iter().map(|&(id, _)| (index.program.function(id).name, is_fixed(id.file).then_some(id))),
                );
                let files = Vec::from_iter(round.files().filter(|&file| is_fixed(file)));
                index
                    .stages
                    .advance(language, (names, files, Vec::from_iter(users.iter().filter(|id| is_fixed(id.file)))));
                round.files().for_each(|file| _ = all.users.entry(file).or_default());
                users.into_iter().for_each(|id| all.users.entry(id.file).or_default().push(id));
                let mut new: BTreeMap<Name, Vec<FunctionId>> = BTreeMap::new();
                for (id, does) in wrappers {
                    let name = index.program.function(id).name;
                    if all.found.insert(id, does).is_none() {
                        new.entry(name).or_default().push(id);
                    }
                    all.names.insert(name.as_str());
                }
                if new.is_empty() {
                    break;
                }
                round = Round::above(index, language, &new);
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

    fn consult(&self, file: FileId) {
        if self.watched.holds(file) {
            Reads::ALL_FILES.note();
        }
    }

    pub(crate) fn of(&self, id: FunctionId) -> &[T] {
        self.consult(id.file);
        self.found.get(&id).inspect(|(_, reads)| reads.note()).map_or(&[], |(does, _)| does)
    }

    /// Whether a call of this name is worth resolving.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Those that name a modelled call or a wrapper, in order.
    pub(crate) fn files(&self) -> impl Iterator<Item = FileId> {
        self.watched.files().iter().for_each(|&file| self.consult(file));
        self.users.keys().copied()
    }

    /// The functions that may call one, in order. `None` if the file names none.
    pub(crate) fn users_in(&self, file: FileId) -> Option<&[FunctionId]> {
        self.consult(file);
        self.users.get(&file).map(Vec::as_slice)
    }
}

/// Where one round looks.
struct Round {
    in_any_way: Search,
    /// For the names that only C++ methods have. A method named `free` is no reason to read each `free(p);`.
    as_methods: Search,
}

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

    fn files(&self) -> impl Iterator<Item = FileId> {
        self.in_any_way.files().chain(self.as_methods.files())
    }

    /// In order. It searches on all threads.
    fn functions(&self, index: &Index) -> Vec<FunctionId> {
        let calling = |&(&file, names): &(&FileId, &Vec<Name>)| {
            let mut users = index.functions_in(&self.as_methods, file);
            users.retain(|&user| names.iter().any(|&name| may_call_method(index, user, name)));
            users
        };
        let mut functions = index.tasks.each(&Vec::from_iter(&self.as_methods.0), |it| *it.0, calling);
        functions.extend(index.functions(&self.in_any_way, |_| true));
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
