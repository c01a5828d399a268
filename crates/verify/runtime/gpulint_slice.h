// What a slice runs on. A slice keeps a function's GPU calls and control flow. Its variables are untyped cells, whose
// values are real handles, known numbers, or unknowns that narrow as branches on them are taken.
#pragma once
#include <utility>

#include "gpulint_values.h"

namespace slice {

struct Cell;
struct Value;
using Values = std::initializer_list<Value*>;

Cell* cell(Value* value = nullptr);
// A local whose destructor is left out, and may release the handles in it.
Cell* object(const char* destructor);
Cell* named(const char* name);
Cell* field(Cell* owner, const char* name);
Cell* element(Cell* owner, Value* index);
Cell* target(Value* pointer);
Value* get(Cell* cell);
void set(Cell* cell, Value* value);
Value* address(Cell* cell);
Value* number(long long bits);
Value* unknown();
Value* compute(char operation, Values operands);
Value* aggregate(Values parts);

// Stands for code that is left out. It may own the handles in `taken`, and may overwrite what `written` point to.
Value* stub(const char* text, Values taken, Values written);
// The caller of the sliced function keeps this.
Value* kept(Value* value);
// Ends the life of this round's arguments, and of the fields with these names.
void destroy(std::initializer_list<const char*> fields);
void start();

enum Comparison { kEqual, kNotEqual, kLess, kLessOrEqual, kGreater, kGreaterOrEqual };
Value* compare(Value* left, Comparison comparison, Value* right);

constexpr int kOtherWay = 100;

// Steers one call of a function towards its goals, in order.
struct Way {
  Way();
  int id, next = 0;
  // `goals` has a bit for each goal that this block is.
  void reached(unsigned goals);
  // `turns` says for each goal whether the condition should hold (T), fail (F), or cannot matter (-).
  // Lower case means that the other side leads there too, and the variant kOtherWay then tries it.
  bool take(Value* left, Comparison comparison, Value* right, const char* turns, const char* text);
};

extern bool thrown;
// Ends the run: the slice holds no code for this path, or the program would stop.
[[noreturn]] void leave(const char* why);

// While this lives, the harness's variant `which` makes the first call to `api` really fail.
struct Failing {
  Failing(int which, const char* api);
  ~Failing();
};

enum Role : unsigned { kReturnsHandle = 1, kAlways = 2, kUnderTest = 4 };

// One call of the GPU API. Where its own arguments are unknown or refused, made-up ones are tried.
class Call {
 public:
  // `outs` has a bit for each argument that receives a handle.
  Call(const char* name, unsigned role, unsigned outs, Values arguments);

  template <class Result, class... Parameters>
  Value* of(Result (*function)(Parameters...)) {
    constexpr bool pointer = std::is_pointer_v<Result>;
    if (!is_real()) return pretend(pointer);
    for (;; ++attempt_) {
      long long bits = invoke(function, std::index_sequence_for<Parameters...>());
      if (Value* result = finish(bits, pointer)) return result;
    }
  }

 private:
  template <class Result, class... Parameters, size_t... kIndex>
  long long invoke(Result (*function)(Parameters...), std::index_sequence<kIndex...>) {
    constexpr size_t count = sizeof...(Parameters);
    auto run = [&](Parameters... values) {
      gpulint::arm_tracer(is_forced());
      if constexpr (std::is_scalar_v<Result>) return (long long)function(values...);
      else return function(values...), 0LL;
    };
    gpulint::arm_tracer(false);
    return run(argument<Parameters>(kIndex, kIndex + 1 == count)...);
  }

  template <class T>
  T argument(size_t index, bool last) {
    long long bits;
    T value{};
    if constexpr (std::is_scalar_v<T>)
      if (given(index, std::is_pointer_v<T>, bits)) return (T)bits;
    if constexpr (std::is_integral_v<T>) {
      return T(made_up_number(index, std::is_same_v<T, size_t>));
    } else if constexpr (std::is_pointer_v<T>) {
      using Pointee = std::remove_pointer_t<T>;
      if constexpr (std::is_same_v<T, int*>)
        if (last) return status_slot(index);
      if (void* special = made_up_pointer(index)) return (T)special;
      if (is_null_on_retry(index)) return nullptr;
      if constexpr (std::is_pointer_v<Pointee> || std::is_same_v<Pointee, unsigned long long>) {
        auto* slot = (std::remove_cv_t<Pointee>*)handle_slot(index);
        if (std::is_const_v<Pointee> && !*slot) gpulint::fill(*slot, "");
        return slot;
      }
    }
    gpulint::fill(value, "");
    return value;
  }

  void* made_up_pointer(size_t index) const {
#if defined(GPULINT_CUDA)
    if (strstr(name_, "LoadData") && index == 1) return const_cast<char*>(gpulint::kModule);
#elif defined(GPULINT_OPENCL)
    if (strstr(name_, "WithSource") && index == 2) return &gpulint::kernel_source;
    if (strstr(name_, "BuildProgram") && index == 3) return const_cast<char*>("");
#endif
    return nullptr;
  }

  bool is_real() const;
  bool is_forced() const;
  bool is_null_on_retry(size_t index) const;
  bool given(size_t index, bool pointer, long long& bits) const;
  long long made_up_number(size_t index, bool is_size) const;
  void* handle_slot(size_t index);
  int* status_slot(size_t index);
  Value* pretend(bool returns_pointer);
  // Null when it should be tried again.
  Value* finish(long long bits, bool returns_pointer);

  static constexpr size_t kMaxArguments = 24;
  const char* name_;
  unsigned role_, outs_;
  Value* arguments_[kMaxArguments] = {};
  long long slots_[kMaxArguments][32] = {};
  int status_ = 0, status_index_ = -1, attempt_ = 0;
};

// Undoes the effect of a call that failed only because its arguments were made up.
extern void (*forget_failure)();

}  // namespace slice
