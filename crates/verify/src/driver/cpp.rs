//! Drivers for C, C++ and CUDA. They include the user's file, so they reach its private and static functions.

use gpulint_ir::{Function, FunctionId, FunctionKind, Name, RecordId, Span};

use super::{assumptions, cleanups, entry, starts_threads};
use crate::build::{Job, Native};
use crate::code::Project;
use crate::harness::{Harness, Kind, Trial, driver_trials};
use crate::question::{Backend, Experiment, THREADS};

const POOL_CALLS: &[&str] = &[
    "cudaMemGetInfo",
    "cudaGetDeviceProperties",
    "cudaGetDeviceProperties_v2",
    "cudaMallocHost",
    "cudaHostAlloc",
    "cudaFreeHost",
];
#[rustfmt::skip]
const EXIT_CALLS: &[&str] = &[
    "cudaFree", "cudaFreeAsync", "cudaFreeHost", "cudaFreeArray", "cudaHostUnregister", "cudaStreamDestroy",
    "cudaEventDestroy", "cudaGraphDestroy", "cudaGraphExecDestroy", "cudaStreamSynchronize",
];

pub(super) fn build(job: &Job) -> Result<Harness, String> {
    let (project, experiment) = (job.project, job.question.experiment);
    let (file, round, drive, trials, assumptions) = if experiment == Experiment::Copy {
        let record = project.record_at(job.subject.span).ok_or("no type is declared on that line")?;
        let new = construction(project, record, None);
        let drive = format!("gpulint::start_device();\n  delete {new};\n  gpulint::census(\"control\");\n  once();");
        let defined = project.program.members(record).into_iter().map(|id| id.file).max_by_key(|&it| it != record.file);
        let assumed = vec!["an object is built with made-up arguments and copied".into()];
        let round = format!("gpulint::copy_and_destroy({new});");
        (defined.unwrap_or(record.file), round, drive, vec![Trial::plain(0)], assumed)
    } else {
        let entry = entry(job)?;
        let cleanups = cleanups(job, entry);
        let trials = driver_trials(job, entry);
        (entry.file, round(job, entry, &cleanups)?, drive(job, entry), trials, assumptions(job, entry, &cleanups))
    };
    let (wraps, wrapped) = match experiment {
        Experiment::HostPool => ("HOST_POOL", POOL_CALLS),
        Experiment::AtExit => ("AT_EXIT", EXIT_CALLS),
        Experiment::Race => ("RACE", &["clGetDeviceIDs"][..]),
        _ => ("", &[][..]),
    };
    let wraps = if wrapped.is_empty() {
        String::new()
    } else {
        format!("#define GPULINT_{wraps}\n#include \"gpulint_wraps.h\"\n")
    };
    let path = project.root.join(project.program.path(file));
    let path =
        path.to_str().filter(|path| !path.contains(['"', '\n'])).ok_or("its path cannot be written in an #include")?;
    let code = format!(
        "// {}\n#include \"{path}\"\n\n{}#include \"gpulint_values.h\"\n{wraps}\n\
         static void once() {{\n  {round}\n}}\n\nvoid gpulint_drive() {{\n  {drive}\n}}\n",
        job.title(),
        backend_switch(job.question.backend),
    );
    Native { source: Some(file), wrapped, static_runtime: experiment == Experiment::AtExit }.build(job, &code)?;
    Ok(Harness { kind: Kind::Native, trials, assumptions })
}

pub(crate) fn backend_switch(backend: Backend) -> &'static str {
    match backend {
        Backend::Cuda => "#define GPULINT_CUDA\n",
        Backend::Opencl => "#define GPULINT_OPENCL\n",
        Backend::Ucx => "#define GPULINT_UCX\n",
    }
}

/// The statement that repeats `once`.
pub(crate) fn repeat(experiment: Experiment, round: &str) -> String {
    let owners = if experiment.outlasts_owners() { "kOwnedNow" } else { "kOwnedOnce" };
    format!("gpulint::repeat({round}, {}, gpulint::{owners});", experiment.rounds())
}

