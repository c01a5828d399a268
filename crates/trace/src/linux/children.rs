//! The processes that the program starts, and which of them the tracer misses.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use gpulint_tracer::tables::LIBRARY;
use rustc_hash::FxHashMap;

use super::tree;

/// Helpers that end when their parent does, such as Python's resource tracker, get this long to do so.
const GRACE: Duration = Duration::from_millis(500);
const GPU_LIBRARIES: [&str; 3] = ["/libcuda.so", "/libOpenCL", "/libucp"];

pub(super) struct Children<'a> {
    folder: &'a Path,
    /// Every running process, and whether it is the program's. One stays so when its parent has gone.
    known: FxHashMap<u32, bool>,
    /// Whether the last look left a process out of `known`, because it could not yet be told whose it is.
    is_in_doubt: bool,
    /// Those seen with a GPU library and without the tracer, with their names.
    untraced: BTreeMap<u32, String>,
}

impl<'a> Children<'a> {
    pub(super) fn new(root: u32, folder: &'a Path) -> Self {
        Self { folder, known: FxHashMap::from_iter([(root, true)]), is_in_doubt: false, untraced: BTreeMap::new() }
    }

    pub(super) fn look(&mut self) {
        let mut known = FxHashMap::default();
        self.is_in_doubt = false;
        // Parents come first, unless ids have wrapped round.
        for pid in tree::all() {
            let is_ours = self.known.get(&pid).copied().or_else(|| {
                let parent = tree::parent(pid).and_then(|parent| known.get(&parent).or(self.known.get(&parent)));
                if parent == Some(&true) { Some(true) } else { tree::records_in(pid, self.folder) }
            });
            let Some(is_ours) = is_ours else {
                self.is_in_doubt = true;
                continue;
            };
            known.insert(pid, is_ours);
            if is_ours && !self.untraced.contains_key(&pid) && uses_gpu_untraced(pid) {
                self.untraced.insert(pid, name(pid));
            }
        }
        self.known = known;
    }

    /// `recording` are the processes that made records, which a driver may have loaded the tracer into after all.
    pub(super) fn escaped(&self, recording: &[u32]) -> Vec<String> {
        let escaped = self.untraced.iter().filter(|(pid, _)| !recording.contains(pid));
        let warning = |(pid, name)| {
            format!(
                "`{name}` (process {pid}) loaded a GPU library and was not traced: its environment was cleared. Keep the \
                 environment, or run gpulint inside whatever starts it"
            )
        };
        escaped.map(warning).collect()
    }

    /// Call once the command has ended.
    pub(super) fn outliving(&mut self) -> Vec<String> {
        let start = Instant::now();
        loop {
            self.look();
            let ours = self.known.iter().filter(|&(&pid, &is_ours)| is_ours && tree::is_alive(pid));
            let running: BTreeMap<_, _> = ours.map(|(&pid, _)| (pid, name(pid))).collect();
            if running.is_empty() && !self.is_in_doubt || start.elapsed() > GRACE {
                let warning = |(pid, name)| {
                    format!(
                        "`{name}` (process {pid}) is still running, and the report covers it only up to now. Make the \
                         command wait for it"
                    )
                };
                return running.into_iter().map(warning).collect();
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn read(pid: u32, file: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default()).into_owned()
}

fn name(pid: u32) -> String {
    read(pid, "comm").trim_end().to_owned()
}

fn uses_gpu_untraced(pid: u32) -> bool {
    let preloads = |setting: &str| setting.starts_with("LD_PRELOAD=") && setting.contains(LIBRARY);
    // The list of mappings is the costlier to read. It decides, since a program may write over its environment.
    !read(pid, "environ").split('\0').any(preloads) && {
        let mappings = read(pid, "maps");
        !mappings.contains(LIBRARY) && GPU_LIBRARIES.iter().any(|library| mappings.contains(library))
    }
}
