//! What the editor can ask about a finding: its cure and its suppression.

use std::collections::BTreeMap;

use gpulint_ir::Language;
use serde_json::{Value, json};

use super::convert;
use super::projects::Projects;
use super::protocol as lsp;
use crate::diagnostic::{Diagnostic, Edit, Fix, Location};
use crate::rules::UNUSED_SUPPRESSION;
use crate::suppress::MARKER;

const QUICK_FIX: &str = "quickfix";

/// For the findings on the range's lines, since terminal editors ask from wherever the cursor is.
pub(super) fn code_actions(projects: &Projects, params: &lsp::CodeActionParams) -> Vec<Value> {
    let uri = &params.text_document.uri;
    let wanted = params.context.only.as_ref().is_none_or(|kinds| kinds.iter().any(|kind| kind == QUICK_FIX));
    let Some((document, buffer)) = projects.buffer(uri).filter(|_| wanted) else {
        return Vec::new();
    };
    let line_end = buffer.line_end();
    let action = |found: &Diagnostic, fix: &Fix, is_preferred: bool| {
        let mut changes: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for edit in &fix.edits {
            let lsp::Location { uri, range } = convert::location(projects, &edit.location);
            changes
                .entry(uri)
                .or_default()
                .push(json!({ "range": range, "newText": edit.text.replace('\n', line_end) }));
        }
        json!({
            "title": fix.title,
            "kind": QUICK_FIX,
            "diagnostics": [convert::diagnostic(projects, found)],
            "isPreferred": is_preferred,
            "edit": { "changes": changes },
        })
    };
    let mut actions = Vec::new();
    // An edit worked out for older text could land in the wrong place.
    for (found, range) in findings_in(projects, uri).filter(|(found, _)| found.location.source.text == document.text) {
        if range.start.line <= params.range.end.line && params.range.start.line <= range.end.line {
            actions.extend(found.fix.iter().map(|fix| action(found, fix, true)));
            actions.extend(suppression(found).map(|fix| action(found, &fix, false)));
        }
    }
    actions
}

fn findings_in<'a>(projects: &'a Projects, uri: &'a str) -> impl Iterator<Item = (&'a Diagnostic, lsp::Range)> {
    let located = projects.diagnostics().map(|found| (found, convert::location(projects, &found.location)));
    located.filter(move |(_, location)| location.uri == uri).map(|(found, location)| (found, location.range))
}

/// A comment on a line of its own, above the finding.
fn suppression(found: &Diagnostic) -> Option<Fix> {
    let (source, rule) = (&found.location.source, found.rule.name);
    let line = source.line_range(source.line_index(found.location.range.start));
    let code = &source.text[line.clone()];
    let indent = &code[..code.len() - code.trim_start().len()];
    let allow = format!("{MARKER} allow({rule}) TODO: give the reason");
    let is_continued = source.text[..line.start].ends_with("\\\n");
    let comment = match (source.language, is_continued) {
        _ if rule == UNUSED_SUPPRESSION.name => return None,
        (Language::Python, true) => return None,
        (Language::Python, false) => format!("# {allow}"),
        (Language::C, true) => format!("/* {allow} */ \\"),
        (Language::C | Language::Rust, _) => format!("// {allow}"),
    };
    let location = Location { source: source.clone(), range: line.start..line.start };
    let edits = vec![Edit { location, text: format!("{indent}{comment}\n") }];
    Some(Fix { title: format!("Suppress {rule} on this line"), edits })
}
