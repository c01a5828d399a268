//! The marks that queueing calls leave on memory.

use gpulint_ir::{Language, Name, Span, shifts};

use super::Queued;
use super::containers::as_container;
use super::objects::ordered_buffer;
use super::regions::{Region, listed};
use super::streams::Stream;
use super::tensors::Placement;
use super::waits::blocks;
use crate::index::{Point, Wrappers};
use crate::mir::{AccessPath, Base, Call, Mir, OpId, Operand, Relation, Switch};
use crate::models::{Gives, Lane, Position, Slot, Work};
use crate::resolve::as_function;

/// The arguments of a launch that come before the kernel's own.
const LAUNCH_ARGUMENTS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    pub(super) region: Region,
    pub(super) stream: Stream,
    pub(super) lane: Lane,
    /// The work writes the memory.
    pub(super) fills: bool,
    pub(super) by: By,
    /// The work is recorded, and runs when it is replayed.
    pub(super) is_captured: bool,
    /// In what a function leaves to its callers, the parameter that decides whether it queues the work.
    pub(super) switch: Option<Switch>,
    /// The library's call, and where it is.
    pub(super) api: Name,
    pub(super) source: Span,
}

shifts!(Mark { source });

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum By {
    /// A copy that is done with pageable memory when its call returns.
    StagedCopy,
    Copy,
    Kernel,
    /// A kernel whose body is out of sight, so that it may write whatever is not `const`.
    UnseenKernel,
    /// Code that runs later, of which only the lifetime of what it uses is judged.
    Closure,
}

impl By {
    pub(super) fn is_kernel(self) -> bool {
        matches!(self, By::Kernel | By::UnseenKernel)
    }
}

impl<'a> Queued<'a> {
    pub(super) fn marks(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>, wrappers: &Wrappers<Mark>) -> Vec<Mark> {
        if let Some(work) = mir.work(call) {
            return if blocks(mir, call, work) { Vec::new() } else { self.modelled_marks(mir, op, call, work) };
        }
        if !wrappers.has_name(call.name) {
            return Vec::new();
        }
        // Overloads are told apart by their arity alone, so none of them may wait.
        let functions = mir.target(call).certain_functions();
        let agree = || functions.iter().all(|&it| !wrappers.of(it).is_empty() || !self.may_wait(it));
        let Some(&id) = functions.iter().find(|&&it| !wrappers.of(it).is_empty()).filter(|_| agree()) else {
            return Vec::new();
        };
        let callee = (self.index.mirs.of(id), 0);
        let in_caller = |mark: &Mark| {
            let Region { place, behind, partial } = mark.region;
            let given = mir.argument_in_caller(call, callee, &place)?;
            // What is given for a span is converted to one, so the span's pointer is to its elements.
            let is_span = behind && !place.is_element() && place.last_field().is_some();
            let viewed = is_span.then(|| Region::of(mir, op, &given)).flatten().map(|it| it.place);
            let is_container = |it: &AccessPath| mir.type_of(it).is_some_and(|it| as_container(mir, it).is_some());
            let is_rewrapped = |it: &AccessPath| given.path().is_some_and(|own| own != it && mir.is_temporary(own));
            let value = match viewed {
                _ if place.is_bare() => given,
                Some(it) if is_container(&it) => given,
                Some(it) if is_rewrapped(&it) && mir.record_at(&it) == callee.0.record_at(&place.prefix(0)) => {
                    Operand::Path(it.join(place.steps()))
                }
                Some(it) if is_rewrapped(&it) => given,
                _ => Operand::Path(given.at(place.steps())?),
            };
            let value = if behind { value } else { Operand::Address(*value.path()?) };
            let region = Region::of(mir, op, &value).map(|it| Region { partial: it.partial || partial, ..it })?;
            let switch = match mark.switch {
                None => None,
                Some((position, when_zero)) => {
                    let param = AccessPath::local(callee.0.body.units[0].params[position]);
                    let flag = mir.argument_in_caller(call, callee, &param)?;
                    let terms = self.summaries.executor.terms(mir);
                    if terms.before(mir, op).is_zero(terms, flag) == Some(!when_zero) {
                        return None;
                    }
                    flag.path().and_then(|it| mir.untouched_parameter(op, it)).map(|position| (position, when_zero))
                }
            };
            Some(Mark { region, switch, stream: self.stream_in_caller(mir, op, call, callee.0, mark.stream), ..*mark })
        };
        wrappers.of(id).iter().filter_map(in_caller).collect()
    }

