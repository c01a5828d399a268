//! A field that its owner's clean-up misses.

use gpulint_ir::Language;

use super::wording::{Wording, rule};
use crate::checkers::defect::{Field, Keeper};
use crate::finding::Finding;

rule!("unreleased-field", Warning, "A field that its owner's clean-up misses");

pub(super) fn word(wording: &Wording, fact: &Field) -> Finding {
    let (handle, symbol) = (wording.handle(), wording.defect.symbol);
    match fact {
        &Field::Missed { stored, keeper: Keeper::Cell, .. } => wording
            .leak(&RULE, format!("{handle} is never released, and each run of its cell makes another"))
            .label("made here")
            .with(stored, "stored here")
            .help(format!("call `{}` on it once it has been used", wording.release())),
        &Field::Missed { stored, keeper: Keeper::DeadFinaliser(finaliser), .. } => wording
            .leak(
                &RULE,
                format!("{handle} is left to `__del__`, which Cython before version 3 never calls on a `cdef class`"),
            )
            .label("made here")
            .with(stored, "stored here")
            .with(finaliser, "nothing in the project asks for a Cython that calls this")
            .help("release it in `__dealloc__`, or require `Cython>=3` to build"),
        Field::Missed { stored, siblings, clean_ups, also_made, keeper, has_many } => {
            let new_clean_up = match keeper {
                Keeper::Cython => "`__dealloc__`, or in `__del__` if the class is no `cdef class`",
                _ => new_clean_up(wording.defect.language),
            };
            let what = if *has_many { "each element" } else { "it" };
            let (message, place) = match siblings.iter().chain(clean_ups).next() {
                Some((name, _)) => (format!("{handle} is not released by `{name}`"), format!("`{name}`")),
                None => (format!("{handle} is kept and never released"), new_clean_up.into()),
            };
            wording
                .leak(&RULE, message)
                .label("made here")
                .with(*stored, "stored here")
                .with_each(siblings.iter().map(|it| it.1), "this releases its neighbours, and misses it")
                .with_each(clean_ups.iter().map(|it| it.1), "this does not release it")
                .with_each(also_made.iter().copied(), "also made here")
                .help(format!("call `{}` on {what} in {place}", wording.release()))
        }
        &Field::Orphaned { freed, released } => wording
            .leak(&RULE, format!("{handle} is not released on every path that frees its object"))
            .label("made here")
            .with(freed, "the object is freed here, with the handle still in it")
            .with(released, "another path releases it here")
            .help(format!("call `{}` before the object is freed", wording.release())),
        &Field::Emptied { released } => wording
            .finding(&RULE, format!("`{symbol}` is emptied without releasing what it holds"))
            .label("the handle is lost here")
            .with(released, "elsewhere it is released like this")
            .help("release it first"),
        &Field::ReleasedWhenEmpty { emptied } => wording
            .finding(&RULE, format!("`{symbol}` is emptied before it is released, so its handle leaks"))
            .label("this is given null")
            .with(emptied, "emptied here")
            .help("release the value that was taken out of the field"),
        &Field::ReleasedOnlyIfNull { tested } => wording
            .finding(&RULE, format!("`{symbol}` is released only when it is null, so its handle leaks"))
            .label("this is given null")
            .with(tested, "this test is the wrong way round")
            .help("invert the test"),
        &Field::NeverDropped { wrapped } => wording
            .finding(&RULE, format!("`{symbol}` is a `ManuallyDrop` that is never dropped"))
            .label("made here")
            .with(wrapped, "this keeps it from being dropped with its struct")
            .help("call `ManuallyDrop::drop` on it in the struct's `drop`"),
        &Field::Forgotten { declared } => wording
            .finding(&RULE, format!("forgetting `self` also forgets `{symbol}`, which is then never released"))
            .label("no field is dropped")
            .with(declared, "this owns a resource of its own")
            .help("wrap `self` in `ManuallyDrop` and drop the other fields in place"),
    }
}

fn new_clean_up(language: Language) -> &'static str {
    match language {
        Language::C => "a destroy function, or in a destructor once the type cannot be copied",
        Language::Python => "`close`, `__del__` or a `weakref.finalize`",
        Language::Rust => "a `Drop` implementation",
    }
}
