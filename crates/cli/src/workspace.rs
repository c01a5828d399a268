//! From the paths that the user named to the projects that hold them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use gpulint_analysis::Prefilters;

use crate::config::{self, Config};
use crate::paths;
use crate::selection::Selection;

/// A project on disk, and the paths in it to report on.
#[derive(Clone)]
pub(crate) struct Workspace {
    /// Canonical.
    pub(crate) root: PathBuf,
    pub(crate) config: Arc<Config>,
    pub(crate) prefilters: Prefilters,
    /// Files and folders, relative to the root. The empty path is the whole project.
    targets: BTreeMap<String, PathBuf>,
    /// The targets of other projects that lie inside this one.
    inner: BTreeSet<String>,
}

impl Workspace {
    /// One for each project that the paths are in.
    pub(crate) fn holding(paths: &[PathBuf], selection: &Selection) -> Result<Vec<Workspace>> {
        let mut targets: BTreeMap<PathBuf, BTreeSet<PathBuf>> = BTreeMap::new();
        let mut roots: BTreeMap<PathBuf, PathBuf> = BTreeMap::new();
        for path in paths {
            let path = dunce::canonicalize(path).with_context(|| format!("cannot read {}", path.display()))?;
            let folder = path.parent().filter(|_| !path.is_dir()).unwrap_or(&path);
            let root = roots.entry(folder.into()).or_insert_with(|| marked_root(folder).unwrap_or(folder).into());
            targets.entry(root.clone()).or_default().insert(path);
        }
        let workspace = |(root, own): (&PathBuf, &BTreeSet<PathBuf>)| {
            let inner = targets.iter().filter(|(other, _)| *other != root && other.starts_with(root));
            let inner = inner.flat_map(|(_, targets)| targets).map(|target| paths::key(target, root)).collect();
            Ok(Workspace { inner, ..Workspace::new(root.clone(), own.iter().cloned(), selection)? })
        };
        targets.iter().map(workspace).collect()
    }

    pub(crate) fn new(
        root: PathBuf,
        targets: impl IntoIterator<Item = PathBuf>,
        selection: &Selection,
    ) -> Result<Workspace> {
        let config = Arc::new(Config::load(&root, selection)?);
        let targets = targets.into_iter().map(|target| (paths::key(&target, &root), target)).collect();
        Ok(Workspace { config, root, prefilters: Prefilters::On, targets, inner: BTreeSet::new() })
    }

    /// The same project, reporting on all of it.
    pub(crate) fn whole(&self) -> Workspace {
        self.narrowed([self.root.clone()])
    }

    /// The same project, reporting on these paths.
    pub(crate) fn narrowed(&self, targets: impl IntoIterator<Item = PathBuf>) -> Workspace {
        let targets = targets.into_iter().map(|target| (paths::key(&target, &self.root), target)).collect();
        let (root, config) = (self.root.clone(), Arc::clone(&self.config));
        Workspace { root, config, prefilters: self.prefilters, targets, inner: BTreeSet::new() }
    }

    /// Each target's path under the root, and on disk.
    pub(crate) fn targets(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.targets.iter().map(|(path, disk)| (path.as_str(), disk.as_path()))
    }

    /// Whether the user named this very path under the root.
    pub(crate) fn names(&self, path: &str) -> bool {
        self.targets.contains_key(path)
    }

    /// Whether the user asked about this path under the root.
    pub(crate) fn covers(&self, path: &str) -> bool {
        match self.targets.first_key_value() {
            Some((only, _)) if self.targets.len() == 1 => paths::is_within(path, only),
            _ => paths::ancestors(path).any(|path| self.names(path)),
        }
    }

    /// Whether a project inside this one was asked about the path too, and so speaks for it.
    pub(crate) fn cedes(&self, path: &str) -> bool {
        !self.inner.is_empty() && paths::ancestors(path).any(|path| self.inner.contains(path))
    }

    /// Whether its handles are counted and listed. Those in a silenced folder are only if the user named a path in it.
    pub(crate) fn counts(&self, path: &str) -> bool {
        let is_named = |above: &str| self.names(above) && self.config.silences(above);
        self.covers(path) && !self.cedes(path) && (!self.config.silences(path) || paths::ancestors(path).any(is_named))
    }

    /// A path under the root, as reports give it.
    pub(crate) fn shown(&self, path: &str) -> String {
        paths::shown(&self.disk(path))
    }

    /// A path under the root, as the system knows it.
    pub(crate) fn disk(&self, path: &str) -> PathBuf {
        paths::on_disk(path, &self.root)
    }
}

/// The nearest folder upwards that has settings or is the top of a git work tree.
pub(crate) fn marked_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists() || config::exists_in(folder))
}
