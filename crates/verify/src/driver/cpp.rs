//! Drivers for C, C++ and CUDA. They include the user's file, so they reach its private and static functions.

mod probes;
mod sites;
mod spelling;
mod tests;
pub(crate) mod write;

use gpulint_analysis::CallSite;
use gpulint_ir::{Condition, End, FileId, FunctionId, Name};

use super::life::{Life, with_callees};
use super::{assumptions, entry};
use crate::build::{Compiler, Job, Linker};
use crate::code::releases;
use crate::harness::{Harness, Kind, Trial};
use crate::question::Experiment;
use spelling::Spelling;
use write::{copier, driver};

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

pub(super) fn build<'j, 'a>(job: &'j Job<'j, 'a>) -> Result<(Harness, Linker<'j, 'a>), String> {
    let (project, program, experiment) = (job.project, job.project.program, job.question.experiment);
    let mut harness = Harness::new(Kind::Native, vec![Trial::plain(0)], Vec::new());
    let usual = Spelling { project, types: None, exact: false, constructs: true };
    let (file, record, life) = if experiment == Experiment::Copy {
        let record = project.record_at(job.subject.span).ok_or("no type is declared on that line")?;
        let defined = program.members(record).into_iter().map(|id| id.file).max_by_key(|&it| it != record.file);
        harness.assumptions.push("an object is built with made-up arguments and copied".into());
        (defined.unwrap_or(record.file), Some(record), None)
    } else {
        let own = entry(job)?;
        let is_typed = |&id: &FunctionId| !project.function(id).is_test && !usual.needs_callers_types(id);
        let outer = || outer_calls(job, own).find(|id| is_typed(id) || tests::statement(project, *id).is_some());
        let entry = usual.needs_callers_types(own).then(outer).flatten().unwrap_or(own);
        let mut life = Life::of(job, entry);
        let is_beside = |id: &FunctionId| id.file == entry.file && project.function(*id).is_test && *id != entry;
        let test = outer_calls(job, entry).filter(is_beside).find(|&id| tests::statement(project, id).is_some());
        life.callers.splice(0..0, test);
        harness.assumptions = assumptions(job, entry);
        life.describe(job, entry, &mut harness);
        harness.sites = sites::of(project, entry).into_iter().map(|site| site.place).collect();
        (entry.file, project.record_of(entry), Some((entry, life)))
    };
    let (wraps, wrapped) = match experiment {
        Experiment::HostPool => ("HOST_POOL", POOL_CALLS),
        Experiment::AtExit => ("AT_EXIT", EXIT_CALLS),
        Experiment::Race => ("RACE", &["clGetDeviceIDs"][..]),
        _ => ("", &[][..]),
    };
    let mut drivers: Vec<String> = Vec::new();
    let mut is_template = false;
    let with_types = |types| Spelling { types: Some(types), ..usual };
    let unbuilt = Some(Spelling { constructs: false, ..usual }).filter(|_| experiment.needs_no_constructor());
    for spelling in
        [usual, Spelling { exact: true, ..usual }, with_types("float"), with_types("int")].into_iter().chain(unbuilt)
    {
        let body = match (&life, record) {
            (Some((entry, life)), _) => driver(job, &spelling, *entry, life)?,
            (None, record) => {
                record.map(|record| copier(job, &spelling.construction(record, None))).unwrap_or_default()
            }
        };
        let wraps = format!("#define GPULINT_{wraps}\n#include \"gpulint_wraps.h\"\n");
        let code = body + if wrapped.is_empty() { "" } else { &wraps };
        if !drivers.contains(&code) {
            is_template |= spelling.types.is_some();
            drivers.push(code);
        }
    }

    let called = life.iter().flat_map(|(entry, life)| life.callers.iter().chain([entry]));
    let test = called.copied().find(|&id| project.function(id).is_test);
    let selection = test.and_then(|id| tests::selection(project, id)).unwrap_or_default();
    let mut first_reason = None;
    for source in sources(job, file) {
        let mut compiler = Compiler::new(job)?;
        compiler.needed.push(job.subject.span);
        record.into_iter().for_each(|record| probes::open_class(job, &mut compiler, record));
        probes::drop_other_tests(job, &mut compiler, file, test);
        let function = project.function_at(job.subject.span).filter(|_| experiment.follows_paths());
        harness.map = function.and_then(|id| probes::insert(job, &mut compiler, id));
        if let Some((map, (_, life))) = harness.map.as_mut().zip(life.as_ref()) {
            map.ordered = life.ordered.iter().map(Name::to_string).collect();
        }
        let path = program.path(source);
        if path.contains(['"', '\n']) {
            return Err("its path cannot be written in an #include".into());
        }
        // The project's other C files are compiled as C.
        let include = format!("#include \"source/{path}\"\n");
        let include = if path.ends_with(".c") {
            format!("{}extern \"C\" {{\n{include}}}\n", compiler.toolkit_includes(source))
        } else {
            include
        };
        for driver in &drivers {
            match compiler.compile(source, Some(&format!("// {}\n{selection}{include}\n{driver}", job.title()))) {
                Ok(object) => {
                    describe_build(job, &compiler, life.as_ref(), &mut harness);
                    return Ok((harness, Linker::driver(compiler, source, object, wrapped)?));
                }
                Err(reason) => {
                    // Another spelling mends only the call, and what depends on a template's arguments.
                    let is_final = !reason.contains("driver.cpp") && !reason.contains("gpulint_") && !is_template;
                    first_reason.get_or_insert(reason);
                    if is_final || compiler.is_out_of_time() {
                        break;
                    }
                }
            }
        }
        let is_late = compiler.is_out_of_time();
        compiler.overlay.finish();
        if is_late {
            break;
        }
    }
    Err(first_reason.unwrap_or_default())
}

