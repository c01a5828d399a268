//! The real function runs though its project has not been configured, and lacks some of what it needs.

use crate::backends::{Tests, tests};
use crate::support::{Project, opencl, says};

pub(crate) const ON_OPENCL: Tests = tests![
    what_does_not_compile_or_link_is_left_out,
    code_that_was_left_out_is_never_passed_over,
    a_release_that_the_build_would_switch_on_is_not_missed,
    a_private_overload_of_a_template_runs_after_its_set_up,
    a_google_test_runs_with_no_framework,
    a_projects_header_does_not_hide_the_systems,
    files_are_linked_in_as_a_run_needs_them,
    a_macro_comes_from_the_build_files,
    old_code_loses_only_words_that_do_not_matter,
    an_installed_library_is_found_one_folder_down,
    a_file_of_templates_is_read_through_its_header,
    a_missing_name_switches_on_its_declaration,
    a_projects_header_comes_before_an_installed_namesake,
    a_template_gets_the_type_that_the_project_gives_it,
    other_tests_are_not_compiled,
];
pub(crate) const ON_CUDA: Tests =
    tests![a_kernel_file_is_pruned, a_librarys_own_handles_are_counted, an_error_passed_up_is_not_stale];

fn what_does_not_compile_or_link_is_left_out() {
    let code = "#include \"generated/config.h\"
#include <framework/tensor.h>
#include \"util.H\"
#ifdef WITH_OPENCL
#include <CL/cl.h>
#define CHECK(status) if (status) { report_error(#status); return; }
using namespace framework;
Tensor unrelated(Tensor it) { return it.t(); }
int nowhere(int);
PROJECT_API void work(cl_context context, int count) {
  cl_int status;
  cl_mem buffer = clCreateBuffer(context, 0, padded(count), 0, &status);
  CHECK(status);
  if (count < 0) { Tensor empty; nowhere(count); }
}
#endif
";
    let files = [
        ("src/a.cpp", code),
        ("include/util.H", "int padded(int);\n"),
        ("src/util.cpp", "int padded(int n) { return 2 * n; }\n"),
    ];
    let project = Project::new(&files);
    let evidence = &project.expect("confirmed", &["--at", "src/a.cpp:12"])["evidence"];
    assert_eq!(evidence["bytes"], 128);
    says(&evidence["assumptions"], "generated/config.h");
    assert_eq!(std::fs::read_to_string(project.root().join("src/a.cpp")).unwrap(), code);
}

fn code_that_was_left_out_is_never_passed_over() {
    for (declaration, name) in [("void hand_over(cl_mem);", "hand_over"), ("#include \"absent.h\"", "hand_over")] {
        let project = opencl(&format!(
            "{declaration}\nvoid work(cl_context context) {{\n  cl_mem buffer = BUFFER;\n  hand_over(buffer);\n}}\n"
        ));
        says(&project.at("inconclusive", "= BUFFER", &["--mode", "function"])["evidence"]["summary"], name);
    }
}

fn a_release_that_the_build_would_switch_on_is_not_missed() {
    let code = "#include \"generated.h\"
void work(cl_context context) {
  cl_mem buffer = BUFFER;
#if HAVE_RELEASE
  clReleaseMemObject(buffer);
#endif
}
";
    opencl(code).at("inconclusive", "= BUFFER", &["--mode", "function"]);
}

fn a_private_overload_of_a_template_runs_after_its_set_up() {
    let code = "namespace gpu {
struct Session { cl_context context; virtual ~Session() {} };
template <class T> class Solver {
  Session* session = nullptr;
  void step(float) {}
  void step(int count) {
    cl_mem buffer = clCreateBuffer(session->context, 0, count * sizeof(T), 0, 0);
  }
 public:
  void open(cl_context context) { session = new Session; session->context = context; }
};
template class Solver<double>;
}
";
    assert_eq!(opencl(code).at("confirmed", "count * sizeof", &[])["evidence"]["bytes"], 64 * 8);
}

fn a_google_test_runs_with_no_framework() {
    let code = "#include <gtest/gtest.h>
class Buffers : public testing::Test {
 protected:
  cl_context context;
  void SetUp() override { context = clCreateContextFromType(0, CL_DEVICE_TYPE_ALL, 0, 0, 0); }
  void TearDown() override { clReleaseContext(context); }
};
TEST_F(Buffers, AreMade) {
  cl_mem buffer = BUFFER;
  EXPECT_NE(buffer, nullptr) << \"no buffer\";
}
";
    opencl(code).at("confirmed", "= BUFFER", &[]);
}

