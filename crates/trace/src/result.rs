//! What a run showed.

use std::path::PathBuf;
use std::time::Duration;

use crate::Kind;

#[derive(Clone, Debug)]
pub struct Trace {
    pub ending: Ending,
    /// The limit that the program was killed for.
    pub stopped: Option<Limit>,
    pub duration: Duration,
    /// Those of `cuda`, `opencl` and `ucx` that were traced.
    pub backends: Vec<String>,
    /// Growing sites first, then by bytes and live handles.
    pub sites: Vec<Site>,
    pub failures: Vec<Failure>,
    pub stale_errors: Vec<StaleError>,
    /// The calls to [`Options::watched`](crate::Options::watched) functions, each with the code 0.
    pub calls: Vec<Failure>,
    /// What a harness of `gpulint verify` had counted, in order.
    pub censuses: Vec<Census>,
    /// Why some or all of the program was not traced. Unless this is empty, finding no leak means nothing.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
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
    /// Its handles kept rising as the program worked: a leak.
    pub growing: bool,
    /// The ways that the line was reached, those with most live handles first.
    pub paths: Vec<CallPath>,
    /// Sampled. Points where nothing changed are left out.
    pub timeline: Vec<Point>,
}

impl Site {
    /// Those of the path with most live handles.
    pub fn callers(&self) -> &[Place] {
        self.paths.first().map_or(&[], |path| &path.callers)
    }
}

#[derive(Clone, Debug)]
pub struct CallPath {
    /// The user's frames above the site, innermost first.
    pub callers: Vec<Place>,
    pub made: u64,
    pub live: u64,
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
