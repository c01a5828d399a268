// Real OpenCL objects to pass as arguments. Included by gpulint_values.h.
#pragma once
#include <CL/cl.h>

namespace gpulint {

inline cl_platform_id platform;
inline cl_device_id device;
inline cl_context context;
inline const char* kernel_source = kOpenclKernel;

// GPULINT_DEVICE counts the devices of all platforms.
inline void start_device() {
  const char* chosen = getenv("GPULINT_DEVICE");
  cl_uint wanted = chosen ? atoi(chosen) : 0, platform_count = 0;
  cl_platform_id platforms[16];
  clGetPlatformIDs(16, platforms, &platform_count);
  for (cl_uint i = 0; !device && i < platform_count && i < 16; ++i) {
    cl_device_id devices[64];
    cl_uint count = 0;
    clGetDeviceIDs(platform = platforms[i], CL_DEVICE_TYPE_ALL, 64, devices, &count);
    if (wanted < count && wanted < 64) device = devices[wanted];
    else wanted -= count;
  }
  if (device) context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  if (!context)
    give_up("unavailable", "there is no such OpenCL device; install a driver such as PoCL, or check --device");
  own_context = nullptr;
  char name[256] = "", platform_name[256] = "";
  clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, nullptr);
  clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name, platform_name, nullptr);
  say("device", "%s (%s)", name, platform_name);
}

// If a constructor has made a context before the first handle is made up, its queues work only with handles of that.
inline cl_context shared_context() {
  static bool is_settled;
  if (!std::exchange(is_settled, true) && own_context) {
    cl_device_id devices[64] = {device};
    clRetainContext(context = static_cast<cl_context>(own_context));
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, nullptr);
    device = devices[0];
  }
  return context;
}

inline void start_round() {}

inline void* buffer() { return host_buffer(); }

inline void fill(cl_platform_id& value, const char*) { value = platform; }
inline void fill(cl_device_id& value, const char*) { value = device; }
inline void fill(const cl_device_id*& value, const char*) { value = &device; }

inline void fill(cl_context& value, const char*) {
  // The code may release it.
  clRetainContext(value = shared_context());
}

inline void fill(cl_command_queue& value, const char* hint) {
  cl_command_queue& queue = place_for<cl_command_queue>(hint);
  if (fresh_keys) queue = nullptr;
  value = lasting(queue, [&] {
    cl_context in = shared_context();
    queue = clCreateCommandQueue(in, device, CL_QUEUE_PROFILING_ENABLE, nullptr);
  });
}

inline void fill(cl_mem& value, const char* hint) {
  static cl_mem image, buffers[4];
  static unsigned next;
  static const cl_image_format format = {CL_RGBA, CL_FLOAT};
  auto make_image = [] { image = clCreateImage2D(shared_context(), CL_MEM_READ_WRITE, &format, 256, 256, 0, 0, 0); };
  if (mentions(name_in(hint), {"image"}) && lasting(image, make_image)) return void(value = image);
  cl_mem& one = buffers[next++ % 4];
  auto make = [&] { one = clCreateBuffer(shared_context(), CL_MEM_READ_WRITE, buffer_bytes(), nullptr, nullptr); };
  value = lasting(one, make);
}

inline void fill(cl_program& value, const char*) {
  static cl_program program;
  value = lasting(program, [] {
    program = clCreateProgramWithSource(shared_context(), 1, &kernel_source, nullptr, nullptr);
    clBuildProgram(program, 1, &device, "", nullptr, nullptr);
  });
}

inline void fill(cl_kernel& value, const char* hint) {
  static cl_kernel kernel;
  cl_program program;
  fill(program, hint);
  value = lasting(kernel, [&] { kernel = clCreateKernel(program, "harness", nullptr); });
}

inline void fill(cl_event& value, const char*) {
  value = clCreateUserEvent(shared_context(), nullptr);
  clSetUserEventStatus(value, CL_COMPLETE);
  note_made_up(value);
}

inline void retain(cl_mem it) { clRetainMemObject(it); }
inline void retain(cl_command_queue it) { clRetainCommandQueue(it); }
inline void retain(cl_context) {}
inline void retain(cl_kernel it) { clRetainKernel(it); }
inline void retain(cl_program it) { clRetainProgram(it); }

// For an empty object that stands for a handle, and may release it.
template <class Handle, class... Others, class T>
void fill_wrapper(T& value, const char* hint) {
  if constexpr (std::is_convertible_v<T&, Handle> && std::is_assignable_v<T&, Handle&>) {
    Handle handle = value;
    if (!handle) fill(handle, hint), retain(handle), value = handle;
  } else if constexpr (sizeof...(Others) > 0) {
    fill_wrapper<Others...>(value, hint);
  }
}

// With no count to go by, an empty list is the one that every call accepts.
inline void fill(const cl_event*& value, const char*) { value = nullptr; }

inline void fill(const size_t*& value, const char*) {
  static const size_t sizes[] = {1, 1, 1};
  value = sizes;
}

inline void fill(const cl_image_format*& value, const char*) {
  static const cl_image_format format = {CL_RGBA, CL_FLOAT};
  value = &format;
}

inline void fill(cl_image_format& value, const char*) { value = {CL_RGBA, CL_FLOAT}; }
inline void fill(cl_image_format*& value, const char* hint) { fill(*(value = new cl_image_format), hint); }

inline void fill(cl_sampler& value, const char*) {
  static cl_sampler sampler;
  auto make = [] { sampler = clCreateSampler(shared_context(), 0, CL_ADDRESS_CLAMP, CL_FILTER_NEAREST, nullptr); };
  value = lasting(sampler, make);
}

#ifdef CL_VERSION_1_2
inline void fill(const cl_image_desc*& value, const char*) {
  static const cl_image_desc image = {CL_MEM_OBJECT_IMAGE2D, 16, 16};
  value = &image;
}
#endif

}  // namespace gpulint
