#!/usr/bin/env python3
"""The share of Cython functions that are lowered with no unknown statement. A file's top level counts as one."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from clones import pinned_trees
from linter import BINARY, HERE

TARGET = 0.98
CYTHON = re.compile(r"\.(pyx|pxd|pxi):")
COUNT = re.compile(r"^Cython: (\d+) of (\d+) ", re.MULTILINE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="folder of git clones, each named owner+name")
    parser.add_argument("--tables", type=Path, default=HERE / "cython", help="holds repos.tsv")
    args = parser.parse_args()
    shares = []
    for repo, tree in pinned_trees(args.clones, args.tables).items():
        report = subprocess.check_output([BINARY, "debug", "unlowered"], cwd=tree, text=True)
        if count := COUNT.search(report):
            shares.append(int(count[1]) / int(count[2]))
            print(f"{repo}: {count[1]} of {count[2]} ({shares[-1]:.2%})")
            print(*(f"  {line}\n" for line in filter(CYTHON.search, report.splitlines())), sep="", end="", flush=True)
    return int(min(shares, default=0) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
