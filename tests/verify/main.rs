//! `gpulint verify` on real back ends: PoCL and UCX anywhere, and CUDA where there is a GPU.
//!
//! A test whose back end is missing is listed as ignored, with the reason. `GPULINT_REQUIRE`, a list such as
//! `opencl,ucx`, turns that into a failure.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod command;
mod experiments;
mod support;
mod twins;

use libtest_mimic::{Arguments, Trial};

type Tests = &'static [(&'static str, fn())];

/// Lists test functions with their names.
#[macro_export]
macro_rules! tests {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), $name)),*] };
}

fn main() {
    let required = std::env::var("GPULINT_REQUIRE").unwrap_or_default();
    let groups: [(&str, Vec<Tests>); 5] = [
        ("command", vec![command::ANYWHERE]),
        ("opencl", vec![command::ON_OPENCL, experiments::ON_OPENCL]),
        ("ucx", vec![]),
        ("cuda", vec![experiments::ON_CUDA]),
        ("cuda-python", vec![experiments::IN_PYTHON]),
    ];
    let mut trials = Vec::new();
    for (group, lists) in groups.into_iter().chain(["cudarc", "dpctl", "ocl"].map(|group| (group, vec![]))) {
        let trial = |&(name, test): &(&str, fn())| support::trial(format!("{group}::{name}"), test);
        let tests: Vec<Trial> = lists.into_iter().flatten().map(trial).chain(twins::trials(group)).collect();
        let available = support::available(group);
        if let Err(reason) = available.clone() {
            eprintln!("SKIPPED: {} {group} tests, because {reason}", tests.len());
            if required.split(',').any(|name| name == group) {
                trials.push(Trial::test(format!("{group}::is_available"), move || Err(reason.into())));
            }
        }
        trials.extend(tests.into_iter().map(|test| test.with_ignored_flag(available.is_err())));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
