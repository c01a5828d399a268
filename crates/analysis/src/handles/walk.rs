//! Follows one handle along the paths from its acquisition.

mod surroundings;

use std::ops::Range;
use std::sync::Arc;

use gpulint_ir::{BlockId, Comparison, End, LoopId, Operand, UnitId};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::blame::{End as Ending, Lost};
use super::{Life, Made, Site};
use crate::engine::Engine;
use crate::explore::{Exit, Tracker, Walk};
use crate::fate::{DEPTH, Fate, Want, carried};
use crate::holders::{Standing, Store};
use crate::models::{Kind, Role};
use crate::path::{Base, Path, Relation, Val};
use crate::view::{Graph, OpId, OpKind, Test, View};

const MAX_HOLDERS: usize = 12;

#[derive(Clone, PartialEq)]
struct Held {
    holders: SmallVec<[(Path, Standing); 2]>,
    /// An owner has it, so this function cannot leak it by leaving.
    stored: bool,
    /// It is in a global, and code that may have released it has run since.
    exposed: bool,
}

struct Walker<'w, 'a> {
    engine: &'w Engine<'a>,
    view: &'w View<'a>,
    site: &'w Site<'a>,
    sites: &'w [Site<'a>],
    unit: UnitId,
    want: Want,
    life: Life<'a>,
    lost: Vec<Lost>,
    /// The blocks where a path released it or handed it on.
    settled: Vec<BlockId>,
    /// The function's ordinary end was reached with the handle still in an owner.
    left_stored: bool,
    loops: FxHashMap<(LoopId, Path), Fate<'a>>,
}

