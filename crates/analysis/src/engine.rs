//! The program, the models and every answer worked out so far.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use gpulint_ir::{FileId, FunctionId, ItemId, Language, Name, Program, RecordId, UnitId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::fate::{Fate, Want};
use crate::flow::Ending;
use crate::guards::Point;
use crate::holders::Owner;
use crate::lasting::Instance;
use crate::memo::Memo;
use crate::models::{Api, Models, Trigger};
use crate::path::{Path, Step, Val};
use crate::view::View;

pub(crate) const LANGUAGES: [Language; 3] = [Language::C, Language::Python, Language::Rust];

/// A path, with the file and scope that it is written in.
type LookupKey<'a> = (FileId, &'a [Name], Name);
/// An owner, the element meant, and a function that fills it.
type OwnerKey = (Owner, Option<Step>, FunctionId);

/// Summaries are keyed by the depth left as well, so that no answer depends on the order of asking.
pub(crate) struct Engine<'a> {
    pub(crate) program: &'a dyn Program,
    pub(crate) models: &'a Models,
    views: Memo<FunctionId, Arc<View<'a>>>,
    pub(crate) lookups: Memo<LookupKey<'a>, Arc<[ItemId]>>,
    pub(crate) lineages: Memo<RecordId, Arc<[RecordId]>>,
    pub(crate) members: Memo<RecordId, Arc<[FunctionId]>>,
    pub(crate) namesakes: Memo<Name, Arc<[FunctionId]>>,
    pub(crate) callers: Memo<FunctionId, Option<Vec<Point<'a>>>>,
    pub(crate) inner_scopes: Memo<RecordId, &'a [Name]>,
    pub(crate) getters: Memo<FunctionId, Option<(Val, bool)>>,
    pub(crate) endings: Memo<(FunctionId, u8), Option<Ending>>,
    pub(crate) fates: Memo<(FunctionId, UnitId, Path, Want, u8), Arc<Fate<'a>>>,
    pub(crate) released_owners: Memo<(OwnerKey, Want, u8), bool>,
    pub(crate) releasing_texts: Memo<FunctionId, bool>,
    pub(crate) instances: Memo<RecordId, Vec<Instance>>,
    failures: Mutex<Vec<(FileId, String)>>,
}

impl<'a> Engine<'a> {
    pub(crate) fn new(program: &'a dyn Program, models: &'a Models) -> Engine<'a> {
        Engine {
            program,
            models,
            views: Memo::default(),
            lookups: Memo::default(),
            lineages: Memo::default(),
            members: Memo::default(),
            namesakes: Memo::default(),
            callers: Memo::default(),
            inner_scopes: Memo::default(),
            getters: Memo::default(),
            endings: Memo::default(),
            fates: Memo::default(),
            released_owners: Memo::default(),
            releasing_texts: Memo::default(),
            instances: Memo::default(),
            failures: Mutex::default(),
        }
    }

    pub(crate) fn view(&self, id: FunctionId) -> Arc<View<'a>> {
        self.views.get(id, || Arc::new(self.build_view(id)))
    }

    pub(crate) fn naming(&self, language: Language, words: &[Name]) -> Vec<FunctionId> {
        if words.is_empty() { Vec::new() } else { self.program.functions_naming(language, words, &|_| true) }
    }

    /// The functions that may use one of the modelled names that `wanted` picks.
    pub(crate) fn using(&self, language: Language, wanted: impl Fn(&Api) -> bool) -> Vec<FunctionId> {
        self.triggered(language, self.models.triggers(language, wanted))
    }

    fn triggered(&self, language: Language, triggers: Vec<Trigger>) -> Vec<FunctionId> {
        let mut by_library: FxHashMap<Option<Name>, Vec<Name>> = FxHashMap::default();
        triggers.into_iter().for_each(|(word, library)| by_library.entry(library).or_default().push(word));
        let mut functions = Vec::new();
        for (library, words) in by_library {
            let within = |file| library.is_none_or(|library| self.program.file_names(file, &library));
            functions.extend(self.program.functions_naming(language, &words, &within));
        }
        functions.sort_unstable();
        functions.dedup();
        functions
    }

    /// Works on the items in parallel and keeps their order. A panic costs only its own item.
    pub(crate) fn each<I: Sync, T: Send>(
        &self,
        items: &[I],
        file: impl Fn(&I) -> FileId + Sync,
        work: impl Fn(&I) -> Vec<T> + Sync,
    ) -> Vec<T> {
        let attempt = |item: &I| {
            catch_unwind(AssertUnwindSafe(|| work(item))).unwrap_or_else(|panic| {
                let text = panic.downcast_ref::<&str>().map(|text| text.to_string());
                let reason = text.or_else(|| panic.downcast_ref::<String>().cloned()).unwrap_or_default();
                self.failures.lock().unwrap_or_else(PoisonError::into_inner).push((file(item), reason));
                Vec::new()
            })
        };
        items.par_iter().flat_map_iter(attempt).collect()
    }

    pub(crate) fn each_function<T: Send>(
        &self,
        ids: &[FunctionId],
        work: impl Fn(&Arc<View<'a>>) -> Vec<T> + Sync,
    ) -> Vec<T> {
        self.each(ids, |id| id.file, |&id| work(&self.view(id)))
    }

    pub(crate) fn take_failures(&self) -> Vec<(FileId, String)> {
        let mut failures = std::mem::take(&mut *self.failures.lock().unwrap_or_else(PoisonError::into_inner));
        failures.sort();
        failures.dedup();
        failures
    }
}
