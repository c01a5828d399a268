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

// What this trial chose for `name`, up to the end of its line, or null. GPULINT_CHOICES has lines of `name=value`.
const char* chosen(const char* name);
long long choice(const char* name, long long usual);
// The values that are worth trying: those round each bound, 0 and 1, or only those that the code names. One that
// is stored had its value before the harness, and is changed only for a statement that names it.
enum Range { kNumber, kFlag, kNamed, kStored };
// A choice that the code under test gets. Its comparisons suggest others.
long long input(const char* name, long long usual, Range range = kNumber);

// While one lives, this thread's calls are the harness's own.
struct Making {
  Making();
  ~Making();
};

// Handles and buffers that the harness made. One is spent once the code under test has released it.
void note_made_up(const void* handle);
bool is_made_up(const void* handle);
bool is_spent(const void* handle);
// A program with this source has a kernel of any name, which takes any arguments.
constexpr const char* kOpenclKernel = "__kernel void harness() {}";
// The last OpenCL context that the code under test made, while that has not released it.
extern void* own_context;
// The code may leave a handle in this memory.
void note_buffer(void* start, size_t size);

// The tracer's forced failures strike only while this is on, and count calls from the moment that it is switched on.
void arm_tracer(bool on);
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

// Waits for the device's work. Each back end sets it.
extern void (*drain)();

// Runs one round, `count` more and `count` more, and counts the handles after each part, once queued work has ended.
void repeat(void (*round)(), int count, Owners owners);
// Runs `work` once. Says whether it threw.
bool throws(void (*work)());
void census(const char* label);
// Notes the thread's device, contexts and captures, and later says which of them the line has left changed.
void watch_contexts();
void say_unrestored();
// While those are watched, a context that is not the current one. Otherwise null.
void* other_context();
// Starts the threads together, and waits for them.
void on_threads(int count, void (*work)());
// Sets `*flag` shortly, to end a loop that serves until it is told to stop.
void raise_soon(volatile char* flag);

}  // namespace gpulint
