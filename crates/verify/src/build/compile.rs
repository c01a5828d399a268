//! Compiling a file of a project that has not been configured or built, and may lack some of what it needs.

mod mend;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use gpulint_ir::{FileId, Span};

use super::diagnostics::{Error, errors};
use super::overlay::Overlay;
use super::{Job, database, defines, first_error, flags, headers, run_tool};
use crate::backend::Backend;

const MAX_PASSES: usize = 14;
/// No further pass over one file is started after this.
const PATIENCE: Duration = Duration::from_secs(180);

/// Ends the lines of a driver that it can do without.
pub(crate) const OPTIONAL: &str = "// Optional.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    C,
    Cpp,
    Cuda,
}

pub(crate) struct Compiler<'j, 'a> {
    pub(super) job: &'j Job<'j, 'a>,
    pub(crate) overlay: Overlay,
    /// The code under test, which must stay in.
    pub(crate) needed: Vec<Span>,
    /// The headers that were not found, and the macros that were defined on a guess.
    pub(crate) missing_headers: BTreeSet<String>,
    pub(crate) guessed: BTreeSet<String>,
    cuts: usize,
    /// A file uses some of the standard library without including it.
    lacks_standard: bool,
    /// Lines for the file that every other starts with, by the name that each declares.
    declarations: BTreeMap<String, String>,
    /// Those found to hold a header: the project's, and those of installed libraries.
    pub(super) folders: Vec<PathBuf>,
    pub(super) library_folders: Vec<PathBuf>,
    /// The file being compiled is in no `compile_commands.json`.
    pub(crate) guesses_folders: bool,
    /// The files that objects have been made of.
    compiled: Vec<FileId>,
    architecture: Option<(i32, i32)>,
    started: Instant,
}

impl<'j, 'a> Compiler<'j, 'a> {
    pub(crate) fn new(job: &'j Job<'j, 'a>) -> Result<Self, String> {
        job.tools.require(job.question.backend)?;
        job.tools.runtime_objects()?;
        let root = std::fs::canonicalize(job.folder).map_err(|error| error.to_string())?.join("source");
        for name in ["gtest/gtest.h", "gmock/gmock.h"] {
            job.write(Path::new("stand-ins").join(name), "#include \"../../gpulint_gtest.h\"\n")?;
        }
        super::tools::RUNTIME.iter().try_for_each(|(file, text)| job.write(file, text))?;
        Ok(Compiler {
            job,
            overlay: Overlay::new(
                job.project.root,
                &root,
                [job.project.program.path(job.subject.span.file)].into_iter(),
            )?,
            needed: Vec::new(),
            missing_headers: BTreeSet::new(),
            guessed: BTreeSet::new(),
            cuts: 0,
            declarations: BTreeMap::new(),
            lacks_standard: false,
            folders: Vec::new(),
            library_folders: Vec::new(),
            guesses_folders: true,
            compiled: Vec::new(),
            architecture: job.architecture,
            started: Instant::now(),
        })
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.started.elapsed() > PATIENCE
    }

    /// Says how the build differs from the project's own. `lacks_symbols` is for a link that does.
    pub(super) fn assumptions(&self, lacks_symbols: bool) -> Vec<String> {
        let listed = |start: &str, names: &BTreeSet<String>| {
            let first: Vec<_> = names.iter().take(6).map(|name| format!("`{name}`")).collect();
            let more = if names.len() > first.len() { " and more" } else { "" };
            (!names.is_empty()).then(|| format!("{start} {}{more}", first.join(", ")))
        };
        let left_out = "code that does not compile or link is left out, and ends any run that reaches it";
        let assumptions = [
            listed("the build defines", &self.guessed),
            listed("headers that were not found have stand-ins:", &self.missing_headers),
            (self.cuts > 0 || lacks_symbols).then(|| left_out.into()),
        ];
        assumptions.into_iter().flatten().collect()
    }

