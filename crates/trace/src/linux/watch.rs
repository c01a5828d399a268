//! Watching the program while it runs: sampling its tables, enforcing limits and passing on signals.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use gpulint_tracer::tables::{Memory, STOPPED};
use rustc_hash::FxHashMap;
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Cause;

use super::children::Children;
use super::timeline::{Sample, Timeline, Value};
use super::{failed_to, records, tree};
use crate::{Ending, Error, Kind, Limit, Options};

const LIMIT_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Run {
    pub(super) ending: Ending,
    pub(super) stopped: Option<Limit>,
    pub(super) duration: Duration,
    pub(super) timeline: Timeline,
    /// A warning for each process that was not traced to its end.
    pub(super) missed: Vec<String>,
}

struct Watcher<'a> {
    folder: &'a Path,
    options: &'a Options,
    /// `None` once it has been waited for.
    child: Option<u32>,
    timeline: Timeline,
    /// The last values of processes that have exited.
    finished: FxHashMap<PathBuf, Vec<Value>>,
    kinds: FxHashMap<PathBuf, Vec<Kind>>,
}

pub(super) fn run(mut command: Command, folder: &Path, options: &Options) -> Result<Run, Error> {
    let caught = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| options.forward_signals && !is_ignored(signal));
    let mut signals = SignalsInfo::<WithOrigin>::new(caught).map_err(failed_to("catch signals"))?;
    let name = command.get_program().to_string_lossy().into_owned();
    let start = Instant::now();
    let mut child = command.spawn().map_err(failed_to(format!("run {name}")))?;
    let mut watcher = Watcher::new(folder, options, Some(child.id()));

    let mut children = Children::new(child.id(), folder);
    let (mut stopped, mut interrupted, mut checked) = (None, None, Duration::ZERO);
    let status = loop {
        if let Some(status) = child.try_wait().map_err(failed_to(format!("wait for {name}")))? {
            break status;
        }
        let now = start.elapsed();
        for origin in signals.pending() {
            // Tools such as `timeout` send one signal twice. A later one means that the program will not listen.
            if now > *interrupted.get_or_insert(now) + Duration::from_millis(500) {
                watcher.kill();
            } else if let Some(signal) = Signal::from_named_raw(origin.signal)
                // The terminal has sent its own Ctrl-C to the program too.
                && (origin.signal != SIGINT || origin.cause != Cause::Kernel)
            {
                tree::signal(child.id(), signal);
            }
        }
        children.look();
        if watcher.timeline.is_due(now) {
            watcher.sample(now);
        }
        if now >= checked + LIMIT_INTERVAL {
            checked = now;
            stopped = stopped.or_else(|| watcher.passed_limit(now));
            if stopped.is_some() {
                watcher.kill();
            }
        }
        // However many tables there are, watching takes at most a tenth of a core.
        let busy = start.elapsed() - now;
        std::thread::sleep(
            (now / 50).clamp(Duration::from_millis(1), LIMIT_INTERVAL / 2).max(busy * 9).min(LIMIT_INTERVAL * 25),
        );
    };
    let duration = start.elapsed();
    watcher.child = None;
    let stopped = stopped.or_else(|| watcher.refused_request());
    if stopped.is_some() {
        watcher.kill();
    }
    // This looks at the processes once more, so it comes first.
    let outliving = if stopped.is_none() { children.outliving() } else { Vec::new() };
    let missed = [children.escaped(&watcher.recording()), outliving].concat();
    let ending = status.code().map_or_else(|| Ending::Signalled(status.signal().unwrap_or(0)), Ending::Exited);
    Ok(Run { ending, stopped, duration, timeline: watcher.timeline, missed })
}

/// A run that was over when it was first looked at.
pub(super) fn ended(folder: &Path) -> Run {
    let (options, duration) = (Options::default(), Duration::ZERO);
    let mut watcher = Watcher::new(folder, &options, None);
    watcher.sample(duration);
    Run { ending: Ending::Exited(0), stopped: None, duration, timeline: watcher.timeline, missed: Vec::new() }
}

/// Catching a signal that `nohup` or a shell has set to be ignored would let it reach the program.
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

fn is_running(pid: u32) -> bool {
    Path::new("/proc").join(pid.to_string()).exists()
}

impl<'a> Watcher<'a> {
    fn new(folder: &'a Path, options: &'a Options, child: Option<u32>) -> Self {
        let (timeline, finished, kinds) = Default::default();
        Watcher { folder, options, child, timeline, finished, kinds }
    }

    fn tables(&self) -> Vec<(PathBuf, u32)> {
        records::tables(self.folder).unwrap_or_default()
    }

    fn recording(&self) -> Vec<u32> {
        self.tables().into_iter().map(|(_, pid)| pid).collect()
    }

    fn members(&self) -> Vec<u32> {
        tree::members(self.child, &self.recording(), self.folder)
    }

    fn kill(&self) {
        self.members().into_iter().for_each(|pid| tree::signal(pid, Signal::KILL));
    }

    fn sample(&mut self, time: Duration) {
        let mut values = Vec::new();
        for (table, pid) in self.tables() {
            if let Some(last) = self.finished.get(&table) {
                values.extend(last);
                continue;
            }
            let running = is_running(pid);
            let read = self.timeline.read(&table, running);
            values.extend(&read);
            if !running {
                self.finished.insert(table, read);
            }
        }
        self.timeline.push(Sample { time, values });
    }

    fn passed_limit(&mut self, now: Duration) -> Option<Limit> {
        if self.options.timeout.is_some_and(|timeout| now > timeout) {
            return Some(Limit::Time);
        }
        if self.options.max_host_memory.is_some_and(|limit| tree::hold_more_than(&self.members(), limit)) {
            return Some(Limit::HostMemory);
        }
        if self.options.max_device_memory.is_some_and(|limit| self.device_bytes() > limit) {
            return Some(Limit::DeviceMemory);
        }
        self.refused_request()
    }

    /// The limit for which one process ended itself. The others must follow.
    fn refused_request(&self) -> Option<Limit> {
        let marked = |memory: Memory| self.folder.join(STOPPED[memory as usize]).exists();
        marked(Memory::Host)
            .then_some(Limit::HostMemory)
            .or_else(|| marked(Memory::Device).then_some(Limit::DeviceMemory))
    }

    /// Each process checks its own total; this is the sum over all that are running.
    fn device_bytes(&mut self) -> u64 {
        let mut total = 0;
        for (table, _) in self.tables().into_iter().filter(|&(_, pid)| is_running(pid)) {
            let counters = records::counters(&table).unwrap_or_default();
            let kinds = self.kinds.entry(table.clone()).or_default();
            if counters.iter().skip(kinds.len()).any(|counters| counters.bytes > 0) {
                *kinds = records::kinds(&table);
            }
            let on_device = kinds.iter().zip(&counters).filter(|(kind, _)| kind.memory() == Memory::Device);
            total += on_device.map(|(_, counters)| counters.bytes).sum::<u64>();
        }
        total
    }
}
