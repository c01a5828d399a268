//! Turns C-family, Python and Rust source into the IR. Syntax trees never leave this crate.

mod lower;
mod tree;
