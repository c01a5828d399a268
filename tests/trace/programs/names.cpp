// A leak in an inlined template, in a file whose name is markup and a terminal escape.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

#line 100 "<script>alert(1)&\033[31m.cpp"
namespace app {
template <class T> inline cl_mem grow(cl_context context) {
  return clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(T), nullptr, nullptr);
}
}

int main() {
  cl_platform_id platform;
  cl_device_id device;
  if (clGetPlatformIDs(1, &platform, nullptr) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr)) return 9;
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  for (int i = 0; i < 50; i++) app::grow<double>(context);
}
