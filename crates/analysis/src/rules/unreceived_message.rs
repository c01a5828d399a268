//! A probed UCX message that is never received.

use super::wording::{Wording, rule};
use crate::checkers::defect::Loss;
use crate::finding::Finding;

rule!("unreceived-message", Warning, "A probed UCX message that is never received");

pub(super) fn word(wording: &Wording, loss: &Loss) -> Finding {
    wording
        .leak(&RULE, format!("{} is taken by the probe and may never be received", wording.handle()))
        .label("taken from the queue here")
        .with(loss.branch, "this branch skips the receive")
        .lost(loss)
        .help(format!("pass it to `{}` on every path, with a short buffer if it is unwanted", wording.release()))
}
