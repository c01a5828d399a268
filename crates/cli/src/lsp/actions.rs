//! What the editor can ask about a finding: its cure and its suppression.

use std::collections::BTreeMap;

use gpulint_ir::{FileId, Language, comments};
use serde_json::{Value, json};

use super::convert;
use super::projects::Projects;
use super::protocol as lsp;
use crate::diagnostic::{Diagnostic, Edit, Fix, Location, Source};
use crate::rules::UNUSED_SUPPRESSION;
use crate::suppress::{MARKER, Suppressions};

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

/// A comment on a line of its own, above the finding. `None` if there is no place where it would cover the finding.
fn suppression(found: &Diagnostic) -> Option<Fix> {
    let (source, rule) = (&found.location.source, found.rule.name);
    let flagged = source.line_index(found.location.range.start);
    let line = source.line_range(line_for_comment(source, flagged));
    let code = &source.text[line.clone()];
    let indent = &code[..code.len() - code.trim_start().len()];
    let allow = format!("{MARKER} allow({rule}) TODO: give the reason");
    let is_continued = source.text[..line.start].ends_with("\\\n");
    let comment = match (source.language, is_continued) {
        _ if rule == UNUSED_SUPPRESSION.name => return None,
        (Language::Python, _) => format!("# {allow}"),
        (Language::C, true) => format!("/* {allow} */ \\"),
        (Language::C | Language::Rust, _) => format!("// {allow}"),
    };
    let location = Location { source: source.clone(), range: line.start..line.start };
    let text = format!("{indent}{comment}\n");
    let edited = [&source.text[..line.start], &text, &source.text[line.start..]].concat();
    let edited = Source::new(source.path.clone(), source.shown.clone(), source.disk.clone(), source.language, edited);
    let mut suppressions = Suppressions::default();
    suppressions.read(FileId(0), &edited);
    let works = suppressions.allows(&source.path, flagged + 1, &[rule], false);
    works.then(|| Fix { title: format!("Suppress {rule} on this line"), edits: vec![Edit { location, text }] })
}

/// The nearest line, at or above this one, that does not start inside a string, a comment or Python's `\` continuation.
fn line_for_comment(source: &Source, flagged: usize) -> usize {
    let start = source.line_range(flagged).start;
    let is_continued = |end: usize| source.language == Language::Python && source.text[..end].ends_with('\\');
    let before = comments::code(&source.text, source.language).take_while(|&(at, _)| at < start);
    let line_end = before.filter(|&(at, byte)| byte == b'\n' && !is_continued(at)).last();
    line_end.map_or(0, |(at, _)| source.line_index(at + 1))
}
