//! The open documents, the projects that they belong to, and what the last check found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gen_lsp_types::{TextDocumentContentChangeEvent as Change, TextDocumentItem};
use gpulint_frontend::SourceFile;
use gpulint_ir::Language;

use super::{convert, uri};
use crate::args::Selection;
use crate::baseline::Baseline;
use crate::diagnostic::Diagnostic;
use crate::files::{self, Files};
use crate::paths;
use crate::run::Run;
use crate::workspace::{self, Workspace};

pub(super) struct Document {
    pub(super) disk: PathBuf,
    pub(super) version: i32,
    /// As the editor has it.
    pub(super) text: String,
    language: Language,
    /// The last text that could be parsed.
    parsed: Option<String>,
    /// Whether findings come from `parsed`, because the text is half typed.
    pub(super) is_behind: bool,
}

#[derive(Default)]
pub(super) struct Projects {
    /// By URI, as the editor spells it.
    documents: BTreeMap<String, Document>,
    folders: BTreeSet<PathBuf>,
    pedantic: bool,
    /// By root. They are read again after `forget_disk`.
    loaded: BTreeMap<PathBuf, Loaded>,
    found: BTreeMap<PathBuf, Vec<Diagnostic>>,
    edited: BTreeSet<PathBuf>,
    /// Each is shown once, until it is mended.
    complaints: BTreeSet<String>,
}

struct Loaded {
    workspace: Workspace,
    files: Files,
    baseline: Baseline,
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
            self.documents.insert(uri.0, Document { disk, version, text, language, parsed: None, is_behind: false });
        }
    }

    pub(super) fn edit(&mut self, uri: &str, version: i32, changes: Vec<Change>) -> Result<()> {
        let document = self.documents.get_mut(uri).context("it is not an open source file")?;
        for change in changes {
            match change {
                Change::TextDocumentContentChangeWholeDocument(change) => document.text = change.text,
                Change::TextDocumentContentChangePartial(change) => {
                    let [start, end] =
                        [change.range.start, change.range.end].map(|at| convert::offset(&document.text, at));
                    document.text.replace_range(start..end.max(start), &change.text);
                }
            }
        }
        document.version = version;
        self.edited.insert(document.disk.clone());
        Ok(())
    }

    pub(super) fn close(&mut self, uri: &str) {
        self.documents.remove(uri);
    }

    pub(super) fn forget_disk(&mut self) {
        self.loaded.clear();
    }

    pub(super) fn document(&self, uri: &str) -> Option<&Document> {
        self.documents.get(uri)
    }

    pub(super) fn documents(&self) -> impl Iterator<Item = (&String, &Document)> {
        self.documents.iter()
    }

    pub(super) fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.found.values().flatten()
    }

    /// Checks what has changed, as `gpulint check` would check the open files. Returns what the user must be told.
    pub(super) fn check(&mut self) -> Vec<String> {
        let mut by_root: BTreeMap<PathBuf, Vec<&mut Document>> = BTreeMap::new();
        for document in self.documents.values_mut() {
            by_root.entry(root_of(&document.disk, &self.folders).into()).or_default().push(document);
        }
        self.found.retain(|root, _| by_root.contains_key(root));
        let edited = std::mem::take(&mut self.edited);
        let mut complaints = BTreeSet::new();
        for (root, mut documents) in by_root {
            let loaded = match self.loaded.remove(&root) {
                Some(loaded) if documents.iter().all(|document| !edited.contains(&document.disk)) => {
                    self.loaded.insert(root, loaded);
                    continue;
                }
                Some(loaded) => Ok(loaded),
                None => Loaded::new(&root, &documents, self.pedantic),
            };
            self.found.remove(&root);
            match loaded {
                Ok(loaded) => {
                    self.found.insert(root.clone(), loaded.check(&mut documents, &mut complaints));
                    self.loaded.insert(root, loaded);
                }
                Err(error) => drop(complaints.insert(format!("{error:#}"))),
            }
        }
        let new = complaints.difference(&self.complaints).cloned().collect();
        self.complaints = complaints;
        new
    }
}

/// The editor's folder stands in for the folder that a user would give on the command line.
fn root_of<'a>(file: &'a Path, folders: &BTreeSet<PathBuf>) -> &'a Path {
    let folder = file.parent().unwrap_or(file);
    let opened = || folder.ancestors().find(|folder| folders.contains(*folder));
    workspace::marked_root(folder).or_else(opened).unwrap_or(folder)
}

impl Loaded {
    fn new(root: &Path, documents: &[&mut Document], pedantic: bool) -> Result<Loaded> {
        let targets = documents.iter().map(|document| document.disk.clone());
        let workspace = Workspace::new(root.into(), targets, &Selection { pedantic, ..Selection::default() })?;
        let baseline = workspace.config.baseline.as_deref().map(Baseline::read).transpose()?.unwrap_or_default();
        Ok(Loaded { files: Files::read(&workspace), workspace, baseline })
    }

    fn check(&self, documents: &mut [&mut Document], complaints: &mut BTreeSet<String>) -> Vec<Diagnostic> {
        documents.iter_mut().for_each(|document| document.is_behind = false);
        let mut run = self.run(documents);
        // One syntax error loses a whole Rust file. Its findings, and others that rest on it, should not flicker.
        for document in documents.iter_mut().filter(|document| document.language == Language::Rust) {
            let shown = paths::shown(&document.disk);
            if run.skipped.iter().any(|file| file.path == shown) {
                document.is_behind = document.parsed.is_some();
            } else {
                document.parsed = Some(document.text.clone());
            }
        }
        if documents.iter().any(|document| document.is_behind) {
            run = self.run(documents);
        }
        complaints.extend(run.failures.iter().map(|file| format!("{}: {}", file.path, file.reason)));
        self.baseline.subtract_from(&mut run.diagnostics);
        run.diagnostics
    }

    fn run(&self, documents: &[&mut Document]) -> Run {
        let mut files = self.files.clone();
        for document in documents {
            let path = paths::relative(&document.disk, &self.workspace.root);
            let text = document.parsed.as_ref().filter(|_| document.is_behind).unwrap_or(&document.text);
            files.sources.remove(&path);
            if !self.workspace.config.exclude.cover(&path)
                && let Ok(text) = files::source_text(text.clone().into_bytes())
            {
                files.insert(SourceFile { path, language: document.language, text });
            }
        }
        Run::of(&self.workspace, files)
    }
}
