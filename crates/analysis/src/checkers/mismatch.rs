//! Memory that is given back to another allocator than the one that it came from.

use gpulint_ir::{self as ir, Callee, InstrKind, Name, Span, Value};

use super::Layers;
use super::defect::{Defect, Fact, Mismatch, Wait};
use crate::mir::{AccessPath, Call, Mir, OpId, Operand, Relation, Target};
use crate::models::{Api, Kind};
use crate::ownership::{Holding, Life, OwnerRelease};
use crate::summary::Release;

fn is_wrong(life: &Life, api: Option<&Api>) -> bool {
    !life.site.product.ambiguous && api.is_some_and(|api| !life.mir.models.suits(api, life.site.product.resource))
}

fn defect<'a>(life: &Life<'a>, mir: &Mir, (at, api): (Span, &'static Api), symbol: Name) -> Defect<'a> {
    let used = if mir.program.snippet(at).starts_with("delete") { "delete" } else { api.name.as_str() };
    Defect::within(mir, Fact::Mismatch(Mismatch::Gpu { function: mir.id, used }), at, symbol).about(life)
}

pub(super) fn in_function<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let lives = layers.lives.of(mir.id);
    let mut defects: Vec<Defect> = mir.calls().filter_map(|(op, call)| host_memory(mir, op, call)).collect();
    for life in lives.iter().filter(|life| life.releases.iter().any(|release| is_wrong(life, release.api))) {
        let is_rival = |other: &&Life| {
            other.site.holder == life.site.holder && other.site.product.resource != life.site.product.resource
        };
        // A variable that is chosen from several may be released the right way for the others.
        let is_chosen = |release: &Release| {
            let is_earlier = |instr: &ir::Instr| instr.span.start < release.span.start || mir.is_in_loop(release.op);
            let is_value = |instr: &&&ir::Instr| {
                is_earlier(instr) && !matches!(instr.kind, InstrKind::Assign(_, Value::Use(ir::Operand::Int(0))))
            };
            let mut locals = mir.ops[release.op].inputs().into_iter().filter_map(|input| input.as_local());
            let is_filled = |local| {
                usize::from(
                    life.site.holder.is_some_and(|it| it.as_local() == Some(local))
                        && mir.ops[life.site.op].dest() != life.site.holder,
                )
            };
            locals.any(|local| mir.definitions[local].iter().filter(is_value).count() + is_filled(local) > 1)
        };
        // A right release beside it means that a flag chooses, unless only a failure leads to one of the two.
        let is_alone = |wrong: &Release| {
            let is_apart = |right: &Release| {
                right.op != wrong.op && [wrong, right].iter().all(|it| is_chosen_by_failure(mir, it.op, life.site.op))
            };
            life.releases.iter().all(|other| is_wrong(life, other.api) || is_apart(other))
        };
        // Whatever else the variable may hold, a release that no flag guards gets this too.
        let is_for_all = |release: &Release| {
            let is_direct = life.site.holder.is_some_and(|holder| mir.ops[release.op].inputs().contains(&holder));
            let guards = mir.cfg.guards(mir.ops[release.op].block);
            release.certain
                && is_direct
                && life.releases.len() == 1
                && guards.iter().all(|it| mir.cfg.guards(mir.ops[life.site.op].block).contains(it))
        };
        // Every path to it has made this very handle, so no flag can stand for another kind.
        let is_after_site = |release: &Release| release.certain && mir.dominates(life.site.op, release.op);
        let is_written_out = |release: &Release| {
            let is_own =
                life.site.holder.is_some_and(|holder| holder.as_local().is_some() && !mir.is_from_parameter(&holder));
            let is_direct = |&op: &OpId| mir.ops[op].call().is_some_and(|call| call.api.is_some());
            is_direct(&release.op) && (is_after_site(release) || is_own && release.certain && is_direct(&life.site.op))
        };
        let is_sure = |release: &Release| !is_chosen(release) && !lives.iter().any(is_rival) || is_for_all(release);
        let wrong = life
            .releases
            .iter()
            .filter(|it| is_wrong(life, it.api) && (is_alone(it) || is_written_out(it)) && is_sure(it));
        // A callee that releases only sometimes may know which allocator the memory came from.
        let is_up_to_callee = |it: &Release| {
            !it.certain
                && !it.deferred
                && !it.whole
                && mir.ops[it.op].call().is_some_and(|call| call.api.is_none())
                && life.site.holder.is_some_and(|it| !it.many)
        };
        let judged = |it: &Release| {
            Some(defect(life, mir, (it.span, it.api?), life.symbol).waits_if(Wait::Conditional, || is_up_to_callee(it)))
        };
        defects.extend(wrong.filter_map(judged));
    }
    defects
}

/// Whether only checks of calls and of the pointer decide, after the acquisition, that a release runs.
fn is_chosen_by_failure(mir: &Mir, release: OpId, site: OpId) -> bool {
    let guards = mir.cfg.guards(mir.ops[release].block);
    guards.iter().filter(|guard| mir.cfg.rank[guard.block] >= mir.cfg.rank[mir.ops[site].block]).all(|guard| {
        let is_status =
            mir.tested_call(guard.block).and_then(|op| mir.ops[op].call()).is_some_and(|call| call.is_vendor);
        is_status
            || mir.cfg.loop_at(guard.block).is_some()
            || mir.test(guard.block).against_zero().is_some_and(|it| mir.ops[release].inputs().contains(&it))
    })
}

