#!/usr/bin/env python3
"""Extreme generated files under a cap of 2 GB and 10 s. Linux only.

Each lies beside a file with a leak. It passes if the full run reports that leak, and a check of it alone ends well.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from linter import BINARY

SECONDS = 10
BYTES = 2 * 10**9

CREATE = "cudaStream_t s; cudaStreamCreate(&s);"
IMPORT = "from cuda.bindings import runtime as r\n"


def rows(count: int, line: str) -> str:
    """`@` is the row's number, and `$` the next one's."""
    return "".join(line.replace("@", str(n)).replace("$", str(n + 1)) + "\n" for n in range(count))


def c(body: str) -> str:
    return f"void f(int a) {{ {CREATE}\n{body}}}\n"


def python(body: str) -> str:
    return f"{IMPORT}def f(a):\n e, s = r.cudaStreamCreate()\n{body}\n"


def notebook(cells: list[str], **rest: object) -> str:
    return json.dumps({"cells": [{"cell_type": "code", "source": cell, **rest} for cell in cells]})


def rust(body: str) -> str:
    return f"unsafe fn f(a: i32) {{ let mut s = null_mut(); cuStreamCreate(&mut s, 0);\n{body}}}\n"


OWNER = "struct C@ { cudaStream_t s; C@() { cudaStreamCreate(&s); } ~C@() { cudaStreamDestroy(s); } };"

CASES: dict[str, Callable[[], str]] = {
    "array.cu": lambda: c("int v[] = {" + "0," * (10 << 20) + "};"),
    "junk.cu": lambda: "".join(map(chr, range(128))) * 9000,
    "open-comments.cu": lambda: c("") + "#define A /* ##\n" * 500_000,
    "open-strings.cu": lambda: c('x = "a;\n' * 200_000),
    "long-word.cu": lambda: c("int " + "x" * 9_000_000 + ";"),
    "recursive-macros.cu": lambda: "#define A B A\n#define B A B\n" + c("A;"),
    "doubling-macros.cu": lambda: rows(60, "#define M@ M$ M$") + c("M0;"),
    "macro-chain.cu": lambda: rows(200_000, "#define A@ A$(x) cudaFree ## x") + c("A0;"),
    "includes-itself.h": lambda: '#include "includes-itself.h"\n' + c(""),
    "recursion.cu": lambda: rows(500, "void g@(cudaStream_t s) { g$(s); g0(s); }") + c("g0(s);"),
    "comparisons.cu": lambda: c("x = " + "a<" * 400_000 + "1;"),
    "keywords.cu": lambda: c("static " * 300_000),
    "arguments.cu": lambda: c("h(" + "s," * 200_000 + "s);"),
    "branches.cu": lambda: c(rows(20_000, "if (v@) abort();") + rows(20_000, "if (v@) h();")),
    "switch.cu": lambda: c("switch (a) {" + rows(50_000, "case @: g(@); break;") + "} if (a) cudaStreamDestroy(s);"),
    "handlers.cu": lambda: c("try {}" + rows(50_000, "catch (E@ &e) { e.x(); }")),
    "gotos.cu": lambda: c(rows(50_000, "if (h(@)) { a = @; goto out; }") + "out: if (a) cudaStreamDestroy(s);"),
    "nested-loops.cu": lambda: c(rows(900, "while (v@) { cudaEvent_t e@; cudaEventCreate(&e@);") + "}" * 900),
    "fallbacks.cu": lambda: c(rows(10_000, "if (cudaMalloc(&p@, 1) != cudaSuccess) p@ = malloc(1);")),
    "closures.cu": lambda: c(rows(20_000, "auto l@ = [&] { cudaEvent_t e; cudaEventCreate(&e); };")),
    "overloads.cu": lambda: rows(10_000, "void *m(T@) { void *p; cudaMalloc(&p, 1); return p; } void u@() { m(1); }"),
    "methods.cu": lambda: "struct C { cudaStream_t s;" + rows(20_000, "void m@() { cudaStreamCreate(&s); m$(); }"),
    "owners.cu": lambda: rows(5000, OWNER + " thread_local C@ t@; cudaStream_t g@() { return t@.s; }"),
    "specialisations.cu": lambda: rows(
        2000, "template <> " + OWNER.replace("struct C@", "struct C<@>").replace("C@", "C")
    ),
    "layers.cu": lambda: (
        "cudaStream_t k; void g4(cudaStream_t s) { k = s; }\n"
        + rows(4, "void g@(cudaStream_t s) {" + "g$(s);" * 200 + "}")
        + c("g0(s);")
    ),
    "indents.py": lambda: python("".join(" " * depth + "if a:\n" for depth in range(1, 450)) + " " * 450 + "pass"),
    "comments.py": lambda: python(" if a:\n" + rows(8000, "  # @") + "  pass"),
    "handlers.py": lambda: python(" try:\n  g()\n" + rows(20_000, " except E@ as e:\n  a = @")),
    "owners.py": lambda: IMPORT + rows(10_000, "class C@:\n def __init__(self):\n  e, self.s = r.cudaStreamCreate()"),
    "casts.pyx": lambda: python(" x = " + "<int>" * 300_000 + "a\n y = " + "< " * 300_000),
    "declarators.pyx": lambda: python(" cdef " + "T[" * 2000 + "int" + "]" * 2000 + " " + "*x, " * 50_000 + "y"),
    "subscripts.pyx": lambda: python(" x = " + "a[" * 200_000 + "]" * 200_000),
    "includes-itself.pxi": lambda: 'include "includes-itself.pxi"\n' * 20_000 + python(""),
    "classes.pyx": lambda: IMPORT + rows(10_000, "cdef class C@:\n def __del__(self):\n  r.cudaFree(self.p)"),
    "cells.ipynb": lambda: notebook([IMPORT, *(f"e, s{n} = r.cudaStreamCreate()" for n in range(2000))]),
    "broken-cells.ipynb": lambda: notebook([python(""), "r.cudaFree(p)", *["x = ("] * 50_000]),
    "outputs.ipynb": lambda: notebook([python("")], outputs=["A" * (90 << 20)]),
    "nested-outputs.ipynb": lambda: '{"outputs": ' + "[" * 5_000_000,
    "generics.rs": lambda: rust("let x: " + "Vec<" * 900 + "u8" + ">" * 900 + ";"),
    "blocks.rs": lambda: rust("{" * 900 + "}" * 900),
    "closures.rs": lambda: rust("|| " * 900 + "1;"),
    "match.rs": lambda: rust("let r = match a {" + rows(20_000, "@ => @,") + "}; if r == 1 { cuStreamDestroy(s); }"),
}


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))


def fault(root: Path, paths: list[str]) -> str | None:
    command = [BINARY, "check", "--format", "json", *paths]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, timeout=SECONDS, preexec_fn=cap, check=False)
    except subprocess.TimeoutExpired:
        return f"over {SECONDS} s"
    if done.returncode not in (0, 1):
        return f"exit status {done.returncode}"
    flagged = {finding["path"] for finding in json.loads(done.stdout)["findings"]}
    return None if paths or "leak.cu" in flagged else "the leak beside it was lost"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}")
    names = parser.parse_args().names or list(CASES)
    if unknown := set(names) - set(CASES):
        parser.error(f"unknown case {min(unknown)}")
    failed = 0
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            root = Path(folder)
            files = {"gpulint.toml": "", "leak.cu": f"void leak() {{ {CREATE} }}", name: CASES[name]()}
            for path, text in files.items():
                (root / path).write_text(text)
            started = time.perf_counter()
            wrong = fault(root, [])
            seconds = time.perf_counter() - started
            wrong = wrong or fault(root, [name])
        failed += wrong is not None
        print(f"{name:20} {seconds:4.1f} s  {wrong or 'ok'}", flush=True)
    print(f"{len(names) - failed} of {len(names)} pass")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
