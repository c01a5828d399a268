// Rounds, facts and threads. See gpulint_harness.h.
#include <dlfcn.h>
#include <execinfo.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <exception>

#include "gpulint_internal.h"

extern "C" char __executable_start[], etext[];
extern "C" __attribute__((weak)) char __start_gpulint_wraps[], __stop_gpulint_wraps[];

namespace gpulint {

int variant = 0;
int round_number = 0;
void (*drain)() = nullptr;

namespace {

struct {
  void (*arm)(int);
  void (*mark)(const char*, long);
  void (*wrappers)(void*, void*);
  void (*freed)(void*, size_t);
  void (*keep)(const uintptr_t*, size_t);
  void (*census)(const char*, const uintptr_t*, size_t);
} tracer;

template <class Function>
void find(Function& function, const char* name) {
  function = reinterpret_cast<Function>(dlsym(RTLD_DEFAULT, name));
}

void crashed(int number, siginfo_t* fault, void* context) {
  stop_if_absent(fault->si_addr);
  // The crash may have left a lock held.
  alarm(5);
  say_depth();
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
int pending;

int start_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*), void* argument) {
  static const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, attributes, run, argument);
}

// Lets queued work, callbacks and threads release what they were given. Says how many of those have still not ended.
int settle() {
  constexpr int kPatience = 2000;  // Milliseconds.
  Making own_calls;
  finish_queues();
  if (drain) drain();
  for (int waited = 0; __atomic_load_n(&pending, __ATOMIC_ACQUIRE) && waited < kPatience; ++waited) usleep(1000);
  return pending;
}

}  // namespace

void add_pending(int count) { __atomic_add_fetch(&pending, count, __ATOMIC_ACQ_REL); }

void say(const char* key, const char* format, ...) {
  char text[Frame::kPoints * 6];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  char line[sizeof text + 64];
  // One write, and no allocation: callers hold locks that `free` takes.
  int length = snprintf(line, sizeof line, "\ngpulint %s: %s\n", key, text);
  if (write(STDERR_FILENO, line, length) < 0) _exit(3);
}

void give_up(const char* key, const char* reason) {
  say(key, "%s", reason);
  _exit(3);
}

void arm_tracer(bool on) {
  if (tracer.arm) tracer.arm(on);
}

void note_freed(void* block) {
  if (tracer.freed) tracer.freed(block, malloc_usable_size(block));
}

void mark(const char* name, long code) {
  if (tracer.mark) tracer.mark(name, code);
}

void census(const char* label) {
  say("pending", "%s %d", label, settle());
  List<uintptr_t>& words = search();
  count_library_handles(label, words, true);
  if (tracer.census) tracer.census(label, words.items, words.size);
}

bool throws(void (*work)()) {
  try {
    work();
    return false;
  } catch (const std::exception& error) {
    say("threw", "%.200s", error.what());
  } catch (...) {
    say("threw", "an exception");
  }
  return true;
}

void repeat(void (*round)(), int usual_count, Owners owners) {
  int count = choice("#rounds", usual_count);
  for (round_number = 0; round_number <= 2 * count; ++round_number) {
    begin_roots();
    // Two calls that missed the line say that the others would.
    if (round_number < 2 || owners == kOwnedNow || !has_missed_target()) throws(round);
    arm_tracer(false);
    if (owners == kOwnedOnce) {
      List<uintptr_t>& words = search();
      count_library_handles("", words, false);
      if (tracer.keep) tracer.keep(words.items, words.size);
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
    if (start_thread(&threads[i], nullptr, run, reinterpret_cast<void*>(work))) give_up("stuck", "no more threads");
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
  if (start_thread(&thread, nullptr, run, const_cast<char*>(flag)) == 0) pthread_detach(thread);
}

}  // namespace gpulint

extern "C" {

// Counts the threads that the code under test starts, by itself or through the C++ library. A driver's never end.
int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*run)(void*), void* argument) noexcept {
  using namespace gpulint;
  void* caller = __builtin_return_address(0);
  Dl_info module;
  bool ours = (caller >= __executable_start && caller < etext) ||
              (dladdr(caller, &module) && strstr(module.dli_fname, "c++"));
  if (!ours) return start_thread(thread, attributes, run, argument);
  struct Start {
    void* (*run)(void*);
    void* argument;
  };
  auto counted = [](void* boxed) -> void* {
    // Made first, so that it outlasts the thread's other locals.
    thread_local struct Ending {
      ~Ending() { add_pending(-1); }
    } ending;
    Start start = *static_cast<Start*>(boxed);
    delete static_cast<Start*>(boxed);
    return start.run(start.argument);
  };
  add_pending(1);
  int status = start_thread(thread, attributes, counted, new Start{run, argument});
  if (status != 0) add_pending(-1);
  return status;
}

// Before the constructors of the code under test, which may crash too.
__attribute__((constructor(101))) static void catch_crashes() {
  rlimit no_core = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  const int fatal[] = {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
  struct sigaction action = {};
  action.sa_sigaction = gpulint::crashed;
  action.sa_flags = SA_SIGINFO;
  for (int number : fatal) sigaction(number, &action, nullptr);
}

int __wrap_main(int count, char** arguments) {
  using namespace gpulint;
  if (count > 1) variant = atoi(arguments[1]);
  find(tracer.arm, "gpulint_arm");
  find(tracer.mark, "gpulint_mark");
  find(tracer.keep, "gpulint_keep");
  find(tracer.census, "gpulint_census");
  find(tracer.wrappers, "gpulint_wrappers");
  if (tracer.wrappers) tracer.wrappers(__start_gpulint_wraps, __stop_gpulint_wraps);
  if (choice("#in-flight", 0)) find(tracer.freed, "gpulint_freed");
  find_owning_libraries();
  setvbuf(stdout, nullptr, _IOLBF, 0);
  arm_tracer(false);
  gpulint_drive();
  say("finished", "yes");
  return 0;
}
}
