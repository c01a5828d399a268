//! Running trials until one confirms, or the paths in question have run, or the search gives out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gpulint_trace::Limit;

use super::search::{Progress, Search};
use super::{describe, errors, growth, inconclusive, not_reproduced, races};
use crate::harness::{Kind, Trial};
use crate::map::{Map, Path, PointId};
use crate::question::{Experiment, Question};
use crate::run::{Observation, Runner};
use crate::{Mode, Outcome, Verdict};

/// The search gives up after this many that got no further. Each costs a process.
const IDLE_TRIALS: usize = 32;
/// The least time that a C-family trial first gets, since smaller arguments may do what it is too slow for.
const FIRST_LIMIT: Duration = Duration::from_secs(10);
/// Once the paths in question have run, the search goes on only up to this many.
const MIN_TRIALS: usize = 8;
/// The most statements from a call that fails to the exit for its own failure.
const OWN_EXIT: usize = 4;
/// For a cache whose code can evict.
const MANY_ROUNDS: u64 = 2048;

struct Trials<'t> {
    question: &'t Question,
    runner: &'t Runner<'t>,
    mode: Mode,
    /// The calls of the function in trials that got to their end.
    paths: BTreeSet<Path>,
    /// What the function returned with nothing made to fail, for each set of arguments.
    results: BTreeMap<Trial, String>,
    /// A trial put back the state that the line changed, and one did not.
    has_restored: bool,
    unrestored: Option<Outcome>,
}

pub(super) fn judge(question: &Question, runner: &Runner, mode: Mode) -> Result<Outcome, String> {
    let mut trials = Trials {
        question,
        runner,
        mode,
        paths: BTreeSet::new(),
        results: BTreeMap::new(),
        has_restored: false,
        unrestored: None,
    };
    let (mut search, started) = (Search::new(question, runner.harness), Instant::now());
    let mut best: Option<((Verdict, Progress, bool), Outcome)> = None;
    let timeout = runner.verifier.settings.timeout;
    let short = if runner.harness.kind == Kind::Native { timeout.min(FIRST_LIMIT.max(timeout / 6)) } else { timeout };
    let searched = || started.elapsed().saturating_sub(runner.linking.get());
    // The trial that got furthest of those cut short. It is given the whole timeout, once.
    let (mut slow, mut was_patient): (Option<(Progress, Trial)>, _) = (None, short == timeout);
    let (mut furthest, mut last_gain) = (Progress::Short(0, 0), 0);
    for number in 1.. {
        let is_late = slow.is_some() && !was_patient && searched() > timeout * 2 / 3 && !search.has_exit_to_try();
        let next = (!is_late && number <= last_gain + IDLE_TRIALS).then(|| search.next()).flatten();
        let limit = if next.is_some() { short } else { timeout };
        let patient = || slow.take().filter(|_| !std::mem::replace(&mut was_patient, true)).map(|(_, trial)| trial);
        let Some(trial) = next.or_else(patient) else { break };
        let seen = match trials.observe(&trial, limit) {
            Ok(seen) => seen,
            Err(reason) if number == 1 => return Err(reason),
            Err(_) => continue,
        };
        let (outcome, progress) = trials.judge(&trial, &seen);
        let mut outcome = trials.against_other_exits(outcome);
        if trials.rounds_to_try(&trial, &seen, &outcome).is_some_and(|it| search.insist(trial.with("#rounds", it))) {
            outcome = inconclusive(outcome.evidence.summary);
        } else if outcome.verdict == Verdict::Confirmed {
            return Ok(trials.after_clean_ups(&trial, outcome));
        }
        if seen.trace.stopped == Some(Limit::Time) && slow.as_ref().is_none_or(|(other, _)| progress > *other) {
            slow = Some((progress, trial.clone()));
        }
        if progress > furthest {
            (furthest, last_gain) = (progress, number - 1);
        }
        search.learn(&trial, &seen, progress, &trials.goals());
        // A trial with a forced failure says more than one without.
        let weight = (outcome.verdict, progress, outcome.evidence.forced.is_some());
        if best.as_ref().is_none_or(|(best, _)| weight > *best) {
            best = Some((weight, outcome));
        }
        let cleared = best.as_ref().is_some_and(|((verdict, ..), _)| *verdict == Verdict::NotReproduced);
        let varies = question.experiment.depends_on_path() || !question.flagged && runner.harness.takes_choices;
        let enough = cleared && (!varies || number >= MIN_TRIALS && question.flagged);
        if enough || searched() > timeout {
            break;
        }
    }
    let (_, outcome) = best.ok_or("there is no call here whose failure the tracer can force")?;
    Ok(trials.with_what_never_ran(outcome))
}

