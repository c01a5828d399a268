//! A file that is open in the editor.

use std::path::PathBuf;

use gpulint_ir::{Language, cells};
use xxhash_rust::xxh3::xxh3_64;

use super::protocol::{Change, Position};
use crate::{decode, files};

pub(super) struct Document {
    pub(super) disk: PathBuf,
    /// Its project's.
    pub(super) root: PathBuf,
    pub(super) language: Language,
    /// A notebook has one for each cell, and any other file has one.
    buffers: Vec<Buffer>,
    /// As the analysis reads it: empty if the command line would skip it.
    pub(super) text: String,
    /// Compare it with [`Source::digest`](crate::diagnostic::Source::digest).
    pub(super) digest: u64,
}

/// What the editor knows by one URI.
pub(super) struct Buffer {
    pub(super) uri: String,
    pub(super) version: i32,
    /// As the editor has it.
    pub(super) text: String,
    /// These tell a cell of Python from markup, and from code in another language.
    pub(super) is_code: bool,
    pub(super) is_foreign: bool,
}

impl Document {
    pub(super) fn new(disk: PathBuf, root: PathBuf, language: Language, buffers: Vec<Buffer>) -> Document {
        let mut document = Document { disk, root, language, buffers, text: String::new(), digest: 0 };
        document.edit(|_| ());
        document
    }

    pub(super) fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    pub(super) fn edit<T>(&mut self, change: impl FnOnce(&mut Vec<Buffer>) -> T) -> T {
        let result = change(&mut self.buffers);
        let code = |cell: &Buffer| {
            if cell.is_code && !cell.is_foreign { decode::normalise(cell.text.clone()) } else { String::new() }
        };
        let text = match &self.buffers[..] {
            [only] if !files::is_notebook(&self.disk) => files::source_text(&self.disk, only.text.clone().into_bytes()),
            buffers => files::notebook_code(cells::join(buffers.iter().map(code))),
        };
        self.text = text.unwrap_or_default();
        self.digest = xxh3_64(self.text.as_bytes());
        result
    }
}

impl Buffer {
    pub(super) fn new(uri: String, version: i32, text: String) -> Buffer {
        Buffer { uri, version, text, is_code: true, is_foreign: false }
    }

    pub(super) fn line_end(&self) -> &'static str {
        if self.text.contains("\r\n") { "\r\n" } else { "\n" }
    }

    pub(super) fn change(&mut self, version: i32, changes: Vec<Change>) {
        self.version = version;
        for change in changes {
            match change.range {
                None => self.text = change.text,
                Some(range) => {
                    let [start, end] = [range.start, range.end].map(|at| offset(&self.text, at));
                    self.text.replace_range(start..end.max(start), &change.text);
                }
            }
        }
    }
}

/// A position past the end of its line, or of the text, means that end.
fn offset(text: &str, position: Position) -> usize {
    let mut at = Position { line: 0, character: 0 };
    for (offset, character) in text.char_indices() {
        if at.line == position.line && (at.character >= position.character || matches!(character, '\r' | '\n')) {
            return offset;
        }
        if character == '\n' || (character == '\r' && !text[offset..].starts_with("\r\n")) {
            at = Position { line: at.line + 1, character: 0 };
        } else {
            at.character += character.len_utf16() as u32;
        }
    }
    text.len()
}
