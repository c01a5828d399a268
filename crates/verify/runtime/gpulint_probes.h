// What gpulint adds to its copy of the code under test. It comes before that code, so it includes nothing.
#pragma once

#ifndef __cplusplus
__attribute__((noreturn)) void gpulint_absent(const char* what);
#define GPULINT_ABSENT(what) gpulint_absent(what)
#define GPULINT_NO_VALUE 0
#else

#ifdef GPULINT_C_SOURCE
// What C allows, and C++ does not.
template <class T, class = char[__is_enum(T) ? 1 : -1]>
T operator++(T& value, int) {
  return T((value = T(value + 1)) - 1);
}
template <class T, class = char[__is_enum(T) ? 1 : -1]>
T& operator++(T& value) {
  return value = T(value + 1);
}
#endif

namespace gpulint {

// One call of the function under test. It reports the statements that ran, and the last of them.
struct Frame {
  static constexpr int kPoints = 2048;

  Frame();
  ~Frame();
  // A statement begins. Always false, so that it can lead an `else`.
  bool at(int point);

  Frame* outer;
  int point = -1, clock = 0, exceptions;
  // When each statement last began.
  int stamps[kPoints] = {};
};

// Ends the run. Nothing that was left out of the build is ever pretended to have worked.
[[noreturn]] void absent(const char* what);

// The result of a function that no header declares.
struct Absent {
  template <class T>
  operator T&() const {
    absent("a value from a missing header");
  }
  template <class T>
  Absent operator<<(const T&) const {
    return *this;
  }
};

}  // namespace gpulint

#ifdef __CUDA_ARCH__
#define GPULINT_FRAME
#define GPULINT_AT(point) false
#define GPULINT_ABSENT(what) (__trap(), __builtin_unreachable())
#else
#define GPULINT_FRAME ::gpulint::Frame gpulint_frame;
#define GPULINT_AT(point) gpulint_frame.at(point)
#define GPULINT_ABSENT(what) ::gpulint::absent(what)
#endif
#define GPULINT_NO_VALUE ::gpulint::Absent()
#endif
