//! Bytes as editors save them, to UTF-8 with `\n` line ends, and back.

use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// A file's characters, with its line ends as they were.
pub(crate) struct Decoded {
    pub(crate) text: String,
    encoding: &'static Encoding,
    byte_order_mark: Vec<u8>,
}

impl Decoded {
    pub(crate) fn new(mut bytes: Vec<u8>) -> Result<Decoded, String> {
        let (declared, length) = Encoding::for_bom(&bytes).unzip();
        let byte_order_mark = bytes.drain(..length.unwrap_or(0)).collect();
        let (text, encoding) = match declared.filter(|&encoding| encoding != UTF_8).or_else(|| bare_utf16(&bytes)) {
            Some(encoding) => (encoding.decode_without_bom_handling(&bytes).0.into_owned(), encoding),
            None if is_binary(&bytes) => return Err("it holds binary data".into()),
            None => match String::from_utf8(bytes) {
                Ok(text) => (text, UTF_8),
                Err(error) => {
                    let encoding = guess(error.as_bytes());
                    (encoding.decode_without_bom_handling(error.as_bytes()).0.into_owned(), encoding)
                }
            },
        };
        Ok(Decoded { text, encoding, byte_order_mark })
    }

    /// Other text, in this file's encoding.
    pub(crate) fn encode(&self, text: &str) -> Vec<u8> {
        let mut bytes = self.byte_order_mark.clone();
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend_from_slice(&self.encoding.encode(text).0);
        }
        bytes
    }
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
fn bare_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = &bytes[..bytes.len().min(4096)];
    memchr::memchr(0, head)?;
    let zeros = |first: usize| head.iter().skip(first).step_by(2).filter(|&&byte| byte == 0).count();
    let mostly = |high: usize, low: usize| high * 4 > head.len() && low * 10 < high;
    if mostly(zeros(1), zeros(0)) { Some(UTF_16LE) } else { mostly(zeros(0), zeros(1)).then_some(UTF_16BE) }
}

fn is_binary(bytes: &[u8]) -> bool {
    let controls = || bytes.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    memchr::memchr(0, bytes).is_some() && controls() * 50 > bytes.len()
}

/// Reading everything as Latin-1 would not do: the second byte of a GBK or Shift JIS character can be a backslash,
/// which at the end of a `//` comment would swallow the next line.
fn guess(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    // The detector is slow, and learns nothing from ASCII.
    for line in bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii()).take(2000) {
        detector.feed(line, false);
    }
    detector.feed(b"", true);
    detector.guess(None, Utf8Detection::Deny)
}
