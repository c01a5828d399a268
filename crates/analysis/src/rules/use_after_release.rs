//! A handle used after its release.

use gpulint_ir::{Name, Span};

use super::wording::{Wording, rule};
use crate::checkers::defect::UseAfterRelease;
use crate::finding::Finding;

rule!("use-after-release", Error, "A handle used after its release");

pub(super) fn word(wording: &Wording, &UseAfterRelease { noun, released, with_context }: &UseAfterRelease) -> Finding {
    let handle = wording.described(noun);
    match with_context {
        true => wording
            .finding(&RULE, format!("{handle} is released after its context"))
            .label("it is already gone here")
            .with(released, "its context is destroyed here")
            .help("destroy the context last"),
        false => wording
            .finding(&RULE, format!("{handle} is used after its release"))
            .label("used here")
            .with(released, "released here")
            .help("release it after its last use"),
    }
}

pub(super) fn parent(wording: &Wording, parent: Name, ended: Span, is_declared: bool) -> Finding {
    let child = wording.defect.symbol;
    let finding = wording
        .finding(&RULE, format!("{} outlives `{parent}`, which it needs", wording.handle()))
        .label(format!("made from `{parent}` here"));
    match is_declared {
        true => finding
            .with(ended, "declared later, so it is destroyed first")
            .help(format!("declare `{parent}` before `{child}`")),
        false => finding
            .with(ended, format!("`{parent}` is destroyed here"))
            .help(format!("keep `{parent}` until the {} is destroyed", wording.noun())),
    }
}

pub(super) fn dangling(wording: &Wording, made: Span, taken: Span, ended: Option<Span>) -> Finding {
    let owner = wording.defect.symbol;
    let owner = if owner.is_empty() { "a temporary".into() } else { format!("`{owner}`") };
    wording
        .finding(&RULE, format!("the address of {owner} outlives it"))
        .label("the address goes on from here")
        .with(taken, "taken here, and it keeps nothing alive")
        .with(made, "this frees itself when its last reference goes")
        .with(ended, "the last reference goes here")
        .help("keep the object itself for as long as its address is in use")
}
