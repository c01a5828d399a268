#include <cuda_runtime.h>
#define CHECK(call) do { if ((call) != cudaSuccess) abort(); } while (0)
void checked(size_t n) {
  float *p;
  CHECK(cudaMallocHost((void **)&p, n));
  CHECK(cudaFree(p));
}
void standard(size_t n) {
  void *p = nullptr;
  cudaMallocHost(&p, n);
  if (p) std::free(p);
}
void copied(size_t n) {
  void *p;
  cudaMalloc(&p, n);
  void *q = p;
  cudaFreeHost(q);
}
class Staging {
  void *block_;
 public:
  explicit Staging(size_t n) : block_(nullptr) { cudaMallocHost(&block_, n); }
  Staging(const Staging &) = delete;
  ~Staging() { cudaFree(block_); }
};
void *fallback(size_t n) {
  void *p;
  cudaError_t status = cudaMallocHost(&p, n);
  if (status != cudaSuccess) {
    p = malloc(n);
  }
  return p;
}
void *guarded(size_t n) {
  void *p = nullptr;
#ifdef USE_CUDA
  if (cudaMallocHost(&p, n) != cudaSuccess) { p = malloc(n); }
#endif
  return p;
}
void guarded_twice(size_t n) {
#ifdef USE_CUDA
  void *p;
  cudaMallocHost(&p, n);
#endif
  kernel();
#if defined(USE_CUDA)
  free(p);
#endif
}
#define LOG(text) do { warn(text); } while (0)
void *logged(size_t n) {
  void *p;
  if (auto status = cudaMallocHost(&p, n); status != cudaSuccess) {
    LOG("no pinned memory");
    p = malloc(n);
  }
  return p;
}
