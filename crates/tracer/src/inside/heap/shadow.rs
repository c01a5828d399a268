//! Where the heap's blocks start and how long they are, in one byte for each 16 of the heap. It takes no lock.
//!
//! The cell of a block's first granule holds its length in granules, or for a large block a tag, with the length in the
//! cells that follow. A driver's small blocks are not marked.

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize, Ordering::Relaxed};

use crate::inside::sys;

const GRANULE: usize = 16;
const GROUP: usize = 8 * GRANULE;
const MAX_SMALL: u8 = 64;
/// The least length of a large block.
pub(in crate::inside) const LARGE: usize = MAX_SMALL as usize * GRANULE + 1;
const PROGRAMS: u8 = 0xfe;
const DRIVERS: u8 = 0xff;
/// A large block's length has this many digits of six bits, each with the top bit set.
const DIGITS: usize = 7;

pub(in crate::inside) const ADDRESS_BITS: u32 = 47;
pub(in crate::inside) const CHUNK_BITS: u32 = 28;
const CHUNK_CELLS: usize = (1 << CHUNK_BITS) / GRANULE;

/// The cells for each 256 MiB of addresses, mapped when a block first starts there.
static CHUNKS: [AtomicPtr<AtomicU8>; 1 << (ADDRESS_BITS - CHUNK_BITS)] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; 1 << (ADDRESS_BITS - CHUNK_BITS)];
/// One more than the index of each chunk that is mapped.
static MAPPED: [AtomicUsize; 1 << 14] = [const { AtomicUsize::new(0) }; 1 << 14];
static MAPPED_COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline]
fn cell(address: usize) -> Option<&'static AtomicU8> {
    let chunk = CHUNKS.get(address >> CHUNK_BITS)?.load(Relaxed);
    // SAFETY: a chunk has this many cells, and is never unmapped.
    (!chunk.is_null()).then(|| unsafe { &*chunk.add(address / GRANULE % CHUNK_CELLS) })
}

#[inline]
fn get(address: usize) -> u8 {
    cell(address).map_or(0, |cell| cell.load(Relaxed))
}

#[inline]
fn set(address: usize, value: u8) -> Option<()> {
    cell(address).or_else(|| map_chunk(address))?.store(value, Relaxed);
    Some(())
}

#[cold]
fn map_chunk(address: usize) -> Option<&'static AtomicU8> {
    let (index, null) = (address >> CHUNK_BITS, std::ptr::null_mut());
    let chunk = CHUNKS.get(index)?;
    // SAFETY: the mapping is fresh, and unmapped only if another thread's took its place.
    unsafe {
        let cells = sys::mmap(null, CHUNK_CELLS, sys::PROT_READ_WRITE, sys::MAP_SPARSE, -1, 0);
        if cells as isize == -1 {
            return None;
        }
        sys::madvise(cells, CHUNK_CELLS, sys::MADV_NOHUGEPAGE);
        if chunk.compare_exchange(null.cast(), cells.cast(), Relaxed, Relaxed).is_ok() {
            MAPPED.get(MAPPED_COUNT.fetch_add(1, Relaxed))?.store(index + 1, Relaxed);
        } else {
            sys::munmap(cells, CHUNK_CELLS);
        }
    }
    cell(address)
}

/// `None` if there is no memory for it.
#[inline]
pub(super) fn mark(block: usize, len: usize, is_drivers: bool) -> Option<()> {
    let granules = len.div_ceil(GRANULE).max(1);
    if len < LARGE {
        return if is_drivers { Some(()) } else { set(block, granules as u8) };
    }
    for digit in 0..DIGITS {
        set(block + (digit + 1) * GRANULE, 0x80 | (granules >> (6 * digit) & 0x3f) as u8)?;
    }
    set(block, if is_drivers { DRIVERS } else { PROGRAMS })
}

/// Gives the block's length, if it was marked.
#[inline]
pub(super) fn unmark(block: usize) -> Option<usize> {
    let (len, cells) = match get(block) {
        granules @ 1..=MAX_SMALL => (usize::from(granules) * GRANULE, 1),
        PROGRAMS | DRIVERS => (large_len(block), 1 + DIGITS),
        _ => return None,
    };
    (0..cells).filter_map(|i| cell(block + i * GRANULE)).for_each(|cell| cell.store(0, Relaxed));
    Some(len)
}

