#!/usr/bin/env python3
"""Wall time on two cores against one, on each package of the corpus. Linux only.

ripgrep shows what the machine gives to work that splits evenly. A run in which a hypervisor stole more than a few
percent of the time measures the host.
"""

import argparse
import os
import time
from pathlib import Path
from statistics import median

from corpus import packages
from speed import TOOLS, cost

CORES = sorted(os.sched_getaffinity(0))


def wall(command: list[str], root: Path, cores: int) -> float:
    os.sched_setaffinity(0, CORES[:cores])
    started = time.perf_counter()
    cost(command, root)
    return time.perf_counter() - started


def stolen() -> float:
    """Seconds for which a hypervisor has kept this machine's cores waiting."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def compared(one: float, two: float) -> str:
    return f"{1000 * one:4.0f} to {1000 * two:4.0f} ms, {one / two:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11)
    runs = parser.parse_args().runs
    if len(CORES) < 2:
        parser.error("this needs two cores")
    for tool in ["gpulint", "ripgrep"]:
        best, middle = [0.0, 0.0], [0.0, 0.0]
        started, before = time.perf_counter(), stolen()
        for root in packages():
            pairs = [(wall(TOOLS[tool], root, 1), wall(TOOLS[tool], root, 2)) for _ in range(runs)]
            one, two = zip(*pairs, strict=True)
            best = [best[0] + min(one), best[1] + min(two)]
            middle = [middle[0] + median(one), middle[1] + median(two)]
            if tool == "gpulint":
                print(f"{root.name:22} {compared(median(one), median(two))}", flush=True)
        share = (stolen() - before) / (time.perf_counter() - started)
        print(f"{tool} in all: medians {compared(*middle)}; best runs {compared(*best)}; stolen {share:.0%}")


if __name__ == "__main__":
    main()