pub(super) fn in_holding<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Vec<Defect<'a>> {
    if !holding.resource().kind.is_memory() || holding.uses().is_bounded {
        return Vec::new();
    }
    let is_wrong_for_all = |release: &OwnerRelease| holding.lives.iter().all(|life| is_wrong(life, release.api));
    let releases = || {
        holding.uses().releases.iter().filter(|it| {
            it.is_typed
                || it.is_direct
                    && (holding.store.root.is_some()
                        || holding.adopters().next().is_none()
                            && it.holder.base == holding.lives[0].kept_at.map_or(it.holder.base, |kept| kept.1.base))
        })
    };
    let (adopts, is_never_right) = (holding.adopters().next().is_some(), releases().all(is_wrong_for_all));
    let judge = |release: &OwnerRelease| {
        let is_wrong_here = releases()
            .filter(|other| other.function == release.function && other.holder == release.holder)
            .all(is_wrong_for_all);
        let api = release.api.filter(|_| {
            is_never_right || is_wrong_here && (!adopts || !holding.lives_in(release.function).is_empty())
        })?;
        let mir = layers.index.mirs.of(release.function);
        if !holding.lives_in(mir.id).is_empty() && is_copied_from(mir, &release.holder) {
            return None;
        }
        // Memory from elsewhere may be what it is for, unless it is this class's own clean-up.
        let is_outsider =
            |id| layers.program.function(id).record.is_some_and(|other| Some(other) != mir.function.record);
        let is_own = mir.function.record.is_some()
            && mir.function.record == holding.lives[0].mir.function.record
            && holding.adopters().all(is_outsider);
        Some(
            defect(holding.lives[0], mir, (release.span, api), holding.store.owner.name)
                .waits_if(Wait::Uncertain, || adopts && !is_own)
                .waits_if(Wait::Conditional, || !release.is_certain && !release.is_deferred),
        )
    };
    releases().filter_map(judge).collect()
}

/// Whether a transfer reads the place, as when a function moves a field's data to the device and frees the original.
fn is_copied_from<'a>(mir: &'a Mir<'a>, place: &AccessPath) -> bool {
    mir.calls().any(|(_, call)| {
        let sources = mir.work(call).into_iter().flat_map(|work| &work.reads).filter_map(|slot| call.at(slot));
        sources.into_iter().any(|it| it.path().is_some_and(|it| place.relate(it) == Relation::Same))
    })
}

/// A class may have its own `operator new`, as one that lives in managed memory does.
fn is_plain_new<'a>(mir: &Mir<'a>, call: &Call<'a>) -> bool {
    let allocates_itself = |record| {
        let (resolver, lineage) = (mir.resolver, mir.resolver.lineage(record));
        let mut members = lineage.iter().flat_map(|&it| resolver.members(it));
        members.any(|&id| mir.program.function(id).name.replace(' ', "").starts_with("operatornew"))
            || lineage.iter().flat_map(|&it| resolver.bases(it)).any(|base| resolver.record_of(base).is_none())
    };
    matches!(call.written.callee, Callee::Construct { heap: true, .. })
        && !matches!(*mir.target(call), Target::Construct { record: Some(record), .. } if allocates_itself(record))
}

/// A local that only ever holds `malloc`'s or `new`'s result, given to a GPU library's release.
fn host_memory<'a>(mir: &'a Mir<'a>, op: OpId, call: &Call<'a>) -> Option<Defect<'a>> {
    let api = call.api?;
    let &(_, at) =
        api.releases.iter().find(|it| matches!(mir.models.resource(it.0).kind, Kind::Memory | Kind::PinnedMemory))?;
    let path = call.given_at(at)?;
    let local = path.as_local().filter(|&local| mir.parameter(local).is_none())?;
    let mut made = None;
    for &other in mir.ops_on(path.base).iter().filter(|&&other| other != op) {
        let about = &mir.ops[other];
        let allocation = about.call().filter(|call| call.dest == Some(path)).and_then(|call| match call.api {
            Some(api) if api.acquires.iter().any(|it| mir.models.resource(it.0).kind == Kind::HostMemory) => {
                Some((api.name.as_str(), "free"))
            }
            _ => is_plain_new(mir, call).then_some(("new", "delete")),
        });
        // By reference, another function may refill it.
        let is_lent = about.call().is_some_and(|call| {
            let takes_reference =
                |&id: &_| mir.program.function(id).params.iter().any(|it| it.ty.reference && it.ty.pointers > 0);
            call.args.contains(&Operand::Path(path))
                && (mir.is_unseen(call) && crate::heuristics::allocates(call.name)
                    || mir.target(call).functions().iter().any(takes_reference))
        });
        match allocation {
            Some((allocator, right)) => made = Some((about.span, allocator, right)),
            None if matches!(about.kind, crate::mir::OpKind::Copy { from: Operand::Int(0), .. }) => {}
            None if about.may_write(&path) || is_lent => return None,
            None => {}
        }
    }
    let (made, allocator, right) = made?;
    let fact = Fact::Mismatch(Mismatch::Host { made, allocator, right, used: &api.name });
    Some(Defect::within(mir, fact, mir.ops[op].span, mir.body.locals[local].name))
}
