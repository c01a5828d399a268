//! What Python and Rust share: files that are modules, and names that reach them through imports.

pub(crate) mod build;
mod cython;
mod impls;
mod layout;
mod macros;
mod naming;
mod resolve;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use gpulint_ir::{AliasId, Dialect, GlobalId};
use gpulint_ir::{FileId, Function, FunctionId, ItemId, Items, Language, Name, RecordId, Span};
use rustc_hash::FxHashMap;

use crate::project::sources::Sources;
use crate::tree::Callable;
use crate::{python, rust};
pub use cython::admits_cython_3;
use layout::Layout;

/// The outline of one file.
#[derive(Default)]
pub(crate) struct Module {
    pub(crate) items: Items,
    pub(crate) dialect: Dialect,
    /// Each `cdef class` that has a `__del__`, and that function.
    pub(crate) finalisers: Vec<(usize, usize)>,
    /// For each function, the text to parse for its body.
    pub(crate) code: Vec<Span>,
    pub(crate) imports: Vec<Import>,
    /// The offset of the first syntax error that the outline got past.
    pub(crate) damage: Option<u32>,
    /// For each function of a Rust `impl`, the type as it is written.
    pub(crate) owners: BTreeMap<usize, Name>,
    /// For Rust functions that declare items with common names, each name and the scope that it was moved to.
    pub(crate) private: BTreeMap<Span, Vec<(Name, Name)>>,
    /// Python's strings of several lines, in order. They hold documentation and other languages' code.
    pub(crate) long_strings: Vec<Range<u32>>,
    /// The keys of `owners` by the name of their record.
    methods: FxHashMap<Name, Vec<usize>>,
    /// One cell for each import, used if it is a glob.
    glob_sources: Vec<OnceLock<Box<resolve::GlobSource>>>,
    /// Items and imports by name. Glob imports have the empty name.
    bindings: FxHashMap<Name, Vec<Binding>>,
}

#[derive(Clone, Copy)]
enum Binding {
    Item(ItemId),
    Import(usize),
}

pub(crate) struct Import {
    /// The inline module that it is written in. One in a function counts for the function's whole module.
    pub(crate) scope: Vec<Name>,
    /// `None` for a glob.
    pub(crate) name: Option<Name>,
    pub(crate) start: Start,
    pub(crate) path: Vec<Name>,
}

/// Where the path of an import starts.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Start {
    /// At a top-level package or a crate.
    Root,
    /// This many packages above the file's own: `from ..a import b` is 1.
    Package(usize),
    /// At a name of the file, as in Python's `rt = cupy.cuda.runtime`.
    Value,
    /// At the file that Cython includes by this name.
    Include(String),
    /// In C, where a function that Cython declares has another name.
    Foreign,
    /// At a name in scope, or else at a crate.
    Use,
    /// `mod name { … }`.
    InlineModule,
    /// `mod name;`, with its `#[path]`.
    ModuleFile(Option<String>),
}

impl Module {
    pub(crate) fn add_function(&mut self, function: Function, code: Span) -> usize {
        self.items.functions.push(function);
        self.code.push(code);
        self.code.len() - 1
    }

    pub(crate) fn imports(&self, name: Name) -> bool {
        self.imports_of(name).next().is_some()
    }

    pub(crate) fn imports_as(&self, name: Name, path: &[&str]) -> bool {
        self.imports_of(name).any(|(_, import)| import.path.iter().map(Name::as_str).eq(path.iter().copied()))
    }

    pub(crate) fn has_global(&self, name: Name) -> bool {
        self.bound(name).iter().any(|binding| matches!(binding, Binding::Item(ItemId::Global(_))))
    }

    fn imports_of(&self, name: Name) -> impl Iterator<Item = (usize, &Import)> {
        self.bound(name).iter().filter_map(|binding| match *binding {
            Binding::Import(index) => Some((index, &self.imports[index])),
            Binding::Item(_) => None,
        })
    }

    fn is_in_long_string(&self, at: u32) -> bool {
        self.long_strings
            .get(self.long_strings.partition_point(|string| string.end <= at))
            .is_some_and(|it| it.start <= at)
    }

    fn is_inline(&self, scope: &[Name]) -> bool {
        let Some((&name, outer)) = scope.split_last() else { return false };
        self.imports_of(name).any(|(_, import)| import.start == Start::InlineModule && import.scope == outer)
    }

    fn bound(&self, name: Name) -> &[Binding] {
        self.bindings.get(&name).map_or(&[], Vec::as_slice)
    }

    fn index(&mut self, file: FileId) {
        self.glob_sources.resize_with(self.imports.len(), OnceLock::new);
        for &index in self.owners.keys() {
            self.methods.entry(self.items.functions[index].record.unwrap_or_default()).or_default().push(index);
        }
        let mut add = |name: Name, binding| self.bindings.entry(name).or_default().push(binding);
        for (function, index) in self.items.functions.iter().zip(0..) {
            add(function.name, Binding::Item(ItemId::Function(FunctionId { file, index })));
        }
        for (record, index) in self.items.records.iter().zip(0..) {
            add(record.name, Binding::Item(ItemId::Record(RecordId { file, index })));
        }
        for (global, index) in self.items.globals.iter().zip(0..) {
            add(global.name, Binding::Item(ItemId::Global(GlobalId { file, index })));
        }
        for (alias, index) in self.items.aliases.iter().zip(0..) {
            add(alias.name, Binding::Item(ItemId::Alias(AliasId { file, index })));
        }
        for (index, import) in self.imports.iter().enumerate() {
            add(import.name.unwrap_or_default(), Binding::Import(index));
        }
    }
}

