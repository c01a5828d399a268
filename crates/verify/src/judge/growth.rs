//! Experiments in which handles must grow from N to 2N rounds.

use std::collections::BTreeMap;

use gpulint_trace::{Count, Kind};

use super::{NEVER_RAN, confirmed, handles, inconclusive, not_reproduced};
use crate::question::{Experiment, Question, THREADS};
use crate::run::Observation;
use crate::{Growth, Outcome};

#[derive(Clone, Copy, Default)]
struct Total {
    made: u64,
    live: u64,
    lost: u64,
    live_bytes: u64,
    lost_bytes: u64,
}

pub(super) fn judge(question: &Question, seen: &Observation) -> Outcome {
    let experiment = question.experiment;
    let census = |label| seen.trace.censuses.iter().find(|census| census.label == label);
    let (Some(start), Some(half), Some(end)) = (census("start"), census("half"), census("end")) else {
        return inconclusive(seen.ending());
    };
    // What a cache keeps may have been made elsewhere.
    let counts = |count: &Count| {
        !is_made_up(count) && (experiment == Experiment::Cache || question.covers(&count.place, &count.callers))
    };
    let mut kinds: BTreeMap<Kind, [Total; 3]> = BTreeMap::new();
    for (index, census) in [start, half, end].into_iter().enumerate() {
        for count in census.counts.iter().filter(|count| counts(count) && count.made > 0) {
            let total = &mut kinds.entry(count.kind).or_default()[index];
            total.made += count.made;
            total.live += count.live;
            total.lost += count.lost;
            total.live_bytes += count.bytes;
            total.lost_bytes += count.lost_bytes;
        }
    }
    if experiment == Experiment::Cache && seen.fact("watching").is_some() && seen.fact("reached").is_none() {
        return inconclusive(unreached(seen));
    }
    let kept = matches!(experiment, Experiment::Cache | Experiment::RetainedQueue);
    let measure = |total: &Total| if kept { (total.live, total.live_bytes) } else { (total.lost, total.lost_bytes) };
    let rises = |[start, half, end]: [u64; 3]| start < half && half < end;
    let per_round = if experiment == Experiment::Threads { THREADS } else { 1 };
    let rounds = [0, 1, 2].map(|part| (1 + part * experiment.rounds()) * per_round);
    let unit = match experiment {
        Experiment::Threads => "threads",
        Experiment::Field => "lifetimes of its owner",
        Experiment::Cache => "fresh keys",
        _ => "calls",
    };

    let rising = kinds.iter().filter(|(_, totals)| rises(totals.map(|total| measure(&total).0)));
    if let Some((kind, totals)) = rising.max_by_key(|(_, totals)| (measure(&totals[2]).1, measure(&totals[2]).0)) {
        if question.opaque && !question.flagged && !kept {
            return inconclusive("its handles pile up inside a library, where an owner cannot be looked for");
        }
        let series = totals.map(|total| measure(&total).0);
        let (state, half) = (if kept { "kept" } else { "lost" }, handles(series[1], *kind));
        let mut outcome =
            confirmed(format!("{half} {state} after {} {unit}, and {} after {}", rounds[1], series[2], rounds[2]));
        let bytes = |index: usize| kinds.values().map(|totals| measure(&totals[index]).1).sum::<u64>();
        outcome.evidence.bytes = Some(bytes(2).saturating_sub(bytes(1)) / (rounds[2] - rounds[1]));
        outcome.evidence.growth =
            Some(Growth { kind: kind.name().into(), rounds: rounds.into(), handles: series.into() });
        return outcome;
    }
    let Some((kind, totals)) = kinds.iter().max_by_key(|(_, totals)| (totals[2].made, totals[2].live)) else {
        return inconclusive(unreached(seen));
    };
    if let Some(doubt) = kinds.iter().find_map(|(kind, totals)| doubt(question, seen, *kind, totals)) {
        return inconclusive(doubt);
    }
    let Total { made, live, lost, .. } = totals[2];
    let fate = match live {
        0 => "none is left".into(),
        _ if lost == 0 && !kept => format!("the {live} left had an owner"),
        _ => format!("those left stay at {live}"),
    };
    let mut outcome = not_reproduced(format!("{} {unit} made {}, and {fate}", rounds[2], handles(made, *kind)));
    let series = totals.map(|total| measure(&total).0);
    outcome.evidence.growth = Some(Growth { kind: kind.name().into(), rounds: rounds.into(), handles: series.into() });
    outcome
}

/// Why a run without growth does not clear the code.
fn doubt(question: &Question, seen: &Observation, kind: Kind, [_, half, end]: &[Total; 3]) -> Option<String> {
    let forced = seen.trace.failures.iter().any(|failure| failure.forced > 0);
    if let Some(stub) = seen.fact("escaped").filter(|_| end.live > 0) {
        Some(format!("the handle went to code that the slice leaves out: {stub}"))
    } else if matches!(kind, Kind::Texture | Kind::Surface) && end.live > half.live {
        Some("its handles pile up, but they are small numbers, so an owner cannot be told from chance".into())
    } else if question.experiment == Experiment::Field && end.live > 0 && end.made == half.made && question.flagged {
        Some("the handle is made only once, so it cannot be seen to grow".into())
    } else if question.experiment == Experiment::EarlyExit && question.flagged && seen.fact("exited").is_none() {
        // Only a slice knows which exit was taken. In the real function, a forced failure is the best sign.
        (!forced || seen.fact("sliced").is_some()).then(|| "the reported exit was never taken".into())
    } else {
        None
    }
}

fn unreached(seen: &Observation) -> String {
    match seen.fact("threw") {
        Some(error) => format!("{NEVER_RAN}: the function threw ({error})"),
        None => format!("{NEVER_RAN}, or made no handle that the tracer follows"),
    }
}

/// Whether the harness made these as arguments, and never releases them.
fn is_made_up(count: &Count) -> bool {
    let file = count.place.path.as_deref().and_then(|path| path.file_name()?.to_str()).unwrap_or_default();
    let function = count.place.function.as_deref().unwrap_or_default();
    match file {
        "gpulint_slice.h" => false,
        "gpulint_harness.py" => function == "raw_handle",
        _ => file.starts_with("gpulint_"),
    }
}
