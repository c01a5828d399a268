//! What one operation does to the handle in a place.

use gpulint_ir::{Arithmetic, Language, Region, UnitId};
use smallvec::SmallVec;

use super::{Bound, Effect, Escape, Query, Release, Summary};
use crate::exec::Known;
use crate::mir::{AccessPath, Call, Duty, Mir, OpId, OpKind, Operand, Relation, Step};
use crate::models::{Family, Role};
use crate::resolve::Typed;

/// A scan gives up on a handle with more copies than this.
const MAX_COPIES: usize = 24;

/// How a value carries a handle.
pub(super) struct Carried {
    /// From the value to the handle.
    pub(super) steps: SmallVec<[Step; 4]>,
    /// It is this very handle, and neither another element nor a pointer into the middle of it.
    pub(super) exact: bool,
    /// It is a container with the handle somewhere among its elements.
    pub(super) many: bool,
}

impl Carried {
    pub(super) fn is_handle(&self) -> bool {
        self.steps.is_empty()
    }

    /// Where the handle is once the value has been copied to a place.
    pub(super) fn within(&self, place: AccessPath) -> AccessPath {
        place.join(&self.steps).many_if(self.many)
    }
}

pub(super) fn carried(mir: &Mir, holder: &AccessPath, value: &Operand) -> Option<Carried> {
    let (used, is_address) = (value.path()?, matches!(value, Operand::Address(_)));
    let (steps, exact): (&[Step], bool) = match holder.relate(used) {
        // An element's fields share its cell, unless a model says that they are only data.
        Relation::Same
            if holder != used
                && used.last_field().is_some_and(|(_, name)| mir.models.name_is(&name, Role::DataField)) =>
        {
            return None;
        }
        Relation::Same if is_address => (&[Step::Element], holder.is_same_cell(used)),
        Relation::Same => (&[], holder.is_same_cell(used)),
        Relation::Contains(rest) => (rest, holder.has_same_subscript(used)),
        // The pointer in a pitched pointer or a ctypes value.
        Relation::Inside(Step::Field(name)) if mir.models.is_inner_handle(name) => {
            (&[], holder.has_same_subscript(used))
        }
        Relation::Inside(Step::Accessor(_)) => (&[], false),
        Relation::Inside(Step::Element | Step::Index(_)) if is_address || is_box(mir, holder) => (&[], false),
        // The address of an embedded member leads back to the block, as with `container_of`.
        Relation::Inside(Step::Field(_)) if is_address && mir.language == Language::C => (&[], false),
        Relation::Inside(_) | Relation::Apart => return None,
    };
    let is_whole = matches!(holder.relate(used), Relation::Contains(_)) && holder.many && !used.many;
    Some(Carried { steps: steps.into(), exact, many: is_whole })
}

/// Whether `*place` is the handle in the place. An optional value has it inside, and a table's keys and values share one
/// cell, so an entry that is copied out has it in either part. A Rust pattern gives a reference to a field.
fn is_box<'a>(mir: &Mir<'a>, place: &AccessPath) -> bool {
    let is = |wanted: &dyn Fn(Typed<'a>) -> bool| mir.type_of(place).is_some_and(|it| !it.is_indirect() && wanted(it));
    match mir.language {
        Language::C => {
            mir.is_optional(place) || place.as_local().is_some() && is(&|it| mir.resolver.type_is(it, Role::Pairs))
        }
        Language::Rust => {
            place.last_field().is_some() && is(&|it| it.ty.args.is_empty() || mir.resolver.type_is(it, Role::Container))
        }
        Language::Python => false,
    }
}

/// What becomes of a handle in a smart pointer that is later told to let go, with nobody taking what it gives.
fn dismissed(mir: &Mir, op: OpId, call: &Call, holder: &AccessPath) -> Option<Summary> {
    let owner = call.dest.filter(|_| call.is(Role::SmartPointer) && call.args.contains(&Operand::Path(*holder)))?;
    let dismisses = |later: &Call| later.name == "release" && later.dest.is_none() && later.receiver == Some(owner);
    let dismissal = mir.uses_after(op, owner).find(|&it| mir.ops[it].call().is_some_and(dismisses))?;
    let only_works = |it: OpId| {
        let works =
            |call: &Call| call.is_launch() || call.is_vendor && call.api.is_none_or(|api| !api.has_lifetime_effect());
        it == dismissal || mir.ops[it].call().is_some_and(works)
    };
    // With no other way to it, the dismissal loses the handle.
    let is_lost = mir.is_sure(dismissal)
        && [owner, *holder].iter().all(|it| it.as_local().is_some() && !mir.is_from_parameter(it))
        && [owner, *holder].into_iter().all(|it| mir.uses_after(op, it).all(only_works));
    Some(if is_lost { Summary::default() } else { Summary::escaped(Escape::Opaque) })
}

/// One question about an operation.
#[derive(Clone, Copy)]
pub(super) struct Asked<'k, 'a> {
    pub(super) mir: &'a Mir<'a>,
    pub(super) op: OpId,
    pub(super) holder: &'k AccessPath,
    pub(super) family: Family,
    pub(super) known: &'k dyn Fn(&Operand) -> Option<Known>,
}

impl<'a> Asked<'_, 'a> {
    pub(super) fn release(&self, api: Option<&'static crate::models::Api>, certain: bool) -> Release {
        let span = self.mir.ops[self.op].span;
        Release { api, op: self.op, span, certain, deferred: false, guard: None, whole: false }
    }
}

