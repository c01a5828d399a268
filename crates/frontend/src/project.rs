//! A set of files, parsed as they are asked for.

mod edit;
mod search;
pub(crate) mod sources;

use std::sync::{Arc, OnceLock, PoisonError};

use gpulint_ir::{Body, FileId, FunctionId, ItemId, Items, Language, Mentions, Name, Program, RecordId};
use gpulint_ir::{Span, TextTest};
use rayon::prelude::*;

use crate::c::{self, Sought};
use crate::lower::lower;
use crate::module::Modules;
use crate::tree::{Callable, Kind};
use sources::{IndexedFile, SourceFile, Sources};

/// How the project is built.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Modelled API names. They are never expanded as macros, even if the project defines them.
    pub reserved: Vec<Name>,
    /// Macros with their values, as a compiler's `-D` gives them.
    pub defines: Vec<(String, String)>,
    /// Where to look for included files, relative to the project root.
    pub include_folders: Vec<String>,
    /// Whether its Cython is version 3 or later, if its build requirements say.
    pub is_cython_3: Option<bool>,
}

/// How many of the C-family calls that the lexer sees became calls in the IR.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    pub lexed: usize,
    pub lowered: usize,
    pub missed: Vec<Span>,
}

pub struct Project {
    options: Options,
    sources: Arc<Sources>,
    c: c::Family,
    modules: Modules,
    bodies: Vec<OnceLock<Bodies>>,
    digests: Vec<search::Digest>,
}

/// One cell for each function of a file.
type Bodies = Box<[OnceLock<Box<Body>>]>;

/// Stack for translating and lowering a body that is nested as deeply as the front ends allow.
const BODY_STACK: usize = 12 << 20;

impl Project {
    pub fn new(files: Vec<SourceFile>, options: &Options) -> Project {
        Project::of_indexed(files.into_par_iter().map(IndexedFile::from).collect(), options)
    }

    pub fn of_indexed(files: Vec<IndexedFile>, options: &Options) -> Project {
        let sources = Arc::new(Sources::new(files));
        let bodies = sources.files.iter().map(|_| OnceLock::new()).collect();
        Project {
            options: options.clone(),
            c: c::Family::new(Arc::clone(&sources), options),
            modules: Modules::new(Arc::clone(&sources), options.is_cython_3),
            digests: sources.files.iter().map(|_| search::Digest::default()).collect(),
            sources,
            bodies,
        }
    }

    /// The files that were asked for and could not be parsed, wholly or in part, with the reason.
    pub fn skipped(&self) -> Vec<(FileId, String)> {
        self.sources.skipped()
    }

    /// Whether the span starts in an `#if` arm that is not read.
    pub fn drops(&self, span: Span) -> bool {
        self.language(span.file) == Language::C && self.c.drops(span)
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn file(&self, path: &str) -> Option<FileId> {
        self.sources.find(path)
    }

    /// Checks the front end against the lexer, on the C-family calls of these names.
    pub fn coverage(&self, names: &[Name]) -> Coverage {
        self.c.coverage(self, names)
    }

    fn body_cells(&self, file: FileId) -> &Bodies {
        self.bodies[file.0 as usize]
            .get_or_init(|| self.items(file).functions.iter().map(|_| OnceLock::new()).collect())
    }

    fn lower(&self, function: FunctionId) -> Result<Body, String> {
        let callable = match self.language(function.file) {
            Language::C => self.c.callable(function)?,
            Language::Python | Language::Rust => self.modules.callable(function)?,
        };
        Ok(lower(&callable, self.text(function.file)))
    }

    /// Stands in for a body that could not be read: it may do anything to its parameters.
    fn unknown_body(&self, function: FunctionId) -> Body {
        let function = self.function(function);
        let named = function.params.iter().filter(|param| !param.name.is_empty());
        let mentions = named.map(|param| Kind::Name(param.name).at(function.name_span)).collect();
        lower(
            &Callable { params: function.params.clone(), body: Kind::Unknown(mentions).at(function.span) },
            self.text(function.span.file),
        )
    }
}

impl Program for Project {
    fn file_count(&self) -> usize {
        self.sources.files.len()
    }

    fn path(&self, file: FileId) -> &str {
        &self.sources.get(file).path
    }

    fn language(&self, file: FileId) -> Language {
        self.sources.get(file).language
    }

    fn text(&self, file: FileId) -> &str {
        &self.sources.get(file).text
    }

    /// Unlike the text, it has every name whole, since it is searched for them.
    fn snippet(&self, span: Span) -> &str {
        self.sources.text(span.file).get(span.start as usize..span.end as usize).unwrap_or_default()
    }

    fn items(&self, file: FileId) -> &Items {
        match self.language(file) {
            Language::C => self.c.items(file),
            Language::Python | Language::Rust => self.modules.items(file),
        }
    }

    fn body(&self, function: FunctionId) -> &Body {
        self.body_cells(function.file)[function.index as usize].get_or_init(|| {
            let work = || stacker::maybe_grow(BODY_STACK, 2 * BODY_STACK, || self.lower(function));
            Box::new(self.sources.attempt(function.file, work).unwrap_or_else(|| self.unknown_body(function)))
        })
    }

