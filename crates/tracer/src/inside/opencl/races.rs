//! OpenCL's part of `--races`. A non-blocking transfer waits for a user event, which is set when the program waits.
//!
//! Every queue is taken to be in order. For one that is not, that lets work run early, and hides a race at worst.

use std::ops::Range;

use super::calls::{Call, Role};
use super::{W, Words, real};
use crate::inside::races::host::{self, Work};
use crate::inside::races::order::{Clock, Effects, Gate, Lane, Order};
use crate::inside::{heap, ledger, races};
use crate::tables::Kind;

const COMPLETE: W = 0;
const QUEUE_CONTEXT: W = 0x1090;
const EXECUTION_STATUS: u32 = 0x11d3;

/// What is left to do when the call returns.
#[derive(Default)]
pub(super) struct Pending {
    waited: Clock,
    watches: Vec<(Range<usize>, host::Role, Work)>,
    /// Where the call puts its event, and what that stands for.
    event: Option<(W, Clock)>,
    /// The call's own wait list and the gate. The arguments point into it.
    wait_list: Vec<W>,
}

pub(in crate::inside) fn open_gate(event: W) {
    // SAFETY: the tracer made this event, and still has a reference.
    unsafe {
        real("clSetUserEventStatus", &[event, COMPLETE]);
        real("clReleaseEvent", &[event]);
    }
}

/// It has a reference for the call too, since another thread may open it before the driver has seen it.
unsafe fn make_gate(queue: W) -> Option<W> {
    let mut context: W = 0;
    unsafe {
        real("clGetCommandQueueInfo", &[queue, QUEUE_CONTEXT, size_of::<W>(), (&raw mut context) as W, 0]);
        let gate = (context != 0).then(|| heap::as_driver(|| real("clCreateUserEvent", &[context, 0])));
        gate.filter(|&gate| gate != 0 && real("clRetainEvent", &[gate]) as i32 == 0)
    }
}

/// The position of the argument that says whether the call blocks.
fn blocking_flag(name: &str) -> Option<usize> {
    let starts = |stems: &[&str]| stems.iter().any(|stem| name["clEnqueue".len()..].starts_with(stem));
    if starts(&["Read", "Write", "Map"]) { Some(2) } else { starts(&["SVMMemcpy", "SVMMap", "Memcpy"]).then_some(1) }
}

/// The host memory of a transfer.
unsafe fn host_memory(name: &str, words: &Words) -> Vec<Range<usize>> {
    let triple = |at: usize| unsafe { (words[at] as *const [usize; 3]).as_ref().copied() };
    let rectangle = || {
        let ([x, y, z], [width, height, _]) = (triple(4)?, triple(5)?);
        let pitch = if words[8] == 0 { width } else { words[8] };
        let slice = if words[9] == 0 { pitch.checked_mul(height)? } else { words[9] };
        let offset = z.checked_mul(slice)?.checked_add(y.checked_mul(pitch)?)?.checked_add(x)?;
        Some(host::rows(words[10].checked_add(offset)?, width, pitch, height))
    };
    // A pixel takes a byte at least.
    let image = || {
        let [width, height, _] = triple(4)?;
        Some(host::rows(words[7], width, if words[5] == 0 { width } else { words[5] }, height))
    };
    match name {
        "clEnqueueReadBuffer" | "clEnqueueWriteBuffer" => Some(host::rows(words[5], words[4], words[4], 1)),
        "clEnqueueReadBufferRect" | "clEnqueueWriteBufferRect" => rectangle(),
        "clEnqueueReadImage" | "clEnqueueWriteImage" => image(),
        _ => None,
    }
    .unwrap_or_default()
}

unsafe fn list<'a>(count: W, items: W) -> &'a [W] {
    if items == 0 { &[] } else { unsafe { std::slice::from_raw_parts(items as *const W, count as u32 as usize) } }
}

fn clock_of(order: &Order, events: &[W]) -> Clock {
    let mut clock = Clock::default();
    events.iter().filter_map(|&event| order.events.get(&(event as u64))).for_each(|it| clock.join(it));
    clock
}

fn lane(queue: W) -> Lane {
    Lane { id: queue as u64, legacy: None }
}

