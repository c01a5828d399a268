//! `gpulint debug`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gpulint_frontend::Project;
use gpulint_ir::{Dialect, FileId, FunctionId, InstrKind, Language, Name, Program, Span};

use crate::args::DebugCommand;
use crate::diagnostic::Locator;
use crate::parts::Part;
use crate::selection::Selection;
use crate::status::Status;
use crate::workspace::Workspace;
use crate::{config, paths, terminal};

pub(crate) fn run(command: &DebugCommand) -> Result<Status> {
    let text = match command {
        DebugCommand::Ir { file, function } => ir(file, function.as_deref())?,
        DebugCommand::Summary { file, function } => summary(file, function.as_deref())?,
        DebugCommand::MissedCalls { path } => missed_calls(path)?,
        DebugCommand::Unlowered { path } => unlowered(path)?,
        DebugCommand::Parts { path } => parts(path)?,
        DebugCommand::Schema => serde_json::to_string_pretty(&config::schema())? + "\n",
    };
    terminal::print(&terminal::escape_lines(&text))?;
    Ok(Status::Clean)
}

fn workspace(path: &Path) -> Result<Workspace> {
    crate::threads::start()?;
    Ok(Workspace::holding(&[path.into()], &Selection::default())?.remove(0))
}

fn project(workspace: &Workspace, part: &Part, path: &Path) -> Result<Project> {
    let files = part.read(workspace);
    if let Some(reason) = workspace.targets().find_map(|(target, _)| files.skipped.get(target)) {
        bail!("skipped {}: {reason}", path.display());
    }
    Ok(files.into_project(&workspace.config.options()))
}

/// A source file, in its part of its project.
fn open(path: &Path) -> Result<(Workspace, Project, FileId)> {
    let workspace = workspace(path)?;
    let target: String = workspace.targets().map(|(target, _)| target).collect();
    let project = project(&workspace, &Part::holding(&workspace, &target), path)?;
    let file = project.file(&target);
    Ok((workspace, project, file.with_context(|| format!("{} is not a source file of its project", path.display()))?))
}

fn ir(path: &Path, wanted: Option<&str>) -> Result<String> {
    let (workspace, project, file) = open(path)?;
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
    let (workspace, project, file) = open(path)?;
    let functions = functions(&project, file, path, wanted)?;
    Ok(gpulint_analysis::describe(&project, workspace.config.models(), &functions).join("\n"))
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
    let (workspace, mut text) = (workspace(path)?, String::new());
    for part in Part::all(&workspace) {
        let project = project(&workspace, &part, path)?;
        let mut locator = Locator::new(&workspace, &project);
        let missed = project.coverage(&workspace.config.models().lifetime_calls()).missed.into_iter();
        let locations = missed.map(|span| locator.location(span)).filter(|at| workspace.covers(&at.source.path));
        text.extend(locations.map(|at| format!("{at}: {}\n", at.text())));
    }
    Ok(text)
}

/// A file that cannot be outlined counts as one function.
fn unlowered(path: &Path) -> Result<String> {
    let (workspace, mut text) = (workspace(path)?, String::new());
    let mut counts: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for part in Part::all(&workspace) {
        let project = project(&workspace, &part, path)?;
        let mut locator = Locator::new(&workspace, &project);
        let is_wanted = |file: &FileId| workspace.covers(project.path(*file));
        for file in (0..project.file_count() as u32).map(FileId).filter(is_wanted) {
            let (lowered, all) = counts.entry(language_name(&project, file)).or_default();
            for id in functions(&project, file, path, None)? {
                let mut instrs = project.body(id).blocks.iter().flat_map(|block| &block.instrs);
                match instrs.find(|instr| matches!(instr.kind, InstrKind::Unknown(_))) {
                    Some(it) => writeln!(text, "{}: {}", locator.location(it.span), project.function(id).name)?,
                    None => *lowered += 1,
                }
                *all += 1;
            }
        }
        for (file, reason) in project.skipped().into_iter().filter(|(file, _)| is_wanted(file)) {
            writeln!(text, "skipped {}: {reason}", workspace.shown(project.path(file)))?;
            counts.entry(language_name(&project, file)).or_default().1 +=
                usize::from(project.items(file).functions.is_empty());
        }
    }
    for (language, (lowered, all)) in counts {
        writeln!(text, "{language}: {lowered} of {all} functions have no unknown statement")?;
    }
    Ok(text)
}

fn parts(path: &Path) -> Result<String> {
    let (workspace, mut text) = (workspace(path)?, String::new());
    for Part { language, folder, paths, links, .. } in Part::all(&workspace) {
        let Some(language) = language else { continue };
        let folders = BTreeSet::from_iter(paths.iter().map(|path| paths::step_towards(&folder, path)));
        let folders = Vec::from_iter(folders.into_iter().map(|it| workspace.shown(it)));
        writeln!(text, "{language:?}, {}: {}", terminal::counted(paths.len(), "file"), folders.join(", "))?;
        for link in links {
            writeln!(text, "  {} uses {}", workspace.shown(&link.from), workspace.shown(&link.to))?;
        }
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
