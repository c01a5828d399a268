//! Which handles the program can still reach, found as a conservative collector would.
//!
//! The roots are all writable memory but the C heap and the drivers' own data: globals, stacks, thread-locals, and what
//! other allocators and interpreters have mapped. From there the search follows any word that points into a heap block
//! of the program's. Other threads are not stopped, so the kernel does all the reading, and nothing here can fault.

mod memory;
mod roots;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;

use self::memory::Memory;
use super::heap::shadow;
use super::{Map, python, sys};

/// Ranges are read in pieces of this length, at multiples of it.
const PIECE: usize = 1 << 16;
/// How much of a large range is taken up at a time.
const STRIDE: usize = 1 << 26;
/// How much of a pinned or managed allocation is searched. Reading managed memory moves it to the host.
const MAX_CONTENTS: usize = 1 << 20;

pub(super) struct Target {
    /// A pointer into any of these keeps it.
    pub(super) addresses: Vec<Range<usize>>,
    pub(super) contents: Contents,
    /// The search ends early once all the awaited targets are found.
    pub(super) awaited: bool,
    pub(super) found: bool,
}

/// What lies at a target's addresses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Contents {
    /// Device memory, or the driver's own object.
    Unreadable,
    /// Memory from the driver in which the program may keep handles.
    Readable,
    /// The program's own memory.
    Ordinary,
}

/// Marks the targets that it finds, and says whether it got to its end before `deadline`, in the thread's own time.
#[inline(never)]
pub(super) fn run(targets: &mut [Target], deadline: Duration) -> bool {
    // A pointer that is only in a register becomes part of the stack.
    let mut registers = [0u128; 320];
    // SAFETY: there is room for any processor's `ucontext_t`.
    unsafe { sys::getcontext(registers.as_mut_ptr().cast()) };
    let complete = search(targets, registers.as_ptr() as usize, deadline).is_some();
    std::hint::black_box(&registers);
    complete
}

#[inline(never)]
fn search(targets: &mut [Target], stack_top: usize, deadline: Duration) -> Option<()> {
    let mut memory = Memory::new()?;
    let roots::Roots { ranges, large_blocks } = roots::list(&mut memory, stack_top)?;
    let mut search = Search::new(targets, large_blocks);
    search.large.extend(ranges.into_iter().map(|range| Reverse((range.len(), range.start))));
    let has_integers = python::is_loaded();
    while search.awaited > 0 {
        if sys::thread_time() > deadline {
            return None;
        }
        if !search.pieces.is_empty() {
            for words in memory.read(&mut search.pieces) {
                words.iter().for_each(|&word| search.visit(word));
                if has_integers {
                    words.windows(4).filter_map(python_integer).for_each(|value| search.visit(value));
                }
            }
        } else if let Some(Reverse((len, start))) = search.large.pop() {
            let taken = len.min(STRIDE);
            search.large.extend((len > taken).then_some(Reverse((len - taken, start + taken))));
            memory.touched(start..start + taken).into_iter().for_each(|part| search.add_pieces(part));
        } else if let Some(contents) = search.contents.pop() {
            search.add_pieces(contents);
        } else {
            break;
        }
    }
    Some(())
}

/// The value of a live CPython integer of one or two 30-bit digits, if these words are one.
fn python_integer(words: &[usize]) -> Option<usize> {
    let &[references, _type, size, digits] = words else { return None };
    let (low, high) = (digits & 0x3fff_ffff, digits >> 32);
    match size {
        // A freed object starts with null or a pointer.
        _ if references == 0 || references >> 32 != 0 => None,
        // From 3.12 the count of digits is shifted by three.
        1 | 8 => Some(low),
        2 | 16 => Some(low | high << 30),
        _ => None,
    }
}

