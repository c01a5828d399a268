//! A built harness and the runs to make of it. This is a stored format.

use gpulint_analysis::{CallSite, Purpose};
use gpulint_ir::{FunctionId, Place};
use serde::{Deserialize, Serialize};

use crate::build::Job;
use crate::code::{acquires, destinations, releases, symbol_of};
use crate::question::{Experiment, backend_of};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Harness {
    pub(crate) kind: Kind,
    pub(crate) trials: Vec<Trial>,
    pub(crate) assumptions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    /// `harness VARIANT`
    Native,
    /// `python driver.py VARIANT`
    Python,
    /// `harness`, a test binary whose one wanted test is the driver.
    RustDriver,
    /// `harness`, with the project's own tests.
    RustTests,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) variant: u32,
    /// As for `gpulint trace --fail`, counted from the start of each round.
    pub(crate) fault: Option<String>,
}

/// Each costs a process.
const MAX_FAULTS: usize = 5;

impl Trial {
    pub(crate) fn plain(variant: u32) -> Trial {
        Trial { variant, fault: None }
    }
}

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

/// The runs to make of a driver that calls the real function.
pub(crate) fn driver_trials(job: &Job, function: FunctionId) -> Vec<Trial> {
    let calls = job.project.calls(function);
    let mut trials = if job.question.experiment == Experiment::StaleError { Vec::new() } else { vec![Trial::plain(0)] };
    for (call, api) in calls_to_fail(job, function) {
        // Earlier calls of the same API may lie on other paths.
        let earlier = calls.iter().filter(|other| other.name == api && other.span.start < call.span.start).count();
        for nth in (1..=earlier + 1).rev().take(2) {
            let trial = Trial { variant: 0, fault: Some(format!("{api}:{nth}")) };
            if !trials.contains(&trial) {
                trials.push(trial);
            }
        }
    }
    let again = trials.first().map(|first| Trial { variant: 1, ..first.clone() });
    trials.extend(again.filter(|_| !job.project.function(function).params.is_empty()));
    trials
}
