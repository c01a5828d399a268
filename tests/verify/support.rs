//! A project in a temporary folder, and what `gpulint verify` says of it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::backends::gpulint;

pub(crate) struct Project(TempDir);

pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Project {
        let project = Project(tempfile::tempdir().unwrap());
        for (path, text) in files.iter().chain(&[("gpulint.toml", "")]) {
            let path = project.root().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        project
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    /// `FILE:LINE` of the last line that holds `code`.
    pub(crate) fn line(&self, path: &str, code: &str) -> String {
        let text = fs::read_to_string(self.root().join(path)).unwrap();
        let (number, _) = (1..).zip(text.lines()).filter(|(_, line)| line.contains(code)).last().unwrap();
        format!("{path}:{number}")
    }

    /// Builds `app`, with the system's OpenCL loader. The CUDA toolkit's often comes first, and cannot be traced.
    pub(crate) fn build_app(&self, compiler: &str, source: &str) {
        let loader = Command::new(compiler).arg("-print-file-name=libOpenCL.so").output().unwrap().stdout;
        let loader = String::from_utf8(loader).unwrap();
        let folder = format!("-Wl,-rpath,{}", Path::new(loader.trim()).parent().unwrap().display());
        let mut command = Command::new(compiler);
        command.args(["-g", "-w", source, "-lOpenCL", &folder, "-o", "app"]).current_dir(self.root());
        assert!(command.output().unwrap().status.success());
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Run {
        self.run_with(arguments, &[])
    }

    pub(crate) fn run_with(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Run {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = gpulint();
        command.current_dir(self.root()).env("TMPDIR", scratch.path()).envs(variables.iter().copied());
        // Rust harnesses then share their dependencies.
        command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("verify"));
        let output = command.arg("verify").args(arguments).output().unwrap();
        let left = fs::read_dir(scratch.path()).unwrap().flatten().map(|entry| entry.file_name());
        let left: Vec<_> = left.filter(|name| name.to_string_lossy().starts_with("gpulint")).collect();
        assert!(left.is_empty(), "temporary files were left: {left:?}");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Run { status: output.status.code().unwrap(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// [`Project::expect`] for the last line of `a.cpp` that holds `code`, flagged or not.
    #[track_caller]
    pub(crate) fn at(&self, verdict: &str, code: &str, arguments: &[&str]) -> Value {
        self.expect(verdict, &[&["--at", &self.line("a.cpp", code)], arguments].concat())
    }

    /// The one entry of the JSON report, which must have this verdict and the exit status that goes with it.
    #[track_caller]
    pub(crate) fn expect(&self, verdict: &str, arguments: &[&str]) -> Value {
        let run = self.run(&[&["--format", "json"], arguments].concat());
        let finding = run.finding();
        assert_eq!(finding["verdict"], verdict, "{finding:#}");
        let ran = !finding["evidence"]["mode"].is_null();
        assert_eq!(
            run.status,
            if verdict == "confirmed" {
                1
            } else if ran {
                0
            } else {
                2
            }
        );
        finding
    }
}

/// A project of one file, `a.cpp`, with macros that make a queue and a buffer.
pub(crate) fn opencl(code: &str) -> Project {
    let head = "#include <CL/cl.h>\n#include <map>\n#include <unistd.h>\n#include <vector>\n\
                #define MAKE clCreateCommandQueue(context, device, 0, 0)\n\
                #define BUFFER clCreateBuffer(context, 0, 64, 0, 0)\n";
    Project::new(&[("a.cpp", &format!("{head}{code}"))])
}

/// The verdict for a defect that shows in this kind of harness.
pub(crate) fn shown(mode: &str) -> &'static str {
    if mode == "slice" { "conditional" } else { "confirmed" }
}

impl Run {
    #[track_caller]
    pub(crate) fn finding(&self) -> Value {
        let report: Value = serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no report: {}", self.stderr));
        let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("not one finding: {report:#}") };
        finding.clone()
    }
}

#[track_caller]
pub(crate) fn says(text: &Value, part: &str) {
    assert!(text.to_string().contains(part), "{text} lacks `{part}`");
}
