//! Paths as projects know them and reports show them.

use std::borrow::Cow;
use std::char::REPLACEMENT_CHARACTER;
use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) static WORKING_FOLDER: LazyLock<PathBuf> = LazyLock::new(|| dunce::canonicalize(".").unwrap_or_default());

/// Private-use characters, one for each byte.
const RAW_BYTES: RangeInclusive<u32> = 0x10_fe00..=0x10_feff;

/// The way from `base` to `path`, with `/`. Both are canonical.
pub(crate) fn relative(path: &Path, base: &Path) -> String {
    way(path, base, OsStr::to_string_lossy)
}

/// The same, as a project knows the file. Names that are not UTF-8 stay apart: see [`spelled`].
pub(crate) fn key(path: &Path, base: &Path) -> String {
    way(path, base, |name| if cfg!(unix) { spelled(name.as_encoded_bytes()).into() } else { name.to_string_lossy() })
}

fn way(path: &Path, base: &Path, spell: fn(&OsStr) -> Cow<'_, str>) -> String {
    let inside = path.to_str().zip(base.to_str()).and_then(|(path, base)| path.strip_prefix(base)?.strip_prefix('/'));
    if let Some(inside) = inside.filter(|inside| !inside.is_empty()) {
        return inside.to_owned();
    }
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    if shared == 0 {
        return spell(path.as_os_str()).replace(std::path::MAIN_SEPARATOR, "/");
    }
    let up = base.components().skip(shared).map(|_| Component::ParentDir);
    let steps: Vec<_> = up.chain(path.components().skip(shared)).map(|step| spell(step.as_os_str())).collect();
    steps.join("/")
}

/// Like `String::from_utf8_lossy`, but after each U+FFFD come the bytes that it stands for, as [`RAW_BYTES`].
pub(crate) fn spelled(name: &[u8]) -> String {
    let mut key = String::new();
    for chunk in name.utf8_chunks() {
        key += chunk.valid();
        key.extend(chunk.invalid().first().map(|_| REPLACEMENT_CHARACTER));
        key.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(RAW_BYTES.start() + u32::from(byte))));
    }
    key
}

fn raw_byte(character: char) -> Option<u8> {
    RAW_BYTES.contains(&character.into()).then_some(character as u8)
}

/// A [`key`] as [`relative`] would give it, which is how fingerprints, baselines and patterns know the file.
pub(crate) fn lossy(key: &str) -> Cow<'_, str> {
    if key.contains(REPLACEMENT_CHARACTER) { key.replace(|it| raw_byte(it).is_some(), "").into() } else { key.into() }
}

/// The bytes that a [`key`] was spelled from.
pub(crate) fn bytes(key: &str) -> Vec<u8> {
    let mut pieces = key.split(REPLACEMENT_CHARACTER);
    let mut bytes: Vec<u8> = pieces.next().unwrap_or_default().into();
    for piece in pieces {
        let rest = piece.trim_start_matches(|character| raw_byte(character).is_some());
        if rest.len() == piece.len() {
            bytes.extend(REPLACEMENT_CHARACTER.to_string().bytes());
        }
        bytes.extend(piece.chars().map_while(raw_byte).chain(rest.bytes()));
    }
    bytes
}

/// The file that a [`key`] leads to from `base`.
pub(crate) fn on_disk(key: &str, base: &Path) -> PathBuf {
    #[cfg(unix)]
    let key: std::ffi::OsString = std::os::unix::ffi::OsStringExt::from_vec(bytes(key));
    base.join(key)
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
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| split(path).0))
}

/// Whether a `/`-separated path is the folder, or lies below it.
pub(crate) fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| folder.is_empty() || rest.is_empty() || rest.starts_with('/'))
}

/// The folder and the name of a `/`-separated path.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The subfolder of `folder` that a file below it lies in, or `folder` itself if it lies directly there.
pub(crate) fn step_towards<'a>(folder: &str, file: &'a str) -> &'a str {
    let start = folder.len() + usize::from(!folder.is_empty());
    &file[..file[start..].find('/').map_or(folder.len(), |length| start + length)]
}

/// A `/`-separated path as part of a URI.
pub(crate) fn percent_encoded(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED_IN_URI).to_string()
}
