//! The `gpulint` command: everything that touches files, terminals and editors.

mod args;
mod atomic;
mod baseline;
mod commands;
mod config;
mod coverage;
mod decode;
mod destination;
mod diagnostic;
mod files;
mod fingerprint;
mod fix;
mod git;
mod lsp;
mod notebook;
mod parsed;
mod parts;
mod paths;
mod report;
mod rules;
mod run;
mod selection;
mod since;
mod status;
mod story;
mod suppress;
mod terminal;
mod threads;
mod trace;
mod verify;
mod workspace;

use std::process::ExitCode;
use std::{env, panic};

use anyhow::Result;
use clap::Parser;
use gpulint_allocator as _;

use args::{Args, Command};
use status::Status;

fn main() -> ExitCode {
    let args = Args::parse();
    terminal::set_color(args.color);
    // Panics are caught and reported with the file that caused them.
    if env::var_os("RUST_BACKTRACE").is_none() {
        panic::set_hook(Box::new(|_| {}));
    }
    threads::on_large_stack(|| dispatch(args.command)).unwrap_or_else(|error| {
        terminal::error(format_args!("{error:#}"));
        Status::Failure.into()
    })
}

fn dispatch(command: Command) -> Result<ExitCode> {
    let status = match command {
        Command::Check(args) => commands::check::run(&args),
        Command::Handles(args) => commands::handles::run(&args),
        Command::Why(args) => commands::why::run(&args),
        Command::Init { path } => commands::init::run(&path),
        Command::Trace(args) => trace::run(args),
        Command::Verify(args) => verify::run(&args),
        Command::Rules => commands::rules::list(),
        Command::Models(args) => commands::models::run(args),
        Command::Explain { rule } => commands::rules::explain(rule),
        Command::Lsp { .. } => lsp::serve(),
        Command::Completions { shell } => commands::completions(shell),
        Command::Debug(command) => commands::debug::run(&command),
    };
    status.map(ExitCode::from)
}