    /// The memory that a modelled call uses on its stream, whether or not it then waits.
    pub(super) fn modelled_marks(
        &'a self,
        mir: &'a Mir<'a>,
        op: OpId,
        call: &Call<'a>,
        work: &'static Work,
    ) -> Vec<Mark> {
        if !work.transfers() && work.runs.is_none() {
            return Vec::new();
        }
        let is_python = mir.language == Language::Python;
        let stream = match &work.on {
            Some(_) if is_python && !mir.is_cython() => Stream::Unknown,
            on => self.stream_at(mir, op, call, on.as_ref()),
        };
        let is_captured = work.captures || self.is_capturing(mir, op);
        let mark = |value: Operand, fills, by| {
            let (region, api, source) = (Region::of(mir, op, &value)?, call.name.into(), mir.ops[op].span);
            Some(Mark { region, stream, lane: work.lane, fills, by, is_captured, switch: None, api, source })
        };
        match work.runs.as_ref().and_then(|slot| call.at(slot)) {
            Some(Operand::Closure(unit)) => {
                let is_used = |freed: &Operand| {
                    let uses = |place: &AccessPath| {
                        let inside = mir.ops_on(place.base).iter().filter(|&&it| mir.is_within(mir.unit_of(it), unit));
                        inside
                            .flat_map(|&it| mir.ops[it].paths())
                            .any(|it| matches!(place.relate(&it), Relation::Same | Relation::Inside(_)))
                    };
                    freed.path().is_some_and(uses)
                };
                let freed = mir.calls().filter_map(|(_, it)| it.at(mir.work(it)?.frees.as_ref()?));
                return freed.filter(is_used).filter_map(|it| mark(it, false, By::Closure)).collect();
            }
            Some(kernel) => {
                let name = kernel.path().and_then(|it| mir.dotted(it));
                let body =
                    name.and_then(|it| mir.lookup(it).iter().find_map(as_function)).map(|id| self.index.mirs.of(id));
                let fills = |position: usize| {
                    let param = body.and_then(|it| Some((it, *it.body.units[0].params.get(position)?)));
                    let region = |local| Region { place: AccessPath::local(local), behind: true, partial: false };
                    param.is_some_and(|(kernel, local)| self.accesses_in(kernel, &region(local), 1).writes)
                };
                let is_pointer = |value: &Operand| {
                    let typed = value.path().and_then(|it| mir.type_of(it));
                    matches!(value, Operand::Path(_)) && typed.is_none_or(|it| mir.resolver.unalias(it).is_indirect())
                        || value.path().is_some_and(|it| ordered_buffer(mir, it).is_some())
                };
                let arguments = call.args.iter().skip(LAUNCH_ARGUMENTS).enumerate().filter(|it| is_pointer(it.1));
                let is_mutable =
                    |value: &Operand| value.path().and_then(|it| mir.type_of(it)).is_some_and(|it| !it.ty.constant);
                let each = |(position, value): (usize, &Operand)| match body {
                    Some(_) => mark(*value, fills(position), By::Kernel),
                    None => mark(*value, is_mutable(value), By::UnseenKernel),
                };
                return arguments.filter_map(each).collect();
            }
            None => {}
        }
        let each = |(slot, fills): (&Slot, bool)| {
            // PyTorch pins the result of a download that does not block.
            let is_result = slot.position == Position::Result;
            let by = if work.stages && !is_result && !is_captured { By::StagedCopy } else { By::Copy };
            let values = match (slot.position, call.at(slot)) {
                _ if is_result && self.destination(mir, op, call, work) != Some(Placement::Host) => Vec::new(),
                (Position::Out(_), Some(entry)) if !is_python => listed(mir, op, entry),
                (_, value) => Vec::from_iter(value),
            };
            let marks = values.into_iter().filter_map(|value| mark(value, fills, by));
            Vec::from_iter(marks.filter(|it| is_result || !is_python || self.is_host_side(mir, op, call, work, it)))
        };
        work.writes.iter().map(|it| (it, true)).chain(work.reads.iter().map(|it| (it, false))).flat_map(each).collect()
    }

