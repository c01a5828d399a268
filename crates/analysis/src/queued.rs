//! Work that is queued on a stream and has yet to run, and what the program does meanwhile.
//!
//! A queued call leaves a [`Mark`] on the memory that it reads or writes. A wait clears the marks of its stream. A host
//! access, a release or the end of a lifetime that meets a mark is a [`Race`]. A function that returns with a mark on its
//! caller's memory queues that work as a library call does.

mod accesses;
mod ambient;
mod containers;
mod events;
mod forks;
mod in_flight;
mod marks;
mod objects;
mod offloads;
mod origins;
mod products;
mod protocol;
mod regions;
mod releases;
mod rings;
mod side_streams;
mod soundness;
mod streams;
mod tensors;
mod waits;

use std::sync::OnceLock;

use gpulint_ir::{FileId, FunctionId, Language, Name, Span};

pub(crate) use ambient::{Left, Unrestored};

use crate::db::{Memo, Revision, Table};
use crate::index::{Index, KeptWrappers, Search, Stage, Wrappers, identifiers};
use crate::mir::{Mir, OpId};
use crate::models::{Gives, Lane, Position, Work};
use crate::ownership::{Lives, Owners};
use crate::summary::Summaries;
use ambient::Opened;
use marks::Mark;

/// How many of one function's queued operands are followed, each with a walk of its own.
const MAX_MARKS: usize = 256;
/// A longer function, in bytes, does work of its own and is no wrapper.
const LONGEST_WRAPPER: u32 = 4000;

pub(crate) struct Queued<'a> {
    index: &'a Index<'a>,
    summaries: &'a Summaries<'a>,
    lives: &'a Lives<'a>,
    owners: &'a Owners<'a>,
    /// The marks that each leaves on its caller's memory.
    wrappers: OnceLock<Wrappers<Mark>>,
    /// The ambient state that each leaves open.
    openers: OnceLock<Wrappers<Opened>>,
    kept: &'a KeptWork,
    currents: Table<FunctionId, Vec<streams::Stream>>,
    captures: Table<FunctionId, Vec<(OpId, OpId)>>,
}

#[derive(Default)]
pub(crate) struct KeptWork {
    wrappers: KeptWrappers<Mark>,
    openers: KeptWrappers<Opened>,
    waiters: Memo<(FunctionId, u8), bool>,
    sure_waiters: Memo<(FunctionId, u8), bool>,
    closers: Memo<(FunctionId, &'static str, u8), bool>,
}

impl KeptWork {
    pub(crate) fn revise(&self, revision: &Revision, is_current: &dyn Fn(Stage) -> bool) {
        self.wrappers.revise(revision, is_current);
        self.openers.revise(revision, is_current);
        self.waiters.revise(revision, |_| true);
        self.sure_waiters.revise(revision, |_| true);
        self.closers.revise(revision, |_| true);
    }
}

/// What the program does while the work is still queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hazard {
    Reads,
    Writes,
    /// The method's next call writes it.
    Refills,
    Frees,
    /// Rust's `drop` frees it in the order of another stream than a safe method has used.
    FreesOnOwnStream,
    /// A safe Rust function returns, and its borrow ends.
    Unborrows,
    /// Its variable's life ends.
    Ends,
    /// Another stream uses it.
    Overtakes,
    /// A side stream uses the caller's tensor, and is never made to wait for the caller's stream.
    NeverForked,
    /// A tensor is dropped, and the allocator does not know that another stream uses it.
    Recycles,
    /// The same, where the code says so, as with `del`.
    Deletes,
    /// A tensor leaves the side stream that made it, and the allocator is never told.
    HandsOver,
    /// `record_stream` names the stream that it was made on.
    RecordsOwnStream,
    /// It is handed on, and nothing can wait for its stream any more.
    Strands,
    /// The wait that follows it names another stream.
    JoinsOther,
}

