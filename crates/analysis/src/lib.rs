//! API models, the analyses and the rules. No I/O and no syntax trees.

mod finding;
mod models;

use gpulint_ir::{FileId, Program};

pub use finding::{Confidence, Edit, Finding, Fix, Related, Rule, Severity};
pub use models::{ModelError, Models};

pub static RULES: &[&Rule] = &[];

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
pub fn check(_: &dyn Program, _: &Models) -> Report {
    Report::default()
}
