//! Owners that never release: `unreleased-field` and `thread-local-handle`.

use gpulint_ir::{FunctionId, FunctionKind, Language, Storage};

use super::{Found, THREAD_LOCAL_HANDLE, UNRELEASED_FIELD, UNRELEASED_HANDLE, described};
use crate::finding::Finding;
use crate::handles::Life;
use crate::holders::{Scope, Variable};
use crate::ledger::Shelf;
use crate::models::{Kind, Role};
use crate::owners::{Holding, OwnerRelease};
use crate::reach::Subject;

/// With more fields of one kind missed than this, it is one decision and gets one finding.
const MAX_ALIKE: usize = 6;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let mut judged = found.engine.each(&found.holdings, |holding| {
        let alike =
            (holding.store.owner.scope, holding.shelf, holding.store.function.file, holding.lives[0].site.resource);
        judge(found, holding).into_iter().map(|finding| (alike, finding)).collect()
    });
    judged.sort_by_key(|(alike, finding)| (*alike, finding.pedantic, finding.span));
    let mut findings = Vec::new();
    for group in judged.chunk_by(|left, right| {
        left.0 == right.0 && left.1.pedantic == right.1.pedantic && left.1.rule.name == right.1.rule.name
    }) {
        let foldable = matches!(group[0].0.0, Scope::Record(_)) && group[0].1.rule.name == UNRELEASED_FIELD.name;
        let folded = super::folded(
            group.iter().map(|(_, finding)| finding.clone()).collect(),
            if foldable { MAX_ALIKE } else { usize::MAX },
        );
        findings.extend(found.confined(Subject::Shelf(group[0].0.1), folded));
    }
    findings
}

fn judge<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>) -> Vec<Finding> {
    let (engine, store) = (found.engine, holding.store);
    if holding.is_released() && !is_left_to_chance(found, holding) || holding.upkeep().too_common {
        return Vec::new();
    }
    // A handle left with several owners needs only one of them to release it, and is told under the first.
    let answers_for = |life: &&&Life<'a>| {
        let others = life.stores.iter().skip(1).filter_map(|store| found.ledger.holding(life, store));
        life.stores[0].owner == store.owner
            && others.into_iter().all(|other| !other.is_released() && other.escapes().next().is_none())
    };

    let siblings = sibling_clean_ups(found, holding);
    // Where its neighbours are released by hand, only that place or the acquirer could have passed it to an owner.
    let matters = |function: FunctionId| {
        siblings.is_empty()
            || function == store.function
            || siblings.contains(&function)
            || engine.is_clean_up(function)
    };
    if holding.escapes().any(matters) {
        return Vec::new();
    }
    let (lent, kept): (Vec<&Life>, Vec<&Life>) =
        holding.lives.iter().filter(answers_for).partition(|life| is_lent(life));
    let first = kept.into_iter().min_by_key(|life| life.view.is_main());
    lent.into_iter()
        .map(|life| borrowed(found, holding, life))
        .chain(first.map(|life| unreleased(found, holding, life, &siblings)))
        .collect()
}

/// A local handle that a callee put into a field.
fn is_lent(life: &Life) -> bool {
    let by_callee = life.kept_at.is_none_or(|(op, _)| op != life.site.op && life.view.ops[op].call().is_some());
    by_callee && life.site.holder.is_some_and(|holder| holder.as_local().is_some() && !life.view.is_temporary(&holder))
}

fn borrowed<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>, life: &Life<'a>) -> Finding {
    let (resource, symbol, store) = (found.resource(life), super::leaks::symbol(found, life), life.stores[0]);
    let finding = Finding::new(
        &UNRELEASED_HANDLE,
        life.view.ops[life.site.op].span,
        &symbol,
        format!("{} is never released", described(resource, &symbol)),
    )
    .label("made here")
    .with(store.span, format!("`{}` takes it here, and only borrows it", store.owner.name))
    .help(format!("call `{}` once `{}` is done with it", found.release_for(life), store.owner.name));
    let uncertain = holding.store.root.is_some() || holding.store.owner.scope == Scope::Unknown;
    finding
        .within(found.engine, life.view.id)
        .costing(resource)
        .doubtful_if(true)
        .pedantic_if(life.view.is_main() || uncertain || life.site.ambiguous)
}

