//! API models, the analyses and the rules. No I/O and no syntax trees.

mod calls;
mod engine;
mod explore;
mod facts;
mod failures;
mod fate;
mod finding;
mod flow;
mod guards;
mod handles;
mod holders;
mod lasting;
mod memo;
mod models;
mod naming;
mod owners;
mod path;
mod rules;
mod types;
mod view;

use gpulint_ir::{FileId, Program};

pub use calls::{CallSite, Calls, Purpose, Slot};
pub use finding::{Confidence, Edit, Finding, Fix, Related, Rule, Severity};
pub use models::{ModelError, Models};
pub use rules::RULES;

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

/// Runs every rule over the program.
pub fn check(program: &dyn Program, models: &Models) -> Report {
    let engine = engine::Engine::new(program, models);
    let lives = engine.survey();
    let found = rules::Found {
        engine: &engine,
        lives: &lives,
        holdings: engine.holdings(&lives),
        releasers: engine.releasers(&lives),
    };
    let findings = rules::run(&found);
    let mut stats = Stats::default();
    for lives in lives.chunk_by(|left, right| left.view.id == right.view.id) {
        stats.functions_analysed += 1;
        stats.functions_bounded += usize::from(lives.iter().any(|life| life.bounded));
        stats.unknown_instructions +=
            lives[0].view.ops.iter().filter(|op| matches!(op.kind, view::OpKind::Unknown(_))).count();
    }
    Report { findings, stats, failures: engine.take_failures() }
}
