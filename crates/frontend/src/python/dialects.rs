//! The statements of Python, Cython or a notebook, all in Python's terms.

use std::ops::Range;

use gpulint_ir::{Dialect, cells};

use super::lex::{self, Statement};
use super::{cython, notebook};

/// What a range of a file is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Function,
    /// The whole file, or one cell of a notebook.
    TopLevel,
}

pub(super) fn statements<'a>(
    text: &'a str,
    range: Range<usize>,
    dialect: Dialect,
    extent: Extent,
    visit: impl FnMut(&Statement<'_, 'a>),
) -> Result<(), String> {
    match dialect {
        Dialect::Cython => cython::statements(text, range, extent == Extent::Function, visit),
        Dialect::Plain | Dialect::Notebook => lex::statements(text, range, dialect, visit),
    }
}

/// The parts of a file that are read apart, in order. What one cell leaves open ends with that cell.
pub(super) fn top_levels(text: &str, dialect: Dialect) -> Vec<Range<usize>> {
    match dialect {
        Dialect::Notebook => cells::ranges(text).filter(|cell| notebook::is_python(&text[cell.clone()])).collect(),
        Dialect::Plain | Dialect::Cython => std::iter::once(0..text.len()).collect(),
    }
}

pub(crate) fn syntax_error(text: &str, dialect: Dialect, offset: u32) -> String {
    let holds = |(_, cell): &(usize, Range<usize>)| cell.start <= offset as usize;
    match (1..).zip(cells::ranges(text)).take_while(holds).last().filter(|_| dialect == Dialect::Notebook) {
        Some((number, cell)) => {
            format!("{} of cell {number}", crate::module::syntax_error(&text[cell.clone()], offset - cell.start as u32))
        }
        None => crate::module::syntax_error(text, offset),
    }
}
