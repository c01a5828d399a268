//! A handle acquired over one that is still live.

use super::wording::{Wording, rule};
use crate::checkers::defect::{Overwritten, Rerun};
use crate::finding::Finding;

rule!("overwritten-handle", Warning, "A handle acquired over one that is still live");

pub(super) fn word(wording: &Wording, fact: &Overwritten) -> Finding {
    let (handle, defect) = (wording.handle(), wording.defect);
    match *fact {
        Overwritten::InFunction { released } => wording
            .leak(&RULE, format!("{handle} is acquired again while the earlier one is live"))
            .label(if wording.made() == Some(defect.at) {
                "each round overwrites the one before"
            } else {
                "overwritten here"
            })
            .with(wording.made(), "the earlier one is made here")
            .with(released, "only the last one is released here")
            .help(format!("call `{}` first, or reuse the one that is there", wording.release())),
        Overwritten::Refilled { function, stored, evidence: (rerun, at) } => wording
            .leak(&RULE, format!("{handle} is overwritten when `{function}` runs again"))
            .label("acquired without releasing the one before")
            .with(stored, "stored here")
            .with(at, evidence(rerun))
            .help(match rerun {
                Rerun::FlagNeverSet => "set the flag once it is made".into(),
                _ => format!("call `{}` on the old one first", wording.release()),
            }),
        Overwritten::Assigned { function, release, released } => wording
            .finding(
                &RULE,
                format!("`{function}` takes a new handle into `{}` without releasing the old one", defect.symbol),
            )
            .label("overwritten here")
            .with(released, "the destructor releases it, so the object owns it")
            .help(format!("call `{release}` on the old one first, or swap the two")),
    }
}

fn evidence(rerun: Rerun) -> &'static str {
    match rerun {
        Rerun::KnownLive => "it is known to be live here",
        Rerun::NeighbourReleased => "its neighbour is released first here",
        Rerun::Grows => "this runs again whenever more room is needed",
        Rerun::Constructed => "every object already has one from here",
        Rerun::CalledAgain => "called again from here",
        Rerun::FlagNeverSet => "nothing ever sets this flag",
        Rerun::Const => "a `const` method can be called any number of times",
        Rerun::Setter => "a property can be set any number of times",
        Rerun::Getter => "each call makes a new one, and never asks whether there is one already",
    }
}
