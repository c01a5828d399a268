// Rounds, facts, and the search for reachable handles. See gpulint_harness.h.
#include "gpulint_harness.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <new>

extern "C" {
extern char __executable_start[], etext[], __data_start[], _end[];
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void __libc_free(void*);
}

namespace gpulint {

int variant = 0;
int round_number = 0;

namespace {

// Lives outside the heap and the program's data, so that the search never finds its contents.
template <class T>
struct List {
  T* items;
  size_t size, room;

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
};

struct Block {
  uintptr_t start, end;
  bool seen;
};

struct Locked {
  static inline bool busy;
  Locked() {
    while (__atomic_test_and_set(&busy, __ATOMIC_ACQUIRE)) sched_yield();
  }
  ~Locked() { __atomic_clear(&busy, __ATOMIC_RELEASE); }
};

// The heap blocks that the code under test allocated, sorted. A driver's own are left out, since it knows every handle.
List<Block> blocks;
// Libraries whose handles, such as cublasHandle_t, own those of the driver.
List<Block> owning_libraries;
List<uintptr_t> roots, words;
size_t roots_before_round;
void (*list_roots)();

// The first block that ends after `address`.
size_t position(uintptr_t address) {
  size_t low = 0, high = blocks.size;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (blocks.items[middle].end <= address) low = middle + 1;
    else high = middle;
  }
  return low;
}

void* track(void* block, size_t size, void* return_address) {
  auto caller = uintptr_t(return_address);
  bool ours = caller >= uintptr_t(__executable_start) && caller < uintptr_t(etext);
  for (size_t i = 0; i < owning_libraries.size; ++i)
    ours |= caller >= owning_libraries.items[i].start && caller < owning_libraries.items[i].end;
  if (!ours || !block || !size) return block;
  Locked lock;
  size_t at = position(uintptr_t(block));
  blocks.push({});
  memmove(blocks.items + at + 1, blocks.items + at, (blocks.size - 1 - at) * sizeof(Block));
  blocks.items[at] = {uintptr_t(block), uintptr_t(block) + size, false};
  return block;
}

void untrack(void* block) {
  if (!block) return;
  Locked lock;
  size_t at = position(uintptr_t(block));
  if (at == blocks.size || blocks.items[at].start != uintptr_t(block)) return;
  memmove(blocks.items + at, blocks.items + at + 1, (--blocks.size - at) * sizeof(Block));
}

void scan(uintptr_t start, uintptr_t end) {
  for (uintptr_t at = (start + 7) & ~uintptr_t(7); at + 8 <= end; at += 8) reached(*reinterpret_cast<uintptr_t*>(at));
}

int scan_thread_locals(dl_phdr_info* program, size_t, void*) {
  auto start = uintptr_t(program->dlpi_tls_data);
  for (int i = 0; start && i < program->dlpi_phnum; ++i)
    if (program->dlpi_phdr[i].p_type == PT_TLS) scan(start, start + program->dlpi_phdr[i].p_memsz);
  return 1;
}

// Fills `words` with all that globals, this thread's locals and the roots lead to, as a conservative collector would.
void search() {
  words.size = 0;
  if (list_roots) return list_roots();
  dl_iterate_phdr(scan_thread_locals, nullptr);
  Locked lock;
  scan(uintptr_t(__data_start), uintptr_t(_end));
  scan(uintptr_t(roots.items), uintptr_t(roots.items + roots.size));
  for (size_t i = 0; i < blocks.size; ++i) blocks.items[i].seen = false;
  for (size_t i = 0; i < words.size; ++i) {
    size_t at = position(words.items[i]);
    if (at == blocks.size || blocks.items[at].start > words.items[i] || blocks.items[at].seen) continue;
    blocks.items[at].seen = true;
    scan(blocks.items[at].start, blocks.items[at].end);
  }
}

int note_owning_library(dl_phdr_info* library, size_t, void*) {
  const char* const names[] = {"libcublas", "libcudnn", "libcurand", "libcusolver", "libcusparse", "libnccl"};
  for (const char* name : names)
    for (int i = 0; strstr(library->dlpi_name, name) && i < library->dlpi_phnum; ++i) {
      uintptr_t start = library->dlpi_addr + library->dlpi_phdr[i].p_vaddr;
      if (library->dlpi_phdr[i].p_flags & PF_X) owning_libraries.push({start, start + library->dlpi_phdr[i].p_memsz});
    }
  return 0;
}

struct {
  void (*arm)(int);
  void (*mark)(const char*, long);
  void (*keep)(const uintptr_t*, size_t);
  void (*census)(const char*, const uintptr_t*, size_t);
} tracer;

template <class Function>
void find(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
}

void crashed(int number, siginfo_t*, void* context) {
  // The crash may have left a lock held.
  alarm(5);
#ifdef __x86_64__
  // A call through a freed object may land outside any code, from where nothing unwinds. Undo the call.
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  Dl_info module;
  if (!dladdr(reinterpret_cast<void*>(registers[REG_RIP]), &module)) {
    registers[REG_RIP] = *reinterpret_cast<greg_t*>(registers[REG_RSP]) - 1;
    registers[REG_RSP] += sizeof(greg_t);
  }
#endif
  // This handler, the signal's trampoline, and then the instruction that failed.
  void* frames[3];
  bool own = backtrace(frames, 3) == 3 && frames[2] >= __executable_start && frames[2] < etext;
  mark(own ? "own-crash" : "crash", number);
  signal(number, SIG_DFL);
  raise(number);
}

pthread_barrier_t starting_line;

}  // namespace