    /// Macros that the project's build files define, and whose absence explains errors.
    fn missed_defines(&self, errors: &[Error], flags: &[String], included: &[FileId]) -> Option<Vec<String>> {
        let project = Some(self.job.project).filter(|_| self.guesses_folders)?;
        // A switch could change a type that an earlier object has.
        let headers = if self.compiled.is_empty() { included } else { &[] };
        Some(defines::explaining(project, errors, flags, headers)).filter(|found| !found.is_empty())
    }

    pub(super) fn path_of(&self, file: FileId) -> PathBuf {
        self.overlay.root.join(self.job.project.program.path(file))
    }

    /// Makes an object file of `driver`, which includes `source`, or else of `source` itself.
    pub(crate) fn compile(&mut self, source: FileId, driver: Option<&str>) -> Result<PathBuf, String> {
        let (job, program) = (self.job, self.job.project.program);
        let included = flags::included(job.project, source);
        if driver.is_none() {
            self.started = Instant::now();
        }
        self.overlay.expect(included.iter().map(|&file| program.path(file)))?;
        let recorded = database::flags(job.project, source);
        self.guesses_folders = recorded.is_none();
        if self.guesses_folders && driver.is_some() {
            self.supply_templates(source)?;
        }
        let mut flags = recorded.unwrap_or_else(|| flags::guess(job, &included, &mut self.guessed));
        // A driver is C++, whatever it includes.
        let is_c = program.path(source).ends_with(".c") && driver.is_none();
        if program.path(source).ends_with(".c") && !is_c {
            flags.extend(
                [
                    "-DGPULINT_C_SOURCE",
                    "-Drestrict=__restrict",
                    "-D_Static_assert=static_assert",
                    "-D_Thread_local=thread_local",
                ]
                .map(String::from),
            );
        }
        let dialect = match flags::needs_nvcc(job, source, &included) {
            true => Dialect::Cuda,
            false if is_c => Dialect::C,
            false => Dialect::Cpp,
        };
        let mut driver = driver.map(|code| code.lines().map(String::from).collect::<Vec<_>>());
        let input = if driver.is_some() { job.folder.join("driver.cpp") } else { self.path_of(source) };
        let object = job.folder.join(format!("{}.o", self.compiled.len()));
        let (mut pass, mut reason, mut listed) = (0, String::from("it ran out of time"), false);
        while pass < MAX_PASSES && !self.is_out_of_time() {
            self.save(driver.as_deref())?;
            let mut command = self.command(dialect, &flags)?;
            let Err(output) = run_tool(command.arg("-c").arg(&input).arg("-o").arg(&object), job.folder) else {
                self.compiled.push(source);
                return Ok(object);
            };
            reason = first_error(&output);
            let errors = errors(&output);
            if let Some((name, error)) = errors.iter().find_map(|it| Some((it.missing_header()?, it))) {
                if self.supply(name, source)? {
                    if !std::mem::replace(&mut listed, true) {
                        self.supply_all(&input, source, &flags, dialect)?;
                    }
                    continue;
                }
                self.missing_headers.insert(name.into());
                self.mend(std::slice::from_ref(error), &included, 0, &mut driver)?;
            } else if !flags.iter().any(|it| it.contains("++20")) && errors.iter().any(needs_newer_standard) {
                flags.push("-std=c++20".into());
            } else if let Some(defines) = self.missed_defines(&errors, &flags, &included) {
                flags.extend(defines.iter().map(|define| format!("-D{define}")));
                // Objects must agree on what a header declares.
                if self.compiled.is_empty() {
                    self.guessed.extend(defines);
                }
                continue;
            } else if output.contains("Internal Compiler Error") && self.architecture.take().is_some() {
                // The driver can compile for this device what nvcc makes for its default one.
                continue;
            } else if !self.lacks_standard && dialect != Dialect::C && errors.iter().any(Error::misses_standard) {
                self.lacks_standard = true;
                continue;
            } else if !self.mend(&errors, &included, pass, &mut driver)? {
                // An error in a constructor that the harness chose has no line to leave out.
                let in_harness = |it: &Error| it.places.iter().any(|(file, _)| file.ends_with("gpulint_values.h"));
                if flags.iter().any(|it| it == PLAIN) || !errors.iter().any(in_harness) {
                    break;
                }
                flags.push(PLAIN.into());
            }
            pass += 1;
        }
        Err(format!("it does not compile: {reason}"))
    }

