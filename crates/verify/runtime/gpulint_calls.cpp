// What happens round each call of a GPU API: forced failures, work to wait for, and handles that the tracer cannot see.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include <initializer_list>

#include "gpulint_internal.h"
#include "gpulint_wrap.h"

namespace gpulint {
namespace {

struct Counted {
  Word value;
  bool owned;
  // For a mapping, what it maps.
  Word buffer;
  bool operator==(const Counted& other) const { return value == other.value && buffer == other.buffer; }
};

struct Visit {
  int point;
  const Api* api;
  int count, most;
};

using Lock = Locked<Api>;
// Those that the code under test released in this round, and the harness's own that it released at any time.
List<Word> released, spent;
List<Word> made_up, queues;
// `elsewhere` has the mappings that other lines made, which may have the same addresses.
List<Counted> counted, elsewhere;
unsigned long counted_so_far;
List<Visit> visits;
thread_local bool tracer_must_fail, has_failed;

// cuFFT's plans are small numbers, which any memory may hold by chance. The code under test gets them with this added.
constexpr unsigned kPlanTag = 0x5ca10000;

bool starts(const Api& api, const char* start) { return strncmp(api.name, start, strlen(start)) == 0; }

bool has(const Api& api, std::initializer_list<const char*> parts) {
  for (const char* part : parts)
    if (strstr(api.name, part)) return true;
  return false;
}

bool releases(const Api& api) {
  return has(api, {"Free", "Destroy", "Release", "Unregister", "Unload", "Close", "Abort", "_free", "_destroy"});
}

Word released_by(const Api& api, Word* arguments) {
  if (starts(api, "clSVMFree")) return arguments[1];
  if (starts(api, "cufft")) return unsigned(arguments[0]);
  bool by_address = starts(api, "nvrtcDestroy") || starts(api, "nvJitLinkDestroy");
  return by_address && arguments[0] ? *reinterpret_cast<Word*>(arguments[0]) : arguments[0];
}

bool at_target() {
  static const int target = choice("#target", -2);
  return frame && frame->point == target;
}

// Which call of this API it is, since the statement first began in this call of the function.
int visit(const Api& api) {
  static const Frame* last_frame;
  static int last_clock, last_round;
  Lock lock;
  if (frame != last_frame || frame->clock < last_clock || round_number != last_round)
    for (Visit& it : visits) it.count = 0;
  last_frame = frame, last_clock = frame->clock, last_round = round_number;
  Visit* found = visits.begin();
  while (found != visits.end() && (found->point != frame->point || found->api != &api)) ++found;
  if (found == visits.end()) visits.push({frame->point, &api, 0, 0}), found = visits.end() - 1;
  if (++found->count > found->most && found->count <= 2) say("call", "%d %s %d", frame->point, api.name, ++found->most);
  return found->count;
}

bool must_fail(const Api& api) {
  static const char* const wanted = chosen("#fail");
  if (!frame || releases(api) || has(api, {"Unmap", "_progress", "_check_status", "_probe"})) return false;
  char call[160];
  int length = snprintf(call, sizeof call, "%d %s %d", frame->point, api.name, visit(api));
  return wanted && strncmp(wanted, call, length) == 0 && (wanted[length] == '\n' || !wanted[length]);
}

void say_forced(const Api& api) {
  static bool said;
  if (!said) say("forced", "%s", api.name);
  said = true;
}

// Out of resources, in each API's own numbers.
Word refuse(const Api& api, Word* arguments) {
  bool is_cuda = starts(api, "cuda") || (starts(api, "cu") && api.name[2] < 'a');
  int code = input("#code", starts(api, "cl") ? -5 : is_cuda ? 2 : 3);
  say_forced(api);
  if (api.status >= 0 && arguments[api.status]) *reinterpret_cast<int*>(arguments[api.status]) = code;
  return api.status == kReturned ? code : 0;
}

struct Callback {
  void (*function)(Word, Word, Word);
  Word data;
};

// The driver's thread may still be in a callback when its queue is empty.
void await_callback(Word& function, Word& data) {
  auto run = +[](Word event, Word status, Callback* callback) {
    callback->function(event, status, callback->data);
    delete callback;
    add_pending(-1);
  };
  add_pending(1);
  data = Word(new Callback{reinterpret_cast<void (*)(Word, Word, Word)>(function), data});
  function = Word(run);
}

// Only a handle that the code itself released, or made, shows a misuse. Any other is the harness's fault.
void judge_arguments(const Api& api, Word* arguments) {
  Lock lock;
  Word handle = releases(api) ? released_by(api, arguments) : 0;
  bool stale = released.has(handle);
  for (int i = 0; i < 6 && !releases(api); ++i) stale |= released.has(arguments[i]);
  if (stale) say("stale", "%s", api.name);
  else if (handle && !made_up.has(handle)) say("own", "%s", api.name);
}

// A driver may let a buffer's mappings go with it, or keep the buffer for their sake.
void forget_mappings(Word buffer, void*) {
  Lock lock;
  for (size_t i = 0; i < counted.size; ++i)
    if (counted.items[i].buffer == buffer) counted.items[i--] = counted.items[--counted.size];
}

void count(Counted handle) {
  Lock lock;
  counted.push(handle);
  if (counted_so_far++ == 0) say("made", "yes");
}

void count_mapping(Word address, Word buffer) {
  auto watch = (int (*)(Word, void (*)(Word, void*), void*))dlsym(RTLD_DEFAULT, "clSetMemObjectDestructorCallback");
  auto info = (int (*)(Word, unsigned, size_t, Word*, size_t*))dlsym(RTLD_DEFAULT, "clGetMemObjectInfo");
  constexpr unsigned kHostPointer = 0x1103;
  Word host = 0;
  info(buffer, kHostPointer, sizeof host, &host, nullptr);
  if (host) say("shared", "yes");
  if (watch(buffer, forget_mappings, nullptr) == 0) count({address, false, buffer});
}

bool has_made_up_source(Word* arguments) {
  auto* lengths = reinterpret_cast<const size_t*>(arguments[3]);
  size_t length = strlen(kOpenclKernel);
  return (!lengths || !*lengths || *lengths >= length) &&
         strncmp(*reinterpret_cast<const char**>(arguments[2]), kOpenclKernel, length) == 0;
}

void note_memory(const Api& api, Word* arguments, Word result) {
  auto is = [&](std::initializer_list<const char*> names) {
    for (const char* name : names)
      if (strcmp(api.name, name) == 0) return true;
    return false;
  };
  constexpr int kHostToDevice = 1;
  if (is({"clSVMAlloc"})) track_memory(result, arguments[2], true);
  else if (int(result) != 0) return;
  else if (is({"cudaMallocHost", "cudaHostAlloc", "cudaMallocManaged", "cuMemAllocHost", "cuMemHostAlloc"}))
    track_memory(*reinterpret_cast<Word*>(arguments[0]), arguments[1], true);
  else if (is({"cudaMalloc", "cudaMallocAsync", "cuMemAlloc"}))
    track_memory(*reinterpret_cast<Word*>(arguments[0]), arguments[1], false);
  else if (is({"cuMemcpyHtoD", "cuMemcpyHtoDAsync"}) ||
           (is({"cudaMemcpy", "cudaMemcpyAsync"}) && int(arguments[3]) == kHostToDevice))
    note_upload(arguments[0], arguments[1], arguments[2]);
  else if (is({"cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync"}) && int(arguments[4]) == kHostToDevice)
    note_upload(0, arguments[1], arguments[2]);
}

}  // namespace

void* own_context;

bool before(const Api& api, Word* arguments, Word& result) {
  static const bool watches_misuse = choice("#misuse", 0);
  if (!making && must_fail(api)) {
    // The tracer makes these really fail, so that CUDA's last error is set.
    tracer_must_fail = starts(api, "ucp_") || (starts(api, "cuda") && !has(api, {"LastError"}));
    if (!tracer_must_fail) return result = refuse(api, arguments), true;
    // A request for nothing never reaches the driver.
    if (has(api, {"Malloc", "HostAlloc"}) && !has(api, {"Array", "3D", "Pitch"}) && !arguments[1]) arguments[1] = 1;
    arm_tracer(true);
  }
  before_context_call(api, arguments);
  if (has_failed && !making && starts(api, "cudaGetLastError")) say("cleared", "yes");
  // A made-up program has a kernel of any name, which takes any arguments.
  if (strcmp(api.name, "clCreateKernel") == 0 && is_made_up(reinterpret_cast<void*>(arguments[0])))
    arguments[1] = Word("harness");
  if (starts(api, "clSetKernelArg") && is_made_up(reinterpret_cast<void*>(arguments[0]))) return result = 0, true;
  if (watches_misuse && !making && at_target()) judge_arguments(api, arguments);
  if (releases(api)) {
    Word handle = released_by(api, arguments);
    untrack_memory(handle);
    Lock lock;
    if (watches_misuse && handle) released.push(handle);
    // Its address may be given out again, to something real.
    if (made_up.remove(handle) && !spent.has(handle)) spent.push(handle);
    queues.remove(handle);
    if (handle == Word(own_context)) own_context = nullptr;
    counted.remove({handle, false});
  } else if (starts(api, "clEnqueue")) {
    Lock lock;
    if (arguments[0] && !queues.has(arguments[0])) queues.push(arguments[0]);
  } else if (starts(api, "clSetEventCallback") && arguments[0] && arguments[2]) {
    await_callback(arguments[2], arguments[3]);
  } else if (has(api, {"DestructorCallback", "UserObjectCreate"})) {
    keep(reinterpret_cast<void*>(arguments[starts(api, "cl") ? 2 : 1]));
    say("escaped", "the callback that `%s` registers", api.name);
  }
  if (starts(api, "cufft") && !starts(api, "cufftPlan") && unsigned(arguments[0]) >> 16 == kPlanTag >> 16 &&
      !starts(api, "cufftCreate"))
    arguments[0] = unsigned(arguments[0]) - kPlanTag;
  return false;
}

Word after(const Api& api, Word* arguments, Word result) {
  if (tracer_must_fail) {
    tracer_must_fail = false;
    has_failed = true;
    arm_tracer(false);
    if (starts(api, "cuda") && int(result) != 0) say("code", "%d", int(result = input("#code", int(result))));
  }
  if (making) return result;
  note_memory(api, arguments, result);
  if (int(result) == 0) after_context_call(api, arguments, at_target());
  if (strcmp(api.name, "clCreateKernel") == 0 && result && is_made_up(reinterpret_cast<void*>(arguments[0])))
    note_made_up(reinterpret_cast<void*>(result));
  if (starts(api, "clCreateProgramWithSource") && result && has_made_up_source(arguments))
    note_made_up(reinterpret_cast<void*>(result));
  if (starts(api, "clCreateContext") && result) own_context = reinterpret_cast<void*>(result);
  if (api.counted >= 0 && int(result) == 0 && arguments[api.counted] && at_target()) {
    Word slot = arguments[api.counted];
    Word value = starts(api, "cufft") ? *reinterpret_cast<unsigned*>(slot) += kPlanTag : *reinterpret_cast<Word*>(slot);
    count({value, false});
  } else if (api.counted == kMapping && result && at_target()) {
    count_mapping(result, arguments[1]);
  } else if ((starts(api, "clEnqueueMapBuffer") || starts(api, "clEnqueueMapImage")) && result) {
    Lock lock;
    elsewhere.push({result, false, arguments[1]});
  } else if (starts(api, "clEnqueueUnmapMemObject") && int(result) == 0) {
    Lock lock;
    Counted mapping{arguments[2], false, arguments[1]};
    if (!elsewhere.remove(mapping)) counted.remove(mapping);
    else if (counted.has(mapping)) say("mixed", "yes");
  }
  return result;
}

void note_made_up(const void* handle) {
  Lock lock;
  spent.remove(Word(handle));
  if (!made_up.has(Word(handle))) made_up.push(Word(handle));
}

bool is_made_up(const void* handle) {
  Lock lock;
  return made_up.has(Word(handle));
}

bool is_spent(const void* handle) {
  Lock lock;
  return spent.has(Word(handle));
}

void finish_queues() {
  auto finish = reinterpret_cast<int (*)(Word)>(dlsym(RTLD_DEFAULT, "clFinish"));
  while (finish) {
    Word queue;
    {
      Lock lock;
      if (!queues.size) return;
      queue = queues.items[--queues.size];
    }
    finish(queue);
  }
}

void count_library_handles(const char* label, List<uintptr_t>& reachable, bool is_census) {
  Lock lock;
  unsigned long lost = 0;
  for (Counted& handle : counted) {
    // A buffer that is mapped again may give the same address, and each mapping needs an owner.
    long owners = 0;
    for (Counted* other = counted.begin(); other != &handle; ++other) owners -= other->value == handle.value;
    for (Word word : reachable)
      owners += word == handle.value || (handle.value >> 16 == kPlanTag >> 16 &&
                                         (unsigned(word) == handle.value || word >> 32 == handle.value));
    bool found = handle.owned || owners > 0;
    if (!is_census) handle.owned = found;
    lost += !found;
  }
  if (is_census) say("counted", "%s %lu %zu %lu", label, counted_so_far, counted.size, lost);
}

void stop_if_absent(const void* address) {
  for (const AbsentSymbol* it = absent_symbols; it->address; ++it)
    if (it->address == address) say("needs", "%s", it->symbol), absent(it->description);
}

}  // namespace gpulint
