//! Choosing the next trial from what earlier ones showed, as a fuzzer would.
//!
//! A harness reports the statements that ran, the calls that could be made to fail, and the values that would turn a
//! comparison. A trial that got somewhere new is varied in each of those ways, nearest to the path in question first.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use gpulint_trace::Limit;

use super::growth::made_any;
use crate::code::words;
use crate::faults::undoes;
use crate::harness::{Harness, Kind, Trial};
use crate::map::{END, Map, PointId};
use crate::question::{Experiment, Question};
use crate::run::Observation;

/// The added cost of a value for an argument that the statement does not mention.
const UNLIKELY: u32 = 40;

/// How far a trial got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Progress {
    /// The line did not run. It has the last statement on the way there that did, and how far that got in its calls.
    Short(PointId, u32),
    /// It ran, with this many statements in all, but the experiment did not get to its end.
    Broken(usize),
    Whole,
}

impl Progress {
    pub(super) fn short(map: Option<&Map>, seen: &Observation) -> Progress {
        let last = seen.points().filter(|point| map.is_some_and(|map| map.approach.contains(point))).max().unwrap_or(0);
        let depths = seen.facts("depth").filter_map(|fact| fact.strip_prefix(&format!("{last} "))?.parse::<u32>().ok());
        Progress::Short(last, depths.sum())
    }
}

pub(super) struct Search<'s> {
    question: &'s Question,
    harness: &'s Harness,
    /// Each with its parent's progress, and its cost: the least goes first.
    waiting: Vec<(Progress, u32, Trial)>,
    known: BTreeSet<Trial>,
    sights: BTreeSet<String>,
}

