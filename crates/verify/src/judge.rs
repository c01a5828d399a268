//! From what runs showed to a verdict. Nothing is confirmed, or cleared, unless the code in question was seen to run.

mod compare;
mod errors;
mod growth;
pub(crate) mod program;
mod races;
mod search;
mod trials;

use crate::backend::Backend;
use crate::harness::Trial;
use crate::question::{Experiment, Question};
use crate::run::{Observation, Runner};
use crate::{Mode, Outcome, Verdict};

const NEVER_RAN: &str = "the line never ran";

pub(crate) fn harness(question: &Question, runner: &Runner, mode: Mode) -> Outcome {
    let judged = match question.experiment {
        Experiment::Race => compare::race(question, runner),
        Experiment::LazyInit => compare::lazy_init(question, runner),
        Experiment::HostPool => compare::host_pool(question, runner),
        _ => trials::judge(question, runner, mode),
    };
    let mut outcome = match judged {
        Ok(outcome) => outcome,
        Err(reason) => return Outcome::not_run(reason),
    };
    // A slice is written from the analysis's own reading of the code, so it repeats that reading's mistakes.
    if mode == Mode::Slice && outcome.verdict == Verdict::Confirmed {
        outcome.verdict = Verdict::Conditional;
    }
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

fn describe(outcome: &mut Outcome, seen: &Observation) {
    let evidence = &mut outcome.evidence;
    evidence.device = seen.fact("device").map(String::from);
    evidence.forced = seen.forced().map(String::from);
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
fn handles(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
