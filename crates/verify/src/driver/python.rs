//! Drivers for Python. They import the user's module with the user's interpreter.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use gpulint_ir::{Callee, FunctionId, FunctionKind, InstrKind, Language};

use super::life::Life;
use super::{assumptions, entry, is_called_back_to_back, unsupported};
use crate::backend::Backend;
use crate::build::Job;
use crate::code::{Project, place_of};
use crate::faults::driver_trials;
use crate::harness::{Harness, Kind};
use crate::map::by_lines;
use crate::question::{Experiment, THREADS};

pub(super) fn build(job: &Job) -> Result<Harness, String> {
    let (project, experiment) = (job.project, job.question.experiment);
    let entry = entry(job)?;
    let (function, path) = (project.function(entry), project.program.path(entry.file));
    let life = Life::of(job, entry);
    let mut harness = Harness::new(Kind::Python, driver_trials(job, entry), assumptions(job, entry));
    life.describe(job, entry, &mut harness);
    let mut code = format!(
        "# {}\nimport gpulint_harness as harness\n\nroot = harness.project({})\n",
        job.title(),
        literal(&project.root.to_string_lossy())
    );
    if function.is_test {
        let names: Vec<_> =
            [path].into_iter().chain(function.scope.iter().chain([&function.name]).map(|it| it.as_str())).collect();
        if !matches!(experiment, Experiment::Leak | Experiment::RetainedQueue) {
            return Err(unsupported(job, "a test"));
        }
        code += &format!("harness.repeat_test(root, {}, {})\n", literal(&names.join("::")), experiment.rounds());
    } else {
        code += &format!("module = harness.load(root / {})\n", literal(path));
        if job.question.backend == Backend::Cuda {
            code += "harness.start_cuda()\n";
        }
        let own = project.function_at(job.subject.span).filter(|_| experiment.follows_paths());
        harness.map = own.and_then(|id| by_lines(job, id));
        if let Some(span) = own.map(|id| project.function(id).span).filter(|_| harness.map.is_some()) {
            let (first, last) = (project.line(span.file, span.start), project.line(span.file, span.end));
            code += &format!("harness.follow(root / {}, {first}, {last})\n", literal(project.program.path(span.file)));
        }
        let failed: BTreeSet<_> = harness.trials.iter().filter_map(|it| it.fault.as_ref()?.split(':').next()).collect();
        code.extend(failed.into_iter().map(|api| format!("harness.choose_code({})\n", literal(api))));
        code += &drive(job, entry, &life)?;
    }
    job.write("driver.py", code)?;
    job.write("gpulint_harness.py", include_str!("../../runtime/gpulint_harness.py"))?;
    job.write("gpulint_values.py", include_str!("../../runtime/gpulint_values.py"))?;
    job.write("gpulint_trial.py", include_str!("../../runtime/gpulint_trial.py"))?;
    if job.portable {
        copy_sources(job, path)?;
    }
    Ok(harness)
}

