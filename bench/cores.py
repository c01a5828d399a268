#!/usr/bin/env python3
"""Wall time on two cores against one, on each package of the corpus. Linux only.

ripgrep shows what the machine gives to work that splits evenly.
"""

import argparse
import os
import time
from pathlib import Path

from corpus import packages
from speed import TOOLS, cost

CORES = sorted(os.sched_getaffinity(0))


def wall(command: list[str], root: Path, cores: int) -> float:
    os.sched_setaffinity(0, CORES[:cores])
    started = time.perf_counter()
    cost(command, root)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="the best counts")
    runs = parser.parse_args().runs
    if len(CORES) < 2:
        parser.error("this needs two cores")
    for tool in ["gpulint", "ripgrep"]:
        times: list[tuple[float, float]] = []
        for root in packages():
            pairs = [(wall(TOOLS[tool], root, 1), wall(TOOLS[tool], root, 2)) for _ in range(runs)]
            one, two = map(min, zip(*pairs, strict=True))
            times.append((one, two))
            if tool == "gpulint":
                print(f"{root.name:22} {1000 * one:4.0f} to {1000 * two:4.0f} ms, {one / two:.2f}x", flush=True)
        one, two = map(sum, zip(*times, strict=True))
        print(f"{tool} in all: {one:.2f} to {two:.2f} s, {one / two:.2f}x")


if __name__ == "__main__":
    main()
