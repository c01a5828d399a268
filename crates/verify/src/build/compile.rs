//! Compiling a file of a project that has not been configured or built, and may lack some of what it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use gpulint_ir::{FileId, Span};

use super::diagnostics::{Error, errors};
use super::overlay::Overlay;
use super::prune::{Cut, attribute_macro, cut_for};
use super::{Job, first_error, flags, run_tool};
use crate::question::Backend;
use crate::slice::literal;

const MAX_PASSES: usize = 14;
/// From this pass on, any function but the one under test loses its whole body for an error.
const COARSE_PASS: usize = 4;
/// No further pass or file is started after this.
const PATIENCE: Duration = Duration::from_secs(180);

/// Ends the lines of a driver that it can do without.
pub(crate) const OPTIONAL: &str = "// Optional.";

/// What a missing header would most likely have included.
#[rustfmt::skip]
const STANDARD_HEADERS: &[&str] = &[
    "assert.h", "float.h", "limits.h", "math.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h", "algorithm",
    "cmath", "iostream", "memory", "stdexcept", "string", "vector",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    C,
    Cpp,
    Cuda,
}

pub(crate) struct Compiler<'c, 'j, 'a> {
    pub(super) job: &'c Job<'j, 'a>,
    pub(crate) overlay: Overlay,
    /// The code under test, which must stay in.
    pub(crate) needed: Vec<Span>,
    /// The headers that were not found, and the macros that were defined on a guess.
    pub(crate) missing_headers: BTreeSet<String>,
    pub(crate) guessed: BTreeSet<String>,
    pub(crate) cuts: usize,
    /// Lines for the file that every other starts with, by the name that each declares.
    declarations: BTreeMap<String, String>,
    folders: Vec<PathBuf>,
    /// The file being compiled is in no `compile_commands.json`.
    guesses_folders: bool,
    /// The files that objects have been made of.
    compiled: Vec<FileId>,
    started: Instant,
}

