//! Running a harness once: in a child process, in a private folder, under the tracer and its limits.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use gpulint_trace::{Ending, Limit, Options, Trace};

use crate::Verifier;
use crate::harness::{Harness, Kind, Trial};
use crate::map::{Path as CodePath, PointId};
use crate::question::{Experiment, Question};

/// How much of the end of a harness's output is read.
const MAX_OUTPUT: u64 = 16 << 20;

pub(crate) struct Runner<'a> {
    pub(crate) verifier: &'a Verifier,
    pub(crate) harness: &'a Harness,
    pub(crate) folder: &'a Path,
    pub(crate) question: &'a Question,
    pub(crate) add: Add<'a>,
    /// Spent on adding to the harness, and on the runs that this made void.
    pub(crate) linking: Cell<Duration>,
}

/// Links the harness again with a symbol that it lacks, if it can.
pub(crate) type Add<'a> = &'a dyn Fn(&str) -> bool;

pub(crate) struct Observation {
    pub(crate) trace: Trace,
    output: String,
    /// The lines of `output` that are the harness's own, less their first word.
    facts: Vec<String>,
}

impl Runner<'_> {
    /// Calls to the `watched` API are recorded even when they succeed.
    pub(crate) fn run(&self, trial: &Trial, watched: Option<&str>) -> Result<Observation, String> {
        self.run_for(trial, watched, self.verifier.settings.timeout)
    }

    pub(crate) fn run_for(&self, trial: &Trial, watched: Option<&str>, limit: Duration) -> Result<Observation, String> {
        loop {
            let started = Instant::now();
            let seen = self.run_once(trial, watched, limit)?;
            let run = started.elapsed();
            let is_void = seen.fact("needs").is_some_and(self.add);
            self.linking.set(self.linking.get() + started.elapsed() - if is_void { Duration::ZERO } else { run });
            if !is_void {
                return Ok(seen);
            }
        }
    }

    fn run_once(&self, trial: &Trial, watched: Option<&str>, limit: Duration) -> Result<Observation, String> {
        let settings = &self.verifier.settings;
        let options = Options {
            faults: trial.fault.iter().map(|fault| fault.parse()).collect::<Result<_, _>>()?,
            watched: watched.into_iter().map(String::from).collect(),
            races: self.question.races(),
            timeout: Some(limit),
            max_host_memory: Some(settings.max_memory),
            max_device_memory: Some(settings.max_memory),
            ..Options::default()
        };
        let failed = |error: io::Error| format!("cannot start the harness: {error}");
        let private = tempfile::Builder::new().prefix("gpulint-run-").tempdir().map_err(failed)?;
        let mut log = tempfile::tempfile().map_err(failed)?;
        let mut command = self.command(trial, &log).map_err(failed)?;
        command.current_dir(private.path()).env("TMPDIR", private.path());
        let trace = gpulint_trace::run(command, &options).map_err(|error| match self.harness.kind {
            Kind::Python => format!("{error}; name an interpreter with --python"),
            _ => error.to_string(),
        })?;
        let mut output = Vec::new();
        let start = log.metadata().map_err(failed)?.len().saturating_sub(MAX_OUTPUT);
        log.seek(SeekFrom::Start(start)).and_then(|_| log.read_to_end(&mut output)).map_err(failed)?;
        let output = String::from_utf8_lossy(&output).into_owned();
        let facts = output.lines().filter_map(|line| line.strip_prefix("gpulint ")).map(String::from).collect();
        Ok(Observation { trace, output, facts })
    }

    fn command(&self, trial: &Trial, log: &File) -> io::Result<Command> {
        let (folder, variant) = (fs::canonicalize(self.folder)?, trial.variant.to_string());
        let mut command = Command::new(match self.harness.kind {
            Kind::Python => self.verifier.settings.python.clone(),
            _ => folder.join("harness"),
        });
        match self.harness.kind {
            Kind::Native => command.arg(&variant),
            Kind::Python => command.arg("-B").arg(folder.join("driver.py")).arg(&variant),
            Kind::RustDriver => command.args(["gpulint_driver::drive", "--nocapture"]),
            Kind::RustTests => command.arg(if trial.variant == 0 { "--test-threads=1" } else { "--test-threads=8" }),
        };
        self.verifier.gpu.choose(&mut command);
        // Python packages bring their own libraries, which others must not displace.
        if self.harness.kind != Kind::Python {
            self.verifier.tools.find_libraries(&mut command, self.question.backend);
        }
        command.env("GPULINT_VARIANT", variant).env("PYTHONDONTWRITEBYTECODE", "1");
        command.env("GPULINT_CHOICES", self.choices(trial));
        // UCX would take over crashes, and may wait for a debugger.
        command.env("UCX_HANDLE_ERRORS", "none");
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        Ok(command)
    }

    fn choices(&self, trial: &Trial) -> String {
        let mut trial = trial.with("#misuse", u8::from(self.question.experiment == Experiment::Misuse));
        trial = trial.with("#in-flight", u8::from(self.question.experiment == Experiment::InFlight));
        if let Some(map) = &self.harness.map {
            trial = trial.with("#target", map.target);
        }
        // Buffers must hold as many elements as any argument says.
        let arguments = trial.choices.iter().filter(|(name, _)| !name.starts_with('#'));
        if let Some(most @ 1_000_000..) = arguments.filter_map(|(_, value)| value.parse::<u64>().ok()).max() {
            trial = trial.with("#bytes", most.saturating_mul(16).min(256 << 20));
        }
        trial.choices.iter().map(|(name, value)| format!("{name}={value}\n")).collect()
    }
}

