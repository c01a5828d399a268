//! The program, the models and every answer worked out so far.

use std::sync::{Arc, Mutex};

use gpulint_ir::{FileId, FunctionId, ItemId, Language, Name, Program, RecordId, Span, UnitId};

use crate::fate::{Fate, Want};
use crate::flow::Ending;
use crate::guards::Point;
use crate::holders::Owner;
use crate::lasting::{Instance, Releaser};
use crate::memo::Memo;
use crate::models::Models;
use crate::path::{Path, Step, Val};
use crate::search::Searches;
use crate::view::View;

pub(crate) const LANGUAGES: [Language; 3] = [Language::C, Language::Python, Language::Rust];

/// A path, with the file and scope that it is written in.
type LookupKey<'a> = (FileId, &'a [Name], Name);
/// Functions, each with the length of its code.
type Lengths = Arc<[(FunctionId, usize)]>;
/// Instances, each with the record that it is one of.
type Instances = Arc<[(RecordId, Instance)]>;
/// An owner, the element meant, and a function that fills it.
type OwnerKey = (Owner, Option<Step>, FunctionId);

/// Summaries are keyed by the depth left as well, so that no answer depends on the order of asking.
pub(crate) struct Engine<'a> {
    pub(crate) program: &'a dyn Program,
    pub(crate) models: &'a Models,
    views: Memo<FunctionId, Arc<View<'a>>>,
    pub(crate) lookups: Memo<LookupKey<'a>, Arc<[ItemId]>>,
    pub(crate) type_lookups: Memo<LookupKey<'a>, Arc<[ItemId]>>,
    pub(crate) imports: Memo<(FileId, Name), Arc<[Name]>>,
    pub(crate) in_sight: Memo<(FileId, Name), bool>,
    pub(crate) lineages: Memo<RecordId, Arc<[RecordId]>>,
    pub(crate) members: Memo<RecordId, Arc<[FunctionId]>>,
    pub(crate) methods: Memo<RecordId, Arc<[(Name, FunctionId)]>>,
    pub(crate) namesakes: Memo<Name, Arc<[FunctionId]>>,
    pub(crate) possible_callers: Memo<FunctionId, Option<Arc<[FunctionId]>>>,
    pub(crate) callers: Memo<FunctionId, Option<Vec<Point<'a>>>>,
    pub(crate) inner_scopes: Memo<RecordId, &'a [Name]>,
    pub(crate) getters: Memo<FunctionId, Option<(Val, bool)>>,
    pub(crate) endings: Memo<(FunctionId, u8), Option<Ending>>,
    pub(crate) fates: Memo<(FunctionId, UnitId, Path, Want, u8), Arc<Fate<'a>>>,
    pub(crate) whole_scans: Memo<(FunctionId, Path, bool, Want), Arc<Fate<'a>>>,
    pub(crate) released_owners: Memo<(OwnerKey, Want), bool>,
    pub(crate) crowded: Memo<(FileId, Name), bool>,
    pub(crate) releasing_texts: Memo<FunctionId, bool>,
    pub(crate) instances: Memo<RecordId, Vec<Instance>>,
    pub(crate) named_instances: Memo<(Language, Name), Instances>,
    pub(crate) releasers: Memo<RecordId, Option<Releaser<'a>>>,
    pub(crate) copiers: Memo<(FileId, Name), Lengths>,
    pub(crate) copies: Memo<RecordId, Option<Option<Span>>>,
    pub(crate) searches: [Searches<'a>; LANGUAGES.len()],
    pub(crate) failures: Mutex<Vec<(FileId, String)>>,
}

impl<'a> Engine<'a> {
    pub(crate) fn new(program: &'a dyn Program, models: &'a Models) -> Engine<'a> {
        Engine {
            program,
            models,
            views: Memo::default(),
            lookups: Memo::default(),
            type_lookups: Memo::default(),
            imports: Memo::default(),
            in_sight: Memo::default(),
            lineages: Memo::default(),
            members: Memo::default(),
            methods: Memo::default(),
            namesakes: Memo::default(),
            possible_callers: Memo::default(),
            callers: Memo::default(),
            inner_scopes: Memo::default(),
            getters: Memo::default(),
            endings: Memo::default(),
            fates: Memo::default(),
            whole_scans: Memo::default(),
            released_owners: Memo::default(),
            crowded: Memo::default(),
            releasing_texts: Memo::default(),
            instances: Memo::default(),
            named_instances: Memo::default(),
            releasers: Memo::default(),
            copiers: Memo::default(),
            copies: Memo::default(),
            searches: Default::default(),
            failures: Mutex::default(),
        }
    }

    pub(crate) fn view(&self, id: FunctionId) -> Arc<View<'a>> {
        self.views.get(id, || Arc::new(self.build_view(id)))
    }
}
