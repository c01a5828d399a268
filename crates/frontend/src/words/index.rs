//! Which files hold which identifiers, and where one file holds each.

use std::ops::Range;

use gpulint_ir::FileId;
use multiversion::multiversion;
use rayon::prelude::*;

use super::hashes::{BATCH, each_batch};
use super::{hash, is_word_at};

/// Numbers by the hash of a word, each hash's in the order given.
struct Buckets {
    /// Where each bucket starts in `entries`, and then where the last ends.
    starts: Vec<u32>,
    /// The high bits of a hash, and in the bits of `numbers`, a number.
    entries: Vec<u32>,
    numbers: u32,
}

impl Buckets {
    /// The low bits of a hash pick its bucket. None are lost if there are as many buckets as the numbers' `limit`.
    fn new(
        total: usize,
        buckets: usize,
        limit: usize,
        entries: impl DoubleEndedIterator<Item = (u32, u32)> + Clone,
    ) -> Buckets {
        let (buckets, numbers) = (buckets.next_power_of_two(), (limit.next_power_of_two() - 1) as u32);
        let mut starts = vec![0u32; buckets + 1];
        entries.clone().for_each(|(_, hash)| starts[hash as usize & (buckets - 1)] += 1);
        for bucket in 1..=buckets {
            starts[bucket] += starts[bucket - 1];
        }
        let mut sorted = vec![0; total];
        entries.rev().for_each(|(number, hash)| {
            let start = &mut starts[hash as usize & (buckets - 1)];
            *start -= 1;
            sorted[*start as usize] = hash & !numbers | number;
        });
        Buckets { starts, entries: sorted, numbers }
    }

    fn bucket(&self, hash: u32) -> &[u32] {
        let bucket = hash as usize & (self.starts.len() - 2);
        &self.entries[self.starts[bucket] as usize..self.starts[bucket + 1] as usize]
    }

    fn get(&self, hash: u32) -> impl Iterator<Item = u32> {
        let high = hash & !self.numbers;
        self.bucket(hash).iter().map(move |entry| entry ^ high).filter(|&number| number <= self.numbers)
    }

    /// The numbers must have been given in order.
    fn holds(&self, hash: u32, number: u32) -> bool {
        let bucket = self.bucket(hash);
        let from = &bucket[bucket.partition_point(|entry| entry & self.numbers < number)..];
        from.iter().take_while(|&entry| entry & self.numbers == number).any(|entry| entry ^ hash <= self.numbers)
    }
}

/// Which files hold which identifiers. It keeps hashes, so it may rarely name a file too many.
pub(crate) struct WordIndex {
    /// Runs of files, each built on a thread of its own.
    shards: Vec<(Range<usize>, Buckets)>,
    /// The files that have changed since, each with its hashes. Both are sorted.
    edited: Vec<(FileId, Vec<u32>)>,
}

impl WordIndex {
    /// Takes what [`hashes_in`] gives for each file.
    pub(crate) fn new(hashes: Vec<Vec<u32>>) -> WordIndex {
        const MAX_SHARDS: usize = 4;
        let total: usize = hashes.iter().map(Vec::len).sum();
        let share = total / rayon::current_num_threads().min(MAX_SHARDS) + 1;
        let (mut ranges, mut start, mut size) = (Vec::new(), 0, 0);
        for (file, words) in hashes.iter().enumerate() {
            size += words.len();
            if size >= share || file + 1 == hashes.len() {
                ranges.push((start..file + 1, size));
                (start, size) = (file + 1, 0);
            }
        }
        let shard = |(range, size): (Range<usize>, usize)| {
            let entries_of = |file: usize| hashes[file].iter().map(move |&hash| (file as u32, hash));
            (range.clone(), Buckets::new(size, range.end.max(size / 16), range.end, range.flat_map(entries_of)))
        };
        WordIndex { shards: ranges.into_par_iter().map(shard).collect(), edited: Vec::new() }
    }

    pub(crate) fn replace(&mut self, file: FileId, mut hashes: Vec<u32>) {
        hashes.sort_unstable();
        match self.edited.binary_search_by_key(&file, |edited| edited.0) {
            Ok(at) => self.edited[at].1 = hashes,
            Err(at) => self.edited.insert(at, (file, hashes)),
        }
    }

