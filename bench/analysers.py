#!/usr/bin/env python3
"""CPU time for each line of nvidia-cuda-samples, beside cppcheck and semgrep. Both must be on PATH.

gpulint reads the whole package. The peers are slow, so they get a random sample of its C-family source files, and
their time on an empty file is taken off.
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path

from corpus import packages
from linter import HERE, sources
from speed import TOOLS, cost

PEERS = {
    "cppcheck": ["cppcheck", "--quiet", "--language=c++", f"--library={HERE / 'peers/cppcheck.cfg'}"],
    "semgrep": ["semgrep", "scan", "--metrics=off", "--disable-version-check", "-c", str(HERE / "peers/semgrep.yml")],
}


def lines(root: Path, names: list[Path]) -> int:
    return sum((root / name).read_bytes().count(b"\n") for name in names)


def peer_seconds(command: list[str], files: list[Path]) -> float:
    """Each file is copied as C++, since semgrep passes over the extension `.cu`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.cpp").write_text("int x;\n")
        start_up, _ = cost([*command, "."], Path(folder))
        for number, file in enumerate(files):
            shutil.copy(file, Path(folder, f"{number}.cpp"))
        return cost([*command, "."], Path(folder))[0] - start_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    (root,) = (root for root in packages() if root.name == "nvidia-cuda-samples")
    everything = sources(root)
    own = min(cost(TOOLS["gpulint"], root)[0] for _ in range(3)) / lines(root, everything)
    print(f"gpulint: {1e6 * own:.2f} µs a line on {lines(root, everything)} lines", flush=True)
    pool = [name for name in everything if name.suffix in {".c", ".cpp", ".cu"}]
    drawn = random.Random(args.seed).sample(pool, min(args.files, len(pool)))
    for peer, command in PEERS.items():
        each = peer_seconds(command, [root / name for name in drawn]) / lines(root, drawn)
        print(f"{peer}: {1e6 * each:.0f} µs a line on {lines(root, drawn)} lines, {each / own:.0f}x", flush=True)


if __name__ == "__main__":
    main()
