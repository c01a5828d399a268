//! What `gpulint: allow(RULE)` comments in the traced program's source excuse.

use std::collections::BTreeSet;
use std::fs;

use gpulint_ir::FileId;
use gpulint_trace::{Call, Misuse, Place, Race, Site, StaleError, State, Trace};

use crate::diagnostic::Source;
use crate::suppress::{MARKER, Suppressions};
use crate::{decode, files};

/// A run cannot tell which of these a leak is, so any of them excuses it.
const LEAK_RULES: &[&str] = &[
    "unreleased-handle",
    "leak-on-early-exit",
    "overwritten-handle",
    "unreleased-field",
    "thread-local-handle",
    "unbounded-cache",
    "retained-queue",
    "unreceived-message",
];

pub(super) struct Allowed(Suppressions);

pub(super) fn rule(misuse: &Misuse) -> &'static str {
    if misuse.first_release.is_some() { "double-release" } else { "mismatched-release" }
}

/// `check` points at one or another of these, by the kind of race.
fn calls(race: &Race) -> impl Iterator<Item = &Call> {
    [&race.access, &race.queued].into_iter().chain(&race.released)
}

impl Allowed {
    /// Source that is not on this machine, or cannot be read, allows nothing.
    pub(super) fn read(trace: &Trace) -> Self {
        let sites = trace.sites.iter().filter(|site| site.state > State::Released);
        let of_sites = sites.flat_map(|site| {
            let callers = site.worst_paths().flat_map(|path| &path.callers);
            callers.chain([&site.place]).chain(site.retains.iter().map(|(retain, _)| &retain.place))
        });
        let of_misuses = trace.misuses.iter().flat_map(|it| it.release.callers.iter().chain([&it.release.place]));
        let of_errors = trace.stale_errors.iter().flat_map(|it| it.failure.callers.iter().chain([&it.failure.place]));
        let of_races = trace.races.iter().flat_map(calls).flat_map(|it| it.callers.iter().chain([&it.place]));
        let paths: BTreeSet<_> =
            of_sites.chain(of_misuses).chain(of_races).chain(of_errors).filter_map(|it| it.path.as_ref()).collect();

        let mut suppressions = Suppressions::default();
        for path in paths.into_iter().filter(|path| path.is_file()) {
            let Some(language) = files::language_of(path) else { continue };
            let text = fs::read(path).ok().and_then(|bytes| decode::text(bytes).ok());
            if let Some(text) = text.filter(|text| text.contains(MARKER)) {
                let name = path.to_string_lossy().into_owned();
                suppressions.read(FileId(0), &Source::new(name.clone(), name, path.clone(), language, text));
            }
        }
        Self(suppressions)
    }

    fn at(&self, place: &Place, rules: &[&str], whole_file: bool) -> bool {
        let (Some(path), Some(line @ 1..)) = (&place.path, place.line) else { return false };
        self.0.allows(&path.to_string_lossy(), line as usize - 1, rules, whole_file)
    }

    /// `check` points at the call to a wrapper, so a comment there counts. A caller's `allow-file` would cover too much.
    fn on_stack(&self, place: &Place, callers: &[Place], rules: &[&str]) -> bool {
        self.at(place, rules, true) || callers.iter().any(|caller| self.at(caller, rules, false))
    }

    pub(super) fn site(&self, site: &Site) -> bool {
        let by_retains =
            !site.retains.is_empty() && site.retains.iter().all(|(retain, _)| self.at(&retain.place, LEAK_RULES, true));
        site.state > State::Released
            && (by_retains || site.worst_paths().all(|path| self.on_stack(&site.place, &path.callers, LEAK_RULES)))
    }

    pub(super) fn misuse(&self, misuse: &Misuse) -> bool {
        self.on_stack(&misuse.release.place, &misuse.release.callers, &[rule(misuse)])
    }

    pub(super) fn race(&self, race: &Race) -> bool {
        calls(race).any(|call| self.on_stack(&call.place, &call.callers, &[race.hazard.rule()]))
    }

    pub(super) fn stale_error(&self, StaleError { failure, .. }: &StaleError) -> bool {
        self.on_stack(&failure.place, &failure.callers, &["stale-last-error"])
    }
}
