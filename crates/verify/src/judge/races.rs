//! Experiments on queued work, which the tracer holds back, and on state that a function must put back.

use gpulint_trace::{Call, Hazard, Queued, Race, Trace};

use super::growth::is_made_up;
use super::{NEVER_RAN, confirmed, errors, inconclusive, not_reproduced};
use crate::Outcome;
use crate::question::{Lines, Question};
use crate::run::Observation;

fn lies_in(lines: &[Lines], call: &Call) -> bool {
    Question::lie_in(lines, &call.place, &call.callers)
}

/// The innermost of its places that is not the harness's.
fn at(call: &Call) -> String {
    let places = std::iter::once(&call.place).chain(&call.callers);
    let mut places = places.filter_map(|place| Some((place.path.as_deref()?.file_name()?.to_str()?, place.line?)));
    let own = places.find(|(file, _)| !file.starts_with("gpulint_") && !["driver.py", "driver.cpp"].contains(file));
    own.map(|(file, line)| format!(" at {file}:{line}")).unwrap_or_default()
}

fn told(Race { hazard, queued, access, released, .. }: &Race) -> String {
    let there = at(access);
    let what = match hazard {
        Hazard::Read => format!("its destination was read{there}"),
        Hazard::Write => format!("its host memory was written{there}"),
        Hazard::Changed => "its source changed".into(),
        Hazard::Release => format!("its memory was released{there}"),
        Hazard::Return | Hazard::Expired => "the local that it was given died".into(),
        Hazard::Reuse => {
            format!(
                "its tensor was dropped{} and the memory used again{there}",
                released.as_ref().map(at).unwrap_or_default()
            )
        }
        Hazard::Use | Hazard::Shared => format!("another stream used its memory{there}"),
        Hazard::SharedAndChanged => {
            format!("a kernel on another stream got the same pointer{there}, and one of them wrote")
        }
    };
    format!("while the work of `{}`{} was in flight, {what}", queued.api, at(queued))
}

/// The verdict of the races that involve the line, if there are any.
pub(super) fn known_race(question: &Question, trace: &Trace) -> Option<Outcome> {
    let is_here = |race: &&Race| {
        let on_line =
            [&race.queued, &race.access].into_iter().chain(&race.released).any(|it| lies_in(&question.lines, it));
        // These are noticed only after the line at fault.
        let is_late = matches!(race.hazard, Hazard::Changed | Hazard::Expired | Hazard::Reuse);
        let is_the_codes_own = !is_made_up(&race.queued.place);
        race.hazard.rule() == question.rule
            && is_the_codes_own
            && (on_line || is_late && lies_in(&question.story, &race.queued))
    };
    let is_proof = |race: &&Race| match race.hazard {
        Hazard::Shared => false,
        // They may keep to their own parts, unless the analysis has read otherwise.
        Hazard::SharedAndChanged => question.flagged,
        _ => true,
    };
    let mut here = trace.races.iter().filter(is_here);
    match here.clone().find(is_proof) {
        Some(race) => Some(confirmed(told(race))),
        None => {
            here.next().map(|race| inconclusive(format!("{}, but the run cannot show that they conflict", told(race))))
        }
    }
}

fn is_of_host(question: &Question) -> bool {
    matches!(question.rule.as_str(), "modified-in-flight" | "read-before-sync")
}

/// Whether the tracer was watching the work on these lines.
pub(super) fn was_watched(question: &Question, trace: &Trace, lines: &[Lines]) -> bool {
    trace.queued.iter().any(|Queued { call, on_host }| lies_in(lines, call) && (*on_host || !is_of_host(question)))
}

fn unfinished(seen: &Observation) -> Option<Outcome> {
    if !seen.finished() {
        return Some(inconclusive(seen.ending()));
    }
    seen.fact("threw")
        .map(|what| inconclusive(format!("the code left early ({what}), which made-up arguments may have caused")))
}

/// Why seeing no race says nothing against a finding.
pub(super) fn blind_spot(question: &Question, trace: &Trace) -> Option<&'static str> {
    if !is_of_host(question) {
        Some("no race showed, but the tracer does not see every use of this memory")
    } else if ![&question.story, &question.lines].iter().any(|lines| was_watched(question, trace, lines)) {
        Some("no race showed, but the tracer saw no such work queued")
    } else {
        None
    }
}

/// With `is_bare`, the fields and globals that the code reads may all be the default stream.
pub(super) fn in_flight(question: &Question, seen: &Observation, line_ran: bool, is_bare: bool) -> Outcome {
    if let Some(outcome) = known_race(question, &seen.trace).or_else(|| unfinished(seen)) {
        return outcome;
    }
    let refusal = seen.trace.failures.iter().find(|failure| failure.count > failure.forced);
    match (refusal, blind_spot(question, &seen.trace).filter(|_| question.flagged)) {
        _ if !line_ran => inconclusive(NEVER_RAN),
        (Some(refusal), _) => {
            inconclusive(format!("{}, which made-up arguments may have caused", errors::told(refusal)))
        }
        (_, Some(doubt)) => inconclusive(doubt),
        _ if question.flagged && is_bare => inconclusive("no race showed, but its streams may not have been set up"),
        _ => not_reproduced("the line ran with queued work held back, and raced with none"),
    }
}

pub(super) fn unrestored(seen: &Observation, line_ran: bool) -> Outcome {
    match (seen.fact("changed"), seen.fact("unrestored")) {
        (Some(_), Some(what)) => {
            let how = if seen.fact("threw").is_some() { "threw" } else { "returned" };
            confirmed(format!("when the function {how}, {what}"))
        }
        _ if !seen.finished() => inconclusive(seen.ending()),
        (Some(_), None) => not_reproduced("what the line changed had been put back when the function ended"),
        (None, _) if line_ran => {
            inconclusive("the line changed nothing that the harness can see; it may need a second device")
        }
        (None, _) => unfinished(seen).unwrap_or_else(|| inconclusive(NEVER_RAN)),
    }
}
