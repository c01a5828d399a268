//! Drivers for C, C++ and CUDA. They include the user's file, so they reach its private and static functions.

mod probes;
mod sites;
mod spelling;
mod tests;

use std::collections::BTreeMap;

use gpulint_analysis::CallSite;
use gpulint_ir::{Callee, Condition, End, FileId, FunctionId, FunctionKind, ItemId, Name};

use super::life::{Life, with_callees};
use super::{assumptions, entry, is_called_back_to_back, starts_threads};
use crate::build::{Compiler, Job, Linker, OPTIONAL};
use crate::code::releases;
use crate::harness::{Harness, Kind, Trial};
use crate::question::{Backend, Experiment, THREADS};
use spelling::{Spelling, qualified};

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
        releasing.filter(|(_, it)| crate::question::backend_of(it.name).is_some()).map(|(block, _)| block).collect();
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

fn copier(job: &Job, new: &str) -> String {
    format!(
        "{}#include \"gpulint_driver.h\"\n\nvoid gpulint_drive() {{\n  gpulint::start_device();\n  delete {new};\n  \
         gpulint::census(\"control\");\n  gpulint::copy_and_destroy({new});\n}}\n",
        backend_switch(job.question.backend)
    )
}

fn driver(job: &Job, spelling: &Spelling, entry: FunctionId, life: &Life) -> Result<String, String> {
    const MAX_FIELDS: usize = 200;
    let (project, function) = (job.project, job.project.function(entry));
    let is_word = |name: &Name| !name.starts_with("__") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let (mut head, mut list) = (String::new(), String::new());
    for (name, is_set) in life.fields.iter().filter(|(name, _)| is_word(name)).take(MAX_FIELDS) {
        // A name that the analysis took for a field may be a macro.
        let is_selector = life.selectors.contains(name);
        let define = format!("#define GPULINT_{name}_(F)");
        head += &format!("#ifdef {name}\n{define}\n#else\n{define} F({name}, {is_set}, {is_selector})\n#endif\n");
        list += &format!(" GPULINT_{name}_(F)");
    }
    head += &format!("#define GPULINT_FIELDS(F){list}\n");
    head.extend(life.clean_ups.iter().filter_map(|&id| header_of(job, id, entry.file)));
    // Its header has no guard to test.
    let includes_lt =
        |file| project.program.includes(entry.file, file) && project.program.text(file).contains("cublasLt.h");
    if project.program.text(entry.file).contains("cublasLtHandle_t") && project.files().any(includes_lt) {
        head += "#include <cublasLt.h>\n#define GPULINT_CUBLASLT\n";
    }

    let namespaces = function.scope.iter().filter(|name| !name.is_empty() && Some(**name) != function.record);
    let mut lines: Vec<_> = (1..=namespaces.clone().count())
        .map(|depth| namespaces.clone().take(depth).map(|name| format!("::{name}")).collect::<String>())
        .map(|path| format!("using namespace {path};  {OPTIONAL}"))
        .collect();
    lines.push("gpulint::start_round();".into());
    let cast =
        |(via, name, ty): &(Name, Name, Name)| format!("gpulint::points_to<{ty}>(\"{via}\", \"{name}\");  {OPTIONAL}");
    lines.extend(life.casts.iter().map(cast));
    for &name in &life.globals {
        let items = project.program.lookup(entry.file, &function.scope, name).into_iter();
        let mut globals = items
            .filter_map(|item| if let ItemId::Global(id) = item { Some(project.program.global(id)) } else { None });
        if let Some(global) = globals.find(|it| !it.ty.constant || it.ty.pointers > 0) {
            lines.push(format!(
                "gpulint::fill_global(::{}, \" {name}\");  {OPTIONAL}",
                qualified(&global.scope, global.name)
            ));
        }
    }
    let entry_point = |(pointer, api)| format!("gpulint::fill_entry_point({pointer}, {api});  {OPTIONAL}");
    lines.extend(entry_points(job, entry).into_iter().map(entry_point));
    lines.extend(round(job, spelling, entry, life)?);
    if job.question.experiment == Experiment::StaleError {
        lines.push(SAY_LAST_ERROR.into());
    }
    Ok(format!(
        "{head}{}#include \"gpulint_driver.h\"\n\nstatic void once() {{\n  {}\n}}\n\nvoid gpulint_drive() {{\n  {}\n}}\n",
        backend_switch(job.question.backend),
        lines.join("\n  "),
        drive(job, entry)
    ))
}

