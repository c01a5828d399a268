// Stand-ins that the linker's --wrap puts between the code under test and a library, in some experiments.
#pragma once
#include <pthread.h>
#include <sys/mman.h>

#include "gpulint_harness.h"

#define GPULINT_JOIN_(a, b) a##b
#define GPULINT_JOIN(a, b) GPULINT_JOIN_(a, b)

extern "C" {

#ifdef GPULINT_HOST_POOL
// The device seems `variant` times its size. Pinned memory is counted, and replaced by pages that cost nothing unused.
cudaError_t __real_cudaMemGetInfo(size_t*, size_t*);
cudaError_t __wrap_cudaMemGetInfo(size_t* free, size_t* total) {
  cudaError_t status = __real_cudaMemGetInfo(free, total);
  if (free) *free *= gpulint::variant;
  if (total) *total *= gpulint::variant;
  return status;
}

cudaError_t GPULINT_JOIN(__real_, cudaGetDeviceProperties)(cudaDeviceProp*, int);
cudaError_t GPULINT_JOIN(__wrap_, cudaGetDeviceProperties)(cudaDeviceProp* properties, int device) {
  cudaError_t status = GPULINT_JOIN(__real_, cudaGetDeviceProperties)(properties, device);
  properties->totalGlobalMem *= gpulint::variant;
  return status;
}

cudaError_t __wrap_cudaMallocHost(void** memory, size_t bytes) {
  gpulint::mark("pin", 1);
  gpulint::say("pinned", "%zu", bytes);
  *memory = mmap(nullptr, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *memory == MAP_FAILED ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t __wrap_cudaHostAlloc(void** memory, size_t bytes, unsigned) { return __wrap_cudaMallocHost(memory, bytes); }
cudaError_t __wrap_cudaFreeHost(void*) { return cudaSuccess; }
#endif

#ifdef GPULINT_AT_EXIT
// A runtime that is unloading refuses calls before any tracer hears of them.
#define GPULINT_WATCH(name)                       \
  int __real_##name(void*, void*);                \
  int __wrap_##name(void* first, void* second) {  \
    int status = __real_##name(first, second);    \
    if (status != 0) gpulint::mark(#name, status); \
    return status;                                \
  }
GPULINT_WATCH(cudaFree)
GPULINT_WATCH(cudaFreeAsync)
GPULINT_WATCH(cudaFreeHost)
GPULINT_WATCH(cudaFreeArray)
GPULINT_WATCH(cudaHostUnregister)
GPULINT_WATCH(cudaStreamDestroy)
GPULINT_WATCH(cudaEventDestroy)
GPULINT_WATCH(cudaGraphDestroy)
GPULINT_WATCH(cudaGraphExecDestroy)
GPULINT_WATCH(cudaStreamSynchronize)
#endif

#ifdef GPULINT_RACE
// Variant 0 is the control, in which threads list devices one at a time.
cl_int __real_clGetDeviceIDs(cl_platform_id, cl_device_type, cl_uint, cl_device_id*, cl_uint*);
cl_int __wrap_clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id* ids,
                             cl_uint* n) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  if (gpulint::variant == 0) pthread_mutex_lock(&lock);
  cl_int status = __real_clGetDeviceIDs(platform, type, room, ids, n);
  if (gpulint::variant == 0) pthread_mutex_unlock(&lock);
  gpulint::mark("listed", 1);
  return status;
}
#endif
}
