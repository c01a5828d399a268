//! Experiments in which handles must grow from N to 2N rounds.

use std::collections::BTreeMap;

use gpulint_trace::{Count, Kind, Place};

use super::{NEVER_RAN, confirmed, handles, inconclusive, not_reproduced};
use crate::question::{Experiment, Question, THREADS};
use crate::run::Observation;
use crate::{Growth, Outcome};

/// The tracer's kind of handle, or `None` for a library's own.
type Counted = Option<Kind>;

#[derive(Clone, Copy, Default)]
struct Total {
    made: u64,
    live: u64,
    lost: u64,
    live_bytes: u64,
    lost_bytes: u64,
}

pub(super) fn judge(question: &Question, seen: &Observation, count: u64) -> Outcome {
    let experiment = question.experiment;
    let census = |label| seen.trace.censuses.iter().find(|census| census.label == label);
    let (Some(start), Some(half), Some(end)) = (census("start"), census("half"), census("end")) else {
        return inconclusive(seen.ending());
    };
    // What a cache keeps may have been made elsewhere.
    let counts = |count: &Count| {
        !is_made_up(&count.place) && (experiment == Experiment::Cache || question.covers(&count.place, &count.callers))
    };
    let mut kinds: BTreeMap<Counted, [Total; 3]> = BTreeMap::new();
    for (index, census) in [start, half, end].into_iter().enumerate() {
        for count in census.counts.iter().filter(|count| counts(count) && count.made > 0) {
            let total = &mut kinds.entry(Some(count.kind)).or_default()[index];
            total.made += count.made;
            total.live += count.live;
            // A tensor goes with its last reference, so one that is live has an owner.
            total.lost += if count.kind == Kind::Tensor { 0 } else { count.lost };
            total.live_bytes += count.bytes;
            total.lost_bytes += count.lost_bytes;
        }
    }
    let own = counted(seen);
    if question.is_mapping {
        kinds.clear();
    }
    if let Some(mut totals) = own {
        for (index, total) in totals.iter_mut().enumerate() {
            total.live_bytes = kinds.values().map(|inside| inside[index].live_bytes).sum();
            total.lost_bytes = total.live_bytes;
        }
        kinds = [(None, totals)].into();
    }
    let untraced = if question.is_mapping { "mapping" } else { "library-handle" };
    let name = |kind: &Counted| kind.map_or(untraced, Kind::name).to_owned();
    let noun = |kind: &Counted| match (kind, &question.api) {
        (Some(kind), _) => kind.noun(),
        (None, _) if question.is_mapping => untraced.into(),
        (None, api) => format!("`{}` handle", api.as_deref().unwrap_or("library")),
    };
    if experiment == Experiment::Cache && seen.fact("watching").is_some() && seen.fact("reached").is_none() {
        return inconclusive(unreached(seen));
    }
    let kept = matches!(experiment, Experiment::Cache | Experiment::RetainedQueue);
    let measure = |total: &Total| if kept { (total.live, total.live_bytes) } else { (total.lost, total.lost_bytes) };
    let rises = |[start, half, end]: [u64; 3]| start < half && half < end;
    let per_round = if experiment == Experiment::Threads { THREADS } else { 1 };
    let rounds = [0, 1, 2].map(|part| (1 + part * count) * per_round);
    let unit = match experiment {
        Experiment::Threads => "threads",
        Experiment::Field => "lifetimes of its owner",
        Experiment::Cache => "fresh keys",
        _ => "calls",
    };

    let rising = kinds.iter().filter(|(_, totals)| rises(totals.map(|total| measure(&total).0)));
    if let Some((kind, totals)) = rising.max_by_key(|(_, totals)| (measure(&totals[2]).1, measure(&totals[2]).0)) {
        if question.is_mapping && seen.fact("mixed").is_some() {
            return inconclusive("mappings pile up, but another line's have the same address, and may be those lost");
        } else if question.opaque && own.is_none() && !kept {
            return inconclusive("its handles pile up inside a library, where an owner cannot be looked for");
        } else if is_pending(seen) {
            return inconclusive("its handles pile up, but so do threads or callbacks that may yet release them");
        }
        let series = totals.map(|total| measure(&total).0);
        let (state, half) = (if kept { "kept" } else { "lost" }, handles(series[1], &noun(kind)));
        let mut outcome =
            confirmed(format!("{half} {state} after {} {unit}, and {} after {}", rounds[1], series[2], rounds[2]));
        let bytes = |index: usize| kinds.values().map(|totals| measure(&totals[index]).1).sum::<u64>();
        outcome.evidence.bytes = Some(bytes(2).saturating_sub(bytes(1)) / (rounds[2] - rounds[1]));
        outcome.evidence.growth = Some(Growth { kind: name(kind), rounds: rounds.into(), handles: series.into() });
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
    let mut outcome = not_reproduced(format!("{} {unit} made {}, and {fate}", rounds[2], handles(made, &noun(kind))));
    let series = totals.map(|total| measure(&total).0);
    outcome.evidence.growth = Some(Growth { kind: name(kind), rounds: rounds.into(), handles: series.into() });
    outcome
}

/// The handles of a library, which the harness counts for itself since the tracer sees only the driver's.
fn counted(seen: &Observation) -> Option<[Total; 3]> {
    let total = |label: &str| {
        let numbers = seen.facts("counted").find_map(|fact| fact.strip_prefix(label))?;
        let numbers: Vec<u64> = numbers.split_whitespace().filter_map(|number| number.parse().ok()).collect();
        let [made, live, lost] = numbers[..] else { return None };
        Some(Total { made, live, lost, ..Total::default() })
    };
    Some([total("start")?, total("half")?, total("end")?]).filter(|totals| totals[2].made > 0)
}

/// Whether more and more threads or callbacks are still at work, and may yet release what they hold.
fn is_pending(seen: &Observation) -> bool {
    let count =
        |label: &str| seen.facts("pending").find_map(|fact| fact.strip_prefix(label)?.trim().parse::<u64>().ok());
    count("end") > count("half")
}

/// Why a run without growth does not clear the code.
fn doubt(question: &Question, seen: &Observation, kind: Counted, [_, half, end]: &[Total; 3]) -> Option<String> {
    if let Some(stub) = seen.fact("escaped").filter(|_| end.live > 0) {
        let what = if seen.fact("sliced").is_some() { "code that the slice leaves out: " } else { "" };
        Some(format!("the handle went to {what}{stub}"))
    } else if matches!(kind, Some(Kind::Texture | Kind::Surface)) && end.live > half.live {
        Some("its handles pile up, but they are small numbers, so an owner cannot be told from chance".into())
    } else if question.is_mapping && end.live > half.live && seen.fact("shared").is_some() {
        Some("its mappings pile up, but at an address that the code has anyway, so their owner cannot be told".into())
    } else if question.experiment == Experiment::Field && end.live > 0 && end.made == half.made && question.flagged {
        Some("the handle is made only once, so it cannot be seen to grow".into())
    } else if end.made == half.made && end.lost > 0 {
        Some("a handle was lost, but the line did not make another, so it cannot be seen to grow".into())
    } else {
        None
    }
}

pub(super) fn made_any(question: &Question, seen: &Observation) -> bool {
    let traced = || seen.trace.sites.iter().any(|site| question.paths_to(site).any(|path| path.made > 0));
    seen.fact("made").is_some() || counted(seen).is_some() || !question.is_mapping && traced()
}

fn unreached(seen: &Observation) -> String {
    match seen.fact("threw") {
        Some(error) => format!("{NEVER_RAN}: the function threw ({error})"),
        None => format!("{NEVER_RAN}, or made no handle that the tracer follows"),
    }
}

/// Whether the harness made these as arguments, and never releases them.
pub(super) fn is_made_up(place: &Place) -> bool {
    let file = place.path.as_deref().and_then(|path| path.file_name()?.to_str()).unwrap_or_default();
    match file {
        "gpulint_slice.h" => false,
        // What a Python harness calls is charged to it, if that has no line of its own.
        "gpulint_harness.py" => false,
        _ => file.starts_with("gpulint_"),
    }
}
