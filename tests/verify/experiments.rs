//! What the twins leave out: code that must not be confirmed, and the remaining experiments.

use crate::backends::{Tests, tests};
use crate::support::{Project, opencl, says, shown};

pub(crate) const ON_OPENCL: Tests = tests![
    a_handle_with_an_owner_is_not_lost,
    an_early_exit_is_really_forced,
    a_field_is_lost_with_its_owner,
    a_field_is_overwritten_by_the_next_call,
    a_per_thread_queue_grows_with_threads,
    a_cache_grows_with_fresh_keys,
    racing_first_calls_make_too_many,
    a_slice_follows_wrappers_and_lists_its_assumptions,
    a_slice_never_confirms_what_a_stub_may_own,
    a_slice_answers_the_same_question_the_same_way,
    a_mappings_event_does_not_stand_for_it,
];
pub(crate) const ON_CUDA: Tests = tests![a_stream_is_priced_on_the_named_device, a_returned_library_handle_is_not_lost];
pub(crate) const IN_PYTHON: Tests = tests![python_owners_and_stale_errors];

const MODES: [&str; 2] = ["function", "slice"];

fn a_handle_with_an_owner_is_not_lost() {
    let project = opencl(
        "struct Holder { cl_command_queue queue; };
static cl_command_queue latest;
cl_command_queue returns(cl_context context, cl_device_id device) {
  cl_command_queue returned = MAKE;
  return returned;
}
void fills(cl_context context, cl_device_id device, cl_command_queue* out) {
  cl_command_queue filled = MAKE;
  *out = filled;
}
Holder* wraps(cl_context context, cl_device_id device) {
  Holder* holder = new Holder;
  cl_command_queue wrapped = MAKE;
  holder->queue = wrapped;
  return holder;
}
void stores(cl_context context, cl_device_id device) {
  cl_command_queue stored = MAKE;
  latest = stored;
}
",
    );
    for (name, mode) in
        ["returned =", "filled =", "wrapped =", "stored ="].into_iter().flat_map(|it| MODES.map(|mode| (it, mode)))
    {
        let finding = project.expect(
            "not-reproduced",
            &["--mode", mode, "--rule", "unreleased-handle", "--at", &project.line("a.cpp", name)],
        );
        says(&finding["evidence"]["summary"], "had an owner");
    }
}

fn an_early_exit_is_really_forced() {
    let code = "int fill(cl_context context, cl_command_queue queue) {
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, 0, 0);
  if (clFinish(queue) != CL_SUCCESS) { return 1; }
  clReleaseMemObject(buffer);
  return 0;
}
";
    let (bad, good) = (opencl(code), opencl(&code.replace("{ return 1", "{ clReleaseMemObject(buffer); return 1")));
    for mode in MODES {
        assert_eq!(bad.expect(shown(mode), &["--mode", mode, "--pedantic"])["evidence"]["forced"], "clFinish");
        let at = ["--mode", mode, "--rule", "leak-on-early-exit", "--at", &good.line("a.cpp", "clCreateBuffer")];
        assert_eq!(good.expect("not-reproduced", &at)["evidence"]["forced"], "clFinish");
    }
}

fn a_field_is_lost_with_its_owner() {
    let code = "struct Pair { cl_command_queue first, second; };
void open(Pair* pair, cl_context context, cl_device_id device) {
  pair->first = MAKE;
  pair->second = MAKE;
}
void shut(Pair* pair) { clReleaseCommandQueue(pair->first); }
";
    let (bad, good) =
        (opencl(code), opencl(&code.replace("first); }", "first); clReleaseCommandQueue(pair->second); }")));
    for mode in MODES {
        bad.expect(shown(mode), &["--mode", mode, "--at", &bad.line("a.cpp", "second = ")]);
        let finding = good.expect("not-reproduced", &["--mode", mode, "--at", &good.line("a.cpp", "second = ")]);
        assert_eq!(finding["rule"], "unreleased-field");
    }
}

