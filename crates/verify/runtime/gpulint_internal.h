// What the runtime's own files share.
#pragma once
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "gpulint_harness.h"
#include "gpulint_probes.h"
#include "gpulint_wrap.h"

namespace gpulint {

// Lives outside the heap and the program's data, so that the search for owners never finds its contents.
template <class T>
struct List {
  T* items;
  size_t size, room;

  T* begin() { return items; }
  T* end() { return items + size; }

  void push(T item) {
    if (size == room) {
      size_t more = room ? room * 2 : 4096;
      void* grown = room ? mremap(items, room * sizeof(T), more * sizeof(T), MREMAP_MAYMOVE)
                         : mmap(nullptr, more * sizeof(T), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (grown == MAP_FAILED) abort();
      items = static_cast<T*>(grown);
      room = more;
    }
    items[size++] = item;
  }

  bool has(T wanted) {
    for (T item : *this)
      if (item == wanted) return true;
    return false;
  }

  // Whether it was there. The order changes.
  bool remove(T wanted) {
    for (T& item : *this)
      if (item == wanted) return item = items[--size], true;
    return false;
  }
};

// Each `Subject` has a lock of its own.
template <class Subject>
struct Locked {
  static inline bool busy;
  Locked() {
    while (__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE)) sched_yield();
  }
  ~Locked() { __atomic_clear(&busy, __ATOMIC_RELEASE); }
};

// gpulint_owners.cpp

void find_owning_libraries();
// Every word that globals, this thread's locals and the roots lead to.
List<uintptr_t>& search();
void begin_roots();
// Memory from a GPU API. The search reads it if the host can, and otherwise goes by what was copied into it.
void track_memory(uintptr_t start, size_t size, bool readable);
void untrack_memory(uintptr_t start);
// A destination of 0 is a global on the device.
void note_upload(uintptr_t destination, uintptr_t source, size_t size);

// gpulint_choices.cpp

// The innermost call of the function under test on this thread.
extern thread_local Frame* frame;
// The harness is making an argument, so calls are its own.
extern thread_local int making;
// Says how far the current statement got into what it calls.
void say_depth();
// Whether the line under test has a probe, and has not run.
bool has_missed_target();

// gpulint_calls.cpp

void finish_queues();
void count_library_handles(const char* label, List<uintptr_t>& reachable, bool is_census);
// Ends the run if the build has left out the function at this address.
void stop_if_absent(const void* address);

// gpulint_contexts.cpp

void before_context_call(const Api& api, Word* arguments);
// Only for a call that succeeded.
void after_context_call(const Api& api, Word* arguments, bool at_target);

// gpulint_harness.cpp

// Tells the tracer of a block that is about to be freed, which queued work may still need.
void note_freed(void* block);
// Counts the threads and callbacks that the code under test has started, and that have not ended.
void add_pending(int count);

}  // namespace gpulint