pub(super) fn is_marked(block: usize) -> bool {
    get(block) != 0
}

fn large_len(block: usize) -> usize {
    (0..DIGITS).map(|digit| usize::from(get(block + (digit + 1) * GRANULE) & 0x3f) << (6 * digit)).sum::<usize>()
        * GRANULE
}

/// The cells of the eight granules round `address`, the first in the lowest byte.
#[inline]
fn group(address: usize) -> u64 {
    // SAFETY: a chunk is aligned and holds whole groups.
    let read = |cell: &AtomicU8| unsafe { cell.as_ptr().cast::<u64>().read_volatile() };
    u64::from_le(cell(address / GROUP * GROUP).map_or(0, read))
}

/// The program's small block that holds `address`.
#[inline]
pub(in crate::inside) fn small_block(address: usize) -> Option<Range<usize>> {
    cell(address).or_else(|| cell(address.saturating_sub(LARGE)))?;
    let mut first = address / GROUP * GROUP;
    let mut cells = group(first) & (u64::MAX >> (56 - 8 * ((address - first) / GRANULE)));
    while cells == 0 {
        first = first.checked_sub(GROUP).filter(|_| address - first < LARGE)?;
        cells = group(first);
    }
    let last = cells.ilog2() / 8;
    let (start, granules) = (first + last as usize * GRANULE, (cells >> (8 * last)) as u8);
    Some(start..start + usize::from(granules) * GRANULE).filter(|block| granules <= MAX_SMALL && address < block.end)
}

/// The memory of a chunk of cells, and the first address that it describes.
pub(in crate::inside) struct Chunk {
    pub(in crate::inside) cells: Range<usize>,
    pub(in crate::inside) base: usize,
}

pub(in crate::inside) fn chunks() -> impl Iterator<Item = Chunk> {
    MAPPED.iter().take(MAPPED_COUNT.load(Relaxed)).filter_map(|index| {
        let index = index.load(Relaxed).checked_sub(1)?;
        let start = CHUNKS[index].load(Relaxed) as usize;
        Some(Chunk { cells: start..start + CHUNK_CELLS, base: index << CHUNK_BITS })
    })
}

impl Chunk {
    /// The large blocks that start in some pages of `cells`, each with whether it is the program's.
    pub(in crate::inside) fn large_blocks(&self, part: Range<usize>) -> impl Iterator<Item = (Range<usize>, bool)> {
        let groups = part.step_by(8).map(|cell| self.base + (cell - self.cells.start) * GRANULE);
        let groups = groups.filter(|&first| group(first) & 0x8080_8080_8080_8080 != 0);
        let starts = groups.flat_map(|first| (first..first + GROUP).step_by(GRANULE));
        let tagged = starts.map(|start| (start, get(start))).filter(|&(_, tag)| tag >= PROGRAMS);
        tagged.map(|(start, tag)| (start..start + large_len(start), tag == PROGRAMS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_found_from_inside_and_across_chunks() {
        let edge = 77 << CHUNK_BITS;
        let (small, large, drivers) = (edge - 4096, edge - 32, edge + (1 << 24));
        for (block, len, is_drivers) in [(small, 100, false), (large, 5 << 20, false), (drivers, LARGE, true)] {
            mark(block, len, is_drivers).unwrap();
        }
        assert_eq!(small_block(small + 99), Some(small..small + 112));
        assert_eq!([small - 1, small + 112, large + 40].map(small_block), [None, None, None]);
        mark(small - 2048 + 48, 1024, false).unwrap();
        assert_eq!(small_block(small - 1024 + 47).map(|block| block.len()), Some(1024));
        let listed = || -> Vec<_> {
            chunks().flat_map(|chunk| chunk.large_blocks(chunk.cells.clone()).collect::<Vec<_>>()).collect()
        };
        assert_eq!(listed(), [(large..large + (5 << 20), true), (drivers..drivers + 1040, false)]);
        assert_eq!([small, large, small].map(unmark), [Some(112), Some(5 << 20), None]);
        assert!((0..=DIGITS).all(|i| !is_marked(large + i * GRANULE)));
    }
}