impl Observation {
    /// The statements that ran, in the order in which each first did.
    pub(crate) fn points(&self) -> impl Iterator<Item = PointId> {
        self.facts("at").filter_map(|point| point.parse().ok())
    }

    pub(crate) fn paths(&self) -> Vec<CodePath> {
        let path = |fact: &str| CodePath {
            points: fact.split(' ').filter_map(|point| point.parse().ok()).collect(),
            threw: fact.starts_with("threw"),
        };
        self.facts("path").map(path).collect()
    }

    /// The call that was made to fail.
    pub(crate) fn forced(&self) -> Option<&str> {
        let by_tracer = self.trace.failures.iter().find(|failure| failure.forced > 0);
        by_tracer.map(|failure| failure.api.as_str()).or_else(|| self.fact("forced"))
    }

    /// What the harness printed under this key.
    pub(crate) fn facts<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.facts.iter().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(": "))
    }

    pub(crate) fn fact<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.facts(key).next()
    }

    /// Whether the harness got to its own end.
    pub(crate) fn finished(&self) -> bool {
        self.fact("finished").is_some()
    }

    /// Whether the C library aborted over a bad `free`.
    pub(crate) fn heap_corrupted(&self) -> bool {
        ["free(): ", "double free", "munmap_chunk()"].iter().any(|sign| self.output.contains(sign))
    }

    /// Why the code under test was never started, or was not traced.
    pub(crate) fn obstacle(&self) -> Option<String> {
        if let Some(reason) = self.fact("unavailable") {
            return Some(reason.into());
        }
        let problem = self.trace.problems.first()?;
        let early_end = self.trace.backends.is_empty() && self.trace.ending != Ending::Exited(0);
        Some(if early_end { self.ending() } else { problem.clone() })
    }

    fn crash_site(&self) -> Option<String> {
        let crash = self.trace.failures.iter().find(|failure| failure.api.ends_with("crash"))?;
        crash.callers.iter().find_map(|place| {
            let file = place.path.as_deref()?.file_name()?.to_str().filter(|name| !name.starts_with("gpulint_"))?;
            Some(format!(" at {file}:{}", place.line?))
        })
    }

    /// How a run that did not finish ended.
    pub(crate) fn ending(&self) -> String {
        let how = match (self.fact("stuck"), self.trace.stopped, self.trace.ending) {
            (Some(reason), ..) => return format!("the harness gave up: {reason}"),
            (_, Some(Limit::Time), _) => return "the harness ran out of time; --timeout gives it more".into(),
            (_, Some(_), _) => return "the harness reached its memory limit; --max-memory raises it".into(),
            (.., Ending::Exited(status)) => format!("exited with status {status}"),
            (.., Ending::Signalled(signal)) => {
                format!("was killed by signal {signal}{}", self.crash_site().unwrap_or_default())
            }
        };
        let last = self.output.lines().map(str::trim).rfind(|line| !line.is_empty() && !line.starts_with("gpulint "));
        let said = last.map(|line| format!(", after printing: {}", line.chars().take(200).collect::<String>()));
        format!("the harness {how}{}", said.unwrap_or_default())
    }
}
