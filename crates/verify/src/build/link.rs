//! Linking a C-family harness: with the libraries and the project's files that it turns out to need.
//!
//! A function can refer to most of its project, and call little of it. So a file of functions is compiled only once a
//! run has stopped at one of them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gpulint_ir::FileId;

use super::libraries::{DRIVER_STUB, driver_stub, is_core, library_of};
use super::symbols::{definition, readable};
use super::wrappers::wrapper;
use super::{Compiler, Job, first_error, flags, run_tool};
use crate::question::Experiment;
use crate::slice::literal;

/// No more of the project's files are compiled once they have taken this long.
const PATIENCE: Duration = Duration::from_secs(120);
/// After a file that a run needs, others are compiled for this long, since the next run may well need them.
const AHEAD: Duration = Duration::from_secs(2);

pub(crate) struct Linker<'j, 'a> {
    job: &'j Job<'j, 'a>,
    /// With the file under test. A slice has neither.
    project: Option<(Compiler<'j, 'a>, FileId)>,
    /// Functions that `gpulint_wraps.h` stands in for.
    wrapped: &'static [&'static str],
    objects: Vec<PathBuf>,
    /// The symbols that nothing defines so far.
    absent: Vec<String>,
    tried: BTreeSet<FileId>,
    spent: Duration,
}

impl<'j, 'a> Linker<'j, 'a> {
    fn new(job: &'j Job<'j, 'a>, object: PathBuf) -> Result<Self, String> {
        let objects = [vec![object], job.tools.runtime_objects()?].concat();
        let (absent, tried) = Default::default();
        Ok(Linker { job, project: None, wrapped: &[], objects, absent, tried, spent: Duration::ZERO })
    }

    /// Makes `harness` from a slice.
    pub(crate) fn slice(job: &'j Job<'j, 'a>, code: &str) -> Result<(), String> {
        job.tools.require(job.question.backend)?;
        // These come first, since they fail only for want of a compiler.
        let mut linker = Linker::new(job, job.folder.join("slice.o"))?;
        linker.objects.push(job.tools.runtime_object("gpulint_slice")?);
        super::tools::RUNTIME.iter().try_for_each(|(file, text)| job.write(file, text))?;
        job.write("slice.cpp", code)?;
        let mut command = job.tools.compiler();
        command.args(["-std=gnu++17", "-g1", "-fPIC", "-w", "-fpermissive", "-c", "slice.cpp", "-o", "slice.o"]);
        command.args(job.tools.toolkit_includes().iter().flat_map(|it| ["-idirafter".as_ref(), it.as_os_str()]));
        run_tool(&mut command, job.folder)
            .map_err(|output| format!("it does not compile: {}", first_error(&output)))?;
        linker.link(Duration::ZERO).map(|()| linker.finish())
    }

