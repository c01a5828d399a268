"""Running the programs in traced/, which time their own steps."""

import re
import subprocess
import sys

from linter import BINARY, HERE

PROGRAMS = HERE / "traced"


def name_gpu() -> None:
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)


def microseconds(command: list[str], check: bool = True) -> float:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    found = re.search(r"^each (\S+)$", result.stdout, re.MULTILINE)
    if not found or (check and result.returncode):
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    if command[0] == BINARY and sys.executable in command and "in tensors" not in result.stdout:
        sys.exit(f"{' '.join(command)} followed no tensors")
    return float(found[1])
