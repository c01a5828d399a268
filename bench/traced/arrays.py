"""Prints the microseconds that one small CuPy expression takes. It makes three arrays. Usage: arrays.py COUNT"""

import importlib
import sys
import time

cp = importlib.import_module("cupy")


def compute(count: int) -> None:
    x = cp.ones(1024)
    for _ in range(count):
        x = cp.tanh(x * 2 + 1)
    cp.cuda.Device().synchronize()


compute(3)
count = int(sys.argv[1])
start = time.perf_counter()
compute(count)
print("each", (time.perf_counter() - start) * 1e6 / count)
