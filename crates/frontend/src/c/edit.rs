//! What an edit of one file leaves standing.

use std::sync::Arc;

use gpulint_ir::FileId;

use super::Family;
use super::includes::directives;
use super::lexer::directive_end;
use crate::project::sources::Sources;

/// All that one file's text contributes to the reading of other files, and of its own unchanged functions.
pub(crate) struct Directives {
    /// Where each preprocessor line starts.
    starts: Vec<u32>,
    /// Those lines with how each is read, and then the lines that may open a namespace.
    lines: Vec<(String, u8)>,
    /// Which of the preprocessor lines are outside comments.
    are_code: Vec<bool>,
}

impl Family {
    pub(crate) fn directives(&self, file: FileId) -> Directives {
        const LONGEST_HEADING: usize = 200;
        let (text, layout) = (self.sources.text(file), self.layout(file));
        let starts: Vec<u32> = directives(text).map(|(start, ..)| start as u32).collect();
        let line = |(position, &start): (usize, &u32)| {
            let limit = starts.get(position + 1).map_or(text.len(), |&next| next as usize);
            let end = directive_end(&text.as_bytes()[..limit], start as usize);
            (text[start as usize..end].to_owned(), layout.reading(start, end as u32))
        };
        let heading = |at: usize| {
            (text[at..].chars().take(LONGEST_HEADING).take_while(|&next| next != '{' && next != ';').collect(), 0)
        };
        let lines = starts
            .iter()
            .enumerate()
            .map(line)
            .chain(crate::words::occurrences(text, "namespace").map(heading))
            .collect();
        let are_code = starts.iter().map(|&start| self.unconditional(file).has_line_at(start)).collect();
        Directives { starts, lines, are_code }
    }

    pub(crate) fn borrow_from(&mut self, sources: &Arc<Sources>) {
        (self.sources, self.includes.sources) = (Arc::clone(sources), Arc::clone(sources));
    }

    /// Forgets what was read from a file whose text has changed. False if that is not enough, and nothing can be kept.
    pub(crate) fn forget(&mut self, file: FileId, before: &Directives) -> bool {
        self.unconditional[file.0 as usize].take();
        self.layouts[file.0 as usize].take();
        self.outlines[file.0 as usize].take();
        let after = self.directives(file);
        if after.lines != before.lines || after.are_code != before.are_code {
            return false;
        }
        self.macros.move_lines(file, |start| after.starts[before.starts.partition_point(|&known| known < start)]);
        self.definitions.forget(file, |word| self.sources.words.contains(file, word));
        true
    }
}
