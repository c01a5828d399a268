//! `gpulint check`.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use gpulint_analysis::Prefilters;
use gpulint_frontend::Project;

use super::stats::Totals;
use super::warnings::{self, Unmatched};
use crate::args::CheckArgs;
use crate::baseline::Baseline;
use crate::coverage::Coverage;
use crate::diagnostic::Diagnostic;
use crate::fingerprint::{self, Known};
use crate::fix::Change;
use crate::parts::Part;
use crate::report::{Format, Report};
use crate::run::Run;
use crate::since::Earlier;
use crate::status::Status;
use crate::terminal::{self, counted};
use crate::workspace::Workspace;
use crate::{config, destination, fix, paths, rules};

/// What the projects checked so far add up to.
#[derive(Default)]
struct Outcome {
    report: Report,
    files: usize,
    /// Findings left out as older than the baseline or `--since`.
    known: usize,
    fixed: usize,
    unfixable: bool,
    patch: Vec<u8>,
    coverage: Coverage,
    /// For each baseline, how many of its entries match no finding.
    stale: BTreeMap<PathBuf, usize>,
    /// The files that were listed, by their projects' roots, where a baseline is read or written.
    listed: BTreeMap<PathBuf, HashSet<String>>,
    totals: Totals,
    /// It is freed only to make room for the next, since the end of the process does that far quicker.
    latest: Option<Project>,
}

pub(crate) fn run(args: &CheckArgs) -> Result<Status> {
    let started = Instant::now();
    let settings = args.selection.reading.config.as_deref().map(config::files_named_by).unwrap_or_default();
    destination::check_reports(&args.output, &[&args.paths[..], args.known.baseline.as_slice(), &settings].concat())?;
    args.write_baseline.as_deref().map_or(Ok(()), destination::check_baseline)?;
    crate::threads::start()?;
    let mut workspaces = Workspace::holding(&args.paths, &args.selection)?;
    if args.no_prefilters {
        workspaces.iter_mut().for_each(|workspace| workspace.prefilters = Prefilters::Off);
    }
    let (mut outcome, mut to_record) = (Outcome::default(), Vec::new());
    for workspace in &workspaces {
        let earlier = outcome.report.diagnostics.len();
        outcome.check(workspace, args)?;
        if args.write_baseline.is_some() {
            to_record.push((workspace, outcome.report.diagnostics[earlier..].to_vec()));
        }
    }
    std::mem::forget(outcome.latest.take());
    outcome.report.settle();
    warnings::of_files(outcome.files, &outcome.report.skipped);

    let found = if let Some(path) = &args.write_baseline {
        let is_stale = |known: &Known, workspace: &Workspace| outcome.was_checked(known, workspace);
        let recorded = Baseline::update(path, &to_record, is_stale)?;
        terminal::note(format_args!("Recorded {} in {}.", counted(recorded, "finding"), paths::shown(path)));
        false
    } else if args.diff {
        terminal::write_report(args.output.as_deref(), &outcome.patch)?;
        terminal::note(format_args!("Would fix {}.", counted(outcome.fixed, "finding")));
        !outcome.report.diagnostics.is_empty()
    } else {
        outcome.report.write_with(Some(&outcome.coverage), args.format, args.output.as_deref())?;
        // Entries of one project would seem stale in the others.
        if workspaces.len() == 1 || args.known.baseline.is_none() {
            outcome.note_stale_entries();
        }
        if args.format != Format::Json || args.fix {
            terminal::note(outcome.summary());
        }
        !outcome.report.diagnostics.is_empty()
    };
    if args.stats {
        terminal::note(outcome.totals.describe(&outcome.report, started.elapsed()));
    }
    Ok(if outcome.unfixable || outcome.report.has_failures() {
        Status::Failure
    } else if found && !args.exit_zero {
        Status::Findings
    } else {
        Status::Clean
    })
}

