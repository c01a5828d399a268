//! The command itself: its modes, reports, limits and errors.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::backends::{Tests, tests};
use crate::support::{Project, says, shown};

pub(crate) const ANYWHERE: Tests = tests![
    no_findings_is_clean,
    a_missing_device_gives_the_remedy,
    other_apis_and_rules_say_that_they_have_no_experiment,
    bad_lines_and_folders_are_errors,
];
pub(crate) const ON_OPENCL: Tests = tests![
    reports_carry_the_evidence,
    a_program_confirms_only_lines_that_ran,
    emitted_harnesses_need_no_source_or_compiler,
    a_missing_compiler_gives_the_remedy,
    a_hanging_harness_is_stopped,
    a_greedy_harness_is_stopped,
    odd_names_reach_no_shell_and_the_project_is_untouched,
    compile_commands_supply_the_flags,
];

const LEAK: &str = "#include <CL/cl.h>
void work(cl_context context, size_t bytes) {
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, 0, 0);
}
";

fn no_findings_is_clean() {
    let run = Project::new(&[("a.c", "int main() { return 0; }\n")]).run(&[]);
    assert_eq!((run.status, run.stdout.as_str(), run.stderr.as_str()), (0, "", "No findings to verify.\n"));
}

fn a_missing_device_gives_the_remedy() {
    let project = Project::new(&[("a.cu", "void f() { cudaStream_t s; cudaStreamCreate(&s); }\n")]);
    let finding = project.expect("inconclusive", &["--device", "999"]);
    let summary = finding["evidence"]["summary"].as_str().unwrap();
    assert!(summary.contains("--emit") || summary.contains("--device"), "{summary}");
}

fn other_apis_and_rules_say_that_they_have_no_experiment() {
    let hip = Project::new(&[("a.hip", "void f() { hipStream_t s; hipStreamCreate(&s); }\n")]);
    says(&hip.expect("inconclusive", &[])["evidence"]["summary"], "another API");
    let comment = Project::new(&[("a.c", "// gpulint: allow(double-release) why\nint x;\n")]);
    says(&comment.expect("inconclusive", &[])["evidence"]["summary"], "`unused-suppression` has no experiment");
}

fn bad_lines_and_folders_are_errors() {
    let project = Project::new(&[("a.c", LEAK), ("full/keep", "x"), ("old/gpulint-verify.json", "{\"version\": 0}")]);
    let cases: [(&[&str], &str); 8] = [
        (&["--at", "a.c"], "give a file and a line"),
        (&["--at", "a.c:99"], "no such line"),
        (&["--at", "a.c:1"], "no GPU call"),
        (&["--at", "b.c:1"], "cannot read"),
        (&["--emit", "full"], "not empty"),
        (&["--run", "full"], "--emit wrote"),
        (&["--run", "old"], "not of version 1"),
        (&["--output", "a.c"], "refusing"),
    ];
    for (arguments, error) in cases {
        let run = project.run(arguments);
        assert!(run.status == 2 && run.stderr.contains(error), "{arguments:?}: {}", run.stderr);
    }
    assert_eq!(fs::read_to_string(project.root().join("a.c")).unwrap(), LEAK);
}

fn reports_carry_the_evidence() {
    let project = Project::new(&[("a.c", LEAK)]);
    let evidence = &project.expect("confirmed", &[])["evidence"];
    assert_eq!(evidence["growth"], json!({"kind": "buffer", "rounds": [1, 5, 9], "handles": [1, 5, 9]}));
    assert_eq!((&evidence["mode"], &evidence["bytes"]), (&json!("function"), &json!(64)));
    assert!(evidence["device"].is_string());
    says(&evidence["assumptions"], "made-up arguments");

    let text = project.run(&[]);
    assert!(
        text.stdout.contains("verdict: confirmed") && text.stdout.contains("memory: 64 B each time"),
        "{}",
        text.stdout
    );
    assert!(text.stderr.contains("Running the project's own code"));
    let sarif: Value = serde_json::from_str(&project.run(&["--format", "sarif"]).stdout).unwrap();
    let properties = &sarif["runs"][0]["results"][0]["properties"];
    assert_eq!((&properties["verdict"], &properties["evidence"]["growth"]), (&json!("confirmed"), &evidence["growth"]));
}

