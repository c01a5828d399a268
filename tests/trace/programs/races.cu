// `races CASE` races with queued CUDA work, and `races CASE cured` waits first. Each says if it got the right result.
#include <cuda_runtime.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

constexpr int kCount = 1 << 16, kBytes = kCount * sizeof(int);
static bool cured;
static cudaStream_t one, other;
static int *device, *pinned;

__global__ void fill(int* to, int value) { to[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void add_one(int* all, int offset) { ++all[offset + blockIdx.x * blockDim.x + threadIdx.x]; }
template <class T>
__global__ void copy(const T* from, T* to) { *to = *from; }
__global__ void raise_flag(volatile int* flag, int value) { *flag = value; }

static void cure() {
  if (cured) cudaStreamSynchronize(one);
}

static void wait_for(cudaStream_t waiting, cudaStream_t awaited) {
  cudaEvent_t event;
  cudaEventCreate(&event);
  cudaEventRecord(event, awaited);
  cudaStreamWaitEvent(waiting, event);
  cudaEventDestroy(event);
}

static int first(const int* on_device) {
  int value = 0;
  cudaDeviceSynchronize();
  cudaMemcpy(&value, on_device, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

static int staging() {
  for (int i = 0; i < 8; ++i) {
    *pinned = 7 + i;  // site: staging
    cudaMemcpyAsync(device + i, pinned, sizeof(int), cudaMemcpyHostToDevice, one);  // site: staging queued
    cure();
    usleep(2000);
  }
  return first(device);
}

static int registered() {
  std::vector<int> host(100, 7);
  cudaHostRegister(host.data(), 400, 0);
  cudaMemcpyAsync(device, host.data(), 400, cudaMemcpyHostToDevice, one);  // site: registered queued
  cure();
  host.data()[0] = 0;  // site: registered
  cudaHostUnregister(host.data());
  return first(device);
}

static int wrong_stream() {
  fill<<<1, 1, 0, one>>>(device, 7);
  cudaMemcpyAsync(pinned, device, sizeof(int), cudaMemcpyDeviceToHost, one);  // site: wrong-stream queued
  cudaStreamSynchronize(cured ? one : other);
  return *pinned;  // site: wrong-stream
}

static int neighbour() {
  fill<<<1, 1, 0, one>>>(device, 7);
  cudaMemcpy2DAsync(pinned, 64, device, 64, 4, 4, cudaMemcpyDeviceToHost, one);  // site: neighbour queued
  pinned[1] = 1;
  cure();
  return pinned[0];  // site: neighbour
}

static int freed_elsewhere() {
  int *block, *again;
  cudaMallocAsync(&block, kBytes, other);
  fill<<<1, 1, 0, other>>>(block, 7);
  cudaStreamSynchronize(other);
  copy<<<1, 1, 0, one>>>(block, device);  // site: freed-elsewhere queued
  if (cured) wait_for(other, one);
  cudaFreeAsync(block, other);  // site: freed-elsewhere
  cudaMallocAsync(&again, kBytes, other);
  fill<<<1, 1, 0, other>>>(again, 0);
  cudaStreamSynchronize(other);
  int value = first(device);
  cudaFreeAsync(again, other);
  return value;
}

static int overtaken_kernel() {
  int value;
  fill<<<1, 1, 0, one>>>(device, 7);  // site: overtaken-kernel queued
  cure();
  cudaMemcpy(&value, device, sizeof value, cudaMemcpyDeviceToHost);  // site: overtaken-kernel
  return value;
}

static int overtaken_upload() {
  int* result;
  cudaMalloc(&result, sizeof(int));
  *pinned = 7;
  cudaMemcpyAsync(device, pinned, kBytes, cudaMemcpyHostToDevice, one);  // site: overtaken-upload queued
  if (cured) wait_for(other, one);
  copy<<<1, 1, 0, other>>>(device, result);  // site: overtaken-upload
  cudaStreamSynchronize(other);
  int value = first(result);
  cudaFree(result);
  return value;
}

static int announced;

__attribute__((noinline)) static void announce(int step) {
  cudaLaunchHostFunc(one, [](void* step) { announced = *static_cast<int*>(step); }, &step);  // site: dead-local queued
  cure();
}  // site: dead-local

static int dead_local() {
  announce(7);
  cudaDeviceSynchronize();
  return announced;
}

// Each stream uploads, changes and downloads its own part of one array.
static bool chunks() {
  constexpr int kPart = kCount / 2;
  memset(pinned, 0, kBytes);
  for (int round = 0; round < 3; ++round)
    for (int offset : {0, kPart}) {
      cudaStream_t stream = offset ? other : one;
      cudaMemcpyAsync(device + offset, pinned + offset, kBytes / 2, cudaMemcpyHostToDevice, stream);
      add_one<<<kPart / 256, 256, 0, stream>>>(device, offset);
      cudaMemcpyAsync(pinned + offset, device + offset, kBytes / 2, cudaMemcpyDeviceToHost, stream);
    }
  cudaStreamSynchronize(one);
  bool right = pinned[kPart - 1] == 3;
  cudaStreamSynchronize(other);
  return right && pinned[kPart] == 3;
}

static bool two_readers() {
  int* result;
  cudaMalloc(&result, sizeof(int));
  copy<<<1, 1, 0, one>>>(device, result);
  cudaMemcpyAsync(pinned, device, kBytes, cudaMemcpyDeviceToHost, other);
  wait_for(other, one);
  fill<<<1, 1, 0, other>>>(device, 9);
  bool right = first(result) == pinned[0];
  cudaFree(result);
  return right;
}

static bool double_buffer() {
  cudaEvent_t sent[2];
  for (cudaEvent_t& event : sent) cudaEventCreate(&event);
  for (int i = 0; i < 2000; ++i) {
    cudaEventSynchronize(sent[i % 2]);
    pinned[i % 2] = i;
    cudaMemcpyAsync(device + i, pinned + i % 2, sizeof(int), cudaMemcpyHostToDevice, one);
    cudaEventRecord(sent[i % 2], one);
  }
  for (cudaEvent_t event : sent) cudaEventDestroy(event);
  return first(device + 1500) == 1500;
}

static bool waits_of_all_kinds() {
  static std::atomic<int> told;
  volatile int* flag;
  bool right = true;
  cudaMallocHost((void**)&flag, sizeof(int));
  *flag = 0;
  auto download = [](int value) {
    fill<<<1, 1, 0, one>>>(device, value);
    cudaMemcpyAsync(pinned, device, sizeof(int), cudaMemcpyDeviceToHost, one);
  };
  for (int i = 1; i <= 100; ++i) {
    download(i);
    while (cudaStreamQuery(one) == cudaErrorNotReady) continue;
    right &= *pinned == i;
    download(-i);
    raise_flag<<<1, 1, 0, one>>>(flag, i);
    while (*flag != i) continue;
    right &= *pinned == -i;
    download(2 * i);
    cudaLaunchHostFunc(one, [](void*) { told = *pinned; }, nullptr);
    while (told != 2 * i) continue;
    right &= *pinned == 2 * i;
    download(3 * i);
    std::thread([] { cudaStreamSynchronize(one); }).join();
    right &= *pinned == 3 * i;
  }
  cudaFreeHost((void*)flag);
  return right;
}

static bool pageable() {
  std::vector<int> host(kCount, 7);
  cudaMemcpyAsync(device, host.data(), kBytes, cudaMemcpyHostToDevice, one);
  host[0] = 0;
  cudaMemcpyAsync(host.data(), device, kBytes, cudaMemcpyDeviceToHost, one);
  return host[0] == 7;
}

static bool graph() {
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  fill<<<1, 1, 0, one>>>(device, 0);
  cudaStreamBeginCapture(one, cudaStreamCaptureModeGlobal);
  wait_for(other, one);
  add_one<<<1, 1, 0, other>>>(device, 0);
  wait_for(one, other);
  cudaMemcpyAsync(pinned, device, sizeof(int), cudaMemcpyDeviceToHost, one);
  *pinned = 0;
  cudaStreamEndCapture(one, &graph);
  cudaGraphInstantiate(&executable, graph, 0);
  for (int i = 0; i < 3; ++i) cudaGraphLaunch(executable, one);
  cudaStreamSynchronize(one);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  return *pinned == 3;
}

static bool long_queue() {
  fill<<<1, 1, 0, one>>>(device, 0);
  for (int i = 0; i < 20000; ++i) add_one<<<1, 1, 0, one>>>(device, 0);
  return first(device) == 20000;
}

static int correct() {
  for (auto part : {chunks, two_readers, double_buffer, waits_of_all_kinds, pageable, graph, long_queue})
    if (!part()) return 0;
  return 7;
}

int main(int count, char** arguments) {
  const std::map<std::string, int (*)()> cases = {
      {"staging", staging},
      {"registered", registered},
      {"wrong-stream", wrong_stream},
      {"neighbour", neighbour},
      {"freed-elsewhere", freed_elsewhere},
      {"overtaken-kernel", overtaken_kernel},
      {"overtaken-upload", overtaken_upload},
      {"dead-local", dead_local},
      {"correct", correct},
  };
  cured = count > 2;
  for (cudaStream_t* stream : {&one, &other}) cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
  // Loading a kernel waits for the device, and the race would then be seen but won.
  cudaFuncAttributes attributes;
  cudaFuncGetAttributes(&attributes, copy<int>);
  cudaMalloc(&device, kBytes);
  cudaMallocHost(&pinned, kBytes);
  memset(pinned, 0, kBytes);
  cudaMemset(device, 0, kBytes);
  cudaDeviceSynchronize();
  puts(cases.at(arguments[1])() == 7 ? "right" : "wrong");
  return cudaDeviceSynchronize() || cudaGetLastError() || cudaDeviceReset();
}
