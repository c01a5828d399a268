//! The Rust front end. syn parses a file with its function bodies blanked, and then one body at a time.

mod definitions;
mod expand;
mod expressions;
mod macros;
mod outline;
mod patterns;
mod private;
mod scan;
mod syntax;
mod translate;

pub(crate) use definitions::{Definition, definitions};
pub(crate) use outline::outline;
pub(crate) use translate::callable;
