"""The sources of a commit, from a folder of git clones, and gpulint's findings in them."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from linter import CACHE, Finding, check, read_table

SUFFIXES = (
    ".c", ".cc", ".cpp", ".cxx", ".C", ".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tpp",
    ".cu", ".cuh", ".hip", ".H", ".py", ".pyx", ".pxd", ".pxi", ".ipynb", ".rs", "Cargo.toml",
)  # fmt: skip


def clone_of(clones: Path, repo: str) -> Path | None:
    folder = clones / repo.replace("/", "+")
    return next((path for path in (folder / "repo", folder) if path.is_dir()), None)


def source_tree(clone: Path, commit: str, suffixes: tuple[str, ...] = SUFFIXES, shelf: str = "trees") -> Path:
    """The commit's source files, as hard links into one store so that similar trees are cheap."""
    tree, store = CACHE / shelf / commit, CACHE / "blobs"
    if (tree / ".git").exists():
        return tree
    store.mkdir(parents=True, exist_ok=True)
    git = ["git", "-C", str(clone)]
    listing = subprocess.check_output([*git, "ls-tree", "-rz", commit]).split(b"\0")[:-1]
    pipe = subprocess.PIPE
    with subprocess.Popen([*git, "cat-file", "--batch"], stdin=pipe, stdout=pipe) as reader:
        assert reader.stdin and reader.stdout
        for entry in map(os.fsdecode, listing):
            about, name = entry.split("\t", 1)
            mode, _, sha = about.split()
            if not mode.startswith("100") or not name.endswith(suffixes) or ".." in Path(name).parts:
                continue
            if not (store / sha).exists():
                reader.stdin.write(f"{sha}\n".encode())
                reader.stdin.flush()
                header = reader.stdout.readline().split()
                if header[1] == b"missing":
                    continue
                (store / sha).write_bytes(reader.stdout.read(int(header[2]) + 1)[:-1])
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).unlink(missing_ok=True)
            os.link(store / sha, tree / name)
    subprocess.run(["git", "init", "-q", str(tree)], check=True)
    return tree


def pinned_trees(clones: Path, tables: Path) -> dict[str, Path]:
    """The source tree of each repository in repos.tsv."""
    return {
        row["repo"]: source_tree(clone_of(clones, row["repo"]) or sys.exit(f"no clone of {row['repo']}"), row["commit"])
        for row in read_table(tables / "repos.tsv")
    }


@cache
def findings_at(clone: Path, commit: str, *flags: str) -> list[Finding]:
    return check(source_tree(clone, commit), *flags)


def lines_in(finding: Finding, path: str) -> list[int]:
    return [at["line"] for at in (finding, *finding.get("related", [])) if at["path"] == path]
