//! The real function gets to the line, though it needs state that only a whole program would set up.

use crate::backends::{Tests, tests};
use crate::support::{Project, opencl, says};

pub(crate) const ON_OPENCL: Tests = tests![
    a_method_runs_though_its_constructor_cannot,
    an_unbuilt_object_decides_no_release,
    a_global_gets_the_value_that_the_line_needs,
    an_image_and_a_sampler_are_real,
    a_function_gets_the_constants_of_its_callers,
    files_sources_and_lists_of_queues_are_real,
    made_up_handles_join_the_objects_context,
    a_slow_function_is_left_by_its_early_exit,
    a_failure_shows_a_loss_but_clears_none,
    a_wrapper_gets_a_handle_of_its_kind,
    a_test_gives_its_helper_arguments_and_types,
    a_test_that_the_projects_macro_defines_runs,
    a_change_that_helps_is_tried_with_the_others,
    a_clean_up_in_another_file_is_declared,
    tables_arrays_and_opaque_types_are_filled,
    a_slow_function_gets_less_to_do,
    a_field_is_null_where_the_line_needs_it,
];
pub(crate) const ON_CUDA: Tests = tests![the_drivers_entry_points_are_looked_up];

fn a_method_runs_though_its_constructor_cannot() {
    let code = "struct Solver {
  const cl_context context;
  std::vector<int> sizes;
  Solver() : context(0) { if (access(\"/no/such/model\", F_OK)) abort(); }
  void step() {
    sizes.push_back(1);
    cl_mem buffer = BUFFER;
  }
};
";
    for code in [code.into(), code.replace("void step", "virtual void other() = 0;\n  void step")] {
        says(&opencl(&code).at("confirmed", "= BUFFER", &[])["evidence"]["assumptions"], "no constructor run");
    }
}

fn an_unbuilt_object_decides_no_release() {
    let code = "struct Solver {
  cl_context context;
  bool owns;
  Solver() : owns(true) { if (access(\"/no/such/model\", F_OK)) abort(); }
  void end(cl_mem it) { if (owns) clReleaseMemObject(it); }
  void step() {
    cl_mem buffer = BUFFER;
    end(buffer);
  }
};
";
    let project = opencl(code);
    let run = project.run(&["--format", "json", "--mode", "function", "--at", &project.line("a.cpp", "= BUFFER")]);
    assert_ne!(run.finding()["verdict"], "confirmed");
}

fn a_global_gets_the_value_that_the_line_needs() {
    let code = "cl_context context;
int method = 1;
void work() {
  if (method != 7) return;
  cl_mem buffer = BUFFER;
}
";
    says(&opencl(code).at("confirmed", "= BUFFER", &[])["evidence"]["assumptions"], "`method` is 7");
}

fn an_image_and_a_sampler_are_real() {
    let code = "void work(cl_context context, cl_image_format format, cl_sampler sampler) {
  if (clRetainSampler(sampler) || clReleaseSampler(sampler)) abort();
  cl_mem image = clCreateImage2D(context, 0, &format, 8, 8, 0, 0, 0);
}
";
    opencl(code).at("confirmed", "clCreateImage2D", &[]);
}

fn a_function_gets_the_constants_of_its_callers() {
    let code = "#include <stdio.h>
const char table[] = \"7\";
void work(cl_context context, const char* shape, const char* depth) {
  int rows, layers;
  if (sscanf(shape, \"%dx\", &rows) != 1 || sscanf(depth, \"%d\", &layers) != 1) abort();
  cl_mem buffer = clCreateBuffer(context, 0, rows * layers, 0, 0);
}
void user(cl_context context) {
  if (access(\"/no/such/model\", F_OK) == 0) work(context, \"3x\", table);
}
";
    let evidence = &opencl(code).at("confirmed", "rows * layers", &[])["evidence"];
    assert_eq!(evidence["bytes"], 21);
    says(&evidence["assumptions"], "the constants that a.cpp:15 gives it");
}

fn files_sources_and_lists_of_queues_are_real() {
    let code =
        "void work(cl_context context, char* filename, const char* source, int numQueues, cl_command_queue* queues) {
  if (access(filename, R_OK)) abort();
  for (int i = 0; i < numQueues; ++i)
    if (clFinish(queues[i])) abort();
  cl_program program = clCreateProgramWithSource(context, 1, &source, 0, 0);
  if (clBuildProgram(program, 0, 0, 0, 0, 0)) abort();
  cl_kernel kernel = clCreateKernel(program, \"scale\", 0);
  clReleaseProgram(program);
}
";
    opencl(code).at("confirmed", "clCreateKernel", &[]);
}

fn made_up_handles_join_the_objects_context() {
    let code = "struct Bench {
  cl_command_queue queue;
  cl_mem rows = 0;
  Bench() {
    cl_context context = clCreateContextFromType(0, CL_DEVICE_TYPE_ALL, 0, 0, 0);
    cl_device_id device;
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, 0);
    queue = MAKE;
  }
  void step() {
    cl_event done;
    if (clEnqueueWriteBuffer(queue, rows, CL_TRUE, 0, 4, \"abc\", 0, 0, &done)) abort();
  }
};
";
    let evidence = opencl(code).at("confirmed", "&done", &[])["evidence"].to_string();
    assert!(!evidence.contains("no constructor run"), "{evidence}");
}

fn a_slow_function_is_left_by_its_early_exit() {
    let code = "int work(cl_context context, cl_command_queue queue) {
  cl_mem buffer = BUFFER;
  if (clFlush(queue)) return 1;
  sleep(1000);
  return clReleaseMemObject(buffer);
}
";
    assert_eq!(opencl(code).at("confirmed", "= BUFFER", &["--timeout", "15"])["evidence"]["forced"], "clFlush");
}

fn a_failure_shows_a_loss_but_clears_none() {
    let code = "void nowhere();
void work(cl_context context, cl_command_queue queue) {
  cl_mem buffer = BUFFER;
  if (clFlush(queue)) { return; }
  nowhere();
}
";
    let arguments = ["--mode", "function", "--rule", "unreleased-handle"];
    assert_eq!(opencl(code).at("confirmed", "= BUFFER", &arguments)["evidence"]["forced"], "clFlush");
    opencl(&code.replace("{ return;", "{ clReleaseMemObject(buffer); return;")).at(
        "inconclusive",
        "= BUFFER",
        &arguments,
    );
}

fn a_wrapper_gets_a_handle_of_its_kind() {
    let code = "class Memory {
  cl_mem it = 0;
 public:
  Memory& operator=(cl_mem other) { it = other; return *this; }
  operator cl_mem() const { return it; }
};
void work(cl_command_queue queue, Memory& image) {
  size_t origin[] = {0, 0, 0}, region[] = {1, 1, 1}, pixel[2];
  cl_event done;
  clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 0, 0, pixel, 0, 0, &done);
}
";
    opencl(code).at("confirmed", "&done", &[]);
}

fn a_test_gives_its_helper_arguments_and_types() {
    let code = "#include <gtest/gtest.h>
struct Model { static const int kSize = 24; std::string name; };
template <class M> void upload(cl_context context, const M& model) {
  if (model.name.size() * 3 != M::kSize || model.name[1] != model.name[7]) abort();
  cl_mem buffer = clCreateBuffer(context, 0, M::kSize, 0, 0);
}
TEST(Models, AreLeft) { abort(); }
TEST(Models, Upload) {
  cl_context context = clCreateContextFromType(0, CL_DEVICE_TYPE_ALL, 0, 0, 0);
  upload(context, Model{\"pendulue\"});
  clReleaseContext(context);
}
";
    for code in [code.into(), code.replace("template <class M>", "using M = Model;")] {
        let evidence = &opencl(&code).at("confirmed", "clCreateBuffer(context, 0, M", &[])["evidence"];
        says(&evidence["assumptions"], "`Models.Upload`");
    }
}

fn a_test_that_the_projects_macro_defines_runs() {
    let code = "#define REGISTER_TEST_AT(name, version) \\
  int version_of_##name = (version); \\
  int test_##name(cl_context context, \\
                  int count)
#define REGISTER_TEST(name) REGISTER_TEST_AT(name, 1 + (2))
REGISTER_TEST(copy) {
  cl_mem buffer = BUFFER;
  return 0;
}
";
    opencl(code).at("confirmed", "= BUFFER", &[]);
}

fn a_change_that_helps_is_tried_with_the_others() {
    let code = "#include <stdio.h>
int* table;
void work(cl_context context, const char* shape) {
  int rows;
  if (sscanf(shape, \"%dx\", &rows) != 1) abort();
  table[0] = rows;
  cl_mem buffer = BUFFER;
}
void user(cl_context context) { if (access(\"/no/such/model\", F_OK) == 0) work(context, \"3x\"); }
";
    says(&opencl(code).at("confirmed", "= BUFFER", &[])["evidence"]["assumptions"], "the constants that");
}

fn a_clean_up_in_another_file_is_declared() {
    let make = "#include \"layer.h\"
void make_layer(struct Layer* layer, cl_context context) {
  layer->weights = clCreateBuffer(context, 0, 64, 0, 0);
  layer->biases = clCreateBuffer(context, 0, 8, 0, 0);
}
";
    let files = [
        ("layer.h", "#pragma once\n#include <CL/cl.h>\nstruct Layer { cl_mem weights, biases; };\n"),
        ("make.c", make),
        ("free.h", "#include \"layer.h\"\nvoid free_layer(struct Layer* layer);\n"),
        (
            "free.c",
            "#include \"free.h\"\nvoid free_layer(struct Layer* layer) { clReleaseMemObject(layer->weights); }\n",
        ),
    ];
    let project = Project::new(&files);
    assert_eq!(project.expect("confirmed", &["--at", "make.c:4"])["evidence"]["bytes"], 8);
    project.expect("not-reproduced", &["--at", "make.c:3", "--rule", "unreleased-field"]);
}

fn tables_arrays_and_opaque_types_are_filled() {
    let code = "#include <array>
struct Generator;
struct Table { int rows; };
struct Job { const Table* table; std::array<cl_context, 2> contexts; };
struct Cursor { const Table* table; };
void work(Job* job, Generator* generator, int sizeIndex) {
  Cursor cursor;
  cursor.table = job->table;
  cl_mem buffer = clCreateBuffer(job->contexts[sizeIndex], 0, job->table->rows, 0, 0);
}
";
    opencl(code).at("confirmed", "clCreateBuffer(job", &[]);
}

fn a_slow_function_gets_less_to_do() {
    let code = "int work(cl_context context, cl_command_queue queue, int lines) {
  usleep(lines * lines * lines * 1000);
  cl_mem buffer = BUFFER;
  if (clFlush(queue)) return 1;
  return clReleaseMemObject(buffer);
}
";
    says(&opencl(code).at("confirmed", "= BUFFER", &["--timeout", "30"])["evidence"]["assumptions"], "sizes are 4");
}

fn a_field_is_null_where_the_line_needs_it() {
    let code = "struct Tensor { float* view; cl_context context; };
void work(Tensor* tensor) {
  if (tensor->view != nullptr) return;
  cl_mem buffer = clCreateBuffer(tensor->context, 0, 64, 0, 0);
}
";
    says(&opencl(code).at("confirmed", "tensor->context", &[])["evidence"]["assumptions"], "`view` is 0");
}

fn the_drivers_entry_points_are_looked_up() {
    let code = "#include <cuda.h>
CUresult (*pfn_cuStreamCreate)(CUstream*, unsigned);
void work() {
  CUstream stream;
  pfn_cuStreamCreate(&stream, 0);
}
";
    Project::new(&[("a.cpp", code)]).at("confirmed", "(&stream", &[]);
}
