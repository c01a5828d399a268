//! Spreads work over threads, and keeps a panic to the file that caused it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use gpulint_ir::FileId;
use rayon::prelude::*;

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
        // Items differ a thousandfold in cost, so each can be stolen on its own.
        items.par_iter().with_max_len(1).flat_map_iter(attempt).collect()
    }

    pub(crate) fn take_failures(&self) -> Vec<(FileId, String)> {
        let mut failures = std::mem::take(&mut *self.failures.lock().unwrap_or_else(PoisonError::into_inner));
        failures.sort();
        failures.dedup();
        failures
    }
}
