//! A short-lived queue given to a library that keeps it.

use gpulint_ir::Span;

use super::wording::{Wording, rule};
use crate::finding::Finding;

rule!("retained-queue", Warning, "A short-lived queue given to a library that keeps it");

pub(super) fn word(wording: &Wording, library: &str, given: Span) -> Finding {
    wording
        .finding(&RULE, format!("each queue made here is kept by `{library}` until the process exits"))
        .label("a new queue each time")
        .with(given, "the library keeps it from here on, with its events and their memory")
        .help("share one queue, pass a device instead, or call `dpctl.utils.SequentialOrderManager.clear()` when done")
}

pub(super) fn stream_cache(wording: &Wording, allocated: Span) -> Finding {
    wording
        .finding(&RULE, "each stream made here strands the memory that is cached for it")
        .label("a new stream each time")
        .with(allocated, "once this is freed, only the same stream can reuse its memory")
        .help("make the stream once, and reuse it")
}
