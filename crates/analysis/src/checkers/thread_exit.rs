//! A per-thread owner that never ends, or whose handle is copied into something that another thread may use later.

use gpulint_ir::{FunctionId, Language, Storage};

use super::Layers;
use super::defect::{Defect, Fact, Wait};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Duty, Mir, Op, OpId, Scope, Step, Store, Target};
use crate::models::Family;
use crate::ownership::{Group, Instance, OwningRecord};

/// How many getters in a row the handle is followed through.
const CLIMB: u8 = 2;

pub(super) fn check<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let language = layers.program.language(owner.record.file);
    let judge = |&Instance { variable, local, .. }: &Instance| {
        let (base, users) = match local {
            Some((function, local)) => (Base::Static(function, local), vec![function]),
            None => (Base::Global(variable.name), layers.index.naming(language, &[variable.name], &|_| true)),
        };
        let holder = AccessPath::new(base).then(Step::Field(owner.field));
        let stores = users.into_iter().flat_map(|user| kept(layers, layers.index.mirs.of(user), 0, holder, CLIMB));
        let stores = stores.filter(|store| store.owner.scope != Scope::Record(owner.record));
        let (store, is_serious) = stores.map(|store| (store, is_used_at_end(layers, &store))).max_by_key(|it| it.1)?;
        let fact = Fact::OutlivesThread { released: owner.release.span, keeper: store.owner.name, kept: store.span };
        Some(Defect::new(fact, variable.declaration, variable.name, language).waits_if(Wait::Uncertain, || !is_serious))
    };
    let instances = layers.statics.instances(owner.record).iter();
    instances.filter(|it| it.variable.storage == Storage::ThreadLocal && it.destroyed).filter_map(judge).collect()
}

/// `thread_local Owner *owner = new Owner;` ends no object when a thread exits.
pub(super) fn never_deleted<'a>(layers: Layers<'a>, owner: &OwningRecord) -> Vec<Defect<'a>> {
    let judge = |instance: &Instance| {
        let (function, local) = instance.local?;
        let (mir, pointer) = (layers.index.mirs.of(function), AccessPath::new(Base::Static(function, local)));
        let ops = mir.ops_on(pointer.base).iter().map(|&op| &mir.ops[op]);
        let is_new =
            |op: &&Op<'a>| op.call().is_some_and(|it| matches!(mir.target(it), Target::Construct { heap: true, .. }));
        let made = ops.clone().find(is_new).filter(|_| ops.clone().all(|op| !op.inputs().contains(&pointer)))?;
        let group = layers.owners.of(Group::Scope(Scope::Record(owner.record)));
        let life = group.iter().find(|it| it.store.owner.name == owner.field)?.lives[0];
        let variable = instance.variable;
        Some(
            Defect::within(mir, Fact::ThreadLocal { stored: made.span }, variable.declaration, variable.name)
                .about(life),
        )
    };
    let instances = layers.statics.instances(owner.record).iter();
    instances
        .filter(|it| it.variable.storage == Storage::ThreadLocal && !it.destroyed && it.single)
        .filter_map(judge)
        .collect()
}

/// The owners that a handle is copied into from an operation on, here or by the callers that it is returned to.
fn kept<'a>(layers: Layers<'a>, mir: &'a Mir<'a>, first: OpId, holder: AccessPath, climb: u8) -> Vec<Store> {
    let mut stores = Vec::new();
    for copy in layers.summaries.query().scan(mir, holder, Family::Handle, |op| op >= first).copies() {
        let span = mir.ops.iter().find(|op| op.dest() == Some(copy)).map_or(mir.function.name_span, |op| op.span);
        match mir.duty(0, &copy, true) {
            Duty::Owner if copy.base_local().is_none() => stores.extend(mir.store(&copy, span)),
            Duty::Caller if copy.base == Base::Return && climb > 0 => {
                stores.extend(kept_by_callers(layers, mir.id, copy, climb - 1))
            }
            _ => {}
        }
    }
    stores.retain(|store| store.root.is_none_or(|root| root.storage != Storage::ThreadLocal));
    stores
}

fn kept_by_callers(layers: Layers, function: FunctionId, result: AccessPath, climb: u8) -> Vec<Store> {
    let of_caller = |&Point { mir, op }: &_| match mir.ops[op].dest().map(|dest| dest.join(result.steps())) {
        None => Vec::new(),
        Some(dest) if mir.duty(0, &dest, true) == Duty::Owner && dest.base_local().is_none() => {
            Vec::from_iter(mir.store(&dest, mir.ops[op].span))
        }
        Some(dest) => kept(layers, mir, op + 1, dest, climb),
    };
    layers.index.callers(function).calls.iter().flat_map(of_caller).collect()
}

/// A global outlasts every thread, and an object may be destroyed on any.
fn is_used_at_end(layers: Layers, store: &Store) -> bool {
    let Scope::Record(record) = store.owner.scope else { return store.root.is_some() };
    layers.resolver.destructors(record).into_iter().map(|id| layers.index.mirs.of(id)).any(|mir| {
        let gives = |call: &crate::mir::Call| {
            mir.language != Language::C || call.api.is_some_and(|api| layers.models.releases_tracked(api))
        };
        mir.ops_naming(store.owner.name).iter().any(|&op| mir.ops[op].call().is_some_and(gives))
    })
}
