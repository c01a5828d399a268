//! The host reads memory that queued work has yet to fill.

use super::wording::{Wording, rule};
use crate::finding::Finding;
use crate::queued::Race;

rule!("read-before-sync", Error, "The host reads memory that queued work has yet to fill");

pub(super) fn word(wording: &Wording, race: &Race) -> Finding {
    let (memory, work) = (wording.memory(race), wording.work(race));
    let is_kernel = race.api == "$launch";
    let made = if is_kernel {
        "it is managed memory, which the host reads without waiting"
    } else {
        "it is pinned here, so the copy does not wait"
    };
    let otherwise = if is_kernel { "" } else { ", or make the copy a blocking one" };
    wording
        .race(&RULE, race, format!("{memory} is read while {work} may not have filled it yet"))
        .label("nothing has waited before this read")
        .with(race.made, made)
        .help(format!("{} before this read{otherwise}", wording.waiting(race)))
}
