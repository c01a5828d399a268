//! Verdicts and their evidence. The names here are those of the JSON report, and a promise.

use serde::{Deserialize, Serialize};

/// Ordered by how much each says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Inconclusive,
    NotReproduced,
    /// It showed only in a slice.
    Conditional,
    Confirmed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    Program,
    Function,
    Slice,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Evidence {
    /// What was seen, or why nothing was.
    pub summary: String,
    /// `None` when no code was run.
    pub mode: Option<Mode>,
    pub device: Option<String>,
    pub growth: Option<Growth>,
    /// Lost in each round, or for a host pool asked for.
    pub bytes: Option<u64>,
    /// The call that was made to fail.
    pub forced: Option<String>,
    pub assumptions: Vec<String>,
    /// What came of the other ways of running.
    pub attempts: Vec<String>,
    pub seconds: f64,
    #[serde(skip)]
    pub(crate) on_cuda: bool,
    /// The real code has a path in question that never ran, which a slice's other paths cannot make up for.
    #[serde(skip)]
    pub(crate) is_open: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Growth {
    pub kind: String,
    /// Calls, objects or threads at each count. Empty for a traced program, which has no rounds.
    pub rounds: Vec<u64>,
    pub handles: Vec<u64>,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Inconclusive => "inconclusive",
            Verdict::NotReproduced => "not-reproduced",
            Verdict::Conditional => "conditional",
            Verdict::Confirmed => "confirmed",
        }
    }
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Mode::Program => "program",
            Mode::Function => "function",
            Mode::Slice => "slice",
        }
    }
}

impl Outcome {
    pub(crate) fn new(verdict: Verdict, summary: impl Into<String>) -> Outcome {
        Outcome { verdict, evidence: Evidence { summary: summary.into(), ..Evidence::default() } }
    }

    pub fn not_run(reason: String) -> Outcome {
        Outcome::new(Verdict::Inconclusive, reason)
    }

    /// The first of those that say most, with the others as its attempts.
    pub(crate) fn best(mut tried: Vec<(Mode, Outcome)>) -> Outcome {
        let is_open = tried.iter().any(|(_, outcome)| outcome.evidence.is_open);
        let weight = |&index: &usize| match &tried[index].1 {
            Outcome { verdict: Verdict::NotReproduced, .. } if is_open => (Verdict::Inconclusive, false),
            Outcome { verdict, evidence } => (*verdict, evidence.mode.is_some()),
        };
        let Some(best) = (0..tried.len()).rev().max_by_key(weight) else {
            return Outcome::not_run("no harness of that kind was built".into());
        };
        let (_, mut outcome) = tried.remove(best);
        let attempt = |(mode, other): (Mode, Outcome)| format!("{}: {}", mode.name(), other.evidence.summary);
        outcome.evidence.attempts = tried.into_iter().map(attempt).collect();
        outcome
    }
}
