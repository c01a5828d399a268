//! Spreads work over threads, and keeps a panic to the file that caused it.

use std::cell::Cell;
use std::cmp::Reverse;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, PoisonError};

use gpulint_ir::{FileId, FunctionId, Program, RecordId};
use rayon::prelude::*;

use crate::engine::Engine;
use crate::lasting::Releaser;
use crate::ledger::Shelf;
use crate::owners::Holding;

thread_local!(static IS_FILLING: Cell<bool> = const { Cell::new(false) });

/// Something to work on.
pub(crate) trait Task: Sync {
    /// Whether neighbours in one file need much the same answers, so that two threads should keep apart.
    const SHARES_WORK: bool = true;

    fn file(&self) -> FileId;

    /// A guess at its cost.
    fn length(&self, program: &dyn Program) -> usize {
        program.text(self.file()).len()
    }
}

impl Task for FileId {
    const SHARES_WORK: bool = false;

    fn file(&self) -> FileId {
        *self
    }
}

impl Task for FunctionId {
    const SHARES_WORK: bool = false;

    fn file(&self) -> FileId {
        self.file
    }

    fn length(&self, program: &dyn Program) -> usize {
        let span = program.function(*self).span;
        span.end.saturating_sub(span.start) as usize
    }
}

impl Task for RecordId {
    fn file(&self) -> FileId {
        self.file
    }
}

impl Task for Shelf {
    fn file(&self) -> FileId {
        match *self {
            Shelf::Scope(scope) => scope.file().unwrap_or_default(),
            Shelf::File(file) => file,
        }
    }
}

impl Task for Arc<Holding<'_, '_>> {
    fn file(&self) -> FileId {
        self.store.function.file
    }
}

impl Task for Releaser<'_> {
    fn file(&self) -> FileId {
        self.record.file
    }
}

impl Engine<'_> {
    /// A panic is blamed on the file, and costs only this work.
    pub(crate) fn attempt<T>(&self, file: FileId, work: impl FnOnce() -> Vec<T>) -> Vec<T> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
            let reason = text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default();
            self.failures.lock().unwrap_or_else(PoisonError::into_inner).push((file, reason));
            Vec::new()
        })
    }

    /// [`Engine::attempt`] for work that other threads wait for. A thread that waits for rayon runs other jobs
    /// meanwhile, and one of those could be among the waiting, so this work must start none.
    pub(crate) fn fill<T>(&self, file: FileId, work: impl FnOnce() -> Vec<T>) -> Vec<T> {
        let outer = IS_FILLING.replace(true);
        let done = self.attempt(file, work);
        IS_FILLING.set(outer);
        done
    }

    /// Works on the tasks in parallel and keeps their order.
    pub(crate) fn each<I: Task, T: Send>(&self, tasks: &[I], work: impl Fn(&I) -> Vec<T> + Sync) -> Vec<T> {
        debug_assert!(!IS_FILLING.get(), "parallel work could wait for the cell that this thread is filling");
        if let [task] = tasks {
            return self.attempt(task.file(), || work(task));
        }
        // Tasks differ a thousandfold in cost, so each can be stolen on its own, and the longest start first.
        let mut order: Vec<usize> = (0..tasks.len()).collect();
        order.sort_by_cached_key(|&at| Reverse(tasks[at].length(self.program)));
        // A thief takes the far half of a range, which would leave the second longest task for last.
        let next = AtomicUsize::new(0);
        let work = |own: usize| {
            let at = order[if I::SHARES_WORK { own } else { next.fetch_add(1, Ordering::Relaxed) }];
            (at, self.attempt(tasks[at].file(), || work(&tasks[at])))
        };
        let mut done: Vec<(usize, Vec<T>)> = (0..tasks.len()).into_par_iter().with_max_len(1).map(work).collect();
        done.sort_unstable_by_key(|&(at, _)| at);
        done.into_iter().flat_map(|(_, results)| results).collect()
    }

    /// Works on the parts of one task and keeps their order: in parallel, unless this is within [`Engine::fill`].
    pub(crate) fn each_part<I: Sync, T: Send>(
        &self,
        parts: &[I],
        work: impl Fn(&I) -> Option<T> + Sync + Send,
    ) -> Vec<T> {
        if IS_FILLING.get() {
            parts.iter().filter_map(work).collect()
        } else {
            parts.par_iter().with_max_len(1).filter_map(work).collect()
        }
    }

    pub(crate) fn take_failures(&self) -> Vec<(FileId, String)> {
        let mut failures = std::mem::take(&mut *self.failures.lock().unwrap_or_else(PoisonError::into_inner));
        failures.sort();
        failures.dedup();
        failures
    }
}
