//! The names of a project's files, found without reading any.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use ignore::{DirEntry, WalkBuilder};
use rayon::prelude::*;

use super::{is_source, language_of};
use crate::git::Tracked;
use crate::paths;
use crate::workspace::Workspace;

/// Paths are under the project's root.
#[derive(Default)]
pub(crate) struct Listing {
    /// Code in any language, and whatever other file the user named.
    pub(crate) paths: BTreeSet<String>,
    /// The files that were asked for besides.
    pub(crate) extras: BTreeSet<String>,
    /// Why each of these could not be listed.
    pub(crate) skipped: BTreeMap<String, String>,
}

impl Listing {
    /// `is_extra` is given each file's name.
    pub(crate) fn of(workspace: &Workspace, is_extra: fn(&str) -> bool) -> Listing {
        let mut lister = Lister { workspace, is_extra, found: Listing::default(), nested: BTreeSet::new() };
        let ((), tracked) = rayon::join(|| lister.folder(&workspace.root), || Tracked::below(&workspace.root));
        // Naming a path overrides git's ignores. It does not override `exclude`, since pre-commit names every file.
        for (path, disk) in workspace.targets().filter(|(path, _)| !path.is_empty()) {
            if workspace.config.excludes(path) {
                continue;
            }
            if !disk.is_dir() {
                lister.found.paths.insert(path.into());
            } else if lister.found.below(path).all(|file| language_of(file.as_ref()).is_none()) {
                lister.folder(disk);
            }
        }
        lister.tracked(&workspace.root, &tracked);
        let mut asked = BTreeSet::new();
        while asked.len() < lister.nested.len() {
            let due = Vec::from_iter(lister.nested.difference(&asked).cloned());
            let lists: Vec<Tracked> = due.par_iter().map(|folder| Tracked::below(folder)).collect();
            due.iter().zip(&lists).for_each(|(folder, tracked)| lister.tracked(folder, tracked));
            asked.extend(due);
        }
        lister.found
    }

    fn below(&self, folder: &str) -> impl Iterator<Item = &String> {
        // `0` is the character after `/`.
        self.paths.range(format!("{folder}/")..format!("{folder}0"))
    }
}

struct Lister<'a> {
    workspace: &'a Workspace,
    is_extra: fn(&str) -> bool,
    found: Listing,
    /// The repositories that it has entered below the root.
    nested: BTreeSet<PathBuf>,
}

impl Lister<'_> {
    /// The walker would wait for ever on a `.gitignore` that is a pipe, so what lies below one is walked without any.
    fn folder(&mut self, folder: &Path) {
        let Some(pipe) = folder.ancestors().find_map(piped_gitignore) else {
            let (put_off, later) = mpsc::channel();
            self.walk(folder, Some(put_off));
            return later.try_iter().for_each(|folder| self.folder(&folder));
        };
        self.walk(folder, None);
        let reason = "it is a pipe, so no `.gitignore` applies in its folder or below".into();
        self.found.skipped.insert(paths::key(&pipe, &self.workspace.root), reason);
    }

    /// With `put_off` it obeys `.gitignore` files, and sends there the folders where it cannot.
    fn walk(&mut self, folder: &Path, put_off: Option<mpsc::Sender<PathBuf>>) {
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
        for entry in walk {
            match entry {
                Ok(entry) if is_folder(&entry) => {
                    if entry.path() != root && entry.path().join(".git").exists() {
                        self.nested.insert(entry.into_path());
                    }
                }
                Ok(entry) if entry.path_is_symlink() && !self.follows(entry.path()) => {}
                Ok(entry) => self.file(entry.path()),
                // Anything but an I/O error is a bad line in an ignore file, which git passes over too.
                Err(error) => {
                    if let Some((path, cause)) = path_of(&error).zip(error.io_error()) {
                        let reason = format!("it cannot be read: {}", cause.kind());
                        self.found.skipped.insert(paths::key(path, root), reason);
                    }
                }
            }
        }
    }

    /// Adds what a walk passed over only for matching a pattern, since git ignores nothing that it tracks.
    fn tracked(&mut self, folder: &Path, tracked: &Tracked) {
        let workspace = self.workspace;
        let prefix = paths::key(folder, &workspace.root);
        for (name, is_submodule) in tracked.entries() {
            let is_extra = (self.is_extra)(paths::split(name).1);
            if !(is_submodule || is_extra || is_source(name.as_ref())) {
                continue;
            }
            let path = if prefix.is_empty() { name.into() } else { format!("{prefix}/{name}") };
            let is_listed = self.found.paths.contains(&path) || self.found.extras.contains(&path);
            if is_listed || workspace.config.excludes(&paths::lossy(&path)) {
                continue;
            }
            let disk = workspace.disk(&path);
            let mut way = disk.ancestors().skip(1).take_while(|above| *above != folder);
            let Ok(about) = disk.symlink_metadata() else { continue };
            if name.split('/').any(|step| ["", ".."].contains(&step))
                || way.any(|above| above.is_symlink() || is_foreign_folder(above))
            {
                continue;
            }
            if about.is_dir() {
                if !self.nested.contains(&disk) && disk.join(".git").exists() && !is_foreign_folder(&disk) {
                    self.folder(&disk);
                }
            } else if !about.is_symlink() || self.follows(&disk) {
                self.file(&disk);
            }
        }
    }

    fn file(&mut self, disk: &Path) {
        let path = || paths::key(disk, &self.workspace.root);
        if disk.file_name().and_then(OsStr::to_str).is_some_and(self.is_extra) {
            self.found.extras.insert(path());
        }
        if is_source(disk) {
            self.found.paths.insert(path());
        }
    }

    /// Links to folders can loop, and a link to a source file of the project would repeat its findings.
    fn follows(&self, link: &Path) -> bool {
        let repeats = |target: &PathBuf| target.starts_with(&self.workspace.root) && language_of(target).is_some();
        !dunce::canonicalize(link).is_ok_and(|target| target.is_dir() || repeats(&target))
    }
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn is_foreign(entry: &DirEntry) -> bool {
    is_folder(entry) && is_foreign_folder(entry.path())
}

/// Version control's own folders, installed packages, and Jupyter's copies of notebooks.
fn is_foreign_folder(folder: &Path) -> bool {
    let is_named = |name: &OsStr| {
        [".git", ".hg", ".jj", ".svn", "node_modules", ".ipynb_checkpoints"].iter().any(|known| name == *known)
    };
    folder.file_name().is_some_and(is_named)
        || ["pyvenv.cfg", "conda-meta"].iter().any(|marker| folder.join(marker).exists())
}

fn is_put_off(entry: &DirEntry, later: &mpsc::Sender<PathBuf>) -> bool {
    is_folder(entry) && piped_gitignore(entry.path()).is_some() && later.send(entry.path().into()).is_ok()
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
