//! Threads or parallel tests that can race to list OpenCL devices first.

use std::collections::BTreeMap;

use gpulint_ir::Language;

use super::Layers;
use super::concurrency::{Racers, racers};
use super::defect::{Defect, Enumeration, Fact, Wait};
use crate::index::Point;
use crate::mir::{Call, Operand};
use crate::models::{Api, Role};

/// How many racing tests one finding names.
const MAX_TESTS: usize = 60;

struct Listing<'a> {
    point: Point<'a>,
    lists_devices: bool,
    racers: Racers<'a>,
}

pub(crate) fn check(layers: Layers<'_>, language: Language) -> Vec<Defect<'_>> {
    let listings = listings(layers, language);
    let mut defects = Vec::new();
    let mut by_binary: BTreeMap<(bool, &str), Vec<(&Listing, &Point)>> = BTreeMap::new();
    for listing in &listings {
        let spawn = listing.racers.spawns.iter().find(|spawn| !has_listed(layers, spawn, &listings));
        defects.extend(spawn.map(|spawn| defect(listing, false, vec![spawn.span()])));
        for test in &listing.racers.tests {
            let binary = test_binary(layers.program.path(test.mir.file()));
            by_binary.entry((listing.lists_devices, binary)).or_default().push((listing, test));
        }
    }
    // One cure serves a whole test binary, so it gets one finding.
    let racing =
        by_binary.into_values().filter(|racing| racing.iter().any(|(_, test)| test.mir.id != racing[0].1.mir.id));
    for racing in racing {
        let mut tests = Vec::from_iter(racing.iter().map(|(_, test)| (test.mir.id, test.span())));
        tests.sort_unstable();
        tests.dedup_by_key(|test| test.0);
        let binary_of = |point: &Point| test_binary(layers.program.path(point.mir.file()));
        let (nearest, _) =
            racing.iter().find(|(listing, test)| binary_of(&listing.point) == binary_of(test)).unwrap_or(&racing[0]);
        defects.push(defect(nearest, true, tests.iter().take(MAX_TESTS).map(|test| test.1).collect()));
    }
    defects
}

fn listings(layers: Layers<'_>, language: Language) -> Vec<Listing<'_>> {
    let functions = layers.index.functions(&layers.index.using(language, Api::lists), |_| true);
    layers.index.tasks.each(
        &functions,
        |id| id.file,
        |&id| {
            let mir = layers.index.mirs.of(id);
            let builds = mir.calls().any(|(_, call)| call.name == "build");
            let lists_devices = |call: &Call| {
                // `cl::Context(CL_DEVICE_TYPE_GPU)` is built at once.
                let is_built =
                    builds && language == Language::Rust || matches!(call.args.first(), Some(Operand::Constant(_)));
                call.is(Role::ListsDevices) || is_built && call.is(Role::ListingBuilder)
            };
            // The first listing of devices is the one that races. Platforms matter only where there is none.
            let first = mir
                .calls()
                .find(|(_, call)| lists_devices(call))
                .or_else(|| mir.calls().find(|it| it.1.is(Role::ListsPlatforms)));
            let listing = |(op, call)| Listing {
                point: Point { mir, op },
                lists_devices: lists_devices(call),
                racers: racers(layers, Point { mir, op }),
            };
            Vec::from_iter(first.map(listing))
        },
    )
}

fn defect<'a>(listing: &Listing<'a>, by_tests: bool, racers: Vec<gpulint_ir::Span>) -> Defect<'a> {
    let (point, lists_devices) = (listing.point, listing.lists_devices);
    let fact = Fact::Enumeration(Enumeration { lists_devices, by_tests, racers });
    Defect::within(point.mir, fact, point.span(), point.call().map_or("", |call| call.name).into())
        .waits_if(Wait::Benign, || !lists_devices)
}

/// Cargo builds a crate's own tests into one program, and each file directly under `tests` into another.
fn test_binary(path: &str) -> &str {
    path.rfind("src/").filter(|&at| at == 0 || path[..at].ends_with('/')).map_or(path, |at| &path[..at])
}

/// Whether OpenCL is already up when the threads start.
fn has_listed<'a>(layers: Layers<'a>, spawn: &Point<'a>, listings: &[Listing<'a>]) -> bool {
    let lists = |callee: &_| {
        listings
            .iter()
            .any(|it| it.lists_devices && (it.point.mir.id == *callee || it.racers.reaching.contains(callee)))
    };
    let before = |&Point { mir, op }: &Point<'a>| {
        let is_handle = |name: &str| name.starts_with("cl_") && layers.models.handle_type(name).is_some();
        let mut earlier = mir.calls().filter(|&(other, _)| other < op && mir.unit_of(other) == mir.unit_of(op));
        mir.function.params.iter().any(|param| is_handle(param.ty.base_name()))
            || earlier.any(|(_, call)| {
                call.is(Role::ListsDevices)
                    || call.is(Role::ListingBuilder)
                    || mir.target(call).functions().iter().any(lists)
            })
    };
    let callers = &layers.index.callers(spawn.mir.id).calls;
    before(spawn) || !callers.is_empty() && callers.iter().all(before)
}
