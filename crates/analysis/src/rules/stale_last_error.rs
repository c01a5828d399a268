//! A recovered failure that stays set as the last error.

use gpulint_ir::Language;

use super::wording::{Wording, rule};
use crate::checkers::defect::StaleError;
use crate::finding::Finding;
use crate::fixes::{ApiCall, HandledFailure};

rule!("stale-last-error", Warning, "A recovered failure that stays set as the last error");

pub(super) fn word(wording: &Wording, fact: &StaleError) -> Finding {
    let (call, clear) = (ApiCall { span: wording.defect.at, name: fact.call }, &format!("{}GetLastError", fact.slot));
    let (written, cure) = match wording.defect.language {
        Language::C => (wording.fixer.spell(fact.call, call), format!("(void){}();", wording.fixer.spell(clear, call))),
        _ => (fact.call.into(), format!("{clear}()")),
    };
    let fix = fact.handler.and_then(|(branch, handler)| {
        wording.fixer.clear_last_error(&HandledFailure { function: fact.function, call, clear, branch, handler })
    });
    let message = format!(
        "a failure of `{written}` stays set as the last error, and the next check will blame other code for it"
    );
    Finding { fix, ..wording.finding(&RULE, message) }
        .label("this can fail")
        .with(fact.handled, "the failure is handled here, and not cleared")
        .with(fact.fallback, "this takes over, and its success does not clear it")
        .with(fact.recovered, "this caller gets over the failure")
        .with(fact.victim, "this check reports the old error")
        .help(format!("call `{cure}` once the failure is handled"))
}
