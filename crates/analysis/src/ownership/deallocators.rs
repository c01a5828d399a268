//! Which functions release a handle that they are given, found upwards from the modelled calls.

use std::sync::OnceLock;

use gpulint_ir::{FileId, FunctionId, Language, RecordId};

use crate::db::Table;
use crate::index::{Index, KeptWrappers, Wrappers};
use crate::mir::{AccessPath, Mir, OpId};
use crate::models::{Position, ResourceId};
use crate::resolve::Typed;
use crate::summary::Summaries;

/// A function that releases many fields of one object is known by the first few.
const MAX_ENTRIES: usize = 4;

/// A call that may release what is in a place.
#[derive(Clone, Copy)]
pub(crate) struct ReleaseSite {
    pub(crate) op: OpId,
    pub(crate) holder: AccessPath,
    pub(crate) resource: ResourceId,
}

/// A place in a function's parameters that it releases.
pub(crate) type Entry = (AccessPath, ResourceId);

pub(crate) struct Deallocators<'a> {
    index: &'a Index<'a>,
    summaries: &'a Summaries<'a>,
    wrappers: OnceLock<Wrappers<Entry>>,
    sites: Table<FunctionId, Vec<ReleaseSite>>,
}

impl<'a> Deallocators<'a> {
    pub(crate) fn new(summaries: &'a Summaries<'a>) -> Deallocators<'a> {
        let (wrappers, sites) = Default::default();
        Deallocators { index: summaries.index, summaries, wrappers, sites }
    }

    pub(crate) fn find(&self, languages: &[Language], kept: &KeptWrappers<Entry>) {
        let (index, models) = (self.index, self.index.resolver.models);
        let seeds = |language| index.using(language, |api| models.releases_tracked(api));
        let found = Wrappers::find(index, languages, kept, seeds, |id, wrappers| self.entries(id, wrappers));
        self.wrappers.get_or_init(|| found);
    }

    fn entries(&self, id: FunctionId, wrappers: &Wrappers<Entry>) -> Vec<Entry> {
        if self.index.resolver.program.function(id).params.is_empty() {
            return Vec::new();
        }
        let (mir, query) = (self.index.mirs.of(id), self.summaries.query());
        let mut entries: Vec<Entry> = Vec::new();
        for site in sites(mir, wrappers) {
            let entry = mir.copied_from(&site.holder, site.op).unwrap_or(site.holder);
            // What releases a field through another function is that object's business, and has many callers.
            let is_direct = mir.ops[site.op].call().is_some_and(|call| call.api.is_some());
            let family = mir.models.resource(site.resource).family();
            if entry.base_local().is_some_and(|local| mir.body.units[0].params.contains(&local))
                && (is_direct || site.holder.last_field().is_none())
                && entries.len() < MAX_ENTRIES
                && entries.iter().all(|known| known.0 != entry)
                && query.summary(mir, 0, entry, family).releases().next().is_some()
            {
                entries.push((entry, site.resource));
            }
        }
        entries
    }

    pub(super) fn wrappers(&self) -> &Wrappers<Entry> {
        self.wrappers.get().expect("the deallocators are found first")
    }

    /// The functions of a file that may release, in order.
    pub(crate) fn releasers_in(&self, file: FileId) -> &[FunctionId] {
        self.wrappers().users_in(file)
    }

    /// Whether it names a release or a wrapper of one. Its body is not read.
    pub(crate) fn may_release(&self, id: FunctionId) -> bool {
        self.wrappers().is_user(id)
    }

    pub(crate) fn releases(&self, id: FunctionId) -> bool {
        self.may_release(id) && !self.sites(self.index.mirs.of(id)).is_empty()
    }

    pub(crate) fn releases_parameter(&self, id: FunctionId) -> bool {
        self.wrappers().of(id).iter().any(|entry| entry.0.is_bare())
    }

    /// The record whose field a function releases: its own, or that of its first parameter.
    pub(crate) fn cleaned_record(&self, id: FunctionId) -> Option<RecordId> {
        let (resolver, function) = (self.index.resolver, self.index.resolver.program.function(id));
        if function.record.is_some() {
            return resolver.record_of_function(id);
        }
        self.wrappers().of(id).iter().find(|entry| entry.0.last_field().is_some())?;
        resolver.inner_record(Typed::new(&function.params.first()?.ty, id.file, &function.scope)?)
    }

    pub(crate) fn sites(&self, mir: &'a Mir<'a>) -> &[ReleaseSite] {
        self.sites.get(mir.id, || sites(mir, self.wrappers()))
    }
}

fn sites<'a>(mir: &'a Mir<'a>, wrappers: &Wrappers<Entry>) -> Vec<ReleaseSite> {
    let mut sites = Vec::new();
    for (op, call) in mir.calls() {
        let site = |holder, resource| ReleaseSite { op, holder, resource };
        if let Some(api) = call.api {
            let mut tracked =
                api.releases.iter().filter(|it| it.1 != Position::None && mir.models.resource(it.0).is_tracked());
            sites.extend(tracked.find_map(|&(id, at)| Some(site(call.given_at(at)?, id))));
        } else if wrappers.has_name(call.name)
            && let Some(&callee) = mir.target(call).certain_functions().iter().find(|&&id| !wrappers.of(id).is_empty())
        {
            let outside = |(entry, id): &Entry| Some(site(mir.place_in_caller(call, (mir.of(callee), 0), entry)?, *id));
            sites.extend(wrappers.of(callee).iter().filter_map(outside));
        }
    }
    sites
}
