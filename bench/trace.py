#!/usr/bin/env python3
"""What `gpulint trace` costs on a GPU, beside an untraced run and compute-sanitizer.

Needs nvcc, compute-sanitizer, PyTorch and CuPy. Set GPULINT to the binary.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from linter import BINARY
from timed import PROGRAMS, microseconds, name_gpu

TRACE = [BINARY, "trace", "--"]
SANITIZER = ["compute-sanitizer", "--leak-check", "full"]
MIB = 1 << 20


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.2f} ({min(times):.2f} to {max(times):.2f})"


def compare(name: str, program: list[str], count: int, runs: int) -> None:
    """Untraced and traced runs alternate. compute-sanitizer is slow, so it runs once, on a twentieth of the count."""
    full = [*program, str(count)]
    pairs = [(microseconds(full), microseconds(TRACE + full)) for _ in range(runs)]
    plain, traced = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    # It counts PyTorch's cache as a leak, so its status is ignored.
    sanitized = microseconds([*SANITIZER, *program, str(count // 20)], check=False)
    more = statistics.median(traced) - statistics.median(plain)
    share = more / statistics.median(plain)
    print(f"| {name} | {spread(plain)} | {spread(traced)} | {more:+.2f} ({share:+.1%}) | {sanitized:.2f} |", flush=True)


def resident(pid: str) -> int:
    """The peak resident bytes of a process and its children."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    children = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return (int(peak[1]) * 1024 if peak else 0) + sum(map(resident, children.split()))


def footprint(command: list[str]) -> tuple[float, float]:
    """The most MiB of memory and of temporary files that the command was seen to use."""
    memory = disk = 0
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(command, env={**os.environ, "TMPDIR": folder}, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            try:
                memory = max(memory, resident(str(process.pid)))
                disk = max(disk, sum(path.stat().st_blocks * 512 for path in Path(folder).rglob("*")))
            except (FileNotFoundError, ProcessLookupError):
                pass  # It ended while we looked.
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return memory / MIB, disk / MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="runs of each timing (default 5), tripled for launches")
    runs = parser.parse_args().runs
    name_gpu()
    with tempfile.TemporaryDirectory() as folder:
        calls = f"{folder}/calls"
        subprocess.run(["nvcc", "-g", "-O2", "-arch=native", PROGRAMS / "calls.cu", "-o", calls], check=True)
        print("| µs each: median (range) | Untraced | gpulint trace | More | compute-sanitizer |")
        print("|---|--:|--:|--:|--:|")
        # The effect is smaller than the difference between two processes.
        compare("Empty kernel launch", [calls, "launches"], 200_000, 3 * runs)
        compare("Event created and destroyed", [calls, "pairs"], 200_000, runs)
        compare("PyTorch training step", [sys.executable, str(PROGRAMS / "train.py")], 1000, runs)
        compare("CuPy expression", [sys.executable, str(PROGRAMS / "arrays.py")], 20_000, runs)
        many = [calls, "pairs", "10000000"]
        (plain, _), (traced, disk) = footprint(many), footprint(TRACE + many)
        print(f"10 million pairs: {plain:.0f} MiB untraced; traced, {traced:.0f} MiB with gpulint's own", end="")
        print(f" and {disk:.1f} MiB of files")


if __name__ == "__main__":
    main()
