//! Models, analyses and rules. This crate does no I/O and never sees a syntax tree.

mod finding;

pub use finding::{Confidence, Edit, Finding, Fix, Related, Rule, Severity};
