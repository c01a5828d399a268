//! Decides whether a cure is certain, and spells it.
//!
//! The analysis reads one build configuration and reports one path. A fix must hold in all of them: it is spelt as
//! the file spells such calls, lies inside the same `#if`, and has types that agree. In any doubt there is no fix,
//! and the finding's advice stands alone. Rust is not fixed.

mod binding;
mod last_error;
mod origins;
mod prototypes;
mod release;
mod spelling;
mod text;

use std::sync::Arc;

use gpulint_ir::Name;
use gpulint_ir::{FileId, Program, Span};

use crate::db::Memo;

pub(crate) use last_error::HandledFailure;
pub(crate) use release::WrongRelease;
use text::Text;

/// A call, by its span and by the name of the API that it reaches once macros are expanded.
#[derive(Clone, Copy)]
pub(crate) struct ApiCall<'s> {
    pub(crate) span: Span,
    pub(crate) name: &'s str,
}

/// Makes fixes. Share one among many findings, since it keeps the files that it has split into tokens.
pub(crate) struct Fixer<'a> {
    program: &'a dyn Program,
    texts: Memo<FileId, Arc<Text<'a>>>,
    /// Those of single functions.
    pieces: Memo<Span, Arc<Text<'a>>>,
    /// The files that may `#define` each word.
    definers: Memo<Name, Arc<[FileId]>>,
    /// Whether a file sees the first word declared wherever the second is.
    declared_with: Memo<(Name, Name, FileId), bool>,
}

impl<'a> Fixer<'a> {
    pub(crate) fn new(program: &'a dyn Program) -> Fixer<'a> {
        let (texts, pieces, definers, declared_with) = Default::default();
        Fixer { program, texts, pieces, definers, declared_with }
    }

    /// Whether advice for the file must do without C++.
    pub(crate) fn is_plain_c(&self, file: FileId) -> bool {
        let is_c = |&user: &FileId| self.program.path(user).ends_with(".c");
        is_c(&file) || self.program.path(file).ends_with(".h") && self.program.includers(file).iter().any(is_c)
    }

    fn text(&self, file: FileId) -> Arc<Text<'a>> {
        self.texts.get(file, || Arc::new(Text::new(self.program.text(file), &self.program.items(file).functions)))
    }

    /// That of the function which holds the span, or else of its file, with the offset at which it starts.
    fn text_around(&self, span: Span) -> (Arc<Text<'a>>, u32) {
        let mut functions = self.program.items(span.file).functions.iter().map(|function| function.span);
        match functions.find(|function| function.contains(span)) {
            Some(piece) => {
                (self.pieces.get(piece, || Arc::new(Text::new(self.program.snippet(piece), &[]))), piece.start)
            }
            None => (self.text(span.file), 0),
        }
    }
}

/// What the names of one library's calls share: `cuda` for `cudaFree`, `gpu` for `gpu_free`, `GPU` for `GPU_FREE`.
fn prefix(name: &str) -> &str {
    let is_upper = name.starts_with(|first: char| first.is_ascii_uppercase());
    let end =
        name.find(|letter: char| if is_upper { !letter.is_ascii_uppercase() } else { !letter.is_ascii_lowercase() });
    &name[..end.unwrap_or(name.len())]
}
