//! What an answer was worked out from, so that an edit drops only the answers that it may change.
//!
//! Each table records the reads of its work, and replays them whenever it gives that answer again. So an answer's reads
//! hold those of all that it asked for, and no analysis has to know of this.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpulint_ir::{FileId, FunctionId};
use rustc_hash::FxHashSet;

use super::Fingerprint;

/// Something that an edit can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Input {
    /// What a file declares, and so what each id in it means.
    Items(FileId),
    /// All of a file's text.
    Text(FileId),
    Code(FunctionId),
    /// What any name means. Most answers ask for many, and few edits change one.
    Names,
    /// The answer to a question that is put again after each edit.
    Question(Fingerprint),
}

/// A set of inputs. Outside the language server every one is empty.
#[derive(Clone, Default)]
pub(crate) struct Reads(Option<Arc<Set>>);

struct Set {
    id: u64,
    /// Sorted.
    inputs: Box<[Input]>,
}

/// The reads of an answer that is being worked out.
#[derive(Default)]
struct Frame {
    inputs: FxHashSet<Input>,
    /// The ids of the sets that are among them already.
    merged: FxHashSet<u64>,
}

thread_local! {
    /// The innermost comes last.
    static OPEN: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

impl Input {
    /// Adds it to the answer that is being worked out, if there is one.
    pub(crate) fn note(self) {
        OPEN.with_borrow_mut(|open| open.last_mut().map(|frame| frame.inputs.insert(self)));
    }
}

impl Reads {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn holds(&self, input: Input) -> bool {
        self.0.as_ref().is_some_and(|set| set.inputs.binary_search(&input).is_ok())
    }

    /// Adds them to the answer that is being worked out, if there is one.
    #[inline]
    pub(crate) fn note(&self) {
        if let Some(set) = &self.0 {
            set.note();
        }
    }

    pub(crate) fn are_recorded() -> bool {
        OPEN.with_borrow(|open| !open.is_empty())
    }

    /// Does the work of one answer. Its reads do not count for the answer round it until they are noted.
    pub(crate) fn of<T>(work: impl FnOnce() -> T) -> (T, Reads) {
        let opened = Opened::new();
        (work(), opened.reads())
    }
}

impl Set {
    fn note(&self) {
        OPEN.with_borrow_mut(|open| {
            if let Some(frame) = open.last_mut()
                && frame.merged.insert(self.id)
            {
                frame.inputs.extend(&self.inputs);
            }
        });
    }
}

/// Keeps a frame open until it is dropped, by a panic too.
struct Opened;

impl Opened {
    fn new() -> Opened {
        OPEN.with_borrow_mut(|open| open.push(Frame::default()));
        Opened
    }

    fn reads(self) -> Reads {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        OPEN.with_borrow(|open| {
            let set = open.last().filter(|frame| !frame.inputs.is_empty()).map(|frame| {
                let mut inputs = Box::from_iter(frame.inputs.iter().copied());
                inputs.sort_unstable();
                Arc::new(Set { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), inputs })
            });
            Reads(set)
        })
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        OPEN.with_borrow_mut(Vec::pop);
    }
}
