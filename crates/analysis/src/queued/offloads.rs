//! Tensors that a function finds on the device, and copies to the host on a side stream.
//!
//! The caller's stream made them. So the side stream must wait for that one first, and the allocator must know of the
//! copy before the function lets them go.

use gpulint_ir::FunctionId;

use super::origins::viewed;
use super::streams::Stream;
use super::tensors::Placement;
use super::waits::{Wait, blocks};
use super::{Cure, Doubt, Hazard, MAX_MARKS, Queued, Race, leads_past};
use crate::index::Point;
use crate::mir::{AccessPath, Base, Call, Mir, OpId, OpKind, Operand};
use crate::models::{Position, Slot};

/// How many callers up a wait is looked for.
const CLIMB: u8 = 2;

#[derive(Clone, Copy)]
struct Offload {
    op: OpId,
    source: AccessPath,
    side: Stream,
}

impl<'a> Queued<'a> {
    pub(super) fn offload_races(&'a self, mir: &'a Mir<'a>) -> Vec<(Stream, Race)> {
        let judge = |offload: Offload| {
            let race = |hazard, at: OpId, doubt| Race {
                fills: hazard == Hazard::NeverForked,
                doubt,
                ..Race::of_tensor(mir, offload.op, hazard, mir.ops[at].span, mir.symbol(&viewed(mir, offload.source)))
            };
            let race = match self.is_unordered(mir, offload) {
                true => race(Hazard::NeverForked, offload.op, None),
                false => self.early_drop(mir, offload).map(|(at, doubt)| race(Hazard::Recycles, at, doubt))?,
            };
            Some((Stream::Ambient, race))
        };
        mir.calls().filter_map(|(op, _)| self.offload(mir, op)).take(MAX_MARKS).filter_map(judge).collect()
    }

    /// Whether a transfer's destination is on the host.
    pub(super) fn is_download(&'a self, mir: &'a Mir<'a>, op: OpId) -> bool {
        let Some((call, work)) = mir.ops[op].call().and_then(|call| Some((call, mir.work(call)?))) else {
            return false;
        };
        let target = work.writes.first().filter(|it| it.position != Position::Result).and_then(|it| call.at(it));
        // A buffer that is made on first use has some other origin on the later calls.
        let is_made_on_host = |target: AccessPath| {
            let makes = |&made: &OpId| {
                let value = match &mir.ops[made].kind {
                    OpKind::Copy { from, .. } | OpKind::Insert { value: from, .. } => self.placement(mir, made, from),
                    _ => self.result(Point { mir, op: made }),
                };
                value == Some(Placement::Pinned)
            };
            let assigns = |&&made: &&OpId| {
                mir.ops[made].dest().is_some_and(|it| it.is_same_cell(&target)) && mir.precedes(made, op)
            };
            let mut makers = mir.ops_on(target.base).iter().filter(assigns).peekable();
            makers.peek().is_some() && makers.all(makes)
        };
        let placement = self.destination(mir, op, call, work).or_else(|| self.placement(mir, op, &target?));
        placement.is_some_and(Placement::is_host)
            || target.and_then(|it| it.path().copied()).is_some_and(is_made_on_host)
    }

    /// Whether the host itself must wait for what an operation fills, or may have to.
    pub(super) fn download_cure(&'a self, mir: &'a Mir<'a>, op: OpId) -> Option<Cure> {
        let call = mir.ops[op].call()?;
        let work = mir.work(call).filter(|it| it.transfers() && !blocks(mir, call, it))?;
        let placement = |slots: &[Slot]| self.placement(mir, op, &call.at(slots.first()?)?);
        let may_download = placement(&work.writes) != Some(Placement::Device)
            && work.to.is_none()
            && !placement(&work.reads).is_some_and(Placement::is_host);
        if self.is_download(mir, op) { Some(Cure::HostWaits) } else { may_download.then_some(Cure::HostMayWait) }
    }

