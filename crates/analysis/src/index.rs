//! Finds the functions that name a word or a modelled API, without reading the others.
//!
//! These searches are prefilters. They go by identifiers alone and may only over-approximate, so that turning them off
//! changes no finding.

mod call_graph;
mod provenance;
mod stages;
mod upward;

use gpulint_ir::{FileId, FunctionId, Language, Mentions, Name, Program, Span, last_segment};
use rustc_hash::FxHashMap;

pub(crate) use call_graph::{Callers, Point};
pub(crate) use stages::{Stage, Stages};
pub(crate) use upward::{KeptWrappers, Readings, Wrappers};

use crate::db::{Memo, Table};
use crate::mir::Mirs;
use crate::models::{Api, Role, Work};
use crate::parallel::Tasks;
use crate::recorder::Watched;
use crate::resolve::Resolver;

pub(crate) struct Index<'a> {
    pub(crate) mirs: &'a Mirs<'a>,
    pub(crate) resolver: &'a Resolver<'a>,
    program: &'a dyn Program,
    pub(crate) tasks: &'a Tasks,
    pub(crate) stages: &'a Stages,
    watched: &'a Watched,
    /// Off, every search gives every function.
    prefilters: bool,
    callers: Table<FunctionId, Callers<'a>>,
    reaches: Memo<(FunctionId, Role, u8), bool>,
    vendored: Memo<FileId, bool>,
}

/// The files that may name some words. Finding them parses nothing.
#[derive(Clone, Default)]
pub(crate) struct Search(Mentions);

impl Search {
    /// In order.
    pub(crate) fn files(&self) -> impl Iterator<Item = FileId> + use<'_> {
        self.0.keys().copied()
    }

    pub(crate) fn holds(&self, file: FileId) -> bool {
        self.0.contains_key(&file)
    }

    pub(crate) fn and(mut self, other: Search) -> Search {
        other.0.into_iter().for_each(|(file, words)| self.0.entry(file).or_default().extend(words));
        self
    }
}

