// The linker's --wrap sends each call of a GPU API through one of these. They know no signature, so they pass on every
// register that can hold an argument, and more stack words than any call has.
#pragma once

namespace gpulint {

using Word = unsigned long;

struct Api {
  // As users write it.
  const char* name;
  // Where it gives its status: kReturned, kNullResult, or behind the pointer in that argument.
  int status;
  // The argument that receives a library's handle, if those are being counted, or kMapping, or -1.
  int counted;
};
constexpr int kReturned = -1, kNullResult = -2;
// The result is an OpenCL mapping, and those are being counted.
constexpr int kMapping = -2;

// Says whether the call is refused, with `result`. It may change the arguments.
bool before(const Api& api, Word* arguments, Word& result);
Word after(const Api& api, Word* arguments, Word result);

// What the build could not find is zeroed data, so that calling it faults at a known address.
struct AbsentSymbol {
  const void* address;
  const char *symbol, *description;
};
extern const AbsentSymbol absent_symbols[];

}  // namespace gpulint

#define GPULINT_EIGHT(F, row) F(row, 0), F(row, 1), F(row, 2), F(row, 3), F(row, 4), F(row, 5), F(row, 6), F(row, 7)
#define GPULINT_WORDS(F) GPULINT_EIGHT(F, 0), GPULINT_EIGHT(F, 1), GPULINT_EIGHT(F, 2), GPULINT_EIGHT(F, 3)
#define GPULINT_WORD(row, column) gpulint::Word word##row##column
#define GPULINT_REAL(row, column) double word##row##column
#define GPULINT_NAME(row, column) word##row##column
#define GPULINT_ITEM(row, column) words[row * 8 + column]
#define GPULINT_PARAMETERS GPULINT_WORDS(GPULINT_WORD), GPULINT_EIGHT(GPULINT_REAL, 4)

#define GPULINT_WRAP(symbol, name, status, counted)                                                                \
  extern "C" gpulint::Word __real_##symbol(GPULINT_PARAMETERS);                                                    \
  extern "C" __attribute__((section("gpulint_wraps"))) gpulint::Word __wrap_##symbol(GPULINT_PARAMETERS) {         \
    static const gpulint::Api api{name, status, counted};                                                          \
    gpulint::Word words[] = {GPULINT_WORDS(GPULINT_NAME)}, result;                                                 \
    if (gpulint::before(api, words, result)) return result;                                                        \
    return gpulint::after(api, words, __real_##symbol(GPULINT_WORDS(GPULINT_ITEM), GPULINT_EIGHT(GPULINT_NAME, 4))); \
  }
