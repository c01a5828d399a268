// `races CASE` races with a non-blocking OpenCL transfer, and `races CASE cured` waits first.
// Each says if it got the right result.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cases/common.h"

enum { kLarge = 1 << 16 };
static cl_mem buffer;
static int cured;

static void cure(void) {
  if (cured) clFinish(queue);
}

static int on_device(int index) {
  int value = 0;
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, index * sizeof value, sizeof value, &value, 0, 0, 0);
  return value;
}

static int* sevens(int count) {
  int* host = malloc(count * sizeof *host);
  for (int i = 0; i < count; ++i) host[i] = 7;
  return host;
}

static void fill_with_sevens(void) {
  int seven = 7;
  clEnqueueFillBuffer(queue, buffer, &seven, sizeof seven, 0, kLarge * sizeof seven, 0, 0, 0);
}

// Longer than the tracer steps a thread for.
static void compute(void) {
  for (volatile int i = 0; i < 100000; ++i) continue;
}

static int large_source(void) {
  int* host = sevens(kLarge);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, kLarge * sizeof *host, host, 0, 0, 0);  // site: large-source queued
  cure();
  compute();
  host[kLarge / 2] = 0;  // site: large-source
  return on_device(kLarge / 2);
}

static int small_source(void) {
  static int host[16] = {7};
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof host, host, 0, 0, 0);  // site: small-source queued
  cure();
  host[0] = 0;  // site: small-source
  return on_device(0);
}

static int late_write(void) {
  int* host = sevens(4);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4 * sizeof *host, host, 0, 0, 0);  // site: late-write queued
  cure();
  compute();
  host[0] = 0;
  clFinish(queue);  // site: late-write
  return on_device(0);
}

static int from_a_file(void) {
  int* host = sevens(kLarge);
  FILE* zeros = fopen("/dev/zero", "rb");
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, kLarge * sizeof *host, host, 0, 0, 0);  // site: from-a-file queued
  cure();
  if (fread(host, sizeof *host, kLarge, zeros) != kLarge) abort();  // site: from-a-file
  return on_device(0);
}

static int local_result(void) {
  int result = 0;
  fill_with_sevens();
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof result, &result, 0, 0, 0);  // site: local-result queued
  cure();
  int seen = result;  // site: local-result
  clFinish(queue);
  return seen;
}

static void* read_middle(void* host) {
  return (void*)(long)((int*)host)[kLarge / 2];  // site: other-thread
}

static int other_thread(void) {
  int* host = calloc(kLarge, sizeof *host);
  pthread_t thread;
  void* seen;
  fill_with_sevens();
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, kLarge * sizeof *host, host, 0, 0, 0);  // site: other-thread queued
  cure();
  pthread_create(&thread, 0, read_middle, host);
  pthread_join(thread, &seen);
  clFinish(queue);
  return (long)seen;
}

static int wrong_event(void) {
  int first = 0, second = 0;
  cl_event events[2];
  fill_with_sevens();
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof first, &first, 0, 0, &events[0]);
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof(int), &second, 0, 0, events + 1);  // site: wrong-event queued
  clWaitForEvents(1, &events[cured]);
  int seen = first;
  seen &= second;  // site: wrong-event
  clFinish(queue);
  clReleaseEvent(events[0]);
  clReleaseEvent(events[1]);
  return seen;
}

static int freed(void) {
  int* host = sevens(64);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 64 * sizeof *host, host, 0, 0, 0);  // site: freed queued
  cure();
  free(host);  // site: freed
  return on_device(0);
}

__attribute__((noinline)) static void set(int value) {
  clEnqueueWriteBuffer(queue, buffer, cured, 0, sizeof value, &value, 0, 0, 0);  // site: dead-local queued
}  // site: dead-local

static int dead_local(void) {
  set(7);
  return on_device(0);
}

static int allowed(void) {
  static int progress;
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof progress, &progress, 0, 0, 0);
  return progress;  // gpulint: allow(read-before-sync)
}

static void CL_CALLBACK raise_flag(cl_event event, cl_int status, void* flag) {
  __atomic_store_n((int*)flag, 1, __ATOMIC_RELEASE);
}

// Every other way to wait, and work beside memory that is in flight.
static int correct(void) {
  int *host = sevens(2 * kLarge), got[4] = {0}, flag = 0, status = CL_QUEUED, right = 1;
  cl_event event, filled = clCreateUserEvent(context, 0);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, kLarge * sizeof *host, host, 0, 0, 0);
  right &= host[kLarge / 2] == 7;
  memset(host + kLarge, 0, kLarge * sizeof *host);

  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof *got, &got[0], 0, 0, &event);
  got[1] = fflush(stdout);
  while (status != CL_COMPLETE) clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, 0);
  right &= got[0] == 7;
  clReleaseEvent(event);

  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof *got, &got[1], 0, 0, &event);
  clSetEventCallback(event, CL_COMPLETE, raise_flag, &flag);
  while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) usleep(100);
  right &= got[1] == 7;
  clReleaseEvent(event);

  // There and back through one host buffer, in the queue's order.
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, kLarge * sizeof *host, host + kLarge, 0, 0, 0);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, kLarge * sizeof *host, host + kLarge, 0, 0, 0);
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof *got, &got[2], 0, 0, 0);
  right &= on_device(kLarge - 1) == 7;
  right &= got[2] == 7;

  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof *got, &got[3], 1, &filled, 0);
  got[3] = 7;
  clSetUserEventStatus(filled, CL_COMPLETE);
  right &= on_device(0) == 7;
  clReleaseEvent(filled);

  for (int i = 0; i < 2000; ++i) {
    got[0] = i;
    clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof *got, &got[0], 0, 0, 0);
    right &= on_device(0) == i;
  }
  free(host);
  return right ? 7 : 0;
}

// No call shows that it waits, so the hold must end by itself. It looks through the kernel, which the tracer cannot see.
static int sleeps(void) {
  static int got;
  int seen = 0, memory = open("/proc/self/mem", O_RDONLY);
  fill_with_sevens();
  clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof got, &got, 0, 0, 0);
  clFlush(queue);
  for (int tries = 0; seen != 7 && tries < 600; ++tries)
    if (usleep(100000) || pread(memory, &seen, sizeof seen, (off_t)&got) < 0) abort();
  return got;
}

static void caught(int number) { _exit(42); }

static int crashes(void) {
  int* host = sevens(kLarge);
  signal(SIGSEGV, cured ? caught : SIG_DFL);
  clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, kLarge * sizeof *host, host, 0, 0, 0);
  return *(volatile char*)"a constant" = 0;
}

int main(int count, char** arguments) {
  const struct {
    const char* name;
    int (*run)(void);
  } cases[] = {
      {"large-source", large_source}, {"small-source", small_source}, {"late-write", late_write},
      {"from-a-file", from_a_file},   {"local-result", local_result}, {"other-thread", other_thread},
      {"wrong-event", wrong_event},   {"freed", freed},               {"dead-local", dead_local},
      {"correct", correct},           {"sleeps", sleeps},             {"crashes", crashes},
      {"allowed", allowed},
  };
  cured = count > 2;
  setup();
  buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, kLarge * sizeof(int), 0, 0);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i)
    if (strcmp(arguments[1], cases[i].name) == 0) puts(cases[i].run() == 7 ? "right" : "wrong");
  clReleaseMemObject(buffer);
  return teardown();
}
