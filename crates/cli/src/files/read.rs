//! From a path to a source file's text.

use std::fs;
use std::io;
use std::path::Path;

use gpulint_ir::Dialect;

use crate::decode;
use crate::notebook::Notebook;

/// Parsers need tens of bytes for each byte of a data table. Real source stays under half of this.
const MAX_BYTES: u64 = 10 << 20;

/// Most of a large notebook is its outputs, which are only passed over. GitHub takes no larger file.
const MAX_NOTEBOOK_BYTES: u64 = 100 << 20;

/// The reason to skip a notebook in another language.
pub(super) const FOREIGN_KERNEL: &str = "its kernel is not Python";

/// The text, or the reason to skip the file.
pub(crate) fn text(path: &Path) -> Result<String, String> {
    source_text(path, bytes(path)?)
}

/// The same, but with a notebook's JSON in place of its code.
pub(crate) fn stored_text(path: &Path) -> Result<String, String> {
    decode::text(bytes(path)?)
}

fn bytes(path: &Path) -> Result<Vec<u8>, String> {
    let unreadable = |error: io::Error| format!("it cannot be read: {error}");
    let about = fs::metadata(path).map_err(unreadable)?;
    // Opening a named pipe would wait for a writer.
    if !about.is_file() {
        return Err("it is not a regular file".into());
    }
    within_limit(path, about.len())?;
    fs::read(path).map_err(unreadable)
}

/// The text of a source file with this name and these bytes, or the reason to skip it.
pub(crate) fn source_text(path: &Path, bytes: Vec<u8>) -> Result<String, String> {
    within_limit(path, bytes.len() as u64)?;
    let text = decode::text(bytes)?;
    if !is_notebook(path) {
        return Ok(text);
    }
    let notebook = Notebook::parse(&text)?;
    if notebook.is_foreign { Err(FOREIGN_KERNEL.into()) } else { notebook_code(notebook.text()) }
}

/// The code of all a notebook's cells, or the reason to skip it.
pub(crate) fn notebook_code(code: String) -> Result<String, String> {
    if code.len() as u64 > MAX_BYTES {
        Err(format!("its code is larger than {} MiB", MAX_BYTES >> 20))
    } else {
        Ok(code)
    }
}

pub(crate) fn is_notebook(path: &Path) -> bool {
    Dialect::of_path(&path.to_string_lossy()) == Dialect::Notebook
}

fn within_limit(path: &Path, length: u64) -> Result<(), String> {
    let limit = if length > MAX_BYTES && is_notebook(path) { MAX_NOTEBOOK_BYTES } else { MAX_BYTES };
    if length > limit { Err(format!("it is larger than {} MiB", limit >> 20)) } else { Ok(()) }
}
