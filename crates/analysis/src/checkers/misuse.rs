//! What follows a release within one function: a second release, or a use.

use gpulint_ir::{Language, Span};

use super::defect::{Defect, DoubleRelease, Fact, UseAfterRelease, Wait};
use super::{Layers, harm};
use crate::bounds;
use crate::exec::{Known, Start};
use crate::mir::{AccessPath, Call, Mir, OpId, OpKind, Operand, Relation};
use crate::models::{Family, Resource, ResourceId, Role};
use crate::ownership::{Life, ReleaseSite, Site, real_misuses};
use crate::summary::{End, Flow, Misuse, Origin, Subject};

/// Each release is followed with a walk of its own.
const MAX_FOLLOWED: usize = 4096;
/// How many calls deep a callee's own registration is looked for.
const WRAPPERS: u8 = 3;

pub(super) fn check<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let (lives, sites) = (layers.lives.of(mir.id), layers.deallocators.sites(mir));
    let mut defects = Vec::new();
    for life in lives.iter().filter(|life| !life.resource().outlasts_release) {
        defects.extend(life.misuses.iter().map(|misuse| defect(layers, mir, life.resource(), misuse)));
    }
    // A handle that the function acquires has been followed past its release already.
    let followed = lives.iter().flat_map(|life| &life.releases).filter(|it| it.certain).map(|it| it.op);
    let followed = rustc_hash::FxHashSet::from_iter(followed);
    layers.resolver.bounds.check(mir.id, bounds::RELEASES, sites.len() > MAX_FOLLOWED);
    for site in sites.iter().take(MAX_FOLLOWED).filter(|site| !mir.is_temporary(&site.holder)) {
        let resource = layers.models.resource(site.resource);
        let retains = |&op: &OpId| mir.ops[op].call().is_some_and(|call| call.is(Role::Retains));
        let is_renewed = |life: &&Life| life.resource().outlasts_release && life.site.holder == Some(site.holder);
        // A callee that registers its caller's memory for a while undoes only its own registration.
        let is_balanced = || {
            resource.family() == Family::Registration
                && mir.ops[site.op].call().is_some_and(|call| acquires(mir, call, site.resource, WRAPPERS))
        };
        if resource.outlasts_release
            || is_balanced()
            || lives.iter().any(is_renewed)
            || resource.counted && mir.ops_on(site.holder.base).iter().any(retains)
        {
            continue;
        }
        if let Some(found) = by_hand(layers, mir, site)
            .or_else(|| after_context(layers, mir, site, sites))
            .or_else(|| nulled(mir, site, resource))
        {
            defects.push(found);
        } else if !followed.contains(&site.op) && is_named_again(mir, site) {
            let flow = follow(layers, mir, site);
            defects
                .extend(real_misuses(mir, &flow, resource.counted).iter().map(|it| defect(layers, mir, resource, it)));
            defects.extend(borrowed(layers, mir, site, &flow));
        }
    }
    defects
}

fn acquires<'a>(mir: &'a Mir<'a>, call: &Call<'a>, resource: ResourceId, depth: u8) -> bool {
    let inside = |callee: &'a Mir<'a>| callee.calls().any(|(_, inner)| acquires(callee, inner, resource, depth - 1));
    call.api.is_some_and(|api| api.acquires.iter().any(|it| it.0 == resource))
        || depth > 0 && mir.target(call).functions().iter().any(|&id| inside(mir.of(id)))
}

/// Whether anything could come of following a release.
fn is_named_again(mir: &Mir, site: &ReleaseSite) -> bool {
    let names =
        |&op: &OpId| op > site.op && mir.ops[op].inputs().iter().any(|it| site.holder.relate(it) != Relation::Apart);
    mir.is_in_loop(site.op)
        || aliases(mir, site).len() > 1
        || site.holder.base_local().is_some_and(|it| mir.stack_object(it).is_some())
        || site.holder.is_static()
        || mir.ops_on(site.holder.base).iter().any(names)
}

/// The places that hold the same value at a release, by a copy on every path to it.
fn aliases(mir: &Mir, site: &ReleaseSite) -> Vec<AccessPath> {
    let holder = site.holder;
    let is_intact = |place: &AccessPath, copy: OpId| {
        let between = mir
            .ops_on(place.base)
            .iter()
            .filter(|&&op| op > copy && (op < site.op || mir.is_in_loop(op) && !mir.is_in_loop(copy)));
        !place.many
            && between.into_iter().all(|&op| {
                !mir.ops[op].may_write(place)
                    && (place.as_local().is_some() || mir.ops[op].call().is_none_or(|it| it.is_vendor))
            })
    };
    let other = |&copy: &OpId| match mir.ops[copy].kind {
        OpKind::Copy { to, from: Operand::Path(from) }
            if (to == holder) != (from == holder) && mir.dominates(copy, site.op) =>
        {
            let other = if to == holder { from } else { to };
            (!mir.is_temporary(&other) && is_intact(&to, copy) && is_intact(&from, copy)).then_some(other)
        }
        _ => None,
    };
    [holder]
        .into_iter()
        .chain(mir.ops_on(holder.base).iter().take_while(|&&op| op < site.op).filter_map(other).take(4))
        .collect()
}