fn unreleased<'a>(
    found: &Found<'_, 'a>,
    holding: &Holding<'_, 'a>,
    life: &Life<'a>,
    siblings: &[FunctionId],
) -> Finding {
    let (engine, store) = (found.engine, holding.store);
    let instances = match store.owner.scope {
        Scope::Record(record) => engine.instances(record),
        _ => Vec::new(),
    };
    let per_thread = store
        .root
        .into_iter()
        .chain(instances.iter().map(|instance| instance.variable))
        .find(|root| root.storage == Storage::ThreadLocal);
    if let Some(variable) = per_thread.filter(|_| siblings.is_empty() || !matches!(store.owner.scope, Scope::Record(_)))
    {
        return thread_local(found, holding, life, variable);
    }
    let own_clean_ups: Vec<FunctionId> = match store.owner.scope {
        Scope::Record(record) => {
            let members = engine.members(record);
            let destroys = |&id: &FunctionId| {
                engine.program.function(id).kind == FunctionKind::Destructor
                    || crate::naming::suggests_release(&engine.program.function(id).name)
            };
            members.iter().copied().filter(destroys).collect()
        }
        _ => Vec::new(),
    };
    // A process-wide context that keeps most of what it makes does so on purpose.
    let deliberate = is_per_device(found, holding)
        && found.ledger.beside(holding).iter().filter(|other| !other.is_released()).nth(MAX_ALIKE).is_some();
    let evidence = !deliberate && (!siblings.is_empty() || !holding.upkeep().touched_by.is_empty());
    let resource = found.resource(life);
    let inside_context = life.kept_at.is_some_and(|(_, path)| {
        engine.owners(&life.view, &path).iter().any(|(outer, _)| {
            outer.scope != store.owner.scope
                && found.ledger.on(Shelf::Scope(outer.scope)).first().is_some_and(|other| is_per_device(found, other))
        })
    });
    let bounded = store.root.is_some()
        || inside_context
        || instances.iter().any(|instance| instance.single)
        || is_per_device(found, holding);
    let known = matches!(store.owner.scope, Scope::Record(_));
    let symbol = if crate::naming::is_positional(store.owner.name.as_str()) {
        super::leaks::symbol(found, life)
    } else {
        store.owner.name
    };
    let what = described(resource, &symbol);
    let clean_up = siblings.iter().chain(&holding.upkeep().touched_by).chain(&own_clean_ups).next().copied();
    let release = found.release_for(life);
    let (message, help) = match clean_up {
        Some(clean_up) => {
            let name = engine.qualified_name(clean_up);
            (format!("{what} is not released by `{name}`"), format!("call `{release}` on it in `{name}`"))
        }
        None => {
            let place = match life.view.language {
                Language::C => "a destructor or a destroy function",
                Language::Python => "`close`, `__del__` or a `weakref.finalize`",
                Language::Rust => "a `Drop` implementation",
            };
            (format!("{what} is kept and never released"), format!("call `{release}` on it in {place}"))
        }
    };
    let mut finding = Finding::new(&UNRELEASED_FIELD, life.view.ops[life.site.op].span, &symbol, message)
        .label("made here")
        .with(life.stores[0].span, "stored here")
        .help(help);
    for &function in siblings.iter().take(4) {
        finding = finding.with(found.name_span(function), "this releases its neighbours, and misses it");
    }
    for &function in holding.upkeep().touched_by.iter().chain(&own_clean_ups).take(4) {
        finding = finding.with(found.name_span(function), "this does not release it");
    }
    for other in holding.lives.iter().take(6) {
        finding = finding.with(other.view.ops[other.site.op].span, "also made here");
    }
    // Destroying a context frees what was made in it.
    let resets = |&function: &FunctionId| engine.view(function).calls().any(|(_, call)| call.is(Role::ReleasesAll));
    let harmless = life.view.is_main()
        || siblings.iter().any(resets)
        || life.site.ambiguous && resource.kind == Kind::PinnedMemory
        || !evidence && (bounded || !known);
    finding.within(engine, life.view.id).costing(resource).pedantic_if(harmless).doubtful_if(!evidence)
}

