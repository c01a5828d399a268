//! Writing the source of a driver.

use std::collections::BTreeMap;

use gpulint_analysis::CallSite;
use gpulint_ir::{Callee, FileId, FunctionId, FunctionKind, ItemId, Name};

use super::spelling::{Spelling, qualified};
use super::{sites, tests};
use crate::backend::Backend;
use crate::build::{Job, OPTIONAL};
use crate::driver::life::{Life, with_callees};
use crate::driver::{is_called_back_to_back, starts_threads};
use crate::question::{Experiment, THREADS};

pub(super) fn copier(job: &Job, new: &str) -> String {
    format!(
        "{}#include \"gpulint_driver.h\"\n\nvoid gpulint_drive() {{\n  gpulint::start_device();\n  delete {new};\n  \
         gpulint::census(\"control\");\n  gpulint::copy_and_destroy({new});\n}}\n",
        backend_switch(job.question.backend)
    )
}

pub(super) fn driver(job: &Job, spelling: &Spelling, entry: FunctionId, life: &Life) -> Result<String, String> {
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
