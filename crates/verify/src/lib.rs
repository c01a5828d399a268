//! Runs the code behind a finding under the tracer, and gives it a verdict.
//!
//! ```text
//! Subject → Question → driver (the real function) ┐
//!                    ↘ slice (its GPU calls)      ┴→ build → Harness → run → judge → Outcome
//! ```
//!
//! This crate runs a project's code, so nothing but `gpulint verify` may call it.

mod backend;
mod build;
mod code;
mod cxx;
mod device;
mod driver;
mod faults;
mod harness;
mod judge;
mod map;
mod outcome;
mod question;
mod run;
mod slice;
mod subject;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use code::Project;
pub use judge::program::{judge_program, races_wanted, watched_calls};
pub use outcome::{Evidence, Growth, Mode, Outcome, Verdict};
pub use question::Question;
pub use subject::Subject;

use backend::Backend;
use build::{Job, Linker, Tools};
use device::Gpu;
use harness::Harness;

pub struct Settings {
    /// Counted among CUDA's devices, or among those of all OpenCL platforms.
    pub device: usize,
    pub python: PathBuf,
    /// For each process of a harness.
    pub timeout: Duration,
    pub max_memory: u64,
    /// Try only this way of running, rather than the best one that works.
    pub only: Option<Mode>,
}

pub struct Verifier {
    settings: Settings,
    tools: Tools,
    gpu: Gpu,
}

/// The harnesses of one finding, built to be run later or elsewhere. This is a stored format.
#[derive(Serialize, Deserialize)]
pub struct Emitted {
    question: Question,
    /// Best first. One that could not be built has the reason.
    harnesses: Vec<(Mode, Result<Harness, String>)>,
    seconds: f64,
}

impl Emitted {
    /// Why nothing could be built, if so.
    pub fn failure(&self) -> Option<String> {
        let reasons = self.harnesses.iter().map(|(_, harness)| harness.as_ref().err().cloned());
        reasons.collect::<Option<Vec<_>>>().map(|reasons| reasons.join("; "))
    }
}

impl Verifier {
    /// `scratch` is a private folder for what all harnesses share.
    pub fn new(settings: Settings, scratch: &Path) -> Verifier {
        Verifier { tools: Tools::find(scratch), gpu: Gpu::new(settings.device), settings }
    }

    /// Builds harnesses under `folder`, each only if the one before did not settle the question, and runs them.
    pub fn verify(&self, project: &Project, subject: &Subject, folder: &Path) -> Outcome {
        let started = Instant::now();
        let mut outcome = match Question::new(project, subject) {
            Ok(question) => self.settle(&question, self.modes(&question), |mode| {
                let folder = folder.join(mode.name());
                let job = self.job(project, subject, &question, &folder, false);
                let (harness, linker) = build(&job, mode)?;
                let linker = linker.map(RefCell::new);
                let add = |symbol: &str| linker.as_ref().is_some_and(|it| it.borrow_mut().add(symbol));
                let mut outcome = self.judge(&question, &harness, mode, &folder, &add);
                if let Some(linker) = linker.filter(|_| outcome.evidence.mode.is_some()) {
                    outcome.evidence.assumptions.extend(linker.borrow().assumptions());
                }
                Ok(outcome)
            }),
            Err(reason) => Outcome::not_run(reason),
        };
        outcome.evidence.seconds = seconds(started, 0.0);
        outcome
    }

    /// Builds every harness under `folder`, and runs none.
    pub fn emit(&self, project: &Project, subject: &Subject, folder: &Path) -> Result<Emitted, String> {
        let started = Instant::now();
        let question = Question::new(project, subject)?;
        let emit = |mode: Mode| {
            let folder = folder.join(mode.name());
            let job = self.job(project, subject, &question, &folder, true);
            let (mut harness, linker) = build(&job, mode)?;
            if let Some(linker) = linker {
                harness.assumptions.extend(linker.assumptions());
                linker.finish();
            }
            Ok(harness)
        };
        let harnesses = self.modes(&question).into_iter().map(|mode| (mode, emit(mode))).collect();
        Ok(Emitted { question, harnesses, seconds: seconds(started, 0.0) })
    }

