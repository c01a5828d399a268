//! What can run on several threads at once, and what guards it.

use gpulint_ir::{Callee, FunctionId, FunctionKind, Language, Region};

use super::Layers;
use crate::bounds;
use crate::heuristics;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand, Target};
use crate::models::Role;

/// How many callers up threads are looked for.
const CLIMB: usize = 6;

/// The ways in which several threads can reach a point with no guard.
#[derive(Default)]
pub(super) struct Racers<'a> {
    /// Where the threads are started.
    pub(super) spawns: Vec<Point<'a>>,
    /// The calls in tests that the harness runs in parallel.
    pub(super) tests: Vec<Point<'a>>,
    /// Every function from which the point can be reached without a guard.
    pub(super) reaching: Vec<FunctionId>,
}

/// Whether a call takes a lock (true) or lets one go (false).
fn locking<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, call: &Call<'a>) -> Option<bool> {
    // Python's `with` is a lock only on something that is named like one.
    let is_lock =
        || !call.name.starts_with("__") || call.receiver.is_some_and(|on| heuristics::is_lock(&mir.symbol(&on)));
    match (call.api, mir.target(call)) {
        (Some(api), _) => [Role::Locks, Role::Unlocks]
            .into_iter()
            .find(|&role| api.is(role) && is_lock())
            .map(|role| role == Role::Locks),
        (_, Target::Unknown | Target::Construct { .. } | Target::Cast) => heuristics::locking(call.name),
        _ if call.args.len() > 1 => None,
        // A helper that both takes and lets go of a lock leaves none held.
        _ => {
            let [takes, lets_go] = [Role::Locks, Role::Unlocks].map(|role| layers.index.may_reach(mir, call, role));
            let is_scoped = |&callee: &FunctionId| {
                let callee = mir.of(callee);
                let is_local = |guard: AccessPath| {
                    guard.as_local().is_some()
                        && callee.ops_on(Base::Return).iter().all(|&op| !callee.ops[op].inputs().contains(&guard))
                };
                callee.calls().any(|(_, inner)| {
                    inner.is(Role::Locks)
                        && matches!(inner.written.callee, Callee::Construct { .. })
                        && inner.dest.is_some_and(is_local)
                })
            };
            (takes != lets_go && !mir.target(call).functions().iter().any(is_scoped)).then_some(takes)
        }
    }
}

/// Whether some lock is held on every path to an operation.
fn is_locked<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, op: OpId) -> bool {
    let after = |ops: std::ops::Range<OpId>, held: u8| {
        ops.filter_map(|op| locking(layers, mir, mir.ops[op].call()?))
            .fold(held, |held, takes| if takes { held.saturating_add(1).min(4) } else { held.saturating_sub(1) })
    };
    let goal = mir.ops[op].block;
    let leads = mir.cfg.towards(vec![goal], |_| false);
    // A lock that is taken only when threads are on, as in `if (threaded) lock()`, counts too.
    let transfer = |block: usize, held: u8| {
        let held = if leads[block] { after(mir.ranges[block].clone(), held) } else { 0 };
        mir.body.blocks[block].successors().map(|next| (next, held)).collect()
    };
    let on_entry = mir.cfg.must(transfer, |held, known| *held = (*held).max(*known));
    after(mir.ranges[goal].start..op, on_entry[goal].unwrap_or(0)) > 0
}

pub(super) fn is_guarded<'a>(layers: Layers<'a>, Point { mir, op }: Point<'a>) -> bool {
    let outer = Some(mir.unit_of(op)).filter(|&unit| unit > 0).and_then(|unit| mir.receiver_of(unit));
    matches!(mir.ops[op].region, Region::Once | Region::Exclusive)
        || mir.function.kind == FunctionKind::Initializer
        || mir.function.attributes.iter().any(|attribute| heuristics::serialises(&attribute.name))
        || mir.ops[op].call().is_some_and(|call| call.is(Role::Once))
        || is_locked(layers, mir, op)
        || outer.is_some_and(|op| !spawns(mir, op) && is_guarded(layers, Point { mir, op }))
}

fn spawns(mir: &Mir, op: OpId) -> bool {
    match &mir.ops[op].kind {
        OpKind::Insert { to, .. } => {
            let container = mir.type_of(&to.prefix(to.steps().len().saturating_sub(1)));
            container
                .is_some_and(|typed| mir.resolver.layers(typed).any(|layer| mir.resolver.type_is(layer, Role::Spawns)))
        }
        OpKind::Call(call) => {
            // `items.par_iter().filter(…).map(|item| …)`.
            let earlier = |call: &&Call| mir.ops[mir.maker(&call.receiver.filter(|it| mir.is_temporary(it))?)?].call();
            let is_parallel_iterator = || {
                matches!(call.args[..], [Operand::Closure(_)])
                    && std::iter::successors(earlier(&&**call), earlier)
                        .any(|it| it.is(Role::Spawns) && it.args.is_empty())
            };
            call.is(Role::Spawns)
                || call.is(Role::Submits) && mir.calls().any(|(_, other)| other.is(Role::Spawns))
                || is_parallel_iterator()
        }
        _ => false,
    }
}

fn spawns_several(mir: &Mir, op: OpId) -> bool {
    spawns(mir, op)
        && (mir.is_in_loop(op)
            || mir.unit_of(op) > 0
            || (0..mir.ops.len()).filter(|&other| spawns(mir, other)).count() > 1)
}

pub(super) fn racers<'a>(layers: Layers<'a>, start: Point<'a>) -> Racers<'a> {
    let mut racers = Racers::default();
    let mut level = vec![start];
    for above in (0..CLIMB).rev() {
        let mut callees = Vec::new();
        for point in level.into_iter().filter(|&point| !is_guarded(layers, point)) {
            let mir = point.mir;
            let outer = std::iter::successors(Some(point.op), |&inner| {
                mir.receiver_of(Some(mir.unit_of(inner)).filter(|&it| it > 0)?)
            });
            let is_parallel = |&op: &OpId| mir.ops[op].region == Region::Parallel || spawns_several(mir, op);
            if let Some(op) = outer.take(CLIMB).find(is_parallel) {
                racers.spawns.push(Point { mir, op });
            } else if !racers.reaching.contains(&mir.id) {
                racers.reaching.push(mir.id);
                if !mir.function.is_test {
                    layers.resolver.bounds.check(mir.id, bounds::CLIMB, above == 0);
                    callees.extend((above > 0).then_some(mir.id));
                } else if mir.language == Language::Rust && mir.function.attributes.iter().all(|it| it.name != "ignore")
                {
                    racers.tests.push(point);
                }
            }
        }
        let callers = callees.into_iter().map(|id| layers.index.callers(id));
        level = callers.flat_map(|callers| callers.calls.iter().chain(&callers.passes)).copied().collect();
    }
    racers
}
