//! What an answer was worked out from, so that an edit drops only the answers that it may change.
//!
//! Each table records the reads of its work, and replays them whenever it gives that answer again. So an answer's reads
//! hold those of all that it asked for, and no analysis has to know of this.

use std::cell::Cell;
use std::ops::{BitOr, BitOrAssign};

/// A set of inputs. A watched file has a bit of its own, and the answers of searches share the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reads(u64);

thread_local! {
    /// Those of the innermost answer that this thread is working out.
    static OPEN: Cell<Option<Reads>> = const { Cell::new(None) };
}

impl Reads {
    pub(crate) const MAX_FILES: usize = u32::BITS as usize;
    pub(crate) const ALL_FILES: Reads = Reads(u32::MAX as u64);
    /// What any name means. Most answers ask for many, and few edits change one.
    pub(crate) const NAMES: Reads = Reads(1 << (u64::BITS - 1));

    /// By its position among the watched files.
    pub(crate) fn file(position: usize) -> Reads {
        assert!(position < Reads::MAX_FILES);
        Reads(1 << position)
    }

    pub(crate) fn search(hash: u64) -> Reads {
        Reads(1 << (u64::from(u32::BITS) + hash % u64::from(u32::BITS - 1)))
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn meets(self, other: Reads) -> bool {
        self.0 & other.0 != 0
    }

    /// Adds them to the answer that is being worked out, if there is one.
    pub(crate) fn note(self) {
        if !self.is_empty() {
            OPEN.set(OPEN.get().map(|open| open | self));
        }
    }

    /// Whether the answer that is being worked out, if there is one, has yet to read any of these.
    pub(crate) fn are_new(self) -> bool {
        OPEN.get().is_some_and(|open| self.0 & !open.0 != 0)
    }

    pub(crate) fn are_recorded() -> bool {
        OPEN.get().is_some()
    }

    /// Does the work of one answer. Its reads count for the answer round it too.
    pub(crate) fn of<T>(work: impl FnOnce() -> T) -> (T, Reads) {
        /// Puts the outer answer back, after a panic too.
        struct Outer(Option<Reads>);
        impl Drop for Outer {
            fn drop(&mut self) {
                OPEN.set(self.0.map(|outer| outer | OPEN.get().unwrap_or_default()));
            }
        }
        let _outer = Outer(OPEN.replace(Some(Reads::default())));
        (work(), OPEN.get().unwrap_or_default())
    }
}

impl BitOr for Reads {
    type Output = Reads;

    fn bitor(self, other: Reads) -> Reads {
        Reads(self.0 | other.0)
    }
}

impl BitOrAssign for Reads {
    fn bitor_assign(&mut self, other: Reads) {
        self.0 |= other.0;
    }
}
