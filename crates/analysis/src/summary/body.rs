//! Makes a function's summary from the paths that a handle takes through it.

use std::sync::LazyLock;

use gpulint_ir::{End as BlockEnd, UnitId};
use rustc_hash::FxHashSet;

use super::{Bound, Case, Effect, End, Ended, Escape, Flow, Guard, Key, Origin, Query, Release, Subject, Summary};
use crate::bounds;
use crate::exec::{Known, Start};
use crate::mir::{AccessPath, Base, Mir, OpId, Relation, Test};
use crate::models::Family;

/// An object with a handle in it is followed through so many functions in a row that only pass it on. A bare handle
/// is followed through so many long ones.
const MAX_BLIND: u8 = 2;

/// In operations. Once a longer function with no modelled call of its own loses sight of a handle, it is read no further.
const LONGEST_WRAPPER: usize = 60;

static INERT: Summary = Summary { cases: Vec::new() };
static LENT: LazyLock<Summary> = LazyLock::new(|| Summary::of([Effect::Lend]));
static TOO_DEEP: LazyLock<Summary> = LazyLock::new(|| Summary::escaped(Escape::Bound(Bound::Depth)));

impl<'a> Query<'a> {
    /// What a function or closure does with a handle in its parameters, its receiver, a capture or a global.
    pub(crate) fn summary(&self, mir: &'a Mir<'a>, unit: UnitId, entry: AccessPath, family: Family) -> &'a Summary {
        self.under(mir, unit, entry, family, Guard::new())
    }

    /// The same for a caller that knows something of the arguments, as in `finish(block, /* owned */ false)`.
    pub(super) fn guarded_summary(
        &self,
        mir: &'a Mir<'a>,
        unit: UnitId,
        entry: AccessPath,
        family: Family,
        known: &dyn Fn(usize) -> Option<Known>,
    ) -> &'a Summary {
        let general = self.summary(mir, unit, entry, family);
        if general.is_inert() {
            return general;
        }
        let mut guard = self.guard(mir, unit, known);
        guard.retain(|(param, _)| entry.base != Base::Local(*param));
        if guard.is_empty() { general } else { self.under(mir, unit, entry, family, guard) }
    }

    fn under(&self, mir: &'a Mir<'a>, unit: UnitId, entry: AccessPath, family: Family, guard: Guard) -> &'a Summary {
        let entry = AccessPath::new(entry.base).join(entry.steps()).many_if(entry.many);
        let mut key = Key { function: mir.id, unit, entry, many: entry.many, family, guard: guard.clone(), blind: 0 };
        let is_blind = entry.last_field().map_or(is_long(mir), |(_, field)| mir.ops_naming(field).is_empty());
        let outer = self.open_effects.borrow().answering().cloned();
        // A function that calls itself with the same handle does no more than it does anyway.
        if outer.as_ref().is_some_and(|outer| Key { blind: 0, ..outer.clone() } == key) {
            return &INERT;
        }
        let above = outer.map_or(0, |outer| outer.blind);
        key.blind = if is_blind || entry.last_field().is_none() { above + u8::from(is_blind) } else { 0 };
        if key.blind > MAX_BLIND && entry.last_field().is_none() {
            // What is given as constant is only read.
            let is_constant =
                entry.base_local().map(|it| &mir.body.locals[it].ty).is_some_and(|ty| ty.constant && ty.pointers == 1);
            return if mir.resolver.bounds.check(mir.id, bounds::LONG_CALLEES, !is_constant) {
                &TOO_DEEP
            } else {
                &LENT
            };
        }
        let is_too_deep = key.blind > MAX_BLIND;
        self.summaries.kept.effects.get(&self.open_effects, key, || {
            let mir = mir.reread();
            match is_too_deep && passes_on(mir, entry) {
                true => Summary::escaped(Escape::Bound(Bound::Depth)),
                false => self.summarise(mir, unit, entry, family, &guard),
            }
        })
    }

    fn summarise(&self, mir: &'a Mir<'a>, unit: UnitId, entry: AccessPath, family: Family, guard: &Guard) -> Summary {
        // Most callees only borrow, and those need no walk.
        let is_long = is_long(mir);
        let scanned =
            self.scan_until(mir, entry, family, |op| mir.unit_of(op) == unit, |it| is_long && is_lost_sight_of(it));
        if let Some(&escape) = scanned.effects().find(|it| is_long && is_lost_sight_of(it)) {
            return Summary::of([escape]);
        }
        let is_local = |effect: &Effect| match effect {
            Effect::Copy { to, .. } => {
                !is_visible(mir, unit, to) && mir.duty(unit, to, true) == crate::mir::Duty::Local
            }
            effect => matches!(effect, Effect::Use | Effect::Lend),
        };
        if !entry.is_static() && scanned.effects().all(is_local) {
            let is_used =
                |&op: &OpId| self.effect(mir, op, &entry, family).effects().any(|it| matches!(it, Effect::Use));
            let uses = scanned.effects().any(|effect| matches!(effect, Effect::Use))
                && (is_straight(mir, unit)
                    || mir.ops_on(entry.base).iter().filter(|&&op| mir.is_sure(op)).any(is_used));
            let lends = scanned.effects().any(|effect| matches!(effect, Effect::Lend));
            return Summary::of([uses.then_some(Effect::Use), lends.then_some(Effect::Lend)].into_iter().flatten());
        }
        let (start, condition) = (Start::entry(mir, unit), self.assumed(mir, guard));
        let flow =
            self.follow(mir, Subject { unit, start, condition, holders: vec![entry], family, origin: Origin::Given });
        if flow.traces.bounded && flow.releases.is_empty() {
            return Summary::escaped(Escape::Bound(Bound::Paths));
        }
        cases(mir, unit, entry, &flow)
    }
}

