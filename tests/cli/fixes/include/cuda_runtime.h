// As much of CUDA as the cases call. A build for another vendor gets none of it.
#pragma once
#include <cstdlib>
#ifdef USE_HIP
#include <hip/hip_runtime.h>
#else
enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation };
enum CUresult { CUDA_SUCCESS };
typedef unsigned long long CUdeviceptr;
template <class T> cudaError_t cudaMalloc(T **, size_t);
template <class T> cudaError_t cudaMallocHost(T **, size_t);
cudaError_t cudaFree(void *);
cudaError_t cudaFreeHost(void *);
cudaError_t cudaMemset(void *, int, size_t);
cudaError_t cudaSetDevice(int);
cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();
CUresult cuMemAlloc(CUdeviceptr *, size_t);
CUresult cuMemAllocHost(void **, size_t);
CUresult cuMemFree(CUdeviceptr);
CUresult cuMemFreeHost(void *);
#endif
