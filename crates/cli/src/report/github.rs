//! Workflow commands, which GitHub Actions shows as annotations.

use gpulint_analysis::Severity;

use super::checkout::checkout_path;
use crate::diagnostic::Diagnostic;
use crate::terminal::escape_lines;

/// How many annotations of one level GitHub shows for a step.
const SHOWN: usize = 10;

pub(super) fn annotations(diagnostics: &[Diagnostic]) -> String {
    let mut commands: String = diagnostics.iter().map(annotation).collect();
    let count = |severity| diagnostics.iter().filter(|it| it.severity == severity).count();
    if [Severity::Error, Severity::Warning].into_iter().any(|severity| count(severity) > SHOWN) {
        let all = diagnostics.len();
        commands += &format!(
            "::notice title=gpulint::GitHub shows {SHOWN} annotations of each level. This step's log has all {all} findings.\n"
        );
    }
    commands
}

fn annotation(diagnostic: &Diagnostic) -> String {
    let command = match diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "notice",
    };
    let (start, end) = diagnostic.location.stored_positions();
    let file = property(&checkout_path(&diagnostic.location));
    let mut place = format!("file={file},line={},endLine={}", start.line, end.line);
    // GitHub refuses columns on an annotation of several lines.
    if start.line == end.line {
        place += &format!(",col={},endColumn={}", start.column, end.column);
    }
    // The log shows only the message, so it repeats the place.
    let mut lines = vec![format!("{}: {}", diagnostic.location, diagnostic.message)];
    lines.extend(diagnostic.related.iter().map(|step| format!("  {}: {}", step.location, step.message)));
    lines.push(format!("  help: {}", diagnostic.help));
    format!("::{command} title=gpulint ({}),{place}::{}\n", diagnostic.rule.name, data(&lines.join("\n")))
}

/// A raw line end would let source text start a command of its own.
fn data(text: &str) -> String {
    escape_lines(&text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A"))
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
