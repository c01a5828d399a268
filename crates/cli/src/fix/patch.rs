//! Unified diffs.

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, capture_diff_slices, group_diff_ops};

/// Lines around each change.
const CONTEXT: usize = 3;

/// For `git apply`, which knows no encodings and ends lines only at `\n`.
pub(super) fn unified(name: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let [old, new] = [old, new].map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
    let mut patch = format!("--- {}\n+++ {}\n", label("a", name), label("b", name)).into_bytes();
    for hunk in group_diff_ops(capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT) {
        patch.extend(format!("{}\n", UnifiedHunkHeader::new(&hunk)).bytes());
        for change in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
            patch.extend(change.tag().to_string().bytes());
            patch.extend(change.value());
            if !change.value().ends_with(b"\n") {
                patch.extend(b"\n\\ No newline at end of file\n");
            }
        }
    }
    patch
}

/// A file's name as git's own patches give it.
fn label(side: &str, name: &[u8]) -> String {
    let quoted = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    match str::from_utf8(name).ok().filter(|name| !name.contains(crate::terminal::is_unsafe)) {
        Some(name) if name.contains(' ') => format!("{side}/{name}\t"),
        Some(name) => format!("{side}/{name}"),
        None => format!("\"{side}/{}\"", name.iter().map(quoted).collect::<String>()),
    }
}