fn a_projects_header_does_not_hide_the_systems() {
    let code = "#include <CL/cl.h>
#include <string>
#include \"sizes.h\"
void work(cl_context context) {
  cl_mem buffer = clCreateBuffer(context, 0, SIZE, 0, 0);
}
";
    let files =
        [("src/a.cpp", code), ("include/sizes.h", "#define SIZE 8\n"), ("include/features.h", "struct Features;\n")];
    Project::new(&files).expect("confirmed", &["--at", "src/a.cpp:5"]);
}

fn files_are_linked_in_as_a_run_needs_them() {
    let code = "#include <CL/cl.h>
#include \"sizes.h\"
void work(cl_context context) {
  cl_mem buffer = clCreateBuffer(context, 0, outer(), 0, 0);
}
";
    let files = [
        ("a.cpp", code),
        ("sizes.h", "int outer();\nint inner();\nextern int unit;\n"),
        ("outer.cpp", "#include \"sizes.h\"\nint outer() { return 2 * inner(); }\n"),
        ("inner.cpp", "#include \"sizes.h\"\nint inner() { return 3 * unit; }\n"),
        ("unit.cpp", "#include \"sizes.h\"\nint unit = 5;\n"),
    ];
    assert_eq!(Project::new(&files).at("confirmed", "outer()", &[])["evidence"]["bytes"], 30);
}

fn a_macro_comes_from_the_build_files() {
    let code = "#include <CL/cl.h>
#if defined(SINGLE) and not defined(HALF)
typedef float real;
#else
#error choose a precision
#endif
void work(cl_context context) {
  cl_mem buffer = clCreateBuffer(context, 0, TILE * sizeof(real), 0, 0);
}
";
    let files = [("a.cpp", code), ("CMakeLists.txt", "add_definitions(-DUNRELATED -DTILE=3 -DSINGLE)\n")];
    let evidence = &Project::new(&files).at("confirmed", "TILE", &[])["evidence"];
    assert_eq!(evidence["bytes"], 12);
    says(&evidence["assumptions"], "the build defines `SINGLE=1`, `TILE=3`\"");
}

fn old_code_loses_only_words_that_do_not_matter() {
    let code = "enum Status { kGood };
enum Status work(cl_context context, int kind) throw(int) {
  switch (kind) {
    case CL_WITHDRAWN_KIND: return kGood;
  }
  cl_mem buffer = BUFFER;
  return kGood;
}
";
    opencl(code).at("confirmed", "= BUFFER", &[]);
}

fn an_installed_library_is_found_one_folder_down() {
    let system = Project::new(&[("tiles3/Tiles/Core", "const int kTile = 24;\n")]);
    let project = opencl(
        "#include <Tiles/Core>\nvoid work(cl_context context) {\n  cl_mem it = clCreateBuffer(context, 0, kTile, 0, 0);\n}\n",
    );
    let run = project.run_with(&["--format", "json"], &[("CPATH", system.root().to_str().unwrap())]);
    assert_eq!(run.finding()["evidence"]["bytes"], 24);
}

fn a_file_of_templates_is_read_through_its_header() {
    let header = "#pragma once
#include <CL/cl.h>
template <class T> struct Solver { void step(cl_context context); };
#include \"a.cpp\"
";
    let code = "#include \"a.h\"
template <class T> void Solver<T>::step(cl_context context) {
  cl_mem buffer = clCreateBuffer(context, 0, sizeof(T), 0, 0);
}
";
    Project::new(&[("a.cpp", code), ("a.h", header)]).at("confirmed", "sizeof(T)", &[]);
}

