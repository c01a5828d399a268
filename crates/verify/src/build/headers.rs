//! Finding the headers that a file includes, and standing in for those that are nowhere.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path};

use gpulint_ir::FileId;

use super::compile::Dialect;
use super::{Compiler, Job, flags, run_tool};
use crate::backend::Backend;
use crate::cxx::directives;

/// What a missing header would most likely have included.
#[rustfmt::skip]
const STANDARD_HEADERS: &[&str] = &[
    "assert.h", "float.h", "limits.h", "math.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h", "time.h",
    "algorithm", "cmath", "iostream", "memory", "stdexcept", "string", "vector",
];
/// These are slow to compile, so they wait until something in `std` is missed.
#[rustfmt::skip]
const RARER_HEADERS: &[&str] = &[
    "array", "atomic", "chrono", "cstdint", "cstring", "fstream", "functional", "iomanip", "limits", "map", "mutex",
    "numeric", "optional", "random", "set", "sstream", "thread", "tuple", "unordered_map", "unordered_set",
];

/// With those above, what the standard libraries and the toolkit include for themselves.
#[rustfmt::skip]
const INNER_HEADERS: &[&str] = &[
    "alloca.h", "complex.h", "ctype.h", "endian.h", "errno.h", "features.h", "fenv.h", "inttypes.h", "libintl.h",
    "locale.h", "malloc.h", "memory.h", "pthread.h", "sched.h", "semaphore.h", "setjmp.h", "signal.h", "strings.h",
    "syscall.h", "uchar.h", "unistd.h", "wchar.h", "wctype.h",
];

pub(super) fn standard_includes(with_rarer: bool) -> String {
    let include = |name: &&str| {
        let line = format!("#include <{name}>\n");
        if name.ends_with(".h") { line } else { format!("#ifdef __cplusplus\n{line}#endif\n") }
    };
    STANDARD_HEADERS.iter().chain(RARER_HEADERS.iter().filter(|_| with_rarer)).map(include).collect()
}

impl Compiler<'_, '_> {
    /// Lines for the toolkit's headers that a C file includes. In C++ they overload, which `extern "C"` forbids.
    pub(crate) fn toolkit_includes(&self, source: FileId) -> String {
        let Job { project, tools, question, .. } = self.job;
        let texts = flags::included(project, source).into_iter().map(|file| project.program.text(file));
        let included = texts.flat_map(directives).filter(|it| it.name == "include");
        let names: BTreeSet<_> = included.map(|it| it.rest.trim_matches(['<', '>', '"'])).collect();
        let overloads = |name: &&str| {
            let text = tools.header(name).filter(|_| name.starts_with("cu")).and_then(|it| fs::read_to_string(it).ok());
            question.backend == Backend::Cuda && text.is_some_and(|it| it.contains("fp16") || it.contains("cublas_api"))
        };
        names.into_iter().filter(overloads).map(|name| format!("#include <{name}>\n")).collect()
    }

    /// Fills in the templates of headers that are installed too, perhaps from another version of the project.
    pub(super) fn supply_templates(&mut self, source: FileId) -> Result<(), String> {
        let Job { project, tools, .. } = self.job;
        let templates = project.paths().iter().filter_map(|path| path.rsplit('/').next()?.strip_suffix(".in"));
        for name in templates.filter(|name| name.ends_with(".h") && !self.is_systems(name)).collect::<Vec<_>>() {
            if tools.header(name).is_some() && flags::folder_holding(project, name, source).is_none() {
                self.job.write(Path::new("stand-ins").join(name), stand_in(self.job, name, source))?;
            }
        }
        Ok(())
    }

    /// Whether a header must be the installed one. A project may well mean its own by `<error.h>`.
    fn is_systems(&self, name: &str) -> bool {
        let in_toolkit = || self.job.tools.toolkit_includes().iter().any(|folder| folder.join(name).exists());
        name.ends_with(".h") && (STANDARD_HEADERS.contains(&name) || INNER_HEADERS.contains(&name) || in_toolkit())
    }

    /// A project's own `math.h` is for its `#include "math.h"`, and must not hide the system's.
    pub(super) fn include_flags(&self, folder: &Path, nvcc: bool) -> Vec<OsString> {
        let mut names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let hides = self.guesses_folders && names.any(|name| name.to_str().is_some_and(|it| self.is_systems(it)));
        // nvcc splits what it passes on, and gives it to a shell.
        let plain = folder.to_str().filter(|it| it.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c)));
        match (hides, nvcc, plain) {
            (true, false, _) => vec!["-iquote".into(), folder.into(), "-idirafter".into(), folder.into()],
            (true, true, Some(folder)) => vec![format!("-Xcompiler=-iquote{folder},-idirafter{folder}").into()],
            _ => vec!["-I".into(), folder.into()],
        }
    }

    /// Finds a header in the project, or puts an empty one in its place. Says whether that is news.
    pub(super) fn supply(&mut self, name: &str, source: FileId) -> Result<bool, String> {
        if let Some(folder) = flags::folder_holding(self.job.project, name, source) {
            let folder = self.overlay.root.join(folder);
            if !self.folders.contains(&folder) {
                self.folders.push(folder);
                return Ok(true);
            }
        }
        if let Some(folder) = self.job.tools.library_holding(name).filter(|it| !self.library_folders.contains(it)) {
            self.library_folders.push(folder);
            return Ok(true);
        }
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Ok(false);
        }
        self.job.write(Path::new("absent").join(name), stand_in(self.job, name, source))?;
        Ok(self.missing_headers.insert(name.into()))
    }

    /// A compiler stops at the first missing header, but the preprocessor can list them all.
    pub(super) fn supply_all(
        &mut self,
        input: &Path,
        source: FileId,
        flags: &[String],
        dialect: Dialect,
    ) -> Result<(), String> {
        let mut news = true;
        while std::mem::take(&mut news) && !self.is_out_of_time() {
            let mut command = self.command(if dialect == Dialect::C { dialect } else { Dialect::Cpp }, flags)?;
            command.args((dialect == Dialect::Cuda).then_some("-D__CUDACC__")).args(["-M", "-MG"]).arg(input);
            let (Ok(rule) | Err(rule)) = run_tool(&mut command, self.job.folder);
            let listed = rule.lines().filter(|line| line.starts_with(' ') || line.contains(".o: "));
            let listed = listed.filter(|line| !line.contains('|') && !line.contains(" from ") && !line.contains("\\ "));
            let names: Vec<_> = listed.flat_map(str::split_whitespace).collect();
            let folders = self.folders.len() + self.library_folders.len();
            // Those in the project come first, since one folder may hold several, and they may include more.
            for in_project in [true, false] {
                for name in names.iter().filter(|name| !name.starts_with(['/', '\\']) && !name.ends_with(':')) {
                    let found =
                        self.folders.iter().chain(&self.library_folders).any(|folder| folder.join(name).exists());
                    let held = flags::folder_holding(self.job.project, name, source).is_some();
                    if !found && held == in_project && !self.job.folder.join(name).exists() {
                        self.supply(name, source)?;
                    }
                }
                news = self.folders.len() + self.library_folders.len() > folders;
                if news {
                    break;
                }
            }
        }
        Ok(())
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
        fs::read_to_string(job.project.root.join(folder).join(it)).ok()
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
