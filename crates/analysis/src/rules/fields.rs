//! Owners that never release: `unreleased-field` and `thread-local-handle`.

use gpulint_ir::{FunctionId, FunctionKind, Language, Storage};

use super::{Found, THREAD_LOCAL_HANDLE, UNRELEASED_FIELD, described};
use crate::finding::Finding;
use crate::handles::Life;
use crate::holders::{Scope, Variable};
use crate::owners::Holding;

/// With more fields of one kind missed than this, it is one decision and gets one finding.
const MAX_ALIKE: usize = 6;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let mut judged = found.engine.each(
        &found.holdings,
        |holding| holding.store.function.file,
        |holding| {
            let alike = (holding.store.owner.scope, holding.store.function.file, holding.lives[0].site.resource);
            judge(found, holding).map(|finding| (alike, finding)).into_iter().collect()
        },
    );
    judged.sort_by_key(|(alike, finding)| (*alike, finding.pedantic, finding.span));
    let mut findings = Vec::new();
    for group in judged.chunk_by(|left, right| {
        left.0 == right.0 && left.1.pedantic == right.1.pedantic && left.1.rule.name == right.1.rule.name
    }) {
        let mut all = group.iter().map(|(_, finding)| finding.clone());
        if group.len() > MAX_ALIKE && matches!(group[0].0.0, Scope::Record(_)) {
            findings.extend(all.next().map(|first| {
                let message = format!("{}, and neither are {} more like it", first.message, group.len() - 1);
                all.by_ref().take(MAX_ALIKE).fold(Finding { message, ..first }, |finding, other| {
                    finding.with(other.span, format!("nor is `{}`", other.symbol))
                })
            }));
        } else {
            findings.extend(all);
        }
    }
    findings
}

fn judge<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>) -> Option<Finding> {
    let (engine, store) = (found.engine, holding.store);
    if holding.is_released() || holding.upkeep.too_common {
        return None;
    }
    // A handle left with several owners needs only one of them to release it, and is told under the first.
    let answers_for = |life: &&&Life<'a>| {
        let others = found.holdings.iter().filter(|other| other.lives.iter().any(|known| std::ptr::eq(*known, **life)));
        life.stores[0].owner == store.owner
            && others
                .filter(|other| other.store.owner != store.owner)
                .all(|other| !other.is_released() && other.upkeep.escapes.is_empty())
    };
    let life = *holding.lives.iter().filter(answers_for).min_by_key(|life| life.view.is_main())?;
    let siblings = sibling_clean_ups(found, holding);
    // Where its neighbours are released by hand, only that place or the acquirer could have passed it to an owner.
    let matters =
        |function: &FunctionId| siblings.is_empty() || siblings.contains(function) || engine.is_clean_up(*function);
    if holding.upkeep.escapes.iter().any(matters) {
        return None;
    }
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
        return Some(thread_local(found, holding, life, variable));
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
    let evidence = !siblings.is_empty() || !holding.upkeep.touched_by.is_empty();
    let resource = found.resource(life);
    let bounded =
        store.root.is_some() || instances.iter().any(|instance| instance.single) || resource.name.ends_with("context");
    let known = matches!(store.owner.scope, Scope::Record(_));
    let symbol = if store.owner.name.starts_with(|first: char| first.is_ascii_digit()) {
        super::leaks::symbol(found, life)
    } else {
        store.owner.name
    };
    let what = described(resource, &symbol);
    let clean_up = siblings.iter().chain(&holding.upkeep.touched_by).chain(&own_clean_ups).next().copied();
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
    for &function in holding.upkeep.touched_by.iter().chain(&own_clean_ups).take(4) {
        finding = finding.with(found.name_span(function), "this does not release it");
    }
    for other in holding.lives.iter().take(6) {
        finding = finding.with(other.view.ops[other.site.op].span, "also made here");
    }
    let harmless = life.view.is_main() || !evidence && (bounded || !known);
    Some(finding.within(engine, life.view.id).costing(resource).pedantic_if(harmless).doubtful_if(!evidence))
}

/// The functions that release other handles of the same record, or ones made by the same function.
fn sibling_clean_ups<'a>(found: &Found<'_, 'a>, holding: &Holding<'_, 'a>) -> Vec<FunctionId> {
    let store = holding.store;
    let related = |other: &&Holding| match store.owner.scope {
        Scope::Record(_) | Scope::File(_) => other.store.owner.scope == store.owner.scope,
        Scope::Function(..) => false,
        Scope::Unknown => other.store.function == store.function && other.store.root.is_some() == store.root.is_some(),
    };
    let releases =
        found.holdings.iter().filter(related).flat_map(Holding::final_releases).filter(|release| release.direct);
    let mut functions: Vec<FunctionId> = releases.map(|release| release.function).collect();
    functions.sort_by_key(|&function| (!found.engine.is_clean_up(function), function));
    functions.dedup();
    // A function that frees one buffer after use says nothing about the others.
    let counted =
        |function: &FunctionId| found.engine.is_clean_up(*function) || matches!(store.owner.scope, Scope::Record(_));
    functions.retain(counted);
    functions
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
