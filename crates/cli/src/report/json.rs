//! The JSON report. Its keys are a promise: add, but never rename or remove.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::coverage::Coverage;
use crate::diagnostic::{self, Diagnostic, Location, confidence_name, severity_name};
use crate::run::Skipped;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    version: u32,
    findings: Vec<Finding<'a>>,
    skipped: &'a [Skipped],
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<&'a Coverage>,
}

#[derive(Serialize)]
struct Finding<'a> {
    rule: &'a str,
    severity: &'a str,
    confidence: &'a str,
    pedantic: bool,
    message: &'a str,
    help: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<&'a str>,
    symbol: &'a str,
    container: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    related: Vec<Step<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<Fix<'a>>,
    fingerprint: &'a str,
    #[serde(flatten)]
    extra: &'a Map<String, Value>,
}

#[derive(Serialize)]
pub(super) struct Place<'a> {
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cell: Option<usize>,
    line: usize,
    column: usize,
    end_line: usize,
    end_column: usize,
}

#[derive(Serialize)]
pub(super) struct Step<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    message: &'a str,
}

#[derive(Serialize)]
struct Fix<'a> {
    title: &'a str,
    edits: Vec<Edit<'a>>,
}

#[derive(Serialize)]
struct Edit<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    text: &'a str,
}

pub(super) fn report<'a>(
    diagnostics: &'a [Diagnostic],
    skipped: &'a [Skipped],
    coverage: Option<&'a Coverage>,
) -> Report<'a> {
    Report { version: 1, findings: diagnostics.iter().map(finding).collect(), skipped, coverage }
}

fn finding(diagnostic: &Diagnostic) -> Finding<'_> {
    Finding {
        rule: diagnostic.rule.name,
        severity: severity_name(diagnostic.severity),
        confidence: confidence_name(diagnostic.confidence),
        pedantic: diagnostic.pedantic,
        message: &diagnostic.message,
        help: &diagnostic.help,
        cost: diagnostic.cost.as_deref(),
        symbol: &diagnostic.symbol,
        container: &diagnostic.container,
        place: place(&diagnostic.location),
        related: diagnostic.related.iter().map(step).collect(),
        fix: diagnostic.fix.as_ref().map(|fix| Fix {
            title: &fix.title,
            edits: fix.edits.iter().map(|edit| Edit { place: place(&edit.location), text: &edit.text }).collect(),
        }),
        fingerprint: &diagnostic.fingerprint,
        extra: &diagnostic.extra,
    }
}

pub(super) fn step(step: &diagnostic::Step) -> Step<'_> {
    Step { place: place(&step.location), message: &step.message }
}

pub(super) fn place(location: &Location) -> Place<'_> {
    let (start, end) = (location.start(), location.end());
    Place {
        path: &location.source.shown,
        cell: start.cell,
        line: start.line,
        column: start.column,
        end_line: end.line,
        end_column: end.column,
    }
}
