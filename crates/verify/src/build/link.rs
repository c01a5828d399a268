//! Linking a C-family harness: with the libraries and the project's files that it turns out to need.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gpulint_analysis::Slot;
use gpulint_ir::{FileId, ItemId, Name, last_segment};

use super::{Compiler, Job, first_error, run_tool};
use crate::code::acquires;
use crate::question::{Backend, backend_of, is_library_call};
use crate::slice::literal;

/// More of the project's files are compiled until there are this many, or they have taken this long.
const MAX_OTHER_FILES: usize = 128;
const PATIENCE: Duration = Duration::from_secs(60);

/// Libraries by the start of their symbols.
#[rustfmt::skip]
const LIBRARIES: &[(&str, &str)] = &[
    ("cublasLt", "cublasLt"), ("cublas", "cublas"), ("cudnn", "cudnn"), ("cufft", "cufft"), ("curand", "curand"),
    ("cusolver", "cusolver"), ("cusparse", "cusparse"), ("nccl", "nccl"), ("nvrtc", "nvrtc"), ("nvjpeg", "nvjpeg"),
    ("nvml", "nvidia-ml"), ("nvJitLink", "nvJitLink"), ("cuda", "cudart"), ("__cuda", "cudart"), ("ucp_", "ucp"),
    ("ucs_", "ucs"), ("omp_", "gomp"),
];

/// OpenCL's calls that return a handle, with the argument that receives their status.
#[rustfmt::skip]
const OPENCL_STATUS: &[(&str, i32)] = &[
    ("clCreateContext", 5), ("clCreateContextFromType", 4), ("clCreateCommandQueue", 3),
    ("clCreateCommandQueueWithProperties", 3), ("clCreateBuffer", 4), ("clCreateBufferWithProperties", 5),
    ("clCreateSubBuffer", 4), ("clCreatePipe", 5), ("clCreateImage", 5), ("clCreateImage2D", 7), ("clCreateImage3D", 9),
    ("clCreateImageWithProperties", 6), ("clCreateSampler", 4), ("clCreateSamplerWithProperties", 2),
    ("clCreateProgramWithSource", 4), ("clCreateProgramWithBinary", 6), ("clCreateProgramWithBuiltInKernels", 4),
    ("clCreateProgramWithIL", 3), ("clLinkProgram", 8), ("clCreateKernel", 2), ("clCloneKernel", 1),
    ("clCreateUserEvent", 1), ("clEnqueueMapBuffer", 9), ("clEnqueueMapImage", 11), ("clSVMAlloc", -2),
];

#[derive(Default)]
pub(crate) struct Linker<'a> {
    /// Functions that `gpulint_wraps.h` stands in for.
    pub(crate) wrapped: &'a [&'a str],
    /// Link the CUDA runtime as nvcc does by default, which decides when it shuts down.
    pub(crate) static_runtime: bool,
}

/// What a link is made of so far.
struct Inputs {
    objects: Vec<PathBuf>,
    libraries: BTreeSet<&'static str>,
    /// The symbols that those define.
    calls: BTreeSet<String>,
}

