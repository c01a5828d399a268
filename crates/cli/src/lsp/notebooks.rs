//! The `notebookDocument/…` notifications. An editor holds each cell of a notebook as a document of its own.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::document::Buffer;
use super::protocol::{Change, TextDocumentItem, Versioned};
use crate::notebook::is_python;

/// The protocol's number for a cell that is not markup.
const CODE: u8 = 2;

/// The parameters of any of them, with only the keys that matter.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Params {
    pub(super) notebook_document: Notebook,
    change: Option<NotebookChange>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Opening {
    pub(super) notebook_document: Notebook,
    cell_text_documents: Vec<TextDocumentItem>,
}

#[derive(Deserialize)]
pub(super) struct Notebook {
    pub(super) uri: String,
    cells: Option<Vec<Cell>>,
}

#[derive(Deserialize)]
struct Cell {
    kind: u8,
    document: String,
}

#[derive(Deserialize)]
struct NotebookChange {
    cells: Option<CellChanges>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CellChanges {
    structure: Option<Structure>,
    data: Option<Vec<Cell>>,
    text_content: Option<Vec<TextChange>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Structure {
    array: Splice,
    did_open: Option<Vec<TextDocumentItem>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Splice {
    start: usize,
    delete_count: usize,
    cells: Option<Vec<Cell>>,
}

#[derive(Deserialize)]
struct TextChange {
    document: Versioned,
    changes: Vec<Change>,
}

impl Opening {
    pub(super) fn cells(self) -> Vec<Buffer> {
        let opened = self.cell_text_documents.into_iter().map(opened).collect();
        arranged(self.notebook_document.cells.unwrap_or_default(), opened)
    }
}

impl Params {
    pub(super) fn apply(self, cells: &mut Vec<Buffer>) -> Result<()> {
        let Some(changes) = self.change.and_then(|change| change.cells) else { return Ok(()) };
        if let Some(Structure { array, did_open }) = changes.structure {
            let start = array.start.min(cells.len());
            let end = start.saturating_add(array.delete_count).min(cells.len());
            // A cell that is moved is not opened again.
            let known = did_open.into_iter().flatten().map(opened).chain(cells.drain(start..end)).collect();
            cells.splice(start..start, arranged(array.cells.unwrap_or_default(), known));
        }
        for cell in changes.data.into_iter().flatten() {
            find(cells, &cell.document)?.is_code = cell.kind == CODE;
        }
        for TextChange { document, changes } in changes.text_content.into_iter().flatten() {
            find(cells, &document.uri)?.change(document.version, changes);
        }
        Ok(())
    }
}

fn find<'c>(cells: &'c mut [Buffer], uri: &str) -> Result<&'c mut Buffer> {
    cells.iter_mut().find(|cell| cell.uri == uri).context("it names a cell that is not open")
}

fn opened(item: TextDocumentItem) -> Buffer {
    let is_foreign = !is_python(&item.language_id);
    Buffer { is_foreign, ..Buffer::new(item.uri, item.version, item.text) }
}

/// A cell whose text was not sent is empty, and still counts.
fn arranged(order: Vec<Cell>, mut known: Vec<Buffer>) -> Vec<Buffer> {
    let buffer = |cell: Cell| {
        let found = known.iter().position(|it| it.uri == cell.document).map(|at| known.remove(at));
        Buffer { is_code: cell.kind == CODE, ..found.unwrap_or_else(|| Buffer::new(cell.document, 0, String::new())) }
    };
    order.into_iter().map(buffer).collect()
}