    fn search_text(&self, file: FileId, word: &str, test: TextTest) -> bool {
        test(self, file, word)
    }

    fn file_names(&self, file: FileId, word: &str) -> bool {
        self.sources.words.contains(file, word)
    }

    fn files_naming(&self, language: Language, word: &str) -> Vec<FileId> {
        self.sources.holding(language, word)
    }

    fn files_keeping(&self, language: Language, word: &str) -> Vec<FileId> {
        let mut files = self.files_naming(language, word);
        files.retain(|&file| {
            language != Language::C || c::may_keep(self.sources.text(file), word, self.sources.offsets(file, word))
        });
        files
    }

    fn may_share(&self, file: FileId, user: FileId) -> bool {
        match self.language(file) {
            language if language != self.language(user) => false,
            Language::C => self.c.may_share(file, user),
            Language::Python | Language::Rust => self.modules.may_share(file, user),
        }
    }

    fn mentions(&self, language: Language, words: &[Name], within: &dyn Fn(FileId) -> bool) -> Mentions {
        match language {
            Language::C => self.c_mentions(words, within),
            Language::Python | Language::Rust => self.modules.mentions(language, words, within),
        }
    }

    fn only_calls(&self, file: FileId, word: &str) -> bool {
        let text = self.sources.text(file).as_bytes();
        let is_called = |at: usize| text[at + word.len()..].trim_ascii_start().starts_with(b"(");
        self.sources.offsets(file, word).all(|at| is_called(at) || c::is_commented(&text[..at]))
    }

    fn functions_holding(&self, file: FileId, words: &[Name]) -> Vec<FunctionId> {
        match self.language(file) {
            Language::C => self.c_functions_holding(file, words),
            Language::Python | Language::Rust => self.modules.functions_holding(file, words),
        }
    }

    fn code(&self, function: FunctionId) -> &str {
        let cells = || self.items(function.file).functions.iter().map(|_| OnceLock::new()).collect();
        self.digests[function.file.0 as usize].codes.get_or_init(cells)[function.index as usize].get_or_init(|| {
            gpulint_ir::plain(self.snippet(self.function(function).span), self.language(function.file)).into()
        })
    }

    fn callees(&self, function: FunctionId) -> &[Name] {
        let cells = || self.items(function.file).functions.iter().map(|_| OnceLock::new()).collect();
        self.digests[function.file.0 as usize].made.get_or_init(cells)[function.index as usize]
            .get_or_init(|| self.called_words(function))
    }

    fn may_export(&self, file: FileId, name: Name) -> bool {
        let mut offered = self.digests[file.0 as usize].offered.lock().unwrap_or_else(PoisonError::into_inner);
        *offered.entry(name).or_insert_with(|| self.may_define_function(file, &name))
    }

    fn exported(&self, file: FileId, name: Name) -> Vec<FunctionId> {
        let may_define = self.language(file) != Language::C || !self.c.is_known_to_lack(file, name);
        if may_define && self.may_export(file, name) { self.functions_named(file, name) } else { Vec::new() }
    }

    fn functions_named(&self, file: FileId, name: Name) -> Vec<FunctionId> {
        let function = |item| if let ItemId::Function(id) = item { Some(id) } else { None };
        match self.language(file) {
            Language::C => self.c.named(file, name).filter_map(function).collect(),
            Language::Python | Language::Rust => self.modules.named(file, name).filter_map(function).collect(),
        }
    }

    fn lookup(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId> {
        match self.language(file) {
            Language::C => self.c.lookup(file, scope, path, Sought::Anything),
            Language::Python | Language::Rust => self.modules.lookup(file, scope, path),
        }
    }

    fn lookup_type(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId> {
        match self.language(file) {
            Language::C => self.c.lookup(file, scope, path, Sought::Type),
            Language::Python | Language::Rust => self.modules.lookup(file, scope, path),
        }
    }

    fn is_in_sight(&self, file: FileId, path: Name) -> bool {
        self.language(file) != Language::C || self.c.is_in_sight(file, path)
    }

    fn imported(&self, file: FileId, path: Name) -> Vec<Name> {
        match self.language(file) {
            Language::C => Vec::new(),
            Language::Python | Language::Rust => self.modules.imported(file, path),
        }
    }

    fn members(&self, record: RecordId) -> Vec<FunctionId> {
        match self.language(record.file) {
            Language::C => self.c.members(record),
            Language::Python | Language::Rust => self.modules.members(record),
        }
    }

    fn methods_named(&self, name: Name) -> Vec<FunctionId> {
        self.c.methods_named(name)
    }

    fn includers(&self, file: FileId) -> Vec<FileId> {
        self.c.includers(file)
    }

    fn mentions_in(&self, language: Language, words: &[Name], files: &[FileId]) -> Mentions {
        match language {
            Language::C => self.c_mentions_in(words, files),
            Language::Python | Language::Rust => self.mentions(language, words, &|file| files.contains(&file)),
        }
    }

    fn is_header(&self, file: FileId) -> bool {
        self.c.is_header(file)
    }

    fn includes(&self, file: FileId, other: FileId) -> bool {
        self.c.includes(file, other)
    }
}
