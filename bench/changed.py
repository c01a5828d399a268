#!/usr/bin/env python3
"""A check of one file: its CPU time beside ripgrep's on the whole package, and whether it agrees with the full run.

Files are drawn at random from the whole package, and from those that name a GPU call. With --agree, every file that a
finding mentions is checked too, and each result is compared with the full run's.
"""

import argparse
import random
import re
import statistics
from pathlib import Path

from corpus import packages
from linter import Finding, check, sources
from speed import TOOLS, cost

GPU_CALL = re.compile(rb"\b(cuda|hip|cl|cu)[A-Z]\w+\(")


def beside_ripgrep(name: Path, root: Path, runs: int) -> tuple[float, float]:
    """The median CPU times of checking the file and of ripgrep. They take turns, since a machine's speed drifts."""
    commands = [*TOOLS["gpulint"], str(name)], TOOLS["ripgrep"]
    ours, theirs = zip(*([cost(command, root)[0] for command in commands] for _ in range(runs)), strict=True)
    return statistics.median(ours), statistics.median(theirs)


def mentioned(finding: Finding) -> set[str]:
    return {place["path"] for place in [finding, *finding["related"]]}


def disagreements(root: Path, drawn: list[Path]) -> tuple[int, list[str]]:
    """How many files were checked alone, and those that gave other findings than their share of the full run."""
    full = check(root, "--pedantic")
    names = sorted(set(map(str, drawn)).union(*map(mentioned, full)))

    def agrees(name: str) -> bool:
        alone, share = check(root, "--pedantic", name), [finding for finding in full if name in mentioned(finding)]
        # A submodule is a project of its own, and a fingerprint holds the path from the project's root.
        if any((root / folder / ".git").exists() for folder in Path(name).parents[:-1]):
            alone, share = ([finding | {"fingerprint": None} for finding in each] for each in (alone, share))
        return alone == share

    return len(names), [name for name in names if not agrees(name)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=["vllm", "gromacs", "llama-cpp-python"])
    parser.add_argument("--files", type=int, default=30, help="of each kind")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--agree", action="store_true", help="compare findings, and time nothing")
    args = parser.parse_args()
    for root in (root for root in packages() if root.name in args.packages):
        everything = sources(root)
        pools = {"any": everything, "GPU": [name for name in everything if GPU_CALL.search((root / name).read_bytes())]}
        drawn = {
            kind: random.Random(args.seed).sample(pool, min(args.files, len(pool))) for kind, pool in pools.items()
        }
        if args.agree:
            count, wrong = disagreements(root, drawn["any"] + drawn["GPU"])
            print(f"{root.name}: {count - len(wrong)} of {count} files agree", *wrong, flush=True)
            continue
        cost(TOOLS["ripgrep"], root)  # Warms the page cache.
        for kind, names in drawn.items():
            times = {name: beside_ripgrep(name, root, args.runs) for name in names}
            ratios = {name: ours / theirs for name, (ours, theirs) in times.items()}
            floor = statistics.median(theirs for _, theirs in times.values())
            worst = max(ratios, key=lambda name: ratios[name])
            print(
                f"{root.name}, {len(names)} of {len(pools[kind])} {kind} files: ripgrep {1000 * floor:.0f} ms; "
                f"median {statistics.median(ratios.values()):.1f}x, {sum(r <= 3 for r in ratios.values())} within 3x, "
                f"worst {ratios[worst]:.1f}x ({worst.name})",
                flush=True,
            )


if __name__ == "__main__":
    main()
