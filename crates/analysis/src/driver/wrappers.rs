//! Whether a class or a smart pointer releases the handle that it is given.

use gpulint_ir::{FileId, FunctionId, RecordId};

use super::fit::Fit;
use crate::checkers::Layers;
use crate::mir::AccessPath;
use crate::models::{Api, ResourceId, Role};
use crate::resolve::{Typed, as_function};

pub(super) struct WrapperRelease {
    pub(super) api: &'static Api,
    /// The destructor or deleter, if it is in sight.
    pub(super) by: Option<FunctionId>,
}

/// Containers of wrappers count too. A pointer to one is only a way to it, and counts as well.
pub(super) fn release_by<'a>(
    layers: Layers<'a>,
    file: FileId,
    typed: Typed<'a>,
    resource: ResourceId,
) -> Option<WrapperRelease> {
    let judge = Judge { layers, file, resource };
    layers.resolver.layers(typed).find_map(|layer| {
        let record = layers.resolver.record_of(layer);
        record.and_then(|record| judge.by_destructor(record)).or_else(|| judge.by_argument(layer, record))
    })
}

struct Judge<'a> {
    layers: Layers<'a>,
    file: FileId,
    resource: ResourceId,
}

impl<'a> Judge<'a> {
    fn suits(&self, api: &Api) -> bool {
        Fit::of(self.layers.models, api, self.resource) <= Fit::SameKind
    }

    fn by_destructor(&self, record: RecordId) -> Option<WrapperRelease> {
        let lineage = self.layers.resolver.lineage(record);
        let owner = lineage.iter().filter_map(|&it| self.layers.raii.of(it)).find(|owner| self.suits(owner.api))?;
        Some(WrapperRelease { api: owner.api, by: Some(owner.destructor) })
    }

    /// `unique_ptr<T, Deleter>`, or `Wrapper<cl_mem, clReleaseMemObject>` with a destructor.
    fn by_argument(&self, typed: Typed<'a>, record: Option<RecordId>) -> Option<WrapperRelease> {
        let resolver = self.layers.resolver;
        let destructor = record.and_then(|record| resolver.destructors(record).first().copied());
        if destructor.is_none() && !resolver.type_is(typed, Role::SmartPointer) {
            return None;
        }
        typed.arguments().find_map(|argument| {
            if let Some(api) = resolver.model(self.file, argument.ty.name).filter(|api| self.suits(api)) {
                return Some(WrapperRelease { api, by: destructor });
            }
            let deleters = match resolver.record_of(argument) {
                Some(functor) => resolver.methods(functor, "operator()".into()),
                None => resolver.lookup(self.file, &[], argument.ty.name).iter().filter_map(as_function).collect(),
            };
            deleters.into_iter().find_map(|id| Some(WrapperRelease { api: self.release_in(id)?, by: Some(id) }))
        })
    }

    /// How a function releases its first parameter.
    fn release_in(&self, id: FunctionId) -> Option<&'static Api> {
        let (mir, family) = (self.layers.index.mirs.of(id), self.layers.models.resource(self.resource).family());
        let given = AccessPath::local(*mir.body.units[0].params.first()?);
        let summary = self.layers.summaries.query().summary(mir, 0, given, family);
        summary.releases().filter_map(|release| release.api).find(|api| self.suits(api))
    }
}
