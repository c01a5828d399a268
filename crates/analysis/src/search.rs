//! Finds the functions that name a word or a modelled API.

use std::sync::{Arc, OnceLock};

use gpulint_ir::{FileId, FunctionId, Language, Mentions, Name, Span, last_segment};
use rustc_hash::FxHashMap;

use crate::engine::Engine;
use crate::models::{Api, Trigger};
use crate::naming;

/// The files that may name some words. Finding them parses nothing.
#[derive(Clone, Default)]
pub(crate) struct Search(Arc<Mentions>);

impl Search {
    /// In order.
    pub(crate) fn files(&self) -> impl Iterator<Item = FileId> + use<'_> {
        self.0.keys().copied()
    }

    pub(crate) fn holds(&self, file: FileId) -> bool {
        self.0.contains_key(&file)
    }

    pub(crate) fn and(mut self, other: Search) -> Search {
        let mentions = Arc::make_mut(&mut self.0);
        other.0.iter().for_each(|(&file, words)| mentions.entry(file).or_default().extend(words));
        self
    }
}

/// What is worked out once for each language.
#[derive(Default)]
pub(crate) struct Searches<'a> {
    triggers: OnceLock<Vec<Trigger<'a>>>,
    releasing: OnceLock<Search>,
    listing: OnceLock<Search>,
}

impl<'a> Engine<'a> {
    pub(crate) fn search(&self, language: Language, words: &[Name]) -> Search {
        self.search_within(language, words, &|_| true)
    }

    pub(crate) fn search_within(&self, language: Language, words: &[Name], within: &dyn Fn(FileId) -> bool) -> Search {
        Search(Arc::new(self.program.mentions(language, words, within)))
    }

    pub(crate) fn search_in(&self, language: Language, words: &[Name], files: &[FileId]) -> Search {
        Search(Arc::new(self.program.mentions_in(language, words, files)))
    }

    /// For the modelled names that `wanted` picks.
    pub(crate) fn search_models(&self, language: Language, wanted: impl Fn(&Api) -> bool) -> Search {
        let mut by_library: FxHashMap<Option<Name>, Vec<Name>> = FxHashMap::default();
        for trigger in self.triggers(language).iter().filter(|trigger| wanted(trigger.api)) {
            by_library.entry(trigger.library).or_default().push(trigger.word);
        }
        let search = |(library, words): (Option<Name>, Vec<Name>)| {
            let within = |file| library.is_none_or(|library| self.program.file_names(file, &library));
            self.search_within(language, &words, &within)
        };
        by_library.into_iter().map(search).reduce(Search::and).unwrap_or_default()
    }

    /// For the calls that release a GPU resource.
    pub(crate) fn releasing(&self, language: Language) -> &Search {
        let search = || self.search_models(language, |api| self.is_gpu_release(api));
        self.searches[language as usize].releasing.get_or_init(search)
    }

    /// For the calls that list OpenCL devices or platforms.
    pub(crate) fn listing(&self, language: Language) -> &Search {
        self.searches[language as usize].listing.get_or_init(|| self.search_models(language, Api::lists))
    }

    /// In order, from the files that `within` accepts.
    pub(crate) fn functions(&self, search: &Search, within: impl Fn(FileId) -> bool) -> Vec<FunctionId> {
        search.files().filter(|&file| within(file)).flat_map(|file| self.functions_in(search, file)).collect()
    }

    /// The same on all threads. A thread that waits for rayon runs other jobs meanwhile, so the caller must not be
    /// filling a cell that they could wait for.
    pub(crate) fn functions_at_once(&self, search: &Search, within: impl Fn(FileId) -> bool) -> Vec<FunctionId> {
        let files: Vec<FileId> = search.files().filter(|&file| within(file)).collect();
        self.each(&files, |&file| self.functions_in(search, file))
    }

    pub(crate) fn functions_in(&self, search: &Search, file: FileId) -> Vec<FunctionId> {
        let mut functions =
            search.0.get(&file).map(|words| self.program.functions_holding(file, words)).unwrap_or_default();
        functions.retain(|&id| !self.is_binding(id));
        functions
    }

    pub(crate) fn naming(&self, language: Language, words: &[Name]) -> Vec<FunctionId> {
        self.naming_within(language, words, &|_| true)
    }

    pub(crate) fn naming_within(
        &self,
        language: Language,
        words: &[Name],
        within: &dyn Fn(FileId) -> bool,
    ) -> Vec<FunctionId> {
        if words.is_empty() {
            return Vec::new();
        }
        self.functions(&self.search_within(language, words, within), |_| true)
    }

    /// The functions that may use one of the modelled names that `wanted` picks. It searches on all threads.
    pub(crate) fn using(&self, language: Language, wanted: impl Fn(&Api) -> bool) -> Vec<FunctionId> {
        self.functions_at_once(&self.search_models(language, wanted), |_| true)
    }

    /// Whether the file itself spells one of the modelled names that `wanted` picks. Parses nothing.
    pub(crate) fn may_use(&self, file: FileId, wanted: impl Fn(&Api) -> bool) -> bool {
        let names = |word: Name| self.program.file_names(file, last_segment(word));
        let mut triggers = self.triggers(self.program.language(file)).iter();
        triggers.any(|trigger| wanted(trigger.api) && names(trigger.word) && trigger.library.is_none_or(names))
    }

    /// Whether the identifier occurs in the function's own text.
    pub(crate) fn function_names(&self, id: FunctionId, word: &str) -> bool {
        self.program.file_names(id.file, word) && self.code_holds(id, |code| naming::holds_identifier(code, word))
    }

    /// Generated Rust bindings have thousands of functions, each of which only passes on the call that it is named after.
    fn is_binding(&self, id: FunctionId) -> bool {
        let function = self.program.function(id);
        let body = || self.program.snippet(Span { start: function.name_span.end, ..function.span });
        self.program.language(id.file) == Language::Rust
            && function.record.is_none()
            && self.models.is_vendor_call(&function.name)
            && naming::holds_identifier(body(), &function.name)
    }

    fn triggers(&self, language: Language) -> &[Trigger<'a>] {
        self.searches[language as usize].triggers.get_or_init(|| {
            let is_used = (0..self.program.file_count() as u32).any(|id| self.program.language(FileId(id)) == language);
            let occurs = |word: &str| !self.program.files_naming(language, word).is_empty();
            if is_used { self.models.triggers(language, occurs) } else { Vec::new() }
        })
    }
}
