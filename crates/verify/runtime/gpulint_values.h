// Made-up arguments, chosen by type and then by name. The handles and buffers among them are real.
#pragma once
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>
#include <new>
#include <type_traits>
#include <utility>

#include "gpulint_harness.h"

namespace gpulint {

// Set to give each round new streams, queues and sizes.
inline bool fresh_keys = false;

// Set to pass the same objects in every round, so that a round can overwrite the last one's handles.
inline bool same_objects = false;

// Set while a clean-up is called. It gets what its set-up was given, and gave.
inline bool cleaning = false;

// Whether objects are made with no constructor, for when theirs needs more of the program than a harness has.
inline bool is_raw() { return choice("#raw", 0); }

inline size_t buffer_bytes() { return choice("#bytes", 16 << 20); }

inline bool mentions(const char* hint, std::initializer_list<const char*> parts) {
  for (const char* part : parts)
    if (strcasestr(hint, part)) return true;
  return false;
}

inline bool ends_with(const char* hint, const char* end) {
  return strlen(hint) >= strlen(end) && strcasecmp(hint + strlen(hint) - strlen(end), end) == 0;
}

// A hint is a parameter as written, which ends with its name.
inline const char* name_in(const char* hint) { return strrchr(hint, ' ') ? strrchr(hint, ' ') + 1 : hint; }

inline void* zeroed(size_t bytes) {
  void* block = calloc(1, bytes);
  keep(block);
  return block;
}

// The same handle each time, until the code under test releases it.
template <class T, class Make>
T lasting(T& handle, Make make) {
  if (!handle || is_spent(handle)) make(), note_made_up(handle);
  return handle;
}

// Where that handle is kept. In an experiment on queued work, each name stands for another stream, queue or event.
template <class T>
T& place_for(const char* hint) {
  constexpr int kMost = 8;
  static const char* names[kMost];
  static T handles[kMost];
  const char* name = choice("#in-flight", 0) ? name_in(hint) : "";
  int at = 0;
  while (at < kMost - 1 && names[at] && strcmp(names[at], name) != 0) ++at;
  names[at] = name;
  return handles[at];
}

inline void* host_buffer() {
  static void* memory;
  return lasting(memory, [] { note_buffer(memory = calloc(1, buffer_bytes()), buffer_bytes()); });
}

inline void fill(FILE*& value, const char*) { value = stdout; }

}  // namespace gpulint

// Each back end defines `start_device`, `start_round`, `buffer`, `kernel_source`, and `fill` for its own types.
#if defined(GPULINT_CUDA)
#include "gpulint_cuda.h"
#elif defined(GPULINT_OPENCL)
#include "gpulint_opencl.h"
#elif defined(GPULINT_UCX)
#include "gpulint_ucx.h"
#else
namespace gpulint {
void* buffer();
inline const char* kernel_source = "";
}
#endif

// The driver lists the names of the fields that the code reads.
#ifndef GPULINT_FIELDS
#define GPULINT_FIELDS(F)
#endif

