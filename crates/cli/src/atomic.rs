//! Writing a file so that a failure leaves the old one whole.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Keeps the file's permissions, and writes through a symbolic link.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, bytes).with_context(|| format!("cannot write {}", crate::paths::shown(path)))
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    // Devices and pipes cannot be renamed over, and /dev/stdout may lead to a file that the shell holds open.
    let names_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name));
    if names_descriptor || old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::OpenOptions::new().append(true).open(path)?.write_all(bytes);
    }
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
    }
    let path = if old.is_some() { dunce::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = path.parent().ok_or(ErrorKind::IsADirectory)?;
    // tempfile's own way to create it would ignore the umask.
    let mut file = tempfile::Builder::new().prefix(".gpulint").make_in(folder, |path| fs::File::create_new(path))?;
    if let Some(old) = old {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            // Only root may give a file away, and root is who would otherwise take it from its owner.
            let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        }
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file_mut().write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
