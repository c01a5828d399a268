// CUDA programs to trace. Usage: cuda CASE. Tests find lines by their `site:` comments.
#include <cuda.h>
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <latch>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

__global__ void nop() {}

static cudaStream_t per_thread() {
  thread_local std::map<int, cudaStream_t> streams;
  auto &stream = streams[0];
  if (!stream) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);  // site: per-thread
  return stream;
}

static std::mutex idle_lock;
static std::vector<cudaStream_t> idle;
struct Lease {
  cudaStream_t stream = nullptr;
  Lease() {
    std::lock_guard guard(idle_lock);
    if (idle.empty()) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);  // site: pool
    else stream = idle.back(), idle.pop_back();
  }
  ~Lease() {
    std::lock_guard guard(idle_lock);
    idle.push_back(stream);
  }
};

static cudaStream_t borrowed() {
  thread_local Lease lease;
  return lease.stream;
}

static void bursts(cudaStream_t (*get)()) {
  for (int burst = 0; burst < 60; burst++) {
    std::latch all(64);
    std::vector<std::jthread> threads;
    for (int i = 0; i < 64; i++)
      threads.emplace_back([&] {
        void *memory;
        cudaStream_t stream = get();
        cudaMallocAsync(&memory, 1024, stream);
        cudaFreeAsync(memory, stream);
        cudaStreamSynchronize(stream);
        all.arrive_and_wait();
      });
  }
}

static void fallback(bool cure) {
  // Long enough for the tracer to stop watching launches.
  for (int i = 0; i < 5000; i++) nop<<<1, 1>>>();
  void *memory;
  if (cudaMallocAsync(&memory, 4096, 0) != cudaSuccess) {  // site: async
    cudaMalloc(&memory, 4096);
    if (cure) (void)cudaGetLastError();
  }
  nop<<<1, 1>>>();
  printf("%s\n", cudaGetErrorName(cudaGetLastError()));  // site: check
  cudaFree(memory);
}

static void natural_failure() {
  for (int i = 0; i < 5000; i++) nop<<<1, 1>>>();
  cudaSetDevice(1000);  // site: set-device
  nop<<<1, 1>>>();
  printf("%s\n", cudaGetErrorName(cudaGetLastError()));  // site: later-check
}

static void null_stream() {
  cudaFree(nullptr);
  cudaStreamDestroy(nullptr);  // site: null-stream
  nop<<<1, 1>>>();
  cudaGetLastError();
}

static const char PTX[] = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }";

static void one_of_each(bool release) {
  cudaStream_t stream; cudaEvent_t event; void *device, *pitched, *managed, *pinned, *pooled; size_t pitch;
  cudaArray_t array; cudaTextureObject_t texture; cudaSurfaceObject_t surface; cudaMemPool_t pool;
  cudaGraph_t graph, captured; cudaGraphExec_t executable; CUmodule module = nullptr;
  void *host = aligned_alloc(4096, 4096);
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaMemPoolProps where = {.allocType = cudaMemAllocationTypePinned, .location = {cudaMemLocationTypeDevice, 0}};
  cudaStreamCreate(&stream);  // site: stream
  cudaEventCreate(&event);  // site: event
  cudaMalloc(&device, 4096);  // site: device-memory
  cudaMallocPitch(&pitched, &pitch, 512, 8);  // site: pitched
  cudaMallocManaged(&managed, 4096);  // site: managed-memory
  cudaMallocHost(&pinned, 4096);  // site: pinned-memory
  cudaHostRegister(host, 4096, 0);  // site: registered-memory
  cudaMallocAsync(&pooled, 4096, 0);  // site: pooled-memory
  cudaMemPoolCreate(&pool, &where);  // site: memory-pool
  cudaMallocArray(&array, &format, 32, 32, cudaArraySurfaceLoadStore);  // site: array
  cudaResourceDesc resource = {cudaResourceTypeArray, {.array = {array}}};
  cudaTextureDesc sampling = {};
  cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);  // site: texture
  cudaCreateSurfaceObject(&surface, &resource);  // site: surface
  cudaGraphCreate(&graph, 0);  // site: graph
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  nop<<<1, 1, 0, stream>>>();
  cudaStreamEndCapture(stream, &captured);  // site: captured
  cudaGraphInstantiate(&executable, captured, 0);  // site: graph-exec
  cuModuleLoadData(&module, PTX);  // site: module
  if (!release) return;
  cuModuleUnload(module), cudaGraphExecDestroy(executable), cudaGraphDestroy(captured), cudaGraphDestroy(graph);
  cudaDestroySurfaceObject(surface), cudaDestroyTextureObject(texture), cudaFreeArray(array), cudaMemPoolDestroy(pool);
  cudaFree(pooled), cudaHostUnregister(host), cudaFreeHost(pinned), cudaFree(managed), cudaFree(pitched);
  cudaFree(device), cudaEventDestroy(event), cudaStreamDestroy(stream);
}

