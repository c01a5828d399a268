//! `mismatched-release`: memory given back to another allocator than the one that it came from.

use gpulint_ir::{Callee, FunctionId, InstrKind, Language, Operand, Span, Value};

use super::{Found, MISMATCHED_RELEASE, described};
use crate::finding::Finding;
use crate::fixes::{ApiCall, Fixer, WrongRelease};
use crate::handles::Life;
use crate::models::{Api, Kind, Position};
use crate::owners::Holding;
use crate::path::Val;
use crate::view::View;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let fixer = &Fixer::new(found.engine.program);
    let mut findings =
        found.each_function(found.acquirers.clone(), |view| in_function(found, fixer, found.survey.lives(view.id)));
    findings.extend(found.each_holding(|holding| in_owner(found, fixer, holding)));
    let releasing = found.using(Language::C, |api| frees_gpu_memory(found, api));
    findings.extend(found.each_function(releasing, |view| host_memory(found, view)));
    findings
}

fn is_wrong(found: &Found, life: &Life, api: Option<&Api>) -> bool {
    !life.site.ambiguous && api.is_some_and(|api| !found.engine.models.suits(api, life.site.resource))
}

fn in_function<'a>(found: &Found<'_, 'a>, fixer: &Fixer, lives: &[Life<'a>]) -> Vec<Finding> {
    let mut findings = Vec::new();
    // One right release among them means that a flag chooses.
    for life in lives.iter().filter(|life| {
        !life.releases.is_empty() && life.releases.iter().all(|release| is_wrong(found, life, release.api))
    }) {
        let symbol = super::leaks::symbol(found, life);
        let alone = |other: &Life| other.site.holder != life.site.holder || other.site.resource == life.site.resource;
        // A variable that is chosen from several may be released the right way for the others.
        let chosen = |release: &crate::fate::Release| {
            let locals = life.view.ops[release.op].inputs().into_iter().filter_map(|input| input.as_local());
            locals.into_iter().any(|local| {
                life.view.definitions[local]
                    .iter()
                    .filter(|instr| !matches!(instr.kind, InstrKind::Assign(_, Value::Use(Operand::Int(0)))))
                    .count()
                    > 1
            })
        };
        if life.releases.iter().any(chosen) || !lives.iter().all(alone) {
            continue;
        }
        findings.extend(life.releases.iter().filter_map(|release| {
            Some(
                mismatch(found, fixer, life, &symbol, (life.view.id, release.span), release.api?)
                    .within(found.engine, life.view.id),
            )
        }));
    }
    findings
}

fn in_owner<'a>(found: &Found<'_, 'a>, fixer: &Fixer, holding: &Holding<'_, 'a>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !found.resource(holding.lives[0]).kind.is_memory() || holding.upkeep().too_common {
        return findings;
    }
    let wrong_for_all = |api| holding.lives.iter().all(|life| is_wrong(found, life, api));
    let releases = || {
        holding
            .upkeep()
            .releases
            .iter()
            .filter(|release| release.certain || release.direct && holding.store.root.is_some())
    };
    let (adopts, never_right) = (holding.adopts(), releases().all(|release| wrong_for_all(release.api)));
    for release in releases() {
        let wrong_here =
            releases().filter(|other| other.function == release.function).all(|other| wrong_for_all(other.api));
        if let Some(api) = release.api.filter(|_| never_right || wrong_here && !adopts) {
            let finding = mismatch(
                found,
                fixer,
                holding.lives[0],
                &holding.store.owner.name,
                (release.function, release.span),
                api,
            );
            // Memory from elsewhere may be what it is for, unless it is this class's own clean-up.
            let own = found.engine.program.function(release.function).record;
            let same_class = own.is_some()
                && own == holding.lives[0].view.function.record
                && holding.adopted_only_outside(found.engine, own);
            findings.push(finding.within(found.engine, release.function).pedantic_if(adopts && !same_class));
        }
    }
    findings
}

fn frees_gpu_memory(found: &Found, api: &Api) -> bool {
    api.releases
        .iter()
        .any(|&(resource, _)| matches!(found.engine.models.resource(resource).kind, Kind::Memory | Kind::PinnedMemory))
}

fn mismatch<'a>(
    found: &Found<'_, 'a>,
    fixer: &Fixer,
    life: &Life<'a>,
    symbol: &str,
    (function, at): (FunctionId, Span),
    api: &Api,
) -> Finding {
    let (text, right) = (found.engine.program.snippet(at), found.release_for(life));
    let used = if text.starts_with("delete") { "delete" } else { api.name.as_str() };
    let message = format!(
        "{} comes from `{}` and is released with `{used}`",
        described(found.resource(life), symbol),
        life.site.origin
    );
    let made = ApiCall { span: life.view.ops[life.site.op].span, name: life.site.origin };
    let mut finding = Finding::new(&MISMATCHED_RELEASE, at, symbol, message)
        .label("released here")
        .with(made.span, "made here")
        .help(format!("use `{}`", fixer.spell(right, made)));
    finding.fix =
        fixer.swap_release(&WrongRelease { function, release: ApiCall { span: at, name: &api.name }, made, right });
    finding
}

/// A local that only ever holds `malloc`'s or `new`'s result, given to a GPU library's release.
fn host_memory<'a>(found: &Found<'_, 'a>, view: &View<'a>) -> Vec<Finding> {
    let judge = |(op, call): (usize, &crate::view::Call<'a>)| {
        let api = call.api.filter(|api| frees_gpu_memory(found, api))?;
        let (_, Position::Argument(position)) = *api.releases.first()? else { return None };
        let Val::Path(path) = call.args.get(position)? else { return None };
        let local = path.as_local().filter(|&local| view.parameter(local).is_none())?;
        // By address or by reference, another function may refill it.
        let refilled = |(other, given): (usize, &crate::view::Call<'a>)| {
            other != op
                && given.args.iter().any(|value| {
                    *value == Val::Address(*path)
                        || given.api.is_none()
                            && *value == Val::Path(*path)
                            && crate::naming::has_stem(given.name, &["alloc"])
                })
        };
        let mut made = None;
        for instr in &view.definitions[local] {
            match &instr.kind {
                InstrKind::Assign(_, Value::Use(Operand::Int(0))) => {}
                InstrKind::Call(call)
                    if matches!(call.callee, Callee::Construct { heap: true, .. })
                        && !found.engine.code(instr.span).starts_with("new(") =>
                {
                    made = Some((instr.span, "new", "delete"))
                }
                InstrKind::Call(call) if matches!(&call.callee, Callee::Named(name) if matches!(name.as_str(), "malloc" | "calloc")) => {
                    made = Some((instr.span, "malloc", "free"))
                }
                _ => return None,
            }
        }
        let (span, allocator, right) = made.filter(|_| !view.calls().any(refilled))?;
        let symbol = view.body.locals[local].name;
        let message = format!("host memory `{symbol}` comes from `{allocator}` and is released with `{}`", api.name);
        let finding = Finding::new(&MISMATCHED_RELEASE, view.ops[op].span, &symbol, message)
            .label("released here")
            .with(span, "made here");
        Some(finding.help(format!("use `{right}`")).within(found.engine, view.id))
    };
    view.calls().filter_map(judge).collect()
}
