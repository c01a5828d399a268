//! Reading a project's source files.

mod calls;
mod listing;
mod read;
mod unread;

use std::collections::BTreeMap;
use std::path::Path;

use gpulint_frontend::{IndexedFile, Options, Project, SourceFile};
use gpulint_ir::Language;
use rayon::iter::Either;
use rayon::prelude::*;

use crate::workspace::Workspace;
pub(crate) use calls::{GpuCalls, before_brackets};
pub(crate) use listing::Listing;
pub(crate) use read::{is_notebook, notebook_code, source_text, stored_text, text};
pub(crate) use unread::UnreadCall;

/// What was read of a project. Paths are under its root.
pub(crate) struct Files {
    /// Sorted by path.
    sources: Vec<IndexedFile>,
    /// Why each of these was not read.
    pub(crate) skipped: BTreeMap<String, String>,
}

impl Files {
    /// The paths are sorted.
    pub(crate) fn read(workspace: &Workspace, paths: &[String]) -> Files {
        let calls = GpuCalls::new(workspace.config.models());
        let outcome = |path: &String| match source(workspace, &calls, path)? {
            Ok(file) => Some(Either::Left(IndexedFile::from(file))),
            Err(reason) => Some(Either::Right((path.clone(), reason))),
        };
        let (sources, skipped) = paths.par_iter().filter_map(outcome).collect();
        Files { sources, skipped }
    }

    /// They are sorted by path.
    pub(crate) fn of(sources: Vec<IndexedFile>) -> Files {
        Files { sources, skipped: BTreeMap::new() }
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

    pub(crate) fn holds(&self, path: &str) -> bool {
        self.position(path).is_ok()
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

/// The file, or the reason to skip it. `None` if it is not read, and not worth a word.
fn source(workspace: &Workspace, calls: &GpuCalls<'_>, path: &str) -> Option<Result<SourceFile, String>> {
    let (disk, is_named) = (workspace.disk(path), workspace.names(path));
    if let Some(language) = language_of(&disk) {
        match read::text(&disk) {
            // Like any file in a language that is not read, it is worth a word only if it calls a GPU API.
            Err(reason) if reason == read::FOREIGN_KERNEL && !is_named => {}
            text => return Some(text.map(|text| SourceFile { path: path.into(), language, text })),
        }
    }
    let call = workspace.covers(path).then(|| UnreadCall::first_in(&disk, calls)).flatten();
    let unknown = || is_named.then(|| "it is not a C, C++, CUDA, HIP, Python, Cython or Rust file".into());
    call.map(|call| call.reason()).or_else(unknown).map(Err)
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
