#!/usr/bin/env python3
"""Shows how findings on the corpus differ between two builds.

OLD and NEW are each a gpulint binary, or a .json file written by --save.
With OLD alone, NEW is $GPULINT.
"""

import argparse
import json
import os
import sys
from collections import Counter
from pathlib import Path

from corpus import packages
from linter import BINARY, Crashed, Finding, check

Findings = dict[str, list[Finding]]


def findings_of(build: str, only: list[str], flags: list[str]) -> Findings:
    """Each package's findings, from a binary or a saved file."""
    if build.endswith(".json"):
        saved: Findings = json.loads(Path(build).read_text())
        return {name: found for name, found in saved.items() if not only or name in only}
    binary = os.path.abspath(build) if os.sep in build else build
    findings = {}
    for root in packages():
        if not only or root.name in only:
            try:
                findings[root.name] = check(root, *flags, binary=binary)
            except Crashed as error:
                sys.exit(f"{build} crashed on {root.name}: {error}")
    return findings


def only_in(these: list[Finding], those: list[Finding]) -> list[Finding]:
    def key(finding: Finding) -> tuple[str, int, str, str]:
        return finding["path"], finding["line"], finding["rule"], finding["symbol"]

    known = set(map(key, those))
    return [finding for finding in these if key(finding) not in known]


def show_changes(old: Findings, new: Findings) -> None:
    changes: Counter[tuple[str, str]] = Counter()
    for name in sorted(old.keys() & new.keys()):
        for sign, changed in (("-", only_in(old[name], new[name])), ("+", only_in(new[name], old[name]))):
            for finding in changed:
                changes[finding["rule"], sign] += 1
                print(f"{sign} {name}/{finding['path']}:{finding['line']} {finding['rule']}: {finding['message']}")
    for rule in sorted({rule for rule, _ in changes}):
        print(f"  {rule}: +{changes[rule, '+']} -{changes[rule, '-']}")
    if uncompared := old.keys() ^ new.keys():
        print("on one side only:", *sorted(uncompared))
    print(f"{sum(map(len, old.values()))} findings before, {sum(map(len, new.values()))} after")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", nargs="?", metavar="OLD")
    parser.add_argument("new", nargs="?", metavar="NEW", default=BINARY)
    parser.add_argument("--save", type=Path, metavar="FILE.json", help="keep the findings of NEW to compare with later")
    parser.add_argument("--only", action="append", default=[], metavar="PACKAGE")
    parser.add_argument("--pedantic", action="store_true")
    args = parser.parse_args()
    if not args.old and not args.save:
        parser.error("give OLD, --save or both")
    flags = ["--pedantic"] if args.pedantic else []
    new = findings_of(args.new, args.only, flags)
    if args.old:
        show_changes(findings_of(args.old, args.only, flags), new)
    if args.save:
        args.save.write_text(json.dumps(new))


if __name__ == "__main__":
    main()
