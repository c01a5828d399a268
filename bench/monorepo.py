#!/usr/bin/env python3
"""Checks the first repositories of repos.tsv one by one, and then side by side in one folder as one project.

It fails if that one run peaks at 600 MiB or more, takes over 1.2 times the CPU time of the separate runs, or keeps
under 99% of their findings. The folders hold only source files, unless --builds adds their build files.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from clones import SUFFIXES, clone_of, source_tree
from linter import BINARY, CACHE, HERE, read_table

MOST_MIB = 600
MOST_CPU = 1.2
LEAST_KEPT = 0.99
BUILDS = (
    "CMakeLists.txt", "pyproject.toml", "setup.cfg", "meson.build", "configure", "configure.ac", "Makefile",
    "WORKSPACE", ".bazel", "SConstruct", ".sln",
)  # fmt: skip


@dataclass
class Run:
    seconds: float
    mib: int
    findings: set[str]


def run(folder: Path, prefix: str, flags: list[str]) -> Run:
    command = [BINARY, "check", "--format", "json", *flags]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdout
        report = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        sys.exit(f"gpulint exited with {child.returncode} in {folder}")
    found = json.loads(report)["findings"]
    findings = {f"{prefix}{it['path']}:{it['line']}:{it['column']} {it['rule']} {it['symbol']}" for it in found}
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, findings)


def lay_out(clones: Path, count: int, builds: bool, top: Path) -> list[Path]:
    """With no `.git` anywhere, each folder that is checked is its own root."""
    for row in read_table(HERE / "repos.tsv")[:count]:
        clone = clone_of(clones, row["repo"]) or sys.exit(f"no clone of {row['repo']}")
        suffixes, shelf = (SUFFIXES + BUILDS, "trees-with-builds") if builds else (SUFFIXES, "trees")
        tree, folder = source_tree(clone, row["commit"], suffixes, shelf), top / row["repo"].replace("/", "+")
        shutil.copytree(tree, folder, ignore=shutil.ignore_patterns(".git"), copy_function=os.link)
    return sorted(top.iterdir())


def score(separate: dict[str, Run], whole: Run) -> bool:
    findings = {finding for it in separate.values() for finding in it.findings}
    seconds, kept = sum(it.seconds for it in separate.values()), len(findings & whole.findings)
    for sign, changed in (("-", findings - whole.findings), ("+", whole.findings - findings)):
        for finding in sorted(changed):
            print(sign, finding)
    largest = max(separate, key=lambda name: separate[name].mib)
    print(f"peak memory: {whole.mib} MiB; alone, {largest} takes the most, {separate[largest].mib} MiB")
    print(f"CPU time: {whole.seconds:.1f} s, {whole.seconds / seconds:.2f} times the separate runs' {seconds:.1f} s")
    print(f"findings kept: {kept} of {len(findings)}, and {len(whole.findings) - kept} new")
    return whole.mib < MOST_MIB and whole.seconds <= MOST_CPU * seconds and kept >= LEAST_KEPT * len(findings)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="folder of git clones, each named owner+name")
    parser.add_argument("--count", type=int, default=40, help="how many repositories")
    parser.add_argument("--builds", action="store_true", help="keep CMakeLists.txt, pyproject.toml and the like")
    parser.add_argument("--pedantic", action="store_true")
    args = parser.parse_args()
    flags = ["--pedantic"] if args.pedantic else []
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        separate = {}
        for folder in lay_out(args.clones, args.count, args.builds, Path(scratch)):
            subprocess.run(["grep", "-rc", "", folder], stdout=subprocess.DEVNULL, check=False)  # Warms the page cache.
            alone = separate[folder.name] = run(folder, f"{folder.name}/", flags)
            print(f"{folder.name:32}{alone.seconds:6.2f} s {alone.mib:5} MiB {len(alone.findings):5}", flush=True)
        return int(not score(separate, run(Path(scratch), "", flags)))


if __name__ == "__main__":
    sys.exit(main())
