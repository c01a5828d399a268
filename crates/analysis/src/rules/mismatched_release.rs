//! Memory released by the wrong family of call.

use super::wording::{Wording, rule};
use crate::checkers::defect::Mismatch;
use crate::finding::Finding;
use crate::fixes::{ApiCall, WrongRelease};

rule!("mismatched-release", Error, "Memory released by the wrong family of call");

pub(super) fn word(wording: &Wording, fact: &Mismatch) -> Finding {
    let defect = wording.defect;
    let mismatch = |what: String, allocator: &str, used: &str| {
        wording
            .finding(&RULE, format!("{what} comes from `{allocator}` and is released with `{used}`"))
            .label("released here")
    };
    match *fact {
        Mismatch::Host { made, allocator, right, used } => mismatch(wording.described("host memory"), allocator, used)
            .with(made, "made here")
            .help(format!("use `{right}`")),
        Mismatch::Gpu { function, used } => {
            let fix = defect.handle.and_then(|handle| {
                let (release, made) =
                    (ApiCall { span: defect.at, name: used }, ApiCall { span: handle.made, name: handle.origin });
                wording.fixer.swap_release(&WrongRelease { function, release, made, right: handle.release })
            });
            let allocator = defect.handle.map(|handle| wording.written(handle.made, handle.origin)).unwrap_or_default();
            Finding { fix, ..mismatch(wording.handle(), &allocator, &wording.written(defect.at, used)) }
                .with(wording.made(), "made here")
                .help(format!("use `{}`", wording.release()))
        }
    }
}
