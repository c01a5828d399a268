//! Source text in one plain form, so that no test on it depends on comments or layout.

use crate::{Language, comments};

/// Comments go. Each gap becomes one space, or in Python one line end, and none is left round brackets and dots.
pub fn plain(text: &str, language: Language) -> String {
    let (mut code, mut from) = (String::with_capacity(text.len()), 0);
    let mut ends_line = false;
    for comment in comments::find(text, language).into_iter().chain(std::iter::once(text.len()..text.len())) {
        for line in text[from..comment.start].split_inclusive('\n') {
            let continued = line.strip_suffix("\\\n");
            for piece in continued.unwrap_or(line).split_ascii_whitespace() {
                if is_gap_kept(code.as_bytes(), piece.as_bytes()) {
                    code.push(if ends_line { '\n' } else { ' ' });
                }
                code += piece;
                ends_line = false;
            }
            ends_line |= language == Language::Python && continued.is_none() && line.ends_with('\n');
        }
        from = comment.end;
    }
    code
}

fn is_gap_kept(before: &[u8], after: &[u8]) -> bool {
    let is_operand = matches!(before, [.., b'=' | b',']);
    !matches!(before, [] | [.., b'(' | b'[' | b'.'] | [.., b'-', b'>'] | [.., b':', b':'])
        && !matches!(after, [b')' | b']' | b',' | b';' | b'.', ..] | [b'-', b'>', ..])
        && (is_operand || !matches!(after, [b'(' | b'[', ..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_and_comments_leave_no_trace() {
        let c = "static\n  T x = f /* a */ ( p ->\n y [ 0 ] , \"//\" ) ; // free\n int/**/z;";
        assert_eq!(plain(c, Language::C), "static T x = f(p->y[0], \"//\"); int z;");
        let python = "def f():\n    # close\n    a = [1]\n    b[\n        k\n    ] = \\\n  a";
        assert_eq!(plain(python, Language::Python), "def f():\na = [1]\nb[k] = a");
    }
}
