#!/usr/bin/env python3
"""What share of real code's acquisitions does gpulint follow to the end?

Runs `gpulint handles` on each repository of repos.tsv, and groups the unknown outcomes by their reason.
It fails if they are more than 15% of all. With --draw it prints outcomes drawn at random, to read against the source.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from clones import pinned_trees
from linter import BINARY, HERE

Handle = dict[str, Any]

MOST_UNKNOWN = 0.15


def handles_in(tree: Path) -> list[Handle]:
    done = subprocess.run([BINARY, "handles", "--format", "json"], cwd=tree, stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL, timeout=300, check=True)  # fmt: skip
    handles: list[Handle] = json.loads(done.stdout)["handles"]
    return handles


def table(title: str, counts: Counter[str], total: int, most: int | None = None) -> None:
    print(f"\n{title}")
    for name, count in counts.most_common(most):
        print(f"{count:7} {count / total:6.1%}  {name}")


def score(by_repo: dict[str, list[Handle]]) -> bool:
    everything = [(repo, handle) for repo, handles in by_repo.items() for handle in handles]
    unknown = [(repo, handle) for repo, handle in everything if handle["outcome"] == "unknown"]
    total = len(everything)
    print(f"unknown: {len(unknown)} of {total} ({len(unknown) / total:.1%}) in {len(by_repo)} repositories")
    table("Outcomes", Counter(handle["outcome"] for _, handle in everything), total)
    table("Unknown, by reason", Counter(re.sub("`[^`]*`", "`…`", handle["reason"]) for _, handle in unknown), total)
    table("Unknown, by callee", Counter(handle["callee"] for _, handle in unknown if handle["callee"]), total, 20)
    table("Unknown, by repository", Counter(repo for repo, _ in unknown), total, 20)
    return len(unknown) <= MOST_UNKNOWN * total


def draw(by_repo: dict[str, list[Handle]], seed: int, count: int) -> None:
    """One from each of so many repositories, so that the largest do not crowd out the rest."""
    chance = random.Random(seed)
    safe = {repo: [it for it in found if it["outcome"] in ("released", "owned")] for repo, found in by_repo.items()}
    repos = sorted(repo for repo, found in safe.items() if found)
    for repo in chance.sample(repos, min(count, len(repos))):
        it = chance.choice(safe[repo])
        print(repo, f"{it['path']}:{it['line']}", it["symbol"], it["outcome"], it["reason"], sep="\t")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="folder of git clones, each named owner+name")
    parser.add_argument("--tables", type=Path, default=HERE, help="holds repos.tsv")
    parser.add_argument("--draw", type=int, metavar="SEED", help="print `released` and `owned` outcomes")
    parser.add_argument("--count", type=int, default=50, help="how many to draw")
    args = parser.parse_args()
    by_repo = {repo: handles_in(tree) for repo, tree in pinned_trees(args.clones, args.tables).items()}
    if args.draw is None:
        return int(not score(by_repo))
    draw(by_repo, args.draw, args.count)
    return 0


if __name__ == "__main__":
    sys.exit(main())
