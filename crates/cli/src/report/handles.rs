//! The list of handles, as a table and as JSON. The JSON's keys are a promise: add, but never rename or remove.

use anyhow::Result;
use serde::Serialize;

use super::json::{self, Place, Step};
use crate::diagnostic::Location;
use crate::run::{Found, Silence, Skipped};
use crate::story::{Outcome, Story};
use crate::terminal::escape;

/// A longer cell pushes the rest of its own row along, and widens no column.
const MAX_WIDTH: usize = 56;

#[derive(Serialize)]
struct List<'a> {
    version: u32,
    handles: Vec<Entry<'a>>,
    skipped: &'a [Skipped],
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    kind: &'a str,
    api: &'a str,
    symbol: &'a str,
    container: &'a str,
    outcome: &'a str,
    reason: &'a str,
    owner: Option<&'a str>,
    callee: Option<&'a str>,
    related: Vec<Step<'a>>,
    releases: Vec<Place<'a>>,
    findings: Vec<Finding<'a>>,
}

#[derive(Serialize)]
struct Finding<'a> {
    rule: &'a str,
    pedantic: bool,
    silenced: Option<Silence>,
    fingerprint: &'a str,
}

pub(crate) fn to_json(stories: &[Story], skipped: &[Skipped]) -> Result<String> {
    super::to_json(&List { version: 1, handles: stories.iter().map(entry).collect(), skipped })
}

fn entry(story: &Story) -> Entry<'_> {
    Entry {
        place: json::place(&story.location),
        kind: story.kind,
        api: story.api,
        symbol: story.symbol,
        container: &story.container,
        outcome: story.outcome.name(),
        reason: &story.reason,
        owner: story.owner.as_deref(),
        callee: story.callee,
        related: story.related.iter().map(json::step).collect(),
        releases: story.releases.iter().map(json::place).collect(),
        findings: story.findings.iter().map(finding).collect(),
    }
}

fn finding(Found { diagnostic, silenced, .. }: &Found) -> Finding<'_> {
    let (rule, fingerprint) = (diagnostic.rule.name, diagnostic.fingerprint.as_str());
    Finding { rule, pedantic: diagnostic.pedantic, silenced: *silenced, fingerprint }
}

pub(crate) fn table(stories: &[Story]) -> String {
    let heading = ["ACQUIRED", "KIND", "HANDLE", "OUTCOME", "OWNER", "RELEASE OR REASON"].map(String::from);
    let rows = Vec::from_iter(stories.first().map(|_| heading).into_iter().chain(stories.iter().map(row)));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count().min(MAX_WIDTH)).max().unwrap_or(0);
    let widths = [0, 1, 2, 3, 4].map(width);
    let line = |row: &[String; 6]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{cells}{}\n", row[5])
    };
    rows.iter().map(line).collect()
}

fn row(story: &Story) -> [String; 6] {
    let place = Location::line;
    let last = match &story.releases[..] {
        [only] if matches!(story.outcome, Outcome::Released | Outcome::Owned) => place(only),
        [first, rest @ ..] if matches!(story.outcome, Outcome::Released | Outcome::Owned) => {
            format!("{} and {} more", place(first), rest.len())
        }
        _ => story.reason.clone(),
    };
    let (place, owner) = (place(&story.location), story.owner.as_deref().unwrap_or_default());
    [&place, story.kind, story.symbol, story.outcome.name(), owner, &last]
        .map(|cell| if cell.is_empty() { "-".into() } else { escape(cell) })
}