/// Why a race may be none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// The driver stages such a copy, unless the memory is pinned.
    Pageable,
    /// Another path to the same place waits.
    Conditional,
    Uncertain,
}

/// What would end a race, where that is more or other than its usual wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cure {
    /// The release has a form that a stream orders.
    FreeInOrder,
    /// The work is only recorded, so there is nothing to wait for yet.
    Outlast,
    /// The work fills host memory, which no stream's wait protects.
    HostWaits,
    /// It does if the copy's destination is on the host, which nothing shows.
    HostMayWait,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Race {
    pub(crate) hazard: Hazard,
    pub(crate) at: Span,
    pub(crate) symbol: Name,
    /// The call in this function that queues the work.
    pub(crate) queued: Span,
    /// The library's call at the bottom of any wrappers, and where that is.
    pub(crate) api: Name,
    pub(crate) source: Span,
    /// The work fills the memory, and does not only read it.
    pub(crate) fills: bool,
    /// Where the memory was made, if that explains the race.
    pub(crate) made: Option<Span>,
    /// A wait on the way that does not cover the work.
    pub(crate) other_wait: Option<Span>,
    /// The memory is a tensor or an array, whose library has its own cures.
    pub(crate) is_tensor: bool,
    pub(crate) lane: Lane,
    pub(crate) cure: Option<Cure>,
    pub(crate) doubt: Option<Doubt>,
}

impl Race {
    /// With the work of a mark, which an operation has queued.
    fn of_mark(mir: &Mir, op: OpId, mark: &Mark, hazard: Hazard, at: Span) -> Race {
        let (Mark { api, source, fills, lane, .. }, symbol) = (*mark, mir.symbol(&mark.region.place));
        let is_tensor = mark.region.is_tensor(mir);
        Race { api, source, fills, is_tensor, lane, ..Race::of_tensor(mir, op, hazard, at, symbol) }
    }

    /// With the work of one operation, which fills a tensor.
    fn of_tensor(mir: &Mir, op: OpId, hazard: Hazard, at: Span, symbol: Name) -> Race {
        let (queued, api) = (mir.ops[op].span, mir.ops[op].call().map_or("", |call| call.name).into());
        let (made, other_wait, lane, cure, doubt) = Default::default();
        Race {
            hazard,
            at,
            symbol,
            queued,
            api,
            source: queued,
            fills: true,
            made,
            other_wait,
            is_tensor: true,
            lane,
            cure,
            doubt,
        }
    }
}

