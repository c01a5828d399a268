//! Handles that a function loses.

use std::mem::discriminant;

use gpulint_ir::{Arithmetic, BlockId, FunctionId, Language};

use super::Layers;
use super::aftermath::{Aftermath, Failure, aftermath};
use super::defect::{Defect, EarlyExit, Fact, Fold, Overwritten, Unreleased, Wait};
use super::{advice, harm, local_objects, switched_off, unreached};
use crate::exec::Start;
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Guard, Mir, OpId, OpKind, Operand, Store};
use crate::models::{Api, Kind, Role};
use crate::ownership::{Cause, How, Life, Loss};
use crate::summary::{End, Origin, Subject};

/// With more handles than this lost to failures, a function needs one new way to clean up.
const MAX_ALIKE: usize = 4;

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let with_object = |life| local_objects::lost_with_object(layers, life).map(|loss| lost(layers, life, loss));
    let judge = |life: &&'a Life<'a>| match (life.loss, life.failed_output) {
        (Some(loss), _) => {
            (!is_excused(layers, life, loss)).then(|| lost(layers, life, loss)).or_else(|| with_object(life))
        }
        (_, Some((loss, output))) if output.base == Base::This => failed_construction(layers, life, loss),
        (_, Some((loss, output))) => failed_output(layers, life, loss, output),
        _ => with_object(life).or_else(|| unprotected(life)),
    };
    let lives = layers.lives.of(mir.id);
    // Branches that each acquire into one variable make one handle.
    let is_other_arm = |at: usize| at > 0 && is_same_choice(lives[at - 1], lives[at]);
    let is_alike =
        |one: &Defect, other: &Defect| one.waits == other.waits && discriminant(&one.fact) == discriminant(&other.fact);
    let mut defects: Vec<Defect> = Vec::new();
    for (at, life) in lives.iter().enumerate() {
        match (judge(life), defects.last_mut()) {
            (Some(second), Some(first))
                if is_other_arm(at) && first.at == lives[at - 1].span() && is_alike(first, &second) =>
            {
                first.also_made = Some(life.span())
            }
            (defect, _) => defects.extend(defect),
        }
    }
    defects
}

fn is_same_choice(one: &Life, other: &Life) -> bool {
    let (mir, first, second) = (one.mir, one.site.op, other.site.op);
    one.site.holder.is_some_and(|holder| Some(holder) == other.site.holder)
        && one.site.product.resource == other.site.product.resource
        && mir.unit_of(first) == mir.unit_of(second)
        && mir.are_alternatives(first, second)
}

/// Whether something else has the duty: the owner of a scratch field, the table that the allocator recorded the handle
/// in, or the context that it lasts with.
fn is_excused<'a>(layers: Layers<'a>, life: &Life<'a>, loss: Loss) -> bool {
    let (product, resource) = (&life.site.product, life.resource());
    let is_owners = |store| layers.owners.holding(life, store).is_none_or(|holding| holding.is_released());
    let is_looked_up = |store: &Store| !life.mir.ops_naming(store.owner.name).is_empty();
    life.is_lost_in_owner
        && !matches!(loss.cause, Cause::Overwritten(_))
        && (is_resumed(life) || life.stores.iter().any(is_owners))
        || product
            .registries
            .iter()
            .any(|store| is_looked_up(store) || layers.owners.may_release(store, resource.family()))
        || loss.cause == Cause::Never && lasts_with_context(layers, life)
        || has_own_context(layers, life)
}

/// Whether the next call finds the handle in its owner and goes on to the release, as a function that polls does.
fn is_resumed(life: &Life) -> bool {
    let (mir, Some((_, kept))) = (life.mir, life.kept_at) else { return false };
    let made = mir.ops[life.site.op].block;
    mir.cfg.guards(made).iter().any(|guard| {
        let test = mir.test(guard.block);
        let when_live = mir.body.blocks[guard.block].successors().nth(usize::from(guard.outcome));
        let releases =
            |from| life.releases.iter().any(|it| mir.cfg.leads(from, mir.ops[it.op].block, |block| block == made));
        test.against_zero() == Some(kept) && test.when_equal() == Some(guard.outcome) && when_live.is_some_and(releases)
    })
}

