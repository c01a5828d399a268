//! A handle that no path releases or hands on.

use super::wording::{Wording, rule};
use crate::checkers::defect::Unreleased;
use crate::finding::Finding;

rule!("unreleased-handle", Warning, "A handle that no path releases or hands on");

pub(super) fn word(wording: &Wording, fact: &Unreleased) -> Finding {
    let never_released = || wording.leak(&RULE, format!("{} is never released", wording.handle())).label("made here");
    match fact {
        Unreleased::Lost(loss) => {
            let cure = match wording.defect.handle.is_some_and(|handle| handle.resource.lasts_with_context) {
                true => format!(
                    "keep it as long as anything that came from it is in use, and then call `{}`",
                    wording.release()
                ),
                false => format!("call `{}` when it is no longer needed", wording.release()),
            };
            never_released().lost(loss).help(cure)
        }
        Unreleased::NotTakenBack((method, at)) => never_released()
            .with(*at, "this takes it back, and does not release it")
            .help(format!("call `{}` in `{method}`", wording.release())),
        Unreleased::Registered => {
            never_released().help(format!("call `{}` before the memory is freed", wording.release()))
        }
        Unreleased::Borrowed { owner, taken } => never_released()
            .with(*taken, format!("`{owner}` takes it here, and only borrows it"))
            .help(format!("call `{}` once `{owner}` is done with it", wording.release())),
        Unreleased::Hook { run } => wording
            .finding(&RULE, "this hook is never removed, so each call adds another")
            .label("added here")
            .with(*run, "this runs every hook so far, and each keeps what it captures")
            .help("keep the handle, and call `remove` on it in a `finally` block"),
        Unreleased::Forgotten(forgotten) => never_released()
            .with(*forgotten, "this keeps it from being dropped, and nothing takes it over")
            .help("let it be dropped, or keep its raw handle and release that"),
        Unreleased::Unclosed { record, clean_up: (clean_up, defined), loss } => wording
            .finding(
                &RULE,
                format!("what {} holds on the GPU is never released", wording.described(&format!("`{record}`"))),
            )
            .label("made here")
            .lost(loss)
            .with(*defined, "this would release it")
            .help(format!("call `{clean_up}` when it is no longer needed")),
        Unreleased::Object { record, released, loss } => wording
            .finding(
                &RULE,
                format!(
                    "{} is never deleted, so what it holds on the GPU leaks",
                    wording.described(&format!("`{record}`"))
                ),
            )
            .label("made here")
            .lost(loss)
            .with(*released, "only its destructor releases")
            .help("`delete` it, or keep it on the stack or in a `std::unique_ptr`"),
    }
}