    pub fn run_emitted(&self, emitted: &Emitted, folder: &Path) -> Outcome {
        let started = Instant::now();
        let Emitted { question, harnesses, .. } = emitted;
        let modes =
            harnesses.iter().map(|&(mode, _)| mode).filter(|&it| self.settings.only.is_none_or(|only| only == it));
        let mut outcome = self.settle(question, modes.collect(), |mode| {
            let (_, harness) = harnesses.iter().find(|it| it.0 == mode).ok_or("it was not built")?;
            Ok(self.judge(question, harness.as_ref()?, mode, &folder.join(mode.name()), &|_| false))
        });
        outcome.evidence.seconds = seconds(started, emitted.seconds);
        outcome
    }

    /// Names the CUDA device and measures what each lost handle costs on it. Call it while no harness runs.
    pub fn price(&self, outcome: &mut Outcome) {
        self.gpu.price(&mut outcome.evidence);
    }

    /// Points a program at the chosen device.
    pub fn choose_device(&self, command: &mut std::process::Command) {
        self.gpu.choose(command);
    }

    fn modes(&self, question: &Question) -> Vec<Mode> {
        let possible = |mode: &Mode| *mode == Mode::Function || question.can_slice;
        match self.settings.only {
            Some(mode) => vec![mode],
            None => [Mode::Function, Mode::Slice].into_iter().filter(possible).collect(),
        }
    }

    fn job<'j, 'a>(
        &'j self,
        project: &'j Project<'a>,
        subject: &'j Subject,
        question: &'j Question,
        folder: &'j Path,
        portable: bool,
    ) -> Job<'j, 'a> {
        let architecture = (question.backend == Backend::Cuda && !portable).then(|| self.gpu.architecture()).flatten();
        Job { project, subject, question, tools: &self.tools, folder, portable, architecture }
    }

    fn judge(&self, question: &Question, harness: &Harness, mode: Mode, folder: &Path, add: run::Add) -> Outcome {
        let runner = run::Runner { verifier: self, harness, folder, question, add, linking: Cell::default() };
        judge::harness(question, &runner, mode)
    }

    /// Tries each mode in turn, until one gives a verdict.
    fn settle(
        &self,
        question: &Question,
        modes: Vec<Mode>,
        attempt: impl Fn(Mode) -> Result<Outcome, String>,
    ) -> Outcome {
        if question.backend == Backend::Cuda
            && let Err(reason) = self.gpu.total_memory()
        {
            return Outcome::not_run(reason);
        }
        let mut tried: Vec<(Mode, Outcome)> = Vec::new();
        for mode in modes {
            let outcome = attempt(mode).unwrap_or_else(Outcome::not_run);
            let settled = outcome.verdict != Verdict::Inconclusive;
            tried.push((mode, outcome));
            if settled {
                break;
            }
        }
        Outcome::best(tried)
    }
}

fn build<'j, 'a>(job: &'j Job<'j, 'a>, mode: Mode) -> Result<(Harness, Option<Linker<'j, 'a>>), String> {
    std::fs::create_dir_all(job.folder).map_err(|error| format!("cannot make {}: {error}", job.folder.display()))?;
    match mode {
        Mode::Slice if job.question.can_slice => slice::build(job).map(|harness| (harness, None)),
        Mode::Slice if job.question.is_mapping => Err("a slice does not count OpenCL mappings".into()),
        Mode::Slice => Err("slices are made only of C-family code, for rules about one function's paths".into()),
        Mode::Function | Mode::Program => driver::build(job),
    }
}

fn seconds(started: Instant, earlier: f64) -> f64 {
    ((earlier + started.elapsed().as_secs_f64()) * 100.0).round() / 100.0
}
