//! `gpulint debug`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gpulint_frontend::Project;
use gpulint_ir::{Dialect, FileId, FunctionId, InstrKind, Language, Name, Program, Span};

use crate::args::DebugCommand;
use crate::diagnostic::Locator;
use crate::files::Files;
use crate::selection::Selection;
use crate::status::Status;
use crate::workspace::Workspace;
use crate::{config, terminal};

pub(crate) fn run(command: &DebugCommand) -> Result<Status> {
    let text = match command {
        DebugCommand::Ir { file, function } => ir(file, function.as_deref())?,
        DebugCommand::Summary { file, function } => summary(file, function.as_deref())?,
        DebugCommand::MissedCalls { path } => missed_calls(path)?,
        DebugCommand::Unlowered { path } => unlowered(path)?,
        DebugCommand::Schema => serde_json::to_string_pretty(&config::schema())? + "\n",
    };
    terminal::print(&terminal::escape_lines(&text))?;
    Ok(Status::Clean)
}

fn open(path: &Path) -> Result<(Workspace, Project)> {
    crate::threads::start()?;
    let workspace = Workspace::holding(&[path.into()], &Selection::default())?.remove(0);
    let files = Files::read(&workspace);
    if let Some(reason) = workspace.targets().find_map(|(target, _)| files.skipped.get(target)) {
        bail!("skipped {}: {reason}", path.display());
    }
    let project = files.into_project(&workspace.config.options());
    Ok((workspace, project))
}

fn ir(path: &Path, wanted: Option<&str>) -> Result<String> {
    let (workspace, project) = open(path)?;
    let file = source_file(&workspace, &project, path)?;
    let mut locator = Locator::new(&workspace, &project);
    let mut line = |span: Span| locator.location(span).start().line;
    let (items, mut text) = (project.items(file), String::new());
    if wanted.is_none() {
        for record in &items.records {
            let (name, copying) = (qualified(&record.scope, record.name), &record.copying);
            writeln!(text, "record {name}, line {}, copying {copying:?}", line(record.name_span))?;
            record.bases.iter().try_for_each(|base| writeln!(text, "  base {base}"))?;
            record.fields.iter().try_for_each(|field| writeln!(text, "  {}: {}", field.name, field.ty))?;
        }
        for global in &items.globals {
            let name = qualified(&global.scope, global.name);
            writeln!(text, "global {name}: {}, line {}, {:?}", global.ty, line(global.span), global.storage)?;
        }
        for alias in &items.aliases {
            writeln!(text, "alias {} = {}", qualified(&alias.scope, alias.name), alias.ty)?;
        }
    }
    for id in functions(&project, file, path, wanted)? {
        let (function, gap) = (project.function(id), if text.is_empty() { "" } else { "\n" });
        let (name, line) = (qualified(&function.scope, function.name), line(function.name_span));
        write!(text, "{gap}function {name} -> {}, line {line}\n{}", function.returns, project.body(id))?;
    }
    for (_, reason) in project.skipped().iter().filter(|(skipped, _)| *skipped == file) {
        terminal::warn(format_args!("skipped {}: {reason}", path.display()));
    }
    Ok(text)
}

fn summary(path: &Path, wanted: Option<&str>) -> Result<String> {
    let (workspace, project) = open(path)?;
    let functions = functions(&project, source_file(&workspace, &project, path)?, path, wanted)?;
    Ok(gpulint_analysis::describe(&project, workspace.config.models(), &functions).join("\n"))
}

fn source_file(workspace: &Workspace, project: &Project, path: &Path) -> Result<FileId> {
    let file = workspace.targets().find_map(|(target, _)| project.file(target));
    file.with_context(|| format!("{} is not a source file of its project", path.display()))
}

/// A file's functions, or those of one name.
fn functions(project: &Project, file: FileId, path: &Path, wanted: Option<&str>) -> Result<Vec<FunctionId>> {
    let is_wanted = |&id: &FunctionId| {
        let name = qualified(&project.function(id).scope, project.function(id).name);
        wanted.is_none_or(|wanted| format!("::{name}").ends_with(&format!("::{wanted}")))
    };
    let all = (0..project.items(file).functions.len() as u32).map(|index| FunctionId { file, index });
    match (Vec::from_iter(all.filter(is_wanted)), wanted) {
        (found, Some(wanted)) if found.is_empty() => bail!("{} defines no function named `{wanted}`", path.display()),
        (found, _) => Ok(found),
    }
}

fn qualified(scope: &[Name], name: Name) -> String {
    scope.iter().chain([&name]).map(Name::as_str).collect::<Vec<_>>().join("::")
}

fn missed_calls(path: &Path) -> Result<String> {
    let (workspace, project) = open(path)?;
    let mut locator = Locator::new(&workspace, &project);
    let missed = project.coverage(&workspace.config.models().lifetime_calls()).missed.into_iter();
    let locations = missed.map(|span| locator.location(span)).filter(|at| workspace.covers(&at.source.path));
    Ok(locations.map(|at| format!("{at}: {}\n", at.text())).collect())
}

/// A file that cannot be outlined counts as one function.
fn unlowered(path: &Path) -> Result<String> {
    let (workspace, project) = open(path)?;
    let (mut locator, mut text) = (Locator::new(&workspace, &project), String::new());
    let mut counts: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    let files =
        Vec::from_iter((0..project.file_count() as u32).map(FileId).filter(|&it| workspace.covers(project.path(it))));
    for &file in &files {
        let (lowered, all) = counts.entry(language_name(&project, file)).or_default();
        for id in functions(&project, file, path, None)? {
            let mut instrs = project.body(id).blocks.iter().flat_map(|block| &block.instrs);
            match instrs.find(|instr| matches!(instr.kind, InstrKind::Unknown(_))) {
                Some(unknown) => writeln!(text, "{}: {}", locator.location(unknown.span), project.function(id).name)?,
                None => *lowered += 1,
            }
            *all += 1;
        }
    }
    for (file, reason) in project.skipped().into_iter().filter(|(file, _)| files.binary_search(file).is_ok()) {
        writeln!(text, "skipped {}: {reason}", workspace.shown(project.path(file)))?;
        counts.entry(language_name(&project, file)).or_default().1 +=
            usize::from(project.items(file).functions.is_empty());
    }
    for (language, (lowered, all)) in counts {
        writeln!(text, "{language}: {lowered} of {all} functions have no unknown statement")?;
    }
    Ok(text)
}

fn language_name(project: &Project, file: FileId) -> &'static str {
    match (project.language(file), project.dialect(file)) {
        (Language::C, _) => "C family",
        (Language::Rust, _) => "Rust",
        (Language::Python, Dialect::Plain) => "Python",
        (Language::Python, Dialect::Cython) => "Cython",
        (Language::Python, Dialect::Notebook) => "Notebooks",
    }
}
