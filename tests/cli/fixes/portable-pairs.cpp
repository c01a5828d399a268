// The project has its own name for each call, in both builds.
#include <cuda_runtime.h>
#ifdef USE_HIP
#define gpuMallocHost hipHostMalloc
#define gpuFreeHost(p) hipHostFree(p)
#define gpuGetLastError hipGetLastError
#define gpuSuccess hipSuccess
#else
#define gpuMallocHost cudaMallocHost
#define gpuFreeHost(p) cudaFreeHost(p)
#define gpuGetLastError cudaGetLastError
#define gpuSuccess cudaSuccess
#endif
void *fallback(size_t n) {
  void *p;
  if (gpuMallocHost(&p, n) != gpuSuccess) {
    p = malloc(n);
  }
  return p;
}
void stage(size_t n) {
  void *p;
  (void)gpuMallocHost(&p, n);
  free(p);
}