fn drive(job: &Job, entry: FunctionId, life: &Life) -> Result<String, String> {
    let (project, experiment) = (job.project, job.question.experiment);
    let function = project.function(entry);
    let class =
        function.record.map(|_| format!("module.{}", dotted(project, entry).rsplit_once('.').unwrap_or_default().0));
    let (mut setup, mut round) = (Vec::new(), Vec::new());
    match (class.filter(|_| function.kind != FunctionKind::Free), function.kind) {
        (Some(class), kind) if experiment == Experiment::Field || kind != FunctionKind::Method => {
            round.push(format!("owner = harness.build({class})"));
        }
        (Some(class), _) => setup.push(format!("owner = harness.build({class})")),
        (None, _) => {}
    }
    let callable = |id: &&FunctionId| match project.function(**id).kind {
        FunctionKind::Method => project.function(**id).record == function.record,
        kind => kind == FunctionKind::Free && id.file == entry.file,
    };
    let optional = |choice: &str, ids: &[FunctionId], how: &str| -> Vec<String> {
        let line = |(id, number)| {
            format!("if harness.is_chosen(\"#{choice}\", {number}):\n        {}", call(project, id, how))
        };
        ids.iter().copied().zip(1..).map(line).collect()
    };
    round.extend(optional("setup", &life.set_ups, "call"));
    round.extend(life.preludes.iter().filter(callable).map(|&id| call(project, id, "clean_up")));
    round.extend(optional("caller", &life.callers, "call"));
    let how = if life.preludes.is_empty() { "call" } else { "clean_up" };
    let own = Some(&entry).filter(callable).map(|&id| call(project, id, how));
    round.extend(own.map(|call| format!("if harness.is_chosen(\"#caller\", 0):\n        {call}")));
    round.extend(optional("cleanup", &life.other_clean_ups, "clean_up"));
    round.extend(life.clean_ups.iter().filter(callable).map(|&id| call(project, id, "clean_up")));
    if matches!(experiment, Experiment::Field | Experiment::Threads) || function.kind == FunctionKind::Destructor {
        round.push("harness.drop_kept()".into());
    }
    let repeat = |round: &str| {
        let once = if experiment.outlasts_owners() { "False" } else { "True" };
        format!("harness.repeat(module, {round}, {}, owned_once={once})", experiment.rounds())
    };
    let run = match experiment {
        Experiment::Threads => repeat(&format!("lambda: harness.on_threads({THREADS}, once)")),
        Experiment::Cache | Experiment::RetainedQueue => {
            let lines = &job.question.lines[0];
            // A caching decorator runs no line of its own.
            if job.subject.span.start > function.name_span.start || project.function_at(job.subject.span) != Some(entry)
            {
                setup.push(format!("harness.watch(root / {}, {}, {})", literal(&lines.path), lines.first, lines.last));
            }
            format!("harness.use_fresh_keys()\n{}", repeat("once"))
        }
        Experiment::LazyInit => {
            "if harness.VARIANT:\n    harness.on_threads(8, once)\nelse:\n    for _ in range(8):\n        \
                                 once()\nharness.say(\"finished\", \"yes\")"
                .into()
        }
        Experiment::Race | Experiment::OutlivesThread | Experiment::AtExit | Experiment::Copy | Experiment::Message => {
            return Err(unsupported(job, "Python"));
        }
        Experiment::HostPool => "harness.scale_device()\nharness.run_once(once)".into(),
        Experiment::InFlight => {
            format!("harness.race(once, back_to_back={})", if is_called_back_to_back(job) { "True" } else { "False" })
        }
        Experiment::Context => {
            let lines = &job.question.lines[0];
            format!("harness.check_restored(once, {}, {})", lines.first, lines.last)
        }
        // A second round would misuse what the first has rightly released.
        Experiment::Misuse => "harness.run_once(once)".into(),
        _ => repeat("once"),
    };
    let setup: String = setup.into_iter().map(|line| line + "\n").collect();
    Ok(format!("{setup}\n\ndef once():\n    {}\n\n\n{run}\n", round.join("\n    ")))
}

fn dotted(project: &Project, id: FunctionId) -> String {
    let function = project.function(id);
    function.scope.iter().chain([&function.name]).map(|name| name.as_str()).collect::<Vec<_>>().join(".")
}

/// `how` is the harness's function that makes the call.
fn call(project: &Project, id: FunctionId, how: &str) -> String {
    let (function, body) = (project.function(id), project.program.body(id));
    let called = body.blocks.iter().flat_map(|block| &block.instrs).filter_map(|instr| match &instr.kind {
        InstrKind::Call(gpulint_ir::Call { callee: Callee::Value(callee), .. }) => place_of(callee)?.as_local(),
        _ => None,
    });
    let called: Vec<_> = called.map(|local| literal(&body.locals[local].name)).collect();
    let called = if called.is_empty() { String::new() } else { format!(", called=[{}]", called.join(", ")) };
    match function.kind {
        FunctionKind::Free => format!("harness.{how}(module.{}{called})", dotted(project, id)),
        _ => format!("harness.{how}(owner.{}{called})", function.name),
    }
}

/// JSON's strings are Python's too.
fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Copies the file's whole package, or its neighbours, and the `conftest.py` files above it.
fn copy_sources(job: &Job, path: &str) -> Result<(), String> {
    let (program, root) = (job.project.program, job.project.root);
    let folders = Path::new(path).ancestors().skip(1);
    let package = folders.clone().take_while(|folder| root.join(folder).join("__init__.py").exists()).last();
    for file in job.project.files().filter(|&file| program.language(file) == Language::Python) {
        let other = Path::new(program.path(file));
        let above = other.ends_with("conftest.py") && folders.clone().any(|folder| Some(folder) == other.parent());
        if above || package.map_or(other.parent() == Path::new(path).parent(), |package| other.starts_with(package)) {
            let bytes =
                fs::read(root.join(other)).map_err(|error| format!("cannot read {}: {error}", other.display()))?;
            job.write(Path::new("source").join(other), bytes)?;
        }
    }
    Ok(())
}
