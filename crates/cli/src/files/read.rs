//! From a path to a source file's text.

use std::fs;
use std::io;
use std::path::Path;

use crate::decode;

/// Parsers need tens of bytes for each byte of a data table. Real source stays under half of this.
const MAX_BYTES: u64 = 10 << 20;

/// The text, or the reason to skip the file.
pub(super) fn text(path: &Path) -> Result<String, String> {
    let unreadable = |error: io::Error| format!("it cannot be read: {error}");
    let about = fs::metadata(path).map_err(unreadable)?;
    // Opening a named pipe would wait for a writer.
    if !about.is_file() {
        return Err("it is not a regular file".into());
    }
    within_limit(about.len())?;
    source_text(fs::read(path).map_err(unreadable)?)
}

/// A source file's text, or the reason to skip it.
pub(crate) fn source_text(bytes: Vec<u8>) -> Result<String, String> {
    within_limit(bytes.len() as u64)?;
    decode::text(bytes)
}

fn within_limit(length: u64) -> Result<(), String> {
    if length > MAX_BYTES { Err(format!("it is larger than {} MiB", MAX_BYTES >> 20)) } else { Ok(()) }
}
