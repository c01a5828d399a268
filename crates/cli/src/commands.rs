//! One module for each subcommand.

pub(crate) mod check;
pub(crate) mod debug;
pub(crate) mod handles;
pub(crate) mod init;
pub(crate) mod models;
pub(crate) mod rules;
mod stats;
mod warnings;
pub(crate) mod why;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Args;
use crate::status::Status;
use crate::terminal;

pub(crate) fn completions(shell: Shell) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "gpulint", &mut script);
    terminal::write_report(None, &script)?;
    Ok(Status::Clean)
}
