#!/usr/bin/env python3
"""How CPU time and peak memory grow when a generated project grows tenfold in one direction."""

import argparse
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from speed import TOOLS, cost

Files = dict[str, str]

CHECK = "#define CHECK(call) do { cudaError_t e = (call); if (e != cudaSuccess) abort(); } while (0)\n"


def function(middle: list[str]) -> Files:
    lines = ["cudaStream_t s;", "CHECK(cudaStreamCreate(&s));", *middle, "CHECK(cudaStreamDestroy(s));", "return 0;"]
    return {"a.cu": CHECK + "int run(int *v) {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"}


def files(count: int) -> Files:
    project = {"check.h": CHECK}
    for n in range(count):
        project[f"part{n}/pool.h"] = f"struct Pool{n} {{\n  Pool{n}();\n  ~Pool{n}();\n  void *buffer;\n}};\n"
        project[f"part{n}/pool.cu"] = (
            f'#include "../check.h"\n#include "pool.h"\nPool{n}::Pool{n}() {{ CHECK(cudaMalloc(&buffer, 4)); }}\n'
            f"Pool{n}::~Pool{n}() {{ cudaFree(buffer); }}\n"
        )
    return project


def copies(count: int) -> Files:
    """Programs that all use the same names."""
    return {name: re.sub(r"Pool\d+", "Pool", text) for name, text in files(count).items()}


def length(count: int) -> Files:
    return function([f"int x{n} = work(s, v[{n}]);" for n in range(10 * count)])


def branches(count: int) -> Files:
    return function([f"if (v[{n}] > {n}) work(s, {n}); else v[0] += {n};" for n in range(2 * count)])


def handles(count: int) -> Files:
    made = [f"void *p{n}; CHECK(cudaMalloc(&p{n}, 4));" for n in range(count)]
    return function(
        [*made, *(f"work(s, p{n});" for n in range(count)), *(f"CHECK(cudaFree(p{n}));" for n in range(count))]
    )


def includes(count: int) -> Files:
    project = {
        f"h{n}.h": f'#include "h{n + 1}.h"\nstruct S{n} {{ int x; }};\nint f{n}(S{n} s);\n' for n in range(count)
    }
    return {**project, f"h{count}.h": CHECK, "a.cu": function([])["a.cu"].replace(CHECK, '#include "h0.h"\n')}


SHAPES: list[Callable[[int], Files]] = [files, copies, length, branches, handles, includes]


def measure(project: Files) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in project.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        return min(cost(TOOLS["gpulint"], Path(folder)) for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200, help="the smaller project's")
    size = parser.parse_args().size
    for shape in SHAPES:
        (small, little), (large, much) = measure(shape(size)), measure(shape(10 * size))
        print(
            f"{shape.__name__:9} {1000 * small:5.0f} to {1000 * large:5.0f} ms, {large / small:4.1f}x;"
            f" {little:3} to {much:3} MiB, {much / little:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
