//! What a rule reports.

use gpulint_ir::{Span, shifts};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Note,
    Warning,
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    Low,
    Medium,
    High,
}

#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
    pub severity: Severity,
    /// One line, with no full stop.
    pub summary: &'static str,
    /// Its page in Markdown. The fenced examples under `## Bad` and `## Good` run as tests.
    pub page: &'static str,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: &'static Rule,
    pub confidence: Confidence,
    /// Why it waits for `--pedantic`: it is true but harmless, or too uncertain to show unasked.
    pub waits: Option<&'static str>,
    pub span: Span,
    pub message: String,
    /// A few words to print under `span`.
    pub label: String,
    /// The cure.
    pub help: String,
    /// What one such mistake was measured to cost.
    pub cost: Option<String>,
    /// The variable or field that holds the handle.
    pub symbol: String,
    /// The qualified function or type that `span` is in, or nothing at file level.
    pub container: String,
    /// The rest of the story, in order.
    pub related: Vec<Related>,
    /// Present only where the cure is certain.
    pub fix: Option<Fix>,
}

shifts!(Finding { span, related, fix });

#[derive(Clone, Debug)]
pub struct Fix {
    pub title: String,
    pub edits: Vec<Edit>,
}

shifts!(Fix { edits });

/// Replaces `span`, which is empty for an insertion. Lines in `text` end with `\n`.
#[derive(Clone, Debug)]
pub struct Edit {
    pub span: Span,
    pub text: String,
}

shifts!(Edit { span });

#[derive(Clone, Debug)]
pub struct Related {
    pub span: Span,
    pub message: String,
}

shifts!(Related { span });