pub(crate) fn syntax_error(text: &str, offset: u32) -> String {
    format!("syntax error on line {}", line_number(text, offset))
}

pub(crate) fn line_number(text: &str, offset: u32) -> usize {
    let before = &text.as_bytes()[..text.len().min(offset as usize)];
    let ends_line = |at: usize| before[at] == b'\n' || text.as_bytes().get(at + 1) != Some(&b'\n');
    1 + memchr::memchr2_iter(b'\n', b'\r', before).filter(|&at| ends_line(at)).count()
}

/// The Python and Rust files of a project.
pub(crate) struct Modules {
    sources: Arc<Sources>,
    layout: Layout,
    files: Vec<Cells>,
    headers: OnceLock<impls::Headers>,
    cython: cython::Release,
}

#[derive(Default)]
struct Cells {
    module: OnceLock<Box<Module>>,
    completed: OnceLock<Option<Box<Items>>>,
    has_glob: OnceLock<bool>,
    hosts: OnceLock<Vec<FileId>>,
    /// Where the import statements are, found without parsing.
    imports: OnceLock<Vec<Range<usize>>>,
    /// The same for Rust's `macro_rules!`.
    macros: OnceLock<Vec<rust::Definition>>,
    other_names: Mutex<FxHashMap<Name, naming::OtherNames>>,
}

impl Modules {
    pub(crate) fn new(sources: Arc<Sources>, is_cython_3: Option<bool>) -> Modules {
        let cython = cython::Release { configured: is_cython_3, is_3: OnceLock::new() };
        let files = sources.files.iter().map(|_| Cells::default()).collect();
        Modules { layout: Layout::new(Arc::clone(&sources)), sources, files, headers: OnceLock::new(), cython }
    }

    pub(crate) fn borrow_from(&mut self, sources: &Arc<Sources>) {
        (self.sources, self.layout.sources) = (Arc::clone(sources), Arc::clone(sources));
    }

    /// Forgets what was read from a file whose text has changed, and what other files learnt through it.
    /// True if their items come out as they were.
    pub(crate) fn forget(&mut self, file: FileId) -> bool {
        (self.files[file.0 as usize], self.headers, self.cython.is_3) = Default::default();
        let mut completed = Vec::new();
        for (cells, other) in self.files.iter_mut().zip(0..) {
            completed.extend(cells.completed.take().map(|items| (FileId(other), items)));
            cells.hosts.take();
            cells.module.get_mut().into_iter().for_each(|module| module.glob_sources.fill_with(OnceLock::new));
        }
        let is_same = |(other, items): &(FileId, Option<Box<Items>>)| match items {
            Some(items) => self.items(*other) == &**items,
            None => std::ptr::eq(self.items(*other), &self.module(*other).items),
        };
        completed.iter().all(is_same)
    }

    fn language(&self, file: FileId) -> Language {
        self.sources.get(file).language
    }

    fn dialect(&self, file: FileId) -> Dialect {
        Dialect::of_path(&self.sources.get(file).path)
    }

    fn module(&self, file: FileId) -> &Module {
        self.files[file.0 as usize].module.get_or_init(|| {
            let text = self.sources.text(file);
            let outline = || match self.language(file) {
                Language::Python => python::outline(file, &self.sources.get(file).path, text),
                _ => rust::outline(file, text),
            };
            let mut module = self.sources.attempt(file, outline).unwrap_or_default();
            if let Some(offset) = module.damage {
                self.sources.skip(file, python::syntax_error(text, module.dialect, offset));
            }
            module.index(file);
            Box::new(module)
        })
    }

    pub(crate) fn items(&self, file: FileId) -> &Items {
        let complete = || match self.language(file) {
            Language::Rust => self.completed(file),
            _ => self.is_cython(file).then(|| self.completed_cython(file))?,
        };
        self.files[file.0 as usize].completed.get_or_init(complete).as_deref().unwrap_or(&self.module(file).items)
    }

    /// Whether what one file says can change the bodies of this one.
    pub(crate) fn has_finalisers(&self, file: FileId) -> bool {
        self.files[file.0 as usize].module.get().is_some_and(|module| !module.finalisers.is_empty())
    }

    pub(crate) fn named(&self, file: FileId, name: Name) -> impl Iterator<Item = ItemId> {
        let item = |binding: &Binding| if let Binding::Item(item) = *binding { Some(item) } else { None };
        self.module(file).bound(name).iter().filter_map(item)
    }

    pub(crate) fn callable(&self, function: FunctionId) -> Result<Callable, String> {
        let (text, module) = (self.sources.text(function.file), self.module(function.file));
        let (file, index) = (function.file, function.index as usize);
        match self.language(file) {
            Language::Rust => rust::callable(text, module, index, &|name, at| self.macro_rules(file, name, at)),
            _ => match &self.items(file).functions[index] {
                dead if dead.never_runs => {
                    Ok(Callable { params: dead.params.clone(), body: build::nothing(dead.span) })
                }
                _ => python::callable(text, module, index, &|reason| self.sources.skip(file, reason)),
            },
        }
    }
}
