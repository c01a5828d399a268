//! Compiling and linking a C-family harness.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use gpulint_ir::{FileId, ItemId, Name, last_segment};

use super::tools::RUNTIME;
use super::{Job, first_error, flags, run_tool};
use crate::question::Backend;

/// The most files of the project to compile beside the one under test.
const MAX_OTHER_FILES: usize = 8;

/// Libraries by the start of their symbols.
#[rustfmt::skip]
const LIBRARIES: &[(&str, &str)] = &[
    ("cublasLt", "cublasLt"), ("cublas", "cublas"), ("cudnn", "cudnn"), ("cufft", "cufft"), ("curand", "curand"),
    ("cusolver", "cusolver"), ("cusparse", "cusparse"), ("nccl", "nccl"), ("nvrtc", "nvrtc"), ("nvjpeg", "nvjpeg"),
    ("nvml", "nvidia-ml"), ("omp_", "gomp"),
];

#[derive(Default)]
pub(crate) struct Native<'a> {
    /// The project's file that the harness includes. A slice has none.
    pub(crate) source: Option<FileId>,
    /// Functions that `gpulint_wraps.h` stands in for.
    pub(crate) wrapped: &'a [&'a str],
    /// Link the CUDA runtime as nvcc does by default, which decides when it shuts down.
    pub(crate) static_runtime: bool,
}

impl Native<'_> {
    /// Makes `harness` from `code`.
    pub(crate) fn build(&self, job: &Job, code: &str) -> Result<(), String> {
        job.tools.require(job.question.backend)?;
        // This comes first, since it fails only for want of a compiler.
        let runtime = job.tools.runtime_object(false)?;
        let name = if self.source.is_some() { "driver.cpp" } else { "slice.cpp" };
        job.write(name, code)?;
        RUNTIME.iter().try_for_each(|(file, text)| job.write(file, text))?;
        let mut inputs = vec![compile(job, &job.folder.join(name), self.source, 0)?, runtime];
        if self.source.is_none() {
            inputs.push(job.tools.runtime_object(true)?);
        }
        let linked = self.link(job, &mut inputs);
        for object in inputs.iter().filter(|input| input.starts_with(job.folder)) {
            let _ = fs::remove_file(object);
        }
        linked
    }

    /// Each failed link names what is missing: a library, the driver, or another file of the project.
    fn link(&self, job: &Job, inputs: &mut Vec<PathBuf>) -> Result<(), String> {
        let mut libraries: BTreeSet<&str> = match job.question.backend {
            Backend::Cuda => [if self.static_runtime { "cudart_static" } else { "cudart" }].into(),
            Backend::Opencl => ["OpenCL"].into(),
            Backend::Ucx => ["ucp", "ucs"].into(),
        };
        let mut files: BTreeSet<FileId> = self.source.into_iter().collect();
        let mut driver_calls = BTreeSet::new();
        loop {
            let mut command = job.tools.compiler();
            command.args(&*inputs).args(libraries.iter().map(|name| job.tools.library(name)));
            command.args([
                "-o",
                "harness",
                "-pthread",
                "-ldl",
                "-lrt",
                "-Wl,--gc-sections",
                "-Wl,--allow-shlib-undefined",
            ]);
            command.args(["main"].iter().chain(self.wrapped).map(|name| format!("-Wl,--wrap={name}")));
            let Err(output) = run_tool(&mut command, job.folder) else { return Ok(()) };

            let before = (libraries.len(), files.len(), driver_calls.len());
            let missing =
                output.lines().filter_map(|line| line.split_once("undefined reference to `")?.1.strip_suffix('\''));
            for symbol in missing.collect::<BTreeSet<_>>() {
                if let Some((_, library)) = LIBRARIES.iter().find(|(start, _)| symbol.starts_with(start)) {
                    libraries.insert(library);
                } else if is_driver_call(symbol) {
                    driver_calls.insert(symbol.to_owned());
                } else if let Some(file) = self.source.and_then(|source| definition(job, source, symbol))
                    && files.len() <= MAX_OTHER_FILES
                    && files.insert(file)
                {
                    let path = job.project.root.join(job.project.program.path(file));
                    inputs.push(compile(job, &path, Some(file), files.len())?);
                }
            }
            if before == (libraries.len(), files.len(), driver_calls.len()) {
                return Err(format!("it does not link: {}", first_error(&output)));
            }
            if before.2 < driver_calls.len() {
                inputs.retain(|input| !input.ends_with(DRIVER_STUB));
                inputs.push(driver_stub(job, &driver_calls)?);
            }
        }
    }
}

