//! Tracing, on the systems that have it.

mod census;
mod cupti;
mod growth;
mod launch;
mod places;
mod records;
mod sites;
mod symbols;
mod timeline;
mod tree;
mod watch;

use std::io;
use std::path::Path;
use std::process::Command;

use gpulint_tracer::tables;

use crate::{Error, Options, Trace};

pub(crate) fn run(mut command: Command, options: &Options) -> Result<Trace, Error> {
    let folder = launch::prepare(&mut command, options)?;
    let folder = folder.path();
    let run = watch::run(command, folder, options)?;
    let processes = records::read_all(folder).map_err(failed_to("read the tracer's records"))?;
    let found = sites::gather(&processes, &run.timeline, run.duration);

    let notes = |what: &str| {
        let mut texts: Vec<_> = processes.iter().flat_map(|process| process.notes(what)).map(String::from).collect();
        texts.sort();
        texts.dedup();
        texts
    };
    let (backends, mut problems, mut warnings) = (notes("attached"), notes("problem"), notes("warning"));
    if !folder.join(tables::INTACT).exists() {
        problems.push(format!(
            "the tracer could not write all its records in {}; free some space there, or set TMPDIR",
            folder.parent().unwrap_or(folder).display()
        ));
    } else if backends.is_empty() && problems.is_empty() {
        problems.push(why_nothing_was_traced(folder));
    }
    for fault in &options.faults {
        if problems.is_empty() && !found.failures.iter().any(|failure| failure.forced > 0 && failure.api == fault.api) {
            warnings.push(format!("no failure was forced for {fault}: that call was never made, or cannot fail"));
        }
    }
    if run.left_running {
        warnings.push("some of the program's processes are still running; the report covers them up to now".into());
    }
    let sites::Found { sites, failures, stale_errors, censuses } = found;
    let (calls, failures) = failures.into_iter().partition(|failure| failure.code == 0);
    let watch::Run { ending, stopped, duration, .. } = run;
    Ok(Trace {
        ending,
        stopped,
        duration,
        backends,
        sites,
        failures,
        stale_errors,
        calls,
        censuses,
        problems,
        warnings,
    })
}

fn why_nothing_was_traced(folder: &Path) -> String {
    if !folder.join(tables::LOADED).exists() {
        return "the tracer never loaded: the program is statically linked, setuid, or built for another C library or \
                processor"
            .into();
    }
    let has_driver = ["/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"].iter().any(|device| Path::new(device).exists());
    format!(
        "nothing was traced: no process that loaded the tracer got CUDA, OpenCL or UCX to start. {}A launcher that \
         clears the environment or enters a container hides the program, so run gpulint inside it",
        if has_driver { "" } else { "This machine has no NVIDIA driver. " }
    )
}

fn failed_to(doing: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
    |cause| Error::Io { doing: doing.into(), cause }
}
