//! A handle released twice.

use super::wording::{Wording, rule};
use crate::checkers::defect::DoubleRelease;
use crate::finding::Finding;

rule!("double-release", Error, "A handle released twice");

pub(super) fn word(wording: &Wording, fact: &DoubleRelease) -> Finding {
    let symbol = wording.defect.symbol;
    let twice = |noun| wording.finding(&RULE, format!("{} is released twice", wording.described(noun)));
    match *fact {
        DoubleRelease::Twice { noun, first } => twice(noun)
            .label(if first == wording.defect.at { "released again in each round" } else { "released again here" })
            .with(first, "released here")
            .help("remove one release, or set the variable to null after the first"),
        DoubleRelease::BesideOwner { noun, owner } => twice(noun)
            .label("released by hand here")
            .with(owner, "this owns it, and releases it too")
            .help("leave the release to the owner"),
        DoubleRelease::ByHand { release, owner, again } => wording
            .finding(&RULE, format!("`{symbol}` is released by hand, and its owner releases it again"))
            .label("released by hand here")
            .with(owner, "this owns it")
            .with(again, "released again here")
            .help(format!("remove the call to `{release}`, and reset the owner if it must go early")),
        DoubleRelease::Rewrapped { taken } => wording
            .finding(&RULE, format!("what `{symbol}` holds already has an owner, so it is released twice"))
            .label("this releases it, or makes an owner that does")
            .with(taken, "its first owner has it here, and keeps it")
            .help("take the handle out of its first owner, or borrow that owner"),
        DoubleRelease::SecondOwner { record, released } => wording
            .finding(
                &RULE,
                format!("`{symbol}` goes into a new `{record}` while `self` is still dropped, so it is released twice"),
            )
            .label("copied into a second owner here")
            .with(released, "released here when `self` is dropped")
            .help("call `mem::forget(self)` or use `ManuallyDrop` once the handle has moved"),
    }
}
