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
        let attempt = |item: &I| {
            catch_unwind(AssertUnwindSafe(|| work(item))).unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
                let reason = text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default();
                self.failures.lock().unwrap_or_else(PoisonError::into_inner).push((file(item), reason));
                Vec::new()
            })
        };
        // What other threads read counts for the answer that this one is working out.
        let is_recorded = Reads::are_recorded();
        let recorded =
            |item: &I| if is_recorded { Reads::of(|| attempt(item)) } else { (attempt(item), Reads::default()) };
        // Items differ a thousandfold in cost, so each can be stolen on its own.
        let results: Vec<_> = items.par_iter().with_max_len(1).map(recorded).collect();
        results.into_iter().inspect(|(_, reads)| reads.note()).flat_map(|(results, _)| results).collect()
    }

    pub(crate) fn take_failures(&self) -> Vec<(FileId, String)> {
        let mut failures = std::mem::take(&mut *self.failures.lock().unwrap_or_else(PoisonError::into_inner));
        failures.sort();
        failures.dedup();
        failures
    }
}
