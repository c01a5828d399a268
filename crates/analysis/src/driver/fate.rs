//! What becomes of one handle, in words. It is released, returned or owned only where the code or a model shows that.

use gpulint_ir::{Callee, FunctionId, FunctionKind, Name, Span, last_segment};

use super::fit::{self, Fit};
use super::wrappers::{self, WrapperRelease};
use super::{Fate, Handle, disowned};
use crate::bounds;
use crate::checkers::Layers;
use crate::finding::Related;
use crate::heuristics::{self, Guess};
use crate::mir::{AccessPath, Mir, OpId, Scope, Store, Target};
use crate::models::{Api, Family, ResourceId, Role};
use crate::ownership::{Holding, Life, OwnerRelease, Thoroughness, Uses};
use crate::resolve::Typed;
use crate::summary::{Bound, Effect, Escape, Release};

/// How many of an owner's releases are told.
const MAX_RELEASES: usize = 8;
/// How many wrappers down the callee behind a guess is looked for.
const MAX_DEPTH: usize = 4;

/// What some of the paths come to.
struct Ending {
    fate: Fate,
    reason: String,
    callee: Option<Name>,
}

fn ending(fate: Fate, reason: impl Into<String>) -> Ending {
    Ending { fate, reason: reason.into(), callee: None }
}

fn unknown(reason: impl Into<String>) -> Ending {
    ending(Fate::Unknown, reason)
}

fn unseen(callee: Name, reason: String) -> Ending {
    Ending { callee: Some(callee), ..unknown(reason) }
}

pub(super) fn of<'a>(layers: Layers<'a>, life: &'a Life<'a>) -> Handle {
    let handle = Handle::new(life.span(), &life.resource().name, life.site.product.origin);
    let handle = Handle { symbol: life.symbol, container: life.mir.qualified_name(), ..handle };
    let (resource, family) = (life.site.product.resource, life.resource().family());
    let mut teller = Teller { layers, life, mir: life.mir, resource, family, handle };
    // The least certain path decides, and a function that fails releases what it would have handed on.
    let rank = |it: &Ending| [Fate::Unknown, Fate::Owned, Fate::Returned].iter().position(|&fate| fate == it.fate);
    let worst = teller.endings().into_iter().min_by_key(|it| rank(it).unwrap_or(usize::MAX));
    let Ending { fate, reason, callee } =
        worst.unwrap_or_else(|| unknown("no path from it returns: the process ends first, or runs for ever"));
    Handle { fate, reason, callee, ..teller.handle }
}

struct Teller<'a> {
    layers: Layers<'a>,
    life: &'a Life<'a>,
    mir: &'a Mir<'a>,
    resource: ResourceId,
    family: Family,
    handle: Handle,
}

impl<'a> Teller<'a> {
    fn endings(&mut self) -> Vec<Ending> {
        let life = self.life;
        let mut endings = Vec::new();
        // One owner that releases it is enough.
        let owners = life.stores.iter().filter(|_| !life.is_scratch || life.is_lost_in_owner && life.loss.is_some());
        let owners = Vec::from_iter(owners.map(|store| self.stored(store)));
        let owner = owners.into_iter().min_by_key(|it| it.fate == Fate::Unknown);
        let is_owned = owner.as_ref().is_some_and(|it| it.fate == Fate::Owned);
        // What goes into its owner before any branch is there on every path, followed or not.
        let is_born_there =
            life.kept_at.is_some_and(|(op, _)| self.mir.ops[op].block == self.mir.ops[life.site.op].block);
        let open = life.escapes.iter().filter(|it| !(is_owned && (it.2 || is_born_there && !life.is_scratch)));
        let mut escapes = Vec::from_iter(open.map(|it| (it.0, it.1)));
        escapes.extend(life.escape.filter(|_| life.escapes.is_empty()).map(|why| (why, life.site.op)));
        escapes.sort_by_key(|it| it.1);
        escapes.dedup();
        endings.extend(escapes.into_iter().map(|(why, op)| self.escaped(why, op)));
        // A table of live allocations only records what the caller gets.
        let is_only_recorded = life.stores.iter().all(|store| store.is_key);
        endings.extend(owner.filter(|_| !life.is_returned || is_owned && !is_only_recorded));
        // A wrapper that makes a modelled release may make other calls that are named like one.
        let is_modelled = |op: OpId| life.releases.iter().any(|it| it.op == op && it.api.is_some());
        let releases = life.releases.iter().filter(|it| it.api.is_some() || !is_modelled(it.op));
        endings.extend(releases.map(|release| self.released(release)));
        if life.is_returned {
            self.step(self.mir.function.name_span, "this function hands it to its caller");
            endings.push(ending(Fate::Returned, format!("`{}` hands it to its caller", self.mir.function.name)));
        }
        if let Some(op) = life.with_parent {
            let name = self.written(op);
            self.release_step(self.mir.ops[op].span, "released here, with its context or parent");
            endings.push(ending(Fate::Released, format!("`{name}` releases it with its context or parent")));
        }
        if let Some(loss) = life.loss.filter(|_| !(life.is_lost_in_owner && is_owned)) {
            self.step(loss.at, "a path leaves it here");
            endings.push(self.left());
        }
        endings
    }

