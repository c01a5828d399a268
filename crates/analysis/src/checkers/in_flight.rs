//! Memory that is freed, changed or read while queued work still uses it.

use super::Layers;
use super::defect::{Defect, Fact, Wait};
use super::{harm, unreached};
use crate::heuristics;
use crate::mir::Mir;
use crate::queued::{Doubt, Hazard, Race};

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let mut races = layers.queued.races(mir);
    // One missing wait is one mistake, however many copies it leaves in flight.
    races.sort_by_key(|race| (race.at, race.doubt.is_some(), race.queued));
    races.dedup_by_key(|race| (race.at, race.hazard));
    races.sort_by_key(|race| (race.queued, race.doubt.is_some(), race.at));
    races.dedup_by_key(|race| race.queued);
    let defect = |race: Race| {
        let at = if matches!(race.hazard, Hazard::Ends | Hazard::Unborrows | Hazard::Recycles | Hazard::HandsOver) {
            race.queued
        } else {
            race.at
        };
        let waits = race.doubt.map(|doubt| match doubt {
            Doubt::Pageable => Wait::Pageable,
            Doubt::Conditional => Wait::Conditional,
            Doubt::Uncertain => Wait::Uncertain,
        });
        Defect { waits, ..Defect::within(mir, Fact::InFlight(race), at, race.symbol) }
            // Tests of streams race on purpose, or order their work by flags on the device.
            .waits_if(Wait::Uncertain, || {
                matches!(race.hazard, Hazard::Overtakes | Hazard::NeverForked | Hazard::Recycles)
                    && race.is_tensor
                    && harm::is_test_or_sample(layers, mir.id)
                    && !heuristics::is_sample(layers.program.path(mir.file()))
            })
            .waits_if(Wait::InTestOrSample, || mir.function.attributes.iter().any(|it| it.name == "should_panic"))
            .waits_if(Wait::Unreached, || unreached::is_unreached(layers, mir.id))
    };
    races.into_iter().map(defect).collect()
}
