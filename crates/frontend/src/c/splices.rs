//! Makes whole the names that a backslash at the end of a line cuts in two, so that a search of the text finds them.

use super::lexer::{after_continuation, after_continuations, each_code_word, word_end};

/// Whether the backslash at `at` may lie inside a name. Most that pass are in a string or a comment.
pub(super) fn may_cut_name(bytes: &[u8], at: usize) -> bool {
    let is_word = |at: usize| word_end(bytes.get(at..=at).unwrap_or_default(), 0) > 0;
    is_word(at.wrapping_sub(1))
        && after_continuation(bytes, at).is_some_and(|next| is_word(next) || bytes.get(next) == Some(&b'\\'))
}

/// The text with each such line break moved to the end of its name, so that every token starts where it did. `None` if
/// there is none.
pub(crate) fn with_whole_names(text: &str) -> Option<Box<str>> {
    let (bytes, mut whole) = (text.as_bytes(), String::new());
    each_code_word(text, |start, mut end| {
        let mut breaks = String::new();
        while start >= whole.len() || !breaks.is_empty() {
            let next = after_continuations(bytes, end);
            let rest = &text[next..word_end(bytes, next)];
            if rest.is_empty() {
                break;
            }
            whole.push_str(&text[whole.len() + breaks.len()..end]);
            whole.push_str(rest);
            breaks.push_str(&text[end..next]);
            end = next + rest.len();
        }
        whole.push_str(&breaks);
    });
    (!whole.is_empty()).then(|| [&whole, &text[whole.len()..]].concat().into())
}

#[cfg(test)]
mod tests {
    use super::with_whole_names;

    #[test]
    fn breaks_move_only_out_of_names() {
        let whole = |text: &str| with_whole_names(&text.replace('|', "\\\n")).map(|it| it.replace("\\\n", "|"));
        assert_eq!(whole("a|b(é|2||c, d|e| f)").as_deref(), Some("ab|(é2c|||, de|| f)"));
        assert_eq!(whole("a| b |c \"d|e\" // f|g\n/* h|i */"), None);
    }
}
