//! Pinned host memory sized by the device's memory, with no ceiling.

use gpulint_ir::Span;

use super::wording::{Wording, rule};
use crate::finding::Finding;

rule!("device-sized-host-pool", Warning, "Pinned host memory sized by the device's memory, with no ceiling");

pub(super) fn word(wording: &Wording, size_read: Span) -> Finding {
    wording
        .finding(&RULE, "pinned host memory is sized by the device's memory, with no ceiling")
        .label("pinned memory cannot be swapped out")
        .with(size_read, "the device's size is read here")
        .help("cap the size with a fixed limit or a share of the host's memory, or grow the pool on demand")
}
