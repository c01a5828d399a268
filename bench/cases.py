#!/usr/bin/env python3
"""Checks each case alone: its findings must be exactly its `expect: RULE` comments.

Usage: cases.py [FOLDER]   A case is one file, or one folder of files.
"""

import re
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from linter import HERE, Crashed, check

MARK = re.compile(r"\s*(?://|#|/\*)\s*expect: ([a-z-]+).*")


def mistakes(case: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        if case.is_dir():
            shutil.copytree(case, root, dirs_exist_ok=True, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(case, root / f"case{case.suffix}")
        expected: Counter[tuple[str, int, str]] = Counter()
        for path in filter(Path.is_file, root.rglob("*")):
            lines = path.read_text().splitlines()
            for number, line in enumerate(lines, 1):
                if mark := MARK.search(line):
                    expected[str(path.relative_to(root)), number, mark[1]] += 1
            path.write_text("".join(MARK.sub("", line) + "\n" for line in lines))
        try:
            found = Counter((f["path"], f["line"], f["rule"]) for f in check(root))
        except Crashed as error:
            return [str(error)]
    missed = [f"missed {rule} at {path}:{line}" for path, line, rule in expected - found]
    extra = [f"unexpected {rule} at {path}:{line}" for path, line, rule in found - expected]
    return sorted(missed + extra)


def main() -> int:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE.parent / "fixtures/cases"
    results = {case.name: mistakes(case) for case in sorted(folder.iterdir())}
    for name, wrong in results.items():
        for mistake in wrong:
            print(f"{name}: {mistake}")
    right = sum(not wrong for wrong in results.values())
    print(f"{right} of {len(results)} cases right")
    return int(not results or right < len(results))


if __name__ == "__main__":
    sys.exit(main())
