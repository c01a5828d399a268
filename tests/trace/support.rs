//! Building the programs under `programs/`, tracing them and reading the report.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use serde_json::Value;

use crate::backends;

/// Relative to the repository's root, where tests run.
pub(crate) fn source(name: &str) -> String {
    format!("tests/trace/programs/{name}")
}

/// Compiles a program, once for each set of flags. The first word of `compiler` is the command.
pub(crate) fn build(name: &str, compiler: &str) -> String {
    static BUILT: LazyLock<Mutex<HashMap<String, Arc<OnceLock<String>>>>> = LazyLock::new(Mutex::default);
    let key = format!("{name} {compiler}");
    let built = Arc::clone(BUILT.lock().unwrap().entry(key.clone()).or_default());
    let compile = || {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("trace");
        fs::create_dir_all(&folder).unwrap();
        let program = folder.join(key.replace(|c: char| !c.is_alphanumeric(), "-"));
        let words: Vec<_> = compiler.split(' ').collect();
        let output = Command::new(words[0]).arg(source(name)).args(&words[1..]).arg("-o").arg(&program).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        program.to_str().unwrap().to_owned()
    };
    built.get_or_init(compile).clone()
}

/// `gpulint trace`.
pub(crate) fn gpulint() -> Command {
    let mut command = backends::gpulint();
    command.arg("trace").env("UCX_TLS", "self");
    command
}

/// The exit status and the text report.
pub(crate) fn text(flags: &[&str], program: &[&str]) -> (i32, String) {
    let output = gpulint().args(flags).arg("--").args(program).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) report: Value,
}

pub(crate) fn trace(flags: &[&str], program: &[&str]) -> Run {
    trace_with(flags, program, |command| command.output().unwrap())
}

pub(crate) fn trace_with(flags: &[&str], program: &[&str], run: impl FnOnce(&mut Command) -> Output) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let (report, scratch): (PathBuf, PathBuf) = (folder.path().join("report.json"), folder.path().join("tmp"));
    fs::create_dir(&scratch).unwrap();
    let mut command = gpulint();
    command.env("TMPDIR", &scratch).args(["--format", "json", "--output"]).arg(&report);
    let output = run(command.args(flags).arg("--").args(program));
    let left = fs::read_dir(scratch).unwrap().flatten().any(|entry| entry.path().join("intact").exists());
    assert!(!left, "the tracer's folder was not removed");
    Run {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        report: fs::read(report).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap()),
    }
}

/// The number of the line that ends in the comment `site: MARK`.
pub(crate) fn line(file: &str, mark: &str) -> usize {
    let text = fs::read_to_string(source(file)).unwrap();
    1 + text.lines().position(|line| line.ends_with(&format!(" site: {mark}"))).unwrap()
}

/// Asserts that `actual` has the keys of `expected`, with their values.
#[track_caller]
pub(crate) fn has(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[key], value, "`{key}` of {actual}");
    }
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}{}", self.stdout, self.stderr, self.report);
        self
    }

    pub(crate) fn sites(&self) -> &[Value] {
        self.report["sites"].as_array().unwrap()
    }

    pub(crate) fn leaks(&self) -> usize {
        self.sites().iter().filter(|site| site["growing"] == true).count()
    }

    #[track_caller]
    pub(crate) fn site(&self, file: &str, mark: &str, kind: &str) -> &Value {
        let line = line(file, mark);
        let here = |site: &&Value| site["path"] == source(file) && site["line"] == line && site["kind"] == kind;
        let found = self.sites().iter().find(here);
        found.unwrap_or_else(|| panic!("no {kind} at {file}:{line} in {}", self.report))
    }
}
