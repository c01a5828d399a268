//! The front end of Python, Cython and notebooks. A lexer outlines each file, and tree-sitter parses one
//! function at a time.

mod c_expressions;
mod cython;
mod dialects;
mod excerpt;
mod expressions;
mod lex;
mod notebook;
mod outline;
mod statements;
mod translate;
mod types;

pub(crate) use dialects::syntax_error;
pub(crate) use outline::outline;
pub(crate) use translate::callable;
