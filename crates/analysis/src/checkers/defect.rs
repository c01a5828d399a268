//! What the checkers find, as plain facts: names, spans and what was concluded. No MIR gets past here.

use gpulint_ir::{BlockId, FunctionId, Language, Name, Span};

pub(crate) use crate::ownership::{Cause, How, Loss};

use crate::mir::Mir;
use crate::models::Resource;
use crate::ownership::Life;
use crate::queued::Race;

#[derive(Clone)]
pub(crate) struct Defect<'a> {
    pub(crate) fact: Fact<'a>,
    pub(crate) at: Span,
    /// The variable or field that holds the handle.
    pub(crate) symbol: Name,
    /// The qualified function or type that it is in.
    pub(crate) container: String,
    pub(crate) language: Language,
    /// The acquisition that it is about, if it is about one.
    pub(crate) handle: Option<Handle<'a>>,
    /// Why it waits for `--pedantic`.
    pub(crate) waits: Option<Wait>,
    /// It rests on code that is out of sight, or on indirect evidence.
    pub(crate) is_doubtful: bool,
    /// Many alike have one cause. With more than this many from one subject, they are told as one.
    pub(crate) fold: Option<(Fold, usize)>,
    /// The acquisition that the same expression makes instead.
    pub(crate) also_made: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fold {
    FailureExits,
    Refills,
    Fields(gpulint_ir::FileId, usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Handle<'a> {
    pub(crate) resource: &'static Resource,
    pub(crate) made: Span,
    /// The modelled call at the bottom of any wrappers, and where that is.
    pub(crate) origin: &'a str,
    pub(crate) source: Span,
    /// The release to advise.
    pub(crate) release: &'a str,
    /// The project's own way to release such handles, and a call that shows how it is spelt.
    pub(crate) usual: Option<(Option<Span>, &'a str)>,
    /// A release that is given the address of its variable, as in `cudaFree(&block)`.
    pub(crate) misaddressed: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    RunsOnce,
    OnePerProcess,
    EndsProcess,
    Unreached,
    Vendored,
    SwitchedOff,
    NeverRead,
    NeedsLostDevice,
    InTestOrSample,
    Conditional,
    UnseenException,
    Uncertain,
    FreedWithContext,
    NeverCopied,
    NoThread,
    PassedOn,
    GivesUp,
    Benign,
    Pageable,
    CallersDevice,
}

/// A function, by its name and where that is written.
pub(crate) type Named = (String, Span);

#[derive(Clone)]
pub(crate) enum Fact<'a> {
    Unreleased(Unreleased),
    EarlyExit(EarlyExit),
    Overwritten(Overwritten<'a>),
    Unreceived(Loss),
    Field(Field),
    ThreadLocal {
        stored: Span,
    },
    OutlivesThread {
        released: Span,
        keeper: Name,
        kept: Span,
    },
    Cache(Cache),
    RetainedQueue {
        library: &'a str,
        given: Span,
    },
    StreamCache {
        allocated: Span,
    },
    StaleError(StaleError<'a>),
    Enumeration(Enumeration),
    HostPool {
        size_read: Span,
    },
    AtExit {
        release: &'a str,
        released: Span,
    },
    Mismatch(Mismatch<'a>),
    DoubleRelease(DoubleRelease<'a>),
    UseAfterRelease(UseAfterRelease<'a>),
    /// The object that it was made from ends first.
    OutlivesParent {
        parent: Name,
        ended: Span,
        is_declared: bool,
    },
    /// A raw pointer is used after the object that it came from has freed itself.
    Dangling {
        made: Span,
        taken: Span,
        ended: Option<Span>,
    },
    Copyable {
        field: Name,
        released: Span,
        copied: Option<Span>,
    },
    LazyInit {
        declared: Span,
        tested: Span,
        threads: Option<Span>,
    },
    InFlight(Race),
    Unrestored(Unrestored<'a>),
}

#[derive(Clone)]
pub(crate) struct Unrestored<'a> {
    pub(crate) state: &'a str,
    pub(crate) api: &'a str,
    /// The exit that leaves it changed. `None` if all do.
    pub(crate) left: Option<Span>,
    pub(crate) restored: Option<Span>,
    /// The call that asks for the current device only once that has been changed.
    pub(crate) asked: Option<Span>,
    pub(crate) by_callback: bool,
    pub(crate) is_unsaved: bool,
}

#[derive(Clone)]
pub(crate) enum Unreleased {
    /// The handle is in an object that has no destructor, and this function is never called for it.
    Unclosed {
        record: Name,
        clean_up: Named,
        loss: Loss,
    },
    Lost(Loss),
    /// An object that was given it only borrows it.
    Borrowed {
        owner: Name,
        taken: Span,
    },
    /// Its class hands it out, and this method, which takes it back, does nothing with it.
    NotTakenBack(Named),
    /// Nothing that could undo the registration does.
    Registered,
    /// A hook is added for one run of a module, and its handle is dropped.
    Hook {
        run: Span,
    },
    /// An object that would free itself is kept from it.
    Forgotten(Span),
    /// It is an object on the heap, whose destructor would release.
    Object {
        record: Name,
        released: Span,
        loss: Loss,
    },
}

#[derive(Clone)]
pub(crate) enum EarlyExit {
    /// A constructor throws with the handle in a field.
    Construction(Loss),
    Lost {
        loss: Loss,
        released: Option<Span>,
    },
    /// The function fails with it left in an out-parameter.
    Output {
        loss: Loss,
        caller: Option<Span>,
    },
    /// The handle is in an object, which other paths hand on, or release by calling this.
    Object {
        record: Name,
        loss: Loss,
        released: Option<Span>,
        by: &'static str,
    },
    /// An exit comes before a hook's removal.
    Hook {
        exit: Span,
        removed: Span,
    },
    /// In Python, no `finally` protects the release.
    MayRaise {
        call: Span,
        released: Span,
    },
}

#[derive(Clone)]
pub(crate) enum Overwritten<'a> {
    InFunction { released: Option<Span> },
    Refilled { function: Name, stored: Span, evidence: (Rerun, Span) },
    Assigned { function: Name, release: &'a str, released: Span },
}

/// What shows that a function runs while its owner is already filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rerun {
    KnownLive,
    NeighbourReleased,
    Grows,
    Constructed,
    CalledAgain,
    FlagNeverSet,
    /// These kinds of function are no set-up.
    Const,
    Setter,
    Getter,
}

#[derive(Clone)]
pub(crate) enum Field {
    Missed {
        stored: Span,
        /// The functions that release its neighbours.
        siblings: Vec<Named>,
        /// The others that end the object.
        clean_ups: Vec<Named>,
        also_made: Vec<Span>,
        keeper: Keeper,
        /// The field is an array or a container.
        has_many: bool,
    },
    /// A path frees the object with the handle still in it.
    Orphaned {
        freed: Span,
        released: Span,
    },
    Emptied {
        released: Option<Span>,
    },
    ReleasedWhenEmpty {
        emptied: Span,
    },
    ReleasedOnlyIfNull {
        tested: Span,
    },
    Forgotten {
        declared: Span,
    },
    /// It is a `ManuallyDrop`.
    NeverDropped {
        wrapped: Span,
    },
}

#[derive(Clone)]
pub(crate) struct Cache {
    pub(crate) key: &'static str,
    pub(crate) is_decorator: bool,
    pub(crate) declared: Option<Span>,
    pub(crate) source: Option<Span>,
}

#[derive(Clone)]
pub(crate) struct StaleError<'a> {
    pub(crate) function: FunctionId,
    pub(crate) call: &'a str,
    /// The runtime's prefix.
    pub(crate) slot: &'a str,
    pub(crate) handled: Option<Span>,
    /// The branch and its failing side, if a cure could go there.
    pub(crate) handler: Option<(BlockId, BlockId)>,
    pub(crate) fallback: Option<Span>,
    pub(crate) victim: Option<Span>,
    pub(crate) recovered: Option<Span>,
}

#[derive(Clone)]
pub(crate) struct Enumeration {
    pub(crate) lists_devices: bool,
    pub(crate) by_tests: bool,
    pub(crate) racers: Vec<Span>,
}

#[derive(Clone)]
pub(crate) enum Mismatch<'a> {
    Gpu { function: FunctionId, used: &'a str },
    Host { made: Span, allocator: &'a str, right: &'a str, used: &'a str },
}

#[derive(Clone)]
pub(crate) enum DoubleRelease<'a> {
    Twice {
        noun: &'a str,
        first: Span,
    },
    /// An object that was given the handle releases it too.
    BesideOwner {
        noun: &'a str,
        owner: Span,
    },
    /// It is a wrapper's, or was borrowed from an owner.
    ByHand {
        release: &'a str,
        owner: Span,
        again: Span,
    },
    /// A pointer that an object still owns is given to another.
    Rewrapped {
        taken: Span,
    },
    SecondOwner {
        record: Name,
        released: Span,
    },
}

#[derive(Clone)]
pub(crate) struct UseAfterRelease<'a> {
    pub(crate) noun: &'a str,
    pub(crate) released: Span,
    /// It was its context that ended there.
    pub(crate) with_context: bool,
}

impl<'a> Defect<'a> {
    pub(super) fn new(fact: Fact<'a>, at: Span, symbol: Name, language: Language) -> Defect<'a> {
        let (container, handle, waits, is_doubtful, fold, also_made) = Default::default();
        Defect { fact, at, symbol, container, language, handle, waits, is_doubtful, fold, also_made }
    }

    pub(super) fn within(mir: &Mir, fact: Fact<'a>, at: Span, symbol: Name) -> Defect<'a> {
        Defect { container: mir.qualified_name(), ..Defect::new(fact, at, symbol, mir.language) }
    }

    /// One that points at an acquisition.
    pub(super) fn of(life: &Life<'a>, fact: Fact<'a>) -> Defect<'a> {
        Defect::within(life.mir, fact, life.span(), life.symbol).about(life)
    }

    pub(super) fn about(self, life: &Life<'a>) -> Defect<'a> {
        let product = &life.site.product;
        let release = life.mir.models.advised_release(product.resource, product.origin);
        Defect {
            handle: Some(Handle {
                resource: life.resource(),
                made: life.span(),
                origin: product.origin,
                source: product.made,
                release,
                usual: None,
                misaddressed: None,
            }),
            ..self
        }
    }

    /// The first reason stands, and later ones are not worked out.
    pub(super) fn waits_if(self, reason: Wait, applies: impl FnOnce() -> bool) -> Defect<'a> {
        Defect { waits: self.waits.or_else(|| applies().then_some(reason)), ..self }
    }

    pub(super) fn doubtful_if(self, is_doubtful: bool) -> Defect<'a> {
        Defect { is_doubtful: self.is_doubtful || is_doubtful, ..self }
    }
}

/// What keeps a handle that is never released, as far as that changes the cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Keeper {
    Plain,
    /// A variable that a notebook's cell fills each time that it runs.
    Cell,
    /// An object of a class in Cython.
    Cython,
    /// The same, with a `__del__` here that its Cython does not call.
    DeadFinaliser(Span),
}
