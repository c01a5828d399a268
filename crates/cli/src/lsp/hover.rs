//! What a hover says: the story of each handle that is acquired there, and the page of a finding's rule.

use serde_json::{Value, json};

use super::convert;
use super::projects::Projects;
use super::protocol::AtPosition;
use crate::diagnostic::Step;
use crate::story::Story;
use crate::terminal::escape;

/// In characters. The rest of a longer line is left out.
const MAX_EXCERPT: usize = 120;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Markup {
    Plain,
    Markdown,
}

impl Markup {
    /// A client lists the kinds that it can show, the best first.
    pub(super) fn preferred(kinds: &Value) -> Markup {
        let known = |kind: &Value| match kind.as_str()? {
            "markdown" => Some(Markup::Markdown),
            "plaintext" => Some(Markup::Plain),
            _ => None,
        };
        kinds.as_array().into_iter().flatten().find_map(known).unwrap_or(Markup::Plain)
    }

    fn strong(self, text: &str) -> String {
        if self == Markup::Markdown { format!("**{text}**") } else { text.into() }
    }

    /// Users' text, which must not be read as markup.
    fn code(self, text: &str) -> String {
        let text = escape(text);
        let fence = "`".repeat(1 + text.split(|it| it != '`').map(str::len).max().unwrap_or(0));
        match self {
            Markup::Plain => text,
            Markup::Markdown if fence.len() > 1 => format!("{fence} {text} {fence}"),
            Markup::Markdown => format!("`{text}`"),
        }
    }

    /// A message, which has names between backticks and may have a path outside them.
    fn prose(self, text: &str) -> String {
        let plain = |part: &str| -> String {
            let is_special = |it: char| self == Markup::Markdown && "\\`*_[]<>&!~".contains(it);
            escape(part).chars().flat_map(|it| is_special(it).then_some('\\').into_iter().chain([it])).collect()
        };
        if self == Markup::Plain || text.matches('`').count() % 2 == 1 {
            return plain(text);
        }
        text.split('`').enumerate().map(|(at, part)| if at % 2 == 1 { self.code(part) } else { plain(part) }).collect()
    }
}

pub(super) fn hover(projects: &Projects, params: &AtPosition, markup: Markup) -> Option<Value> {
    let range_at = |at| convert::range_at(projects, at, params);
    let mut stories = Vec::from_iter(projects.stories().filter(|story| range_at(&story.location).is_some()));
    // One acquisition may be an argument of another.
    let narrowest = stories.iter().map(|story| story.location.range.len()).min();
    stories.retain(|story| Some(story.location.range.len()) == narrowest);
    let found = projects.diagnostics().find(|found| range_at(&found.location).is_some());
    let range = range_at(stories.first().map(|story| &story.location).or(found.map(|found| &found.location))?)?;

    let mut parts = Vec::from_iter(stories.iter().flat_map(|story| told(story, markup)));
    if let Some(found) = found {
        parts.push(format!("{} {}", markup.strong("Help:"), markup.prose(&found.help)));
        parts.extend(found.cost.as_ref().map(|cost| format!("{} {}", markup.strong("Cost:"), markup.prose(cost))));
        parts.push(found.rule.page.into());
    }
    let kind = if markup == Markup::Markdown { "markdown" } else { "plaintext" };
    Some(json!({ "contents": { "kind": kind, "value": parts.join("\n\n") }, "range": range }))
}

/// Its paragraphs.
fn told(story: &Story, markup: Markup) -> Vec<String> {
    let (subject, outcome) = (markup.prose(&story.subject()), markup.strong(story.outcome.name()));
    let mut parts = vec![format!("{outcome} ({subject}): {}", markup.prose(&story.reason))];
    let waiting = story.findings.first().filter(|found| found.waits.is_some());
    parts.extend(
        waiting
            .map(|found| format!("{} {}", markup.strong("With --pedantic:"), markup.prose(&found.diagnostic.message))),
    );
    let step = |Step { location, message }: &Step| {
        let (source, line) = (&location.source, location.source.line_index(location.range.start));
        let excerpt: String = source.text[source.line_range(line)].trim().chars().take(MAX_EXCERPT).collect();
        let place = markup.code(&location.start().line_in(&crate::paths::lossy(&source.path)));
        format!("- {place}: {}  \n  {}", markup.prose(message), markup.code(&excerpt.replace('\t', " ")))
    };
    parts.extend(Some(Vec::from_iter(story.related.iter().map(step)).join("\n")).filter(|steps| !steps.is_empty()));
    parts.extend(story.help().map(|help| format!("{} {}", markup.strong("Help:"), markup.prose(&help))));
    parts
}
