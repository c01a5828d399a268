//! The subjects that the rules are to judge, and what the analyses know of them.

use std::collections::BTreeSet;
use std::sync::Arc;

use gpulint_ir::{FileId, FunctionId, Language, Name, RecordId};

use crate::engine::{Engine, LANGUAGES};
use crate::finding::Finding;
use crate::handles::Life;
use crate::holders::Scope;
use crate::lasting::Releaser;
use crate::ledger::{Ledger, Shelf};
use crate::models::Api;
use crate::owners::Holding;
use crate::reach::{Reach, Subject};
use crate::search::Search;
use crate::survey::Survey;
use crate::view::View;

pub(crate) struct Found<'s, 'a> {
    pub(crate) engine: &'s Engine<'a>,
    pub(crate) survey: &'s Survey<'s, 'a>,
    pub(crate) ledger: &'s Ledger<'s, 'a>,
    reach: &'s Reach<'s, 'a>,
    /// `None` is every file.
    focus: Option<Vec<FileId>>,
    /// The functions of other files that those reach.
    elsewhere: BTreeSet<FunctionId>,
    /// The functions to judge that have lives, in order.
    pub(crate) acquirers: Vec<FunctionId>,
    /// Those of whole shelves.
    pub(crate) holdings: Vec<Arc<Holding<'s, 'a>>>,
    releasers: Vec<Releaser<'a>>,
}

impl<'s, 'a> Found<'s, 'a> {
    pub(crate) fn new(
        engine: &'s Engine<'a>,
        survey: &'s Survey<'s, 'a>,
        ledger: &'s Ledger<'s, 'a>,
        reach: &'s Reach<'s, 'a>,
        focus: Option<Vec<FileId>>,
    ) -> Found<'s, 'a> {
        let (elsewhere, acquirers, holdings, releasers) = Default::default();
        let mut found = Found { engine, survey, ledger, reach, focus, elsewhere, acquirers, holdings, releasers };
        let candidates = match &found.focus {
            Some(files) => {
                let mut candidates = engine.each(files, |&file| reach.functions(file).iter().copied().collect());
                found.elsewhere = candidates.iter().copied().collect();
                candidates.extend(engine.each(files, |&file| reach.all_functions(file).collect()));
                sorted(candidates)
            }
            None => survey.find_all(),
        };
        found.acquirers = survey.with_lives(&candidates);
        let shelves = sorted(match &found.focus {
            Some(files) => engine.each(files, |&file| reach.shelves(file).iter().copied().collect()),
            None => engine.each(&found.acquirers, |&id| ledger.shelves_filled_by(id)),
        });
        found.holdings = engine.each(&shelves, |&shelf| ledger.on(shelf).to_vec());
        let records = found.records(&shelves);
        found.releasers = engine.each(&records, |&record| engine.releaser(record).into_iter().collect());
        found
    }

    /// The records that may release in their destructors: those with a method that releases, and those that are filled.
    fn records(&self, shelves: &[Shelf]) -> Vec<RecordId> {
        let engine = self.engine;
        let mut records: Vec<RecordId> = match &self.focus {
            Some(files) => engine.each(files, |&file| self.reach.releasing_records(file).iter().copied().collect()),
            None => {
                let releasing =
                    LANGUAGES.map(|language| engine.functions_at_once(engine.releasing(language), |_| true)).concat();
                engine.each(&releasing, |&id| engine.record_of_function(id).into_iter().collect())
            }
        };
        records.extend(shelves.iter().filter_map(|&shelf| match shelf {
            Shelf::Scope(Scope::Record(record)) if !self.ledger.on(shelf).is_empty() => Some(record),
            _ => None,
        }));
        sorted(records)
    }

    /// Several rules need each upkeep. Left to them, each would work it out at the same time.
    pub(crate) fn prepare_upkeeps(&self) {
        self.engine.each(&self.holdings, |holding| vec![holding.upkeep().destroyed]);
    }

    pub(crate) fn wants(&self, subject: Subject) -> bool {
        self.focus.as_ref().is_none_or(|files| files.iter().any(|&file| self.reach.reaches(file, subject)))
    }

    /// The functions to judge that may use one of the modelled names that `wanted` picks.
    pub(crate) fn using(&self, language: Language, wanted: impl Fn(&Api) -> bool) -> Vec<FunctionId> {
        self.among(|| self.engine.search_models(language, wanted), language)
    }

    pub(crate) fn naming(&self, language: Language, words: &[Name]) -> Vec<FunctionId> {
        self.among(|| self.engine.search(language, words), language)
    }

    pub(crate) fn releasing(&self, language: Language) -> Vec<FunctionId> {
        self.among(|| self.engine.releasing(language).clone(), language)
    }

    fn among(&self, search: impl FnOnce() -> Search, language: Language) -> Vec<FunctionId> {
        let Some(files) = &self.focus else { return self.engine.functions_at_once(&search(), |_| true) };
        if files.iter().all(|&file| self.engine.program.language(file) != language) {
            return Vec::new();
        }
        let is_reached =
            |file| self.elsewhere.range(FunctionId { file, index: 0 }..).next().is_some_and(|id| id.file == file);
        let mut functions = self.engine.functions_at_once(&search(), |file| files.contains(&file) || is_reached(file));
        functions.retain(|id| files.contains(&id.file) || self.elsewhere.contains(id));
        functions
    }

    /// The functions to judge that have such a life.
    pub(crate) fn acquiring(&self, wanted: impl Fn(&Life<'a>) -> bool) -> impl Iterator<Item = FunctionId> {
        self.acquirers.iter().copied().filter(move |&id| self.survey.lives(id).iter().any(&wanted))
    }

    pub(crate) fn confined(&self, subject: Subject, findings: Vec<Finding>) -> Vec<Finding> {
        findings.into_iter().filter_map(|finding| self.reach.confine(subject, finding)).collect()
    }

    pub(crate) fn each_function(
        &self,
        ids: Vec<FunctionId>,
        judge: impl Fn(&Arc<View<'a>>) -> Vec<Finding> + Sync,
    ) -> Vec<Finding> {
        let judge = |&id: &FunctionId| self.confined(Subject::Function(id), judge(&self.engine.view(id)));
        self.engine.each(&sorted(ids), judge)
    }

    pub(crate) fn each_holding(&self, judge: impl Fn(&Holding<'s, 'a>) -> Vec<Finding> + Sync) -> Vec<Finding> {
        let judge = |holding: &Arc<Holding<'s, 'a>>| self.confined(Subject::Shelf(holding.shelf), judge(holding));
        self.engine.each(&self.holdings, judge)
    }

    pub(crate) fn each_releaser(&self, judge: impl Fn(&Releaser<'a>) -> Vec<Finding> + Sync) -> Vec<Finding> {
        let judge = |releaser: &Releaser<'a>| self.confined(Subject::Record(releaser.record), judge(releaser));
        self.engine.each(&self.releasers, judge)
    }
}

fn sorted<T: Ord>(items: Vec<T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().collect()
}