fn is_long(mir: &Mir) -> bool {
    mir.ops.len() > LONGEST_WRAPPER && mir.lifetime_calls == 0
}

/// Whether a function hands the object around a handle to other code of the project.
fn passes_on(mir: &Mir, entry: AccessPath) -> bool {
    mir.ops_on(entry.base).iter().map(|&op| &mir.ops[op]).any(|op| {
        op.call().is_none_or(|call| call.api.is_none() && !call.is_vendor)
            && op.inputs().iter().any(|input| matches!(entry.relate(input), Relation::Contains(_)))
    })
}

fn is_lost_sight_of(effect: &Effect) -> bool {
    matches!(effect, Effect::Escape(why) if *why != Escape::Viewed)
}

fn is_straight(mir: &Mir, unit: UnitId) -> bool {
    mir.cfg.last_return(unit) == Some(mir.body.units[unit].entry)
}

/// Whether the caller can see a place once the call is over.
fn is_visible(mir: &Mir, unit: UnitId, place: &AccessPath) -> bool {
    let Base::Local(local) = place.base else { return place.base != Base::Spare };
    let about = &mir.body.locals[local];
    let is_shared = || about.ty.reference || !place.is_bare() && mir.stack_object(local).is_none();
    !mir.is_within(about.unit, unit) || mir.parameter(local).is_some() && is_shared()
}

