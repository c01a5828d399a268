//! What becomes of each handle, with its places worked out and its findings taken into account.

use std::sync::Arc;

use gpulint_analysis::{Fate, Handle};
use gpulint_ir::{Language, Program};

use crate::diagnostic::{Location, Locator, Source, Step};
use crate::files::UnreadCall;
use crate::run::{Found, Run};
use crate::workspace::Workspace;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Outcome {
    /// Every path releases it
    Released,
    /// It is handed to the caller
    Returned,
    /// It is stored in an owner that releases it
    Owned,
    /// It has a default finding
    Reported,
    /// It has a finding that waits for --pedantic
    Pedantic,
    /// It went to code out of sight, or the analysis hit a bound
    Unknown,
}

impl Outcome {
    /// A finding counts even if it is silenced, since that releases nothing.
    pub(crate) fn of(handle: &Handle, found: &[Found]) -> Outcome {
        match (handle.findings.iter().map(|&at| found[at].waits.is_some()).min(), handle.fate) {
            (Some(false), _) => Outcome::Reported,
            (Some(true), _) => Outcome::Pedantic,
            (None, Fate::Released) => Outcome::Released,
            (None, Fate::Returned) => Outcome::Returned,
            (None, Fate::Owned) => Outcome::Owned,
            (None, Fate::Unknown) => Outcome::Unknown,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Outcome::Released => "released",
            Outcome::Returned => "returned",
            Outcome::Owned => "owned",
            Outcome::Reported => "reported",
            Outcome::Pedantic => "pedantic",
            Outcome::Unknown => "unknown",
        }
    }
}

pub(crate) struct Story {
    pub(crate) location: Location,
    pub(crate) kind: &'static str,
    pub(crate) api: &'static str,
    pub(crate) symbol: &'static str,
    pub(crate) container: String,
    pub(crate) outcome: Outcome,
    pub(crate) reason: String,
    pub(crate) owner: Option<String>,
    /// The callee whose model would settle an unknown outcome.
    pub(crate) callee: Option<&'static str>,
    pub(crate) related: Vec<Step>,
    pub(crate) releases: Vec<Location>,
    /// The one that gives the outcome comes first.
    pub(crate) findings: Vec<Found>,
}

/// The stories of the handles in the files that `wanted` picks by path, in the order of a report.
pub(crate) fn all(workspace: &Workspace, run: &Run, wanted: impl Fn(&str) -> bool) -> Vec<Story> {
    let mut locator = Locator::new(workspace, &run.project);
    let handles = run.handles.iter().filter(|handle| wanted(run.project.path(handle.span.file)));
    let mut stories = Vec::from_iter(handles.map(|handle| Story::of(handle, &run.found, &mut locator)));
    let unread = run.unread_calls.iter().filter(|(path, _)| wanted(path));
    stories.extend(unread.map(|(path, call)| Story::unread(workspace, path, call)));
    stories.sort_by(|a, b| a.order().cmp(&b.order()));
    stories
}

impl Story {
    fn of(handle: &Handle, found: &[Found], locator: &mut Locator<'_>) -> Story {
        let (location, outcome) = (locator.location(handle.span), Outcome::of(handle, found));
        let mut findings = Vec::from_iter(handle.findings.iter().map(|&at| found[at].clone()));
        findings.sort_by_key(|it| (it.waits.is_some(), it.silenced.is_some()));
        let (reason, related) = match findings.first() {
            Some(first) => (reason(first), steps(first, &location)),
            None => {
                let step = |it: &gpulint_analysis::Related| Step {
                    location: locator.location(it.span),
                    message: it.message.clone(),
                };
                (handle.reason.clone(), handle.related.iter().map(step).collect())
            }
        };
        Story {
            location,
            kind: handle.kind.as_str(),
            api: handle.api.as_str(),
            symbol: handle.symbol.as_str(),
            container: handle.container.clone(),
            outcome,
            reason,
            owner: handle.owner.clone(),
            callee: handle.callee.filter(|_| outcome == Outcome::Unknown).map(|callee| callee.as_str()),
            related,
            releases: handle.releases.iter().map(|&span| locator.location(span)).collect(),
            findings,
        }
    }

    /// One stands for a whole file in a language that has no front end.
    fn unread(workspace: &Workspace, path: &str, call: &UnreadCall) -> Story {
        let source =
            Source::new(path.into(), workspace.shown(path), workspace.disk(path), Language::C, call.text.clone());
        let location = Location { source: Arc::new(source), range: call.range.clone() };
        let (symbol, container, owner, callee, related, releases, findings) = Default::default();
        let (kind, api, outcome, reason) =
            ("handle", call.api, Outcome::Unknown, format!("its file is skipped: {}", call.reason()));
        Story { location, kind, api, symbol, container, outcome, reason, owner, callee, related, releases, findings }
    }

    pub(crate) fn order(&self) -> impl Ord + '_ {
        (&self.location.source.shown, self.location.source.disk.as_os_str(), self.location.range.start)
    }

    /// "stream `s`", or "this stream" when no variable holds it.
    pub(crate) fn subject(&self) -> String {
        if self.symbol.is_empty() { format!("this {}", self.kind) } else { format!("{} `{}`", self.kind, self.symbol) }
    }

    pub(crate) fn title(&self) -> String {
        format!("{}: {}", self.subject(), self.reason)
    }

    /// What to say at the acquisition.
    pub(crate) fn label(&self) -> String {
        if self.location.text().contains(self.api) {
            "acquired here".into()
        } else {
            format!("acquired here, by `{}`", self.api)
        }
    }

    pub(crate) fn help(&self) -> Option<String> {
        let callee = self.callee?;
        Some(format!("to settle it, say what `{callee}` does in a model, and list that under `models` in gpulint.toml"))
    }
}

fn reason(found: &Found) -> String {
    let reason = found.waits.as_ref().unwrap_or(&found.diagnostic.message);
    let silenced = found.silenced.map(|silence| format!(" ({})", silence.words()));
    format!("{}: {reason}{}", found.diagnostic.rule.name, silenced.unwrap_or_default())
}

/// A finding's story, as told from one of its acquisitions.
fn steps(Found { diagnostic, .. }: &Found, made: &Location) -> Vec<Step> {
    let first = Step { location: diagnostic.location.clone(), message: diagnostic.message.clone() };
    let is_elsewhere = |step: &Step| step.location.range != made.range || step.location.source.path != made.source.path;
    [first].into_iter().chain(diagnostic.related.iter().cloned()).filter(is_elsewhere).collect()
}