fn a_missing_name_switches_on_its_declaration() {
    let code = "#include <CL/cl.h>
#include \"os.h\"
void work(cl_context context) {
  cl_mem buffer = clCreateBuffer(context, 0, PADDED(page()), 0, 0);
}
";
    let header = "#if defined(OS_WINDOWS)
#include \"os/windows.h\"
#elif defined(OS_LINUX)
#include \"os/linux.h\"
#endif
#ifdef USE_GPU
#define PADDED(n) (n + 1)
#endif
";
    let files = [
        ("a.cpp", code),
        ("os.h", header),
        ("os/windows.h", "inline int page() { return 64; }\n"),
        ("os/linux.h", "inline int page() { return 4; }\n"),
        ("Makefile", "FLAGS = -DOS_WINDOWS -DOS_LINUX -DUSE_GPU\n"),
    ];
    assert_eq!(Project::new(&files).at("confirmed", "PADDED", &[])["evidence"]["bytes"], 5);
}

fn a_projects_header_comes_before_an_installed_namesake() {
    let code = "#include <CL/cl.h>
#include <sizes.h>
#include <error.h>
#include <search.h>
void work(cl_context context) {
  cl_mem buffer = clCreateBuffer(context, 0, kRows * kErrors * kDepth, 0, 0);
}
";
    let files = [
        ("a.cpp", code),
        ("include/sizes.h", "const int kRows = 2;\n"),
        ("include/error.h", "const int kErrors = 3;\n"),
        ("include/search.h.in", "const int kDepth = 5;\n"),
    ];
    assert_eq!(Project::new(&files).at("confirmed", "kRows", &[])["evidence"]["bytes"], 30);
}

fn a_template_gets_the_type_that_the_project_gives_it() {
    let code = "struct Pair { double x, y; };
typedef Pair Complex;
typedef char Item;
template <class T> void work(cl_context context) {
  cl_mem buffer = clCreateBuffer(context, 0, sizeof(T), 0, 0);
}
template <class Item> void outer(cl_context context) { work<Item>(context); }
template void work<Complex>(cl_context);
";
    assert_eq!(opencl(code).at("confirmed", "sizeof(T)", &[])["evidence"]["bytes"], 16);
}

fn other_tests_are_not_compiled() {
    let code = "#include <gtest/gtest.h>
#include <gmock/gmock.h>
using namespace testing::internal;
TEST(Buffers, AreMocked) { EXPECT_CALL(device, open()); }
TEST(Buffers, AreMade) {
  cl_context context = clCreateContextFromType(0, CL_DEVICE_TYPE_ALL, 0, 0, 0);
  cl_mem buffer = BUFFER;
  clReleaseContext(context);
}
";
    let assumptions = opencl(code).at("confirmed", "= BUFFER", &[])["evidence"]["assumptions"].to_string();
    assert!(!assumptions.contains("left out") && !assumptions.contains("not found"), "{assumptions}");
}

fn a_kernel_file_is_pruned() {
    let code = "#include <mex.h>
__global__ void twice(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] *= 2; }
void mexFunction(int, mxArray* out[]) { out[0] = mxCreateDoubleScalar(1); }
class Filter {
  int run(float* x, int n) {
    float* scratch;
    cudaMalloc(&scratch, n * sizeof(float));
    twice<<<1, 64>>>(x, n);
    if (cudaGetLastError() != cudaSuccess) return 1;
    if (n < 0) mexPrintf(\"negative\");
    return cudaFree(scratch);
  }
};
";
    let finding = Project::new(&[("a.cu", code)]).expect("confirmed", &["--at", "a.cu:7"]);
    assert_eq!(finding["evidence"]["forced"], "cudaGetLastError");
}

fn a_librarys_own_handles_are_counted() {
    let code = "#include <cufft.h>
cufftHandle make(int n) {
  cufftHandle plan;
  cufftPlan1d(&plan, n, CUFFT_C2C, 1);
  cufftSetStream(plan, 0);
  return plan;
}
";
    Project::new(&[("a.cpp", code)]).expect("not-reproduced", &["--at", "a.cpp:4"]);
    let finding =
        Project::new(&[("a.cpp", &code.replace("return plan", "return 0"))]).expect("confirmed", &["--at", "a.cpp:4"]);
    assert_eq!(finding["evidence"]["growth"]["handles"], serde_json::json!([1, 5, 9]));
}

fn an_error_passed_up_is_not_stale() {
    let code = "cudaError_t make(void** it, size_t bytes) {\n  return cudaMalloc(it, bytes);\n}\n";
    Project::new(&[("a.cpp", code)])
        .expect("inconclusive", &["--at", "a.cpp:2", "--rule", "stale-last-error", "--mode", "function"]);
}
