//! Tracing, on the systems that have it.

mod caches;
mod census;
mod children;
mod cupti;
mod errors;
mod launch;
mod places;
mod records;
mod sites;
mod states;
mod symbols;
mod timeline;
mod totals;
mod tree;
mod watch;

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::process::Command;

use gpulint_tracer::tables;

use self::errors::Errors;
use self::sites::Sites;
use self::symbols::Symbols;
use crate::{Error, Fault, Options, Trace};

pub(crate) fn run(mut command: Command, options: &Options) -> Result<Trace, Error> {
    let folder = launch::prepare(&mut command, options)?;
    let run = watch::run(command, folder.path(), options)?;
    judge(folder.path(), run, &options.faults)
}

pub(crate) fn read(folder: &Path) -> Result<Trace, Error> {
    judge(folder, watch::ended(folder), &[])
}

fn judge(folder: &Path, run: watch::Run, faults: &[Fault]) -> Result<Trace, Error> {
    let processes = records::read_all(folder).map_err(failed_to("read the tracer's records"))?;
    let (mut symbols, mut sites, mut errors) = (Symbols::default(), Sites::default(), Errors::default());
    let mut censuses = Vec::new();
    for process in &processes {
        let located: Vec<_> = process.stacks.iter().map(|stack| places::locate(stack, &mut symbols)).collect();
        sites.add(process, &located);
        errors.add(process, &located);
        censuses.extend(census::read(process, &located));
    }
    let totals = totals::add_up(&processes, &run.timeline, run.duration);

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
    for fault in faults {
        if problems.is_empty()
            && !errors.failures.values().any(|failure| failure.forced > 0 && failure.api == fault.api)
        {
            warnings.push(format!("no failure was forced for {fault}: that call was never made, or cannot fail"));
        }
    }
    let unhooked: BTreeSet<_> = processes.iter().flat_map(caches::unhooked).collect();
    warnings.extend(unhooked);
    let missed_a_process = !run.missed.is_empty();
    warnings.extend(run.missed);
    let (calls, failures) = errors.failures.into_values().partition(|failure| failure.code == 0);
    Ok(Trace {
        ending: run.ending,
        stopped: run.stopped,
        duration: run.duration,
        backends,
        sites: sites.finish(&run.timeline, run.duration),
        peak: totals.peak,
        timeline: totals.timeline,
        tensor_timeline: totals.tensor_timeline,
        misuses: errors.misuses.into_values().collect(),
        races: errors.races.into_values().collect(),
        queued: errors.queued.into_iter().collect(),
        failures,
        stale_errors: errors.stale.into_values().collect(),
        calls,
        censuses,
        problems,
        warnings,
        missed_a_process,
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