impl<'a> Query<'a> {
    /// What an operation may do, whatever path led to it.
    pub(crate) fn effect(&self, mir: &'a Mir<'a>, op: OpId, holder: &AccessPath, family: Family) -> Summary {
        let known = |value: &Operand| match *value {
            Operand::Int(value) => Some(Known::Int(value)),
            Operand::Constant(name) => Some(Known::Constant(name)),
            _ => None,
        };
        self.transfer(Asked { mir, op, holder, family, known: &known })
    }

    pub(super) fn transfer(&self, asked: Asked<'_, 'a>) -> Summary {
        let Asked { mir, holder, .. } = asked;
        let op = &mir.ops[asked.op];
        let copy = |to: AccessPath, from: &Operand, is_key| match from {
            Operand::Closure(unit) => self.captured(asked, *unit, true),
            _ => Summary::of(carried(mir, holder, from).map(|it| Effect::Copy {
                to: it.within(to),
                exact: it.exact,
                is_key,
            })),
        };
        let mut summary = match &op.kind {
            OpKind::Copy { to, from } => copy(*to, from, false),
            OpKind::Insert { to, key, value } => {
                let mut summary = copy(*to, value, false);
                // A table of live handles. An owner's or the caller's queue or stream only names an entry.
                let is_kept = asked.family == Family::Memory
                    || holder.as_local().is_some() && !mir.is_from_parameter(holder) && mir.language == Language::C;
                if let Some(key) = key.as_deref().filter(|_| summary.cases.is_empty() && is_kept) {
                    summary = copy(to.prefix(to.steps().len().saturating_sub(1)).any_element(), key, true);
                }
                summary
            }
            OpKind::Compute { kind: Arithmetic::Multiply | Arithmetic::Divide | Arithmetic::Print, .. } => {
                Summary::default()
            }
            // A scope guard's macro ends in `Guard() + [&]()`, so that a block can follow it.
            OpKind::Compute { to, from, .. } if matches!(from[..], [_, Operand::Closure(_)]) => {
                copy(*to, &from[1], false)
            }
            // An offset from the handle, or an iterator that moves on.
            OpKind::Compute { to, from, .. } => {
                let mut ways = from.iter().filter_map(|value| carried(mir, holder, value));
                let offset = ways
                    .find(|it| matches!(it.steps[..], [] | [Step::Element | Step::Index(_)] | [Step::Field(_), ..]));
                Summary::copied(offset.map(|it| it.within(*to).many_if(!it.is_handle())), false)
            }
            OpKind::Evict { container, all: true } if holder.is_element() && !container.many => {
                let is_inside = matches!(holder.relate(container), Relation::Contains(_));
                Summary::of(is_inside.then_some(Effect::Overwrite { certain: true }))
            }
            OpKind::Unknown(places) if places.iter().any(|place| holder.relate(place) != Relation::Apart) => {
                Summary::escaped(Escape::Opaque)
            }
            // A call that is known to give back the caller's own pointer has made nothing for the function to keep.
            OpKind::Test { test, .. }
                if test.when_equal() == Some(true)
                    && test.paths().any(|it| it == *holder)
                    && test.paths().any(|it| it != *holder && it.is_bare() && mir.is_from_parameter(&it))
                    && !mir.is_from_parameter(holder) =>
            {
                Summary::escaped(Escape::Opaque)
            }
            OpKind::Call(call) => {
                dismissed(mir, asked.op, call, holder).unwrap_or_else(|| self.call_effect(asked, call))
            }
            _ => Summary::default(),
        };
        let reads_memory = |input: &AccessPath| {
            matches!(holder.relate(input), Relation::Inside(Step::Element | Step::Index(_))) && !holder.many
        };
        // A library's struct goes with its handle, as a memory region's keys do.
        let reads_struct = |input: &AccessPath| {
            matches!(holder.relate(input), Relation::Inside(Step::Field(name)) if mir.models.name_is(&name, Role::DataField))
                && !holder.many
        };
        let reads = |input| asked.family == Family::Memory && reads_memory(input) || reads_struct(input);
        let is_read = match &op.kind {
            OpKind::Copy { from: Operand::Path(from), .. } => reads(from),
            OpKind::Compute { from, .. } => from.iter().any(|it| matches!(it, Operand::Path(path) if reads(path))),
            _ => false,
        };
        if is_read {
            summary.and(Summary::of([Effect::Use]));
        }
        // A static's initialiser has run before anything is in it.
        let initialises = op.region == Region::Once && holder.is_static();
        if !initialises && op.dest().is_some_and(|dest| holder.is_replaced_by(&dest)) {
            summary.and(Summary::of([Effect::Overwrite { certain: true }]));
        }
        summary
    }

