//! The encoding of text that does not declare one and is not UTF-8.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{BIG5, Encoding, GBK, SHIFT_JIS};

/// Reading everything as Latin-1 would not do: the second byte of a Shift JIS, GBK or Big5 character can be a
/// backslash, which at the end of a `//` comment would swallow the next line. A few words are too little for the
/// detector, so an encoding that leaves fewer such backslashes overrules it.
pub(super) fn encoding(lines: &[&[u8]]) -> &'static Encoding {
    let detected = detected(lines);
    let likely = if detected.is_single_byte() && is_common_chinese(lines) { GBK } else { detected };
    let strays = |encoding: &'static Encoding| {
        let suspects = lines.iter().filter(|line| line.contains(&b'\\'));
        suspects.filter(|line| has_stray_backslash(&encoding.decode_without_bom_handling(line).0)).count()
    };
    if strays(likely) == 0 {
        return likely;
    }
    let fits = |encoding: &&'static Encoding| {
        lines.iter().all(|line| encoding.decode_without_bom_handling_and_without_replacement(line).is_some())
    };
    let others = [SHIFT_JIS, GBK, BIG5].into_iter().filter(fits);
    std::iter::once(likely).chain(others).min_by_key(|&encoding| strays(encoding)).unwrap_or(likely)
}

fn detected(lines: &[&[u8]]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // The detector is slow.
    for line in lines.iter().take(2000) {
        detector.feed(line, false);
    }
    detector.feed(b"", true);
    detector.guess(None, Utf8Detection::Deny)
}

/// Whether all that is not ASCII pairs up as GB 2312's punctuation and everyday characters, somewhere two in a row.
/// Words in an alphabet soon have an odd length or a letter outside these rows.
fn is_common_chinese(lines: &[&[u8]]) -> bool {
    let mut words = lines.iter().flat_map(|line| line.split(u8::is_ascii));
    let is_common = |pair: &[u8]| matches!(pair, [0xa1 | 0xa3 | 0xb0..=0xd7, 0xa1..=0xfe]);
    words.clone().all(|word| word.chunks(2).all(is_common)) && words.any(|word| word.len() >= 4)
}

/// Whether a backslash straight after a character outside ASCII continues the line or leaves a string open.
fn has_stray_backslash(line: &str) -> bool {
    let ends_outside_ascii = |text: &str| text.ends_with(|last: char| !last.is_ascii());
    let is_open = || line.replace("\\\\", "").replace("\\\"", "").matches('"').count() % 2 == 1;
    line.trim_ascii_end().strip_suffix('\\').is_some_and(ends_outside_ascii)
        || line.match_indices("\\\"").any(|(at, _)| ends_outside_ascii(&line[..at])) && is_open()
}
