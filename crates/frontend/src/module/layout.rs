//! Which files are which packages and modules, going by their paths alone.

use std::sync::{Arc, OnceLock};

use gpulint_ir::{FileId, Language, Name};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::project::sources::Sources;

/// Something that holds names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Space {
    /// A file, or an inline module or class of it.
    File(FileId, Vec<Name>),
    /// A Python package with no `__init__.py`.
    Folder(String),
}

pub(super) struct Layout {
    sources: Arc<Sources>,
    /// The paths, less `.py`, that an absolute Python import of each name could mean.
    python_roots: OnceLock<FxHashMap<String, Vec<String>>>,
}

/// The folder and the last part of a path.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

/// The folders that hold a path, innermost first, down to the root.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(split(path).0), |folder| (!folder.is_empty()).then(|| split(folder).0))
}

impl Layout {
    pub(super) fn new(sources: Arc<Sources>) -> Layout {
        Layout { sources, python_roots: OnceLock::new() }
    }

    fn path(&self, file: FileId) -> &str {
        &self.sources.get(file).path
    }

    fn is_package(&self, folder: &str) -> bool {
        self.sources.find(&join(folder, "__init__.py")).is_some()
    }

    fn python_space(&self, stem: &str) -> Option<Space> {
        let file = self.sources.find(&join(stem, "__init__.py")).or_else(|| self.sources.find(&format!("{stem}.py")));
        file.map(|file| Space::File(file, Vec::new())).or_else(|| {
            let (prefix, files) = (join(stem, ""), &self.sources.files);
            let first = files.get(files.partition_point(|file| file.path < prefix))?;
            first.path.starts_with(&prefix).then(|| Space::Folder(stem.to_owned()))
        })
    }

    /// A Python package's module of this name.
    pub(super) fn submodule(&self, package: &Space, name: Name) -> Option<Space> {
        let folder = match package {
            Space::Folder(folder) => folder,
            Space::File(file, scope) => match split(self.path(*file)) {
                (folder, "__init__.py") if scope.is_empty() => folder,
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
    pub(super) fn python_roots(&self, file: FileId, name: Name) -> Vec<Space> {
        let Some(stems) = self.python_roots.get_or_init(|| self.find_python_roots()).get(name.as_str()) else {
            return Vec::new();
        };
        let near = ancestors(self.path(file)).map(|folder| join(folder, &name)).filter(|stem| stems.contains(stem));
        let mut near = near.filter_map(|stem| self.python_space(&stem));
        if let Some(space) = near.find(|space| matches!(space, Space::File(found, _) if *found != file)) {
            return vec![space];
        }
        // A lone script elsewhere may be on `sys.path`, but of several with one name none is the likely one.
        let likely = |stem: &&String| stems.len() == 1 || self.sources.find(&format!("{stem}.py")).is_none();
        let spaces = stems.iter().filter(likely).filter_map(|stem| self.python_space(stem));
        spaces.filter(|space| *space != Space::File(file, Vec::new())).collect()
    }

    fn find_python_roots(&self) -> FxHashMap<String, Vec<String>> {
        let (mut roots, mut seen) = (FxHashMap::<String, Vec<String>>::default(), FxHashSet::default());
        for file in self.sources.of_language(Language::Python) {
            let path = self.path(file);
            for stem in path.strip_suffix(".py").into_iter().chain(ancestors(path)) {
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
