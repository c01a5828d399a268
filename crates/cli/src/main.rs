//! The `gpulint` command: everything that touches files, terminals and editors.

mod args;
mod atomic;
mod baseline;
mod commands;
mod config;
mod decode;
mod diagnostic;
mod files;
mod fingerprint;
mod fix;
mod lsp;
mod paths;
mod report;
mod rules;
mod run;
mod since;
mod suppress;
mod terminal;
mod threads;
mod trace;
mod verify;
mod workspace;

use std::any::Any;
use std::process::ExitCode;
use std::{env, panic};

use anyhow::{Result, anyhow};
use clap::Parser;

use args::{Args, Command};

/// A check makes millions of small allocations, and the system's allocator took a quarter of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Clean = 0,
    Findings = 1,
    Failure = 2,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> ExitCode {
        ExitCode::from(status as u8)
    }
}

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
        Command::Trace(args) => trace::run(args),
        Command::Verify(args) => verify::run(&args),
        Command::Rules => commands::rules::list(),
        Command::Explain { rule } => commands::rules::explain(rule),
        Command::Lsp { .. } => lsp::serve(),
        Command::Completions { shell } => commands::completions(shell),
        Command::Debug(command) => commands::debug::run(&command),
    };
    status.map(ExitCode::from)
}

pub(crate) fn panic_error(panic: &(dyn Any + Send)) -> anyhow::Error {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    anyhow!("internal error: {}", message.unwrap_or("panic"))
}
