//! Paths as reports show them.

use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) static WORKING_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| dunce::canonicalize(".").unwrap_or_default());

/// The way from `base` to `path`, with `/`. Both are canonical.
pub(crate) fn relative(path: &Path, base: &Path) -> String {
    let inside = path.to_str().zip(base.to_str()).and_then(|(path, base)| path.strip_prefix(base)?.strip_prefix('/'));
    if let Some(inside) = inside.filter(|inside| !inside.is_empty()) {
        return inside.to_owned();
    }
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    }
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let steps: Vec<_> =
        up.chain(path.components().skip(shared)).map(|step| step.as_os_str().to_string_lossy()).collect();
    steps.join("/")
}

/// Relative to the working folder.
pub(crate) fn shown(path: &Path) -> String {
    Some(relative(path, &WORKING_FOLDER)).filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into())
}

/// The top of the git work tree that holds `folder`.
pub(crate) fn repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// A `/`-separated path, then each folder above it, and last the empty path.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| &path[..path.rfind('/').unwrap_or(0)]))
}

/// A `/`-separated path as part of a URI.
pub(crate) fn percent_encoded(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED_IN_URI).to_string()
}