pub(crate) const SAY_LAST_ERROR: &str = "gpulint::say(\"last-error\", \"%d\", cudaPeekAtLastError());";

fn drive(job: &Job, entry: FunctionId) -> String {
    let experiment = job.question.experiment;
    let steps = match experiment {
        // Starting the device would be the first listing, and end the race.
        Experiment::Race if starts_threads(job, entry) => return "once();\n  gpulint::start_device();".into(),
        Experiment::Race => return "gpulint::on_threads(8, once);\n  gpulint::start_device();".into(),
        Experiment::Message => {
            return format!(
                "gpulint::feed_messages = true;\n  gpulint::start_device();\n  {}",
                repeat(experiment, "once")
            );
        }
        Experiment::Threads => repeat(experiment, &format!("[] {{ gpulint::on_threads({THREADS}, once); }}")),
        Experiment::Cache => format!("gpulint::fresh_keys = true;\n  {}", repeat(experiment, "once")),
        Experiment::Overwrite => format!("gpulint::same_objects = true;\n  {}", repeat(experiment, "once")),
        Experiment::LazyInit => "if (gpulint::variant) gpulint::on_threads(8, once);\n  \
                                 else for (int i = 0; i < 8; ++i) once();"
            .into(),
        Experiment::OutlivesThread => "once();\n  gpulint::census(\"control\");\n  \
                                       while (++gpulint::round_number < 4) once();"
            .into(),
        Experiment::HostPool => "gpulint::throws(once);".into(),
        _ => repeat(experiment, "once"),
    };
    format!("gpulint::start_device();\n  {steps}")
}

/// The body of `once`.
fn round(job: &Job, entry: FunctionId, cleanups: &[FunctionId]) -> Result<String, String> {
    let (project, experiment) = (job.project, job.question.experiment);
    let function = project.function(entry);
    if function.is_test {
        return Err("it is a test, which needs its framework; try `gpulint verify -- COMMAND`".into());
    }
    let has_object = function.kind != FunctionKind::Free;
    let record = project.record_of(entry).filter(|_| has_object);
    if has_object && record.is_none() {
        return Err("its class is not in sight".into());
    }
    let constructs = function.kind == FunctionKind::Constructor;
    let new = record.map(|record| construction(project, record, Some(entry).filter(|_| constructs)));
    let mut lines = vec!["gpulint::start_round();".to_owned()];
    let keep = |call: String| format!("gpulint::keep_result([&]() -> decltype(auto) {{ return {call}; }});");
    match (experiment, new) {
        (Experiment::OutlivesThread, Some(new)) if constructs => {
            lines.push(format!("static decltype({new}) made;\n  auto make = [] {{ made = {new}; }};"));
            lines.push(
                "if (gpulint::round_number) gpulint::on_threads(1, make);\n  else make();\n  delete made;".into(),
            );
        }
        (Experiment::OutlivesThread, new) => {
            lines.extend(new.map(|new| format!("auto* object = {new};")));
            lines.push(format!(
                "gpulint::drop_result(gpulint::round_number, [&] {{ return {}; }});",
                call(project, entry)
            ));
            lines.extend(record.map(|_| "delete object;".to_owned()));
        }
        (_, Some(new)) if experiment == Experiment::Field || function.kind == FunctionKind::Destructor => {
            lines.push(format!("auto* object = {new};"));
            let methods = std::iter::once(&entry).chain(cleanups).filter(|&&id| match project.function(id).kind {
                FunctionKind::Method => project.record_of(id) == record,
                kind => kind == FunctionKind::Free,
            });
            lines.extend(methods.map(|&id| format!("{};", call(project, id))));
            lines.push("delete object;\n  gpulint::drop_kept();".into());
        }
        (Experiment::Field, None) => {
            // Other files' functions may have no declaration here.
            if cleanups.iter().any(|&id| project.function(id).kind != FunctionKind::Free) {
                return Err("its clean-up belongs to an object that the driver does not have".into());
            }
            lines.extend(std::iter::once(&entry).chain(cleanups).map(|&id| format!("{};", call(project, id))));
            lines.push("gpulint::drop_kept();".into());
        }
        (_, Some(new)) if constructs => lines.push(format!("gpulint::keep({new});")),
        (_, new) => {
            lines.extend(new.map(|new| format!("static auto* object = {new};")));
            // What a cache or a thread's storage hands out is only lent.
            let lent = matches!(experiment, Experiment::Threads | Experiment::Cache);
            lines.push(if lent { format!("(void){};", call(project, entry)) } else { keep(call(project, entry)) });
        }
    }
    if experiment == Experiment::StaleError {
        lines.push(SAY_LAST_ERROR.into());
    }
    Ok(lines.join("\n  "))
}