impl Linker<'_> {
    /// Makes `harness` from a slice.
    pub(crate) fn slice(job: &Job, code: &str) -> Result<(), String> {
        job.tools.require(job.question.backend)?;
        // These come first, since they fail only for want of a compiler.
        let runtime = [job.tools.runtime_objects()?, vec![job.tools.runtime_object("gpulint_slice")?]].concat();
        super::tools::RUNTIME.iter().try_for_each(|(file, text)| job.write(file, text))?;
        job.write("slice.cpp", code)?;
        let mut command = job.tools.compiler();
        command.args(["-std=gnu++17", "-g1", "-fPIC", "-w", "-fpermissive", "-c", "slice.cpp", "-o", "slice.o"]);
        command.args(job.tools.toolkit_includes().iter().flat_map(|it| ["-idirafter".as_ref(), it.as_os_str()]));
        run_tool(&mut command, job.folder)
            .map_err(|output| format!("it does not compile: {}", first_error(&output)))?;
        Linker::default().link(job, [vec![job.folder.join("slice.o")], runtime].concat(), None).map(drop)
    }

    /// Makes `harness` from a driver's object file. Gives the number of symbols that were found nowhere.
    pub(crate) fn driver(&self, compiler: &mut Compiler, source: FileId, object: PathBuf) -> Result<usize, String> {
        let job = compiler.job;
        self.link(job, [vec![object], job.tools.runtime_objects()?].concat(), Some((compiler, source)))
    }

    /// Each failed link names what is missing: a library, the driver, or another file of the project.
    fn link(
        &self,
        job: &Job,
        objects: Vec<PathBuf>,
        mut project: Option<(&mut Compiler, FileId)>,
    ) -> Result<usize, String> {
        let mut inputs = Inputs { objects, libraries: BTreeSet::new(), calls: BTreeSet::new() };
        let (mut files, started) = (BTreeSet::new(), Instant::now());
        loop {
            let before = files.len();
            for symbol in undefined(&self.run(job, &inputs.objects, &[]).err().unwrap_or_default()) {
                let defined = project.as_ref().and_then(|&(_, source)| definition(job, source, symbol));
                let library = library_of(symbol).filter(|&name| is_core(name) || defined.is_none());
                if let Some(library) = library.filter(|&name| is_core(name) || job.tools.has_library(name)) {
                    inputs.libraries.insert(library);
                    inputs.calls.insert(symbol.into());
                } else if let Some(((compiler, _), file)) = project.as_mut().zip(defined)
                    && files.len() < MAX_OTHER_FILES
                    && started.elapsed() < PATIENCE
                    && files.insert(file)
                {
                    // What does not compile is missed only if it is called.
                    inputs.objects.extend(compiler.compile(file, None));
                }
            }
            if files.len() == before {
                break;
            }
        }
        let linked = self.finish(job, &mut inputs, project.is_some());
        for object in inputs.objects.iter().filter(|input| input.starts_with(job.folder)) {
            let _ = fs::remove_file(object);
        }
        linked
    }

    fn finish(&self, job: &Job, inputs: &mut Inputs, intercepts: bool) -> Result<usize, String> {
        let driver_calls: BTreeSet<_> = inputs.calls.iter().filter(|it| is_driver_call(it)).cloned().collect();
        if inputs.libraries.remove("cuda") {
            inputs.objects.push(driver_stub(job, &driver_calls)?);
        }
        if self.static_runtime && inputs.libraries.remove("cudart") {
            inputs.libraries.insert("cudart_static");
        }
        let mut flags: Vec<_> = inputs.libraries.iter().map(|name| job.tools.library(name)).collect();
        flags.push("-Wl,--no-demangle".into());
        let output = self.run(job, &inputs.objects, &flags).err().unwrap_or_default();
        let absent: Vec<_> = undefined(&output).into_iter().filter(|it| !it.contains("absent_symbols")).collect();
        if let Some(symbol) = absent.first().filter(|_| !intercepts) {
            return Err(format!("it does not link: undefined reference to `{symbol}`"));
        }

        let mut code = String::from("// Written by `gpulint verify`.\n#include \"gpulint_wrap.h\"\n\n");
        let is_free =
            |it: &&String| intercepts && !self.wrapped.contains(&it.as_str()) && !absent.contains(&it.as_str());
        for symbol in inputs.calls.iter().filter(is_free) {
            if let Some(line) = wrapper(job, symbol) {
                code += &line;
                flags.push(format!("-Wl,--wrap={symbol}").into());
            }
        }
        let mut table = String::new();
        for (index, symbol) in absent.iter().enumerate() {
            code += &format!("alignas(64) char absent{index}[4096] asm({});\n", literal(symbol));
            let told = literal(&format!("`{}`, which was not found or does not compile", readable(symbol)));
            table += &format!("  {{absent{index}, {told}}},\n");
        }
        job.write(
            "calls.cpp",
            format!("{code}\nconst gpulint::AbsentSymbol gpulint::absent_symbols[] = {{\n{table}  {{}}}};\n"),
        )?;
        // With no line numbers, so that a call is charged to its caller.
        let mut command = job.tools.compiler();
        run_tool(command.args(["-std=gnu++17", "-fPIC", "-c", "calls.cpp"]), job.folder)
            .map_err(|it| first_error(&it))?;
        // It comes before the libraries that only it refers to.
        inputs.objects.insert(0, job.folder.join("calls.o"));
        let linked = self.run(job, &inputs.objects, &flags);
        linked.map(|_| absent.len()).map_err(|output| format!("it does not link: {}", first_error(&output)))
    }

    fn run(&self, job: &Job, objects: &[PathBuf], flags: &[std::ffi::OsString]) -> Result<String, String> {
        let mut command = job.tools.compiler();
        command.args(objects).args(flags).args(["-o", "harness", "-pthread", "-ldl", "-lrt"]);
        command.arg("-Wl,--gc-sections,--allow-shlib-undefined,--allow-multiple-definition");
        command.args(["main"].iter().chain(self.wrapped).map(|name| format!("-Wl,--wrap={name}")));
        run_tool(&mut command, job.folder)
    }
}

