// How a driver calls the code under test, and what it does with the result.
#pragma once
#include "gpulint_values.h"

namespace gpulint {

// The handles with which no call works if they are null.
#ifdef GPULINT_OPENCL
template <class T>
constexpr bool is_essential = std::is_same_v<T, cl_platform_id> || std::is_same_v<T, cl_device_id> ||
                              std::is_same_v<T, cl_context> || std::is_same_v<T, cl_command_queue>;
#else
template <class T>
constexpr bool is_essential = false;
#endif

// Calls `work` and keeps its result, as a caller would, until `end_lives`.
template <class Work>
void keep_result(Work work) {
  using Result = std::remove_cv_t<decltype(work())>;
  if constexpr (std::is_void_v<Result> || std::is_reference_v<Result>) {
    (void)work();
  } else {
    Result* result = latest<Result> = new Result(work());
    keep(result);
    made_objects = new Made{[](void* it) { delete static_cast<Result*>(it); }, result, made_objects};
    if constexpr (std::is_pointer_v<Result>) latest_pointer = (void* const*)result;
    // Whether a failure was passed up shows in this.
    if constexpr (std::is_pointer_v<Result>) round_number || (say("result", "%s", *result ? "pointer" : "null"), true);
    else if constexpr (std::is_integral_v<Result> || std::is_enum_v<Result>)
      round_number || (say("result", "%lld", (long long)*result), true);
  }
}

// The same for a factory with no clean-up of its own, whose caller deletes the object.
template <class Work>
void own_result(Work work) {
  using Result = decltype(work());
  using Pointee = std::remove_cv_t<std::remove_pointer_t<Result>>;
  keep_result(work);
  if constexpr (std::is_pointer_v<Result> && std::is_class_v<Pointee> && is_complete<Pointee>)
    if constexpr (std::is_destructible_v<Pointee> && !std::is_trivially_destructible_v<Pointee>)
      made_objects = new Made{[](void* it) { delete static_cast<Pointee*>(it); }, (void*)*latest<Result>, made_objects};
}

// For a function whose parameters a macro hides.
template <class Result, class... Parameters>
void call(Result (*function)(Parameters...)) {
  function(Exactly<void(Parameters)>::of(" value")...);
}

// A program's start-up looks up the driver's functions, perhaps at versions that differ from its header's.
template <class Pointer, class Function>
void fill_entry_point(Pointer& pointer, Function* function) {
  if constexpr (std::is_same_v<Pointer, Function*>)
    if (!pointer) pointer = function;
}

inline bool is_chosen(const char* name, int number) { return choice(name, 0) == number; }

// The program's own start-up would have set it. It is of no use without its handles, but a number may be meant as it is.
template <class T>
void fill_global(T& value, const char* hint) {
  if (choice("#fill", 0) || is_essential<std::remove_all_extents_t<T>>) fill_empty(value, hint);
  else if constexpr (std::is_integral_v<T> && !std::is_const_v<T> && !std::is_volatile_v<T>)
    if (round_number == 0) value = input(name_in(hint), value, kStored);
}

// An object with no constructor run, in which the fields that the code reads are made up.
template <class T>
T* unbuilt() {
  T* object = static_cast<T*>(zeroed(sizeof(T)));
  being_made<T> = true;
  fill_fields(*object, true);
  being_made<T> = false;
  return object;
}

template <class Work>
void clean_up(Work work) {
  struct Cleaning {
    Cleaning() { cleaning = true; }
    ~Cleaning() { cleaning = false; }
  } while_it_runs;
  work();
}

// Readies the object whose method is under test.
template <class T>
T* prepared(T* object) {
#ifdef GPULINT_GTEST
  if constexpr (std::is_base_of_v<testing::Test, T>) static_cast<testing::Test*>(object)->SetUp();
#endif
  if (choice("#fill", 0)) fill_fields(*object);
  return object;
}

template <class T>
void destroy(T* object) {
#ifdef GPULINT_GTEST
  if constexpr (std::is_base_of_v<testing::Test, T>) static_cast<testing::Test*>(object)->TearDown();
#endif
  delete object;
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

#ifdef GPULINT_GTEST
template <class T>
const T& testing::WithParamInterface<T>::GetParam() {
  return gpulint::make<T>(" parameter");
}
#endif
