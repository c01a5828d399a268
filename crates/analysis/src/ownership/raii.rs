//! Records whose destructors release.

use gpulint_ir::{FunctionId, FunctionKind, Name, RecordId, Storage};

use crate::db::Memo;
use crate::mir::{AccessPath, Scope};
use crate::models::{Api, Family};
use crate::resolve::is_scalar;
use crate::summary::{Release, Summaries};

/// A record whose destructor releases one of its fields.
#[derive(Clone, Copy)]
pub(crate) struct OwningRecord<'a> {
    pub(crate) record: RecordId,
    pub(crate) field: Name,
    /// The field is an array or container of handles.
    pub(crate) elements: bool,
    pub(crate) destructor: FunctionId,
    pub(crate) api: &'a Api,
    pub(crate) release: Release<'a>,
}

pub(crate) struct Raii<'a> {
    summaries: &'a Summaries<'a>,
    records: Memo<RecordId, Option<OwningRecord<'a>>>,
}

impl<'a> Raii<'a> {
    pub(crate) fn new(summaries: &'a Summaries<'a>) -> Raii<'a> {
        Raii { summaries, records: Memo::default() }
    }

    pub(crate) fn of(&self, record: RecordId) -> Option<OwningRecord<'a>> {
        self.records.get(record, || self.find(record))
    }

    pub(crate) fn of_scope(&self, scope: Scope) -> Option<OwningRecord<'a>> {
        self.of(scope.record()?)
    }

    fn find(&self, record: RecordId) -> Option<OwningRecord<'a>> {
        let (index, query) = (self.summaries.index, self.summaries.query());
        let destructor = *index.resolver.members_of_kind(record, FunctionKind::Destructor).first()?;
        let (mir, fields) = (index.mirs.of(destructor), &index.resolver.program.record(record).fields);
        let fields = fields.iter().filter(|field| field.storage == Storage::Automatic && !is_scalar(&field.ty));
        let holders = fields.flat_map(|it| {
            [AccessPath::member(it.name), AccessPath::member(it.name).any_element()].map(|at| (it.name, at))
        });
        let mut first = None;
        for (field, holder) in holders {
            let mut releases = query.summary(mir, 0, holder, Family::Memory).releases();
            let found = releases.find_map(|it| Some((it.api.filter(|api| mir.models.releases_tracked(api))?, *it)));
            let found = found.map(|(api, release)| OwningRecord {
                record,
                field,
                elements: holder.many,
                destructor,
                api,
                release,
            });
            if found.is_some_and(|found| found.release.certain) {
                return found;
            }
            first = first.or(found);
        }
        first
    }
}
