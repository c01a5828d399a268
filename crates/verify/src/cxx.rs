//! Where the statements and declarations of C-family text begin and end.
//!
//! The IR knows what code does, but a harness edits it as written: with its macros, and with the lines that the
//! compiler's errors name.

mod outline;
mod tokens;

pub(crate) use outline::{Node, Outline, Role};
pub(crate) use tokens::{Directive, directives};
