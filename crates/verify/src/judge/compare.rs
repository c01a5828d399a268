//! Experiments that compare runs with a control.

use gpulint_trace::Ending;

use super::{NEVER_RAN, confirmed, describe, inconclusive, not_reproduced, observe};
use crate::Outcome;
use crate::harness::{Kind, Trial};
use crate::question::Question;
use crate::run::{Observation, Runner};

/// Fresh processes on each side. A race that shows in one process of ten escapes them all once in 556 times.
const PROCESSES: usize = 60;
/// Enough processes in which the race showed.
const ENOUGH: usize = 3;

pub(super) fn race(question: &Question, runner: &Runner) -> Result<Outcome, String> {
    const LIST: &str = "clGetDeviceIDs";
    let failed = |seen: &Observation| {
        let refusals = seen.trace.failures.iter().filter(|failure| failure.api == LIST || failure.api == "crash");
        refusals.map(|failure| failure.count).sum::<u64>()
    };
    let control = observe(runner, &Trial::plain(0), Some(LIST))?;
    if !control.trace.calls.iter().any(|call| question.covers_call(call)) {
        let ended_well = control.trace.ending == Ending::Exited(0);
        return Ok(inconclusive(if ended_well { NEVER_RAN.into() } else { control.ending() }));
    }
    // A platform with no device of the wanted type refuses under a lock too.
    let usual = failed(&control);
    let (mut runs, mut raced) = (0, 0);
    while runs < PROCESSES && raced < ENOUGH {
        raced += usize::from(failed(&observe(runner, &Trial::plain(1), None)?) > usual);
        runs += 1;
    }
    let mut locked = 0;
    for _ in 1..if raced > 0 { runs } else { 0 } {
        locked += usize::from(failed(&observe(runner, &Trial::plain(0), None)?) > usual);
    }
    let lock = if runner.harness.kind == Kind::RustTests { "with tests run one at a time" } else { "under a lock" };
    let summary =
        format!("a listing found no device in {raced} of {runs} fresh processes, and in {locked} of {runs} {lock}");
    let mut outcome = match (raced, locked) {
        (0, _) => not_reproduced(format!("every listing found its devices in {runs} fresh processes, on this driver")),
        (_, 0) => confirmed(summary),
        _ => inconclusive(summary),
    };
    describe(&mut outcome, &control);
    Ok(outcome)
}

pub(super) fn lazy_init(question: &Question, runner: &Runner) -> Result<Outcome, String> {
    const TRIES: usize = 8;
    let made = |seen: &Observation| {
        seen.trace.sites.iter().flat_map(|site| question.paths_to(site)).map(|path| path.made).sum::<u64>()
    };
    let control = observe(runner, &Trial::plain(0), None)?;
    let usual = made(&control);
    let mut outcome =
        not_reproduced(format!("racing first calls made no more handles than calls in turn, in {TRIES} processes"));
    if !control.finished() {
        outcome = inconclusive(control.ending());
    } else if usual == 0 {
        outcome = inconclusive(NEVER_RAN);
    } else {
        for _ in 0..TRIES {
            let racing = made(&observe(runner, &Trial::plain(1), None)?);
            if racing > usual {
                outcome = confirmed(format!(
                    "racing first calls made {racing} handles, and the same calls in turn made {usual}"
                ));
                break;
            }
        }
    }
    describe(&mut outcome, &control);
    Ok(outcome)
}

pub(super) fn host_pool(question: &Question, runner: &Runner) -> Result<Outcome, String> {
    let device = runner.verifier.gpu.total_memory()?;
    let real = observe(runner, &Trial::plain(1), None)?;
    let Some(bytes) = asked_to_pin(question, &real) else {
        let never = format!("{NEVER_RAN}, or its request could not be intercepted");
        return Ok(inconclusive(if real.finished() { never } else { real.ending() }));
    };
    let mebibytes = |bytes: u64| format!("{} MiB", bytes >> 20);
    let told = format!("it asked to pin {} beside a device of {}", mebibytes(bytes), mebibytes(device));
    let larger = observe(runner, &Trial::plain(2), None)?;
    let was_told = runner.harness.kind == Kind::Native || larger.fact("scaled").is_some();
    let mut outcome = match asked_to_pin(question, &larger) {
        Some(more) if more / 3 > bytes / 2 => {
            confirmed(format!("{told}, and {} when the device seemed twice as large", mebibytes(more)))
        }
        Some(_) if !was_told => {
            inconclusive(format!("{told}, and did not ask for its size in a way that can be changed"))
        }
        // It may have been about to ask for more.
        Some(_) if larger.trace.stopped.is_some() => inconclusive(format!("{told}, and {}", larger.ending())),
        Some(more) => not_reproduced(format!("{told}, and {} when the device seemed twice as large", mebibytes(more))),
        None => inconclusive(format!("{told}, but did not get there when the device seemed twice as large")),
    };
    outcome.evidence.bytes = Some(bytes);
    Ok(outcome)
}

/// A harness stands in for the allocation where it can. Elsewhere the tracer stops a request that passes the limit.
fn asked_to_pin(question: &Question, seen: &Observation) -> Option<u64> {
    if seen.trace.failures.iter().any(|it| it.api == "pin" && question.covers_call(it)) {
        return Some(seen.facts("pinned").filter_map(|bytes| bytes.parse::<u64>().ok()).fold(0, u64::saturating_add));
    }
    let here = seen.trace.sites.iter().filter(|site| question.paths_to(site).next().is_some());
    let pinned = here.filter(|site| site.kind.name().contains("pinned") || site.kind.name().contains("registered"));
    pinned.map(|site| site.made * site.largest_request + site.in_flight).max()
}
