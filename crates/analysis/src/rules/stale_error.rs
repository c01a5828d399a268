//! `stale-last-error`: the program gets over a failed runtime call and leaves its error for a later check to find.

use gpulint_ir::{End, FunctionId, Language, Name};

use super::{Found, STALE_LAST_ERROR};
use crate::engine::{Engine, LANGUAGES};
use crate::failures::Sequel;
use crate::finding::Finding;
use crate::fixes::{ApiCall, Fixer, HandledFailure};
use crate::models::{Kind, Returns, Role};
use crate::naming;
use crate::path::Step;
use crate::view::{Call, OpId, Target, View};

/// How many of one function's calls are assumed to fail, each with a walk of its own.
const MAX_FOLLOWED: usize = 2048;

pub(super) fn check(found: &Found) -> Vec<Finding> {
    let engine = found.engine;
    let mut functions = Vec::new();
    for language in LANGUAGES {
        let words = engine
            .models
            .error_slots()
            .flat_map(|slot| ["Success", "Error_t"].map(|word| Name::from(&format!("{slot}{word}"))));
        let words: Vec<Name> = words.collect();
        // A function that leaves all checking to macros recovers from nothing.
        let checks = |id: &FunctionId| {
            let text = engine.code_of(*id);
            words.iter().any(|word| text.contains(word.as_str())) && (language != Language::C || may_call(engine, text))
        };
        functions.extend(found.naming(language, &words).into_iter().filter(checks));
        functions.extend(found.using(language, |api| api.is(Role::FailsRoutinely)));
    }
    functions.extend(&found.acquirers);
    let fixer = Fixer::new(engine.program);
    found.each_function(functions, |view| {
        let calls = view.calls().filter(|(_, call)| is_followed(engine, view, call)).take(MAX_FOLLOWED);
        calls.filter_map(|(op, call)| judge(found, &fixer, view, op, call)).collect()
    })
}

/// Whether C-family text may name a runtime's function, and not only its statuses. A macro may rename one.
fn may_call(engine: &Engine, text: &str) -> bool {
    let callee = |(at, _): (usize, &str)| {
        text[..at].trim_end().rsplit(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').next()
    };
    let is_runtimes = |name: &str| {
        engine.models.error_slot(name).is_some() || naming::has_stem(name, &["gpu", "malloc", "cuda", "hip"])
    };
    text.match_indices('(').filter_map(callee).any(is_runtimes)
}

/// Whether the call may set an error that the function could get over.
fn is_followed<'a>(engine: &Engine<'a>, view: &View<'a>, call: &Call<'a>) -> bool {
    engine.models.error_slot(call.name).is_some()
        && ![Role::SetsNoError, Role::ClearsError, Role::ReadsError].iter().any(|&role| call.is(role))
        && call.returns != Some(Returns::Handle)
        && (call.dest.is_some() || call.is(Role::FailsRoutinely))
        && matches!(engine.target(view, call), Target::Unknown)
}

fn judge<'a>(found: &Found<'_, 'a>, fixer: &Fixer, view: &View<'a>, op: OpId, call: &Call<'a>) -> Option<Finding> {
    let engine = found.engine;
    let slot = engine.models.error_slot(call.name)?;
    let routine = call.is(Role::FailsRoutinely);
    let status =
        call.dest.map(|dest| if call.returns == Some(Returns::Tuple) { dest.then(Step::Index(0)) } else { dest });
    let (sequel, failure, victim) = engine.follow_failure(view, op, status)?;
    let allocates =
        call.api.is_some_and(|api| api.acquires.iter().any(|&(id, _)| engine.models.resource(id).kind != Kind::Handle));
    let branch = failure.noticed.and_then(|(block, _)| {
        if let End::Branch { span, .. } = view.body.blocks[block].end { Some(span) } else { None }
    });
    let written_out = branch.is_some_and(|span| !is_macro_use(&engine.code(span)));
    let fails_in_practice = !call.name.contains("Get") || call.name.contains("PointerGet");
    let cared_for = || fails_in_practice && clears_elsewhere(engine, view);
    // Once the runtime is gone, or never came up, there is nothing to clear.
    let hopeless = branch.is_some_and(|span| {
        naming::has_stem(&engine.code(span), &["unloading", "nodevice", "insufficientdriver", "notready"])
    });
    let serious = match sequel {
        _ if hopeless => false,
        Sequel::FallsBack => true,
        Sequel::Tolerates => written_out,
        // In Python a `try` round it shows that the writer expected a failure, and expected it to raise.
        Sequel::Ignores => {
            call.name.contains("Peer")
                || view.language == Language::Python && view.body.blocks[view.ops[op].block].handler.is_some()
        }
        Sequel::CarriesOn => written_out && (routine || allocates || cared_for()),
        Sequel::Answers => written_out && (routine || call.name.contains("PointerGet") || cared_for()),
        Sequel::PassesOn => false,
    };
    let considered = written_out && sequel != Sequel::Ignores;
    if !(serious || routine || considered) {
        return None;
    }
    let (failing, clear) = (ApiCall { span: view.ops[op].span, name: call.name }, format!("{slot}GetLastError"));
    let cure = if view.language == Language::C {
        format!("(void){}();", fixer.spell(&clear, failing))
    } else {
        format!("{clear}()")
    };
    let symbol =
        status.map(|status| engine.symbol(view, &status)).filter(|name| !name.is_empty()).unwrap_or(call.name.into());
    let mut finding = Finding::new(
        &STALE_LAST_ERROR,
        view.ops[op].span,
        &symbol,
        format!(
            "a failure of `{}` stays set as the last error, and the next check will blame other code for it",
            call.name
        ),
    )
    .label("this can fail")
    .with(branch, "the failure is handled here, and not cleared")
    .with(failure.fallback.map(|op| view.ops[op].span), "this takes over, and its success does not clear it")
    .with(victim, "this check reports the old error")
    .help(format!("call `{cure}` once the failure is handled"));
    finding.fix = failure
        .noticed
        .filter(|_| view.language == Language::C && written_out && sequel != Sequel::PassesOn)
        .and_then(|(branch, handler)| {
            fixer.clear_last_error(&HandledFailure { function: view.id, call: failing, clear: &clear, branch, handler })
        });
    Some(
        finding
            .within(engine, view.id)
            .pedantic_if(!serious || found.is_short_lived(view.id) && sequel > Sequel::Ignores),
    )
}

/// A condition that came from a macro has the macro's use for its text.
fn is_macro_use(text: &str) -> bool {
    let name = text.split('(').next().unwrap_or_default();
    text.ends_with(')')
        && !text.contains(['=', '!'])
        && !name.is_empty()
        && !name.contains("Alloc")
        && !name.contains("alloc")
        || text.contains("CHECK") && !text.contains("Success")
}

/// Whether the file clears the error on purpose somewhere, which shows that its writers want it clean.
fn clears_elsewhere<'a>(engine: &Engine<'a>, view: &View<'a>) -> bool {
    let words: Vec<Name> = engine.models.error_slots().map(|slot| Name::from(&format!("{slot}GetLastError"))).collect();
    let users = engine.naming_within(view.language, &words, &|file| file == view.file());
    users
        .into_iter()
        .any(|user| engine.view(user).calls().any(|(_, call)| call.is(Role::ClearsError) && call.dest.is_none()))
}
