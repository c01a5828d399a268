//! Finding identifiers in text without lexing it, so that comments and strings count too.

use gpulint_ir::FileId;
use memchr::memmem;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

#[inline]
pub(crate) const fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'_') | (byte >= 0x80)
}

/// Never zero, which marks an empty slot.
pub(crate) fn hash(word: &[u8]) -> u32 {
    hash_start(word, word.len())
}

/// The hash of the first `length` bytes. With more bytes after them, most words take no branch that depends on length.
#[inline]
fn hash_start(mut text: &[u8], mut length: usize) -> u32 {
    let mix = |state: u64, block: u128| {
        let product = u128::from(block as u64 ^ 0x243f_6a88_85a3_08d3) * u128::from((block >> 64) as u64 ^ state);
        product as u64 ^ (product >> 64) as u64
    };
    let mut state = 0x9e37_79b9_7f4a_7c15;
    while let Some((block, rest)) = text.split_first_chunk::<16>().filter(|_| length > 16) {
        (state, text, length) = (mix(state, u128::from_le_bytes(*block)), rest, length - 16);
    }
    let block = text.first_chunk::<16>().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..length].copy_from_slice(&text[..length]);
        padded
    });
    let mask = u128::MAX.checked_shr(128 - 8 * length as u32).unwrap_or(0);
    let state = mix(state, u128::from_le_bytes(block) & mask);
    ((state ^ (state >> 32)) as u32).max(1)
}

/// Calls `visit` with the offset and bytes of each identifier.
pub(crate) fn each_word<'a>(text: &'a [u8], mut visit: impl FnMut(usize, &'a [u8])) {
    let mut emit = |start: usize, end: usize| {
        if !text[start].is_ascii_digit() {
            visit(start, &text[start..end]);
        }
    };
    // One bit for each byte finds the edges of words without a branch for each byte.
    let (mut inside, mut start) = (false, 0);
    for (number, chunk) in text.chunks(64).enumerate() {
        let mask = word_mask(chunk);
        let mut edges = mask ^ ((mask << 1) | u64::from(inside));
        while edges != 0 {
            let at = number * 64 + edges.trailing_zeros() as usize;
            edges &= edges - 1;
            if inside {
                emit(start, at);
            }
            (inside, start) = (!inside, at);
        }
    }
    if inside {
        emit(start, text.len());
    }
}

#[inline]
fn word_mask(chunk: &[u8]) -> u64 {
    let mut flags = [0u8; 64];
    for (flag, &byte) in flags.iter_mut().zip(chunk) {
        *flag = u8::from(is_word_byte(byte));
    }
    // The multiplication gathers the low bit of each of eight bytes into the top byte.
    let gather = |eight: [u8; 8]| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks::<8>().0.iter().enumerate().fold(0, |mask, (at, &eight)| mask | gather(eight) << (at * 8))
}

/// The offsets at which `word` is a whole identifier.
pub(crate) fn occurrences<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let bytes = text.as_bytes();
    let is_edge = |at: usize| !bytes.get(at).is_some_and(|&byte| is_word_byte(byte));
    memmem::find_iter(bytes, word).filter(move |&at| is_edge(at.wrapping_sub(1)) && is_edge(at + word.len()))
}

/// The sorted offsets of each of the words that occurs.
pub(crate) fn positions<'w>(text: &str, words: &[&'w str]) -> FxHashMap<&'w str, Vec<u32>> {
    const FASTER_ONE_BY_ONE: usize = 8;
    if words.len() <= FASTER_ONE_BY_ONE {
        return words.iter().map(|&word| (word, occurrences(text, word).map(|at| at as u32).collect())).collect();
    }
    let mut found: FxHashMap<&[u8], Vec<u32>> = words.iter().map(|word| (word.as_bytes(), Vec::new())).collect();
    each_word(text.as_bytes(), |at, word| {
        if let Some(offsets) = found.get_mut(word) {
            offsets.push(at as u32);
        }
    });
    words.iter().filter_map(|&word| Some((word, found.remove(word.as_bytes())?))).collect()
}

/// Which files hold which identifiers. It keeps hashes, so it may rarely name a file too many.
pub(crate) struct WordIndex {
    /// Where each bucket starts in `entries`, and then where the last ends.
    starts: Vec<u32>,
    /// Each bucket is sorted by file.
    entries: Vec<(FileId, u32)>,
}

