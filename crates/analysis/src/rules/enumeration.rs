//! `unguarded-enumeration`: threads or parallel tests that can race to list OpenCL devices first.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Found, UNGUARDED_ENUMERATION};
use crate::engine::{Engine, LANGUAGES};
use crate::finding::Finding;
use crate::guards::{Point, Racers};
use crate::models::Role;
use crate::reach::Subject;
use crate::view::Call;

const HELP: &str = "list the devices once under a lock or a once-guard, or before any thread starts";
/// How many racing tests one finding names.
const MAX_TESTS: usize = 60;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    if !found.wants(Subject::Listings) {
        return Vec::new();
    }
    let listings = listings(engine);
    let mut findings = Vec::new();
    let mut by_binary: BTreeMap<(bool, String), Vec<(&Point, &Point)>> = BTreeMap::new();
    for (racers, point, devices) in &listings {
        if let Some(spawn) = racers.spawns.iter().find(|spawn| !has_listed(found, spawn, &listings)) {
            findings.push(finding(found, point, *devices, "threads").with(spawn.span(), "several threads start here"));
        }
        for test in &racers.tests {
            by_binary
                .entry((*devices, test_binary(engine.program.path(test.view.file()))))
                .or_default()
                .push((point, test));
        }
    }
    // One cure serves a whole test binary, so it gets one finding.
    for ((devices, _), racing) in
        by_binary.into_iter().filter(|(_, racing)| racing.iter().any(|(_, test)| test.view.id != racing[0].1.view.id))
    {
        let first = finding(found, racing[0].0, devices, "tests");
        findings.push(racing.iter().take(MAX_TESTS).fold(first, |finding, (_, test)| {
            finding.with(test.span(), "this test gets there, in parallel with the others")
        }));
    }
    found.confined(Subject::Listings, findings)
}

/// A call that lists, what can race to it, and whether it lists devices.
type Listing<'a> = (Racers<'a>, Point<'a>, bool);

pub(super) fn listings<'a>(engine: &Engine<'a>) -> Vec<Listing<'a>> {
    let functions = LANGUAGES.map(|language| engine.functions_at_once(engine.listing(language), |_| true)).concat();
    let listing_in = |&id: &_| {
        let view = &engine.view(id);
        let builds = view.calls().any(|(_, call)| call.name == "build");
        let devices = |call: &Call| call.is(Role::ListsDevices) || builds && call.is(Role::ListingBuilder);
        // The first listing of devices is the one that races. Platforms matter only where there is none.
        let first = view
            .calls()
            .find(|(_, call)| devices(call))
            .or_else(|| view.calls().find(|(_, call)| call.is(Role::ListsPlatforms)));
        Vec::from_iter(first.map(|(op, call)| (Point { view: Arc::clone(view), op }, devices(call))))
    };
    // Listings share most of their callers, so threads that climbed from one each would only wait for each other.
    let climb = |(point, devices): (Point<'a>, bool)| {
        engine.attempt(point.view.file(), || vec![(engine.racers(&point), point, devices)])
    };
    engine.each(&functions, listing_in).into_iter().flat_map(climb).collect()
}

fn finding(found: &Found, point: &Point, devices: bool, who: &str) -> Finding {
    let name = point.view.ops[point.op].call().map_or("", |call| call.name);
    let message = format!(
        "{who} can race to list OpenCL {} first, and some may find none",
        if devices { "devices" } else { "platforms" }
    );
    Finding::new(&UNGUARDED_ENUMERATION, point.span(), name, message)
        .label("no common lock or once-guard")
        .help(HELP)
        .within(found.engine, point.view.id)
        .pedantic_if(!devices)
}

/// Cargo builds a crate's own tests into one program, and each file directly under `tests` into another.
fn test_binary(path: &str) -> String {
    match path.rfind("src/").filter(|&at| at == 0 || path[..at].ends_with('/')) {
        Some(at) => path[..at].to_owned(),
        None => path.to_owned(),
    }
}

/// Whether OpenCL is already up when the threads start.
fn has_listed<'a>(found: &Found<'_, 'a>, spawn: &Point<'a>, listings: &[Listing<'a>]) -> bool {
    let engine = found.engine;
    let before = |point: &Point<'a>| {
        let view = &point.view;
        let given_handle = view.function.params.iter().any(|param| {
            param.ty.base_name().starts_with("cl_") && engine.models.handle_type(param.ty.base_name()).is_some()
        });
        given_handle
            || view.calls().filter(|&(op, _)| op < point.op && view.unit_of(op) == view.unit_of(point.op)).any(
                |(_, call)| {
                    let lists = |callee| {
                        listings.iter().any(|(racers, listing, devices)| {
                            *devices && (listing.view.id == callee || racers.reaching.contains(&callee))
                        })
                    };
                    call.is(Role::ListsDevices)
                        || call.is(Role::ListingBuilder)
                        || call.api.is_none() && engine.target(view, call).functions().iter().copied().any(lists)
                },
            )
    };
    let callers = engine.callers(spawn.view.id).unwrap_or_default();
    before(spawn) || !callers.is_empty() && callers.iter().all(before)
}
