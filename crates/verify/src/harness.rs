//! A built harness and the runs to make of it. This is a stored format.

use std::collections::BTreeMap;

use gpulint_analysis::{CallSite, Purpose};
use gpulint_ir::{FunctionId, Place};
use serde::{Deserialize, Serialize};

use crate::build::Job;
use crate::code::{acquires, destinations, releases, symbol_of};
use crate::map::Map;
use crate::question::{Experiment, backend_of};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Harness {
    pub(crate) kind: Kind,
    pub(crate) trials: Vec<Trial>,
    pub(crate) assumptions: Vec<String>,
    /// It reads a trial's `choices`.
    #[serde(default)]
    pub(crate) takes_choices: bool,
    #[serde(default)]
    pub(crate) map: Option<Map>,
    /// The functions that the choices `#setup`, `#caller` and `#cleanup` name, from 1.
    #[serde(default)]
    pub(crate) set_ups: Vec<String>,
    #[serde(default)]
    pub(crate) callers: Vec<String>,
    #[serde(default)]
    pub(crate) clean_ups: Vec<String>,
    /// The places of the calls whose constants `#site` gives the function, from 1.
    #[serde(default)]
    pub(crate) sites: Vec<String>,
    /// The owner has a destructor.
    #[serde(default)]
    pub(crate) has_own_clean_up: bool,
    /// Why a defect that shows may be the harness's doing.
    #[serde(default)]
    pub(crate) caveat: Option<String>,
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

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub(crate) variant: u32,
    /// As for `gpulint trace --fail`, counted from the start of each round.
    pub(crate) fault: Option<String>,
    /// Values for made-up arguments, by name. A name that starts with `#` is one of the harness's own settings.
    #[serde(default)]
    pub(crate) choices: BTreeMap<String, String>,
}

/// Each costs a process.
const MAX_FAULTS: usize = 5;

impl Harness {
    pub(crate) fn new(kind: Kind, trials: Vec<Trial>, assumptions: Vec<String>) -> Harness {
        Harness {
            kind,
            trials,
            assumptions,
            takes_choices: true,
            map: None,
            set_ups: Vec::new(),
            callers: Vec::new(),
            clean_ups: Vec::new(),
            sites: Vec::new(),
            has_own_clean_up: false,
            caveat: None,
        }
    }

    pub(crate) fn choices_in_words(&self, trial: &Trial) -> Vec<String> {
        let named = |names: &[String], number: &str| names.get(number.parse::<usize>().ok()?.checked_sub(1)?).cloned();
        let told = |(name, value): (&String, &String)| match name.as_str() {
            "#setup" => Some(format!("`{}` is called first", named(&self.set_ups, value)?)),
            "#caller" => Some(format!("it is called through `{}`", named(&self.callers, value)?)),
            "#cleanup" => Some(format!("`{}` is the clean-up", named(&self.clean_ups, value)?)),
            "#site" => Some(format!("it gets the constants that {} gives it", named(&self.sites, value)?)),
            "#code" => Some(format!("the failure has the code {value}")),
            "#shape" => Some(format!("arrays have {value} elements")),
            "#size" => Some(format!("sizes are {value}")),
            "#all" => Some(format!("arguments of no known type are each: {value}")),
            "#fill" => Some("the fields and globals that it reads are made up too".into()),
            "#raw" => Some("its objects are made field by field, with no constructor run".into()),
            _ if name.starts_with('#') => None,
            _ => Some(format!("`{name}` is {value}")),
        };
        trial.choices.iter().filter_map(told).collect()
    }
}

impl Trial {
    pub(crate) fn plain(variant: u32) -> Trial {
        Trial { variant, ..Trial::default() }
    }

    pub(crate) fn chosen(&self, name: &str) -> Option<&str> {
        self.choices.get(name).map(String::as_str)
    }

    pub(crate) fn with(&self, name: &str, value: impl ToString) -> Trial {
        let mut trial = self.clone();
        trial.choices.insert(name.into(), value.to_string());
        trial
    }

    pub(crate) fn without_failure(&self) -> Trial {
        let mut trial = Trial { fault: None, ..self.clone() };
        trial.choices.retain(|name, _| name != "#fail" && name != "#code");
        trial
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
