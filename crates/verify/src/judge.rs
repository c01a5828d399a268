//! From what runs showed to a verdict. Nothing is confirmed, or cleared, unless the code in question was seen to run.

mod compare;
mod errors;
mod growth;
pub(crate) mod program;

use gpulint_trace::Kind;

use crate::harness::Trial;
use crate::question::{Backend, Experiment, Question};
use crate::run::{Observation, Runner};
use crate::{Mode, Outcome, Verdict};

const NEVER_RAN: &str = "the line never ran";

pub(crate) fn harness(question: &Question, runner: &Runner, mode: Mode) -> Outcome {
    let judged = match question.experiment {
        Experiment::Race => compare::race(question, runner),
        Experiment::LazyInit => compare::lazy_init(question, runner),
        Experiment::HostPool => compare::host_pool(question, runner),
        _ => trials(question, runner),
    };
    let mut outcome = match judged {
        Ok(outcome) => outcome,
        Err(reason) => return Outcome::not_run(reason),
    };
    outcome.evidence.mode = Some(mode);
    outcome.evidence.on_cuda = question.backend == Backend::Cuda;
    outcome.evidence.assumptions.splice(0..0, runner.harness.assumptions.iter().cloned());
    outcome
}

/// Fails if the harness could not get as far as the code under test.
fn observe(runner: &Runner, trial: &Trial, watched: Option<&str>) -> Result<Observation, String> {
    let seen = runner.run(trial, watched)?;
    seen.obstacle().map_or(Ok(seen), Err)
}

/// Runs trials until one confirms, or no other could.
fn trials(question: &Question, runner: &Runner) -> Result<Outcome, String> {
    let mut best: Result<Outcome, String> = Err("there is no call here whose failure the tracer can force".into());
    let watched = question.api.as_deref().filter(|_| question.experiment == Experiment::Misuse);
    for (number, trial) in runner.harness.trials.iter().enumerate() {
        let seen = match observe(runner, trial, watched) {
            Ok(seen) => seen,
            Err(reason) if number == 0 => return Err(reason),
            Err(_) => continue,
        };
        let mut outcome = match question.experiment {
            Experiment::StaleError => errors::stale(question, &seen),
            Experiment::Misuse => errors::misuse(question, &seen),
            Experiment::Copy => errors::copy(question, &seen),
            Experiment::OutlivesThread => errors::outlives_thread(question, &seen),
            Experiment::AtExit => errors::at_exit(question, &seen),
            _ => growth::judge(question, &seen),
        };
        describe(&mut outcome, &seen);
        let verdict = outcome.verdict;
        // A trial with a forced failure says more than one without.
        let weight = |outcome: &Outcome| (outcome.verdict, outcome.evidence.forced.is_some());
        if best.as_ref().map_or(true, |best| weight(&outcome) > weight(best)) {
            best = Ok(outcome);
        }
        let cleared = verdict == Verdict::NotReproduced && !question.experiment.depends_on_path();
        if verdict == Verdict::Confirmed || cleared || seen.trace.stopped.is_some() {
            break;
        }
    }
    best
}

fn describe(outcome: &mut Outcome, seen: &Observation) {
    let evidence = &mut outcome.evidence;
    evidence.device = seen.fact("device").map(String::from);
    evidence.forced = seen.trace.failures.iter().find(|failure| failure.forced > 0).map(|failure| failure.api.clone());
    evidence.assumptions.extend(seen.facts("assumed").map(String::from));
}

fn confirmed(summary: impl Into<String>) -> Outcome {
    Outcome::new(Verdict::Confirmed, summary)
}

fn not_reproduced(summary: impl Into<String>) -> Outcome {
    Outcome::new(Verdict::NotReproduced, summary)
}

fn inconclusive(summary: impl Into<String>) -> Outcome {
    Outcome::new(Verdict::Inconclusive, summary)
}

/// `1 stream`, `8 device allocations`.
fn handles(count: u64, kind: Kind) -> String {
    format!("{count} {}{}", kind.noun(), if count == 1 { "" } else { "s" })
}