/// # Safety
/// `words` are the arguments of `call`. They may be changed, and are then valid while the result lasts.
pub(super) unsafe fn begin(call: &'static Call, words: &mut Words) -> Pending {
    let wait = |clock: &dyn Fn(&Order) -> Clock| {
        races::with(|state| {
            let waited = clock(&state.order);
            state.settle(&waited);
            waited
        })
    };
    let [first, second, ..] = *words;
    match (call.name, call.role) {
        (_, Role::Enqueue { event }) => return unsafe { enqueue(call.name, words, event) },
        ("clFinish", _) => {
            return Pending { waited: wait(&|order| order.clock(lane(first))), ..Pending::default() };
        }
        ("clWaitForEvents", _) => {
            return Pending {
                waited: wait(&|order| clock_of(order, unsafe { list(first, second) })),
                ..Pending::default()
            };
        }
        // These may be how the program waits.
        ("clGetEventInfo", _) if second as u32 != EXECUTION_STATUS => {}
        ("clGetEventInfo" | "clSetEventCallback" | "clGetEventProfilingInfo", _) => {
            wait(&|order| clock_of(order, &[first]));
        }
        ("clReleaseCommandQueue", _) => drop(wait(&|order| order.clock(lane(first)))),
        ("clSetMemObjectDestructorCallback" | "clMemBlockingFreeINTEL", _) => drop(wait(&Order::everything)),
        _ => {}
    }
    Pending::default()
}

unsafe fn enqueue(name: &'static str, words: &mut Words, event: usize) -> Pending {
    let lane = lane(words[0]);
    // It alone has no wait list before its event.
    let waits_for = if name == "clEnqueueMarker" { &[] } else { unsafe { list(words[event - 2], words[event - 1]) } };
    let blocks = blocking_flag(name).is_some_and(|at| words[at] as u32 != 0);
    let is_valid = waits_for.is_empty() == (name == "clEnqueueMarker" || words[event - 2] as u32 == 0);
    let ranges = if blocks || !is_valid { Vec::new() } else { unsafe { host_memory(name, words) } };
    let stack = if ranges.is_empty() { None } else { ledger::place(Kind::Transfer, name) };
    let (held, may_step) = stack.map_or((false, false), |stack| races::with(|state| state.order.sample(stack)));
    let gate = if held { unsafe { make_gate(words[0]) } } else { None };

    let mut pending = Pending::default();
    let is_read = name.starts_with("clEnqueueRead");
    races::with(|state| {
        let mut after = state.order.clock(lane);
        after.join(&clock_of(&state.order, waits_for));
        let mut earlier = state.order.effects_before(&after);
        // An event that no call queued is the program's to set.
        let awaits_host = waits_for.iter().any(|&it| !state.order.events.contains_key(&(it as u64)));
        earlier.awaits_host |= awaits_host;
        let is_native = name == "clEnqueueNativeKernel";
        let effects = Effects {
            signals: false,
            writes_host: is_read || is_native || name.contains("SVM") || name.contains("Map"),
            awaits_host,
        };
        let is_held = gate.is_some() || state.order.is_behind_hold(&after);
        let tick = state.order.queue(lane, after, effects, is_held, stack);
        let clock = state.order.clock(lane);
        if let Some((gate, stack)) = gate.zip(stack) {
            state.order.add_gate(lane.id, Gate::Event(gate));
            let work = Work { stream: lane.id, tick, stack, earlier, may_step };
            let role = if is_read { host::Role::Destination } else { host::Role::Source };
            pending.watches = ranges.into_iter().map(|range| (range, role, work)).collect();
        }
        if blocks || is_native {
            state.settle(&clock);
        }
        pending.waited = if blocks { clock.clone() } else { Clock::default() };
        pending.event = (words[event] != 0).then_some((words[event], clock));
    });
    if let Some(gate) = gate {
        pending.wait_list = [waits_for, &[gate]].concat();
        (words[event - 2], words[event - 1]) = (pending.wait_list.len(), pending.wait_list.as_ptr() as W);
    }
    pending
}

impl Pending {
    /// # Safety
    /// `call` has returned `result`.
    pub(super) unsafe fn finish(self, call: &Call, result: W, succeeded: bool) {
        if let Some(&gate) = self.wait_list.last() {
            unsafe { real("clReleaseEvent", &[gate]) };
        }
        if succeeded {
            races::with(|state| {
                state.complete(&self.waited);
                if let Some((at, clock)) = self.event {
                    state.order.events.insert(unsafe { *(at as *const u64) }, clock);
                } else if call.name == "clCreateUserEvent" {
                    state.order.events.remove(&(result as u64));
                }
            });
            self.watches.into_iter().for_each(|(range, role, work)| host::watch(range, role, work));
        }
    }
}
