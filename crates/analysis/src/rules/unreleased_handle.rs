//! A handle that no path releases or hands on.

use super::wording::{Wording, rule};
use crate::checkers::defect::Unreleased;
use crate::finding::Finding;

rule!("unreleased-handle", Warning, "A handle that no path releases or hands on");

pub(super) fn word(wording: &Wording, fact: &Unreleased) -> Finding {
    let never_released = || wording.leak(&RULE, format!("{} is never released", wording.handle())).label("made here");
    match fact {
        Unreleased::Lost(loss) => {
            never_released().lost(loss).help(format!("call `{}` when it is no longer needed", wording.release()))
        }
        Unreleased::Registered => {
            never_released().help(format!("call `{}` before the memory is freed", wording.release()))
        }
        Unreleased::Borrowed { owner, taken } => never_released()
            .with(*taken, format!("`{owner}` takes it here, and only borrows it"))
            .help(format!("call `{}` once `{owner}` is done with it", wording.release())),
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