    /// What a closure does with a handle that it captures, at once or if it is `kept`, later.
    pub(super) fn captured(&self, asked: Asked<'_, 'a>, unit: UnitId, kept: bool) -> Summary {
        let Asked { mir, holder, .. } = asked;
        let is_own = holder.base_local().is_some_and(|local| mir.is_within(mir.body.locals[local].unit, unit));
        if is_own || !mir.ops_on(holder.base).iter().any(|&op| mir.is_within(mir.unit_of(op), unit)) {
            return Summary::default();
        }
        let inner = self.summary(mir, unit, *holder, asked.family);
        let outside = |effect: &Effect| match *effect {
            Effect::Release(release) => {
                let certain = release.certain && !kept;
                Some(Effect::Release(Release { deferred: kept, ..asked.release(release.api, certain) }))
            }
            Effect::Use | Effect::Lend | Effect::Retain | Effect::Overwrite { .. } | Effect::Orphan if kept => None,
            Effect::Copy { to, .. } if kept || to.base == crate::mir::Base::Return => {
                Some(Effect::Escape(Escape::Opaque))
            }
            effect => Some(effect),
        };
        Summary::of(inner.effects().filter_map(outside))
    }

    /// What the operations that `wanted` picks may do, in any order, with the handle and its copies.
    pub(crate) fn scan(
        &self,
        mir: &'a Mir<'a>,
        holder: AccessPath,
        family: Family,
        wanted: impl Fn(OpId) -> bool,
    ) -> Summary {
        self.scan_until(mir, holder, family, wanted, |_| false)
    }

    pub(super) fn scan_until(
        &self,
        mir: &'a Mir<'a>,
        holder: AccessPath,
        family: Family,
        wanted: impl Fn(OpId) -> bool,
        is_enough: impl Fn(&Effect) -> bool,
    ) -> Summary {
        let (mut holders, mut effects, mut next) = (vec![holder], Vec::new(), 0);
        while let Some(&copy) = holders.get(next) {
            if next == MAX_COPIES {
                effects.push(Effect::Escape(Escape::Bound(Bound::Aliases)));
                break;
            }
            let closures = mir.capturing().iter().filter(|op| mir.ops_on(copy.base).binary_search(op).is_err());
            for &op in mir.ops_on(copy.base).iter().chain(closures).filter(|&&op| wanted(op)) {
                for &effect in self.effect(mir, op, &copy, family).effects() {
                    match effect {
                        _ if is_enough(&effect) => return Summary::of([effect]),
                        Effect::Copy { to, .. } if holders.contains(&to) || copied_before(&effects, to) => {}
                        Effect::Copy { to, .. } => {
                            // What others do with an owner's copy is judged with that owner.
                            holders.extend(
                                (mir.is_temporary(&to) || mir.duty(mir.unit_of(op), &to, true) == Duty::Local)
                                    .then_some(to),
                            );
                            effects.push(effect);
                        }
                        Effect::Overwrite { .. } | Effect::Orphan if next > 0 => {}
                        Effect::Use | Effect::Lend if effects.len() > MAX_COPIES => {}
                        _ => effects.push(effect),
                    }
                }
            }
            next += 1;
        }
        Summary::of(effects)
    }
}

fn copied_before(effects: &[Effect], place: AccessPath) -> bool {
    effects.iter().rev().take(4 * MAX_COPIES).any(|effect| matches!(effect, Effect::Copy { to, .. } if *to == place))
}
