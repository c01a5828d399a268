//! A handle used after its release.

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
