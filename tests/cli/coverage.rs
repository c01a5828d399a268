//! How much was understood, and what is counted as unknown.

use serde_json::json;

use crate::handles::{EACH, outcomes};
use crate::support::{LEAK, NOTHING, Project, list};

#[test]
fn the_summary_and_the_json_count_handles() {
    let project = Project::new(&[("a.cu", EACH), ("b.cu", &LEAK.replace("Synchronize", "Destroy"))]);
    let done = project.run(&["check"]).exits(1);
    done.says("Followed 6 of 7 handles: 1 unknown").says("1 finding waits for --pedantic.");
    project.run(&["check", "--pedantic"]).says("1 finding shown only by --pedantic.");
    for flags in [&[][..], &["--pedantic"]] {
        assert_eq!(project.report(flags)["coverage"], json!({ "handles": 7, "unknown": 1, "pedantic": 1 }));
    }
    assert_eq!(project.report(&["b.cu"])["coverage"], json!({ "handles": 1, "unknown": 0, "pedantic": 0 }));
}

#[test]
fn a_project_inside_another_is_counted_once() {
    let project = Project::new(&[("inner/gpulint.toml", ""), ("inner/a.cu", EACH)]);
    assert_eq!(project.report(&[".", "inner"])["coverage"], project.report(&["inner"])["coverage"]);
    project.run(&["check", ".", "inner"]).says("Checked 1 file: 1 finding.");
}

#[test]
fn following_nothing_is_no_all_clear() {
    let project = Project::new(&[("train.py", "import torch\nx = torch.zeros(4, device='cuda')\n"), ("a.c", "")]);
    for command in ["check", "handles"] {
        project.run(&[command]).exits(0).says("this says nothing about leaks").says("of PyTorch free themselves");
        project.run(&[command, "a.c"]).exits(0).says("no call in these files has a model");
    }
}

#[test]
fn checking_no_file_says_so() {
    let project = Project::new(&[("a.cu", LEAK), ("docs/index.md", "")]);
    for args in [&["check", "docs"][..], &["check", "docs/index.md"], &["check", "--exclude=*.cu"]] {
        project.run(args).exits(0).says("Checked no files.").says("warning: no C, C++");
    }
    project.run(&["check", "--format=json", "docs"]).exits(0).says("warning: no C, C++");
    project.run(&["handles", "docs"]).exits(0).says("warning: no C, C++");
}

#[test]
fn calls_that_cannot_be_followed_are_unknown() {
    for (name, source, reason) in [
        (
            "shim.cpp",
            "#include <portable.h>\nvoid f() { void *p; gpuMalloc(&p, 8); }\n",
            "`gpuMalloc` seems to acquire",
        ),
        (
            "macro.cu",
            "#define MAKER(name) void name() { cudaStream_t s; cudaStreamCreate(&s); }\nMAKER(first)\n",
            "the macro `MAKER` defines code",
        ),
        ("relay.cu", "void f() {\n  void *p; CHECK_CALL(cudaMalloc, &p, 8); }\n", "is given to `CHECK_CALL`"),
        ("short.cu", "void f() {\n  void *p; cudaStreamEndCapture(&p); }\n", "names an argument that this call lacks"),
        (
            "dismissed.cu",
            "void f(bool b) {\n  void *p; cudaMalloc(&p, 8);\n  std::unique_ptr<void, decltype(&cudaFree)> u(p, cudaFree);\n  if (b) u.release();\n}\n",
            "unique_ptr",
        ),
        ("pool.go", "func f() {\n    C.cudaMalloc(&p, 8)\n}\n", "gpulint does not read Go"),
    ] {
        let project = Project::new(&[(name, source)]);
        assert_eq!(outcomes(&project, &[]), [format!("{name}:2 unknown")]);
        project.run(&["handles"]).exits(0).prints(reason);
        project.run(&["check"]).exits(0).says("Followed 0 of 1 handle: 1 unknown");
    }
}

#[test]
fn what_cannot_run_is_no_handle() {
    let source = "cudaError_t cudaMalloc(void **, size_t);\n// cudaMalloc(&p, 8);\nconst char *s = \"cudaMalloc(&p, 8)\";\n\
                  #define UNUSED(p) cudaMalloc(&p, 8)\n#if 0\nvoid f() { cudaMalloc(&p, 8); }\n#endif\n";
    assert_eq!(outcomes(&Project::new(&[("a.cu", source)]), &[]), NOTHING);
}

#[test]
fn statistics_list_each_bound_by_function() {
    let copies: String = (0..20).map(|n| format!("  void *c{n} = p;\n")).collect();
    let uses: String = (0..20).map(|n| format!("  cudaMemset(c{n}, 0, 8);\n")).collect();
    let source = format!("\nvoid crowd() {{\n  void *p;\n  cudaMalloc(&p, 8);\n{copies}{uses}}}\n{LEAK}");
    let project = Project::new(&[("a.cu", &source)]);
    let done = project.run(&["check", "--stats"]).says("functions that hit an analysis bound: 1\n");
    done.says("  a.cu:2: crowd: places that hold one handle\n");
    project.run(&["why", "a.cu:4"]).prints("note[unknown]").prints("a bound: places that hold one handle");
}

#[test]
fn a_skipped_file_in_a_silenced_folder_draws_no_warning() {
    let project = Project::new(&[("vendor/pool.go", "cudaMalloc(&p, 8)\n"), ("vendor/blob.h", "\0\0\0\u{1}")]);
    project.write("a.cu", LEAK);
    assert_eq!(list(&project.report(&[])["skipped"]).len(), 2);
    project.write("gpulint.toml", "per-path-ignores.vendor = ['all']");
    assert!(!project.run(&["check"]).says("Followed 1 handle: 0 unknown").stderr.contains("skipped"));
    assert_eq!(project.report(&[])["skipped"], json!([]));
}

#[test]
fn handles_in_silenced_folders_are_not_taken_for_none() {
    let settings = "[per-path-ignores]\n'/third_party' = ['all']\n";
    let project = Project::new(&[("gpulint.toml", settings), ("third_party/a.cu", LEAK)]);
    let done = project.run(&["check"]).exits(0).says("Silenced folders hold 1 handle;");
    assert!(!done.stderr.contains("has a model"), "{done:#?}");
}

#[test]
fn files_that_cannot_be_read_are_not_said_to_have_no_findings() {
    Project::new(&[("a.mm", LEAK)]).run(&["check"]).exits(0).says("Checked no files.\nFollowed 0 of 1 handle");
}