// `name<T>` says whether the expression about a `T& it` compiles.
#define GPULINT_TRAIT(name, ...)                       \
  template <class T>                                   \
  auto try_##name(T& it) -> decltype((void)(__VA_ARGS__)); \
  template <class T, class = void>                     \
  constexpr bool name = false;                         \
  template <class T>                                   \
  constexpr bool name<T, decltype(try_##name(std::declval<T&>()))> = true;

namespace gpulint {

GPULINT_TRAIT(is_complete, sizeof(T))
// Such as `float2`, of which a field points to many.
GPULINT_TRAIT(has_coordinates, it.x, it.y)
template <class T>
constexpr bool is_small() {
  if constexpr (has_coordinates<T>) return sizeof(T) <= 32 && std::is_trivially_copyable_v<T>;
  else return false;
}
GPULINT_TRAIT(is_fixed_array, it.fill(it.front()), it.data())
GPULINT_TRAIT(is_text, it.c_str(), it = "")
GPULINT_TRAIT(is_sequence, it.get_allocator(), it.resize(1), it.front())
GPULINT_TRAIT(is_smart_pointer, sizeof(typename T::element_type), it.reset(it.get()))

// A plain or atomic number.
GPULINT_TRAIT(is_flag, it = true)

template <class T>
void fill(T& value, const char* hint);
template <class T>
T* construct();

inline long long number(const char* hint) {
  long long size = choice("#size", variant % 2 ? 32 : 64), usual = size + (fresh_keys ? round_number : 0);
  if (mentions(hint, {"CUdeviceptr"})) return reinterpret_cast<long long>(buffer());
  if (mentions(hint, {"argc"})) usual = 1;
  else if (mentions(name_in(hint), {"waitlist", "wait_list", "origin"}) || ends_with(hint, "index")) usual = 0;
  else if ((mentions(hint, {" dev", "gpu", "_id", " id", "index", "rank", "offset", "flag", "ordinal"}) ||
            mentions(name_in(hint), {"device", "queue", "idx"})) &&
           !mentions(name_in(hint), {"size", "bytes", "len"}))
    usual = mentions(name_in(hint), {"count", "num", "ngpu", "ndev", "ranks", "devices"});
  else if (mentions(hint, {"worker", "step", "iter", "rep", "batch"})) usual = size < 2 ? size : 2;
  return input(name_in(hint), usual);
}

// A file that can be read and written, and that leaves nothing behind. It holds an OpenCL kernel, or zeros.
inline const char* file_name() {
  static char name[32];
  if (FILE* file = *name ? nullptr : tmpfile()) {
    const char zeros[4096] = {};
    if (strcmp(kernel_source, kOpenclKernel) == 0) fputs(kernel_source, file);
    else fwrite(zeros, sizeof zeros, 1, file);
    fflush(file);
    snprintf(name, sizeof name, "/dev/fd/%d", fileno(file));
  }
  return name;
}

inline const char* text(const char* hint) {
  const char* name = name_in(hint);
  if (const char* line = chosen(name)) return strndup(line, strcspn(line, "\n"));
  if (mentions(name, {"file", "path", "fname"})) return file_name();
  return mentions(name, {"source", "src", "code", "program"}) && !mentions(name, {"name"}) ? kernel_source : "harness";
}

// Fills a field or a global that is still empty.
template <class T>
void fill_empty(T& value, const char* hint) {
  Making own_calls;
  if constexpr (std::is_const_v<T> || std::is_volatile_v<T> || std::is_function_v<T>) return;
  else if constexpr (std::is_array_v<T>)
    for (size_t i = 0; i < std::extent_v<T> && i < 8; ++i) fill_empty(value[i], hint);
  else if constexpr (std::is_scalar_v<T>) value == T() ? fill(value, hint) : void();
  else fill(value, hint);
}

// A pointer or flag that the code sets for itself stays empty, since it may say what the object owns. It does not
// own what is constant.
template <class T>
constexpr bool is_number = std::is_arithmetic_v<T> && !std::is_same_v<T, bool>;

// Zeroed memory is not an empty string or map.
GPULINT_TRAIT(is_standard_class, it.get_allocator(), it.empty(), T())

// A selector, which the code compares with named constants, starts as the first of them.
template <bool kIsSet, bool kIsSelector, class T>
void fill_field(T& value, const char* hint, bool is_unbuilt) {
  if constexpr (is_standard_class<T>)
    if (is_unbuilt) new (const_cast<void*>(static_cast<const void*>(__builtin_addressof(value)))) T();
  if constexpr (std::is_const_v<T> && std::is_scalar_v<T>) {
    if (is_unbuilt) fill_field<kIsSet, kIsSelector>(const_cast<std::remove_const_t<T>&>(value), hint, false);
  } else if constexpr (kIsSelector && is_number<T>) {
    value = input(name_in(hint), value, kNamed);
  } else if constexpr (!kIsSet || is_number<T> || std::is_const_v<std::remove_pointer_t<T>>) {
    fill_empty(value, hint);
  }
}

#define GPULINT_FIELD(name, is_set, is_selector)                         \
  template <class T>                                                     \
  auto field_##name(T& owner, bool is_unbuilt, int)                      \
      -> std::enable_if_t<std::is_member_object_pointer_v<decltype(&T::name)>> { \
    fill_field<is_set, is_selector>(owner.name, " " #name, is_unbuilt);  \
  }                                                                      \
  template <class T>                                                     \
  void field_##name(T&, bool, long) {}
GPULINT_FIELDS(GPULINT_FIELD)

// An object that a constructor has set up is left alone, unless the code did not get far with it.
template <class T>
void fill_fields(T& owner, bool is_unbuilt = false) {
  if (!std::is_aggregate_v<T> && !choice("#fill", 0)) return;
#define GPULINT_FILL(name, ...) field_##name(owner, is_unbuilt, 0);
  GPULINT_FIELDS(GPULINT_FILL)
}

// The objects made in this round, to destroy when their life is what is tested.
struct Made {
  void (*destroy)(void*);
  void* object;
  Made* earlier;
};
inline Made* made_objects;

template <class T>
inline bool being_made = false;

// One object of each type in a round, so that a clean-up gets what its set-up filled.
template <class T>
T* object() {
  static T* shared;
  static int made_in = -1;
  if (made_in == round_number || (shared && same_objects)) return shared;
  made_in = round_number;
  if constexpr (!is_complete<T>) {
    return shared = static_cast<T*>(zeroed(1 << 16));
  } else {
    // It may be the first of an array.
    shared = static_cast<T*>(zeroed(sizeof(T) + (1 << 16)));
    being_made<T> = true;
    T* built = is_raw() && !is_standard_class<T> && !std::is_aggregate_v<T> ? nullptr : construct<T>();
    if (built) {
      keep(shared = built);
      if constexpr (std::is_destructible_v<T>)
        made_objects = new Made{[](void* it) { delete static_cast<T*>(it); }, built, made_objects};
    }
    fill_fields(*shared, !built);
    being_made<T> = false;
    return shared;
  }
}

// Ends the life of this round's arguments and results.
inline void end_lives() {
  for (; made_objects; made_objects = made_objects->earlier)
    made_objects->destroy(std::exchange(made_objects->object, nullptr));
  drop_kept();
}

// A callback may take over what it is given.
template <class Result, class... Parameters>
Result callback(Parameters... given) {
  auto hold = [](auto& value) {
    using Value = std::remove_reference_t<decltype(value)>;
    if constexpr (std::is_trivially_copyable_v<Value>)
      memcpy(zeroed(sizeof value + 8), (const void*)__builtin_addressof(value), sizeof value);
  };
  (hold(given), ...);
  if constexpr (std::is_void_v<Result>) return;
  else if constexpr (std::is_default_constructible_v<Result>) return Result();
  else give_up("stuck", "it needs a result from a made-up callback");
}

template <class T>
void fill_callback(T&) {}
template <class Result, class... Parameters>
void fill_callback(Result (*&value)(Parameters...)) {
  value = callback<Result, Parameters...>;
}
template <template <class> class Function, class Result, class... Parameters>
void fill_callback(Function<Result(Parameters...)>& value) {
  if constexpr (std::is_assignable_v<decltype(value), Result (*)(Parameters...)>)
    value = callback<Result, Parameters...>;
}

// Where this round's latest value of a type is: a result, what an argument points to, or an argument.
template <class T>
inline T* latest = nullptr;
template <class T>
inline T* latest_argument = nullptr;
// The result, if it is a pointer of any type.
inline void* const* latest_pointer = nullptr;

// What the code casts a `void*` to: the one called `name`, in the object that `via` points to.
struct Cast {
  const char *via, *name;
  void* (*make)();
  Cast* next;
};
inline Cast* casts;
inline const char* made_via = "";

template <class T>
void points_to(const char* via, const char* name) {
  if constexpr (std::is_class_v<T>)
    if (round_number == 0) casts = new Cast{via, name, []() -> void* { return object<T>(); }, casts};
}

inline Cast* cast_of(const char* name) {
  Cast* found = nullptr;
  for (Cast* it = casts; it; it = it->next)
    if (strcmp(it->name, name) == 0 && (!found || strcmp(it->via, made_via) == 0)) found = it;
  return found;
}

template <class T>
void fill_pointer(T*& value, const char* hint) {
  using Plain = std::remove_cv_t<T>;
  Cast* cast = std::is_void_v<T> ? cast_of(name_in(hint)) : nullptr;
  struct Via {
    const char* outer;
    ~Via() { made_via = outer; }
  } via{std::exchange(made_via, name_in(hint))};
  if constexpr (std::is_void_v<T>)
    if (cast) return void(value = cast->make());

  if constexpr (std::is_same_v<T, const char>) {
    value = text(hint);
  } else if (!choice(name_in(hint), 1)) {
    value = nullptr;
  } else if (std::is_same_v<T, char> && mentions(name_in(hint), {"file", "path", "name"})) {
    value = (T*)strncpy(static_cast<char*>(zeroed(4096)), text(hint), 4095);
  } else if constexpr (std::is_function_v<T>) {
    fill_callback(value);
  } else if constexpr (std::is_pointer_v<T> || std::is_same_v<Plain, unsigned long long>) {
    // It may receive a handle, or be a list of them.
    auto* slots = static_cast<Plain*>(zeroed(4096));
    value = latest<Plain> = slots;
    if (mentions(hint, {"argv"})) *(const char**)slots = "harness";
    else if (std::is_pointer_v<T> && (std::is_const_v<T> || *hint == ' ' || choice("#fill", 0) ||
                                      mentions(name_in(hint), {"queues", "devices", "source"})))
      for (int i = 0; i < 64; ++i) fill(slots[i], hint);
  } else if (is_flag<Plain> && mentions(hint, {" stop", " quit", " done", " shutdown", " cancel"})) {
    value = static_cast<T*>(zeroed(64));
    raise_soon((volatile char*)value);
  } else if constexpr (std::is_class_v<T>) {
    bool data = *hint == ' ' ? is_small<Plain>()
                             : mentions(hint, {" d_", "float", "double", "char", "int2", "int4", "half", "complex"});
    // A list must end.
    value = data && !mentions(hint, {"::"}) ? static_cast<T*>(buffer())
            : being_made<Plain> ? nullptr : object<Plain>();
  } else {
    value = static_cast<T*>(buffer());
    // Sizes and counts are passed this way too.
    if constexpr (std::is_integral_v<T> && sizeof(std::conditional_t<std::is_void_v<T>, char, T>) > 2)
      if (choice("#fill", 0))
        for (int i = 0; i < 8; ++i) const_cast<Plain*>(value)[i] = number(hint);
  }
}

template <class T>
void fill(T& value, const char* hint) {
  if constexpr (std::is_same_v<T, bool>) {
    value = input(name_in(hint), variant % 2, kFlag);
  } else if constexpr (std::is_integral_v<T>) {
    value = T(number(hint));
  } else if constexpr (std::is_floating_point_v<T>) {
    value = input(name_in(hint), 1);
  } else if constexpr (std::is_enum_v<T>) {
    value = T(input(name_in(hint), 0, kNamed));
  } else if constexpr (std::is_pointer_v<T>) {
    fill_pointer(value, hint);
  } else if constexpr (is_text<T>) {
    if (!*value.c_str()) value = text(hint);
  } else if constexpr (is_sequence<T>) {
    using Element = typename T::value_type;
    if constexpr (std::is_same_v<Element, bool>) {
      value.resize(number(hint));
    } else if constexpr (std::is_default_constructible_v<Element> && std::is_move_constructible_v<Element>) {
      if (!value.empty() || being_made<Element>) return;
      value.resize(std::is_scalar_v<Element> ? number(hint) : input(name_in(hint), 2));
      being_made<Element> = true;
      // The sequence's name stands for its length.
      if constexpr (std::is_integral_v<Element>) for (Element& element : value) element = choice("#fill", 0);
      else for (Element& element : value) fill_empty(element, "");
      being_made<Element> = false;
    }
  } else if constexpr (is_fixed_array<T>) {
    for (size_t i = 0; i < value.size() && i < 8; ++i) fill_empty(value[i], hint);
  } else if constexpr (is_smart_pointer<T>) {
    using Pointee = std::remove_cv_t<typename T::element_type>;
    if constexpr (std::is_class_v<Pointee> && std::is_destructible_v<Pointee>) {
      if (value.get() || being_made<Pointee>) return;
      being_made<Pointee> = true;
      Pointee* built = nullptr;
      if constexpr (std::is_trivial_v<Pointee>) built = new Pointee();
      else built = construct<Pointee>();
      if (built) fill_fields(*built), value.reset(built);
      being_made<Pointee> = false;
    }
  } else if constexpr (std::is_class_v<T>) {
#ifdef GPULINT_OPENCL
    fill_wrapper<cl_mem, cl_command_queue, cl_context, cl_kernel, cl_program>(value, hint);
#endif
    fill_callback(value);
    fill_fields(value);
  }
}

template <class T>
T* earlier_value() {
  if (latest<T>) return latest<T>;
  if constexpr (std::is_pointer_v<T>) {
    using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;
    if constexpr (std::is_object_v<Pointee>)
      if (latest<Pointee>) return new T(latest<Pointee>);
    if (latest_pointer && !latest_argument<T>) return (T*)latest_pointer;
  }
  return latest_argument<T>;
}

template <class T>
T& make(const char* hint) {
  Making own_calls;
  T* value = cleaning ? earlier_value<T>() : nullptr;
  if (value) return *value;
  if constexpr (std::is_class_v<T> && is_complete<T>) {
    // Two strings or vectors are not one.
    if constexpr (is_text<T> || is_sequence<T> || is_smart_pointer<T>) keep(value = new T());
    else value = object<T>();
    fill(*value, hint);
  } else if constexpr (std::is_class_v<T>) {
    value = object<T>();
  } else {
    value = static_cast<T*>(zeroed(sizeof(T)));
    // The hint has a `&` for a reference that the function assigns. A pointer is then there to receive one.
    bool receives = std::is_pointer_v<T> && strchr(hint, '&');
    if (receives) latest<T> = value;
    if (!receives || choice("#fill", 0)) fill(*value, hint);
  }
  return *(latest_argument<T> = value);
}

// Becomes whatever the parameter needs, except a `Never`. `hint` is the parameter as written.
template <class Never = void>
struct Any {
  const char* hint;

  template <class T, class Plain = std::remove_cv_t<T>, class = std::enable_if_t<!std::is_same_v<Plain, Never>>>
  operator T&() const {
    return make<Plain>(hint);
  }
};

// For a parameter that takes its argument over.
struct Moved {
  const char* hint;

  template <class T>
  operator T&&() const {
    return std::move(make<std::remove_cv_t<T>>(hint));
  }
};

// An argument of exactly the type in `void(PARAMETER)`, which tells overloads apart.
template <class Signature>
struct Exactly;
template <class Parameter>
struct Exactly<void(Parameter)> {
  static Parameter&& of(const char* hint) {
    return static_cast<Parameter&&>(make<std::remove_cv_t<std::remove_reference_t<Parameter>>>(hint));
  }
};

// By the constructor with fewest parameters, or null. Zeroed memory will do for plain data.
template <class T, class... Arguments>
T* construct_from() {
  if constexpr (std::is_constructible_v<T, Arguments...>) return new T(Arguments{" value"}...);
#ifndef GPULINT_PLAIN_OBJECTS
  else if constexpr (sizeof...(Arguments) < 8) return construct_from<T, Any<T>, Arguments...>();
#endif
  else return nullptr;
}

template <class T>
T* construct() {
  if constexpr (std::is_trivial_v<T> || std::is_abstract_v<T>) return nullptr;
  else return construct_from<T>();
}

}  // namespace gpulint
