//! A return, throw or jump that skips a handle's release.

use super::wording::{Wording, rule};
use crate::checkers::defect::{Cause, EarlyExit, Loss};
use crate::finding::Finding;

rule!("leak-on-early-exit", Warning, "A return, throw or jump that skips a handle's release");

pub(super) fn word(wording: &Wording, fact: &EarlyExit) -> Finding {
    let leaks = |when: &str| wording.leak(&RULE, format!("{} leaks {when}", wording.handle())).label("made here");
    match *fact {
        EarlyExit::Lost { loss, released } => leaks(&when(wording, &loss))
            .with(loss.branch, parting(&loss))
            .lost(&loss)
            .with(released, "other paths release it here")
            .help(format!("call `{}` on that path too, or {}", wording.release(), wording.owning_advice())),
        EarlyExit::Output { loss, caller } => leaks(&when(wording, &loss))
            .with(loss.branch, parting(&loss))
            .with(loss.at, "the function fails here, with the handle left in its output")
            .with(caller, "this caller takes a failure to mean that there is nothing to release")
            .help(format!("call `{}` before reporting the failure", wording.release())),
        EarlyExit::Construction(loss) => leaks(&when(wording, &loss))
            .with(loss.branch, parting(&loss))
            .with(loss.at, "the constructor throws here, so the destructor never runs")
            .help("make the field an owner, such as a `std::unique_ptr` with a deleter, or catch, release and rethrow"),
        EarlyExit::Object { record, loss, released, by } => {
            let object = wording.described(&format!("`{record}`"));
            wording
                .finding(&RULE, format!("what {object} holds on the GPU leaks {}", when(wording, &loss)))
                .label("made here")
                .with(loss.branch, parting(&loss))
                .lost(&loss)
                .with(released, "other paths release it here")
                .help(format!(
                    "call `{}` on that path too, or {}",
                    released.map_or(by.into(), |at| wording.written(at, by)),
                    wording.owning_advice()
                ))
        }
        EarlyExit::Hook { exit, removed } => wording
            .finding(&RULE, "this hook stays on its module after an early exit")
            .label("added here")
            .with(exit, "the function leaves here, and the hook keeps what it captures")
            .with(removed, "other paths remove it here")
            .help("call `remove` in a `finally` block"),
        EarlyExit::MayRaise { call, released } => leaks("if a later call raises")
            .with(call, "this may raise")
            .with(released, "released here otherwise")
            .help(wording.owning_advice()),
    }
}

fn when(wording: &Wording, loss: &Loss) -> String {
    match (loss.failed, loss.cause) {
        (Some((at, name)), _) if !name.is_empty() => {
            return format!("when a later `{}` fails", wording.written(at, name));
        }
        (_, Cause::FailureExit | Cause::HopelessExit) => "when a later call fails",
        (_, Cause::UnseenException) => "when an exception is caught",
        (_, Cause::Unmatched) => "when no case matches",
        (_, Cause::EarlyExit) => "on an early exit",
        _ => "on some paths",
    }
    .into()
}

fn parting(loss: &Loss) -> &'static str {
    if loss.failed.is_some() { "the failure is noticed here" } else { "the paths part here" }
}
