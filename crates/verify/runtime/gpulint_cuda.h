// Real CUDA objects to pass as arguments. Included by gpulint_values.h.
#pragma once
#include <cuda_runtime_api.h>

namespace gpulint {

inline const char* kernel_source = "extern \"C\" __global__ void harness() {}";

inline void start_device() {
  cudaError_t status = cudaFree(nullptr);
  if (status != cudaSuccess) give_up("unavailable", cudaGetErrorString(status));
  drain = [] { cudaDeviceSynchronize(); };
}

inline void start_round() {}

// Managed, so that it serves as host or device memory.
inline void* buffer() {
  static void* buffers[16];
  static unsigned next;
  void*& one = buffers[next++ % 16];
  return lasting(one, [&] {
    cudaMallocManaged(&one, buffer_bytes(), cudaMemAttachGlobal);
    note_buffer(one, buffer_bytes());
  });
}

inline void fill(cudaStream_t& value, const char* hint) {
  cudaStream_t& stream = place_for<cudaStream_t>(hint);
  if (fresh_keys) stream = nullptr;
  value = lasting(stream, [&] { cudaStreamCreate(&stream); });
}

inline void fill(cudaEvent_t& value, const char* hint) {
  cudaEvent_t& event = place_for<cudaEvent_t>(hint);
  if (fresh_keys) event = nullptr;
  value = lasting(event, [&] { cudaEventCreate(&event); });
}

inline void fill(cudaGraph_t& value, const char*) { cudaGraphCreate(&value, 0); }
inline void fill(cudaMemPool_t& value, const char*) { cudaDeviceGetDefaultMemPool(&value, 0); }
inline void fill(cudaExtent& value, const char*) { value = {16, 16, 16}; }
inline void fill(cudaDeviceProp& value, const char*) { cudaGetDeviceProperties(&value, 0); }
inline void fill(dim3& value, const char*) { value = dim3(64, 64, 1); }
inline void fill(cudaMemcpyKind& value, const char*) { value = cudaMemcpyDefault; }

inline void fill(const cudaChannelFormatDesc*& value, const char*) {
  static const cudaChannelFormatDesc floats = {32, 0, 0, 0, cudaChannelFormatKindFloat};
  value = &floats;
}

inline void fill(cudaArray_t& value, const char* hint) {
  static cudaArray_t array;
  const cudaChannelFormatDesc* format;
  fill(format, hint);
  value = lasting(array, [&] { cudaMallocArray(&array, format, 64, 64, cudaArraySurfaceLoadStore); });
}

inline void fill(const cudaResourceDesc*& value, const char* hint) {
  static cudaResourceDesc resource;
  resource.resType = cudaResourceTypeArray;
  fill(resource.res.array.array, hint);
  value = &resource;
}

inline void fill(const cudaMemPoolProps*& value, const char*) {
  static cudaMemPoolProps properties;
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  value = &properties;
}

constexpr const char* kModule = ".version 6.0\n.target sm_50\n.address_size 64\n.visible .entry harness() { ret; }\n";

#ifdef CUDA_VERSION
inline void fill(const CUDA_RESOURCE_DESC*& value, const char* hint) {
  static CUDA_RESOURCE_DESC resource;
  cudaArray_t array;
  fill(array, hint);
  resource.resType = CU_RESOURCE_TYPE_ARRAY;
  resource.res.array.hArray = reinterpret_cast<CUarray>(array);
  value = &resource;
}

inline void fill(CUcontext& value, const char*) {
  if (!(value = static_cast<CUcontext>(other_context()))) cuCtxGetCurrent(&value);
}

inline void fill(CUmodule& value, const char*) { cuModuleLoadData(&value, kModule); }
#endif

#define GPULINT_LIBRARY_HANDLE(Type, make)   \
  inline void fill(Type& value, const char*) { \
    static Type it;                            \
    value = lasting(it, [] { make; });         \
  }

// Only the libraries whose headers the code includes.
#ifdef CUBLAS_API_H_
GPULINT_LIBRARY_HANDLE(cublasHandle_t, cublasCreate_v2(&it))
#endif
#ifdef GPULINT_CUBLASLT
GPULINT_LIBRARY_HANDLE(cublasLtHandle_t, cublasLtCreate(&it))
#endif
#ifdef CUSPARSE_H_
GPULINT_LIBRARY_HANDLE(cusparseHandle_t, cusparseCreate(&it))
#endif
#ifdef CUSOLVERDN_H_
GPULINT_LIBRARY_HANDLE(cusolverDnHandle_t, cusolverDnCreate(&it))
#endif
#ifdef CURAND_H_
GPULINT_LIBRARY_HANDLE(curandGenerator_t, curandCreateGenerator(&it, CURAND_RNG_PSEUDO_DEFAULT))
#endif
#ifdef CUDNN_H_
GPULINT_LIBRARY_HANDLE(cudnnHandle_t, cudnnCreate(&it))
#endif

}  // namespace gpulint