    fn save(&mut self, driver: Option<&[String]>) -> Result<(), String> {
        let mut prelude = String::from("#include \"gpulint_probes.h\"\n");
        if !self.missing_headers.is_empty() || self.cuts > 0 || self.lacks_standard {
            prelude += &headers::standard_includes(self.lacks_standard);
        }
        prelude.extend(self.declarations.values().map(|line| format!("{line}\n")));
        self.job.write("prelude.h", prelude)?;
        driver.map_or(Ok(()), |lines| self.job.write("driver.cpp", lines.join("\n") + "\n"))?;
        self.overlay.save()
    }

    pub(super) fn command(&self, dialect: Dialect, flags: &[String]) -> Result<Command, String> {
        let (Job { tools, folder, question, .. }, nvcc) = (self.job, dialect == Dialect::Cuda);
        let mut host = vec!["-g1", "-fPIC", "-ffunction-sections", "-fdata-sections", "-fpermissive"];
        host.extend(["-fno-access-control", "-Wno-narrowing", "-Wno-return-type"]);
        host.push("-fsanitize-coverage=trace-cmp");
        let mut command = if nvcc { tools.nvcc()? } else { tools.compiler() };
        if nvcc {
            command.args(["-x", "cu", "--extended-lambda", "--expt-relaxed-constexpr", "-Xcudafe=--error_limit=1000"]);
            command.args(self.architecture.map(|(major, minor)| format!("-arch=sm_{major}{minor}")));
            command.args(host.iter().map(|flag| format!("-Xcompiler={flag}")));
        } else {
            command.args(["-x", if dialect == Dialect::C { "c" } else { "c++" }]).args(host).args(tools.error_flags());
            // Project folders come later, so that a stand-in for a vendor's header does not shadow the real one.
            let (flag, header) = match question.backend {
                Backend::Cuda => ("-I", Some("cuda_runtime.h")),
                _ => ("-idirafter", None),
            };
            command.args(tools.toolkit_includes().into_iter().flat_map(|it| [OsString::from(flag), it.into()]));
            command.args(header.iter().flat_map(|header| ["-include", header]));
        }
        if dialect != Dialect::C && !flags.iter().any(|flag| flag.starts_with("-std=")) {
            command.arg(if nvcc { "-std=c++17" } else { "-std=gnu++17" });
        }
        command.arg("-w").arg("-include").arg(folder.join("prelude.h")).arg("-I").arg(folder.join("stand-ins"));
        for flag in flags {
            match flag.strip_prefix("-I") {
                Some(folder) => command.args(self.include_flags(&self.overlay.moved(Path::new(folder)), nvcc)),
                None if flag.starts_with('/') => command.arg(self.overlay.moved(Path::new(flag))),
                None => command.arg(flag),
            };
        }
        command.args(self.folders.iter().flat_map(|it| self.include_flags(it, nvcc)));
        command.args(self.library_folders.iter().flat_map(|it| ["-isystem".as_ref(), it.as_os_str()]));
        command.arg("-isystem").arg(folder.join("absent"));
        Ok(command)
    }
}

const PLAIN: &str = "-DGPULINT_PLAIN_OBJECTS";

fn needs_newer_standard(error: &Error) -> bool {
    let names = ["'concept'", "\"concept\"", "'requires'", "\"requires\"", "'span'", "\"span\"", "'consteval'"];
    error.message.contains("++20") || names.iter().any(|name| error.message.contains(name))
}
