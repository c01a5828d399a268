//! What an edit does to a large project's findings, judged from the files around it.
//!
//! A check of a few files misses some findings and invents others. So those files are also checked as the last full
//! check saw them, and only the difference between the two small checks is believed.

use std::collections::BTreeSet;
use std::path::Path;

use gpulint_frontend::SourceFile;
use gpulint_ir::{FileId, Language, Program};

use super::session::Settled;
use crate::diagnostic::Diagnostic;
use crate::files::Files;
use crate::fingerprint::{self, Known};
use crate::run::Run;

pub(super) struct Preview {
    /// The paths that it is for.
    pub(super) edited: BTreeSet<String>,
    around: Files,
    /// Found by the small check alone.
    invented: Vec<Known>,
    /// Found by the full check alone.
    missed: Vec<Diagnostic>,
}

impl Preview {
    pub(super) fn new(settled: &Settled, edited: BTreeSet<String>) -> Preview {
        let around = settled.run.copy_of(neighbours(&settled.run, &edited));
        let mut invented = settled.checker.run(around.clone()).diagnostics;
        let mut missed = settled.run.diagnostics.clone();
        fingerprint::subtract(&mut missed, invented.iter().map(Known::of));
        fingerprint::subtract(&mut invented, settled.run.diagnostics.iter().map(Known::of));
        Preview { edited, around, invented: invented.iter().map(Known::of).collect(), missed }
    }

    pub(super) fn run(&self, settled: &Settled, edited: Vec<SourceFile>) -> Run {
        let mut files = self.around.clone();
        edited.into_iter().for_each(|source| files.insert(source));
        let mut run = settled.checker.run(files);
        fingerprint::subtract(&mut run.diagnostics, self.invented.iter().cloned());
        fingerprint::subtract(&mut run.diagnostics, self.missed.iter().map(Known::of));
        run.diagnostics.extend_from_slice(&self.missed);
        run.diagnostics.sort_by(|a, b| a.order().cmp(&b.order()));
        run
    }
}

/// The edited files, the source file that goes with an edited header, the files that their findings mention, and
/// whatever all those include.
fn neighbours(run: &Run, edited: &BTreeSet<String>) -> impl Iterator<Item = FileId> {
    let project = &run.project;
    let stories = run.diagnostics.iter().filter(|found| found.locations().any(|at| edited.contains(&at.source.path)));
    let mentioned = stories.flat_map(Diagnostic::locations).map(|at| &at.source.path);
    let mut seeds: BTreeSet<FileId> = edited.iter().chain(mentioned).filter_map(|path| project.file(path)).collect();
    let includes =
        |file, other| file == other || (project.language(file) == Language::C && project.includes(file, other));
    let stem = |file| Path::new(project.path(file)).file_stem();
    for header in edited.iter().filter_map(|path| project.file(path)) {
        seeds.extend(run.file_ids().filter(|&file| stem(file) == stem(header) && includes(file, header)));
    }
    run.file_ids().filter(move |&file| seeds.iter().any(|&seed| includes(seed, file)))
}