static void contexts() {
  cuInit(0);
  for (int i = 0; i < 6; i++) {
    CUcontext context; CUstream stream;
#if CUDA_VERSION >= 13000
    cuCtxCreate(&context, nullptr, 0, 0);
#else
    cuCtxCreate(&context, 0, 0);
#endif
    cuStreamCreate(&stream, 0);  // site: in-context
    if (i < 5) cuCtxDestroy(context);
  }
}

// Loaded by name, so that this file builds with a compiler and a runtime alone.
static int cublas(int handles) {
  void *library = dlopen("libcublas.so", RTLD_NOW);
  for (auto name : {"libcublas.so.13", "libcublas.so.12"}) library = library ? library : dlopen(name, RTLD_NOW);
  if (!library) return 9;
  auto create = (int (*)(void **))dlsym(library, "cublasCreate_v2");
  for (int i = 0; i < handles; i++) {
    void *handle;
    if (create(&handle)) return 9;  // site: cublas
  }
  return 0;
}

// Takes CUPTI's one subscription first, as a profiler would, from a copy that gpulint found.
static int profiled() {
  std::string copies = getenv("GPULINT_TRACE_CUPTI") + 1;
  void *subscriber, *library = dlopen(copies.substr(0, copies.find('\n')).c_str(), RTLD_NOW);
  auto subscribe = (int (*)(void **, void (*)(), void *))dlsym(library, "cuptiSubscribe");
  return subscribe(&subscriber, [] {}, nullptr) || cudaFree(nullptr);
}

static void pin(int count, size_t bytes) {
  for (int i = 0; i < count; i++) {
    void *memory;
    cudaMallocHost(&memory, bytes);  // site: pin
  }
}

static void each_call() {
#define TRY(call) printf("%s\n", (call) != cudaSuccess && cudaGetLastError() != cudaSuccess ? "failed" : #call)
  void *device, *other; cudaStream_t stream; cudaEvent_t event; cudaGraph_t graph; cudaArray_t array; size_t pitch;
  static char host[1 << 16];
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  TRY(cudaMalloc(&other, 64)); TRY(cudaMallocHost(&other, 64)); TRY(cudaMallocManaged(&other, 64));
  TRY(cudaMallocPitch(&other, &pitch, 64, 2)); TRY(cudaMallocArray(&array, &format, 8, 8));
  TRY(cudaStreamCreate(&stream)); TRY(cudaEventCreate(&event)); TRY(cudaGraphCreate(&graph, 0));
  TRY(cudaHostRegister(host, sizeof host, 0));
  cudaMalloc(&device, 64);
  TRY(cudaMemcpy(device, host, 64, cudaMemcpyHostToDevice)); TRY(cudaMemset(device, 0, 64));
  TRY(cudaDeviceSynchronize()); TRY(cudaStreamSynchronize(0)); TRY((nop<<<1, 1>>>(), cudaPeekAtLastError()));
  TRY(cudaFree(device));
}

static void clean_phase() {
  for (int i = 0; i < 20000; i++) nop<<<1, 1>>>();
  cudaDeviceSynchronize();
}

static void early() {
  for (int i = 0; i < 500; i++) {
    cudaStream_t stream; cudaEvent_t event; void *device, *pinned, *pooled;
    cudaStreamCreate(&stream);  // site: early-stream
    cudaEventCreate(&event);  // site: early-event
    cudaMalloc(&device, 4096);  // site: early-memory
    cudaMallocHost(&pinned, 4096);  // site: early-pinned
    cudaMallocAsync(&pooled, 4096, stream);  // site: early-pooled
    nop<<<1, 1, 0, stream>>>();
    cudaEventRecord(event, stream);
  }
  clean_phase();
}

// Kept by pointers into the middle, through a list in managed memory, and from pinned memory.
static void weights() {
  struct Node { Node *next; } *list = nullptr;
  std::vector<char *> middles;
  void **table;
  cudaMallocHost(&table, 100 * sizeof *table);
  for (int i = 0; i < 300; i++) {
    char *weight;
    cudaMalloc(&weight, 1 << 20);  // site: weight
    cudaMemset(weight, 0, 1 << 20);
    middles.push_back(weight + 4096);
  }
  for (int i = 0; i < 100; i++) {
    Node *node;
    cudaMallocManaged(&node, sizeof *node);  // site: node
    node->next = list, list = node;
    cudaMalloc(&table[i], 1 << 20);  // site: in-pinned
  }
  clean_phase();
}

