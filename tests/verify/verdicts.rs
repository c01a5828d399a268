//! Correct code is never confirmed, and a path that did not run is never cleared.

use std::fs;

use libtest_mimic::Trial;

use crate::backends::{Tests, tests, trial};
use crate::support::{Project, opencl, says};

pub(crate) const ON_OPENCL: Tests = tests![
    a_path_that_never_ran_is_not_cleared,
    a_failure_gets_the_code_that_takes_the_path,
    a_fixed_exit_is_cleared_only_once_it_has_run,
    strings_fields_and_lengths_are_chosen_too,
    a_callback_that_forgets_is_still_confirmed,
    a_made_up_callback_may_own_the_handle,
    a_made_up_or_missing_handle_is_no_misuse,
    a_constructor_that_throws_loses_no_field,
    a_field_is_released_through_its_key,
    a_large_cache_is_not_unbounded,
    an_owner_that_is_handed_out_is_not_blamed,
    a_path_taken_with_no_handle_clears_nothing,
    a_program_clears_no_exit_that_it_did_not_take,
];

pub(crate) const IN_RUST: Tests =
    tests![a_rust_exit_is_forced_and_a_bound_is_found, each_rust_finding_gets_its_own_harness];

/// Each file of `tests/verify/cases`, as `bench/runs.py` scores it.
pub(crate) fn fixtures() -> Vec<Trial> {
    let case = |entry: fs::DirEntry| {
        let (name, text) = (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap());
        trial(format!("opencl::fixture::{name}"), move || {
            let project = Project::new(&[(&name, &text)]);
            let finding = project.run(&["--format", "json", "--at", &project.line(&name, "// expect")]).finding();
            let wanted: &[&str] = match name.split('.').nth(1).unwrap() {
                "bad" => &["confirmed"],
                "good" => &["not-reproduced"],
                _ => &["not-reproduced", "conditional"],
            };
            assert!(wanted.contains(&finding["verdict"].as_str().unwrap()), "{finding:#}");
        })
    };
    fs::read_dir("tests/verify/cases").unwrap().flatten().map(case).collect()
}

fn a_path_that_never_ran_is_not_cleared() {
    let project = opencl(
        "int work(cl_context context) {
  cl_mem buffer = BUFFER;
  if (access(\"/no/such/file\", F_OK) == 0) return 1;
  return clReleaseMemObject(buffer);
}
",
    );
    let at = ["--pedantic", "--at", &project.line("a.cpp", "= BUFFER")];
    project.expect("inconclusive", &[&at[..], &["--mode", "function"]].concat());
    let evidence = &project.expect("conditional", &at)["evidence"];
    assert_eq!(evidence["mode"], "slice");
    says(&evidence["assumptions"], "`access`");
}

const BY_CODE: &str = "int work(cl_context context, cl_command_queue queue) {
  cl_mem buffer = BUFFER;
  cl_int status = clFinish(queue);
  if (status == CL_OUT_OF_HOST_MEMORY) { return -1; }
  clReleaseMemObject(buffer);
  return status;
}
";

fn a_failure_gets_the_code_that_takes_the_path() {
    let project = opencl(BY_CODE);
    let evidence = &project.at("confirmed", "= BUFFER", &[])["evidence"];
    assert_eq!(evidence["forced"], "clFinish");
    says(&evidence["assumptions"], "-6");
}

fn a_fixed_exit_is_cleared_only_once_it_has_run() {
    let guard = "struct Guard { cl_mem it; ~Guard() { clReleaseMemObject(it); } };\n";
    let guarded = BY_CODE
        .replace("= BUFFER;", "= BUFFER;\n  Guard guard{buffer};")
        .replace("  clReleaseMemObject(buffer);\n", "");
    opencl(&format!("{guard}{guarded}")).at("not-reproduced", "= BUFFER", &["--mode", "function"]);
    let barred = guarded.replace("status == CL_OUT_OF_HOST_MEMORY", "access(\"/no/such/file\", F_OK) == 0");
    opencl(&format!("{guard}{barred}")).at("inconclusive", "= BUFFER", &["--mode", "function"]);
}

