//! One check of one project: files in, located findings out.

use std::collections::{BTreeMap, BTreeSet};

use gpulint_analysis::{Report, Stats};
use gpulint_frontend::{Project, SourceFile};
use gpulint_ir::{FileId, Program};
use rayon::prelude::*;
use serde::Serialize;

use crate::diagnostic::{Diagnostic, Locator};
use crate::files::Files;
use crate::fingerprint;
use crate::suppress::{self, Suppressions};
use crate::workspace::Workspace;

/// How the front ends begin the reason for a file that they panicked on.
const PANIC: &str = "internal error";

pub(crate) struct Run {
    pub(crate) project: Project,
    /// In report order. They are selected, not suppressed, and have a location among the workspace's targets.
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// Targets that were not checked, wholly or in part.
    pub(crate) skipped: Vec<Skipped>,
    /// Files anywhere in the project that gpulint itself went wrong on.
    pub(crate) failures: Vec<Skipped>,
    pub(crate) stats: Stats,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Skipped {
    /// Relative to the working folder.
    pub(crate) path: String,
    pub(crate) reason: String,
}

impl Skipped {
    /// Whether the fault is gpulint's and not the file's.
    pub(crate) fn is_failure(&self) -> bool {
        self.reason.starts_with(PANIC)
    }
}

impl Run {
    /// Checks the workspace as it is on disk.
    pub(crate) fn check(workspace: &Workspace) -> Run {
        Run::of(workspace, Files::read(workspace))
    }

    pub(crate) fn of(workspace: &Workspace, mut files: Files) -> Run {
        let unread = std::mem::take(&mut files.skipped);
        Run::on(workspace, files.into_project(&workspace.config.options()), unread)
    }

    /// `unread` gives the reason for each file that is not in the project.
    pub(crate) fn on(workspace: &Workspace, project: Project, unread: BTreeMap<String, String>) -> Run {
        let focus: Vec<FileId> = file_ids(&project).filter(|&file| workspace.covers(project.path(file))).collect();
        let marked = with_markers(&project, focus.iter().copied()).collect();
        let focus = (focus.len() < project.file_count()).then_some(&focus[..]);
        let report = gpulint_analysis::check(&project, workspace.config.models(), focus, workspace.prefilters);
        Run::from_report(workspace, project, report, marked, unread)
    }

    /// `marked` holds the targets that may have suppressions.
    fn from_report(
        workspace: &Workspace,
        project: Project,
        report: Report,
        marked: BTreeSet<FileId>,
        unread: BTreeMap<String, String>,
    ) -> Run {
        let panics = report.failures.into_iter().map(|(file, message)| {
            (file, if message.starts_with(PANIC) { message } else { format!("{PANIC}: {message}") })
        });
        let damaged: Vec<(FileId, String)> = project.skipped().into_iter().chain(panics).collect();
        let diagnostics = diagnostics(workspace, &project, report.findings, marked, &damaged);

        let damaged = damaged.into_iter().map(|(file, reason)| (project.path(file).to_owned(), reason));
        let (mut skipped, mut failures) = (Vec::new(), Vec::new());
        for (path, reason) in damaged.chain(unread).collect::<BTreeSet<_>>() {
            let file = Skipped { path: workspace.shown(&path), reason };
            if file.is_failure() {
                failures.push(file);
            } else if workspace.covers(&path) {
                skipped.push(file);
            }
        }
        Run { project, diagnostics, skipped, failures, stats: report.stats }
    }

    pub(crate) fn file_ids(&self) -> impl Iterator<Item = FileId> + use<> {
        file_ids(&self.project)
    }

