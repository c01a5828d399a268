//! Findings in each of the forms that people and services read.

mod github;
mod gitlab;
mod json;
mod sarif;
mod text;

use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::diagnostic::{Diagnostic, Location};
use crate::run::Skipped;
use crate::{files, paths, terminal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// Source excerpts that tell each finding's story
    Text,
    /// One line for each finding
    Concise,
    /// For scripts
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
    /// A GitLab code quality report
    Gitlab,
}

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) diagnostics: Vec<Diagnostic>,
    pub(crate) skipped: Vec<Skipped>,
}

impl Report {
    /// Orders what several projects contributed. One project can lie inside another, so it also drops repeats.
    pub(crate) fn settle(&mut self) {
        self.diagnostics.sort_by(|a, b| a.order().cmp(&b.order()));
        self.diagnostics.dedup_by(|a, b| a.order() == b.order());
        self.skipped.sort();
        self.skipped.dedup();
    }

    pub(crate) fn has_failures(&self) -> bool {
        self.skipped.iter().any(Skipped::is_failure)
    }

    /// Writes it to a file, or else to standard output.
    pub(crate) fn write(&self, format: Format, output: Option<&Path>) -> Result<()> {
        let report = match format {
            Format::Text => text::full(&self.diagnostics, terminal::wants_color(output))?,
            Format::Concise => text::concise(&self.diagnostics),
            Format::Json => to_json(&json::report(self))?,
            Format::Sarif => to_json(&sarif::log(self))?,
            Format::Github => github::annotations(&self.diagnostics),
            Format::Gitlab => to_json(&gitlab::issues(&self.diagnostics))?,
        };
        terminal::write_report(output, report.as_bytes())
    }
}

/// A long run must not end in a report that has nowhere to go, or that replaces the user's code.
pub(crate) fn check_destination(path: &Path) -> Result<()> {
    let shown = paths::shown(path);
    ensure!(!path.is_dir(), "cannot write {shown}: it is a folder");
    let has_folder = std::path::absolute(path).is_ok_and(|path| path.parent().is_some_and(Path::is_dir));
    ensure!(has_folder, "cannot write {shown}: its folder does not exist");
    let is_source = path.exists() && files::language_of(path).is_some();
    ensure!(!is_source, "refusing to write the report over the source file {shown}");
    Ok(())
}

/// JSON escapes only some of the characters that a terminal acts on. The rest can only be inside strings.
pub(crate) fn to_json(value: &impl Serialize) -> Result<String> {
    let mut text = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        if character != '\n' && terminal::is_unsafe(character) {
            write!(text, "\\u{:04x}", u32::from(character))?;
        } else {
            text.push(character);
        }
    }
    Ok(text + "\n")
}

/// The folder that a hosting service knows paths from: the top of the work tree, if gpulint runs in one.
static CHECKOUT: LazyLock<&Path> =
    LazyLock::new(|| paths::repository(&paths::WORKING_FOLDER).unwrap_or(&paths::WORKING_FOLDER));

fn checkout_path(location: &Location) -> String {
    paths::relative(&location.source.disk, &CHECKOUT)
}
