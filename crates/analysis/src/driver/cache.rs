//! What one check of a project leaves for the next: every summary and verdict whose reads have not changed.

use gpulint_ir::{Extent, FileId, Language, Program};

use super::affected::{Subject, Touched};
use super::links::Link;
use super::{Detail, Prefilters, Report, check, languages_of, run, with_layers};
use crate::db::{Fingerprint, Input, Memo, Revision, fingerprint};
use crate::finding::Finding;
use crate::index::{KeptWrappers, Stage, Stages};
use crate::mir::Mirs;
use crate::models::Models;
use crate::ownership::{Entry, KeptLives, KeptOwners};
use crate::queued::KeptWork;
use crate::recorder::{Log, Recorder, Watched};
use crate::resolve::LANGUAGES;
use crate::summary::KeptSummaries;

/// The tables whose answers borrow nothing from the program, and so can outlast an edit of it.
#[derive(Default)]
pub(crate) struct Kept {
    pub(super) watched: Watched,
    pub(super) stages: Stages,
    pub(super) summaries: KeptSummaries,
    pub(super) deallocators: KeptWrappers<Entry>,
    pub(super) lives: KeptLives,
    pub(super) work: KeptWork,
    pub(super) owners: KeptOwners,
    pub(super) touched: Touched,
    pub(super) verdicts: Memo<(Stage, Subject), (Vec<Finding>, Vec<Link>)>,
}

impl Kept {
    fn revise(&mut self, revision: &Revision) {
        let stages = self.stages.all();
        self.summaries.revise(revision);
        self.revise_above_summaries(revision, &|stage| stages.contains(&stage));
    }

    /// Drops the answers that read those of a [`Cutoff`](crate::cutoff::Cutoff) which have come out otherwise.
    pub(super) fn drop_readers(&self, changed: Vec<Input>) {
        if !changed.is_empty() {
            let mut revision = Revision::default();
            revision.extend(changed);
            self.revise_above_summaries(&revision, &|_| true);
        }
    }

    fn revise_above_summaries(&self, revision: &Revision, is_current: &dyn Fn(Stage) -> bool) {
        self.deallocators.revise(revision, is_current);
        self.lives.revise(revision, is_current);
        self.owners.revise(revision, is_current);
        self.work.revise(revision, is_current);
        self.touched.revise(revision, |key| is_current(key.0));
        self.verdicts.revise(revision, |key| is_current(key.0));
    }
}

/// Checks a few files of one project again and again, as they are edited.
///
/// It must hear of every edit.
#[derive(Default)]
pub struct Cache {
    kept: Kept,
    log: Log,
    /// Since the last check.
    revision: Revision,
    models: Option<&'static Models>,
    vocabularies: [Option<Fingerprint>; LANGUAGES.len()],
}

impl Cache {
    fn watching(watched: Watched, models: &'static Models) -> Cache {
        Cache { kept: Kept { watched, ..Kept::default() }, models: Some(models), ..Cache::default() }
    }

    pub fn note_edit(&mut self, extent: Extent) {
        let watched = &self.kept.watched;
        match extent {
            Extent::Functions(functions, change) if watched.holds(change.old.file) => {
                self.revision.note_edit_of_functions(functions, change)
            }
            Extent::File(file) if watched.holds(file) => self.revision.note_edit_of_file(file),
            _ => *self = Cache::default(),
        }
    }

    /// What [`check`] gives, except that it lists a bound only if it had to do that work again.
    pub fn check(
        &mut self,
        program: &dyn Program,
        models: &'static Models,
        focus: &[FileId],
        detail: Detail,
    ) -> Report {
        let new = Vec::from_iter(focus.iter().copied().filter(|&file| !self.kept.watched.holds(file)));
        if !new.is_empty() || !self.models.is_some_and(|earlier| std::ptr::eq(earlier, models)) {
            let all = Watched::new([self.kept.watched.files(), &new].concat());
            let Some(watched) = all.or_else(|| Watched::new(focus.to_vec())) else {
                return check(program, models, Some(focus), Prefilters::On);
            };
            *self = Cache::watching(watched, models);
        }
        if !self.revision.is_empty() {
            self.log.revisit(program, &mut self.revision);
            self.kept.revise(&std::mem::take(&mut self.revision));
        }

        let (kept, languages) = (&self.kept, languages_of(program, Some(focus)));
        let recorder = Recorder::new(program, &kept.watched, &self.log);
        let report = with_layers(&recorder, models, kept, Prefilters::On, |layers| {
            let is_as_before = |&language: &Language| {
                let now = vocabulary(layers.index.mirs, language);
                *self.vocabularies[language as usize].get_or_insert(now) == now
            };
            languages.iter().all(is_as_before).then(|| run(layers, kept, &languages, Some(focus), detail))
        });
        let Some(report) = report else {
            *self = Cache::watching(kept.watched.clone(), models);
            return self.check(program, models, focus, detail);
        };
        // An answer may have been built on work that was lost.
        if !report.failures.is_empty() {
            *self = Cache::default();
        }
        report
    }
}

/// How the project spells modelled calls. Finding that reads all of it, and every answer asks, so it is compared whole.
fn vocabulary(mirs: &Mirs, language: Language) -> Fingerprint {
    let resolver = mirs.resolver;
    let triggers = resolver.triggers(language).iter().map(|it| fingerprint((&raw const *it.api, it.word, it.library)));
    let others = match language {
        Language::C => Some(mirs.renames()),
        Language::Rust => resolver.loaded(),
        Language::Python => None,
    };
    let others = others.into_iter().flatten().flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
    let others = others.map(|(name, &(file, api))| fingerprint((name, file, &raw const *api)));
    triggers.chain(others).fold(0, Fingerprint::wrapping_add)
}
