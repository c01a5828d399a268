//! The protocol's types, with only the keys that the server uses. What it only writes is made with `json!`.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(super) struct Position {
    pub(super) line: u32,
    pub(super) character: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Range {
    pub(super) start: Position,
    pub(super) end: Position,
}

#[derive(PartialEq, Eq, Serialize)]
pub(super) struct Location {
    pub(super) uri: String,
    pub(super) range: Range,
}

/// A document or a folder.
#[derive(Deserialize)]
pub(super) struct Identifier {
    pub(super) uri: String,
}

#[derive(Deserialize)]
pub(super) struct Versioned {
    pub(super) uri: String,
    pub(super) version: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TextDocumentItem {
    pub(super) uri: String,
    pub(super) language_id: String,
    pub(super) version: i32,
    pub(super) text: String,
}

#[derive(Deserialize)]
pub(super) struct Change {
    /// `None` for the whole text.
    pub(super) range: Option<Range>,
    pub(super) text: String,
}

/// The parameters of `didOpen` and `didClose`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct About<T> {
    pub(super) text_document: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DidChange {
    pub(super) text_document: Versioned,
    pub(super) content_changes: Vec<Change>,
}

#[derive(Deserialize)]
pub(super) struct DidChangeFolders {
    pub(super) event: FolderChanges,
}

#[derive(Deserialize)]
pub(super) struct FolderChanges {
    pub(super) added: Vec<Identifier>,
    pub(super) removed: Vec<Identifier>,
}

/// The parameters of `hover` and `references`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AtPosition {
    pub(super) text_document: Identifier,
    pub(super) position: Position,
    #[serde(default)]
    pub(super) context: Context,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CodeActionParams {
    pub(super) text_document: Identifier,
    pub(super) range: Range,
    pub(super) context: Context,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Context {
    /// For references.
    pub(super) include_declaration: bool,
    /// The kinds of code action that are wanted.
    pub(super) only: Option<Vec<String>>,
}