    /// In order.
    pub(crate) fn files(&self, word: &str) -> Vec<FileId> {
        let hash = hash(word.as_bytes());
        let mut files: Vec<FileId> = self.shards.iter().flat_map(|(_, shard)| shard.get(hash)).map(FileId).collect();
        files.dedup();
        for (file, hashes) in &self.edited {
            match (files.binary_search(file), hashes.binary_search(&hash).is_ok()) {
                (Ok(at), false) => drop(files.remove(at)),
                (Err(at), true) => files.insert(at, *file),
                _ => {}
            }
        }
        files
    }

    pub(crate) fn contains(&self, file: FileId, word: &str) -> bool {
        let hash = hash(word.as_bytes());
        if let Ok(at) = self.edited.binary_search_by_key(&file, |edited| edited.0) {
            return self.edited[at].1.binary_search(&hash).is_ok();
        }
        self.shards.iter().any(|(files, shard)| files.contains(&(file.0 as usize)) && shard.holds(hash, file.0))
    }
}

/// The hash of each identifier. A few may be repeated, which saves a branch that could not be predicted.
pub(crate) fn hashes_in(text: &str) -> Vec<u32> {
    let mut latest = vec![0; (text.len() / 8).clamp(64, 1 << 15).next_power_of_two()];
    let mut found = Vec::new();
    add_new(text.as_bytes(), &mut latest, &mut found);
    found.shrink_to_fit();
    found
}

/// `latest` remembers the last hash that fell on each of its slots.
#[multiversion(targets("x86_64+avx512bw+avx512dq+avx512vl+bmi1+bmi2+popcnt", "x86_64+avx2+bmi1+bmi2+popcnt"))]
fn add_new(text: &[u8], latest: &mut [u32], found: &mut Vec<u32>) {
    let Some(last) = latest.len().checked_sub(1) else { return };
    let mut fresh = [0; BATCH];
    each_batch(
        text,
        #[inline(always)]
        |_, _, hashes| {
            let mut count = 0;
            for &hash in hashes {
                fresh[count % BATCH] = hash;
                count += usize::from(std::mem::replace(&mut latest[hash as usize & last], hash) != hash);
            }
            found.extend_from_slice(&fresh[..count]);
        },
    );
}

#[multiversion(targets("x86_64+avx512bw+avx512dq+avx512vl+bmi1+bmi2+popcnt", "x86_64+avx2+bmi1+bmi2+popcnt"))]
fn hashes_at_offsets(text: &[u8]) -> Vec<(u32, u32)> {
    let mut entries = Vec::with_capacity(text.len() / 10);
    each_batch(text, |base, words, hashes| {
        entries.extend(words.iter().zip(hashes).map(|(&[start, _], &hash)| (base as u32 + u32::from(start), hash)));
    });
    entries
}

/// Where one file holds each identifier.
pub(crate) struct Concordance(Buckets);

impl Concordance {
    pub(crate) fn new(text: &str) -> Concordance {
        let entries = hashes_at_offsets(text.as_bytes());
        Concordance(Buckets::new(entries.len(), entries.len() / 8, text.len(), entries.iter().copied()))
    }

    /// In order.
    pub(crate) fn offsets<'a>(&'a self, text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
        self.0.get(hash(word.as_bytes())).map(|at| at as usize).filter(move |&at| is_word_at(text.as_bytes(), at, word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_knows_whole_words_only() {
        let index = WordIndex::new(["free(p); free(q)", "unfree", "// free"].map(hashes_in).into());
        assert_eq!(index.files("free"), [FileId(0), FileId(2)]);
        assert!(index.contains(FileId(1), "unfree") && !index.contains(FileId(1), "free"));
    }

    #[test]
    fn an_edit_moves_a_word() {
        let mut index = WordIndex::new(["free(p)", "keep", "// free"].map(hashes_in).into());
        index.replace(FileId(1), hashes_in("free"));
        index.replace(FileId(0), hashes_in("keep"));
        assert_eq!((index.files("free"), index.files("keep")), (vec![FileId(1), FileId(2)], vec![FileId(0)]));
        assert!(index.contains(FileId(0), "keep") && !index.contains(FileId(0), "p"));
    }

    #[test]
    fn a_concordance_agrees_with_a_search() {
        let text = "a ab a_ a\n".repeat(500);
        let searched: Vec<usize> = super::super::occurrences(&text, "a").collect();
        assert_eq!((searched.len(), Concordance::new(&text).offsets(&text, "a").collect()), (1000, searched));
    }
}
