//! The life of a handle in an object that a function keeps for itself.

use super::{Life, Reading};
use crate::exec::Start;
use crate::mir::{AccessPath, Duty, Mir, OpId};
use crate::ownership::Site;
use crate::summary::{Alias, End, Ended, Origin, Query, Subject};

impl<'a> Life<'a> {
    /// The site's holder is a field of a local. The object is followed into every callee, and is lost with its variables.
    pub(crate) fn in_object(query: &Query<'a>, mir: &'a Mir<'a>, site: &Site) -> Life<'a> {
        let unit = mir.unit_of(site.op);
        let subject = Subject {
            unit,
            start: Start::after(mir, site.op),
            condition: site.condition(mir, query.executor()),
            holders: Vec::from_iter(site.holder),
            family: mir.models.resource(site.product.resource).family(),
            origin: Origin::Given,
        };
        let flow = query.follow(mir, subject);
        let is_own = |place: &AccessPath| {
            place.base_local().is_some_and(|local| mir.body.locals[local].unit == unit)
                && !mir.is_from_parameter(place)
                && !place.many
                && site.holder.is_some_and(|holder| holder.steps() == place.steps())
        };
        let is_moved = |&(op, copy): &(OpId, AccessPath)| is_own(&copy) && mir.ops[op].dest() == Some(copy.prefix(0));
        let handed_on = Vec::from_iter(flow.copies.iter().filter(|it| it.1.last_field().is_some() && !is_moved(it)));
        let is_kept_by_callee = flow.stores.iter().any(|it| it.2.is_none());
        let is_lost = |ended: &&Ended| {
            let is_local = |alias: &Alias| {
                handed_on.iter().all(|it| it.1 != alias.path)
                    && (is_own(&alias.path) || mir.duty(unit, &alias.path, true) == Duty::Local)
            };
            // A temporary that points elsewhere may have ended since.
            let has_handed_on = || {
                let blocks = Vec::from_iter(flow.traces.edges(ended.trace).iter().map(|edge| edge.to));
                handed_on
                    .iter()
                    .map(|it| mir.ops[it.0].block)
                    .any(|it| it == mir.ops[site.op].block || blocks.contains(&it))
            };
            ended.released.is_none()
                && matches!(ended.end, End::Exit(_) | End::Scope(_))
                && ended.aliases.iter().all(is_local)
                && !has_handed_on()
        };
        let reading = Reading { query, mir, site, sites: std::slice::from_ref(site), flow: &flow };
        let mut settled = reading.release_blocks();
        settled.extend(handed_on.iter().map(|it| mir.ops[it.0].block));
        let is_followed = flow.ends.iter().all(|it| !matches!(it.end, End::Escaped { .. } | End::WithParent(_)));
        let mut life = Life::unfollowed(mir, site, None);
        (life.releases, life.doubtful) = (flow.releases.clone(), flow.doubtful);
        // What another path does with it shows that the duty is the function's, whatever else is out of sight.
        if !is_kept_by_callee && (is_followed || !settled.is_empty()) {
            life.loss = reading.classify(&Vec::from_iter(flow.ends.iter().filter(is_lost)), &settled);
        }
        life
    }
}
