#!/usr/bin/env python3
"""What `gpulint trace --races` costs and finds on a GPU, beside PyTorch's own sanitizer.

Needs PyTorch and CuPy. Set GPULINT to the binary.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parent.parent
TRACE = [os.environ.get("GPULINT", "gpulint"), "trace"]
SANITIZER = ["env", "TORCH_CUDA_SANITIZER=1"]
TOOLS = {"Untraced": [], "trace": [*TRACE, "--"], "trace --races": [*TRACE, "--races", "--"], "Sanitizer": SANITIZER}
RACES = ["download", "upload", "dropped", "result"]


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def microseconds(command: list[str]) -> float:
    result = run(command)
    found = re.search(r"^each (\S+)$", result.stdout, re.MULTILINE)
    if not found or result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return float(found[1])


def compare(script: str, steps: int, runs: int) -> None:
    """The tools take turns."""
    program = [sys.executable, str(ROOT / "bench/traced" / script), str(steps)]
    columns = list(zip(*([microseconds(tool + program) for tool in TOOLS.values()] for _ in range(runs)), strict=True))
    plain = median(columns[0])
    cells = [f"{median(it):,.0f} ({min(it):,.0f} to {max(it):,.0f}), {median(it) / plain:.1f}x" for it in columns]
    print(f"| {script} | {' | '.join(cells)} |", flush=True)


def find(race: str) -> str:
    program = [sys.executable, str(ROOT / "tests/trace/programs/races.py"), "racy", race]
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
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    print(f"| µs a step: median (range) | {' | '.join(TOOLS)} |\n|---|--:|--:|--:|--:|")
    for script in ("train.py", "prefetch.py"):
        compare(script, arguments.steps, arguments.runs)
    print("\n| Race | trace --races | Sanitizer |\n|---|---|---|")
    with ThreadPoolExecutor() as pool:
        print(*pool.map(find, RACES), sep="\n")


if __name__ == "__main__":
    main()
