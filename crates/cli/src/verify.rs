//! `gpulint verify`: run each finding's own code and give it a verdict.

mod args;
mod cases;
mod parallel;
mod stored;
mod words;

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use gpulint_trace::Options;
use gpulint_verify::{Outcome, Question, Verdict, Verifier, judge_program, races_wanted, watched_calls};

use crate::diagnostic::Diagnostic;
use crate::report::{Format, Report};
use crate::run::Skipped;
use crate::status::Status;
use crate::terminal::{self, counted, escape};
use crate::{destination, paths};
pub(crate) use args::VerifyArgs;
use cases::{Case, Checked};

pub(crate) fn run(args: &VerifyArgs) -> Result<Status> {
    let manifest = args.run.iter().map(|folder| folder.join(stored::NAME));
    let program = args.command.first().map(Into::into);
    let inputs: Vec<_> = args.paths.iter().cloned().chain(manifest).chain(program).collect();
    destination::check_reports(&args.output, &inputs)?;
    let temporary =
        tempfile::Builder::new().prefix("gpulint-verify-").tempdir().context("cannot make a temporary folder")?;
    let scratch = dunce::canonicalize(temporary.path())?;
    let verifier = Verifier::new(args.settings()?, &scratch);
    if let Some(folder) = &args.run {
        let (entries, skipped) = stored::read(folder)?;
        announce(entries.len());
        let outcomes = parallel::each(args.jobs, &entries, "running", |_, entry| match &entry.harnesses {
            Ok(harnesses) => verifier.run_emitted(harnesses, &folder.join(&entry.folder)),
            Err(reason) => Outcome::not_run(reason.clone()),
        });
        return args.report(&verifier, entries.into_iter().map(|entry| entry.diagnostic).zip(outcomes), skipped);
    }

    let (checked, skipped) = Checked::all(args)?;
    let projects: Vec<_> = checked.iter().map(Checked::project).collect();
    let cases = cases::list(args, &checked, &projects)?;
    for file in &skipped {
        terminal::warn(format_args!("skipped {}: {}", escape(&file.path), escape(&file.reason)));
    }
    if let Some(folder) = &args.emit {
        return args.emit(&verifier, &cases, skipped, folder);
    }
    announce(cases.len());
    let outcomes = if args.command.is_empty() {
        parallel::each(args.jobs, &cases, "verifying", |index, case| {
            let folder = scratch.join(index.to_string());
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
    fn emit(&self, verifier: &Verifier, cases: &[Case], skipped: Vec<Skipped>, folder: &Path) -> Result<Status> {
        if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            bail!("{} is not empty; name a new folder for --emit", folder.display());
        }
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let absolute = dunce::canonicalize(folder)?;
        // It holds copies of flawed sources, which no later check should read.
        std::fs::write(absolute.join(".gitignore"), "*\n")?;
        terminal::note("Building harnesses. For Rust, this runs the project's build scripts and macros.");
        let entries = parallel::each(self.jobs, cases, "building", |index, case| {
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
            races: races_wanted(questions.iter().flatten()),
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