impl Trials<'_> {
    fn map(&self) -> Option<&Map> {
        self.runner.harness.map.as_ref()
    }

    fn observe(&self, trial: &Trial, limit: Duration) -> Result<Observation, String> {
        let watched = self.question.api.as_deref().filter(|_| self.question.experiment == Experiment::Misuse);
        let seen = self.runner.run_for(trial, watched, limit)?;
        // Once the function has run, other arguments may do better.
        let is_slow = seen.trace.stopped == Some(Limit::Time) && limit < self.runner.verifier.settings.timeout;
        seen.obstacle().filter(|_| seen.points().next().is_none() && !is_slow).map_or(Ok(seen), Err)
    }

    /// The statements that the search should head for.
    fn goals(&self) -> Vec<PointId> {
        let Some(map) = self.map() else { return Vec::new() };
        let suspects = map.suspects.iter().filter(|it| !self.paths.iter().any(|path| it.ran_in(path)));
        suspects.map(|it| it.point).chain(map.reported.iter().copied()).collect()
    }

    fn judge(&mut self, trial: &Trial, seen: &Observation) -> (Outcome, Progress) {
        let (question, harness) = (self.question, self.runner.harness);
        let unforced = trial.without_failure();
        let reached = self.map().is_some_and(|map| seen.points().any(|point| point == map.target));
        let mut outcome = match question.experiment {
            Experiment::InFlight => {
                let is_bare = harness.kind == Kind::Native && trial.chosen("#fill").is_none();
                races::in_flight(question, seen, reached, is_bare)
            }
            Experiment::Context => races::unrestored(seen, reached),
            Experiment::StaleError => errors::stale(question, seen, self.results.get(&unforced)),
            Experiment::Misuse => errors::misuse(question, seen, harness.kind == Kind::Native && harness.map.is_some()),
            Experiment::Copy => errors::copy(question, seen),
            Experiment::OutlivesThread => errors::outlives_thread(question, seen),
            Experiment::AtExit => errors::at_exit(question, seen),
            _ => growth::judge(question, seen, self.rounds(trial)),
        };
        if let Some(obstacle) = seen.obstacle() {
            outcome = inconclusive(obstacle);
        }
        if let Some(result) = seen.fact("result").filter(|_| *trial == unforced) {
            self.results.insert(unforced, result.into());
        }
        let paths = self.paths_of(seen, &outcome);
        let ran = seen.points().count();
        let mut progress = if reached { Progress::Broken(ran) } else { Progress::short(self.map(), seen) };
        let unforced_stale = question.experiment == Experiment::StaleError
            && reached
            && seen.finished()
            && *trial == trial.without_failure();
        if outcome.verdict != Verdict::Inconclusive
            || unforced_stale
            || reached
                && seen.finished()
                && seen.forced().is_some()
                && (growth::made_any(question, seen) || question.experiment == Experiment::StaleError)
        {
            progress = Progress::Whole;
        }
        // A wrapper that fails over made-up arguments gives no handle, and any path is then harmless.
        let mut refusals = seen.trace.failures.iter().filter(|it| it.count > it.forced && question.covers_call(it));
        if let Some(refusal) =
            refusals.next().filter(|_| outcome.verdict == Verdict::NotReproduced && self.map().is_some())
            && question.experiment != Experiment::StaleError
        {
            outcome = inconclusive(format!("{}, which made-up arguments may have caused", errors::told(refusal)));
            progress = Progress::Broken(ran);
        }
        let was_clean = outcome.verdict == Verdict::NotReproduced;
        if let Some(doubt) = self.doubt(trial, seen, &paths, outcome.verdict) {
            if outcome.verdict == Verdict::Confirmed {
                progress = Progress::Broken(ran);
            }
            outcome = inconclusive(doubt);
        }
        // A path counts if it held a handle, or else if it is the way out for the line's own failure.
        let target = self.map().map(|map| map.target);
        let counts = |path: &Path| match path.points.iter().rev().position(|&point| Some(point) == target) {
            _ if question.experiment == Experiment::Misuse => was_clean,
            Some(later) => {
                was_clean
                    || seen.forced().is_some()
                        && seen.finished()
                        && later <= OWN_EXIT
                        && !growth::made_any(question, seen)
            }
            None => false,
        };
        self.paths.extend(paths.into_iter().filter(counts));
        describe(&mut outcome, seen);
        outcome.evidence.assumptions.extend(harness.choices_in_words(trial));
        (outcome, progress)
    }

    /// A function that never puts the state back may be meant to leave that to its caller, unless it is flagged.
    fn against_other_exits(&mut self, mut outcome: Outcome) -> Outcome {
        if self.question.experiment != Experiment::Context || self.question.flagged {
            return outcome;
        }
        self.has_restored |= outcome.verdict == Verdict::NotReproduced;
        if outcome.verdict == Verdict::Confirmed {
            self.unrestored = Some(outcome.clone());
            outcome.verdict = Verdict::Inconclusive;
            outcome.evidence.summary += ", but no run put it back, so that may be its caller's job";
        }
        self.unrestored.take_if(|_| self.has_restored).unwrap_or(outcome)
    }

    fn paths_of(&self, seen: &Observation, outcome: &Outcome) -> Vec<Path> {
        let Some(map) = self.map().filter(|_| self.runner.harness.kind == Kind::RustDriver) else {
            return seen.paths();
        };
        // Rust has no probes. A failure that was forced leaves by the next exit, and a plain run is taken to the last.
        let forced = seen.trace.failures.iter().filter(|it| it.forced > 0);
        let places = forced.flat_map(|it| std::iter::once(&it.place).chain(&it.callers));
        let own =
            places.filter(|it| it.path.as_deref().is_some_and(|path| path.ends_with(&self.question.lines[0].path)));
        let failed = own.filter_map(|it| it.line).find(|&line| map.point(line).is_some());
        let exits = || map.suspects.iter().map(|it| it.point).chain(map.reported.iter().copied());
        let points = match failed {
            Some(line) => {
                let mut onward: Vec<_> = exits().filter(|&it| it >= line).collect();
                onward.sort_unstable();
                // The branch that tests the status, and the exit itself.
                onward.retain(|&it| it <= line + 2);
                [vec![map.target, line], onward].concat()
            }
            None if outcome.verdict == Verdict::Inconclusive => return Vec::new(),
            None if self.question.branches => vec![map.target, crate::map::END],
            None => map.points.iter().map(|it| it.id).chain([crate::map::END]).collect(),
        };
        vec![Path { points, threw: seen.fact("threw").is_some() }]
    }

    /// Why what a trial showed is no verdict on the finding.
    fn doubt(&self, trial: &Trial, seen: &Observation, paths: &[Path], verdict: Verdict) -> Option<String> {
        let (question, experiment) = (self.question, self.question.experiment);
        if self.mode == Mode::Slice {
            let missed = experiment == Experiment::EarlyExit && question.flagged && seen.fact("exited").is_none();
            return (verdict == Verdict::NotReproduced && missed).then(|| "the reported exit was never taken".into());
        }
        let whole_life = matches!(experiment, Experiment::Field | Experiment::Overwrite)
            || experiment == Experiment::Leak && question.flagged;
        // What a constructor sets may decide whether the function releases the handle.
        let is_plain =
            |map: &Map| map.is_only_lent || question.flagged && (seen.forced().is_some() || !map.has_release());
        let rests_on_fields = !self.map().is_some_and(is_plain);
        match (verdict, self.map()) {
            (Verdict::Confirmed, _) if trial.chosen("#raw").is_some() && rests_on_fields => {
                Some("handles were lost, but only with an object whose constructor had not run".into())
            }
            (Verdict::Confirmed, map) if whole_life => {
                let failed = seen.trace.failures.iter().any(|it| it.count > it.forced);
                let returned = |path: &Path| experiment != Experiment::Leak && !failed && !path.threw;
                let is_past_saving = |map: &Map| experiment == Experiment::Leak && map.is_only_lent;
                let complete = map.is_none_or(|map| {
                    is_past_saving(map) || paths.iter().any(|path| map.is_complete(path) || returned(path))
                });
                // An owner is destroyed only if nothing throws first.
                let thrown = seen.fact("threw").filter(|_| experiment != Experiment::Leak || map.is_none());
                (!complete || thrown.is_some()).then(|| {
                    let why = seen.fact("threw").map(|it| format!(" ({it})")).unwrap_or_default();
                    format!("handles were lost, but only as the code left early{why}, which made-up arguments may have caused")
                })
            }
            (Verdict::NotReproduced, _) if experiment == Experiment::Leak && seen.forced().is_some() => {
                Some("the function got to its end only with a call made to fail".into())
            }
            (Verdict::NotReproduced, map)
                if question.flagged && (experiment.depends_on_path() || experiment == Experiment::Leak) =>
            {
                let is_reported = |map: &Map| paths.iter().any(|path| map.is_reported(path, experiment));
                let ran = map.map_or(!question.branches || experiment == Experiment::Leak, is_reported);
                (!ran).then(|| {
                    "the line ran, but the reported path was never taken; try `gpulint verify -- COMMAND`".into()
                })
            }
            _ => None,
        }
    }

    fn rounds(&self, trial: &Trial) -> u64 {
        trial.chosen("#rounds").and_then(|it| it.parse().ok()).unwrap_or(self.question.experiment.rounds())
    }

    /// Fewer, where the trial reached a limit, or more, where a cache may evict later.
    fn rounds_to_try(&self, trial: &Trial, seen: &Observation, outcome: &Outcome) -> Option<u64> {
        let rounds = Some(self.rounds(trial)).filter(|_| self.runner.harness.takes_choices)?;
        let is_full = seen.trace.stopped.is_some();
        if self.question.evicts {
            (outcome.verdict == Verdict::Confirmed && rounds < MANY_ROUNDS).then_some(MANY_ROUNDS)
        } else {
            (is_full && rounds > 1 && !seen.trace.censuses.is_empty()).then(|| rounds.div_ceil(8))
        }
    }

    /// A loss is confirmed only if it stays with each function that could be the clean-up.
    fn after_clean_ups(&mut self, trial: &Trial, mut outcome: Outcome) -> Outcome {
        let (question, harness) = (self.question, self.runner.harness);
        for (name, number) in harness.clean_ups.iter().zip(1..) {
            let trial = trial.with("#cleanup", number);
            let Ok(seen) = self.observe(&trial, self.runner.verifier.settings.timeout) else { continue };
            let (mut other, _) = self.judge(&trial, &seen);
            match other.verdict {
                Verdict::NotReproduced => {
                    let summary = format!("once `{name}` is called, {}", other.evidence.summary);
                    // The finding is then about that call not being made, which no harness can tell.
                    let verdict =
                        if harness.has_own_clean_up && question.flagged { inconclusive } else { not_reproduced };
                    other.verdict = verdict(String::new()).verdict;
                    other.evidence.summary = summary;
                    return other;
                }
                Verdict::Confirmed => {
                    outcome.evidence.assumptions.push(format!("calling `{name}` makes no difference"))
                }
                _ => {
                    outcome.evidence.assumptions.push(format!("`{name}`, which could not be run, is not the clean-up"))
                }
            }
        }
        let eviction = question.evicts.then_some("its code can evict, and may do so at a size that was not reached");
        if let Some(caveat) = harness.caveat.as_deref().or(eviction) {
            outcome.verdict = Verdict::Inconclusive;
            outcome.evidence.summary += &format!(", but {caveat}");
        }
        outcome
    }

    fn with_what_never_ran(&self, mut outcome: Outcome) -> Outcome {
        let Some(map) = self.map().filter(|_| outcome.verdict == Verdict::NotReproduced) else { return outcome };
        let listed = |points: &mut dyn Iterator<Item = PointId>| {
            let lines: BTreeSet<_> = points.map(|point| map.line(point)).collect();
            let words: Vec<_> = lines.iter().take(12).map(u32::to_string).collect();
            let more = if lines.len() > words.len() { " and more" } else { "" };
            (!words.is_empty())
                .then(|| format!("line{} {}{more}", if words.len() > 1 { "s" } else { "" }, words.join(", ")))
        };
        let suspects = map.suspects.iter().filter(|it| !self.paths.iter().any(|path| it.ran_in(path)));
        let unrun = map.points.iter().map(|it| it.id).filter(|id| !self.paths.iter().any(|it| it.points.contains(id)));
        if let Some(lines) = listed(&mut suspects.map(|it| it.point)) {
            outcome.verdict = Verdict::Inconclusive;
            outcome.evidence.is_open = true;
            outcome.evidence.summary +=
                &format!(", but no run took the path through {lines}; try `gpulint verify -- COMMAND`");
        } else if let Some(lines) = listed(&mut { unrun }).filter(|_| self.runner.harness.kind != Kind::RustDriver) {
            outcome.evidence.assumptions.push(format!("what never ran does not matter: {lines}"));
        }
        outcome
    }
}