/// A line that includes the declaration of another file's function, if `from` lacks it.
fn header_of(job: &Job, id: FunctionId, from: FileId) -> Option<String> {
    let (project, program) = (job.project, job.project.program);
    let call = format!("{}(", project.function(id).name);
    let declares = |&file: &FileId| {
        program.includes(id.file, file) && !project.is_source(file) && program.text(file).contains(&call)
    };
    let headers: Vec<_> = project.files().filter(declares).collect();
    let is_needed = !program.includes(from, id.file) && !headers.iter().any(|&it| program.includes(from, it));
    let path = headers.first().map(|&it| program.path(it)).filter(|it| is_needed && !it.contains(['"', '\n']))?;
    let line = format!("#include \"source/{path}\"\n");
    Some(if program.path(id.file).ends_with(".c") { format!("extern \"C\" {{\n{line}}}\n") } else { line })
}

/// The pointers such as `pfn_cuMemCreate` that the function calls the driver through, each with its function.
fn entry_points<'a>(job: &Job<'_, 'a>, entry: FunctionId) -> BTreeMap<&'a str, &'a str> {
    let calls = with_callees(job.project, entry).into_iter().flat_map(|id| job.project.calls(id));
    let pointer = |call: CallSite<'a>| {
        let Callee::Named(name) = &call.written.callee else { return None };
        let api = &name.as_str()[name.find("_cu")? + 1..];
        let is_declared = job.tools.declared(Backend::Cuda).contains(api);
        (is_declared && call.callees.is_empty() && !api.starts_with("cuda")).then(|| (name.as_str(), api))
    };
    calls.filter(|_| job.question.backend == Backend::Cuda).filter_map(pointer).collect()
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
    // A second round would misuse what the first has rightly released.
    if experiment == Experiment::Misuse {
        return format!("gpulint::throws({round});");
    } else if experiment == Experiment::StaleError {
        return format!("gpulint::throws({round});\n  gpulint::census(\"start\");");
    }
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
        Experiment::InFlight => {
            let again =
                if is_called_back_to_back(job) { "++gpulint::round_number;\n  gpulint::throws(once);\n  " } else { "" };
            format!("gpulint::throws(once);\n  {again}gpulint::census(\"end\");")
        }
        Experiment::Context => {
            "gpulint::watch_contexts();\n  gpulint::throws(once);\n  gpulint::say_unrestored();".into()
        }
        _ => repeat(experiment, "once"),
    };
    format!("gpulint::start_device();\n  {steps}")
}

