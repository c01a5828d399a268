//! The Python front end. A lexer outlines each file, and tree-sitter parses one function at a time.

mod excerpt;
mod expressions;
mod lex;
mod outline;
mod statements;
mod translate;
mod types;

pub(crate) use outline::outline;
pub(crate) use translate::callable;
