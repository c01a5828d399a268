//! Native call stacks, unwound once and recognised afterwards.
//!
//! Unwinding costs microseconds, and a busy site comes with the same stack each time. So each thread remembers where on
//! its stack the return addresses were. If it is back at the same depth and those slots hold the same addresses, it
//! came the same way: each frame's function fixes where the next slot is.

use std::ffi::{c_int, c_void};
use std::rc::Rc;

use super::{Map, mix, sys};

const MAX_FRAMES: usize = 128;
const MAX_DEPTHS: usize = 512;
const MAX_STACKS_AT_A_DEPTH: usize = 32;

pub(super) struct Stack {
    /// Innermost first.
    pub(super) frames: Vec<Frame>,
    pub(super) hash: u64,
}

pub(super) struct Frame {
    pub(super) return_address: usize,
    slot: usize,
}

#[derive(Default)]
pub(super) struct Unwinder {
    seen: Map<usize, Vec<Rc<Stack>>>,
}

impl Unwinder {
    #[inline(never)]
    pub(super) fn capture(&mut self) -> Rc<Stack> {
        let marker = 0u8;
        let depth = std::hint::black_box(&raw const marker) as usize;
        if let Some(stacks) = self.seen.get_mut(&depth)
            && let Some(found) = stacks.iter().position(|stack| stack.is_current())
        {
            stacks[..=found].rotate_right(1);
            return stacks[0].clone();
        }

        let mut frames = unwind();
        // Frames below the marker belong to the unwinder.
        let ours = frames.iter().take_while(|frame| frame.slot < depth).count();
        frames.drain(..ours);
        let hash = frames.iter().fold(0, |hash, frame| mix(hash, frame.return_address as u64));
        let stack = Rc::new(Stack { frames, hash });
        // Other processors keep return addresses elsewhere in the frame, and always unwind.
        if cfg!(target_arch = "x86_64") && stack.is_current() {
            if self.seen.len() >= MAX_DEPTHS {
                self.seen.clear();
            }
            let stacks = self.seen.entry(depth).or_default();
            stacks.truncate(MAX_STACKS_AT_A_DEPTH - 1);
            stacks.insert(0, stack.clone());
        }
        stack
    }
}

impl Stack {
    /// For an address in one of these frames, where that function's return address is and what it is.
    pub(super) fn frame_of(&self, address: usize) -> Option<(usize, usize)> {
        let above = self.frames.iter().position(|frame| frame.slot > address).filter(|&index| index > 0)?;
        Some((self.frames[above].slot, self.frames[above].return_address))
    }

    fn is_current(&self) -> bool {
        // SAFETY: slots are read from the inside out, and each only if the one before matched, so it is in a live frame.
        self.frames.iter().all(|frame| unsafe { (frame.slot as *const usize).read_volatile() } == frame.return_address)
    }
}

fn unwind() -> Vec<Frame> {
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;
    unsafe extern "C" fn visit(frame: *mut c_void, data: *mut c_void) -> c_int {
        let mut is_interrupted = 0;
        // SAFETY: `frame` comes from the unwinder, and `data` is the vector below.
        let (frames, return_address, top) = unsafe {
            (
                &mut *data.cast::<Vec<Frame>>(),
                sys::_Unwind_GetIPInfo(frame, &mut is_interrupted),
                sys::_Unwind_GetCFA(frame),
            )
        };
        if return_address == 0 || frames.len() == MAX_FRAMES {
            return STOP;
        }
        // A signal stops its frame at the start of an instruction, and a call at the end.
        let return_address = return_address + is_interrupted as usize;
        frames.push(Frame { return_address, slot: top.wrapping_sub(size_of::<usize>()) });
        GO_ON
    }
    let mut frames: Vec<Frame> = Vec::new();
    // SAFETY: `visit` takes `data` as this vector.
    unsafe { sys::_Unwind_Backtrace(visit, (&raw mut frames).cast()) };
    frames
}
