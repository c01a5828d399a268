//! Stepping a thread, one instruction at a time, for memory whose page cannot be guarded.
//!
//! A page of the heap or the stack holds locks and buffers that system calls use, and those calls would fail on it. So
//! the thread that queued the work is watched for its next few instructions instead. A trap can come inside `malloc`,
//! so the handler takes no lock until it has a hit.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::decode::{self, Instruction};
use super::host::{self, Role};
use super::signals::Registers;
use super::{during, guard, has_state, with};
use crate::inside::{modules, python};
use crate::tables::{Hazard, LIBRARY};

/// A step can take 30 µs in a virtual machine.
const STEPS: u32 = 5_000;
/// Once the process has taken `MANY_STEPS`.
const FEWER_STEPS: u32 = 1_000;
const MANY_STEPS: u64 = 300_000;
const MAX_TARGETS: usize = 16;
const TRAP_FLAG: usize = 0x100;

static TAKEN: AtomicU64 = AtomicU64::new(0);
/// The start and end of a harness's wrappers.
pub(in crate::inside) static WRAPPERS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

#[derive(Clone, Copy)]
struct Target {
    start: usize,
    end: usize,
    role: Role,
    /// Of its function's return address, or 0.
    slot: usize,
}

thread_local! {
    static LEFT: Cell<u32> = const { Cell::new(0) };
    static HAS_STEPPED: Cell<bool> = const { Cell::new(false) };
    static TARGETS: [Cell<Option<Target>>; MAX_TARGETS] = const { [const { Cell::new(None) }; MAX_TARGETS] };
}

fn set_trap_flag(on: bool) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: only the trap flag changes, and `on_trap` takes the traps.
    unsafe {
        let (kept, set) = (!TRAP_FLAG, if on { TRAP_FLAG } else { 0 });
        std::arch::asm!("pushfq", "and [rsp], {}", "or [rsp], {}", "popfq", in(reg) kept, in(reg) set);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = on;
}

/// Steps this thread once its API call has returned.
pub(super) fn begin() {
    HAS_STEPPED.set(true);
    let steps = if TAKEN.load(Relaxed) < MANY_STEPS { STEPS } else { FEWER_STEPS };
    // An interpreter needs more for each line, and so does a harness, which runs its probes between them.
    LEFT.set(if python::is_loaded() || super::wants_suspects() { 6 * steps } else { steps });
}

pub(super) fn taken() -> u64 {
    TAKEN.load(Relaxed)
}

/// The same from a signal handler.
pub(super) fn begin_at(registers: &mut Registers) {
    begin();
    if aim() {
        registers.flags |= TRAP_FLAG;
    }
}

pub(super) fn suspend() {
    if LEFT.get() > 0 {
        set_trap_flag(false);
    }
}

pub(super) fn resume() {
    if LEFT.get() > 0 && !has_state() && aim() {
        set_trap_flag(true);
    }
}

/// Copies the latest watches that need steps. Says whether there are any.
fn aim() -> bool {
    let targets: Vec<_> = with(|state| {
        let open = state.host.watches.iter().rev().filter(|watch| watch.needs_steps());
        let target = |watch: &host::Watch| {
            let slot = watch.frame.map_or(0, |(slot, _)| slot);
            Target { start: watch.range.start, end: watch.range.end, role: watch.role, slot }
        };
        open.take(MAX_TARGETS).map(target).collect()
    });
    TARGETS.with(|cells| cells.iter().enumerate().for_each(|(index, cell)| cell.set(targets.get(index).copied())));
    if targets.is_empty() {
        LEFT.set(0);
    }
    !targets.is_empty()
}

fn any_target(test: impl Fn(Target) -> bool) -> bool {
    TARGETS.with(|cells| cells.iter().map_while(Cell::get).any(test))
}

/// Looks at the instruction that is about to run. Says whether the trap is ours.
pub(super) fn on_trap(registers: &mut Registers) -> bool {
    if !HAS_STEPPED.get() {
        return false;
    }
    TAKEN.fetch_add(1, Relaxed);
    LEFT.set(if host::is_watching() { LEFT.get().saturating_sub(1) } else { 0 });
    if LEFT.get() > 0 && !has_state() {
        let numbered = registers.numbered();
        // SAFETY: the decoder reads no byte past the instruction's end.
        let byte = |offset: usize| unsafe { *((registers.instruction + offset) as *const u8) };
        look_at(decode::decode(byte, registers.instruction, &numbered), registers.instruction, numbered[4]);
    }
    if LEFT.get() == 0 {
        registers.flags &= !TRAP_FLAG;
    }
    true
}

fn look_at(instruction: Instruction, at: usize, stack_pointer: usize) {
    /// Those that block signals, replace handlers, or start or end a thread or program.
    const UNSAFE_CALLS: [usize; 11] = [13, 14, 15, 56, 57, 58, 59, 60, 231, 322, 435];
    let touch = |address: usize, hazard: Hazard, scans: bool| {
        let is_hit = |it: Target| (it.start..it.end).contains(&address) && it.role.minds(hazard);
        if any_target(is_hit) && !reads_too_far(at, scans) {
            if guard::is_in_driver() {
                return LEFT.set(0);
            }
            during("", || host::touched(address..address + 1, hazard));
            aim();
        }
    };
    match instruction {
        Instruction::Load { address, scans } => touch(address, Hazard::Read, scans),
        Instruction::Store(address) => touch(address, Hazard::Write, false),
        Instruction::Move { from, to } => {
            touch(from, Hazard::Read, false);
            touch(to, Hazard::Write, false);
        }
        Instruction::Return if any_target(|it| it.slot == stack_pointer) => {
            during("", || host::returning(stack_pointer));
            aim();
        }
        Instruction::SystemCall(number) if UNSAFE_CALLS.contains(&number) => LEFT.set(0),
        _ => {}
    }
}

/// The C library's string functions read past the end of a string, and wrappers past the last argument on the stack.
fn reads_too_far(at: usize, scans: bool) -> bool {
    let is_in = |name| modules::loaded().iter().any(|it| it.is_named(name) && it.range.contains(&(at as u64)));
    let [start, end] = WRAPPERS.each_ref().map(|it| it.load(Relaxed));
    (start..end).contains(&at) || is_in(LIBRARY) || (scans && is_in("libc.so"))
}
