//! Which files are which packages and modules, going by their paths alone.

use std::sync::{Arc, OnceLock};

use gpulint_ir::{FileId, Language, Name};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::project::sources::Sources;

/// The files that can be imported. Of several with one stem, the first is the module.
const PYTHON_EXTENSIONS: [&str; 3] = [".py", ".pyx", ".pxd"];

/// Something that holds names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Space {
    /// A file, or an inline module or class of it.
    File(FileId, Vec<Name>),
    /// A Python package with no `__init__.py`.
    Folder(String),
}

pub(super) struct Layout {
    pub(super) sources: Arc<Sources>,
    /// The paths, less their extensions, that an absolute Python import of each name could mean.
    python_roots: OnceLock<FxHashMap<String, Vec<String>>>,
    /// The `lib.rs` of each crate, by the name of its folder.
    crates: OnceLock<FxHashMap<String, Vec<FileId>>>,
}

/// The folder and the last part of a path.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn whole(file: FileId) -> Space {
    Space::File(file, Vec::new())
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// The folders that hold a path, innermost first, down to the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(split(path).0), |folder| (!folder.is_empty()).then(|| split(folder).0))
}

/// Where a relative path leads from a folder.
pub(super) fn follow(folder: &str, written: &str) -> String {
    let step = |at: String, part| match part {
        "." => at,
        ".." => split(&at).0.to_owned(),
        _ => join(&at, part),
    };
    written.split('/').fold(folder.to_owned(), step)
}

impl Layout {
    pub(super) fn new(sources: Arc<Sources>) -> Layout {
        Layout { sources, python_roots: OnceLock::new(), crates: OnceLock::new() }
    }

    fn path(&self, file: FileId) -> &str {
        &self.sources.get(file).path
    }

    fn is_package(&self, folder: &str) -> bool {
        self.python_file(&join(folder, "__init__")).is_some()
    }

    fn python_file(&self, stem: &str) -> Option<FileId> {
        PYTHON_EXTENSIONS.iter().find_map(|extension| self.sources.find(&format!("{stem}{extension}")))
    }

    fn python_space(&self, stem: &str) -> Option<Space> {
        let file = self.python_file(&join(stem, "__init__")).or_else(|| self.python_file(stem));
        file.map(whole).or_else(|| {
            let (prefix, files) = (join(stem, ""), &self.sources.files);
            let first = files.get(files.partition_point(|file| file.path < prefix))?;
            first.path.starts_with(&prefix).then(|| Space::Folder(stem.to_owned()))
        })
    }

    /// Where a segment leads with no declaration: to a Python submodule, or for Rust's `crate`, `self` and `super`.
    pub(super) fn step(&self, space: &Space, name: Name) -> Option<Space> {
        match (space, name.as_str()) {
            (Space::File(file, scope), name) if self.is_rust(*file) => match (name, scope.split_last()) {
                ("self", _) => Some(space.clone()),
                ("crate", _) => Some(whole(self.crate_root(*file))),
                ("super", Some((_, outer))) => Some(Space::File(*file, outer.to_vec())),
                ("super", None) => self.parent_module(*file).map(whole),
                _ => None,
            },
            _ => self.submodule(space, name),
        }
    }

    /// The top-level packages or crates that a name may mean in a file.
    pub(super) fn roots(&self, file: FileId, name: Name) -> Vec<Space> {
        if !self.is_rust(file) {
            return self.python_roots(file, name);
        }
        match self.crates.get_or_init(|| self.find_crates()).get(name.as_str()) {
            Some(roots) => roots.iter().copied().map(whole).collect(),
            // Before the 2018 edition, a `use` starts at the crate's root.
            None => Vec::from_iter(
                self.module_file(self.crate_root(file), &[name], None).filter(|found| *found != whole(file)),
            ),
        }
    }

    fn is_rust(&self, file: FileId) -> bool {
        self.sources.get(file).language == Language::Rust
    }

    fn find_crates(&self) -> FxHashMap<String, Vec<FileId>> {
        let mut crates = FxHashMap::<String, Vec<FileId>>::default();
        for file in self.sources.of_language(Language::Rust) {
            let Some(folder) = self.path(file).strip_suffix("/src/lib.rs") else { continue };
            // A vendored crate's folder ends with its version.
            let is_version = |part: &&str| part.starts_with(|first: char| first.is_ascii_digit()) && part.contains('.');
            let parts: Vec<&str> = split(folder).1.split('-').take_while(|part| !is_version(part)).collect();
            crates.entry(parts.join("_")).or_default().push(file);
        }
        crates
    }

