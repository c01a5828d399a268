//! `gpulint rules` and `gpulint explain`.

use anyhow::Result;

use crate::diagnostic::severity_name;
use crate::rules::{self, RuleName};
use crate::status::Status;
use crate::terminal;

pub(crate) fn list() -> Result<Status> {
    let width = rules::all().map(|rule| rule.name.len()).max().unwrap_or(0);
    let rows = rules::all()
        .map(|rule| format!("{:width$}  {:7}  {}\n", rule.name, severity_name(rule.severity), rule.summary));
    terminal::print(&rows.collect::<String>())?;
    Ok(Status::Clean)
}

pub(crate) fn explain(RuleName(rule): RuleName) -> Result<Status> {
    terminal::print(rule.page)?;
    Ok(Status::Clean)
}
