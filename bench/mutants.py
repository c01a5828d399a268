#!/usr/bin/env python3
"""Plants one bug at a time in real C-family code, and checks its file.

A mutant is caught when there is a finding that the original did not have. Some are harmless (a bounded
singleton, a second release path, a counted reference), so 100% is not the aim. Any project will do as
a root, so this needs no labels and never runs out of unseen code.
"""

import argparse
import random
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from clones import pinned_trees
from corpus import packages
from linter import CACHE, HERE, check, read_table, tally

SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".hip"}
RESOURCES = read_table(HERE / "resources.tsv")
FUNCTION = re.compile(rb"[A-Za-z_].*\(")
SHORT_LIVED = re.compile(r"test|sample|example|bench|demo|tutorial", re.IGNORECASE)


def statement(column: str) -> str:
    """A call on a line of its own, perhaps inside a check macro."""
    names = {name for row in RESOURCES for name in row[column].split(",") if re.fullmatch(r"[\w:]{6,}", name)}
    return rf"(?:\w+\s*\(\s*)?(?:{'|'.join(sorted(map(re.escape, names)))})\s*\([^;]*\)"


def line_of(pattern: str) -> re.Pattern[bytes]:
    return re.compile(rf"\s+(?:{pattern});\s*".encode())


RELEASE, ACQUIRE = statement("release"), statement("acquire")
FREE = r"(?:\w+\s*\(\s*)?(?:cuda|hip)Free\s*\([^;]*\)"
# Each kind gives the lines that it suits, and what takes such a line's place.
KINDS: dict[str, tuple[re.Pattern[bytes], Callable[[bytes], bytes]]] = {
    "delete": (line_of(rf"{RELEASE}|(?:\(void\)\s*)?(?:cuda|hip)GetLastError\(\)"), lambda line: b";"),
    "release-twice": (line_of(rf"(?!.*clRelease){RELEASE}"), lambda line: b"{ %s %s }" % (line, line)),
    "acquire-twice": (line_of(rf"(?=.*&){ACQUIRE}"), lambda line: b"{ %s %s }" % (line, line)),
    "wrong-family": (line_of(FREE), lambda line: re.sub(rb"(cuda|hip)Free\b", b"free", line)),
}


def sites(root: Path, suits: re.Pattern[bytes], library_only: bool) -> list[tuple[Path, int]]:
    """One-line statements outside `main`, whose leaks end with the process."""
    found = []
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root)
        if path.suffix not in SUFFIXES or path.is_symlink() or not path.is_file():
            continue
        if library_only and SHORT_LIVED.search(str(name)):
            continue
        in_main = False
        for index, line in enumerate(path.read_bytes().split(b"\n")):
            if FUNCTION.match(line):
                in_main = bool(re.search(rb"\bmain\s*\(", line))
            elif not in_main and line.rstrip().endswith(b");") and suits.fullmatch(line):
                found.append((name, index))
    return found


def caught(root: Path, name: Path, index: int, mutate: Callable[[bytes], bytes], flags: list[str]) -> bool:
    path = root / name
    before, original = tally(check(root, *flags, str(name))), path.read_bytes()
    lines = original.split(b"\n")
    lines[index] = mutate(lines[index].strip())
    path.unlink()  # It is a hard link to the original.
    path.write_bytes(b"\n".join(lines))
    after = tally(check(root, *flags, str(name)))
    path.write_bytes(original)
    return bool(after - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roots", type=Path, nargs="*", help="project roots (default: the corpus)")
    parser.add_argument("--clones", type=Path, help="use the library code of the commits in repos.tsv instead")
    parser.add_argument("--tables", type=Path, default=HERE, help="holds repos.tsv")
    parser.add_argument("--kind", choices=[*KINDS, "all"], default="delete")
    parser.add_argument("--pedantic", action="store_true", help="count a bug that is seen and judged harmless")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=20, help="mutants of each kind per project")
    args = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    roots = {root.name: root for root in args.roots}
    roots = roots or (pinned_trees(args.clones, args.tables) if args.clones else {it.name: it for it in packages()})
    hits: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    for project, root in roots.items():
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            subprocess.run(["cp", "-al", f"{root}/.", scratch], check=True)
            for kind in KINDS if args.kind == "all" else [args.kind]:
                suits, mutate = KINDS[kind]
                candidates = sites(root, suits, library_only=bool(args.clones))
                for name, index in random.Random(args.seed).sample(candidates, min(args.each, len(candidates))):
                    hit = caught(Path(scratch), name, index, mutate, ["--pedantic"] if args.pedantic else [])
                    hits[kind] += hit
                    totals[kind] += 1
                    print(f"{'caught' if hit else 'MISSED'} {kind} {project}/{name}:{index + 1}", flush=True)
    for kind in totals:
        print(f"  {kind}: {hits[kind]}/{totals[kind]}")
    print(f"caught {hits.total()}/{totals.total()}")


if __name__ == "__main__":
    main()
