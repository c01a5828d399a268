//! Finding identifiers in text without lexing it, so that comments and strings count too.

mod index;

use memchr::memmem;
use wide::u8x16;

pub(crate) use index::{Concordance, WordIndex, hashes_in};

/// How many words [`each_batch`] hands over at most.
const BATCH: usize = 1024;

#[inline]
pub(crate) const fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'_') | (byte >= 0x80)
}

/// Never zero, which marks an empty slot.
#[inline]
pub(crate) fn hash(word: &[u8]) -> u32 {
    hash_at(word, 0, word.len())
}

/// The hash of a range of the text.
#[inline(always)]
fn hash_at(text: &[u8], start: usize, end: usize) -> u32 {
    let length = end - start;
    let mut state = mix(0x9e37_79b9_7f4a_7c15, text, start, end, length);
    if length > 16 {
        let (word, mut middle) = (&text[start..end], 16);
        while middle + 16 < length {
            (state, middle) = (mix(state, word, middle, length, 16), middle + 16);
        }
        state = mix(state ^ length as u64, word, length - 16, length, 16);
    }
    ((state ^ (state >> 32)) as u32).max(1)
}

/// Takes in up to sixteen bytes of a word of this length.
#[inline(always)]
fn mix(state: u64, text: &[u8], at: usize, end: usize, length: usize) -> u64 {
    const MASKS: [u128; 17] = {
        let (mut masks, mut length) = ([0; 17], 1);
        while length <= 16 {
            masks[length] = u128::MAX >> (128 - 8 * length);
            length += 1;
        }
        masks
    };
    let block = match text[at..].first_chunk::<16>() {
        Some(block) => u128::from_le_bytes(*block) & MASKS[length.min(16)],
        None => short_block(&text[at..end]),
    };
    let product = u128::from(block as u64 ^ 0x243f_6a88_85a3_08d3) * u128::from((block >> 64) as u64 ^ state);
    product as u64 ^ (product >> 64) as u64
}

/// Fewer than sixteen bytes as a number, read as two halves that may overlap.
#[inline]
fn short_block(bytes: &[u8]) -> u128 {
    let length = bytes.len();
    if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        return u128::from(u64::from_le_bytes(first)) | u128::from(u64::from_le_bytes(last)) << (8 * (length - 8));
    }
    if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last_chunk()) {
        return (u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << (8 * (length - 4)))
            .into();
    }
    bytes.iter().rev().fold(0u32, |block, &byte| block << 8 | u32::from(byte)).into()
}

/// Calls `visit` with the offset and bytes of each identifier.
pub(crate) fn each_word<'a>(text: &'a [u8], mut visit: impl FnMut(usize, &'a [u8])) {
    let mut at = 0;
    while let Some(gap) = text[at..].iter().position(|&byte| is_word_byte(byte)) {
        let start = at + gap;
        at = start + text[start..].iter().take_while(|&&byte| is_word_byte(byte)).count();
        if !text[start].is_ascii_digit() {
            visit(start, &text[start..at]);
        }
    }
}

/// Hands over where each identifier and number of a long text starts and ends, with few branches for each.
#[inline(always)]
fn each_batch(text: &[u8], mut visit: impl FnMut(&[[u32; 2]])) {
    let (mut edges, mut count, mut inside) = ([0u32; 2 * BATCH], 0, 0);
    let (chunks, rest) = text.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    for (chunk, base) in chunks.iter().chain([&last]).zip((0u32..).step_by(64)) {
        let mask = word_mask(chunk);
        let mut bits = mask ^ (mask << 1 | inside);
        inside = mask >> 63;
        let mut at = count;
        count += bits.count_ones() as usize;
        // Writing some slots too many is quicker than a loop whose length cannot be predicted.
        while at < count {
            for slot in &mut edges[at..at + 16] {
                *slot = base + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            at += 16;
        }
        if count > edges.len() - 80 {
            visit(edges[..count].as_chunks().0);
            (edges[0], count) = (edges[count - 1], count % 2);
        }
    }
    visit(edges[..count].as_chunks().0);
}

/// One bit for each byte that [`is_word_byte`].
#[inline(always)]
fn word_mask(chunk: &[u8; 64]) -> u64 {
    let within = |bytes: u8x16, first: u8, last: u8| {
        let offset = bytes - u8x16::splat(first);
        offset.min(u8x16::splat(last - first)).simd_eq(offset)
    };
    chunk.as_chunks::<16>().0.iter().rev().fold(0, |mask, &sixteen| {
        let bytes = u8x16::from_array(sixteen);
        let letters = within(bytes | u8x16::splat(0x20), b'a', b'z');
        let word = letters | within(bytes, b'0', b'9') | bytes.simd_eq(u8x16::splat(b'_')) | bytes;
        mask << 16 | u64::from(word.to_bitmask())
    })
}

fn is_word_at(text: &[u8], at: usize, word: &str) -> bool {
    text[at..].starts_with(word.as_bytes()) && is_edge(text, at.wrapping_sub(1)) && is_edge(text, at + word.len())
}

fn is_edge(text: &[u8], at: usize) -> bool {
    !text.get(at).is_some_and(|&byte| is_word_byte(byte))
}

/// The offsets at which `word` is a whole identifier.
pub(crate) fn occurrences<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    let text = text.as_bytes();
    memmem::find_iter(text, word).filter(move |&at| is_edge(text, at.wrapping_sub(1)) && is_edge(text, at + word.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_hold_the_same_words_wherever_they_break() {
        for padding in 0..130 {
            let text = format!("{}{}", " ".repeat(padding), "ab_1+z@é9[`{Z/:A ".repeat(400).trim_end());
            let (mut plain, mut batched) = (Vec::new(), Vec::new());
            each_word(text.as_bytes(), |at, word| plain.push([at as u32, (at + word.len()) as u32]));
            each_batch(text.as_bytes(), |words| batched.extend_from_slice(words));
            assert_eq!((plain.len(), plain), (2000, batched));
        }
    }

    #[test]
    fn a_hash_does_not_depend_on_what_follows() {
        let text = b"a_name_that_is_longer_than_three_whole_blocks_of_sixteen bytes";
        let mut hashes: Vec<u32> = (0..=text.len()).map(|length| hash_at(text, 0, length)).collect();
        assert!(hashes.iter().enumerate().all(|(length, &found)| found == hash(&text[..length])));
        hashes.sort_unstable();
        hashes.dedup();
        assert_eq!(hashes.len(), text.len() + 1);
    }
}
