// Prints the microseconds that one launch, or one create and destroy pair, takes. Usage: calls launches|pairs COUNT
#include <cuda_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void nop(void *) {}

int main(int argc, char **argv) {
  void *memory;
  if (argc < 3 || cudaMalloc(&memory, 64) != cudaSuccess) return 1;
  const long count = atol(argv[2]);
  const bool launches = !strcmp(argv[1], "launches");
  nop<<<1, 1>>>(memory);
  cudaDeviceSynchronize();

  const auto start = std::chrono::steady_clock::now();
  for (long i = 0; i < count; i++) {
    if (launches) {
      nop<<<1, 1>>>(memory);
    } else {
      cudaEvent_t event;
      cudaEventCreate(&event);
      cudaEventDestroy(event);
    }
  }
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  printf("each %f\n", taken.count() / count);
  return cudaFree(memory);
}
