// Where a program may keep its handles, and how it may lose them. Usage: reach CASE.
#include <signal.h>
#include <sys/mman.h>

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "cases/common.h"

static cl_mem make() {
  cl_mem buffer = clCreateBuffer(context, 0, 1 << 16, 0, 0);  // site: buffer
  touch(buffer);
  return buffer;
}

static void work() {
  for (int i = 0; i < 3000; i++) clFinish(queue);
}

static void containers() {
  struct Padding { virtual ~Padding() {} char bytes[2000]; };
  struct Base { virtual ~Base() {} };
  struct Layer : Padding, Base { cl_mem weight = make(); };
  std::vector<std::unique_ptr<Base>> by_inner_pointer;
  std::map<int, std::list<cl_mem>> nested;
  std::vector<cl_mem> huge(1 << 20);
  std::vector<std::function<void()>> closures;
  thread_local std::vector<cl_mem> per_thread;
  auto mapped = (cl_mem *)mmap(0, 1 << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  for (int i = 0; i < 20; i++) {
    by_inner_pointer.push_back(std::make_unique<Layer>());
    nested[i % 3].push_back(make());
    huge[i * 50000] = make();
    closures.push_back([a = make(), b = make(), c = make()] { touch(a), touch(b), touch(c); });
    per_thread.push_back(make());
    mapped[i << 20] = make();
  }
  work();
}

// Pools on the stacks of other threads, and in blocks that they keep moving while memory is searched.
static void threads() {
  std::atomic<int> ready = 0;
  std::atomic<bool> done = false;
  std::vector<std::thread> all;
  for (int i = 0; i < 3; i++)
    all.emplace_back([&] {
      cl_mem own[10];
      for (cl_mem &buffer : own) buffer = make();
      std::vector<cl_mem> moving;
      for (int i = 0; i < 10; i++) moving.push_back(make());
      for (ready++; !done; std::this_thread::yield()) moving = std::vector<cl_mem>(moving);
    });
  while (ready < 3) std::this_thread::yield();
  work();
  done = true;
  for (auto &thread : all) thread.join();
}

// No search can see these, but the program releases them.
static void disguised() {
  std::vector<uintptr_t> inverted;
  for (int i = 0; i < 50; i++) inverted.push_back(~uintptr_t(make()));
  work();
  for (uintptr_t value : inverted) clReleaseMemObject(cl_mem(~value));
}

static void lost_owners() {
  for (int i = 0; i < 50; i++) new cl_mem(make());
  work();
}

static void dropped_together() {
  {
    std::vector<cl_mem> batch;
    for (int i = 0; i < 50; i++) batch.push_back(make());
  }
  work();
}

static void cache() {
  static std::vector<cl_mem> all;
  for (int i = 0; i < 200; i++) all.push_back(make());
}

static void balanced(cl_mem buffer) { clRetainMemObject(buffer), clReleaseMemObject(buffer); }
static void stray(cl_mem buffer) { clRetainMemObject(buffer); }  // site: stray

static void retains() {
  for (int i = 0; i < 50; i++) {
    cl_mem buffer = make();
    balanced(buffer), stray(buffer), balanced(buffer);
    clReleaseMemObject(buffer);
  }
}

static void wrong_family() {
  cl_event event = clCreateUserEvent(context, 0);  // site: event
  clReleaseMemObject(cl_mem(event));  // site: wrong
}

// The queue keeps its context alive, and gives it back.
static void revived() {
  cl_context same;
  clReleaseContext(context);
  clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof same, &same, 0);
  clRetainContext(same), clReleaseContext(same);
}

static void twice() {
  clReleaseContext(context);
  clReleaseContext(context);  // site: twice
}

static void allowed(bool also_elsewhere) {
  for (int i = 0; i < 20; i++) {
    // gpulint: allow(unreleased-handle) each is meant to last
    make();
    if (also_elsewhere) make();  // gpulint: allow(double-release) another rule excuses no leak
  }
}

static void allowed_twice() {
  clReleaseContext(context);
  clReleaseContext(context);  // gpulint: allow(double-release) the queue's reference
}

int main(int, char **argv) {
  std::string name = argv[1];
  setup();
#define CASE(function) if (name == #function) return function(), 0;
  CASE(containers) CASE(threads) CASE(disguised) CASE(lost_owners) CASE(dropped_together) CASE(cache) CASE(retains)
  CASE(wrong_family) CASE(revived) CASE(twice) CASE(allowed_twice)
  if (name == "killed") lost_owners(), raise(SIGKILL);
  if (name == "allowed" || name == "half-allowed") return allowed(name != "allowed"), 0;
  return 9;
}
