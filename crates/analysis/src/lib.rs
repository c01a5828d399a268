//! API models, the analyses and the rules. No I/O and no syntax trees.

mod calls;
mod code;
mod engine;
mod explore;
mod facts;
mod failures;
mod fate;
mod finding;
mod fixes;
mod flow;
mod found;
mod guards;
mod handles;
mod holders;
mod lasting;
mod ledger;
mod memo;
mod models;
mod naming;
mod owners;
mod path;
mod reach;
mod rules;
mod search;
mod stretches;
mod survey;
mod tasks;
mod types;
mod view;

use std::collections::BTreeSet;

use gpulint_ir::{FileId, Program};

pub use calls::{CallSite, Calls, Purpose, Slot};
pub use finding::{Confidence, Edit, Finding, Fix, Related, Rule, Severity};
pub use models::{ModelError, Models};
pub use rules::RULES;

use engine::Engine;
use found::Found;
use ledger::Ledger;
use reach::Reach;
use survey::Survey;

/// With more files than this, working out what each reaches costs more than judging everything.
const MAX_FOCUS: usize = 64;

#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub stats: Stats,
    /// Files in which the analysis itself failed, with the reason.
    pub failures: Vec<(FileId, String)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub functions_analysed: usize,
    /// Functions with more paths than the analysis follows.
    pub functions_bounded: usize,
    pub unknown_instructions: usize,
}

/// What the process does after a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    CarryOn,
    /// It ends soon, so freeing what the check built would be time lost.
    Exit,
}

impl Then {
    /// The value lasts as long as its owner, or for good.
    fn keep<T>(self, value: T, owner: &mut Option<T>) -> &T {
        match self {
            Then::CarryOn => owner.insert(value),
            Then::Exit => Box::leak(Box::new(value)),
        }
    }
}

/// Runs every rule over the program.
///
/// With a `focus`, the findings are those of the whole program that lie in, or mention, one of those files, and all
/// the others that lie in the same files as these. Little else is read.
pub fn check(program: &dyn Program, models: &Models, focus: Option<&[FileId]>, then: Then) -> Report {
    let mut engine = None;
    let engine = then.keep(Engine::new(program, models), &mut engine);
    let mut survey = None;
    let survey = then.keep(Survey::new(engine), &mut survey);
    let mut ledger = None;
    let ledger = then.keep(Ledger::new(engine, survey), &mut ledger);
    let reach = Reach::new(engine, survey, ledger);
    let run = |files: Option<&BTreeSet<FileId>>| {
        let focus = files.filter(|files| files.len() <= MAX_FOCUS).map(|files| files.iter().copied().collect());
        rules::run(&Found::new(engine, survey, ledger, &reach, focus))
    };
    let mut files: Option<BTreeSet<FileId>> = focus.map(|files| files.iter().copied().collect());
    let mut findings = match &files {
        Some(files) => run(Some(files)),
        None => rules::reading_ahead(engine, survey, || run(None)),
    };
    if let Some(files) = &mut files {
        // Which of two findings at one place is kept, and how each is numbered, depends on the rest of its file.
        let mentions = |finding: &&Finding| finding.related.iter().any(|related| files.contains(&related.span.file));
        let homes: BTreeSet<FileId> = findings.iter().filter(mentions).map(|finding| finding.span.file).collect();
        let is_partial = files.len() <= MAX_FOCUS && !homes.is_subset(files);
        files.extend(homes);
        if is_partial {
            findings = run(Some(files));
        }
        findings.retain(|finding| files.contains(&finding.span.file));
    }
    let mut stats = Stats::default();
    for lives in survey.walked() {
        stats.functions_analysed += 1;
        stats.functions_bounded += usize::from(lives.iter().any(|life| life.bounded));
        stats.unknown_instructions +=
            lives[0].view.ops.iter().filter(|op| matches!(op.kind, view::OpKind::Unknown(_))).count();
    }
    Report { findings: rules::one_at_each_place(findings), stats, failures: engine.take_failures() }
}
