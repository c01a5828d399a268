//! The form of a model file. `docs/models.md` describes it for users.

use std::collections::BTreeMap;

use gpulint_ir::Language;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct File {
    pub(super) language: Option<LanguageName>,
    #[serde(default)]
    pub(super) prefixes: Vec<String>,
    pub(super) last_error: Option<String>,
    #[serde(default)]
    pub(super) error_argument: bool,
    #[serde(default)]
    pub(super) roles: BTreeMap<Role, Vec<String>>,
    #[serde(default)]
    pub(super) resource: Vec<ResourceEntry>,
    #[serde(default)]
    pub(super) binding: Vec<Binding>,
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
    pub(super) acquire: Calls,
    pub(super) release: Calls,
}

/// Each call with its position. The spans keep the order of writing, since the first release is the one to advise.
pub(super) type Calls = BTreeMap<String, toml::Spanned<String>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    #[default]
    Handle,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    Result,
    Receiver,
    Argument(usize),
    /// Behind the pointer in this argument.
    Out(usize),
    None,
}

impl Position {
    pub(super) fn parse(text: &str) -> Option<Position> {
        let numbered = |prefix| text.strip_prefix(prefix)?.parse().ok();
        match text {
            "result" => Some(Position::Result),
            "self" => Some(Position::Receiver),
            "none" => Some(Position::None),
            _ => numbered("arg").map(Position::Argument).or_else(|| numbered("out").map(Position::Out)),
        }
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Halts,
    Asserts,
    Borrows,
    Takes,
    Retains,

    ReleasesAll,
    TrueForHandle,
    FalseForHandle,

    Passes,
    TakesOut,
    Address,
    Swaps,
    Forgets,
    Pairs,
    Constructs,
    Inserts,
    Element,
    Evicts,
    Visits,
    Fills,
    Collects,

    Container,
    SmartPointer,
    Uncopyable,
    ThreadStorage,
    GpuObject,

    ClearsError,
    ReadsError,
    SetsNoError,
    FailsRoutinely,

    ListsDevices,
    ListsPlatforms,
    ListingBuilder,
    Spawns,
    Locks,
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
