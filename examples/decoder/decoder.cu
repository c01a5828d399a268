// A frame decoder with three lifetime bugs. Run `gpulint check examples/decoder`.
#include <cuda_runtime.h>

#include <stdexcept>

#define CUDA_CHECK(call)                                                             \
  do {                                                                               \
    cudaError_t status = (call);                                                     \
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status)); \
  } while (0)

__global__ void unpack(char *frame) { frame[threadIdx.x] ^= 0x80; }

thread_local cudaStream_t worker_stream = nullptr;

cudaStream_t current_stream() {
  if (!worker_stream) CUDA_CHECK(cudaStreamCreate(&worker_stream));
  return worker_stream;
}

void *allocate(size_t bytes, cudaStream_t stream) {
  void *memory = nullptr;
  if (cudaMallocAsync(&memory, bytes, stream) != cudaSuccess) {
    CUDA_CHECK(cudaMalloc(&memory, bytes));
  }
  return memory;
}

bool decode(char *frame, size_t bytes) {
  cudaEvent_t done;
  if (cudaEventCreate(&done) != cudaSuccess) return false;
  if (bytes == 0) return true;
  unpack<<<1, 32, 0, current_stream()>>>(frame);
  cudaError_t launched = cudaGetLastError();
  cudaEventRecord(done, current_stream());
  cudaEventSynchronize(done);
  cudaEventDestroy(done);
  return launched == cudaSuccess;
}
