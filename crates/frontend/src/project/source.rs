//! One file, with what every check needs to know of it.

use std::sync::OnceLock;

use gpulint_ir::Language;

use crate::c::{self, MacroLine};
use crate::words;

/// One file of a project.
#[derive(Clone, Debug)]
pub struct SourceFile {
    /// Relative to the project root, with `/`.
    pub path: String,
    pub language: Language,
    pub text: String,
}

/// A file whose words and macros have been listed.
pub struct Source {
    pub(crate) path: String,
    pub(crate) language: Language,
    pub(crate) length: usize,
    /// Until the project's index takes them.
    pub(super) hashes: Vec<u32>,
    pub(crate) macro_lines: Vec<MacroLine>,
    text: OnceLock<String>,
    reread: Option<Box<dyn Fn() -> Option<String> + Send + Sync>>,
}

impl From<SourceFile> for Source {
    fn from(SourceFile { path, language, text }: SourceFile) -> Source {
        let macro_lines = if language == Language::C { c::macro_lines(&text) } else { Vec::new() };
        let (length, hashes) = (text.len(), words::hashes_in(&text));
        Source { path, language, length, hashes, macro_lines, text: text.into(), reread: None }
    }
}

impl Source {
    /// Lets go of the text. Most is never looked at again, and fresh memory costs more than a second read of the rest.
    ///
    /// If `reread` cannot give the same text, it gives `None`. The file then counts as blank, so the caller must
    /// discard the project's answers.
    pub fn shelved(self, reread: impl Fn() -> Option<String> + Send + Sync + 'static) -> Source {
        Source { text: OnceLock::new(), reread: Some(Box::new(reread)), ..self }
    }

    pub(crate) fn text(&self) -> &str {
        self.text.get_or_init(|| {
            let text = self.reread.as_ref().and_then(|reread| reread());
            text.filter(|text| text.len() == self.length).unwrap_or_else(|| " ".repeat(self.length))
        })
    }
}
