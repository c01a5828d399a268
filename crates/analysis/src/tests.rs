//! Tests of the layers below the checkers, on functions that the real front end lowers.

mod explorer;
mod path_condition;
mod summaries;

use gpulint_frontend::{Options, Project, SourceFile};
use gpulint_ir::{FileId, Language};

use crate::checkers::Layers;
use crate::driver::Prefilters;
use crate::mir::{AccessPath, Mir};
use crate::models::Models;

/// Runs a test on the function `f` of some C++.
fn with_f<T>(source: &str, test: impl for<'a> FnOnce(Layers<'a>, &'a Mir<'a>) -> T) -> T {
    let models = Box::leak(Box::new(Models::builtin()));
    let file = SourceFile { path: "test.cpp".into(), language: Language::C, text: source.into() };
    let project = Project::new(vec![file], &Options { reserved: models.reserved_names(), ..Options::default() });
    crate::driver::with_layers(&project, models, &Default::default(), Prefilters::On, |layers| {
        test(layers, layers.index.mirs.of(layers.program.functions_named(FileId(0), "f".into())[0]))
    })
}

fn parameter(mir: &Mir, position: usize) -> AccessPath {
    AccessPath::local(mir.body.units[0].params[position])
}
