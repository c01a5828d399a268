//! Handles that a function loses: `unreleased-handle`, `leak-on-early-exit`, `overwritten-handle` and
//! `unreceived-message`.

use gpulint_ir::{Language, Name};

use super::{Found, LEAK_ON_EARLY_EXIT, OVERWRITTEN_HANDLE, UNRECEIVED_MESSAGE, UNRELEASED_HANDLE, described};
use crate::fate::DEPTH;
use crate::finding::Finding;
use crate::handles::{Cause, Life, Loss};
use crate::models::{Api, Kind, Role};

/// With more handles than this lost to failures, a function needs one new way to clean up and gets one finding.
const MAX_ALIKE: usize = 4;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    found.each_function(found.acquirers.clone(), |view| {
        let (mut findings, mut on_failure) = (Vec::new(), Vec::new());
        for life in found.survey.lives(view.id) {
            let fails = life.loss.is_some_and(|loss| loss.cause == Cause::FailureExit);
            let group = if fails { &mut on_failure } else { &mut findings };
            group.extend(life.loss.map(|loss| lost(found, life, loss)).or_else(|| unprotected(found, life)));
        }
        on_failure.sort_by_key(|finding| finding.span);
        let limit = if on_failure.first().is_some_and(|first| first.pedantic) { usize::MAX } else { MAX_ALIKE };
        findings.extend(super::folded(on_failure, limit));
        findings
    })
}

/// The variable that the handle goes into, past any temporaries.
pub(super) fn symbol<'a>(found: &Found<'_, 'a>, life: &Life<'a>) -> Name {
    let (engine, view) = (found.engine, &life.view);
    let Some(holder) = life.site.holder else { return Name::default() };
    let own = engine.symbol(view, &holder);
    if !own.is_empty() {
        return own;
    }
    let later: Vec<usize> = (life.site.op + 1..view.ops.len().min(life.site.op + 12)).collect();
    let copies = engine.scan(view, &later, &holder, found.resource(life).kind.into(), DEPTH).copies;
    copies.iter().map(|copy| engine.symbol(view, copy)).find(|name| !name.is_empty()).unwrap_or_default()
}

fn owning_advice(language: Language) -> &'static str {
    match language {
        Language::C => {
            "give it to an owner, such as a `std::unique_ptr` with a deleter, or leave through one clean-up label"
        }
        Language::Python => "release it in a `finally` block",
        Language::Rust => "wrap it in a type whose `Drop` releases it before anything can fail",
    }
}

fn lost<'a>(found: &Found<'_, 'a>, life: &Life<'a>, loss: Loss) -> Finding {
    let (view, resource, symbol) = (&life.view, found.resource(life), symbol(found, life));
    let (what, release, made) = (described(resource, &symbol), found.release_for(life), view.ops[life.site.op].span);
    let finding = match loss.cause {
        _ if resource.kind == Kind::Message => Finding::new(
            &UNRECEIVED_MESSAGE,
            made,
            &symbol,
            format!("{what} is taken by the probe and may never be received"),
        )
        .label("taken from the queue here")
        .with(loss.branch, "this branch skips the receive")
        .with(loss.at, format!("lost here: {}", loss.how))
        .help(format!("pass it to `{release}` on every path, with a short buffer if it is unwanted")),
        Cause::Never => Finding::new(&UNRELEASED_HANDLE, made, &symbol, format!("{what} is never released"))
            .label("made here")
            .with(loss.at, format!("lost here: {}", loss.how))
            .help(format!("call `{release}` when it is no longer needed")),
        Cause::Overwritten(again) | Cause::MaybeOverwritten(again) => Finding::new(
            &OVERWRITTEN_HANDLE,
            view.ops[again].span,
            &symbol,
            format!("{what} is acquired again while the earlier one is live"),
        )
        .label(if again == life.site.op { "each round overwrites the one before" } else { "overwritten here" })
        .with(made, "the earlier one is made here")
        .with(life.releases.first().map(|release| release.span), "only the last one is released here")
        .help(format!("call `{release}` first, or reuse the one that is there")),
        cause => {
            let when = match cause {
                Cause::FailureExit => "when a later call fails",
                Cause::UnseenException => "when an exception is caught",
                Cause::EarlyExit => "on an early exit",
                _ => "on some paths",
            };
            Finding::new(&LEAK_ON_EARLY_EXIT, made, &symbol, format!("{what} leaks {when}"))
                .label("made here")
                .with(loss.branch, "the paths part here")
                .with(loss.at, format!("lost here: {}", loss.how))
                .with(life.releases.last().map(|release| release.span), "other paths release it here")
                .help(format!("call `{release}` on that path too, or {}", owning_advice(view.language)))
        }
    };
    let harmless = match loss.cause {
        Cause::Never | Cause::Overwritten(_) | Cause::MainPath => false,
        // An error that stops the exchange leaves one message, not a backlog.
        Cause::FailureExit if resource.kind == Kind::Message => true,
        // A test or sample that gives up is about to exit.
        Cause::EarlyExit | Cause::FailureExit => found.is_short_lived(view.id),
        Cause::Guarded | Cause::MaybeOverwritten(_) | Cause::UnseenException => true,
    };
    // An allocator of host memory that only sometimes pins it is no GPU resource.
    let harmless = harmless || life.site.ambiguous && resource.kind == Kind::PinnedMemory;
    // The handle of mapped memory can be asked for again by address, and released then.
    let retrieves = |api: &Api| api.is(Role::Retains) && api.acquires.iter().any(|&(id, _)| id == life.site.resource);
    let harmless = harmless
        || resource.counted && loss.cause == Cause::Never && !found.engine.using(view.language, retrieves).is_empty();
    let grows = matches!(loss.cause, Cause::Overwritten(_));
    let signature = gpulint_ir::Span { end: view.function.name_span.start, ..view.function.span };
    // What a kernel makes goes when its grid does, and tests drop requests to see what the library does.
    let once = view.is_main() && view.unit_of(life.site.op) == 0 && !grows
        || found.engine.code(signature).contains("__global__")
        || matches!(resource.kind, Kind::Request | Kind::Message)
            && (view.function.is_test
                || crate::naming::has_word(found.engine.program.path(view.file()), &["test", "tests"]));
    finding
        .within(found.engine, view.id)
        .costing(resource)
        .pedantic_if(harmless || once)
        .doubtful_if(life.doubtful || loss.cause >= Cause::Guarded)
}

/// In Python any call may raise, so a release that no `finally` protects can be skipped.
fn unprotected<'a>(found: &Found<'_, 'a>, life: &Life<'a>) -> Option<Finding> {
    let view = &life.view;
    let release = life
        .releases
        .first()
        .filter(|release| view.language == Language::Python && !release.deferred && !life.handed_on)?;
    let between = view.ops.get(life.site.op + 1..release.op)?;
    let risky = between.iter().find(|op| {
        view.body.blocks[op.block].handler.is_none()
            && op.span.start > view.ops[life.site.op].span.end
            && op.call().is_some_and(|call| call.api.is_none())
    })?;
    let (resource, symbol) = (found.resource(life), symbol(found, life));
    let message = format!("{} leaks if a later call raises", described(resource, &symbol));
    let finding = Finding::new(&LEAK_ON_EARLY_EXIT, view.ops[life.site.op].span, &symbol, message)
        .label("made here")
        .with(risky.span, "this may raise")
        .with(release.span, "released here otherwise")
        .help(owning_advice(view.language));
    Some(finding.within(found.engine, view.id).costing(resource).pedantic_if(true))
}
