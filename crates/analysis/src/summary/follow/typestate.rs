//! How effects and the ends of scopes move a handle between its states.

use gpulint_ir::{LocalId, Span};
use smallvec::SmallVec;

use super::{Follower, Origin, Phase, State};
use crate::exec::Walk;
use crate::mir::{AccessPath, Base, Call, Duty, OpId, Operand, Relation, Store};
use crate::models::{Api, Family, Position};
use crate::summary::transfer::{Asked, carried};
use crate::summary::{Alias, Bound, Effect, End, Escape, Misuse, Release};

/// Retains in a loop stop counting here.
const MAX_REFERENCES: u8 = 4;

impl<'a> Follower<'_, 'a> {
    /// Applies one case of what an operation does to each alias. False when the path has nothing more to tell.
    pub(super) fn apply(&mut self, op: OpId, effects: &[(Alias, &Effect)], walk: &mut Walk<State>) -> bool {
        let span = self.mir.ops[op].span;
        let releases = effects.iter().filter_map(|(alias, effect)| match effect {
            Effect::Release(release) if !self.only_unmaps(release) => {
                Some((*alias, Release { certain: release.certain && alias.exact, ..*release }))
            }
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
            if is_rebound && (alias.duty != Duty::Local || self.mir.is_from_parameter(&alias.path)) {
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

    fn only_unmaps(&self, release: &Release) -> bool {
        matches!(self.origin, Origin::Acquired { resource, .. } if release.only_unmaps(self.mir.models, resource))
    }

    fn apply_live(
        &mut self,
        op: OpId,
        effects: &[(Alias, &Effect)],
        releases: &[(Alias, Release)],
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
                Effect::Escape(Escape::Unseen(_) | Escape::Opaque | Escape::Viewed | Escape::Bound(Bound::Depth))
                    if self.is_released_later(op, &walk.state) => {}
                Effect::Escape(_) if alias.path.is_static() && self.is_surely_released(op, alias) => {}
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
        state.aliases.iter().filter(is_own).any(|alias| self.is_surely_released(op, alias))
    }

    fn is_surely_released(&self, op: OpId, alias: &Alias) -> bool {
        let mir = self.mir;
        let mut uses = mir.uses_after(op, alias.path).filter(|&later| mir.is_sure(later) && mir.precedes(op, later));
        let is_modelled = |later: OpId| mir.ops[later].call().is_some_and(|call| call.api.is_some());
        uses.any(|later| {
            is_modelled(later)
                && self.query.effect(mir, later, &alias.path, self.family).releases().any(|it| it.certain)
        })
    }

    fn release(&mut self, walk: &mut Walk<State>, release: Release) {
        let name = |release: &Release| (release.op, release.certain, release.api.map(|api| &api.name));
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
        effects: &[(Alias, &Effect)],
        releases: &[(Alias, Release)],
        first: usize,
        walk: &mut Walk<State>,
    ) -> bool {
        let (mir, earlier) = (self.mir, self.flow.releases[first]);
        let is_again = |(_, release): &&(Alias, Release)| {
            release.certain && (!earlier.whole || release.op == earlier.op) && self.is_same_resource(release, &earlier)
        };
        let again = releases.iter().find(is_again).map(|(alias, _)| (alias.path, true));
        let refills = |alias: &Alias| {
            let acquires = |api: &Api| !api.acquires.is_empty();
            mir.ops[op].call().and_then(|call| call.api).is_some_and(acquires) && mir.ops[op].may_write(&alias.path)
        };
        let is_use = |(alias, effect): &&(Alias, &Effect)| {
            // Memory outlasts its registration, and an address may be asked for again.
            matches!(effect, Effect::Use)
                && self.family != Family::Registration
                && !refills(alias)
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
            let renews = |call: &Call| {
                let mut acquired = call.api.iter().flat_map(|api| &api.acquires);
                acquired.any(|&(_, at)| matches!(at, Position::Argument(_)) && call.given_at(at) == Some(alias.path))
            };
            op.call().is_some_and(|call| {
                renews(call)
                    || call.args.iter().any(refills)
                    || call.receiver.is_some_and(|on| refills(&Operand::Path(on)))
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

    fn is_same_resource(&self, one: &Release, other: &Release) -> bool {
        let names = |release: &Release| {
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
    pub(super) fn destroy(&mut self, walk: &mut Walk<State>, span: Span, ends: impl Fn(LocalId) -> bool) -> bool {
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

    pub(super) fn end_scope(&mut self, op: OpId, local: LocalId, walk: &mut Walk<State>) -> bool {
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
}
