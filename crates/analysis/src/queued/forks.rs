//! Side streams that the caller's stream waits for, and that never wait for it in turn.

use super::streams::Stream;
use super::tensors::Placement;
use super::waits::{Wait, plain_copy};
use super::{Hazard, Queued, Race};
use crate::index::Point;
use crate::mir::{Base, Call, Mir, OpId};

impl<'a> Queued<'a> {
    /// Whether the function waits for a side stream after this use, and nothing ever makes that stream wait in turn.
    pub(super) fn is_never_forked(&'a self, mir: &'a Mir<'a>, used: OpId, side: Stream) -> bool {
        let joins = |op: OpId| matches!(self.wait(mir, op), Wait::Orders { after, .. } if after == side);
        let is_own = self.is_fresh(mir, side)
            || matches!(side, Stream::At(place) if place.base == Base::This && place.steps().len() == 1);
        is_own && (used..mir.ops.len()).any(joins) && !self.protocol(mir, side).forks
    }

    /// A plain `copy_` on such a stream. To or from the host it would block and need no wait afterwards, so its source
    /// is on the device, wherever that came from.
    pub(super) fn unforked_copy(&'a self, mir: &'a Mir<'a>) -> Option<Race> {
        let judge = |(op, call): (OpId, &Call<'a>)| {
            let (source, target) = plain_copy(mir, call)?;
            let side = self.current(mir, op);
            let is_made_there =
                |made: Point<'a>| made.mir.id == mir.id && self.current(mir, made.op) != Stream::Ambient;
            let is_on_host = |value| self.placement(mir, op, value).is_some_and(Placement::is_host);
            let has_waited = |earlier: OpId| {
                self.current(mir, earlier) != side && matches!(self.wait(mir, earlier), Wait::For(_) | Wait::Inside)
            };
            let races = self.is_never_forked(mir, op, side)
                && !self.origins(mir, op, &source).into_iter().flatten().any(is_made_there)
                && !is_on_host(&source)
                && !is_on_host(&target)
                && !(0..op).any(has_waited);
            let symbol = mir.symbol(source.path()?);
            races.then(|| Race::of_tensor(mir, op, Hazard::NeverForked, mir.ops[op].span, symbol))
        };
        mir.calls().find_map(judge)
    }
}