    /// A path loses it. If there is no finding, then something else may have the duty.
    fn left(&self) -> Ending {
        let life = self.life;
        match life.site.product.registries.first() {
            Some(table) => {
                unknown(format!("a path leaves it to `{}`, where its allocator records it", table.owner.name))
            }
            None if life.resource().lasts_with_context => {
                unknown("a path leaves it unreleased, unless the end of its context takes it along")
            }
            None => unknown("a path leaves it unreleased, but its context or other code may have the duty"),
        }
    }

    fn released(&mut self, release: &Release) -> Ending {
        let Some(api) = release.api else {
            self.step(release.span, "it may be released here");
            return guessed(self.mir, release.op);
        };
        // A smart pointer whose type names its deleter is an owner like any other.
        if let Some(ending) = release.deferred.then(|| self.wrapped(release.op)).flatten() {
            return ending;
        }
        let (fit, api) = fit::best(self.layers, (self.mir, release.op), api, self.resource);
        let (name, written) = (&api.name, self.written(release.op));
        // The handle itself was followed into this release, so only which of a helper's overloads it takes is in doubt.
        let with = if fit == Fit::OtherKind { String::new() } else { format!(" with `{name}`") };
        let is_direct = modelled(self.mir, release.op).is_some();
        let is_element = self.life.site.holder.is_some_and(|holder| holder.many);
        if !(release.certain || release.deferred || release.whole || is_direct || is_element) {
            self.release_step(release.span, "it may be released here");
            return unknown(format!("`{written}` may release it{with}, but was not seen to on every path"));
        }
        let (step, reason) = match () {
            () if release.deferred => ("its release is arranged here", format!("a deleter or guard releases it{with}")),
            () if is_direct || written.is_empty() => ("released here", format!("`{name}` releases it")),
            () => ("released here", format!("`{written}` releases it{with}")),
        };
        self.release_step(release.span, step);
        ending(Fate::Released, reason)
    }

    fn escaped(&mut self, why: Escape, op: OpId) -> Ending {
        let (span, written) = (self.mir.ops[op].span, self.written(op));
        let within = |callee: Name| match written.is_empty() || last_segment(callee) == written.as_str() {
            true => String::new(),
            false => format!(", by way of `{written}`"),
        };
        if let Some(ending) = matches!(why, Escape::Unseen(_)).then(|| self.wrapped(op)).flatten() {
            return ending;
        }
        let ending = match why {
            Escape::Adopted => return self.adopted(op),
            Escape::Unseen(callee) if callee.is_empty() => unknown("it goes to a callee that is chosen at run time"),
            Escape::Unseen(callee) => unseen(callee, format!("it goes to {}{}", out_of_sight(callee), within(callee))),
            Escape::Viewed => ending(Fate::Returned, format!("`{}` returns a view of it", self.mir.function.name)),
            Escape::Registered => unknown("the memory belongs to other code, which may unregister it by another name"),
            Escape::Opaque if op == self.life.site.op => unknown("its result is not kept in a way that is followed"),
            Escape::Opaque if written.is_empty() => unknown("it goes into code that is not understood"),
            Escape::Opaque => {
                unseen(written, format!("it goes to `{written}`, which may keep it in a way that is not followed"))
            }
            Escape::Bound(bound) => self.bounded(bound_name(bound)),
        };
        self.step(span, "followed as far as here");
        ending
    }

