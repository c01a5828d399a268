#!/usr/bin/env python3
"""Downloads and unpacks the packages in corpus.tsv, and prints their folder.

It uses the indexes that pip, cargo and apt are set up with, and runs no package's code.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from linter import CACHE, HERE, Row, read_table

CORPUS = CACHE / "corpus"


def run(*command: str | Path, cwd: Path) -> None:
    subprocess.run(command, cwd=cwd, check=True, capture_output=True)


def from_pypi(package: Row, folder: Path) -> None:
    if package["file"].endswith(".whl"):
        target = ("--python-version=3.11", "--platform=manylinux_2_28_x86_64", "--only-binary=:all:")
        wanted = f"{package['name']}=={package['version']}"
        run(sys.executable, "-m", "pip", "download", "--no-deps", *target, wanted, cwd=folder)
        return
    # `pip download` would run the source package's build hooks, so borrow only pip's finder.
    from pip._internal.commands import create_command
    from pip._internal.models.target_python import TargetPython

    pip: Any = create_command("download")
    options, _ = pip.parse_args(["--no-binary=:all:", "--no-cache-dir"])
    with pip.main_context():
        session = pip.get_default_session(options)
        finder = pip._build_package_finder(options, session, TargetPython(), ignore_requires_python=True)
        for candidate in finder.find_all_candidates(package["name"]):
            if candidate.link.filename == package["file"]:
                reply = session.get(candidate.link.url_without_fragment, headers={"Accept-Encoding": "identity"})
                (folder / package["file"]).write_bytes(reply.content)


def from_crates(package: Row, folder: Path) -> None:
    run("cargo", "info", f"{package['name']}@{package['version']}", cwd=folder)
    home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    for archive in home.glob(f"registry/cache/*/{package['file']}"):
        shutil.copy(archive, folder)


@cache
def private_apt() -> list[str]:
    """An apt that also knows Debian 12's source packages, with the system's state left alone."""
    state = CACHE / "apt"
    for name in ("lists/partial", "cache/archives/partial", "sources"):
        (state / name).mkdir(parents=True, exist_ok=True)
    system = Path("/etc/apt/sources.list.d/debian.sources").read_text().split("\n\n")[0].splitlines()
    mirror = [line for line in system if line.startswith(("URIs:", "Signed-By:"))]
    wanted = ["Types: deb deb-src", "Suites: bookworm", "Components: main contrib non-free"]
    (state / "sources/debian.sources").write_text("\n".join(wanted + mirror) + "\n")
    apt = [
        "apt-get", "-oDir::Etc::SourceList=/dev/null", f"-oDir::Etc::SourceParts={state}/sources",
        f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}/cache",
    ]  # fmt: skip
    run(*apt, "update", cwd=state)
    return apt


def from_debian(package: Row, folder: Path) -> None:
    verb = ["download"] if package["file"].endswith(".deb") else ["source", "--download-only", "--only-source"]
    run(*private_apt(), *verb, f"{package['name']}={package['version']}", cwd=folder)


def install(package: Row) -> None:
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder = Path(scratch)
        {"pypi": from_pypi, "crates": from_crates, "debian": from_debian}[package["registry"]](package, folder)
        archive, unpacked = folder / package["file"], folder / "unpacked"
        if hashlib.sha256(archive.read_bytes()).hexdigest() != package["sha256"]:
            raise OSError("checksum differs")
        unpacked.mkdir()
        if archive.suffix == ".deb":
            run("dpkg-deb", "-x", archive, ".", cwd=unpacked)
        elif archive.suffix == ".whl":
            shutil.unpack_archive(archive, unpacked, "zip")
        else:
            run("tar", "xf", archive, "--strip-components=1", "--no-same-owner", cwd=unpacked)
        run("git", "init", "-q", cwd=unpacked)
        unpacked.rename(CORPUS / package["name"])


def packages() -> list[Path]:
    """One project root for each package that could be had."""
    CORPUS.mkdir(parents=True, exist_ok=True)
    for package in read_table(HERE / "corpus.tsv"):
        if not (CORPUS / package["name"]).exists():
            try:
                install(package)
            except (OSError, subprocess.CalledProcessError) as error:
                print(f"left out {package['name']}: {error}", file=sys.stderr)
    return sorted(CORPUS.iterdir())


if __name__ == "__main__":
    print(f"{len(packages())} packages in {CORPUS}")
