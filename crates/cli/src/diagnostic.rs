//! Findings with their places worked out, so that they outlive the project they came from.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use gpulint_analysis::{Confidence, Finding, Rule, Severity};
use gpulint_ir::{Dialect, FileId, Language, Program, Span, cells};

use crate::decode::{self, Decoded};
use crate::files;
use crate::notebook::Notebook;
use crate::workspace::Workspace;

#[derive(Debug)]
pub(crate) struct Source {
    /// Relative to the project root.
    pub(crate) path: String,
    /// Relative to the working folder.
    pub(crate) shown: String,
    pub(crate) disk: PathBuf,
    pub(crate) language: Language,
    pub(crate) text: String,
    digest: OnceLock<u64>,
    line_starts: Vec<usize>,
    /// A notebook's.
    cells: Vec<Range<usize>>,
    /// A notebook's file, if that still holds this text.
    stored: OnceLock<Option<(Arc<Source>, Notebook)>>,
}

impl Source {
    pub(crate) fn new(path: String, shown: String, disk: PathBuf, language: Language, text: String) -> Source {
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes());
        let line_starts = std::iter::once(0).chain(line_ends.map(|end| end + 1)).collect();
        let is_notebook = Dialect::of_path(&path) == Dialect::Notebook && text.starts_with(cells::BREAK);
        let cells = if is_notebook { cells::ranges(&text).collect() } else { Vec::new() };
        Source {
            path,
            shown,
            disk,
            language,
            text,
            digest: OnceLock::new(),
            line_starts,
            cells,
            stored: OnceLock::new(),
        }
    }

    /// A hash of the text.
    pub(crate) fn digest(&self) -> u64 {
        *self.digest.get_or_init(|| xxhash_rust::xxh3::xxh3_64(self.text.as_bytes()))
    }

    pub(crate) fn cells(&self) -> &[Range<usize>] {
        &self.cells
    }

    /// Counted from 0. `None` outside a notebook.
    pub(crate) fn cell_index(&self, offset: usize) -> Option<usize> {
        (!self.cells.is_empty()).then(|| self.cells.partition_point(|cell| cell.start <= offset).saturating_sub(1))
    }

    /// The index of the line from which a cell's lines, or else the file's, are counted.
    pub(crate) fn first_line(&self, cell: Option<usize>) -> usize {
        cell.map_or(0, |cell| self.line_index(self.cells[cell].start))
    }

    fn stored(&self) -> Option<&(Arc<Source>, Notebook)> {
        let read = || {
            let json = files::stored_text(&self.disk).ok()?;
            let notebook = Notebook::parse(&json).ok().filter(|notebook| notebook.text() == self.text)?;
            let file = Source::new(self.path.clone(), self.shown.clone(), self.disk.clone(), self.language, json);
            Some((Arc::new(file), notebook))
        };
        self.stored.get_or_init(read).as_ref()
    }

    /// Counted from 0.
    pub(crate) fn line_index(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset) - 1
    }

    /// Without its line end. Past the last line it is empty.
    pub(crate) fn line_range(&self, index: usize) -> Range<usize> {
        let start = self.line_starts.get(index).copied().unwrap_or(self.text.len());
        start..self.line_starts.get(index + 1).map_or(self.text.len(), |next| next - 1)
    }

    /// What comes before the offset on its line.
    pub(crate) fn line_before(&self, offset: usize) -> &str {
        &self.text[self.line_starts[self.line_index(offset)]..offset]
    }

    pub(crate) fn position(&self, offset: usize) -> Position {
        let cell = self.cell_index(offset);
        let line = self.line_index(offset).saturating_sub(self.first_line(cell)) + 1;
        Position { cell: cell.map(|index| index + 1), line, column: self.line_before(offset).chars().count() + 1 }
    }
}

/// All count from 1, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    /// In a notebook, the cell that the line is counted in. Cells of every kind count.
    pub(crate) cell: Option<usize>,
    pub(crate) line: usize,
    pub(crate) column: usize,
}

impl Position {
    /// `a.py:7`, or `a.ipynb:cell 2:7`.
    pub(crate) fn line_in(self, path: &str) -> String {
        format!("{}:{}", with_cell(path, self.cell), self.line)
    }
}

/// What a report calls a file, or one cell of a notebook.
pub(crate) fn with_cell(path: &str, cell: Option<usize>) -> String {
    cell.map_or_else(|| path.into(), |cell| format!("{path}:cell {cell}"))
}

#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub(crate) source: Arc<Source>,
    pub(crate) range: Range<usize>,
}

impl Location {
    pub(crate) fn start(&self) -> Position {
        self.source.position(self.range.start)
    }

    /// Just past the last character.
    pub(crate) fn end(&self) -> Position {
        self.source.position(self.range.end)
    }

    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// Its file and line, as a report names them.
    pub(crate) fn line(&self) -> String {
        self.start().line_in(&self.source.shown)
    }

    /// The same characters in the file as it is stored, which for a notebook is JSON. `None` if that has changed.
    pub(crate) fn stored(&self) -> Option<Location> {
        let Some(cell) = self.source.cell_index(self.range.start) else { return Some(self.clone()) };
        let ((file, notebook), start) = (self.source.stored()?, self.source.cells[cell].start);
        let count = |offset: usize| self.source.text[start..offset.max(start)].chars().count();
        let range = notebook.stored(&file.text, cell, count(self.range.start)..count(self.range.end))?;
        Some(Location { source: Arc::clone(file), range })
    }