/// The callers, at any depth, in files that include a function. One may run in its place if the finding is of one call.
fn outer_calls<'j>(job: &'j Job, id: FunctionId) -> impl Iterator<Item = FunctionId> + 'j {
    let is_of_one_call = job.subject.flagged && job.question.experiment.needs_no_constructor();
    let callers = if is_of_one_call { job.project.with_callers(id) } else { Vec::new() };
    callers.into_iter().skip(1).filter(move |it| job.project.program.includes(it.file, id.file))
}

/// The files to include for the code in `file`, best first.
fn sources(job: &Job, file: FileId) -> Vec<FileId> {
    let (project, program) = (job.project, job.project.program);
    // A file of templates is included by its header, which must come first.
    let own_header = program.includers(file).into_iter().filter(|&it| it != file && program.includes(file, it));
    let own_header = own_header.filter(|_| project.is_source(file)).max_by_key(|&it| project.nearness(it, file));
    // A header may need what its includer puts before it.
    own_header.into_iter().chain([file]).chain(project.including_sources(file).first().copied()).collect()
}

/// Notes what a build on guesses cannot settle.
fn describe_build(job: &Job, compiler: &Compiler, life: Option<&(FunctionId, Life)>, harness: &mut Harness) {
    let has_parameters = life.is_some_and(|(entry, _)| !job.project.function(*entry).params.is_empty());
    harness.trials.extend(has_parameters.then(|| Trial::plain(1)));
    let Some((entry, life)) = life else { return };
    let mut functions =
        [*entry].into_iter().chain(life.clean_ups.iter().copied()).flat_map(|id| with_callees(job.project, id));
    // The file of a callee is compiled later, and may lack a header too.
    let is_guess = |id: FunctionId| {
        !compiler.guessed.is_empty()
            || !compiler.missing_headers.is_empty()
            || compiler.guesses_folders && !job.project.program.includes(entry.file, id.file)
    };
    if let Some(id) = functions.find(|&id| is_guess(id) && has_configured_release(job, id, compiler)) {
        let name = job.project.function(id).name;
        harness.caveat =
            Some(format!("a release in `{name}` depends on macros that a build sets; add a compile_commands.json"));
    }
}

/// Whether one side of an `#if` releases something that the other side does not.
fn has_configured_release(job: &Job, id: FunctionId, compiler: &Compiler) -> bool {
    let (project, body) = (job.project, job.project.program.body(id));
    let calls = project.calls(id);
    let is_own = |call: &&CallSite| project.program.snippet(call.span).contains(&job.subject.symbol);
    let releasing =
        calls.iter().filter(is_own).filter_map(|call| Some((call.block, project.find_through(call, &releases)?)));
    let blocks: Vec<_> =
        releasing.filter(|(_, it)| crate::backend::backend_of(it.name).is_some()).map(|(block, _)| block).collect();
    let reaches_release = |from: usize| {
        let seen = crate::map::reachable(body, from);
        blocks.iter().filter(|block| seen.contains(block)).count()
    };
    body.blocks.iter().any(|block| match &block.end {
        End::Branch { condition, then, otherwise, .. } => {
            let is_open =
                |text: &str| !compiler.guessed.iter().any(|it| text.contains(it.split('=').next().unwrap_or(it)));
            matches!(&**condition, Condition::Configured(text) if is_open(text))
                && reaches_release(*then) != reaches_release(*otherwise)
        }
        _ => false,
    })
}
