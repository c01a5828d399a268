//! Folding the call stacks of all processes into failures, stale errors, misuses and races.

use std::collections::{BTreeMap, BTreeSet};

use super::places::Located;
use super::records::{Process, Stack};
use crate::{Call, Failure, Hazard, Kind, Misuse, Place, Queued, Race, StaleError};

/// The places of the access and the work.
type RaceKey = (Place, Place, [Option<Place>; 2], Hazard);

#[derive(Default)]
pub(super) struct Errors {
    pub(super) failures: BTreeMap<(Place, String, i64, Vec<Place>), Failure>,
    /// By the places of the failure and the check.
    pub(super) stale: BTreeMap<(Place, Place), StaleError>,
    /// By the wrong release, the first release and the creation.
    pub(super) misuses: BTreeMap<(Call, Option<Call>, Call), Misuse>,
    pub(super) races: BTreeMap<RaceKey, Race>,
    pub(super) queued: BTreeSet<Queued>,
}

pub(super) fn failure(process: &Process, located: &[Located], index: usize) -> Option<Failure> {
    let (stack, at) = (process.stacks.get(index)?, located.get(index)?);
    let (place, callers, api) = (at.place.clone(), at.callers.clone(), at.api(stack));
    let counters = &stack.counters;
    Some(Failure { place, callers, api, code: counters.code, count: counters.made, forced: counters.forced })
}

fn misuse(process: &Process, located: &[Located], index: usize) -> Option<Misuse> {
    let call = |index: usize| Some(located.get(index)?.call(process.stacks.get(index)?));
    let Stack { kind, counters, .. } = process.stacks.get(index)?;
    let first_release = match kind {
        Kind::DoubleRelease => Some(call(counters.cause as usize)?),
        Kind::MismatchedRelease => None,
        _ => return None,
    };
    let (kind, made) = (process.stacks.get(counters.origin as usize)?.kind, call(counters.origin as usize)?);
    Some(Misuse { kind, made, first_release, release: call(index)?, count: counters.made })
}

fn race(process: &Process, located: &[Located], index: usize) -> Option<Race> {
    let call = |index: usize| Some(located.get(index)?.call(process.stacks.get(index)?));
    let Stack { api, counters, .. } = process.stacks.get(index).filter(|stack| stack.kind == Kind::Race)?;
    let (queued, access) = (call(counters.cause as usize)?, call(counters.origin as usize)?);
    Some(Race {
        hazard: Hazard::from_name(api)?,
        queued,
        access,
        released: call(counters.code as usize),
        within: [counters.cause, counters.origin].map(|index| located[index as usize].within.clone()),
        count: counters.made,
    })
}

fn is_harness(path: &std::path::Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"gpulint_"))
}

impl Errors {
    pub(super) fn add(&mut self, process: &Process, located: &[Located]) {
        let failure = |index| failure(process, located, index);
        for (index, stack) in process.stacks.iter().enumerate().filter(|(_, stack)| stack.counters.made > 0) {
            if stack.kind == Kind::Failure
                && let Some(new) = failure(index)
            {
                // A harness's stand-in for a call has one place, whichever line called it.
                let stands_in = new.code == 0 || new.place.path.as_deref().is_some_and(is_harness);
                let callers = if stands_in { new.callers.clone() } else { Vec::new() };
                let key = (new.place.clone(), new.api.clone(), new.code, callers);
                let all = self.failures.entry(key).or_insert_with(|| Failure { count: 0, forced: 0, ..new.clone() });
                all.count += new.count;
                all.forced += new.forced;
            } else if stack.kind == Kind::StaleCheck
                && let Some(failure) = failure(stack.counters.cause as usize)
            {
                let (check, check_api) = (located[index].place.clone(), stack.api.clone());
                let key = (failure.place.clone(), check.clone());
                self.stale.entry(key).or_insert(StaleError { failure, check, check_api, count: 0 }).count +=
                    stack.counters.made;
            } else if let Some(new) = misuse(process, located, index) {
                let key = (new.release.clone(), new.first_release.clone(), new.made.clone());
                self.misuses.entry(key).or_insert(Misuse { count: 0, ..new }).count += stack.counters.made;
            } else if let Some(new) = race(process, located, index) {
                let key = (new.access.place.clone(), new.queued.place.clone(), new.within.clone(), new.hazard);
                self.races.entry(key).or_insert(Race { count: 0, ..new }).count += stack.counters.made;
            } else if matches!(stack.kind, Kind::Work | Kind::Transfer) && !stack.api.is_empty() {
                self.queued.insert(Queued { call: located[index].call(stack), on_host: stack.kind == Kind::Transfer });
            }
        }
    }
}
