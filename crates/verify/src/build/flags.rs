//! Guessing the flags that a project's file compiles with.

use std::collections::BTreeSet;

use gpulint_ir::{FileId, Language};

use super::{Job, Tools};
use crate::backend::Backend;
use crate::code::{Project, words};
use crate::cxx::{Directive, directives};

/// The project's files that `file` includes at any depth, and itself.
pub(super) fn included(project: &Project, file: FileId) -> Vec<FileId> {
    let program = project.program;
    project.files().filter(|&other| program.language(other) == Language::C && program.includes(file, other)).collect()
}

/// The host compiler is several times faster, and enough where there is no device code.
pub(super) fn needs_nvcc(job: &Job, file: FileId, included: &[FileId]) -> bool {
    let program = job.project.program;
    let holds = |file: FileId, signs: &[&str]| signs.iter().any(|sign| program.text(file).contains(sign));
    let is_cuda =
        job.question.backend == Backend::Cuda && (program.path(file).contains(".cu") || holds(file, &["<<<"]));
    is_cuda && included.iter().any(|&file| holds(file, &["<<<", "__global__", "__device__", "<thrust/", "<cub/"]))
}

/// From the includes that the front end found. Notes the macros that it guesses.
pub(super) fn guess(job: &Job, included: &[FileId], guesses: &mut BTreeSet<String>) -> Vec<String> {
    // Every file of a harness must read the headers alike.
    if guesses.is_empty() && included.contains(&job.subject.span.file) {
        *guesses = switches(job, included);
    }
    let defines = guesses.iter().map(|name| format!("-D{name}"));
    folders_and_settings(job.project, job.tools, included).into_iter().chain(defines).collect()
}

/// The folder, nearest to `source`, under which the project has a header.
pub(super) fn folder_holding<'a>(project: &'a Project, name: &str, source: FileId) -> Option<&'a str> {
    let program = project.program;
    let folders = project.paths().iter().filter_map(|path| path.strip_suffix(name));
    let shared = |folder: &&str| folder.bytes().zip(program.path(source).bytes()).take_while(|(a, b)| a == b).count();
    folders.filter(|folder| folder.is_empty() || folder.ends_with('/')).max_by_key(shared)
}

/// The macros that a build defines to get the line under test, and the back end's header, compiled.
fn switches(job: &Job, included: &[FileId]) -> BTreeSet<String> {
    let (program, span) = (job.project.program, job.subject.span);
    let headers = [Tools::api_headers(job.question.backend), &["cuda_runtime.h", "CL/opencl.h"]].concat();
    let (mut wanted, mut on_line, mut defined, mut barred) =
        (Vec::new(), BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for &file in included {
        let (lines, mut open) = (directives(program.text(file)), Vec::<Vec<(String, bool)>>::new());
        let mut before_line = file == span.file;
        for directive in &lines {
            if before_line && directive.range.start > span.start as usize {
                before_line = false;
                for (name, value) in open.iter().flatten().cloned() {
                    if value { &mut on_line } else { &mut barred }.insert(name);
                }
            }
            match directive.name {
                "if" | "ifdef" | "ifndef" => open.push(conditions(directive)),
                "elif" | "else" => {
                    let earlier = open.pop().unwrap_or_default().into_iter().map(|(name, value)| (name, !value));
                    // After an `#elif`, only the last condition is known to have failed.
                    let earlier: Vec<_> = earlier.rev().take(usize::from(directive.name == "else")).collect();
                    open.push([earlier, conditions(directive)].concat());
                }
                "endif" => drop(open.pop()),
                "define" => drop(defined.insert(words(directive.rest).next().unwrap_or_default())),
                "include" if headers.contains(&directive.rest.trim_matches(['<', '>', '"'])) => {
                    let is_ours = directive.rest.contains("cuda") == (job.question.backend == Backend::Cuda);
                    wanted.extend(
                        open.iter().flatten().filter(|(_, value)| *value && is_ours).map(|(name, _)| name.clone()),
                    );
                }
                _ => {}
            }
        }
    }
    let configured = |name: &str| job.project.defines.iter().any(|(other, _)| other == name);
    // Compilers and the vendors' own headers define these.
    let reserved = |name: &str| {
        name.ends_with("__")
            || name.starts_with("__cp")
            || name.ends_with("VERSION")
            || name.contains("WIN")
            || name.starts_with("CL_")
    };
    let mut named = BTreeSet::new();
    let is_needed = |definition: &String| {
        let name = definition.split('=').next().unwrap_or_default();
        !defined.contains(name)
            && !barred.contains(definition)
            && !configured(name)
            && !reserved(name)
            && named.insert(name.to_owned())
    };
    on_line.into_iter().chain(wanted).filter(is_needed).collect()
}

/// The definitions that decide a condition, each with whether it must be made for that to hold. Of alternatives, one is enough.
pub(super) fn conditions<'t>(directive: &Directive<'t>) -> Vec<(String, bool)> {
    let alternatives = || directive.rest.split("||").flat_map(|it| it.split(" or "));
    let chosen = alternatives().find(|part| part.to_lowercase().contains("cuda")).or(alternatives().next());
    let term = |term: &'t str| {
        let is_name =
            |word: &&str| !["defined", "not"].contains(word) && !word.starts_with(|c: char| c.is_ascii_digit());
        let name = words(term).find(is_name)?;
        let negated = directive.name == "ifndef"
            || term.trim_start_matches([' ', '(']).starts_with('!')
            || words(term).next() == Some("not");
        match term.split_once("==").and_then(|(_, value)| words(value).next()?.parse::<u32>().ok()) {
            Some(value) => Some((format!("{name}={value}"), !negated)),
            None => (!term.contains(['<', '>', '='])).then(|| (name.to_owned(), !negated)),
        }
    };
    chosen.unwrap_or_default().split("&&").flat_map(|it| it.split(" and ")).filter_map(term).collect()
}

fn folders_and_settings(project: &Project, tools: &Tools, files: &[FileId]) -> Vec<String> {
    let program = project.program;
    let mut folders: BTreeSet<&str> = BTreeSet::new();
    for &includer in files {
        let own = program.path(includer).rsplit_once('/').map_or("", |(folder, _)| folder);
        let directives = program.text(includer).lines().filter_map(|line| line.trim_start().strip_prefix('#'));
        let names =
            directives.filter_map(|rest| rest.trim_start().strip_prefix("include")?.split(['"', '<', '>']).nth(1));
        // The folder of a project's own `string.h` must not shadow the system's.
        for name in names.filter(|name| tools.header(name).is_none()) {
            let roots = files.iter().filter_map(|&other| program.path(other).strip_suffix(name));
            let roots: Vec<_> = roots.filter(|root| root.is_empty() || root.ends_with('/')).collect();
            let beside = roots.iter().find(|root| root.trim_end_matches('/') == own);
            folders.extend(beside.or(roots.first()));
        }
    }
    let folders = project.include_folders.iter().map(String::as_str).chain(folders);
    let includes = folders.map(|folder| format!("-I{}", project.root.join(folder).display()));
    includes.chain(project.defines.iter().map(|(name, value)| format!("-D{name}={value}"))).collect()
}
