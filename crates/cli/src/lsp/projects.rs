//! The open documents, and the projects that they belong to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gpulint_analysis::Detail;

use super::document::{Buffer, Document};
use super::protocol::TextDocumentItem;
use super::session::Session;
use super::uri;
use crate::diagnostic::Diagnostic;
use crate::parts::Part;
use crate::selection::Selection;
use crate::story::Story;
use crate::workspace::{self, Workspace};
use crate::{files, notebook, paths};

#[derive(Default)]
pub(super) struct Projects {
    /// By URI, as the editor spells it.
    documents: BTreeMap<String, Document>,
    folders: BTreeSet<PathBuf>,
    pedantic: bool,
    /// By root, those that hold open documents.
    parts: BTreeMap<PathBuf, Vec<Part>>,
    /// By root, and by the first file of the part.
    sessions: BTreeMap<(PathBuf, Option<String>), Session>,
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

    /// An editor may show a notebook as one script, which is then its one cell. Its JSON is left to the disk.
    pub(super) fn open(&mut self, TextDocumentItem { uri, version, text, language_id }: TextDocumentItem) {
        if notebook::is_python(&language_id) || !files::is_notebook(Path::new(&uri)) {
            self.open_buffers(uri.clone(), vec![Buffer::new(uri, version, text)]);
        }
    }

    pub(super) fn open_buffers(&mut self, uri: String, buffers: Vec<Buffer>) {
        if let Some(disk) = uri::to_path(&uri)
            && let Some(language) = files::language_of(&disk)
        {
            let root = root_of(&disk, &self.folders).into();
            self.documents.insert(uri, Document::new(disk, root, language, buffers));
        }
    }

    /// Gives the URIs of all the document's buffers, since a change in one cell can change the findings in any.
    pub(super) fn edit(
        &mut self,
        uri: &str,
        change: impl FnOnce(&mut Vec<Buffer>) -> Result<()>,
    ) -> Result<Vec<String>> {
        let document = self.documents.get_mut(uri).context("it is not an open source file")?;
        self.sessions.get_mut(&key(&self.parts, document)).into_iter().for_each(Session::touch);
        document.edit(change)?;
        Ok(document.buffers().iter().map(|buffer| buffer.uri.clone()).collect())
    }

    pub(super) fn close(&mut self, uri: &str) {
        self.documents.remove(uri);
    }

    pub(super) fn forget_disk(&mut self) {
        self.parts.clear();
        self.sessions.values_mut().for_each(Session::forget_disk);
        for document in self.documents.values_mut() {
            document.root = root_of(&document.disk, &self.folders).into();
        }
    }

    pub(super) fn buffer(&self, uri: &str) -> Option<(&Document, &Buffer)> {
        self.documents().find_map(|document| Some((document, document.buffers().iter().find(|it| it.uri == uri)?)))
    }

    pub(super) fn documents(&self) -> impl Iterator<Item = &Document> {
        self.documents.values()
    }

    pub(super) fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.sessions.values().flat_map(Session::shown)
    }

    /// Those of the handles that the open documents acquire, after a refresh with every detail.
    pub(super) fn stories(&self) -> impl Iterator<Item = &Story> {
        self.sessions.values().flat_map(Session::stories)
    }

    /// Brings the findings up to date with the documents. Returns what the user must be told.
    pub(super) fn refresh(&mut self, detail: Detail) -> Vec<String> {
        let mut by_part: BTreeMap<_, Vec<&Document>> = BTreeMap::new();
        for document in self.documents.values() {
            self.parts.entry(document.root.clone()).or_insert_with(|| parts_of(&document.root, &self.documents));
            by_part.entry(key(&self.parts, document)).or_default().push(document);
        }
        self.sessions.retain(|key, _| by_part.contains_key(key));
        for (key, documents) in by_part {
            let (root, none) = (&documents[0].root, Part::default());
            let part = part_of(&self.parts, documents[0]).unwrap_or(&none);
            self.sessions.entry(key).or_default().refresh(root, part, &documents, self.pedantic, detail);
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

/// There are none if the settings are broken, which the session then reports.
fn parts_of(root: &Path, documents: &BTreeMap<String, Document>) -> Vec<Part> {
    let open = documents.values().filter(|document| document.root == root).map(|document| document.disk.clone());
    Workspace::new(root.into(), open, &Selection::default()).map(|it| Part::all(&it)).unwrap_or_default()
}

fn part_of<'a>(parts: &'a BTreeMap<PathBuf, Vec<Part>>, document: &Document) -> Option<&'a Part> {
    let path = paths::key(&document.disk, &document.root);
    parts.get(&document.root)?.iter().find(|part| part.holds(&path))
}

fn key(parts: &BTreeMap<PathBuf, Vec<Part>>, document: &Document) -> (PathBuf, Option<String>) {
    (document.root.clone(), part_of(parts, document).and_then(|part| part.paths.first().cloned()))
}

/// The editor's folder stands in for the folder that a user would give on the command line.
fn root_of<'a>(file: &'a Path, folders: &BTreeSet<PathBuf>) -> &'a Path {
    let folder = file.parent().unwrap_or(file);
    let opened = || folder.ancestors().find(|folder| folders.contains(*folder));
    workspace::marked_root(folder).or_else(opened).unwrap_or(folder)
}
