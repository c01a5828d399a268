//! One check of one part of a project: files in, located findings out.

use std::collections::{BTreeMap, BTreeSet};

use gpulint_analysis::{BoundHit, Cache, Detail, Finding, Handle, Report, Stats};
use gpulint_frontend::{Project, SourceFile};
use gpulint_ir::{FileId, Program};
use rayon::prelude::*;
use serde::Serialize;

use crate::diagnostic::{Diagnostic, Locator};
use crate::files::{Files, GpuCalls, UnreadCall};
use crate::fingerprint;
use crate::parts::Part;
use crate::suppress::{self, Suppressions};
use crate::workspace::Workspace;

/// How the front ends begin the reason for a file that they panicked on.
const PANIC: &str = "internal error";

pub(crate) struct Run {
    pub(crate) project: Project,
    /// In report order. They are selected, not suppressed, and have a location among the workspace's targets.
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// Every finding, shown or not. A handle refers to its own by position.
    pub(crate) found: Vec<Found>,
    /// Those of the targets.
    pub(crate) handles: Vec<Handle>,
    /// By its path, the first GPU call of each target that is in a language with no front end.
    pub(crate) unread_calls: Vec<(String, UnreadCall)>,
    /// Targets that were not checked, wholly or in part, outside the silenced folders.
    pub(crate) skipped: Vec<Skipped>,
    /// Files anywhere in the project that gpulint itself went wrong on.
    pub(crate) failures: Vec<Skipped>,
    pub(crate) bounds: Vec<BoundHit>,
    pub(crate) stats: Stats,
}

#[derive(Clone)]
pub(crate) struct Found {
    pub(crate) diagnostic: Diagnostic,
    /// Why it waits for `--pedantic`.
    pub(crate) waits: Option<String>,
    pub(crate) silenced: Option<Silence>,
}

/// What keeps a finding out of the report.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Silence {
    Suppression,
    Settings,
    Baseline,
}

impl Silence {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Silence::Suppression => "a comment suppresses it",
            Silence::Settings => "the settings turn its rule off here",
            Silence::Baseline => "it is in the baseline",
        }
    }
}

impl Found {
    fn is_wanted(&self, workspace: &Workspace) -> bool {
        self.silenced.is_none() && self.diagnostic.locations().any(|at| workspace.covers(&at.source.path))
    }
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
    /// Checks the part as it is on disk.
    pub(crate) fn check(workspace: &Workspace, part: &Part) -> Run {
        Run::of(workspace, part.read(workspace))
    }

    pub(crate) fn of(workspace: &Workspace, mut files: Files) -> Run {
        let unread = std::mem::take(&mut files.skipped);
        Run::on(workspace, files.into_project(&workspace.config.options()), unread, None)
    }

    /// `unread` gives the reason for each file that is not in the project.
    pub(crate) fn on(
        workspace: &Workspace,
        project: Project,
        unread: BTreeMap<String, String>,
        cache: Option<(&mut Cache, Detail)>,
    ) -> Run {
        let focus: Vec<FileId> = file_ids(&project).filter(|&file| workspace.covers(project.path(file))).collect();
        let marked = with_markers(&project, focus.iter().copied()).collect();
        let (models, part) = (workspace.config.models(), (focus.len() < project.file_count()).then_some(&focus[..]));
        let report = match cache {
            Some((cache, detail)) => cache.check(&project, models, &focus, detail),
            None => gpulint_analysis::check(&project, models, part, workspace.prefilters),
        };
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
        let found = found(workspace, &project, report.findings, marked, &damaged);
        let wanted = found.iter().filter(|it| it.is_wanted(workspace)).map(|it| &it.diagnostic);
        let mut diagnostics = Vec::from_iter(wanted.filter(|it| workspace.config.pedantic || !it.pedantic).cloned());
        diagnostics.sort_by(|a, b| a.order().cmp(&b.order()));
        let calls = GpuCalls::new(workspace.config.models());
        let first_call = |path: &String| Some((path.clone(), UnreadCall::first_in(&workspace.disk(path), &calls)?));
        let unread_calls = unread.keys().filter(|path| workspace.covers(path)).filter_map(first_call).collect();

        let damaged = damaged.into_iter().map(|(file, reason)| (project.path(file).to_owned(), reason));
        let (mut skipped, mut failures) = (Vec::new(), Vec::new());
        for (path, reason) in damaged.chain(unread).collect::<BTreeSet<_>>() {
            let file = Skipped { path: workspace.shown(&path), reason };
            if file.is_failure() {
                failures.push(file);
            } else if workspace.covers(&path) && !workspace.config.silences(&path) {
                skipped.push(file);
            }
        }
        Run {
            project,
            diagnostics,
            found,
            handles: report.handles,
            unread_calls,
            skipped,
            failures,
            bounds: report.bounds,
            stats: report.stats,
        }
    }

