//! Joining the trace of the user's own program to a finding.

use gpulint_trace::{Failure, Kind, Races, Site, Trace};

use super::{NEVER_RAN, confirmed, errors, handles, inconclusive, not_reproduced, races};
use crate::backend::Backend;
use crate::question::{Experiment, Question, UNTRACED_MAPPING};
use crate::{Growth, Mode, Outcome, Verdict};

/// Handles made at a line that level off say something only if there were this many.
const REPEATED: u64 = 3;

/// The calls whose every use the trace must record.
pub fn watched_calls(question: &Question) -> Option<String> {
    match question.experiment {
        Experiment::Misuse => question.api.clone(),
        Experiment::Race => Some("clGetDeviceIDs".into()),
        _ => None,
    }
}

/// Whether the trace must hold queued work back.
pub fn races_wanted<'q>(questions: impl Iterator<Item = &'q Question>) -> Races {
    questions.map(Question::races).find(|&races| races != Races::Off).unwrap_or_default()
}

pub fn judge_program(question: &Question, trace: &Trace) -> Outcome {
    if let Some(problem) = trace.problems.first() {
        return Outcome::not_run(problem.clone());
    } else if question.is_mapping {
        return Outcome::not_run(format!("{UNTRACED_MAPPING}; leave out the command to run its experiment"));
    }
    let here = |failure: &&Failure| question.covers_call(failure);
    let calls = trace.calls.iter().filter(here).map(|call| call.count).sum::<u64>();
    let failure = trace.failures.iter().filter(here).find(|failure| failure.count > failure.forced);
    let judge = || match (question.experiment, failure) {
        (Experiment::StaleError, _) => stale(question, trace),
        (Experiment::InFlight, _) => races::known_race(question, trace).unwrap_or_else(|| {
            if let Some(doubt) = races::blind_spot(question, trace).filter(|_| question.flagged) {
                inconclusive(doubt)
            } else if races::was_watched(question, trace, &question.lines) && trace.ending.status() < 128 {
                not_reproduced("the line ran with queued work held back, and raced with none")
            } else {
                inconclusive("no race showed, but a trace cannot tell that the line ran; leave out the command")
            }
        }),
        (Experiment::Misuse | Experiment::Copy, Some(failure)) if errors::is_about_handle(failure) => {
            confirmed(errors::told(failure))
        }
        (Experiment::Misuse | Experiment::Copy, Some(failure)) => {
            inconclusive(format!("{}, which does not say that its handle was wrong", errors::told(failure)))
        }
        (Experiment::Misuse, None) if calls > 0 && trace.ending.status() < 128 => {
            not_reproduced(format!("the call ran {calls} times, and the driver accepted each"))
        }
        (Experiment::Race, Some(failure)) if failure.count < calls => {
            confirmed(format!("{} of {calls} listings on this line found no device", failure.count))
        }
        (Experiment::Misuse | Experiment::Race, _) if calls == 0 => inconclusive(NEVER_RAN),
        (Experiment::Misuse, _) => inconclusive("the call ran, and the program died at an unknown place"),
        (Experiment::Leak | Experiment::Message | Experiment::Overwrite | Experiment::Field, _)
        | (Experiment::EarlyExit | Experiment::Threads | Experiment::RetainedQueue | Experiment::Cache, _) => {
            growth(question, trace)
        }
        _ => inconclusive("one run of a program cannot settle this rule; leave out the command to run its experiment"),
    };
    let is_about_releases = matches!(question.experiment, Experiment::Misuse | Experiment::Copy);
    let mut outcome = errors::known_misuse(question, trace).filter(|_| is_about_releases).unwrap_or_else(judge);
    // A trace shows calls, not paths. Only a failure of the call before the reported exit shows that it was taken.
    let failed_there = |it: &Failure| Question::lie_in(&question.exit_lines, &it.place, &it.callers);
    let has_other_paths = question.flagged && question.branches && question.experiment.depends_on_path();
    if outcome.verdict == Verdict::NotReproduced
        && has_other_paths
        && question.experiment != Experiment::StaleError
        && !trace.failures.iter().any(failed_there)
    {
        outcome.verdict = Verdict::Inconclusive;
        outcome.evidence.summary += ", but the run may not have taken the reported path; --fail can force a failure";
    }
    outcome.evidence.mode = Some(Mode::Program);
    outcome.evidence.on_cuda = question.backend == Backend::Cuda;
    outcome.evidence.forced = trace.failures.iter().find(|failure| failure.forced > 0).map(|it| it.api.clone());
    outcome
}

fn stale(question: &Question, trace: &Trace) -> Outcome {
    if let Some(stale) = trace.stale_errors.iter().find(|stale| question.covers_call(&stale.failure)) {
        let line = stale.check.line.map(|line| format!(" on line {line}")).unwrap_or_default();
        confirmed(format!(
            "`{}` failed, and `{}`{line} read its error after later work",
            stale.failure.api, stale.check_api
        ))
    } else if trace.failures.iter().any(|failure| question.covers_call(failure)) {
        not_reproduced("the call failed, and no check after later work read its error")
    } else {
        let api = question.api.as_deref().unwrap_or("API");
        inconclusive(format!("the call never failed; `--fail {api}` makes it"))
    }
}

fn growth(question: &Question, trace: &Trace) -> Outcome {
    let through =
        |site: &Site| question.paths_to(site).fold((0, 0), |(made, live), path| (made + path.made, live + path.live));
    // Handles that go only at exit are kept all the same, but are not told apart by caller.
    let left = |site: &Site| through(site).1 + if through(site).0 == site.made { site.torn_down } else { 0 };
    let sites = trace.sites.iter().filter(|site| through(site).0 > 0 && site.kind != Kind::UnreceivedMessage);
    let grows = |site: &Site| site.state.is_leak() && left(site) >= REPEATED;
    let Some(site) = sites.max_by_key(|site| (grows(site), left(site), site.bytes)) else {
        return inconclusive(match question.experiment {
            Experiment::Cache => {
                "the line made no handle; leave out the command to run the cache's own experiment".into()
            }
            _ => format!("{NEVER_RAN}, or was built without -g"),
        });
    };
    let (made, left) = (handles(through(site).0, &site.kind.noun()), left(site));
    let failed = !trace.failures.is_empty();
    let mut outcome = if grows(site) {
        let mut outcome = confirmed(format!("the line made {made}, and {left} piled up as the program worked"));
        outcome.evidence.bytes = Some(site.bytes / site.live.max(1) * left);
        outcome
    } else if question.experiment == Experiment::EarlyExit && left == 0 && !failed {
        inconclusive(format!("the line made {made}, but no call failed; --fail makes one"))
    } else if left == 0 {
        not_reproduced(format!("the line made {made}, and none is left"))
    } else if through(site).0 >= REPEATED * left {
        not_reproduced(format!("the line made {made}, and those left stay at {left}"))
    } else {
        inconclusive(format!(
            "the line made {made} and {left} remained, but the run did not repeat it enough to show growth"
        ))
    };
    outcome.evidence.growth = Some(Growth { kind: site.kind.name().into(), rounds: Vec::new(), handles: vec![left] });
    outcome
}
