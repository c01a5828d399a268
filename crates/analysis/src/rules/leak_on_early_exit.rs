//! A return, throw or jump that skips a handle's release.

use super::wording::{Wording, rule};
use crate::checkers::defect::{Cause, EarlyExit};
use crate::finding::Finding;

rule!("leak-on-early-exit", Warning, "A return, throw or jump that skips a handle's release");

pub(super) fn word(wording: &Wording, fact: &EarlyExit) -> Finding {
    let leaks = |when: &str| wording.leak(&RULE, format!("{} leaks {when}", wording.handle())).label("made here");
    match *fact {
        EarlyExit::Lost { loss, released } => leaks(when(loss.cause))
            .with(loss.branch, "the paths part here")
            .lost(&loss)
            .with(released, "other paths release it here")
            .help(format!("call `{}` on that path too, or {}", wording.release(), wording.owning_advice())),
        EarlyExit::Output { loss, caller } => leaks(when(loss.cause))
            .with(loss.branch, "the paths part here")
            .with(loss.at, "the function fails here, with the handle left in its output")
            .with(caller, "this caller takes a failure to mean that there is nothing to release")
            .help(format!("call `{}` before reporting the failure", wording.release())),
        EarlyExit::MayRaise { call, released } => leaks("if a later call raises")
            .with(call, "this may raise")
            .with(released, "released here otherwise")
            .help(wording.owning_advice()),
    }
}

fn when(cause: Cause) -> &'static str {
    match cause {
        Cause::FailureExit | Cause::HopelessExit => "when a later call fails",
        Cause::UnseenException => "when an exception is caught",
        Cause::EarlyExit => "on an early exit",
        _ => "on some paths",
    }
}
