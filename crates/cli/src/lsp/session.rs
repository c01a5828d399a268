//! The findings of one part of a project, kept up with its open documents.
//!
//! The parsed project and its summaries are kept from one check to the next, and each check judges only what the
//! documents reach.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use gpulint_analysis::{Cache, Detail};
use gpulint_frontend::{Project, SourceFile};
use gpulint_ir::{FileId, Language, Program};

use super::document::Document;
use crate::baseline::Baseline;
use crate::diagnostic::Diagnostic;
use crate::parts::Part;
use crate::paths;
use crate::run::Run;
use crate::selection::Selection;
use crate::story::{self, Story};
use crate::workspace::Workspace;

/// With more files changed on disk than this, it is quicker to start afresh.
const MAX_EDITS: usize = 16;

#[derive(Default)]
pub(super) struct Session {
    /// `None` when the disk must be read again.
    settings: Option<Result<Settings>>,
    project: Option<Project>,
    cache: Cache,
    shown: Vec<Diagnostic>,
    /// Those of every document, if they have been asked for since the last edit.
    stories: Option<Vec<Story>>,
    failures: Vec<String>,
    /// Whether `shown` is up to date for every document.
    is_fresh: bool,
}

struct Settings {
    workspace: Workspace,
    baseline: Baseline,
}

impl Session {
    pub(super) fn touch(&mut self) {
        (self.stories, self.is_fresh) = (None, false);
    }

    pub(super) fn forget_disk(&mut self) {
        self.settings = None;
        self.touch();
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    pub(super) fn shown(&self) -> &[Diagnostic] {
        &self.shown
    }

    pub(super) fn stories(&self) -> &[Story] {
        self.stories.as_deref().unwrap_or_default()
    }

    pub(super) fn complaints(&self) -> Vec<String> {
        let unusable = self.settings.iter().filter_map(|settings| settings.as_ref().err());
        unusable.map(|error| format!("{error:#}")).chain(self.failures.iter().cloned()).collect()
    }

    /// After an edit it checks only the edited documents, so that they need not wait for the others. The next call
    /// checks them all, and so does one that wants stories.
    pub(super) fn refresh(&mut self, root: &Path, part: &Part, open: &[&Document], pedantic: bool, detail: Detail) {
        if std::mem::replace(&mut self.is_fresh, true) && (detail == Detail::Findings || self.stories.is_some()) {
            return;
        }
        let is_unread = self.settings.is_none() || self.project.is_none();
        let Ok(settings) = self.settings.get_or_insert_with(|| Settings::read(root, pedantic)) else {
            (self.project, self.shown, self.stories, self.failures) = Default::default();
            return;
        };
        let open: Vec<(String, &Document)> = open.iter().filter_map(|&it| Some((settings.path(it)?, it))).collect();
        let mut project = match self.project.take() {
            Some(project) if !is_unread => project,
            earlier => settings.project(earlier, part, &mut self.cache, &open),
        };
        let is_edited =
            |(path, document): &&(String, &Document)| edit(&mut project, &mut self.cache, path, &document.text);
        let mut due: Vec<&Document> = open.iter().filter(is_edited).map(|&(_, document)| document).collect();
        if due.is_empty() || detail == Detail::Everything {
            due = open.iter().map(|&(_, document)| document).collect();
        }
        self.is_fresh = due.len() == open.len();

        let workspace = settings.workspace.narrowed(due.iter().map(|document| document.disk.clone()));
        let mut run = Run::on(&workspace, project, Default::default(), Some((&mut self.cache, detail)));
        settings.baseline.silence(&mut run.found);
        self.stories = (detail == Detail::Everything).then(|| story::all(&workspace, &run, |it| workspace.covers(it)));
        let Run { project, mut diagnostics, skipped, failures, .. } = run;
        settings.baseline.subtract_from(&mut diagnostics);
        self.project = Some(project);
        self.failures = failures.iter().map(|file| format!("{}: {}", file.path, file.reason)).collect();

        // An open bracket can hide the rest of a Rust file, whose findings should not flicker as the user types.
        let mut hidden: BTreeSet<&String> = skipped.iter().map(|file| &file.path).collect();
        hidden.retain(|&path| diagnostics.iter().all(|found| found.location.source.shown != *path));
        let is_hidden = |found: &Diagnostic| {
            found.location.source.language == Language::Rust && hidden.contains(&found.location.source.shown)
        };
        let is_due = |found: &Diagnostic| found.locations().any(|at| workspace.covers(&at.source.path));
        let is_replaced = |old: &Diagnostic| diagnostics.iter().any(|new| new.fingerprint == old.fingerprint);
        self.shown.retain(|old| is_hidden(old) || !self.is_fresh && !is_due(old) && !is_replaced(old));
        self.shown.extend(diagnostics);
        self.shown.sort_by(|a, b| a.order().cmp(&b.order()));
    }
}

/// Says whether the text was new.
fn edit(project: &mut Project, cache: &mut Cache, path: &str, text: &str) -> bool {
    let Some(file) = project.file(path).filter(|&file| project.text(file) != text) else { return false };
    cache.note_edit(project.edit(file, text.to_owned()));
    true
}

impl Settings {
    fn read(root: &Path, pedantic: bool) -> Result<Settings> {
        let workspace = Workspace::new(root.into(), [root.into()], &Selection { pedantic, ..Selection::default() })?;
        let baseline = Baseline::read(workspace.config.baseline.as_deref(), root)?;
        Ok(Settings { workspace, baseline })
    }

    /// `None` for a document that is excluded.
    fn path(&self, document: &Document) -> Option<String> {
        let path = paths::key(&document.disk, &self.workspace.root);
        (!self.workspace.config.excludes(&path)).then_some(path)
    }

    /// Reads the disk, and keeps what is still true of an earlier project.
    fn project(
        &self,
        earlier: Option<Project>,
        part: &Part,
        cache: &mut Cache,
        open: &[(String, &Document)],
    ) -> Project {
        let (mut files, options) = (part.read(&self.workspace), &self.workspace.config.options());
        for (path, document) in open {
            files.insert(SourceFile { path: path.clone(), language: document.language, text: document.text.clone() });
        }
        let is_alike = |project: &Project| {
            let known = (0..project.file_count() as u32).map(FileId);
            let changed = known.clone().zip(files.sources()).filter(|(file, now)| now.text != project.text(*file));
            project.options() == options
                && known.map(|file| project.path(file)).eq(files.sources().iter().map(|file| &file.path))
                && changed.count() <= MAX_EDITS
        };
        let Some(mut project) = earlier.filter(is_alike) else {
            *cache = Cache::default();
            return files.into_project(options);
        };
        for file in files.sources() {
            edit(&mut project, cache, &file.path, &file.text);
        }
        project
    }
}
