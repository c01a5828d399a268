// Without the vendor's header, only these calls are declared.
extern "C" int cudaMallocHost(void **, size_t);
extern "C" int cudaFree(void *);
void stage(size_t n) {
  void *p;
  cudaMallocHost(&p, n);
  cudaFree(p);
}
