// What every C-family harness of `gpulint verify` shares. A harness also runs by itself, with nothing counted.
#pragma once
#include <stddef.h>
#include <stdint.h>

// The generated experiment. The linker's --wrap=main starts it in place of any `main` in the code under test.
void gpulint_drive();

namespace gpulint {

// The harness's argument: which made-up values to use, or which call to fail.
extern int variant;
extern int round_number;

// Prints a fact for the verdict.
void say(const char* key, const char* format, ...) __attribute__((format(printf, 2, 3)));
[[noreturn]] void give_up(const char* key, const char* reason);

// Forced failures strike only while this is on, and count calls from the moment that it is switched on.
void arm(bool on);
// Records an event, with the stack that led to it.
void mark(const char* name, long code);

// Makes a value a root: handles that can be reached from it are not lost.
void keep(const void* word);
// Undoes this round's `keep`, as when an owner goes away.
void drop_kept();
// Replaces the search of memory for reachable handles. `list` passes each to `reached`.
void set_roots(void (*list)());
void reached(uintptr_t word);

enum Owners {
  // A handle that had an owner when its round ended is never counted as lost.
  kOwnedOnce,
  // It is lost when a later round overwrites or drops its owner.
  kOwnedNow,
};

// Runs one round, `count` more and `count` more, and counts the handles after each part.
void repeat(void (*round)(), int count, Owners owners);
// Runs `work` once. Says whether it threw.
bool throws(void (*work)());
void census(const char* label);
// Starts the threads together, and waits for them.
void on_threads(int count, void (*work)());
// Sets `*flag` shortly, to end a loop that serves until it is told to stop.
void raise_soon(volatile char* flag);

}  // namespace gpulint
