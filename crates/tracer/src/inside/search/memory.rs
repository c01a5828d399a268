//! Reading this process's memory with no risk of a fault.

use std::ops::Range;

use super::PIECE;
use crate::inside::sys::{self, Span};

const PAGE: usize = 4096;
const WORD: usize = size_of::<usize>();
/// `IOV_MAX`.
const MAX_SPANS: usize = 1024;

pub(super) struct Memory {
    buffer: Vec<usize>,
    /// Pages that are not resident may have contents.
    is_swapped: bool,
    pid: i32,
}

impl Memory {
    /// `None` where the system forbids it.
    pub(super) fn new() -> Option<Self> {
        let status = std::fs::read("/proc/self/status").ok()?;
        let status = String::from_utf8_lossy(&status);
        let swapped = status.lines().find_map(|line| line.strip_prefix("VmSwap:")?.split_whitespace().next());
        let is_swapped = swapped.is_some_and(|kibibytes| kibibytes != "0");
        let mut memory = Self { buffer: vec![0; 4 * PIECE / WORD], is_swapped, pid: std::process::id() as i32 };
        let probe = 1usize;
        (memory.words((&raw const probe) as usize) == Some([probe])).then_some(memory)
    }

    /// Copies the spans into the buffer up to the first fault, and gives the number of bytes.
    fn copy(&mut self, spans: &[Span]) -> usize {
        let buffer = Span { start: self.buffer.as_mut_ptr() as usize, len: self.buffer.len() * WORD };
        // As the source of a write, memory is read as any system call would, which works for a driver's mappings too.
        // SAFETY: only the buffer is written.
        unsafe { sys::process_vm_writev(self.pid, spans.as_ptr(), spans.len(), &buffer, 1, 0) }.max(0) as usize
    }

    pub(super) fn words<const N: usize>(&mut self, start: usize) -> Option<[usize; N]> {
        (self.copy(&[Span { start, len: N * WORD }]) == N * WORD).then(|| std::array::from_fn(|i| self.buffer[i]))
    }

    /// Takes as many of `pieces` as fit in the buffer, and gives the words of each. Pages that fault are left out.
    pub(super) fn read<'a>(&'a mut self, pieces: &mut Vec<Range<usize>>) -> Vec<&'a [usize]> {
        let (mut spans, mut room) = (Vec::new(), self.buffer.len() * WORD);
        while spans.len() < MAX_SPANS
            && let Some(piece) = pieces.pop_if(|piece| piece.len() <= room)
        {
            let start = piece.start.next_multiple_of(WORD);
            let len = piece.end.saturating_sub(start) / WORD * WORD;
            spans.push(Span { start, len });
            room -= len;
        }
        let copied = self.copy(&spans);
        let (mut words, mut read) = (&self.buffer[..copied / WORD], Vec::new());
        let mut spans = spans.into_iter();
        for Span { start, len } in spans.by_ref() {
            let (ours, rest) = words.split_at(words.len().min(len / WORD));
            read.push(ours);
            words = rest;
            if size_of_val(ours) < len {
                let next_page = ((start + size_of_val(ours)) / PAGE + 1) * PAGE;
                pieces.extend(Some(next_page..start + len).filter(|rest| !rest.is_empty()));
                break;
            }
        }
        pieces.extend(spans.map(|Span { start, len }| start..start + len));
        read
    }

    /// The parts of `range` that may hold more than zeros. Stacks and reservations are mostly untouched.
    pub(super) fn touched(&self, range: Range<usize>) -> Vec<Range<usize>> {
        let first = range.start / PAGE * PAGE;
        let mut resident = vec![0u8; (range.end - first).div_ceil(PAGE)];
        // SAFETY: there is a byte for each page.
        if self.is_swapped || unsafe { sys::mincore(first, range.end - first, resident.as_mut_ptr()) } != 0 {
            return Vec::from([range]);
        }
        let (mut parts, mut start) = (Vec::new(), first);
        for run in resident.chunk_by(|a, b| a & 1 == b & 1) {
            let end = start + run.len() * PAGE;
            if run[0] & 1 == 1 {
                parts.push(start.max(range.start)..end.min(range.end));
            }
            start = end;
        }
        parts
    }
}
