#!/usr/bin/env python3
"""The language server's time from an edit to its diagnostics, debounce aside, and its memory. Linux only.

It deletes and restores a file's first release by turns, with no pause, and so times previews. Ten times it stops to
wait for the full check, and compares that with the last preview.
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
    "vendor/llama.cpp/ggml/src/ggml-sycl/ggml-sycl.cpp",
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
    server.diagnostics(0)
    opening, previews, settling, agreed, memory = time.perf_counter() - started, [], [], 0, []
    # An odd period stops as often on a deleted release as on a restored one.
    period = (edits // 10 - 1) | 1
    for version in range(1, edits + 1):
        lines[line] = f"{'' if version % 2 else release} int typed{version};"
        change = {"contentChanges": [{"text": "\n".join(lines)}]}
        started = time.perf_counter()
        server.send("textDocument/didChange", {"textDocument": {"uri": path.as_uri(), "version": version}, **change})
        preview = server.diagnostics(version)
        previews.append(1000 * (time.perf_counter() - started))
        if version % period == 0:
            agreed += server.diagnostics(version) == preview
            settling.append(time.perf_counter() - started)
            memory.append(server.mebibytes())
    server.process.communicate()
    median, p95 = statistics.median(previews), statistics.quantiles(previews, n=20)[-1]
    print(
        f"{path.name}, {len(lines)} lines: first findings in {opening:.1f} s; edit to preview {median:.0f} ms median, "
        f"{p95:.0f} ms p95; to full check {statistics.median(settling):.1f} s, agreeing {agreed} of {len(settling)} "
        f"times; MiB after each: {memory}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=FILES, help="relative to the package llama-cpp-python")
    parser.add_argument("--edits", type=int, default=1000)
    args = parser.parse_args()
    (root,) = (root for root in packages() if root.name == "llama-cpp-python")
    first_release = dict(reversed(sites(root)))
    for name in args.files:
        measure(root / name, first_release.get(Path(name), -1), args.edits)


if __name__ == "__main__":
    main()
