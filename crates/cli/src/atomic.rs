//! Writing a file so that a failure, or a kill, leaves the old one whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use same_file::Handle;

use crate::paths;

/// Keeps the file's permissions and owner, and writes through a symbolic link.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes).with_context(|| format!("cannot write {}", paths::shown(path)))
}

/// Writes a file that must not exist yet, even as a link that leads nowhere.
pub(crate) fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| {
        file.write_all(bytes).and_then(|()| file.sync_all()).inspect_err(|_| drop(fs::remove_file(path)))
    });
    written.with_context(|| format!("cannot write {}", paths::shown(path)))
}

/// Reads a file that is about to be written, and has other processes that do so wait until the handle is dropped.
pub(crate) fn lock(path: &Path) -> Result<(Option<Handle>, Vec<u8>)> {
    read_locked(path).with_context(|| format!("cannot write {}", paths::shown(path)))
}

/// `/dev/stdout` may lead to a file that the shell holds open.
pub(crate) fn names_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name))
}

/// Whether it cannot be renamed over, like a device or a pipe.
fn is_stream(path: &Path) -> bool {
    names_descriptor(path) || fs::metadata(path).is_ok_and(|old| !old.is_file())
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if is_stream(path) {
        return File::options().append(true).open(path)?.write_all(bytes);
    }
    if fs::metadata(path).is_ok_and(|old| old.permissions().readonly()) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
    }
    // On Linux the new file has no name until it is whole.
    let mut file = AtomicWriteFile::open(if path.is_symlink() { dunce::canonicalize(path)? } else { path.into() })?;
    file.write_all(bytes)?;
    file.commit()
}

fn read_locked(path: &Path) -> io::Result<(Option<Handle>, Vec<u8>)> {
    let mut bytes = Vec::new();
    while !is_stream(path) {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.lock()?;
        let mut locked = Handle::from_file(file)?;
        // Whoever held the lock has probably put a new file at the path.
        if locked == Handle::from_path(path)? {
            locked.as_file_mut().read_to_end(&mut bytes)?;
            return Ok((Some(locked), bytes));
        }
    }
    Ok((None, bytes))
}