    fn first_file(&self, folder: &str, names: &[&str]) -> Option<FileId> {
        names.iter().find_map(|name| self.sources.find(&join(folder, name)))
    }

    fn crate_root(&self, file: FileId) -> FileId {
        let path = self.path(file);
        let mut folders = ancestors(path).take_while(|folder| !folder.ends_with("src/bin"));
        let is_root = matches!(split(path).1, "lib.rs" | "main.rs");
        folders.find_map(|folder| self.first_file(folder, &["lib.rs", "main.rs"])).filter(|_| !is_root).unwrap_or(file)
    }

    /// Whether both files could be compiled into one crate.
    pub(super) fn same_crate(&self, one: FileId, other: FileId) -> bool {
        let package = |file| ancestors(self.path(file)).find(|folder| split(folder).1 == "src");
        package(one) == package(other)
    }

    fn parent_module(&self, file: FileId) -> Option<FileId> {
        let folder = match split(self.path(file)) {
            (_, "lib.rs" | "main.rs") => return None,
            (folder, "mod.rs") => split(folder).0,
            (folder, _) => folder,
        };
        self.first_file(folder, &["mod.rs", "lib.rs", "main.rs"]).or_else(|| self.sources.find(&format!("{folder}.rs")))
    }

    /// The file of `mod name;`, given the inline modules around it and then its name.
    pub(super) fn module_file(&self, file: FileId, names: &[Name], written: Option<&str>) -> Option<Space> {
        let path = self.path(file);
        let folder = split(path).0;
        if let Some(written) = written {
            return self.sources.find(&follow(folder, written)).map(whole);
        }
        let stem = names.iter().map(Name::as_str).collect::<Vec<_>>().join("/");
        let files = [format!("{stem}.rs"), format!("{stem}/mod.rs")];
        // The modules of `mod.rs` and of a crate's root lie beside it.
        let find = |folder| self.first_file(folder, &[&files[0], &files[1]]);
        find(path.strip_suffix(".rs").unwrap_or(path)).or_else(|| find(folder)).map(whole)
    }

    fn submodule(&self, package: &Space, name: Name) -> Option<Space> {
        let folder = match package {
            Space::Folder(folder) => folder,
            Space::File(file, scope) => match split(self.path(*file)) {
                (folder, "__init__.py" | "__init__.pyx" | "__init__.pxd") if scope.is_empty() => folder,
                _ => return None,
            },
        };
        self.python_space(&join(folder, &name))
    }

    /// The package that a relative import starts at, and its absolute name.
    pub(super) fn package(&self, file: FileId, above: usize) -> Option<(Space, Vec<Name>)> {
        let folder = ancestors(self.path(file)).nth(above)?;
        let outer = ancestors(folder).take_while(|outer| self.is_package(outer));
        let names = [folder].into_iter().chain(outer).filter(|folder| !folder.is_empty());
        let mut names: Vec<Name> = names.map(|folder| split(folder).1.into()).collect();
        names.reverse();
        Some((self.python_space(folder)?, names))
    }

    /// What `import name` may mean in a file.
    fn python_roots(&self, file: FileId, name: Name) -> Vec<Space> {
        let Some(stems) = self.python_roots.get_or_init(|| self.find_python_roots()).get(name.as_str()) else {
            return Vec::new();
        };
        let near = ancestors(self.path(file)).map(|folder| join(folder, &name)).filter(|stem| stems.contains(stem));
        let mut near = near.filter_map(|stem| self.python_space(&stem));
        if let Some(space) = near.find(|space| matches!(space, Space::File(found, _) if *found != file)) {
            return vec![space];
        }
        // A lone script elsewhere may be on `sys.path`, but of several with one name none is the likely one.
        let likely = |stem: &&String| stems.len() == 1 || self.python_file(stem).is_none();
        let spaces = stems.iter().filter(likely).filter_map(|stem| self.python_space(stem));
        spaces.filter(|space| *space != whole(file)).collect()
    }

    fn find_python_roots(&self) -> FxHashMap<String, Vec<String>> {
        let (mut roots, mut seen) = (FxHashMap::<String, Vec<String>>::default(), FxHashSet::default());
        for file in self.sources.of_language(Language::Python) {
            let path = self.path(file);
            for stem in
                PYTHON_EXTENSIONS.iter().filter_map(|extension| path.strip_suffix(extension)).chain(ancestors(path))
            {
                if !seen.insert(stem) {
                    continue;
                }
                // A stray `__init__.py` at the root is common, and what lies there is still imported by name.
                let (folder, name) = split(stem);
                if folder.is_empty() || !self.is_package(folder) {
                    roots.entry(name.to_owned()).or_default().push(stem.to_owned());
                }
            }
        }
        roots
    }
}