fn a_field_is_overwritten_by_the_next_call() {
    let code = "struct Plan { cl_command_queue queue; };
static void clMakeWrapper(cl_command_queue* out, cl_context context, cl_device_id device) { *out = MAKE; }
void prepare(Plan* plan, cl_context context, cl_device_id device) {
  // release
  clMakeWrapper(&plan->queue, context, device);
}
";
    let release = "if (plan->queue) clReleaseCommandQueue(plan->queue);";
    let (bad, good) = (opencl(code), opencl(&code.replace("// release", release)));
    for mode in MODES {
        let at = ["--mode", mode, "--rule", "overwritten-handle", "--at", &bad.line("a.cpp", "&plan->queue")];
        bad.expect(shown(mode), &at);
        good.expect("not-reproduced", &at);
    }
}

fn a_per_thread_queue_grows_with_threads() {
    let code = "struct Own { cl_command_queue queue; ~Own() { clReleaseCommandQueue(queue); } };
void use(cl_context context, cl_device_id device) {
  thread_local cl_command_queue mine = MAKE;
}
";
    let (bad, good) = (opencl(code), opencl(&code.replace("cl_command_queue mine = MAKE", "Own mine{MAKE}")));
    let at = ["--rule", "thread-local-handle", "--at", &bad.line("a.cpp", "thread_local")];
    says(&bad.expect("confirmed", &at)["evidence"]["summary"], "20 queues lost after 20 threads, and 36 after 36");
    good.expect("not-reproduced", &at);
}

fn a_cache_grows_with_fresh_keys() {
    let code = "static std::map<size_t, cl_mem> cache;
cl_mem get(cl_context context, size_t bytes) {
  // evict
  if (!cache.count(bytes)) cache[bytes] = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, 0, 0);
  return cache[bytes];
}
";
    let evict = "if (cache.size() > 63) { clReleaseMemObject(cache.begin()->second); cache.erase(cache.begin()); }";
    let (bad, good) = (opencl(code), opencl(&code.replace("// evict", evict)));
    let at = ["--rule", "unbounded-cache", "--at", &bad.line("a.cpp", "clCreateBuffer")];
    bad.expect("confirmed", &at);
    says(&good.expect("not-reproduced", &at)["evidence"]["summary"], "stay at 64");
}

fn racing_first_calls_make_too_many() {
    let code = "cl_command_queue shared(cl_context context, cl_device_id device) {
  static cl_command_queue queue; if (!queue) { usleep(200000); queue = MAKE; }
  return queue;
}
";
    let (bad, good) =
        (opencl(code), opencl(&code.replace("queue; if (!queue) { usleep(200000); queue = MAKE; }", "queue = MAKE;")));
    let at = ["--rule", "unguarded-lazy-init", "--at", &bad.line("a.cpp", "static")];
    bad.expect("confirmed", &at);
    good.expect("not-reproduced", &at);
}

fn a_slice_follows_wrappers_and_lists_its_assumptions() {
    let code = "#include \"absent.h\"
static cl_command_queue make(Device& it) { return clCreateCommandQueue(it.context, it.id, 0, 0); }
static void finish(cl_command_queue queue) { clFinish(queue); }
void work(Device& device, Tensor* tensor) {
  if (tensor->kind != kDense || rank(tensor) < 3) return;
  cl_command_queue queue = make(device);
  finish(queue);
}
";
    let (bad, good) = (opencl(code), opencl(&code.replace("clFinish", "clReleaseCommandQueue")));
    let assumptions = &bad.expect("conditional", &[])["evidence"]["assumptions"];
    says(assumptions, "tensor->kind != kDense");
    says(assumptions, "stubbed: `rank`");
    good.expect("not-reproduced", &["--at", &good.line("a.cpp", "make(device)")]);
}

