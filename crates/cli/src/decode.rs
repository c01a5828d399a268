//! Bytes as editors save them, to UTF-8 with `\n` line ends, and back.

mod guess;

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// `encoding_rs` has no UTF-32, and does not write UTF-16.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Narrow(&'static Encoding),
    Utf16Le,
    Utf16Be,
    Utf32Le,
    Utf32Be,
}

/// The mark of UTF-32LE starts with that of UTF-16LE, so it comes first.
const MARKS: [(&[u8], Form); 4] = [
    (b"\xff\xfe\0\0", Form::Utf32Le),
    (b"\0\0\xfe\xff", Form::Utf32Be),
    (b"\xff\xfe", Form::Utf16Le),
    (b"\xfe\xff", Form::Utf16Be),
];

const UTF_8_MARK: &[u8] = b"\xef\xbb\xbf";

impl Form {
    fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        let utf32 = |number: fn([u8; 4]) -> u32| {
            let character = |unit: &[u8]| char::from_u32(number(unit.try_into().ok()?));
            bytes.chunks(4).map(|unit| character(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
        };
        match self {
            Form::Narrow(encoding) => encoding.decode_without_bom_handling(bytes).0,
            Form::Utf16Le => UTF_16LE.decode_without_bom_handling(bytes).0,
            Form::Utf16Be => UTF_16BE.decode_without_bom_handling(bytes).0,
            Form::Utf32Le => utf32(u32::from_le_bytes),
            Form::Utf32Be => utf32(u32::from_be_bytes),
        }
    }

    fn encode(self, text: &str, bytes: &mut Vec<u8>) {
        match self {
            Form::Narrow(encoding) => bytes.extend_from_slice(&encoding.encode(text).0),
            Form::Utf16Le => bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Form::Utf16Be => bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
            Form::Utf32Le => bytes.extend(text.chars().map(u32::from).flat_map(u32::to_le_bytes)),
            Form::Utf32Be => bytes.extend(text.chars().map(u32::from).flat_map(u32::to_be_bytes)),
        }
    }
}

/// A range of a text, and what to put there.
pub(crate) type Replacement = (Range<usize>, String);

/// A file's characters, with its line ends as they were.
pub(crate) struct Decoded {
    pub(crate) text: String,
    /// Where in the text each stretch in one encoding starts. The first starts at 0.
    stretches: Vec<(usize, Form)>,
    byte_order_mark: &'static [u8],
}

impl Decoded {
    pub(crate) fn new(mut bytes: Vec<u8>) -> Result<Decoded, String> {
        let declared = MARKS.into_iter().find(|(mark, _)| bytes.starts_with(mark));
        let narrow_mark = if bytes.starts_with(UTF_8_MARK) { UTF_8_MARK } else { &[] };
        let byte_order_mark = declared.map_or(narrow_mark, |(mark, _)| mark);
        bytes.drain(..byte_order_mark.len());
        let (text, stretches) = match declared.map(|(_, form)| form).or_else(|| bare_utf16(&bytes)) {
            Some(form) => (form.decode(&bytes).into_owned(), vec![(0, form)]),
            None if is_binary(&bytes) => return Err("it holds binary data".into()),
            None => match String::from_utf8(bytes) {
                Ok(text) => (text, vec![(0, Form::Narrow(UTF_8))]),
                Err(error) => guessed(error.as_bytes(), byte_order_mark == UTF_8_MARK),
            },
        };
        Ok(Decoded { text, stretches, byte_order_mark })
    }

    /// Whether it is UTF-16 or UTF-32.
    pub(crate) fn is_wide(&self) -> bool {
        !matches!(self.stretches[0], (_, Form::Narrow(_)))
    }

    /// The file's bytes after these replacements, which are in order and apart.
    pub(crate) fn encode(&self, replacements: &[Replacement]) -> Vec<u8> {
        let (mut bytes, mut at) = (self.byte_order_mark.to_vec(), 0);
        for (range, text) in replacements {
            self.copy(at..range.start, &mut bytes);
            self.stretch(range.start).0.encode(text, &mut bytes);
            at = range.end;
        }
        self.copy(at..self.text.len(), &mut bytes);
        bytes
    }

