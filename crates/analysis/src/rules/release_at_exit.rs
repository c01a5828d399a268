//! A static object that calls the GPU runtime after main.

use gpulint_ir::Span;

use super::wording::{Wording, rule};
use crate::finding::Finding;

rule!("release-at-exit", Warning, "A static object that calls the GPU runtime after main");

pub(super) fn word(wording: &Wording, release: &str, released: Span) -> Finding {
    wording
        .finding(&RULE, format!("`{}` calls `{release}` from its destructor, after `main` has returned", wording.defect.symbol))
        .label("destroyed at exit, when the runtime may be gone")
        .with(released, "released here")
        .help("allocate it with `new` and never delete it, or release it from a shutdown function that runs before `main` returns")
}
