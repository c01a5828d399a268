//! Shared GPU state filled on first use with no lock.

use gpulint_ir::Span;

use super::wording::{Wording, rule};
use crate::finding::Finding;

rule!("unguarded-lazy-init", Warning, "Shared GPU state filled on first use with no lock");

pub(super) fn word(wording: &Wording, declared: Span, tested: Span, threads: Option<Span>) -> Finding {
    wording
        .finding(&RULE, format!("{} is made on first use with no lock", wording.handle()))
        .label("two threads can both get here")
        .with(declared, "shared by all threads")
        .with(tested, "both can pass this test")
        .with(threads, "several threads are at work")
        .help("fill it under a mutex or a once-guard")
}
