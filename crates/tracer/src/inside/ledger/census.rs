//! Counting the live handles that a harness can no longer reach.

use std::fmt::Write;

use super::{Handle, Key, process};
use crate::inside::lock;

/// A pointer into an allocation keeps it. `words` is sorted.
fn is_among(key: &Key, handle: &Handle, words: &[u64]) -> bool {
    // OpenCL's buffers and UCX's messages have a size, but their handles are not the memory.
    let extent = if key.space < 1 << 8 { handle.bytes.max(1) } else { 1 };
    words.get(words.partition_point(|&word| word < key.value)).is_some_and(|word| word - key.value < extent)
}

pub(in crate::inside) fn keep(words: &[u64]) {
    let Some(process) = process() else { return };
    for (key, handle) in &mut lock(&process.ledger).handles {
        handle.owned |= is_among(key, handle, words);
    }
}

pub(in crate::inside) fn take(label: &str, words: &[u64], last_error: Option<usize>) {
    let Some(process) = process() else { return };
    let mut ledger = lock(&process.ledger);
    let mut lost = vec![(0, 0); ledger.store.stacks()];
    for (_, handle) in ledger.handles.iter().filter(|(key, handle)| !handle.owned && !is_among(key, handle, words)) {
        let (count, bytes) = &mut lost[usize::from(handle.stack)];
        (*count, *bytes) = (*count + 1, *bytes + handle.bytes);
    }
    let mut line = format!("{label} {}", last_error.map_or("-".into(), |stack| stack.to_string()));
    for (stack, (lost, lost_bytes)) in lost.into_iter().enumerate() {
        let counters = ledger.store.counters(stack);
        let (made, live) = (counters.made - counters.forced, counters.made - counters.released);
        let _ = write!(line, " {made},{live},{},{lost},{lost_bytes}", counters.bytes);
    }
    ledger.note("census", &line);
}