static void must(CUresult result) {
  if (result != CUDA_SUCCESS) printf("error %d\n", result), exit(9);
}

static void virtual_memory(const std::string &how) {
  const size_t size = 32 << 20, count = 54;
  CUmemAllocationProp where = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  if (how == "imported") where.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUdeviceptr array = 0;
  cudaFree(nullptr);
  if (how == "array") must(cuMemAddressReserve(&array, size * count, 0, 0, 0));
  for (size_t i = 0; i < count; i++) {
    CUmemGenericAllocationHandle handle, other;
    CUdeviceptr address = array + i * size;
    if (!array) must(cuMemAddressReserve(&address, size, 0, 0, 0));
    must(cuMemCreate(&handle, size, &where, 0));  // site: vmm
    must(cuMemMap(address, size, 0, handle, 0));  // site: map
    if (int file; how == "imported") {
      must(cuMemExportToShareableHandle(&file, handle, where.requestedHandleTypes, 0));
      must(cuMemImportFromShareableHandle(&other, (void *)(size_t)file, where.requestedHandleTypes));
      close(file);
    }
    must(cuMemRelease(handle));
    if (how == "retained" || how == "clean") must(cuMemRetainAllocationHandle(&other, (void *)address));  // site: retain
    if (how == "clean") must(cuMemRelease(other));
    if (how != "mapped" && !array) must(cuMemUnmap(address, size)), must(cuMemAddressFree(address, size));
  }
  clean_phase();
}

static int capture_into() {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  for (int i = 0; i < 20; i++) {
    cudaGraph_t graph, same, child, parent;
    cudaGraphCreate(&graph, 0);  // site: existing
    cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
    nop<<<1, 1, 0, stream>>>();
    cudaStreamEndCapture(stream, &same);
    cudaGraphDestroy(graph);
    cudaGraphCreate(&child, 0);
    cudaGraphCreate(&parent, 0);
#if CUDA_VERSION >= 13000
    cudaGraphNode_t node;
    cudaGraphNodeParams moved = {cudaGraphNodeTypeGraph};
    moved.graph = {child, cudaGraphChildGraphOwnershipMove};
    cudaGraphAddNode(&node, parent, nullptr, nullptr, 0, &moved);
#else
    cudaGraphDestroy(child);
#endif
    cudaGraphDestroy(parent);
  }
  cudaStreamDestroy(stream);
  return cudaGetLastError();
}

static int misuse(const std::string &name) {
  void *device, *pinned; cudaStream_t stream; cudaEvent_t event;
  cudaMalloc(&device, 4096), cudaMallocHost(&pinned, 4096), cudaStreamCreate(&stream), cudaEventCreate(&event);  // site: misused
  if (name == "freed-twice") {
    cudaFree(device);
    cudaFree(device);  // site: freed-twice
  } else if (name == "destroyed-twice") {
    cudaStreamDestroy(stream);
    cudaStreamDestroy(stream);  // site: destroyed-twice
  } else if (name == "driver-twice") {
    cuStreamDestroy(stream);
    cuStreamDestroy(stream);  // site: driver-twice
  } else if (name == "event-twice") {
    cuEventDestroy(event);
    cuEventDestroy(event);  // site: event-twice
  } else if (name == "pinned-as-device") cudaFree(pinned);  // site: pinned-as-device
  else if (name == "device-as-pinned") cudaFreeHost(device);  // site: device-as-pinned
  else if (name == "device-as-heap") free(device);  // site: device-as-heap
  else return 9;
  return 0;
}

int main(int argc, char **argv) {
  std::string name = argc > 1 ? argv[1] : "";
  if (name == "thread-local") bursts(per_thread);
  else if (name == "pool") bursts(borrowed);
  else if (name == "stale" || name == "cured") fallback(name == "cured");
  else if (name == "null-stream") null_stream();
  else if (name == "natural") natural_failure();
  else if (name == "leaks" || name == "clean") for (int i = 0; i < 10; i++) one_of_each(name == "clean");
  else if (name == "contexts") contexts();
  else if (name == "cublas-once" || name == "cublas") return cublas(name == "cublas" ? 10 : 1);
  else if (name == "profiled") return profiled();
  else if (name == "killed") pin(100, 1 << 20), raise(SIGKILL);
  else if (name == "reset") pin(100, 1 << 20), cudaDeviceReset();
  else if (name == "host-pool") pin(1, size_t(8) << 30);
  else if (name == "each-call") each_call();
  else if (name == "early") early();
  else if (name == "weights") weights();
  else if (name.starts_with("vmm-")) virtual_memory(name.substr(4));
  else if (name == "capture-into") return capture_into();
  else return misuse(name);
}