impl<'a> Engine<'a> {
    pub(super) fn life(&self, view: &Arc<View<'a>>, site: &Site<'a>, sites: &[Site<'a>]) -> Option<Life<'a>> {
        let kind = self.models.resource(site.resource).kind;
        let (releases, stores, made) = (Vec::new(), Vec::new(), Vec::new());
        let life = Life {
            view: Arc::clone(view),
            site: site.clone(),
            releases,
            handed_on: false,
            stores,
            kept_at: None,
            loss: None,
            doubtful: false,
            bounded: false,
            made,
        };
        let (unit, block) = (view.unit_of(site.op), view.ops[site.op].block);
        let (lost, settled, loops) = (Vec::new(), Vec::new(), FxHashMap::default());
        let mut walker = Walker {
            engine: self,
            view,
            site,
            sites,
            unit,
            want: kind.into(),
            life,
            lost,
            settled,
            left_stored: false,
            loops,
        };
        let Some(holder) = site.holder else {
            // Mapping a buffer that lives in host memory gives back a pointer that the program already has.
            walker.life.loss = Some(super::Loss::discarded(view.ops[site.op].span));
            return (!self.models.resource(site.resource).name.ends_with("mapping")).then_some(walker.life);
        };
        if kind == Kind::Registration && !walker.is_registered_for_good(&holder) {
            return None;
        }
        let mut held = Held { holders: smallvec![], stored: false, exposed: false };
        if !walker.hold(&mut held, holder, site.op) || !walker.look_back(&mut held, &holder) {
            return Some(walker.life);
        }
        if held.stored && walker.is_left_alone(&holder) {
            return Some(walker.life);
        }
        let trails = self.explore(view, (block, site.op + 1), held, site.facts(view), &mut walker);
        let Walker { mut life, lost, settled, left_stored, .. } = walker;
        life.bounded = trails.bounded;
        life.loss = self.blame(view, site, &trails, &lost, settled);
        if !life.stores.is_empty() {
            life.made.clear();
        }
        if !left_stored && !life.releases.is_empty() {
            life.stores.clear();
        }
        Some(life)
    }
}

impl<'w, 'a> Walker<'w, 'a> {
    fn sites_in(&self, ops: Range<OpId>) -> &'w [Site<'a>] {
        let before = |op: OpId| self.sites.partition_point(|site| site.op < op);
        &self.sites[before(ops.start)..before(ops.end)]
    }

    fn settle(&mut self, op: OpId) -> bool {
        self.settled.push(self.view.ops[op].block);
        false
    }

    fn hand_on(&mut self, op: OpId) -> bool {
        self.life.handed_on = true;
        self.settle(op)
    }

    fn keep_in(&mut self, held: &mut Held, store: Store, op: OpId) {
        held.stored = true;
        if !self.life.stores.iter().any(|known| known.owner == store.owner) {
            self.life.stores.push(store);
        }
        self.hand_on(op);
    }

    /// Adds a holder. False when that takes the handle out of sight.
    fn hold(&mut self, held: &mut Held, path: Path, op: OpId) -> bool {
        if held.holders.iter().any(|(known, _)| *known == path) {
            return true;
        }
        let whole = self.view.ops[op].dest().is_some_and(|dest| dest.is_bare() && dest.base == path.base);
        let mut standing = self.engine.standing(self.view, self.unit, &path, whole);
        let origin = (standing == Standing::Elsewhere).then(|| self.engine.owned_origin(self.view, &path)).flatten();
        let path = origin.inspect(|_| standing = Standing::Owned).unwrap_or(path);
        if standing == Standing::Elsewhere || held.holders.len() == MAX_HOLDERS {
            self.life.stores.clear();
            return self.hand_on(op);
        }
        if let Some(store) =
            (standing == Standing::Owned).then(|| self.engine.store(self.view, &path, self.view.ops[op].span)).flatten()
        {
            self.life.kept_at.get_or_insert((op, path));
            self.keep_in(held, store, op);
        }
        held.holders.push((path, standing));
        true
    }

    /// Whether a temporary is still to be read, or a local that has just ended is the value of its block.
    fn is_read_later(&self, path: &Path, op: OpId, same_block: bool) -> bool {
        let (view, block) = (self.view, self.view.ops[op].block);
        let end = if same_block { view.ranges[block].end } else { view.ops.len().min(op + 200) };
        view.ops[op + 1..end].iter().any(|later| later.inputs().iter().any(|input| input.base == path.base))
    }

    /// Removes holders. False when that was the last of them.
    fn let_go(&mut self, walk: &mut Walk<Held>, op: OpId, gone: impl Fn(&Path) -> bool, end: Ending) -> bool {
        let held = &mut walk.state;
        let before = held.holders.len();
        held.holders.retain(|(path, _)| !gone(path));
        if held.holders.len() == before
            || held.holders.iter().any(|(path, _)| !self.view.is_temporary(path) || self.is_read_later(path, op, false))
        {
            return true;
        }
        let overwritten_field =
            matches!(end, Ending::Acquired(_)) && self.life.stores.len() == 1 && before == 1 && !held.exposed;
        if held.stored && !overwritten_field {
            self.left_stored = true;
        } else {
            self.left_stored |= held.stored;
            self.lost.push(Lost { end, trail: walk.trail });
        }
        false
    }

    /// Applies what an operation or a loop does. False when the path has nothing more to tell.
    fn apply(&mut self, held: &mut Held, fate: Fate<'a>, standing: Standing, op: OpId) -> bool {
        self.life.doubtful |= fate.doubtful;
        if !fate.releases.is_empty() {
            for release in fate.releases {
                if !self.life.releases.iter().any(|known| {
                    known.op == release.op && known.api.map(|api| &api.name) == release.api.map(|api| &api.name)
                }) {
                    self.life.releases.push(release);
                }
            }
            return self.settle(op);
        }
        // What others do with an owner's copy is judged with the owner, and the function may still release its own.
        let has_own =
            held.holders.iter().any(|(path, standing)| *standing == Standing::Local && !self.view.is_temporary(path));
        if fate.escapes && !(standing == Standing::Owned && has_own) {
            if standing == Standing::Owned || held.stored && self.life.stores.iter().all(|store| store.root.is_some()) {
                self.left_stored = true;
            } else {
                self.life.stores.clear();
            }
            return self.hand_on(op);
        }
        fate.stores
            .into_iter()
            .for_each(|store| self.keep_in(held, Store { span: self.view.ops[op].span, ..store }, op));
        fate.copies.into_iter().all(|copy| self.hold(held, copy, op))
    }
}

impl<'a> Tracker for Walker<'_, 'a> {
    type State = Held;

