//! `gpulint handles`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};

use super::warnings::{self, Unmatched};
use crate::args::{HandlesArgs, ListFormat};
use crate::coverage::Coverage;
use crate::parts::Part;
use crate::report::handles;
use crate::run::{Run, Skipped};
use crate::status::Status;
use crate::story::{self, Outcome, Story};
use crate::terminal::{self, counted, escape};
use crate::workspace::Workspace;
use crate::{rules, threads};

/// How many of the callees that most unknown handles go to are named.
const MAX_CALLEES: usize = 10;

pub(crate) fn run(args: &HandlesArgs) -> Result<Status> {
    threads::start()?;
    let workspaces = Workspace::holding(&args.paths, &(&args.reading).into())?;
    check_kinds(&args.kind, &workspaces)?;
    let (mut stories, mut skipped, mut coverage) = (Vec::new(), BTreeSet::new(), Coverage::default());
    let mut files = 0;
    for workspace in &workspaces {
        let baseline = args.known.read(workspace)?;
        let mut unmatched = Unmatched::default();
        for part in Part::all(workspace) {
            let mut run = Run::check(workspace, &part);
            baseline.silence(&mut run.found);
            stories.extend(story::all(workspace, &run, |path| workspace.counts(path)));
            files += run.files_checked(workspace);
            coverage.add(workspace, &run, []);
            skipped.extend(run.unchecked());
            unmatched.add(workspace, &run);
        }
        unmatched.warn(workspace);
    }
    let (skipped, total) = (Vec::from_iter(skipped), stories.len());
    warnings::of_files(files, &skipped);
    stories.sort_by(|a, b| a.order().cmp(&b.order()));
    stories.retain(|story| {
        (args.outcome.is_empty() || args.outcome.contains(&story.outcome))
            && (args.kind.is_empty() || args.kind.iter().any(|wanted| is_of_kind(story.kind, wanted)))
    });
    match args.format {
        ListFormat::Json => terminal::print(&handles::to_json(&stories, &skipped)?)?,
        ListFormat::Text => {
            terminal::print(&handles::table(&stories))?;
            terminal::note(summary(&stories, total, coverage.silenced));
            if total == 0 && files > 0 && coverage.silenced == 0 {
                terminal::note(coverage.why_none());
            }
            callees(&stories).into_iter().for_each(terminal::note);
        }
    }
    Ok(if skipped.iter().any(Skipped::is_failure) { Status::Failure } else { Status::Clean })
}

/// `memory` stands for `device memory` too, and `pinned-memory` for `pinned host memory`.
fn is_of_kind(kind: &str, wanted: &str) -> bool {
    let separators = [' ', '-', '_'];
    let is_in_kind = |word: &str| kind.split(separators).any(|own| own.eq_ignore_ascii_case(word));
    wanted.trim().split(separators).all(is_in_kind)
}

/// A misspelt kind would give an empty list, which looks like an answer.
fn check_kinds(wanted: &[String], workspaces: &[Workspace]) -> Result<()> {
    let mut kinds = BTreeSet::from_iter(workspaces.iter().flat_map(|it| it.config.models().kinds()));
    kinds.insert("handle");
    let Some(wrong) = wanted.iter().find(|wanted| !kinds.iter().any(|kind| is_of_kind(kind, wanted))) else {
        return Ok(());
    };
    match rules::nearest(wrong, kinds.iter().copied()) {
        Some(nearest) => bail!("unknown kind `{wrong}`; did you mean `{nearest}`?"),
        None => bail!("unknown kind `{wrong}`; the kinds are: {}", Vec::from_iter(kinds).join(", ")),
    }
}

fn summary(stories: &[Story], total: usize, silenced: usize) -> String {
    let mut counts: BTreeMap<Outcome, usize> = BTreeMap::new();
    stories.iter().for_each(|story| *counts.entry(story.outcome).or_default() += 1);
    let counts = Vec::from_iter(counts.iter().map(|(outcome, count)| format!("{count} {}", outcome.name())));
    let mut text = counted(total, "handle");
    if stories.len() < total {
        text = format!("{} of {text}", stories.len());
    }
    if !counts.is_empty() {
        text = format!("{text}: {}", counts.join(", "));
    }
    match silenced {
        0 => format!("Listed {text}."),
        _ => format!("Listed {text}. Silenced folders hold {silenced} more; name one to list them."),
    }
}

/// The callees that are worth a model, the most useful first.
fn callees(stories: &[Story]) -> Option<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    stories.iter().filter_map(|story| story.callee).for_each(|callee| *counts.entry(callee).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let rest = counts.split_off(counts.len().min(MAX_CALLEES)).len();
    let lines: String = counts.iter().map(|(callee, count)| format!("\n{count:6}  {}", escape(callee))).collect();
    let more = if rest > 0 { format!("\n        and {rest} more") } else { String::new() };
    (!lines.is_empty())
        .then(|| format!("Callees to model, each with the number of unknown handles that go to it:{lines}{more}"))
}
