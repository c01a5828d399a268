//! A project in a temporary folder, and what `gpulint verify` says of it.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use libtest_mimic::Trial;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) fn trial(name: String, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        test();
        Ok(())
    })
}

fn probe(words: &[&str], reason: &str) -> Result<(), String> {
    let succeeds = Command::new(words[0]).args(&words[1..]).output().is_ok_and(|output| output.status.success());
    if succeeds { Ok(()) } else { Err(reason.into()) }
}

fn exists(path: &str, reason: &str) -> Result<(), String> {
    if Path::new(path).exists() { Ok(()) } else { Err(reason.into()) }
}

pub(crate) fn available(group: &str) -> Result<(), String> {
    if !cfg!(all(target_os = "linux", target_env = "gnu")) {
        return Err("verifying needs Linux".into());
    }
    let gpu = || probe(&["nvidia-smi", "-L"], "there is no NVIDIA GPU");
    let pocl = || exists("/etc/OpenCL/vendors/pocl.icd", "PoCL is not installed");
    let compiler = || probe(&["c++", "--version"], "there is no C++ compiler");
    let cargo = || probe(&["cargo", "-V"], "cargo is not on the PATH");
    match group {
        "opencl" => pocl().and(exists("/usr/include/CL/cl.h", "OpenCL's headers are not installed")).and(compiler()),
        "ucx" => exists("/usr/include/ucp/api/ucp.h", "UCX's headers are not installed").and(compiler()),
        "cuda" => gpu().and_then(|()| probe(&["nvcc", "--version"], "nvcc is not on the PATH")),
        "cuda-python" => {
            gpu().and_then(|()| probe(&["python3", "-c", "import cuda.bindings"], "python3 lacks cuda-bindings"))
        }
        "cudarc" => gpu().and_then(|()| cargo()),
        "dpctl" => probe(
            &["python3", "-c", "import dpctl, dpnp, pytest; dpctl.SyclQueue()"],
            "python3 lacks dpnp, pytest or a SYCL device",
        ),
        "ocl" => pocl().and_then(|()| cargo()),
        _ => Ok(()),
    }
}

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

    pub(crate) fn run(&self, arguments: &[&str]) -> Run {
        self.run_with(arguments, &[])
    }

    /// Runs the binary that `GPULINT` names, or else the one that Cargo built.
    pub(crate) fn run_with(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Run {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = Command::new(env::var_os("GPULINT").unwrap_or(env!("CARGO_BIN_EXE_gpulint").into()));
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