impl<'s> Search<'s> {
    pub(super) fn new(question: &'s Question, harness: &'s Harness) -> Search<'s> {
        let cost = |trial: &Trial, index: u32| index + if trial.variant > 0 { after_failures(question) } else { 0 };
        let waiting = harness.trials.iter().zip(0..).map(|(it, index)| (Progress::Whole, cost(it, index), it.clone()));
        let known = harness.trials.iter().cloned().collect();
        Search { question, harness, waiting: waiting.collect(), known, sights: BTreeSet::new() }
    }

    pub(super) fn next(&mut self) -> Option<Trial> {
        let order = |&index: &usize| (Reverse(self.waiting[index].0), self.waiting[index].1, index);
        let best = (0..self.waiting.len()).min_by_key(order)?;
        Some(self.waiting.remove(best).2)
    }

    /// Whether a call's failure is among the trials to come first.
    pub(super) fn has_exit_to_try(&self) -> bool {
        self.waiting.iter().any(|(progress, _, trial)| *progress == Progress::Whole && trial.chosen("#fail").is_some())
    }

    /// Tries this soon, unless it has been tried.
    pub(super) fn insist(&mut self, trial: Trial) -> bool {
        let is_new = self.known.insert(trial.clone());
        let cost = if trial == trial.without_failure() { after_failures(self.question) } else { 0 };
        self.waiting.splice(0..0, is_new.then_some((Progress::Whole, cost, trial)));
        is_new
    }

    /// `goals` are the statements that have yet to run.
    pub(super) fn learn(&mut self, trial: &Trial, seen: &Observation, progress: Progress, goals: &[PointId]) {
        let sights =
            ["at", "path", "raised"].iter().flat_map(|key| seen.facts(key).map(move |it| format!("{key} {it}")));
        let forced = seen.forced().map(|_| format!("forced {:?} {:?}", trial.chosen("#fail"), trial.fault));
        let stage = format!("{progress:?}");
        let before = self.sights.len();
        self.sights.extend(sights.chain(forced).chain([stage]));
        // Filling gives the code new values to compare, even where it gets no further yet.
        let has_filled = trial.chosen("#fill").is_some()
            && trial.choices.keys().all(|it| it == "#fill" || it == "#raw")
            && trial.variant == 0;
        if self.sights.len() == before && !has_filled || !self.harness.takes_choices {
            return;
        }
        let mut children = Vec::new();
        let fails = trial.fault.is_some() || trial.chosen("#fail").is_some();
        children.extend(self.general(trial, seen, progress));
        children.extend(self.values(trial, seen, progress, goals));
        if !fails && !matches!(progress, Progress::Short(..)) {
            children.extend(self.failures(trial, seen, goals));
        }
        let is_growth = !matches!(
            self.question.experiment,
            Experiment::StaleError | Experiment::Misuse | Experiment::InFlight | Experiment::Context
        );
        let refused = seen.trace.failures.iter().any(|it| it.count > it.forced && self.question.covers_call(it));
        let has_handle = !is_growth || made_any(self.question, seen) && !refused;
        let is_slow = seen.trace.stopped == Some(Limit::Time) && !has_handle;
        for (cost, child) in children {
            let is_failure = !fails && (child.fault.is_some() || child.chosen("#fail").is_some());
            // An early exit may spare the function whatever broke it.
            let progress = match progress {
                _ if is_failure && has_handle => Progress::Whole,
                // Less work may get through in time.
                _ if is_slow && trial.chosen("#size").is_none() && child.chosen("#size") == Some("4") => {
                    Progress::Whole
                }
                _ if cost >= UNLIKELY => Progress::Short(0, 0),
                _ => progress,
            };
            let cost = cost + 2 * trial.choices.len() as u32;
            if self.known.insert(child.clone()) {
                self.waiting.push((progress, cost, child));
            } else if let Some(same) = self.waiting.iter_mut().find(|it| it.2 == child && it.0 < progress) {
                // It was first thought of after a trial that got less far.
                (same.0, same.1) = (progress, cost);
            }
        }
    }

    /// A trial for each value that a comparison suggests.
    fn values(&self, trial: &Trial, seen: &Observation, progress: Progress, goals: &[PointId]) -> Vec<(u32, Trial)> {
        /// Of the comparisons before a run fell short, these may have turned it away, whatever they are written with.
        const RECENT: usize = 6;
        let Harness { kind, map, .. } = self.harness;
        let proposals = |key| {
            seen.facts(key).filter_map(|fact| {
                let (point, choice) = fact.split_once(' ')?;
                let (name, value) = choice.split_once('=')?;
                Some((point.parse().ok()?, name, value))
            })
        };
        let names = |point, name: &str| {
            let point = map.as_ref().and_then(|map| map.point(point));
            point.is_some_and(|it| words(&it.text).any(|word| word == name))
        };
        let stored = proposals("try-stored").filter(|&(point, name, _)| names(point, name));
        let proposed: Vec<(PointId, &str, &str)> = stored.chain(proposals("try")).collect();
        let hints = map.iter().flat_map(|map| &map.hints).map(|(point, name, value)| (*point, &**name, &**value));
        let hints = hints.filter(|&(point, _, value)| match kind {
            Kind::RustDriver => true,
            // It sees comparisons of numbers for itself, but not those with null.
            Kind::Native if value != "0" && value.parse::<i64>().is_ok() => false,
            _ => seen.points().any(|it| it == point),
        });
        let mut trials = Vec::new();
        for (index, (point, name, value)) in proposed.iter().copied().chain(hints).enumerate() {
            let is_named = name.starts_with('#') || *kind == Kind::Python || map.is_none() || names(point, name);
            let later = proposed.get(index + 1..).map(|later| later.iter().filter(|it| it.0 == point).count());
            let age = later.filter(|&age| age < RECENT && progress != Progress::Whole);
            let doubt = if is_named { 0 } else { age.map_or(UNLIKELY, |age| 1 + age as u32) };
            // Mostly these lead to the checks for bad arguments.
            let is_invalid = value.starts_with('-') || value == "0" && index >= proposed.len();
            let cost = 2 + self.distance(point, seen, progress, goals) + doubt + 8 * u32::from(is_invalid);
            trials.push((if name == "#code" { 0 } else { cost }, trial.with(name, value)));
        }
        trials
    }

    /// Changes to everything at once.
    fn general(&self, trial: &Trial, seen: &Observation, progress: Progress) -> Vec<(u32, Trial)> {
        if progress == Progress::Whole {
            return Vec::new();
        }
        let mut changes = vec![(4, "#size", 4), (12, "#size", 1), (14, "#size", 1024)];
        if self.harness.kind == Kind::Native {
            changes.push((1, "#fill", 1));
            // What an argument's own constructor gets has no name, and may be a device's number.
            changes.extend(seen.points().next().is_none().then_some((3, "value", 0)));
        }
        changes.extend((1..=self.harness.set_ups.len()).map(|number| (5, "#setup", number)));
        // Each of these takes the place of the plain call.
        if trial.chosen("#caller").or(trial.chosen("#site")).is_none() {
            changes.extend((1..=self.harness.callers.len()).map(|number| (6, "#caller", number)));
            changes.extend((1..=self.harness.sites.len()).map(|number| (3 * number as u32 - 2, "#site", number)));
        }
        // A function that merely took another branch needs another value, and not more set-up.
        let turned_away = matches!(progress, Progress::Short(..)) && seen.finished() && seen.fact("threw").is_none();
        changes.iter_mut().filter(|(_, name, _)| turned_away && *name != "#fill").for_each(|(cost, ..)| *cost += 4);
        let ordered = self.harness.map.iter().filter(|_| trial.chosen("#fill").is_some()).flat_map(|map| &map.ordered);
        changes.extend(ordered.take(4).map(|name| (3, name.as_str(), 1024)));
        let open = changes.into_iter().filter(|(_, name, _)| trial.chosen(name).is_none());
        let mut trials: Vec<_> = open.map(|(cost, name, value)| (cost, trial.with(name, value))).collect();
        // A constructor is to blame if the function was never entered.
        if self.harness.kind == Kind::Native && self.question.experiment.needs_no_constructor() && !turned_away {
            let cost = if seen.points().next().is_none() { 0 } else { 7 };
            trials.push((cost, trial.with("#fill", 1).with("#raw", 1)));
        }
        trials
    }

    /// How unlikely a change at this statement is to lead to a goal.
    fn distance(&self, point: PointId, seen: &Observation, progress: Progress, goals: &[PointId]) -> u32 {
        let Some(map) = &self.harness.map else { return 0 };
        let ran: Vec<_> = seen.points().collect();
        // Where a run fell short, the last thing that it did is the likeliest cause.
        let since = ran.iter().rev().position(|&it| it == point).unwrap_or(ran.len()) as u32;
        let line = map.line(point);
        let between =
            |goal: &PointId| ran.iter().filter(|&&it| (line + 1..=map.line(*goal)).contains(&map.line(it))).count();
        let ahead = goals.iter().filter(|&&goal| map.line(goal) >= line).map(between).min();
        match (progress, ahead) {
            (Progress::Short(last, _), _) if point == last => 0,
            (Progress::Short(last, _), _) if point > last => 20,
            (Progress::Short(..), _) => 4 + since.min(15),
            (Progress::Whole, None) => 20,
            (Progress::Whole, Some(between)) => between.min(19) as u32,
            (_, ahead) => since.min(ahead.map_or(20, |between| between as u32 + 2)),
        }
    }

    /// A trial for each call whose failure could matter.
    fn failures(&self, trial: &Trial, seen: &Observation, goals: &[PointId]) -> Vec<(u32, Trial)> {
        let Some(map) = &self.harness.map else { return Vec::new() };
        if self.harness.kind != Kind::Native {
            let faults = self.harness.trials.iter().filter(|it| it.fault.is_some());
            return faults.map(|it| (1, Trial { fault: it.fault.clone(), ..trial.clone() })).collect();
        }
        let calls: Vec<(PointId, &str, &str)> = seen
            .facts("call")
            .filter_map(|fact| Some((fact.split(' ').next()?.parse().ok()?, fact.split(' ').nth(1)?, fact)))
            .collect();
        let is_named = |api: &str| self.question.api.as_deref() == Some(api);
        let has_named = calls.iter().any(|&(point, api, _)| point == map.target && is_named(api));
        let made = calls.iter().position(|&(point, ..)| point == map.target).unwrap_or(calls.len());
        let matters = |index: usize, point: PointId, api: &str| match self.question.experiment {
            Experiment::StaleError => {
                point == map.target && if has_named { is_named(api) } else { is_really_failed(api) }
            }
            Experiment::EarlyExit => index >= made,
            Experiment::Context => index > made && point != map.target && !undoes(api),
            // The exit that skips a wait may follow a failure. A wait that is refused would make any code race.
            Experiment::InFlight => {
                self.question.flagged && !["Synchronize", "Wait", "Finish", "Record"].iter().any(|it| api.contains(it))
            }
            // The function may then end before whatever stopped it.
            Experiment::Leak => self.question.flagged && index > made && point != map.target && !seen.finished(),
            // With no handle made, any code would misuse it.
            Experiment::Misuse => index < made && !["Create", "Malloc", "Alloc"].iter().any(|it| api.contains(it)),
            _ => false,
        };
        let mut trials = Vec::new();
        for (_, &(point, api, call)) in
            calls.iter().enumerate().filter(|&(index, &(point, api, _))| matters(index, point, api))
        {
            let again = u32::from(!call.ends_with(" 1"));
            let own = u32::from(point == map.target && self.question.experiment == Experiment::EarlyExit);
            let fault = is_really_failed(api).then(|| format!("{api}:1"));
            let goals = if goals.is_empty() { &[END][..] } else { goals };
            let cost = self.distance(point, seen, Progress::Whole, goals) + 3 * (again + own);
            trials.push((cost, Trial { fault, ..trial.with("#fail", call) }));
        }
        trials
    }
}

/// The cost of another whole run. One that leaves early is quicker, and likelier to be what is in question.
fn after_failures(question: &Question) -> u32 {
    if question.experiment == Experiment::EarlyExit { 12 } else { 0 }
}

/// As in `before`, in gpulint_calls.cpp. The harness itself refuses the other calls.
fn is_really_failed(api: &str) -> bool {
    api.starts_with("ucp_") || api.starts_with("cuda") && !api.contains("LastError")
}
