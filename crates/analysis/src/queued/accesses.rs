//! What host code does to the memory behind a pointer, itself or in its callees.

use gpulint_ir::{FunctionId, Language};

use super::Queued;
use super::regions::Region;
use super::tensors::{Aliases, Use};
use super::waits::Wait;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Relation, Target};
use crate::models::Slot;

/// How many calls deep an access is looked for.
const DEPTH: u8 = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Access {
    pub(super) reads: bool,
    pub(super) writes: bool,
    /// The place may now hold other memory, or other code may have this.
    pub(super) is_lost: bool,
}

impl Access {
    const LOST: Access = Access { reads: false, writes: false, is_lost: true };

    fn or(self, other: Access) -> Access {
        Access {
            reads: self.reads || other.reads,
            writes: self.writes || other.writes,
            is_lost: self.is_lost || other.is_lost,
        }
    }
}

impl<'a> Queued<'a> {
    pub(super) fn access(&'a self, mir: &'a Mir<'a>, op: OpId, region: &Region) -> Access {
        self.access_within(mir, op, region, DEPTH)
    }

    fn access_within(&'a self, mir: &'a Mir<'a>, op: OpId, region: &Region, depth: u8) -> Access {
        let about = &mir.ops[op];
        let is_read =
            |value: &Operand| matches!(value, Operand::Path(path) if region.holds(mir, path) && !is_array(mir, path));
        let is_around = |path: &AccessPath| matches!(region.place.relate(path), Relation::Same | Relation::Contains(_));
        let mut access = match &about.kind {
            OpKind::Copy { to, from } | OpKind::Insert { to, value: from, .. } => {
                // An object that owns the memory may be moved, and the memory with it.
                let is_moved = region.behind
                    && from.path().is_some_and(is_around)
                    && region.owning_local(mir).is_some()
                    && !mir.is_temporary(to);
                let is_referred_to = to.base == Base::Return && mir.function.returns.reference;
                Access { reads: is_read(from) && !is_referred_to, is_lost: is_moved, ..Access::default() }
            }
            OpKind::Compute { from, .. } => Access { reads: from.iter().any(is_read), ..Access::default() },
            OpKind::Test { test, .. } => {
                Access { reads: test.paths().any(|it| region.holds(mir, &it)), ..Access::default() }
            }
            OpKind::Call(call) => self.call_access(mir, op, call, region, depth),
            OpKind::Evict { container, .. } if is_around(container) => Access::LOST,
            OpKind::Unknown(places) if places.iter().any(|it| region.place.relate(it) != Relation::Apart) => {
                Access::LOST
            }
            _ => Access::default(),
        };
        if let Some(dest) = about.dest() {
            let grows = matches!(about.kind, OpKind::Insert { key: None, .. });
            access.writes |= region.holds(mir, &dest) && !grows;
            access.is_lost |= is_around(&dest) && (region.behind || dest != region.place);
        }
        access
    }

    fn call_access(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>, region: &Region, depth: u8) -> Access {
        let is_it = |value: &Operand| {
            Region::of(mir, op, value).is_some_and(|it| it.coincides(region))
                || matches!(value, Operand::Address(element) if element.many && region.holds(mir, element))
        };
        let by_value =
            |value: &Operand| matches!(value, Operand::Path(path) if region.holds(mir, path) && is_number(mir, path));
        if let Some(work) = mir.work(call) {
            let is_at = |slots: &[Slot]| work.at_once && slots.iter().filter_map(|it| call.at(it)).any(|it| is_it(&it));
            return Access {
                reads: is_at(&work.reads) || call.args.iter().any(by_value),
                writes: is_at(&work.writes),
                is_lost: false,
            };
        }
        let values = || call.args.iter().copied().chain(call.receiver.map(Operand::Path));
        let is_given = |value: Operand| value.path().is_some_and(|it| region.place.relate(it) != Relation::Apart);
        match mir.target(call) {
            Target::Closure(_) => Access { is_lost: self.is_captured(mir, op, region), ..Access::default() },
            _ if !values().any(is_given) && !region.place.is_static() => Access {
                is_lost: call.args.iter().any(|it| matches!(it, Operand::Closure(_)))
                    && self.is_captured(mir, op, region),
                ..Access::default()
            },
            Target::Functions { functions, certain: true } if depth > 0 => {
                let each = |&id: &FunctionId| self.callee_access(mir, op, call, id, region, depth - 1);
                let both = |one: Access, other: Access| Access {
                    reads: one.reads && other.reads,
                    writes: one.writes && other.writes,
                    ..one.or(other)
                };
                functions.iter().map(each).reduce(both).unwrap_or_default()
            }
            _ if call.args.iter().any(by_value) => Access { reads: true, ..Access::default() },
            _ if call.is_vendor || call.api.is_some() || !values().any(is_given) => {
                let refills = region.behind && call.args.contains(&Operand::Address(region.place));
                Access { is_lost: refills, ..Access::default() }
            }
            Target::Delete => Access::default(),
            _ => Access::LOST,
        }
    }

