//! Spreads work over threads, and keeps a panic to the file that caused it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use gpulint_ir::FileId;
use rayon::prelude::*;

use crate::db::Reads;

#[derive(Default)]
pub(crate) struct Tasks {
    failures: Mutex<Vec<(FileId, String)>>,
}

impl Tasks {
    /// Works on the items in parallel and keeps their order. A panic is blamed on the item's file, and costs only that
    /// item's results.
    pub(crate) fn each<I: Sync, T: Send>(
        &self,
        items: &[I],
        file: impl Fn(&I) -> FileId + Sync,
        work: impl Fn(&I) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let results = Vec::from_iter(items.iter().map(|_| Mutex::new(Vec::new())));
        let keep = |at: usize| {
            let result = work(&items[at]);
            *results[at].lock().unwrap_or_else(PoisonError::into_inner) = result;
        };
        self.run(items.len(), &|at| file(&items[at]), &keep);
        results.into_iter().flat_map(|it| it.into_inner().unwrap_or_else(PoisonError::into_inner)).collect()
    }

    /// It is not generic, so that rayon is compiled once.
    fn run(&self, count: usize, file: &(dyn Fn(usize) -> FileId + Sync), work: &(dyn Fn(usize) + Sync)) {
        let attempt = |at: usize| {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(at))) {
                let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
                let reason = text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default();
                self.failures.lock().unwrap_or_else(PoisonError::into_inner).push((file(at), reason));
            }
        };
        // What other threads read counts for the answer that this one is working out.
        let is_recorded = Reads::are_recorded();
        let recorded = |at: usize| {
            if is_recorded {
                return Reads::of(|| attempt(at)).1;
            }
            attempt(at);
            Reads::default()
        };
        // Items differ a thousandfold in cost, so each can be stolen on its own.
        let reads: Vec<Reads> = (0..count).into_par_iter().with_max_len(1).map(recorded).collect();
        reads.iter().for_each(Reads::note);
    }

    pub(crate) fn take_failures(&self) -> Vec<(FileId, String)> {
        let mut failures = std::mem::take(&mut *self.failures.lock().unwrap_or_else(PoisonError::into_inner));
        failures.sort();
        failures.dedup();
        failures
    }
}