    fn op(&mut self, id: OpId, walk: &mut Walk<Held>) -> bool {
        let (view, op) = (self.view, &self.view.ops[id]);
        if let OpKind::Drop(local) = op.kind {
            let held = walk.state.holders.iter().any(|(path, _)| path.base == Base::Local(local));
            return !held
                || self.is_read_later(&Path::local(local), id, true)
                || self.let_go(walk, id, |path| path.base == Base::Local(local), Ending::Scope(op.span));
        }
        if let Some(call) = op.call() {
            let resets = call.is(Role::ReleasesAll)
                && call
                    .args
                    .iter()
                    .all(|argument| walk.state.holders.iter().all(|(path, _)| carried(path, argument).is_none()));
            let global =
                walk.state.holders.iter().any(|(path, _)| matches!(path.base, Base::Global(_) | Base::Static(..)));
            walk.state.exposed |= global
                && call.api.is_none()
                && !self.engine.models.is_vendor_call(call.name)
                && self.sites_in(id..id + 1).is_empty();
            if resets {
                self.left_stored |= walk.state.stored;
                return self.hand_on(id);
            }
        }
        if !walk.state.holders.iter().any(|(path, _)| view.may_touch(id, path.base)) {
            return true;
        }
        let writes = |site: &&Site| self.engine.models.resource(site.resource).kind != Kind::Registration;
        let acquired = self.sites_in(id..id + 1).iter().filter(writes).find_map(|site| {
            let holder =
                site.holder.filter(|holder| walk.state.holders.iter().any(|(path, _)| path.is_replaced_by(holder)))?;
            Some((holder, site.replaces))
        });
        let before = walk.state.holders.clone();
        let mut fates: SmallVec<[_; 2]> = before
            .iter()
            .map(|(path, standing)| (self.engine.op_fate(view, id, path, self.want, DEPTH), *standing))
            .collect();
        let written = acquired.map(|(holder, _)| holder).or(op.dest());
        let rewritten = |copy: &Path| written.is_some_and(|written| copy.is_replaced_by(&written));
        let kept: SmallVec<[Path; 2]> =
            fates.iter().flat_map(|(fate, _)| &fate.copies).filter(|copy| rewritten(copy)).copied().collect();
        if acquired.is_some_and(|(_, replaces)| replaces) && fates.iter().all(|(fate, _)| fate.releases.is_empty()) {
            return true;
        }
        for (fate, standing) in fates.drain(..) {
            if !self.apply(&mut walk.state, fate, standing, id) {
                return false;
            }
        }
        // Setting it to null just ahead of the next round's acquisition is part of that acquisition.
        let resets = id < self.site.op && op.block == view.ops[self.site.op].block && written == self.site.holder;
        // The new handle may reach the variable through a tuple or a checking helper.
        let from_temporary = op.inputs().iter().any(|input| view.is_temporary(input));
        let just_made = |site: &&Site| site.holder.is_some_and(|holder| view.is_temporary(&holder));
        let unpacks = self
            .sites_in(id.saturating_sub(4)..id)
            .iter()
            .rfind(just_made)
            .filter(|_| from_temporary)
            .map(|site| site.op);
        let end = match acquired {
            Some(_) => Ending::Acquired(id),
            None if unpacks.is_some() => Ending::Acquired(unpacks.unwrap_or(id)),
            None if resets => Ending::Acquired(self.site.op),
            None => Ending::Assigned(op.span),
        };
        // A cell that stands for many is never replaced, and neither is an element when its array is.
        self.let_go(
            walk,
            id,
            |path| {
                rewritten(path)
                    && !kept.contains(path)
                    && (!path.many || written.is_some_and(|written| written.is_bare() && acquired.is_none()))
            },
            end,
        )
    }

    fn watched(&self, held: &Held) -> Option<Vec<Path>> {
        let is_global = |path: &Path| matches!(path.base, Base::Global(_) | Base::Static(..));
        let holders: Vec<Path> = held.holders.iter().map(|&(path, _)| path).collect();
        (held.exposed || !holders.iter().any(is_global)).then_some(holders)
    }

