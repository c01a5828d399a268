//! What to verify: a check's findings, or the lines that `--at` names.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use gpulint_analysis::{Confidence, Finding};
use gpulint_ir::{Program, Span};
use gpulint_verify::{Project, Subject};

use super::VerifyArgs;
use crate::diagnostic::{Diagnostic, Location, Locator};
use crate::parts::Part;
use crate::run::{Run, Skipped};
use crate::selection::Selection;
use crate::workspace::Workspace;
use crate::{fingerprint, paths, rules};

const UNREAD: &str = "it is not a source file that gpulint reads";

#[derive(Clone)]
pub(super) struct At {
    file: PathBuf,
    line: u32,
}

impl FromStr for At {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<At, Self::Err> {
        let parts = text.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        parts.map(|(file, line)| At { file: file.into(), line }).ok_or("give a file and a line, as in src/pool.cu:42")
    }
}

pub(super) struct Checked {
    workspace: Workspace,
    part: Part,
    run: Run,
}

pub(super) struct Case<'a> {
    pub(super) project: &'a Project<'a>,
    pub(super) subject: Subject,
    pub(super) diagnostic: Diagnostic,
}

impl Checked {
    /// The parts that have something to verify, and the files that were skipped in any.
    pub(super) fn all(args: &VerifyArgs) -> Result<(Vec<Checked>, Vec<Skipped>)> {
        let named: Vec<_> = args.at.iter().map(|at| at.file.clone()).collect();
        crate::threads::start()?;
        // A named line is tested on the path of its finding, even if that one is pedantic.
        let selection = Selection { pedantic: args.selection.pedantic || !named.is_empty(), ..args.selection.clone() };
        let workspaces = Workspace::holding(if named.is_empty() { &args.paths } else { &named }, &selection)?;
        let (mut checked, mut skipped) = (Vec::new(), BTreeSet::new());
        for workspace in workspaces {
            for part in Part::all(&workspace) {
                let run = Run::check(&workspace, &part);
                skipped.extend(run.unchecked());
                if !named.is_empty() || !run.diagnostics.is_empty() {
                    checked.push(Checked { workspace: workspace.clone(), part, run });
                }
            }
        }
        Ok((checked, Vec::from_iter(skipped)))
    }

    pub(super) fn project(&self) -> Project<'_> {
        let Workspace { root, config, .. } = &self.workspace;
        Project::new(&self.run.project, config.models(), root, &config.defines, &config.include_folders)
    }

    fn flagged<'a>(&self, project: &'a Project<'a>, diagnostic: &Diagnostic) -> Option<Case<'a>> {
        let span = |at: &Location| {
            let file = self.run.project.file(&at.source.path)?;
            Some(Span { file, start: at.range.start as u32, end: at.range.end as u32 })
        };
        let subject = Subject {
            rule: diagnostic.rule.name.into(),
            span: span(&diagnostic.location)?,
            symbol: diagnostic.symbol.clone(),
            related: diagnostic.related.iter().filter_map(|step| span(&step.location)).collect(),
            flagged: true,
        };
        Some(Case { project, subject, diagnostic: diagnostic.clone() })
    }

    /// The findings on the line, or else one entry that asks about it.
    fn at<'a>(&self, project: &'a Project<'a>, path: &str, line: u32, rule: Option<&str>) -> Result<Vec<Case<'a>>> {
        anyhow::ensure!(
            !crate::files::is_notebook(path.as_ref()),
            "a notebook is not run here; move the code to a module"
        );
        let on_line = self.run.diagnostics.iter().filter(|Diagnostic { location, rule: found, .. }| {
            location.source.path == path
                && location.start().line == line as usize
                && rule.is_none_or(|it| it == found.name)
        });
        let found: Vec<_> = on_line.filter_map(|diagnostic| self.flagged(project, diagnostic)).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let program = &self.run.project;
        let file = program.file(path).context(UNREAD)?;
        let subject = Subject::at(project, file, line, rule).map_err(|reason| anyhow!(reason))?;
        let rule = rules::named(&subject.rule).map_err(|reason| anyhow!(reason))?;
        let inside = program.items(file).functions.iter().rfind(|function| function.span.contains(subject.span));
        let finding = Finding {
            rule,
            confidence: Confidence::Low,
            waits: None,
            span: subject.span,
            message: "this line is not flagged, and was tested on request".into(),
            label: "tested".into(),
            help: String::new(),
            cost: None,
            symbol: subject.symbol.clone(),
            container: inside.map(|function| function.name.to_string()).unwrap_or_default(),
            related: Vec::new(),
            fix: None,
        };
        let mut diagnostic = Locator::new(&self.workspace, program).diagnostic(finding);
        diagnostic.severity = gpulint_analysis::Severity::Note;
        fingerprint::assign(std::slice::from_mut(&mut diagnostic));
        Ok(vec![Case { project, subject, diagnostic }])
    }
}

/// In report order.
pub(super) fn list<'a>(args: &VerifyArgs, checked: &[Checked], projects: &'a [Project<'a>]) -> Result<Vec<Case<'a>>> {
    let (mut cases, parts) = (Vec::new(), checked.iter().zip(projects));
    for (checked, project) in parts.clone().filter(|_| args.at.is_empty()) {
        cases.extend(checked.run.diagnostics.iter().filter_map(|diagnostic| checked.flagged(project, diagnostic)));
    }
    for At { file, line } in &args.at {
        let disk = dunce::canonicalize(file)?;
        let found = parts.clone().find_map(|(checked, project)| {
            let path = paths::key(&disk, &checked.workspace.root);
            let is_own = checked.workspace.names(&path) && checked.part.holds(&path);
            is_own.then(|| checked.at(project, &path, *line, args.rule.map(|rule| rule.0.name)))
        });
        let found = found.unwrap_or_else(|| Err(anyhow!(UNREAD)));
        cases.extend(found.with_context(|| format!("cannot test {}:{line}", file.display()))?);
    }
    cases.sort_by(|a, b| a.diagnostic.order().cmp(&b.diagnostic.order()));
    cases.dedup_by(|a, b| a.diagnostic.order() == b.diagnostic.order());
    Ok(cases)
}
