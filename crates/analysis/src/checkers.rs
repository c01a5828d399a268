//! The checkers. Each reads what the layers above found, and yields [`Defect`]s for the rules to word.

mod advice;
mod aftermath;
mod allocator_pairs;
mod assignments;
mod at_exit;
mod caches;
mod closed;
mod concurrency;
mod copies;
pub(crate) mod defect;
mod early_close;
mod emptied;
mod enumeration;
mod fields;
mod finalisers;
mod harm;
mod heap_objects;
mod hooks;
mod immortal;
mod in_flight;
mod kept_for_life;
mod last_error;
mod lazy_init;
mod leaks;
mod local_objects;
mod mismatch;
mod misuse;
mod moves;
mod null_release;
mod parents;
mod parts;
mod pool_size;
mod programs;
mod queues;
mod raw_pointers;
mod refill;
mod registrations;
mod shared_handles;
mod singletons;
mod stream_caches;
mod switched_off;
mod tensors;
mod thread_exit;
mod unreached;
mod unrestored;

use gpulint_ir::{Language, Name, Program, RecordId};

use defect::Defect;
pub(crate) use enumeration::check as in_listings;
pub(crate) use tensors::TensorUsers;
pub(crate) use unreached::by_provenance;

use crate::index::{Index, Search};
use crate::mir::Mir;
use crate::models::{Models, Role};
use crate::ownership::{Deallocators, Holding, Lives, Owners, Raii, Statics};
use crate::queued::Queued;
use crate::resolve::Resolver;
use crate::summary::Summaries;

/// The layers that a checker may ask.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    pub(crate) program: &'a dyn Program,
    pub(crate) models: &'static Models,
    pub(crate) resolver: &'a Resolver<'a>,
    pub(crate) index: &'a Index<'a>,
    pub(crate) summaries: &'a Summaries<'a>,
    pub(crate) deallocators: &'a Deallocators<'a>,
    pub(crate) lives: &'a Lives<'a>,
    pub(crate) owners: &'a Owners<'a>,
    pub(crate) raii: &'a Raii<'a>,
    pub(crate) statics: &'a Statics<'a>,
    pub(crate) queued: &'a Queued<'a>,
}

/// The functions to judge, besides those that acquire or release.
pub(crate) fn candidates(layers: Layers, language: Language) -> Search {
    let roles =
        [Role::FailsRoutinely, Role::DeviceSize, Role::MakesQueue, Role::Closes, Role::AddsHook, Role::CachesByStream];
    let is_wanted = |api: &crate::models::Api| {
        roles.iter().any(|&role| api.is(role))
            || language == Language::Rust && api.is(Role::Takes)
            || language != Language::C
                && [Role::GpuObject, Role::MayBeRefused, Role::TakesOrdinal].iter().any(|&role| api.is(role))
    };
    let statuses: Vec<Name> = last_error::status_words(layers.models).collect();
    layers.index.using(language, is_wanted).and(layers.index.candidates(language, &statuses))
}

/// Where two checkers speak of one handle at one place, the earlier in these lists is the more specific.
pub(crate) fn in_function<'a>(layers: Layers<'a>, mir: &'a Mir<'a>) -> Vec<Defect<'a>> {
    let checks = [
        mismatch::in_function,
        misuse::check,
        parents::check,
        closed::check,
        raw_pointers::check,
        caches::check,
        leaks::check,
        refill::check,
        registrations::check,
        allocator_pairs::check,
        null_release::check,
        last_error::check,
        pool_size::check,
        queues::check,
        stream_caches::check,
        hooks::check,
        in_flight::check,
        unrestored::check,
    ];
    checks.into_iter().flat_map(|check| check(layers, mir)).map(|it| kept_for_life::judged(layers, mir, it)).collect()
}

pub(crate) fn in_holding<'a>(layers: Layers<'a>, holding: &'a Holding<'a>) -> Vec<Defect<'a>> {
    let checks = [
        mismatch::in_holding,
        shared_handles::check,
        finalisers::check,
        fields::check,
        parts::check,
        emptied::in_holding,
        lazy_init::check,
    ];
    checks.into_iter().flat_map(|check| check(layers, holding)).collect()
}

pub(crate) fn in_record<'a>(layers: Layers<'a>, record: RecordId) -> Vec<Defect<'a>> {
    let Some(owner) = &layers.raii.of(record) else { return local_objects::check(layers, record) };
    let checks = [
        moves::check,
        early_close::check,
        emptied::in_record,
        assignments::check,
        caches::in_record,
        thread_exit::check,
        thread_exit::never_deleted,
        at_exit::check,
        copies::check,
        heap_objects::check,
    ];
    checks.into_iter().flat_map(|check| check(layers, owner)).collect()
}
