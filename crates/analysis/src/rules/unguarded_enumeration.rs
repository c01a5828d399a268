//! Threads or tests that race to list OpenCL devices.

use super::wording::{Wording, rule};
use crate::checkers::defect::Enumeration;
use crate::finding::Finding;

rule!("unguarded-enumeration", Warning, "Threads or tests that race to list OpenCL devices");

pub(super) fn word(wording: &Wording, fact: &Enumeration) -> Finding {
    let what = if fact.lists_devices { "devices" } else { "platforms" };
    let (who, racer) = match fact.by_tests {
        true => ("tests", "this test gets there, in parallel with the others"),
        false => ("threads", "several threads start here"),
    };
    wording
        .finding(&RULE, format!("{who} can race to list OpenCL {what} first, and some may find none"))
        .label("no common lock or once-guard")
        .with_each(fact.racers.iter().copied(), racer)
        .help("list the devices once under a lock or a once-guard, or before any thread starts")
}
