//! The experiments on queued work and on state to put back.

use std::fs;

use libtest_mimic::Trial;

use crate::backends::{Tests, tests, trial};
use crate::support::{Project, opencl, says};

pub(crate) const ON_OPENCL: Tests = tests![
    an_early_read_is_confirmed_and_a_wait_clears_it,
    an_exit_that_skips_the_wait_is_found,
    a_free_under_a_write_is_confirmed,
    a_transfer_that_was_refused_clears_nothing,
    a_program_confirms_a_race,
];
pub(crate) const ON_CUDA: Tests = tests![a_pushed_context_is_followed_to_each_exit];
pub(crate) const IN_PYTHON: Tests = tests![a_context_that_python_pushes_is_followed];

/// The group, the twin in `fixtures/in-flight`, code on the good twin's line to test, and what both only declare.
#[rustfmt::skip]
const TWINS: &[(&str, &str, &str, &str)] = &[
    ("cuda", "callback-reads-a-local.cpp", "cudaLaunchHostFunc", ""),
    ("cuda", "capture-left-open.cpp", "cudaStreamBeginCapture", "bool enqueue_step(cudaStream_t lane) { return !lane; }"),
    ("cuda", "copy-overtakes-a-stream.cu", "cudaMemcpy", "__global__ void count(int* total) { ++*total; }"),
    ("cuda", "device-saved-and-not-restored.cpp", "cudaSetDevice(device)", ""),
    ("cuda", "freed-on-another-stream.cu", "cudaFreeAsync", "__global__ void fill(float* block) { *block = 1; }"),
    ("cuda", "pinned-read-early.cu", "sum = *landing", ""),
    ("cuda-arrays", "torch-download-read-early.py", "torch.cat", ""),
    ("cuda-arrays", "torch-pinned-refilled.py", "staging.copy_", ""),
    ("cuda-arrays", "torch-result-without-a-wait.py", "out.sum", ""),
    ("cuda-arrays", "torch-side-stream-tensor.py", "scores + noise", ""),
    ("opencl", "local-dies-under-a-write.c", "clEnqueueWriteBuffer", ""),
];

fn check(twin: &str, code: &str, definition: &str) {
    let (stem, end) = twin.split_once('.').unwrap();
    let project = |side: &str| {
        let text = fs::read_to_string(format!("fixtures/in-flight/{stem}.{side}.{end}")).unwrap();
        Project::new(&[(twin, &format!("{text}{definition}\n"))])
    };
    let finding = project("bad").expect("confirmed", &[]);
    let good = project("good");
    good.expect("not-reproduced", &["--at", &good.line(twin, code), "--rule", finding["rule"].as_str().unwrap()]);
}

pub(crate) fn twins(group: &str) -> Vec<Trial> {
    let own = TWINS.iter().filter(|(own, ..)| *own == group);
    own.map(|&(_, twin, code, definition)| {
        trial(format!("{group}::twin::{twin}"), move || check(twin, code, definition))
    })
    .collect()
}

const READ: &str = "int first(cl_command_queue queue, cl_mem buffer) {
  int value = 0;
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof value, &value, 0, 0, 0);
  clFlush(queue);
  int seen = value;
  clFinish(queue);
  return seen;
}
";

fn an_early_read_is_confirmed_and_a_wait_clears_it() {
    let rule = ["--rule", "read-before-sync"];
    let finding = opencl(READ).at("confirmed", "seen = value", &rule);
    says(
        &finding["evidence"]["summary"],
        "`clEnqueueReadBuffer` at a.cpp:9 was in flight, its destination was read at a.cpp:11",
    );
    opencl(&READ.replace("clFlush", "clFinish")).at("not-reproduced", "seen = value", &rule);
}

fn an_exit_that_skips_the_wait_is_found() {
    let code = "int send(cl_command_queue queue, cl_mem buffer, int rows) {
  int count = rows;
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof count, &count, 0, 0, 0);
  if (rows > 5000) return 1;
  return clFinish(queue);
}
";
    let finding = opencl(code).at("confirmed", "clEnqueueWriteBuffer", &["--rule", "released-in-flight"]);
    says(&finding["evidence"]["assumptions"], "`rows` is 5001");
}

fn a_free_under_a_write_is_confirmed() {
    let code = "void clear(cl_command_queue queue, cl_mem buffer) {
  void* zeros = calloc(32, 4);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 128, zeros, 0, 0, 0);
  free(zeros);
}
";
    says(&opencl(code).expect("confirmed", &[])["evidence"]["summary"], "released at a.cpp:10");
}

fn a_transfer_that_was_refused_clears_nothing() {
    opencl(&READ.replace("(queue, buffer,", "(queue, 0,")).expect("inconclusive", &[]);
}

fn a_program_confirms_a_race() {
    let project = opencl(&format!(
        "{READ}int main(int count, char**) {{
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, 0);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, 0);
  cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
  if (count > 1) first(MAKE, BUFFER);
}}
"
    ));
    project.build_app("c++", "a.cpp");
    project.at("confirmed", "seen = value", &["--rule", "read-before-sync", "--", "./app", "race"]);
    project.at("inconclusive", "seen = value", &["--rule", "read-before-sync", "--", "./app"]);
}

fn a_pushed_context_is_followed_to_each_exit() {
    let code = "#include <cuda.h>
bool clear(CUcontext context, size_t bytes) {
  CUdeviceptr block;
  cuCtxPushCurrent(context);
  if (cuMemAlloc(&block, bytes) != CUDA_SUCCESS) return false;
  cuMemFree(block);
  cuCtxPopCurrent(&context);
  return true;
}
";
    let at = |verdict, code: &str| {
        Project::new(&[("a.cpp", code)]).at(verdict, "cuCtxPushCurrent", &["--rule", "unrestored-context"])
    };
    assert_eq!(at("confirmed", code)["evidence"]["forced"], "cuMemAlloc");
    at("not-reproduced", &code.replace("return false", "return cuCtxPopCurrent(&context), false"));
}

fn a_context_that_python_pushes_is_followed() {
    let code = "from cuda.bindings import driver


def work(count: int) -> None:
    driver.cuCtxPushCurrent(driver.cuCtxGetCurrent()[1])
    if count > 5000:
        return
    driver.cuCtxPopCurrent()
";
    let at = |verdict, code: &str| {
        let project = Project::new(&[("a.py", code)]);
        project.expect(verdict, &["--at", &project.line("a.py", "cuCtxPushCurrent"), "--rule", "unrestored-context"]);
    };
    at("confirmed", code);
    at("not-reproduced", &code.replace("        return", "        driver.cuCtxPopCurrent()\n        return"));
}
