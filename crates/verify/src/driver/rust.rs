//! Drivers for Rust: a test, added to a copy of the user's package so that it reaches private functions.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use gpulint_ir::{FunctionId, FunctionKind, Param};
use serde_json::Value;

use super::{assumptions, unsupported};
use crate::backend::Backend;
use crate::build::{Job, first_error, run_tool};
use crate::code::Project;
use crate::faults::driver_trials;
use crate::harness::{Harness, Kind, Trial};
use crate::map::by_lines;
use crate::question::{Experiment, THREADS};

/// What a file outside any package is built with, if it names the crate.
const CRATES: &[(&str, &str)] = &[
    (
        "cudarc",
        r#"{ version = "0.19", default-features = false, features = ["std", "driver", "dynamic-loading", "cuda-12000"] }"#,
    ),
    ("ocl", r#""0.19""#),
    ("lazy_static", r#""1""#),
    ("once_cell", r#""1""#),
];

pub(super) fn build(job: &Job) -> Result<Harness, String> {
    let (project, experiment) = (job.project, job.question.experiment);
    let file = job.subject.span.file;
    let path = Path::new(project.program.path(file));
    let mut text = project.program.text(file).to_owned();
    let harness = if experiment == Experiment::Race {
        let assumptions = vec!["its tests run on 8 threads".into()];
        Harness::new(Kind::RustTests, vec![Trial::plain(0)], assumptions)
    } else {
        let entry = job.subject.function(project)?;
        job.write("driver.rs", driver(job, entry)?)?;
        job.write("gpulint_harness.rs", include_str!("../../runtime/gpulint_harness.rs"))?;
        // It goes on a line that is there already, so that no line moves.
        let function = project.function(entry);
        let at = if function.record.is_some() { text.len() } else { function.span.end as usize };
        let driver = job.folder.join("driver.rs");
        let separator = if at == text.len() { '\n' } else { ' ' };
        text.insert_str(
            at,
            &format!(
                "{separator}#[cfg(test)] #[allow(warnings, unsafe_code)] mod gpulint_driver {{ include!({driver:?}); }}"
            ),
        );
        let map = by_lines(job, entry).filter(|_| experiment.follows_paths());
        Harness { map, ..Harness::new(Kind::RustDriver, driver_trials(job, entry), assumptions(job, entry)) }
    };
    let shared = std::env::var_os("CARGO_TARGET_DIR").and_then(|folder| std::path::absolute(folder).ok());
    let builds = shared.unwrap_or_else(|| job.tools.scratch.join("cargo"));
    let _turn = take_turn(&builds).map_err(|error| format!("cannot use {}: {error}", builds.display()))?;
    let copy = tempfile::tempdir_in(&job.tools.scratch).map_err(|error| format!("cannot make a folder: {error}"))?;
    let (package, target) = lay_out(project, path, &text, copy.path())?;
    crate::build::write(&copy.path().join(path), &text)?;
    job.write(Path::new("source").join(path), text)?;
    compile(job, &package, &target, &builds)?;
    Ok(harness)
}

fn driver(job: &Job, entry: FunctionId) -> Result<String, String> {
    let (project, experiment) = (job.project, job.question.experiment);
    let function = project.function(entry);
    let mut round = Vec::new();
    let callee = match (function.kind, function.record) {
        (FunctionKind::Free, Some(record)) => format!("super::{record}::{}", function.name),
        (FunctionKind::Free, None) => format!("super::{}", function.name),
        (_, record) => {
            let members = project.record_of(entry).map(|record| project.program.members(record)).unwrap_or_default();
            let new = members.into_iter().map(|id| project.function(id)).find(|member| member.name == "new");
            let (new, record) = new.zip(record).ok_or("its type has no `new` for the driver to call")?;
            let unwrap = if matches!(new.returns.base_name(), "Result" | "Option") { ".ok().unwrap()" } else { "" };
            round.push(format!("let mut owner = super::{record}::new({}){unwrap};", arguments(&new.params)));
            format!("owner.{}", function.name)
        }
    };
    let names: Vec<_> = (0..function.params.len()).map(|index| format!("argument{index}")).collect();
    round.push(format!(
        "let ({}) = ({});",
        names.iter().map(|it| format!("{it},")).collect::<String>(),
        function.params.iter().map(|it| argument(it) + ",").collect::<String>()
    ));
    round.push("harness::arm(true);".into());
    let call = format!("{callee}({})", names.join(", "));
    let dropped =
        matches!(experiment, Experiment::Field | Experiment::Threads) || function.kind == FunctionKind::Destructor;
    match function.kind {
        FunctionKind::Destructor => {}
        _ if dropped => round.push(format!("drop({call});")),
        _ => round.push(format!("harness::keep({call});")),
    }
    if function.kind == FunctionKind::Method && !dropped && !function.consumes_self {
        round.push("harness::keep(owner);".into());
    }
    let start = if job.question.backend == Backend::Cuda { "harness::start_cuda();\n    " } else { "" };
    let each = match experiment {
        Experiment::Threads => format!(
            "|| {{\n        let threads: Vec<_> = (0..{THREADS}).map(|_| std::thread::spawn(once)).collect();\n        \
             threads.into_iter().for_each(|thread| drop(thread.join()));\n    }}"
        ),
        Experiment::Leak | Experiment::Overwrite | Experiment::Field | Experiment::EarlyExit | Experiment::Misuse => {
            "once".into()
        }
        _ => return Err(unsupported(job, "Rust")),
    };
    Ok(format!(
        "// {}\nmod harness {{\n    include!(\"gpulint_harness.rs\");\n}}\n\n\
         fn once() {{\n    {start}unsafe {{\n        {}\n    }}\n}}\n\n\
         #[test]\nfn drive() {{\n    harness::repeat({each}, {}, {});\n}}\n",
        job.title(),
        round.join("\n        "),
        experiment.rounds(),
        !experiment.outlasts_owners(),
    ))
}

fn arguments(params: &[Param]) -> String {
    params.iter().map(argument).collect::<Vec<_>>().join(", ")
}

fn argument(param: &Param) -> String {
    let ty = &param.ty;
    let inner = ty.args.first().filter(|_| ty.base_name() == "Arc").map(|inner| inner.base_name());
    let context = "cudarc::driver::CudaContext::new(0).unwrap()";
    let small = ["dev", "ordinal", "flag", "index", "offset"].iter().any(|part| param.name.contains(part));
    let value = match inner.unwrap_or(ty.base_name()) {
        _ if ty.pointers > 0 => return "harness::raw_buffer() as _".into(),
        _ if ty.array => "[Default::default(); 64]".into(),
        "CUdeviceptr" => "harness::raw_buffer() as _".into(),
        "CUstream" | "cudaStream_t" => "harness::raw_stream() as _".into(),
        "CUevent" | "cudaEvent_t" => "harness::raw_event() as _".into(),
        "CudaContext" => context.into(),
        "CudaStream" => format!("{context}.default_stream()"),
        "bool" => format!("harness::input({:?}, harness::variant() as i64 % 2) != 0", param.name.as_str()),
        "str" => return "\"harness\"".into(),
        name @ ("usize" | "u64" | "u32" | "isize" | "i64" | "i32") => {
            let usual = if small { "0" } else { "harness::input(\"#size\", 64)" };
            format!("harness::input({:?}, {usual}) as {name}", param.name.as_str())
        }
        _ => "Default::default()".into(),
    };
    if ty.reference { format!("Box::leak(Box::new({value}))") } else { value }
}

/// Copies the workspace, or makes a package of a loose file. Gives the package's folder and Cargo's choice of target.
fn lay_out(project: &Project, path: &Path, text: &str, copy: &Path) -> Result<(PathBuf, Vec<String>), String> {
    let packages: Vec<_> =
        path.ancestors().filter(|folder| project.root.join(folder).join("Cargo.toml").exists()).collect();
    let (Some(package), Some(workspace)) = (packages.first(), packages.last()) else {
        let used = CRATES.iter().filter(|(name, _)| text.contains(&format!("{name}::")));
        let dependencies: String = used.map(|(name, version)| format!("{name} = {version}\n")).collect();
        let manifest = format!(
            "[package]\nname = \"harness\"\nedition = \"2021\"\n\n[lib]\npath = {}\n\n\
             [dependencies]\n{dependencies}\n[workspace]\n",
            Value::from(path.to_string_lossy())
        );
        crate::build::write(&copy.join("Cargo.toml"), manifest)?;
        return Ok((copy.into(), vec!["--lib".into()]));
    };
    copy_tree(&project.root.join(workspace), &copy.join(workspace))
        .map_err(|error| format!("cannot copy the package: {error}"))?;
    let parts: Vec<_> = path.strip_prefix(package).unwrap_or(path).iter().map(|part| part.to_string_lossy()).collect();
    let named = |flag: &str, name: &str| vec![flag.into(), name.trim_end_matches(".rs").into()];
    let target = match &parts[..] {
        [folder, name, ..] if folder == "tests" => named("--test", name),
        [folder, name, ..] if folder == "examples" => named("--example", name),
        [_, folder, name, ..] if folder == "bin" => named("--bin", name),
        _ if !path.ends_with("main.rs") && copy.join(package).join("src/lib.rs").exists() => vec!["--lib".into()],
        _ => vec!["--bins".into()],
    };
    Ok((copy.join(package), target))
}

/// Links are copied as the files that they lead to, so that nothing written here reaches the project.
fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, copy) = (entry.path(), to.join(entry.file_name()));
        let generated = ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|sign| source.join(sign).exists());
        if source.is_file() {
            fs::write(copy, fs::read(source)?)?;
        } else if entry.file_type()?.is_dir() && !generated && entry.file_name() != ".git" && !to.starts_with(&source) {
            copy_tree(&source, &copy)?;
        }
    }
    Ok(())
}

