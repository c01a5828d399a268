//! Folding the call stacks of all processes into sites.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::caches;
use super::places::Located;
use super::records::{Process, Stack, kept, live};
use super::states::{Group, Member, Verdict};
use super::timeline::{Timeline, add_point};
use crate::{Call, CallPath, Kind, Place, Point, Site, State};

#[derive(Default)]
pub(super) struct Sites {
    index: FxHashMap<(Kind, Vec<Place>), usize>,
    entries: Vec<Entry>,
    /// For each process's table, the site of each stack.
    site_of: FxHashMap<PathBuf, Vec<Option<usize>>>,
}

struct Entry {
    site: Site,
    paths: BTreeMap<Vec<Place>, CallPath>,
    retains: BTreeMap<Call, u64>,
}

/// The stacks of one site in one process, by their callers.
type Members<'a> = BTreeMap<&'a [Place], Vec<Member<'a>>>;

impl Sites {
    pub(super) fn add(&mut self, process: &Process, located: &[Located]) {
        let stacks = || process.stacks.iter().zip(located);
        let site_of: Vec<_> = stacks().map(|(stack, at)| self.add_stack(stack, at)).collect();

        // Segments come last, since what is known of tensors decides whether they are judged.
        let mut members: BTreeMap<(bool, usize), Members> = BTreeMap::new();
        for (((stack, at), site), is_segment) in stacks().zip(&site_of).zip(caches::segments(process)) {
            // A library that loads its kernels as they are first used has only so many.
            if let Some(site) = site.filter(|_| stack.kind != Kind::Module || at.library.is_none()) {
                self.entries[site].site.is_cache |= is_segment;
                let member = Member { counters: &stack.counters, by_library: at.library.is_some() };
                members.entry((is_segment, site)).or_default().entry(&at.callers).or_default().push(member);
            }
        }
        self.judge(&members, process);

        for (stack, at) in stacks().filter(|(stack, _)| stack.kind == Kind::Retain && live(&stack.counters) > 0) {
            if let Some(&Some(site)) = site_of.get(stack.counters.origin as usize) {
                *self.entries[site].retains.entry(at.call(stack)).or_default() += live(&stack.counters);
            }
        }
        let mut live = vec![0u64; self.entries.len()];
        for event in &process.journal {
            if let Some(&Some(index)) = site_of.get(event.stack) {
                live[index] = live[index].saturating_add_signed(if event.release { -1 } else { 1 });
                let site = &mut self.entries[index].site;
                site.peak = site.peak.max(live[index]);
            }
        }
        self.site_of.insert(process.table.clone(), site_of);
    }

    fn judge(&mut self, members: &BTreeMap<(bool, usize), Members>, process: &Process) {
        let segments = members.iter().filter(|((is_segment, _), _)| *is_segment).flat_map(|(_, paths)| paths.values());
        let cached: u64 = segments.flatten().map(|member| kept(member.counters).bytes).sum();
        let (work, mostly_unused) = (process.work, cached / 2 > process.peak.tensor_bytes);
        let (mut tensors_rose, mut leaking, mut unproven) = (false, FxHashSet::default(), Vec::new());
        for (&(is_segment, index), paths) in members {
            // They would blame whichever line found the cache empty for what the tensors' own line keeps.
            if is_segment && (tensors_rose || !mostly_unused) {
                continue;
            }
            let entry = &mut self.entries[index];
            let kind = entry.site.kind;
            let judge = |members: &[Member]| Group { kind, members, work }.judge();
            let mut verdicts: Vec<_> = paths.iter().map(|(&callers, members)| (callers, judge(members))).collect();
            // A line may be reached by a different path each time, as from many tests.
            if paths.len() > 1 && !verdicts.iter().any(|(_, verdict)| verdict.state().is_leak()) {
                let whole = judge(&paths.values().flatten().copied().collect::<Vec<_>>());
                if whole.state().is_leak() {
                    verdicts.iter_mut().for_each(|(_, verdict)| *verdict = whole);
                }
            }
            for (callers, verdict) in verdicts {
                entry.raise(callers, verdict);
                tensors_rose |= kind == Kind::Tensor && verdict.state() >= State::Peaked;
                if verdict.state().is_leak() && !is_segment {
                    leaking.insert((entry.site.place.clone(), callers));
                } else if verdict == Verdict::Unproven && !is_segment {
                    unproven.push((index, callers));
                }
            }
        }
        // When the memory of a leaked cuBLAS handle shows that its line repeats, its events are leaking too.
        for (index, callers) in unproven {
            let entry = &mut self.entries[index];
            if leaking.contains(&(entry.site.place.clone(), callers)) {
                entry.raise(callers, Verdict::Growing);
            }
        }
    }

