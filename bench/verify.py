#!/usr/bin/env python3
"""Measures `gpulint verify`: on the twins in fixtures/cases, or on findings drawn at random from the corpus.

Each bad twin should be confirmed. No good twin should be, when `--at` names the same call.
"""

import argparse
import json
import random
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from linter import BINARY, CACHE, HERE, Finding, check

CASES = HERE.parent / "fixtures/cases"
MARK = re.compile(r"\s*(?://|#)\s*expect: ([a-z-]+).*")
# Where a good twin does not repeat the flagged line word for word, this is in the line that takes its place.
COUNTERPARTS = {
    "copied-stream": "class Stream",
    "event-in-loop": "cudaEventCreateWithFlags",
    "factory": "= shared_stream()",
    "parallel-tests": "Device::first",
    "parallel-tests-cached-device": "Device::first",
    "per-thread-streams": "thread_local Borrowed",
    "pinned-freed-as-device": "cudaFreeHost(p)",
    "static-workspace": "static Workspace *w",
}
OTHER_APIS = re.compile(r"aiter|hip|rocm|sycl|UCX|level.zero", re.IGNORECASE)
#: A project, a file and a line.
Drawn = tuple[str, str, int]


@dataclass
class Unit:
    """One run of `gpulint verify`."""

    name: str
    root: Path
    arguments: list[str]


def files_of(case: Path) -> list[Path]:
    return sorted(path for path in case.rglob("*") if path.is_file()) if case.is_dir() else [case]


def twins(scratch: Path) -> list[Unit]:
    units = []
    for case in sorted([*CASES.glob("*.bad*"), *CASES.glob("*.good*")]):
        stem, root = case.name.split(".")[0], scratch / case.name
        (root / ".git").mkdir(parents=True)
        if case.is_dir():
            shutil.copytree(case, root, dirs_exist_ok=True)
        else:
            shutil.copy(case, root)
        if ".bad" in case.name:
            units.append(Unit(case.name, root, []))
            continue
        bad = max((it for it in CASES.glob("*.bad*") if stem.startswith(it.name.split(".")[0])), key=str)
        lines = (line for path in files_of(bad) for line in path.read_text().splitlines())
        line, mark = next((line, mark) for line in lines if (mark := MARK.search(line)))
        wanted = COUNTERPARTS.get(stem, MARK.sub("", line).strip())
        places = [
            f"{path.relative_to(root)}:{number}"
            for path in files_of(root)
            for number, text in enumerate(path.read_text().splitlines(), 1)
            if wanted in text
        ]
        units.append(Unit(case.name, root, ["--at", places[-1], "--rule", mark[1]]))
    return units


def sample(projects: Path, seed: int, count: int, seen: set[Drawn]) -> list[Drawn]:
    """Default findings in CUDA and OpenCL code, in any language, less those that were `seen` in development."""
    pool = {
        (package.name, finding["path"], finding["line"])
        for package in projects.iterdir()
        for finding in check(package)
        if not OTHER_APIS.search(f"{package.name} {finding['path']} {finding['message']} {finding['help']}")
    } - seen
    return sorted(random.Random(seed).sample(sorted(pool), min(count, len(pool))))


def corpus(projects: Path, drawn: list[Drawn]) -> list[Unit]:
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


def report(findings: list[Finding], suite: str) -> bool:
    for finding in findings:
        evidence = finding["evidence"]
        place = f"{finding['unit']} {Path(finding['path']).name}:{finding['line']}"
        print(finding["verdict"], evidence["mode"], f"{evidence['seconds']} s", place, evidence["summary"], sep="\t")
    groups = {"findings": findings}
    if suite == "twins":
        groups = {f"{side} twins": [it for it in findings if f".{side}" in it["unit"]] for side in ("bad", "good")}
    for name, group in groups.items():
        print(f"{len(group)} {name}: {dict(Counter(finding['verdict'] for finding in group))}")
    decided = [it for it in findings if it["verdict"] != "inconclusive" and it["evidence"]["mode"] == "function"]
    lines = [len({(it["unit"], it["path"], it["line"]) for it in group}) for group in (decided, findings)]
    print(f"decided by the real code: {len(decided)} of {len(findings)} findings, on {lines[0]} of {lines[1]} lines")
    if seconds := [finding["evidence"]["seconds"] for finding in findings if finding["evidence"]["mode"]]:
        print(f"median of the {len(seconds)} that ran: {statistics.median(seconds):.2f} s, compilation included")
    return all(finding["verdict"] != "confirmed" for finding in groups.get("good twins", []))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["twins", "corpus"])
    parser.add_argument("--only", default="", metavar="REGEX", help="the twins or packages to run")
    parser.add_argument("--python", default="python3")
    parser.add_argument("--flags", default="", help="more flags for `gpulint verify`, in one string")
    parser.add_argument("--jobs", type=int, default=1, help="twins or packages at once")
    parser.add_argument("--projects", type=Path, default=CACHE / "corpus", help="a folder with a project in each entry")
    parser.add_argument("--seen", type=Path, nargs="*", default=[], help="earlier samples, to leave out of the draw")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--sample", type=Path, help="keep the corpus sample in this file, or read it from there")
    parser.add_argument("--emit", type=Path, metavar="DIR", help="only build harnesses, here")
    parser.add_argument("--harnesses", type=Path, metavar="DIR", help="run those that --emit built, where there are")
    parser.add_argument("--save", type=Path, metavar="FILE", help="write every finding with its evidence")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.suite == "twins":
            units = twins(Path(scratch))
        else:
            seen = {(name, path, line) for file in args.seen for name, path, line in json.loads(file.read_text())}
            saved = args.sample and args.sample.exists()
            drawn = json.loads(args.sample.read_text()) if saved else sample(args.projects, args.seed, args.count, seen)
            if args.sample and not saved:
                args.sample.write_text(json.dumps(drawn))
            units = corpus(args.projects, drawn)
        units = [unit for unit in units if re.search(args.only, unit.name)]
        with ThreadPoolExecutor(args.jobs) as pool:
            findings = [finding for found in pool.map(lambda unit: verify(unit, args), units) for finding in found]
    if args.save:
        args.save.write_text(json.dumps(findings, indent=1))
    if not args.emit and not report(findings, args.suite):
        sys.exit(1)


if __name__ == "__main__":
    main()
