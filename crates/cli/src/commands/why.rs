//! `gpulint why`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use gpulint_analysis::{CallSite, Calls};
use gpulint_ir::{FileId, FunctionId, Program, Span};

use super::warnings;
use crate::args::WhyArgs;
use crate::baseline::Baseline;
use crate::diagnostic::{Location, Locator, Source, with_cell};
use crate::files;
use crate::parts::Part;
use crate::run::{Found, Run, Skipped};
use crate::status::Status;
use crate::story::{self, Story};
use crate::terminal::{self, counted, escape};
use crate::workspace::Workspace;
use crate::{paths, report, threads};

/// A release in a destructor may end the handles of a great many acquisitions.
const MAX_STORIES: usize = 10;

/// The line that was asked about.
struct Line {
    /// Under the project's root.
    path: String,
    /// From 0, in all the text that is read.
    index: usize,
}

pub(crate) fn run(args: &WhyArgs) -> Result<Status> {
    let (file, cell, number) = parse(&args.place)?;
    ensure!(!file.is_dir(), "{} is a folder; give a file and a line, as in src/pool.cu:42", file.display());
    threads::start()?;
    let workspace = Workspace::holding(std::slice::from_ref(&file), &(&args.reading).into())?.remove(0);
    let path: String = workspace.targets().map(|(path, _)| path).collect();
    let baseline = args.known.read(&workspace)?;
    let files = Part::holding(&workspace, &path).read(&workspace);
    ensure!(!workspace.config.excludes(&path), "{} is excluded, so it is not read", file.display());
    if let Some(reason) = files.skipped.get(&path) {
        bail!("skipped {}: {reason}", file.display());
    }
    let mut run = Run::of(&workspace, files);
    let id = run.project.file(&path).with_context(|| format!("{} is not a source file", file.display()))?;
    let line = Line::find(&Locator::new(&workspace, &run.project).source(id), &file, cell, number)?;

    let mut text = line.own(&workspace, &mut run, &baseline)?;
    let mut skipped = run.skipped.clone();
    if text.is_empty() {
        // What is released or stored here may have been acquired in any file.
        let whole = workspace.whole();
        run = Run::on(&whole, run.project, Default::default(), None);
        text = line.as_step(&whole, &mut run, &baseline)?;
    }
    if text.is_empty() {
        text = line.nothing(&workspace, &run, id);
    }
    skipped.extend(run.failures);
    warnings::of_files(1, &skipped);
    terminal::print(&text)?;
    Ok(if skipped.iter().any(Skipped::is_failure) { Status::Failure } else { Status::Clean })
}

/// `FILE:LINE`, or `FILE:LINE:COLUMN` with or without the colon that ends it in a report. A notebook's `FILE` ends in
/// `:cell N`, where the space may be left out.
fn parse(place: &OsStr) -> Result<(PathBuf, Option<usize>, usize)> {
    let split = |text: &str| {
        let (file, number) = text.rsplit_once(':')?;
        Some((file.to_owned(), number.parse::<usize>().ok()?)).filter(|_| !file.is_empty())
    };
    let on_disk = |file: &str| paths::on_disk(file, Path::new(""));
    let text = paths::spelled(place.as_encoded_bytes());
    let Some(parts) = split(text.strip_suffix(':').unwrap_or(&text)) else {
        bail!("`{}` names no line; give a file and a line, as in src/pool.cu:42", place.display());
    };
    let (file, number) = split(&parts.0).filter(|_| !on_disk(&parts.0).exists()).unwrap_or(parts);
    ensure!(number > 0, "lines count from 1");
    let in_cell = file.rsplit_once(":cell").filter(|(notebook, _)| files::is_notebook(Path::new(notebook)));
    match in_cell.and_then(|(notebook, cell)| Some((notebook, cell.trim_start().parse().ok()?))) {
        Some((_, 0)) => bail!("cells count from 1"),
        Some((notebook, cell)) => Ok((on_disk(notebook), Some(cell), number)),
        None => Ok((on_disk(&file), None, number)),
    }
}

impl Line {
    fn find(source: &Source, file: &Path, cell: Option<usize>, number: usize) -> Result<Line> {
        let (name, cells) = (file.display().to_string(), source.cells());
        let code = match cell {
            None if files::is_notebook(file) => {
                bail!("{name} is a notebook; give a cell too, as in {name}:cell2:{number}")
            }
            None => &source.text,
            Some(cell) if cell > cells.len() => bail!("{name} has only {}", counted(cells.len(), "cell")),
            Some(cell) => &source.text[cells[cell - 1].clone()],
        };
        let (name, length) = (with_cell(&name, cell), code.lines().count());
        ensure!(cell.is_none() || !code.trim().is_empty(), "{name} holds no Python");
        ensure!(number <= length, "{name} has only {}", counted(length, "line"));
        Ok(Line { path: source.path.clone(), index: source.first_line(cell.map(|cell| cell - 1)) + number - 1 })
    }

    fn holds(&self, Location { source, range }: &Location) -> bool {
        source.path == self.path
            && (source.line_index(range.start)..=source.line_index(range.end)).contains(&self.index)
    }

