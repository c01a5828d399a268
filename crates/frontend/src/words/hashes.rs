//! The hash of a word, and of every identifier of a text. It needs only arithmetic that vector units have.

use wide::u8x16;

use super::edges::{self, PAGE};
use super::is_word_byte;

/// How many words [`each_batch`] hands over at most.
pub(super) const BATCH: usize = 64;

/// Sixteen bytes of a word, padded with zeroes.
type Block = [u32; 4];

/// Never zero, which marks an empty slot.
#[inline(always)]
pub(crate) fn hash(word: &[u8]) -> u32 {
    let Some(&last) = word.last_chunk() else { return mix(block(short_block(word).to_le_bytes()), 0) };
    let seed = (word.len() as u32 - 16).wrapping_mul(0x9e37_79b1);
    mix(block(last), word[..word.len() - 1].as_chunks().0.iter().fold(seed, |state, &bytes| mix(block(bytes), state)))
}

#[inline(always)]
fn block(bytes: [u8; 16]) -> Block {
    // `array::map` is not always inlined, and this runs for every word of every file.
    let [a, b, c, d]: Block = bytemuck::cast(bytes);
    [u32::from_le(a), u32::from_le(b), u32::from_le(c), u32::from_le(d)]
}

#[inline(always)]
fn mix(block: Block, state: u32) -> u32 {
    const KEYS: Block = [0x9e37_79b9, 0x85eb_ca6b, 0xc2b2_ae35, 0x27d4_eb2f];
    let keyed = |at: usize| u64::from(block[at] ^ KEYS[at]);
    let sum = ((keyed(0) ^ u64::from(state)) * keyed(1)).wrapping_add(keyed(2) * keyed(3));
    let folded = (sum as u32 ^ (sum >> 32) as u32).wrapping_mul(0x2c1b_3c6d);
    (folded ^ folded >> 15).max(1)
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

/// Hands over the identifiers of a text in order: an offset, where each starts and ends from there, and their hashes.
#[inline(always)]
pub(super) fn each_batch(text: &[u8], mut visit: impl FnMut(usize, &[[u16; 2]], &[u32])) {
    let (mut edges, mut blocks, mut hashes) = ([0; _], [Block::default(); BATCH], [0; BATCH]);
    let (mut padded, mut base) = ([0; PAGE + 16], 0);
    while base < text.len() {
        let rest = &text[base..];
        let page = rest.first_chunk().unwrap_or_else(|| {
            padded = [0; _];
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let count = edges::find(&page.as_chunks().0[..(rest.len() / 64 + 1).min(PAGE / 64)], &mut edges);
        for words in edges[..count].as_chunks().0.chunks(BATCH) {
            hash_all(page, words, &mut blocks, &mut hashes);
            visit(base, words, &hashes[..words.len()]);
        }
        // A word that the page cuts short starts the next, unless it fills this one.
        base += page[..PAGE].iter().rposition(|&byte| !is_word_byte(byte)).map_or_else(
            || {
                let word = &rest[..rest.iter().take_while(|&&byte| is_word_byte(byte)).count()];
                if !word[0].is_ascii_digit() {
                    visit(base, &[[0, u16::MAX]], &[hash(word)]);
                }
                word.len()
            },
            |gap| gap + 1,
        );
    }
}

/// Each loop but the last has no branch. Few words are longer than a block.
#[inline(always)]
fn hash_all(page: &[u8; PAGE + 16], words: &[[u16; 2]], blocks: &mut [Block; BATCH], hashes: &mut [u32; BATCH]) {
    const MASKS: [[u8; 16]; 17] = {
        let (mut masks, mut length) = ([[0; 16]; 17], 1);
        while length <= 16 {
            masks[length] = (u128::MAX >> (128 - 8 * length)).to_le_bytes();
            length += 1;
        }
        masks
    };
    for (&[start, end], slot) in words.iter().zip(&mut *blocks) {
        let bytes = page[usize::from(start) % PAGE..].first_chunk().copied().unwrap_or_default();
        *slot =
            block((u8x16::from_array(bytes) & u8x16::from_array(MASKS[usize::from(end - start).min(16)])).to_array());
    }
    for (&block, hash) in blocks.iter().zip(&mut *hashes) {
        *hash = mix(block, 0);
    }
    let mut long =
        words.iter().enumerate().fold(0u64, |long, (at, [start, end])| long | u64::from(end - start > 16) << at);
    while long != 0 {
        let at = long.trailing_zeros() as usize;
        hashes[at] = hash(&page[usize::from(words[at][0])..usize::from(words[at][1])]);
        long &= long - 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words::each_word;

    #[test]
    fn batches_hold_the_same_words_wherever_pages_break() {
        let words = "ab_1+z@é9[`{Z/:A 0x1f exactly_16_bytes a_name_that_is_longer_than_two_blocks ".repeat(80);
        for padding in 0..130 {
            let text =
                [&" ".repeat(padding), &words, &"x".repeat(PAGE + padding), " 1", &"x".repeat(PAGE), " end"].concat();
            let (mut plain, mut batched) = (Vec::new(), Vec::new());
            each_word(text.as_bytes(), |at, word| plain.push((at, hash(word))));
            each_batch(text.as_bytes(), |base, words, hashes| {
                batched.extend(words.iter().zip(hashes).map(|(&[start, _], &hash)| (base + usize::from(start), hash)));
            });
            assert_eq!((plain.len(), plain), (562, batched));
        }
    }

    #[test]
    fn every_byte_and_the_length_count() {
        let changed =
            |(length, at): (usize, usize)| hash(&Vec::from_iter((0..length).map(|it| b'a' + u8::from(it == at))));
        let places = (1..70).flat_map(|length| (0..=length).map(move |at| (length, at)));
        assert_eq!(places.clone().map(changed).collect::<std::collections::BTreeSet<_>>().len(), places.count());
    }
}
