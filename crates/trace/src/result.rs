//! What a run showed.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Hazard, Kind};

#[derive(Clone, Debug)]
pub struct Trace {
    pub ending: Ending,
    /// The limit that the program was killed for.
    pub stopped: Option<Limit>,
    pub duration: Duration,
    /// Those of `cuda`, `opencl` and `ucx` that were traced.
    pub backends: Vec<String>,
    /// The worst state first, then by bytes and live handles.
    pub sites: Vec<Site>,
    pub peak: Peak,
    /// The totals over time, without tensors.
    pub timeline: Vec<Point>,
    pub tensor_timeline: Vec<Point>,
    pub misuses: Vec<Misuse>,
    pub races: Vec<Race>,
    pub queued: Vec<Queued>,
    pub failures: Vec<Failure>,
    pub stale_errors: Vec<StaleError>,
    /// The calls to [`Options::watched`](crate::Options::watched) functions, each with the code 0.
    pub calls: Vec<Failure>,
    /// What a harness of `gpulint verify` had counted, in order.
    pub censuses: Vec<Census>,
    /// Why some or all of the program was not traced. Unless this is empty, finding no leak means nothing.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// A process outlived the command or escaped the tracer. A warning names it.
    pub missed_a_process: bool,
}

/// The most that was live at once. Each is exact for one process, and sampled over several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peak {
    /// Without tensors.
    pub handles: u64,
    pub device_bytes: u64,
    pub host_bytes: u64,
    /// The part of device memory that caching allocators had handed out.
    pub tensor_bytes: u64,
}

/// What became of the handles made at a site, or by one way of reaching it. Later ones are worse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    #[default]
    Released,
    /// A pool, a singleton or a bounded cache.
    Held,
    /// They rose through the run, and the program released them itself.
    Peaked,
    /// They rose to the end of the program's work.
    Growing,
    /// Again and again, the program dropped its last reference to a live one.
    Lost,
}

impl State {
    pub fn is_leak(self) -> bool {
        self >= Self::Growing
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
}

impl Ending {
    /// The status that a shell would give.
    pub fn status(self) -> i32 {
        match self {
            Self::Exited(status) => status,
            Self::Signalled(signal) => 128 + signal,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Time,
    HostMemory,
    DeviceMemory,
}

/// A place in the program. Without debug information there is only a function, or only an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// Canonical, if the file exists.
    pub path: Option<PathBuf>,
    pub line: Option<u32>,
    pub function: Option<String>,
    /// The binary and the address in it, given only when there is no line.
    pub address: Option<(PathBuf, u64)>,
}

/// The handles of one kind made by one line of the user's code, in all threads and processes.
#[derive(Clone, Debug)]
pub struct Site {
    pub place: Place,
    pub kind: Kind,
    pub api: String,
    /// The library that called `api` on the line's behalf.
    pub library: Option<String>,
    pub made: u64,
    pub released: u64,
    /// Of `released`, those that went only as the process exited, or with their context or worker.
    pub torn_down: u64,
    pub live: u64,
    pub peak: u64,
    /// Held by the live handles.
    pub bytes: u64,
    /// Live handles whose creating thread has exited.
    pub orphaned: u64,
    /// The most bytes asked for by one call, whether or not it succeeded.
    pub largest_request: u64,
    /// Bytes being asked for when the program died or was stopped.
    pub in_flight: u64,
    pub peak_bytes: u64,
    pub state: State,
    /// Live handles that the last search of memory found no pointer to.
    pub unreachable: u64,
    /// It is growing, and no search of memory could tell whether its handles are lost.
    pub unsearched: bool,
    /// A caching allocator took this memory, and the tensors in it have sites of their own.
    pub is_cache: bool,
    /// The retains and mappings of its handles that were never undone, the most frequent first.
    pub retains: Vec<(Call, u64)>,
    /// The ways that the line was reached: the worst state first, then those with most live handles.
    pub paths: Vec<CallPath>,
    /// Sampled. Points where nothing changed are left out.
    pub timeline: Vec<Point>,
}

impl Site {
    /// The paths that put it in its state, or for a leak all that leak.
    pub fn worst_paths(&self) -> impl Iterator<Item = &CallPath> {
        self.paths.iter().take_while(|path| path.state >= self.state.min(State::Growing))
    }

    /// The handles and bytes that those paths kept.
    pub fn kept(&self) -> (u64, u64) {
        self.worst_paths().fold((0, 0), |(handles, bytes), path| (handles + path.kept, bytes + path.kept_bytes))
    }

    /// Those of the first path.
    pub fn callers(&self) -> &[Place] {
        self.paths.first().map_or(&[], |path| &path.callers)
    }
}

#[derive(Clone, Debug, Default)]
pub struct CallPath {
    /// The user's frames above the site, innermost first.
    pub callers: Vec<Place>,
    pub made: u64,
    pub live: u64,
    /// Live, or released only at exit or with their context.
    pub kept: u64,
    pub kept_bytes: u64,
    pub state: State,
}

/// A call to `api` on a line of the user's code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub place: Place,
    /// The user's frames above `place`, innermost first.
    pub callers: Vec<Place>,
    pub api: String,
}

/// A release that is known to be wrong.
#[derive(Clone, Debug)]
pub struct Misuse {
    pub kind: Kind,
    pub made: Call,
    /// The release that this one repeats. With none, it is by a function of the wrong family.
    pub first_release: Option<Call>,
    pub release: Call,
    pub count: u64,
}

/// A call whose work was looked at for races.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Queued {
    pub call: Call,
    /// Its host memory was too.
    pub on_host: bool,
}

/// Memory that was touched while queued work was still using it.
#[derive(Clone, Debug)]
pub struct Race {
    pub hazard: Hazard,
    pub queued: Call,
    /// Its API is empty for the program's own loads, stores and returns.
    pub access: Call,
    /// Where a tensor was dropped, before its memory was used again.
    pub released: Option<Call>,
    /// For `queued` and `access`, the line of an installed Python package that acted for the user's.
    pub within: [Option<Place>; 2],
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub time: Duration,
    pub live: u64,
    pub bytes: u64,
}

/// Calls on one line that returned one error.
#[derive(Clone, Debug)]
pub struct Failure {
    pub place: Place,
    /// The user's frames above `place` on the first such call, innermost first.
    pub callers: Vec<Place>,
    pub api: String,
    pub code: i64,
    pub count: u64,
    /// How many of them a [`Fault`](crate::Fault) caused.
    pub forced: u64,
}

/// The handles of a process at one moment.
#[derive(Clone, Debug)]
pub struct Census {
    pub label: String,
    pub counts: Vec<Count>,
    /// Calls so far that failed without being forced to.
    pub failures: u64,
    /// The failure that was still the thread's last error.
    pub last_error: Option<Failure>,
}

/// The handles made at one call stack.
#[derive(Clone, Debug)]
pub struct Count {
    pub place: Place,
    pub callers: Vec<Place>,
    pub kind: Kind,
    pub made: u64,
    pub live: u64,
    pub bytes: u64,
    /// Live, and out of the program's reach.
    pub lost: u64,
    pub lost_bytes: u64,
}

/// A failed CUDA call left the last error set, a launch or copy succeeded, and the check after that read the error.
#[derive(Clone, Debug)]
pub struct StaleError {
    pub failure: Failure,
    pub check: Place,
    pub check_api: String,
    pub count: u64,
}