fn strings_fields_and_lengths_are_chosen_too() {
    let project = opencl(
        "#include <string.h>
struct Options { cl_context context; int tiles; };
int work(const Options* options, const char* mode, const std::vector<float>& rows) {
  cl_mem buffer = clCreateBuffer(options->context, 0, 64, 0, 0);
  if (options->tiles * 4 > 5000)
    if (strcmp(mode, \"sparse\") == 0)
      if (rows.size() == 3) return 1;
  return clReleaseMemObject(buffer);
}
",
    );
    project.at("confirmed", "clCreateBuffer(options", &[]);
}

fn a_callback_that_forgets_is_still_confirmed() {
    let code = fs::read_to_string("tests/verify/cases/freed-by-a-callback.good.c").unwrap();
    let project = Project::new(&[("a.c", &code.replace("clReleaseMemObject((cl_mem)buffer);", ""))]);
    project.expect("confirmed", &["--at", &project.line("a.c", "// expect")]);
}

fn a_made_up_callback_may_own_the_handle() {
    let code = "#include <functional>
void work(cl_context context, std::function<void(cl_mem)> take) {
  cl_mem buffer = BUFFER;
  take(buffer);
}
";
    opencl(code).at("not-reproduced", "= BUFFER", &[]);
}

fn a_made_up_or_missing_handle_is_no_misuse() {
    let project = opencl(
        "extern cl_mem shared;
void end(cl_command_queue queue) { clReleaseCommandQueue(queue); }
void stop() { clReleaseMemObject(shared); }
",
    );
    project.at("not-reproduced", "void end", &["--mode", "function", "--rule", "double-release"]);
    let run =
        project.run(&["--format", "json", "--rule", "double-release", "--at", &project.line("a.cpp", "void stop")]);
    assert_ne!(run.finding()["verdict"], "confirmed");
}

fn a_constructor_that_throws_loses_no_field() {
    let code = "struct Plan {
  cl_mem buffer;
  Plan(cl_context context) {
    buffer = BUFFER;
    if (access(\"/no/such/file\", F_OK) != 0) throw 1;
  }
  ~Plan() { clReleaseMemObject(buffer); }
};
";
    opencl(code).at("inconclusive", "= BUFFER", &["--mode", "function", "--rule", "unreleased-field"]);
}

fn a_field_is_released_through_its_key() {
    let code = "struct Pool {
  std::map<cl_mem, int> lent;
  cl_mem last;
  cl_mem take(cl_context context) {
    last = BUFFER;
    lent[last] = 1;
    return last;
  }
  void give_back(cl_mem key) { if (lent.erase(key)) clReleaseMemObject(key); }
};
";
    let finding = opencl(code).at("not-reproduced", "= BUFFER", &["--rule", "unreleased-field"]);
    says(&finding["evidence"]["assumptions"], "give_back");
}

fn a_path_taken_with_no_handle_clears_nothing() {
    let code = "static cl_mem upload(cl_context context) {
  cl_mem made = BUFFER;
  if (clFinish(0) != CL_SUCCESS) { clReleaseMemObject(made); return 0; }
  return made;
}
int work(cl_context context, cl_command_queue queue) {
  cl_mem buffer = upload(context);
  if (clFlush(queue) != CL_SUCCESS) return 1;
  if (buffer) clReleaseMemObject(buffer);
  return 0;
}
";
    let project = opencl(code);
    let at = ["--pedantic", "--mode", "function", "--rule", "leak-on-early-exit"];
    project.at("inconclusive", "= upload", &at);
}

fn an_owner_that_is_handed_out_is_not_blamed() {
    let project = opencl(
        "struct Owner { cl_mem it; ~Owner() { clReleaseMemObject(it); } };
Owner* create(cl_context context) {
  Owner* owner = new Owner;
  owner->it = BUFFER;
  return owner;
}
void unrelated(cl_mem it) { clReleaseMemObject(it); }
struct View { cl_mem raw; };
void view_into(View* view, cl_context context) {
  view->raw = BUFFER;
}
void user(cl_context context) { View view; view_into(&view, context); clReleaseMemObject(view.raw); }
",
    );
    project.at("not-reproduced", "it = BUFFER", &["--mode", "function"]);
    project.at("inconclusive", "raw = BUFFER", &["--mode", "function"]);
}

fn a_rust_exit_is_forced_and_a_bound_is_found() {
    let code = "#[link(name = \"OpenCL\")]
extern \"C\" {
    fn clCreateContextFromType(properties: usize, kind: u64, notify: usize, data: usize, status: usize) -> usize;
    fn clGetContextInfo(context: usize, name: u32, room: usize, value: usize, size: usize) -> i32;
    fn clReleaseContext(context: usize) -> i32;
}
pub unsafe fn work(count: usize) -> i32 {
    let context = clCreateContextFromType(0, 1, 0, 0, 0);
    if CONDITION {
        return 1;
    }
    clReleaseContext(context)
}
";
    let failure = "clGetContextInfo(context, 0x1080, 0, 0, 0) != 0";
    let cases = [
        ("count > 100000", "return", "confirmed"),
        (failure, "return", "confirmed"),
        (failure, "clReleaseContext(context); return", "not-reproduced"),
        ("std::env::var(\"NOT_SET\").is_ok()", "return", "inconclusive"),
    ];
    for (condition, exit, verdict) in cases {
        let project = Project::new(&[("a.rs", &code.replace("CONDITION", condition).replace("return", exit))]);
        project.expect(verdict, &["--pedantic", "--rule", "leak-on-early-exit", "--at", "a.rs:8"]);
    }
}

