//! Builds the layers, chooses what to judge, and gathers the findings.

mod affected;
mod cache;
mod choose;
mod describe;
mod disowned;
mod fate;
mod fit;
mod inventory;
mod links;
mod unfollowed;
mod wrappers;

use std::collections::BTreeSet;

use gpulint_ir::{FileId, FunctionId, Language, Program, Span};

use affected::{Affected, Subject};
pub use cache::Cache;
use cache::Kept;
pub use inventory::{Fate, Handle};
use links::Link;

use crate::checkers::{self, Layers};
use crate::finding::Finding;
use crate::fixes::Fixer;
use crate::index::Index;
use crate::mir::{Mirs, OpKind};
use crate::models::Models;
use crate::ownership::{Deallocators, Life, Lives, Owners, Raii, Statics};
use crate::parallel::Tasks;
use crate::queued::Queued;
use crate::resolve::{LANGUAGES, Resolver};
use crate::summary::Summaries;

/// With more files than this, working out what each affects costs more than judging everything.
const MAX_FOCUS: usize = 64;

#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// Every acquisition in the files asked about, in the order of the source.
    pub handles: Vec<Handle>,
    /// In the order of their functions, wherever those are.
    pub bounds: Vec<BoundHit>,
    pub stats: Stats,
    /// Files in which the analysis itself failed, with the reason.
    pub failures: Vec<(FileId, String)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub functions_analysed: usize,
    pub unknown_instructions: usize,
}

/// A function in which the analysis cut its work short.
#[derive(Clone, Debug)]
pub struct BoundHit {
    /// The function's name.
    pub span: Span,
    pub function: String,
    /// What there was too much of.
    pub bound: &'static str,
}

/// Off, every function is read. That is slow, and gives the same findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefilters {
    On,
    Off,
}

/// How much a report tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// It has no handles and no stats, which take a look at every function that acquires.
    Findings,
    Everything,
}

/// Runs every rule over the program.
///
/// With a `focus`, the findings are those of the whole program that lie in, or mention, one of those files, and all
/// the others that lie in the same files as these, and any that a handle of those files refers to.
pub fn check(
    program: &dyn Program,
    models: &'static Models,
    focus: Option<&[FileId]>,
    prefilters: Prefilters,
) -> Report {
    let (kept, languages) = (Kept::default(), languages_of(program, focus));
    with_layers(program, models, &kept, prefilters, |layers| run(layers, &kept, &languages, focus, Detail::Everything))
}

fn languages_of(program: &dyn Program, focus: Option<&[FileId]>) -> Vec<Language> {
    let is_wanted =
        |&language: &Language| focus.is_none_or(|files| files.iter().any(|&it| program.language(it) == language));
    LANGUAGES.into_iter().filter(is_wanted).collect()
}

fn run(layers: Layers, kept: &Kept, languages: &[Language], focus: Option<&[FileId]>, detail: Detail) -> Report {
    find_wrappers(layers, kept, languages);
    let (affected, fixer) = (Affected::new(layers, languages, &kept.touched), Fixer::new(layers.program));
    Run { layers, kept, languages, affected, fixer }.report(focus, detail)
}

/// Each function's MIR, its summary and the lives of its handles, as text.
pub fn describe(program: &dyn Program, models: &'static Models, functions: &[FunctionId]) -> Vec<String> {
    let kept = Kept::default();
    with_layers(program, models, &kept, Prefilters::On, |layers| {
        find_wrappers(layers, &kept, &LANGUAGES);
        functions.iter().map(|&id| describe::function(layers, id)).collect()
    })
}

/// The layers borrow from each other, so they live on this frame.
pub(crate) fn with_layers<T>(
    program: &dyn Program,
    models: &'static Models,
    kept: &Kept,
    prefilters: Prefilters,
    work: impl FnOnce(Layers) -> T,
) -> T {
    let tasks = Tasks::default();
    let resolver = Resolver::new(program, models);
    let mirs = Mirs::new(&resolver);
    let index = Index::new(&mirs, &tasks, &kept.stages, &kept.watched, prefilters == Prefilters::On);
    let summaries = Summaries::new(&index, &kept.summaries);
    let deallocators = Deallocators::new(&summaries);
    let lives = Lives::new(&summaries, &deallocators, &kept.lives);
    let (owners, raii, statics) =
        (Owners::new(&summaries, &lives, &kept.owners), Raii::new(&summaries), Statics::new(&index));
    let queued = Queued::new(&summaries, &lives, &owners, &kept.work);
    let layers = Layers {
        program,
        models,
        resolver: &resolver,
        index: &index,
        summaries: &summaries,
        deallocators: &deallocators,
        lives: &lives,
        owners: &owners,
        raii: &raii,
        statics: &statics,
        queued: &queued,
    };
    work(layers)
}

/// This comes before any question about handles or queued work.
fn find_wrappers(layers: Layers, kept: &Kept, languages: &[Language]) {
    languages.iter().for_each(|&language| kept.stages.restart(language));
    layers.deallocators.find(languages, &kept.deallocators);
    kept.drop_readers(layers.lives.revisit_makers());
    layers.lives.find_wrappers(languages);
    kept.drop_readers([layers.lives.revisit(), layers.owners.revisit()].concat());
    layers.queued.find_wrappers(languages);
}

