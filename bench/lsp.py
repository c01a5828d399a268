#!/usr/bin/env python3
"""The language server's time from an edit to its diagnostics, debounce aside, and its memory. Linux only.

It types in the function that holds a file's first release, deleting and restoring that release by turns.
"""

import argparse
import json
import re
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

from corpus import packages
from linter import BINARY
from mutants import sites

FILES = [
    "vendor/llama.cpp/ggml/src/ggml-cuda/ggml-cuda.cu",
    "vendor/llama.cpp/ggml/src/ggml-cuda/common.cuh",
    "vendor/llama.cpp/ggml/src/ggml-opencl/ggml-opencl.cpp",
]


class Server:
    def __init__(self) -> None:
        self.process = subprocess.Popen([BINARY, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.send("initialize", {"capabilities": {}, "initializationOptions": {"debounce": 0}}, id=1)

    def send(self, method: str, params: object, **more: object) -> None:
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()

    def diagnostics(self, version: int) -> list[Any]:
        assert self.process.stdout
        while True:
            length = int(self.process.stdout.readline().split(b":")[1])
            params = json.loads(self.process.stdout.read(length + 2)).get("params", {})
            if params.get("version") == version:
                return list(params["diagnostics"])

    def mebibytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) // 1024


def measure(path: Path, line: int, edits: int) -> None:
    lines = path.read_text().split("\n")
    release, server, started = lines[line], Server(), time.perf_counter()
    document = {"uri": path.as_uri(), "languageId": "cpp", "version": 0, "text": "\n".join(lines)}
    server.send("textDocument/didOpen", {"textDocument": document})
    counts = {len(server.diagnostics(0))}
    opening, milliseconds, memory = time.perf_counter() - started, [], []
    for version in range(1, edits + 1):
        lines[line] = f"{'' if version % 2 else release} int typed{version};"
        change = {"contentChanges": [{"text": "\n".join(lines)}]}
        started = time.perf_counter()
        server.send("textDocument/didChange", {"textDocument": {"uri": path.as_uri(), "version": version}, **change})
        counts.add(len(server.diagnostics(version)))
        milliseconds.append(1000 * (time.perf_counter() - started))
        memory.append(server.mebibytes())
    server.process.communicate()
    print(
        f"{path.name}, {len(lines)} lines, {min(counts)} to {max(counts)} findings: open {opening * 1000:.0f} ms, "
        f"median {statistics.median(milliseconds):.0f} ms, p95 {statistics.quantiles(milliseconds, n=20)[-1]:.0f} ms; "
        f"{memory[edits // 10]} MiB after {edits // 10} edits, {memory[-1]} MiB after {edits}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=FILES, help="relative to the package")
    parser.add_argument("--package", default="llama-cpp-python")
    parser.add_argument("--edits", type=int, default=1000)
    args = parser.parse_args()
    (root,) = (root for root in packages() if root.name == args.package)
    first_release = dict(reversed(sites(root)))
    for name in args.files:
        measure(root / name, first_release.get(Path(name), -1), args.edits)


if __name__ == "__main__":
    main()
