//! Raw handles in per-thread storage, lost at each thread's exit.

use gpulint_ir::Span;

use super::wording::{Wording, rule};
use crate::finding::Finding;

rule!("thread-local-handle", Warning, "Raw handles in per-thread storage, lost at each thread's exit");

pub(super) fn word(wording: &Wording, stored: Span) -> Finding {
    wording
        .leak(&RULE, format!("each thread that exits loses the {} in `{}`", wording.noun(), wording.defect.symbol))
        .label("one for each thread, and nothing releases what it holds")
        .with(wording.made(), "made here")
        .with(stored, "stored here")
        .help("lend handles from a shared pool and take them back at thread exit; destroy them there only if nothing can use them later")
}
