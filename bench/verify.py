#!/usr/bin/env python3
"""Measures how often `gpulint verify` decides a finding, on lines drawn at random from real projects."""

import argparse
import json
import random
import re
import shlex
import statistics
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from linter import BINARY, CACHE, Finding, check

OTHER_APIS = re.compile(r"aiter|hip|rocm|sycl|UCX|level.zero", re.IGNORECASE)
#: A project, a file and a line.
Drawn = tuple[str, str, int]


@dataclass
class Unit:
    """One run of `gpulint verify`."""

    name: str
    root: Path
    arguments: list[str]


def sample(projects: Path, seed: int, count: int, seen: set[Drawn]) -> list[Drawn]:
    """Default findings in CUDA and OpenCL code, in any language, less those that were `seen` in development."""
    pool = {
        (package.name, finding["path"], finding["line"])
        for package in projects.iterdir()
        for finding in check(package)
        if not OTHER_APIS.search(f"{package.name} {finding['path']} {finding['message']} {finding['help']}")
    } - seen
    return sorted(random.Random(seed).sample(sorted(pool), min(count, len(pool))))


def by_project(projects: Path, drawn: list[Drawn]) -> list[Unit]:
    return [
        Unit(name, projects / name, [f"--at={path}:{line}" for other, path, line in drawn if other == name])
        for name in sorted({name for name, _, _ in drawn})
    ]


def verify(unit: Unit, args: argparse.Namespace) -> list[Finding]:
    command = [BINARY, "verify", "--python", args.python, *shlex.split(args.flags)]
    if args.emit:
        subprocess.run([*command, "--emit", args.emit.resolve() / unit.name, *unit.arguments], cwd=unit.root)
        return []
    emitted = args.harnesses and args.harnesses.resolve() / unit.name
    command += ["--run", emitted] if emitted and emitted.exists() else unit.arguments
    root = unit.root if unit.root.exists() else None
    done = subprocess.run([*command, "--format", "json"], cwd=root, capture_output=True, text=True)
    if not done.stdout:
        sys.exit(f"{unit.name}: {done.stderr}")
    return [{**finding, "unit": unit.name} for finding in json.loads(done.stdout)["findings"]]


def report(findings: list[Finding]) -> None:
    for finding in findings:
        evidence = finding["evidence"]
        place = f"{finding['unit']} {Path(finding['path']).name}:{finding['line']}"
        print(finding["verdict"], evidence["mode"], f"{evidence['seconds']} s", place, evidence["summary"], sep="\t")
    print(f"{len(findings)} findings: {dict(Counter(finding['verdict'] for finding in findings))}")
    decided = [it for it in findings if it["verdict"] != "inconclusive" and it["evidence"]["mode"] == "function"]
    lines = [len({(it["unit"], it["path"], it["line"]) for it in group}) for group in (decided, findings)]
    print(f"decided by the real code: {len(decided)} of {len(findings)} findings, on {lines[0]} of {lines[1]} lines")
    if seconds := [finding["evidence"]["seconds"] for finding in findings if finding["evidence"]["mode"]]:
        print(f"median of the {len(seconds)} that ran: {statistics.median(seconds):.2f} s, compilation included")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the projects to run")
    parser.add_argument("--python", default="python3")
    parser.add_argument("--flags", default="", help="more flags for `gpulint verify`, in one string")
    parser.add_argument("--jobs", type=int, default=1, help="projects at once")
    parser.add_argument("--projects", type=Path, default=CACHE / "corpus", help="a folder with a project in each entry")
    parser.add_argument("--seen", type=Path, nargs="*", default=[], help="earlier samples, to leave out of the draw")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--sample", type=Path, help="keep the sample in this file, or read it from there")
    parser.add_argument("--emit", type=Path, metavar="DIR", help="only build harnesses, here")
    parser.add_argument("--harnesses", type=Path, metavar="DIR", help="run those that --emit built, where there are")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write every finding with its evidence")
    args = parser.parse_args()
    if args.sample and args.sample.exists():
        drawn = json.loads(args.sample.read_text())
    else:
        seen = {(name, path, line) for file in args.seen for name, path, line in json.loads(file.read_text())}
        drawn = sample(args.projects, args.seed, args.count, seen)
        if args.sample:
            args.sample.write_text(json.dumps(drawn))
    units = [unit for unit in by_project(args.projects, drawn) if re.search(args.only, unit.name)]
    with ThreadPoolExecutor(args.jobs) as pool:
        findings = [finding for found in pool.map(lambda unit: verify(unit, args), units) for finding in found]
    if args.save:
        args.save.write_text(json.dumps(findings, indent=1))
    if not args.emit:
        report(findings)


if __name__ == "__main__":
    main()
