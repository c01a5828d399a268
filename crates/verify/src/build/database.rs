//! The flags that `compile_commands.json` records for a file.

use std::fs;
use std::path::{Path, PathBuf};

use gpulint_ir::FileId;
use serde::Deserialize;

use crate::code::Project;

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

pub(super) fn flags(project: &Project, file: FileId) -> Option<Vec<String>> {
    let beside = fs::read_dir(project.root).ok()?.flatten().map(|entry| entry.path());
    let mut folders: Vec<_> = beside.filter(|path| path.is_dir()).chain([project.root.to_owned()]).collect();
    folders.sort();
    let database = folders.iter().find_map(|folder| fs::read(folder.join("compile_commands.json")).ok())?;
    let entries: Vec<Entry> = serde_json::from_slice(&database).ok()?;
    let source = |entry: &Entry| fs::canonicalize(entry.directory.join(&entry.file)).ok();
    let sources: Vec<_> = entries.iter().map(source).collect();
    let entry_of = |file: FileId| {
        let path = Some(project.root.join(project.program.path(file)));
        sources.iter().position(|source| *source == path)
    };
    // A header is compiled as one of the files that include it.
    let includer = || project.files().filter(|&other| project.program.includes(other, file)).find_map(entry_of);
    let entry = &entries[entry_of(file).or_else(includer)?];
    let words = entry.arguments.clone().or_else(|| shlex::split(entry.command.as_deref()?))?;
    Some(kept(&words, &entry.directory))
}

/// Only what decides how the code reads. Other flags could write into the project, or load plug-ins.
fn kept(words: &[String], directory: &Path) -> Vec<String> {
    let mut flags = Vec::new();
    let mut words = words.iter().skip(1);
    while let Some(word) = words.next() {
        let mut value = |flag: &str| {
            let rest = word.strip_prefix(flag)?.trim_start_matches('=');
            if rest.is_empty() { words.next().cloned() } else { Some(rest.to_owned()) }
        };
        let absolute = |path: String| directory.join(path).to_string_lossy().into_owned();
        if let Some(folder) = value("-I").or_else(|| value("-isystem")).or_else(|| value("-iquote")) {
            flags.push(format!("-I{}", absolute(folder)));
        } else if let Some(header) = value("-include") {
            flags.extend(["-include".into(), absolute(header)]);
        } else if let Some(define) = value("-D") {
            flags.push(format!("-D{define}"));
        } else if let Some(name) = value("-U") {
            flags.push(format!("-U{name}"));
        } else if word.starts_with("-std=") && word.contains("++2") {
            flags.push("-std=c++20".into());
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_flags_that_change_how_code_reads() {
        let command = "cc -I inc -isystem=/opt/x '-DNAME=a b' -MF dep.d -o out.o -fplugin=x.so -std=gnu++20 -c a.c";
        let flags = kept(&shlex::split(command).unwrap(), Path::new("/build"));
        assert_eq!(flags, ["-I/build/inc", "-I/opt/x", "-DNAME=a b", "-std=c++20"]);
    }
}
