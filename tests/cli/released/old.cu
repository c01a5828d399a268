// baseline.jsonl holds these findings.

void twins(int n) {
  { cudaStream_t stream; cudaStreamCreate(&stream); }
  { cudaStream_t stream; cudaStreamCreate(&stream); }
}

namespace app {
struct Pair {
  Pair() {
    cudaMalloc(&a, 4);
    cudaMalloc(&b, 4);
  }
  Pair(const Pair &) = delete;
  ~Pair() { cudaFree(a); }
  float *a, *b;
};
}

void probe(size_t n) {
  void *p;
  cudaMallocHost(&p, n);
  cudaFree(p);
}
