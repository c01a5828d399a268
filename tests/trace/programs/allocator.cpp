// Built with -DLIBRARY, a stand-in for PyTorch: the three functions that the tracer stands in front of, with their real
// names and types. Otherwise a program that uses it.
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace c10 {
struct Device { int8_t type, index; };
void reportMemoryUsageToProfiler(void *block, int64_t bytes, size_t allocated, size_t reserved, Device device);
}
namespace at { struct Tensor { void *block; }; }
namespace torch::autograd {
struct Edge {};
struct ReadyQueue;
using Tensors = std::vector<at::Tensor>;
struct Engine {
  Tensors execute(const std::vector<Edge> &, const Tensors &, bool, bool, bool fails, const std::vector<Edge> &outputs);
  void thread_init(int device, const std::shared_ptr<ReadyQueue> &, bool);
};
}
at::Tensor make(int8_t device_type);
void drop(at::Tensor tensor);

#ifdef LIBRARY
void c10::reportMemoryUsageToProfiler(void *, int64_t, size_t allocated, size_t reserved, Device device) {
  if (allocated != 3 || reserved != 4 || device.index != 5) abort();
}

at::Tensor make(int8_t device_type) {
  void *block = malloc(1);
  c10::reportMemoryUsageToProfiler(block, 1 << 20, 3, 4, {device_type, 5});
  return {block};
}

void drop(at::Tensor tensor) {
  c10::reportMemoryUsageToProfiler(tensor.block, -(1 << 20), 3, 4, {1, 5});
  free(tensor.block);
}

namespace torch::autograd {
static at::Tensor gradient;
void Engine::thread_init(int, const std::shared_ptr<ReadyQueue> &, bool) { gradient = make(1); }
Tensors Engine::execute(const std::vector<Edge> &, const Tensors &, bool, bool, bool fails, const std::vector<Edge> &outputs) {
  if (fails) throw std::runtime_error("passes through");
  std::thread([this] { thread_init(0, nullptr, true); }).join();
  return Tensors(outputs.size(), gradient);
}
}
#else
#include "cases/common.h"

int main() {
  setup();
  torch::autograd::Engine engine;
  std::vector<at::Tensor> kept;
  for (int step = 0; step < 50; step++) {
    at::Tensor input = make(1);  // site: temporary
    kept.push_back(make(1));  // site: kept
    kept.push_back(make(0));
    kept.push_back(engine.execute({}, {}, false, false, false, {{}}).at(0));  // site: backward
    drop(input);
  }
  try {
    engine.execute({}, {}, false, false, true, {});
  } catch (const std::runtime_error &) {
    return teardown();
  }
  return 9;
}
#endif
