//! What an operation, a stretch of code or a whole function may do with a handle.

mod calls;

use std::sync::Arc;

use gpulint_ir::{Arithmetic, Comparison, End, FunctionId, Span, UnitId};
use rustc_hash::FxHashSet;

use crate::engine::Engine;
use crate::holders::{Standing, Store};
use crate::models::{Api, Kind};
use crate::path::{Base, Path, Relation, Step, Val};
use crate::view::{OpId, OpKind, Test, View};

/// How many calls deep a handle is followed. Past that it counts as handed on.
pub(crate) const DEPTH: u8 = 5;
const MAX_COPIES: usize = 24;

/// One pointer can stand for memory and for a registration of it, each with a release of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Want {
    Handle,
    Memory,
    Registration,
}

impl From<Kind> for Want {
    fn from(kind: Kind) -> Want {
        match kind {
            Kind::Registration => Want::Registration,
            _ if kind.is_memory() => Want::Memory,
            _ => Want::Handle,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Fate<'a> {
    pub(crate) releases: Vec<Release<'a>>,
    /// The places that hold it afterwards as well.
    pub(crate) copies: Vec<Path>,
    /// Where callees put it that the caller has no name for.
    pub(crate) stores: Vec<Store>,
    /// It went somewhere that cannot be followed.
    pub(crate) escapes: bool,
    /// It was passed to code that is out of sight, and taken to be only borrowed.
    pub(crate) doubtful: bool,
    /// A callee assigns to the holder itself.
    pub(crate) rewrites: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Release<'a> {
    /// `None` for a function that is out of sight and named like a release.
    pub(crate) api: Option<&'a Api>,
    pub(crate) op: OpId,
    pub(crate) span: Span,
    /// It has happened by the end of the operation, whatever path a callee took.
    pub(crate) certain: bool,
    /// A deleter, guard or callback will do it.
    pub(crate) deferred: bool,
}

impl<'a> Fate<'a> {
    pub(crate) fn escaped() -> Fate<'a> {
        Fate { escapes: true, ..Fate::default() }
    }

    fn copied(to: Option<Path>) -> Fate<'a> {
        Fate { copies: to.into_iter().collect(), ..Fate::default() }
    }

    /// Whether the code's duty to release may end here.
    pub(crate) fn settles(&self) -> bool {
        self.escapes || !self.releases.is_empty() || !self.stores.is_empty()
    }

    fn absorb(&mut self, other: Fate<'a>) {
        self.releases.extend(other.releases);
        self.stores.extend(other.stores);
        self.escapes |= other.escapes;
        self.doubtful |= other.doubtful;
        self.rewrites |= other.rewrites;
        for copy in other.copies {
            if !self.copies.contains(&copy) {
                self.copies.push(copy);
            }
        }
    }
}

/// The steps from a value to the handle, if the value carries it.
pub(crate) fn carried(holder: &Path, value: &Val) -> Option<Vec<Step>> {
    let address = matches!(value, Val::Address(_));
    match holder.relate(value.path()?) {
        Relation::Same if address => Some(vec![Step::Element]),
        Relation::Same => Some(Vec::new()),
        Relation::Contains(rest) => Some(rest.to_vec()),
        // The pointer in a pitched pointer or a ctypes value, or one into the middle of an allocation.
        Relation::Inside(Step::Field(name)) if matches!(name.as_str(), "ptr" | "value" | "0") => Some(Vec::new()),
        Relation::Inside(Step::Element | Step::Index(_)) if address => Some(Vec::new()),
        Relation::Inside(_) | Relation::Apart => None,
    }
}

