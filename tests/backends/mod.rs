//! Runs groups of tests that each need a back end: PoCL or UCX anywhere, or CUDA where there is a GPU.
//!
//! A test whose back end is missing is listed as ignored, with the reason. `GPULINT_REQUIRE`, a list of groups such as
//! `opencl,ucx`, turns that into a failure.

use std::env;
use std::process::Command;

use libtest_mimic::{Arguments, Trial};

pub(crate) type Tests = &'static [(&'static str, fn())];

/// Lists test functions with their names.
macro_rules! tests {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), $name)),*] };
}
pub(crate) use tests;

pub(crate) fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

pub(crate) fn trials(group: &str, tests: Tests) -> Vec<Trial> {
    tests.iter().map(|&(name, test)| trial(format!("{group}::{name}"), test)).collect()
}

/// Each group has a name, its tests, and the reason if they cannot run here.
pub(crate) fn run(groups: impl IntoIterator<Item = (&'static str, Vec<Trial>, Result<(), String>)>) -> ! {
    let (arguments, required) = (Arguments::from_args(), env::var("GPULINT_REQUIRE").unwrap_or_default());
    let mut trials = Vec::new();
    for (group, tests, available) in groups {
        let is_missing = available.is_err();
        if let Err(reason) = available {
            eprintln!("SKIPPED: {} {group} tests, because {reason}", tests.len());
            if required.split(',').any(|name| name == group) {
                trials.push(Trial::test(format!("{group}::is_available"), move || Err(reason.into())));
            }
        }
        trials.extend(tests.into_iter().map(|test| test.with_ignored_flag(is_missing)));
    }
    libtest_mimic::run(&arguments, trials).exit()
}

/// The binary that `GPULINT` names, or else the one that Cargo built.
pub(crate) fn gpulint() -> Command {
    Command::new(env::var_os("GPULINT").unwrap_or(env!("CARGO_BIN_EXE_gpulint").into()))
}

pub(crate) fn linux() -> Result<(), String> {
    if cfg!(all(target_os = "linux", target_env = "gnu")) { Ok(()) } else { Err("tracing needs Linux".into()) }
}

/// Whether a command runs and succeeds, or else `reason`.
pub(crate) fn probe(words: &[&str], reason: &str) -> Result<(), String> {
    linux()?;
    let succeeds = Command::new(words[0]).args(&words[1..]).output().is_ok_and(|output| output.status.success());
    if succeeds { Ok(()) } else { Err(reason.into()) }
}

pub(crate) fn gpu() -> Result<(), String> {
    probe(&["nvidia-smi", "-L"], "there is no NVIDIA GPU")
}

pub(crate) fn cuda() -> Result<(), String> {
    gpu().and_then(|()| probe(&["nvcc", "--version"], "nvcc is not on the PATH"))
}

pub(crate) fn cargo() -> Result<(), String> {
    probe(&["cargo", "-V"], "cargo is not on the PATH")
}