/// The functions that release other handles of the same record, or ones made by the same function.
fn sibling_clean_ups<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>) -> Vec<FunctionId> {
    let store = holding.store;
    let related = match store.owner.scope {
        Scope::Record(_) | Scope::File(_) => found.ledger.beside(holding),
        Scope::Function(..) => Vec::new(),
        Scope::Unknown => {
            let filled = found.ledger.filled_by(holding.lives[0].view.id);
            let related = filled.iter().filter(|other| {
                other.store.function == store.function && other.store.root.is_some() == store.root.is_some()
            });
            related.cloned().collect()
        }
    };
    let mut releases: Vec<(FunctionId, bool)> = Vec::new();
    for other in related {
        let mut functions: Vec<_> =
            other.final_releases().filter(|release| release.direct).map(|release| release.function).collect();
        functions.dedup();
        releases.extend(functions.into_iter().map(|function| (function, other.store.function == store.function)));
    }
    let own = found.engine.releaser_of(store.owner.scope);
    releases.extend(own.map(|releaser| (releaser.destructor, false)));
    releases.sort_by_key(|&(function, _)| (!found.engine.is_clean_up(function), function));
    let counts = |group: &&[(FunctionId, bool)]| {
        let function = group[0].0;
        // A file's globals may have nothing to do with each other, unless they are made together or the clean-up is for all.
        let general = group.len() > 2 || is_general_clean_up(&found.engine.program.function(function).name);
        matches!(store.owner.scope, Scope::Record(_))
            || found.engine.is_clean_up(function) && (general || group.iter().any(|&(_, together)| together))
    };
    let mut groups: Vec<_> = releases.chunk_by(|left, right| left.0 == right.0).filter(counts).collect();
    groups.sort_by_key(|group| (!found.engine.is_clean_up(group[0].0), std::cmp::Reverse(group.len())));
    groups.iter().map(|group| group[0].0).collect()
}

fn is_general_clean_up(name: &str) -> bool {
    const GENERAL: &[&str] =
        &["up", "all", "resource", "resources", "buffers", "cuda", "hip", "gpu", "cl", "opencl", "device"];
    crate::naming::words(name)
        .iter()
        .all(|word| crate::naming::suggests_clean_up(word) || GENERAL.contains(&word.as_str()))
}

fn thread_local<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>, life: &Life<'a>, variable: Variable) -> Finding {
    let resource = found.resource(life);
    let message = format!("each thread that exits loses the {} in `{}`", resource.name, variable.name);
    Finding::new(&THREAD_LOCAL_HANDLE, variable.declaration, &variable.name, message)
        .label("one for each thread, and nothing releases what it holds")
        .with(life.view.ops[life.site.op].span, "made here")
        .with(holding.store.span, "stored here")
        .help("lend handles from a shared pool and take them back at thread exit; destroy them there only if nothing can use them later")
        .within(found.engine, life.view.id)
        .costing(resource)
}

/// An object that makes a context, or is named for one or for a device, usually lasts as long as the process.
fn is_per_device<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>) -> bool {
    let Scope::Record(record) = holding.store.owner.scope else { return false };
    let makes_context = |other: &Holding<'_, 'a>| found.resource(other.lives[0]).name.ends_with("context");
    found.ledger.beside(holding).iter().any(|other| makes_context(other))
        || crate::naming::ends_with_word(&found.engine.program.record(record).name, &["device", "context"])
}

/// The destructor releases the record's other handles, and this one is released only by methods that nobody need call.
fn is_left_to_chance(found: &Found, holding: &Holding) -> bool {
    let (engine, store) = (found.engine, holding.store);
    let Some(releaser) = engine.releaser_of(store.owner.scope).filter(|_| !holding.upkeep().destroyed) else {
        return false;
    };
    let members = engine.members(releaser.record);
    let destructor = engine.view(releaser.destructor);
    let is_called = |function| {
        engine.callers(function).is_none_or(|callers| {
            callers.iter().any(|caller| {
                engine.is_clean_up(caller.view.id) && caller.view.function.record.is_some()
                    || caller.view.is_main()
                    || caller.view.record != Some(releaser.record) && caller.view.record.is_some()
            })
        })
    };
    let optional = |release: &OwnerRelease| {
        let name = engine.program.function(release.function).name;
        let refills = || {
            let mut stores = found.survey.lives(release.function).iter().flat_map(|life| &life.stores);
            stores.any(|other| other.owner.scope == store.owner.scope)
        };
        members.contains(&release.function)
            && release.function != releaser.destructor
            && !destructor.calls().any(|(_, call)| name == call.name)
            && (refills()
                || engine.is_clean_up(release.function) && !is_general_clean_up(&name) && !is_called(release.function))
    };
    releaser.field != store.owner.name && holding.final_releases().all(optional)
}
