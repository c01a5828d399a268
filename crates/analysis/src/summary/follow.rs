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

mod typestate;
mod walk;

use gpulint_ir::{LoopId, UnitId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::transfer::{Asked, carried};
use super::{Alias, Bound, Effect, End, Ended, Escape, Flow, Query, Summary};
use crate::exec::{PathCondition, Start, Terms, Trace, Walk};
use crate::mir::{AccessPath, Base, Call, Duty, Mir, OpId, OpKind, Operand, Step, Store};
use crate::models::{Api, Family, ResourceId};

const MAX_ALIASES: usize = 12;

/// The handle to follow.
pub(crate) struct Subject {
    pub(crate) unit: UnitId,
    pub(crate) start: Start,
    pub(crate) condition: PathCondition,
    pub(crate) holders: Vec<AccessPath>,
    pub(crate) family: Family,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// The function acquires it here.
    Acquired { op: OpId, resource: ResourceId, maker: Option<&'static Api>, parent: Option<AccessPath> },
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
    /// The path supposes an exception that is not in sight, and so cannot stand for one that throws in the open.
    is_supposed: bool,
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
    origin: Origin,
    flow: Flow,
    /// The trace at each release.
    released_at: Vec<Trace>,
    loops: FxHashMap<(LoopId, AccessPath), Summary>,
}

impl<'a> Query<'a> {
    pub(crate) fn follow(&self, mir: &'a Mir<'a>, subject: Subject) -> Flow {
        let Subject { unit, start, condition, holders, family, origin } = subject;
        let (terms, (flow, released_at, loops)) = (self.executor().terms(mir), Default::default());
        let mut follower = Follower { query: self, mir, terms, unit, family, origin, flow, released_at, loops };
        let (aliases, stored, exposed, parted_at, is_supposed) = Default::default();
        let state = State { aliases, phase: Phase::Live { references: 1 }, stored, exposed, parted_at, is_supposed };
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
        let State { ref aliases, phase, stored, exposed, parted_at, .. } = walk.state;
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
        self.end(walk, End::Escaped { why, op, from_owner })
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
        // A callee's global comes with a store of its own, since this file may not see the variable.
        let is_callees = path.is_static()
            && mir.ops[op].call().is_some()
            && mir.ops[op].paths().all(|named| named.base != path.base);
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
                // `Guard guard{handle}`, whose member is a reference.
                OpKind::Copy { to, from } if *from == Operand::Path(*holder) && is_reference_member(mir, to) => {
                    (true, true)
                }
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
    fn effect(&self, op: OpId, alias: &Alias, walk: &mut Walk<State>) -> Summary {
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
}

fn is_reference_member(mir: &Mir, place: &AccessPath) -> bool {
    place.last_field().is_some() && mir.type_of(place).is_some_and(|typed| typed.ty.reference)
}