fn each_rust_finding_gets_its_own_harness() {
    let head = "#[link(name = \"OpenCL\")] extern \"C\" { \
                fn clCreateContextFromType(properties: usize, kind: u64, notify: usize, data: usize, status: usize) -> usize; }\n";
    let leak = |name| format!("pub unsafe fn {name}() {{ let context = clCreateContextFromType(0, 1, 0, 0, 0); }}\n");
    let run = Project::new(&[("a.rs", &format!("{head}{}{}", leak("first"), leak("second")))]).run(&["--jobs", "2"]);
    assert!(run.stderr.contains("2 findings: 2 confirmed"), "{}{}", run.stdout, run.stderr);
}

fn a_large_cache_is_not_unbounded() {
    let code = "static std::map<size_t, cl_mem> cache;
cl_mem get(cl_context context, size_t bytes) {
  if (cache.size() >= 1000) { clReleaseMemObject(cache.begin()->second); cache.erase(cache.begin()); }
  if (!cache.count(bytes)) cache[bytes] = BUFFER;
  return cache[bytes];
}
";
    opencl(code).at("not-reproduced", "= BUFFER", &["--rule", "unbounded-cache"]);
}

fn a_program_clears_no_exit_that_it_did_not_take() {
    let project = opencl(
        "int work(cl_context context, cl_command_queue queue) {
  cl_mem buffer = BUFFER;
  if (clFinish(queue) != CL_SUCCESS) return 1;
  return clReleaseMemObject(buffer);
}
int main() {
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, 0);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0);
  cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
  cl_command_queue queue = MAKE;
  clFlush(queue);
  for (int i = 0; i < 20; ++i) work(context, queue);
}
",
    );
    project.build_app("c++", "a.cpp");
    project.at("inconclusive", "= BUFFER", &["--rule", "leak-on-early-exit", "--fail", "clFlush", "--", "./app"]);
}