    /// Those that were skipped, and those that gpulint went wrong on.
    pub(crate) fn unchecked(&self) -> impl Iterator<Item = Skipped> {
        self.skipped.iter().chain(&self.failures).cloned()
    }

    /// The findings that only `--pedantic` would add.
    pub(crate) fn waiting(&self, workspace: &Workspace) -> Vec<Diagnostic> {
        let waiting = self.found.iter().filter(|it| it.waits.is_some() && !workspace.config.pedantic);
        waiting.filter(|it| it.is_wanted(workspace)).map(|it| it.diagnostic.clone()).collect()
    }

    /// How many of the files that were asked about it read.
    pub(crate) fn files_checked(&self, workspace: &Workspace) -> usize {
        let paths = self.file_ids().map(|file| self.project.path(file));
        paths.filter(|path| workspace.covers(path) && !workspace.cedes(path)).count()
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
        Files::of((0..self.project.file_count() as u32).into_par_iter().map(copy).collect())
    }
}

fn file_ids(project: &Project) -> impl Iterator<Item = FileId> + use<> {
    (0..project.file_count() as u32).map(FileId)
}

fn with_markers(project: &Project, files: impl Iterator<Item = FileId>) -> impl Iterator<Item = FileId> {
    let marker = memchr::memmem::Finder::new(suppress::MARKER);
    files.filter(move |&file| marker.find(project.text(file).as_bytes()).is_some())
}

/// The analysis's findings in its order, and then the suppressions that are at fault.
fn found(
    workspace: &Workspace,
    project: &Project,
    findings: Vec<Finding>,
    mut marked: BTreeSet<FileId>,
    damaged: &[(FileId, String)],
) -> Vec<Found> {
    let mut locator = Locator::new(workspace, project);
    let mut suppressions = Suppressions::default();
    let flagged: BTreeSet<FileId> = findings.iter().map(|finding| finding.span.file).collect();
    marked.extend(with_markers(project, flagged.into_iter().filter(|&file| !workspace.covers(project.path(file)))));
    for file in marked {
        suppressions.read(file, &locator.source(file));
    }
    // Fingerprints and suppressions see all of a file's findings, so that neither depends on which rules are on.
    let mut found = judged(workspace, &mut locator, findings, &mut suppressions);
    let mut faults = suppressions.faults(|file| damaged.iter().all(|&(damaged, _)| damaged != file));
    faults.retain(|fault| !project.drops(fault.span));
    found.extend(judged(workspace, &mut locator, faults, &mut suppressions));
    found
}

fn judged(
    workspace: &Workspace,
    locator: &mut Locator<'_>,
    findings: Vec<Finding>,
    suppressions: &mut Suppressions,
) -> Vec<Found> {
    let judge = |finding: Finding| {
        let waits = finding.waits.as_ref().map(ToString::to_string);
        let diagnostic = locator.diagnostic(finding);
        let is_on = workspace.config.enables(diagnostic.rule, &diagnostic.location.source.path);
        let silenced = suppressions.silence(&diagnostic).then_some(Silence::Suppression);
        Found { diagnostic, waits, silenced: silenced.or((!is_on).then_some(Silence::Settings)) }
    };
    let mut found = Vec::from_iter(findings.into_iter().map(judge));
    let mut ordered = Vec::from_iter(found.iter_mut().map(|found| &mut found.diagnostic));
    ordered.sort_by(|a, b| a.order().cmp(&b.order()));
    fingerprint::assign(ordered);
    found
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
        let project = Run::check(&workspace, &Part::all(&workspace)[0]).project;
        let mut report = gpulint_analysis::check(&project, workspace.config.models(), None, workspace.prefilters);
        report.failures.push((FileId(0), "index out of bounds".into()));

        let run = Run::from_report(&workspace, project, report, [FileId(0)].into(), BTreeMap::new());
        let reason = "internal error: index out of bounds".into();
        assert_eq!(run.failures, [Skipped { path: workspace.shown("a.cu"), reason }]);
        let paths: Vec<_> = run.diagnostics.iter().map(|found| &found.location.source.path).collect();
        assert_eq!(paths, ["b.cu"]);
    }
}
