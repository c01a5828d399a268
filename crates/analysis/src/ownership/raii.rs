//! Records whose destructors release.

use gpulint_ir::{FunctionId, FunctionKind, Name, RecordId, Storage};

use crate::db::Memo;
use crate::mir::{AccessPath, Mir, Scope, Step};
use crate::models::{Api, Family};
use crate::resolve::is_scalar;
use crate::summary::{Release, Summaries};

/// A record whose destructor releases one of its fields.
#[derive(Clone, Copy)]
pub(crate) struct OwningRecord {
    pub(crate) record: RecordId,
    pub(crate) field: Name,
    /// Where the handle is: in the field, among its elements, or in the plain record that it holds.
    pub(crate) holder: AccessPath,
    /// The field is an array or container of handles.
    pub(crate) elements: bool,
    pub(crate) destructor: FunctionId,
    pub(crate) api: &'static Api,
    pub(crate) release: Release,
}

pub(crate) struct Raii<'a> {
    summaries: &'a Summaries<'a>,
    records: Memo<RecordId, Option<OwningRecord>>,
}

impl<'a> Raii<'a> {
    pub(crate) fn new(summaries: &'a Summaries<'a>) -> Raii<'a> {
        Raii { summaries, records: Memo::default() }
    }

    pub(crate) fn of(&self, record: RecordId) -> Option<OwningRecord> {
        self.records.get(record, || self.find(record))
    }

    pub(crate) fn of_scope(&self, scope: Scope) -> Option<OwningRecord> {
        self.of(scope.record()?)
    }

    fn find(&self, record: RecordId) -> Option<OwningRecord> {
        let (index, query) = (self.summaries.index, self.summaries.query());
        let destructor = *index.resolver.members_of_kind(record, FunctionKind::Destructor).first()?;
        let (mir, fields) = (index.mirs.of(destructor), &index.resolver.program.record(record).fields);
        let fields = fields.iter().filter(|field| field.storage == Storage::Automatic && !is_scalar(&field.ty));
        let holders = fields.flat_map(|it| {
            let own = AccessPath::member(it.name);
            [own, own.any_element()].into_iter().chain(sole_part(mir, own)).map(|at| (it.name, at))
        });
        let mut first = None;
        for (field, holder) in holders {
            let mut releases = query.summary(mir, 0, holder, Family::Memory).releases();
            let found = releases.find_map(|it| Some((it.api.filter(|api| mir.models.releases_tracked(api))?, *it)));
            let found = found.map(|(api, release)| OwningRecord {
                record,
                field,
                holder,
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

/// The one field that could be a handle in a record with no destructor, such as a typed pointer.
fn sole_part(mir: &Mir, place: AccessPath) -> Option<AccessPath> {
    let record = mir.resolver.record_of(mir.type_of(&place).filter(|typed| !typed.is_indirect())?)?;
    let fields = mir.program.record(record).fields.iter();
    let mut parts = fields.filter(|field| !is_scalar(&field.ty) && field.ty.base_name() != "PhantomData");
    let (only, None) = (parts.next()?, parts.next()) else { return None };
    (!mir.resolver.has_destructor(record)).then(|| place.then(Step::Field(only.name)))
}