void say(const char* key, const char* format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "\ngpulint %s: %s\n", key, text);
}

void give_up(const char* key, const char* reason) {
  say(key, "%s", reason);
  _exit(3);
}

void arm(bool on) {
  if (tracer.arm) tracer.arm(on);
}

void mark(const char* name, long code) {
  if (tracer.mark) tracer.mark(name, code);
}

void keep(const void* word) {
  Locked lock;
  roots.push(uintptr_t(word));
}

void drop_kept() { roots.size = roots_before_round; }

void set_roots(void (*list)()) { list_roots = list; }

void reached(uintptr_t word) {
  if (word) words.push(word);
}

void census(const char* label) {
  search();
  if (tracer.census) tracer.census(label, words.items, words.size);
}

bool throws(void (*work)()) {
  try {
    work();
    return false;
  } catch (...) {
    return true;
  }
}

void repeat(void (*round)(), int count, Owners owners) {
  for (round_number = 0; round_number <= 2 * count; ++round_number) {
    roots_before_round = roots.size;
    arm(true);
    if (throws(round)) say("threw", "round %d", round_number);
    arm(false);
    if (owners == kOwnedOnce && tracer.keep) {
      search();
      tracer.keep(words.items, words.size);
    }
    if (round_number % count == 0) census(round_number == 0 ? "start" : round_number == count ? "half" : "end");
  }
}

void on_threads(int count, void (*work)()) {
  pthread_t threads[64];
  pthread_barrier_init(&starting_line, nullptr, count);
  auto run = [](void* work) -> void* {
    pthread_barrier_wait(&starting_line);
    throws(reinterpret_cast<void (*)()>(work));
    return nullptr;
  };
  for (int i = 0; i < count; ++i)
    if (pthread_create(&threads[i], nullptr, run, reinterpret_cast<void*>(work))) give_up("stuck", "no more threads");
  for (int i = 0; i < count; ++i) pthread_join(threads[i], nullptr);
  pthread_barrier_destroy(&starting_line);
}

void raise_soon(volatile char* flag) {
  auto run = [](void* flag) -> void* {
    usleep(50000);
    *static_cast<volatile char*>(flag) = 1;
    return nullptr;
  };
  pthread_t thread;
  if (pthread_create(&thread, nullptr, run, const_cast<char*>(flag)) == 0) pthread_detach(thread);
}

}  // namespace gpulint

extern "C" {

void* malloc(size_t size) noexcept { return gpulint::track(__libc_malloc(size), size, __builtin_return_address(0)); }

void* calloc(size_t count, size_t size) noexcept {
  return gpulint::track(__libc_calloc(count, size), count * size, __builtin_return_address(0));
}

void* realloc(void* block, size_t size) noexcept {
  gpulint::untrack(block);
  return gpulint::track(__libc_realloc(block, size), size, __builtin_return_address(0));
}

void free(void* block) noexcept {
  gpulint::untrack(block);
  __libc_free(block);
}

int __wrap_main(int count, char** arguments) {
  using namespace gpulint;
  if (count > 1) variant = atoi(arguments[1]);
  find(tracer.arm, "gpulint_arm");
  find(tracer.mark, "gpulint_mark");
  find(tracer.keep, "gpulint_keep");
  find(tracer.census, "gpulint_census");
  dl_iterate_phdr(note_owning_library, nullptr);
  rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const int fatal[] = {SIGSEGV, SIGBUS, SIGABRT};
  struct sigaction action = {};
  action.sa_sigaction = crashed;
  action.sa_flags = SA_SIGINFO;
  for (int number : fatal) sigaction(number, &action, nullptr);
  setvbuf(stdout, nullptr, _IOLBF, 0);
  arm(false);
  gpulint_drive();
  say("finished", "yes");
  return 0;
}
}

// Zeroed, so that an old handle in reused memory does not pass for a reference.
static void* allocate(size_t size, void* caller) {
  void* block = gpulint::track(__libc_calloc(1, size ? size : 1), size, caller);
  return block ? block : throw std::bad_alloc();
}

void* operator new(size_t size) { return allocate(size, __builtin_return_address(0)); }
void* operator new[](size_t size) { return allocate(size, __builtin_return_address(0)); }
