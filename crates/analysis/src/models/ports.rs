//! Libraries that only rename another, as MUSA does CUDA.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Api, Models, Resource, ResourceId, has_prefix};

impl Models {
    /// Copies some resources, with their types and the calls so far, under the names that `prefixes` gives them.
    pub(super) fn port(&mut self, originals: Range<ResourceId>, prefixes: &BTreeMap<String, String>) {
        let renamed = |name: &String| {
            let (old, new) = prefixes.iter().find(|(old, _)| has_prefix(name, old))?;
            Some(format!("{new}{}", &name[old.len()..]))
        };
        let all = |names: &[String]| Vec::from_iter(names.iter().filter_map(renamed));
        let shift = self.resources.len() - originals.start;
        let copy = |it: &Resource| Resource { releases: all(&it.releases), cost: None, ..it.clone() };
        self.resources.extend(Vec::from_iter(self.resources[originals.clone()].iter().map(copy)));
        let types = self.handle_types.iter().filter(|(_, id)| originals.contains(id));
        self.handle_types.extend(Vec::from_iter(types.filter_map(|(name, id)| Some((renamed(name)?, id + shift)))));

        let is_own = |api: &&Api| api.acquires.iter().chain(&api.releases).all(|(id, _)| originals.contains(id));
        let mut calls = Vec::from_iter(self.all().filter(|api| api.is_distinctive()).filter(is_own));
        // Where two calls get one name, as the runtime's and the driver's may, the longer one stands.
        calls.sort_unstable_by_key(|api| (std::cmp::Reverse(api.name.len()), &api.name));
        let ported = |api: &Api| {
            let moved = |pairs: &[_]| pairs.iter().map(|&(id, at)| (id + shift, at)).collect();
            Some(Api {
                name: renamed(&api.name)?,
                acquires: moved(&api.acquires),
                releases: moved(&api.releases),
                frees: api.frees.start + shift..api.frees.end + shift,
                null_if: all(&api.null_if),
                lent_by: all(&api.lent_by),
                ..api.clone()
            })
        };
        for api in Vec::from_iter(calls.into_iter().filter_map(ported)) {
            self.apis.entry(api.name.clone()).or_insert_with(|| vec![api]);
        }
        self.prefixes.extend(prefixes.values().cloned());
    }
}
