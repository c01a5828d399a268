//! Folding the call stacks of all processes into sites, failures and stale errors.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::growth::{Trend, trend};
use super::places::{Located, locate};
use super::records::{Process, Stack, live};
use super::symbols::Symbols;
use super::timeline::Timeline;
use crate::{CallPath, Census, Failure, Kind, Place, Point, Site, StaleError};

pub(super) struct Found {
    pub(super) sites: Vec<Site>,
    pub(super) failures: Vec<Failure>,
    pub(super) stale_errors: Vec<StaleError>,
    pub(super) censuses: Vec<Census>,
}

pub(super) fn gather(processes: &[Process], timeline: &Timeline, duration: Duration) -> Found {
    let mut symbols = Symbols::default();
    let mut sites = Sites::default();
    let mut errors = Errors::default();
    let mut site_of = FxHashMap::default();
    let mut censuses = Vec::new();
    for process in processes {
        let located: Vec<_> = process.stacks.iter().map(|stack| locate(stack, &mut symbols)).collect();
        errors.add(process, &located);
        censuses.extend(super::census::read(process, &located));
        site_of.insert(&process.table, sites.add(process, &located));
    }
    let mut sites = sites.finish();

    let site_of: Vec<_> = timeline.tables.iter().map(|table| site_of.get(table)).collect();
    for sample in &timeline.samples {
        let mut points = vec![Point { time: sample.time, live: 0, bytes: 0 }; sites.len()];
        for value in &sample.values {
            if let Some(&Some(site)) = site_of[value.table as usize].and_then(|sites| sites.get(value.stack as usize)) {
                points[site].live += value.live;
                points[site].bytes += value.bytes;
            }
        }
        sites.iter_mut().zip(points).for_each(|(site, point)| add_point(site, point));
    }
    for site in &mut sites {
        add_point(site, Point { time: duration, live: site.live, bytes: site.bytes });
    }
    sites.sort_by_key(|site| {
        let size = (site.growing, site.bytes.saturating_add(site.in_flight), site.live, site.made);
        (Reverse(size), site.place.clone(), site.kind)
    });
    Found {
        sites,
        failures: errors.failures.into_values().collect(),
        stale_errors: errors.stale.into_values().collect(),
        censuses,
    }
}

fn add_point(site: &mut Site, point: Point) {
    site.peak = site.peak.max(point.live);
    if site.timeline.last().is_none_or(|last| (last.live, last.bytes) != (point.live, point.bytes)) {
        site.timeline.push(point);
    }
}

#[derive(Default)]
struct Sites {
    index: FxHashMap<(Kind, Vec<Place>), usize>,
    sites: Vec<(Site, Paths)>,
}

/// The handles made and live for each list of callers.
type Paths = BTreeMap<Vec<Place>, (u64, u64)>;

impl Sites {
    /// Gives the site of each of the process's stacks.
    fn add(&mut self, process: &Process, located: &[Located]) -> Vec<Option<usize>> {
        let site_of: Vec<_> = process.stacks.iter().zip(located).map(|(stack, at)| self.add_stack(stack, at)).collect();

        let mut members: FxHashMap<usize, Vec<_>> = FxHashMap::default();
        for ((stack, at), site) in process.stacks.iter().zip(located).zip(&site_of) {
            // A library that loads its kernels as they are first used has only so many.
            if let Some(site) = site.filter(|_| stack.kind != Kind::Module || at.library.is_none()) {
                members.entry(site).or_default().push((&stack.counters, at.library.is_some()));
            }
        }
        let judge = |(site, stacks): (usize, Vec<_>)| (site, trend(self.sites[site].0.kind, &stacks, process.work));
        let trends: Vec<_> = members.into_iter().map(judge).collect();
        // When the memory of a leaked cuBLAS handle shows that its line repeats, its events are leaking too.
        let growing = trends.iter().filter(|(_, trend)| *trend == Trend::Growing);
        let repeating: FxHashSet<_> = growing.map(|&(site, _)| self.sites[site].0.place.clone()).collect();
        for (site, trend) in trends {
            let site = &mut self.sites[site].0;
            site.growing |= trend != Trend::Level && repeating.contains(&site.place);
        }

        let mut live = vec![0u64; self.sites.len()];
        for event in &process.journal {
            if let Some(&Some(site)) = site_of.get(event.stack) {
                live[site] = live[site].saturating_add_signed(if event.release { -1 } else { 1 });
                self.sites[site].0.peak = self.sites[site].0.peak.max(live[site]);
            }
        }
        site_of
    }

