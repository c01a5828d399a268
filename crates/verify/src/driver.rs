//! Function mode: a generated driver calls the real function, from the user's own file.

pub(crate) mod cpp;
mod life;
mod python;
mod rust;

use gpulint_analysis::Purpose;
use gpulint_ir::{FunctionId, FunctionKind, Language};

use crate::build::{Job, Linker};
use crate::harness::Harness;
use crate::question::Experiment;

/// A C-family harness comes with its linker, which can add the project's other files.
pub(crate) fn build<'j, 'a>(job: &'j Job<'j, 'a>) -> Result<(Harness, Option<Linker<'j, 'a>>), String> {
    match job.project.program.language(job.subject.span.file) {
        Language::C => cpp::build(job).map(|(harness, linker)| (harness, Some(linker))),
        Language::Python => python::build(job).map(|harness| (harness, None)),
        Language::Rust => rust::build(job).map(|harness| (harness, None)),
    }
}

/// The function for the driver to call. Where the cure may lie in a caller, it is a caller.
fn entry(job: &Job) -> Result<FunctionId, String> {
    let Job { project, subject, .. } = job;
    let own = subject.function(project)?;
    let callers = || project.with_callers(own).into_iter();
    let is_program = |id: &FunctionId| project.function(*id).name == "main" || project.function(*id).is_test;
    Ok(match job.question.experiment {
        Experiment::Cache => callers().rfind(|id| !is_program(id) && id.file == own.file),
        Experiment::Race => callers().find(|&id| starts_threads(job, id)),
        Experiment::OutlivesThread => {
            let keeper = subject.related.last().and_then(|&span| project.function_at(span));
            let constructor = callers().find(|&id| project.function(id).kind == FunctionKind::Constructor);
            keeper.or(constructor).or_else(|| callers().skip(1).find(|id| !is_program(id)))
        }
        _ => None,
    }
    .unwrap_or(own))
}

fn starts_threads(job: &Job, id: FunctionId) -> bool {
    let text = job.project.program.snippet(job.project.function(id).span);
    job.project.calls(id).iter().any(|call| call.purpose == Purpose::StartsThreads)
        || ["std::thread", "std::jthread", "omp parallel"].iter().any(|sign| text.contains(sign))
}

/// Whether the race may lie between one call and the next: the work is queued below the line, or a tensor recycled.
fn is_called_back_to_back(job: &Job) -> bool {
    let Job { project, subject, .. } = job;
    let is_python = project.program.language(subject.span.file) == Language::Python;
    let is_below =
        subject.related.first().is_some_and(|it| it.file == subject.span.file && it.start > subject.span.end);
    if subject.rule == "released-in-flight" { is_python } else { is_below }
}

/// What every driver assumes.
fn assumptions(job: &Job, entry: FunctionId) -> Vec<String> {
    let function = job.project.function(entry);
    let arguments = if function.params.is_empty() { "" } else { ", with made-up arguments" };
    let how = match job.question.experiment {
        Experiment::Race if !starts_threads(job, entry) => " by 8 threads at once",
        Experiment::LazyInit => " by 8 threads at once",
        Experiment::Threads | Experiment::OutlivesThread => " on threads that then exit",
        Experiment::Leak | Experiment::Field | Experiment::Overwrite | Experiment::Cache => " again and again",
        Experiment::InFlight if is_called_back_to_back(job) => " again with no wait between",
        _ => "",
    };
    vec![format!("`{}` is called{how}{arguments}", function.name)]
}

fn unsupported(job: &Job, language: &str) -> String {
    format!("`{}` has no experiment for {language}; try `gpulint verify -- COMMAND`", job.subject.rule)
}