/// Whether the function has made an object that ends its context, and so the handle, when it goes out of scope.
fn has_own_context<'a>(layers: Layers<'a>, life: &Life<'a>) -> bool {
    let (mir, product) = (life.mir, &life.site.product);
    let ends_context = |local: AccessPath| {
        let typed = mir.type_of(&local).filter(|typed| !typed.is_indirect() && !typed.ty.reference);
        let owner = typed.and_then(|typed| layers.raii.of(layers.resolver.inner_record(typed)?));
        owner.is_some_and(|owner| owner.api.frees(product.resource, product.maker))
    };
    let made =
        mir.calls().filter(|&(op, call)| call.api.is_none() && op < life.site.op && mir.dominates(op, life.site.op));
    !life.resource().is_context()
        && !mir.is_in_loop(life.site.op)
        && made.filter_map(|(_, call)| call.dest.filter(|dest| dest.as_local().is_some())).any(ends_context)
}

/// Whether it is needed for as long as its context, and the class that made it ends that context.
pub(super) fn lasts_with_context<'a>(layers: Layers<'a>, life: &Life<'a>) -> bool {
    let product = &life.site.product;
    let ends_context = |&id: &FunctionId| {
        let frees = |(_, call): (_, &Call)| {
            call.api.is_some_and(|api| {
                api.releases.iter().any(|&(id, _)| layers.models.resource(id).is_context())
                    || api.frees(product.resource, product.maker)
            })
        };
        layers.deallocators.may_release(id) && layers.index.mirs.of(id).calls().any(frees)
    };
    life.resource().lasts_with_context
        && layers
            .resolver
            .record_of_function(product.home)
            .is_some_and(|record| layers.resolver.members(record).iter().any(ends_context))
}

fn lost<'a>(layers: Layers<'a>, life: &'a Life<'a>, loss: Loss) -> Defect<'a> {
    let (mir, resource) = (life.mir, life.resource());
    let released = life.releases.last().map(|release| release.span);
    let defect = match loss.cause {
        _ if resource.kind == Kind::Message => Defect::of(life, Fact::Unreceived(loss)),
        Cause::Never => Defect::of(life, Fact::Unreleased(Unreleased::Lost(loss))),
        Cause::Overwritten(again) | Cause::MaybeOverwritten(again) => Defect {
            at: mir.ops[again].span,
            ..Defect::of(life, Fact::Overwritten(Overwritten::InFunction { released }))
        },
        _ => Defect::of(life, Fact::EarlyExit(EarlyExit::Lost { loss, released })),
    };
    // The handle of mapped memory can be asked for again by address, and released then.
    let retrieves =
        |api: &Api| api.is(Role::Retains) && api.acquires.iter().any(|it| it.0 == life.site.product.resource);
    let is_retrieved = || layers.index.is_used(mir.language, retrieves);
    let defect = judged(layers, life, loss, advice::as_in_file(layers, life, defect))
        // An error that stops the exchange leaves one message, not a backlog.
        .waits_if(Wait::Benign, || resource.kind == Kind::Message && loss.cause == Cause::FailureExit)
        .waits_if(Wait::Uncertain, || resource.counted && loss.cause == Cause::Never && is_retrieved())
        .waits_if(Wait::Uncertain, || {
            resource.comes_back_in.as_ref().is_some_and(|field| mir.program.file_names(mir.file(), field))
                && loss.cause == Cause::Never
        });
    let fold = (loss.cause == Cause::FailureExit && defect.waits.is_none()).then_some((Fold::FailureExits, MAX_ALIKE));
    Defect { fold, ..defect }
}

