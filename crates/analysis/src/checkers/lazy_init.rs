//! Shared state that two threads can both find empty and both fill.

use gpulint_ir::{Language, Storage};

use super::defect::{Defect, Fact, Wait};
use super::{Layers, concurrency};
use crate::index::Point;
use crate::mir::AccessPath;
use crate::models::Role;
use crate::ownership::{Holding, Life};

pub(super) fn check<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Vec<Defect<'a>> {
    Vec::from_iter(holding.lives.iter().find_map(|life| judge(layers, holding, life)))
}

fn judge<'a>(layers: Layers<'a>, holding: &Holding<'a>, life: &Life<'a>) -> Option<Defect<'a>> {
    let (mir, owner) = (life.mir, &holding.store.owner);
    let root = holding.store.root.filter(|root| root.storage == Storage::Static && !mir.is_main())?;
    let (op, kept) = life.kept_at?;
    let is_shared = |path: &AccessPath| mir.static_variable(path).is_some_and(|it| it.storage == Storage::Static);
    let is_written = |path: &AccessPath| {
        mir.ops_on(path.base).iter().any(|&it| mir.ops[it].dest().is_some_and(|dest| dest.base == path.base))
            || mir.owner_in(path, owner).is_some()
    };
    // The test may be on the result of a lookup in the shared container.
    let looks_up = |path: &AccessPath| {
        let mut earlier = mir.ops_on(path.base).iter().take_while(|&&other| other < op).map(|&other| &mir.ops[other]);
        earlier.any(|other| {
            other.dest() == Some(*path) && other.inputs().iter().any(|input| mir.owner_in(input, owner).is_some())
        })
    };
    let guards = mir.cfg.guards(mir.ops[life.site.op].block);
    let check = guards.iter().find(|guard| {
        mir.cfg.loop_at(guard.block).is_none()
            && mir.tested(mir.test(guard.block)).iter().any(|it| is_shared(it) && is_written(it) || looks_up(it))
    })?;
    if concurrency::is_guarded(layers, Point { mir, op }) {
        return None;
    }
    let by_thread = mir.calls().find(|(_, call)| call.is(Role::ThreadId)).map(|(op, _)| mir.ops[op].span);
    let has_thread_id = mir.function.params.iter().any(|param| param.ty.name.ends_with("thread::id"));
    // Entries under different keys do not collide in a Python dictionary, and Rust would not allow it.
    let by_thread =
        by_thread.or(has_thread_id.then_some(mir.function.name_span)).filter(|_| mir.language == Language::C);
    let threads = concurrency::racers(layers, Point { mir, op }).spawns.first().map(Point::span).or(by_thread);
    let fact = Fact::LazyInit { declared: root.declaration, tested: mir.branch_span(check.block)?, threads };
    // An array has a slot for each device or worker, and a thread usually has its own.
    let is_slot = kept.many && by_thread.is_none() && mir.type_of(&kept.prefix(0)).is_some_and(|it| it.ty.array);
    let defect = Defect { symbol: owner.name, ..Defect::of(life, fact) };
    Some(defect.waits_if(Wait::NoThread, || threads.is_none()).waits_if(Wait::Conditional, || is_slot))
}
