//! What must hold for any source text: no internal error, and every span on whole characters of its file.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use gpulint_analysis::Models;
use gpulint_frontend::{Options, Project, SourceFile};
use gpulint_ir::{Body, End, FileId, FunctionId, Items, Language, Program, Span};

/// Starts a line that names the file which follows.
const FILE_MARK: &str = "//-";

static MODELS: LazyLock<Models> = LazyLock::new(Models::builtin);
static OPTIONS: LazyLock<Options> =
    LazyLock::new(|| Options { reserved: MODELS.reserved_names(), ..Options::default() });

pub(crate) fn check_analysis(project: &Project) -> Result<(), String> {
    let report = gpulint_analysis::check(project, &MODELS, None, gpulint_analysis::Prefilters::On);
    check_front_end(project)?;
    if let Some((_, message)) = report.failures.first() {
        return Err(format!("in the analysis: {message}"));
    }
    report.findings.iter().try_for_each(|finding| {
        let steps = finding.related.iter().map(|step| step.span);
        let edits = finding.fix.iter().flat_map(|fix| &fix.edits).map(|edit| edit.span);
        check_spans(project, finding.rule.name, steps.chain(edits).chain([finding.span]))
    })
}

/// `path` names the first file.
pub(crate) fn project<'a>(mut path: &'a str, text: &'a str) -> Project {
    let mut files: BTreeMap<&str, String> = BTreeMap::new();
    for line in text.split_inclusive('\n') {
        match line.strip_prefix(FILE_MARK).map(str::trim) {
            Some(name) if language_of(name).is_some() => path = name,
            _ => files.entry(path).or_default().push_str(line),
        }
    }
    // A file that ends inside a token is the likeliest to trip a lexer, so the last line end goes.
    let files = files.into_iter().map(|(path, text)| SourceFile {
        path: path.into(),
        language: language_of(path).unwrap(),
        text: text.strip_suffix('\n').unwrap_or(&text).into(),
    });
    Project::new(files.collect(), &OPTIONS)
}

fn language_of(path: &str) -> Option<Language> {
    let is_plain = path.split('/').all(|part| !["", ".", ".."].contains(&part));
    Language::of_extension(path.rsplit_once('.').filter(|_| is_plain)?.1)
}

/// Outlines every file and lowers every function, whether or not it names a GPU call.
pub(crate) fn check_front_end(project: &Project) -> Result<(), String> {
    for file in (0..project.file_count() as u32).map(FileId) {
        let items = project.items(file);
        check_spans(project, "an item", item_spans(items))?;
        for index in 0..items.functions.len() as u32 {
            check_spans(project, "a body", body_spans(project.body(FunctionId { file, index })))?;
        }
    }
    project
        .skipped()
        .into_iter()
        .find(|(_, reason)| reason.contains("internal error"))
        .map_or(Ok(()), |(_, why)| Err(why))
}

fn item_spans(items: &Items) -> impl Iterator<Item = Span> {
    let functions = items.functions.iter().flat_map(|function| [function.span, function.name_span]);
    let attributes = items.functions.iter().flat_map(|function| &function.attributes).map(|attribute| attribute.span);
    let records = items.records.iter().flat_map(|record| [record.span, record.name_span]);
    let fields = items.records.iter().flat_map(|record| &record.fields).map(|field| field.span);
    functions.chain(attributes).chain(records).chain(fields).chain(items.globals.iter().map(|global| global.span))
}

fn body_spans(body: &Body) -> impl Iterator<Item = Span> {
    let instrs = body.blocks.iter().flat_map(|block| &block.instrs).map(|instr| instr.span);
    let ends = body.blocks.iter().filter_map(|block| match block.end {
        End::Jump(_, span) | End::Branch { span, .. } | End::Return { span, .. } | End::Throw(span) => Some(span),
        End::Goto(_) | End::Halt => None,
    });
    instrs.chain(ends).chain(body.locals.iter().map(|local| local.span)).chain(body.units.iter().map(|unit| unit.span))
}

fn check_spans(project: &Project, owner: &str, mut spans: impl Iterator<Item = Span>) -> Result<(), String> {
    spans.try_for_each(|Span { file, start, end }| {
        let text = project.text(file);
        let fault = match text.get(start as usize..end as usize) {
            Some(_) => return Ok(()),
            None if start > end => "runs backwards",
            None if end as usize > text.len() => "leaves its file",
            None if text.is_char_boundary(start as usize) => "ends inside a character",
            None => "starts inside a character",
        };
        Err(format!("the span {start}..{end} of {owner} {fault}"))
    })
}