/// In the order of their first use.
fn undefined(output: &str) -> Vec<&str> {
    let mut seen = BTreeSet::new();
    let symbols = output.lines().filter_map(|line| line.split_once("undefined reference to `")?.1.strip_suffix('\''));
    symbols.filter(|symbol| seen.insert(*symbol)).collect()
}

fn library_of(symbol: &str) -> Option<&'static str> {
    if !symbol.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        None
    } else if is_driver_call(symbol) {
        Some("cuda")
    } else if backend_of(symbol) == Some(Backend::Opencl) {
        Some("OpenCL")
    } else {
        LIBRARIES.iter().find(|(start, _)| symbol.starts_with(start)).map(|&(_, library)| library)
    }
}

/// A project's own file of stubs for these must never take their place.
fn is_core(library: &str) -> bool {
    ["cuda", "cudart", "OpenCL", "ucp", "ucs", "gomp"].contains(&library)
}

/// The line that sends a symbol through `gpulint_calls.cpp`, if it gives a status.
fn wrapper(job: &Job, symbol: &str) -> Option<String> {
    const NO_STATUS: &[&str] =
        &["String", "Name", "Version", "ChannelDesc", "ExtensionFunction", "FromGL", "cudaLaunchKernel", "_string"];
    let name = if symbol.starts_with("ucp_") { symbol } else { symbol.split('_').next()? };
    if backend_of(name).is_none() || NO_STATUS.iter().any(|part| symbol.contains(part)) {
        return None;
    }
    let status = OPENCL_STATUS.iter().find(|(api, _)| *api == name).map_or(-1, |&(_, status)| status);
    let call = job.project.call_in(job.subject.span).and_then(|call| job.project.find_through(&call, &acquires));
    let counted = call.filter(|call| call.name.split('_').next() == Some(name) && is_library_call(name));
    let slot = counted
        .and_then(|call| call.acquires.iter().find_map(|it| if let Slot::Out(at) = it { Some(*at) } else { None }));
    Some(format!("GPULINT_WRAP({symbol}, \"{name}\", {status}, {})\n", slot.map_or(-1, |at| at as i32)))
}

/// `a::b` for the start of a mangled name.
fn readable(symbol: &str) -> String {
    let Some(mut rest) = symbol.strip_prefix("_Z") else { return symbol.into() };
    rest = rest.trim_start_matches(|c: char| c.is_ascii_uppercase());
    let mut parts = Vec::new();
    while let Some((digits, after)) = rest.find(|c: char| !c.is_ascii_digit()).map(|end| rest.split_at(end))
        && let Some((part, after)) = digits.parse().ok().and_then(|length| after.split_at_checked(length))
    {
        parts.push(part);
        rest = if symbol.starts_with("_ZN") { after } else { "" };
    }
    if parts.is_empty() { symbol.into() } else { parts.join("::") }
}

/// The file that defines a symbol, given as the linker prints it.
fn definition(job: &Job, from: FileId, symbol: &str) -> Option<FileId> {
    let program = job.project.program;
    // `void a::B<int>::f<char>(int)` is `a::B::f`, and `vtable for a::B` is `a::B`.
    let mut depth = 0;
    let outside_arguments = symbol.chars().filter(|&c| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0 && c != '>'
    });
    let plain: String = outside_arguments.collect();
    let path = Name::from(plain.split(['(', '[']).next()?.rsplit(' ').next()?);
    let named = program.lookup(from, &[], path).into_iter().flat_map(|item| match item {
        ItemId::Function(id) => vec![id.file],
        ItemId::Global(id) if !program.global(id).is_declaration => vec![id.file],
        ItemId::Record(id) => program.members(id).into_iter().map(|member| member.file).collect(),
        _ => Vec::new(),
    });
    let methods = program
        .methods_named(Name::from(last_segment(path)))
        .into_iter()
        .filter(|&id| program.function(id).record.is_some_and(|record| path.contains(&format!("{record}::"))));
    let shared =
        |file: &FileId| program.path(*file).bytes().zip(program.path(from).bytes()).take_while(|(a, b)| a == b).count();
    let is_source = |file: &FileId| !program.path(*file).rsplit('.').next().is_some_and(|end| end.contains('h'));
    let files = named.chain(methods.map(|id| id.file)).filter(|&file| !program.includes(from, file));
    files.max_by_key(|file| (is_source(file), shared(file)))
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
