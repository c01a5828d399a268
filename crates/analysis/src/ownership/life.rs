//! What becomes of the handle from one acquisition.

mod objects;
mod outputs;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use gpulint_ir::{BlockId, Language, Name, shifts};

use super::failures::failed_call;
use super::loss::Classifier;
use super::misuses::real_misuses;
use super::sites::{Output, Product};
use super::{Cause, How, Loss, Site};
use crate::exec::{Exit, Known, Start};
use crate::mir::{AccessPath, Base, Duty, Mir, OpId, OpKind, Operand, Store};
use crate::models::{Api, Kind, Position, Resource, Role};
use crate::summary::{Bound, End, Ended, Escape, Flow, Misuse, Origin, Query, Release, Subject};

pub(crate) struct Life<'a> {
    pub(crate) mir: &'a Mir<'a>,
    pub(super) outcome: Arc<Outcome>,
}

impl Deref for Life<'_> {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.outcome
    }
}

impl DerefMut for Life<'_> {
    fn deref_mut(&mut self) -> &mut Outcome {
        Arc::make_mut(&mut self.outcome)
    }
}

/// What a walk found out. It borrows nothing, so it outlasts edits of other files.
#[derive(Clone)]
pub(crate) struct Outcome {
    pub(crate) site: Site,
    /// The first variable or field that holds it.
    pub(crate) symbol: Name,
    pub(crate) releases: Vec<Release>,
    pub(crate) misuses: Vec<Misuse>,
    /// The owners that it is left with. One of them has to release it.
    pub(crate) stores: Vec<Store>,
    /// Where the function itself first puts it in an owner.
    pub(crate) kept_at: Option<(OpId, AccessPath)>,
    /// The function's ordinary way through releases it again, so that the owner is only borrowed as a variable.
    pub(crate) is_scratch: bool,
    /// The worst way in which a path loses it. For scratch, that is unless the owner's clean-up releases it.
    pub(crate) loss: Option<Loss>,
    /// That path leaves it in the scratch field.
    pub(crate) is_lost_in_owner: bool,
    /// The worst way in which the function fails with the handle left in an out-parameter, or in an object that
    /// was never finished.
    pub(crate) failed_output: Option<(Loss, AccessPath)>,
    /// Some path gives it to the caller.
    pub(crate) is_returned: bool,
    /// Why some path could not follow it to the end.
    pub(crate) escape: Option<Escape>,
    /// Each such path's reason and last operation, and whether an owner had the handle by then.
    pub(crate) escapes: Vec<(Escape, OpId, bool)>,
    /// Where a path ends its context or its parent.
    pub(crate) with_parent: Option<OpId>,
    /// It was lent to code that is out of sight.
    pub(crate) doubtful: bool,
    pub(super) outputs: Vec<Output>,
}

shifts!(Outcome { site, releases, misuses, stores, loss, failed_output, outputs });

impl<'a> Life<'a> {
    pub(crate) fn resource(&self) -> &'static Resource {
        self.mir.models.resource(self.site.product.resource)
    }

    pub(crate) fn span(&self) -> gpulint_ir::Span {
        self.mir.ops[self.site.op].span
    }

    /// Whether it goes to the caller alone, in this place.
    pub(crate) fn gives(&self, base: Base) -> bool {
        self.stores.is_empty() && self.outputs.iter().any(|output| output.at == AccessPath::new(base))
    }

    /// Some path gives it to the caller, an owner or a wrapper.
    pub(crate) fn is_handed_on(&self) -> bool {
        self.is_returned || !self.stores.is_empty() || self.escape.is_some()
    }

    pub(super) fn unfollowed(mir: &'a Mir<'a>, site: &Site, escape: Option<Escape>) -> Life<'a> {
        let outcome = Outcome {
            site: site.clone(),
            symbol: site.holder.map(|holder| mir.symbol(&holder)).unwrap_or_default(),
            releases: Vec::new(),
            misuses: Vec::new(),
            stores: Vec::new(),
            kept_at: None,
            is_scratch: false,
            loss: None,
            is_lost_in_owner: false,
            failed_output: None,
            is_returned: false,
            escape,
            escapes: Vec::new(),
            with_parent: None,
            doubtful: false,
            outputs: Vec::new(),
        };
        Life { mir, outcome: Arc::new(outcome) }
    }

    /// `sites` are all of the unit's, in order.
    pub(crate) fn follow(query: &Query<'a>, mir: &'a Mir<'a>, site: &Site, sites: &[Site]) -> Life<'a> {
        let resource = mir.models.resource(site.product.resource);
        let Some(holder) = site.holder else {
            // Mapping a buffer that lives in host memory gives back a pointer that the program already has.
            let loss = (!resource.is_mapping()).then(|| Loss::never(mir.ops[site.op].span, How::Discarded));
            let mut life = Life::unfollowed(mir, site, loss.is_none().then_some(Escape::Opaque));
            life.loss = loss;
            return life;
        };
        if resource.kind == Kind::Registration && !is_registered_for_good(mir, site.op, &holder) {
            return Life::unfollowed(mir, site, Some(Escape::Registered));
        }
        if resource.is_context() && is_fetched_again(mir, site)
            || resource.kept_for_life && is_passed_on(mir, site.op, holder)
        {
            return Life::unfollowed(mir, site, Some(Escape::Opaque));
        }
        let Product { resource: id, maker, .. } = site.product;
        let call = mir.ops[site.op].call();
        let parent = call.and_then(|call| call.given_at(call.api?.parent?));
        let subject = Subject {
            unit: mir.unit_of(site.op),
            start: Start::after(mir, site.op),
            condition: site.condition(mir, query.executor()),
            holders: vec![holder],
            family: resource.family(),
            origin: Origin::Acquired { op: site.op, resource: id, maker, parent },
        };
        let flow = query.follow(mir, subject);
        Reading { query, mir, site, sites, flow: &flow }.life()
    }
}

