//! Verdicts in words.

use gpulint_verify::{Evidence, Mode, Verdict};

use crate::terminal::counted;
use crate::trace::words::size;

/// The JSON report has them all.
const MAX_ASSUMPTIONS: usize = 6;

pub(super) fn evidence(evidence: &Evidence) -> String {
    let mut lines = vec![evidence.summary.clone()];
    let in_rounds = evidence.growth.as_ref().is_some_and(|growth| !growth.rounds.is_empty());
    let bytes = evidence.bytes.filter(|&bytes| bytes > 0);
    lines.extend(bytes.map(|bytes| format!("memory: {}{}", size(bytes), if in_rounds { " each time" } else { "" })));
    lines.extend(evidence.mode.map(|mode| {
        let what = match mode {
            Mode::Program => "the program",
            Mode::Function => "the real function",
            Mode::Slice => "a slice of the function",
        };
        format!("ran: {what}{}", evidence.device.as_ref().map(|device| format!(", on {device}")).unwrap_or_default())
    }));
    lines.extend(evidence.forced.iter().map(|api| format!("forced: a failure of `{api}`")));
    lines.extend(evidence.assumptions.iter().take(MAX_ASSUMPTIONS).map(|assumption| format!("assumed: {assumption}")));
    if let Some(more @ 1..) = evidence.assumptions.len().checked_sub(MAX_ASSUMPTIONS) {
        lines.push(format!("assumed: {more} more, which --format json lists"));
    }
    lines.extend(evidence.attempts.iter().map(|attempt| format!("also tried as a {attempt}")));
    lines.join("\n  ")
}

pub(super) fn summary(verdicts: &[Verdict]) -> String {
    if verdicts.is_empty() {
        return "No findings to verify.".into();
    }
    let count = |verdict| verdicts.iter().filter(|&&other| other == verdict).count();
    let [confirmed, conditional, cleared, open] =
        [Verdict::Confirmed, Verdict::Conditional, Verdict::NotReproduced, Verdict::Inconclusive].map(count);
    let findings = counted(verdicts.len(), "finding");
    format!(
        "Verified {findings}: {confirmed} confirmed, {conditional} conditional, {cleared} not reproduced, {open} inconclusive."
    )
}
