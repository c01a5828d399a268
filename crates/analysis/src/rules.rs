//! The rules. Each is one file, named after it, and only words what a checker found.

mod copyable_owner;
mod device_sized_host_pool;
mod double_release;
mod handle_outlives_thread;
mod leak_on_early_exit;
mod mismatched_release;
mod modified_in_flight;
mod overwritten_handle;
mod queued_work;
mod read_before_sync;
mod release_at_exit;
mod released_in_flight;
mod retained_queue;
mod stale_last_error;
mod thread_local_handle;
mod unbounded_cache;
mod unguarded_enumeration;
mod unguarded_lazy_init;
mod unordered_stream_use;
mod unreceived_message;
mod unreleased_field;
mod unreleased_handle;
mod unrestored_context;
mod use_after_release;
mod wording;

use wording::Wording;

use crate::checkers::defect::{Defect, Fact};
use crate::finding::{Finding, Rule};
use crate::fixes::Fixer;
use crate::queued::Hazard;

pub static RULES: &[&Rule] = &[
    &unreleased_handle::RULE,
    &leak_on_early_exit::RULE,
    &overwritten_handle::RULE,
    &unreleased_field::RULE,
    &thread_local_handle::RULE,
    &handle_outlives_thread::RULE,
    &unbounded_cache::RULE,
    &retained_queue::RULE,
    &stale_last_error::RULE,
    &unguarded_enumeration::RULE,
    &device_sized_host_pool::RULE,
    &unreceived_message::RULE,
    &release_at_exit::RULE,
    &mismatched_release::RULE,
    &double_release::RULE,
    &use_after_release::RULE,
    &copyable_owner::RULE,
    &unguarded_lazy_init::RULE,
    &released_in_flight::RULE,
    &modified_in_flight::RULE,
    &read_before_sync::RULE,
    &unordered_stream_use::RULE,
    &unrestored_context::RULE,
];

pub(crate) fn word<'a>(defect: &Defect<'a>, fixer: &Fixer<'a>) -> Finding {
    let wording = &Wording { defect, fixer };
    match &defect.fact {
        Fact::Unreleased(fact) => unreleased_handle::word(wording, fact),
        Fact::EarlyExit(fact) => leak_on_early_exit::word(wording, fact),
        Fact::Overwritten(fact) => overwritten_handle::word(wording, fact),
        Fact::Unreceived(loss) => unreceived_message::word(wording, loss),
        Fact::Field(fact) => unreleased_field::word(wording, fact),
        &Fact::ThreadLocal { stored } => thread_local_handle::word(wording, stored),
        &Fact::OutlivesThread { released, keeper, kept } => {
            handle_outlives_thread::word(wording, released, keeper, kept)
        }
        Fact::Cache(fact) => unbounded_cache::word(wording, fact),
        &Fact::RetainedQueue { library, given } => retained_queue::word(wording, library, given),
        &Fact::StreamCache { allocated } => retained_queue::stream_cache(wording, allocated),
        Fact::StaleError(fact) => stale_last_error::word(wording, fact),
        Fact::Enumeration(fact) => unguarded_enumeration::word(wording, fact),
        &Fact::HostPool { size_read } => device_sized_host_pool::word(wording, size_read),
        &Fact::AtExit { release, released } => release_at_exit::word(wording, release, released),
        Fact::Mismatch(fact) => mismatched_release::word(wording, fact),
        Fact::DoubleRelease(fact) => double_release::word(wording, fact),
        Fact::UseAfterRelease(fact) => use_after_release::word(wording, fact),
        &Fact::OutlivesParent { parent, ended, is_declared } => {
            use_after_release::parent(wording, parent, ended, is_declared)
        }
        &Fact::Dangling { made, taken, ended } => use_after_release::dangling(wording, made, taken, ended),
        &Fact::Copyable { field, released, copied } => copyable_owner::word(wording, field, released, copied),
        &Fact::LazyInit { declared, tested, threads } => unguarded_lazy_init::word(wording, declared, tested, threads),
        Fact::InFlight(race) => match race.hazard {
            Hazard::Reads => read_before_sync::word(wording, race),
            Hazard::Writes | Hazard::Refills => modified_in_flight::word(wording, race),
            Hazard::Overtakes | Hazard::NeverForked | Hazard::Strands | Hazard::JoinsOther => {
                unordered_stream_use::word(wording, race)
            }
            Hazard::Frees
            | Hazard::FreesOnOwnStream
            | Hazard::Unborrows
            | Hazard::Ends
            | Hazard::Recycles
            | Hazard::Deletes
            | Hazard::HandsOver
            | Hazard::RecordsOwnStream => released_in_flight::word(wording, race),
        },
        Fact::Unrestored(fact) => unrestored_context::word(wording, fact),
    }
}

/// Where two rules speak of one handle at one place, the one with the lower rank is the more specific. Those of another
/// topic are both told.
pub(crate) fn rank(rule: &Rule) -> (u8, u8) {
    let is = |other: &Rule| rule.name == other.name;
    let topic =
        [&stale_last_error::RULE, &device_sized_host_pool::RULE].into_iter().position(is).map_or(0, |at| at + 1);
    let order = [
        &mismatched_release::RULE,
        &double_release::RULE,
        &use_after_release::RULE,
        &unbounded_cache::RULE,
        &thread_local_handle::RULE,
        &overwritten_handle::RULE,
        &unreleased_field::RULE,
        &unreleased_handle::RULE,
        &leak_on_early_exit::RULE,
        &handle_outlives_thread::RULE,
    ];
    (topic as u8, order.into_iter().position(is).unwrap_or(order.len()) as u8)
}
