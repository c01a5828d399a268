//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ColorChoice, Parser, Subcommand, ValueHint};

use crate::baseline;
use crate::report::Format;
use crate::rules::{RuleName, RuleParser};
use crate::selection::{Reading, Selection};
use crate::story::Outcome;

const STATUSES: &str = "Exit status: 0 no findings, 1 findings, 2 gpulint could not do its job.";

const INFORMS: &str = "Exit status: 0 whatever is found, 2 gpulint could not do its job.";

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
    /// List every acquisition, with its owner, its release and its outcome
    #[command(after_help = INFORMS)]
    Handles(HandlesArgs),
    /// Tell one line's story: its finding, or the reason that there is none
    #[command(after_help = INFORMS)]
    Why(WhyArgs),
    /// Write a project's first settings and baseline, and print the lines for pre-commit and CI
    #[command(after_help = INFORMS)]
    Init {
        /// A folder of the project
        #[arg(default_value = ".", value_hint = ValueHint::DirPath)]
        path: PathBuf,
    },
    /// Run a program and report the GPU handles it leaves, by creating line
    Trace(crate::trace::TraceArgs),
    /// Run each finding's own code on a GPU, and give it a verdict
    Verify(crate::verify::VerifyArgs),
    /// List the rules
    Rules,
    /// List the libraries that the models in force cover, with the resources of each
    Models(ModelsArgs),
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
        /// Accepted for the same reason. The server ends when its input does
        #[arg(long = "clientProcessId", hide = true)]
        client_process_id: Option<u32>,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Look inside gpulint; the output may change in any release
    #[command(subcommand)]
    Debug(DebugCommand),
}

#[derive(clap::Args)]
pub(crate) struct ModelsArgs {
    /// A file or folder of the project, whose settings may add models
    #[arg(default_value = ".", value_hint = ValueHint::AnyPath)]
    pub(crate) path: PathBuf,
    /// Take the settings from FILE, in place of the project's own
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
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
    #[command(flatten)]
    pub(crate) known: baseline::Choice,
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

#[derive(clap::Args)]
pub(crate) struct HandlesArgs {
    /// Files and folders to list; the rest of their project is read too
    #[arg(value_name = "PATH", default_value = ".", value_hint = ValueHint::AnyPath)]
    pub(crate) paths: Vec<PathBuf>,
    /// Only these kinds, such as `stream`, `event` or `memory`, separated by commas
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    pub(crate) kind: Vec<String>,
    /// Only these outcomes, separated by commas
    #[arg(long, value_name = "OUTCOMES", value_delimiter = ',')]
    pub(crate) outcome: Vec<Outcome>,
    /// The form of the list
    #[arg(long, default_value = "text")]
    pub(crate) format: ListFormat,
    #[command(flatten)]
    pub(crate) reading: Reading,
    #[command(flatten)]
    pub(crate) known: baseline::Choice,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ListFormat {
    /// A table
    Text,
    /// For scripts
    Json,
}

#[derive(clap::Args)]
pub(crate) struct WhyArgs {
    /// The line to explain; in a notebook, FILE:cellN:LINE. A column after it, as reports print one, is ignored
    #[arg(value_name = "FILE:LINE", value_hint = ValueHint::FilePath)]
    pub(crate) place: OsString,
    #[command(flatten)]
    pub(crate) reading: Reading,
    #[command(flatten)]
    pub(crate) known: baseline::Choice,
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
    /// List the functions that have code which could not be read, and count those that have none
    Unlowered {
        #[arg(default_value = ".", value_hint = ValueHint::AnyPath)]
        path: PathBuf,
    },
    /// List the parts of a project that are checked apart, each with its folders
    Parts {
        #[arg(default_value = ".", value_hint = ValueHint::AnyPath)]
        path: PathBuf,
    },
    /// Print the JSON schema of gpulint.toml
    Schema,
}