fn follow<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, site: &ReleaseSite) -> Flow {
    let query = layers.summaries.query();
    let subject = Subject {
        unit: mir.unit_of(site.op),
        start: Start::at(mir, site.op),
        condition: query.executor().terms(mir).before(mir, site.op),
        holders: aliases(mir, site),
        family: layers.models.resource(site.resource).family(),
        origin: Origin::Found,
    };
    query.follow(mir, subject)
}

pub(super) fn defect<'a>(
    layers: Layers<'a>,
    mir: &'a Mir<'a>,
    resource: &'static Resource,
    misuse: &Misuse,
) -> Defect<'a> {
    let (noun, first) = (resource.name.as_str(), misuse.first.span);
    let (at, fact) = match misuse.op {
        // The destructor is not written anywhere, so the release by hand is shown.
        None => {
            let owner = misuse.holder.base_local().map_or(misuse.span, |local| mir.body.locals[local].span);
            (first, Fact::DoubleRelease(DoubleRelease::BesideOwner { noun, owner }))
        }
        Some(_) if misuse.first.deferred => {
            (misuse.span, Fact::DoubleRelease(DoubleRelease::BesideOwner { noun, owner: first }))
        }
        Some(_) if misuse.is_release => (misuse.span, Fact::DoubleRelease(DoubleRelease::Twice { noun, first })),
        Some(_) => (misuse.span, Fact::UseAfterRelease(UseAfterRelease { noun, released: first, with_context: false })),
    };
    let named = misuse.op.is_none().then(|| mir.ops[misuse.first.op].inputs().first().copied()).flatten();
    // A test that looks at the result is trying the error on purpose.
    let is_deliberate =
        || harm::is_test_or_sample(layers, mir.id) && misuse.op.is_some_and(|op| expects_error(mir, op));
    Defect::within(mir, fact, at, mir.symbol(&named.unwrap_or(misuse.holder)))
        .waits_if(Wait::InTestOrSample, is_deliberate)
}

fn expects_error(mir: &Mir, op: OpId) -> bool {
    let site = mir.ops[op].dest().map(|status| {
        let mut site = Site::new(mir, op, 0, "", None);
        site.status.push((status, Known::Int(0)));
        site
    });
    site.is_some_and(|site| mir.function.is_test || crate::ownership::is_meant_to_fail(mir, &site))
}

/// A release through a pointer leaves null there, and the library is then given that.
fn nulled<'a>(mir: &'a Mir<'a>, site: &ReleaseSite, resource: &'static Resource) -> Option<Defect<'a>> {
    let holder = site.holder;
    mir.ops[site.op].call().filter(|it| it.api.is_some() && it.args.contains(&Operand::Address(holder)))?;
    let next = mir.uses_after(site.op, holder).find(|&it| holder.as_local().is_some() && mir.precedes(site.op, it))?;
    let is_written =
        mir.ops_on(holder.base).iter().any(|&it| it > site.op && it <= next && mir.ops[it].may_write(&holder));
    let is_used = mir.ops[next].call().is_some_and(|it| it.is_vendor && it.args.contains(&Operand::Path(holder)));
    let fact = UseAfterRelease { noun: &resource.name, released: mir.ops[site.op].span, with_context: false };
    let follows_failure =
        mir.cfg.guards(mir.ops[next].block).iter().any(|it| mir.tested_call(it.block) == Some(site.op));
    (is_used && !follows_failure && !is_written && mir.dominates(site.op, next) && !expects_error(mir, next))
        .then(|| Defect::within(mir, Fact::UseAfterRelease(fact), mir.ops[next].span, mir.symbol(&holder)))
}

