//! A file that is open in the editor.

use std::path::PathBuf;

use gen_lsp_types::{Position, TextDocumentContentChangeEvent as Change};
use gpulint_ir::Language;

use crate::files;

pub(super) struct Document {
    pub(super) disk: PathBuf,
    /// Its project's.
    pub(super) root: PathBuf,
    pub(super) language: Language,
    pub(super) version: i32,
    /// As the analysis reads it: empty if the command line would skip it.
    pub(super) text: String,
    pub(super) line_end: &'static str,
}

impl Document {
    pub(super) fn new(disk: PathBuf, root: PathBuf, language: Language, version: i32, text: String) -> Document {
        let mut document = Document { disk, root, language, version, text: String::new(), line_end: "\n" };
        document.set_text(text);
        document
    }

    pub(super) fn change(&mut self, change: Change) {
        match change {
            Change::TextDocumentContentChangeWholeDocument(change) => self.set_text(change.text),
            Change::TextDocumentContentChangePartial(change) => {
                let mut text = self.text.replace('\n', self.line_end);
                let [start, end] = [change.range.start, change.range.end].map(|at| offset(&text, at));
                text.replace_range(start..end.max(start), &change.text);
                self.set_text(text);
            }
        }
    }

    fn set_text(&mut self, text: String) {
        self.line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        self.text = files::source_text(text.into_bytes()).unwrap_or_default();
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
