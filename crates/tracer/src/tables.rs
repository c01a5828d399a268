//! What the tracer and its parent share. Both come from one build, so none of this is a stored format.
//!
//! Each process that touches a GPU API keeps two files in the folder named by [`env::FOLDER`]. They outlive a kill.
//!
//! - `PID-N.table`, mapped into the process: a [`Header`], the journal, then [`Counters`] for each call stack.
//! - `PID-N.log`, lines of tab-separated fields that are only appended:
//!   - `attached BACKEND`
//!   - `problem TEXT`: the trace is incomplete
//!   - `warning TEXT`
//!   - `census LABEL LAST_ERROR COUNTS…`, in one field with spaces: the stack of the unread error or `-`, then
//!     `MADE,LIVE,BYTES,LOST,LOST_BYTES` for each stack
//!   - `stack INDEX KIND API FRAME…`, where a frame is `e`(xecutable) or `l`(ibrary) with `ADDRESS PATH` in three
//!     fields, or `p`(ython) with `LINE PATH FUNCTION` in four

mod history;

pub use history::{History, Level, LowWater};

/// Environment variables that configure the tracer.
pub mod env {
    pub const FOLDER: &str = "GPULINT_TRACE_FOLDER";
    /// Copies of CUPTI to try, in order, one on each line.
    pub const CUPTI: &str = "GPULINT_TRACE_CUPTI";
    /// `API:N,…`, where 0 stands for every call.
    pub const FAIL: &str = "GPULINT_TRACE_FAIL";
    /// `API,…`: calls to record even when they succeed.
    pub const WATCH: &str = "GPULINT_TRACE_WATCH";
    /// 1 to look for races, and 2 to record the [hazards](super::Hazard) that prove none too.
    pub const RACES: &str = "GPULINT_TRACE_RACES";
    pub const MAX_HOST: &str = "GPULINT_TRACE_MAX_HOST";
    pub const MAX_DEVICE: &str = "GPULINT_TRACE_MAX_DEVICE";
}

/// The shared library's name in the folder.
pub const LIBRARY: &str = "libgpulint_tracer.so";
/// Made in the folder by any process that loads the tracer.
pub const LOADED: &str = "loaded";
/// The parent makes this empty file. A process that cannot write its tables deletes it, which needs no disk space.
pub const INTACT: &str = "intact";
/// Made by a process that ends itself rather than pass a limit, indexed by [`Memory`].
pub const STOPPED: [&str; 2] = ["stopped-host", "stopped-device"];

pub const MAX_STACKS: usize = 1 << 15;
/// The journal lists the first events in order, each a `u16`: the stack's index times two, plus one for a release.
/// It gives exact peaks for runs too short to sample.
pub const JOURNAL_LEN: usize = 1 << 16;
pub const JOURNAL_AT: usize = size_of::<Header>();
pub const COUNTERS_AT: usize = JOURNAL_AT + JOURNAL_LEN * 2;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Header {
    /// The clock that growth is judged by: API calls other than releases. Unlike time, it ignores load and idling.
    pub work: u64,
    pub journal_len: u64,
    /// The most that were live at once. Tensors are not counted as handles.
    pub peak_handles: u64,
    /// Indexed by [`Memory`].
    pub peak_bytes: [u64; 3],
}

/// What happened at one call stack.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// Handles made or, for a kind that is no handle, times it happened.
    pub made: u64,
    pub released: u64,
    /// Of `released`, those that went only as the process exited or with their context or worker.
    pub torn_down: u64,
    pub peak: u64,
    pub bytes: u64,
    /// Live handles whose creating thread has exited.
    pub orphaned: u64,
    /// Runs of back-to-back calls that raised `peak`. A pool filled in one go has one.
    pub bursts: u64,
    pub largest_request: u64,
    /// Bytes asked for by calls that have not returned.
    pub in_flight: u64,
    /// The last error code of a failure or a stale check. For a race, the index of the release, or -1.
    pub code: i64,
    /// Failures that the tracer forced.
    pub forced: u64,
    /// The index of the failure that a stale check read, or of the release that a double release repeats. For a
    /// race, that of the work in flight.
    pub cause: u64,
    /// For a retain or a misuse, the index of the stack that made the handle. For a race, that of the access.
    pub origin: u64,
    pub peak_bytes: u64,
    pub torn_down_bytes: u64,
    /// Handles that the last search of memory found no pointer to, and that the program has not released since.
    pub lost: u64,
    /// The work clock when the second of those was missed, or else the first.
    pub lost_at: u64,
    /// The most handles that one search found pointers to.
    pub reached: u64,
    /// The work clock when the latest handle was made.
    pub last_made: u64,
    /// Rises of `peak` that followed a launch or a release. Loading weights or filling a pool has none but the first.
    pub steps: u64,
    /// 1 if these are the segments of CuPy's pool.
    pub pooled: u64,
    pub history: History,
    pub low_water: LowWater,
}

