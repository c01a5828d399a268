import shutil
from pathlib import Path

import pytest
from support import MISMATCH, TOP, run, succeed


def has_neovim() -> bool:
    probe = "+if has('nvim-0.11') | quit | else | cquit | endif"
    return bool(shutil.which("nvim")) and run("nvim", "--clean", "--headless", probe, cwd=TOP).returncode == 0


@pytest.mark.skipif(not has_neovim(), reason="Neovim 0.11 or later is not installed")
def test_neovim_shows_a_finding_and_applies_its_fix(root: Path) -> None:
    (root / "a.cu").write_text(MISMATCH)
    succeed("nvim", "--clean", "--headless", "-l", TOP / "tests/clients/neovim.lua", TOP / "editors/neovim", cwd=root)
    assert (root / "a.cu").read_text() == "\n" + MISMATCH.replace("cudaFree", "cudaFreeHost")
