//! `gpulint verify`: run each finding's own code and give it a verdict.

mod cases;
mod stored;
mod words;

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::{ValueEnum, ValueHint};
use gpulint_trace::{Fault, Options};
use gpulint_verify::{Mode, Outcome, Question, Settings, Verdict, Verifier, judge_program, watched_calls};
use indicatif::{ProgressBar, ProgressStyle};

use crate::args::Selection;
use crate::diagnostic::Diagnostic;
use crate::report::{Format, Report};
use crate::rules::{RuleName, RuleParser};
use crate::run::Skipped;
use crate::terminal::{self, counted, escape};
use crate::{Status, files, paths, trace};
use cases::{At, Case, Checked};

#[derive(clap::Args)]
#[command(after_help = "This builds and runs the project's code. Use it only on code that you trust.\n\n\
                        Exit status: 0 nothing was confirmed, 1 something was, 2 nothing could be run.")]
pub(crate) struct VerifyArgs {
    /// Files and folders whose findings to verify
    #[arg(value_name = "PATH", default_value = ".", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// Test the call on this line, flagged or not. May be repeated
    #[arg(long, value_name = "FILE:LINE", conflicts_with = "paths")]
    at: Vec<At>,
    /// With --at, run this rule's experiment
    #[arg(long, requires = "at", value_parser = RuleParser, hide_possible_values = true)]
    rule: Option<RuleName>,
    #[command(flatten)]
    selection: Selection,
    /// The form of the report
    #[arg(long, default_value = "text")]
    format: Format,
    /// Write the report to FILE
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Build stand-alone harnesses in DIR, and run none. Needs no GPU
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(conflicts_with_all = ["command", "output", "format"])]
    emit: Option<PathBuf>,
    /// Run the harnesses that --emit built. Needs no compiler
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    #[arg(conflicts_with_all = ["paths", "at", "emit", "command", "pedantic", "select", "ignore"])]
    run: Option<PathBuf>,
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
    timeout: Option<NonZero<u64>>,
    /// Stop it when its host or device memory passes SIZE [default: 8G, and no limit for COMMAND]
    #[arg(long, value_name = "SIZE", value_parser = trace::parse_size)]
    max_memory: Option<u64>,
    /// How many findings to work on at once [default: one for each core, up to 8]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Make the Nth call to API in COMMAND really fail. May be repeated
    #[arg(long, value_name = "API[:N]", requires = "command")]
    fail: Vec<Fault>,
    /// Trace this program or test run, instead of building harnesses
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum HarnessMode {
    /// Call the real function
    Function,
    /// Keep the function's GPU calls and control flow, and stub the rest
    Slice,
}

/// Each running harness holds a context on the device.
const MAX_JOBS: usize = 8;

pub(crate) fn run(args: &VerifyArgs) -> Result<Status> {
    if let Some(output) = &args.output {
        trace::check_destination(output)?;
        let is_source = output.exists() && files::language_of(output).is_some();
        ensure!(!is_source, "refusing to write the report over the source file {}", output.display());
    }
    let scratch =
        tempfile::Builder::new().prefix("gpulint-verify-").tempdir().context("cannot make a temporary folder")?;
    let scratch = dunce::canonicalize(scratch.path()).map(|path| (scratch, path))?;
    let verifier = Verifier::new(args.settings()?, &scratch.1);
    if let Some(folder) = &args.run {
        let (entries, skipped) = stored::read(folder)?;
        announce(entries.len());
        let outcomes = args.each(&entries, "running", |_, entry| match &entry.harnesses {
            Ok(harnesses) => verifier.run_emitted(harnesses, &folder.join(&entry.folder)),
            Err(reason) => Outcome::not_run(reason.clone()),
        });
        return args.report(&verifier, entries.into_iter().map(|entry| entry.diagnostic).zip(outcomes), skipped);
    }

    let checked = Checked::all(args)?;
    let projects: Vec<_> = checked.iter().map(Checked::project).collect();
    let (cases, skipped) = cases::list(args, &checked, &projects)?;
    for file in &skipped {
        terminal::warn(format_args!("skipped {}: {}", escape(&file.path), escape(&file.reason)));
    }
    if let Some(folder) = &args.emit {
        return args.emit(&verifier, &cases, skipped, folder);
    }
    announce(cases.len());
    let outcomes = if args.command.is_empty() {
        args.each(&cases, "verifying", |index, case| {
            let folder = scratch.1.join(index.to_string());
            let outcome = verifier.verify(case.project, &case.subject, &folder);
            let _ = std::fs::remove_dir_all(folder);
            outcome
        })
    } else {
        args.trace(&verifier, &cases)?
    };
    args.report(&verifier, cases.into_iter().map(|case| case.diagnostic).zip(outcomes), skipped)
}

fn announce(count: usize) {
    if count > 0 {
        terminal::note(format_args!("Running the project's own code to verify {}.", counted(count, "finding")));
    }
}

