//! A notebook's text is that of its cells in order, each after a line that holds only a form feed.
//!
//! A cell that holds no Python is empty, so that the others keep their numbers.

use std::ops::Range;

/// What comes before each cell. No cell holds a form feed of its own.
pub const BREAK: &str = "\x0c\n";

/// The text of a notebook with these cells, whose lines end in `\n`. Every line and column is kept.
pub fn join<S: AsRef<str>>(cells: impl IntoIterator<Item = S>) -> String {
    cells.into_iter().map(|cell| format!("{BREAK}{}\n", cell.as_ref().replace('\x0c', " "))).collect()
}

/// Where each cell is, with the line end that [`join`] added.
pub fn ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut breaks = memchr::memmem::find_iter(text.as_bytes(), BREAK).peekable();
    std::iter::from_fn(move || Some(breaks.next()? + BREAK.len()..breaks.peek().copied().unwrap_or(text.len())))
}
