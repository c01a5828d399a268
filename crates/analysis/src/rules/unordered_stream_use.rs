//! One stream uses what another is still writing.

use super::wording::{Wording, rule};
use crate::finding::Finding;
use crate::queued::{Cure, Hazard, Race};

rule!("unordered-stream-use", Error, "One stream uses what another is still writing");

pub(super) fn word(wording: &Wording, race: &Race) -> Finding {
    let memory = wording.memory(race);
    let or_on_host = |help: &str| match race.cure {
        Some(Cure::HostWaits) => format!("call the side stream's `synchronize()` before the host uses {memory}"),
        Some(Cure::HostMayWait) => {
            format!("{help}; if {memory} is on the host, call the side stream's `synchronize()` instead")
        }
        _ => help.into(),
    };
    match race.hazard {
        Hazard::Strands => wording
            .race(
                &RULE,
                race,
                format!("{memory} is handed on while a stream that nothing waits for may still be writing it"),
            )
            .label("no code that can name that stream waits for it")
            .help(or_on_host("call `current_stream().wait_stream` with that stream before the result is used")),
        Hazard::NeverForked => wording
            .finding(
                &RULE,
                format!("{memory} is used on a side stream while the caller's stream may still be writing it"),
            )
            .label("nothing makes this stream wait for the caller's")
            .help("call the side stream's `wait_stream` with `current_stream()` before entering it"),
        Hazard::JoinsOther => wording
            .race(&RULE, race, format!("this waits for a stream other than the one that is writing {memory}"))
            .label("this function queued nothing on that stream")
            .help("wait for the stream that the work was queued on"),
        _ => wording
            .race(&RULE, race, format!("{memory} is used on one stream while another may still be writing it"))
            .label("this stream has not waited for the other")
            .help(or_on_host(match race.is_tensor {
                true => "call this stream's `wait_stream` with the other one first",
                false => {
                    "record an event after that work and have this stream wait for it, or queue both on one stream"
                }
            })),
    }
}
