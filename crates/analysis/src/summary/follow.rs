//! Follows one handle along a function's paths: where it is, and what state it is in.
//!
//! ```text
//!             retain, or release with references to spare
//!                ┌────┐
//!                ▼    │   last release               release or use
//! acquired ───▶  live ┴──────────────────▶ released ────────────────▶ misuse
//!                │  │
//!                │  └─ goes out of sight, or past a bound ──▶ unknown
//!                └─ its last place is overwritten or ends ──▶ lost, unless an owner or the caller has it
//! ```
//!
//! The state belongs to the value, so every alias sees it. Acquisitions, summaries and misuses all use this walk.

use gpulint_ir::{BlockId, LocalId, LoopId, Span, UnitId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::transfer::{Asked, carried};
use super::{Alias, Bound, Case, Effect, End, Ended, Escape, Flow, Misuse, Query, Release, Summary};
use crate::exec::{Checker, Edge, Exit, PathCondition, Start, Terms, Trace, Walk};
use crate::mir::{AccessPath, Base, Call, Duty, Mir, OpId, OpKind, Operand, Relation, Step, Store, Subscript, Test};
use crate::models::{Api, Family, ResourceId};

const MAX_ALIASES: usize = 12;
/// Retains in a loop stop counting here.
const MAX_REFERENCES: u8 = 4;

/// The handle to follow.
pub(crate) struct Subject<'a> {
    pub(crate) unit: UnitId,
    pub(crate) start: Start,
    pub(crate) condition: PathCondition,
    pub(crate) holders: Vec<AccessPath>,
    pub(crate) family: Family,
    pub(crate) origin: Origin<'a>,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// The function acquires it here.
    Acquired { op: OpId, resource: ResourceId, maker: Option<&'a Api>, parent: Option<AccessPath> },
    /// The caller gives it. The object that holds it is followed into every callee.
    Given,
    /// The function comes by it in some other way.
    Found,
}

#[derive(Clone, PartialEq)]
struct State {
    aliases: SmallVec<[Alias; 2]>,
    phase: Phase,
    stored: bool,
    exposed: bool,
    parted_at: Option<OpId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Live {
        references: u8,
    },
    /// By its position in [`Flow::releases`].
    Released(usize),
}

struct Follower<'q, 'a> {
    query: &'q Query<'a>,
    mir: &'a Mir<'a>,
    terms: &'a Terms,
    unit: UnitId,
    family: Family,
    origin: Origin<'a>,
    flow: Flow<'a>,
    /// The trace at each release.
    released_at: Vec<Trace>,
    loops: FxHashMap<(LoopId, AccessPath), Summary<'a>>,
}

impl<'a> Query<'a> {
    pub(crate) fn follow(&self, mir: &'a Mir<'a>, subject: Subject<'a>) -> Flow<'a> {
        let Subject { unit, start, condition, holders, family, origin } = subject;
        let (terms, (flow, released_at, loops)) = (self.executor().terms(mir), Default::default());
        let mut follower = Follower { query: self, mir, terms, unit, family, origin, flow, released_at, loops };
        let (aliases, stored, exposed, parted_at) = Default::default();
        let state = State { aliases, phase: Phase::Live { references: 1 }, stored, exposed, parted_at };
        let mut walk = Walk { state, condition, trace: Trace::default() };
        let goes_on = match origin {
            Origin::Acquired { op, .. } => holders.iter().all(|&path| {
                follower.hold(&mut walk, op, path, true, false) && follower.look_back(&mut walk, op, &path)
            }),
            Origin::Given | Origin::Found => {
                let duty = |path: &AccessPath| if path.is_lasting() { Duty::Owner } else { Duty::Local };
                walk.state.aliases.extend(holders.iter().map(|&path| Alias { path, duty: duty(&path), exact: true }));
                true
            }
        };
        if goes_on {
            let traces = self.executor().explore(mir, self, (start, walk.state, walk.condition), &mut follower);
            follower.flow.traces = traces;
        }
        follower.flow
    }
}

impl<'a> Follower<'_, 'a> {
    /// Records how a path ends. Always false, for the path goes no further.
    fn end(&mut self, walk: &Walk<State>, end: End) -> bool {
        let State { ref aliases, phase, stored, exposed, parted_at } = walk.state;
        let (released, references) = match phase {
            Phase::Live { references } => (None, references),
            Phase::Released(position) => (Some(position), 0),
        };
        let (aliases, trace, result) = (aliases.to_vec(), walk.trace, walk.condition.result(self.terms));
        self.flow.ends.push(Ended { end, trace, aliases, released, references, stored, exposed, parted_at, result });
        false
    }

    fn escape(&mut self, walk: &Walk<State>, op: OpId, why: Escape, from_owner: bool) -> bool {
        self.flow.settled.push(self.mir.ops[op].block);
        self.end(walk, End::Escaped { why, from_owner })
    }

    fn store(&mut self, walk: &mut Walk<State>, op: OpId, store: Store, place: Option<AccessPath>) {
        walk.state.stored = true;
        self.flow.settled.push(self.mir.ops[op].block);
        if !self.flow.stores.iter().any(|(known, ..)| known.owner == store.owner) {
            self.flow.stores.push((store, op, place));
        }
    }

    /// Adds an alias. False when that takes the handle out of sight.
    fn hold(&mut self, walk: &mut Walk<State>, op: OpId, path: AccessPath, exact: bool, is_key: bool) -> bool {
        let mir = self.mir;
        if walk.state.aliases.iter().any(|known| known.path == path) {
            return true;
        }
        let whole = mir.ops[op].dest().is_some_and(|dest| dest.is_bare() && dest.base == path.base);
        let (path, duty) = match mir.duty(self.unit, &path, whole) {
            // Whatever a table's values are, its keys are plain.
            Duty::Elsewhere if is_key && path.is_lasting() => (path, Duty::Owner),
            Duty::Elsewhere => mir.in_owning_container(&path).map_or((path, Duty::Elsewhere), |it| (it, Duty::Owner)),
            duty => (path, duty),
        };
        let is_live = matches!(walk.state.phase, Phase::Live { .. });
        if duty == Duty::Elsewhere {
            return if is_live { self.escape(walk, op, Escape::Adopted, false) } else { self.end(walk, End::Done) };
        }
        if walk.state.aliases.len() == MAX_ALIASES {
            return self.escape(walk, op, Escape::Bound(Bound::Aliases), false);
        }
        // A callee's global comes with a store of its own, since this file may not see the variable.
        let is_callees = path.is_static()
            && mir.ops[op].call().is_some()
            && mir.ops[op].paths().all(|named| named.base != path.base);
        if let Some(store) =
            (duty == Duty::Owner && is_live && !is_callees).then(|| mir.store(&path, mir.ops[op].span)).flatten()
        {
            self.store(walk, op, Store { is_key, ..store }, Some(path));
        }
        if self.flow.copies.iter().all(|known| known.1 != path) {
            self.flow.copies.push((op, path));
        }
        walk.state.aliases.push(Alias { path, duty, exact });
        true
    }

    /// Takes in what was arranged before the acquisition: a guard that watches the variable, or another name for the
    /// array that it fills.
    fn look_back(&mut self, walk: &mut Walk<State>, site: OpId, holder: &AccessPath) -> bool {
        let mir = self.mir;
        if walk.state.stored || holder.base_local().is_none() {
            return true;
        }
        let (earlier, unit) = (mir.ops_on(holder.base).iter().chain(mir.capturing()), self.unit);
        for &op in earlier.filter(|&&op| op < site && mir.unit_of(op) == unit) {
            let refers = |value: &Operand| {
                matches!(value, Operand::Closure(_)) || carried(mir, holder, value).is_some_and(|it| !it.is_handle())
            };
            let (lasts, constructs) = match &mir.ops[op].kind {
                OpKind::Copy { from, .. } | OpKind::Insert { value: from, .. } => (refers(from), false),
                OpKind::Call(call) if call.api.is_some_and(Api::has_lifetime_effect) || call.is_vendor => {
                    (false, false)
                }
                OpKind::Call(call) => {
                    // A guard's constructor takes the variable by reference.
                    let constructs = matches!(mir.target(call), crate::mir::Target::Construct { .. });
                    let is_given = |value: &Operand| carried(mir, holder, value).is_some();
                    (call.args.iter().any(refers) || constructs && call.args.iter().any(is_given), constructs)
                }
                _ => (false, false),
            };
            let summary = if lasts { self.query.effect(mir, op, holder, self.family) } else { continue };
            let waits = |effect: &Effect| match effect {
                Effect::Release(release) => release.deferred,
                Effect::Escape(Escape::Unseen(callee)) => super::guess::keeps(*callee),
                Effect::Copy { .. } => constructs,
                effect => matches!(effect, Effect::Store(_) | Effect::Escape(_)),
            };
            if !summary.overwrites() && summary.effects().any(waits) {
                return self.escape(walk, op, Escape::Adopted, false);
            }
            let is_copy = mir.ops[op].call().is_none();
            if is_copy && !summary.copies().all(|copy| self.hold(walk, op, copy, false, false)) {
                return false;
            }
        }
        true
    }

    /// What an operation does to the handle in one place.
    fn effect(&self, op: OpId, alias: &Alias, walk: &mut Walk<State>) -> Summary<'a> {
        let (mir, condition) = (self.mir, &walk.condition);
        let known = |value: &Operand| condition.known(self.terms, value);
        let asked = Asked { mir, op, holder: &alias.path, family: self.family, known: &known };
        let call = mir.ops[op].call().filter(|call| call.api.is_none() && !call.is_vendor);
        let Some(call) = call.filter(|_| alias.duty == Duty::Owner) else {
            return if mir.may_touch(op, alias.path.base) { self.query.transfer(asked) } else { Summary::default() };
        };
        let ways = || mir.ops[op].inputs().into_iter().filter_map(|it| carried(mir, &alias.path, &Operand::Path(it)));
        let holds_it = |steps: &[Step]| steps.iter().any(|step| matches!(step, Step::Field(_)));
        let gets_object = ways().any(|it| holds_it(&it.steps));
        let by_name = alias.path.is_static() && ways().next().is_none();
        // What the rest of the program does with an owner is judged with the owner.
        if (gets_object || by_name) && !self.is_given(alias) && !self.concerns(call, &alias.path) {
            walk.state.exposed |= !(by_name && (mir.checked_status(op).is_some() || self.is_beyond(call, &alias.path)));
            let overwrites = call.dest.is_some_and(|dest| alias.path.is_replaced_by(&dest));
            return Summary::of(overwrites.then_some(Effect::Overwrite { certain: true }));
        }
        let mut summary = self.query.transfer(asked);
        if by_name && matches!(alias.path.base, Base::Global(_)) {
            summary.and(self.query.effect_on_global(asked, call));
        }
        summary
    }

    /// Whether the place is in what the caller gave, and not in an owner that the function has put the handle in.
    fn is_given(&self, alias: &Alias) -> bool {
        matches!(self.origin, Origin::Given) && self.flow.copies.iter().all(|(_, copy)| *copy != alias.path)
    }

    /// Whether a callee is in another file than a variable that only its own file can name.
    fn is_beyond(&self, call: &Call<'a>, variable: &AccessPath) -> bool {
        let (mir, Base::Global(name)) = (self.mir, variable.base) else { return false };
        let callees = mir.target(call).certain_functions();
        mir.global(name).is_some_and(|id| {
            mir.program.global(id).internal
                && !callees.is_empty()
                && callees.iter().all(|callee| callee.file != id.file)
        })
    }

    /// Whether a callee is worth following an owner into: it deletes the object, or it names the owner itself.
    fn concerns(&self, call: &Call<'a>, owner: &AccessPath) -> bool {
        let (name, index) = (self.mir.symbol(owner), self.query.summaries.index);
        let target = self.mir.target(call);
        matches!(target, crate::mir::Target::Delete | crate::mir::Target::Closure(_))
            || target.certain_functions().iter().any(|&callee| index.names(callee, &name))
    }

    /// Applies one case of what an operation does to each alias. False when the path has nothing more to tell.
    fn apply(&mut self, op: OpId, effects: &[(Alias, &Effect<'a>)], walk: &mut Walk<State>) -> bool {
        let span = self.mir.ops[op].span;
        let releases = effects.iter().filter_map(|(alias, effect)| match effect {
            Effect::Release(release) => Some((*alias, Release { certain: release.certain && alias.exact, ..*release })),
            _ => None,
        });
        let releases: SmallVec<[(Alias, Release); 1]> = releases.collect();
        let goes_on = match walk.state.phase {
            Phase::Live { references } => self.apply_live(op, effects, &releases, references, walk),
            Phase::Released(first) => self.apply_released(op, effects, &releases, first, walk),
        };
        if !goes_on {
            return false;
        }
        let mut end = None;
        for (alias, effect) in effects {
            let how = match effect {
                Effect::Overwrite { .. } => End::Overwritten(op),
                Effect::Orphan => End::Orphaned(op),
                _ => continue,
            };
            // A pointer to the caller's or an owner's storage moves on, and that storage still holds the handle.
            let is_rebound =
                self.mir.ops[op].dest().is_some_and(|dest| matches!(alias.path.relate(&dest), Relation::Contains(_)));
            if is_rebound && alias.duty != Duty::Local || is_rebound && self.mir.is_from_parameter(&alias.path) {
                (walk.state.stored, walk.state.exposed) = (true, true);
            }
            walk.state.aliases.retain(|known| known.path != alias.path);
            end = Some(how);
        }
        for (alias, effect) in effects {
            match **effect {
                Effect::Copy { to, exact, is_key } if !self.hold(walk, op, to, exact && alias.exact, is_key) => {
                    return false;
                }
                Effect::Store(store) if releases.is_empty() => self.store(walk, op, Store { span, ..store }, None),
                _ => {}
            }
        }
        end.is_none_or(|end| self.is_held(walk, op) || self.end(walk, end))
    }

    fn apply_live(
        &mut self,
        op: OpId,
        effects: &[(Alias, &Effect<'a>)],
        releases: &[(Alias, Release<'a>)],
        references: u8,
        walk: &mut Walk<State>,
    ) -> bool {
        let has = |wanted: fn(&Effect) -> bool| effects.iter().any(|(_, effect)| wanted(effect));
        self.flow.uses.extend(has(|effect| matches!(effect, Effect::Use)).then_some(op));
        self.flow.doubtful |= has(|effect| matches!(effect, Effect::Lend));
        let references = (references + u8::from(has(|effect| matches!(effect, Effect::Retain)))).min(MAX_REFERENCES);
        walk.state.phase = Phase::Live { references };
        if let Some((_, release)) = releases.first() {
            if references > 1 && release.certain && references < MAX_REFERENCES {
                walk.state.phase = Phase::Live { references: references - 1 };
                self.flow.settled.push(self.mir.ops[op].block);
                return true;
            }
            releases.iter().rev().for_each(|(_, release)| self.release(walk, *release));
            let is_followed = (release.certain || release.guard.is_some()) && references == 1;
            return is_followed && !has(|effect| matches!(effect, Effect::Escape(_))) || self.end(walk, End::Done);
        }
        // The function may still release its own copy of what it has given to an owner.
        let has_own = walk.state.aliases.iter().any(|it| it.duty == Duty::Local && !self.mir.is_temporary(&it.path));
        for (alias, effect) in effects {
            match effect {
                Effect::Escape(_) if alias.duty == Duty::Owner && has_own && walk.state.stored => {
                    walk.state.exposed = true
                }
                Effect::Escape(Escape::Unseen(_) | Escape::Opaque | Escape::Viewed)
                    if self.is_released_later(op, &walk.state) => {}
                Effect::Escape(why) => return self.escape(walk, op, *why, alias.duty == Duty::Owner),
                _ => {}
            }
        }
        true
    }

    /// Whether the function's ordinary way on releases its own copy, which shows that a callee only borrowed it.
    fn is_released_later(&self, op: OpId, state: &State) -> bool {
        let mir = self.mir;
        let is_own = |alias: &&Alias| alias.exact && alias.path.as_local().is_some() && !mir.is_temporary(&alias.path);
        state.aliases.iter().filter(is_own).any(|alias| {
            let mut uses =
                mir.uses_after(op, alias.path).filter(|&later| mir.is_sure(later) && mir.precedes(op, later));
            let is_modelled = |later: OpId| mir.ops[later].call().is_some_and(|call| call.api.is_some());
            uses.any(|later| {
                is_modelled(later)
                    && self.query.effect(mir, later, &alias.path, self.family).releases().any(|it| it.certain)
            })
        })
    }

    fn release(&mut self, walk: &mut Walk<State>, release: Release<'a>) {
        let name = |release: &Release<'a>| (release.op, release.certain, release.api.map(|api| &api.name));
        let position = self.flow.releases.iter().position(|known| name(known) == name(&release));
        walk.state.phase = Phase::Released(position.unwrap_or(self.flow.releases.len()));
        if position.is_none() {
            self.flow.releases.push(release);
            self.released_at.push(walk.trace);
        }
        self.flow.settled.push(self.mir.ops[release.op].block);
    }

    fn apply_released(
        &mut self,
        op: OpId,
        effects: &[(Alias, &Effect<'a>)],
        releases: &[(Alias, Release<'a>)],
        first: usize,
        walk: &mut Walk<State>,
    ) -> bool {
        let (mir, earlier) = (self.mir, self.flow.releases[first]);
        let is_again = |(_, release): &&(Alias, Release<'a>)| {
            release.certain && (!earlier.whole || release.op == earlier.op) && self.is_same_resource(release, &earlier)
        };
        let again = releases.iter().find(is_again).map(|(alias, _)| (alias.path, true));
        let is_use = |(alias, effect): &&(Alias, &Effect)| {
            // Memory outlasts its registration.
            matches!(effect, Effect::Use)
                && self.family != Family::Registration
                && !earlier.deferred
                && !earlier.whole
                && self.names_cell(op, &alias.path)
        };
        let used = effects.iter().find(is_use).filter(|_| releases.is_empty()).map(|(alias, _)| (alias.path, false));
        if let Some((holder, is_release)) = again.or(used) {
            let (span, traces) = (mir.ops[op].span, (self.released_at[first], walk.trace));
            self.flow.misuses.push(Misuse { first: earlier, op: Some(op), span, holder, is_release, traces });
            return self.end(walk, End::Done);
        }
        // Any call that is given the variable's address, or the container, may put a new handle there.
        let may_refill = |alias: &Alias| {
            let op = &mir.ops[op];
            let refills = |value: &Operand| carried(mir, &alias.path, value).is_some_and(|it| !it.is_handle());
            op.call().is_some_and(|call| {
                call.args.iter().any(refills) || call.receiver.is_some_and(|on| refills(&Operand::Path(on)))
            }) || op
                .dest()
                .or(op.evicted())
                .is_some_and(|to| alias.path.many && alias.path.relate(&to) != Relation::Apart)
        };
        let is_unknown = effects.iter().any(|(_, effect)| matches!(effect, Effect::Escape(_) | Effect::Retain));
        let is_overwritten = effects.iter().any(|(_, effect)| matches!(effect, Effect::Overwrite { .. }));
        if is_unknown || !releases.is_empty() || !is_overwritten && walk.state.aliases.iter().any(may_refill) {
            return self.end(walk, End::Done);
        }
        true
    }

    /// Whether an operation names this very cell, and not just some element of its array.
    fn names_cell(&self, op: OpId, holder: &AccessPath) -> bool {
        !holder.many || self.mir.ops[op].inputs().iter().any(|input| input.is_same_cell(holder))
    }

    fn is_same_resource(&self, one: &Release<'a>, other: &Release<'a>) -> bool {
        let names = |release: &Release<'a>| {
            let resources = release.api.into_iter().flat_map(|api| &api.releases);
            resources.map(|&(id, _)| &self.mir.models.resource(id).name)
        };
        names(one).any(|name| names(other).any(|theirs| theirs == name))
    }

    /// Whether any place still holds it that the code can read.
    fn is_held(&self, walk: &Walk<State>, op: OpId) -> bool {
        let is_read_later = |path: &AccessPath| self.mir.ops_on(path.base).last().is_some_and(|&last| last > op);
        walk.state.aliases.iter().any(|alias| !self.mir.is_temporary(&alias.path) || is_read_later(&alias.path))
    }

    /// Runs the destructors of the objects on the stack that hold it. False if that settles the path.
    fn destroy(&mut self, walk: &mut Walk<State>, span: Span, ends: impl Fn(LocalId) -> bool) -> bool {
        let (mir, Phase::Released(first)) = (self.mir, walk.state.phase) else { return true };
        let earlier = self.flow.releases[first];
        for alias in walk.state.aliases.iter().filter(|alias| alias.exact && alias.duty == Duty::Owner) {
            let Some(local) = alias.path.base_local().filter(|&it| ends(it) && mir.parameter(it).is_none()) else {
                continue;
            };
            let Some(record) = mir.stack_object(local) else { continue };
            let Some(inside) = carried(mir, &alias.path, &Operand::Path(AccessPath::local(local))) else { continue };
            let asked = Asked { mir, op: earlier.op, holder: &alias.path, family: self.family, known: &|_| None };
            let summary = self.query.destruction(asked, record, &inside);
            if summary.releases().any(|release| release.certain && self.is_same_resource(release, &earlier)) {
                let traces = (self.released_at[first], walk.trace);
                let misuse = Misuse { first: earlier, op: None, span, holder: alias.path, is_release: true, traces };
                self.flow.misuses.push(misuse);
                return self.end(walk, End::Done);
            }
        }
        true
    }

    fn end_scope(&mut self, op: OpId, local: LocalId, walk: &mut Walk<State>) -> bool {
        let (mir, base) = (self.mir, Base::Local(local));
        // A local that has just ended may be the value of its block.
        let is_read_later =
            || mir.ops_on(base).iter().any(|&later| later > op && mir.ops[later].block == mir.ops[op].block);
        if walk.state.aliases.iter().all(|alias| alias.path.base != base) || is_read_later() {
            return true;
        }
        if !self.destroy(walk, mir.ops[op].span, |ending| ending == local) {
            return false;
        }
        walk.state.aliases.retain(|alias| alias.path.base != base);
        self.is_held(walk, op) || self.end(walk, End::Scope(mir.ops[op].span))
    }

    /// Whether a call ends the context or the parent that the handle was made in.
    fn takes_it_along(&self, call: &Call<'a>, state: &State) -> bool {
        let (Some(api), Origin::Acquired { resource, maker, parent, .. }) = (call.api, self.origin) else {
            return false;
        };
        let releases = |place: &AccessPath| api.releases.iter().any(|&(_, at)| call.given_at(at) == Some(*place));
        !state.aliases.iter().any(|alias| releases(&alias.path))
            && (api.frees(resource, maker) || parent.is_some_and(|parent| releases(&parent)))
    }

    /// An index that the operation may change no longer says which element is meant.
    fn forget_subscripts(&self, op: OpId, state: &mut State) {
        let op = &self.mir.ops[op];
        for alias in state.aliases.iter_mut().filter(|alias| alias.path.many) {
            let subscript = alias.path.subscript;
            let lent = op.call().into_iter().flat_map(|call| &call.args).filter(|it| matches!(it, Operand::Address(_)));
            let written = op.dest().into_iter().chain(op.evicted()).chain(lent.filter_map(Operand::path).copied());
            let is_foreign = op.call().is_some_and(|call| call.api.is_none() && !call.is_vendor);
            let mut changed = written.filter(|path| !self.mir.is_temporary(path) && *path != alias.path);
            if is_foreign && subscript.reads(None) || changed.any(|path| subscript.reads(path.as_local())) {
                alias.path.subscript = Subscript::default();
            }
        }
    }

    /// What a loop does to an element, on the paths that go round again.
    fn loop_effect(&mut self, id: LoopId, path: AccessPath) -> Summary<'a> {
        let (mir, query, family) = (self.mir, self.query, self.family);
        let scan = || {
            // A release on the way out of the loop is an error path's, and does not cover the other rounds.
            let returns = mir.cfg.towards(vec![mir.body.loops[id].header], |block| !mir.cfg.is_in_loop(block, id));
            let is_own = |op: OpId| {
                let mut inputs = mir.ops[op].inputs().into_iter();
                let gets_whole = !inputs.any(|input| {
                    input.many || input.base != path.base && input.is_bare() && !mir.is_from_parameter(&input)
                });
                let releases_whole = || query.effect(mir, op, &path, family).releases().any(|release| release.whole);
                returns[mir.ops[op].block] && !(gets_whole && mir.ops[op].call().is_some() && releases_whole())
            };
            query.scan(mir, path, family, is_own)
        };
        self.loops.entry((id, path)).or_insert_with(scan).clone()
    }
}

impl<'a> Checker for Follower<'_, 'a> {
    type State = State;

    fn op(&mut self, id: OpId, walk: &mut Walk<State>, forks: &mut Vec<Walk<State>>) -> bool {
        let (mir, op) = (self.mir, &self.mir.ops[id]);
        match (&op.kind, walk.state.phase) {
            // A deleter's owner that is moved, reset or told to let go may no longer release.
            (kind, Phase::Released(first))
                if self.flow.releases[first].guard.is_some_and(|guard| {
                    matches!(kind, OpKind::Drop(local) if *local == guard)
                        || op.paths().any(|path| path.base == Base::Local(guard))
                            && !op.call().is_some_and(|call| call.is_vendor)
                }) =>
            {
                return self.end(walk, End::Done);
            }
            (OpKind::Drop(local), _) => return self.end_scope(id, *local, walk),
            (OpKind::Call(call), Phase::Live { .. }) if self.takes_it_along(call, &walk.state) => {
                self.flow.settled.push(op.block);
                return self.end(walk, End::WithParent(id));
            }
            _ => {}
        }
        let was_exposed = walk.state.exposed;
        let mut summaries: SmallVec<[(Alias, Summary); 2]> = SmallVec::new();
        for position in 0..walk.state.aliases.len() {
            let alias = walk.state.aliases[position];
            if alias.path.is_static() || mir.may_touch(id, alias.path.base) {
                summaries.push((alias, self.effect(id, &alias, walk)));
            }
        }
        if let Phase::Released(_) = walk.state.phase
            && std::mem::replace(&mut walk.state.exposed, was_exposed) != was_exposed
        {
            return self.end(walk, End::Done);
        }
        let goes_on = summaries.is_empty() || {
            let cases = summaries.iter().map(|(_, summary)| summary.cases.len()).max().unwrap_or(0);
            let effects = |case: usize| -> SmallVec<[(Alias, &Effect); 4]> {
                let of = |summary: &'_ Summary<'a>| summary.cases.len().min(case + 1).checked_sub(1);
                let chosen =
                    summaries.iter().filter_map(|(alias, summary)| Some((alias, &summary.cases[of(summary)?])));
                chosen
                    .flat_map(|(alias, case): (_, &Case)| case.effects.iter().map(move |effect| (*alias, effect)))
                    .collect()
            };
            for case in 1..cases {
                let mut fork = walk.clone();
                fork.state.parted_at = Some(id);
                forks.extend(self.apply(id, &effects(case), &mut fork).then_some(fork));
            }
            let mut effects = effects(0);
            let is_doubtful = |effect: &Effect| matches!(effect, Effect::Overwrite { certain: false });
            if matches!(walk.state.phase, Phase::Live { .. }) && effects.iter().any(|(_, effect)| is_doubtful(effect)) {
                let mut fork = walk.clone();
                fork.state.parted_at = Some(id);
                forks.extend(self.apply(id, &effects, &mut fork).then_some(fork));
                effects.retain(|(_, effect)| !is_doubtful(effect));
            }
            self.apply(id, &effects, walk)
        };
        self.forget_subscripts(id, &mut walk.state);
        goes_on
    }

    fn watched(&self, state: &State) -> Option<Vec<AccessPath>> {
        let is_followed = !state.exposed || state.aliases.iter().any(|it| it.path.is_static() && self.is_given(it));
        let parent = if let Origin::Acquired { parent, .. } = self.origin { parent } else { None };
        let guard = match state.phase {
            Phase::Released(first) => self.flow.releases[first].guard.map(AccessPath::local),
            Phase::Live { .. } => None,
        };
        let paths = state.aliases.iter().map(|alias| alias.path);
        (!is_followed || !paths.clone().any(|path| path.is_static()))
            .then(|| paths.chain(parent).chain(guard).collect())
    }

    fn take(&mut self, _: &Edge, is_next: bool, walk: &mut Walk<State>) {
        for alias in walk.state.aliases.iter_mut().filter(|alias| !is_next && !alias.path.subscript.is_constant()) {
            alias.path.subscript = Subscript::default();
        }
    }

    /// A loop that releases an element releases the whole group, however often it runs.
    fn enter(&mut self, block: BlockId, walk: &mut Walk<State>) -> bool {
        let mir = self.mir;
        if let Phase::Released(first) = walk.state.phase {
            // Nothing is left to see once no later operation can name it.
            let start = mir.cfg.loops(block).last().map_or(block, |outermost| mir.body.loops[outermost].header);
            let matters = |alias: &Alias| {
                let is_named = mir.ops_on(alias.path.base).last().is_some_and(|&last| last >= mir.ranges[start].start);
                let is_known = !alias.path.many || alias.path.subscript.is_known() || self.flow.releases[first].whole;
                is_known && (is_named || alias.duty == Duty::Owner || matches!(self.origin, Origin::Given))
            };
            return walk.state.aliases.iter().any(matters) || self.end(walk, End::Done);
        }
        let Some(id) = mir.cfg.loop_at(block) else { return true };
        if matches!(self.origin, Origin::Acquired { op, .. } if mir.cfg.is_in_loop(mir.ops[op].block, id)) {
            return true;
        }
        for alias in walk.state.aliases.clone().into_iter().filter(|alias| alias.path.is_element()) {
            let summary = self.loop_effect(id, alias.path);
            let is_each = matches!(mir.test(block), Test::Unknown) || alias.path.many;
            let lasting = |effect: &Effect<'a>| match *effect {
                Effect::Release(release) => {
                    Some(Effect::Release(Release { certain: false, whole: is_each, ..release }))
                }
                Effect::Copy { to, is_key, .. } if to.is_element() || to.last_field().is_some() => {
                    Some(Effect::Copy { to, exact: false, is_key })
                }
                Effect::Store(_) | Effect::Escape(_) => Some(*effect),
                _ => None,
            };
            let effects: Vec<Effect> = summary.effects().filter_map(lasting).collect();
            let effects: Vec<(Alias, &Effect)> = effects.iter().map(|effect| (alias, effect)).collect();
            let first = Some(mir.ranges[block].start).filter(|&first| first < mir.ops.len());
            let at = summary.releases().next().map(|release| release.op).or(first);
            if !effects.is_empty() && !at.is_some_and(|at| self.apply(at, &effects, walk)) {
                self.flow.settled.push(block);
                return false;
            }
        }
        true
    }

    /// A handle is not null, and equals nothing but itself.
    fn decide(&mut self, test: &Test, walk: &Walk<State>) -> Option<bool> {
        let mir = self.mir;
        let way = |value: &Operand| {
            let ways = walk.state.aliases.iter().filter_map(|it| Some((it.exact, carried(mir, &it.path, value)?)));
            ways.filter(|_| matches!(value, Operand::Path(_)))
                .min_by_key(|(exact, it)| (!it.is_handle(), !(*exact && it.exact)))
        };
        let is_handle = |value: &Operand| way(value).is_some_and(|(_, it)| it.is_handle());
        let (left, right) = match test {
            Test::Compare(_, left, right) => (left, right),
            Test::Failed(value) => return is_handle(value).then_some(false),
            _ => return None,
        };
        let when_equal = test.when_equal()?;
        let is_exact = |value: &Operand| way(value).is_some_and(|(exact, it)| exact && it.exact && it.is_handle());
        let is_other = |value: &Operand| match value {
            // A local may have been given the same handle by a query, and the caller may pass one handle twice.
            Operand::Path(path) => {
                matches!(self.origin, Origin::Acquired { .. })
                    && (path.as_local().is_none() || mir.is_from_parameter(path))
                    && way(value).is_none()
            }
            _ => true,
        };
        let differs = |handle, other: &Operand| {
            if *other == Operand::Int(0) { way(handle).is_some() } else { is_handle(handle) && is_other(other) }
        };
        match () {
            () if is_exact(left) && is_exact(right) => Some(when_equal),
            () if differs(left, right) || differs(right, left) => Some(!when_equal),
            () => None,
        }
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<State>) {
        let mut walk = walk.clone();
        if self.destroy(&mut walk, exit.span, |_| true) {
            if walk.state.aliases.iter().any(|alias| alias.duty == Duty::Caller) {
                self.flow.settled.push(exit.block);
            }
            self.end(&walk, End::Exit(exit));
        }
    }

    /// After a release, a helper that is given a failure is most likely there to stop the program.
    fn survives_doubt(&self, state: &State) -> bool {
        matches!(state.phase, Phase::Live { .. }) || matches!(self.origin, Origin::Given)
    }
}