    /// Makes `harness` from the object file of a driver that includes `source`.
    pub(crate) fn driver(
        compiler: Compiler<'j, 'a>,
        source: FileId,
        object: PathBuf,
        wrapped: &'static [&'static str],
    ) -> Result<Self, String> {
        let job = compiler.job;
        let mut linker = Linker { project: Some((compiler, source)), wrapped, ..Linker::new(job, object)? };
        // Nothing can be added where the project is not.
        linker.link(if job.portable { PATIENCE } else { Duration::ZERO }).map(|()| linker)
    }

    /// Links `harness` again with the function at which a run stopped. Says whether there was a file to add.
    pub(crate) fn add(&mut self, symbol: &str) -> bool {
        while let Some(file) = self.untried(symbol).map(|(file, _)| file) {
            if self.compile(file) {
                return self.link(AHEAD).is_ok();
            }
        }
        false
    }

    /// Says how the build differs from the project's own.
    pub(crate) fn assumptions(&self) -> Vec<String> {
        self.project.iter().flat_map(|(compiler, _)| compiler.assumptions(!self.absent.is_empty())).collect()
    }

    /// Leaves only what a reader of an emitted harness needs.
    pub(crate) fn finish(self) {
        let own = ["calls.o", DRIVER_STUB].map(|name| self.job.folder.join(name));
        for object in self.objects.iter().chain(&own).filter(|input| input.starts_with(self.job.folder)) {
            let _ = fs::remove_file(object);
        }
        self.project.into_iter().for_each(|(compiler, _)| compiler.overlay.finish());
    }

    /// The next file that may define a symbol, and whether that is data.
    fn untried(&self, symbol: &str) -> Option<(FileId, bool)> {
        let &(_, source) = self.project.as_ref().filter(|_| self.spent < PATIENCE)?;
        let found = definition(self.job.project, source, symbol);
        found.files.into_iter().find(|file| !self.tried.contains(file)).map(|file| (file, found.is_data))
    }

    /// What does not compile is missed only if it is called.
    fn compile(&mut self, file: FileId) -> bool {
        let (started, before) = (Instant::now(), self.objects.len());
        self.tried.insert(file);
        self.objects.extend(self.project.as_mut().and_then(|(compiler, _)| compiler.compile(file, None).ok()));
        self.spent += started.elapsed();
        self.objects.len() > before
    }

    /// Each failed link names what is missing: a library, the driver, or another file of the project.
    fn link(&mut self, ahead: Duration) -> Result<(), String> {
        let (job, until) = (self.job, self.spent + ahead);
        loop {
            let needed = undefined(&self.run(&[]).err().unwrap_or_default());
            let is_ours = |symbol: &str| {
                let source = self.project.as_ref().map(|&(_, source)| source);
                source.is_some_and(|source| !definition(job.project, source, symbol).files.is_empty())
            };
            let from_library = |symbol: &String| {
                let library = library_of(symbol).filter(|&name| is_core(name) || !is_ours(symbol))?;
                (is_core(library) || job.tools.has_library(library)).then(|| (symbol.clone(), library))
            };
            let calls: Vec<_> = needed.iter().filter_map(from_library).collect();
            let libraries = self.libraries(&calls)?;
            // The table of absent symbols is one of those needed.
            self.absent = match calls.len() + 1 < needed.len() || calls.iter().any(|(symbol, _)| is_ours(symbol)) {
                true => undefined(&self.run(&libraries).err().unwrap_or_default()),
                false => Vec::new(),
            };
            self.absent.retain(|it| !it.contains("absent_symbols"));
            let mut added = BTreeSet::new();
            for symbol in self.absent.clone() {
                let Some((file, is_data)) = self.untried(&symbol) else { continue };
                let is_quick = || job.portable || !flags::needs_nvcc(job, file, &flags::included(job.project, file));
                // The file just added may have had this too.
                if (is_data || self.spent < until && is_quick()) && !self.may_define(&added, &symbol) {
                    added.insert(file);
                    self.compile(file);
                }
            }
            if added.is_empty() {
                return self.intercept(&calls, libraries);
            }
        }
    }

    fn may_define(&self, files: &BTreeSet<FileId>, symbol: &str) -> bool {
        let mut found = self.project.iter().flat_map(|&(_, from)| definition(self.job.project, from, symbol).files);
        found.any(|file| files.contains(&file))
    }

    /// The arguments that link the libraries of these calls.
    fn libraries(&self, calls: &[(String, &str)]) -> Result<Vec<OsString>, String> {
        let names: BTreeSet<_> = calls.iter().map(|&(_, library)| library).collect();
        let argument = |name: &str| match name {
            "cuda" => driver_stub(self.job, calls.iter().filter(|it| it.1 == name).map(|it| it.0.as_str())),
            // As nvcc links it by default, which decides when it shuts down.
            "cudart" if self.job.question.experiment == Experiment::AtExit => {
                Ok(self.job.tools.library("cudart_static"))
            }
            _ => Ok(self.job.tools.library(name)),
        };
        names.into_iter().map(argument).collect()
    }

    /// The last link, which sends GPU calls through the harness and gives each absent symbol an address.
    fn intercept(&mut self, calls: &[(String, &str)], mut flags: Vec<OsString>) -> Result<(), String> {
        let (job, is_driver) = (self.job, self.project.is_some());
        let is_free = |it: &&String| is_driver && !self.wrapped.contains(&it.as_str()) && !self.absent.contains(it);
        let wrappers: Vec<_> =
            calls.iter().map(|it| &it.0).filter(is_free).filter_map(|it| Some((it, wrapper(job, it)?))).collect();
        // It comes before the libraries that only it refers to.
        flags.insert(0, "calls.o".into());
        let mut per_thread = BTreeSet::new();
        loop {
            let mut code = String::from("// Written by `gpulint verify`.\n#include \"gpulint_wrap.h\"\n\n");
            let (mut flags, mut table) = (flags.clone(), String::new());
            for (symbol, line) in wrappers.iter().filter(|(symbol, _)| !self.absent.contains(symbol)) {
                code += line;
                flags.push(format!("-Wl,--wrap={symbol}").into());
            }
            for (index, symbol) in self.absent.iter().enumerate().filter(|_| is_driver) {
                let storage = if per_thread.contains(symbol) { "__thread " } else { "" };
                code += &format!("alignas(64) {storage}char absent{index}[4096] asm({});\n", literal(symbol));
                let told = literal(&format!("`{}`, which was not found or does not compile", readable(symbol)));
                if storage.is_empty() {
                    table += &format!("  {{absent{index}, {}, {told}}},\n", literal(symbol));
                }
            }
            code += &format!("\nconst gpulint::AbsentSymbol gpulint::absent_symbols[] = {{\n{table}  {{}}}};\n");
            job.write("calls.cpp", code)?;
            // With no line numbers, so that a call is charged to its caller.
            run_tool(job.tools.compiler().args(["-std=gnu++17", "-fPIC", "-c", "calls.cpp"]), job.folder)
                .map_err(|it| first_error(&it))?;
            let Err(output) = self.run(&flags) else { return Ok(()) };
            let mismatched = self.absent.iter().find(|symbol| output.contains(&format!("{symbol}: TLS reference")));
            // A library may lack a call that its header has.
            let lacking = undefined(&output).into_iter().filter(|it| is_driver && !self.absent.contains(it));
            let lacking: Vec<_> = lacking.collect();
            if lacking.is_empty() && !mismatched.is_some_and(|symbol| per_thread.insert(symbol.clone())) {
                return Err(format!("it does not link: {}", first_error(&output)));
            }
            self.absent.extend(lacking);
        }
    }

    fn run(&self, flags: &[OsString]) -> Result<String, String> {
        let mut command = self.job.tools.compiler();
        command.args(&self.objects).args(flags).args(["-o", "harness", "-pthread", "-ldl", "-lrt"]);
        command.arg("-Wl,--gc-sections,--allow-shlib-undefined,--allow-multiple-definition,--no-demangle");
        command.args(["main"].iter().chain(self.wrapped).map(|name| format!("-Wl,--wrap={name}")));
        run_tool(&mut command, self.job.folder)
    }
}

/// In the order of their first use.
fn undefined(output: &str) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let symbols = output.lines().filter_map(|line| line.split_once("undefined reference to `")?.1.strip_suffix('\''));
    symbols.filter(|symbol| seen.insert(*symbol)).map(String::from).collect()
}
