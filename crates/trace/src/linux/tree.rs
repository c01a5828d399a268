//! The processes that belong to the traced program, from /proc.

use std::fs;
use std::path::Path;

use gpulint_tracer::tables::env;
use rustc_hash::FxHashMap;
use rustix::process::{Pid, Signal, kill_process};

/// `root`, the processes among `recording` that are still ours though their parent has gone, and all their descendants.
pub(super) fn members(root: Option<u32>, recording: &[u32], folder: &Path) -> Vec<u32> {
    let mut children: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    for pid in all() {
        if let Some(parent) = parent(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut members: Vec<_> = recording.iter().copied().filter(|&pid| records_in(pid, folder)).chain(root).collect();
    let mut next = 0;
    while let Some(pid) = members.get(next) {
        members.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    members.sort_unstable();
    members.dedup();
    members
}

pub(super) fn all() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// A field of the process's status line, counted from the one after its name.
fn status(pid: u32, field: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name, in brackets, may hold anything.
    Some(String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(field)?.to_owned())
}

pub(super) fn parent(pid: u32) -> Option<u32> {
    status(pid, 1)?.parse().ok()
}

pub(super) fn is_alive(pid: u32) -> bool {
    status(pid, 0).is_some_and(|state| !matches!(state.as_str(), "Z" | "X"))
}

/// Process ids are reused, so one from a table's name proves nothing by itself.
pub(super) fn records_in(pid: u32, folder: &Path) -> bool {
    let setting = [env::FOLDER.as_bytes(), b"=", folder.as_os_str().as_encoded_bytes()].concat();
    fs::read(format!("/proc/{pid}/environ")).is_ok_and(|all| all.split(|&byte| byte == 0).any(|one| one == setting))
}

/// Whether the processes together hold more than `limit` bytes of memory.
pub(super) fn hold_more_than(members: &[u32], limit: u64) -> bool {
    let resident = |pid: u32| {
        let pages: u64 = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?.split(' ').nth(1)?.parse().ok()?;
        Some(pages * rustix::param::page_size() as u64)
    };
    // Forked workers share most of their pages. Dividing those up is slow, so it is done only when it could matter.
    let proportional = |pid: u32| {
        let totals = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        let line = totals.lines().find_map(|line| line.strip_prefix("Pss:"))?;
        Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    };
    members.iter().filter_map(|&pid| resident(pid)).sum::<u64>() > limit
        && members.iter().filter_map(|&pid| proportional(pid).or_else(|| resident(pid))).sum::<u64>() > limit
}

pub(super) fn signal(pid: u32, signal: Signal) {
    if let Some(pid) = Pid::from_raw(pid as i32) {
        // It may have exited just now.
        let _ = kill_process(pid, signal);
    }
}
