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
    let is_ours = |&pid: &u32| records_in(pid, folder) == Some(true);
    let mut members: Vec<_> = recording.iter().copied().filter(is_ours).chain(root).collect();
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
///
/// `None` for a process that may be starting a program: meanwhile its environment reads as empty, or cut short.
pub(super) fn records_in(pid: u32, folder: &Path) -> Option<bool> {
    let setting = [env::FOLDER.as_bytes(), b"=", folder.as_os_str().as_encoded_bytes()].concat();
    let Ok(all) = fs::read(format!("/proc/{pid}/environ")) else { return Some(false) };
    if all.split(|&byte| byte == 0).any(|one| one == setting) {
        return Some(true);
    }
    let number = |pid, field| status(pid, field)?.parse::<u64>().ok();
    let (started, memory, first_byte, last_byte) = (19, 20, 47, 48);
    let end = number(pid, first_byte).map(|first| first + all.len() as u64);
    let is_whole = !all.is_empty() && end == number(pid, last_byte);
    // A kernel thread or a zombie has no memory.
    let may_descend = || number(pid, memory) > Some(0) && number(pid, started) >= number(std::process::id(), started);
    (is_whole || !may_descend()).then_some(false)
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

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_process_that_is_starting_a_program_is_never_called_a_stranger() {
        let folder = Path::new("/records");
        let mut relay = Command::new("env");
        let mut child =
            relay.args(["env"; 200]).arg("cat").env(env::FOLDER, folder).stdin(Stdio::piped()).spawn().unwrap();
        let pid = child.id();
        let is_relaying = |_: &_| fs::read(format!("/proc/{pid}/comm")).unwrap() != b"cat\n";
        let answers = std::iter::repeat_with(|| records_in(pid, folder)).take_while(is_relaying);
        // At first it may still have this process's environment.
        assert_eq!(
            answers.skip_while(|&answer| answer != Some(true)).filter(|&answer| answer == Some(false)).count(),
            0
        );
        child.wait().unwrap();
    }
}
