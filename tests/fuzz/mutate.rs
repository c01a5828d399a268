//! Random edits. Most move whole words and lines, so that the text often still parses and reaches the analysis.

use std::ops::Range;

use fastrand::Rng;

const MAX_BYTES: usize = 16 << 10;
const ODD: &[&str] =
    &["é", "中", "😀", "\u{feff}", "\u{a0}", "\u{2028}", "\u{301}", "\0", "\r", "\t", "\x0c", "\\", "\\\n", "\n", " "];

pub(crate) struct Mutator {
    seeds: Vec<String>,
    words: Vec<&'static str>,
}

impl Mutator {
    /// `words` are pieces to insert, with a space between each and the next.
    pub(crate) fn new(seeds: Vec<String>, words: &'static str) -> Mutator {
        Mutator { seeds, words: words.split(' ').collect() }
    }

    pub(crate) fn next(&self, rng: &mut Rng) -> String {
        let mut text = pick(rng, &self.seeds).clone();
        for _ in 0..1 << rng.u32(..5) {
            let (range, new) = self.edit(rng, &text);
            if text.len() + new.len() <= MAX_BYTES {
                text.replace_range(range, &new);
            }
        }
        text
    }

    fn edit(&self, rng: &mut Rng, text: &str) -> (Range<usize>, String) {
        let donor = if rng.bool() { text } else { pick(rng, &self.seeds) };
        let (word, line, at) = (word_in(rng, text), lines_in(rng, text), offset_in(rng, text));
        match rng.u32(..20) {
            0 => (at..at, pick(rng, ODD).to_string()),
            1 => (at..word.end.max(at), format!("{}{}", pick(rng, &self.words), pick(rng, ODD))),
            2 => (word, String::new()),
            3 => (line, String::new()),
            4..=6 => (word.start..word.start, format!("{} ", pick(rng, &self.words))),
            7 => (word, pick(rng, &self.words).to_string()),
            8 => (line.start..line.start, (0..rng.u32(1..8)).map(|_| format!("{} ", pick(rng, &self.words))).collect()),
            9..=11 => (word, donor[word_in(rng, donor)].into()),
            12..=15 => (line.start..line.start, donor[lines_in(rng, donor)].into()),
            16 => (line, donor[lines_in(rng, donor)].into()),
            17 => (word.start..word.start, pick(rng, &self.words).repeat(1 << rng.u32(..9))),
            18 => (line.clone(), text[line].repeat(1 << rng.u32(..6))),
            _ => (0..text.len(), text.replace(&text[word], &donor[word_in(rng, donor)])),
        }
    }
}

pub(crate) fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

fn offset_in(rng: &mut Rng, text: &str) -> usize {
    (0..=rng.usize(..=text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap()
}

/// An identifier, a number or one other character.
fn word_in(rng: &mut Rng, text: &str) -> Range<usize> {
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    let at = text.len() - text[offset_in(rng, text)..].trim_start().len();
    match text[at..].chars().next() {
        Some(first) if !in_word(first) => at..at + first.len_utf8(),
        _ => text[..at].trim_end_matches(in_word).len()..text.len() - text[at..].trim_start_matches(in_word).len(),
    }
}

fn lines_in(rng: &mut Rng, text: &str) -> Range<usize> {
    let start = text[..offset_in(rng, text)].rfind('\n').map_or(0, |end| end + 1);
    start..start + text[start..].split_inclusive('\n').take(1 << rng.u32(..3)).map(str::len).sum::<usize>()
}
