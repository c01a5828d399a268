//! `--stats`: how much was read, and how much of it was understood.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::time::Duration;

use gpulint_ir::{Language, Program};

use crate::diagnostic::{Locator, Position};
use crate::report::Report;
use crate::run::Run;
use crate::terminal::escape;
use crate::workspace::Workspace;

/// These cover all that was read, which is more than the paths that were named.
#[derive(Default)]
pub(super) struct Totals {
    files: BTreeMap<Language, usize>,
    lines: usize,
    analysed: usize,
    /// By each function's file, line and name.
    bounds: BTreeMap<(String, Position, String), BTreeSet<&'static str>>,
    unknown: usize,
    calls_lexed: usize,
    calls_lowered: usize,
}

impl Totals {
    pub(super) fn add(&mut self, workspace: &Workspace, run: &Run) {
        for file in run.file_ids() {
            *self.files.entry(run.project.language(file)).or_default() += 1;
            self.lines += run.project.text(file).lines().count();
        }
        self.analysed += run.stats.functions_analysed;
        let mut locator = Locator::new(workspace, &run.project);
        for hit in &run.bounds {
            let at = locator.location(hit.span);
            let function = (at.source.shown.clone(), at.start(), hit.function.clone());
            self.bounds.entry(function).or_default().insert(hit.bound);
        }
        self.unknown += run.stats.unknown_instructions;
        let coverage = run.project.coverage(&workspace.config.models().lifetime_calls());
        self.calls_lexed += coverage.lexed;
        self.calls_lowered += coverage.lowered;
    }

    pub(super) fn describe(&self, report: &Report, elapsed: Duration) -> String {
        let [c, python, rust] =
            [Language::C, Language::Python, Language::Rust].map(|of| self.files.get(&of).copied().unwrap_or(0));
        let mut calls = format!("{} of {}", self.calls_lowered, self.calls_lexed);
        if self.calls_lexed > 0 {
            let _ = write!(calls, " ({:.1}%)", 100.0 * self.calls_lowered as f64 / self.calls_lexed as f64);
        }
        let mut by_rule: BTreeMap<&str, usize> = BTreeMap::new();
        for diagnostic in &report.diagnostics {
            *by_rule.entry(diagnostic.rule.name).or_default() += 1;
        }
        let mut rows = vec![
            format!("files read: {} ({c} C-family, {python} Python, {rust} Rust)", c + python + rust),
            format!("files skipped: {}", report.skipped.len()),
            format!("lines read: {}", self.lines),
            format!("C-family acquire and release calls lowered: {calls}"),
            format!("functions analysed: {}", self.analysed),
            format!("functions that hit an analysis bound: {}", self.bounds.len()),
        ];
        rows.extend(self.bounds.iter().map(|((path, at, function), bounds)| {
            let line = at.line_in(path);
            escape(&format!("  {line}: {function}: {}", Vec::from_iter(bounds.iter().copied()).join("; ")))
        }));
        rows.push(format!("instructions not understood: {}", self.unknown));
        rows.push(format!("findings: {}", report.diagnostics.len()));
        rows.extend(by_rule.iter().map(|(rule, count)| format!("  {rule}: {count}")));
        rows.push(format!("time: {:.2} s", elapsed.as_secs_f64()));
        rows.join("\n")
    }
}
