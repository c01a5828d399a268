//! Findings in each of the forms that people and services read.

mod checkout;
mod github;
mod gitlab;
pub(crate) mod handles;
mod json;
mod sarif;
mod text;

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::coverage::Coverage;
use crate::diagnostic::Diagnostic;
use crate::run::Skipped;
use crate::terminal;
pub(crate) use text::{findings, stories};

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
        self.write_with(None, format, output)
    }

    /// The same, with how much was understood.
    pub(crate) fn write_with(&self, coverage: Option<&Coverage>, format: Format, output: Option<&Path>) -> Result<()> {
        let report = match format {
            Format::Text => text::full(&self.diagnostics, terminal::wants_color(output))?,
            Format::Concise => text::concise(&self.diagnostics),
            Format::Json => to_json(&json::report(&self.diagnostics, &self.skipped, coverage))?,
            Format::Sarif => to_json(&sarif::log(&self.diagnostics, &self.skipped))?,
            Format::Github => github::annotations(&self.diagnostics),
            Format::Gitlab => to_json(&gitlab::issues(&self.diagnostics))?,
        };
        terminal::write_report(output, report.as_bytes())
    }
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
