//! API models, the analyses and the rules. No I/O and no syntax trees.
//!
//! `docs/architecture.md` draws the layers, and `tests/layers.rs` holds their direction.

mod bounds;
mod calls;
mod checkers;
mod cutoff;
mod db;
mod driver;
mod exec;
mod finding;
mod fixes;
mod heuristics;
mod index;
mod mir;
mod models;
mod ownership;
mod parallel;
mod queued;
mod recorder;
mod resolve;
mod rules;
mod summary;
#[cfg(test)]
mod tests;

pub use calls::{CallSite, Calls, Purpose, Slot};
pub use driver::{BoundHit, Cache, Detail, Fate, Handle, Prefilters, Report, Stats, check, describe};
pub use finding::{Confidence, Edit, Finding, Fix, Related, Rule, Severity};
pub use models::{ModelError, ModelFile, Models};
pub use rules::RULES;
