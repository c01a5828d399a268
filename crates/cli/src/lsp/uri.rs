//! `file:` URIs.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::paths;

/// Canonical, even for a file that is not saved yet. Other schemes have no path.
pub(super) fn to_path(uri: &str) -> Option<PathBuf> {
    let rest = percent_decode_str(uri.strip_prefix("file:")?).decode_utf8().ok()?;
    let rest = rest.strip_prefix("//localhost").unwrap_or(&rest);
    let rest = rest.strip_prefix("//").filter(|path| path.starts_with('/')).unwrap_or(rest);
    let path = Path::new(if cfg!(windows) && rest.get(2..3) == Some(":") { &rest[1..] } else { rest });
    path.ancestors().find_map(|known| {
        let mut canonical = dunce::canonicalize(known).ok()?;
        canonical.extend(path.strip_prefix(known).ok()?);
        Some(canonical)
    })
}

pub(super) fn from_path(path: &Path) -> String {
    let path = paths::percent_encoded(&path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
    // A path may begin with a host, a slash or a drive.
    let slashes = match path.as_bytes() {
        [b'/', b'/', ..] => "",
        [b'/', ..] => "//",
        _ => "///",
    };
    format!("file:{slashes}{path}")
}
