"""Runs `gpulint check` and reads its JSON. Set GPULINT to the binary's path."""

import csv
import json
import os
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

Finding = dict[str, Any]
Row = dict[str, str]

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("GPULINT_BENCH_CACHE", Path.home() / ".cache/gpulint-bench"))
BINARY = os.environ.get("GPULINT", "gpulint")
if os.sep in BINARY:
    BINARY = os.path.abspath(BINARY)


class Crashed(Exception):
    """The run gave no report."""


def check(root: Path, *args: str, binary: str = BINARY) -> list[Finding]:
    command = [binary, "check", "--format", "json", *args]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, timeout=300, check=False)
    except subprocess.TimeoutExpired as error:
        raise Crashed("no answer in 300 s") from error
    if done.returncode not in (0, 1):
        raise Crashed(f"exit {done.returncode}: {done.stderr.decode(errors='replace')[-200:]}")
    findings: list[Finding] = json.loads(done.stdout)["findings"]
    return findings


def identity(finding: Finding) -> tuple[str, str, str]:
    """What stays the same about a finding when lines move."""
    return finding["rule"], finding["path"], finding.get("symbol") or ""


def tally(findings: list[Finding]) -> Counter[tuple[str, str, str]]:
    return Counter(map(identity, findings))


def read_table(path: Path) -> list[Row]:
    with path.open(newline="") as table:
        return list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))


def sources(root: Path) -> list[Path]:
    """The C-family, Python and Rust files under a folder, relative to it and sorted."""
    suffixes = {".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu", ".cuh", ".hip", ".py", ".rs"}
    files = (path for path in root.rglob("*") if path.suffix in suffixes and path.is_file() and not path.is_symlink())
    return sorted(path.relative_to(root) for path in files)
