//! Names for the structs, classes and unions that have none.

use gpulint_ir::{FileId, Language, Name};

use super::Family;
use super::lexer::Token;
use crate::words::after_blanks;

const KEYWORDS: [&str; 3] = ["struct", "class", "union"];

impl Family {
    /// They are numbered through their file, so that an edit above one does not rename it. One that a macro makes, or
    /// that has more than its keyword before its braces, goes by its offset.
    pub(super) fn unnamed_record(&self, file: FileId, keyword: &Token) -> Name {
        let starts = self.layout(file).unnamed.get_or_init(|| {
            let text = self.sources.text(file).as_bytes();
            let unnamed = |keyword: &'static str| {
                let opens = move |at: &usize| after_blanks(&text[at + keyword.len()..], Language::C).starts_with(b"{");
                self.sources.offsets(file, keyword).filter(opens)
            };
            let mut starts = Vec::from_iter(KEYWORDS.into_iter().flat_map(unnamed));
            starts.sort_unstable();
            starts
        });
        match starts.binary_search(&(keyword.start as usize)) {
            Ok(number) => format!("{}${number}", keyword.text).into(),
            Err(_) => format!("{}$${}", keyword.text, keyword.start).into(),
        }
    }
}

/// Such a name means something only in its own file.
pub(super) fn is_unnamed(name: &str) -> bool {
    name.split_once('$').is_some_and(|(keyword, _)| KEYWORDS.contains(&keyword))
}
