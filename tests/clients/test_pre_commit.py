"""Real commits, through the hook that uses the gpulint on PATH. Set GPULINT_HOOK=gpulint for the one that compiles."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from support import CASES, CURED, LEAK, TOP, run, succeed

HOOK = os.environ.get("GPULINT_HOOK", "gpulint-system")


def commit(root: Path) -> subprocess.CompletedProcess[str]:
    succeed("git", "add", "--all", cwd=root)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    return run("git", *author, "commit", "--message=change", cwd=root)


@pytest.fixture(scope="module")
def settings(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A .pre-commit-config.yaml that names a repository made from the work tree."""
    hooks = tmp_path_factory.mktemp("hooks")
    for name in ("crates", "rules", "tests"):
        shutil.copytree(TOP / name, hooks / name, ignore=shutil.ignore_patterns("node_modules", "__pycache__"))
    for name in (".pre-commit-hooks.yaml", "Cargo.toml", "Cargo.lock"):
        shutil.copy(TOP / name, hooks)
    succeed("git", "init", cwd=hooks)
    assert commit(hooks).returncode == 0
    revision = succeed("git", "rev-parse", "HEAD", cwd=hooks).strip()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRE_COMMIT_HOME", str(tmp_path_factory.mktemp("pre-commit")))
        yield f"repos: [{{repo: '{hooks}', rev: '{revision}', hooks: [{{id: {HOOK}}}]}}]"


@pytest.fixture(autouse=True)
def install(root: Path, settings: str) -> None:
    (root / ".pre-commit-config.yaml").write_text(settings)
    succeed("pre-commit", "install", cwd=root)


def twins(name: str) -> list[str]:
    return [(CASES / name.replace("*", kind)).read_text() for kind in ("bad", "good")]


TWINS = {
    "a.cu": [LEAK, CURED],
    "a.hip": [LEAK.replace("cuda", "hip"), CURED.replace("cuda", "hip")],
    "a.py": twins("cuda-bindings.*.py"),
    "a.pyx": twins("../libraries/cython-owner.*.pyx"),
    "a.ipynb": twins("../notebooks/top-level.*.ipynb"),
    "a.rs": twins("question-mark.*.rs"),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_leak_blocks_the_commit_and_its_fix_passes(root: Path, name: str) -> None:
    bad, good = TWINS[name]
    (root / name).write_text(bad)
    blocked = commit(root)
    assert blocked.returncode == 1
    assert f"{name}:" in blocked.stdout
    assert "1 finding" in blocked.stdout
    (root / name).write_text(good)
    assert commit(root).returncode == 0


def test_staged_files_are_checked_against_the_others(root: Path) -> None:
    shutil.copytree(CASES / "split-class.good", root, dirs_exist_ok=True)
    assert commit(root).returncode == 0
    with (root / "src/histogram.cu").open("a") as constructor:
        constructor.write("// Its macro and its destructor are in files that are not staged.\n")
    assert commit(root).returncode == 0
    shutil.copy(CASES / "split-class.bad/src/teardown.cpp", root / "src")
    blocked = commit(root)
    assert blocked.returncode == 1
    assert "unreleased-field" in blocked.stdout
    assert "src/histogram.cu:5" in blocked.stdout


@pytest.mark.skipif("GPULINT_WHEELS" not in os.environ, reason="set GPULINT_WHEELS to the output of `maturin build`")
def test_the_wheel_hook_needs_no_compiler(root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copy(TOP / "examples/pre-commit-wheel.yaml", root / ".pre-commit-config.yaml")
    folders = os.environ["PATH"].split(os.pathsep)
    bare = [folder for folder in folders if not any(shutil.which(tool, path=folder) for tool in ("cargo", "gpulint"))]
    monkeypatch.setenv("PATH", os.pathsep.join(bare))
    monkeypatch.setenv("PIP_FIND_LINKS", os.environ["GPULINT_WHEELS"])
    (root / "a.cu").write_text(LEAK)
    assert "1 finding" in commit(root).stdout
    (root / "a.cu").write_text(CURED)
    assert commit(root).returncode == 0
