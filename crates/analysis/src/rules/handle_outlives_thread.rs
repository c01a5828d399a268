//! A handle that dies with its thread is kept where it can outlast it.

use gpulint_ir::{Name, Span};

use super::wording::{Wording, rule};
use crate::finding::Finding;

rule!("handle-outlives-thread", Error, "A handle that dies with its thread is kept where it can outlast it");

pub(super) fn word(wording: &Wording, released: Span, keeper: Name, kept: Span) -> Finding {
    let variable = wording.defect.symbol;
    wording
        .finding(&RULE, format!("the handle in `{variable}` is released when its thread exits, but `{keeper}` keeps a copy"))
        .label("destroyed with its thread")
        .with(released, "released here")
        .with(kept, "kept here, where it can outlast the thread")
        .help("lend handles from a pool that lives as long as the process, or share their ownership with whatever keeps them")
}
