//! Looking things up in a whole project.

use crate::{Alias, AliasId, Body, FileId, Function, FunctionId, Global, GlobalId, ItemId, Items, Language};
use crate::{Name, Record, RecordId, Span};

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

    /// Whether the identifier occurs anywhere in the file. Parses nothing.
    fn file_names(&self, file: FileId, word: &str) -> bool;

    /// The functions whose code may name one of the identifiers, directly or through macros.
    /// Only files that `within` accepts are parsed or searched.
    fn functions_naming(
        &self,
        language: Language,
        words: &[Name],
        within: &(dyn Fn(FileId) -> bool + Sync),
    ) -> Vec<FunctionId>;

    /// What a `::`-joined path means when written in `scope` of `file`. Several items come back for overloads and for
    /// definitions that only a build could choose between. Methods are found only through a qualified path.
    fn lookup(&self, file: FileId, scope: &[Name], path: Name) -> Vec<ItemId>;

    /// The path with its first segment replaced by what it imports: `cuda::bindings::runtime::cudaFree` for
    /// `cudart::cudaFree`. Several come back for glob and alternative imports, and none if nothing imports it.
    fn imported(&self, file: FileId, path: Name) -> Vec<Name>;

    /// The record's own functions, wherever they are defined. Inherited ones are left out.
    fn members(&self, record: RecordId) -> Vec<FunctionId>;

    /// Every C-family function of this name that belongs to a record.
    fn methods_named(&self, name: Name) -> Vec<FunctionId>;

    /// Whether a C-family file is `other`, or includes it at any depth.
    fn includes(&self, file: FileId, other: FileId) -> bool;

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

    fn snippet(&self, span: Span) -> &str {
        self.text(span.file).get(span.start as usize..span.end as usize).unwrap_or_default()
    }
}
