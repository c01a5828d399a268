//! Runs a program under the tracer and says which lines made the GPU handles that it leaves.
//!
//! ```no_run
//! use gpulint_trace::{Options, run};
//!
//! let options = Options { faults: vec!["cudaMalloc:2".parse()?], ..Options::default() };
//! let trace = run(std::process::Command::new("./app"), &options)?;
//! for site in trace.sites.iter().filter(|site| site.state.is_leak()) {
//!     println!("{:?}:{:?} leaks {} {}", site.place.path, site.place.line, site.live, site.kind.name());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(traceable)]
mod linux;
mod options;
mod result;

use std::process::Command;
use std::{fmt, io};

pub use gpulint_tracer::tables::{Hazard, Kind};
pub use options::{Fault, Options, Races};
pub use result::{
    Call, CallPath, Census, Count, Ending, Failure, Limit, Misuse, Peak, Place, Point, Queued, Race, Site, StaleError,
    State, Trace,
};

/// Runs `command` to its end. Its input, output, folder and environment are the caller's to set; nothing reads a pipe.
///
/// A program that crashes, is killed or uses no GPU still gives a [`Trace`]: look at its `ending` and `problems`.
/// Any number of runs may go on at once.
pub fn run(command: Command, options: &Options) -> Result<Trace, Error> {
    #[cfg(traceable)]
    return linux::run(command, options);
    #[cfg(not(traceable))]
    {
        let _ = (command, options);
        Err(Error::Unsupported)
    }
}

/// Judges the records that a program left in `folder`, as if it had succeeded. The fuzzer comes in here.
#[cfg(traceable)]
pub fn read(folder: &std::path::Path) -> Result<Trace, Error> {
    linux::read(folder)
}

/// Why a program was not run, or its records not read.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    Unsupported,
    RacesUnsupported,
    /// The library that `CUDA_INJECTION64_PATH` names already.
    OtherProfiler(String),
    Io {
        doing: String,
        cause: io::Error,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsupported => f.write_str("tracing needs 64-bit Linux with glibc, and a gpulint built for it"),
            Self::RacesUnsupported => f.write_str("looking for races needs an x86-64 processor"),
            Self::OtherProfiler(library) => write!(
                f,
                "another profiler is attached: CUDA_INJECTION64_PATH names {library}. CUDA takes only one, so unset it"
            ),
            Self::Io { doing, cause } => write!(f, "cannot {doing}: {cause}"),
        }
    }
}

impl std::error::Error for Error {}