    fn add_stack(&mut self, stack: &Stack, at: &Located) -> Option<usize> {
        let counters = &stack.counters;
        let runtimes_own = stack.kind == Kind::Module && at.through_runtime && !stack.api.starts_with("cuda");
        let unused = counters.made == 0 && counters.largest_request == 0;
        if matches!(stack.kind, Kind::Failure | Kind::StaleCheck) || runtimes_own || unused {
            return None;
        }
        let key = match at.place {
            // A template or an inlined function has many names for one line.
            Place { line: Some(_), .. } => vec![Place { function: None, ..at.place.clone() }],
            Place { function: Some(_), .. } => vec![at.place.clone()],
            // In a stripped program this may be inside a static runtime, which all its calls go through.
            _ => [&at.place].into_iter().chain(&at.callers).cloned().collect(),
        };
        let index = *self.index.entry((stack.kind, key)).or_insert(self.sites.len());
        if index == self.sites.len() {
            self.sites.push((empty_site(stack, at), BTreeMap::new()));
        }
        let (site, paths) = &mut self.sites[index];
        site.made += counters.made;
        site.released += counters.released;
        site.torn_down += counters.torn_down;
        site.live += live(counters);
        site.peak = site.peak.max(counters.peak);
        site.bytes += counters.bytes;
        site.orphaned += counters.orphaned;
        site.largest_request = site.largest_request.max(counters.largest_request);
        site.in_flight = site.in_flight.saturating_add(counters.in_flight);
        let path = paths.entry(at.callers.clone()).or_default();
        *path = (path.0 + counters.made, path.1 + live(counters));
        Some(index)
    }

    fn finish(self) -> Vec<Site> {
        let sites = self.sites.into_iter().map(|(mut site, paths)| {
            site.paths = paths.into_iter().map(|(callers, (made, live))| CallPath { callers, made, live }).collect();
            site.paths.sort_by_key(|path| Reverse((path.live, path.made)));
            site
        });
        sites.collect()
    }
}

fn empty_site(stack: &Stack, at: &Located) -> Site {
    Site {
        place: at.place.clone(),
        kind: stack.kind,
        api: stack.api.clone(),
        library: at.library.clone(),
        made: 0,
        released: 0,
        torn_down: 0,
        live: 0,
        peak: 0,
        bytes: 0,
        orphaned: 0,
        largest_request: 0,
        in_flight: 0,
        growing: false,
        paths: Vec::new(),
        timeline: Vec::new(),
    }
}

#[derive(Default)]
struct Errors {
    failures: BTreeMap<(Place, String, i64, Vec<Place>), Failure>,
    /// By the places of the failure and the check.
    stale: BTreeMap<(Place, Place), StaleError>,
}

pub(super) fn failure(process: &Process, located: &[Located], index: usize) -> Option<Failure> {
    let (stack, at) = (process.stacks.get(index)?, located.get(index)?);
    let (place, callers, api) = (at.place.clone(), at.callers.clone(), stack.api.clone());
    let counters = &stack.counters;
    Some(Failure { place, callers, api, code: counters.code, count: counters.made, forced: counters.forced })
}

fn is_harness(path: &std::path::Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"gpulint_"))
}

impl Errors {
    fn add(&mut self, process: &Process, located: &[Located]) {
        let failure = |index| failure(process, located, index);
        for (index, stack) in process.stacks.iter().enumerate().filter(|(_, stack)| stack.counters.made > 0) {
            if stack.kind == Kind::Failure
                && let Some(new) = failure(index)
            {
                // A harness's stand-in for a call has one place, whichever line called it.
                let stands_in = new.code == 0 || new.place.path.as_deref().is_some_and(is_harness);
                let callers = if stands_in { new.callers.clone() } else { Vec::new() };
                let key = (new.place.clone(), new.api.clone(), new.code, callers);
                let all = self.failures.entry(key).or_insert_with(|| Failure { count: 0, forced: 0, ..new.clone() });
                all.count += new.count;
                all.forced += new.forced;
            } else if stack.kind == Kind::StaleCheck
                && let Some(failure) = failure(stack.counters.cause as usize)
            {
                let (check, check_api) = (located[index].place.clone(), stack.api.clone());
                let key = (failure.place.clone(), check.clone());
                self.stale.entry(key).or_insert(StaleError { failure, check, check_api, count: 0 }).count +=
                    stack.counters.made;
            }
        }
    }
}