    /// The handles that are acquired on it, and the findings that point at it.
    fn own(&self, workspace: &Workspace, run: &mut Run, baseline: &Baseline) -> Result<String> {
        baseline.silence(&mut run.found);
        let mut stories = story::all(workspace, run, |path| path == self.path);
        stories.retain(|story| self.holds(&story.location));
        tell(&stories, run.found.iter().filter(|found| self.holds(&found.diagnostic.location)))
    }

    /// The stories and findings in which it is a later step.
    fn as_step(&self, workspace: &Workspace, run: &mut Run, baseline: &Baseline) -> Result<String> {
        baseline.silence(&mut run.found);
        let mut stories = story::all(workspace, run, |_| true);
        stories.retain(|it| it.related.iter().map(|step| &step.location).chain(&it.releases).any(|at| self.holds(at)));
        let rest = stories.split_off(stories.len().min(MAX_STORIES));
        let found = run.found.iter().filter(|found| found.diagnostic.locations().any(|at| self.holds(at)));
        let told = tell(&stories, found.take(MAX_STORIES))?;
        let rest: String =
            rest.iter().map(|it| escape(&format!("Likewise {} at {}.", it.subject(), it.location)) + "\n").collect();
        Ok(if told.is_empty() {
            told
        } else {
            format!("Nothing is acquired on this line. It is a step in:\n\n{told}{rest}")
        })
    }

    /// Why it is in no story.
    fn nothing(&self, workspace: &Workspace, run: &Run, file: FileId) -> String {
        let (project, mut locator) = (&run.project, Locator::new(workspace, &run.project));
        let source = locator.source(file);
        let range = source.line_range(self.index);
        let place = source.position(range.start).line_in(&source.shown);
        let touches = |span: Span| (span.start as usize) <= range.end && range.start < span.end as usize;
        let all = (0..project.items(file).functions.len() as u32).map(|index| FunctionId { file, index });
        let calls = Calls::new(project, workspace.config.models());
        let sites = all.filter(|&id| touches(project.function(id).span)).flat_map(|id| calls.of(id));
        let mut reasons = Vec::from_iter(sites.filter(|site| touches(site.span)).filter_map(|site| of_call(&site)));
        if reasons.is_empty() {
            let words = BTreeSet::from_iter(source.text[range].split(|it: char| !it.is_alphanumeric() && it != '_'));
            let written = workspace.config.models().acquiring_calls().into_iter().find(|it| words.contains(it.0));
            reasons.extend(written.map(|(name, _)| {
                format!(
                    "`{name}` is no call that can run here: it is in a comment, a string, a declaration, a macro's \
                         definition, or code that `#if` or an earlier exit rules out."
                )
            }));
        }
        reasons.dedup();
        let made = run.handles.iter().filter(|it| it.span.file == file).map(|it| locator.location(it.span));
        reasons.push(match made.min_by_key(|at| source.line_index(at.range.start).abs_diff(self.index)) {
            Some(nearest) => format!("The nearest acquisition is at {}.", nearest.line()),
            None => "No handle is acquired in this file.".into(),
        });
        let first = format!("{place} has no finding, and no handle's story passes through it.");
        [first].into_iter().chain(reasons).map(|line| escape(&line) + "\n").collect()
    }
}

fn of_call(site: &CallSite<'_>) -> Option<String> {
    let about = match () {
        () if !site.acquires.is_empty() => {
            "is not followed here. Host memory and what is counted per process never are, nor is a call that cannot \
             run, is meant to fail, gives nothing new or has a callback that may release."
        }
        () if !site.releases.is_empty() => {
            "releases what it is given. A release in a helper is shown where the helper is called; otherwise the \
             handle comes from code out of sight, or is not one that is followed."
        }
        () if site.vendor => "neither acquires nor releases, going by the models.",
        () if !site.callees.is_empty() => "was not seen to hand a new handle to this caller.",
        () if site.name.starts_with('$') || site.purpose != gpulint_analysis::Purpose::Other => return None,
        () => "is not known to acquire. If it does, say so in a model.",
    };
    Some(format!("`{}` {about}", site.name))
}

/// A handle with findings is told by them. Each finding is told once.
fn tell<'a>(stories: &'a [Story], others: impl Iterator<Item = &'a Found>) -> Result<String> {
    let (mut seen, color) = (BTreeSet::new(), terminal::wants_color(None));
    let mut found = Vec::from_iter(stories.iter().flat_map(|story| &story.findings).chain(others));
    found.retain(|&found| seen.insert(&found.diagnostic.fingerprint));
    // One finding may speak for several acquisitions, and point at another of them.
    let is_told = |story: &Story| {
        let is_here = |at: &Location| at.range == story.location.range && at.source.path == story.location.source.path;
        story.findings.iter().any(|found| found.diagnostic.locations().any(is_here))
    };
    let untold = Vec::from_iter(stories.iter().filter(|story| !is_told(story)));
    Ok(report::stories(&untold, color)? + &report::findings(&found, color)?)
}