/// Says whether a loss recurs and is survived.
pub(super) fn judged<'a>(layers: Layers<'a>, life: &Life<'a>, loss: Loss, defect: Defect<'a>) -> Defect<'a> {
    let (mir, kind) = (life.mir, life.resource().kind);
    let is_exit = matches!(loss.cause, Cause::EarlyExit | Cause::FailureExit);
    let ends_process = || {
        let failure = loss
            .exit
            .filter(|_| mir.unit_of(life.site.op) == 0)
            .and_then(|(exit, result)| Failure::at(mir, exit, result).or(result.map(Failure::Returns)));
        failure.is_some_and(|failure| matches!(aftermath(layers, mir.id, failure, &|_| false), Aftermath::Ends))
            || loss.how == How::Throws && mir.is_run_by(life.site.op, Role::HaltsOnThrow)
    };
    // A test that expects the acquisition to be refused gives up at once if it is not.
    let is_unwanted = || {
        let (made, last) = (mir.ops[life.site.op].block, mir.cfg.last_return(mir.unit_of(life.site.op)));
        loss.cause == Cause::Never
            && loss.exit.is_some_and(|(exit, _)| {
                let is_check = |guard: &Guard| mir.tested_call(guard.block) == Some(life.site.op);
                !mir.cfg.is_last_return(exit.block) && mir.cfg.guards(exit.block).iter().any(is_check)
            })
            && last.is_some_and(|last| mir.cfg.reaches(made, last))
    };
    // An exit is taken once for each call, whatever loop it leaves.
    let leaves_one_off_code = || {
        let (op, leaves) = (life.site.op, loss.exit.is_some() && loss.cause != Cause::Never);
        leaves
            && (mir.is_main()
                || is_exit
                    && (harm::is_once_guarded(mir, op) || mir.unit_of(op) == 0 && harm::is_run_once(layers, mir.id)))
    };
    // `EXPECT_TRUE(throws([&] { allocate(huge); }))`
    let is_probe = loss.how == How::Discarded && mir.unit_of(life.site.op) > 0;
    defect
        .doubtful_if(life.doubtful || loss.cause >= Cause::Guarded)
        .waits_if(Wait::Conditional, || {
            matches!(loss.cause, Cause::Unmatched | Cause::Guarded | Cause::MaybeOverwritten(_))
        })
        .waits_if(Wait::Conditional, || life.site.is_optional && loss.how == How::Discarded)
        .waits_if(Wait::UnseenException, || loss.cause == Cause::UnseenException)
        // A macro for another configuration may throw whatever happens, and so hide the release.
        .waits_if(Wait::Uncertain, || {
            let returns = |&block: &BlockId| matches!(mir.body.blocks[block].end, gpulint_ir::End::Return { .. });
            loss.cause == Cause::Never && loss.how == How::Throws && !mir.cfg.order.iter().any(returns)
        })
        .waits_if(Wait::InTestOrSample, || loss.fails_test(life.mir))
        .waits_if(Wait::NeedsLostDevice, || loss.cause == Cause::HopelessExit)
        // Tests drop requests to see what the library does.
        .waits_if(Wait::InTestOrSample, || {
            (is_exit || is_probe || is_unwanted() || matches!(kind, Kind::Request | Kind::Message))
                && harm::is_test_or_sample(layers, mir.id)
        })
        // An allocator of host memory that only sometimes pins it is no GPU resource.
        .waits_if(Wait::Uncertain, || life.site.product.ambiguous && kind == Kind::PinnedMemory)
        .waits_if(Wait::Benign, || is_exit && is_empty_there(life, loss))
        // What a kernel makes goes when its grid does.
        .waits_if(Wait::FreedWithContext, || mir.function.is_kernel || harm::follows_reset(life))
        .waits_if(Wait::RunsOnce, || leaves_one_off_code() || harm::is_made_once(layers, life))
        .waits_if(Wait::FreedWithContext, || harm::is_reset_by_callers(layers, life))
        .waits_if(Wait::EndsProcess, || is_exit && ends_process())
        .waits_if(Wait::Unreached, || unreached::is_unreached(layers, mir.id))
        .waits_if(Wait::SwitchedOff, || switched_off::is_switched_off(mir, life.site.op))
}

/// Whether the exit is taken only when a factor of the allocation's size is zero.
fn is_empty_there(life: &Life, loss: Loss) -> bool {
    let (mir, site) = (life.mir, life.site.op);
    let (Some((exit, _)), Some(call)) = (loss.exit, mir.ops[site].call()) else { return false };
    let factors = |size: &Operand| {
        let made = size.path().and_then(|it| mir.definition(it, mir.ops[site].block, site));
        match made.map(|op| &mir.ops[op].kind) {
            Some(OpKind::Compute { kind: Arithmetic::Multiply, from, .. }) => from.to_vec(),
            _ => Vec::new(),
        }
    };
    let is_zero = |guard: &Guard| {
        let test = mir.test(guard.block);
        let count = test.against_zero().filter(|_| test.when_equal() == Some(guard.outcome));
        count.is_some_and(|count| {
            call.args.iter().flat_map(factors).any(|it| it == Operand::Path(count))
                && mir.ops_on(count.base).iter().all(|&op| op < site || !mir.ops[op].may_write(&count))
        })
    };
    life.resource().kind.is_memory() && mir.cfg.guards(exit.block).iter().any(is_zero)
}

