//! A function that fills an owner without releasing what is there, and the evidence that something is there.
//!
//! A set-up that has a clean-up is taken to alternate with it. So the evidence must come from the function's own tests,
//! from the constructors, or from the order in which callers really call it.

mod callers;

use gpulint_ir::{self as ir, FunctionId, FunctionKind, InstrKind, RecordId, Region, Span, Value};

use super::defect::{Defect, Fact, Fold, Overwritten, Rerun, Wait};
use super::{Layers, harm};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Guard, Mir, Op, OpId, OpKind, Operand};
use crate::models::{Family, Role};
use crate::ownership::{Holding, Life};
use crate::summary::Query;

/// A function that refills more fields than this has one mistake: it does not expect to run twice.
const MAX_ALIKE: usize = 2;
/// How many callers up the evidence is looked for, and among how many calls of one function.
const CLIMB: u8 = 2;
const MAX_CALLS: usize = 16;

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    if matches!(mir.function.kind, FunctionKind::Constructor | FunctionKind::Initializer) || mir.is_main() {
        return Vec::new();
    }
    // Like `realloc`, it is given the old handle back.
    let is_given_old = || layers.deallocators.releases_parameter(mir.id);
    let judge = |life: &&'a Life<'a>| {
        let (op, field) = life.kept_at.filter(|&(op, field)| mir.unit_of(op) == 0 && !is_new_object(mir, &field))?;
        let store = life.stores.iter().find(|store| mir.owner_in(&field, &store.owner).is_some())?;
        let holding =
            layers.owners.holding(life, store).filter(|_| !harm::is_once_guarded(mir, op) && life.stores.len() == 1)?;
        let refill =
            Refill { layers, query: layers.summaries.query(), life, holding, field, family: life.resource().family() };
        let evidence = refill.evidence(op).filter(|_| !is_given_old())?;
        let fact = Overwritten::Refilled { function: mir.function.name, stored: mir.ops[op].span, evidence };
        let defect = Defect {
            symbol: store.owner.name,
            fold: Some((Fold::Refills, MAX_ALIKE)),
            ..Defect::of(life, Fact::Overwritten(fact))
        };
        let is_inferred = !matches!(evidence.0, Rerun::NeighbourReleased | Rerun::KnownLive);
        Some(defect.doubtful_if(is_inferred).waits_if(Wait::RunsOnce, || {
            evidence.0 == Rerun::FlagNeverSet && harm::runs_once(layers, Point { mir, op })
        }))
    };
    layers.lives.of(mir.id).iter().filter_map(judge).collect()
}

/// Whether the object was made by the function itself.
fn is_new_object(mir: &Mir, field: &AccessPath) -> bool {
    let is_copy = |instr: &&ir::Instr| matches!(instr.kind, InstrKind::Assign(_, Value::Use(ir::Operand::Place(_))));
    field.base == Base::Return
        || field
            .base_local()
            .is_some_and(|local| mir.parameter(local).is_none() && !mir.definitions[local].iter().any(is_copy))
}

struct Refill<'a> {
    layers: Layers<'a>,
    query: Query<'a>,
    life: &'a Life<'a>,
    holding: &'a Holding<'a>,
    field: AccessPath,
    family: Family,
}

impl<'a> Refill<'a> {
    fn evidence(&self, op: OpId) -> Option<(Rerun, Span)> {
        let (mir, field) = (self.life.mir, self.field);
        let first = op.min(self.life.site.op);
        let guards = mir.cfg.guards(mir.ops[first].block);
        let is_cleared = || {
            mir.ops_on(field.base).iter().any(|&it| {
                it < first && mir.ops[it].evicted().is_some_and(|all| field.relate(&all) != crate::mir::Relation::Apart)
            })
        };
        let is_initialised = || {
            mir.ops_on(field.base).iter().any(|&it| {
                mir.dominates(it, first)
                    && it != first
                    && matches!(mir.ops[it].kind, OpKind::Copy { to, from: Operand::Int(0) } if to == field)
            })
        };
        let is_free = !guards.iter().any(|guard| is_state_test(mir, guard));
        if field.many && !is_cleared() {
            let is_first_use = mir.ops_on(field.base).first() == Some(&op);
            let is_getter = is_free && is_first_use && !mir.is_in_loop(op) && self.is_getter(op, &guards);
            return is_getter.then_some((Rerun::Getter, mir.function.name_span));
        }
        if self.life.is_scratch {
            let is_free = is_free && !field.many && !is_initialised();
            return is_free.then(|| self.constructed())?.filter(|_| self.loses(mir, field));
        }
        let own = (!field.many).then(|| self.own_evidence(op, &guards)).flatten();
        let evidence = own.or_else(|| is_free.then(|| self.called_again(mir, field, CLIMB)).flatten());
        let evidence =
            evidence.or_else(|| (is_free && !field.many && !is_initialised()).then(|| self.constructed()).flatten());
        let by_kind = || (is_free && !field.many).then(|| self.kind_of_function(op, &guards)).flatten();
        let evidence = evidence.or_else(|| Some((by_kind()?, mir.function.name_span)))?;
        // Last, since it follows the object into every callee.
        self.loses(mir, field).then_some(evidence)
    }

