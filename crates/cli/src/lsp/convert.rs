//! Findings in the protocol's terms. Its columns count UTF-16 units.

use std::collections::BTreeMap;

use gpulint_analysis::Severity;
use serde_json::{Value, json};

use super::document::Document;
use super::projects::Projects;
use super::{protocol as lsp, uri};
use crate::diagnostic::{Diagnostic, Location, Source, Step};
use crate::rules::UNUSED_SUPPRESSION;

/// Every open document has an entry. So has a closed file, if a finding in it has a related location in an open one.
pub(super) fn by_uri(projects: &Projects) -> BTreeMap<String, Vec<Value>> {
    let buffers = projects.documents().flat_map(Document::buffers);
    let mut by_uri: BTreeMap<_, _> = buffers.map(|buffer| (buffer.uri.clone(), Vec::new())).collect();
    for found in projects.diagnostics() {
        by_uri.entry(location(projects, &found.location).uri).or_default().push(diagnostic(projects, found));
    }
    by_uri
}

pub(super) fn diagnostic(projects: &Projects, found: &Diagnostic) -> Value {
    const UNNECESSARY: u8 = 1;
    let step = |step: &Step| json!({ "location": location(projects, &step.location), "message": step.message });
    let mut diagnostic = json!({
        "range": location(projects, &found.location).range,
        "severity": match found.severity {
            Severity::Error => 1,
            Severity::Warning => 2,
            Severity::Note => 3,
        },
        "code": found.rule.name,
        "source": "gpulint",
        "message": found.message,
        "relatedInformation": Vec::from_iter(found.related.iter().map(step)),
    });
    if found.rule.name == UNUSED_SUPPRESSION.name {
        diagnostic["tags"] = json!([UNNECESSARY]);
    }
    diagnostic
}

/// In an open notebook it is in a cell's own document, and in a closed one it is in the JSON.
pub(super) fn location(projects: &Projects, at: &Location) -> lsp::Location {
    let (source, cell) = (&at.source, at.source.cell_index(at.range.start));
    let document = projects.documents().find(|document| document.disk == source.disk);
    let Some((document, buffer)) = document.and_then(|it| Some((it, it.buffers().get(cell.unwrap_or(0))?))) else {
        let range = at.stored().map(|stored| range(&stored)).unwrap_or_default();
        return lsp::Location { uri: uri::from_path(&source.disk), range };
    };
    let mut range = range(at);
    // A finding may be older than the text.
    if source.digest() != document.digest {
        let moved = match cell {
            Some(cell) => {
                lines_moved(&source.text[source.cells()[cell].clone()], &format!("{}\n", buffer.text), range.start.line)
            }
            None => lines_moved(&source.text, &document.text, range.start.line),
        };
        range.start.line = range.start.line.saturating_add_signed(moved);
        range.end.line = range.end.line.saturating_add_signed(moved);
    }
    // The analysis reads the text without its byte-order mark, which the editor counts if it sent it.
    for position in [&mut range.start, &mut range.end] {
        position.character += u32::from(position.line == 0 && cell.is_none() && buffer.text.starts_with('\u{feff}'));
    }
    lsp::Location { uri: buffer.uri.clone(), range }
}

/// The location's range, if it is in the document and holds the position.
pub(super) fn range_at(projects: &Projects, at: &Location, asked: &lsp::AtPosition) -> Option<lsp::Range> {
    let (document, _) = projects.buffer(&asked.text_document.uri).filter(|it| it.0.disk == at.source.disk)?;
    let lsp::Location { uri, range } = location(projects, at);
    if document.buffers().len() > 1 && uri != asked.text_document.uri {
        return None;
    }
    (range.start..=range.end).contains(&asked.position).then_some(range)
}

/// How far a line has moved, taking the change to be all in one place.
fn lines_moved(old: &str, new: &str, line: u32) -> i32 {
    let same = old.lines().zip(new.lines()).take_while(|(old, new)| old == new).count();
    if (line as usize) < same { 0 } else { new.lines().count() as i32 - old.lines().count() as i32 }
}

fn range(Location { source, range }: &Location) -> lsp::Range {
    lsp::Range { start: position(source, range.start), end: position(source, range.end) }
}

fn position(source: &Source, offset: usize) -> lsp::Position {
    let character = source.line_before(offset).encode_utf16().count() as u32;
    lsp::Position { line: source.position(offset).line as u32 - 1, character }
}