/// Cargo takes all copies of a package for one, and keeps its last build unless a source is newer. So a copy is made only
/// once the build before it is over, in this process or another, and its binary is taken before the next begins.
fn take_turn(builds: &Path) -> std::io::Result<File> {
    fs::create_dir_all(builds)?;
    let turn = File::create(builds.join("gpulint.lock"))?;
    turn.lock().map(|()| turn)
}

fn compile(job: &Job, package: &Path, target: &[String], builds: &Path) -> Result<(), String> {
    let mut command = Command::new("cargo");
    command.args(["test", "--no-run", "--message-format=json-render-diagnostics"]).args(target).current_dir(package);
    command.env("CARGO_TARGET_DIR", builds);
    command.env("CARGO_PROFILE_TEST_DEBUG", "line-tables-only").env("CARGO_PROFILE_TEST_OPT_LEVEL", "0");
    let output = run_tool(&mut command, job.folder).map_err(|output| {
        let messages: Vec<_> = output.lines().filter(|line| line.starts_with("error")).collect();
        format!("cargo could not build it: {}", first_error(&messages.join("\n")))
    })?;
    let artifacts = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let binary = artifacts
        .filter(|it| it["profile"]["test"] == true)
        .find_map(|it| it["executable"].as_str().map(PathBuf::from));
    let binary = binary.ok_or("cargo built no test binary")?;
    // A file that this process writes stays open in any child that another thread is starting, and cannot run meanwhile.
    let copied = run_tool(Command::new("cp").arg("--").arg(binary).arg("harness"), job.folder);
    copied.map(drop).map_err(|output| format!("cannot copy the harness: {}", output.trim_end()))
}
