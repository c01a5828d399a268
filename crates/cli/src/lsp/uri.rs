//! `file:` URIs.

use std::path::{Path, PathBuf};

use url::Url;

/// Canonical, even for a file that is not saved yet. Other schemes have no path.
pub(super) fn to_path(uri: &str) -> Option<PathBuf> {
    let path = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
    path.ancestors().find_map(|known| {
        let mut canonical = dunce::canonicalize(known).ok()?;
        canonical.extend(path.strip_prefix(known).ok()?);
        Some(canonical)
    })
}

/// The path is canonical, and only a relative one has no URI.
pub(super) fn from_path(path: &Path) -> String {
    Url::from_file_path(path).map(String::from).unwrap_or_default()
}