/// A release of what a wrapper object still owns, through its conversion operator.
fn by_hand<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, site: &ReleaseSite) -> Option<Defect<'a>> {
    let (holder, op, resolver) = (&site.holder, site.op, layers.resolver);
    let api = mir.ops[op].call()?.api.filter(|_| mir.language == Language::C && holder.last_field().is_none())?;
    let is_assigned_later =
        || mir.ops_on(holder.base).iter().any(|&later| later > op && mir.ops[later].dest() == Some(*holder));
    let local = holder.base_local().filter(|&local| mir.parameter(local).is_none() || is_assigned_later())?;
    let typed = mir.type_of(holder).map(|typed| resolver.unalias(typed)).filter(|typed| !typed.is_indirect())?;
    let destructor = *resolver.destructors(resolver.record_of(typed)?).first()?;
    let gives_up =
        |(later, call): (OpId, &Call<'a>)| later > op && call.receiver.is_some_and(|on| on.base == holder.base);
    // Filling it again through its address leaves the wrapper with a new handle.
    let refills = |block: usize| {
        let mut later = mir.ranges[block].clone().filter(|&other| block != mir.ops[op].block || other > op);
        later.any(|other| {
            mir.ops[other].call().is_some_and(|call| {
                call.args.iter().any(|it| matches!(it, Operand::Address(path) if holder.relate(path) == Relation::Same))
            })
        })
    };
    let reached = mir.cfg.from(mir.ops[op].block, refills);
    let is_destroyed = mir.cfg.last_return(mir.unit_of(op)).is_some_and(|last| reached[last]);
    if !is_destroyed || mir.calls().any(gives_up) || mir.of(destructor).calls().next().is_none() {
        return None;
    }
    let fact = DoubleRelease::ByHand {
        release: &api.name,
        owner: mir.body.locals[local].span,
        again: resolver.name_span(destructor),
    };
    Some(Defect::within(mir, Fact::DoubleRelease(fact), mir.ops[op].span, mir.body.locals[local].name))
}

/// A release of a long-lived object's handle by code outside it, which leaves the object to use and release it again.
fn borrowed<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, site: &ReleaseSite, flow: &Flow) -> Option<Defect<'a>> {
    let api = mir.ops[site.op].call()?.api?;
    let left = flow.ends.iter().filter(|ended| matches!(ended.end, End::Exit(_)) && ended.released.is_some());
    let field = left
        .flat_map(|ended| &ended.aliases)
        .find(|it| matches!(it.path.base, crate::mir::Base::Static(home, _) if home != mir.id))?
        .path;
    let store = mir.store(&field, Span::default())?;
    let owner = layers.raii.of_scope(store.owner.scope).filter(|it| mir.record != Some(it.record))?;
    let summary = layers.summaries.query().summary(
        mir.of(owner.destructor),
        0,
        AccessPath::member(store.owner.name),
        layers.models.resource(site.resource).family(),
    );
    let again = summary.releases().next()?.span;
    let fact =
        DoubleRelease::ByHand { release: &api.name, owner: layers.program.record(owner.record).name_span, again };
    Some(Defect::within(mir, Fact::DoubleRelease(fact), mir.ops[site.op].span, mir.symbol(&site.holder)))
}

/// A release of a handle whose context the same function has just destroyed, with no other context made current.
fn after_context<'a>(
    layers: Layers<'a>,
    mir: &'a Mir<'a>,
    site: &ReleaseSite,
    sites: &[ReleaseSite],
) -> Option<Defect<'a>> {
    let resource = layers.models.resource(site.resource);
    let ends = |earlier: &&ReleaseSite| {
        let is_beside =
            earlier.holder.is_lasting() && site.holder.is_lasting() && earlier.holder.has_same_subscript(&site.holder);
        let is_made_in_it = || {
            let lives = layers.lives.of(mir.id);
            lives.iter().any(|it| it.site.holder == Some(site.holder) && it.with_parent == Some(earlier.op))
                && sites.iter().filter(|it| it.resource == earlier.resource).all(|it| it.holder == earlier.holder)
                && !earlier.holder.many
        };
        earlier.op < site.op
            && (is_beside || is_made_in_it())
            && mir.ops[earlier.op].call().and_then(|it| it.api).is_some_and(|api| api.frees(site.resource, None))
    };
    let context = sites
        .iter()
        .rfind(ends)
        .filter(|_| !resource.is_context() && mir.ops[site.op].call().is_some_and(|it| it.api.is_some()))?;
    let switches = |(op, call): (OpId, &Call)| {
        (context.op + 1..site.op).contains(&op)
            && call.api.is_none_or(|api| api.releases.is_empty())
            && (call.name.contains("Ctx") || call.name.contains("Device"))
    };
    let is_sure = mir.precedes(context.op, site.op)
        && mir.cfg.guards(mir.ops[context.op].block).iter().all(|guard| {
            mir.cfg.guards(mir.ops[site.op].block).contains(guard)
                || mir.test(guard.block).against_zero() == Some(context.holder)
        });
    let fact = UseAfterRelease { noun: &resource.name, released: mir.ops[context.op].span, with_context: true };
    (is_sure && !mir.calls().any(switches))
        .then(|| Defect::within(mir, Fact::UseAfterRelease(fact), mir.ops[site.op].span, mir.symbol(&site.holder)))
}
