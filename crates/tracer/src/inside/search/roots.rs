//! The memory that a search starts from.

use std::ops::Range;

use super::memory::Memory;
use crate::inside::heap::shadow;
use crate::inside::{modules, sys};

/// The size and alignment of the heaps that glibc maps for threads.
const ARENA: usize = 64 << 20;

pub(super) struct Roots {
    pub(super) ranges: Vec<Range<usize>>,
    /// The program's, sorted.
    pub(super) large_blocks: Vec<Range<usize>>,
}

/// What lies below `stack_top` in this thread's stack is dead.
pub(super) fn list(memory: &mut Memory, stack_top: usize) -> Option<Roots> {
    let loaded = modules::loaded();
    let range = |module: &modules::Module| module.range.start as usize..module.range.end as usize;
    let mut holes: Vec<_> = loaded.iter().filter(|module| module.is_driver()).map(range).collect();
    holes.extend(own_stack().filter(|stack| stack.contains(&stack_top)).map(|stack| stack.start..stack_top));

    let maps = std::fs::read("/proc/self/maps").ok()?;
    let mut writable = Vec::new();
    for (mut mapping, name) in String::from_utf8_lossy(&maps).lines().filter_map(private_mapping) {
        if name == "[heap]" {
            // The kernel may count the end of the executable's data as part of it.
            let executable = range(loaded.first()?);
            mapping.end = if executable.contains(&mapping.start) { executable.end } else { mapping.start };
        }
        let starts = (mapping.start.next_multiple_of(ARENA)..mapping.end).step_by(ARENA);
        holes.extend(starts.filter(|&start| is_arena(memory, start)).map(|start| start..start + ARENA));
        writable.push(mapping);
    }

    // A block with a mapping of its own is no root, whoever made it.
    let mut large_blocks = Vec::new();
    for chunk in shadow::chunks() {
        for (block, is_programs) in
            memory.touched(chunk.cells.clone()).into_iter().flat_map(|at| chunk.large_blocks(at))
        {
            large_blocks.extend(is_programs.then(|| block.clone()));
            holes.push(block);
        }
        holes.push(chunk.cells);
    }
    large_blocks.sort_unstable_by_key(|block| block.start);
    Some(Roots { ranges: subtract(writable, holes), large_blocks })
}

/// The addresses and name in a line of /proc/self/maps, if it is writable, private and no device's.
fn private_mapping(line: &str) -> Option<(Range<usize>, &str)> {
    let mut fields = line.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let (access, name) = (fields.next()?, fields.nth(3).unwrap_or_default());
    let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
    (access.starts_with("rw") && access.ends_with('p') && !name.starts_with("/dev/")).then_some((range, name))
}

/// Whether glibc's `heap_info` is here: the arena, which follows the first such header, and two sizes.
fn is_arena(memory: &mut Memory, start: usize) -> bool {
    memory.words(start).is_some_and(|[arena, previous, used, writable]| {
        let sizes_fit = 0 < used && used <= writable && writable <= ARENA && writable.is_multiple_of(4096);
        sizes_fit && previous.is_multiple_of(ARENA) && (1..128).contains(&(arena % ARENA))
    })
}

fn own_stack() -> Option<Range<usize>> {
    let (mut attributes, mut start, mut len) = ([0u64; 16], 0, 0);
    let attributes = attributes.as_mut_ptr().cast();
    // SAFETY: there is room for a `pthread_attr_t`, which is used only once it is filled.
    unsafe {
        if sys::pthread_getattr_np(sys::pthread_self(), attributes) != 0 {
            return None;
        }
        sys::pthread_attr_getstack(attributes, &mut start, &mut len);
        sys::pthread_attr_destroy(attributes);
    }
    Some(start..start + len)
}

/// `ranges` are sorted and apart.
fn subtract(ranges: Vec<Range<usize>>, mut holes: Vec<Range<usize>>) -> Vec<Range<usize>> {
    holes.sort_unstable_by_key(|hole| hole.start);
    let (mut holes, mut covered, mut rest) = (holes.into_iter().peekable(), 0, Vec::new());
    for range in ranges {
        while let Some(hole) = holes.next_if(|hole| hole.start < range.end) {
            rest.push(range.start.max(covered)..hole.start);
            covered = covered.max(hole.end);
        }
        rest.push(range.start.max(covered)..range.end);
    }
    rest.retain(|range| !range.is_empty());
    rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn holes_may_overlap_and_span_ranges() {
        let rest = super::subtract(vec![10..20, 30..40, 50..60], vec![18..33, 0..5, 12..14, 13..15, 50..60]);
        assert_eq!(rest, [10..12, 15..18, 33..40]);
    }
}
