//! Finds the wrappers round some modelled calls, to any depth, by working up from those calls.

use gpulint_ir::{FunctionId, FunctionKind, Language};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Index, Search};
use crate::resolve::LANGUAGES;

/// The wrappers, each with a list of what it does for its caller.
pub(crate) struct Wrappers<T> {
    found: FxHashMap<FunctionId, Vec<T>>,
    names: FxHashSet<&'static str>,
    /// For each language, where a modelled call or a wrapper is named.
    searches: [Search; LANGUAGES.len()],
}

impl<T: Send + Sync> Wrappers<T> {
    /// Each round reads the functions that name a wrapper found in the one before. `read` is given those found so far.
    pub(crate) fn find(
        index: &Index,
        languages: &[Language],
        seeds: impl Fn(Language) -> Search,
        read: impl Fn(FunctionId, &Wrappers<T>) -> Vec<T> + Sync,
    ) -> Wrappers<T> {
        let (found, names, searches) = Default::default();
        let mut all = Wrappers { found, names, searches };
        for &language in languages {
            let mut search = seeds(language);
            loop {
                let as_wrapper = |&id: &FunctionId| match index.program.function(id).kind {
                    // A constant that is another name for the call has the call's model.
                    FunctionKind::Initializer => Vec::from_iter(index.mirs.renamed_call(id).map(|_| (id, Vec::new()))),
                    _ => Vec::from_iter(Some((id, read(id, &all))).filter(|(_, does)| !does.is_empty())),
                };
                let wrappers = index.tasks.each(&index.functions(&search, |_| true), |id| id.file, as_wrapper);
                let searched = &mut all.searches[language as usize];
                *searched = std::mem::take(searched).and(search);
                let mut names = Vec::new();
                for (id, does) in wrappers {
                    let name = index.program.function(id).name;
                    names.extend(all.found.insert(id, does).is_none().then_some(name));
                    all.names.insert(name.as_str());
                }
                if names.is_empty() {
                    break;
                }
                names.sort_unstable();
                names.dedup();
                search = index.candidates(language, &names);
            }
        }
        all
    }

    pub(crate) fn of(&self, id: FunctionId) -> &[T] {
        self.found.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Whether a call of this name is worth resolving.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub(crate) fn search(&self, language: Language) -> &Search {
        &self.searches[language as usize]
    }
}
