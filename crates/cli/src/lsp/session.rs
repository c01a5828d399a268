//! One project's findings, kept up with its open documents.
//!
//! A small project is checked in full on every edit. A large one is checked in full in the background, and until that
//! catches up the editor is shown a [`Preview`].

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use gpulint_frontend::SourceFile;
use gpulint_ir::{Language, Program};

use super::preview::Preview;
use super::projects::Document;
use crate::args::Selection;
use crate::baseline::Baseline;
use crate::diagnostic::Diagnostic;
use crate::files::Files;
use crate::paths;
use crate::run::Run;
use crate::workspace::Workspace;

/// Up to this much source, a full check is about as quick as a preview.
const SMALL_PROJECT: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Session {
    /// `None` when the disk must be read again.
    disk: Option<Result<Disk>>,
    settled: Option<Settled>,
    preview: Option<Preview>,
    shown: Vec<Diagnostic>,
    /// Whether `shown` is up to date.
    is_fresh: bool,
    /// Whether the last full check to start saw today's text and settings.
    is_checked: bool,
}

struct Disk {
    checker: Arc<Checker>,
    files: Files,
}

/// A project's settings and baseline.
pub(super) struct Checker {
    workspace: Workspace,
    baseline: Baseline,
}

impl Checker {
    pub(super) fn run(&self, files: Files) -> Run {
        let mut run = Run::of(&self.workspace, files);
        self.baseline.subtract_from(&mut run.diagnostics);
        run
    }

    fn source(&self, document: &Document) -> Option<SourceFile> {
        let path = paths::relative(&document.disk, &self.workspace.root);
        let is_read = !self.workspace.config.exclude.cover(&path);
        is_read.then(|| SourceFile { path, language: document.language, text: document.text.clone() })
    }
}

/// A check of a whole project, ready to run on any thread.
pub(super) struct FullCheck {
    checker: Arc<Checker>,
    files: Files,
    begun: Instant,
}

impl FullCheck {
    pub(super) fn run(self) -> Settled {
        Settled { run: self.checker.run(self.files), checker: self.checker, begun: self.begun }
    }
}

/// What a full check found.
pub(super) struct Settled {
    pub(super) checker: Arc<Checker>,
    pub(super) run: Run,
    begun: Instant,
}

impl Settled {
    pub(super) fn root(&self) -> &Path {
        &self.checker.workspace.root
    }

    fn has_seen(&self, source: &SourceFile) -> bool {
        self.run.project.file(&source.path).is_some_and(|file| self.run.project.text(file) == source.text)
    }
}

impl Session {
    pub(super) fn touch(&mut self) {
        (self.is_fresh, self.is_checked) = (false, false);
    }

    pub(super) fn forget_disk(&mut self) {
        self.disk = None;
        self.touch();
    }

    pub(super) fn has_answer(&self) -> bool {
        self.settled.is_some() || matches!(self.disk, Some(Err(_)))
    }

    pub(super) fn shown(&self) -> &[Diagnostic] {
        &self.shown
    }

    pub(super) fn complaints(&self) -> Vec<String> {
        let unusable = self.disk.iter().filter_map(|disk| disk.as_ref().err()).map(|error| format!("{error:#}"));
        let failures = self.settled.iter().flat_map(|settled| &settled.run.failures);
        unusable.chain(failures.map(|file| format!("{}: {}", file.path, file.reason))).collect()
    }

    pub(super) fn full_check(&mut self, open: &[&Document]) -> Option<FullCheck> {
        let disk = self.disk.as_ref()?.as_ref().ok().filter(|_| !self.is_checked)?;
        let mut files = disk.files.clone();
        open.iter().filter_map(|document| disk.checker.source(document)).for_each(|source| files.insert(source));
        self.is_checked = true;
        Some(FullCheck { checker: Arc::clone(&disk.checker), files, begun: Instant::now() })
    }

    /// A check that edits have overtaken is still the best base for a preview.
    pub(super) fn accept(&mut self, settled: Settled) {
        if self.settled.as_ref().is_none_or(|known| known.begun <= settled.begun) {
            // The next edit is likely to be where the last was, and should not wait for this.
            self.preview = self.preview.take().map(|preview| Preview::new(&settled, preview.edited));
            (self.settled, self.is_fresh) = (Some(settled), false);
        }
    }

    pub(super) fn refresh(&mut self, root: &Path, open: &[&Document], pedantic: bool) {
        if self.is_fresh {
            return;
        }
        let size = match self.disk.get_or_insert_with(|| Disk::read(root, pedantic)) {
            Ok(disk) => disk.files.sources.values().map(|source| source.text.len()).sum::<usize>(),
            Err(_) => {
                *self = Session { disk: self.disk.take(), is_fresh: true, ..Session::default() };
                return;
            }
        };
        if size <= SMALL_PROJECT
            && let Some(check) = self.full_check(open)
        {
            self.accept(check.run());
        }
        self.is_fresh = true;
        let Some(settled) = &self.settled else { return };
        let sources = open.iter().filter_map(|document| settled.checker.source(document));
        let edited: Vec<SourceFile> = sources.filter(|source| !settled.has_seen(source)).collect();
        let (mut found, skipped) = if edited.is_empty() {
            (settled.run.diagnostics.clone(), settled.run.skipped.clone())
        } else {
            let paths: BTreeSet<String> = edited.iter().map(|source| source.path.clone()).collect();
            self.preview.take_if(|preview| preview.edited != paths);
            let run = self.preview.get_or_insert_with(|| Preview::new(settled, paths)).run(settled, edited);
            (run.diagnostics, run.skipped)
        };
        // An open bracket can hide the rest of a Rust file, whose findings should not flicker as the user types.
        for file in skipped {
            let is_in_it = |found: &Diagnostic| {
                found.location.source.language == Language::Rust && found.location.source.shown == file.path
            };
            if self.shown.iter().any(is_in_it) && !found.iter().any(is_in_it) {
                found.extend(self.shown.iter().filter(|found| is_in_it(found)).cloned());
            }
        }
        found.retain(|found| found.locations().any(|at| open.iter().any(|document| document.disk == at.source.disk)));
        self.shown = found;
    }
}

impl Disk {
    fn read(root: &Path, pedantic: bool) -> Result<Disk> {
        let workspace = Workspace::new(root.into(), [root.into()], &Selection { pedantic, ..Selection::default() })?;
        let baseline = workspace.config.baseline.as_deref().map(Baseline::read).transpose()?.unwrap_or_default();
        Ok(Disk { files: Files::read(&workspace), checker: Arc::new(Checker { workspace, baseline }) })
    }
}
