#!/usr/bin/env python3
"""Deletes one release, or one clearing of the last error, from real C-family code at a time.

A mutant is caught when checking its file gives a finding that the original did not have.
Some deletions are harmless (a bounded singleton, a second release path), so 100% is not the aim.
"""

import argparse
import random
import re
import subprocess
import tempfile
from pathlib import Path

from corpus import packages
from linter import CACHE, HERE, check, read_table, tally

SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".hip"}
RELEASES = {name for row in read_table(HERE / "resources.tsv") for name in row["release"].split(",")}
NAMES = "|".join(sorted(re.escape(name) for name in RELEASES if re.fullmatch(r"[\w:]{6,}", name)))
STATEMENT = re.compile(
    rf"\s+(?:(?:\w+\s*\(\s*)?(?:{NAMES})\s*\([^;]*\)|(?:\(void\)\s*)?(?:cuda|hip)GetLastError\(\));\s*".encode()
)
FUNCTION = re.compile(rb"[A-Za-z_].*\(")


def sites(root: Path) -> list[tuple[Path, int]]:
    """Deletable one-line statements outside `main`, whose leaks end with the process."""
    found = []
    for path in sorted(root.rglob("*")):
        if path.suffix not in SUFFIXES or path.is_symlink() or not path.is_file():
            continue
        in_main = False
        for index, line in enumerate(path.read_bytes().split(b"\n")):
            if FUNCTION.match(line):
                in_main = bool(re.search(rb"\bmain\s*\(", line))
            elif not in_main and line.rstrip().endswith(b");") and STATEMENT.fullmatch(line):
                found.append((path.relative_to(root), index))
    return found


def caught(root: Path, name: Path, index: int) -> bool:
    path = root / name
    before, original = tally(check(root, str(name))), path.read_bytes()
    lines = original.split(b"\n")
    lines[index] = b";"
    path.unlink()  # It is a hard link to the corpus.
    path.write_bytes(b"\n".join(lines))
    after = tally(check(root, str(name)))
    path.write_bytes(original)
    return bool(after - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", type=Path, nargs="*", help="project roots (default: the corpus)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=20, help="mutants per project")
    args = parser.parse_args()
    results = []
    for root in args.roots or packages():
        candidates = sites(root)
        chosen = random.Random(args.seed).sample(candidates, min(args.each, len(candidates)))
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            subprocess.run(["cp", "-al", f"{root}/.", scratch], check=True)
            for name, index in chosen:
                results.append(caught(Path(scratch), name, index))
                print(f"{'caught' if results[-1] else 'MISSED'} {root.name}/{name}:{index + 1}", flush=True)
    print(f"caught {sum(results)}/{len(results)}")


if __name__ == "__main__":
    main()
