//! `gpulint trace`: run a program and report the handles it leaves.

mod allowed;
mod blocks;
mod html;
mod json;
mod opencl;
mod text;
pub(crate) mod words;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::{ValueEnum, ValueHint};
use gpulint_trace::{Ending, Fault, Misuse, Options, Race, Races, Site, StaleError, Trace};

use self::allowed::Allowed;
use crate::status::Status;
use crate::{atomic, destination, terminal};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 the program succeeded and leaked nothing, 1 it leaked, misused a handle, \
                        raced or failed, 2 it could not be traced.")]
pub(crate) struct TraceArgs {
    /// The form of the report
    #[arg(long, default_value = "text")]
    format: Format,
    /// Write the report to FILE, apart from the program's own output
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Also write a page that charts live handles and bytes over time, in all and for each site
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<PathBuf>,
    /// List every handle that is left, even by a pool or a singleton, and fail for it
    #[arg(long)]
    strict: bool,
    /// Stop the program when its host or device memory passes SIZE, such as 512M or 8G
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    /// Make the Nth call to API really fail: the first by default, or every one with API:all. May be repeated
    #[arg(long, value_name = "API[:N]")]
    fail: Vec<Fault>,
    /// Hold queued work back, and report memory that is freed, written or read while the work still needs it
    #[arg(long)]
    races: bool,
    /// Use this libcupti.so instead of searching for one
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    cupti: Option<PathBuf>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

/// The worst thing that a run showed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Untraced,
    Leaked,
    Failed,
    Clean,
}

struct Report {
    command: Vec<String>,
    trace: Trace,
    allowed: Allowed,
    strict: bool,
    hunted_races: bool,
}

pub(crate) fn run(args: TraceArgs) -> Result<Status> {
    let (program, arguments) = args.command.split_first().context("name a program to trace")?;
    destination::check_reports(args.output.iter().chain(&args.html), &[program.into()])?;
    let mut command = Command::new(program);
    command.args(arguments);
    let options = Options {
        faults: args.fail,
        watched: Vec::new(),
        races: if args.races { Races::On } else { Races::Off },
        timeout: None,
        max_host_memory: args.max_memory,
        max_device_memory: args.max_memory,
        cupti: args.cupti,
        forward_signals: true,
    };
    let trace = gpulint_trace::run(command, &options)?;
    trace.warnings.iter().for_each(terminal::warn);
    trace.problems.iter().for_each(terminal::error);

    let command = args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let report =
        Report { command, allowed: Allowed::read(&trace), strict: args.strict, hunted_races: args.races, trace };
    let output = args.output.as_deref();
    let rendered = match args.format {
        Format::Text => text::render(&report, terminal::wants_color(output)),
        Format::Json => json::render(&report)?,
    };
    let page = args.html.map_or(Ok(()), |path| atomic::write(&path, html::render(&report).as_bytes()));
    terminal::write_report(output, rendered.as_bytes()).and(page)?;
    Ok(match report.outcome() {
        Outcome::Untraced => Status::Failure,
        Outcome::Leaked | Outcome::Failed => Status::Findings,
        Outcome::Clean => Status::Clean,
    })
}

/// What no comment allows.
impl Report {
    fn sites(&self) -> impl Iterator<Item = &Site> + Clone {
        self.trace.sites.iter().filter(|site| !self.allowed.site(site))
    }

    fn misuses(&self) -> impl Iterator<Item = &Misuse> {
        self.trace.misuses.iter().filter(|misuse| !self.allowed.misuse(misuse))
    }

    fn races(&self) -> impl Iterator<Item = &Race> {
        self.trace.races.iter().filter(|race| !self.allowed.race(race))
    }

    fn stale_errors(&self) -> impl Iterator<Item = &StaleError> {
        self.trace.stale_errors.iter().filter(|stale| !self.allowed.stale_error(stale))
    }

    fn outcome(&self) -> Outcome {
        let trace = &self.trace;
        let went_wrong = self.misuses().count() + self.races().count() + self.stale_errors().count() > 0;
        if !trace.problems.is_empty() {
            Outcome::Untraced
        } else if self.sites().any(|site| site.state.is_leak() || (self.strict && site.live > 0)) {
            Outcome::Leaked
        } else if trace.ending != Ending::Exited(0) || trace.stopped.is_some() || went_wrong {
            Outcome::Failed
        } else {
            Outcome::Clean
        }
    }
}

/// Units are powers of 1,024, however they are spelt.
pub(crate) fn parse_size(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "give a size above zero, such as 512M, 1.5G or 8GiB";
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return Err(EXPECTED),
    };
    let bytes = number.trim().parse::<f64>().map_err(|_| EXPECTED)? * 1024f64.powi(power);
    if bytes >= 1.0 { Ok(bytes as u64) } else { Err(EXPECTED) }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes() {
        assert_eq!(parse_size("4096"), Ok(4096));
        assert_eq!(parse_size("512M"), Ok(512 << 20));
        assert_eq!(parse_size("1.5 GiB"), Ok(3 << 29));
        for bad in ["", "0", "-1G", "G", "1X", "nan", "1e9"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }
}
