// Made-up arguments, chosen by type and then by name. The handles and buffers among them are real.
#pragma once
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>
#include <type_traits>

#include "gpulint_harness.h"

namespace gpulint {

constexpr size_t kBufferBytes = 4 << 20;

// Set to give each round new streams, queues and sizes.
inline bool fresh_keys = false;

// Set to pass the same objects in every round, so that a round can overwrite the last one's handles.
inline bool same_objects = false;

inline bool mentions(const char* hint, std::initializer_list<const char*> parts) {
  for (const char* part : parts)
    if (strcasestr(hint, part)) return true;
  return false;
}

inline void* zeroed(size_t bytes) {
  void* block = calloc(1, bytes);
  keep(block);
  return block;
}

}  // namespace gpulint

// Each back end defines `start_device`, `start_round`, `buffer`, and `fill` for its own types.
#if defined(GPULINT_CUDA)
#include "gpulint_cuda.h"
#elif defined(GPULINT_OPENCL)
#include "gpulint_opencl.h"
#elif defined(GPULINT_UCX)
#include "gpulint_ucx.h"
#else
namespace gpulint {
void* buffer();
}
#endif

namespace gpulint {

template <class T, class = void>
constexpr bool is_complete = false;
template <class T>
constexpr bool is_complete<T, std::void_t<decltype(sizeof(T))>> = true;

inline long long number(const char* hint) {
  if (mentions(hint, {"CUdeviceptr"})) return reinterpret_cast<long long>(buffer());
  if (mentions(hint, {"argc"})) return 1;
  if (mentions(hint, {" dev", "gpu", "_id", " id", "index", "rank", "offset", "flag", "ordinal"})) return 0;
  if (mentions(hint, {"worker", "step", "iter", "rep", "batch"})) return 2;
  return (variant % 2 ? 256 : 64) + (fresh_keys ? round_number : 0);
}

// One object of each type in a round, so that a clean-up gets what its set-up filled.
template <class T>
T* object() {
  static T* shared;
  static int made_in = -1;
  if (made_in == round_number || (shared && same_objects)) return shared;
  made_in = round_number;
  if constexpr (!is_complete<T>) return shared = static_cast<T*>(zeroed(1 << 16));
  else if constexpr (std::is_trivial_v<T> || !std::is_default_constructible_v<T>)
    return shared = static_cast<T*>(zeroed(sizeof(T) + (1 << 16)));
  else return keep(shared = new T()), shared;
}

template <class T>
void fill_pointer(T*& value, const char* hint) {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_function_v<T>) {
    value = nullptr;
  } else if constexpr (std::is_same_v<T, const char>) {
    value = "harness";
  } else if constexpr (std::is_pointer_v<T> || std::is_same_v<Plain, unsigned long long>) {
    // It may receive a handle.
    value = static_cast<T*>(zeroed(4096));
    if (mentions(hint, {"argv"})) *(const char**)value = "harness";
  } else if (mentions(hint, {" stop", " quit", " done", " shutdown", " cancel"})) {
    value = static_cast<T*>(zeroed(64));
    raise_soon((volatile char*)value);
  } else if constexpr (std::is_class_v<T>) {
    bool data = mentions(hint, {" d_", "float", "double", "char", "int2", "int4", "half", "complex"});
    value = data ? static_cast<T*>(buffer()) : object<Plain>();
  } else {
    value = static_cast<T*>(buffer());
  }
}

template <class T>
void fill(T& value, const char* hint) {
  if constexpr (std::is_same_v<T, bool>) value = variant % 2;
  else if constexpr (std::is_integral_v<T>) value = T(number(hint));
  else if constexpr (std::is_floating_point_v<T>) value = 1;
  else if constexpr (std::is_pointer_v<T>) fill_pointer(value, hint);
}

// Becomes whatever the parameter needs, except a `Never`. `hint` is the parameter as written.
template <class Never = void>
struct Any {
  const char* hint;

  template <class T, class Plain = std::remove_cv_t<T>, class = std::enable_if_t<!std::is_same_v<Plain, Never>>>
  operator T&() const {
    arm(false);
    Plain* value;
    if constexpr (std::is_class_v<Plain>) value = object<Plain>();
    else value = static_cast<Plain*>(zeroed(sizeof(Plain)));
    fill(*value, hint);
    arm(true);
    return *value;
  }
};

// Calls `work` and keeps its result, as a caller would.
template <class Work>
void keep_result(Work work) {
  using Result = decltype(work());
  if constexpr (std::is_void_v<Result> || std::is_reference_v<Result>) (void)work();
  else keep(new Result(work()));
}

// Calls `work` on a thread that then exits, or on this one, and drops its result here.
template <class Work>
void drop_result(bool from_thread, Work work) {
  using Result = decltype(work());
  constexpr bool has_result = !std::is_void_v<Result> && !std::is_reference_v<Result>;
  static Work* pending;
  static std::conditional_t<has_result, std::decay_t<Result>, int>* result;
  pending = &work;
  result = nullptr;
  auto run = [] {
    if constexpr (has_result) result = new std::decay_t<Result>((*pending)());
    else (void)(*pending)();
  };
  if (from_thread) on_threads(1, run);
  else run();
  delete result;
}

// Copies an object, if the compiler allows it, and destroys both.
template <class T>
void copy_and_destroy(T* original) {
  if constexpr (std::is_copy_constructible_v<T>) delete new T(*original);
  else say("uncopyable", "yes");
  delete original;
}

}  // namespace gpulint
