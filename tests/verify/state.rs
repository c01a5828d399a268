//! The real function gets to the line, though it needs state that only a whole program would set up.

use crate::backends::{Tests, tests};
use crate::support::{opencl, says};

pub(crate) const ON_OPENCL: Tests = tests![
    a_method_runs_though_its_constructor_cannot,
    an_unbuilt_object_decides_no_release,
    a_global_gets_the_value_that_the_line_needs,
    an_image_and_a_sampler_are_real,
];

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
