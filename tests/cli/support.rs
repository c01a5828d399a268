//! A scratch project, and the binary run in it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// One `unreleased-handle`, at line 3, column 3.
pub(crate) const LEAK: &str = "void work() {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaStreamSynchronize(stream);
}
";

/// One `mismatched-release`, at line 4, with a fix.
pub(crate) const MISMATCH: &str = "void probe(size_t n) {
  void *p;
  cudaMallocHost(&p, n);
  cudaFree(p);
}
";

/// A leak whose acquisition and clean-up are in different files.
pub(crate) const SPLIT: [(&str, &str); 3] = [
    ("pair.h", "struct Pair {\n  Pair();\n  Pair(const Pair &) = delete;\n  ~Pair();\n  float *a, *b;\n};\n"),
    ("make.cu", "#include \"pair.h\"\nPair::Pair() {\n  cudaMalloc(&a, 4);\n  cudaMalloc(&b, 4);\n}\n"),
    ("drop.cpp", "#include \"pair.h\"\nPair::~Pair() {\n  cudaFree(a);\n}\n"),
];

pub(crate) fn leak_in(function: &str) -> String {
    LEAK.replace("work", function)
}

pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn new(files: &[(&str, &str)]) -> Project {
        let project = Project(TempDir::new().unwrap());
        fs::create_dir(project.path(".git")).unwrap();
        files.iter().for_each(|(name, text)| project.write(name, text));
        project
    }

    /// With the files committed on `main`.
    pub(crate) fn in_git(files: &[(&str, &str)]) -> Project {
        let project = Project::new(files);
        project.git(&["init", "--initial-branch=main"]);
        project.commit();
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn git(&self, args: &[&str]) {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]);
        // Run from a hook, the tests would otherwise work on the hook's repository.
        git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        Done::from(git.args(args).current_dir(&self.0).output().unwrap()).exits(0);
    }

    pub(crate) fn commit(&self) {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message=change"]);
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpulint"));
        command.args(args).current_dir(&self.0).env_remove("CLICOLOR_FORCE");
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Done {
        self.command(args).output().unwrap().into()
    }

    /// The JSON report of `check` with these arguments.
    pub(crate) fn report(&self, args: &[&str]) -> Value {
        self.run(&[&["check", "--format=json", "--exit-zero"], args].concat()).exits(0).json()
    }

    /// Each finding as `path:line rule`.
    pub(crate) fn found(&self, args: &[&str]) -> Vec<String> {
        let brief = |found: &Value| format!("{}:{} {}", text(&found["path"]), found["line"], text(&found["rule"]));
        list(&self.report(args)["findings"]).iter().map(brief).collect()
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

pub(crate) const NOTHING: [&str; 0] = [];

#[derive(Debug)]
pub(crate) struct Done {
    status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Done {
    fn from(output: Output) -> Done {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Done { status: output.status.code(), stdout, stderr }
    }
}

impl Done {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Done {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, part: &str) -> Done {
        assert!(self.stdout.contains(part), "no {part:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, part: &str) -> Done {
        assert!(self.stderr.contains(part), "no {part:?} in {self:#?}");
        self
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