    /// What shows that the function is no set-up, and so is called any number of times.
    fn kind_of_function(&self, op: OpId, guards: &[Guard]) -> Option<Rerun> {
        let function = self.life.mir.function;
        match self.field.base {
            Base::This if function.is_const => Some(Rerun::Const),
            Base::This if function.attributes.iter().any(|it| it.name.ends_with("::setter")) => Some(Rerun::Setter),
            _ => self.is_getter(op, guards).then_some(Rerun::Getter),
        }
    }

    /// Whether it fills a static that nothing releases, only to return it or to work with it.
    fn is_getter(&self, op: OpId, guards: &[Guard]) -> bool {
        let (mir, field) = (self.life.mir, self.field);
        let is_returned = || {
            let mut returned = mir.ops_on(Base::Return).iter().flat_map(|&it| mir.ops[it].inputs());
            returned.any(|it| it.is_same_cell(&field))
        };
        // A set-up makes a handle for other functions to work with, or memory for kernels to keep.
        let is_used_only_here = || {
            let name = self.holding.store.owner.name;
            let works =
                |it: OpId| mir.ops[it].call().is_some_and(|call| call.is_launch() || call.is(Role::FailsIfDeviceLost));
            !self.life.resource().kind.is_memory()
                && mir.uses_after(op, field).any(works)
                && self.layers.index.naming(mir.language, &[name], &|_| true) == [mir.id]
        };
        // An index that the function moves on picks a new slot each time.
        let is_same_slot = || {
            let counts = |it: &Op| matches!(it.kind, OpKind::Compute { to, .. } if to.is_lasting());
            !field.many || !mir.ops.iter().any(counts)
        };
        mir.static_variable(&field).is_some_and(|it| it.storage == ir::Storage::Static)
            && guards.iter().all(|guard| mir.tested_call(guard.block).is_some())
            && (is_returned() || is_used_only_here())
            && is_same_slot()
            && !self.holding.is_released()
            && !harm::runs_once(self.layers, Point { mir, op })
    }

    fn loses(&self, mir: &'a Mir<'a>, place: AccessPath) -> bool {
        let summary = self.query.summary(mir, 0, place, self.family);
        // To return whatever is in the place at the end saves no earlier handle.
        let is_fresh = |value: &AccessPath| mir.maker(value).is_some_and(|op| !mir.ops[op].inputs().contains(&place));
        let gives_current = |&op: &OpId| mir.ops[op].inputs().iter().all(|input| *input == place || is_fresh(input));
        let is_getter =
            || summary.copies().all(|to| to.base == Base::Return) && mir.ops_on(Base::Return).iter().all(gives_current);
        summary.loses() || summary.overwrites() && !summary.settles() && is_getter()
    }

    fn own_evidence(&self, op: OpId, guards: &[Guard]) -> Option<(Rerun, Span)> {
        let (mir, field) = (self.life.mir, self.field);
        let is_assigned = |path: &AccessPath, guard: &Guard| {
            let is_later = |&it: &OpId| {
                it >= mir.ranges[guard.block].end
                    && mir.ops[it].region != Region::Once
                    && mir.ops[it].dest() == Some(*path)
            };
            path.is_lasting() && mir.ops_on(path.base).iter().any(is_later)
        };
        let is_equal = |guard: &Guard| mir.test(guard.block).when_equal() == Some(guard.outcome);
        let reads = |guard: &Guard| mir.tested(mir.test(guard.block));
        // A test of what the function has just put there says nothing of an earlier run.
        let is_earlier = |guard: &Guard| mir.definition(&field, guard.block, mir.ranges[guard.block].end).is_none();
        let is_live = |it: &&Guard| mir.test(it.block).against_zero() == Some(field) && !is_equal(it) && is_earlier(it);
        if let Some(live) = guards.iter().find(is_live) {
            return Some((Rerun::KnownLive, mir.branch_span(live.block)?));
        }
        // A resize copies out of the old buffer, or works on it first.
        let is_used = |&&other: &&OpId| {
            let excludes = |theirs: &Guard| {
                guards.iter().any(|own| {
                    own != theirs
                        && mir.test(own.block).paths().any(|it| mir.test(theirs.block).paths().any(|path| path == it))
                })
            };
            let works = |call: &crate::mir::Call| match call.is(Role::CopiesBytes) {
                true => call.args.get(1) == Some(&Operand::Path(field)),
                false => {
                    (call.is_launch() || call.is(Role::Transfers) || call.is(Role::FailsIfDeviceLost))
                        && call.args.contains(&Operand::Path(field))
                        && self.life.resource().kind.is_memory()
                }
            };
            mir.ops[other].call().is_some_and(works)
                && mir.precedes(other, op)
                && !mir.cfg.guards(mir.ops[other].block).iter().any(excludes)
        };
        let is_written_before = |used: OpId| mir.definition(&field, mir.ops[used].block, used).is_some();
        if let Some(&used) = mir.ops_on(field.base).iter().find(is_used).filter(|&&it| !is_written_before(it)) {
            return Some((Rerun::KnownLive, mir.ops[used].span));
        }
        let fills = |path: &AccessPath| {
            self.layers.lives.of(mir.id).iter().any(|life| life.kept_at.is_some_and(|it| it.1 == *path))
        };
        let is_first_time =
            guards.iter().any(|it| is_equal(it) && reads(it).iter().any(|path| is_assigned(path, it) || fills(path)));
        let grows = guards.iter().find(|it| {
            mir.test(it.block).is_ordering()
                && mir.test(it.block).paths().count() == 2
                && !mir.cfg.is_failure_exit(it)
                && mir.cfg.loop_at(it.block).is_none()
                && reads(it).iter().any(|path| is_assigned(path, it))
        });
        let released = self.neighbour_released(op, guards).filter(|_| !is_first_time || grows.is_some());
        if let Some(released) = released.filter(|_| !self.is_released_by_callers()) {
            return Some((Rerun::NeighbourReleased, released));
        }
        if let Some(grows) = grows.filter(|_| !is_first_time) {
            return Some((Rerun::Grows, mir.branch_span(grows.block)?));
        }
        let is_unset =
            |guard: &&Guard| mir.test(guard.block).against_zero().is_some_and(|flag| is_never_set(mir, &flag));
        let flag = guards
            .iter()
            .find(is_unset)
            .filter(|_| field.is_static() && !guards.iter().any(|it| is_state_test(mir, it)))?;
        Some((Rerun::FlagNeverSet, mir.branch_span(flag.block)?))
    }

