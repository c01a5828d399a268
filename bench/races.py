#!/usr/bin/env python3
"""What `gpulint trace --races` costs and finds on a GPU, beside PyTorch's own sanitizer.

Needs PyTorch and CuPy. Set GPULINT to the binary.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from linter import BINARY, HERE
from timed import PROGRAMS, microseconds, name_gpu

TRACE = [BINARY, "trace"]
SANITIZER = ["env", "TORCH_CUDA_SANITIZER=1"]
TOOLS = {"Untraced": [], "trace": [*TRACE, "--"], "trace --races": [*TRACE, "--races", "--"], "Sanitizer": SANITIZER}
RACES = ["download", "upload", "dropped", "result"]


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def compare(script: str, steps: int, runs: int) -> None:
    """The tools take turns."""
    program = [sys.executable, str(PROGRAMS / script), str(steps)]
    columns = list(zip(*([microseconds(tool + program) for tool in TOOLS.values()] for _ in range(runs)), strict=True))
    plain = median(columns[0])
    cells = [f"{median(it):,.0f} ({min(it):,.0f} to {max(it):,.0f}), {median(it) / plain:.1f}x" for it in columns]
    print(f"| {script} | {' | '.join(cells)} |", flush=True)


def find(race: str) -> str:
    program = [sys.executable, str(HERE.parent / "tests/trace/programs/races.py"), "racy", race]
    with tempfile.NamedTemporaryFile() as report:
        run([*TRACE, "--races", "--format=json", f"--output={report.name}", "--", *program])
        rules = [it["rule"] for it in json.loads(Path(report.name).read_text())["races"]]
    sanitized = "reported" if "CSAN detected" in run(SANITIZER + program).stderr else "silent"
    return f"| {race} | {', '.join(rules) or 'silent'} | {sanitized} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs of each timing (default 3)")
    parser.add_argument("--steps", type=int, default=300, help="training steps in each run (default 300)")
    arguments = parser.parse_args()
    name_gpu()
    print(f"| µs a step: median (range) | {' | '.join(TOOLS)} |\n|---|--:|--:|--:|--:|")
    for script in ("train.py", "prefetch.py"):
        compare(script, arguments.steps, arguments.runs)
    print("\n| Race | trace --races | Sanitizer |\n|---|---|---|")
    with ThreadPoolExecutor() as pool:
        print(*pool.map(find, RACES), sep="\n")


if __name__ == "__main__":
    main()
