//! A type that releases in its destructor and can be copied.

use gpulint_ir::{Language, Name, Span};

use super::wording::{Wording, rule};
use crate::finding::Finding;

rule!("copyable-owner", Error, "A type that releases in its destructor and can be copied");

pub(super) fn word(wording: &Wording, field: Name, released: Span, copied: Option<Span>) -> Finding {
    wording
        .finding(
            &RULE,
            format!("`{}` releases `{field}` when it is destroyed, and can be copied", wording.defect.symbol),
        )
        .label("each copy releases the same handle")
        .with(released, "released here")
        .with(copied, "copied here")
        .help(match wording.defect.language {
            Language::Rust => "remove `Clone`, or write one that retains or duplicates the handle",
            _ => "delete the copy constructor and copy assignment, and add moves that empty the source",
        })
}
