//! Memory that is freed, recycled or goes out of scope while queued work still uses it.

use super::wording::{Wording, rule};
use crate::finding::Finding;
use crate::queued::{Cure, Hazard, Race};

rule!("released-in-flight", Error, "Memory that is freed or recycled while queued work still uses it");

const USED: &str = "this uses it on another stream than the one that made it";
const DROPPED: &str = "it is dropped here, and the allocator does not know of that use";

pub(super) fn word(wording: &Wording, race: &Race) -> Finding {
    let (memory, work, wait) = (wording.memory(race), wording.work(race), wording.waiting(race));
    let in_order =
        if race.cure == Some(Cure::FreeInOrder) { ", or free it in order on the stream that uses it" } else { "" };
    match race.hazard {
        Hazard::Ends if race.cure == Some(Cure::Outlast) => wording
            .race(&RULE, race, format!("{memory} goes out of scope while {work} may still use it"))
            .label("this is only recorded, and uses that memory each time the recording is run")
            .with(race.at, "its life ends here")
            .help("keep the data in storage that outlasts the last run of what is recorded"),
        Hazard::Ends if race.cure == Some(Cure::FreeInOrder) => wording
            .race(&RULE, race, format!("{memory} is freed as its owner goes out of scope, while {work} may still use it"))
            .label("this uses it on another stream than the one that frees it")
            .with(race.at, "its owner ends here, and nothing has waited")
            .help(format!("{wait} before its owner ends{in_order}")),
        Hazard::Ends => wording
            .race(&RULE, race, format!("{memory} goes out of scope while {work} may still use it"))
            .label("this returns before its work has run")
            .with(race.at, "its life ends here, and nothing has waited")
            .help(format!("{wait} before {memory} ends, or keep the data in storage that outlasts the work")),
        Hazard::Recycles | Hazard::Deletes => wording
            .finding(&RULE, format!("{memory} is dropped while another stream may still use it, so its memory can be handed out again"))
            .label(if race.hazard == Hazard::Deletes { DROPPED } else { USED })
            .with(race.queued, USED)
            .with(race.made, "it is made here, and its memory goes back to this stream")
            .with(race.at, DROPPED)
            .help("call its `record_stream` with the stream that uses it, or have the stream that made it wait for that one before it is dropped"),
        Hazard::Unborrows => wording
            .race(&RULE, race, format!("the borrow of {memory} ends while {work} may still use it"))
            .label("this returns before its work has run")
            .with(race.at, "this function is safe, so its caller may then drop or change that memory")
            .help(format!("{wait} before returning, or make the function `unsafe`")),
        Hazard::FreesOnOwnStream => wording
            .race(&RULE, race, format!("{memory} is freed in one stream's order while {work} may use it on another"))
            .label("this waits only for the owner's stream, and a safe method takes any")
            .help("record an event after each use and have the freeing stream wait for it, or synchronise first"),
        Hazard::HandsOver => wording
            .finding(&RULE, format!("{memory} is made on a side stream, which can reuse its memory while the caller's stream still reads it"))
            .label("once it is dropped, its memory goes straight back to this stream")
            .with(race.at, "it is handed to the caller's stream here, with no `record_stream`")
            .help("call its `record_stream` with the stream that uses it, or have the side stream wait for that one before it allocates again"),
        Hazard::RecordsOwnStream => wording
            .finding(&RULE, format!("`record_stream` names the stream that {memory} was made on, and so protects nothing"))
            .label("this is the allocating stream")
            .with(race.queued, "it is made here, on the same stream")
            .help("pass the stream that will use it; take `current_stream()` before the side stream is entered"),
        _ => wording
            .race(&RULE, race, format!("{memory} is freed while {work} may still use it"))
            .label("this does not wait for that work")
            .with(race.made, "it comes from a stream-ordered pool, so no release of it waits")
            .help(format!("{wait} before this release{in_order}")),
    }
}
