//! The form of a model file. `docs/models.md` describes it for users.

use std::collections::BTreeMap;

use gpulint_ir::Language;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct File {
    /// What it describes, as users know it.
    #[serde(default)]
    pub(super) libraries: Vec<String>,
    /// Each library that only renames this one, with what it writes for each prefix.
    #[serde(default)]
    pub(super) ports: BTreeMap<String, BTreeMap<String, String>>,
    /// Its acquiring calls return a struct, with the status in this field.
    pub(super) status_field: Option<String>,
    pub(super) language: Option<LanguageName>,
    #[serde(default)]
    pub(super) prefixes: Vec<String>,
    pub(super) last_error: Option<String>,
    #[serde(default)]
    pub(super) error_argument: bool,
    /// Its acquiring calls return true when they succeed.
    #[serde(default)]
    pub(super) success: bool,
    #[serde(default)]
    pub(super) roles: BTreeMap<Role, Vec<String>>,
    #[serde(default)]
    pub(super) resource: Vec<ResourceEntry>,
    #[serde(default)]
    pub(super) binding: Vec<Binding>,
    #[serde(default)]
    pub(super) call: BTreeMap<String, CallEntry>,
    #[serde(default)]
    pub(super) freed_by: Vec<String>,
    #[serde(default)]
    pub(super) work: Vec<super::Work>,
    #[serde(default)]
    pub(super) constants: BTreeMap<String, i64>,
}

/// What is particular to one call.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct CallEntry {
    pub(super) arguments: Option<usize>,
    pub(super) takes: Option<Position>,
    pub(super) alias: Option<Alias>,
    pub(super) parent: Option<Position>,
    pub(super) needs: Option<Position>,
    pub(super) field: Option<String>,
    pub(super) success: Option<bool>,
    pub(super) even_on_failure: Option<Position>,
    #[serde(default)]
    pub(super) outlives_context: bool,
    #[serde(default)]
    pub(super) null_if: Vec<String>,
    #[serde(default)]
    pub(super) lent_by: Vec<String>,
    #[serde(default)]
    pub(super) types: Vec<String>,
}

/// A call that gives another name for a handle, as a mapped allocation has on the device.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Alias {
    pub(crate) of: Position,
    pub(crate) at: Position,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum LanguageName {
    C,
    Python,
    Rust,
}

impl From<LanguageName> for Language {
    fn from(name: LanguageName) -> Language {
        match name {
            LanguageName::C => Language::C,
            LanguageName::Python => Language::Python,
            LanguageName::Rust => Language::Rust,
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ResourceEntry {
    pub(super) name: String,
    #[serde(default)]
    pub(super) kind: Kind,
    #[serde(default)]
    pub(super) types: Vec<String>,
    #[serde(default)]
    pub(super) retain: Vec<String>,
    pub(super) cost: Option<String>,
    pub(super) only_if: Option<usize>,
    #[serde(default)]
    pub(super) filled_by_libraries: bool,
    #[serde(default)]
    pub(super) lasts_with_context: bool,
    #[serde(default)]
    pub(super) outlasts_release: bool,
    #[serde(default)]
    pub(super) kept_for_life: bool,
    pub(super) comes_back_in: Option<String>,
    pub(super) acquire: Calls,
    pub(super) release: Calls,
}

/// Each call with its position. The spans keep the order of writing, since the first release is the one to advise.
pub(super) type Calls = BTreeMap<String, toml::Spanned<Position>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    #[default]
    Handle,
    /// A C++ object on the heap. Its releases count only on what is known to be one, and its methods use it.
    Object,
    Memory,
    PinnedMemory,
    /// Never reported as leaked. It is known so that releasing it by a GPU call, or the reverse, is seen.
    HostMemory,
    /// Laid over memory that has a lifetime of its own.
    Registration,
    /// A completion callback may release it.
    Request,
    Message,
    /// Counted per device or per process, or meant to outlive the program.
    Untracked,
}

impl Kind {
    pub(crate) fn is_memory(self) -> bool {
        matches!(self, Kind::Memory | Kind::PinnedMemory | Kind::HostMemory)
    }
}

/// Where a call gives or takes a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Position {
    Result,
    Receiver,
    Argument(usize),
    /// Behind the pointer in this argument.
    Out(usize),
    None,
}

impl TryFrom<String> for Position {
    type Error = String;

    fn try_from(text: String) -> Result<Position, String> {
        let numbered = |prefix| text.strip_prefix(prefix)?.parse().ok();
        let position = match text.as_str() {
            "result" => Some(Position::Result),
            "self" => Some(Position::Receiver),
            "none" => Some(Position::None),
            _ => numbered("arg").map(Position::Argument).or_else(|| numbered("out").map(Position::Out)),
        };
        position.ok_or_else(|| format!("unknown position `{text}`, expected `result`, `self`, `argN` or `outN`"))
    }
}

/// A Python module that offers a C library's calls under a convention of its own.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Binding {
    pub(super) modules: Vec<String>,
    /// What it leaves off the C names.
    #[serde(default)]
    pub(super) prefix: String,
    pub(super) returns: Returns,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Returns {
    /// The status and then the outputs.
    Tuple,
    /// The output alone. A failure raises, and clears the last error.
    Handle,
}

/// What a call, type or field means to the analyses, apart from acquiring and releasing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Halts,
    Asserts,
    HaltsOnThrow,
    HaltsOnFailure,
    Repeats,
    Borrows,
    Views,
    KeepsAddress,
    Optional,
    Reflects,
    Takes,
    Retains,

    ReleasesAll,
    TrueForHandle,
    FalseForHandle,
    TrueForFailure,

    Passes,
    TakesOut,
    Address,
    Swaps,
    Forgets,
    Pairs,
    Constructs,
    Inserts,
    Appends,
    Element,
    Iterates,
    Evicts,
    Clears,
    Length,
    IsEmpty,
    CopiesBytes,
    InnerHandle,
    DataField,
    PairPart,
    Visits,
    Fills,
    Collects,

    Container,
    Keyed,
    SmartPointer,
    Uncopyable,
    ThreadStorage,
    WaitsAtEnd,
    GpuObject,
    Tensor,
    MayCopy,
    OnDevice,
    Placement,
    HostOnly,
    ToNumber,
    RawPointer,
    Unwraps,
    Closes,
    Drops,
    AddsHook,
    CachesByStream,
    EmptiesCache,
    StartsProcess,

    ClearsError,
    ReadsError,
    SetsNoError,
    FailsRoutinely,
    MayBeRefused,
    TakesOrdinal,
    Transfers,
    GivesCurrent,
    ChecksLastError,
    FailsIfDeviceLost,
    Unrecoverable,
    NotReady,
    Callback,

    ListsDevices,
    ListsPlatforms,
    ListingBuilder,
    Spawns,
    Locks,
    Unlocks,
    Submits,
    Once,
    ThreadId,

    DeviceSize,
    Ceiling,
    Pins,

    AtExit,
    Memoises,
    MakesQueue,
    KeepsQueue,
    DrainsQueues,
}
