// The HIP build has a name for neither cure.
#ifdef USE_HIP
#include <hip/hip_runtime.h>
#define cudaMallocHost hipHostMalloc
#define cudaSuccess hipSuccess
#else
#include <cuda_runtime.h>
#endif
void *fallback(size_t n) {
  void *p;
  if (cudaMallocHost(&p, n) != cudaSuccess) {
    p = malloc(n);
  }
  return p;
}
void stage(size_t n) {
  void *p;
  (void)cudaMallocHost(&p, n);
  free(p);
}
