//! The open documents, and the projects that they belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gen_lsp_types::{TextDocumentContentChangeEvent as Change, TextDocumentItem};

use super::document::Document;
use super::session::Session;
use super::uri;
use crate::diagnostic::Diagnostic;
use crate::story::Story;
use crate::{files, workspace};

#[derive(Default)]
pub(super) struct Projects {
    /// By URI, as the editor spells it.
    documents: BTreeMap<String, Document>,
    folders: BTreeSet<PathBuf>,
    pedantic: bool,
    /// By root.
    sessions: BTreeMap<PathBuf, Session>,
    /// Each is shown once, until it is mended.
    complaints: BTreeSet<String>,
}

impl Projects {
    pub(super) fn add_folder(&mut self, uri: &str) {
        self.folders.extend(uri::to_path(uri));
    }

    pub(super) fn remove_folder(&mut self, uri: &str) {
        let removed = uri::to_path(uri);
        self.folders.retain(|folder| Some(folder) != removed.as_ref());
    }

    pub(super) fn set_pedantic(&mut self, pedantic: bool) {
        self.pedantic = pedantic;
    }

    pub(super) fn open(&mut self, TextDocumentItem { uri, version, text, .. }: TextDocumentItem) {
        if let Some(disk) = uri::to_path(&uri.0)
            && let Some(language) = files::language_of(&disk)
        {
            let root = root_of(&disk, &self.folders).into();
            self.documents.insert(uri.0, Document::new(disk, root, language, version, text));
        }
    }

    pub(super) fn edit(&mut self, uri: &str, version: i32, changes: Vec<Change>) -> Result<()> {
        let document = self.documents.get_mut(uri).context("it is not an open source file")?;
        changes.into_iter().for_each(|change| document.change(change));
        document.version = version;
        self.sessions.get_mut(&document.root).into_iter().for_each(Session::touch);
        Ok(())
    }

    pub(super) fn close(&mut self, uri: &str) {
        self.documents.remove(uri);
    }

    pub(super) fn forget_disk(&mut self) {
        self.sessions.values_mut().for_each(Session::forget_disk);
        for document in self.documents.values_mut() {
            document.root = root_of(&document.disk, &self.folders).into();
        }
    }

    pub(super) fn document(&self, uri: &str) -> Option<&Document> {
        self.documents.get(uri)
    }

    pub(super) fn documents(&self) -> impl Iterator<Item = (&String, &Document)> {
        self.documents.iter()
    }

    pub(super) fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.sessions.values().flat_map(Session::shown)
    }

    /// Those of the handles that the open documents acquire.
    pub(super) fn stories(&self) -> impl Iterator<Item = &Story> {
        self.sessions.values().flat_map(Session::stories)
    }

    /// Brings the findings up to date with the documents. Returns what the user must be told.
    pub(super) fn refresh(&mut self) -> Vec<String> {
        let by_root = by_root(&self.documents);
        self.sessions.retain(|root, _| by_root.contains_key(root.as_path()));
        for (root, documents) in by_root {
            self.sessions.entry(root.into()).or_default().refresh(root, &documents, self.pedantic);
        }
        let complaints: BTreeSet<String> = self.sessions.values().flat_map(Session::complaints).collect();
        let new = complaints.difference(&self.complaints).cloned().collect();
        self.complaints = complaints;
        new
    }

    /// Whether every document has been checked since the last edit of any.
    pub(super) fn is_fresh(&self) -> bool {
        self.sessions.values().all(Session::is_fresh)
    }
}

fn by_root(documents: &BTreeMap<String, Document>) -> BTreeMap<&Path, Vec<&Document>> {
    let mut by_root: BTreeMap<&Path, Vec<&Document>> = BTreeMap::new();
    for document in documents.values() {
        by_root.entry(&document.root).or_default().push(document);
    }
    by_root
}

/// The editor's folder stands in for the folder that a user would give on the command line.
fn root_of<'a>(file: &'a Path, folders: &BTreeSet<PathBuf>) -> &'a Path {
    let folder = file.parent().unwrap_or(file);
    let opened = || folder.ancestors().find(|folder| folders.contains(*folder));
    workspace::marked_root(folder).or_else(opened).unwrap_or(folder)
}
