//! Whether a release that was found is the one for a handle's kind.
//!
//! One field may hold several kinds, as `Wrapper<T>::object_` does, and one helper may free by several means. A summary
//! names only one release, which need not be this handle's.

use rustc_hash::FxHashSet;

use crate::checkers::Layers;
use crate::mir::{Mir, OpId};
use crate::models::{Api, Models, ResourceId};

/// How many functions are read for a better release.
const MAX_HELPERS: usize = 16;

/// The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Own,
    /// It is another library's release of the same kind, as in the other arm of an `#if`.
    SameKind,
    /// It frees other GPU memory. Allocators choose among those at run time.
    OtherMemory,
    OtherKind,
}

impl Fit {
    pub(super) fn of(models: &Models, release: &Api, resource: ResourceId) -> Fit {
        let wanted = models.resource(resource);
        let fit = |id: ResourceId| match models.resource(id) {
            _ if id == resource => Fit::Own,
            other if other.name == wanted.name => Fit::SameKind,
            other if other.is_tracked() && other.kind.is_memory() && wanted.kind.is_memory() => Fit::OtherMemory,
            _ => Fit::OtherKind,
        };
        release.releases.iter().map(|&(id, _)| fit(id)).min().unwrap_or(Fit::OtherKind)
    }
}

/// Whether two calls, each written as the library's own, cannot be about one handle: `cudaMalloc` and `cudaFreeHost`, or
/// `hipMalloc` and `cudaFree`.
pub(super) fn are_apart(models: &Models, acquire: &Api, release: &Api, fit: Fit) -> bool {
    let runtimes = models.error_slot(&acquire.name).zip(models.error_slot(&release.name));
    fit == Fit::OtherMemory || runtimes.is_some_and(|(one, other)| one != other)
}

/// Of `found` and the other releases in the helper that the operation calls, the one that fits best.
pub(super) fn best<'a>(
    layers: Layers<'a>,
    (mir, op): (&'a Mir<'a>, OpId),
    found: &'static Api,
    resource: ResourceId,
) -> (Fit, &'static Api) {
    let mut best = (Fit::of(layers.models, found, resource), found);
    let mut calls = Vec::from_iter(mir.ops[op].call().map(|call| (mir, call)));
    let mut read = FxHashSet::default();
    while let Some((mir, call)) = calls.pop().filter(|_| best.0 != Fit::Own) {
        if let Some(api) = call.api {
            best = std::cmp::min_by_key(best, (Fit::of(layers.models, api, resource), api), |it| it.0);
        } else if !call.args.is_empty() {
            // A helper with no arguments, such as `clear()`, releases other fields too.
            for &id in mir.target(call).functions().iter().filter(|&&id| layers.deallocators.releases(id)) {
                if read.len() < MAX_HELPERS && read.insert(id) {
                    let helper = mir.of(id);
                    calls.extend(helper.calls().map(|(_, call)| (helper, call)));
                }
            }
        }
    }
    best
}