impl WordIndex {
    pub(crate) fn new(texts: &[&str]) -> WordIndex {
        let hashes: Vec<Vec<u32>> = texts.par_iter().map(|text| distinct_hashes(text)).collect();
        let total: usize = hashes.iter().map(Vec::len).sum();
        let buckets = (total / 8).next_power_of_two();
        let mut starts = vec![0u32; buckets + 1];
        for &hash in hashes.iter().flatten() {
            starts[hash as usize & (buckets - 1)] += 1;
        }
        for bucket in 1..=buckets {
            starts[bucket] += starts[bucket - 1];
        }
        let mut entries = vec![(FileId(0), 0); total];
        for (file, hashes) in hashes.into_iter().enumerate().rev() {
            for hash in hashes {
                let start = &mut starts[hash as usize & (buckets - 1)];
                *start -= 1;
                entries[*start as usize] = (FileId(file as u32), hash);
            }
        }
        WordIndex { starts, entries }
    }

    fn bucket(&self, hash: u32) -> &[(FileId, u32)] {
        let bucket = hash as usize & (self.starts.len() - 2);
        &self.entries[self.starts[bucket] as usize..self.starts[bucket + 1] as usize]
    }

    /// In order.
    pub(crate) fn files(&self, word: &str) -> impl Iterator<Item = FileId> + use<'_> {
        let hash = hash(word.as_bytes());
        self.bucket(hash).iter().filter(move |entry| entry.1 == hash).map(|entry| entry.0)
    }

    pub(crate) fn contains(&self, file: FileId, word: &str) -> bool {
        let hash = hash(word.as_bytes());
        let bucket = self.bucket(hash);
        let from_file = &bucket[bucket.partition_point(|entry| entry.0 < file)..];
        from_file.iter().take_while(|entry| entry.0 == file).any(|entry| entry.1 == hash)
    }
}

fn distinct_hashes(text: &str) -> Vec<u32> {
    #[inline]
    fn insert(slots: &mut [u32], hash: u32) -> bool {
        let mut at = hash as usize;
        loop {
            at &= slots.len() - 1;
            if slots[at] == hash {
                return false;
            }
            if slots[at] == 0 {
                slots[at] = hash;
                return true;
            }
            at += 1;
        }
    }
    let mut slots = vec![0; (text.len() / 8).clamp(64, 1 << 14).next_power_of_two()];
    let mut distinct = Vec::with_capacity(slots.len() / 4);
    each_word(text.as_bytes(), |at, word| {
        let hash = hash_start(&text.as_bytes()[at..], word.len());
        if insert(&mut slots, hash) {
            distinct.push(hash);
            if distinct.len() * 2 > slots.len() {
                slots = vec![0; slots.len() * 4];
                for &hash in &distinct {
                    insert(&mut slots, hash);
                }
            }
        }
    });
    distinct
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_found_across_chunk_edges() {
        for padding in 0..130 {
            let text = format!("{}ab_1+0x1f é9", " ".repeat(padding));
            let mut found = Vec::new();
            each_word(text.as_bytes(), |at, word| found.push((at - padding, word)));
            assert_eq!(found, [(0, "ab_1".as_bytes()), (10, "é9".as_bytes())]);
        }
    }

    #[test]
    fn a_hash_does_not_depend_on_what_follows() {
        let text = b"a_name_that_is_longer_than_two_blocks_of_sixteen bytes";
        let mut hashes: Vec<u32> = (0..=text.len()).map(|length| hash_start(text, length)).collect();
        assert!(hashes.iter().enumerate().all(|(length, &found)| found == hash(&text[..length])));
        hashes.sort_unstable();
        hashes.dedup();
        assert_eq!(hashes.len(), text.len() + 1);
    }

    #[test]
    fn the_index_knows_whole_words_only() {
        let index = WordIndex::new(&["free(p)", "unfree", "// free"]);
        assert_eq!(index.files("free").collect::<Vec<_>>(), [FileId(0), FileId(2)]);
        assert!(index.contains(FileId(1), "unfree") && !index.contains(FileId(1), "free"));
    }
}
