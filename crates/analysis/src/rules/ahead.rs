//! Work that a full run's rules will need, done while a thread would be idle. It changes no answer.

use std::sync::OnceLock;

use gpulint_ir::{FileId, FunctionId};

use super::{copyable, enumeration};
use crate::engine::{Engine, LANGUAGES};
use crate::search::Search;
use crate::survey::Survey;

type Read = fn(&Engine, FunctionId);

pub(crate) fn reading_ahead<T: Default + Send + Sync>(
    engine: &Engine,
    survey: &Survey,
    work: impl FnOnce() -> T + Send,
) -> T {
    let result = OnceLock::new();
    let is_wanted = || result.get().is_none();
    let read_file = &|search: &Search, file: FileId, read: Read| {
        let all = || engine.each(&engine.functions_in(search, file), |&id| vec![read(engine, id)]);
        is_wanted().then(|| engine.attempt(file, all));
    };
    // Jobs from outside the pool start in order, and only on a thread that finds nothing to steal.
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| drop(result.set(work())));
        scope.spawn(|_| drop(is_wanted().then(|| enumeration::listings(engine))));
        let releases = LANGUAGES.into_iter().map(|language| (engine.releasing(language), releasing as Read));
        let acquisitions = LANGUAGES.into_iter().map(|language| (survey.direct(language), view as Read));
        for (search, read) in releases.chain(acquisitions) {
            search.files().for_each(|file| scope.spawn(move |_| read_file(search, file, read)));
        }
    });
    result.into_inner().unwrap_or_default()
}

fn view(engine: &Engine, id: FunctionId) {
    engine.view(id);
}

fn releasing(engine: &Engine, id: FunctionId) {
    engine.view(id);
    if let Some(releaser) = engine.record_of_function(id).and_then(|record| engine.releaser(record)) {
        copyable::first_copy(engine, releaser.record);
        engine.instances(releaser.record);
    }
}
