//! Work that a full run's rules will need, done while a thread would be idle. It changes no answer.

use gpulint_ir::FunctionId;

use super::{copyable, enumeration};
use crate::engine::{Engine, LANGUAGES};
use crate::survey::Survey;

pub(crate) fn reading_ahead<T: Default + Send>(engine: &Engine, survey: &Survey, work: impl FnOnce() -> T + Send) -> T {
    let mut result = T::default();
    // Jobs from outside the pool start in order, and only on a thread that finds nothing to steal.
    rayon::in_place_scope(|scope| {
        scope.spawn(|_| result = work());
        scope.spawn(|_| drop(enumeration::listings(engine)));
        for search in LANGUAGES.map(|language| engine.releasing(language)) {
            for file in search.files() {
                let read =
                    move || engine.each(&engine.functions_in(search, file), |_| file, |&id| releasing(engine, id));
                scope.spawn(move |_| drop(engine.attempt(file, read)));
            }
        }
        for file in survey.direct_files() {
            let read = move || engine.each(&survey.direct_in(file), |_| file, |&id| vec![engine.view(id)]);
            scope.spawn(move |_| drop(engine.attempt(file, read)));
        }
    });
    result
}

fn releasing(engine: &Engine, id: FunctionId) -> Vec<()> {
    engine.view(id);
    if let Some(releaser) = engine.record_of_function(id).and_then(|record| engine.releaser(record)) {
        copyable::first_copy(engine, releaser.record);
        engine.instances(releaser.record);
    }
    Vec::new()
}