/// Paths that the caller cannot tell apart are one case, in which what only some of them do is uncertain.
fn cases<'a>(mir: &'a Mir<'a>, unit: UnitId, entry: AccessPath, flow: &Flow) -> Summary {
    let returning = || flow.ends.iter().filter(|ended| !matches!(ended.end, End::Exit(exit) if exit.throws));
    let is_refusal = |ended: &&Ended| !flow.releases.is_empty() && refuses(mir, flow, ended);
    let usual = || returning().filter(|ended| !is_refusal(ended));
    let mut effects = Vec::new();
    effects.extend(flow.uses.iter().any(|&op| mir.is_sure(op)).then_some(Effect::Use));
    effects.extend(flow.doubtful.then_some(Effect::Lend));
    effects.extend(usual().any(|ended| ended.references > 1).then_some(Effect::Retain));
    let mut copied = FxHashSet::from_iter([entry]);
    for alias in usual().filter(|ended| ended.released.is_none()).flat_map(|ended| &ended.aliases) {
        if is_visible(mir, unit, &alias.path) && copied.insert(alias.path) {
            let exact = usual().all(|ended| ended.aliases.iter().any(|it| it.path == alias.path && it.exact));
            let is_key = flow.stores.iter().any(|(store, _, place)| store.is_key && *place == Some(alias.path));
            effects.push(Effect::Copy { to: alias.path, exact, is_key });
        }
    }
    // An owner that the caller can name is its to find, from the copy.
    let is_nameable = |place: &AccessPath| !place.is_static() && copied.contains(place);
    let unnamed = flow.stores.iter().filter(|(_, _, place)| !place.as_ref().is_some_and(is_nameable));
    effects.extend(unnamed.map(|&(store, ..)| Effect::Store(store)));
    let always =
        !flow.traces.bounded && usual().all(|ended| ended.released.is_some() || is_of_other_build(mir, flow, ended));
    let mut told = FxHashSet::default();
    let is_chosen = |release: &&Release| told.insert(release.api.map(|api| &api.name));
    let certain = always && flow.releases.iter().all(|it| it.certain || it.whole && it.api.is_some());
    effects.extend(
        flow.releases.iter().filter(is_chosen).map(|&it| Effect::Release(Release { certain, guard: None, ..it })),
    );
    effects.extend(fate_of_entry(mir, unit, entry, usual()));
    let escapes =
        flow.ends.iter().filter_map(|ended| if let End::Escaped { why, .. } = ended.end { Some(why) } else { None });
    effects.extend(escapes.min_by_key(|why| *why == Escape::Viewed).map(Effect::Escape));
    let mut summary = Summary::of(effects);
    summary.cases.extend(returning().any(|ended| is_refusal(&ended)).then(Case::default));
    summary
}

/// Whether only the preprocessor keeps a path from the release. Such a build has no GPU, and so no handle.
fn is_of_other_build(mir: &Mir, flow: &Flow, ended: &Ended) -> bool {
    let choices = Vec::from_iter(flow.traces.edges(ended.trace).into_iter().filter(|edge| edge.free));
    !ended.stored
        && matches!(ended.end, End::Exit(_))
        && !choices.is_empty()
        && choices.iter().all(|edge| matches!(mir.test(edge.from), Test::Configured(_)))
}

/// Whether the caller's place still holds the handle afterwards.
fn fate_of_entry<'e, 'a>(
    mir: &Mir,
    unit: UnitId,
    entry: AccessPath,
    ends: impl Iterator<Item = &'e Ended>,
) -> Option<Effect> {
    let (mut gone, mut orphaned, mut kept) = (false, false, false);
    for ended in ends.filter(|_| is_visible(mir, unit, &entry)) {
        let is_there = ended.aliases.iter().any(|alias| alias.path == entry);
        match ended.end {
            End::Orphaned(_) if ended.released.is_none() => orphaned = true,
            // The walk stopped early, so the place may yet be given a new handle.
            End::Done if is_there => gone |= !entry.many,
            // Only the callee's own pointer moved on.
            _ if !is_there && ended.stored && ended.exposed => {}
            _ if !is_there => (gone, kept) = (true, kept || ended.parted_at.is_some()),
            // An early return is a failure or a case with nothing to do.
            End::Exit(exit) => kept |= mir.cfg.is_last_return(exit.block),
            _ => {}
        }
    }
    if orphaned && !kept { Some(Effect::Orphan) } else { gone.then_some(Effect::Overwrite { certain: !kept }) }
}

/// Whether a path gives an error code straight after a test of a plain parameter, with the handle still live.
fn refuses(mir: &Mir, flow: &Flow, ended: &Ended) -> bool {
    let (End::Exit(exit), None, false) = (ended.end, ended.released, ended.stored) else { return false };
    let is_code = !mir.function.returns.is_bool() && matches!(ended.result, Some(Known::Int(..=-1 | 1..)));
    let is_early = matches!(mir.body.blocks[exit.block].end, BlockEnd::Return { written: true, .. })
        && !mir.cfg.is_last_return(exit.block);
    let is_on_parameter = || {
        let last = flow.traces.edges(ended.trace).into_iter().rfind(|edge| edge.free);
        last.map(|edge| mir.test(edge.from)).is_some_and(|test| {
            test.is_ordering() && test.paths().all(|path| path.is_bare() && mir.is_from_parameter(&path))
        })
    };
    is_code && is_early && is_on_parameter()
}