/// A pointer that only passes through a function may be unregistered under any other name.
fn is_registered_for_good(mir: &Mir, site: OpId, holder: &AccessPath) -> bool {
    let allocates = |&op: &OpId| {
        (op != site || !mir.is_temporary(holder))
            && mir.ops[op].may_write(holder)
            && mir.ops[op].call().is_some_and(|it| it.api.is_some_and(|api| !api.acquires.is_empty()))
    };
    // A function that unregisters it too has only borrowed it.
    let unregisters = |op: OpId| {
        let call = mir.ops[op].call();
        let mut releases = call.and_then(|it| it.api).into_iter().flat_map(|api| &api.releases);
        releases.any(|&(id, at)| {
            mir.models.resource(id).kind == Kind::Registration && call.and_then(|it| it.given_at(at)) == Some(*holder)
        })
    };
    match holder.as_local() {
        Some(_) => mir.ops_on(holder.base).iter().any(allocates) || mir.uses_after(site, *holder).any(unregisters),
        None => holder.fields().count() == 1 && holder.base == Base::This,
    }
}

/// Whether a variable is not the only place that a handle is ever in, or a function in sight is given it.
fn is_passed_on(mir: &Mir, site: OpId, holder: AccessPath) -> bool {
    let passes_on = |op: OpId| match mir.ops[op].call() {
        Some(call) => !mir.target(call).functions().is_empty(),
        None => !matches!(mir.ops[op].kind, OpKind::Test { .. }),
    };
    holder.as_local().is_none() || mir.uses_after(site, holder).any(passes_on)
}

/// A new context is current, so the function can ask for it again and go on under another name.
fn is_fetched_again(mir: &Mir, site: &Site) -> bool {
    let mut fetches = mir.calls().filter(|&(op, call)| call.is(Role::GivesCurrent) && mir.precedes(site.op, op));
    fetches.any(|(op, call)| match call.args.first() {
        Some(&Operand::Address(other)) if Some(other) != site.holder => {
            other.is_lasting() || mir.uses_after(op, other).next().is_some()
        }
        _ => false,
    })
}

/// A place in which a path leaves the handle for the caller.
type WayOut<'e> = (AccessPath, &'e Ended);

struct Reading<'r, 'a> {
    query: &'r Query<'a>,
    mir: &'a Mir<'a>,
    site: &'r Site,
    sites: &'r [Site],
    flow: &'r Flow,
}