    /// A wrapper, a library or a guard has taken it over.
    fn adopted(&mut self, op: OpId) -> Ending {
        let (mir, site) = (self.mir, &self.life.site);
        let (span, call, written) = (mir.ops[op].span, mir.ops[op].call().filter(|_| op != site.op), self.written(op));
        if let Some(holder) = site.holder.filter(|_| op < site.op) {
            let effect = self.layers.summaries.query().effect(mir, op, &holder, self.family);
            if let Some(release) = effect.releases().find(|release| release.deferred) {
                return self.released(release);
            }
        }
        if let Some(ending) = self.wrapped(op) {
            return ending;
        }
        let takes = |api: &&Api| api.takes.is_some() || api.is(Role::Takes) || api.is(Role::GpuObject);
        if call.and_then(|call| call.api).filter(takes).is_some() {
            self.handle.owner = Some(written.to_string());
            self.step(span, "it is taken over here");
            return ending(Fate::Owned, format!("`{written}` takes it over, as its model says"));
        }
        self.step(span, "followed as far as here");
        let symbol = self.place(op).map(|place| mir.symbol(&place)).filter(|symbol| !symbol.is_empty());
        match (call, symbol) {
            (Some(call), _) if call.is(Role::SmartPointer) => {
                unknown(format!("it goes to a `{written}`, whose deleter was not seen to release it"))
            }
            (Some(call), _) if call.api.is_some() => unknown(format!("it goes to `{written}`, and is not followed on")),
            (Some(call), _) if mir.target(call).functions().is_empty() && !written.is_empty() => {
                unseen(call.path, format!("it goes to {}", out_of_sight(call.path)))
            }
            (Some(call), _) if !written.is_empty() => {
                unseen(call.path, format!("it goes to `{written}`, which may keep it in a way that is not followed"))
            }
            (_, Some(symbol)) => unknown(format!("it is stored in or through `{symbol}`, whose owner is not known")),
            (_, None) => unknown("it is stored in a place whose owner is not known"),
        }
    }

    /// Where an operation puts the handle.
    fn place(&self, op: OpId) -> Option<AccessPath> {
        if op == self.life.site.op { self.life.site.holder } else { self.mir.ops[op].dest() }
    }

    /// The operation makes, fills or assigns an object whose type is seen to release such handles.
    fn wrapped(&mut self, op: OpId) -> Option<Ending> {
        let (mir, resolver) = (self.mir, self.layers.resolver);
        let call = mir.ops[op].call().filter(|_| op != self.life.site.op);
        let types = match call.map(|call| (call, mir.target(call))) {
            Some((_, Target::Construct { typed, .. })) => Vec::from_iter(*typed),
            Some((call, _)) => {
                let is_smart = |&typed: &Typed<'a>| call.name == "reset" && resolver.type_is(typed, Role::SmartPointer);
                Vec::from_iter(call.receiver.and_then(|on| mir.type_of(&on)).filter(is_smart))
            }
            None => {
                let path = self.place(op)?;
                let variable = path.prefix(path.last_field().map_or(0, |(position, _)| position + 1));
                Vec::from_iter([path, variable].iter().filter_map(|path| mir.type_of(path)))
            }
        };
        let found = |typed| Some((typed, wrappers::release_by(self.layers, mir.file(), typed, self.resource)?));
        let (typed, WrapperRelease { api, by }) = types.into_iter().find_map(found)?;
        let name = self
            .layers
            .resolver
            .record_of(typed)
            .filter(|_| typed.ty.name.is_empty())
            .map_or(typed.ty.name, |it| self.layers.program.record(it).name);
        self.handle.owner = Some(name.to_string());
        self.step(mir.ops[op].span, format!("a `{name}` takes it over here"));
        if let Some(by) = by {
            self.release_step(resolver.name_span(by), format!("released here, in `{}`", resolver.qualified_name(by)));
        }
        Some(ending(Fate::Owned, format!("a `{name}` takes it over, and releases it with `{}`", api.name)))
    }

    fn bounded(&self, bound: &'static str) -> Ending {
        self.layers.resolver.bounds.check(self.mir.id, bound, true);
        unknown(format!("the analysis stopped at a bound: {bound}"))
    }

