// As much of HIP as the cases call.
#pragma once
#include <cstdlib>
enum [[nodiscard]] hipError_t { hipSuccess };
hipError_t hipMalloc(void **, size_t);
hipError_t hipHostMalloc(void **, size_t);
hipError_t hipFree(void *);
hipError_t hipHostFree(void *);
hipError_t hipSetDevice(int);
hipError_t hipGetLastError();