    fn add_stack(&mut self, stack: &Stack, at: &Located) -> Option<usize> {
        let counters = &stack.counters;
        let runtimes_own = stack.kind == Kind::Module && at.through_runtime && !stack.api.starts_with("cuda");
        let unused = counters.made == 0 && counters.largest_request == 0;
        if !stack.kind.is_handle() || runtimes_own || unused {
            return None;
        }
        let key = match at.place {
            // A template or an inlined function has many names for one line.
            Place { line: Some(_), .. } => vec![Place { function: None, ..at.place.clone() }],
            Place { function: Some(_), .. } => vec![at.place.clone()],
            // In a stripped program this may be inside a static runtime, which all its calls go through.
            _ => [&at.place].into_iter().chain(&at.callers).cloned().collect(),
        };
        let index = *self.index.entry((stack.kind, key)).or_insert(self.entries.len());
        if index == self.entries.len() {
            self.entries.push(Entry { site: empty_site(stack, at), paths: BTreeMap::new(), retains: BTreeMap::new() });
        }
        let Entry { site, paths, .. } = &mut self.entries[index];
        site.made += counters.made;
        site.released += counters.released;
        site.torn_down += counters.torn_down;
        site.live += live(counters);
        site.peak = site.peak.max(counters.peak);
        site.bytes += counters.bytes;
        site.peak_bytes = site.peak_bytes.max(counters.peak_bytes);
        site.unreachable += counters.lost;
        site.orphaned += counters.orphaned;
        site.largest_request = site.largest_request.max(counters.largest_request);
        site.in_flight = site.in_flight.saturating_add(counters.in_flight);
        let path = paths.entry(at.callers.clone()).or_default();
        path.made += counters.made;
        path.live += live(counters);
        path.kept += kept(counters).handles;
        path.kept_bytes += kept(counters).bytes;
        if path.kept > 0 {
            path.state = path.state.max(State::Held);
        }
        Some(index)
    }

    pub(super) fn finish(self, timeline: &Timeline, duration: Duration) -> Vec<Site> {
        let mut sites: Vec<_> = self.entries.into_iter().map(Entry::finish).collect();
        let plot = |site: &mut Site, point: Point| {
            site.peak = site.peak.max(point.live);
            site.peak_bytes = site.peak_bytes.max(point.bytes);
            add_point(&mut site.timeline, point);
        };
        let site_of: Vec<_> = timeline.tables.iter().map(|table| self.site_of.get(table)).collect();
        for sample in &timeline.samples {
            let mut points = vec![Point { time: sample.time, live: 0, bytes: 0 }; sites.len()];
            for value in &sample.values {
                if let Some(&Some(site)) = site_of[value.table as usize].and_then(|it| it.get(value.stack as usize)) {
                    points[site].live += value.live;
                    points[site].bytes += value.bytes;
                }
            }
            sites.iter_mut().zip(points).for_each(|(site, point)| plot(site, point));
        }
        for site in &mut sites {
            plot(site, Point { time: duration, live: site.live, bytes: site.bytes });
        }
        sites.sort_by_cached_key(|site| {
            let bytes = if site.state == State::Peaked { site.peak_bytes } else { site.kept().1 };
            let size = (site.state, bytes.saturating_add(site.in_flight), site.live, site.made);
            (Reverse(size), site.place.clone(), site.kind)
        });
        sites
    }
}

impl Entry {
    fn raise(&mut self, callers: &[Place], verdict: Verdict) {
        let state = verdict.state();
        if let Some(path) = self.paths.get_mut(callers).filter(|path| path.kept > 0 || state == State::Peaked) {
            path.state = path.state.max(state);
            self.site.unsearched |= verdict == Verdict::Unsearched;
        }
    }

    fn finish(self) -> Site {
        let mut site = self.site;
        site.paths = self.paths.into_iter().map(|(callers, path)| CallPath { callers, ..path }).collect();
        site.paths.sort_by_key(|path| Reverse((path.state, path.kept, path.made)));
        site.state = site.paths.first().map_or(State::Released, |path| path.state);
        site.unsearched &= site.state == State::Growing;
        site.retains = self.retains.into_iter().collect();
        site.retains.sort_by_key(|&(_, count)| Reverse(count));
        site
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
        peak_bytes: 0,
        state: State::Released,
        unreachable: 0,
        unsearched: false,
        is_cache: false,
        retains: Vec::new(),
        paths: Vec::new(),
        timeline: Vec::new(),
    }
}