    /// Whether an operand of a Python transfer is on the host, and the other is not.
    fn is_host_side(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>, work: &Work, mark: &Mark) -> bool {
        let placement = |value: Operand| self.placement(mir, op, &value);
        let others = if mark.fills { &work.reads } else { &work.writes };
        let is_other_host = others
            .iter()
            .filter(|it| it.position != Position::Result)
            .filter_map(|it| call.at(it))
            .any(|it| placement(it).is_some_and(Placement::is_host))
            || self.destination(mir, op, call, work) == Some(Placement::Host);
        let is_host = match placement(Operand::Path(mark.region.place)) {
            Some(Placement::Pinned) => true,
            Some(Placement::Host) => !work.stages || work.gives.is_none(),
            _ => call.is_vendor && self.pinning(mir, &mark.region.place).is_some(),
        };
        is_host && !is_other_host
    }

    /// Whether the function has begun a capture on the way to an operation, and ends it later.
    pub(super) fn is_capturing(&self, mir: &Mir<'a>, op: OpId) -> bool {
        let captures = self.captures.get(mir.id, || captures_in(mir));
        let begun = &captures[..captures.partition_point(|it| it.0 < op)];
        begun.iter().rev().take_while(|it| op <= it.1).any(|it| mir.dominates(it.0, op))
    }

    /// Where a mark's memory was pinned, if it was.
    pub(super) fn pinned_at(&'a self, mir: &'a Mir<'a>, op: OpId, mark: &Mark) -> Option<Span> {
        let (place, value) = (mark.region.place, Operand::Path(mark.region.place));
        if mir.language == Language::Python && self.placement(mir, op, &value) == Some(Placement::Pinned) {
            return self.origins(mir, op, &value).into_iter().flatten().next().map(|it: Point| it.span());
        }
        // `&block->count` lies in what `block` points at.
        let pointer = if mark.region.behind {
            Some(place)
        } else {
            place.last_field().map(|(position, _)| place.prefix(position))
        };
        let pointer = pointer.filter(|it| it.base != Base::This || !it.is_bare())?;
        let life = match mark.by {
            By::Kernel => self.acquired_as(mir, &pointer, Gives::Managed),
            _ => self.pinning(mir, &pointer),
        };
        life.map(|it| it.span())
            .or_else(|| self.pinned_by_allocator(mir, &mark.region).filter(|_| !mark.by.is_kernel()))
    }
}

/// Each call that begins a capture, with the next that ends one, in order.
fn captures_in(mir: &Mir) -> Vec<(OpId, OpId)> {
    let (mut captures, mut open) = (Vec::new(), Vec::new());
    for (op, work) in mir.calls().filter_map(|(op, call)| Some((op, mir.work(call)?))) {
        if work.captures && work.opens.is_some() {
            open.push((op, &work.opens));
        } else if open.last().is_some_and(|it| work.closes.is_some() && work.closes == *it.1) {
            captures.extend(open.drain(..).map(|it| (it.0, op)));
        }
    }
    captures.extend(open.into_iter().map(|it| (it.0, OpId::MAX)));
    captures
}