impl VerifyArgs {
    fn settings(&self) -> Result<Settings> {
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

    /// Works on the items in parallel, under a progress bar, and keeps their order.
    fn each<I: Sync, T: Send>(&self, items: &[I], doing: &'static str, work: impl Fn(usize, &I) -> T + Sync) -> Vec<T> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let jobs = self.jobs.map_or(cores.min(MAX_JOBS), NonZero::get).min(items.len());
        let style = ProgressStyle::with_template("{msg} [{bar:30}] {pos}/{len}, {elapsed}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = ProgressBar::new(items.len() as u64).with_style(style).with_message(doing);
        bar.enable_steady_tick(Duration::from_millis(250));
        let next = AtomicUsize::new(0);
        let worker = || {
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let done = claimed.map_while(|index| Some((index, work(index, items.get(index)?))));
            done.inspect(|_| bar.inc(1)).collect::<Vec<_>>()
        };
        let mut results = thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().stack_size(crate::STACK).spawn_scoped(scope, worker).ok();
            let helpers: Vec<_> = (1..jobs).filter_map(spawn).collect();
            let mut results = worker();
            for helper in helpers {
                results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        });
        bar.finish_and_clear();
        results.sort_by_key(|&(index, _)| index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    fn emit(&self, verifier: &Verifier, cases: &[Case], skipped: Vec<Skipped>, folder: &Path) -> Result<Status> {
        if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            bail!("{} is not empty; name a new folder for --emit", folder.display());
        }
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let absolute = dunce::canonicalize(folder)?;
        // It holds copies of flawed sources, which no later check should read.
        std::fs::write(absolute.join(".gitignore"), "*\n")?;
        terminal::note("Building harnesses. For Rust, this runs the project's build scripts and macros.");
        let entries = self.each(cases, "building", |index, case| {
            let folder = format!("{:03}-{}", index + 1, case.subject.rule);
            let harnesses = verifier.emit(case.project, &case.subject, &absolute.join(&folder));
            stored::Entry { folder, diagnostic: case.diagnostic.clone(), harnesses }
        });
        let mut built = 0;
        for stored::Entry { diagnostic, harnesses, .. } in &entries {
            match harnesses.as_ref().map_or_else(|reason| Some(reason.clone()), |harnesses| harnesses.failure()) {
                Some(reason) => terminal::warn(format_args!("no harness for {}: {reason}", diagnostic.location)),
                None => built += 1,
            }
        }
        stored::write(&absolute, entries, skipped)?;
        let shown = paths::shown(&absolute);
        let findings = counted(cases.len(), "finding");
        terminal::note(format_args!(
            "Built harnesses for {built} of {findings}. Run them with `gpulint verify --run {shown}`."
        ));
        Ok(if built == 0 && !cases.is_empty() { Status::Failure } else { Status::Clean })
    }

    fn trace(&self, verifier: &Verifier, cases: &[Case]) -> Result<Vec<Outcome>> {
        let Some((program, arguments)) = self.command.split_first().filter(|_| !cases.is_empty()) else {
            return Ok(Vec::new());
        };
        let questions: Vec<_> = cases.iter().map(|case| Question::new(case.project, &case.subject)).collect();
        let mut command = Command::new(program);
        // Standard output is the report's.
        command.args(arguments).stdout(io::stderr());
        verifier.choose_device(&mut command);
        let options = Options {
            faults: self.fail.clone(),
            watched: questions.iter().flatten().filter_map(watched_calls).collect(),
            timeout: self.timeout.map(|seconds| Duration::from_secs(seconds.get())),
            max_host_memory: self.max_memory,
            max_device_memory: self.max_memory,
            cupti: None,
            forward_signals: true,
        };
        let trace = gpulint_trace::run(command, &options)?;
        trace.warnings.iter().for_each(terminal::warn);
        if trace.ending.status() != 0 {
            terminal::warn(format_args!("the program ended with status {}", trace.ending.status()));
        }
        let judge = |question: Result<_, _>| question.map_or_else(Outcome::not_run, |it| judge_program(&it, &trace));
        Ok(questions.into_iter().map(judge).collect())
    }

    fn report(
        &self,
        verifier: &Verifier,
        judged: impl Iterator<Item = (Diagnostic, Outcome)>,
        skipped: Vec<Skipped>,
    ) -> Result<Status> {
        let mut report = Report { diagnostics: Vec::new(), skipped };
        let (mut verdicts, mut ran) = (Vec::new(), false);
        for (mut diagnostic, mut outcome) in judged {
            verifier.price(&mut outcome);
            let evidence = match self.format {
                Format::Text => words::evidence(&outcome.evidence).into(),
                _ => serde_json::to_value(&outcome.evidence)?,
            };
            diagnostic.extra.insert("verdict".into(), outcome.verdict.name().into());
            diagnostic.extra.insert("evidence".into(), evidence);
            report.diagnostics.push(diagnostic);
            verdicts.push(outcome.verdict);
            ran |= outcome.evidence.mode.is_some();
        }
        report.write(self.format, self.output.as_deref())?;
        if matches!(self.format, Format::Text | Format::Concise) {
            terminal::note(words::summary(&verdicts));
        }
        Ok(if verdicts.contains(&Verdict::Confirmed) {
            Status::Findings
        } else if ran || verdicts.is_empty() {
            Status::Clean
        } else {
            terminal::error("nothing could be run; each finding's evidence says why");
            Status::Failure
        })
    }
}