impl<'c, 'j, 'a> Compiler<'c, 'j, 'a> {
    pub(crate) fn new(job: &'c Job<'j, 'a>) -> Result<Self, String> {
        job.tools.require(job.question.backend)?;
        job.tools.runtime_objects()?;
        let root = std::fs::canonicalize(job.folder).map_err(|error| error.to_string())?.join("source");
        job.write("stand-ins/gtest/gtest.h", "#include \"../../gpulint_gtest.h\"\n")?;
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
            folders: Vec::new(),
            guesses_folders: true,
            compiled: Vec::new(),
            started: Instant::now(),
        })
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.started.elapsed() > PATIENCE
    }

    pub(super) fn path_of(&self, file: FileId) -> PathBuf {
        self.overlay.root.join(self.job.project.program.path(file))
    }

    /// Makes an object file of `driver`, which includes `source`, or else of `source` itself.
    pub(crate) fn compile(&mut self, source: FileId, driver: Option<&str>) -> Result<PathBuf, String> {
        let (job, program) = (self.job, self.job.project.program);
        let included = flags::included(job.project, source);
        self.overlay.expect(included.iter().map(|&file| program.path(file)))?;
        let recorded = flags::from_database(job.project, source);
        self.guesses_folders = recorded.is_none();
        let mut flags = recorded.unwrap_or_else(|| flags::guess(job, &included, &mut self.guessed));
        flags.extend(driver.map(|_| job.driver_flags()).unwrap_or_default());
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
        let dialect = match job.question.backend == Backend::Cuda && flags::needs_nvcc(job.project, source, &included) {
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
        if !self.missing_headers.is_empty() || self.cuts > 0 {
            let include = |name: &&str| {
                let line = format!("#include <{name}>\n");
                if name.ends_with(".h") { line } else { format!("#ifdef __cplusplus\n{line}#endif\n") }
            };
            prelude.extend(STANDARD_HEADERS.iter().map(include));
        }
        prelude.extend(self.declarations.values().map(|line| format!("{line}\n")));
        self.job.write("prelude.h", prelude)?;
        driver.map_or(Ok(()), |lines| self.job.write("driver.cpp", lines.join("\n") + "\n"))?;
        self.overlay.save()
    }

    fn command(&self, dialect: Dialect, flags: &[String]) -> Result<Command, String> {
        let (Job { tools, folder, question, .. }, nvcc) = (self.job, dialect == Dialect::Cuda);
        let mut host = vec!["-g1", "-fPIC", "-ffunction-sections", "-fdata-sections", "-fpermissive"];
        host.extend(["-fno-access-control", "-Wno-narrowing", "-Wno-return-type"]);
        host.push("-fsanitize-coverage=trace-cmp");
        let mut command = if nvcc { tools.nvcc()? } else { tools.compiler() };
        if nvcc {
            command.args(["-x", "cu", "--extended-lambda", "--expt-relaxed-constexpr", "-Xcudafe=--error_limit=1000"]);
            command.args(self.job.architecture.map(|(major, minor)| format!("-arch=sm_{major}{minor}")));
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
        command.arg("-I").arg(folder.join("absent"));
        Ok(command)
    }

    /// A project's own `math.h` is for its `#include "math.h"`, and must not hide the system's.
    fn include_flags(&self, folder: &Path, nvcc: bool) -> Vec<OsString> {
        let is_system_header = |name: &str| name.ends_with(".h") && self.job.tools.header(name).is_some();
        let mut names = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let hides = self.guesses_folders && names.any(|name| name.to_str().is_some_and(is_system_header));
        // nvcc splits what it passes on, and gives it to a shell.
        let plain = folder.to_str().filter(|it| it.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c)));
        match (hides, nvcc, plain) {
            (true, false, _) => vec!["-iquote".into(), folder.into(), "-idirafter".into(), folder.into()],
            (true, true, Some(folder)) => vec![format!("-Xcompiler=-iquote{folder},-idirafter{folder}").into()],
            _ => vec!["-I".into(), folder.into()],
        }
    }

    /// Finds a header in the project, or puts an empty one in its place. Says whether that is news.
    fn supply(&mut self, name: &str, source: FileId) -> Result<bool, String> {
        if let Some(folder) = flags::folder_holding(self.job.project, name, source) {
            let folder = self.overlay.root.join(folder);
            if !self.folders.contains(&folder) {
                self.folders.push(folder);
                return Ok(true);
            }
        }
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Ok(false);
        }
        self.job.write(Path::new("absent").join(name), stand_in(self.job, name, source))?;
        Ok(self.missing_headers.insert(name.into()))
    }

    /// A compiler stops at the first missing header, but the preprocessor can list them all.
    fn supply_all(&mut self, input: &Path, source: FileId, flags: &[String], dialect: Dialect) -> Result<(), String> {
        let mut news = true;
        while std::mem::take(&mut news) && !self.is_out_of_time() {
            let mut command = self.command(if dialect == Dialect::C { dialect } else { Dialect::Cpp }, flags)?;
            command.args((dialect == Dialect::Cuda).then_some("-D__CUDACC__")).args(["-M", "-MG"]).arg(input);
            let (Ok(rule) | Err(rule)) = run_tool(&mut command, self.job.folder);
            let listed = rule.lines().filter(|line| line.starts_with(' ') || line.contains(".o: "));
            let listed = listed.filter(|line| !line.contains('|') && !line.contains(" from ") && !line.contains("\\ "));
            let names: Vec<_> = listed.flat_map(str::split_whitespace).collect();
            let folders = self.folders.len();
            // Those in the project come first, since one folder may hold several, and they may include more.
            for in_project in [true, false] {
                for name in names.iter().filter(|name| !name.starts_with(['/', '\\']) && !name.ends_with(':')) {
                    let found = self.folders.iter().any(|folder| folder.join(name).exists());
                    let held = flags::folder_holding(self.job.project, name, source).is_some();
                    if !found && held == in_project && !self.job.folder.join(name).exists() {
                        self.supply(name, source)?;
                    }
                }
                news = self.folders.len() > folders;
                if news {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Says whether anything was changed. Fails if the code under test itself would have to go.
    fn mend(
        &mut self,
        errors: &[Error],
        included: &[FileId],
        pass: usize,
        driver: &mut Option<Vec<String>>,
    ) -> Result<bool, String> {
        let (project, program) = (self.job.project, self.job.project.program);
        let (mut cuts, mut changed, mut fatal) = (Vec::new(), false, None);
        let mut handled = BTreeSet::new();
        let mut declared = false;
        for error in errors {
            let own = error.places.iter().find_map(|(file, line)| Some((self.overlay.original(file)?, *line)));
            let Some((path, line)) = own else {
                let in_driver = error.places.iter().find(|(file, _)| file.ends_with("driver.cpp"));
                let line = in_driver.zip(driver.as_mut()).and_then(|((_, line), lines)| lines.get_mut(line - 1));
                if let Some(line) = line.filter(|line| line.ends_with(OPTIONAL)) {
                    let is_call = line.contains("is_chosen(");
                    let head = line.split_once(") ").filter(|_| is_call).map(|(head, _)| head.to_owned());
                    let reason = literal(&format!("a call that does not compile: {}", error.message));
                    *line = head.map(|head| format!("{head}) gpulint::absent({reason});")).unwrap_or_default();
                    changed = true;
                }
                continue;
            };
            let id = included.iter().copied().find(|&file| Path::new(program.path(file)) == path);
            if let Some(id) = id {
                self.overlay.open(program.path(id), program.text(id));
            }
            let file = self.overlay.file(&path)?;
            let needed: Vec<_> = self.needed.iter().filter(|span| Some(span.file) == id).collect();
            let holds_needed = |cut: &Cut| needed.iter().any(|span| cut.range().contains(&(span.start as usize)));
            let coarse = cut_for(file, line, pass >= COARSE_PASS).filter(|cut| !holds_needed(cut));
            let Some(cut) = coarse.or_else(|| cut_for(file, line, false)) else { continue };
            let mentions = |text: &str| included.iter().any(|&file| program.text(file).contains(text));
            let mut declarations = Vec::new();
            match (&cut, error.undeclared()) {
                (Cut::Declaration(range), _) if !self.missing_headers.is_empty() => {
                    let unknown =
                        |name: &String| !mentions(&format!("define {name}")) && !mentions(&format!("{name};"));
                    let names = attribute_macro(file, range).into_iter().filter(unknown);
                    declarations.extend(names.map(|name| (format!("#define {name}"), name)));
                }
                // It may be called only on a path that is not taken, deep in a macro.
                (Cut::Statements(_), Some(name)) if mentions(&format!("{name}(")) || mentions(&format!("{name} (")) => {
                    declarations.push((absent_function(name), name.to_owned()));
                }
                _ => {}
            }
            declarations.retain(|(_, name)| handled.contains(name) || !self.declarations.contains_key(name));
            if !declarations.is_empty() {
                for (line, name) in declarations {
                    handled.insert(name.clone());
                    self.declarations.insert(name, line);
                }
                declared = true;
            } else if holds_needed(&cut) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                fatal.get_or_insert_with(|| format!("it does not compile: {name}:{line}: {:.200}", error.message));
            } else if matches!(cut, Cut::Declaration(_))
                && id.is_some_and(|id| self.compiled.iter().any(|&done| project.program.includes(done, id)))
            {
                // Objects must agree on what a header declares.
                return Err(format!("it does not compile: {:.200}", error.message));
            } else {
                cuts.push((path, line, cut, &error.message));
            }
        }
        // Many errors may have come of what is now declared.
        if declared {
            return Ok(true);
        }
        for (path, line, cut, message) in cuts {
            let file = self.overlay.file(&path)?;
            if !file.is_removed(cut.range()) {
                cut.apply(file, &path, line, message);
                self.cuts += 1;
                changed = true;
            }
        }
        // An error there may follow from an earlier one, so it counts only if it stays.
        fatal.filter(|_| !changed || pass >= 2).map_or(Ok(changed), Err)
    }
}

/// A header that a build would generate, from its template with no option switched on. Any other is empty.
fn stand_in(job: &Job, name: &str, source: FileId) -> String {
    if name == "glog/logging.h" {
        return "#include \"../../gpulint_glog.h\"\n".into();
    }
    let file = name.rsplit('/').next().unwrap_or(name);
    let template = [name, file].into_iter().flat_map(|it| [format!("{it}.in"), format!("{it}.cmake")]).find_map(|it| {
        let folder = flags::folder_holding(job.project, &it, source)?;
        std::fs::read_to_string(job.project.root.join(folder).join(it)).ok()
    });
    template.unwrap_or_default().lines().map(|line| filled_in(line) + "\n").collect()
}

fn filled_in(line: &str) -> String {
    if let Some((_, name)) = line.split_once("cmakedefine01") {
        return format!("#define {name} 0");
    } else if line.contains("cmakedefine") || line.trim_start().starts_with('@') {
        return String::new();
    }
    let mut line = line.to_owned();
    for (open, close) in [("${", '}'), ("@", '@')] {
        while let Some((before, rest)) = line.split_once(open)
            && let Some((_, after)) = rest.split_once(close).filter(|(name, _)| !name.contains(' '))
        {
            line = format!("{before}1{after}");
        }
    }
    line
}

const PLAIN: &str = "-DGPULINT_PLAIN_OBJECTS";

fn needs_newer_standard(error: &Error) -> bool {
    let names = ["'concept'", "\"concept\"", "'requires'", "\"requires\"", "'span'", "\"span\"", "'consteval'"];
    error.message.contains("++20") || names.iter().any(|name| error.message.contains(name))
}

/// A macro's arguments need not be expressions.
fn absent_function(name: &str) -> String {
    let stop = format!("GPULINT_ABSENT(\"`{name}`, which no header that was found declares\")");
    if name.contains(char::is_lowercase) {
        format!("#ifdef __cplusplus\ntemplate <class... T> ::gpulint::Absent {name}(const T&...) {{ {stop}; }}\n#endif")
    } else {
        format!("#define {name}(...) ({stop}, GPULINT_NO_VALUE)")
    }
}
