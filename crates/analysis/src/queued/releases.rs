//! The calls that release memory without waiting for all the work that uses it.

use super::streams::Stream;
use super::{LONGEST_WRAPPER, Queued};
use crate::mir::{AccessPath, Call, Mir, OpId, Operand, Target};
use crate::models::Position;

/// How many wrappers deep a release is looked for.
const DEPTH: u8 = 2;

#[derive(Clone, Copy)]
pub(super) struct Release {
    pub(super) memory: Operand,
    pub(super) order: Order,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// The host's allocator takes it at once.
    Host,
    /// The device's does.
    Device,
    /// It waits for the device, unless the memory is a pool's.
    Waits,
    After(Stream),
}

impl Order {
    /// With its stream as other code names it.
    pub(super) fn map(self, named: impl FnOnce(Stream) -> Stream) -> Order {
        if let Order::After(stream) = self { Order::After(named(stream)) } else { self }
    }
}

/// Whether an operation runs unless a pointer is null.
fn runs_unless_null(mir: &Mir, op: OpId, pointer: &AccessPath) -> bool {
    let guards = mir.cfg.guards(mir.ops[op].block);
    mir.unit_of(op) == 0 && guards.iter().all(|it| mir.test(it.block).against_zero() == Some(*pointer))
}

impl<'a> Queued<'a> {
    /// How a function releases a place, if it does so unless that is null.
    pub(super) fn sure_release(&'a self, mir: &'a Mir<'a>, place: &AccessPath) -> Option<Order> {
        let of_place = |(op, _)| {
            let release = self.release(mir, op).filter(|it| it.memory == Operand::Path(*place))?;
            runs_unless_null(mir, op, place).then_some(release.order)
        };
        mir.calls().find_map(of_place)
    }

    pub(super) fn release(&'a self, mir: &'a Mir<'a>, op: OpId) -> Option<Release> {
        self.release_within(mir, op, DEPTH)
    }

    fn release_within(&'a self, mir: &'a Mir<'a>, op: OpId, depth: u8) -> Option<Release> {
        let call = mir.ops[op].call()?;
        let Some(work) = mir.work(call) else {
            return match mir.target(call) {
                Target::Delete => Some(Release { memory: *call.args.first()?, order: Order::Host }),
                _ => self.wrapped_release(mir, op, call, depth.checked_sub(1)?),
            };
        };
        let memory = call.at(work.frees.as_ref()?)?;
        let order = match &work.on {
            _ if work.at_once => Order::Host,
            _ if work.waits.is_some() => Order::Waits,
            Some(slot) if slot.position == Position::None && call.at(slot).is_none() => Order::Device,
            on => Order::After(self.stream_at(mir, op, call, on.as_ref())),
        };
        Some(Release { memory, order })
    }

    /// A callee that never waits, and releases its parameter unless that is null.
    fn wrapped_release(&'a self, mir: &'a Mir<'a>, op: OpId, call: &Call<'a>, depth: u8) -> Option<Release> {
        let [id] = *mir.target(call).certain_functions() else { return None };
        if call.args.is_empty() || mir.program.length(id) > LONGEST_WRAPPER {
            return None;
        }
        let callee = self.index.mirs.of(id);
        let of_parameter = |(inner, _)| {
            let release = self.release_within(callee, inner, depth)?;
            let place = *release.memory.path().filter(|it| it.is_bare() && callee.is_from_parameter(it))?;
            let order = release.order.map(|stream| self.stream_in_caller(mir, op, call, callee, stream));
            let memory = mir.argument_in_caller(call, (callee, 0), &place)?;
            runs_unless_null(callee, inner, &place).then_some(Release { memory, order })
        };
        callee.calls().find_map(of_parameter).filter(|_| !self.may_wait(id))
    }
}