impl<'a> Index<'a> {
    pub(crate) fn new(
        mirs: &'a Mirs<'a>,
        tasks: &'a Tasks,
        stages: &'a Stages,
        watched: &'a Watched,
        prefilters: bool,
    ) -> Index<'a> {
        let (resolver, (callers, reaches, vendored)) = (mirs.resolver, Default::default());
        Index {
            mirs,
            resolver,
            program: resolver.program,
            tasks,
            stages,
            watched,
            prefilters,
            callers,
            reaches,
            vendored,
        }
    }

    pub(crate) fn has_prefilters(&self) -> bool {
        self.prefilters
    }

    pub(crate) fn files(&self, language: Language) -> impl Iterator<Item = FileId> {
        (0..self.program.file_count() as u32).map(FileId).filter(move |&file| self.program.language(file) == language)
    }

    /// A prefilter for the functions that are worth judging.
    pub(crate) fn candidates(&self, language: Language, words: &[Name]) -> Search {
        self.candidates_within(language, words, &|_| true)
    }

    fn candidates_within(&self, language: Language, words: &[Name], within: &dyn Fn(FileId) -> bool) -> Search {
        match self.prefilters {
            true => Search(self.program.mentions(language, words, within)),
            false => Search(self.files(language).map(|file| (file, Vec::new())).collect()),
        }
    }

    /// The same for the modelled names that `wanted` picks.
    pub(crate) fn using(&self, language: Language, wanted: impl Fn(&Api) -> bool) -> Search {
        let triggers = self.resolver.triggers(language).iter().filter(|trigger| wanted(trigger.api));
        self.spelling(language, triggers.map(|trigger| (trigger.word, trigger.library)))
    }

    /// The same for the `[[work]]` calls that `wanted` picks.
    pub(crate) fn working(&self, language: Language, wanted: impl Fn(&Work) -> bool) -> Search {
        self.spelling(language, self.resolver.models.work_words(language, wanted))
    }

    /// Each word comes with the library that its file must name.
    pub(crate) fn spelling(&self, language: Language, words: impl IntoIterator<Item = (Name, Option<Name>)>) -> Search {
        let mut by_library: FxHashMap<Option<Name>, Vec<Name>> = FxHashMap::default();
        for (word, library) in words {
            by_library.entry(library).or_default().push(word);
        }
        let search = |(library, words): (Option<Name>, Vec<Name>)| {
            let within = |file| library.is_none_or(|library| self.resolver.mentions(file, &library));
            self.candidates_within(language, &words, &within)
        };
        by_library.into_iter().map(search).reduce(Search::and).unwrap_or_default()
    }

    /// What a search finds in one file, in order.
    pub(crate) fn functions_in(&self, search: &Search, file: FileId) -> Vec<FunctionId> {
        let mut functions = match search.0.get(&file) {
            None => Vec::new(),
            Some(words) if self.prefilters => self.program.functions_holding(file, words),
            Some(_) => self.resolver.functions_of(file).collect(),
        };
        functions.retain(|&id| !self.is_binding(id));
        functions
    }

    /// In order, from the files that `within` accepts. It searches on all threads.
    pub(crate) fn functions(&self, search: &Search, within: impl Fn(FileId) -> bool) -> Vec<FunctionId> {
        let files: Vec<FileId> = search.files().filter(|&file| within(file)).collect();
        self.tasks.each(&files, |&file| file, |&file| self.functions_in(search, file))
    }

    /// The functions that name one of the words, in order, from the files that `within` accepts.
    pub(crate) fn naming(
        &self,
        language: Language,
        words: &[Name],
        within: &dyn Fn(FileId) -> bool,
    ) -> Vec<FunctionId> {
        self.program.functions_naming(language, words, within)
    }

    /// The same among a few files, at a cost that does not grow with the project.
    pub(crate) fn naming_in(&self, language: Language, words: &[Name], files: &[FileId]) -> Vec<FunctionId> {
        let mentions = self.program.mentions_in(language, words, files);
        mentions.into_iter().flat_map(|(file, words)| self.program.functions_holding(file, &words)).collect()
    }

    /// Whether any file spells one of the modelled names that `wanted` picks. Parses nothing.
    pub(crate) fn is_used(&self, language: Language, wanted: impl Fn(&Api) -> bool) -> bool {
        let mut triggers = self.resolver.triggers(language).iter().filter(|trigger| wanted(trigger.api));
        triggers.any(|trigger| !self.program.files_naming(language, last_segment(trigger.word)).is_empty())
    }

    /// Whether the file itself spells one of the modelled names that `wanted` picks. Parses nothing.
    pub(crate) fn may_use(&self, file: FileId, wanted: impl Fn(&Api) -> bool) -> bool {
        let names = |word: Name| self.program.file_names(file, last_segment(word));
        let mut triggers = self.resolver.triggers(self.program.language(file)).iter();
        triggers.any(|trigger| {
            wanted(trigger.api)
                && names(trigger.word)
                && trigger.library.is_none_or(|it| self.resolver.mentions(file, &it))
        })
    }

    /// The same for the `[[work]]` calls that `wanted` picks.
    pub(crate) fn may_work(&self, file: FileId, wanted: impl Fn(&Work) -> bool) -> bool {
        let words = self.resolver.models.work_words(self.program.language(file), wanted);
        words.into_iter().any(|(word, _)| self.program.file_names(file, &word))
    }

    /// Whether the identifier occurs in the function's own text.
    pub(crate) fn names(&self, id: FunctionId, word: &str) -> bool {
        self.program.file_names(id.file, word)
            && holds_identifier(self.program.snippet(self.program.function(id).span), word)
    }

    /// Generated Rust bindings have thousands of functions, each of which only passes on the call that it is named after.
    fn is_binding(&self, id: FunctionId) -> bool {
        let function = self.program.function(id);
        let body = || self.program.snippet(Span { start: function.name_span.end, ..function.span });
        self.program.language(id.file) == Language::Rust
            && function.record.is_none()
            && !self.resolver.has_own_convention(id)
            && self.resolver.models.is_vendor_call(&function.name)
            && holds_identifier(body(), &function.name)
    }
}

/// The offsets at which it is a whole identifier.
pub(crate) fn identifiers<'t>(text: &'t str, identifier: &'t str) -> impl Iterator<Item = usize> + 't {
    let is_edge =
        |at: usize| !text.as_bytes().get(at).is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    memchr::memmem::find_iter(text.as_bytes(), identifier)
        .filter(move |&at| is_edge(at.wrapping_sub(1)) && is_edge(at + identifier.len()))
}

fn holds_identifier(text: &str, identifier: &str) -> bool {
    identifiers(text, identifier).next().is_some()
}