    fn offload(&'a self, mir: &'a Mir<'a>, op: OpId) -> Option<Offload> {
        let (call, side) = (mir.ops[op].call()?, self.current(mir, op));
        let work = mir.work(call).filter(|it| it.transfers() && !matches!(side, Stream::Ambient | Stream::Unknown))?;
        let value = call.at(work.reads.first()?)?;
        // What the function itself computes is a product, and followed as one.
        let is_made_here = |made: Point<'a>| {
            let is_tensor = self.result(made).is_some();
            // A call with no arguments, such as `module.parameters()`, only lists what is there.
            let may_compute = is_tensor || made.call().is_none_or(|it| !it.args.is_empty());
            made.mir.id == mir.id && is_tensor || may_compute && self.current(made.mir, made.op) != Stream::Ambient
        };
        let is_offload = self.is_download(mir, op)
            && !self.placement(mir, op, &value).is_some_and(Placement::is_host)
            && !self.origins(mir, op, &value).into_iter().flatten().any(is_made_here)
            && !self.is_capturing(mir, op);
        Some(Offload { op, source: *value.path()?, side }).filter(|_| is_offload)
    }

    /// Whether nothing can have ordered the side stream after the work that fills the tensor.
    fn is_unordered(&'a self, mir: &'a Mir<'a>, Offload { op, side, .. }: Offload) -> bool {
        let is_own = || self.is_fresh(mir, side) || self.is_private(mir, side);
        !self.waits_before(Point { mir, op }, mir.id, CLIMB) && !self.protocol(mir, side).forks && is_own()
    }

    /// Whether the function waits on some way to the operation, or each of its callers does before it calls.
    fn waits_before(&'a self, at: Point<'a>, callee: FunctionId, climb: u8) -> bool {
        let mir = at.mir;
        let waits = |(op, call): (OpId, &Call<'a>)| {
            mir.precedes(op, at.op)
                && !mir.target(call).functions().contains(&callee)
                && !matches!(self.wait(mir, op), Wait::No | Wait::Unseen)
        };
        let callers = || &self.index.callers(mir.id).calls;
        mir.calls().any(waits)
            || climb > 0
                && !callers().is_empty()
                && callers().iter().all(|&it| self.waits_before(it, mir.id, climb - 1))
    }

    /// Where the function lets the tensor go with the copy still queued.
    fn early_drop(&'a self, mir: &'a Mir<'a>, offload: Offload) -> Option<(OpId, Option<Doubt>)> {
        let Offload { op: copy, source, side } = offload;
        let call = mir.ops[copy].call()?;
        if blocks(mir, call, mir.work(call)?) || self.index.may_work(mir.file(), |it| it.keeps.is_some()) {
            return None;
        }
        let dropped = (copy..mir.ops.len())
            .find(|&op| (op == copy || mir.precedes(copy, op)) && self.lets_go(mir, op, &source))?;
        let is_stashed = |&op: &OpId| match &mir.ops[op].kind {
            OpKind::Copy { from, to } | OpKind::Insert { value: from, to, .. } => {
                let is_view = |it: &AccessPath| it.last_field().is_some() && viewed(mir, *it) == viewed(mir, source);
                from.path().is_some_and(|it| *it == source || is_view(it)) && !mir.is_temporary(to)
            }
            _ => false,
        };
        let waits_after = |at: Point<'a>, own: Option<FunctionId>| {
            at.mir.calls().any(|(op, call)| {
                let is_own = own.is_some_and(|id| at.mir.target(call).functions().contains(&id));
                !is_own
                    && op != at.op
                    && leads_past(at.mir, at.op, op, at.op)
                    && !matches!(self.wait(at.mir, op), Wait::No | Wait::Unseen)
            })
        };
        if mir.ops_on(source.base).iter().any(is_stashed) || waits_after(Point { mir, op: copy }, None) {
            return None;
        }
        // What the side stream allocated goes back to that stream, which is safe.
        let allocates_there = |&id: &FunctionId| {
            let keeper = self.index.mirs.of(id);
            let is_on_device = |op| self.result(Point { mir: keeper, op }).is_some_and(|it| !it.is_host());
            keeper.calls().any(|(op, _)| self.current(keeper, op) == side && is_on_device(op))
        };
        let doubt = match () {
            () if self.index.callers(mir.id).calls.iter().any(|&it| waits_after(it, Some(mir.id))) => {
                Some(Doubt::Conditional)
            }
            () => self.keepers(mir, side).iter().any(allocates_there).then_some(Doubt::Uncertain),
        };
        Some((dropped, doubt))
    }

    /// Whether an operation takes a tensor's memory from the field or the entry that holds it.
    fn lets_go(&'a self, mir: &'a Mir<'a>, op: OpId, source: &AccessPath) -> bool {
        let (about, whole) = (&mir.ops[op], viewed(mir, *source));
        // Assigning to `x.data` replaces the storage of `x`.
        let replaces = |dest: AccessPath| {
            let is_held = dest.last_field().is_some() || dest.is_element() || matches!(dest.base, Base::Global(_));
            is_held && dest.is_same_cell(source)
                || !dest.is_element() && !source.is_element() && dest != whole && viewed(mir, dest) == whole
        };
        let empties = |call: &Call<'a>| {
            let storage = call.at(mir.work(call)?.frees.as_ref()?)?;
            let made = mir.sole_definition(storage.path()?)?;
            let owner = mir.ops[made].call()?.receiver?;
            Some(viewed(mir, owner) == whole && call.args == [Operand::Int(0)])
        };
        about.dest().is_some_and(replaces) || about.call().and_then(empties) == Some(true)
    }
}
