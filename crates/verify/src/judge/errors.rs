//! Experiments that end in the driver's own error, or in a crash.

use gpulint_trace::Failure;

use super::{NEVER_RAN, confirmed, inconclusive, not_reproduced};
use crate::Outcome;
use crate::question::Question;
use crate::run::Observation;

/// What the harness calls a fatal signal inside a library, and one in the code under test.
const CRASH: &str = "crash";
const OWN_CRASH: &str = "own-crash";
const ABORT: i64 = 6;

fn real_failures(seen: &Observation) -> impl Iterator<Item = &Failure> {
    seen.trace.failures.iter().filter(|failure| failure.count > failure.forced)
}

pub(super) fn told(failure: &Failure) -> String {
    match failure.api.as_str() {
        OWN_CRASH => format!("the code crashed with signal {}", failure.code),
        CRASH => format!("the call crashed with signal {}", failure.code),
        api => format!("`{api}` returned error {}", failure.code),
    }
}

fn made_any(question: &Question, seen: &Observation) -> bool {
    seen.trace.sites.iter().any(|site| question.paths_to(site).next().is_some())
}

pub(super) fn stale(question: &Question, seen: &Observation) -> Outcome {
    let here = |failure: &&Failure| failure.forced > 0 && question.covers_call(failure);
    let Some(failure) = seen.trace.failures.iter().find(here) else {
        return inconclusive(if seen.finished() { NEVER_RAN.into() } else { seen.ending() });
    };
    let api = &failure.api;
    if seen.trace.stale_errors.iter().any(|stale| here(&&stale.failure)) {
        return confirmed(format!("`{api}` was made to fail, and a check after later work read its error"));
    }
    let Some(census) = seen.trace.censuses.first() else { return inconclusive(seen.ending()) };
    // A native harness also asks the runtime itself.
    let remains = census.last_error.as_ref().filter(here).filter(|_| seen.fact("last-error") != Some("0"));
    match (remains, seen.fact("threw")) {
        (Some(left), None) => confirmed(format!(
            "`{api}` was made to fail, and its error {} was still set when the function returned",
            left.code
        )),
        (Some(_), Some(_)) => {
            inconclusive(format!("`{api}` was made to fail, and the function threw with the error set"))
        }
        (None, _) => not_reproduced(format!("`{api}` was made to fail, and its error was cleared")),
    }
}

pub(super) fn misuse(question: &Question, seen: &Observation) -> Outcome {
    let here = |failure: &&Failure| question.covers_call(failure);
    let calls = seen.trace.calls.iter().filter(here).map(|call| call.count).sum::<u64>();
    // Made-up arguments can spoil any call. A handle that is wrong shows as a crash, or as one of these errors.
    let about_handle = |failure: &&Failure| match failure.api.as_str() {
        // An abort may be the project's own check, failing for another reason.
        CRASH => failure.code != ABORT || seen.heap_corrupted(),
        OWN_CRASH => false,
        api if api.starts_with("cl") => (-58..=-34).contains(&failure.code),
        api => {
            [400, 709].contains(&failure.code) || ["Free", "Destroy", "Unregister"].iter().any(|it| api.contains(it))
        }
    };
    match real_failures(seen).filter(here).find(about_handle) {
        Some(failure) => confirmed(told(failure)),
        None if !seen.finished() => inconclusive(seen.ending()),
        None if calls == 0 => inconclusive(NEVER_RAN),
        None => match real_failures(seen).find(here) {
            Some(failure) => inconclusive(format!("{}, which made-up arguments may have caused", told(failure))),
            None => not_reproduced(format!("the call ran {calls} times, and the driver accepted each")),
        },
    }
}

pub(super) fn copy(question: &Question, seen: &Observation) -> Outcome {
    let destroyed_one = seen.trace.censuses.iter().any(|census| census.label == "control");
    let failure = real_failures(seen).find(|failure| question.covers_call(failure));
    let control_failed = seen.trace.censuses.first().is_some_and(|census| census.failures > 0);
    match failure {
        _ if !destroyed_one => inconclusive(format!("with no copy made, {}", seen.ending())),
        _ if control_failed => inconclusive("a call fails even with no copy made"),
        Some(failure) => confirmed(format!("with an object and its copy destroyed, {}", told(failure))),
        None if !seen.finished() => inconclusive(seen.ending()),
        None if seen.fact("uncopyable").is_some() => not_reproduced("the compiler refuses to copy the type"),
        None if seen.trace.sites.is_empty() => inconclusive("the object that was built holds no handle"),
        None => not_reproduced("an object and its copy were both destroyed, and the driver accepted each release"),
    }
}

pub(super) fn outlives_thread(question: &Question, seen: &Observation) -> Outcome {
    let Some(control) = seen.trace.censuses.iter().find(|census| census.label == "control") else {
        return inconclusive(format!("on one thread, {}", seen.ending()));
    };
    match real_failures(seen).next() {
        _ if !made_any(question, seen) => inconclusive(NEVER_RAN),
        _ if control.failures > 0 => inconclusive("a call fails even on one thread"),
        Some(failure) => {
            confirmed(format!("all was well on one thread, but after the making thread exited {}", told(failure)))
        }
        None if !seen.finished() => inconclusive(seen.ending()),
        None => not_reproduced("what a thread made was dropped after it exited, and no call failed"),
    }
}

pub(super) fn at_exit(question: &Question, seen: &Observation) -> Outcome {
    let Some(last) = seen.trace.censuses.last().filter(|_| seen.finished()) else { return inconclusive(seen.ending()) };
    match real_failures(seen).next() {
        _ if last.failures > 0 => inconclusive("a call failed before `main` returned"),
        Some(failure) => confirmed(format!("after `main` returned, {}", told(failure))),
        None if !made_any(question, seen) => inconclusive("the object acquired nothing to release"),
        None => not_reproduced("the object was used, and no call failed after `main` returned"),
    }
}
