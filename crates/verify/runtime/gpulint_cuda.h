// Real CUDA objects to pass as arguments. Included by gpulint_values.h.
#pragma once
#include <cuda_runtime_api.h>

namespace gpulint {

inline void start_device() {
  cudaError_t status = cudaFree(nullptr);
  if (status != cudaSuccess) give_up("unavailable", cudaGetErrorString(status));
}

inline void start_round() {}

// Managed, so that it serves as host or device memory.
inline void* buffer() {
  static void* buffers[8];
  static unsigned next;
  void*& chosen = buffers[next++ % 8];
  if (!chosen) cudaMallocManaged(&chosen, kBufferBytes, cudaMemAttachGlobal);
  return chosen;
}

inline void fill(cudaStream_t& value, const char*) {
  static cudaStream_t stream;
  if (!stream || fresh_keys) cudaStreamCreate(&stream);
  value = stream;
}

inline void fill(cudaEvent_t& value, const char*) {
  static cudaEvent_t event;
  if (!event || fresh_keys) cudaEventCreate(&event);
  value = event;
}

inline void fill(cudaGraph_t& value, const char*) { cudaGraphCreate(&value, 0); }
inline void fill(cudaMemPool_t& value, const char*) { cudaDeviceGetDefaultMemPool(&value, 0); }
inline void fill(cudaExtent& value, const char*) { value = {16, 16, 16}; }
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
  if (!array) cudaMallocArray(&array, format, 64, 64, cudaArraySurfaceLoadStore);
  value = array;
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

inline void fill(CUcontext& value, const char*) { cuCtxGetCurrent(&value); }
inline void fill(CUmodule& value, const char*) { cuModuleLoadData(&value, kModule); }
#endif

#ifdef CUBLAS_API_H_
inline void fill(cublasHandle_t& value, const char*) {
  static cublasHandle_t handle;
  if (!handle) cublasCreate_v2(&handle);
  value = handle;
}
#endif

}  // namespace gpulint