impl Outcome {
    fn check(&mut self, workspace: &Workspace, args: &CheckArgs) -> Result<()> {
        let path = args.known.path(&workspace.config).filter(|_| args.write_baseline.is_none());
        let baseline = Baseline::read(path, &workspace.root)?;
        let earlier = args.since.as_ref().map(|reference| Earlier::find(workspace, reference)).transpose()?;
        let (mut shown, mut waiting, mut unmatched) = (Vec::new(), Vec::new(), Unmatched::default());
        for part in Part::all(workspace) {
            self.latest = None;
            if path.is_some() || args.write_baseline.is_some() {
                let listed = self.listed.entry(workspace.root.clone()).or_default();
                listed.extend(part.paths.iter().map(|path| paths::lossy(path).into_owned()));
            }
            let mut run = Run::check(workspace, &part);
            let old = earlier.as_ref().map(|earlier| earlier.findings(&part, &run)).transpose()?.unwrap_or_default();
            let new_in = |run: &Run| {
                let mut diagnostics = run.diagnostics.clone();
                fingerprint::subtract(&mut diagnostics, old.iter().cloned());
                baseline.subtract_from(&mut diagnostics);
                diagnostics
            };
            if args.fix && self.fix(workspace, &run, &new_in(&run), args) {
                run = Run::check(workspace, &part);
            }
            let diagnostics = new_in(&run);
            self.known += run.diagnostics.len() - diagnostics.len();
            self.files += run.files_checked(workspace);
            self.report.skipped.extend(run.unchecked());
            let mut new_waiting = run.waiting(workspace);
            waiting.extend_from_slice(&new_waiting);
            unclaimed(&baseline, run.diagnostics.clone(), &mut new_waiting);
            self.coverage.add(workspace, &run, new_waiting.iter().chain(&diagnostics));
            self.report.diagnostics.extend(diagnostics);
            unmatched.add(workspace, &run);
            if args.stats {
                self.totals.add(workspace, &run);
            }
            shown.extend(run.diagnostics);
            self.latest = Some(run.project);
        }
        let mut stale = unclaimed(&baseline, shown, &mut waiting);
        stale.retain(|known| self.was_checked(known, workspace));
        self.stale.extend(path.filter(|_| !stale.is_empty()).map(|path| (path.into(), stale.len())));
        unmatched.warn(workspace);
        Ok(())
    }

    /// Says whether a file was written.
    fn fix(&mut self, workspace: &Workspace, run: &Run, wanted: &[Diagnostic], args: &CheckArgs) -> bool {
        let before = self.fixed;
        for change in fix::plan(workspace, run, wanted, &args.paths) {
            match if args.diff { patch(&change, args).map(|patch| self.patch.extend(patch)) } else { change.write() } {
                Ok(()) => self.fixed += change.count(),
                Err(error) => {
                    terminal::error(format_args!("{error:#}"));
                    self.unfixable = true;
                }
            }
        }
        !args.diff && self.fixed > before
    }

    /// Entries for other paths and rules stay, so that a partial check cannot empty the baseline.
    fn was_checked(&self, known: &Known, workspace: &Workspace) -> bool {
        let shown = workspace.shown(&known.path);
        let is_listed = self.listed.get(&workspace.root).is_some_and(|listed| listed.contains(&known.path));
        workspace.covers(&known.path)
            && rules::named(&known.rule).map_or(true, |rule| workspace.config.enables(rule, &known.path))
            && !workspace.config.left_out.cover(&known.path)
            && (is_listed || !workspace.disk(&known.path).exists())
            && self.report.skipped.iter().all(|file| file.path != shown)
    }

    fn note_stale_entries(&self) {
        for (path, &count) in &self.stale {
            let (name, entries) = (paths::shown(path), if count == 1 { "entry" } else { "entries" });
            terminal::note(format_args!(
                "note: {count} {entries} of {name} no longer {} a finding; `gpulint check --write-baseline {name}` \
                 drops such entries, and accepts any new findings",
                if count == 1 { "matches" } else { "match" },
            ));
        }
    }

    fn summary(&self) -> String {
        let diagnostics = &self.report.diagnostics;
        if self.files == 0 {
            let unread = (self.coverage.handles > 0).then(|| format!("\n{}", self.coverage.summary(false)));
            return format!("Checked no files.{}", unread.unwrap_or_default());
        }
        let found = if diagnostics.is_empty() { "no findings".into() } else { counted(diagnostics.len(), "finding") };
        let fixable = diagnostics.iter().filter(|diagnostic| diagnostic.fix.is_some()).count();
        let asides = [(self.fixed, "fixed"), (fixable, "fixable with --fix"), (self.known, "already known")];
        let asides: Vec<_> = asides.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
        let asides = if asides.is_empty() { String::new() } else { format!(" ({})", asides.join(", ")) };
        let is_shown = diagnostics.iter().any(|diagnostic| diagnostic.pedantic);
        format!("Checked {}: {found}{asides}.\n{}", counted(self.files, "file"), self.coverage.summary(is_shown))
    }
}

/// The entries that match no finding. One whose finding now waits for `--pedantic` still matches it, and takes it out
/// of `waiting`.
fn unclaimed(baseline: &Baseline, mut shown: Vec<Diagnostic>, waiting: &mut Vec<Diagnostic>) -> Vec<Known> {
    fingerprint::subtract(waiting, baseline.subtract_from(&mut shown))
}

/// A patch must be exact for `git apply`, and harmless for a terminal.
fn patch(change: &Change, args: &CheckArgs) -> Result<Vec<u8>> {
    if args.output.is_none() && io::stdout().is_terminal() { change.preview() } else { change.patch() }
}