/// Most objects that cannot be made end the run, so a caller must be seen to go on.
fn failed_construction<'a>(layers: Layers<'a>, life: &'a Life<'a>, loss: Loss) -> Option<Defect<'a>> {
    let allocates_much = |(op, call): (OpId, &Call)| {
        Some(life.mir.ops[op].span) == loss.failed.map(|it| it.0)
            && call
                .api
                .is_some_and(|api| api.acquires.iter().any(|it| layers.models.resource(it.0).kind == Kind::Memory))
            && call.args.iter().any(|size| matches!(size, Operand::Path(_)))
    };
    let is_out_of_memory = life.mir.calls().any(allocates_much);
    let is_survived = || match aftermath(layers, life.mir.id, Failure::Throws, &|_| false) {
        Aftermath::Recovered(_) => true,
        Aftermath::Ends => false,
        // The users of a library's class may well try again when memory is short.
        Aftermath::Unknown => is_out_of_memory && layers.index.callers(life.mir.id).is_unused(),
    };
    // A field that nothing releases is told as that.
    let is_destroyed = |store| layers.owners.holding(life, store).is_some_and(|holding| holding.uses().destroyed);
    (matches!(loss.cause, Cause::EarlyExit | Cause::FailureExit) && life.stores.iter().all(is_destroyed)).then(|| {
        let defect = Defect::of(life, Fact::EarlyExit(EarlyExit::Construction(loss)));
        let defect = judged(layers, life, loss, defect.waits_if(Wait::PassedOn, || !is_survived()));
        Defect { fold: defect.waits.is_none().then_some((Fold::FailureExits, MAX_ALIKE)), ..defect }
    })
}

/// A function that fails with its output live leaks, unless its callers clean up after a failure too.
fn failed_output<'a>(layers: Layers<'a>, life: &'a Life<'a>, loss: Loss, output: AccessPath) -> Option<Defect<'a>> {
    let (mir, query) = (life.mir, layers.summaries.query());
    let (exit, result) = loss.exit.filter(|_| mir.unit_of(life.site.op) == 0 && loss.cause <= Cause::HopelessExit)?;
    // `Some(true)` if the caller loses it, and `None` if it does not get that far.
    let loses = |caller: &Point<'a>| {
        let (call, terms) = (caller.call()?, query.executor().terms(caller.mir));
        let Some(holder) = caller.mir.place_in_caller(call, (mir, 0), &output).filter(|it| it.as_local().is_some())
        else {
            return Some(false);
        };
        if exit.throws {
            return Some(
                caller.mir.body.blocks[caller.mir.ops[caller.op].block].handler.is_none()
                    && !caller.mir.is_from_parameter(&holder),
            );
        }
        let mut condition = terms.after(caller.mir, caller.op);
        call.dest.zip(result).into_iter().for_each(|(dest, result)| condition.learn(terms, dest, result));
        let (unit, start) = (caller.mir.unit_of(caller.op), Start::after(caller.mir, caller.op));
        let origin =
            Origin::Acquired { op: caller.op, resource: life.site.product.resource, maker: None, parent: None };
        let flow = query.follow(
            caller.mir,
            Subject { unit, start, condition, holders: vec![holder], family: life.resource().family(), origin },
        );
        (!flow.ends.is_empty()).then(|| {
            flow.settled.is_empty() && flow.ends.iter().all(|it| matches!(it.end, End::Exit(_) | End::Scope(_)))
        })
    };
    let callers = &layers.index.callers(mir.id).calls;
    let answers: Vec<(&Point, bool)> = callers.iter().filter_map(|caller| Some((caller, loses(caller)?))).collect();
    let caller = answers.iter().find(|answer| answer.1).map(|answer| answer.0.span());
    // A release after another failure shows that the function is meant to clean up.
    if caller.is_none() && !answers.is_empty() && life.releases.is_empty() {
        return None;
    }
    let defect = Defect::of(life, Fact::EarlyExit(EarlyExit::Output { loss, caller }));
    Some(judged(layers, life, loss, defect.waits_if(Wait::Uncertain, || caller.is_none())))
}

/// In Python any call may raise, so a release that no `finally` protects can be skipped.
fn unprotected<'a>(life: &Life<'a>) -> Option<Defect<'a>> {
    let mir = life.mir;
    let release =
        life.releases.first().filter(|it| mir.language == Language::Python && !it.deferred && !life.is_handed_on())?;
    // In Cython a function that is out of sight may be C's, which cannot raise.
    let may_be_c =
        |call: &Call<'a>| mir.is_cython() && (call.is_vendor || call.receiver.is_none() && mir.is_unseen(call));
    let risky = mir.ops.get(life.site.op + 1..release.op)?.iter().find(|op| {
        mir.body.blocks[op.block].handler.is_none()
            && op.span.start > life.span().end
            && op.call().is_some_and(|call| call.api.is_none() && !may_be_c(call))
    })?;
    let fact = Fact::EarlyExit(EarlyExit::MayRaise { call: risky.span, released: release.span });
    Some(Defect::of(life, fact).waits_if(Wait::UnseenException, || true))
}
