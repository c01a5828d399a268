// The state that a function must put back: the current device, the stack of contexts, captures and NCCL's groups.
#include <dlfcn.h>
#include <string.h>

#include "gpulint_internal.h"

namespace gpulint {
namespace {

struct Contexts {
  static constexpr int kMost = 16;
  void* items[kMost];
  int count;
  bool operator!=(const Contexts& other) const {
    return count != other.count || memcmp(items, other.items, count * sizeof *items);
  }
};

bool watching;
// The devices are pretended: each is the one real device.
int home, device;
int groups;
Contexts contexts_before;
// What the line under test has changed.
bool changed_device, changed_contexts, changed_groups;
List<Word> captures;

bool is(const Api& api, const char* name) { return strcmp(api.name, name) == 0; }

template <class... Arguments>
bool driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
  auto function = reinterpret_cast<int (*)(Arguments...)>(library ? dlsym(library, name) : nullptr);
  return function && function(arguments...) == 0;
}

// The driver shows only the top of the stack.
Contexts contexts() {
  Contexts all = {};
  void* top;
  while (all.count < all.kMost && driver("cuCtxGetCurrent", &top) && top && driver("cuCtxPopCurrent_v2", &top))
    all.items[all.count++] = top;
  for (int i = all.count; i > 0; --i) driver("cuCtxPushCurrent_v2", all.items[i - 1]);
  return all;
}

void note_change(const Api& api, bool& flag) {
  flag = true;
  say("changed", "%s", api.name);
}

thread_local int asked_device;

}  // namespace

void watch_contexts() {
  watching = true;
  device = home = choice("#home", 1);
  contexts_before = contexts();
}

void* other_context() {
  static void* context;
  if (watching && !context && driver("cuCtxCreate_v2", &context, 0u, 0)) driver("cuCtxPopCurrent_v2", &context);
  return context;
}

void before_context_call(const Api& api, Word* arguments) {
  if (!watching) return;
  int at = is(api, "cudaSetDevice") ? 0 : is(api, "cudaGetDeviceProperties") ? 1 : -1;
  if (is(api, "cudaDeviceGetAttribute")) at = 2;
  if (at < 0 || int(arguments[at]) < 0) return;
  asked_device = arguments[at];
  arguments[at] = 0;
}

void after_context_call(const Api& api, Word* arguments, bool at_target) {
  if (!watching) return;
  if (is(api, "cudaGetDevice")) {
    *reinterpret_cast<int*>(arguments[0]) = device;
  } else if (is(api, "cudaGetDeviceCount")) {
    *reinterpret_cast<int*>(arguments[0]) = 2;
  } else if (is(api, "cudaSetDevice")) {
    device = asked_device;
    if (at_target && device == home) say("try", "%d #home=%d", frame->point, !home);
    if (!at_target || device == home || changed_device) return;
    say("assumed", "there seem to be two devices, which are both the real one");
    note_change(api, changed_device);
  } else if (is(api, "ncclGroupStart") || is(api, "ncclGroupEnd")) {
    groups += is(api, "ncclGroupStart") ? 1 : -1;
    if (at_target && groups > 0) note_change(api, changed_groups);
  } else if (at_target && strstr(api.name, "StreamBeginCapture")) {
    captures.push(arguments[0]);
    say("changed", "%s", api.name);
  } else if (strstr(api.name, "StreamDestroy")) {
    captures.remove(arguments[0]);
  } else if (at_target && strstr(api.name, "cuCtx") && contexts() != contexts_before) {
    note_change(api, changed_contexts);
  }
}

void say_unrestored() {
  constexpr Word kPerThread = 2;
  if (changed_device && device != home) say("unrestored", "device %d was current, and not device %d", device, home);
  if (changed_groups && groups > 0) say("unrestored", "the NCCL group was still open");
  if (changed_contexts && contexts() != contexts_before) say("unrestored", "the thread's contexts were not as before");
  for (Word stream : captures)
    if (int status = 0; driver("cuStreamIsCapturing", stream ? stream : kPerThread, &status) && status)
      say("unrestored", "the stream was still being captured");
}

}  // namespace gpulint
