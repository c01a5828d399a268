//! Turns C-family, Python, Cython and Rust source into the IR. Syntax trees never leave this crate.

mod c;
mod lower;
mod module;
mod paths;
mod project;
mod python;
mod rust;
mod tree;
mod words;

pub use module::admits_cython_3;
pub use paths::follow;
pub use project::sources::{IndexedFile, SourceFile};
pub use project::{Coverage, Options, Project};
