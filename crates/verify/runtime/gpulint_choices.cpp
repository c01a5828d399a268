// What a trial chooses, and what it tells the search for the next: the statements that ran, and the values that would
// turn a comparison the other way. The compiler's -fsanitize-coverage=trace-cmp reports the comparisons.
#include <stdio.h>
#include <string.h>

#include <exception>

#include "gpulint_internal.h"

namespace gpulint {

thread_local Frame* frame;
thread_local int making;

namespace {

struct Input {
  char name[64];
  long long value;
  Range range;
};

List<Input> inputs;
List<uint64_t> proposals, paths;
bool seen[Frame::kPoints];
// The comparisons that this statement has reached for the first time, in all that it calls.
int depth;

uint64_t mix(uint64_t hash, uint64_t word) { return (hash ^ word ^ hash >> 29) * 0x9e3779b97f4a7c15 + 1; }

// A loop could otherwise fill the disk.
bool is_new(List<uint64_t>& said, uint64_t hash) {
  Locked<uint64_t> lock;
  if (said.size > 4000 || said.has(hash)) return false;
  said.push(hash);
  return true;
}

void propose(size_t input, long long value) {
  constexpr long long kLargest = 1LL << 40;
  if (value == inputs.items[input].value || value > kLargest || value < -kLargest) return;
  if (inputs.items[input].range == kFlag && value >> 1) return;
  if (is_new(proposals, mix(mix(mix(1, input), value), frame->point)))
    say(inputs.items[input].range == kStored ? "try-stored" : "try", "%d %s=%lld", frame->point, inputs.items[input].name, value);
}

// The operator is not known, so both the bound and its neighbour are proposed.
void compared(long long mine, long long other, bool is_constant) {
  for (size_t i = 0; i < inputs.size; ++i) {
    long long value = inputs.items[i].value;
    if (strcmp(inputs.items[i].name, "#code") == 0) {
      if (mine == value && is_constant && other != 0) propose(i, other);
    } else if (mine == value && inputs.items[i].range == kNamed) {
      propose(i, mine == other ? other + 1 : other);
    } else if (mine == value) {
      if (mine <= other) propose(i, other + 1);
      if (mine >= other) propose(i, other - 1);
      propose(i, other);
      // A measured amount, such as free memory, differs from run to run.
      if (!is_constant && mine <= other && other > 1 << 30) propose(i, 2 * other);
    } else if (is_constant && value > 1 && mine > value && mine % value == 0 && other > 1) {
      // A size in bytes, or an area.
      propose(i, other / (mine / value) + (mine <= other));
    }
  }
}

void comparison(long long left, long long right, bool left_is_constant, void* place) {
  // A few looks at each comparison are enough.
  static unsigned char looks[1 << 14];
  constexpr long long kHuge = 1LL << 62;
  if (!frame || making || round_number > 1 || left > kHuge || right > kHuge || left < -kHuge || right < -kHuge) return;
  unsigned char& count = looks[mix(uintptr_t(place), frame->point) >> 50];
  if (count > 4) return;
  depth += count++ == 0;
  compared(right, left, left_is_constant);
  if (!left_is_constant) compared(left, right, false);
}

}  // namespace

const char* chosen(const char* name) {
  // Lines of `name=value`.
  static const char* const list = getenv("GPULINT_CHOICES");
  size_t length = strlen(name);
  for (const char* line = list; line; line = strchr(line, '\n'), line += !!line)
    if (strncmp(line, name, length) == 0 && line[length] == '=') return line + length + 1;
  return nullptr;
}

long long choice(const char* name, long long usual) {
  const char* text = chosen(name);
  return text ? atoll(text) : usual;
}

long long input(const char* name, long long usual, Range range) {
  Input made = {"", choice(name, usual), range};
  snprintf(made.name, sizeof made.name, "%s", name);
  Locked<Input> lock;
  for (Input& other : inputs)
    if (strcmp(other.name, made.name) == 0) return other.value = made.value;
  if (inputs.size < 1000) inputs.push(made);
  return made.value;
}

bool has_missed_target() {
  long long target = choice("#target", -1);
  return target > 0 && !seen[target];
}

void say_depth() {
  if (frame && depth) say("depth", "%d %d", frame->point, depth);
  depth = 0;
}

Making::Making() { ++making; }
Making::~Making() { --making; }

Frame::Frame() : outer(frame), exceptions(std::uncaught_exceptions()) {
  if (!making) frame = this;
}

bool Frame::at(int next) {
  if (making || next >= kPoints) return false;
  say_depth();
  point = next;
  stamps[point] = ++clock;
  if (!seen[point]) say("at", "%d", point);
  seen[point] = true;
  return false;
}

Frame::~Frame() {
  say_depth();
  frame = outer;
  if (making) return;
  int order[kPoints], count = 0;
  for (int i = 0; i < kPoints; ++i) {
    if (!stamps[i]) continue;
    int at = count++;
    for (; at > 0 && stamps[order[at - 1]] > stamps[i]; --at) order[at] = order[at - 1];
    order[at] = i;
  }
  char text[kPoints * 5 + 1] = "";
  bool threw = std::uncaught_exceptions() > exceptions;
  uint64_t hash = threw;
  for (int i = 0, length = 0; i < count; ++i) {
    length += snprintf(text + length, sizeof text - length, " %d", order[i]);
    hash = mix(hash, order[i]);
  }
  if (is_new(paths, hash)) say("path", "%s%s", threw ? "threw" : "returned", text);
}

void absent(const char* what) {
  say_depth();
  say("stuck", "it reached %s", what);
  _Exit(3);
}

}  // namespace gpulint

#define GPULINT_COMPARISONS(bytes, Type)                                   \
  void __sanitizer_cov_trace_cmp##bytes(Type left, Type right) {           \
    gpulint::comparison(left, right, false, __builtin_return_address(0));  \
  }                                                                        \
  void __sanitizer_cov_trace_const_cmp##bytes(Type left, Type right) {     \
    gpulint::comparison(left, right, true, __builtin_return_address(0));   \
  }

extern "C" {

void gpulint_absent(const char* what) { gpulint::absent(what); }

GPULINT_COMPARISONS(1, int8_t)
GPULINT_COMPARISONS(2, int16_t)
GPULINT_COMPARISONS(4, int32_t)
GPULINT_COMPARISONS(8, int64_t)

void __sanitizer_cov_trace_cmpd(double left, double right) {
  if (left > -1e15 && left < 1e15 && right > -1e15 && right < 1e15)
    gpulint::comparison(left, right, false, __builtin_return_address(0));
}

void __sanitizer_cov_trace_cmpf(float left, float right) {
  if (left > -1e15 && left < 1e15 && right > -1e15 && right < 1e15)
    gpulint::comparison(left, right, false, __builtin_return_address(0));
}

// `cases` has their number, their width in bits, and then each.
void __sanitizer_cov_trace_switch(uint64_t value, uint64_t* cases) {
  auto widened = [&](uint64_t bits) { return cases[1] == 32 ? (long long)int32_t(bits) : (long long)bits; };
  char* place = static_cast<char*>(__builtin_return_address(0));
  for (uint64_t i = 0; i < cases[0] && i < 16; ++i)
    gpulint::comparison(widened(cases[2 + i]), widened(value), true, place + i);
}
}
