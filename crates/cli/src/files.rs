//! Finding and reading a project's source files.

mod read;
mod unread;

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, mpsc};

use gpulint_frontend::{IndexedFile, Options, Project, SourceFile};
use gpulint_ir::Language;
use ignore::{DirEntry, WalkBuilder};

use crate::paths;
use crate::workspace::Workspace;
pub(crate) use read::{is_notebook, notebook_code, source_text, stored_text};
pub(crate) use unread::{Unread, UnreadCall};

/// What was found in a project. Paths are under its root.
#[derive(Clone, Default)]
pub(crate) struct Files {
    /// Sorted by path.
    sources: Vec<IndexedFile>,
    /// Why each of these was not read.
    pub(crate) skipped: BTreeMap<String, String>,
}

enum Outcome {
    Read(IndexedFile),
    Skipped { path: String, reason: String },
}

impl Files {
    pub(crate) fn read(workspace: &Workspace) -> Files {
        let languages = workspace.targets().map(|(_, disk)| language_of(disk).filter(|_| !disk.is_dir())).collect();
        let reader = Reader { workspace, unread: Unread::new(workspace), languages };
        let mut files = reader.folder(&workspace.root);
        // Naming a path overrides git's ignores. It does not override `exclude`, since pre-commit names every file.
        for (path, disk) in workspace.targets().filter(|(path, _)| !path.is_empty()) {
            if workspace.config.excludes(path) || files.holds(path) {
                continue;
            }
            if disk.is_dir() {
                files = files.merged(reader.folder(disk));
                continue;
            }
            let reason = "it is not a C, C++, CUDA, HIP, Python, Cython or Rust file".into();
            match reader.file(disk).unwrap_or(Outcome::Skipped { path: path.into(), reason }) {
                Outcome::Read(file) => files.insert(file),
                Outcome::Skipped { path, reason } => drop(files.skipped.insert(path, reason)),
            }
        }
        files
    }

    pub(crate) fn new(mut sources: Vec<IndexedFile>, skipped: BTreeMap<String, String>) -> Files {
        sources.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        // A named folder may be walked twice.
        sources.dedup_by(|a, b| a.path == b.path);
        Files { sources, skipped }
    }

    fn merged(mut self, mut other: Files) -> Files {
        other.sources.append(&mut self.sources);
        other.skipped.append(&mut self.skipped);
        Files::new(other.sources, other.skipped)
    }

    pub(crate) fn sources(&self) -> &[IndexedFile] {
        &self.sources
    }

    pub(crate) fn into_project(self, options: &Options) -> Project {
        Project::of_indexed(self.sources, options)
    }

    fn position(&self, path: &str) -> Result<usize, usize> {
        self.sources.binary_search_by(|file| file.path.as_str().cmp(path))
    }

    /// Whether the file, or anything in the folder, was found.
    pub(crate) fn holds(&self, path: &str) -> bool {
        let folder = format!("{path}/");
        let first = self.sources.get(self.position(&folder).unwrap_or_else(|at| at));
        self.position(path).is_ok() || first.is_some_and(|first| first.path.starts_with(&folder))
    }

    pub(crate) fn insert(&mut self, file: impl Into<IndexedFile>) {
        let file = file.into();
        self.skipped.remove(&file.path);
        match self.position(&file.path) {
            Ok(at) => self.sources[at] = file,
            Err(at) => self.sources.insert(at, file),
        }
    }

    pub(crate) fn remove(&mut self, path: &str) -> Option<IndexedFile> {
        self.position(path).ok().map(|at| self.sources.remove(at))
    }
}

struct Reader<'a> {
    workspace: &'a Workspace,
    unread: Unread<'a>,
    /// If only source files were named, their languages. Names never resolve across languages, so no other can matter.
    languages: Option<HashSet<Language>>,
}