    /// A loop that releases an element releases the whole group, however often it runs.
    fn enter(&mut self, block: BlockId, walk: &mut Walk<Held>) -> bool {
        let view = self.view;
        let Some(id) = view.body.blocks[block].in_loop.filter(|&id| view.body.loops[id].header == block) else {
            return true;
        };
        let inside = |block| Graph::loops(view.body, block).any(|around| around == id);
        if inside(view.ops[self.site.op].block) {
            return true;
        }
        for (path, standing) in walk.state.holders.clone().into_iter().filter(|(path, _)| path.is_element()) {
            let fate = self.loops.entry((id, path)).or_insert_with(|| {
                let mut ops: Vec<OpId> = (0..view.ops.len()).filter(|&op| inside(view.ops[op].block)).collect();
                // A release on the way out of the loop is an error path's, and does not cover the other rounds.
                let returns = view.graph.towards(vec![block], |other| !inside(other));
                ops.retain(|&op| returns[view.ops[op].block]);
                self.engine.scan(view, &ops, &path, self.want, DEPTH)
            });
            let mut fate = fate.clone();
            fate.copies.retain(|copy| copy.is_element() || copy.last_field().is_some());
            let at =
                fate.releases.first().map(|release| release.op).or((view.ranges[block].start..view.ops.len()).next());
            if (fate.settles() || !fate.copies.is_empty())
                && !at.is_some_and(|at| self.apply(&mut walk.state, fate, standing, at))
            {
                self.settled.push(block);
                return false;
            }
        }
        true
    }

    /// A live handle is not null, and equals nothing but itself.
    fn decide(&mut self, test: &Test, walk: &mut Walk<Held>) -> Option<bool> {
        let holds = |value: &Val, exactly: bool| match value {
            Val::Path(used) => walk.state.holders.iter().any(|(path, _)| match path.relate(used) {
                Relation::Same => true,
                Relation::Contains(_) => !exactly,
                _ => carried(path, value).is_some(),
            }),
            _ => false,
        };
        match test {
            Test::Compare(comparison @ (Comparison::Equal | Comparison::NotEqual), left, right) => {
                let null = |value: &Val| *value == Val::Int(0);
                // A local may have been given the same handle by a query.
                let queried = |value: &Val| {
                    matches!(value, Val::Path(path) if path.as_local().is_some_and(|local| self.view.parameter(local).is_none()))
                        && !holds(value, true)
                };
                if queried(left) && !null(right) && holds(right, true) || queried(right) && holds(left, true) {
                    return None;
                }
                let equal = match (holds(left, !null(right)), holds(right, !null(left))) {
                    (false, false) => return None,
                    (true, true) => return None,
                    _ => false,
                };
                Some(equal == (*comparison == Comparison::Equal))
            }
            Test::Failed(value) if holds(value, true) => Some(false),
            _ => None,
        }
    }

    fn leave(&mut self, exit: Exit, walk: &Walk<Held>) {
        let (view, held) = (self.view, &walk.state);
        if held.stored {
            let last = view.last_return(self.unit).map(|block| &view.body.blocks[block].end);
            // Where the ordinary end returns zero too, an earlier zero is a way of giving up.
            let succeeds = walk.facts.is_zero(view.terms(), Val::Path(Path::new(Base::Return))) == Some(true)
                && view.function.returns.pointers == 0
                && view.function.returns.name != "bool"
                && !matches!(last, Some(End::Return { value: Some(Operand::Int(0)), .. }));
            let is_last = matches!(last, Some(End::Return { span, .. }) if span.start == exit.span.start);
            self.left_stored |= !exit.throws && (succeeds || is_last);
            return;
        }
        let mut outs = held.holders.iter().filter(|(_, standing)| *standing == Standing::Out).peekable();
        if outs.peek().is_none() {
            return self.lost.push(Lost { end: Ending::Exit(exit), trail: walk.trail });
        }
        self.life.handed_on = true;
        self.settled.push(exit.block);
        let success = walk.facts.known(view.terms(), &Val::Path(Path::new(Base::Return)));
        // With two ways out, the caller may release either.
        if let (Some(&(at, _)), None, false) = (outs.next(), outs.next(), exit.throws) {
            let replaces = at.base != Base::Return && self.replaces(&at);
            let made = Made {
                at,
                resource: self.site.resource,
                origin: self.site.origin,
                success,
                replaces,
                ambiguous: self.site.ambiguous || self.has_other_sources(held),
            };
            match self.life.made.iter_mut().find(|known| known.at == at) {
                Some(known) if known.success != success => known.success = None,
                Some(_) => {}
                None => self.life.made.push(made),
            }
        }
    }
}
