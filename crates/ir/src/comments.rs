//! Tells comments from strings and code, without parsing.

use std::ops::Range;

use crate::Language;

/// Each comment, with its markers and without its line end.
pub fn find(text: &str, language: Language) -> Vec<Range<usize>> {
    pieces(text, language).filter(|&(_, is_comment)| is_comment).map(|(range, _)| range).collect()
}

/// The first byte of each word, literal, space and sign outside comments, with its offset.
pub fn code(text: &str, language: Language) -> impl Iterator<Item = (usize, u8)> {
    let code = pieces(text, language).filter(|&(_, is_comment)| !is_comment);
    code.map(|(range, _)| (range.start, text.as_bytes()[range.start]))
}

/// Each comment and token, and whether it is a comment.
fn pieces(text: &str, language: Language) -> impl Iterator<Item = (Range<usize>, bool)> {
    let bytes = text.as_bytes();
    let mut next = 0;
    std::iter::from_fn(move || {
        let at = Some(next).filter(|&at| at < bytes.len())?;
        let comment_end = match (language, &bytes[at..]) {
            (Language::Python, [b'#', ..]) | (Language::C | Language::Rust, [b'/', b'/', ..]) => {
                Some(memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |length| at + length))
            }
            (Language::C, [b'/', b'*', ..]) => Some(after(bytes, at + 2, b"*/")),
            (Language::Rust, [b'/', b'*', ..]) => Some(nested_comment_end(bytes, at)),
            _ => None,
        };
        next = comment_end.unwrap_or_else(|| token_end(text, at, language));
        Some((at..next, comment_end.is_some()))
    })
}

fn token_end(text: &str, at: usize, language: Language) -> usize {
    let bytes = text.as_bytes();
    match (language, &bytes[at..]) {
        (Language::Python, [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..]) => string_end(bytes, at, 3, true),
        // A lifetime has no closing quote.
        (Language::Rust, [b'\'', next, ..]) if *next != b'\\' && text[at..].chars().nth(2) != Some('\'') => at + 1,
        (_, [quote @ (b'"' | b'\''), ..]) => string_end(bytes, at, 1, language == Language::Rust && *quote == b'"'),
        (_, [first, ..]) if first.is_ascii_alphanumeric() => {
            // C++ writes `1'000`.
            let separates = language == Language::C && first.is_ascii_digit();
            let in_word = |&&byte: &&u8| byte.is_ascii_alphanumeric() || byte == b'_' || (separates && byte == b'\'');
            let end = at + bytes[at..].iter().take_while(in_word).count();
            raw_string_end(bytes, at..end, language).unwrap_or(end)
        }
        _ => at + 1,
    }
}

fn string_end(bytes: &[u8], start: usize, quotes: usize, spans_lines: bool) -> usize {
    let mut at = start + quotes;
    while at < bytes.len() && (spans_lines || bytes[at] != b'\n') {
        if bytes[at..].starts_with(&bytes[start..start + quotes]) {
            return at + quotes;
        }
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    at
}

fn raw_string_end(bytes: &[u8], prefix: Range<usize>, language: Language) -> Option<usize> {
    let rest = &bytes[prefix.end..];
    match (language, &bytes[prefix.clone()]) {
        (Language::C, b"R" | b"LR" | b"uR" | b"UR" | b"u8R") => {
            let rest = rest.strip_prefix(b"\"")?;
            let delimiter = &rest[..rest.iter().take(17).position(|&byte| byte == b'(')?];
            Some(after(bytes, prefix.end, &[b")", delimiter, b"\""].concat()))
        }
        (Language::Rust, b"r" | b"br" | b"cr") => {
            let hashes = &rest[..rest.iter().take_while(|&&byte| byte == b'#').count()];
            let opens = rest.get(hashes.len()) == Some(&b'"');
            opens.then(|| after(bytes, prefix.end + hashes.len() + 1, &[b"\"", hashes].concat()))
        }
        _ => None,
    }
}

fn nested_comment_end(bytes: &[u8], mut at: usize) -> usize {
    let mut depth = 0;
    loop {
        match bytes[at..] {
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] if depth == 1 => return at + 2,
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            [] => return at,
            _ => at += 1,
        }
    }
}

/// Just past the next `closer`, or the end of the text.
fn after(bytes: &[u8], from: usize, closer: &[u8]) -> usize {
    memchr::memmem::find(&bytes[from..], closer).map_or(bytes.len(), |length| from + length + closer.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str, language: Language) -> Vec<&str> {
        find(text, language).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn strings_hide_comment_markers() {
        assert_eq!(found(r#"f("\"//", '"', 1'0, R"x(")//)x"); /* a */ // b"#, Language::C), ["/* a */", "// b"]);
        assert_eq!(found("s = '''\n# no\n''' + \"#\" # a\n1 // 2", Language::Python), ["# a"]);
        let rust = "fn f<'a>(s: &'a str) { g('é', '\"', r#\"\"//\"#, \"\n//\") } /* a /* b */ */ // c";
        assert_eq!(found(rust, Language::Rust), ["/* a /* b */ */", "// c"]);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn any_text_gives_whole_characters(text in r#"[/*#'"\\\nRr(é1 ]{0,24}"#) {
            for language in [Language::C, Language::Python, Language::Rust] {
                assert!(found(&text, language).iter().all(|comment| comment.starts_with(['/', '#'])));
            }
        }
    }
}
