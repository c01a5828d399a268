//! The command line.

use std::path::PathBuf;

use clap::{ColorChoice, Parser, Subcommand, ValueHint};

use crate::report::Format;
use crate::rules::{RuleName, RuleParser};
use crate::selection::Selection;

const STATUSES: &str = "Exit status: 0 no findings, 1 findings, 2 gpulint could not do its job.";

#[derive(Parser)]
#[command(name = "gpulint", version, about, after_help = STATUSES)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 100)]
    pub(crate) color: ColorChoice,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Look for lifetime bugs in source files
    #[command(after_help = STATUSES)]
    Check(CheckArgs),
    /// Run a program and report the GPU handles it leaves, by creating line
    Trace(crate::trace::TraceArgs),
    /// Run each finding's own code on a GPU, and give it a verdict
    Verify(crate::verify::VerifyArgs),
    /// List the rules
    Rules,
    /// Give a rule's reason, a bad and a good example, and its cure
    Explain {
        /// One of the names that `gpulint rules` lists
        #[arg(value_parser = RuleParser, hide_possible_values = true)]
        rule: RuleName,
    },
    /// Run the language server on standard input and output
    Lsp {
        /// Accepted because many clients pass it
        #[arg(long, hide = true)]
        stdio: bool,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Look inside gpulint; the output may change in any release
    #[command(subcommand)]
    Debug(DebugCommand),
}

#[derive(clap::Args)]
pub(crate) struct CheckArgs {
    /// Files and folders to report on; the rest of their project is read too
    #[arg(value_name = "PATH", default_value = ".", value_hint = ValueHint::AnyPath)]
    pub(crate) paths: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, default_value = "text")]
    pub(crate) format: Format,
    /// Write the report to FILE
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) output: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) selection: Selection,
    /// Leave out the findings recorded in FILE
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) baseline: Option<PathBuf>,
    /// Record today's findings in FILE instead of reporting them
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with_all = ["baseline", "since", "fix", "output"])]
    pub(crate) write_baseline: Option<PathBuf>,
    /// Report only what was introduced since the work tree branched from GIT_REF
    #[arg(long, value_name = "GIT_REF")]
    pub(crate) since: Option<String>,
    /// Apply the cures that are certain, and report what remains
    #[arg(long)]
    pub(crate) fix: bool,
    /// With --fix, print the changes as a patch and write nothing
    #[arg(long, requires = "fix", conflicts_with = "format")]
    pub(crate) diff: bool,
    /// Say how much was read and understood
    #[arg(long)]
    pub(crate) stats: bool,
    /// Read every function, to test that the prefilters hide nothing
    #[arg(long, hide = true)]
    pub(crate) no_prefilters: bool,
    /// Exit with 0 even if there are findings
    #[arg(long)]
    pub(crate) exit_zero: bool,
}

#[derive(Subcommand)]
pub(crate) enum DebugCommand {
    /// Print a file's functions as the analysis sees them
    Ir {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Only functions of this name, which may be qualified
        #[arg(long, value_name = "NAME")]
        function: Option<String>,
    },
    /// Print what each function does with its parameters, and what becomes of its handles
    Summary {
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Only functions of this name, which may be qualified
        #[arg(long, value_name = "NAME")]
        function: Option<String>,
    },
    /// List the C-family acquire and release calls that did not become calls in the IR
    MissedCalls {
        #[arg(default_value = ".", value_hint = ValueHint::AnyPath)]
        path: PathBuf,
    },
    /// Print the JSON schema of gpulint.toml
    Schema,
}
