// The right release takes or returns another type.
#include <cuda_runtime.h>
void argument(size_t n) {
  void *p;
  cuMemAllocHost(&p, n);
  cuMemFree((CUdeviceptr)p);
}
cudaError_t result(size_t n) {
  void *p;
  cuMemAllocHost(&p, n);
  return cudaFree(p);
}
void choice(size_t n, bool keep) {
  void *p;
  cudaMallocHost(&p, n);
  keep ? kernel() : free(p);
}