    /// A copy of the files that were read, to change and check again.
    pub(crate) fn files(&self) -> Files {
        let copy = |file: u32| {
            let (path, text) = (self.project.path(FileId(file)), self.project.text(FileId(file)).into());
            let language = self.project.language(FileId(file));
            SourceFile { path: path.into(), language, text }.into()
        };
        let sources = (0..self.project.file_count() as u32).into_par_iter().map(copy).collect();
        Files::new(sources, BTreeMap::new())
    }
}

fn file_ids(project: &Project) -> impl Iterator<Item = FileId> + use<> {
    (0..project.file_count() as u32).map(FileId)
}

fn with_markers(project: &Project, files: impl Iterator<Item = FileId>) -> impl Iterator<Item = FileId> {
    let marker = memchr::memmem::Finder::new(suppress::MARKER);
    files.filter(move |&file| marker.find(project.text(file).as_bytes()).is_some())
}

fn diagnostics(
    workspace: &Workspace,
    project: &Project,
    mut findings: Vec<gpulint_analysis::Finding>,
    mut marked: BTreeSet<FileId>,
    damaged: &[(FileId, String)],
) -> Vec<Diagnostic> {
    let mut locator = Locator::new(workspace, project);
    let mut suppressions = Suppressions::default();
    let flagged: BTreeSet<FileId> = findings.iter().map(|finding| finding.span.file).collect();
    marked.extend(with_markers(project, flagged.into_iter().filter(|&file| !workspace.covers(project.path(file)))));
    // Fingerprints and suppressions see all of a file's findings, so that neither depends on which rules are on.
    let shown = findings.iter().filter(|finding| workspace.config.pedantic || finding.waits.is_none());
    let wanted: BTreeSet<FileId> = shown.map(|finding| finding.span.file).chain(marked.iter().copied()).collect();
    findings.retain(|finding| wanted.contains(&finding.span.file));
    for file in marked {
        suppressions.read(file, &locator.source(file));
    }
    let found = findings.into_iter().map(|finding| locator.diagnostic(finding)).collect();
    let mut diagnostics = unsuppressed(found, &mut suppressions);
    let faults = suppressions.faults(&mut locator, |file| damaged.iter().all(|&(damaged, _)| damaged != file));
    diagnostics.extend(unsuppressed(faults, &mut suppressions));

    let config = &workspace.config;
    diagnostics.retain(|diagnostic| {
        (config.pedantic || !diagnostic.pedantic)
            && config.enables(diagnostic.rule, &diagnostic.location.source.path)
            && diagnostic.locations().any(|location| workspace.covers(&location.source.path))
    });
    diagnostics.sort_by(|a, b| a.order().cmp(&b.order()));
    diagnostics
}

fn unsuppressed(mut diagnostics: Vec<Diagnostic>, suppressions: &mut Suppressions) -> Vec<Diagnostic> {
    diagnostics.sort_by(|a, b| a.order().cmp(&b.order()));
    fingerprint::assign(&mut diagnostics);
    diagnostics.retain(|diagnostic| !suppressions.silence(diagnostic));
    diagnostics
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::Selection;

    #[test]
    fn a_panic_costs_only_its_own_file() {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("gpulint.toml", ""),
            ("a.cu", "// gpulint: allow(unreleased-handle) its finding was lost in the panic"),
            ("b.cu", "void f() { cudaStream_t s; cudaStreamCreate(&s); }"),
        ] {
            std::fs::write(root.path().join(name), text).unwrap();
        }
        let workspace = Workspace::holding(&[root.path().into()], &Selection::default()).unwrap().remove(0);
        let project = Run::check(&workspace).project;
        let mut report = gpulint_analysis::check(&project, workspace.config.models(), None, workspace.prefilters);
        report.failures.push((FileId(0), "index out of bounds".into()));

        let run = Run::from_report(&workspace, project, report, [FileId(0)].into(), BTreeMap::new());
        let reason = "internal error: index out of bounds".into();
        assert_eq!(run.failures, [Skipped { path: workspace.shown("a.cu"), reason }]);
        let paths: Vec<_> = run.diagnostics.iter().map(|found| &found.location.source.path).collect();
        assert_eq!(paths, ["b.cu"]);
    }
}