struct Search<'a> {
    targets: &'a mut [Target],
    awaited: usize,
    /// The targets' addresses, sorted, with those that overlap merged.
    spans: Vec<Span>,
    /// The program's large blocks, sorted.
    large_blocks: Vec<Range<usize>>,
    /// For each chunk of addresses, whether a target or a block may lie in it. Most words are data, and stop here.
    inhabited: Vec<bool>,
    /// The starts of the blocks that have been queued.
    seen: Map<usize, ()>,
    /// What is left to read, in the order that it is taken up. Handles are seldom kept in the largest blocks.
    pieces: Vec<Range<usize>>,
    large: BinaryHeap<Reverse<(usize, usize)>>,
    contents: Vec<Range<usize>>,
}

struct Span {
    range: Range<usize>,
    /// Those not yet met in this search.
    targets: Vec<usize>,
    is_ordinary: bool,
}

impl<'a> Search<'a> {
    fn new(targets: &'a mut [Target], large_blocks: Vec<Range<usize>>) -> Self {
        let each = targets.iter().enumerate();
        let mut all: Vec<_> = each.flat_map(|(i, target)| target.addresses.iter().map(move |at| (at, i))).collect();
        all.sort_unstable_by_key(|(range, _)| range.start);
        let mut spans: Vec<Span> = Vec::new();
        for (range, target) in all {
            let is_ordinary = targets[target].contents == Contents::Ordinary;
            match spans.last_mut().filter(|last| range.start < last.range.end) {
                Some(last) => {
                    last.range.end = last.range.end.max(range.end);
                    last.targets.push(target);
                    last.is_ordinary |= is_ordinary;
                }
                None => spans.push(Span { range: range.clone(), targets: vec![target], is_ordinary }),
            }
        }
        let awaited = targets.iter().filter(|target| target.awaited && !target.found).count();
        let mut inhabited = vec![false; 1 << (shadow::ADDRESS_BITS - shadow::CHUNK_BITS)];
        // A small block may reach into the next chunk.
        let heaps = shadow::chunks().map(|chunk| chunk.base..chunk.base + (1 << shadow::CHUNK_BITS));
        for range in heaps.chain(spans.iter().map(|span| span.range.clone())).chain(large_blocks.iter().cloned()) {
            let chunks = range.start >> shadow::CHUNK_BITS..=(range.end >> shadow::CHUNK_BITS).min(inhabited.len() - 1);
            chunks.for_each(|chunk| inhabited[chunk] = true);
        }
        let (seen, pieces, large, contents) = Default::default();
        Self { targets, awaited, spans, large_blocks, inhabited, seen, pieces, large, contents }
    }

    #[inline]
    fn visit(&mut self, word: usize) {
        // Lock-free containers keep a tag in the top bits.
        let address = word & ((1 << shadow::ADDRESS_BITS) - 1);
        if address >= 4096 && self.inhabited[address >> shadow::CHUNK_BITS] {
            self.follow(address);
        }
    }

    #[inline(never)]
    fn follow(&mut self, address: usize) {
        if self.meet(address) {
            return;
        }
        let large = || {
            let after = self.large_blocks.partition_point(|block| block.end <= address);
            self.large_blocks.get(after).filter(|block| block.start <= address).cloned()
        };
        let Some(block) = shadow::small_block(address).or_else(large) else { return };
        if self.seen.insert(block.start, ()).is_some() {
            return;
        }
        if block.len() > PIECE {
            self.large.push(Reverse((block.len(), block.start)));
        } else {
            self.pieces.push(block);
        }
    }

    /// Marks the targets at `address`, and says whether the memory there is a driver's.
    #[inline]
    fn meet(&mut self, address: usize) -> bool {
        let after = self.spans.partition_point(|span| span.range.end <= address);
        let Some(span) = self.spans.get_mut(after).filter(|span| span.range.start <= address) else { return false };
        for target in span.targets.drain(..) {
            let target = &mut self.targets[target];
            self.awaited -= usize::from(target.awaited && !target.found);
            target.found = true;
            if target.contents == Contents::Readable {
                let starts = target.addresses.iter().map(|at| at.start..at.end.min(at.start + MAX_CONTENTS));
                self.contents.extend(starts);
            }
        }
        !span.is_ordinary
    }

    fn add_pieces(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end {
            let next = end.min((start / PIECE + 1) * PIECE);
            self.pieces.push(start..next);
            start = next;
        }
    }
}
