//! `gpulint check`.

use std::io::{self, IsTerminal};
use std::time::Instant;

use anyhow::Result;
use gpulint_analysis::Prefilters;
use gpulint_ir::Program;

use super::stats::Totals;
use crate::args::CheckArgs;
use crate::baseline::Baseline;
use crate::diagnostic::Diagnostic;
use crate::fingerprint::Known;
use crate::fix::Change;
use crate::report::{Format, Report};
use crate::run::Run;
use crate::since::Earlier;
use crate::status::Status;
use crate::terminal::{self, counted, escape};
use crate::workspace::Workspace;
use crate::{destination, fix, paths, rules};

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
    totals: Totals,
}

pub(crate) fn run(args: &CheckArgs) -> Result<Status> {
    let started = Instant::now();
    destination::check_reports(&args.output, &[&args.paths[..], args.baseline.as_slice()].concat())?;
    args.write_baseline.as_deref().map_or(Ok(()), destination::check_baseline)?;
    crate::threads::start()?;
    let mut workspaces = Workspace::holding(&args.paths, &args.selection)?;
    if args.no_prefilters {
        workspaces.iter_mut().for_each(|workspace| workspace.prefilters = Prefilters::Off);
    }
    let mut outcome = Outcome::default();
    for workspace in &workspaces {
        outcome.check(workspace, args)?;
    }
    outcome.report.settle();
    outcome.warn();

    let found = if let Some(path) = &args.write_baseline {
        let is_stale =
            |known: &Known| workspaces.iter().any(|workspace| was_checked(known, workspace, &outcome.report));
        let recorded = Baseline::update(path, is_stale, &outcome.report.diagnostics)?;
        terminal::note(format_args!("Recorded {} in {}.", counted(recorded, "finding"), paths::shown(path)));
        false
    } else if args.diff {
        terminal::write_report(args.output.as_deref(), &outcome.patch)?;
        terminal::note(format_args!("Would fix {}.", counted(outcome.fixed, "finding")));
        !outcome.report.diagnostics.is_empty()
    } else {
        outcome.report.write(args.format, args.output.as_deref())?;
        if matches!(args.format, Format::Text | Format::Concise) || args.fix {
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
        let baseline = args.baseline.as_ref().or(workspace.config.baseline.as_ref());
        let baseline =
            baseline.filter(|_| args.write_baseline.is_none()).map(|path| Baseline::read(path)).transpose()?;
        let mut run = Run::check(workspace);
        let earlier = args.since.as_ref().map(|reference| Earlier::check(workspace, &run, reference)).transpose()?;
        let new_in = |run: &Run| {
            let mut diagnostics = run.diagnostics.clone();
            earlier.iter().for_each(|earlier| earlier.subtract_from(&mut diagnostics));
            baseline.iter().for_each(|baseline| baseline.subtract_from(&mut diagnostics));
            diagnostics
        };
        if args.fix && self.fix(workspace, &run, &new_in(&run), args) {
            run = Run::check(workspace);
        }
        let diagnostics = new_in(&run);
        self.known += run.diagnostics.len() - diagnostics.len();
        self.files += run.file_ids().filter(|&file| workspace.covers(run.project.path(file))).count();
        self.report.diagnostics.extend(diagnostics);
        self.report.skipped.extend(run.skipped.iter().chain(&run.failures).cloned());
        if args.stats {
            self.totals.add(workspace, &run);
        }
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

    fn warn(&self) {
        for file in &self.report.skipped {
            let (path, reason) = (escape(&file.path), escape(&file.reason));
            if file.is_failure() {
                terminal::error(format_args!("{path}: {reason}\nThis is a bug in gpulint; `exclude` gets round it."));
            } else {
                terminal::warn(format_args!("skipped {path}: {reason}"));
            }
        }
        if self.files == 0 && self.report.skipped.is_empty() {
            terminal::warn("no C, C++, CUDA, HIP, Python or Rust files to check");
        }
    }

    fn summary(&self) -> String {
        let diagnostics = &self.report.diagnostics;
        let found = if diagnostics.is_empty() { "no findings".into() } else { counted(diagnostics.len(), "finding") };
        let fixable = diagnostics.iter().filter(|diagnostic| diagnostic.fix.is_some()).count();
        let asides = [(self.fixed, "fixed"), (fixable, "fixable with --fix"), (self.known, "already known")];
        let asides: Vec<_> = asides.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
        let asides = if asides.is_empty() { String::new() } else { format!(" ({})", asides.join(", ")) };
        format!("Checked {}: {found}{asides}.", counted(self.files, "file"))
    }
}

/// Entries for other paths and rules stay, so that a partial check cannot empty the baseline.
fn was_checked(known: &Known, workspace: &Workspace, report: &Report) -> bool {
    let shown = workspace.shown(&known.path);
    workspace.covers(&known.path)
        && rules::named(&known.rule).map_or(true, |rule| workspace.config.enables(rule, &known.path))
        && report.skipped.iter().all(|file| file.path != shown)
}

/// A patch must be exact for `git apply`, and harmless for a terminal.
fn patch(change: &Change, args: &CheckArgs) -> Result<Vec<u8>> {
    if args.output.is_none() && io::stdout().is_terminal() { change.preview() } else { change.patch() }
}
