//! The host writes memory that queued work has yet to read.

use super::wording::{Wording, rule};
use crate::finding::Finding;
use crate::queued::{Hazard, Race};

rule!("modified-in-flight", Error, "The host writes memory that queued work has yet to read");

pub(super) fn word(wording: &Wording, race: &Race) -> Finding {
    let (memory, work) = (wording.memory(race), wording.work(race));
    let when = if race.hazard == Hazard::Refills { " by the next call" } else { "" };
    wording
        .race(&RULE, race, format!("{memory} is written{when} while {work} may not have read it yet"))
        .label("nothing has waited before this write")
        .with(race.made, "it is pinned here, so the driver takes no copy of it")
        .help(format!("{} before this write, or give each transfer a buffer of its own", wording.waiting(race)))
}
