//! The flags of `gpulint verify`.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{ValueEnum, ValueHint};
use gpulint_trace::Fault;
use gpulint_verify::{Mode, Settings};

use super::cases::At;
use crate::report::Format;
use crate::rules::{RuleName, RuleParser};
use crate::selection::Selection;
use crate::trace;

#[derive(clap::Args)]
#[command(after_help = "This builds and runs the project's code. Use it only on code that you trust.\n\n\
                        Exit status: 0 nothing was confirmed, 1 something was, 2 nothing could be run.")]
pub(crate) struct VerifyArgs {
    /// Files and folders whose findings to verify
    #[arg(value_name = "PATH", default_value = ".", value_hint = ValueHint::AnyPath)]
    pub(super) paths: Vec<PathBuf>,
    /// Test the call on this line, flagged or not. May be repeated
    #[arg(long, value_name = "FILE:LINE", conflicts_with = "paths")]
    pub(super) at: Vec<At>,
    /// With --at, run this rule's experiment
    #[arg(long, requires = "at", value_parser = RuleParser, hide_possible_values = true)]
    pub(super) rule: Option<RuleName>,
    #[command(flatten)]
    pub(super) selection: Selection,
    /// The form of the report
    #[arg(long, default_value = "text")]
    pub(super) format: Format,
    /// Write the report to FILE
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) output: Option<PathBuf>,
    /// Build stand-alone harnesses in DIR, and run none. Needs no GPU
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(conflicts_with_all = ["command", "output", "format"])]
    pub(super) emit: Option<PathBuf>,
    /// Run the harnesses that --emit built. Needs no compiler
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(conflicts_with_all = ["paths", "at", "emit", "command", "pedantic", "select", "ignore"])]
    pub(super) run: Option<PathBuf>,
    /// Try only one kind of harness
    #[arg(long, conflicts_with = "command")]
    mode: Option<HarnessMode>,
    /// The device to run on, counted from 0
    #[arg(long, value_name = "N", default_value = "0")]
    device: usize,
    /// The interpreter for Python harnesses
    #[arg(long, value_name = "FILE", default_value = "python3", value_hint = ValueHint::ExecutablePath)]
    python: PathBuf,
    /// Stop a harness's process after this long [default: 60, and no limit for COMMAND]
    #[arg(long, value_name = "SECONDS")]
    pub(super) timeout: Option<NonZero<u64>>,
    /// Stop it when its host or device memory passes SIZE [default: 8G, and no limit for COMMAND]
    #[arg(long, value_name = "SIZE", value_parser = trace::parse_size)]
    pub(super) max_memory: Option<u64>,
    /// How many findings to work on at once [default: one for each core, up to 8]
    #[arg(long, short, value_name = "N")]
    pub(super) jobs: Option<NonZero<usize>>,
    /// Make the Nth call to API in COMMAND really fail. May be repeated
    #[arg(long, value_name = "API[:N]", requires = "command")]
    pub(super) fail: Vec<Fault>,
    /// Trace this program or test run, instead of building harnesses
    #[arg(last = true, value_name = "COMMAND")]
    pub(super) command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum HarnessMode {
    /// Call the real function
    Function,
    /// Keep the function's GPU calls and control flow, and stub the rest
    Slice,
}

impl VerifyArgs {
    pub(super) fn settings(&self) -> Result<Settings> {
        // Harnesses run in another folder. A virtual environment's link must not be resolved.
        let has_folder = self.python.components().count() > 1;
        Ok(Settings {
            device: self.device,
            python: if has_folder { std::path::absolute(&self.python)? } else { self.python.clone() },
            timeout: Duration::from_secs(self.timeout.map_or(60, NonZero::get)),
            max_memory: self.max_memory.unwrap_or(8 << 30),
            only: self.mode.map(|mode| match mode {
                HarnessMode::Function => Mode::Function,
                HarnessMode::Slice => Mode::Slice,
            }),
        })
    }
}