    fn stored(&mut self, store: &Store) -> Ending {
        let name = self.owner_name(store);
        self.handle.owner.get_or_insert_with(|| name.clone());
        self.step(store.span, format!("stored in `{name}`"));
        let Some(holding) = self.layers.owners.holding(self.life, store) else {
            return unknown(format!("it is stored in `{name}`, which is not judged"));
        };
        let uses = holding.uses();
        let released = self.released_by_owner(store, uses, Vec::from_iter(holding.final_releases()));
        let mut endings = Vec::from_iter(released);
        for (_, next) in &uses.flows {
            if endings.iter().all(|it| it.fate != Fate::Owned) && self.layers.owners.may_release(next, self.family) {
                let later = self.layers.owners.uses(next, self.family, Thoroughness::AnyRelease);
                if later.destroyed || !later.releases.is_empty() {
                    self.step(next.span, format!("copied to `{}`", self.owner_name(next)));
                }
                endings.extend(self.released_by_owner(next, &later, later.releases.iter().collect()));
            }
        }
        let ending = endings.into_iter().min_by_key(|it| it.fate == Fate::Unknown);
        let ending = ending.unwrap_or_else(|| self.never_released(holding));
        self.handle.owner = Some(name.clone()).filter(|_| ending.fate == Fate::Owned).or(self.handle.owner.take());
        Ending { reason: format!("it is stored in `{name}`, and {}", ending.reason), ..ending }
    }

    /// `None` if nothing even seems to release it.
    fn released_by_owner(&mut self, store: &Store, uses: &Uses, all: Vec<&OwnerRelease>) -> Option<Ending> {
        let (layers, resolver) = (self.layers, self.layers.resolver);
        let destructors = store.owner.scope.record().filter(|_| uses.destroyed).map(|it| resolver.destructors(it));
        let (query, field) = (layers.summaries.query(), store.holder(AccessPath::member(store.owner.name)));
        let mut releases: Vec<(FunctionId, OpId, Span, Option<&Api>)> = Vec::new();
        for id in destructors.into_iter().flatten() {
            let summary = query.summary(layers.index.mirs.of(id), 0, field, self.family);
            releases.extend(summary.releases().map(|it| (id, it.op, it.span, it.api)));
        }
        // Where the types do not show whose field it is, a release in the same file is the better evidence.
        let has_direct = !releases.is_empty() || all.iter().any(|it| it.is_direct);
        let others = all.iter().filter(|it| it.is_direct || !has_direct);
        releases.extend(others.map(|it| (it.function, it.op, it.span, it.api)));

        let fitted = |&(function, op, span, api): &(FunctionId, OpId, Span, Option<&'static Api>)| {
            let mir = layers.index.mirs.of(function);
            let (fit, api) = fit::best(layers, (mir, op), api?, self.resource);
            let calls = modelled(self.mir, self.life.site.op).zip(modelled(mir, op));
            let is_apart = calls.is_some_and(|(acquire, release)| fit::are_apart(layers.models, acquire, release, fit));
            Some((if is_apart { Fit::OtherKind } else { fit }, function, span, api))
        };
        let mut known = Vec::from_iter(releases.iter().filter_map(fitted));
        // A release in the function that fills the owner most likely makes room.
        let is_destructor = |id| layers.program.function(id).kind == FunctionKind::Destructor;
        known.sort_by_key(|&(fit, function, ..)| (fit, !is_destructor(function), function == self.mir.id));
        let Some(&(fit, function, span, api)) = known.first() else {
            let &(function, op, span, _) = releases.first()?;
            self.step(span, "it may be released here");
            return Some(guessed(layers.index.mirs.of(function), op));
        };
        let (name, api) = (resolver.qualified_name(function), &api.name);
        if fit == Fit::OtherKind {
            self.step(span, "another kind of handle is released here");
            return Some(unknown(format!("`{name}` gives that to `{api}`, which releases another kind")));
        }
        let mirs = layers.index.mirs;
        let disowns = |id| releases.iter().find_map(|it| disowned::flag((mirs.of(it.0), it.1), mirs.of(id)));
        if let Some(flag) = disowned::adopters(self.life, store, uses).into_iter().find_map(disowns) {
            self.step(span, format!("released here only if `{flag}` is set"));
            return Some(unknown(format!("`{name}` releases it only if `{flag}` is set, which taking it in clears")));
        }
        let is_namesake = !has_direct && matches!(store.owner.scope, Scope::Record(_) | Scope::Unknown);
        for &(_, function, span, _) in known.iter().filter(|it| it.0 == fit).take(MAX_RELEASES) {
            match is_namesake {
                true => self.step(span, "a field of that name is released here"),
                false => self.release_step(span, format!("released here, in `{}`", resolver.qualified_name(function))),
            }
        }
        Some(match is_namesake {
            true => unknown(format!("`{name}` releases a field of that name, which types do not show to be the same")),
            false => ending(Fate::Owned, format!("`{name}` releases it with `{api}`")),
        })
    }