impl<'a> Engine<'a> {
    pub(crate) fn op_fate(&self, view: &View<'a>, op: OpId, holder: &Path, want: Want, depth: u8) -> Fate<'a> {
        let copy = |to: Path, from: &Val| match from {
            Val::Closure(unit) => self.captured_fate(view, op, *unit, holder, want, depth),
            _ => {
                Fate::copied(carried(holder, from).map(|rest| to.join(&rest).many_if(holder.many && !rest.is_empty())))
            }
        };
        match &view.ops[op].kind {
            OpKind::Copy { to, from } => copy(*to, from),
            OpKind::Insert { container, key, value } => {
                let mut fate = copy(container.any_element(), value);
                // A table of live allocations, which is walked to free them.
                fate.doubtful |= key.as_ref().is_some_and(|key| carried(holder, key).is_some());
                fate
            }
            OpKind::Compute {
                to,
                kind: Arithmetic::Add | Arithmetic::Subtract | Arithmetic::BitOr | Arithmetic::Other,
                from,
            } => {
                let offset = from.iter().any(|value| carried(holder, value).is_some_and(|rest| rest.is_empty()));
                Fate::copied(offset.then_some(*to))
            }
            OpKind::Unknown(places) if places.iter().any(|place| holder.relate(place) != Relation::Apart) => {
                Fate::escaped()
            }
            OpKind::Call(call) => self.call_fate(view, op, call, holder, want, depth),
            _ => Fate::default(),
        }
    }

    /// What these operations (a sorted list) may do, in any order, with the handle and its copies.
    pub(crate) fn scan(&self, view: &View<'a>, ops: &[OpId], holder: &Path, want: Want, depth: u8) -> Fate<'a> {
        self.scan_where(view, |op| ops.binary_search(&op).is_ok(), holder, want, depth)
    }

    fn scan_where(
        &self,
        view: &View<'a>,
        wanted: impl Fn(OpId) -> bool,
        holder: &Path,
        want: Want,
        depth: u8,
    ) -> Fate<'a> {
        let mut fate = Fate::copied(Some(*holder));
        let mut next = 0;
        while let Some(&copy) = fate.copies.get(next) {
            if next == MAX_COPIES {
                fate.escapes = true;
                break;
            }
            for op in view.ops_on(copy.base).into_iter().filter(|&op| wanted(op)) {
                let mut effect = self.op_fate(view, op, &copy, want, depth);
                effect.rewrites = next == 0
                    && (effect.rewrites || view.ops[op].dest().is_some_and(|dest| holder.is_replaced_by(&dest)));
                fate.absorb(effect);
            }
            next += 1;
        }
        fate.copies.remove(0);
        fate
    }

    /// What any of a function's operations may do with a handle. Many fields can pass through one local.
    pub(crate) fn scan_whole(&self, view: &View<'a>, holder: Path, want: Want) -> Arc<Fate<'a>> {
        let scan = || Arc::new(self.scan_where(view, |_| true, &holder, want, DEPTH));
        self.whole_scans.get((view.id, holder, holder.many, want), scan)
    }

    /// What a function or closure may do with a handle in its parameters or receiver. The copies left are the ones
    /// that its caller can see.
    pub(crate) fn fate(
        &self,
        function: FunctionId,
        unit: UnitId,
        holder: Path,
        want: Want,
        depth: u8,
    ) -> Arc<Fate<'a>> {
        let holder = Path::new(holder.base).join(holder.steps());
        self.fates.get((function, unit, holder, want, depth), || {
            let Some(depth) = depth.checked_sub(1) else { return Arc::new(Fate::escaped()) };
            let view = self.view(function);
            let mut fate = self.scan_where(&view, |op| view.is_within(view.unit_of(op), unit), &holder, want, depth);
            for copy in std::mem::take(&mut fate.copies) {
                let parameter = copy.base_local().filter(|&local| view.parameter(local).is_some());
                let captured =
                    copy.base_local().is_some_and(|local| !view.is_within(view.body.locals[local].unit, unit));
                match self.standing(&view, unit, &copy, false) {
                    Standing::Local => {}
                    _ if matches!(copy.base, Base::This | Base::Return) || parameter.is_some() || captured => {
                        fate.copies.push(copy)
                    }
                    _ if view.is_temporary(&copy) && fate.copies.iter().any(|other| other.base == Base::Return) => {}
                    Standing::Owned => fate.stores.extend(self.store(&view, &copy, view.function.name_span)),
                    _ => fate.escapes = true,
                }
            }
            // Each call repeats its callee's stores, which would multiply at every level.
            let mut seen = FxHashSet::default();
            fate.stores.retain(|&store| seen.insert(store));
            fate.stores.shrink_to_fit();
            let certain = self.always_releases(&view, unit, &holder, &fate.releases);
            fate.releases.iter_mut().for_each(|release| release.certain = certain);
            Arc::new(fate)
        })
    }

    /// Whether no path returns without a release, given a handle that is not null.
    fn always_releases(&self, view: &View<'a>, unit: UnitId, holder: &Path, releases: &[Release<'a>]) -> bool {
        let certain = |block| releases.iter().any(|release| release.certain && view.ops[release.op].block == block);
        let mut seen = vec![false; if releases.is_empty() { return false } else { view.body.blocks.len() }];
        let mut stack = vec![view.body.units[unit].entry];
        while let Some(block) = stack.pop() {
            if certain(block) || std::mem::replace(&mut seen[block], true) {
                continue;
            }
            match (&view.body.blocks[block].end, view.tests[block]) {
                (End::Return { .. }, _) => return false,
                (&End::Branch { then, otherwise, .. }, Test::Compare(comparison, Val::Path(tested), Val::Int(0)))
                    if tested == *holder =>
                {
                    stack.push(if comparison == Comparison::Equal { otherwise } else { then });
                }
                _ => stack.extend(view.body.blocks[block].successors()),
            }
        }
        true
    }

    /// What a closure that is kept for later may do with a handle that it captures.
    fn captured_fate(&self, view: &View<'a>, op: OpId, unit: UnitId, holder: &Path, want: Want, depth: u8) -> Fate<'a> {
        let own = holder.base_local().is_some_and(|local| view.is_within(view.body.locals[local].unit, unit));
        if own || depth == 0 {
            return Fate::default();
        }
        // Each closure is scanned again for every choice among those around it.
        const MAX_NESTING: usize = 12;
        let units = &view.body.units;
        if units.iter().any(|it| std::iter::successors(it.parent, |&id| units[id].parent).nth(MAX_NESTING).is_some()) {
            return Fate::escaped();
        }
        let inner = self.scan_where(view, |op| view.is_within(view.unit_of(op), unit), holder, want, depth - 1);
        let leaves =
            |copy: &Path| copy.base == Base::Return || self.standing(view, unit, copy, false) != Standing::Local;
        let deferred = |release: &Release<'a>| Release { op, certain: false, deferred: true, ..*release };
        Fate {
            releases: inner.releases.iter().map(deferred).collect(),
            escapes: inner.escapes || !inner.stores.is_empty() || inner.copies.iter().any(leaves),
            ..Fate::default()
        }
    }
}
