//! Where each identifier of a page of text starts and ends, found 64 bytes at a time.

use multiversion::multiversion;
use wide::u8x16;

pub(super) const PAGE: usize = 2048;

/// Starts and ends by turns, with room to write some too many.
pub(super) type Edges = [u16; PAGE + 64];

/// Returns how many edges it found. The first byte is taken to follow a blank.
pub(super) fn find(chunks: &[[u8; 64]], edges: &mut Edges) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512vbmi2") && is_x86_feature_detected!("popcnt") {
        // SAFETY: the processor has the features that the function is compiled for.
        #[expect(unsafe_code)]
        return unsafe { with_avx512(chunks, edges) };
    }
    anywhere(chunks, edges)
}

/// What the chunk before ended in.
#[derive(Default)]
struct Carry {
    word: u64,
    number: bool,
    identifier: u64,
}

impl Carry {
    /// Takes one bit for each byte that is a word's, and for each that is a digit.
    #[inline(always)]
    fn edges(&mut self, words: u64, digits: u64) -> u64 {
        // Adding one at the start of a number clears all its bits.
        let numbers = words & !(words << 1 | self.word) & digits;
        let (sum, number) = words.overflowing_add(numbers | u64::from(self.number));
        let identifiers = words & sum;
        let edges = identifiers ^ (identifiers << 1 | self.identifier);
        *self = Carry { word: words >> 63, number, identifier: identifiers >> 63 };
        edges
    }
}

#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn anywhere(chunks: &[[u8; 64]], edges: &mut Edges) -> usize {
    let (mut carry, mut count) = (Carry::default(), 0);
    for (chunk, base) in chunks.iter().zip((0u32..).step_by(64)) {
        let (words, digits) = classes(chunk);
        let (mut bits, mut at) = (carry.edges(words, digits), count);
        count += bits.count_ones() as usize;
        // Writing some slots too many is quicker than a loop whose length cannot be predicted.
        while at < count {
            for slot in &mut edges[at..at + 16] {
                *slot = (base + bits.trailing_zeros()) as u16;
                bits &= bits.wrapping_sub(1);
            }
            at += 16;
        }
    }
    count
}

#[inline(always)]
fn classes(chunk: &[u8; 64]) -> (u64, u64) {
    let within = |bytes: u8x16, first: u8, last: u8| {
        let offset = bytes - u8x16::splat(first);
        offset.min(u8x16::splat(last - first)).simd_eq(offset)
    };
    chunk.as_chunks::<16>().0.iter().rev().fold((0, 0), |(words, digits), &sixteen| {
        let bytes = u8x16::from_array(sixteen);
        let (letter, digit) = (within(bytes | u8x16::splat(0x20), b'a', b'z'), within(bytes, b'0', b'9'));
        let word = letter | digit | bytes.simd_eq(u8x16::splat(b'_')) | bytes;
        (words << 16 | u64::from(word.to_bitmask()), digits << 16 | u64::from(digit.to_bitmask()))
    })
}

/// One instruction here does the work of the inner loop of [`anywhere`], which takes a third off indexing.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512vbmi2,popcnt")]
fn with_avx512(chunks: &[[u8; 64]], edges: &mut Edges) -> usize {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    let places: __m512i = cast(std::array::from_fn::<u8, 64, _>(|at| at as u8));
    let all = |byte: u8| _mm512_set1_epi8(byte as i8);
    let within = |bytes, first, last| _mm512_cmple_epu8_mask(_mm512_sub_epi8(bytes, all(first)), all(last - first));
    let (mut carry, mut count) = (Carry::default(), 0);
    for (&chunk, base) in chunks.iter().zip((0i16..).step_by(64)) {
        let bytes: __m512i = cast(chunk);
        let (letters, digits) = (within(_mm512_or_si512(bytes, all(0x20)), b'a', b'z'), within(bytes, b'0', b'9'));
        let others = _mm512_cmpeq_epi8_mask(bytes, all(b'_')) | _mm512_movepi8_mask(bytes);
        let bits = carry.edges(letters | digits | others, digits);
        let [low, high]: [__m256i; 2] = cast(_mm512_maskz_compress_epi8(bits, places));
        let offsets =
            |half| cast::<_, [u16; 32]>(_mm512_add_epi16(_mm512_cvtepu8_epi16(half), _mm512_set1_epi16(base)));
        edges[count..][..32].copy_from_slice(&offsets(low));
        if bits.count_ones() > 32 {
            edges[count + 32..][..32].copy_from_slice(&offsets(high));
        }
        count += bits.count_ones() as usize;
    }
    count
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::words::each_word;

    proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn every_processor_finds_the_identifiers(text in r"([a-zA-Z0-9_é/:@\[`{ ]{0,9}|(a ){40}|[0-9][a-z]{130}){0,14}") {
            let (mut page, mut plain) = ([b' '; PAGE], Vec::new());
            page[..text.len()].copy_from_slice(text.as_bytes());
            each_word(&page, |at, word| plain.extend([at as u16, (at + word.len()) as u16]));
            for finder in [find, anywhere] {
                let mut edges = [0; _];
                let count = finder(page.as_chunks().0, &mut edges);
                prop_assert_eq!(&edges[..count], &plain[..]);
            }
        }
    }
}