fn call(project: &Project, id: FunctionId) -> String {
    let function = project.function(id);
    let name = match function.kind {
        // Qualified, so that the harness's own functions are not found through the arguments.
        FunctionKind::Free => format!("::{}", qualified(&function.scope, function.name)),
        _ => format!("object->{}", function.name),
    };
    // The first `template` of a member defined outside its class template is the class's.
    let outside = function.record.is_some_and(|name| {
        project.program.snippet(Span { end: function.name_span.start, ..function.span }).contains(&format!("{name}<"))
    });
    let types = if outside { String::new() } else { template_arguments(project, function.span, function.name_span) };
    format!("{name}{types}({})", arguments(function, ""))
}

/// `new T(…)`, by the given constructor or else the simplest.
fn construction(project: &Project, id: RecordId, constructor: Option<FunctionId>) -> String {
    let record = project.program.record(id);
    let name = qualified(&record.scope, record.name) + &template_arguments(project, record.span, record.name_span);
    let members = project.program.members(id).into_iter().map(|id| project.function(id));
    let constructors = members.filter(|function| {
        function.kind == FunctionKind::Constructor
            && function.name == record.name
            && function.params.iter().all(|param| param.ty.base_name() != record.name.as_str())
            // A default member initialiser is listed as a constructor too.
            && project.program.snippet(function.name_span).ends_with(record.name.as_str())
    });
    let simplest = constructors.min_by_key(|function| function.params.len());
    let chosen = constructor.map(|id| project.function(id)).filter(|it| !it.params.is_empty()).or(simplest);
    format!("new {name}({})", chosen.map(|function| arguments(function, &name)).unwrap_or_default())
}

fn qualified(scope: &[Name], name: Name) -> String {
    let parts: Vec<_> = scope.iter().chain([&name]).map(Name::as_str).filter(|part| !part.is_empty()).collect();
    parts.join("::")
}

fn arguments(function: &Function, never: &str) -> String {
    let needed = function.params.iter().filter(|param| !param.has_default);
    let any = |param: &gpulint_ir::Param| {
        let hint = format!("{} {}", param.ty.name, param.name);
        format!("gpulint::Any<{never}>{{\"{}\"}}", hint.escape_default())
    };
    needed.map(any).collect::<Vec<_>>().join(", ")
}

/// `<float, 1>` for what is declared `template <class T, int N>`.
fn template_arguments(project: &Project, whole: Span, name: Span) -> String {
    let before = &project.program.text(whole.file)[..name.start as usize];
    let head = before.rsplit([';', '{', '}']).next().unwrap_or_default();
    let code: Vec<_> = head.lines().filter(|line| !line.trim_start().starts_with(['/', '*', '#'])).collect();
    let code = code.join(" ");
    let list = code.rsplit_once("template").and_then(|(_, rest)| rest.trim_start().strip_prefix('<')?.split_once('>'));
    let Some((list, _)) = list.filter(|(list, _)| !list.trim().is_empty()) else { return String::new() };
    let value = |parameter: &str| match parameter.split_whitespace().next() {
        Some("class" | "typename") => "float",
        _ => "1",
    };
    let values: Vec<_> = list.split(',').take_while(|parameter| !parameter.contains('=')).map(value).collect();
    format!("<{}>", values.join(", "))
}
