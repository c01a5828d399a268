//! Compiling harnesses. No command goes through a shell.

mod compile;
mod database;
mod defines;
mod diagnostics;
mod flags;
mod headers;
mod libraries;
mod link;
mod overlay;
mod prune;
mod symbols;
mod tools;
mod wrappers;

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub(crate) use compile::{Compiler, OPTIONAL};
pub(crate) use link::Linker;
pub(crate) use overlay::Edited;
pub(crate) use tools::Tools;

use crate::code::Project;
use crate::{Question, Subject};

const BUILD_LIMIT: Duration = Duration::from_secs(600);

/// One harness to build.
pub(crate) struct Job<'j, 'a> {
    pub(crate) project: &'j Project<'a>,
    pub(crate) subject: &'j Subject,
    pub(crate) question: &'j Question,
    pub(crate) tools: &'j Tools,
    pub(crate) folder: &'j Path,
    /// It must run on a machine that lacks the project.
    pub(crate) portable: bool,
    /// The compute capability to compile kernels for, if they will run here.
    pub(crate) architecture: Option<(i32, i32)>,
}

impl Job<'_, '_> {
    pub(crate) fn write(&self, name: impl AsRef<Path>, text: impl AsRef<[u8]>) -> Result<(), String> {
        write(&self.folder.join(name), text)
    }

    /// Opens a generated file.
    pub(crate) fn title(&self) -> String {
        let Subject { rule, span, .. } = self.subject;
        let path = self.project.program.path(span.file).escape_default();
        format!("Written by `gpulint verify` to test {rule} at {path}:{}.", self.project.line(span.file, span.start))
    }
}

pub(crate) fn write(path: &Path, text: impl AsRef<[u8]>) -> Result<(), String> {
    let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
    parent.and_then(|()| fs::write(path, text)).map_err(|error| format!("cannot write {}: {error}", path.display()))
}

/// Runs a build tool in `folder`, and adds the command to its `build.log`. Gives the output, as an error if it failed.
pub(crate) fn run_tool(command: &mut Command, folder: &Path) -> Result<String, String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let attempt = |command: &mut Command| -> io::Result<(bool, String)> {
        let mut log = tempfile::tempfile()?;
        command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        if command.get_current_dir().is_none() {
            command.current_dir(folder);
        }
        let (mut child, started) = (command.spawn()?, Instant::now());
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if started.elapsed() > BUILD_LIMIT => child.kill()?,
                None => std::thread::sleep(Duration::from_millis(5)),
            }
        };
        let mut output = Vec::new();
        log.rewind().and_then(|()| log.read_to_end(&mut output))?;
        Ok((status.success(), String::from_utf8_lossy(&output).into_owned()))
    };
    let (succeeded, output) = attempt(command).map_err(|error| format!("error: cannot run {name}: {error}"))?;
    let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    let quoted = shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default();
    // The log is a convenience, and the build stands without it.
    let _ = File::options().create(true).append(true).open(folder.join("build.log")).and_then(|mut file| {
        io::Write::write_all(
            &mut file,
            format!("$ {name} {quoted}\n{}", if succeeded { "" } else { &output }).as_bytes(),
        )
    });
    if succeeded { Ok(output) } else { Err(output) }
}

/// The line of a compiler's output that says most.
pub(crate) fn first_error(output: &str) -> String {
    let telling = |line: &&str| line.contains("error") || line.contains("undefined reference");
    let line = output.lines().find(telling).or_else(|| output.lines().next()).unwrap_or("the compiler was stopped");
    let from = line.find("undefined reference").or_else(|| line.split_once(':')?.0.rfind('/').map(|slash| slash + 1));
    line[from.unwrap_or(0)..].chars().take(200).collect()
}
