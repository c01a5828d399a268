//! What calls do to queued work and to a thread's ambient state: the `[[work]]` entries of a model.

use gpulint_ir::{Language, Name};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use smallvec::SmallVec;

use super::{Position, split_path, without_version};

/// `docs/models.md` describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Work {
    pub(super) calls: Vec<String>,
    /// The type that a method's receiver must have, where that is known.
    pub(crate) of: Option<String>,
    /// The stream. Without one it is the current or the default stream.
    pub(crate) on: Option<Slot>,
    /// What its library calls that.
    pub(crate) lane: Lane,
    pub(crate) reads: Vec<Slot>,
    pub(crate) writes: Vec<Slot>,
    /// It reads and writes on the host, before it returns.
    pub(crate) at_once: bool,
    /// Pageable memory is done with when it returns.
    pub(crate) stages: bool,
    /// Where the result of a transfer goes, as in `to("cpu")`.
    pub(crate) to: Option<Slot>,
    /// A kernel, whose arguments are the call's last, or a closure.
    pub(crate) runs: Option<Slot>,
    pub(crate) frees: Option<Slot>,
    pub(crate) waits: Option<Waits>,
    pub(crate) waits_if: Option<Slot>,
    pub(crate) waits_unless: Option<Slot>,
    /// The stream or event that the stream is made to wait for.
    pub(crate) after: Option<Slot>,
    /// That is always a stream.
    pub(crate) after_stream: bool,
    pub(crate) records: Option<Slot>,
    /// The memory that the allocator is to keep until the stream is done with it.
    pub(crate) keeps: Option<Slot>,
    pub(crate) gives: Option<Gives>,
    pub(crate) gives_if: Option<Slot>,
    /// With this argument set, its result is pinned.
    pub(crate) pins_if: Option<Slot>,
    /// The shape of the array that it makes. With one dimension, an element is a number and no view.
    pub(crate) shape: Option<Slot>,
    /// It makes `on` the current stream.
    pub(crate) selects: bool,
    /// It only keeps its stream busy, as a test does that times a race on purpose.
    pub(crate) stalls: bool,
    /// Until the state that it opens is closed, work is only recorded.
    pub(crate) captures: bool,
    pub(crate) replays: bool,
    /// The name of the ambient state that it changes.
    pub(crate) opens: Option<String>,
    pub(crate) closes: Option<String>,
    pub(crate) saves: Option<Slot>,
    pub(crate) sets: Option<Slot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Lane {
    #[default]
    Stream,
    Queue,
    CommandList,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Waits {
    Stream,
    /// For the device, or for an event that may stand behind any work.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Gives {
    Stream,
    NonBlockingStream,
    CurrentStream,
    /// A context manager under which `on` is the current stream.
    Scope,
    Pinned,
    Managed,
    /// Memory whose plain release does not wait.
    Pooled,
    /// A tensor that work on the current stream computes.
    Tensor,
    /// A tensor that nothing fills.
    Empty,
    /// A tensor or an array on the host.
    Host,
    /// Its subject's memory, or its subject, in another form.
    View,
    /// Nothing that depends on what its arguments hold.
    Nothing,
}

impl Work {
    /// Whether it queues a transfer, or a host function, that is given memory.
    pub(crate) fn transfers(&self) -> bool {
        !(self.at_once || self.reads.is_empty() && self.writes.is_empty())
    }

    /// Whether it makes an object whose end frees its memory in a stream's order.
    pub(crate) fn frees_result(&self) -> bool {
        self.frees.as_ref().is_some_and(|slot| slot.position == Position::Result)
    }

    pub(crate) fn blocking_keyword(&self) -> Option<Name> {
        self.waits_unless.as_ref().or(self.waits_if.as_ref())?.keyword
    }

    /// Whether it can make the host or a stream wait, or prepares for that.
    pub(crate) fn synchronises(&self) -> bool {
        self.waits.is_some() || self.after.is_some() || self.records.is_some()
    }
}

/// Where a call takes something: by position, by keyword, or either.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Slot {
    pub(crate) position: Position,
    pub(crate) keyword: Option<Name>,
}

impl TryFrom<String> for Slot {
    type Error = String;

    /// `arg1`, `stream=` or `arg1 stream=`.
    fn try_from(text: String) -> Result<Slot, String> {
        let mut slot = Slot { position: Position::None, keyword: None };
        for part in text.split(' ') {
            match part.strip_suffix('=') {
                Some(keyword) => slot.keyword = Some(keyword.into()),
                None => slot.position = Position::try_from(part.to_owned())?,
            }
        }
        Ok(slot)
    }
}