fn a_slice_never_confirms_what_a_stub_may_own() {
    let uses = [
        "hand_over(queue);",
        "Guard guard(queue);",
        "registry.add(queue);",
        "Guard guard; guard.queue = queue;",
        "all.push_back(queue);",
        "defer([&] { clReleaseCommandQueue(queue); });",
        "cl_command_queue list[] = {queue}; release_all(list);",
    ];
    for used in uses {
        let project = opencl(&format!("void work() {{\n  cl_command_queue queue = MAKE;\n  {used}\n}}\n"));
        let finding = project.expect("inconclusive", &["--mode", "slice", "--at", &project.line("a.cpp", "= MAKE")]);
        says(&finding["evidence"]["summary"], "code that the slice leaves out");
    }
}

fn a_slice_answers_the_same_question_the_same_way() {
    let project = opencl(
        "void work(Options& options, int count) {
  cl_command_queue queues[8];
  if (options.parallel())
    for (int i = 0; i < count; ++i) queues[i] = MAKE;
  compute();
  if (!options.parallel()) return;
  for (int i = 0; i < count; ++i) clReleaseCommandQueue(queues[i]);
}
",
    );
    project.expect(
        "not-reproduced",
        &["--mode", "slice", "--rule", "unreleased-handle", "--at", &project.line("a.cpp", "= MAKE")],
    );
}

fn a_mappings_event_does_not_stand_for_it() {
    let code = "void* read(cl_command_queue queue, cl_mem buffer) {
  cl_event done;
  void* host = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, 8, 0, 0, &done, 0);
  return 0;
}
";
    let report: serde_json::Value = serde_json::from_str(&opencl(code).run(&["--format", "json"]).stdout).unwrap();
    let kind = |symbol| {
        let finding = report["findings"].as_array().unwrap().iter().find(|it| it["symbol"] == symbol).unwrap();
        assert_eq!(finding["verdict"], "confirmed");
        &finding["evidence"]["growth"]["kind"]
    };
    assert_eq!([kind("done"), kind("host")], ["event", "mapping"]);
    let code = code.replace("&done", "0");
    // Which of two mappings at one address was undone cannot be told.
    let pair =
        "clEnqueueUnmapMemObject(queue, buffer, clEnqueueMapBuffer(queue, buffer, 1, 1, 0, 8, 0, 0, 0, 0), 0, 0, 0);";
    opencl(&code.replace("cl_event done;", pair)).at("inconclusive", "host =", &[]);
    for end in ["return host;", "clEnqueueUnmapMemObject(queue, buffer, host, 0, 0, 0); return 0;"] {
        opencl(&code.replace("return 0;", end)).at("not-reproduced", "clEnqueueMapBuffer", &[]);
    }
}

fn a_stream_is_priced_on_the_named_device() {
    let project = Project::new(&[("a.cu", "void work() { cudaStream_t stream; cudaStreamCreate(&stream); }\n")]);
    let evidence = &project.expect("confirmed", &[])["evidence"];
    assert!(evidence["device"].is_string() && evidence["bytes"].is_u64(), "{evidence}");
}

fn a_returned_library_handle_is_not_lost() {
    let code = "#include <cublas_v2.h>\ncublasHandle_t make() {\n  cublasHandle_t it;\n  cublasCreate(&it);\n  return it;\n}\n";
    Project::new(&[("a.cpp", code)]).expect("not-reproduced", &["--at", "a.cpp:4"]);
}

fn python_owners_and_stale_errors() {
    let code = "from cuda.bindings import runtime as cudart

def make():
    _, returned = cudart.cudaStreamCreate()
    return returned

def allocate(size):
    error, pointer = cudart.cudaMallocAsync(size, 0)
    if error != cudart.cudaError_t.cudaSuccess:
        # clear
        _, pointer = cudart.cudaMalloc(size)
    return pointer
";
    let (bad, good) = (
        Project::new(&[("a.py", code)]),
        Project::new(&[("a.py", &code.replace("# clear", "cudart.cudaGetLastError()"))]),
    );
    bad.expect("not-reproduced", &["--at", "a.py:4"]);
    bad.expect("confirmed", &["--at", "a.py:8", "--rule", "stale-last-error"]);
    good.expect("not-reproduced", &["--at", "a.py:8", "--rule", "stale-last-error"]);
}
