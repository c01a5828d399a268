// OpenCL programs to trace. Usage: opencl CASE. Tests find lines by their `site:` comments.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static cl_device_id device;
static cl_context context;
static cl_command_queue cache[50];

static cl_command_queue make_queue(void) {
  return clCreateCommandQueueWithProperties(context, device, NULL, NULL);  // site: queue
}

static cl_mem make_buffer(size_t bytes, cl_int *status) {
  return clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, status);  // site: buffer
}

static void *leak_on_thread(void *unused) {
  clCreateUserEvent(context, NULL);  // site: thread
  return unused;
}

static void empty_cache(void) {
  for (int i = 0; i < 50; i++) clReleaseCommandQueue(cache[i]);
}

static void leak(void) {
  for (int i = 0; i < 100; i++) clFinish(make_queue());  // site: leak
}

static void pool(void) {
  for (int i = 0; i < 8; i++) cache[i] = make_queue();
  for (int i = 0; i < 200; i++) clFinish(cache[i % 8]);
}

static void clean(void) {
  for (int i = 0; i < 100; i++) {
    cl_mem a = make_buffer(64, NULL);
    cl_mem b = make_buffer(64, NULL);
    cl_mem c = make_buffer(64, NULL);
    clRetainMemObject(a);
    clReleaseMemObject(a), clReleaseMemObject(a), clReleaseMemObject(b), clReleaseMemObject(c);
  }
  clReleaseContext(context);
}

static void retained(void) {
  for (int i = 0; i < 40; i++) {
    cl_mem buffer = make_buffer(1024, NULL);
    if (i % 2) clRetainMemObject(buffer);
    clReleaseMemObject(buffer);
  }
}

static void events(void) {
  cl_command_queue queue = make_queue();
  cl_mem buffer = make_buffer(64, NULL);
  char out[64] = {7}, in[64] = {0};
  size_t origin[3] = {0}, region[3] = {8, 8, 1};
  for (int i = 0; i < 30; i++) {
    cl_event done;
    clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof out, out, 0, NULL, NULL);
    clEnqueueReadBufferRect(queue, buffer, CL_TRUE, origin, origin, region, 0, 0, 0, 0, in, 0, NULL, &done);  // site: event
    if (in[0] != 7) exit(9);
  }
}

static void kernels(void) {
  const char *source = "kernel void a() {} kernel void b() {}";
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 0, NULL, NULL, NULL, NULL)) exit(9);
  for (int i = 0; i < 10; i++) {
    cl_kernel made[4];
    clCreateKernelsInProgram(program, 4, made, NULL);  // site: kernels
    clReleaseKernel(made[0]);
  }
}

static void threads(void) {
  for (int i = 0; i < 20; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, leak_on_thread, NULL);
    pthread_join(thread, NULL);
  }
  leak_on_thread(NULL);
}

static void cached(void) {
  atexit(empty_cache);
  for (int i = 0; i < 50; i++) clFinish(cache[i] = make_queue());
}

static void forked(void) {
  for (int i = 0; i < 5; i++) make_buffer(64, NULL);
  if (fork() == 0) {
    for (int i = 0; i < 7; i++) make_buffer(64, NULL);
    _exit(0);
  }
  wait(NULL);
}

static void fallback(void) {
  for (int i = 0; i < 3; i++) {
    cl_int status;
    cl_mem buffer = make_buffer(64, &status);
    printf("%d ", status);
    if (buffer) clReleaseMemObject(buffer);
  }
}

static void runaway(void) {
  for (int i = 0; i < 1000; i++) make_buffer(1 << 20, NULL);
}

// Memory that no API knows about. It ends by itself if the limit fails to stop it.
static void hog(void) {
  for (int i = 0; i < 200; i++) {
    make_queue();
    memset(malloc(4 << 20), 1, 4 << 20);
    usleep(20000);
  }
}

static void killed(void) { leak(), raise(SIGKILL); }
static void crashed(void) { leak(), abort(); }
static void waits(void) { leak(), puts("ready"), fflush(stdout), sleep(120); }
static void listens(void) { puts("ready"), fflush(stdout), getchar(); }
static void deaf(void) { signal(SIGINT, SIG_IGN), waits(); }

static void echo(void) {
  for (int c; (c = getchar()) != EOF;) putchar(c);
  fputs("to stderr", stderr);
  exit(3);
}

int main(int argc, char **argv) {
  cl_platform_id platform;
  if (argc < 2 || clGetPlatformIDs(1, &platform, NULL)) return 9;
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL)) return 9;
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);  // site: context
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), 0;
  CASE(leak) CASE(pool) CASE(clean) CASE(retained) CASE(events) CASE(kernels) CASE(threads) CASE(cached) CASE(forked)
  CASE(fallback) CASE(runaway) CASE(hog) CASE(killed) CASE(crashed) CASE(waits) CASE(deaf) CASE(echo)
  CASE(listens)
  return 9;
}
