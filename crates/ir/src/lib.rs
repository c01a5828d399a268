//! The one representation that every front end produces and every analysis reads.
//!
//! A file has [`Items`]; each function among them has a [`Body`], a control-flow graph with no
//! macros, scopes or nested expressions. A [`Program`] hands both out on demand.

mod body;
pub mod cells;
pub mod comments;
mod edit;
mod items;
mod name;
mod plain;
mod print;
mod program;
mod source;
mod types;

pub use body::*;
pub use edit::*;
pub use items::*;
pub use name::Name;
pub use plain::plain;
pub use program::*;
pub use source::*;
pub use types::*;
