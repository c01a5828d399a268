//! The front end of Python, Cython and notebooks. A lexer outlines each file, and one function is parsed
//! at a time.

mod c_expressions;
mod cython;
mod dialects;
mod expressions;
mod lex;
mod notebook;
mod outline;
mod statements;
mod syntax;
mod translate;
mod types;

pub(crate) use dialects::syntax_error;
pub(crate) use outline::outline;
pub(crate) use translate::callable;
