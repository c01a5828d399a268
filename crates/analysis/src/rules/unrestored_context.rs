//! A device, context, capture or group that is put back on some exits only, or never.

use gpulint_ir::Language;

use super::wording::{Wording, rule};
use crate::checkers::defect::Unrestored;
use crate::finding::Finding;

rule!("unrestored-context", Warning, "A device, context, capture or group that is not put back on every exit");

pub(super) fn word(wording: &Wording, fact: &Unrestored) -> Finding {
    let (state, call) = (fact.state, wording.written(wording.defect.at, fact.api));
    let always = match wording.defect.language {
        Language::C if wording.fixer.is_plain_c(wording.defect.at.file) => "leave through one clean-up label that does",
        Language::C => "do it in a guard's destructor",
        Language::Python => "do it in a `finally` block",
        Language::Rust => "do it in a guard's `Drop`",
    };
    let (message, help) = match fact.left {
        _ if fact.is_unsaved => (
            format!("`{call}` changes the caller's {state}, and this function does not put it back"),
            "ask for the current device first, and select it again on every exit".into(),
        ),
        _ if fact.asked.is_some() => (
            format!("the {state} is asked for only after `{call}` has changed it in a loop"),
            "ask for the current device before the loop, and select it again afterwards".into(),
        ),
        None => (
            format!("nothing in the project ends the {state} that `{call}` starts"),
            "end it once the work that needs it is done".into(),
        ),
        Some(_) => (
            format!("the {state} that `{call}` sets up is left in force on some exits"),
            match fact.restored.and_then(|at| wording.fixer.callee(at)) {
                Some(restore) => format!("call `{restore}` on every exit, or {always}"),
                None => format!("put it back on every exit, or {always}"),
            },
        ),
    };
    let left = if fact.by_callback {
        "an exception from the caller's function leaves it so"
    } else {
        "this exit leaves it so"
    };
    wording
        .finding(&RULE, message)
        .label("the thread's state changes here")
        .with(fact.left, left)
        .with(fact.asked, "this gives the loop's last device, and not the caller's")
        .with(fact.restored, "other paths put it back here")
        .help(help)
}