    /// Whether each caller goes on to release the field itself.
    fn is_released_by_callers(&self) -> bool {
        let releases = |call: &Point| {
            self.holding
                .uses()
                .releases
                .iter()
                .any(|it| it.function == call.mir.id && call.mir.precedes(call.op, it.op))
        };
        let calls = &self.layers.index.callers(self.life.mir.id).calls;
        !calls.is_empty() && calls.iter().all(releases)
    }

    /// Where the function releases another of the object's handles before it fills that one again.
    fn neighbour_released(&self, op: OpId, guards: &[Guard]) -> Option<Span> {
        let mir = self.life.mir;
        let mut neighbours = self.holding.neighbours().filter(|other| other.store.owner != self.holding.store.owner);
        neighbours.find_map(|other| {
            let theirs = other.lives_in(mir.id);
            let fill = theirs.first()?.site.op;
            let release = other
                .uses()
                .releases
                .iter()
                .find(|it| it.function == mir.id && theirs.iter().all(|life| it.op < life.site.op))?;
            // The neighbour must be refilled under the same flags, and not merely be a retry.
            let their_guards = mir.cfg.guards(mir.ops[fill].block);
            let is_flag = |guard: &&Guard| {
                mir.test(guard.block)
                    .paths()
                    .any(|it| it.as_local().is_some_and(|local| mir.body.locals[local].ty.name == "bool"))
            };
            let is_together = mir.precedes(fill.min(op), fill.max(op)) && mir.precedes(release.op, fill);
            (is_together && guards.iter().filter(is_flag).all(|guard| their_guards.contains(guard)))
                .then_some(release.span)
        })
    }
}

/// The constructors that make a new object, and neither copy nor move one.
pub(super) fn constructors(layers: Layers, record: RecordId) -> Vec<FunctionId> {
    let name = layers.program.record(record).name;
    let mut all = layers.resolver.members_of_kind(record, FunctionKind::Constructor);
    all.retain(|&id| {
        let function = layers.program.function(id);
        let is_copy = matches!(&function.params[..], [only] if only.ty.base_name() == name.as_str());
        !is_copy && layers.resolver.field(record, function.name).is_none()
    });
    all
}

/// A test of the object's or the program's state, which may be what keeps the code from running twice.
fn is_state_test(mir: &Mir, guard: &Guard) -> bool {
    // A handle that is passed in may be the object's own.
    let is_given = |path: &AccessPath| {
        mir.is_from_parameter(path) && mir.type_of(path).is_some_and(|it| mir.resolver.is_handle_type(it))
    };
    let is_state = |path: &AccessPath| {
        (path.is_lasting() || path.base == Base::This || is_given(path)) && !is_never_set(mir, path)
    };
    let test = mir.test(guard.block);
    let asks_callee = || {
        mir.tested_call(guard.block)
            .and_then(|op| mir.ops[op].call())
            .is_some_and(|call| !call.is_vendor && !mir.cfg.is_failure_exit(guard))
    };
    mir.cfg.loop_at(guard.block).is_none()
        && (mir.tested(test).iter().any(is_state)
            || matches!(test.paths().next(), Some(AccessPath { base: Base::Expression(_), .. }))
                && !matches!(test, crate::mir::Test::Configured(_))
            || asks_callee())
}

/// A static local that nothing writes but its initialiser.
fn is_never_set(mir: &Mir, flag: &AccessPath) -> bool {
    let writes = |&op: &OpId| mir.ops[op].region != Region::Once && mir.ops[op].may_write(flag);
    matches!(flag.base, Base::Static(function, _) if function == mir.id)
        && flag.last_field().is_none()
        && !mir.ops_on(flag.base).iter().any(writes)
}
