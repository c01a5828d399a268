//! How to run a program.

use std::fmt;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub faults: Vec<Fault>,
    /// Functions whose calls go in [`Trace::calls`](crate::Trace::calls).
    pub watched: Vec<String>,
    pub races: Races,
    pub timeout: Option<Duration>,
    /// Bounds the resident memory of all the program's processes. A request for pinned memory that would pass it stops
    /// the program before the memory is taken.
    pub max_host_memory: Option<u64>,
    /// Bounds the bytes of live device allocations, checked before each is made.
    pub max_device_memory: Option<u64>,
    /// The only copy of CUPTI to try.
    pub cupti: Option<PathBuf>,
    /// Catch Ctrl-C, `SIGTERM` and `SIGHUP`, pass them to the program and still give its trace. The calling process
    /// goes on ignoring them afterwards.
    pub forward_signals: bool,
}

/// Whether to hold queued work back, and watch its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Races {
    #[default]
    Off,
    On,
    /// Also list the [hazards](crate::Hazard) that prove no race by themselves.
    WithSuspects,
}

/// A call to make fail, written `API`, `API:N` or `API:all`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub api: String,
    /// Which call in each process, from 1, or `None` for all.
    pub nth: Option<NonZeroU64>,
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (api, nth) = text.split_once(':').unwrap_or((text, "1"));
        let is_name = api.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_name || !["cu", "cl", "ucp_"].iter().any(|prefix| api.starts_with(prefix)) {
            return Err("name a CUDA, OpenCL or UCX function, as in cudaMalloc:3".into());
        }
        let nth = match nth {
            "all" => None,
            _ => Some(nth.parse().map_err(|_| "after the colon, give a number from 1, or `all`")?),
        };
        // The tracer knows CUDA's functions by the names that users write.
        let api = if api.starts_with("cu") { api.split('_').next().unwrap_or(api) } else { api };
        Ok(Self { api: api.into(), nth })
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.nth {
            Some(nth) => write!(f, "{}:{nth}", self.api),
            None => write!(f, "{}:all", self.api),
        }
    }
}
