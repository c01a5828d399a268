//! What the follower does at each operation, branch, loop and exit that the explorer comes to.

use gpulint_ir::{BlockId, LoopId};
use smallvec::SmallVec;

use super::{Follower, Origin, Phase, State};
use crate::exec::{Checker, Edge, Exit, Walk};
use crate::mir::{AccessPath, Base, Call, Duty, OpId, OpKind, Operand, Subscript, Test};
use crate::summary::transfer::carried;
use crate::summary::{Alias, Case, Effect, End, Release, Summary};

impl<'a> Follower<'_, 'a> {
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
    fn loop_effect(&mut self, id: LoopId, path: AccessPath) -> Summary {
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
                let of = |summary: &'_ Summary| summary.cases.len().min(case + 1).checked_sub(1);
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

    /// Once an owner has been shown to one callee, the next matters only if it deals with that very field.
    fn overlooks(&self, op: OpId, state: &State) -> bool {
        let Some(call) = self.mir.ops[op].call().filter(|call| call.api.is_none() && !call.is_vendor) else {
            return false;
        };
        let is_left = |alias: &Alias| {
            !self.mir.may_touch(op, alias.path.base)
                || alias.duty == Duty::Owner
                    && alias.path.last_field().is_some()
                    && !alias.path.many
                    && !self.is_given(alias)
                    && !self.concerns(call, &alias.path)
        };
        state.exposed && matches!(state.phase, Phase::Live { .. }) && state.aliases.iter().all(is_left)
    }

    fn take(&mut self, edge: &Edge, is_next: bool, walk: &mut Walk<State>) {
        walk.state.is_supposed |= matches!(self.origin, Origin::Acquired { .. }) && edge.is_unseen_raise(self.mir);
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
            let lasting = |effect: &Effect| match *effect {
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
                // A mapping may lie at an address that the program already has.
                matches!(self.origin, Origin::Acquired { resource, .. } if !mir.models.resource(resource).is_mapping())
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
