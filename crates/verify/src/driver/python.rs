//! Drivers for Python. They import the user's module with the user's interpreter.

use std::fs;
use std::path::Path;

use gpulint_ir::{Callee, FunctionId, FunctionKind, InstrKind, Language};

use super::{assumptions, cleanups, entry, unsupported};
use crate::build::Job;
use crate::code::{Project, place_of};
use crate::harness::{Harness, Kind, driver_trials};
use crate::question::{Backend, Experiment, THREADS};

pub(super) fn build(job: &Job) -> Result<Harness, String> {
    let (project, experiment) = (job.project, job.question.experiment);
    let entry = entry(job)?;
    let (function, path) = (project.function(entry), project.program.path(entry.file));
    let cleanups = cleanups(job, entry);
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
        code += &drive(job, entry, &cleanups)?;
    }
    job.write("driver.py", code)?;
    job.write("gpulint_harness.py", include_str!("../../runtime/gpulint_harness.py"))?;
    if job.portable {
        copy_sources(job, path)?;
    }
    Ok(Harness {
        kind: Kind::Python,
        trials: driver_trials(job, entry),
        assumptions: assumptions(job, entry, &cleanups),
    })
}

fn drive(job: &Job, entry: FunctionId, cleanups: &[FunctionId]) -> Result<String, String> {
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
    round.extend(std::iter::once(&entry).chain(cleanups).filter(callable).map(|&id| call(project, id)));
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
            format!("harness.fresh_keys = True\n{}", repeat("once"))
        }
        Experiment::LazyInit => {
            "if harness.VARIANT:\n    harness.on_threads(8, once)\nelse:\n    for _ in range(8):\n        \
                                 once()\nharness.say(\"finished\", \"yes\")"
                .into()
        }
        Experiment::Race | Experiment::OutlivesThread | Experiment::AtExit | Experiment::Copy | Experiment::Message => {
            return Err(unsupported(job, "Python"));
        }
        _ => repeat("once"),
    };
    let setup: String = setup.into_iter().map(|line| line + "\n").collect();
    Ok(format!("{setup}\n\ndef once():\n    {}\n\n\n{run}\n", round.join("\n    ")))
}

fn dotted(project: &Project, id: FunctionId) -> String {
    let function = project.function(id);
    function.scope.iter().chain([&function.name]).map(|name| name.as_str()).collect::<Vec<_>>().join(".")
}

fn call(project: &Project, id: FunctionId) -> String {
    let (function, body) = (project.function(id), project.program.body(id));
    let called = body.blocks.iter().flat_map(|block| &block.instrs).filter_map(|instr| match &instr.kind {
        InstrKind::Call(gpulint_ir::Call { callee: Callee::Value(callee), .. }) => place_of(callee)?.as_local(),
        _ => None,
    });
    let called: Vec<_> = called.map(|local| literal(&body.locals[local].name)).collect();
    let called = if called.is_empty() { String::new() } else { format!(", called=[{}]", called.join(", ")) };
    match function.kind {
        FunctionKind::Free => format!("harness.call(module.{}{called})", dotted(project, id)),
        _ => format!("harness.call(owner.{}{called})", function.name),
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
