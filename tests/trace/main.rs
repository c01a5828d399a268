//! `gpulint trace` on real back ends: PoCL and UCX anywhere, and CUDA where there is a GPU.
//!
//! A test whose back end is missing is listed as ignored, with the reason. `GPULINT_REQUIRE`, a list such as
//! `opencl,ucx`, turns that into a failure.
#![allow(clippy::unwrap_used, clippy::print_stderr)]

mod command;
mod cuda;
mod opencl;
mod support;
mod ucx;

use libtest_mimic::{Arguments, Trial};

type Tests = &'static [(&'static str, fn())];

/// Lists test functions with their names.
#[macro_export]
macro_rules! tests {
    ($($name:ident),* $(,)?) => { &[$((stringify!($name), $name)),*] };
}

fn main() {
    let arguments = Arguments::from_args();
    let required = std::env::var("GPULINT_REQUIRE").unwrap_or_default();
    let groups: [(&str, Tests, Result<(), String>); 6] = [
        ("command", command::TESTS, support::linux()),
        ("opencl", opencl::TESTS, opencl::available()),
        ("ucx", ucx::TESTS, ucx::available()),
        ("cuda", cuda::TESTS, cuda::available()),
        ("cuda-python", cuda::PYTHON_TESTS, cuda::python_available()),
        ("cudarc", cuda::RUST_TESTS, cuda::rust_available()),
    ];
    let mut trials = Vec::new();
    for (group, tests, available) in groups {
        if let Err(reason) = &available {
            eprintln!("SKIPPED: {} {group} tests, because {reason}", tests.len());
            if required.split(',').any(|name| name == group) {
                let reason = reason.clone();
                trials.push(Trial::test(format!("{group}::is_available"), move || Err(reason.into())));
            }
        }
        trials.extend(tests.iter().map(|&(name, test)| {
            let run = move || {
                test();
                Ok(())
            };
            Trial::test(format!("{group}::{name}"), run).with_ignored_flag(available.is_err())
        }));
    }
    libtest_mimic::run(&arguments, trials).exit();
}
