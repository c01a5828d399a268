//! Bytes as editors save them, to UTF-8 with `\n` line ends, and back.

use std::ops::Range;
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// A range of a text, and what to put there.
pub(crate) type Replacement = (Range<usize>, String);

/// How a file's characters are stored.
#[derive(Clone, Copy)]
enum Form {
    Standard(&'static Encoding),
    /// `encoding_rs` has no UTF-32.
    Utf32 {
        is_big_endian: bool,
    },
}

impl Form {
    /// With the length of its byte-order mark.
    fn of(bytes: &[u8]) -> Result<(Form, usize), String> {
        let (encoding, mark) = match (bytes, Encoding::for_bom(bytes)) {
            ([0xff, 0xfe, 0, 0, ..], _) => return Ok((Form::Utf32 { is_big_endian: false }, 4)),
            ([0, 0, 0xfe, 0xff, ..], _) => return Ok((Form::Utf32 { is_big_endian: true }, 4)),
            (_, Some(marked)) => marked,
            // Source starts with ASCII, which in UTF-16 is as good as a mark.
            ([1..=127, 0, 1..=127, 0, ..], _) => (UTF_16LE, 0),
            ([0, 1..=127, 0, 1..=127, ..], _) => (UTF_16BE, 0),
            _ if is_binary(bytes) => return Err("it holds binary data".into()),
            _ if Encoding::utf8_valid_up_to(bytes) == bytes.len() => (UTF_8, 0),
            _ => (legacy_encoding(bytes), 0),
        };
        Ok((Form::Standard(encoding), mark))
    }

    fn decode(self, bytes: &[u8]) -> String {
        match self {
            Form::Standard(encoding) => encoding.decode_without_bom_handling(bytes).0.into_owned(),
            Form::Utf32 { is_big_endian } => {
                let number = if is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
                let character = |unit: &[u8]| char::from_u32(number(unit.try_into().ok()?));
                bytes.chunks(4).map(|unit| character(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
            }
        }
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Form::Standard(encoding) if encoding == UTF_16LE => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Form::Standard(encoding) if encoding == UTF_16BE => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            Form::Standard(encoding) => encoding.encode(text).0.into_owned(),
            Form::Utf32 { is_big_endian } => {
                let unit = if is_big_endian { u32::to_be_bytes } else { u32::to_le_bytes };
                text.chars().map(u32::from).flat_map(unit).collect()
            }
        }
    }

    /// How many of the bytes hold `text`, with which they begin.
    fn stored_length(self, bytes: &[u8], text: &str) -> usize {
        let Form::Standard(encoding) = self else { return 4 * text.chars().count() };
        let (mut decoder, mut read) = (encoding.new_decoder_without_bom_handling(), 0);
        let mut decoded = String::with_capacity(text.len() + 16);
        while decoded.len() < text.len() && read < bytes.len() {
            read += decoder.decode_to_string(&bytes[read..=read], &mut decoded, false).1;
        }
        read
    }
}

/// Latin-1 would not do for all: in Shift JIS, GBK and Big5 a character can end in the byte of a backslash, which
/// would join a `//` comment to the next line.
fn legacy_encoding(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // The detector is slow, and learns nothing from ASCII.
    for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii()) {
        detector.feed(line, false);
    }
    detector.guess(None, Utf8Detection::Deny)
}

fn is_binary(bytes: &[u8]) -> bool {
    let controls = || bytes.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    memchr::memchr(0, bytes).is_some() && controls() * 50 > bytes.len()
}

/// A file's bytes, and its characters with their line ends as they were.
pub(crate) struct Decoded {
    pub(crate) bytes: Vec<u8>,
    pub(crate) text: String,
    form: Form,
    mark: usize,
}

impl Decoded {
    pub(crate) fn new(bytes: Vec<u8>) -> Result<Decoded, String> {
        let (form, mark) = Form::of(&bytes)?;
        Ok(Decoded { text: form.decode(&bytes[mark..]), bytes, form, mark })
    }

    /// Whether it is UTF-16 or UTF-32.
    pub(crate) fn is_wide(&self) -> bool {
        !matches!(self.form, Form::Standard(encoding) if encoding.is_ascii_compatible())
    }

    /// The file's bytes after these replacements, which are in order and apart. All other bytes are kept, valid or not.
    /// It is `None` if the result would not read as it should.
    pub(crate) fn replaced(&self, replacements: &[Replacement]) -> Option<Vec<u8>> {
        let (mark, mut rest) = self.bytes.split_at(self.mark);
        let (mut bytes, mut text, mut at) = (mark.to_vec(), String::new(), 0);
        for (range, new) in replacements {
            let kept;
            (kept, rest) = rest.split_at_checked(self.form.stored_length(rest, &self.text[at..range.start]))?;
            rest = rest.get(self.form.stored_length(rest, &self.text[range.clone()])..)?;
            bytes.extend([kept, &self.form.encode(new)].concat());
            text.extend([&self.text[at..range.start], new]);
            at = range.end;
        }
        bytes.extend(rest);
        (self.form.decode(&bytes[self.mark..]) == text + &self.text[at..]).then_some(bytes)
    }
}

/// The text that the analysis reads.
pub(crate) fn text(bytes: Vec<u8>) -> Result<String, String> {
    let text = match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') && memchr::memchr(0, text.as_bytes()).is_none() => text,
        other => Decoded::new(other.map_or_else(|error| error.into_bytes(), String::into_bytes))?.text,
    };
    Ok(normalise(text))
}

pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    let read = std::fs::read(path).map_err(|error| error.to_string()).and_then(text);
    read.map_err(|reason| anyhow::anyhow!("cannot read {}: {reason}", crate::paths::shown(path)))
}

pub(crate) struct Line<'a> {
    pub(crate) start: usize,
    ending: &'a str,
}

/// The lines of a text that has its own line ends still.
pub(crate) fn lines(text: &str) -> Vec<Line<'_>> {
    let (mut lines, mut start) = (Vec::new(), 0);
    while let Some(end) = text[start..].find(['\r', '\n']).map(|length| start + length) {
        let ending = if text[end..].starts_with("\r\n") { "\r\n" } else { &text[end..=end] };
        lines.push(Line { start, ending });
        start = end + ending.len();
    }
    lines.push(Line { start, ending: "" });
    lines
}

/// How a line that is added there should end: as its neighbours do.
pub(crate) fn ending_at<'a>(lines: &[Line<'a>], index: usize) -> &'a str {
    lines.iter().take(index + 1).map(|line| line.ending).rfind(|ending| !ending.is_empty()).unwrap_or("\n")
}

/// Keeps every line and column. A stray NUL becomes a space, as it does for a compiler.
pub(crate) fn normalise(text: String) -> String {
    if memchr::memchr2(b'\r', 0, text.as_bytes()).is_none() {
        return text;
    }
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', " ")
}