impl<'a> Queued<'a> {
    pub(crate) fn new(
        summaries: &'a Summaries<'a>,
        lives: &'a Lives<'a>,
        owners: &'a Owners<'a>,
        kept: &'a KeptWork,
    ) -> Queued<'a> {
        let (wrappers, openers, currents, captures) = Default::default();
        Queued { index: summaries.index, summaries, lives, owners, wrappers, openers, kept, currents, captures }
    }

    pub(crate) fn find_wrappers(&'a self, languages: &[Language]) {
        let index = self.index;
        let short = |id: FunctionId| {
            let program = index.resolver.program;
            // Only subclasses call a constructor by that name, and every class has one.
            (program.length(id) <= LONGEST_WRAPPER && program.function(id).name != "__init__")
                .then(|| index.mirs.of(id))
        };
        let pending = |id, wrappers: &_| short(id).map(|mir| self.left_pending(mir, wrappers)).unwrap_or_default();
        let found =
            Wrappers::find(index, languages, &self.kept.wrappers, |language| self.transferring(language), pending);
        self.wrappers.get_or_init(|| found);
        let opened = |id, openers: &_| short(id).map(|mir| self.left_open(mir, openers)).unwrap_or_default();
        let found = Wrappers::find(
            index,
            languages,
            &self.kept.openers,
            |language| index.working(language, |it| it.opens.is_some()),
            opened,
        );
        self.openers.get_or_init(|| found);
    }

    /// A transfer that blocks unless it has some keyword is looked for by that keyword.
    fn transferring(&self, language: Language) -> Search {
        let may_queue = |work: &Work| work.transfers() && (work.waits.is_none() || work.waits_if.is_some());
        let keywords =
            self.index.resolver.models.works.keywords(language, |work| work.transfers() && work.waits.is_some());
        let plain = self.index.working(language, |work| may_queue(work) && work.blocking_keyword().is_none());
        plain.and(self.index.spelling(language, keywords))
    }

    /// Where streams are ordered, a device is selected, or an object may free its memory on a stream.
    pub(crate) fn candidates(&self, language: Language) -> Search {
        self.index.working(language, is_candidate).and(self.naming_ordered_owners(language))
    }

    /// Those of a file's [`Queued::candidates`] that call such a name, since `stream` is as often a variable.
    pub(crate) fn candidates_in(&self, search: &Search, file: FileId) -> Vec<FunctionId> {
        let (mut functions, program) = (self.index.functions_in(search, file), self.index.resolver.program);
        if program.language(file) == Language::Python && !functions.is_empty() && self.index.has_prefilters() {
            let words = self.index.resolver.models.work_words(Language::Python, is_candidate);
            let is_called = |code: &str, word: &str| {
                identifiers(code, word).any(|at| code[at + word.len()..].trim_start().starts_with('('))
            };
            functions.retain(|&id| {
                words.iter().any(|(word, _)| is_called(program.snippet(program.function(id).span), word))
            });
        }
        functions
    }

    /// The files that name a queueing call, or one that opens ambient state, or a wrapper of either.
    pub(crate) fn files(&self) -> impl Iterator<Item = FileId> {
        self.wrappers().files().chain(self.openers().files())
    }

    pub(crate) fn users_in(&self, file: FileId) -> impl Iterator<Item = FunctionId> {
        self.wrappers().users_in(file).iter().chain(self.openers().users_in(file)).copied()
    }

    fn wrappers(&self) -> &Wrappers<Mark> {
        self.wrappers.get().expect("the wrappers are found first")
    }

    fn openers(&self) -> &Wrappers<Opened> {
        self.openers.get().expect("the wrappers are found first")
    }

    pub(crate) fn races(&'a self, mir: &'a Mir<'a>) -> Vec<Race> {
        let mut races = self.in_flight(mir);
        if mir.language == Language::Python && mir.calls().any(|(_, call)| mir.work(call).is_some_and(orders_streams)) {
            races.extend(self.across_streams(mir));
        }
        if mir.language == Language::Rust {
            races.extend(self.unsound(mir));
        }
        if !races.is_empty() && mir.calls().any(|(_, call)| mir.work(call).is_some_and(|it| it.stalls)) {
            races.iter_mut().for_each(|race| race.doubt = race.doubt.or(Some(Doubt::Uncertain)));
        }
        races
    }
}

fn is_candidate(work: &Work) -> bool {
    orders_streams(work) || work.sets.is_some() || work.frees_result()
}

/// An event's `wait` is left out, since too much else has that name.
fn orders_streams(work: &Work) -> bool {
    let is_streams = work.on.as_ref().is_some_and(|slot| slot.position == Position::Receiver);
    work.gives == Some(Gives::Scope) || work.selects || work.keeps.is_some() || work.after.is_some() && is_streams
}

/// Whether control can go from one operation to another without passing a third.
fn leads_past(mir: &Mir, from: OpId, to: OpId, barred: OpId) -> bool {
    let block = |op: OpId| mir.ops[op].block;
    if block(from) == block(to) && from <= to {
        return !(from + 1..to).contains(&barred);
    }
    let is_cut = block(from) == block(barred) && from < barred || block(to) == block(barred) && barred < to;
    let onwards = |next| mir.cfg.leads(next, block(to), |other| other == block(barred) && other != block(to));
    !is_cut && mir.body.blocks[block(from)].successors().any(onwards)
}