/// One of the names that an entry lists.
#[derive(Clone, Debug)]
pub(crate) struct Spelling {
    pub(crate) name: Name,
    /// The segments before the name. For a method, the library that the file must mention.
    qualifier: String,
    is_method: bool,
    language: Option<Language>,
    work: usize,
}

impl Spelling {
    pub(crate) fn library(&self) -> Option<&str> {
        self.qualifier.split("::").next().filter(|library| !library.is_empty())
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Works {
    entries: Vec<Work>,
    /// By the last segment of the name. A later model's come later, and win.
    spellings: FxHashMap<&'static str, SmallVec<[Spelling; 1]>>,
    constants: FxHashMap<String, i64>,
    /// The prefixes of the C libraries whose waiting calls are listed.
    waiting: FxHashSet<&'static str>,
}

impl Works {
    pub(super) fn add(&mut self, entry: Work, language: Option<Language>) {
        for path in &entry.calls {
            let (qualifier, last) = split_path(path);
            let (name, is_method) = last.strip_prefix('.').map_or((last, false), |name| (name, true));
            let (name, work) = (Name::from(name), self.entries.len());
            self.waiting
                .extend((entry.waits.is_some() && qualifier.is_empty() && !is_method).then(|| prefix(name.as_str())));
            let spelling = Spelling { name, qualifier: qualifier.into(), is_method, language, work };
            self.spellings.entry(name.as_str()).or_default().push(spelling);
        }
        self.entries.push(entry);
    }

    pub(super) fn add_constants(&mut self, constants: impl IntoIterator<Item = (String, i64)>) {
        self.constants.extend(constants);
    }

    pub(crate) fn constant(&self, name: &str) -> Option<i64> {
        self.constants.get(name).copied()
    }

    /// Whether the models say which calls of this one's library wait, so that the others do not.
    pub(crate) fn lists_waits_of(&self, call: &str) -> bool {
        self.waiting.contains(prefix(call))
    }

    fn best(&self, language: Language, name: &str, fits: impl Fn(&Spelling) -> bool) -> Option<&Work> {
        let all = self.spellings.get(without_version(name))?.iter();
        let fitting = all.filter(|it| it.language.is_none_or(|own| own == language) && fits(it));
        fitting.max_by_key(|it| it.qualifier.len()).map(|it| &self.entries[it.work])
    }

    /// By its `::`-joined path.
    pub(crate) fn function(&self, language: Language, path: &str) -> Option<&Work> {
        let (written, name) = split_path(path);
        self.best(language, name, |it| match it.qualifier.as_str() {
            _ if it.is_method => false,
            "" => it.language.is_none() || matches!(written, "" | "std"),
            own => written.strip_suffix(own).is_some_and(|rest| rest.is_empty() || rest.ends_with(':')),
        })
    }

    /// A vendor's function counts too, since programs call them through tables.
    pub(crate) fn method(&self, language: Language, name: &str, mentions: impl Fn(&str) -> bool) -> Option<&Work> {
        self.best(language, name, |it| match it.library() {
            None => it.is_method || it.language.is_none(),
            Some(library) => it.is_method && mentions(library),
        })
    }

    /// The entry for a whole module or namespace, as `torch::*` gives it.
    pub(crate) fn module(&self, language: Language, path: &str) -> Option<&Work> {
        self.best(language, "*", |it| path.strip_prefix(&it.qualifier).is_some_and(|rest| rest.starts_with("::")))
    }

    /// The names of the entries that `wanted` picks, but for whole modules.
    pub(crate) fn spellings(&self, language: Language, wanted: impl Fn(&Work) -> bool) -> Vec<&Spelling> {
        let all = self.spellings.values().flatten().filter(|it| it.name != "*");
        all.filter(|it| it.language.is_none_or(|own| own == language) && wanted(&self.entries[it.work])).collect()
    }

    /// The keywords that keep those calls from blocking, each with its library.
    pub(crate) fn keywords(&self, language: Language, wanted: impl Fn(&Work) -> bool) -> Vec<(Name, Option<Name>)> {
        let keyword = |it: &Spelling| Some((self.entries[it.work].blocking_keyword()?, it.library().map(Name::from)));
        self.spellings(language, wanted).into_iter().filter_map(keyword).collect()
    }

    /// Every name, as it was written.
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().flat_map(|entry| &entry.calls)
    }
}

/// `cu` for `cuInit`.
fn prefix(name: &str) -> &str {
    name.split(char::is_uppercase).next().unwrap_or(name)
}
