//! Findings in the protocol's terms. Its columns count UTF-16 units.

use std::collections::BTreeMap;

use gen_lsp_types as lsp;
use gpulint_analysis::Severity;

use super::projects::Projects;
use super::uri;
use crate::diagnostic::{Diagnostic, Location, Source};
use crate::rules::UNUSED_SUPPRESSION;

/// Every open document has an entry. So has a closed file, if a finding in it has a related location in an open one.
pub(super) fn by_uri(projects: &Projects) -> BTreeMap<String, Vec<lsp::Diagnostic>> {
    let mut by_uri: BTreeMap<_, _> = projects.documents().map(|(uri, _)| (uri.clone(), Vec::new())).collect();
    for found in projects.diagnostics() {
        by_uri.entry(location(projects, &found.location).uri.0).or_default().push(diagnostic(projects, found));
    }
    by_uri
}

pub(super) fn diagnostic(projects: &Projects, found: &Diagnostic) -> lsp::Diagnostic {
    let related = found.related.iter().map(|step| lsp::DiagnosticRelatedInformation {
        location: location(projects, &step.location),
        message: step.message.clone(),
    });
    lsp::Diagnostic {
        range: location(projects, &found.location).range,
        severity: Some(match found.severity {
            Severity::Error => lsp::DiagnosticSeverity::Error,
            Severity::Warning => lsp::DiagnosticSeverity::Warning,
            Severity::Note => lsp::DiagnosticSeverity::Information,
        }),
        code: Some(lsp::Code::String(found.rule.name.into())),
        code_description: None,
        source: Some("gpulint".into()),
        message: lsp::Message::String(found.message.clone()),
        tags: (found.rule.name == UNUSED_SUPPRESSION.name).then(|| vec![lsp::DiagnosticTag::Unnecessary]),
        related_information: Some(related.collect()),
        data: None,
    }
}

pub(super) fn location(projects: &Projects, Location { source, range }: &Location) -> lsp::Location {
    let mut range = lsp::Range { start: position(source, range.start), end: position(source, range.end) };
    let Some((uri, document)) = projects.documents().find(|(_, document)| document.disk == source.disk) else {
        return lsp::Location { uri: lsp::Uri(uri::from_path(&source.disk)), range };
    };
    // A finding may be older than the text.
    if source.text != document.text {
        let moved = lines_moved(&source.text, &document.text, range.start.line);
        range.start.line = range.start.line.saturating_add_signed(moved);
        range.end.line = range.end.line.saturating_add_signed(moved);
    }
    lsp::Location { uri: lsp::Uri(uri.clone()), range }
}

/// The location's range, if it is in the document and holds the position.
pub(super) fn range_at(
    projects: &Projects,
    at: &Location,
    asked: &lsp::TextDocumentPositionParams,
) -> Option<lsp::Range> {
    projects.document(&asked.text_document.uri.0).filter(|document| document.disk == at.source.disk)?;
    let range = location(projects, at).range;
    let [start, cursor, end] = [&range.start, &asked.position, &range.end].map(|it| (it.line, it.character));
    (start <= cursor && cursor <= end).then_some(range)
}

/// How far a line has moved, taking the change to be all in one place.
fn lines_moved(old: &str, new: &str, line: u32) -> i32 {
    let same = old.lines().zip(new.lines()).take_while(|(old, new)| old == new).count();
    if (line as usize) < same { 0 } else { new.lines().count() as i32 - old.lines().count() as i32 }
}

fn position(source: &Source, offset: usize) -> lsp::Position {
    let character = source.line_before(offset).encode_utf16().count() as u32;
    lsp::Position { line: source.line_index(offset) as u32, character }
}