fn compile(job: &Job, path: &Path, source: Option<FileId>, number: usize) -> Result<PathBuf, String> {
    let has_kernels = |file| {
        let text = job.project.program.text(file);
        ["<<<", "__global__", "<thrust/", "<cub/"].iter().any(|sign| text.contains(sign))
    };
    // The host compiler is several times faster, and enough where there is no device code.
    let needs_nvcc = source.is_some_and(|file| {
        job.project.program.path(file).contains(".cu")
            && flags::included(job.project, file).into_iter().any(has_kernels)
    });
    let mut command = if needs_nvcc { job.tools.nvcc()? } else { job.tools.compiler() };
    let host = ["-g1", "-fPIC", "-ffunction-sections", "-fdata-sections", "-fpermissive", "-fno-access-control"];
    if needs_nvcc {
        command.args(["-x", "cu", "-std=c++17", "--extended-lambda", "--expt-relaxed-constexpr"]);
        command.args(host.map(|flag| format!("-Xcompiler={flag}")));
    } else {
        command.args(["-x", "c++", "-std=gnu++17", "-Wfatal-errors"]).args(host);
        // Project folders come later, so that a stand-in for a vendor's header does not shadow the real one.
        if job.question.backend == Backend::Cuda {
            command.args(
                job.tools.toolkit_includes().into_iter().flat_map(|folder| [OsString::from("-I"), folder.into()]),
            );
            command.args(source.map(|_| ["-include", "cuda_runtime.h"]).into_iter().flatten());
        }
    }
    command.args(source.map(|file| flags::of(job.project, job.tools, file)).unwrap_or_default());
    if job.question.backend == Backend::Opencl {
        command.args(
            job.tools.toolkit_includes().into_iter().flat_map(|folder| [OsString::from("-idirafter"), folder.into()]),
        );
    }
    let object = job.folder.join(format!("{number}.o"));
    command.args(["-w", "-c"]).arg(path).arg("-o").arg(&object);
    run_tool(&mut command, job.folder).map_err(|output| format!("it does not compile: {}", first_error(&output)))?;
    Ok(object)
}

/// The file that defines a symbol, given as the linker prints it.
fn definition(job: &Job, from: FileId, symbol: &str) -> Option<FileId> {
    let program = job.project.program;
    let path = Name::from(symbol.split(['(', '[']).next()?);
    let named = program.lookup(from, &[], path).into_iter().filter_map(|item| match item {
        ItemId::Function(id) => Some(id.file),
        ItemId::Global(id) if !program.global(id).is_declaration => Some(id.file),
        _ => None,
    });
    let methods = program
        .methods_named(Name::from(last_segment(path)))
        .into_iter()
        .filter(|&id| program.function(id).record.is_some_and(|record| path.contains(&format!("{record}::"))));
    let shared =
        |file: &FileId| program.path(*file).bytes().zip(program.path(from).bytes()).take_while(|(a, b)| a == b).count();
    named.chain(methods.map(|id| id.file)).filter(|&file| !program.includes(from, file)).max_by_key(shared)
}

fn is_driver_call(symbol: &str) -> bool {
    symbol.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        && symbol.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

const DRIVER_STUB: &str = "libcuda-stub.so";

/// Stands in for the driver while linking, since the machine that builds may have none.
fn driver_stub(job: &Job, calls: &BTreeSet<String>) -> Result<PathBuf, String> {
    let code: String = calls.iter().map(|name| format!("void {name}(void) {{}}\n")).collect();
    job.write("libcuda-stub.c", code)?;
    let mut command = job.tools.compiler();
    command.args(["-x", "c", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "libcuda-stub.c", "-o", DRIVER_STUB]);
    run_tool(&mut command, job.folder).map_err(|output| first_error(&output))?;
    Ok(job.folder.join(DRIVER_STUB))
}
