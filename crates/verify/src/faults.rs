//! Which calls an experiment makes fail.

use gpulint_analysis::{CallSite, Purpose};
use gpulint_ir::{FunctionId, Place};

use crate::backend::backend_of;
use crate::build::Job;
use crate::code::{acquires, destinations, releases, symbol_of};
use crate::harness::Trial;
use crate::question::Experiment;

/// Each costs a process.
const MAX_FAULTS: usize = 5;

/// The calls of `function` whose failure the experiment should try, likeliest first, each with the API to fail.
pub(crate) fn calls_to_fail<'a>(job: &Job<'_, 'a>, function: FunctionId) -> Vec<(CallSite<'a>, &'a str)> {
    let Job { project, subject, question, .. } = job;
    let can_fail = |call: &CallSite| {
        let inert = ["GetError", "ChannelDesc", "worker_progress", "check_status", "request_free", "tag_probe"];
        call.vendor
            && backend_of(call.name) == Some(question.backend)
            && (call.name.starts_with("cuda") || call.name.chars().nth(2).is_some_and(|c| c.is_uppercase() || c == 'p'))
            && call.purpose != Purpose::ReadsLastError
            && !inert.iter().any(|part| call.name.contains(part))
    };
    let target = project.call_in(subject.span).map_or(subject.span, |call| call.span);
    let makes_it = |call: &CallSite<'a>| {
        let named = |place: &&Place| symbol_of(project.program, function, place).as_str() == subject.symbol;
        project.find_through(call, &acquires).is_some() && destinations(call).iter().any(named)
    };
    let mut calls = project.calls(function);
    calls.retain(|call| match question.experiment {
        Experiment::StaleError => call.span == target,
        Experiment::EarlyExit => call.span.start > target.start && !releases(call),
        Experiment::Context => call.span.start >= target.end && !undoes(call.name),
        // With no handle made, any code would misuse it.
        Experiment::Misuse => call.span.start < target.start && !releases(call) && !makes_it(call),
        _ => false,
    });
    // The reported branch comes at the failing call, or just after it.
    let (branch, end) = subject.related.first().map_or((target.start, target.end), |span| (span.start, span.end));
    calls.sort_by_key(|call| (call.span.start > end, call.span.start.abs_diff(branch)));
    let with_api = |call: CallSite<'a>| {
        let wanted = |inner: &CallSite| match (&question.api, question.experiment) {
            (Some(api), Experiment::StaleError) => inner.name == api,
            _ => can_fail(inner),
        };
        project.find_through(&call, &wanted).map(|inner| (call, inner.name))
    };
    calls.into_iter().filter_map(with_api).take(MAX_FAULTS).collect()
}

/// No function can put its state back if the calls that read or set it fail.
pub(crate) fn undoes(api: &str) -> bool {
    ["SetDevice", "Current", "EndCapture", "GroupEnd"].iter().any(|part| api.contains(part))
}

/// The first runs to make of a Python or Rust driver. A C-family one finds its calls to fail as it runs.
pub(crate) fn driver_trials(job: &Job, function: FunctionId) -> Vec<Trial> {
    let calls = job.project.calls(function);
    let mut trials = vec![Trial::plain(0)];
    for (call, api) in calls_to_fail(job, function) {
        // Earlier calls of the same API may lie on other paths.
        let earlier = calls.iter().filter(|other| other.name == api && other.span.start < call.span.start).count();
        for nth in (1..=earlier + 1).rev().take(2) {
            let trial = Trial { fault: Some(format!("{api}:{nth}")), ..Trial::default() };
            if !trials.contains(&trial) {
                trials.push(trial);
            }
        }
    }
    let again = trials.first().map(|first| Trial { variant: 1, ..first.clone() });
    trials.extend(again.filter(|_| !job.project.function(function).params.is_empty()));
    trials
}