impl Reader<'_> {
    /// The walker would wait for ever on a `.gitignore` that is a pipe, so what lies below one is walked without any.
    fn folder(&self, folder: &Path) -> Files {
        let Some(pipe) = folder.ancestors().find_map(piped_gitignore) else {
            let (put_off, later) = mpsc::channel();
            let files = self.walk(folder, Some(put_off));
            return later.try_iter().fold(files, |files, folder| files.merged(self.folder(&folder)));
        };
        let mut files = self.walk(folder, None);
        let reason = "it is a pipe, so no `.gitignore` applies in its folder or below".into();
        files.skipped.insert(paths::key(&pipe, &self.workspace.root), reason);
        files
    }

    /// With `put_off` it obeys `.gitignore` files, and sends there the folders where it cannot.
    fn walk(&self, folder: &Path, put_off: Option<mpsc::Sender<PathBuf>>) -> Files {
        let root = &self.workspace.root;
        let in_repository = paths::repository(folder).is_some();
        let (config, base) = (self.workspace.config.clone(), root.clone());
        let walk = WalkBuilder::new(folder)
            .hidden(false)
            .ignore(false)
            .require_git(in_repository)
            .parents(in_repository)
            .git_global(in_repository)
            .git_ignore(put_off.is_some())
            .filter_entry(move |entry| {
                !is_foreign(entry)
                    && !config.excludes(&paths::relative(entry.path(), &base))
                    && !put_off.as_ref().is_some_and(|later| is_put_off(entry, later))
            })
            .build();
        let visit = |entry: Result<DirEntry, ignore::Error>| match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => None,
            Ok(entry) if entry.path_is_symlink() && !self.follows(entry.path()) => None,
            Ok(entry) => self.file(entry.path()),
            // Anything but an I/O error is a bad line in an ignore file, which git passes over too.
            Err(error) => Some(Outcome::Skipped {
                path: paths::key(path_of(&error)?, root),
                reason: format!("it cannot be read: {}", error.io_error()?.kind()),
            }),
        };
        let found = Mutex::new(Files::default());
        let lock = || found.lock().unwrap_or_else(PoisonError::into_inner);
        let take = &|entry| match visit(entry) {
            Some(Outcome::Read(file)) => lock().sources.push(file),
            Some(Outcome::Skipped { path, reason }) => drop(lock().skipped.insert(path, reason)),
            None => {}
        };
        // Listing is a small part of the work, and the parallel walker's threads sleep when they run out of folders.
        rayon::scope(|scope| walk.for_each(|entry| scope.spawn(move |_| take(entry))));
        let Files { sources, skipped } = std::mem::take(&mut *lock());
        Files::new(sources, skipped)
    }

    /// Links to folders can loop, and a link to a source file of the project would repeat its findings.
    fn follows(&self, link: &Path) -> bool {
        let repeats = |target: &PathBuf| target.starts_with(&self.workspace.root) && language_of(target).is_some();
        !dunce::canonicalize(link).is_ok_and(|target| target.is_dir() || repeats(&target))
    }

    fn file(&self, disk: &Path) -> Option<Outcome> {
        let path = || paths::key(disk, &self.workspace.root);
        if let Some(language) = language_of(disk) {
            if self.languages.as_ref().is_some_and(|languages| !languages.contains(&language)) {
                return None;
            }
            let is_named = || self.workspace.targets().any(|(_, target)| target == disk);
            match read::text(disk) {
                Ok(text) => return Some(Outcome::Read(SourceFile { path: path(), language, text }.into())),
                // Like any file in a language that is not read, it is worth a word only if it calls a GPU API.
                Err(reason) if reason == read::FOREIGN_KERNEL && !is_named() => {}
                Err(reason) => return Some(Outcome::Skipped { path: path(), reason }),
            }
        }
        let path = unread::kind(disk).map(|_| path()).filter(|path| self.workspace.covers(path))?;
        Some(Outcome::Skipped { path, reason: self.unread.first_call(disk)?.reason() })
    }
}

pub(crate) fn language_of(path: &Path) -> Option<Language> {
    Language::of_extension(&extension(path)?)
}

/// Whether its name is that of code, in a language that gpulint reads or knows of.
pub(crate) fn is_source(path: &Path) -> bool {
    language_of(path).is_some() || unread::kind(path).is_some()
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

/// Version control's own folders, installed packages, and Jupyter's copies of notebooks.
fn is_foreign(entry: &DirEntry) -> bool {
    let is_named = |name: &OsStr| {
        [".git", ".hg", ".jj", ".svn", "node_modules", ".ipynb_checkpoints"].iter().any(|known| name == *known)
    };
    entry.file_type().is_some_and(|kind| kind.is_dir())
        && (is_named(entry.file_name())
            || ["pyvenv.cfg", "conda-meta"].iter().any(|marker| entry.path().join(marker).exists()))
}

fn is_put_off(entry: &DirEntry, later: &mpsc::Sender<PathBuf>) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
        && piped_gitignore(entry.path()).is_some()
        && later.send(entry.path().into()).is_ok()
}

fn piped_gitignore(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(".gitignore")).filter(|path| is_pipe(path))
}

#[cfg(unix)]
fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|about| std::os::unix::fs::FileTypeExt::is_fifo(&about.file_type()))
}

#[cfg(not(unix))]
fn is_pipe(_: &Path) -> bool {
    false
}

fn path_of(error: &ignore::Error) -> Option<&Path> {
    match error {
        ignore::Error::WithPath { path, .. } => Some(path),
        ignore::Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}
