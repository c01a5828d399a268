//! Experiments that end in the driver's own error, or in a crash.

use gpulint_trace::{Failure, Trace};

use super::growth::{is_made_up, made_any};
use super::{NEVER_RAN, confirmed, inconclusive, not_reproduced};
use crate::Outcome;
use crate::backend::Backend;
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

/// `usual` is what the function returns when nothing fails.
pub(super) fn stale(question: &Question, seen: &Observation, usual: Option<&String>) -> Outcome {
    let here = |failure: &&Failure| failure.forced > 0 && question.covers_call(failure);
    let Some(failure) = seen.trace.failures.iter().find(here) else {
        return inconclusive(if seen.finished() { NEVER_RAN.into() } else { seen.ending() });
    };
    let (api, result) = (&failure.api, seen.fact("result"));
    let differs = usual.is_some() && result != usual.map(String::as_str);
    let is_status = differs && result.is_some_and(|it| it == failure.code.to_string() || Some(it) == seen.fact("code"));
    if seen.trace.stale_errors.iter().any(|stale| here(&&stale.failure)) {
        return confirmed(format!("`{api}` was made to fail, and a check after later work read its error"));
    }
    let Some(census) = seen.trace.censuses.first() else { return inconclusive(seen.ending()) };
    // A native harness also asks the runtime itself.
    // A later failure takes its place, which clears nothing.
    let never_read = seen.fact("code").is_some() && seen.fact("last-error").is_some() && seen.fact("cleared").is_none();
    let is_set = seen.fact("last-error") != Some("0");
    let remains = census.last_error.as_ref().filter(|it| is_set && (here(it) || never_read));
    match (remains, seen.fact("threw")) {
        (Some(_), None) if is_status || differs && (!question.flagged || question.caller_clears) => {
            inconclusive(format!(
                "`{api}` was made to fail, and the function passed the failure up, so its caller may clear the error"
            ))
        }
        (Some(left), None) if !here(&left) => confirmed(format!(
            "`{api}` was made to fail, and the function went on, and returned with no error cleared (`{}` failed too)",
            left.api
        )),
        (Some(left), None) => confirmed(format!(
            "`{api}` was made to fail, and its error {} was still set when the function returned",
            left.code
        )),
        (Some(_), Some(_)) => {
            inconclusive(format!("`{api}` was made to fail, and the function threw with the error set"))
        }
        (None, _) if never_read && is_set || census.last_error.is_some() && seen.fact("cleared").is_none() => {
            inconclusive(format!("`{api}` was made to fail, and a later failure took the place of its error"))
        }
        (None, _) => not_reproduced(format!("`{api}` was made to fail, and its error was cleared")),
    }
}

/// Made-up arguments can spoil any call. A handle that is wrong shows as a crash, or as one of these errors.
pub(super) fn is_about_handle(failure: &Failure) -> bool {
    match failure.api.as_str() {
        CRASH => true,
        OWN_CRASH => false,
        api if api.starts_with("cl") => [-34, -36, -38, -41, -44, -48, -58].contains(&failure.code),
        api => {
            [400, 709].contains(&failure.code) || ["Free", "Destroy", "Unregister"].iter().any(|it| api.contains(it))
        }
    }
}

/// A release on the line that the tracer knows to be wrong, whether or not the driver minded.
pub(super) fn known_misuse(question: &Question, trace: &Trace) -> Option<Outcome> {
    let mut here = trace.misuses.iter().filter(|it| question.covers(&it.release.place, &it.release.callers));
    // The harness may have made the wrong kind.
    let misuse = here.find(|it| it.first_release.is_some() || !is_made_up(&it.made.place))?;
    let (api, made) = (&misuse.release.api, &misuse.made.api);
    Some(confirmed(match &misuse.first_release {
        Some(first) => format!("`{api}` was given what `{}` had released", first.api),
        None => format!("`{api}` was given what `{made}` had made"),
    }))
}

/// With `sees_arguments`, the harness says whose handle the call was given.
pub(super) fn misuse(question: &Question, seen: &Observation, sees_arguments: bool) -> Outcome {
    if let Some(outcome) = known_misuse(question, &seen.trace) {
        return outcome;
    }
    let here = |failure: &&Failure| question.covers_call(failure);
    let calls = seen.trace.calls.iter().filter(here).map(|call| call.count).sum::<u64>();
    // An abort may be the project's own check, failing for another reason.
    let is_abort = |failure: &Failure| failure.api == CRASH && failure.code == ABORT && !seen.heap_corrupted();
    let sites = || seen.trace.sites.iter().filter(|site| site.made > 0);
    // A null or made-up handle is the harness's fault.
    let is_the_codes_own = if sees_arguments && question.api.is_some() {
        seen.fact("stale").or(seen.fact("own")).is_some()
    } else {
        seen.fact("sliced").is_some() || sites().any(|site| site.released > site.torn_down || !is_made_up(&site.place))
    };
    match real_failures(seen).filter(here).find(|it| is_the_codes_own && is_about_handle(it) && !is_abort(it)) {
        Some(failure) => confirmed(told(failure)),
        None if !seen.finished() => inconclusive(seen.ending()),
        None if calls == 0 => inconclusive(NEVER_RAN),
        None => match real_failures(seen).find(here) {
            Some(failure) => inconclusive(format!("{}, which made-up arguments may have caused", told(failure))),
            // A driver need not notice, least of all once it has given the same address out again.
            None if seen.fact("stale").is_some() && question.backend == Backend::Cuda && question.flagged => {
                inconclusive("the call got a handle that had been released, and the driver accepted it")
            }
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
