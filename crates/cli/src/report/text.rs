//! The reports for a terminal.

use std::io::{self, Write};
use std::ops::Range;

use anyhow::Result;
use codespan_reporting::diagnostic::{self as codespan, Label, LabelStyle};
use codespan_reporting::files::{Error, Files};
use codespan_reporting::term::termcolor::{Buffer, ColorSpec, WriteColor};
use codespan_reporting::term::{self, Config};
use gpulint_analysis::Severity;
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Location, Source, Step, severity_name, with_cell};
use crate::run::Found;
use crate::story::Story;
use crate::terminal::{escape, escape_lines};

/// Longer lines are generated, and quoting one would fill the screen.
const MAX_LINE: usize = 400;

/// A longer span is marked by its first line.
const MAX_SPAN_LINES: usize = 4;

pub(super) fn concise(diagnostics: &[Diagnostic]) -> String {
    let line = |diagnostic: &Diagnostic| {
        let Diagnostic { location, rule, message, .. } = diagnostic;
        let verdict = diagnostic.extra.get("verdict").and_then(Value::as_str).map(|verdict| format!(" ({verdict})"));
        let (severity, verdict) = (severity_name(diagnostic.severity), verdict.unwrap_or_default());
        escape(&format!("{location}: {severity}[{}]: {message}{verdict}", rule.name)) + "\n"
    };
    diagnostics.iter().map(line).collect()
}

pub(super) fn full(diagnostics: &[Diagnostic], color: bool) -> Result<String> {
    render(diagnostics, color, Excerpts::describe)
}

/// Each with a note of why a check would leave it out.
pub(crate) fn findings(found: &[&Found], color: bool) -> Result<String> {
    render(found, color, |excerpts, found| {
        let waits = found.waits.iter().map(|reason| format!("waits for --pedantic: {reason}"));
        let silenced = found.silenced.map(|silence| format!("not shown by a check: {}", silence.words()));
        excerpts.describe(&found.diagnostic).with_notes_iter(waits.chain(silenced))
    })
}

/// What becomes of each handle, leaving its findings aside.
pub(crate) fn stories(stories: &[&Story], color: bool) -> Result<String> {
    render(stories, color, |excerpts, story| {
        let mut rendered =
            codespan::Diagnostic::note().with_code(story.outcome.name()).with_message(escape(&story.title()));
        excerpts.mark(&mut rendered, &story.location, &story.label(), &story.related);
        rendered.with_notes_iter(story.help().map(|help| format!("help: {help}")))
    })
}

fn render<'a, T>(
    items: &'a [T],
    color: bool,
    describe: impl Fn(&mut Excerpts<'a>, &'a T) -> codespan::Diagnostic<usize>,
) -> Result<String> {
    let mut out = Escaping(if color { Buffer::ansi() } else { Buffer::no_color() });
    let config = Config::default();
    for item in items {
        let mut excerpts = Excerpts::default();
        let rendered = describe(&mut excerpts, item);
        term::emit_to_write_style(&mut out, &config, &excerpts, &rendered)?;
    }
    Ok(String::from_utf8(out.0.into_inner())?)
}

/// The files that one finding quotes. Each cell of a notebook, given by its index, counts as one.
#[derive(Default)]
struct Excerpts<'a>(Vec<(&'a Source, Option<usize>)>);

impl<'a> Excerpts<'a> {
    fn describe(&mut self, diagnostic: &'a Diagnostic) -> codespan::Diagnostic<usize> {
        let severity = match diagnostic.severity {
            Severity::Error => codespan::Severity::Error,
            Severity::Warning => codespan::Severity::Warning,
            Severity::Note => codespan::Severity::Note,
        };
        let mut rendered = codespan::Diagnostic::new(severity)
            .with_code(diagnostic.rule.name)
            .with_message(escape(&diagnostic.message));
        self.mark(&mut rendered, &diagnostic.location, &diagnostic.label, &diagnostic.related);
        let notes = [
            ("cost", diagnostic.cost.as_ref()),
            ("help", Some(&diagnostic.help).filter(|help| !help.is_empty())),
            ("fix", diagnostic.fix.as_ref().map(|fix| &fix.title)),
        ];
        rendered.notes.extend(notes.into_iter().filter_map(|(key, note)| Some(format!("{key}: {}", note?))));
        rendered.notes.extend(diagnostic.extra.iter().map(|(key, value)| format!("{key}: {}", plain(value))));
        rendered
    }

    fn mark(
        &mut self,
        rendered: &mut codespan::Diagnostic<usize>,
        first: &'a Location,
        label: &str,
        related: &'a [Step],
    ) {
        let steps = related.iter().map(|step| (LabelStyle::Secondary, &step.location, step.message.as_str()));
        for (style, at, message) in [(LabelStyle::Primary, first, label)].into_iter().chain(steps) {
            match marked_range(at) {
                Some(range) => {
                    rendered.labels.push(Label::new(style, self.id(at), range).with_message(escape(message)));
                }
                None => rendered.notes.push(escape(&format!("{at}: {message}"))),
            }
        }
    }

    fn id(&mut self, Location { source, range }: &'a Location) -> usize {
        let cell = source.cell_index(range.start);
        self.0.iter().position(|known| known.0.path == source.path && known.1 == cell).unwrap_or_else(|| {
            self.0.push((source, cell));
            self.0.len() - 1
        })
    }
}

fn marked_range(Location { source, range }: &Location) -> Option<Range<usize>> {
    let (first, last) = (source.line_index(range.start), source.line_index(range.end));
    let (last, end) =
        if last - first < MAX_SPAN_LINES { (last, range.end) } else { (first, source.line_range(first).end) };
    (first..=last).all(|line| source.line_range(line).len() <= MAX_LINE).then_some(range.start..end)
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join("\n"),
        Value::Object(fields) => fields.iter().map(|(key, value)| format!("\n  {key}: {}", plain(value))).collect(),
        other => other.to_string(),
    }
}

impl<'a> Files<'a> for Excerpts<'_> {
    type FileId = usize;
    type Name = String;
    type Source = &'a str;

    fn name(&'a self, id: usize) -> Result<String, Error> {
        let (source, cell) = self.0[id];
        Ok(escape(&with_cell(&source.shown, cell.map(|index| index + 1))))
    }

    fn source(&'a self, id: usize) -> Result<&'a str, Error> {
        Ok(&self.0[id].0.text)
    }

    fn line_index(&'a self, id: usize, offset: usize) -> Result<usize, Error> {
        Ok(self.0[id].0.line_index(offset))
    }

    fn line_number(&'a self, id: usize, line: usize) -> Result<usize, Error> {
        let (source, cell) = self.0[id];
        Ok(line.saturating_sub(source.first_line(cell)) + 1)
    }

    fn line_range(&'a self, id: usize, line: usize) -> Result<Range<usize>, Error> {
        let range = self.0[id].0.line_range(line);
        Ok(range.start..self.0[id].0.text.len().min(range.end + 1))
    }
}

/// Escapes the text written to it, but not the colours set on it.
struct Escaping(Buffer);

impl Write for Escaping {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(escape_lines(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl WriteColor for Escaping {
    fn supports_color(&self) -> bool {
        self.0.supports_color()
    }

    fn set_color(&mut self, spec: &ColorSpec) -> io::Result<()> {
        self.0.set_color(spec)
    }

    fn reset(&mut self) -> io::Result<()> {
        self.0.reset()
    }
}