impl<'a> Reading<'_, 'a> {
    fn life(&self) -> Life<'a> {
        let (mir, flow) = (self.mir, self.flow);
        let mut life = Life::unfollowed(mir, self.site, None);
        if life.symbol.is_empty() {
            let mut names = flow.copies.iter().map(|(_, copy)| mir.symbol(copy));
            life.symbol = names.find(|name| !name.is_empty()).unwrap_or_default();
        }
        (life.releases, life.doubtful) = (flow.releases.clone(), flow.doubtful);
        // A retained handle had a reference before, which the function may drop as well.
        let is_retained =
            self.site.product.maker.is_some_and(|api| api.is(Role::Retains) && !life.resource().is_context());
        // Retains in a loop are not counted.
        let is_uncounted = || mir.calls().any(|(op, call)| call.is(Role::Retains) && mir.is_in_loop(op));
        let (counted, misuses) = (life.resource().counted, real_misuses(mir, flow, life.resource().counted));
        if !(misuses.is_empty() || is_retained || counted && is_uncounted()) {
            life.misuses = misuses;
        }
        life.kept_at = flow.stores.iter().find_map(|&(_, op, place)| Some((op, place?)));
        let (mut lost, mut left_stored, mut outputs, mut is_adopted) = (Vec::new(), Vec::new(), Vec::new(), false);
        for ended in flow.ends.iter().filter(|ended| ended.released.is_none()) {
            let out: Vec<_> = ended.aliases.iter().filter(|alias| alias.duty == Duty::Caller).collect();
            match ended.end {
                End::Escaped { why, op, from_owner } => {
                    life.escapes.push((why, op, ended.stored));
                    life.escape = life.escape.filter(|known| *known != Escape::Adopted).or(Some(why));
                    is_adopted |= !from_owner;
                    left_stored.extend(ended.stored.then_some(ended));
                }
                End::WithParent(op) => life.with_parent = Some(op),
                End::Exit(_) if !out.is_empty() => {
                    life.is_returned = true;
                    outputs.push((out[0].path, ended));
                    left_stored.extend(ended.stored.then_some(ended));
                }
                End::Overwritten(_) | End::Orphaned(_) if ended.stored && self.is_last_owner(ended) => lost.push(ended),
                _ if ended.stored => left_stored.push(ended),
                _ => lost.push(ended),
            }
        }
        life.escape = life.escape.or(flow.traces.bounded.then_some(Escape::Bound(Bound::Paths)));
        life.escapes.extend(flow.traces.bounded.then_some((Escape::Bound(Bound::Paths), self.site.op, false)));
        life.stores = flow.stores.iter().map(|&(store, ..)| store).collect();
        // What goes to a wrapper as well is the wrapper's to release.
        if is_adopted && life.stores.iter().any(|store| store.root.is_none()) {
            life.stores.clear();
        }
        life.loss = self.classify(&lost, &flow.settled).or_else(|| self.ends_with_program());
        if life.loss.is_some_and(|loss| self.leaves_with_caller(loss)) {
            (life.loss, life.escape) = (None, Some(Escape::Registered));
        }
        // A script's helper that seems to drop a binding's result has more likely unpacked it in a way that was not followed.
        let is_passed = |holder: AccessPath| {
            mir.is_temporary(&holder)
                && mir.uses_after(self.site.op, holder).any(|op| {
                    mir.ops[op].call().is_some_and(|it| !mir.models.is_vendor_call(it.name) && it.dest.is_some())
                })
        };
        if mir.language == Language::Python
            && life.symbol.is_empty()
            && life.loss.is_some()
            && self.site.holder.is_some_and(is_passed)
        {
            (life.loss, life.escape) = (None, Some(Escape::Opaque));
        }
        if !life.stores.is_empty() && self.is_scratch(&left_stored) {
            life.is_scratch = true;
            let exits = left_stored.iter().copied().filter(|it| matches!(it.end, End::Exit(_)) && !it.exposed);
            life.is_lost_in_owner = life.loss.is_none();
            life.loss = life.loss.or_else(|| self.classify(&Vec::from_iter(exits), &self.release_blocks()));
        }
        life.failed_output = self.failed_construction(&left_stored);
        // What a function keeps on success, it only lends to its caller.
        let is_kept = |ended: &Ended| {
            matches!(ended.end, End::Escaped { why: Escape::Adopted, .. })
                && ended.released.is_none()
                && !self.has_failed(ended)
        };
        let is_lent = || flow.ends.iter().any(is_kept) && outputs.iter().all(|(_, ended)| self.has_failed(ended));
        if life.stores.iter().all(|store| store.is_key) && !is_lent() {
            self.read_outputs(&mut life, &outputs);
        }
        life
    }

    /// Whether the function succeeds with a mapping or a registration laid over an address that its caller has.
    fn leaves_with_caller(&self, loss: Loss) -> bool {
        let (mir, call) = (self.mir, self.mir.ops[self.site.op].call());
        let is_in_place = |api: &Api| api.acquires.iter().any(|it| matches!(it.1, Position::Argument(_)));
        let success = Known::Int(mir.function.returns.is_bool().into());
        let succeeds =
            |(exit, result): (Exit, _)| !exit.throws && (result == Some(success) || mir.cfg.is_last_return(exit.block));
        call.and_then(|it| it.api).is_some_and(|api| is_in_place(api) && !api.is(Role::Retains))
            && self.site.holder.is_some_and(|it| it.is_bare() && mir.is_from_parameter(&it))
            && loss.exit.is_some_and(succeeds)
    }

    /// Whether a store leaves nobody else who could have the handle when the function writes over it.
    fn is_last_owner(&self, ended: &Ended) -> bool {
        let is_reacquired = |op| {
            self.sites.iter().any(|site| site.op == op || site.holder == self.site.holder && site.op > self.site.op)
        };
        !ended.exposed
            && self.flow.stores.iter().all(|it| it.0.owner.name == self.flow.stores[0].0.owner.name)
            && self.flow.stores[0].2.is_some()
            && !matches!(ended.end, End::Overwritten(op) if !is_reacquired(op))
    }

    fn release_blocks(&self) -> Vec<BlockId> {
        self.flow.releases.iter().map(|release| self.mir.ops[release.op].block).collect()
    }

    fn has_failed(&self, ended: &Ended) -> bool {
        matches!(ended.end, End::Exit(exit) if exit.throws)
            || self
                .flow
                .traces
                .edges(ended.trace)
                .iter()
                .any(|edge| edge.is_unseen_raise(self.mir) || failed_call(self.mir, edge).is_some())
    }

    /// A release that only backs out of a failure does not make the owner a mere variable.
    fn is_scratch(&self, left_stored: &[&Ended]) -> bool {
        let is_kept = |ended: &&Ended| match ended.end {
            End::Exit(exit) => {
                let is_returned = ended.aliases.iter().any(|alias| alias.path.base == Base::Return);
                is_returned || !exit.throws && self.mir.cfg.is_last_return(exit.block)
            }
            _ => true,
        };
        let mut released = self.flow.ends.iter().filter(|ended| ended.released.is_some());
        released.any(|ended| !self.has_failed(ended)) && !left_stored.iter().any(is_kept)
    }

    fn classify(&self, lost: &[&Ended], settled: &[BlockId]) -> Option<Loss> {
        let (mir, site, flow) = (self.mir, self.site, self.flow);
        // A release lies ahead, and only what was inferred about conditions keeps every path from it.
        let has_unreached_release = || {
            let family = mir.models.resource(site.product.resource).family();
            site.holder.is_some_and(|holder| {
                let releases = |&op: &OpId| {
                    let is_real = |release: &Release| !release.only_unmaps(mir.models, site.product.resource);
                    mir.precedes(site.op, op) && self.query.effect(mir, op, &holder, family).releases().any(is_real)
                };
                mir.ops_on(holder.base).iter().any(releases)
            })
        };
        let classifier =
            Classifier { mir, site, sites: self.sites, flow, settled, has_unreached_release: &has_unreached_release };
        let loss = classifier.worst(lost)?;
        // A reset on an error path is no sign that the writer meant to release it.
        let is_reset = |ended: &Ended| matches!(ended.end, End::WithParent(_));
        let only_resets =
            flow.ends.iter().any(is_reset) && settled.len() == flow.ends.iter().filter(|it| is_reset(it)).count();
        let on_failure = || flow.ends.iter().filter(|it| is_reset(it)).all(|ended| self.has_failed(ended));
        Some(if only_resets && on_failure() {
            Loss { cause: Cause::Never, branch: None, failed: None, ..loss }
        } else {
            loss
        })
    }

    /// `main` may end by calling `exit`.
    fn ends_with_program(&self) -> Option<Loss> {
        let (mir, flow) = (self.mir, self.flow);
        let at = || mir.program.last_character(mir.function.span);
        // What a loop has put in a container is no longer one handle for each round.
        let is_collected = flow.copies.iter().any(|(_, copy)| copy.many) && mir.is_in_loop(self.site.op);
        (flow.ends.is_empty() && flow.settled.is_empty() && mir.is_main() && !flow.traces.bounded && !is_collected)
            .then(|| Loss::never(at(), How::ProgramEnds))
    }
}