fn a_program_confirms_only_lines_that_ran() {
    let code = format!(
        "{LEAK}static void tidy(cl_context context) {{
  cl_mem kept = clCreateBuffer(context, CL_MEM_READ_WRITE, 8, 0, 0);
  clReleaseMemObject(kept);
}}
int main(int count, char** words) {{
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, 0);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0);
  cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
  for (int i = 0; i < 50; ++i)
    if (count > 1) work(context, 16); else tidy(context);
  clReleaseContext(context);
}}
"
    );
    let project = Project::new(&[("a.c", &code)]);
    project.build_app("cc", "a.c");
    let evidence = &project.expect("confirmed", &["--", "./app", "leak"])["evidence"];
    assert_eq!((&evidence["mode"], &evidence["bytes"]), (&json!("program"), &json!(800)));
    says(&project.expect("inconclusive", &["--", "./app"])["evidence"]["summary"], "never ran");
    project.expect("not-reproduced", &["--at", &project.line("a.c", "kept ="), "--", "./app"]);
    says(&project.expect("inconclusive", &["--", "true"])["evidence"]["summary"], "nothing was traced");
}

fn emitted_harnesses_need_no_source_or_compiler() {
    let (project, elsewhere) = (Project::new(&[("src/a.c", LEAK)]), Project::new(&[]));
    assert_eq!(project.run(&["--emit", "out"]).status, 0);
    fs::rename(project.root().join("out"), elsewhere.root().join("moved")).unwrap();
    drop(project);
    for mode in ["function", "slice"] {
        let run =
            elsewhere.run_with(&["--run", "moved", "--format", "json", "--mode", mode], &[("CXX", "/nonexistent")]);
        let finding = run.finding();
        assert_eq!(
            (&finding["verdict"], &finding["path"], run.status),
            (&json!(shown(mode)), &json!("src/a.c"), i32::from(mode == "function"))
        );
    }
    let alone = Command::new(elsewhere.root().join("moved/001-unreleased-handle/function/harness")).output().unwrap();
    assert!(alone.status.success());
}

fn a_missing_compiler_gives_the_remedy() {
    let run = Project::new(&[("a.c", LEAK)]).run_with(&["--format", "json"], &[("CXX", "/nonexistent")]);
    assert_eq!(run.status, 2);
    says(&run.finding()["evidence"]["summary"], "set CXX");
}

fn a_hanging_harness_is_stopped() {
    let code = LEAK.replace("  cl_mem", "  for (volatile int wait = 1; wait; wait |= 1) {}\n  cl_mem");
    let run = Project::new(&[("a.c", &code)]).run(&["--format", "json", "--mode", "function", "--timeout", "1"]);
    says(&run.finding()["evidence"]["summary"], "ran out of time");
}

fn a_greedy_harness_is_stopped() {
    let project = Project::new(&[("a.c", &LEAK.replace("bytes, 0", "3ull << 30, 0"))]);
    let finding = project.expect("inconclusive", &["--mode", "function", "--max-memory", "2G"]);
    says(&finding["evidence"]["summary"], "memory limit");
}

fn odd_names_reach_no_shell_and_the_project_is_untouched() {
    let code =
        format!("#include <stdio.h>\n{}", LEAK.replace("  cl_mem", "  fclose(fopen(\"made\", \"w\"));\n  cl_mem"));
    let project = Project::new(&[("-a $(touch made); é'.c", &code)]);
    for mode in ["function", "slice"] {
        project.expect(shown(mode), &["--mode", mode]);
    }
    assert_eq!(fs::read_dir(project.root()).unwrap().count(), 2);
}

fn compile_commands_supply_the_flags() {
    let project = Project::new(&[("a.c", &LEAK.replace("bytes, 0", "BYTES, 0")), ("build/keep", "")]);
    let finding = project.expect("conditional", &[]);
    says(&finding["evidence"]["attempts"], "does not compile");

    let entry =
        json!([{"directory": project.root().join("build"), "file": "../a.c", "command": "cc -DBYTES=4096 -c ../a.c"}]);
    fs::write(project.root().join("build/compile_commands.json"), entry.to_string()).unwrap();
    let evidence = &project.expect("confirmed", &[])["evidence"];
    assert_eq!((&evidence["mode"], &evidence["bytes"]), (&json!("function"), &json!(4096)));
}
