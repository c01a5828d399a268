//! Containers on the host, and what their allocators make of memory that queued work uses.

use gpulint_ir::{FunctionId, RecordId, Span};

use super::Queued;
use super::regions::Region;
use crate::mir::Mir;
use crate::models::{Kind, Role};
use crate::resolve::Typed;

/// The type, or the base of it, that is a library's container.
pub(super) fn as_container<'a>(mir: &Mir<'a>, typed: Typed<'a>) -> Option<Typed<'a>> {
    let resolver = mir.resolver;
    let lineage = resolver.record_of(typed).map(|record| resolver.lineage(record)).unwrap_or_default();
    let bases = lineage.iter().flat_map(|&record| resolver.bases(record));
    [typed].into_iter().chain(bases).find(|&it| resolver.type_is(it, Role::Container))
}

/// Where a container's memory comes from.
enum Allocator {
    Standard,
    InSight(RecordId),
    Unseen,
}

fn allocator(mir: &Mir, region: &Region) -> Allocator {
    let resolver = mir.resolver;
    let typed = mir.type_of(&region.place).filter(|_| region.behind).map(|it| resolver.unalias(it));
    let Some(typed) = typed.filter(|it| !it.ty.array) else { return Allocator::Standard };
    let container = as_container(mir, typed).unwrap_or(typed);
    match container.arguments().skip(1).find(|it| it.ty.name.to_lowercase().contains("alloc")) {
        Some(typed) => resolver.record_of(typed).map_or(Allocator::Unseen, Allocator::InSight),
        None if resolver.record_of(typed).is_some() => Allocator::Unseen,
        None => Allocator::Standard,
    }
}

impl<'a> Queued<'a> {
    /// Whether the memory is a container's whose allocator may wait before it lets the memory go.
    pub(super) fn may_be_kept(&'a self, mir: &Mir, region: &Region) -> bool {
        match allocator(mir, region) {
            Allocator::Standard => false,
            Allocator::Unseen => true,
            Allocator::InSight(record) => {
                let methods = mir.resolver.methods(record, "deallocate".into());
                methods.is_empty() || methods.into_iter().any(|id| self.may_wait(id))
            }
        }
    }

    /// The allocation by which a container's memory is pinned. One that waits for a stream draws on a pool of such.
    pub(super) fn pinned_by_allocator(&'a self, mir: &Mir, region: &Region) -> Option<Span> {
        let Allocator::InSight(record) = allocator(mir, region) else { return None };
        let pins = |&id: &FunctionId| {
            self.lives.of(id).iter().any(|life| life.resource().kind == Kind::PinnedMemory) || self.may_wait(id)
        };
        mir.resolver.methods(record, "allocate".into()).into_iter().find(pins).map(|id| mir.resolver.name_span(id))
    }
}
