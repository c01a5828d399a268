"""gpulint through other people's programs. `scripts/test` builds the binary and installs most of them."""

import os
import subprocess
from pathlib import Path

import pytest
from support import BINARY


@pytest.fixture(autouse=True)
def gpulint_on_path(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", str(BINARY.parent), prepend=os.pathsep)
    # Run from a hook, the tests would otherwise work on the hook's repository.
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def root(tmp_path: Path) -> Path:
    """An empty git repository, with a name that URIs must escape."""
    root = tmp_path.resolve() / "my projét"
    subprocess.run(["git", "init", "--quiet", root], check=True)
    return root
