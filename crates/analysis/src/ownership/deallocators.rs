//! Which functions release a handle that they are given, found upwards from the modelled calls.

use std::sync::OnceLock;

use gpulint_ir::{FileId, FunctionId, FunctionKind, Language};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::db::Table;
use crate::index::{Index, Search};
use crate::mir::{AccessPath, Mir, OpId};
use crate::models::{Position, ResourceId};
use crate::resolve::LANGUAGES;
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

pub(crate) struct Deallocators<'a> {
    index: &'a Index<'a>,
    summaries: &'a Summaries<'a>,
    found: OnceLock<Found>,
    releasers: Table<FileId, Vec<FunctionId>>,
}

#[derive(Default)]
struct Found {
    /// The places in each function's parameters that it releases.
    entries: FxHashMap<FunctionId, Vec<(AccessPath, ResourceId)>>,
    names: FxHashSet<&'static str>,
    /// For each language, where a releasing call or one of those functions is named.
    searches: [Search; LANGUAGES.len()],
}

impl<'a> Deallocators<'a> {
    pub(crate) fn new(summaries: &'a Summaries<'a>) -> Deallocators<'a> {
        Deallocators { index: summaries.index, summaries, found: OnceLock::new(), releasers: Table::default() }
    }

    pub(crate) fn find(&self, languages: &[Language]) {
        let (index, models, program) = (self.index, self.index.resolver.models, self.index.resolver.program);
        let mut found = Found::default();
        for &language in languages {
            let mut search = index.using(language, |api| models.releases_tracked(api));
            loop {
                let entries_of = |&id: &FunctionId| {
                    let function = program.function(id);
                    let renames = function.kind == FunctionKind::Initializer && index.mirs.renamed_call(id).is_some();
                    let entries = if function.params.is_empty() { Vec::new() } else { self.entries(id, &found) };
                    Vec::from_iter((renames || !entries.is_empty()).then_some((id, entries)))
                };
                let given = index.tasks.each(&index.functions(&search, |_| true), |id| id.file, entries_of);
                let all = &mut found.searches[language as usize];
                *all = std::mem::take(all).and(search);
                let mut names = Vec::new();
                for (id, entries) in given {
                    let name = program.function(id).name;
                    names.extend(found.entries.insert(id, entries).is_none().then_some(name));
                    found.names.insert(name.as_str());
                }
                if names.is_empty() {
                    break;
                }
                names.sort_unstable();
                names.dedup();
                search = index.candidates(language, &names);
            }
        }
        self.found.get_or_init(|| found);
    }

    fn entries(&self, id: FunctionId, found: &Found) -> Vec<(AccessPath, ResourceId)> {
        let (mir, query) = (self.index.mirs.of(id), self.summaries.query());
        let mut entries: Vec<(AccessPath, ResourceId)> = Vec::new();
        for site in sites(mir, found) {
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

    fn found(&self) -> &Found {
        self.found.get().expect("the deallocators are found first")
    }

    pub(crate) fn search(&self, language: Language) -> &Search {
        &self.found().searches[language as usize]
    }

    /// The functions of a file that may release, in order.
    pub(crate) fn releasers_in(&self, file: FileId) -> &[FunctionId] {
        self.releasers
            .get(file, || self.index.functions_in(self.search(self.index.resolver.program.language(file)), file))
    }

    pub(crate) fn releases(&self, id: FunctionId) -> bool {
        self.releasers_in(id.file).binary_search(&id).is_ok() && !self.sites(self.index.mirs.of(id)).is_empty()
    }

    pub(crate) fn releases_parameter(&self, id: FunctionId) -> bool {
        self.found().entries.get(&id).is_some_and(|entries| entries.iter().any(|entry| entry.0.is_bare()))
    }

    pub(crate) fn sites(&self, mir: &'a Mir<'a>) -> Vec<ReleaseSite> {
        sites(mir, self.found())
    }
}

fn sites<'a>(mir: &'a Mir<'a>, found: &Found) -> Vec<ReleaseSite> {
    let mut sites = Vec::new();
    for (op, call) in mir.calls() {
        let site = |holder, resource| ReleaseSite { op, holder, resource };
        if let Some(api) = call.api {
            let tracked =
                api.releases.iter().filter(|it| it.1 != Position::None && mir.models.resource(it.0).is_tracked());
            sites.extend(tracked.into_iter().find_map(|&(id, at)| Some(site(call.given_at(at)?, id))));
        } else if found.names.contains(call.name) {
            let callee = mir.target(call).certain_functions().iter().find_map(|id| found.entries.get_key_value(id));
            for (&callee, entries) in callee.into_iter() {
                let outside = |(entry, id): &(AccessPath, _)| {
                    Some(site(mir.place_in_caller(call, (mir.of(callee), 0), entry)?, *id))
                };
                sites.extend(entries.iter().filter_map(outside));
            }
        }
    }
    sites
}