    fn copy(&self, mut range: Range<usize>, bytes: &mut Vec<u8>) {
        while !range.is_empty() {
            let (form, end) = self.stretch(range.start);
            form.encode(&self.text[range.start..end.min(range.end)], bytes);
            range.start = end;
        }
    }

    /// The encoding at an offset, and where it ends.
    fn stretch(&self, offset: usize) -> (Form, usize) {
        let next = self.stretches.partition_point(|&(start, _)| start <= offset);
        (self.stretches[next - 1].1, self.stretches.get(next).map_or(self.text.len(), |&(start, _)| start))
    }
}

/// A line of GBK can be valid UTF-8 by chance. So such lines are taken as UTF-8 only where the file declares it or they
/// outweigh the others, as they do round a pasted copyright line.
fn guessed(bytes: &[u8], declares_utf8: bool) -> (String, Vec<(usize, Form)>) {
    let lines = || bytes.split_inclusive(|byte| b"\r\n".contains(byte));
    let telling = || lines().filter(|line| !line.is_ascii());
    let is_utf8 = |line: &[u8]| str::from_utf8(line).is_ok();
    let (valid, invalid): (Vec<_>, Vec<_>) = telling().partition(|line| is_utf8(line));
    let weight = |lines: &[&[u8]]| lines.iter().copied().flatten().filter(|byte| !byte.is_ascii()).count();
    if !declares_utf8 && weight(&valid) <= weight(&invalid) {
        let form = Form::Narrow(guess::encoding(&telling().collect::<Vec<_>>()));
        return (form.decode(bytes).into_owned(), vec![(0, form)]);
    }
    let other = guess::encoding(&invalid);
    let (mut text, mut stretches) = (String::new(), Vec::new());
    for line in lines() {
        let form = Form::Narrow(if is_utf8(line) { UTF_8 } else { other });
        if stretches.last().is_none_or(|&(_, last)| last != form) {
            stretches.push((text.len(), form));
        }
        text += &form.decode(line);
    }
    (text, stretches)
}

/// The text that the analysis reads.
pub(crate) fn text(bytes: Vec<u8>) -> Result<String, String> {
    Decoded::new(bytes).map(|decoded| normalise(decoded.text))
}

/// Whether [`text`] leaves these bytes as they are, if they are UTF-8.
pub(crate) fn is_as_read(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_none() && memchr::memchr2(b'\r', 0, bytes).is_none()
}

pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    let read = std::fs::read(path).map_err(|error| error.to_string()).and_then(text);
    read.map_err(|reason| anyhow::anyhow!("cannot read {}: {reason}", crate::paths::shown(path)))
}

/// Keeps every line and column. A stray NUL becomes a space, as it does for a compiler.
pub(crate) fn normalise(text: String) -> String {
    if memchr::memchr2(b'\r', 0, text.as_bytes()).is_none() {
        return text;
    }
    text.replace("\r\n", "\n").replace('\r', "\n").replace('\0', " ")
}

/// Source is mostly ASCII, so in UTF-16 every other byte is zero.
fn bare_utf16(bytes: &[u8]) -> Option<Form> {
    let head = &bytes[..bytes.len().min(4096)];
    memchr::memchr(0, head)?;
    let zeros = |first: usize| head.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    let mostly = |high: usize, low: usize| high * 4 > head.len() && low * 10 < high;
    if mostly(zeros(1), zeros(0)) { Some(Form::Utf16Le) } else { mostly(zeros(0), zeros(1)).then_some(Form::Utf16Be) }
}

fn is_binary(bytes: &[u8]) -> bool {
    let controls = || bytes.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    memchr::memchr(0, bytes).is_some() && controls() * 50 > bytes.len()
}
