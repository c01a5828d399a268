//! What the rules about queued work word alike.

use super::wording::Wording;
use crate::finding::{Finding, Rule};
use crate::models::Lane;
use crate::queued::Race;

impl Wording<'_, '_> {
    /// "`staging`", or "this memory" when no variable holds it.
    pub(super) fn memory(&self, race: &Race) -> String {
        match race.symbol.as_str() {
            "" if race.is_tensor => "this tensor".into(),
            "" => "this memory".into(),
            symbol => format!("`{symbol}`"),
        }
    }

    /// The work, by the call that queues it as the source spells that.
    pub(super) fn work(&self, race: &Race) -> String {
        match race.api.as_str() {
            "$launch" => "a kernel".into(),
            "" => "queued work".into(),
            api if race.is_tensor => format!("the copy queued by `{api}()`"),
            // A macro that pastes the call's name together stands for many calls.
            api => match self.written(race.source, api) {
                written if written.contains(char::is_lowercase) => format!("the work of `{written}`"),
                _ => format!("the work of `{api}`"),
            },
        }
    }

    /// A finding whose story starts at the queueing call.
    pub(super) fn race(&self, rule: &'static Rule, race: &Race, message: String) -> Finding {
        let queued =
            if race.fills { "the work that fills it is queued here" } else { "the work that uses it is queued here" };
        self.finding(rule, message)
            .with(race.queued, queued)
            .with(race.source, "by this call, which does not wait")
            .with(race.other_wait, "this wait does not cover that work")
    }

    /// How to wait for the work, in its own library's terms.
    pub(super) fn waiting(&self, race: &Race) -> &'static str {
        match race.lane {
            Lane::Stream => "synchronise its stream, or an event recorded after it,",
            Lane::Queue => "wait for the command's event, or for its whole queue,",
            Lane::CommandList => "wait for the command's event, or for the queue that runs its list,",
        }
    }
}
