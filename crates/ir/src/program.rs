//! Looking things up in a whole project.

use std::collections::BTreeMap;

use crate::{Alias, AliasId, Body, FileId, Function, FunctionId, Global, GlobalId, ItemId, Items, Language};
use crate::{Dialect, Name, Record, RecordId, Span};

/// How each file spells the words that were searched for.
pub type Mentions = BTreeMap<FileId, Vec<Name>>;

pub type TextTest = fn(&dyn Program, FileId, &str) -> bool;

/// A project whose files are parsed as they are asked for.
///
/// Every answer depends on the files alone, never on what was asked before, and lists are sorted.
pub trait Program: Sync {
    fn file_count(&self) -> usize;

    /// Relative to the project root, with `/`.
    fn path(&self, file: FileId) -> &str;

    fn language(&self, file: FileId) -> Language;

    fn text(&self, file: FileId) -> &str;

    /// Empty for a file that cannot be parsed.
    fn items(&self, file: FileId) -> &Items;

    fn body(&self, function: FunctionId) -> &Body;

    /// The function's text in its [`plain`](crate::plain) form.
    fn code(&self, function: FunctionId) -> &str;

    /// How many bytes the function's text has. Its span would say too, but that is no read of its code.
    fn length(&self, function: FunctionId) -> u32 {
        let span = self.function(function).span;
        span.end - span.start
    }

    /// Tests what a file's text says of a word. An edit that leaves the answer as it is changes nothing for the asker.
    fn search_text(&self, file: FileId, word: &str, test: TextTest) -> bool;

    /// Whether the identifier occurs anywhere in the file. Parses nothing.
    fn file_names(&self, file: FileId, word: &str) -> bool;

    /// The files in which the identifier occurs, in order. Parses nothing.
    fn files_naming(&self, language: Language, word: &str) -> Vec<FileId>;

    /// The files that may declare a global or static variable whose type names this word, in order. Parses nothing.
    fn files_keeping(&self, language: Language, word: &str) -> Vec<FileId>;

    /// Whether code in `user` could refer to what `file` defines, going by includes and imports. Parses nothing.
    fn may_share(&self, file: FileId, user: FileId) -> bool;

    /// The files that may name one of the identifiers, directly or through macros and imports, among those that
    /// `within` accepts. Parses nothing.
    fn mentions(&self, language: Language, words: &[Name], within: &dyn Fn(FileId) -> bool) -> Mentions;

    /// Whether arguments follow the identifier wherever the code of a C-family file has it. Parses nothing.
    fn only_calls(&self, file: FileId, word: &str) -> bool;

    /// The functions whose code holds one of a file's [`Mentions`].
    fn functions_holding(&self, file: FileId, words: &[Name]) -> Vec<FunctionId>;

    /// The names that a function may call, told from its text and macros without lowering it.
    fn callees(&self, function: FunctionId) -> &[Name];

    /// Whether the file may define a function of this name that other files can call. Parses nothing.
    fn may_export(&self, file: FileId, name: Name) -> bool;

    /// What [`Program::functions_named`] gives if the file [`Program::may_export`] the name, and else nothing.
    fn exported(&self, file: FileId, name: Name) -> Vec<FunctionId>;

    fn functions_named(&self, file: FileId, name: Name) -> Vec<FunctionId>;

    /// What a `::`-joined path means when written in `scope` of `file`. Several items come back for overloads and for
    /// definitions that only a build could choose between. Methods are found only through a qualified path.
    fn lookup(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId>;

    /// The same where only a type can be meant, so that no source file out of sight need be read.
    fn lookup_type(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId>;

    /// False if no C-family file that this one includes declares the path's last segment, so that only a search of the
    /// whole project could find it.
    fn is_in_sight(&self, file: FileId, path: Name) -> bool;

    /// The path with its first segment replaced by what it imports: `cuda::bindings::runtime::cudaFree` for
    /// `cudart::cudaFree`. Several come back for glob and alternative imports, and none if nothing imports it.
    fn imported(&self, file: FileId, path: Name) -> Vec<Name>;

    /// The record's own functions, wherever they are defined. Inherited ones are left out.
    fn members(&self, record: RecordId) -> Vec<FunctionId>;

    /// Every C-family function of this name that belongs to a record.
    fn methods_named(&self, name: Name) -> Vec<FunctionId>;

    /// Whether a C-family file is there to be included, going by its extension.
    fn is_header(&self, file: FileId) -> bool;

    /// Whether a C-family file is `other`, or includes it at any depth.
    fn includes(&self, file: FileId, other: FileId) -> bool;

    /// The C-family files for which [`Program::includes`] gives true with this one as `other`, in order.
    fn includers(&self, file: FileId) -> Vec<FileId>;

    /// [`Program::mentions`] among a few files, at a cost that does not grow with the project.
    fn mentions_in(&self, language: Language, words: &[Name], files: &[FileId]) -> Mentions;

    /// The functions whose code may name one of the identifiers.
    fn functions_naming(&self, language: Language, words: &[Name], within: &dyn Fn(FileId) -> bool) -> Vec<FunctionId> {
        let mentions = self.mentions(language, words, within);
        mentions.into_iter().flat_map(|(file, words)| self.functions_holding(file, &words)).collect()
    }

    fn dialect(&self, file: FileId) -> Dialect {
        if self.language(file) == Language::Python { Dialect::of_path(self.path(file)) } else { Dialect::Plain }
    }

    fn function(&self, id: FunctionId) -> &Function {
        &self.items(id.file).functions[id.index as usize]
    }

    fn record(&self, id: RecordId) -> &Record {
        &self.items(id.file).records[id.index as usize]
    }

    fn global(&self, id: GlobalId) -> &Global {
        &self.items(id.file).globals[id.index as usize]
    }

    fn alias(&self, id: AliasId) -> &Alias {
        &self.items(id.file).aliases[id.index as usize]
    }

    /// See [`Span::last_character`].
    fn last_character(&self, span: Span) -> Span {
        let length = self.snippet(span).chars().next_back().map_or(0, char::len_utf8);
        Span { start: span.end - length as u32, ..span }
    }

    fn snippet(&self, span: Span) -> &str {
        self.text(span.file).get(span.start as usize..span.end as usize).unwrap_or_default()
    }
}
