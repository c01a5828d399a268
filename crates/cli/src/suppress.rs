//! `gpulint: allow(RULE) reason` comments, and the rule that keeps them honest.

mod statement;

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};

use gpulint_analysis::{Confidence, Finding};
use gpulint_ir::{FileId, Span, comments};

use crate::diagnostic::{Diagnostic, Source};
use crate::rules::{self, UNUSED_SUPPRESSION};

pub(crate) const MARKER: &str = "gpulint:";

/// One rule named by one comment.
struct Allow {
    /// Empty if the comment names none.
    rule: String,
    /// Indexes of the lines that it covers.
    lines: RangeInclusive<usize>,
    span: Span,
    has_reason: bool,
    used: bool,
}

#[derive(Default)]
pub(crate) struct Suppressions {
    by_path: HashMap<String, Vec<Allow>>,
}

impl Suppressions {
    pub(crate) fn read(&mut self, file: FileId, source: &Source) {
        let comments = comments::find(&source.text, source.language);
        let mut allows = Vec::new();
        for (comment, covered) in comments.iter().zip(covered(source, &comments)) {
            for directive in directives(&source.text, comment.clone()) {
                let lines = if directive.whole_file { 0..=usize::MAX } else { wrapped(source, comment, &covered) };
                let span = Span { file, start: directive.range.start as u32, end: directive.range.end as u32 };
                let has_reason = directive.has_reason;
                let allow =
                    |rule: &str| Allow { rule: rule.into(), lines: lines.clone(), span, has_reason, used: false };
                allows.extend(directive.rules.into_iter().map(allow));
            }
        }
        self.by_path.insert(source.path.clone(), allows);
    }

    /// Whether a comment silences the finding. Those that do are marked as used.
    pub(crate) fn silence(&mut self, diagnostic: &Diagnostic) -> bool {
        let (source, range) = (&diagnostic.location.source, &diagnostic.location.range);
        let (first, last) = (source.line_index(range.start), source.line_index(range.end));
        let mut silenced = false;
        for allow in self.by_path.get_mut(&source.path).into_iter().flatten() {
            if allow.rule == diagnostic.rule.name && *allow.lines.start() <= last && first <= *allow.lines.end() {
                (allow.used, silenced) = (true, true);
            }
        }
        silenced
    }

    /// Whether a comment allows one of `rules` on the line at this index. `allow-file` counts only with `whole_file`.
    pub(crate) fn allows(&self, path: &str, line: usize, rules: &[&str], whole_file: bool) -> bool {
        self.by_path.get(path).into_iter().flatten().any(|allow| {
            let counts = whole_file || *allow.lines.end() != usize::MAX;
            counts && allow.lines.contains(&line) && rules.contains(&allow.rule.as_str())
        })
    }

    /// The comments at fault, in the files whose findings are all known.
    pub(crate) fn faults(&self, was_checked: impl Fn(FileId) -> bool) -> Vec<Finding> {
        let allows = self.by_path.values().flatten().filter(|allow| was_checked(allow.span.file));
        allows.filter_map(fault).collect()
    }
}

fn fault(allow: &Allow) -> Option<Finding> {
    let name = &allow.rule;
    let (message, help, pedantic) = match rules::named(name) {
        Err(_) if name.is_empty() => {
            ("this suppression names no rule".into(), "write `gpulint: allow(RULE) reason`", false)
        }
        Err(unknown) => (format!("this suppression names an {unknown}"), "correct the name or remove it", false),
        Ok(rule) if !allow.used && rule.name != UNUSED_SUPPRESSION.name => {
            let help = "remove it, or move it to the finding's line or the line above";
            (format!("this suppression of `{name}` silences nothing"), help, false)
        }
        Ok(_) if !allow.has_reason => {
            (format!("this suppression of `{name}` gives no reason"), "say after it why the code is right", true)
        }
        Ok(_) => return None,
    };
    Some(Finding {
        rule: &UNUSED_SUPPRESSION,
        confidence: Confidence::High,
        waits: pedantic.then_some("the suppression works without a reason"),
        span: allow.span,
        message,
        label: String::new(),
        help: help.into(),
        cost: None,
        symbol: name.clone(),
        container: String::new(),
        related: Vec::new(),
        fix: None,
    })
}

struct Directive<'a> {
    /// From the marker to the closing bracket.
    range: Range<usize>,
    whole_file: bool,
    rules: Vec<&'a str>,
    has_reason: bool,
}

fn directives(text: &str, comment: Range<usize>) -> impl Iterator<Item = Directive<'_>> {
    let body = &text[comment.clone()];
    body.match_indices(MARKER).filter_map(move |(at, _)| {
        let before = body[..at].rsplit('\n').next()?;
        // A comment that quotes a suppression is not one.
        if before.matches('`').count() % 2 == 1 {
            return None;
        }
        let line = body[at..].lines().next()?;
        let rest = line[MARKER.len()..].trim_start().strip_prefix("allow")?;
        let (whole_file, rest) = rest.strip_prefix("-file").map_or((false, rest), |rest| (true, rest));
        // Nor is prose, such as "gpulint: allows this".
        if rest.starts_with(char::is_alphanumeric) {
            return None;
        }
        let brackets = rest.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')'));
        let (names, reason) = brackets.unwrap_or(("", rest));
        let mut rules: Vec<&str> = names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        if rules.is_empty() {
            rules.push("");
        }
        let start = comment.start + at;
        let range = start..start + line.len() - reason.len();
        Some(Directive { range, whole_file, rules, has_reason: reason.contains(char::is_alphanumeric) })
    })
}

/// What a comment covers, to the end of a statement that starts below it.
fn wrapped(source: &Source, comment: &Range<usize>, lines: &RangeInclusive<usize>) -> RangeInclusive<usize> {
    let (first, last) = (*lines.start(), *lines.end());
    first..=if last > source.line_index(comment.end) { statement::last_line(source, last).max(last) } else { last }
}

/// The lines that each comment covers: its own, and if it stands alone, the next line of code.
/// More comments may come between, but no blank line.
fn covered(source: &Source, comments: &[Range<usize>]) -> Vec<RangeInclusive<usize>> {
    let mut covered: Vec<RangeInclusive<usize>> = Vec::new();
    for comment in comments.iter().rev() {
        let (first, end_line) = (source.line_index(comment.start), source.line_index(comment.end));
        let stands_alone = source.line_before(comment.start).trim_end().is_empty()
            && source.text[comment.end..source.line_range(end_line).end].trim().trim_matches('\\').is_empty();
        let below = covered.last().filter(|next| *next.start() == end_line + 1);
        covered.push(first..=if stands_alone { below.map_or(end_line + 1, |next| *next.end()) } else { first });
    }
    covered.reverse();
    covered
}
