"""Leaks OpenCL queues from Python. ctypes releases the interpreter lock, as GPU bindings do."""

import atexit
import threading
from ctypes import CDLL, byref, c_uint64, c_void_p

cl = CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clCreateCommandQueue.restype = cl.clCreateUserEvent.restype = c_void_p
platform, device = c_void_p(), c_void_p()
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None)
context = c_void_p(cl.clCreateContext(None, 1, byref(device), None, None, None))
cache: list[int] = []
atexit.register(lambda: [cl.clReleaseCommandQueue(c_void_p(queue)) for queue in cache])
pool = []
for _ in range(20):
    pool.append(cl.clCreateCommandQueue(context, device, c_uint64(0), None))  # site: pool
    cl.clFinish(c_void_p(cl.clCreateCommandQueue(context, device, c_uint64(0), None)))  # site: early
for _ in range(500):
    cl.clFinish(c_void_p(pool[0]))


def größe() -> None:
    cl.clCreateCommandQueue(context, device, c_uint64(0), None)  # site: first
    cl.clCreateCommandQueue(context, device, c_uint64(0), None)  # site: second


for _ in range(20):
    größe()
    worker = threading.Thread(target=größe)
    worker.start()
    worker.join()
    cache.append(cl.clCreateCommandQueue(context, device, c_uint64(0), None))  # site: cached
    cl.clReleaseEvent(c_void_p(cl.clCreateUserEvent(context, None)))  # site: released
