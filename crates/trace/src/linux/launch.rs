//! Unpacking the tracer, and the environment that loads it.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use gpulint_tracer::tables::{self, env};
use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::TempDir;

use super::{cupti, failed_to};
use crate::{Error, Options, Races};

const TRACER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tracer.so"));
const INJECTION: &str = "CUDA_INJECTION64_PATH";

/// Gives the private folder that the program will record into.
pub(super) fn prepare(command: &mut Command, options: &Options) -> Result<TempDir, Error> {
    if let Some(library) = variable(command, INJECTION) {
        return Err(Error::OtherProfiler(library.to_string_lossy().into_owned()));
    }
    if options.races != Races::Off && !cfg!(target_arch = "x86_64") {
        return Err(Error::RacesUnsupported);
    }
    let copies = match &options.cupti {
        Some(path) => vec![fs::canonicalize(path).map_err(failed_to(format!("find CUPTI at {}", path.display())))?],
        // The empty path lets the tracer try the program's own copy first.
        None => [PathBuf::new()].into_iter().chain(cupti::find(command)).collect(),
    };
    let folder = unpack().map_err(failed_to("unpack the tracer; set TMPDIR to a folder that allows programs"))?;
    let library = folder.path().join(tables::LIBRARY);

    let copies: Vec<_> = copies.iter().map(|path| path.to_string_lossy()).collect();
    let faults: Vec<_> = options.faults.iter().map(|f| format!("{}:{}", f.api, f.nth.map_or(0, u64::from))).collect();
    let limit = |bytes: Option<u64>| bytes.unwrap_or(u64::MAX).to_string();
    command
        .env(env::FOLDER, folder.path())
        .env(env::CUPTI, copies.join("\n"))
        .env(env::FAIL, faults.join(","))
        .env(env::WATCH, options.watched.join(","))
        .env(env::RACES, (options.races as u8).to_string())
        .env(env::MAX_HOST, limit(options.max_host_memory))
        .env(env::MAX_DEVICE, limit(options.max_device_memory))
        .env(INJECTION, &library);
    append(command, "LD_PRELOAD", library.as_os_str());
    append(command, "OPENCL_LAYERS", library.as_os_str());
    // AddressSanitizer refuses to start behind any preloaded library, though this one replaces none of its functions.
    append(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
    Ok(folder)
}

/// The value that the program would see, unless it is empty.
pub(super) fn variable(command: &Command, name: &str) -> Option<OsString> {
    match command.get_envs().find(|(key, _)| *key == name) {
        Some((_, value)) => value.map(OsStr::to_owned),
        None => std::env::var_os(name),
    }
    .filter(|value| !value.is_empty())
}

fn append(command: &mut Command, name: &str, item: &OsStr) {
    let mut list = variable(command, name).unwrap_or_default();
    if !list.is_empty() {
        list.push(":");
    }
    list.push(item);
    command.env(name, list);
}

fn unpack() -> io::Result<TempDir> {
    let mut result = unpack_in(&std::env::temp_dir());
    for fallback in ["/tmp", "/var/tmp", "/dev/shm"] {
        result = result.or_else(|first| unpack_in(fallback.as_ref()).map_err(|_| first));
    }
    result
}

fn unpack_in(parent: &Path) -> io::Result<TempDir> {
    let parent = parent.canonicalize()?;
    // LD_PRELOAD has no way to quote these.
    if parent.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other(format!("{} has a space, colon or dollar in its name", parent.display())));
    }
    if statvfs(&parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other(format!("{} is mounted noexec", parent.display())));
    }
    let private = fs::Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("gpulint-trace-").permissions(private).tempdir_in(parent)?;
    fs::write(folder.path().join(tables::LIBRARY), TRACER)?;
    fs::write(folder.path().join(tables::INTACT), "")?;
    Ok(folder)
}
