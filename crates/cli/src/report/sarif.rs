//! SARIF 2.1.0, within the limits of GitHub code scanning.

use std::cmp::Reverse;
use std::path::Path;

use gpulint_analysis::Rule;
use serde_json::{Value, json};

use super::checkout::{CHECKOUT, checkout_path};
use crate::diagnostic::{Diagnostic, Edit, Fix, Location, Step, confidence_name, severity_name};
use crate::run::Skipped;
use crate::{paths, rules, terminal};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// GitHub keeps this many results of a run, and rejects a run with five times as many. This many also stay well under
/// its 10 MB, once compressed.
const MAX_RESULTS: usize = 5000;

/// GitHub keeps 100 locations of a result, and the primary one counts.
const MAX_RELATED: usize = 99;

pub(super) fn log(diagnostics: &[Diagnostic], skipped: &[Skipped]) -> Value {
    let mut kept: Vec<&Diagnostic> = diagnostics.iter().collect();
    let mut notifications = Vec::new();
    if kept.len() > MAX_RESULTS {
        let cut = format!("SARIF was cut to the {MAX_RESULTS} most severe of {} findings, GitHub's limit", kept.len());
        terminal::warn(&cut);
        notifications.push(json!({ "level": "warning", "message": message(&cut) }));
        kept.sort_by_key(|diagnostic| Reverse((diagnostic.severity, !diagnostic.pedantic, diagnostic.confidence)));
        kept.truncate(MAX_RESULTS);
        kept.sort_by(|a, b| a.order().cmp(&b.order()));
    }
    notifications.extend(skipped.iter().map(|file| {
        let artifact = artifact(&paths::relative(&from_working_folder(&file.path), &CHECKOUT));
        json!({
            "level": "warning",
            "message": message(&format!("skipped {}: {}", file.path, file.reason)),
            "locations": [{ "physicalLocation": { "artifactLocation": artifact } }],
        })
    }));
    json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "gpulint",
                "version": env!("CARGO_PKG_VERSION"),
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": rules::all().map(rule).collect::<Vec<_>>(),
            } },
            "invocations": [{ "executionSuccessful": !skipped.iter().any(Skipped::is_failure), "toolExecutionNotifications": notifications }],
            "columnKind": "unicodeCodePoints",
            "results": kept.into_iter().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn from_working_folder(path: &str) -> std::path::PathBuf {
    let below = path.trim_start_matches("../");
    let above = paths::WORKING_FOLDER.ancestors().nth((path.len() - below.len()) / "../".len());
    above.unwrap_or(Path::new("")).join(below)
}

fn rule(rule: &Rule) -> Value {
    let opening = rule.page.split("\n\n").find(|block| !block.starts_with('#')).unwrap_or(rule.summary);
    let opening: String = opening.trim().replace('\n', " ").chars().take(1000).collect();
    json!({
        "id": rule.name,
        "shortDescription": { "text": rule.summary },
        "fullDescription": { "text": opening },
        "help": { "text": rule.page, "markdown": rule.page },
        "defaultConfiguration": { "level": severity_name(rule.severity) },
        "properties": {
            "tags": ["gpu", "reliability"],
            "precision": "high",
            "problem.severity": severity_name(rule.severity).replace("note", "recommendation"),
        },
    })
}

fn result(diagnostic: &Diagnostic) -> Value {
    let related = &diagnostic.related[..diagnostic.related.len().min(MAX_RELATED)];
    // GitHub shows a related location only if the message links to it.
    let mut lines = vec![literal(&diagnostic.placed_message())];
    lines.extend(related.iter().zip(1..).map(|(step, id)| format!("[{}]({id})", literal(&step.message))));
    lines.push(format!("help: {}", literal(&diagnostic.help)));
    let mut properties = diagnostic.extra.clone();
    properties.insert("confidence".into(), confidence_name(diagnostic.confidence).into());
    properties.insert("symbol".into(), diagnostic.symbol.as_str().into());
    properties.extend(diagnostic.location.start().cell.map(|cell| ("cell".into(), cell.into())));
    let mut result = json!({
        "ruleId": diagnostic.rule.name,
        "ruleIndex": rules::all().position(|rule| rule.name == diagnostic.rule.name),
        "level": severity_name(diagnostic.severity),
        "message": { "text": lines.join("\n") },
        "locations": [{ "physicalLocation": physical(&diagnostic.location) }],
        // `upload-sarif` adds its own `primaryLocationLineHash`, and warns about one that it did not make.
        "partialFingerprints": { "gpulint/v1": diagnostic.fingerprint },
        "properties": properties,
    });
    if !related.is_empty() {
        let numbered = related.iter().zip(1..).map(|(step, id): (_, u32)| {
            json!({ "id": id, "physicalLocation": physical(&step.location), "message": message(&step.message) })
        });
        result["relatedLocations"] = numbered.collect();
        result["codeFlows"] = json!([{ "threadFlows": [{ "locations": flow(diagnostic, related) }] }]);
    }
    if let Some(fix) = diagnostic.fix.as_ref().and_then(fix) {
        result["fixes"] = json!([fix]);
    }
    result
}

/// The related locations are the story in order. The primary one joins it after those that precede it in its file.
fn flow(diagnostic: &Diagnostic, related: &[Step]) -> Vec<Value> {
    let primary = &diagnostic.location;
    let precedes = |step: &&Step| {
        step.location.source.path == primary.source.path && step.location.range.start < primary.range.start
    };
    let mut steps: Vec<(&Location, &str)> =
        related.iter().map(|step| (&step.location, step.message.as_str())).collect();
    let label = if diagnostic.label.is_empty() { &diagnostic.message } else { &diagnostic.label };
    steps.insert(related.iter().take_while(precedes).count(), (primary, label));
    let step = |(at, text)| json!({ "location": { "physicalLocation": physical(at), "message": message(text) } });
    steps.into_iter().map(step).collect()
}

fn fix(fix: &Fix) -> Option<Value> {
    let edits: Vec<Edit> = fix.edits.iter().map(Edit::stored).collect::<Option<_>>()?;
    let changes = edits.chunk_by(|a, b| a.location.source.path == b.location.source.path).map(|edits| {
        let replacements = edits
            .iter()
            .map(|edit| json!({ "deletedRegion": region(&edit.location), "insertedContent": { "text": edit.text } }));
        json!({
            "artifactLocation": artifact(&checkout_path(&edits[0].location)),
            "replacements": replacements.collect::<Vec<_>>(),
        })
    });
    Some(json!({ "description": message(&fix.title), "artifactChanges": changes.collect::<Vec<_>>() }))
}

fn physical(location: &Location) -> Value {
    json!({ "artifactLocation": artifact(&checkout_path(location)), "region": region(location) })
}

fn artifact(path: &str) -> Value {
    json!({ "uri": paths::percent_encoded(path) })
}

fn region(location: &Location) -> Value {
    let (start, end) = location.stored_positions();
    json!({ "startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column })
}

fn message(text: &str) -> Value {
    json!({ "text": literal(text) })
}

/// In a SARIF message, square brackets make links and braces make placeholders.
fn literal(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}