struct Run<'r, 'a> {
    layers: Layers<'a>,
    kept: &'r Kept,
    languages: &'r [Language],
    affected: Affected<'r, 'a>,
    fixer: Fixer<'a>,
}

impl Run<'_, '_> {
    fn report(&self, focus: Option<&[FileId]>, detail: Detail) -> Report {
        let mut files: Option<BTreeSet<FileId>> = focus.map(|files| files.iter().copied().collect());
        let (mut findings, mut links, functions) = self.judge(files.as_ref());
        if let Some(files) = &mut files {
            // Which of two findings at one place is kept, and how each is numbered, depends on the rest of its file.
            let mentions =
                |finding: &&Finding| finding.related.iter().any(|related| files.contains(&related.span.file));
            let homes: BTreeSet<FileId> = findings.iter().filter(mentions).map(|finding| finding.span.file).collect();
            let is_partial = files.len() <= MAX_FOCUS && !homes.is_subset(files);
            files.extend(homes);
            if is_partial {
                (findings, links, _) = self.judge(Some(files));
            }
        }
        let mut findings = choose::one_at_each_place(findings);
        let is_wanted = |finding: &Finding| files.as_ref().is_none_or(|files| files.contains(&finding.span.file));
        let (handles, stats) = if detail == Detail::Everything {
            let handles = inventory::take(self.layers, self.languages, focus, &mut findings, &links, is_wanted);
            (handles, self.stats(&functions))
        } else {
            findings.retain(is_wanted);
            Default::default()
        };
        let resolver = self.layers.resolver;
        let hit = |(id, bound)| BoundHit { span: resolver.name_span(id), function: resolver.qualified_name(id), bound };
        let bounds = resolver.bounds.take().into_iter().map(hit).collect();
        Report { findings, handles, bounds, stats, failures: self.layers.index.tasks.take_failures() }
    }

    /// It also gives the functions that it has judged.
    fn judge(&self, focus: Option<&BTreeSet<FileId>>) -> (Vec<Finding>, Vec<Link>, Vec<FunctionId>) {
        let (layers, focus) = (self.layers, focus.filter(|files| files.len() <= MAX_FOCUS));
        let functions: Vec<FunctionId> = self.languages.iter().flat_map(|&it| self.functions(it, focus)).collect();
        let judge = |subject: &Subject| {
            let defects: Vec<_> = match *subject {
                Subject::Function(id) => checkers::in_function(layers, layers.index.mirs.of(id)),
                Subject::Group(group) => {
                    layers.owners.of(group).iter().flat_map(|it| checkers::in_holding(layers, it)).collect()
                }
                Subject::Record(record) => checkers::in_record(layers, record),
                Subject::Listings(language) => checkers::in_listings(layers, language),
            };
            let defects = Vec::from_iter(defects.into_iter().map(|it| checkers::by_provenance(layers, it)));
            let links = links::of(&defects);
            (choose::worded(defects, &self.fixer), links)
        };
        let verdict = |subject: &Subject| {
            let stage = self.kept.stages.current(subject.language(layers.program));
            let (findings, links) = self.kept.verdicts.get((stage, *subject), || judge(subject));
            vec![(Vec::from_iter(findings.into_iter().filter_map(|it| self.affected.confine(*subject, it))), links)]
        };
        let mut subjects: Vec<Subject> = functions.iter().map(|&id| Subject::Function(id)).collect();
        subjects.extend(self.affected.others(focus));
        let (findings, links): (Vec<_>, Vec<_>) =
            layers.index.tasks.each(&subjects, Subject::file, verdict).into_iter().unzip();
        (findings.into_iter().flatten().collect(), links.into_iter().flatten().collect(), functions)
    }

    /// The functions that may have a defect of their own, in order.
    fn functions(&self, language: Language, focus: Option<&BTreeSet<FileId>>) -> Vec<FunctionId> {
        let (layers, others) = (self.layers, checkers::candidates(self.layers, language));
        let tensors = checkers::TensorUsers::new(layers, language);
        let mut files = BTreeSet::from_iter(layers.lives.files(language).chain(others.files()).chain(tensors.files()));
        let streams = layers.queued.candidates(language);
        files.extend(
            layers.queued.files().chain(streams.files()).filter(|&file| layers.program.language(file) == language),
        );
        files.retain(|file| focus.is_none_or(|focus| focus.contains(file)));
        layers.index.tasks.each(
            &Vec::from_iter(files),
            |&file| file,
            |&file| {
                let mut functions = BTreeSet::from_iter(layers.index.functions_in(&others, file));
                functions.extend(tensors.functions_in(layers, file));
                functions.extend(layers.lives.acquirers_in(file));
                functions.extend(layers.deallocators.releasers_in(file));
                functions.extend(layers.queued.users_in(file).chain(layers.queued.candidates_in(&streams, file)));
                functions.into_iter().collect()
            },
        )
    }

    fn stats(&self, functions: &[FunctionId]) -> Stats {
        let each = |&id: &FunctionId| {
            let unknown = |life: &&Life| life.mir.ops.iter().filter(|op| matches!(op.kind, OpKind::Unknown(_))).count();
            Vec::from_iter(self.layers.lives.of(id).first().map(unknown))
        };
        let all = self.layers.index.tasks.each(functions, |id| id.file, each);
        Stats { functions_analysed: all.len(), unknown_instructions: all.iter().sum() }
    }
}
