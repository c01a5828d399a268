// Each cure is right on the reported path, and wrong on another.
#include <cuda_runtime.h>
void given(void *p, size_t n) {
  if (!p) cudaMallocHost(&p, n);
  free(p);
}
static void shrink(void *&p, size_t n) {
  if (n < 64) p = malloc(n);
}
void refilled(size_t n) {
  void *p;
  cudaMallocHost(&p, n);
  shrink(p, n);
  free(p);
}
class Either {
  void *either_;
 public:
  explicit Either(size_t n) { cudaMallocHost(&either_, n); }
  explicit Either(const char *) { either_ = getenv("BLOCK"); }
  Either(const Either &) = delete;
  ~Either() { free(either_); }
};
void *negated(size_t n) {
  void *p;
  cudaError_t status = cudaMallocHost(&p, n);
  if (!status) {
    warn("pinned");
  } else {
    p = malloc(n);
  }
  return p;
}
void *either_cause(size_t n) {
  void *p;
  cudaError_t status = cudaMallocHost(&p, n);
  if (n > 4096 || status != cudaSuccess) {
    p = malloc(n);
  }
  return p;
}
void *other_status(size_t n, bool pinned) {
  void *p;
  int status;
  if (pinned) status = cudaMallocHost(&p, n); else status = posix_memalign(&p, 64, n);
  if (status != 0) {
    p = malloc(n);
  }
  return p;
}
void *reads_the_error(size_t n) {
  void *p;
  if (cudaMallocHost(&p, n) != cudaSuccess) {
    if (cudaPeekAtLastError() == cudaErrorMemoryAllocation) warn("out of pinned memory");
    p = malloc(n);
  }
  return p;
}
