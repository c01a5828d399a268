//! The segments that caching allocators take from the driver, as opposed to the tensors that they hand out.

use super::records::{Process, Stack};
use crate::Kind;

/// Each allocator as its tensors name it, a part of its library's path, and what following it needs.
const ALLOCATORS: [(&str, &str, &str); 2] = [
    ("PyTorch", "/libc10_cuda", "its native caching allocator on x86-64, and LD_PRELOAD left as gpulint set it"),
    (
        "CuPy",
        "/cupy/cuda/memory.",
        "its memory pool, a `python` that is not in development mode, and LD_PRELOAD left as gpulint set it",
    ),
];

fn is_through(stack: &Stack, library: &str) -> bool {
    stack.kind == Kind::DeviceMemory
        && stack.native.iter().any(|frame| frame.module.to_string_lossy().contains(library))
}

fn follows(process: &Process, allocator: &str) -> bool {
    process.stacks.iter().any(|stack| stack.kind == Kind::Tensor && stack.api == allocator)
}

/// Whether each of the process's stacks makes segments whose tensors are followed.
pub(super) fn segments(process: &Process) -> Vec<bool> {
    let (torch, library, _) = ALLOCATORS[0];
    let follows_torch = follows(process, torch);
    let is_segment = |stack: &Stack| stack.counters.pooled != 0 || (follows_torch && is_through(stack, library));
    process.stacks.iter().map(is_segment).collect()
}

/// A warning for each allocator that took memory and reported no tensor.
pub(super) fn unhooked(process: &Process) -> impl Iterator<Item = String> {
    let took_memory =
        |library| process.stacks.iter().any(|stack| stack.counters.made > 0 && is_through(stack, library));
    ALLOCATORS.into_iter().filter(move |&(name, library, _)| !follows(process, name) && took_memory(library)).map(
        |(name, _, needs)| {
            format!(
                "{name}'s tensors could not be followed, so its memory is charged to the lines that found its cache \
                 empty. This version may not be supported; following them also needs {needs}"
            )
        },
    )
}
