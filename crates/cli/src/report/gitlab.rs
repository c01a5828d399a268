//! GitLab's code quality report.

use gpulint_analysis::Severity;
use serde_json::{Value, json};

use super::checkout::checkout_path;
use crate::diagnostic::Diagnostic;

pub(super) fn issues(diagnostics: &[Diagnostic]) -> Vec<Value> {
    diagnostics.iter().map(issue).collect()
}

fn issue(diagnostic: &Diagnostic) -> Value {
    let location = &diagnostic.location;
    let (start, end) = location.stored_positions();
    json!({
        "check_name": diagnostic.rule.name,
        "description": format!("{}: {}", diagnostic.rule.name, diagnostic.placed_message()),
        "severity": match diagnostic.severity {
            Severity::Error => "critical",
            Severity::Warning => "major",
            Severity::Note => "minor",
        },
        "fingerprint": diagnostic.fingerprint,
        "location": {
            "path": checkout_path(location),
            "lines": { "begin": start.line, "end": end.line },
        },
    })
}
