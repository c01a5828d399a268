#!/usr/bin/env python3
"""The language server's time from an edit to its diagnostics, debounce aside, and its memory. Linux only.

Each edit types in a function, and by turns deletes and restores the file's first release if it has one. The last
two answers are compared with those of a new server that is given the same text. With --anywhere, each edit types at
another statement drawn at random instead, so that long functions get most of the edits.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from corpus import packages
from linter import BINARY, sources
from mutants import KINDS, sites

FILES = [
    "vendor/llama.cpp/ggml/src/ggml-cuda/common.cuh",
    "vendor/llama.cpp/ggml/src/ggml-cuda/ggml-cuda.cu",
    "vendor/llama.cpp/ggml/src/ggml-sycl/ggml-sycl.cpp",
    "vendor/llama.cpp/ggml/src/ggml-opencl/ggml-opencl.cpp",
]


class Server:
    def __init__(self, root: Path) -> None:
        self.process = subprocess.Popen([BINARY, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        options = {"capabilities": {}, "rootUri": root.as_uri(), "initializationOptions": {"debounce": 0}}
        self.send("initialize", options, id=1)

    def send(self, method: str, params: object, **more: object) -> float:
        """Gives the time at which the message began to be written."""
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        started = time.perf_counter()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.process.stdin.flush()
        return started

    def ask(self, path: Path, version: int, text: str) -> tuple[float, list[Any]]:
        """Opens a file (version 0) or edits it. Gives the milliseconds until its diagnostics came, and those."""
        assert self.process.stdout
        document = {"uri": path.as_uri(), "version": version}
        if version == 0:
            started = self.send("textDocument/didOpen", {"textDocument": {**document, "languageId": "", "text": text}})
        else:
            started = self.send(
                "textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]}
            )
        while True:
            length = int(self.process.stdout.readline().split(b":")[1])
            params = json.loads(self.process.stdout.read(length + 2)).get("params", {})
            if (params.get("uri"), params.get("version")) == (path.as_uri(), version):
                return 1000 * (time.perf_counter() - started), list(params["diagnostics"])

    def mebibytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) // 1024


def edits_of(path: Path, release: int | None, draw: random.Random | None) -> Iterator[str]:
    lines = path.read_text(errors="replace").split("\n")
    python = path.suffix == ".py"
    statements = [at for at, line in enumerate(lines) if re.fullmatch(r"\s{4,}(return|\w+ =) .*[\w);]", line)]
    statements = statements or [len(lines) - 1]
    written = lines.copy()
    for version in count(1):
        at = draw.choice(statements) if draw else statements[len(statements) // 2] if release is None else release
        kept = "" if at == release and version % 2 else written[at]
        indent = written[at][: len(written[at]) - len(written[at].lstrip())]
        lines[at] = f"{indent}typed{version} = 0\n{kept}" if python else f"int typed{version};{kept}"
        yield "\n".join(lines)


def measure(root: Path, path: Path, texts: Iterator[str], edits: int) -> tuple[float, list[float], list[int], bool]:
    """The time to first findings, each edit's time, the memory after each tenth, and whether a new server agrees."""
    server, times, memory, agrees = Server(root), [], [], True
    opening, _ = server.ask(path, 0, path.read_text(errors="replace"))
    for version, text in enumerate(islice(texts, edits), 1):
        milliseconds, found = server.ask(path, version, text)
        times.append(milliseconds)
        if version % max(edits // 10, 1) == 0:
            memory.append(server.mebibytes())
        if version > edits - 2:
            fresh = Server(root)
            agrees &= fresh.ask(path, 0, text)[1] == found
            fresh.process.communicate()
    server.process.communicate()
    return opening, times, memory, agrees


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.0f} ms median, {statistics.quantiles(times, n=20)[-1]:.0f} ms p95"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=FILES, help="relative to the package llama-cpp-python")
    parser.add_argument("--edits", type=int, default=1000, help="in each named file")
    parser.add_argument("--sample", type=int, default=100, help="files drawn at random, for ten edits each")
    parser.add_argument("--anywhere", action="store_true", help="type in another place each time")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    (root,) = (root for root in packages() if root.name == "llama-cpp-python")
    releases = dict(reversed(sites(root, KINDS["delete"][0], library_only=False)))
    draw = random.Random(args.seed) if args.anywhere else None

    def texts(name: Path) -> Iterator[str]:
        return edits_of(root / name, releases.get(name), draw)

    for name in map(Path, args.files):
        opening, times, memory, agrees = measure(root, root / name, texts(name), args.edits)
        print(f"{name.name}: opened in {opening:.0f} ms; {spread(times)}; MiB {memory}; agrees: {agrees}", flush=True)
    drawn = random.Random(args.seed).sample(sources(root), args.sample)
    results = [measure(root, root / name, texts(name), 10) for name in drawn]
    if results:
        times = [each for _, times, _, _ in results for each in times]
        agreeing = sum(agrees for *_, agrees in results)
        print(f"{len(results)} random files: {spread(times)}, {max(times):.0f} ms at worst; {agreeing} agree")


if __name__ == "__main__":
    main()
