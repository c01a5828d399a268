//! Tests on source text, which read its [`plain`] form.

use gpulint_ir::{FunctionId, Span, plain};

use crate::engine::Engine;

impl Engine<'_> {
    pub(crate) fn code_of(&self, id: FunctionId) -> &str {
        self.program.code(id)
    }

    pub(crate) fn code(&self, span: Span) -> String {
        plain(self.program.snippet(span), self.program.language(span.file))
    }

    /// Whether a function holds what is `sought`, which no comment or layout must be able to hide. Most functions
    /// do not, and are spared the copy.
    pub(crate) fn code_holds(&self, id: FunctionId, sought: impl Fn(&str) -> bool) -> bool {
        sought(self.program.snippet(self.program.function(id).span)) && sought(self.code_of(id))
    }
}