    /// Where it starts and ends for a service that shows files as they are stored.
    pub(crate) fn stored_positions(&self) -> (Position, Position) {
        let top = Position { cell: None, line: 1, column: 1 };
        self.stored().map_or((top, top), |stored| (stored.start(), stored.end()))
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.line(), self.start().column)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    pub(crate) rule: &'static Rule,
    /// The rule's, unless the configuration says otherwise.
    pub(crate) severity: Severity,
    pub(crate) confidence: Confidence,
    pub(crate) pedantic: bool,
    pub(crate) location: Location,
    pub(crate) message: String,
    pub(crate) label: String,
    pub(crate) help: String,
    pub(crate) cost: Option<String>,
    pub(crate) symbol: String,
    pub(crate) container: String,
    pub(crate) related: Vec<Step>,
    pub(crate) fix: Option<Fix>,
    /// Empty until fingerprints are assigned.
    pub(crate) fingerprint: String,
    /// More to report, such as a verdict: keys in JSON, properties in SARIF and notes in text.
    pub(crate) extra: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) location: Location,
    pub(crate) message: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Fix {
    pub(crate) title: String,
    pub(crate) edits: Vec<Edit>,
}

#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub(crate) location: Location,
    pub(crate) text: String,
}

impl Edit {
    /// The edit that makes this change to the file as it is stored, with the file's own line ends.
    pub(crate) fn stored(&self) -> Option<Edit> {
        let Edit { location, text } = self.in_file()?;
        let decoded = Decoded::new(std::fs::read(&location.source.disk).ok()?).ok()?;
        let ending = decode::ending_at(&decode::lines(&decoded.text), location.source.line_index(location.range.start));
        Some(Edit { text: text.replace('\n', ending), location })
    }

    /// The same with `\n` line ends. It differs from this edit only in a notebook, whose file is JSON.
    pub(crate) fn in_file(&self) -> Option<Edit> {
        let text = if self.location.source.cells.is_empty() {
            self.text.clone()
        } else {
            let quoted = serde_json::Value::from(&*self.text).to_string();
            quoted[1..quoted.len() - 1].into()
        };
        Some(Edit { location: self.location.stored()?, text })
    }
}

impl Diagnostic {
    /// The message for a service that knows nothing of cells, so that in a notebook it says where it is.
    pub(crate) fn placed_message(&self) -> String {
        match self.location.start() {
            Position { cell: Some(cell), line, .. } => format!("cell {cell}, line {line}: {}", self.message),
            _ => self.message.clone(),
        }
    }

    /// The primary location, then the related ones.
    pub(crate) fn locations(&self) -> impl Iterator<Item = &Location> {
        std::iter::once(&self.location).chain(self.related.iter().map(|step| &step.location))
    }

    /// The order of a report.
    pub(crate) fn order(&self) -> impl Ord + '_ {
        let Location { source, range } = &self.location;
        // Names that are not UTF-8 can be shown alike.
        (&source.shown, source.disk.as_os_str(), range.start, self.rule.name, &self.symbol, &self.message)
    }
}

pub(crate) fn severity_name(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Note => "note",
    }
}

pub(crate) fn confidence_name(confidence: Confidence) -> &'static str {
    match confidence {
        Confidence::High => "high",
        Confidence::Medium => "medium",
        Confidence::Low => "low",
    }
}

/// Turns a project's spans into locations.
pub(crate) struct Locator<'a> {
    workspace: &'a Workspace,
    program: &'a dyn Program,
    sources: HashMap<FileId, Arc<Source>>,
}

impl<'a> Locator<'a> {
    pub(crate) fn new(workspace: &'a Workspace, program: &'a dyn Program) -> Locator<'a> {
        Locator { workspace, program, sources: HashMap::new() }
    }

    pub(crate) fn source(&mut self, file: FileId) -> Arc<Source> {
        Arc::clone(self.sources.entry(file).or_insert_with(|| {
            let (path, text) = (self.program.path(file), self.program.text(file));
            let (shown, disk) = (self.workspace.shown(path), self.workspace.disk(path));
            Arc::new(Source::new(path.into(), shown, disk, self.program.language(file), text.into()))
        }))
    }

    pub(crate) fn location(&mut self, span: Span) -> Location {
        let source = self.source(span.file);
        let boundary = |offset: u32| {
            (0..=source.text.len().min(offset as usize)).rfind(|&at| source.text.is_char_boundary(at)).unwrap_or(0)
        };
        let range = boundary(span.start)..boundary(span.end.max(span.start));
        Location { source, range }
    }

    pub(crate) fn diagnostic(&mut self, finding: Finding) -> Diagnostic {
        let Finding { rule, confidence, waits, span, message, label, help, cost, symbol, container, .. } = finding;
        let related = finding.related.into_iter();
        let related = related.map(|step| Step { location: self.location(step.span), message: step.message }).collect();
        let fix = finding.fix.map(|fix| {
            let edits = fix.edits.into_iter().map(|edit| Edit { location: self.location(edit.span), text: edit.text });
            Fix { title: fix.title, edits: edits.collect() }
        });
        Diagnostic {
            rule,
            severity: self.workspace.config.severity(rule),
            confidence,
            pedantic: waits.is_some(),
            location: self.location(span),
            message,
            label,
            help,
            cost,
            symbol,
            container,
            related,
            fix,
            fingerprint: String::new(),
            extra: serde_json::Map::new(),
        }
    }
}