macro_rules! plain_data {
    ($($name:ident),*) => {$(
        impl $name {
            /// Reads one from the start of `bytes`, if they are long enough.
            pub fn read(bytes: &[u8]) -> Option<Self> {
                // SAFETY: the length is checked, and the type is all integers, so any bytes are a valid value.
                (bytes.len() >= size_of::<Self>()).then(|| unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
            }
        }
    )*};
}
plain_data!(Header, Counters);

/// Which total a kind's bytes count towards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Host,
    Device,
    /// Carved from device memory that is counted already.
    Tensors,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident $name:literal,)*) => {
        /// What a call stack makes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($(#[$doc])* $variant,)* }

        impl Kind {
            /// The name used in reports.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

kinds! {
    Stream "stream",
    Event "event",
    DeviceMemory "device-memory",
    ManagedMemory "managed-memory",
    PinnedMemory "pinned-memory",
    RegisteredMemory "registered-memory",
    PooledMemory "pooled-memory",
    MemoryPool "memory-pool",
    /// A block from PyTorch's caching allocator or CuPy's pool.
    Tensor "tensor",
    Array "array",
    Texture "texture",
    Surface "surface",
    Graph "graph",
    GraphExec "graph-exec",
    Module "module",
    Context "context",
    Queue "queue",
    Buffer "buffer",
    Image "image",
    SharedMemory "shared-memory",
    Sampler "sampler",
    Program "program",
    Kernel "kernel",
    Worker "worker",
    Endpoint "endpoint",
    Request "request",
    /// Taken from UCX by a probe.
    Message "message",
    /// Arrived at a UCX worker and never matched.
    UnreceivedMessage "unreceived-message",
    /// No handle: a call that returned an error.
    Failure "failure",
    /// No handle: a check that read the error of an unrelated call.
    StaleCheck "stale-check",
    /// No handle: a call that added a reference to one, or mapped it.
    Retain "retain",
    /// No handle: a call that released one. It is recorded only for its place.
    Release "release",
    /// No handle: a release of one that was released before.
    DoubleRelease "double-release",
    /// No handle: a release by a function of another family.
    MismatchedRelease "mismatched-release",
    /// No handle: a call that queued work on device memory, or dropped a tensor that work was using.
    Work "work",
    /// No handle: a call that queued work on host memory.
    Transfer "transfer",
    /// No handle: where the host touched memory that was in flight.
    Access "access",
    /// No handle, and no frames: a race between two other stacks. Its API is the name of a [`Hazard`].
    Race "race",
}

/// What happened to memory that queued work was still using.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hazard {
    Read,
    Write,
    /// It was written at some unseen place before the access.
    Changed,
    Release,
    /// It is a local, and its function returned.
    Return,
    /// The same, at some unseen place before the access.
    Expired,
    /// Its allocator handed it out again, and another stream used it.
    Reuse,
    /// Another stream used it, and one of the two writes.
    Use,
    /// Another stream was given it too. That proves nothing: both may only read, or keep to their own parts.
    Shared,
    /// Kernels on two streams were given the same pointer, and one wrote there. That proves nothing either.
    SharedAndChanged,
}

impl Hazard {
    #[rustfmt::skip]
    const NAMES: [(Self, &str); 10] = [
        (Self::Read, "read"), (Self::Write, "write"), (Self::Changed, "changed"), (Self::Release, "release"),
        (Self::Return, "return"), (Self::Expired, "expired"), (Self::Reuse, "reuse"), (Self::Use, "use"),
        (Self::Shared, "shared"), (Self::SharedAndChanged, "shared-and-changed"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|(_, other)| *other == name).map(|&(hazard, _)| hazard)
    }

    /// The rule of `gpulint check` for it.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Read => "read-before-sync",
            Self::Write | Self::Changed => "modified-in-flight",
            Self::Release | Self::Return | Self::Expired | Self::Reuse => "released-in-flight",
            Self::Use | Self::Shared | Self::SharedAndChanged => "unordered-stream-use",
        }
    }
}

impl Kind {
    /// What one is called in a sentence: `graph exec`, `device allocation`.
    pub fn noun(self) -> String {
        self.name().replace("-memory", " allocation").replace('-', " ")
    }

    /// Whether its stacks make handles, and do not record some other event.
    pub fn is_handle(self) -> bool {
        self < Self::Failure
    }

    pub fn memory(self) -> Memory {
        match self {
            Self::PinnedMemory | Self::RegisteredMemory | Self::Message | Self::UnreceivedMessage => Memory::Host,
            Self::Tensor => Memory::Tensors,
            _ => Memory::Device,
        }
    }
}