    fn is_captured(&self, mir: &Mir, op: OpId, region: &Region) -> bool {
        mir.ops_on(region.place.base).iter().any(|&other| mir.unit_of(other) != mir.unit_of(op))
    }

    /// What a callee does to the region on any of its paths.
    fn callee_access(
        &'a self,
        mir: &'a Mir<'a>,
        op: OpId,
        call: &Call<'a>,
        id: FunctionId,
        region: &Region,
        depth: u8,
    ) -> Access {
        let callee = self.index.mirs.of(id);
        let mut access = Access::default();
        for base in callee.body.units[0].params.iter().map(|&it| Base::Local(it)).chain([Base::This]) {
            let root = AccessPath::new(base);
            let Some(given) = mir.argument_in_caller(call, (callee, 0), &root) else { continue };
            let is_reference = root.as_local().is_none_or(|it| callee.body.locals[it].ty.reference);
            let inner = match given.path().map(|it| region.place.relate(it)) {
                _ if Region::of(mir, op, &given).is_some_and(|it| it.coincides(region)) => {
                    Region { place: root, behind: true, partial: false }
                }
                Some(Relation::Contains(steps)) if !region.partial => Region { place: root.join(steps), ..*region },
                Some(_) if matches!(given, Operand::Path(path) if region.holds(mir, &path)) => {
                    if !is_reference && given.path().is_some_and(|it| is_number(mir, it)) {
                        access.reads = true;
                        continue;
                    }
                    Region { place: root, behind: false, partial: false }
                }
                _ => continue,
            };
            let mut inside = self.accesses_in(callee, &inner, depth);
            inside.is_lost &= is_reference || !inner.place.is_bare();
            access = access.or(inside);
        }
        access
    }

    /// What a function does to a region on any of its paths, until it loses sight of it.
    pub(super) fn accesses_in(&'a self, mir: &'a Mir<'a>, region: &Region, depth: u8) -> Access {
        let mut access = Access::default();
        for &op in mir.ops_on(region.place.base).iter().filter(|&&op| mir.unit_of(op) == 0) {
            if !access.is_lost {
                access = access.or(self.access_within(mir, op, region, depth));
            }
        }
        let is_tested = || mir.tests().flat_map(|test| test.paths()).any(|it| region.holds(mir, &it));
        Access { reads: access.reads || !access.is_lost && is_tested(), ..access }
    }

    /// What a Python function in sight does first with a tensor that it is given, unless it waits before that.
    pub(super) fn lent_use(&'a self, mir: &'a Mir<'a>, call: &Call<'a>, aliases: &Aliases) -> Option<Use> {
        let [id] = *mir.target(call).certain_functions() else { return None };
        let callee = Some(self.index.mirs.of(id)).filter(|it| it.language == Language::Python)?;
        let is_it = |param: &AccessPath| {
            mir.argument_in_caller(call, (callee, 0), param).is_some_and(|it| aliases.has_value(mir, &it))
        };
        let in_object = || {
            let field = aliases.iter().find_map(|it| match it.relate(call.receiver.as_ref()?) {
                Relation::Contains(steps) => Some(AccessPath::new(Base::This).join(steps)),
                _ => None,
            });
            field.filter(|it| it.last_field().is_some())
        };
        let root = callee.body.units[0].params.iter().map(|&it| AccessPath::local(it)).find(is_it).or_else(in_object);
        let Some(mut inner) = root.map(Aliases::of) else { return Some(Use::None) };
        let mut ops = (0..callee.ops.len()).filter(|&op| callee.unit_of(op) == 0);
        let first = ops.find_map(|op| Some((op, inner.apply(callee, op))).filter(|it| it.1 != Use::None));
        let Some((at, used)) = first else { return Some(Use::None) };
        let waits = |op| !matches!(self.wait(callee, op), Wait::No | Wait::Unseen);
        Some(if self.may_wait(id) && (0..at).any(waits) { Use::Escapes } else { used })
    }
}

fn is_array(mir: &Mir, path: &AccessPath) -> bool {
    mir.type_of(path).is_some_and(|it| it.ty.array && it.is_indirect())
}

/// Whether passing a place passes what it holds, and no reference to it.
fn is_number(mir: &Mir, path: &AccessPath) -> bool {
    mir.type_of(path).is_some_and(|it| mir.resolver.is_raw(it) && !(it.ty.array && it.is_indirect()))
}