    fn never_released(&mut self, holding: &Holding<'a>) -> Ending {
        if holding.uses().is_bounded {
            return self.bounded(bounds::NAMERS);
        }
        let Some(function) = holding.escapes().next() else { return unknown("no release of that is in sight") };
        let (name, mir) = (self.layers.resolver.qualified_name(function), self.layers.index.mirs.of(function));
        let (query, store) = (self.layers.summaries.query(), holding.store);
        let given = |&op: &OpId| {
            let (whole, _) = mir.ops[op].inputs().iter().find_map(|input| mir.owner_in(input, &store.owner))?;
            query.effect(mir, op, &store.holder(whole), self.family).effects().find_map(|effect| match *effect {
                Effect::Escape(Escape::Unseen(callee)) if !callee.is_empty() => Some((op, callee)),
                _ => None,
            })
        };
        match mir.ops_naming(store.owner.name).iter().find_map(given) {
            Some((op, callee)) => {
                self.step(mir.ops[op].span, "followed as far as here");
                unseen(callee, format!("`{name}` gives it to {}", out_of_sight(callee)))
            }
            None => {
                self.step(mir.function.name_span, "followed as far as this function");
                unknown(format!("`{name}` hands it on in a way that is not followed"))
            }
        }
    }

    fn owner_name(&self, store: &Store) -> String {
        match store.owner.scope {
            Scope::Record(record) => {
                let is_python = self.mir.language == gpulint_ir::Language::Python;
                let (record, field) = (self.layers.program.record(record).name, store.owner.name);
                format!("{record}{}{field}", if is_python { "." } else { "::" })
            }
            _ => store.owner.name.to_string(),
        }
    }

    /// The callee of an operation, or nothing if it has no name.
    fn written(&self, op: OpId) -> Name {
        self.mir.ops[op].call().map(|call| call.name).filter(|name| !name.starts_with('$')).unwrap_or_default().into()
    }

    fn step(&mut self, span: Span, message: impl Into<String>) {
        if span != self.handle.span && self.handle.related.iter().all(|known| known.span != span) {
            self.handle.related.push(Related { span, message: message.into() });
        }
    }

    fn release_step(&mut self, span: Span, message: impl Into<String>) {
        self.step(span, message);
        if !self.handle.releases.contains(&span) {
            self.handle.releases.push(span);
        }
    }
}

fn modelled<'a>(mir: &Mir<'a>, op: OpId) -> Option<&'static Api> {
    mir.ops[op].call()?.api
}

fn out_of_sight(callee: Name) -> String {
    format!("`{callee}`, which has no model and no definition in sight")
}

/// A release that rests on a name alone.
fn guessed<'a>(mir: &'a Mir<'a>, op: OpId) -> Ending {
    match named_like_release(mir, op, MAX_DEPTH) {
        Some(callee) => unseen(callee, format!("only its name says that `{callee}` releases it")),
        None => unknown("it goes to a deleter or helper in which only a name says that it is released"),
    }
}

fn named_like_release<'a>(mir: &'a Mir<'a>, op: OpId, depth: usize) -> Option<Name> {
    let call = mir.ops[op].call().filter(|call| call.api.is_none())?;
    let is_named = heuristics::guess(call.name) == Guess::Releases && !matches!(call.written.callee, Callee::Delete);
    let callees = mir.target(call).functions();
    let mut inner = callees.iter().filter(|_| depth > 0).map(|&id| mir.of(id));
    let below = inner.find_map(|callee| {
        let mut likely = callee.calls().filter(|(_, call)| heuristics::guess(call.name) == Guess::Releases);
        likely.find_map(|(op, _)| named_like_release(callee, op, depth - 1))
    });
    below.or((is_named && callees.is_empty()).then_some(call.path))
}

fn bound_name(bound: Bound) -> &'static str {
    match bound {
        Bound::Paths => bounds::PATHS,
        Bound::Aliases => bounds::ALIASES,
        Bound::Recursion => bounds::RECURSION,
        Bound::Depth => bounds::DEPTH,
        Bound::Acquisitions => bounds::ACQUISITIONS,
    }
}