/// The statements of one round.
fn round(job: &Job, spelling: &Spelling, entry: FunctionId, life: &Life) -> Result<Vec<String>, String> {
    let (project, experiment) = (job.project, job.question.experiment);
    let function = project.function(entry);
    if function.is_test {
        let reason = "it is a test, which needs its framework; try `gpulint verify -- COMMAND`";
        return tests::statement(project, entry).map(|it| vec![it]).ok_or_else(|| reason.into());
    }
    let has_object = function.kind != FunctionKind::Free;
    let record = project.record_of(entry).filter(|_| has_object);
    if has_object && record.is_none() {
        return Err("its class is not in sight".into());
    }
    let constructs = function.kind == FunctionKind::Constructor;
    let new = record.map(|record| spelling.construction(record, Some(entry).filter(|_| constructs)));
    if experiment == Experiment::OutlivesThread {
        return Ok(match new {
            Some(new) if constructs => vec![
                format!("static decltype({new}) made;\n  auto make = [] {{ made = {new}; }};"),
                "if (gpulint::round_number) gpulint::on_threads(1, make);\n  else make();\n  delete made;".into(),
            ],
            _ => {
                let call =
                    format!("gpulint::drop_result(gpulint::round_number, [&] {{ return {}; }});", spelling.call(entry));
                let object = new.iter().map(|new| format!("auto* object = {new};"));
                object.chain([call]).chain(record.map(|_| "delete object;".to_owned())).collect()
            }
        });
    }

    let ends_life = experiment == Experiment::Field || function.kind == FunctionKind::Destructor;
    let is_callable = |&&id: &&FunctionId| match project.function(id).kind {
        FunctionKind::Method => record.is_some() && project.record_of(id) == record,
        kind => kind == FunctionKind::Free,
    };
    let is_destructor = |&id: &FunctionId| project.function(id).kind == FunctionKind::Destructor;
    // The object may be an argument or the result, and is then destroyed with those.
    if record.is_none() && life.clean_ups.iter().any(|id| !is_callable(&id) && !is_destructor(id)) {
        return Err("its clean-up belongs to an object that the driver does not have".into());
    }
    let takes_result = |&id: &FunctionId| {
        project.function(id).params.iter().any(|it| it.ty.base_name() == function.returns.base_name())
    };
    let deletes = ends_life && life.clean_ups.iter().any(is_destructor) && !life.clean_ups.iter().any(takes_result);
    let keeping = |call: String| match experiment {
        // What a cache or a thread's storage hands out is only lent.
        Experiment::Threads | Experiment::Cache => format!("(void){call};"),
        _ => {
            let keep = if deletes && record.is_none() { "own_result" } else { "keep_result" };
            format!("gpulint::{keep}([&]() -> decltype(auto) {{ return {call}; }});")
        }
    };
    let with_result = |id: FunctionId| keeping(spelling.call(id));
    let given_results = |call: String| format!("gpulint::clean_up([&] {{ {call} }});");
    let optional = |choice: &str, ids: &[FunctionId], statement: &dyn Fn(FunctionId) -> String| -> Vec<String> {
        let line =
            |(&id, number)| format!("if (gpulint::is_chosen(\"#{choice}\", {number})) {}  {OPTIONAL}", statement(id));
        ids.iter().zip(1..).map(line).collect()
    };

    // A test makes its own object.
    let run_test = |id| format!("return {}", tests::statement(project, id).unwrap_or_default());
    let is_test = |&&id: &&FunctionId| project.function(id).is_test;
    let tests = life.callers.iter().take_while(is_test).count();
    let mut lines = optional("caller", &life.callers[..tests], &run_test);
    let is_fresh = ends_life || constructs;
    if let Some((record, new)) = record.zip(new) {
        let (built, unbuilt) =
            (format!("gpulint::prepared({new})"), format!("gpulint::unbuilt<{}>()", spelling.class(record)));
        let object = match () {
            _ if is_fresh || !experiment.needs_no_constructor() => built,
            _ if spelling.constructs => format!("gpulint::is_raw() ? {unbuilt} : {built}"),
            _ => format!(
                "gpulint::is_raw() ? {unbuilt} : (gpulint::absent(\"a constructor that does not compile\"), nullptr)"
            ),
        };
        lines.push(format!("{}auto* object = {object};", if is_fresh { "" } else { "static " }));
    }
    let set_up =
        |id| if is_fresh { with_result(id) } else { format!("if (gpulint::round_number == 0) {}", with_result(id)) };
    lines.extend(optional("setup", &life.set_ups, &set_up));
    lines.extend(life.preludes.iter().map(|&id| given_results(with_result(id))));
    if matches!(function.kind, FunctionKind::Free | FunctionKind::Method) {
        lines.extend(optional("caller", &life.callers, &with_result).into_iter().skip(tests));
        let call = if life.preludes.is_empty() { with_result(entry) } else { given_results(with_result(entry)) };
        lines.push(format!("if (gpulint::is_chosen(\"#caller\", 0) && gpulint::is_chosen(\"#site\", 0)) {call}"));
        lines.extend(sites::of(project, entry).iter().zip(1..).map(|(site, number)| {
            let call = keeping(spelling.call_with(entry, &site.arguments));
            format!("if (gpulint::is_chosen(\"#site\", {number})) {call}  {OPTIONAL}")
        }));
    }
    let clean_up = |id| given_results(format!("{};", spelling.call(id)));
    lines.extend(optional("cleanup", &life.other_clean_ups, &clean_up));
    lines.extend(life.clean_ups.iter().filter(is_callable).map(|&id| clean_up(id)));
    if ends_life {
        lines.extend(record.map(|_| "gpulint::destroy(object);".to_owned()));
        lines.push("gpulint::end_lives();".into());
    } else if constructs {
        lines.push("gpulint::keep(object);".into());
    }
    Ok(lines)
}
