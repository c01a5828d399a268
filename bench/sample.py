#!/usr/bin/env python3
"""Draws default findings from the corpus at random, as a TSV whose verdict and reason are left to fill in."""

import argparse
import random
from collections import Counter

from diff import findings_of
from linter import BINARY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", default=BINARY, help="a binary, or a file from `diff.py --save`")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--each", type=int, default=15, help="the most to take from one package")
    args = parser.parse_args()
    pool = [
        (name, finding["path"], finding["line"], finding["rule"], finding["symbol"], finding["message"])
        for name, findings in sorted(findings_of(args.build, [], []).items())
        for finding in findings
        if not finding["pedantic"]
    ]
    random.Random(args.seed).shuffle(pool)
    seen: Counter[str] = Counter()
    eligible = []
    for row in pool:
        seen[row[0]] += 1
        if seen[row[0]] <= args.each:
            eligible.append(row)
    print("package", "path", "line", "rule", "symbol", "message", "verdict", "reason", sep="\t")
    for row in sorted(eligible[: args.count]):
        print(*row, "", "", sep="\t")


if __name__ == "__main__":
    main()
